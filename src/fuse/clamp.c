/* A Relu or Clip of a product's floats becomes bounds in its epilogue. Exact: a clamp of a clamp is one clamp. */
#include "fuse/fusion.h"
#include "fuse/writers.h"
#include "steps/each.h"
#include "steps/product.h"

exint_status exint_fuse_clamp(exint_builder *builder, exint_step *step, exint_error *error) {
    const exint_each *clamp = exint_step_applies(step, EXINT_EACH_FUNCTION);
    exint_step *product = clamp && clamp->function == EXINT_FN_CLAMP ? exint_feeding_product(step, 0) : NULL;
    if (!product) return EXINT_OK;

    exint_epilogue *epilogue = &((exint_product_step *)product->params)->epilogue;
    float *low = epilogue->has_residual ? &epilogue->add_low : &epilogue->low;
    float *high = epilogue->has_residual ? &epilogue->add_high : &epilogue->high;
    *low = exint_clamp(*low, clamp->coefficients.alpha, clamp->coefficients.beta);
    *high = exint_clamp(*high, clamp->coefficients.alpha, clamp->coefficients.beta);
    return exint_take_over(builder, product, step, error);
}
