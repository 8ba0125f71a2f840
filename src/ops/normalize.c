#include "ops/normalize.h"

#include "base/shape.h"
#include "base/size.h"
#include "ops/ranges.h"

typedef struct {
    const exint_along_kernels *kernels;
    const exint_normalization *work;
    size_t width, strips; /* of interleaved rows: how many go together, and how many such strips each set has */
} rows_job;

static void normalize_rows(const void *argument, size_t first, size_t count) {
    const rows_job *job = argument;
    const exint_normalization *n = job->work;
    const float *x = (const float *)n->x + first * n->columns;
    float *y = (float *)n->y + first * n->columns;
    if (!n->means && !n->inverse_deviations && !exint_is_half(n->normalizer.precision)) {
        job->kernels->normalize_rows(&n->normalizer, count, n->columns, x, y);
        return;
    }
    for (size_t r = first; r < first + count; r++, x += n->columns, y += n->columns) {
        exint_moments moments = job->kernels->normalize(&n->normalizer, n->columns, x, y);
        if (n->means) n->means[r] = moments.mean;
        if (n->inverse_deviations) n->inverse_deviations[r] = 1 / moments.deviation;
    }
}

static size_t element_size(const exint_coding *coding) {
    return coding ? exint_type_size(coding->type) : sizeof(float);
}

static void normalize_codes(const void *argument, size_t first, size_t count) {
    const rows_job *job = argument;
    const exint_normalization *n = job->work;
    _Alignas(EXINT_CACHE_LINE) float floats[EXINT_MOST_CODED_COLUMNS];
    for (size_t rows; count > 0; first += rows, count -= rows) {
        rows = exint_min(count, EXINT_MOST_CODED_COLUMNS / n->columns);
        const void *x = (const char *)n->x + first * n->columns * element_size(n->x_coding);
        void *y = (char *)n->y + first * n->columns * element_size(n->y_coding);
        if (n->x_coding) exint_dequantize_row(rows * n->columns, floats, &x, n->x_coding);
        job->kernels->normalize_rows(&n->normalizer, rows, n->columns, n->x_coding ? floats : x,
                                     n->y_coding ? floats : y);
        if (n->y_coding) exint_quantize_row(rows * n->columns, y, (const void *[]){floats}, n->y_coding);
    }
}

static void normalize_strips(const void *argument, size_t first, size_t count) {
    const rows_job *job = argument;
    const exint_normalization *n = job->work;
    for (size_t i = first; i < first + count; i++) {
        size_t row = i % job->strips * job->width, at = i / job->strips * n->interleaved * n->columns + row;
        job->kernels->normalize_down(&n->normalizer, n->columns, exint_min(job->width, n->interleaved - row),
                                     n->interleaved, (const float *)n->x + at, (float *)n->y + at);
    }
}

void exint_normalize(const exint_context *context, const exint_normalization *normalization) {
    enum { PASSES = 3 };
    const exint_normalization *n = normalization;
    const size_t row_bytes = PASSES * n->columns * sizeof(float);
    rows_job job = {.kernels = exint_along_kernels_for(context->isa), .work = n};
    if (!n->interleaved) {
        exint_for_ranges(context, n->x_coding || n->y_coding ? normalize_codes : normalize_rows, &job, n->rows,
                         row_bytes);
        return;
    }
    size_t share = exint_round_up(exint_divide_up(n->rows, context->threads), EXINT_CACHE_LINE / sizeof(float));
    job.width = exint_min(share, EXINT_WIDEST);
    job.strips = exint_divide_up(n->interleaved, job.width);
    exint_for_ranges(context, normalize_strips, &job, n->rows / n->interleaved * job.strips, job.width * row_bytes);
}
