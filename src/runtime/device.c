#include "runtime/device.h"

#include "base/size.h"
#include "plan/backend.h"

/* Bits of a buffer's `copies`. It has neither of the first two until it is written. */
enum { ON_HOST = 1, ON_DEVICE = 2, WANTED_ON_HOST = 4 };

/* The link takes about 20 microseconds for this, which is more than another graph and two events cost. */
enum { LARGE_BYTES = 1 << 20 };

/* What is kept for each step. */
typedef struct {
    bool starts_graph;
    void *graph;
    exint_buffer *early_output; /* a large one that this step completes, ahead of other steps of the device's */
    void *completion;           /* the event that marks it */
} launch;

typedef struct exint_device_plan {
    size_t bytes; /* the plan's memory, and after it the inputs */
    char *memory; /* where the buffers and graphs now point */
    launch launches[];
} device_plan;

static exint_queue *queue_of(const exint_plan *plan) { return plan->builder.options.queue; }
static const exint_backend *backend_of(const exint_plan *plan) { return queue_of(plan)->backend; }
static bool is_constant(const exint_buffer *buffer) { return buffer->kind >= EXINT_BUFFER_KNOWN; }

static bool is_large_input(const exint_buffer *buffer) {
    return buffer->kind == EXINT_BUFFER_INPUT && buffer->bytes >= LARGE_BYTES;
}

static exint_status upload_constants(const exint_backend *backend, const exint_step *step, exint_error *error) {
    for (size_t i = 0; i < step->in_count; i++) {
        exint_buffer *buffer = step->in[i].buffer;
        if (!buffer || !is_constant(buffer) || buffer->device_data || !backend->steps->reads(step, i)) continue;
        EXINT_TRY(backend->allocate(buffer->bytes, (void *)&buffer->device_data, error));
        EXINT_TRY(backend->copy(buffer->device_data, buffer->data, buffer->bytes, NULL, error));
        EXINT_TRY(backend->stream_wait(NULL, error));
    }
    return EXINT_OK;
}

/* This and the next note in `copies` which buffers they have met. */
static void find_early_outputs(const exint_plan *plan) {
    bool device_goes_on = false;
    for (size_t index = plan->step_count; index-- > 0;) {
        const exint_step *step = plan->steps[index];
        for (size_t i = 0; i < step->out_count; i++) {
            exint_buffer *buffer = step->out[i].buffer;
            if (step->offloaded && device_goes_on && !buffer->copies && buffer->outlives_run &&
                buffer->bytes >= LARGE_BYTES)
                plan->on_device->launches[index].early_output = buffer;
            buffer->copies = ON_DEVICE;
        }
        device_goes_on |= step->offloaded != NULL;
    }
}

static void find_graph_starts(const exint_plan *plan) {
    launch *launches = plan->on_device->launches;
    for (size_t index = 0; index < plan->step_count; index++) {
        const exint_step *step = plan->steps[index];
        if (!step->offloaded) continue;
        launches[index].starts_graph =
            index == 0 || !plan->steps[index - 1]->offloaded || launches[index - 1].early_output;
        for (size_t i = 0; i < step->in_count; i++) {
            exint_buffer *buffer = step->in[i].buffer;
            if (!buffer || !is_large_input(buffer) || buffer->copies) continue;
            launches[index].starts_graph = true;
            buffer->copies = ON_DEVICE;
        }
    }
}

exint_status exint_device_plan_create(exint_plan *plan, exint_error *error) {
    size_t bytes = sizeof(device_plan) + plan->step_count * sizeof(launch);
    EXINT_TRY(exint_arena_take(&plan->builder.arena, 1, bytes, (void *)&plan->on_device, error));
    plan->on_device->bytes = plan->memory_bytes;
    for (size_t i = 0; i < plan->graph->input_count; i++)
        plan->inputs[i].buffer->offset = exint_reserve(&plan->on_device->bytes, plan->inputs[i].buffer->bytes);
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i]->offloaded) EXINT_TRY(upload_constants(backend_of(plan), plan->steps[i], error));
    find_early_outputs(plan);
    find_graph_starts(plan);
    return EXINT_OK;
}

static void forget_graphs(const exint_plan *plan) {
    for (launch *l = plan->on_device->launches; l < plan->on_device->launches + plan->step_count; l++) {
        if (l->graph) backend_of(plan)->graph_destroy(l->graph);
        if (l->completion) backend_of(plan)->event_destroy(l->completion);
        l->graph = l->completion = NULL;
    }
}

void exint_device_plan_destroy(exint_plan *plan) {
    if (plan->on_device) forget_graphs(plan);
    for (exint_step *step = plan->builder.first; step; step = step->next)
        if (step->offloaded) backend_of(plan)->steps->destroy(step);
    for (exint_buffer *buffer = plan->builder.buffers; buffer; buffer = buffer->next)
        if (is_constant(buffer)) backend_of(plan)->release(buffer->device_data);
}

exint_status exint_device_plan_begin(const exint_plan *plan, void *const *stream, exint_error *error) {
    exint_queue *queue = queue_of(plan);
    EXINT_TRY(exint_queue_begin(queue, stream, plan->on_device->bytes, error));
    if (plan->on_device->memory != queue->memory) forget_graphs(plan);
    plan->on_device->memory = queue->memory;
    for (exint_buffer *buffer = plan->builder.buffers; buffer; buffer = buffer->next) {
        buffer->copies = buffer->kind == EXINT_BUFFER_INPUT ? ON_HOST : 0;
        if (!is_constant(buffer)) buffer->device_data = queue->memory + buffer->offset;
    }
    return EXINT_OK;
}

static bool is_dense(const exint_strided *tensor) {
    size_t row_bytes = tensor->length * exint_type_size(tensor->type);
    return exint_strided_is_plain(tensor) && (tensor->rows == 1 || tensor->row_stride == (ptrdiff_t)row_bytes);
}

static size_t bytes_of(const exint_strided *tensor) {
    return tensor->rows * tensor->length * exint_type_size(tensor->type);
}

static exint_status copy_on_device(exint_queue *queue, const exint_strided *from, const exint_strided *to,
                                   exint_error *error) {
    queue->has_work = true;
    if (!is_dense(from) || !is_dense(to)) return queue->backend->copy_strided(from, to, queue->stream, error);
    return queue->backend->copy(to->data, from->data, bytes_of(to), queue->stream, error);
}

/* Graphs hold addresses, so steps cannot read the caller's tensor where it lies. */
exint_status exint_device_plan_feed(const exint_plan *plan, size_t input, const exint_strided *tensor,
                                    exint_error *error) {
    exint_buffer *buffer = plan->inputs[input].buffer;
    buffer->copies = ON_DEVICE;
    if (!buffer->bytes) return EXINT_OK;
    exint_strided place = exint_strided_dense(tensor, tensor->type, buffer->device_data);
    return copy_on_device(queue_of(plan), tensor, &place, error);
}

static exint_status bring(const exint_plan *plan, exint_buffer *buffer, unsigned side, exint_error *error) {
    exint_queue *queue = queue_of(plan);
    if (!(buffer->copies & (ON_HOST | ON_DEVICE)) || buffer->copies & side) return EXINT_OK;
    buffer->copies |= side;
    if (side == ON_HOST)
        return exint_download(&queue->transfers, buffer->data, buffer->device_data, buffer->bytes, queue->stream,
                              error);
    /* An input has a place of its own. That of any other buffer may still be in use by the steps that are queued. */
    if (is_large_input(buffer) && queue->has_work)
        return exint_queue_upload_aside(queue, buffer->device_data, buffer->data, buffer->bytes, error);
    return exint_upload(&queue->transfers, buffer->device_data, buffer->data, buffer->bytes, queue->stream, error);
}

/* Its outputs too, as other steps may have written parts of them. */
static exint_status bring_operands(const exint_plan *plan, const exint_step *step, exint_error *error) {
    unsigned side = step->offloaded ? ON_DEVICE : ON_HOST;
    for (size_t i = 0; i < step->in_count; i++)
        if (exint_slot(step, i)) EXINT_TRY(bring(plan, step->in[i].buffer, side, error));
    for (size_t i = 0; i < step->out_count; i++) {
        EXINT_TRY(bring(plan, step->out[i].buffer, side, error));
        step->out[i].buffer->copies = side;
    }
    return EXINT_OK;
}

static exint_status queue_step(const exint_plan *plan, const exint_step *step, void *stream, exint_error *error) {
    exint_status status =
        backend_of(plan)->steps->run(step, queue_of(plan)->memory + plan->scratch_offset, stream, error);
    return status == EXINT_OK || !step->node ? status : exint_fail_at(step->node, error, status);
}

/* On the queue's own stream: the caller's may be the default one, which cannot be captured. */
static exint_status capture(const exint_plan *plan, size_t first, size_t end, exint_error *error) {
    const exint_backend *backend = backend_of(plan);
    void *stream = queue_of(plan)->own_stream, *graph = NULL;
    exint_status status = EXINT_OK;
    EXINT_TRY(backend->graph_begin(stream, error));
    for (size_t i = first; status == EXINT_OK && i < end; i++) status = queue_step(plan, plan->steps[i], stream, error);
    if (status != EXINT_OK) {
        if (backend->graph_end(stream, &graph, NULL) == EXINT_OK) backend->graph_destroy(graph);
        return status;
    }
    EXINT_TRY(backend->graph_end(stream, &graph, error));
    plan->on_device->launches[first].graph = graph;
    return EXINT_OK;
}

/* What a graph needs from the host was written before it, so its place on the device is already its own. */
static exint_status replay(const exint_plan *plan, size_t first, exint_error *error) {
    exint_queue *queue = queue_of(plan);
    launch *launches = plan->on_device->launches;
    size_t end = first + 1;
    while (end < plan->step_count && plan->steps[end]->offloaded && !launches[end].starts_graph) end++;
    if (!launches[first].graph) EXINT_TRY(capture(plan, first, end, error));
    for (size_t i = first; i < end; i++) EXINT_TRY(bring_operands(plan, plan->steps[i], error));
    queue->has_work = true;
    EXINT_TRY(queue->backend->graph_run(launches[first].graph, queue->stream, error));
    launch *last = &launches[end - 1];
    return last->early_output ? queue->backend->mark(&last->completion, queue->stream, error) : EXINT_OK;
}

exint_status exint_device_plan_advance(const exint_plan *plan, size_t index, bool timed, exint_error *error) {
    exint_queue *queue = queue_of(plan);
    const exint_step *step = plan->steps[index];
    if (step->offloaded && !timed)
        return plan->on_device->launches[index].starts_graph ? replay(plan, index, error) : EXINT_OK;
    EXINT_TRY(bring_operands(plan, step, error));
    if (step->offloaded) {
        EXINT_TRY(queue_step(plan, step, queue->stream, error));
        return queue->backend->stream_wait(queue->stream, error);
    }
    EXINT_TRY(exint_queue_settle(queue, error));
    return exint_plan_run_step(plan, index, error);
}

static exint_status deliver_from_host(exint_queue *queue, const char *from, const exint_strided *to,
                                      exint_error *error) {
    queue->has_work = true;
    if (is_dense(to)) return exint_upload(&queue->transfers, to->data, from, bytes_of(to), queue->stream, error);
    exint_strided dense = exint_strided_dense(to, to->type, NULL);
    EXINT_TRY(queue->backend->borrow(bytes_of(to), queue->stream, (void **)&dense.data, error));
    exint_status status = exint_upload(&queue->transfers, dense.data, from, bytes_of(to), queue->stream, error);
    if (status == EXINT_OK) status = copy_on_device(queue, &dense, to, error);
    queue->backend->give_back(dense.data, queue->stream);
    return status;
}

exint_status exint_device_plan_deliver(const exint_plan *plan, size_t output, const exint_strided *tensor,
                                       exint_error *error) {
    const exint_view *view = exint_plan_output(plan, output);
    if (!tensor) view->buffer->copies |= WANTED_ON_HOST;
    if (!tensor || bytes_of(tensor) == 0) return EXINT_OK;
    if (!(view->buffer->copies & ON_DEVICE))
        return deliver_from_host(queue_of(plan), exint_view_data(view), tensor, error);
    exint_strided result = exint_strided_dense(tensor, tensor->type, view->buffer->device_data + view->offset);
    return copy_on_device(queue_of(plan), &result, tensor, error);
}

static bool is_awaited(const exint_plan *plan, const exint_buffer *buffer) {
    bool is_wanted = buffer->copies & WANTED_ON_HOST || (plan->deferred && buffer->outlives_run);
    return is_wanted && (buffer->copies & (ON_HOST | ON_DEVICE)) == ON_DEVICE;
}

/* All steps are queued by now, so the device is not left idle when a download makes the host wait for the ring. An
 * event that a timed run did not renew does no harm, as that run has waited for every step. */
exint_status exint_device_plan_fetch(const exint_plan *plan, exint_error *error) {
    exint_queue *queue = queue_of(plan);
    bool went_aside = false;
    for (const launch *l = plan->on_device->launches; l < plan->on_device->launches + plan->step_count; l++) {
        exint_buffer *buffer = l->early_output;
        if (!l->completion || !is_awaited(plan, buffer)) continue;
        EXINT_TRY(
            exint_queue_download_aside(queue, l->completion, buffer->data, buffer->device_data, buffer->bytes, error));
        buffer->copies |= ON_HOST;
        went_aside = true;
    }
    for (exint_buffer *buffer = plan->builder.buffers; buffer; buffer = buffer->next)
        if (is_awaited(plan, buffer)) EXINT_TRY(bring(plan, buffer, ON_HOST, error));
    if (went_aside) EXINT_TRY(exint_queue_join(queue, error));
    return exint_queue_settle(queue, error);
}
