/* A product whose output is only copied into a Concat writes there itself. */
#include "fuse/fusion.h"
#include "fuse/writers.h"
#include "steps/product.h"

exint_status exint_fuse_concat(exint_builder *builder, exint_step *step, exint_error *error) {
    (void)error;
    if (!exint_step_is(step, EXINT_STEP_COPY) || !step->node || step->node->op != EXINT_OP_CONCAT) return EXINT_OK;
    exint_step *product = exint_feeding_product(step, 0);
    if (!product || !exint_same_layout(product->out, step->in)) return EXINT_OK;
    exint_product_step *params = product->params;
    ptrdiff_t pitch = exint_view_pitch(step->out, params->channel_axis);
    if (pitch < 0) return EXINT_OK;

    exint_view place = *step->out;
    place.form = product->out->form;
    *product->out = place;
    params->problem.window.output_pitch = (size_t)pitch;
    exint_builder_drop(builder, step);
    return EXINT_OK;
}
