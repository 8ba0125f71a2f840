#include "ops/determinant.h"

#include "ops/ranges.h"

#include <math.h>

typedef struct {
    size_t size;
    double *matrices, *y;
} determinant_job;

/* A NaN is taken first, so that it reaches the result. */
static size_t pivot_row(size_t size, const double *m, size_t column) {
    size_t best = column;
    for (size_t r = column + 1; r < size; r++)
        if (fabs(m[r * size + column]) > fabs(m[best * size + column]) || isnan(m[r * size + column])) best = r;
    return best;
}

static double eliminate(size_t size, double *m) {
    double product = 1;
    for (size_t k = 0; k < size; k++) {
        double *row = m + k * size, *pivot = m + pivot_row(size, m, k) * size;
        for (size_t c = k; c < size && pivot != row; c++) {
            double moved = row[c];
            row[c] = pivot[c], pivot[c] = moved;
        }
        product *= pivot == row ? row[k] : -row[k];
        for (double *below = row + size; below < m + size * size && row[k] != 0; below += size) {
            double factor = below[k] / row[k];
            for (size_t c = k + 1; c < size; c++) below[c] -= factor * row[c];
        }
    }
    return product;
}

static void eliminate_range(const void *job, size_t first, size_t count) {
    const determinant_job *j = job;
    for (size_t i = first; i < first + count; i++) j->y[i] = eliminate(j->size, j->matrices + i * j->size * j->size);
}

void exint_find_determinants(const exint_context *context, size_t count, size_t size, double *matrices, double *y) {
    determinant_job job = {.size = size};
    job.matrices = matrices, job.y = y;
    exint_for_ranges(context, eliminate_range, &job, count, size * size * size * sizeof *y);
}
