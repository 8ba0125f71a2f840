/* MatMul of float64, or of integers of 32 or 64 bits, for which there is no microkernel. Sums go in the order of k. */
#include "nodes/kinds.h"
#include "ops/functions.h"
#include "ops/ranges.h"
#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/matmul.h"

enum { ELEMENT = 8, TOGETHER = 4 };

/* One row of the result. A few columns at once keep their sums in registers. Integers wrap. */
#define MULTIPLY_ROW(name, T)                                                                                          \
    typedef T name##_element;                                                                                          \
    static void name(size_t depth, size_t columns, const name##_element *a, const name##_element *b,                   \
                     name##_element *y) {                                                                              \
        size_t c = 0;                                                                                                  \
        for (; columns - c >= TOGETHER; c += TOGETHER) {                                                               \
            name##_element sums[TOGETHER] = {0};                                                                       \
            for (size_t k = 0; k < depth; k++)                                                                         \
                _Pragma("GCC unroll 4") for (size_t i = 0; i < TOGETHER; i++) sums[i] +=                               \
                    a[k] * b[k * columns + c + i];                                                                     \
            for (size_t i = 0; i < TOGETHER; i++) y[c + i] = sums[i];                                                  \
        }                                                                                                              \
        for (; c < columns; c++) {                                                                                     \
            name##_element sum = 0;                                                                                    \
            for (size_t k = 0; k < depth; k++) sum += a[k] * b[k * columns + c];                                       \
            y[c] = sum;                                                                                                \
        }                                                                                                              \
    }

MULTIPLY_ROW(multiply_integers, uint64_t)
MULTIPLY_ROW(multiply_reals, double)

/* The inputs are broadcast to the output's stack. */
static void multiply_rows(const void *job, size_t first, size_t count) {
    const exint_step *step = job;
    const exint_view *a = &step->in[0], *b = &step->in[1], *y = step->out;
    int row_axis = y->shape.rank - 2;
    size_t depth = (size_t)b->shape.dims[row_axis], columns = (size_t)y->shape.dims[row_axis + 1];
    for (size_t row = first; row < first + count; row++) {
        const char *left = exint_view_data(a), *right = exint_view_data(b);
        for (ptrdiff_t axis = row_axis, rest = (ptrdiff_t)row; depth && axis >= 0; rest /= y->shape.dims[axis--]) {
            ptrdiff_t place = rest % y->shape.dims[axis] * ELEMENT;
            left += place * a->strides[axis];
            if (axis < row_axis) right += place * b->strides[axis];
        }
        void *result = (char *)exint_view_data(y) + row * columns * ELEMENT;
        if (y->form.type == EXINT_FLOAT64)
            multiply_reals(depth, columns, (const void *)left, (const void *)right, result);
        else
            multiply_integers(depth, columns, (const void *)left, (const void *)right, result);
    }
}

static exint_status run_wide_matmul(const exint_step *step, const exint_run *run) {
    const exint_shape *right = &step->in[1].shape;
    exint_for_ranges(run->context, multiply_rows, step, exint_shape_span(&step->out->shape, 0, right->rank - 1),
                     exint_shape_span(right, right->rank - 2, right->rank) * ELEMENT);
    return EXINT_OK;
}

static exint_status prepare_wide_matmul(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_WIDE_PRODUCT, .run = run_wide_matmul};
    exint_matrix_product m = {.terms = {.x = call->in[0], .w = call->in[1]}};
    EXINT_TRY(exint_fit_matrices(call, &m));
    exint_view in[] = {m.terms.x, m.terms.w}, *y = call->out;
    y->form = exint_plain(exint_wide_type(in->form.type));
    const int64_t sizes[] = {m.rows, m.depth, m.columns};
    exint_shape shape = m.batch;
    shape.rank += 2;
    for (size_t i = 0; i < 2; i++) {
        EXINT_TRY(exint_convert(call, &in[i], y->form));
        EXINT_TRY(exint_arrange(call, &in[i], exint_row_major()));
        shape.dims[m.batch.rank] = sizes[i], shape.dims[m.batch.rank + 1] = sizes[i + 1];
        in[i] = exint_view_broadcast(&in[i], &shape);
    }
    shape.dims[m.batch.rank] = m.rows;
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), y));
    EXINT_TRY(
        exint_add_step(call, &(exint_step){.class = &class, .in = in, .out = y, .in_count = 2, .out_count = 1}, 0));
    return exint_reshape(call, y, &m.result);
}

const exint_node_kind exint_wide_matmul_kind = {.prepare = prepare_wide_matmul};
