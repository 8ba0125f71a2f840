#include "base/size.h"
#include "fuse/fusion.h"

static const struct {
    exint_fusion *fuse;
    exint_operation operation; /* of the steps that it is shown */
} fusions[] = {
    /* clang-format off */
    {exint_fuse_clamp, EXINT_STEP_EACH},
    {exint_fuse_residual, EXINT_STEP_EACH},
    {exint_fuse_clamp, EXINT_STEP_EACH},  /* now of the sum */
    {exint_fuse_quantize_planes, EXINT_STEP_COPY},
    {exint_fuse_rounding, EXINT_STEP_EACH}, /* after those that take a function but would not take its rounding */
    {exint_fuse_formula, EXINT_STEP_EACH},  /* of what no epilogue took */
    {exint_fuse_dequantized_normalization, EXINT_STEP_NORMALIZE},
    {exint_fuse_quantized_normalization, EXINT_STEP_EACH},
    {exint_fuse_tail, EXINT_STEP_EACH},
    {exint_fuse_concat, EXINT_STEP_COPY}, /* once a product's output is final */
    {exint_fuse_staged_attention, EXINT_STEP_BATCH_PRODUCT},
    {exint_fuse_relocate, EXINT_STEP_COPY}, /* last, as the others look for buffers that one step writes */
    /* clang-format on */
};

exint_status exint_fuse_steps(exint_builder *builder, exint_error *error) {
    exint_builder_sweep(builder);
    for (size_t i = 0; i < EXINT_COUNT(fusions); i++) {
        for (exint_step *step = builder->first, *next; step; step = next) {
            next = step->next;
            if (!exint_step_is(step, fusions[i].operation)) continue;
            const exint_step_class *class = step->class;
            const exint_view *slots = step->in;
            EXINT_TRY(fusions[i].fuse(builder, step, error));
            builder->needs_sweep |= step->class != class || step->in != slots;
        }
        if (builder->needs_sweep) exint_builder_sweep(builder);
    }
    return EXINT_OK;
}
