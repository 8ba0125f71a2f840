/* RotaryEmbedding, which turns pairs of each head's elements by angles that depend on the token's position. */
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/rotation.h"

/* [batch, tokens, heads, size]. */
static exint_status split_heads(exint_call *call, int64_t heads, exint_view *view) {
    const int64_t *dims = view->shape.dims;
    if (view->shape.rank == 4) {
        *view = exint_view_permute(view, (exint_order){{0, 2, 1, 3}});
        return EXINT_OK;
    }
    if (view->shape.rank != 3 || heads < 1 || heads > dims[2] || dims[2] % heads != 0)
        return exint_fail(call->error, EXINT_INVALID,
                          "its input has shape %s; expected 4 axes, or 3 that fit num_heads",
                          exint_shape_text(&view->shape).text);
    return exint_reshape(call, view, &(exint_shape){4, {dims[0], dims[1], heads, dims[2] / heads}});
}

/* Makes the cosines or the sines [batch or 1, tokens, 1, pairs]. */
static exint_status read_angles(exint_call *call, const exint_shape *x, int64_t pairs, exint_view *table) {
    if (exint_given(call, 3))
        EXINT_TRY(exint_prepare_part(call, &exint_gather_kind, (exint_view[]){*table, call->in[3]}, 2, table));
    const int64_t *dims = table->shape.dims;
    if (table->shape.rank != 3 || (dims[0] != 1 && dims[0] != x->dims[0]) || dims[1] != x->dims[1] || dims[2] != pairs)
        return exint_fail(call->error, EXINT_INVALID, "its angles have shape %s, which does not fit the input's, %s",
                          exint_shape_text(&table->shape).text, exint_shape_text(&call->in->shape).text);
    return exint_reshape(call, table, &(exint_shape){4, {dims[0], dims[1], 1, pairs}});
}

/* The inputs are in the order of ONNX's own operator. */
static exint_status rotate(exint_call *call, int64_t heads) {
    exint_view x = *call->in, *cosines = &call->in[1], *sines = &call->in[2];
    if (x.form.type != EXINT_FLOAT32) return exint_fail_type(call, x.form.type);
    EXINT_TRY(exint_new_view(call, &x.shape, exint_row_major(), call->out));
    exint_view y = *call->out;
    EXINT_TRY(split_heads(call, heads, &x));
    EXINT_TRY(split_heads(call, heads, &y));
    int64_t size = x.shape.dims[3], turned = exint_int_attribute(call->node, "rotary_embedding_dim", 0);
    if (!turned) turned = size;
    if (turned < 0 || turned > size || turned % 2 != 0)
        return exint_fail(call->error, EXINT_INVALID, "rotary_embedding_dim must be even, and at most a head's size");
    int64_t pairs = turned / 2;
    EXINT_TRY(read_angles(call, &x.shape, pairs, cosines));
    EXINT_TRY(read_angles(call, &x.shape, pairs, sines));
    exint_rotation rotation = {.pairs = (size_t)pairs,
                               .interleaves = exint_int_attribute(call->node, "interleaved", 0)};
    return exint_add_rotation(call, rotation, (exint_view[]){x, *cosines, *sines, y});
}

static exint_status prepare_rotary(exint_call *call) {
    return rotate(call, exint_int_attribute(call->node, "num_heads", 0));
}

/* ONNX Runtime's form. A lone position is that of the first token, and the width of the tables may tell the heads. */
static exint_status prepare_by_position(exint_call *call) {
    const exint_node *node = call->node;
    if (exint_int_attribute(node, "is_packed_batching", 0) || exint_float_attribute(node, "scale", 1) != 1)
        return exint_fail(call->error, EXINT_UNSUPPORTED, "exint supports neither is_packed_batching nor a scale");
    exint_view positions = call->in[1];
    const exint_shape x = call->in[0].shape, table = call->in[2].shape;
    if (positions.shape.rank < 2 && x.rank >= 3) {
        exint_view counts;
        EXINT_TRY(exint_make_scalar(call, &positions, "the first position"));
        EXINT_TRY(exint_convert(call, &positions, exint_plain(EXINT_INT64)));
        EXINT_TRY(exint_counting_view(call, 0, x.dims[x.rank - 2], &counts));
        EXINT_TRY(exint_reshape(call, &counts, &(exint_shape){2, {1, x.dims[x.rank - 2]}}));
        EXINT_TRY(exint_compute(call, EXINT_FN_ADD, &counts, &positions, &positions));
    }
    call->in[1] = call->in[2];
    call->in[2] = call->in[3];
    call->in[3] = positions;
    int64_t heads = exint_int_attribute(node, "num_heads", 0);
    if (!heads && x.rank == 3 && table.rank == 2 && table.dims[1]) heads = x.dims[2] / table.dims[1] / 2;
    return rotate(call, heads);
}

const exint_node_kind exint_rotary_kind = {.prepare = prepare_rotary};
const exint_node_kind exint_rotary_by_position_kind = {.prepare = prepare_by_position};
