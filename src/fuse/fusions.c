#include "base/size.h"
#include "fuse/fusion.h"

static exint_fusion *const fusions[] = {
    /* clang-format off */
    exint_fuse_clamp,
    exint_fuse_residual,
    exint_fuse_clamp,  /* now of the sum */
    exint_fuse_concat, /* once a product's output is final */
    exint_fuse_quantize_planes,
    exint_fuse_rounding, /* after those that take a function but would not take its rounding */
    exint_fuse_formula, /* of what no product took */
    exint_fuse_staged_attention,
    /* clang-format on */
};

exint_status exint_fuse_steps(exint_builder *builder, exint_error *error) {
    exint_builder_sweep(builder);
    for (size_t i = 0; i < EXINT_COUNT(fusions); i++) {
        for (exint_step *step = builder->first, *next; step; step = next) {
            next = step->next;
            EXINT_TRY(fusions[i](builder, step, error));
        }
        exint_builder_sweep(builder);
    }
    return EXINT_OK;
}
