#include "steps/staged_attention.h"

static exint_status finish(exint_step *step, exint_builder *builder, exint_error *error) {
    exint_staged_attention_step *p = step->params;
    EXINT_TRY(exint_finish_staged_attention(builder->options.context, &p->products[0].problem, &p->products[1].problem,
                                            &p->attention, error));
    step->scratch_bytes = p->attention.scratch_bytes;
    return EXINT_OK;
}

static exint_status run(const exint_step *step, const exint_run *given) {
    const exint_staged_attention_step *p = step->params;
    exint_batch_io both[2];
    char *tensors[EXINT_MOST_STAGE_TENSORS];
    for (size_t i = 0; i < 2; i++) exint_gather_batch_io(&p->products[i], &step->in[i * EXINT_BATCH_SLOTS], &both[i]);
    both[1].io.c = exint_view_data(step->out);
    for (size_t slot = EXINT_STAGE_TENSORS; slot < step->in_count; slot++)
        tensors[slot - EXINT_STAGE_TENSORS] = exint_slot_data(step, slot);
    exint_attend_in_stages(given->context, &p->attention, (exint_product_io[]){both[0].io, both[1].io}, tensors,
                           given->scratch);
    return EXINT_OK;
}

static void destroy(exint_step *step) {
    exint_staged_attention_step *p = step->params;
    for (size_t i = 0; i < 2; i++) exint_product_destroy(p->attention.products[i]);
}

const exint_step_class exint_staged_attention_class = {
    .operation = EXINT_STEP_STAGED_ATTENTION, .run = run, .finish = finish, .destroy = destroy};
