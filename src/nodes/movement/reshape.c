/* Operators that give a tensor's elements another shape or order. Most are just a new view. */
#include "base/size.h"
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/copy.h"

#include <inttypes.h>
#include <string.h>

static exint_status output_reshaped(exint_call *call, const exint_shape *shape) {
    *call->out = *call->in;
    return exint_reshape(call, call->out, shape);
}

static exint_status prepare_reshape(exint_call *call) {
    const exint_shape *old = &call->in->shape;
    exint_shape given;
    EXINT_TRY(exint_read_list(call, &call->in[1], &given));
    exint_shape shape = given;
    bool copies_zeros = !exint_int_attribute(call->node, "allowzero", 0), fits = true;
    int inferred = -1;
    for (int i = 0; i < shape.rank; i++) {
        if (given.dims[i] == 0 && copies_zeros) shape.dims[i] = i < old->rank ? old->dims[i] : -1;
        if (given.dims[i] == -1 && inferred < 0) shape.dims[inferred = i] = 1;
        fits &= shape.dims[i] >= 0;
    }
    if (fits) EXINT_TRY(exint_shape_check(&shape, call->error));
    size_t count = exint_shape_count(old), rest = exint_shape_count(&shape);
    if (inferred >= 0 && rest) shape.dims[inferred] = (int64_t)(count / rest);
    if (!fits || (inferred >= 0 && !rest) || exint_shape_count(&shape) != count)
        return exint_fail(call->error, EXINT_INVALID, "a tensor of shape %s cannot take the shape %s",
                          exint_shape_text(old).text, exint_shape_text(&given).text);
    return output_reshaped(call, &shape);
}

static exint_status prepare_flatten(exint_call *call) {
    const exint_shape *old = &call->in->shape;
    int64_t given = exint_int_attribute(call->node, "axis", 1);
    int axis = old->rank;
    if (given != old->rank) EXINT_TRY(exint_axis_resolve(given, old->rank, &axis, call->error));
    exint_shape shape = {2, {(int64_t)exint_shape_span(old, 0, axis), (int64_t)exint_shape_span(old, axis, old->rank)}};
    return output_reshaped(call, &shape);
}

static exint_status prepare_squeeze(exint_call *call) {
    const exint_shape *old = &call->in->shape;
    exint_shape list = {0}, shape = {0};
    unsigned mask = 0;
    if (exint_given(call, 1)) EXINT_TRY(exint_read_axes(call, &call->in[1], old->rank, &list, &mask));
    for (int i = 0; i < old->rank; i++) {
        if (list.rank ? !(mask >> i & 1) : old->dims[i] != 1)
            shape.dims[shape.rank++] = old->dims[i];
        else if (old->dims[i] != 1)
            return exint_fail(call->error, EXINT_INVALID, "axis %d of the shape %s does not have size 1", i,
                              exint_shape_text(old).text);
    }
    return output_reshaped(call, &shape);
}

static exint_status prepare_unsqueeze(exint_call *call) {
    const exint_shape *old = &call->in->shape;
    int64_t rank = old->rank + (int64_t)exint_view_count(&call->in[1]);
    EXINT_TRY(exint_rank_check(rank, call->error));
    exint_shape list, shape = {.rank = (int)rank};
    unsigned mask;
    EXINT_TRY(exint_read_axes(call, &call->in[1], shape.rank, &list, &mask));
    for (int i = 0, next = 0; i < shape.rank; i++) shape.dims[i] = mask >> i & 1 ? 1 : old->dims[next++];
    return output_reshaped(call, &shape);
}

static exint_status prepare_transpose(exint_call *call) {
    const exint_attribute *perm = exint_attribute_find(call->node, "perm");
    int rank = call->in->shape.rank;
    exint_order order = exint_row_major();
    unsigned seen = 0;
    for (int i = 0; i < rank && (!perm || perm->count == (size_t)rank); i++) {
        EXINT_TRY(exint_axis_resolve(perm ? perm->ints[i] : rank - 1 - i, rank, &order.axes[i], call->error));
        seen |= 1U << order.axes[i];
    }
    if (seen != (1U << rank) - 1)
        return exint_fail(call->error, EXINT_INVALID, "perm must list each of the input's %d axes once", rank);
    *call->out = exint_view_permute(call->in, order);
    return EXINT_OK;
}

static exint_status prepare_expand(exint_call *call) {
    exint_shape shape;
    EXINT_TRY(exint_read_list(call, &call->in[1], &shape));
    EXINT_TRY(exint_shape_broadcast(&call->in->shape, &shape, &shape, call->error));
    *call->out = exint_view_broadcast(call->in, &shape);
    return EXINT_OK;
}

static exint_status prepare_tile(exint_call *call) {
    exint_view *y = call->out;
    exint_shape repeats, shape = call->in->shape;
    EXINT_TRY(exint_read_list(call, &call->in[1], &repeats));
    EXINT_TRY(exint_shape_check(&repeats, call->error));
    if (repeats.rank != shape.rank)
        return exint_fail(call->error, EXINT_INVALID, "it has %d repeats for %d axes", repeats.rank, shape.rank);
    *y = *call->in;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        if (repeats.dims[axis] == 1) continue;
        exint_shape blocks = {
            3, {(int64_t)exint_shape_span(&shape, 0, axis), 1, (int64_t)exint_shape_span(&shape, axis, shape.rank)}};
        EXINT_TRY(exint_reshape(call, y, &blocks));
        blocks.dims[1] = repeats.dims[axis];
        size_t size = exint_checked_mul((size_t)shape.dims[axis], (size_t)repeats.dims[axis]);
        shape.dims[axis] = (int64_t)exint_min(size, INT64_MAX);
        EXINT_TRY(exint_shape_check(&shape, call->error));
        *y = exint_view_broadcast(y, &blocks);
        EXINT_TRY(exint_reshape(call, y, &shape));
    }
    return EXINT_OK;
}

/* DepthToSpace and its inverse: cut the axes, reorder them and join them again. The result is NHWC in memory,
 * unless the input is planes. */
static exint_status shuffle_blocks(exint_call *call, bool to_space) {
    const exint_shape *old = &call->in->shape;
    const char *mode = exint_string_attribute(call->node, "mode", "DCR");
    int64_t block = exint_int_attribute(call->node, "blocksize", 0);
    bool depth_first = strcmp(mode, "DCR") == 0;
    if (!depth_first && strcmp(mode, "CRD") != 0)
        return exint_fail(call->error, EXINT_INVALID, "mode is '%s'; expected DCR or CRD", mode);
    if (old->rank != 4 || block < 1 || block > INT16_MAX ||
        (to_space ? old->dims[1] % (block * block) : old->dims[2] % block + old->dims[3] % block) != 0)
        return exint_fail(call->error, EXINT_INVALID, "blocksize %" PRId64 " does not fit an input of shape %s", block,
                          exint_shape_text(old).text);
    int64_t n = old->dims[0], c = old->dims[1], h = old->dims[2], w = old->dims[3];
    if (to_space)
        c /= block * block;
    else
        h /= block, w /= block;
    exint_shape deep = {4, {n, c * block * block, h, w}}, wide = {4, {n, c, h * block, w * block}};
    exint_shape deep_cut = {6, {n, depth_first ? block : c, block, depth_first ? c : block, h, w}};
    exint_shape wide_cut = {6, {n, c, h, block, w, block}};
    exint_order as_wide = depth_first ? (exint_order){{0, 3, 4, 1, 5, 2}} : (exint_order){{0, 1, 4, 2, 5, 3}};

    call->out->form = call->in->form;
    bool is_planar = exint_view_pitch(call->in, 1) < 0 && exint_view_is_packed(call->in, exint_row_major());
    EXINT_TRY(exint_new_view(call, to_space ? &wide : &deep, exint_order_with_last(4, is_planar ? 3 : 1), call->out));
    exint_view from = *call->in, to = *call->out, *deep_view = to_space ? &from : &to;
    EXINT_TRY(exint_reshape(call, deep_view, &deep_cut)); /* cutting an axis never copies */
    EXINT_TRY(exint_reshape(call, to_space ? &to : &from, &wide_cut));
    *deep_view = exint_view_permute(deep_view, as_wide);
    return exint_copy_into(call, &from, &to);
}

static exint_status prepare_depth_to_space(exint_call *call) { return shuffle_blocks(call, true); }
static exint_status prepare_space_to_depth(exint_call *call) { return shuffle_blocks(call, false); }

const exint_node_kind exint_reshape_kind = {.prepare = prepare_reshape, .takes_stored_forms = true};
const exint_node_kind exint_flatten_kind = {.prepare = prepare_flatten, .takes_stored_forms = true};
const exint_node_kind exint_squeeze_kind = {.prepare = prepare_squeeze, .takes_stored_forms = true};
const exint_node_kind exint_unsqueeze_kind = {.prepare = prepare_unsqueeze, .takes_stored_forms = true};
const exint_node_kind exint_transpose_kind = {.prepare = prepare_transpose, .takes_stored_forms = true};
const exint_node_kind exint_expand_kind = {.prepare = prepare_expand, .takes_stored_forms = true};
const exint_node_kind exint_tile_kind = {.prepare = prepare_tile, .takes_stored_forms = true};
const exint_node_kind exint_depth_to_space_kind = {.prepare = prepare_depth_to_space, .takes_stored_forms = true};
const exint_node_kind exint_space_to_depth_kind = {.prepare = prepare_space_to_depth, .takes_stored_forms = true};
