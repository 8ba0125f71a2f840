/* RotaryEmbedding, which turns pairs of each head's elements by angles that depend on the token's position. */
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/copy.h"

/* [batch, tokens, heads, size]. */
static exint_status split_heads(exint_call *call, exint_view *view) {
    const int64_t *dims = view->shape.dims, heads = exint_int_attribute(call->node, "num_heads", 0);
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

static exint_status prepare_rotary(exint_call *call) {
    exint_view x = *call->in, *cosines = &call->in[1], *sines = &call->in[2];
    if (x.form.type != EXINT_FLOAT32) return exint_fail_type(call, x.form.type);
    EXINT_TRY(exint_new_view(call, &x.shape, exint_row_major(), call->out));
    exint_share_output(call, call->out);
    exint_view y = *call->out;
    EXINT_TRY(split_heads(call, &x));
    EXINT_TRY(split_heads(call, &y));
    int64_t size = x.shape.dims[3], turned = exint_int_attribute(call->node, "rotary_embedding_dim", 0);
    if (!turned) turned = size;
    if (turned < 0 || turned > size || turned % 2 != 0)
        return exint_fail(call->error, EXINT_INVALID, "rotary_embedding_dim must be even, and at most a head's size");
    int64_t pairs = turned / 2, stride = exint_int_attribute(call->node, "interleaved", 0) ? 2 : 1;
    EXINT_TRY(read_angles(call, &x.shape, pairs, cosines));
    EXINT_TRY(read_angles(call, &x.shape, pairs, sines));

    const int64_t starts[] = {0, stride == 2 ? 1 : pairs};
    for (int half = 0; half < 2; half++) {
        exint_view own = exint_view_slice(&x, 3, starts[half], pairs, stride);
        exint_view other = exint_view_slice(&x, 3, starts[!half], pairs, stride);
        exint_view place = exint_view_slice(&y, 3, starts[half], pairs, stride);
        EXINT_TRY(exint_compute(call, EXINT_FN_MUL, &own, cosines, &own));
        EXINT_TRY(exint_compute(call, EXINT_FN_MUL, &other, sines, &other));
        EXINT_TRY(exint_compute(call, half ? EXINT_FN_ADD : EXINT_FN_SUB, &own, &other, &own));
        EXINT_TRY(exint_copy_into(call, &own, &place));
    }
    x = exint_view_slice(&x, 3, turned, size - turned, 1);
    y = exint_view_slice(&y, 3, turned, size - turned, 1);
    return exint_copy_into(call, &x, &y);
}

const exint_node_kind exint_rotary_kind = {.prepare = prepare_rotary};
