/* Conv and ConvInteger. */
#include "nodes/depth.h"
#include "nodes/kinds.h"
#include "nodes/window.h"
#include "steps/copy.h"
#include "steps/product.h"

#include <inttypes.h>

static exint_status check_groups(const exint_call *call, const exint_view *x, const exint_view *w, int64_t groups) {
    int64_t channels = x->shape.dims[1];
    const int64_t *dims = w->shape.dims;
    if (groups < 1 || channels % groups != 0 || channels / groups != dims[1] || dims[0] % groups != 0)
        return exint_fail(call->error, EXINT_INVALID,
                          "weights of shape %s in %" PRId64 " group(s) do not fit the %" PRId64
                          " channels of an input of shape %s",
                          exint_shape_text(&w->shape).text, groups, channels, exint_shape_text(&x->shape).text);
    return EXINT_OK;
}

/* Leaves a convolution of two spatial axes; see nodes/depth.h. */
static exint_status unfold_volumes(exint_call *call, exint_geometry *geometry, exint_product_terms *terms) {
    const exint_shape w = terms->w.shape, y = geometry->output;
    EXINT_TRY(exint_unfold_depth(call, &geometry->depth, false, terms));
    geometry->window.batch = (size_t)terms->x.shape.dims[0];
    geometry->output = (exint_shape){4, {terms->x.shape.dims[0], y.dims[1], y.dims[3], y.dims[4]}};
    return exint_reshape(call, &terms->w, &(exint_shape){4, {w.dims[0], w.dims[1] * w.dims[2], w.dims[3], w.dims[4]}});
}

static exint_status prepare_conv(exint_call *call) {
    exint_product_terms terms = {.x = call->in[0], .w = call->in[1], .alpha = 1, .beta = 1, .y = call->out[0]};
    exint_geometry geometry;
    int64_t groups = exint_int_attribute(call->node, "group", 1);
    EXINT_TRY(exint_read_geometry(call, &terms.x.shape, &terms.w.shape, &geometry));
    EXINT_TRY(check_groups(call, &terms.x, &terms.w, groups));
    EXINT_TRY(exint_need(call, &terms.w));
    terms.channels = (size_t)terms.w.shape.dims[0];
    terms.has_channels_second = true;
    terms.outputs_per_input = terms.w.shape.dims[1] == 1 ? terms.channels / (size_t)groups : 0;
    if (call->node->op == EXINT_OP_CONV_INTEGER) {
        EXINT_TRY(exint_terms_subtract(call, &terms, NULL));
    } else {
        terms.bias = exint_given(call, 2);
        if (terms.bias) EXINT_TRY(exint_check_bias(call, terms.bias, terms.channels));
        EXINT_TRY(exint_terms_scale(call, &terms));
    }
    bool is_volume = terms.x.shape.rank == 5;
    if (is_volume) EXINT_TRY(unfold_volumes(call, &geometry, &terms));
    const exint_weights weights = exint_describe_conv_weights(&terms.w, (size_t)groups);
    EXINT_TRY(exint_arrange_pixels(call, &terms.x, 1, &geometry.window.input_pitch));
    geometry.window.output_pitch = weights.outputs;
    geometry.output.dims[1] = (int64_t)weights.outputs;
    EXINT_TRY(exint_new_view(call, &geometry.output, exint_order_with_last(geometry.output.rank, 1), &terms.y));
    call->out[0] = terms.y;
    EXINT_TRY(exint_add_product(call, &terms, &weights, &geometry.window, 1));
    if (!is_volume) return EXINT_OK;
    return exint_stack_planes(call, call->in->shape.dims[0], (int64_t)geometry.depth.output, call->out);
}

const exint_node_kind exint_conv_kind = {
    .prepare = prepare_conv, .prepare_codes = prepare_conv, .takes_half_weights = true};
const exint_node_kind exint_conv_integer_kind = {.prepare = prepare_conv, .takes_stored_forms = true};
