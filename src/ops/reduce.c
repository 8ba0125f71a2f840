#include "ops/reduce.h"

#include "base/size.h"
#include "kernels/along.h"
#include "numerics/pow.h"
#include "ops/functions.h"
#include "ops/ranges.h"

#include <assert.h>
#include <string.h>

typedef struct {
    exint_reduction shape;
    const exint_along_kernels *kernels;
    exint_row_fn *exp;
    const char *x;
    char *y;
} rows_job;

enum { LANES = 16, MOST_IN_TURN = 64 * LANES };

/* Long rows are halved, so that a float sum's error grows with the logarithm of their length. */
static void reduce_to_lanes(const exint_reduction *shape, const char *row, size_t columns, char *lanes) {
    size_t size = shape->element_size;
    if (columns > MOST_IN_TURN) {
        _Alignas(EXINT_CACHE_LINE) char others[LANES * sizeof(double)];
        size_t half = exint_round_up(columns / 2, LANES);
        reduce_to_lanes(shape, row, half, lanes);
        reduce_to_lanes(shape, row + half * size, columns - half, others);
        shape->combine(LANES, lanes, (const void *[]){lanes, others}, NULL);
        return;
    }
    memcpy(lanes, row, exint_min(columns, LANES) * size);
    for (size_t i = LANES; i < columns; i += LANES)
        shape->combine(exint_min(LANES, columns - i), lanes, (const void *[]){lanes, row + i * size}, NULL);
}

static void reduce_rows(const void *job, size_t first, size_t count) {
    const rows_job *j = job;
    size_t columns = j->shape.columns, size = j->shape.element_size;
    _Alignas(EXINT_CACHE_LINE) char lanes[LANES * sizeof(double)];
    for (size_t r = first; r < first + count; r++) {
        size_t used = exint_min(columns, LANES);
        reduce_to_lanes(&j->shape, j->x + r * columns * size, columns, lanes);
        for (size_t half = LANES / 2; half; half /= 2) {
            if (used > half) j->shape.combine(used - half, lanes, (const void *[]){lanes, lanes + half * size}, NULL);
            used = exint_min(used, half);
        }
        memcpy(j->y + r * size, lanes, size);
    }
}

void exint_reduce(const exint_context *context, const exint_reduction *reduction, const void *x, void *y) {
    rows_job job = {.shape = *reduction, .x = x, .y = y};
    exint_for_ranges(context, reduce_rows, &job, reduction->rows, reduction->columns * reduction->element_size);
}

static void softmax_rows(const void *job, size_t first, size_t count) {
    const rows_job *j = job;
    size_t columns = j->shape.columns;
    j->kernels->softmax(count, columns, columns, (const float *)j->x + first * columns,
                        (float *)j->y + first * columns);
}

void exint_softmax(const exint_context *context, size_t rows, size_t columns, const float *x, float *y) {
    enum { PASSES = 5 };
    rows_job job = {.shape.columns = columns,
                    .kernels = exint_along_kernels_for(context->isa),
                    .x = (const char *)x,
                    .y = (char *)y};
    exint_for_ranges(context, softmax_rows, &job, rows, PASSES * columns * sizeof *x);
}

/* The largest term, 1, stays out of the sum, so that the logarithm of a probability near 1 keeps its digits. */
static void log_softmax_rows(const void *job, size_t first, size_t count) {
    const rows_job *j = job;
    size_t columns = j->shape.columns;
    for (size_t r = first; r < first + count; r++) {
        const float *x = (const float *)j->x + r * columns;
        float *y = (float *)j->y + r * columns;
        size_t best = 0;
        float most = x[0];
        for (size_t i = 1; i < columns; i++)
            if (x[i] > most) most = x[i], best = i;
        for (size_t i = 0; i < columns; i++) y[i] = x[i] - most;
        j->exp(columns, y, (const void *[]){y}, &(exint_coefficients){0});
        y[best] -= 1;
        double rest = 0;
        for (size_t i = 0; i < columns; i++) rest += y[i];
        float logarithm = (float)(rest < 0x1p-26 ? rest : exint_log_wide(1 + rest));
        for (size_t i = 0; i < columns; i++) y[i] = x[i] - most - logarithm;
    }
}

void exint_log_softmax(const exint_context *context, size_t rows, size_t columns, const float *x, float *y) {
    enum { PASSES = 8 };
    assert(columns && x != y);
    rows_job job = {.shape.columns = columns,
                    .exp = exint_function_row(context, EXINT_FN_EXP, EXINT_FLOAT32),
                    .x = (const char *)x,
                    .y = (char *)y};
    exint_for_ranges(context, log_softmax_rows, &job, rows, PASSES * columns * sizeof *x);
}
