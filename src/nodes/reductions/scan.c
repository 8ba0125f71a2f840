/* Operators whose result depends on an element's place along an axis: CumSum and Trilu. */
#include "nodes/kinds.h"
#include "ops/functions.h"
#include "ops/ranges.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"

#include <string.h>

typedef struct {
    size_t outer, length, inner, element_size;
    bool exclusive, reverse;
    exint_row_fn *add;
} scan;

static void scan_blocks(const void *job, size_t first, size_t count) {
    const exint_step *step = job;
    const scan *s = step->params;
    size_t bytes = s->inner * s->element_size;
    ptrdiff_t next = s->reverse ? -(ptrdiff_t)bytes : (ptrdiff_t)bytes;
    for (size_t block = first; block < first + count; block++) {
        size_t start = (block * s->length + (s->reverse ? s->length - 1 : 0)) * bytes;
        const char *x = (const char *)exint_view_data(step->in) + start;
        char *y = (char *)exint_view_data(step->out) + start;
        if (s->exclusive)
            memset(y, 0, bytes);
        else
            memcpy(y, x, bytes);
        for (size_t i = 1; i < s->length; i++, x += next, y += next)
            s->add(s->inner, y + next, (const void *[]){y, s->exclusive ? x : x + next}, NULL);
    }
}

static exint_status run_scan(const exint_step *step, const exint_run *run) {
    const scan *s = step->params;
    exint_for_ranges(run->context, scan_blocks, step, s->outer, s->length * s->inner * s->element_size);
    return EXINT_OK;
}

static exint_status prepare_cum_sum(exint_call *call) {
    static const exint_step_class class = {.run = run_scan};
    exint_view *x = call->in, *y = call->out;
    const int64_t *given;
    int axis, rank = x->shape.rank;
    EXINT_TRY(exint_make_scalar(call, &call->in[1], "axis"));
    EXINT_TRY(exint_read_array(call, &call->in[1], EXINT_INT64, (void *)&given));
    EXINT_TRY(exint_axis_resolve(*given, rank, &axis, call->error));
    y->form = exint_plain(exint_wide_type(x->form.type));
    EXINT_TRY(exint_convert(call, x, y->form));
    EXINT_TRY(exint_arrange(call, x, exint_row_major()));
    EXINT_TRY(exint_new_view(call, &x->shape, exint_row_major(), y));
    scan s = {exint_shape_span(&x->shape, 0, axis),
              (size_t)x->shape.dims[axis],
              exint_shape_span(&x->shape, axis + 1, rank),
              exint_type_size(y->form.type),
              exint_int_attribute(call->node, "exclusive", 0),
              exint_int_attribute(call->node, "reverse", 0),
              exint_function_row(call->builder->options.context, EXINT_FN_ADD, y->form.type)};
    exint_step step = {.class = &class, .params = &s, .in = x, .out = y, .in_count = 1, .out_count = 1};
    return exint_add_step(call, &step, sizeof s);
}

/* The mask has one element for each diagonal, and strides that spread it over the matrix. */
static exint_status prepare_trilu(exint_call *call) {
    exint_view x = *call->in, k, mask, zero;
    int rank = x.shape.rank;
    if (rank < 2)
        return exint_fail(call->error, EXINT_INVALID, "its input has shape %s; expected two axes or more",
                          exint_shape_text(&x.shape).text);
    EXINT_TRY(exint_scalar_view(call, EXINT_INT64, 0, &k));
    if (exint_given(call, 1)) k = call->in[1];
    EXINT_TRY(exint_make_scalar(call, &k, "k"));
    *call->out = x;
    if (!exint_view_count(&x)) return EXINT_OK;

    int64_t rows = x.shape.dims[rank - 2], columns = x.shape.dims[rank - 1];
    EXINT_TRY(exint_counting_view(call, -rows, rows + columns, &mask));
    bool is_upper = exint_int_attribute(call->node, "upper", 1);
    EXINT_TRY(exint_compute(call, is_upper ? EXINT_FN_GREATER_OR_EQUAL : EXINT_FN_LESS_OR_EQUAL, &mask, &k, &mask));
    mask = (exint_view){mask.form, {2, {rows, columns}}, {-1, 1}, mask.buffer, mask.offset + rows};
    EXINT_TRY(exint_scalar_view(call, x.form.type, 0, &zero));
    return exint_choose(call, &mask, &x, &zero, call->out);
}

const exint_node_kind exint_cum_sum_kind = {.prepare = prepare_cum_sum};
const exint_node_kind exint_trilu_kind = {.prepare = prepare_trilu};
