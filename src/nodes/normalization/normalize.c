/* LayerNormalization and RMSNormalization. Those that a pass makes list their `axes`, and may lack a scale. */
#include "steps/normalize.h"
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/reduce.h"

static exint_status read_axes(exint_call *call, unsigned *mask) {
    const exint_attribute *axes = exint_attribute_find(call->node, "axes");
    int axis, rank = call->in->shape.rank;
    if (axes) {
        exint_view view;
        exint_shape list;
        EXINT_TRY(exint_known_view(call, EXINT_INT64, &(exint_shape){1, {(int64_t)axes->count}}, axes->ints, &view));
        return exint_read_axes(call, &view, rank, &list, mask);
    }
    int64_t stash = exint_int_attribute(call->node, "stash_type", EXINT_FLOAT32);
    if (stash != EXINT_FLOAT32)
        return exint_fail(call->error, EXINT_UNSUPPORTED, "exint supports only a stash_type of 1, which is float32");
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "axis", -1), rank, &axis, call->error));
    *mask = (1U << rank) - (1U << axis);
    return EXINT_OK;
}

/* If a scale or bias is the same for all rows, makes it one row; else sets its buffer to NULL. */
static exint_status make_row(exint_call *call, unsigned mask, exint_order order, exint_view *term) {
    const exint_shape *shape = &call->in->shape;
    exint_shape both;
    EXINT_TRY(exint_shape_broadcast(&term->shape, shape, &both, call->error));
    bool fits = exint_shape_equal(&both, shape);
    if (!fits && !exint_attribute_find(call->node, "axes"))
        return exint_fail(call->error, EXINT_INVALID, "a scale or bias of shape %s does not fit an input of shape %s",
                          exint_shape_text(&term->shape).text, exint_shape_text(shape).text);
    *term = exint_view_broadcast(term, &both);
    for (int axis = 0; fits && axis < shape->rank; axis++) {
        if (mask >> axis & 1) continue;
        fits = shape->dims[axis] == 1 || (shape->dims[axis] && term->strides[axis] == 0);
        term->shape.dims[axis] = 1;
    }
    if (fits) return exint_arrange(call, term, order);
    term->buffer = NULL;
    return EXINT_OK;
}

/* How many rows lie interleaved in x, if it is quicker to leave them so than to reorder it; else 0. */
static size_t interleaved_rows(const exint_call *call, const exint_view *x, unsigned mask) {
    enum { LEAST_ROWS = 8, LEAST_LENGTH = 32 };
    exint_axis_split split;
    if (call->builder->options.context->backend || call->out_count > 1 || !exint_view_count(x) ||
        !exint_split_in_order(x, mask, exint_order_of(x), &split))
        return 0;
    return split.inner >= LEAST_ROWS && split.length >= LEAST_LENGTH ? split.inner : 0;
}

static exint_status prepare_normalize(exint_call *call) {
    exint_view *x = call->in, *y = call->out, in[EXINT_NORMALIZE_SLOTS] = {0};
    if (x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    unsigned mask;
    EXINT_TRY(read_axes(call, &mask));
    exint_matrix m = exint_matrix_of(x, mask, true);
    if (!m.columns && m.rows && call->out_count > 1)
        return exint_fail(call->error, EXINT_INVALID, "the normalized axes are empty, and so have no mean");
    exint_normalization work = {.rows = m.rows,
                                .columns = m.columns,
                                .normalizer = {.centres = call->node->op != EXINT_OP_RMS_NORMALIZATION,
                                               .by_reciprocal = exint_int_attribute(call->node, "by_reciprocal", 0),
                                               .epsilon = exint_float_attribute(call->node, "epsilon", 1e-5F)}};
    /* The file's own operator rounds once, and one that stands for several nodes as often as they do. */
    exint_type precision =
        exint_attribute_find(call->node, "axes") ? call->node->outputs->value->precision : EXINT_NO_TYPE;
    work.normalizer.precision = precision;
    /* The step's slots are the node's inputs. From the first that is not one row, they are applied afterwards. */
    size_t term = EXINT_NORMALIZE_SCALES;
    for (; term < EXINT_NORMALIZE_SLOTS; term++) {
        if (!exint_given(call, term)) continue;
        EXINT_TRY(exint_convert(call, &call->in[term], x->form));
        in[term] = call->in[term];
        EXINT_TRY(make_row(call, mask, m.order, &in[term]));
        if (!in[term].buffer) break;
    }
    if (!precision && !in[EXINT_NORMALIZE_SCALES].buffer && !in[EXINT_NORMALIZE_OFFSETS].buffer)
        work.interleaved = interleaved_rows(call, x, mask);
    if (work.interleaved) m.order = exint_order_of(x);
    EXINT_TRY(exint_arrange(call, x, m.order));
    in[EXINT_NORMALIZE_INPUT] = *x;
    y->form = x->form;
    EXINT_TRY(exint_new_view(call, &x->shape, m.order, y));
    for (size_t i = 1; i < call->out_count; i++) EXINT_TRY(exint_new_view(call, &m.reduced, m.order, &y[i]));
    EXINT_TRY(exint_add_normalization(call, work, in, y, call->out_count));
    for (; term < EXINT_NORMALIZE_SLOTS; term++) {
        if (!exint_given(call, term)) continue;
        EXINT_TRY(
            exint_compute(call, term == EXINT_NORMALIZE_SCALES ? EXINT_FN_MUL : EXINT_FN_ADD, y, &call->in[term], y));
        EXINT_TRY(exint_round_view(call, precision, y));
    }
    return EXINT_OK;
}

const exint_node_kind exint_normalize_kind = {.prepare = prepare_normalize};
