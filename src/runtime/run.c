#include "base/limits.h"
#include "base/system.h"
#include "runtime/device.h"
#include "runtime/stages.h"
#include "steps/product.h"

/* What grows once is likely to go on, as a decoder's cache does, so it gets room for that unless memory is capped. */
exint_status exint_grow(exint_heap *heap, exint_growing_buffer *block, size_t bytes, exint_error *error) {
    if (block->data && block->bytes >= bytes) return EXINT_OK;
    if (block->data && !heap->limit && bytes < EXINT_MAX_TENSOR_BYTES / 2) bytes += bytes / 8;
    exint_free(heap, block->data);
    block->bytes = bytes;
    return exint_allocate(heap, 1, bytes, (void *)&block->data, error);
}

exint_status exint_plan_run_step(const exint_plan *plan, size_t index, exint_error *error) {
    const exint_step *step = plan->steps[index];
    exint_run run = {plan->builder.options.context, plan->memory + plan->scratch_offset, error,
                     plan->memory_bytes - plan->scratch_offset};
    exint_status status = step->class->run(step, &run);
    return status == EXINT_OK || !step->node ? status : exint_fail_at(step->node, error, status);
}

exint_status exint_plan_run_steps(exint_plan *plan, uint64_t origin, bool adds, exint_error *error) {
    const exint_context *context = plan->builder.options.context;
    if (origin) EXINT_TRY(exint_plan_describe_steps(plan, error));
    uint64_t start = origin ? exint_now_ns() - origin : 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        if (context->progress) EXINT_TRY(exint_report_progress(context, "running", i, plan->step_count, error));
        EXINT_TRY(plan->on_device ? exint_device_plan_advance(plan, i, origin != 0, error)
                                  : exint_plan_run_step(plan, i, error));
        if (!plan->infos) continue;
        exint_step_info *info = &plan->infos[i];
        uint64_t end = origin ? exint_now_ns() - origin : 0;
        const char *algorithm = origin ? exint_last_algorithm(plan->steps[i]) : NULL;
        if (algorithm) info->algorithm = algorithm;
        if (!adds) info->start_ns = start, info->duration_ns = 0;
        info->duration_ns += end - start;
        start = end;
    }
    return EXINT_OK;
}

exint_status exint_plan_run(exint_plan *plan, exint_growing_buffer *memory, bool timed, exint_error *error) {
    if (timed) EXINT_TRY(exint_plan_describe_steps(plan, error));
    uint64_t origin = timed ? exint_now_ns() : 0;
    if (!plan->deferred) return exint_plan_run_steps(plan, origin, false, error);
    plan->stages->memory = memory;
    plan->stages->origin = origin;
    plan->stages->error = error;
    return exint_run_stages(plan->stages);
}

const exint_view *exint_plan_output(const exint_plan *plan, size_t index) {
    return &(plan->deferred ? plan->stages->last : plan)->outputs[index];
}
