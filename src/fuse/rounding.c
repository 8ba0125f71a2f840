/* The rounding to float16 or bfloat16 that follows a function is done by that function's row, in registers. A
 * normalization that rounds at every operation has done it already. */
#include "fuse/fusion.h"
#include "fuse/writers.h"
#include "steps/each.h"
#include "steps/normalize.h"

static const exint_each *function_with_kernel(const exint_builder *builder, const exint_step *step) {
    const exint_each *each = exint_step_applies(step, EXINT_EACH_FUNCTION);
    if (!each || step->in->form.type != EXINT_FLOAT32) return NULL;
    return exint_elementwise_kernels_for(builder->options.context->isa)->rows[each->function] ? each : NULL;
}

exint_status exint_fuse_rounding(exint_builder *builder, exint_step *step, exint_error *error) {
    const exint_each *rounding = exint_step_applies(step, EXINT_EACH_FUNCTION);
    if (!rounding || rounding->function != EXINT_FN_IDENTITY) return EXINT_OK;
    exint_step *writer = exint_sole_writer(step, 0);
    if (exint_step_is(writer, EXINT_STEP_NORMALIZE) &&
        ((const exint_normalization *)writer->params)->normalizer.precision == rounding->coefficients.precision)
        return exint_take_over(builder, writer, step, error);
    const exint_each *function = function_with_kernel(builder, writer);
    if (!function || function->coefficients.precision) return EXINT_OK;
    exint_each both = *function;
    both.coefficients.precision = rounding->coefficients.precision;
    exint_set_each(writer, builder->options.context, &both);
    return exint_take_over(builder, writer, step, error);
}
