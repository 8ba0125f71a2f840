/* RotateHalves, which passes/fuse_rotary.c makes: x * cos + Concat(-x[cut:], x[:cut]) * sin, along the last axis. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/copy.h"
#include "steps/rotation.h"

static bool fits_rows(const exint_view *table, const exint_shape *x) {
    exint_shape both;
    return table->shape.rank && table->shape.dims[table->shape.rank - 1] == x->dims[x->rank - 1] &&
           exint_shape_broadcast(&table->shape, x, &both, NULL) == EXINT_OK && exint_shape_equal(&both, x);
}

/* For what only looks like a rotary embedding. */
static exint_status rotate_in_parts(exint_call *call, int64_t cut) {
    const exint_view *x = call->in;
    int last = x->shape.rank - 1;
    int64_t size = x->shape.dims[last];
    if (cut < 0) cut += size;
    cut = cut < 0 ? 0 : cut > size ? size : cut;
    exint_view low = exint_view_slice(x, last, 0, cut, 1), high = exint_view_slice(x, last, cut, size - cut, 1);
    exint_view swapped = {.form = x->form}, straight;
    EXINT_TRY(exint_new_view(call, &x->shape, exint_row_major(), &swapped));
    exint_share_output(call, &swapped);
    exint_view front = exint_view_slice(&swapped, last, 0, size - cut, 1);
    exint_view back = exint_view_slice(&swapped, last, size - cut, cut, 1);
    EXINT_TRY(exint_compute(call, EXINT_FN_NEG, &high, NULL, &high));
    EXINT_TRY(exint_copy_into(call, &high, &front));
    EXINT_TRY(exint_copy_into(call, &low, &back));
    EXINT_TRY(exint_compute(call, EXINT_FN_MUL, x, &call->in[EXINT_ROTATION_COSINES], &straight));
    EXINT_TRY(exint_compute(call, EXINT_FN_MUL, &swapped, &call->in[EXINT_ROTATION_SINES], &swapped));
    return exint_compute(call, EXINT_FN_ADD, &straight, &swapped, call->out);
}

static exint_status prepare_rotate_halves(exint_call *call) {
    exint_view views[EXINT_ROTATION_OPERANDS] = {call->in[0], call->in[1], call->in[2]};
    const exint_shape *x = &views->shape;
    exint_shape cut;
    EXINT_TRY(exint_read_list(call, &call->in[3], &cut));
    if (cut.rank != 1 || !x->rank)
        return exint_fail(call->error, EXINT_INVALID, "a Slice of shape %s has not one start for its one axis",
                          exint_shape_text(x).text);
    int64_t size = x->dims[x->rank - 1];
    if (x->rank > EXINT_ROTATION_AXES + 1 || size % 2 != 0 || cut.dims[0] != size / 2 ||
        !fits_rows(&views[EXINT_ROTATION_COSINES], x) || !fits_rows(&views[EXINT_ROTATION_SINES], x))
        return rotate_in_parts(call, cut.dims[0]);
    EXINT_TRY(exint_add_rotation(call, (exint_rotation){.pairs = (size_t)size / 2, .has_wide_tables = true}, views));
    *call->out = views[EXINT_ROTATED];
    return EXINT_OK;
}

const exint_node_kind exint_rotate_halves_kind = {.prepare = prepare_rotate_halves};
