#include "nodes/depth.h"

#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"

/* The plane that a tap of an output sees, or -1 if it sees padding. */
static int64_t plane_seen(const exint_axis *depth, bool is_transposed, size_t output, size_t tap) {
    int64_t plane = exint_axis_input(depth, output, tap);
    if (is_transposed) {
        int64_t spread = (int64_t)(output + depth->pad) - (int64_t)(tap * depth->dilation),
                stride = (int64_t)depth->stride;
        plane = spread % stride ? -1 : spread / stride;
    }
    return plane >= 0 && plane < (int64_t)depth->input ? plane : -1;
}

/* The element of terms->x that stands for 0. */
static exint_status padding_of(exint_call *call, const exint_product_terms *terms, exint_view *padding) {
    exint_element_form form = terms->x.form;
    if (terms->input_zero.buffer) {
        *padding = terms->input_zero;
        return exint_convert(call, padding, form);
    }
    EXINT_TRY(exint_scalar_view(call, form.type, terms->epilogue.input_zero, padding));
    padding->form = form;
    return EXINT_OK;
}

exint_status exint_unfold_depth(exint_call *call, const exint_axis *depth, bool is_transposed,
                                exint_product_terms *terms) {
    if (terms->trained)
        return exint_fail(call->error, EXINT_UNSUPPORTED, "a trained layer has two spatial axes at most");
    const exint_shape input = terms->x.shape, taps = {2, {(int64_t)depth->output, (int64_t)depth->kernel}};
    exint_view planes, is_inside, padding;
    EXINT_TRY(exint_known_view(call, EXINT_INT64, &taps, NULL, &planes));
    EXINT_TRY(exint_known_view(call, EXINT_BOOL, &(exint_shape){6, {taps.dims[0], taps.dims[1], 1, 1, 1, 1}}, NULL,
                               &is_inside));
    int64_t *indices = exint_view_data(&planes);
    uint8_t *flags = exint_view_data(&is_inside);
    bool is_padded = false;
    for (size_t i = 0; i < depth->output * depth->kernel; i++) {
        int64_t plane = plane_seen(depth, is_transposed, i / depth->kernel, i % depth->kernel);
        flags[i] = plane >= 0;
        indices[i] = plane < 0 ? 0 : plane;
        is_padded |= plane < 0;
    }

    /* [D, N, H, W, C] becomes [outputs, kernel, N, H, W, C]. */
    terms->x.form.quant = NULL;
    exint_view x = exint_view_permute(&terms->x, (exint_order){{2, 0, 3, 4, 1}});
    EXINT_TRY(exint_prepare_part(call, &exint_gather_kind, (exint_view[]){x, planes}, 2, &x));
    if (is_padded) {
        EXINT_TRY(padding_of(call, terms, &padding));
        EXINT_TRY(exint_choose(call, &is_inside, &x, &padding, &x));
    }
    x = exint_view_permute(&x, (exint_order){{2, 0, 3, 4, 5, 1}});
    const exint_shape images = {
        4, {input.dims[0] * taps.dims[0], input.dims[3], input.dims[4], input.dims[1] * taps.dims[1]}};
    EXINT_TRY(exint_reshape(call, &x, &images));
    terms->x = exint_view_permute(&x, (exint_order){{0, 3, 1, 2}});
    return EXINT_OK;
}

exint_status exint_stack_planes(exint_call *call, int64_t batch, int64_t planes, exint_view *images) {
    const exint_shape shape = {5, {batch, planes, images->shape.dims[1], images->shape.dims[2], images->shape.dims[3]}};
    EXINT_TRY(exint_reshape(call, images, &shape));
    *images = exint_view_permute(images, (exint_order){{0, 2, 1, 3, 4}});
    return EXINT_OK;
}
