#include "runtime/gpu.h"

#include "base/size.h"
#include "gpu/device.h"
#include "plan/backend.h"

/* Bits of a buffer's `copies`. It has neither until it is written. */
enum { ON_HOST = 1, ON_GPU = 2 };

typedef struct exint_gpu_plan {
    size_t bytes;   /* the plan's memory, and after it the inputs */
    char *memory;   /* where the buffers and graphs now point */
    void *graphs[]; /* by the index of their first step */
} gpu_plan;

void exint_gpu_queue_free(exint_gpu_queue *queue) {
    exint_gpu_free(queue->memory);
    if (queue->stream) exint_gpu()->stream_destroy(queue->stream);
}

static const exint_step_backend *steps_of(const exint_plan *plan) {
    return plan->builder.options.context->backend->steps;
}
static bool is_constant(const exint_buffer *buffer) { return buffer->kind >= EXINT_BUFFER_KNOWN; }

static exint_status upload_constants(const exint_plan *plan, const exint_step *step, exint_error *error) {
    for (size_t i = 0; i < step->in_count; i++) {
        exint_buffer *buffer = step->in[i].buffer;
        if (buffer && is_constant(buffer) && !buffer->device_data && steps_of(plan)->reads(step, i))
            EXINT_TRY(exint_gpu_upload(buffer->data, buffer->bytes, (void *)&buffer->device_data, error));
    }
    return EXINT_OK;
}

exint_status exint_gpu_plan_create(exint_plan *plan, exint_error *error) {
    size_t bytes = sizeof(gpu_plan) + plan->step_count * sizeof(void *);
    EXINT_TRY(exint_arena_take(&plan->builder.arena, 1, bytes, (void *)&plan->gpu, error));
    plan->gpu->bytes = plan->memory_bytes;
    for (size_t i = 0; i < plan->graph->input_count; i++)
        plan->inputs[i].buffer->offset = exint_reserve(&plan->gpu->bytes, plan->inputs[i].buffer->bytes);
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i]->offloaded) EXINT_TRY(upload_constants(plan, plan->steps[i], error));
    return EXINT_OK;
}

static void forget_graphs(const exint_plan *plan) {
    for (void **graph = plan->gpu->graphs; graph < plan->gpu->graphs + plan->step_count; *graph++ = NULL)
        if (*graph) exint_gpu()->graph_destroy(*graph);
}

void exint_gpu_plan_destroy(exint_plan *plan) {
    if (plan->gpu) forget_graphs(plan);
    for (exint_step *step = plan->builder.first; step; step = step->next)
        if (step->offloaded) steps_of(plan)->destroy(step);
    for (exint_buffer *buffer = plan->builder.buffers; buffer; buffer = buffer->next)
        if (is_constant(buffer)) exint_gpu_free(buffer->device_data);
}

static exint_gpu_queue *queue_of(const exint_plan *plan) { return plan->builder.options.queue; }

static exint_status bind(const exint_plan *plan, exint_error *error) {
    exint_gpu_queue *queue = queue_of(plan);
    if (!queue->stream) EXINT_TRY(exint_gpu_call(stream_create, error, &queue->stream));
    EXINT_TRY(exint_gpu_grow(&queue->memory, &queue->bytes, plan->gpu->bytes, error));
    if (plan->gpu->memory == queue->memory) return EXINT_OK;
    plan->gpu->memory = queue->memory;
    forget_graphs(plan);
    for (exint_buffer *buffer = plan->builder.buffers; buffer; buffer = buffer->next)
        if (!is_constant(buffer)) buffer->device_data = queue->memory + buffer->offset;
    return EXINT_OK;
}

exint_status exint_gpu_plan_begin(const exint_plan *plan, exint_error *error) {
    for (exint_buffer *buffer = plan->builder.buffers; buffer; buffer = buffer->next)
        buffer->copies = buffer->kind == EXINT_BUFFER_INPUT ? ON_HOST : 0;
    return bind(plan, error);
}

static exint_status bring(const exint_plan *plan, exint_buffer *buffer, unsigned side, exint_error *error) {
    if (!buffer->copies || buffer->copies & side) return EXINT_OK;
    buffer->copies |= side;
    char *to = side == ON_GPU ? buffer->device_data : buffer->data,
         *from = side == ON_GPU ? buffer->data : buffer->device_data;
    return exint_gpu_call(copy, error, to, from, buffer->bytes, queue_of(plan)->stream);
}

/* Its outputs too, as other steps may have written parts of them. */
static exint_status bring_operands(const exint_plan *plan, const exint_step *step, exint_error *error) {
    unsigned side = step->offloaded ? ON_GPU : ON_HOST;
    for (size_t i = 0; i < step->in_count; i++)
        if (exint_slot(step, i)) EXINT_TRY(bring(plan, step->in[i].buffer, side, error));
    for (size_t i = 0; i < step->out_count; i++) {
        EXINT_TRY(bring(plan, step->out[i].buffer, side, error));
        step->out[i].buffer->copies = side;
    }
    return EXINT_OK;
}

static exint_status queue_step(const exint_plan *plan, const exint_step *step, exint_error *error) {
    const exint_gpu_queue *queue = queue_of(plan);
    exint_status status = steps_of(plan)->run(step, queue->memory + plan->scratch_offset, queue->stream, error);
    return status == EXINT_OK || !step->node ? status : exint_fail_at(step->node, error, status);
}

exint_status exint_gpu_plan_run_step(const exint_plan *plan, const exint_step *step, exint_error *error) {
    EXINT_TRY(bind(plan, error));
    EXINT_TRY(queue_step(plan, step, error));
    return exint_gpu_call(stream_wait, error, queue_of(plan)->stream);
}

static exint_status capture(const exint_plan *plan, const exint_step *first, void **graph, exint_error *error) {
    void *stream = queue_of(plan)->stream, *made = NULL;
    exint_status status = EXINT_OK;
    EXINT_TRY(exint_gpu_call(graph_begin, error, stream));
    for (const exint_step *step = first; status == EXINT_OK && step && step->offloaded; step = step->next)
        status = queue_step(plan, step, error);
    exint_cuda_result ended = exint_gpu()->graph_end(stream, &made);
    if (status == EXINT_OK) status = exint_gpu_status(ended, error);
    if (status == EXINT_OK)
        *graph = made;
    else if (ended == 0)
        exint_gpu()->graph_destroy(made);
    return status;
}

/* What a run of steps needs from the host was written before it, so its place on the device is already its own. */
static exint_status replay(const exint_plan *plan, size_t index, exint_error *error) {
    void **graph = &plan->gpu->graphs[index];
    if (!*graph) EXINT_TRY(capture(plan, plan->steps[index], graph, error));
    for (const exint_step *step = plan->steps[index]; step && step->offloaded; step = step->next)
        EXINT_TRY(bring_operands(plan, step, error));
    return exint_gpu_call(graph_run, error, *graph, queue_of(plan)->stream);
}

exint_status exint_gpu_plan_advance(const exint_plan *plan, size_t index, bool timed, exint_error *error) {
    const exint_step *step = plan->steps[index];
    if (step->offloaded && !timed)
        return step->previous && step->previous->offloaded ? EXINT_OK : replay(plan, index, error);
    EXINT_TRY(bring_operands(plan, step, error));
    if (!step->offloaded) EXINT_TRY(exint_gpu_call(stream_wait, error, queue_of(plan)->stream));
    return exint_plan_run_step(plan, index, error);
}

exint_status exint_gpu_plan_end(const exint_plan *plan, exint_error *error) {
    for (exint_buffer *buffer = plan->builder.buffers; buffer; buffer = buffer->next)
        if (buffer->last_step == SIZE_MAX) EXINT_TRY(bring(plan, buffer, ON_HOST, error));
    return exint_gpu_call(stream_wait, error, queue_of(plan)->stream);
}
