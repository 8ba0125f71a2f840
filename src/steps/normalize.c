#include "steps/normalize.h"

static exint_status run_normalize(const exint_step *step, const exint_run *run) {
    exint_normalization work = *(const exint_normalization *)step->params;
    work.x = exint_slot_data(step, EXINT_NORMALIZE_INPUT);
    work.normalizer.scales = exint_slot_data(step, EXINT_NORMALIZE_SCALES);
    work.normalizer.offsets = exint_slot_data(step, EXINT_NORMALIZE_OFFSETS);
    work.y = exint_view_data(&step->out[EXINT_NORMALIZE_OUTPUT]);
    if (step->out_count > EXINT_NORMALIZE_MEANS) work.means = exint_view_data(&step->out[EXINT_NORMALIZE_MEANS]);
    if (step->out_count > EXINT_NORMALIZE_INVERSE_DEVIATIONS)
        work.inverse_deviations = exint_view_data(&step->out[EXINT_NORMALIZE_INVERSE_DEVIATIONS]);
    exint_normalize(run->context, &work);
    return EXINT_OK;
}

exint_status exint_add_normalization(exint_call *call, exint_normalization work, exint_view in[EXINT_NORMALIZE_SLOTS],
                                     exint_view *out, size_t out_count) {
    static const exint_step_class class = {.operation = EXINT_STEP_NORMALIZE, .run = run_normalize};
    exint_step step = {.class = &class,
                       .params = &work,
                       .in = in,
                       .out = out,
                       .in_count = EXINT_NORMALIZE_SLOTS,
                       .out_count = out_count,
                       .in_place = 1U << EXINT_NORMALIZE_INPUT};
    return exint_add_step(call, &step, sizeof work);
}
