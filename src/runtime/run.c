#include "base/clock.h"
#include "runtime/device.h"

exint_status exint_plan_run_step(const exint_plan *plan, size_t index, exint_error *error) {
    const exint_step *step = plan->steps[index];
    exint_run run = {plan->builder.options.context, plan->memory + plan->scratch_offset, error,
                     plan->memory_bytes - plan->scratch_offset};
    exint_status status = step->class->run(step, &run);
    return status == EXINT_OK || !step->node ? status : exint_fail_at(step->node, error, status);
}

exint_status exint_plan_run(exint_plan *plan, bool timed, exint_error *error) {
    const exint_context *context = plan->builder.options.context;
    exint_plan_destroy(plan->late);
    plan->late = NULL;
    if (timed) EXINT_TRY(exint_plan_describe(plan, error));
    uint64_t origin = timed ? exint_now_ns() : 0, start = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        if (context->progress) EXINT_TRY(exint_report_progress(context, "running", i, plan->info_count, error));
        EXINT_TRY(plan->on_device ? exint_device_plan_advance(plan, i, timed, error)
                                  : exint_plan_run_step(plan, i, error));
        if (!plan->infos) continue;
        uint64_t end = timed ? exint_now_ns() - origin : 0;
        plan->infos[i].start_ns = start;
        plan->infos[i].duration_ns = end - start;
        start = end;
    }
    if (!plan->deferred) return EXINT_OK;
    if (plan->on_device) EXINT_TRY(exint_device_plan_fetch(plan, error));
    EXINT_TRY(exint_plan_create_late(plan, error));
    if (timed) EXINT_TRY(exint_plan_describe(plan, error));
    for (size_t i = 0; timed && i < plan->late->step_count; i++) {
        plan->late->infos[i].start_ns = plan->late->steps[i]->start_ns - origin;
        plan->late->infos[i].duration_ns = plan->late->steps[i]->duration_ns;
    }
    return EXINT_OK;
}

const exint_view *exint_plan_output(const exint_plan *plan, size_t index) {
    return plan->outputs[index].buffer ? &plan->outputs[index] : &plan->late->outputs[index];
}

size_t exint_plan_info_count(const exint_plan *plan) {
    return plan->late ? plan->step_count + plan->late->info_count : plan->info_count;
}

const exint_step_info *exint_plan_info(const exint_plan *plan, size_t index) {
    return plan->late && index >= plan->step_count ? &plan->late->infos[index - plan->step_count] : &plan->infos[index];
}
