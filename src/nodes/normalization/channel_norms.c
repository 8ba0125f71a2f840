/* Normalizations of images: BatchNormalization, InstanceNormalization, GroupNormalization and LRN. */
#include "base/limits.h"
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/copy.h"

#include <inttypes.h>

static exint_status prepare_batch_norm(exint_call *call) {
    exint_view *x = call->in, *scale = x + 1, *bias = x + 2, *mean = x + 3, *variance = x + 4, epsilon;
    if (exint_int_attribute(call->node, "training_mode", 0) || !exint_int_attribute(call->node, "spatial", 1))
        return exint_fail(call->error, EXINT_UNSUPPORTED, "exint supports it only with training_mode 0 and spatial 1");
    if (x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    for (exint_view *term = scale; term <= variance; term++) EXINT_TRY(exint_per_channel(call, x, term));
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, exint_float_attribute(call->node, "epsilon", 1e-5F), &epsilon));
    EXINT_TRY(exint_compute(call, EXINT_FN_ADD, variance, &epsilon, variance));
    EXINT_TRY(exint_compute(call, EXINT_FN_SQRT, variance, NULL, variance));
    EXINT_TRY(exint_compute(call, EXINT_FN_DIV, scale, variance, scale));
    EXINT_TRY(exint_compute(call, EXINT_FN_MUL, mean, scale, mean));
    EXINT_TRY(exint_compute(call, EXINT_FN_SUB, bias, mean, bias));
    return exint_multiply_add(call, x, scale, bias, call->out);
}

/* InstanceNormalization has a group for each channel. Before opset 21, GroupNormalization had a scale for each group.
 */
static exint_status prepare_group_norm(exint_call *call) {
    exint_view x = *call->in, *scale = &call->in[1], *bias = &call->in[2];
    const exint_shape *shape = &call->in->shape;
    int64_t channels = shape->rank > 1 ? shape->dims[1] : 0;
    int64_t groups =
        call->node->op == EXINT_OP_GROUP_NORMALIZATION ? exint_int_attribute(call->node, "num_groups", 0) : channels;
    if (x.form.type != EXINT_FLOAT32) return exint_fail_type(call, x.form.type);
    if (groups < 1 || !channels || channels % groups != 0)
        return exint_fail(call->error, EXINT_INVALID, "the channels of the shape %s do not make %" PRId64 " groups",
                          exint_shape_text(shape).text, groups);
    int64_t batch = shape->dims[0], size = channels / groups, pixels = (int64_t)exint_shape_span(shape, 2, shape->rank);
    for (exint_view *term = scale; term <= bias; term++) {
        bool by_group = exint_shape_equal(&term->shape, &(exint_shape){1, {groups}});
        if (!by_group) EXINT_TRY(exint_per_channel(call, call->in, term));
        EXINT_TRY(exint_reshape(call, term, &(exint_shape){3, {groups, by_group ? 1 : size, 1}}));
    }
    if (size > 1) EXINT_TRY(exint_arrange(call, &x, exint_row_major()));
    EXINT_TRY(exint_reshape(call, &x, &(exint_shape){3, {batch, groups, size * pixels}}));
    EXINT_TRY(exint_prepare_part(call, &exint_normalize_kind, &x, 1, &x));
    EXINT_TRY(exint_reshape(call, &x, &(exint_shape){4, {batch, groups, size, pixels}}));
    EXINT_TRY(exint_multiply_add(call, &x, scale, bias, call->out));
    return exint_reshape(call, call->out, shape);
}

/* Each channel's sum of the squares of its neighbours, as a sum over overlapping windows of a padded copy. */
static exint_status sum_neighbours(exint_call *call, const exint_view *x, int64_t size, exint_view *sums) {
    int64_t channels = x->shape.dims[1], before = (size - 1) / 2 < channels ? (size - 1) / 2 : channels;
    int64_t after = size / 2 < channels ? size / 2 : channels;
    exint_view squares, zero, padded = {.form = x->form};
    exint_shape shape = x->shape;
    shape.dims[1] += before + after;
    EXINT_TRY(exint_compute(call, EXINT_FN_MUL, x, x, &squares));
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, 0, &zero));
    EXINT_TRY(exint_new_view(call, &shape, exint_order_of(x), &padded));
    exint_share_output(call, &padded);
    const int64_t edges[] = {0, before, before + channels, shape.dims[1]};
    for (int part = 0; part < 3; part++) {
        exint_view place = exint_view_slice(&padded, 1, edges[part], edges[part + 1] - edges[part], 1);
        exint_view source = exint_view_broadcast(part == 1 ? &squares : &zero, &place.shape);
        EXINT_TRY(exint_copy_into(call, &source, &place));
    }
    *sums = exint_view_slice(&padded, 1, 0, channels, 1);
    for (int64_t shift = 1; shift <= before + after; shift++) {
        exint_view shifted = exint_view_slice(&padded, 1, shift, channels, 1);
        EXINT_TRY(exint_compute(call, EXINT_FN_ADD, sums, &shifted, sums));
    }
    return EXINT_OK;
}

static exint_status prepare_lrn(exint_call *call) {
    const exint_node *node = call->node;
    exint_view *x = call->in, divisor, alpha, beta, bias;
    int64_t size = exint_int_attribute(node, "size", 0);
    if (x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    if (size < 1 || size > EXINT_MAX_WINDOW || x->shape.rank < 2)
        return exint_fail(call->error, EXINT_INVALID, "expected an input with channels, and a size of 1 to %d",
                          EXINT_MAX_WINDOW);
    EXINT_TRY(
        exint_scalar_view(call, EXINT_FLOAT32, exint_float_attribute(node, "alpha", 1e-4F) / (double)size, &alpha));
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, exint_float_attribute(node, "beta", 0.75F), &beta));
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, exint_float_attribute(node, "bias", 1), &bias));
    EXINT_TRY(sum_neighbours(call, x, size, &divisor));
    EXINT_TRY(exint_multiply_add(call, &divisor, &alpha, &bias, &divisor));
    EXINT_TRY(exint_compute(call, EXINT_FN_POW, &divisor, &beta, &divisor));
    return exint_compute(call, EXINT_FN_DIV, x, &divisor, call->out);
}

const exint_node_kind exint_batch_norm_kind = {.prepare = prepare_batch_norm};
const exint_node_kind exint_group_norm_kind = {.prepare = prepare_group_norm};
const exint_node_kind exint_lrn_kind = {.prepare = prepare_lrn};
