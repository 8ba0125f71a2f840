#include "ops/normalize.h"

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
    for (size_t r = first; r < first + count; r++) {
        size_t at = r * n->columns;
        exint_moments moments = job->kernels->normalize(&n->normalizer, n->columns, n->x + at, n->y + at);
        if (n->means) n->means[r] = moments.mean;
        if (n->inverse_deviations) n->inverse_deviations[r] = 1 / moments.deviation;
    }
}

static void normalize_strips(const void *argument, size_t first, size_t count) {
    const rows_job *job = argument;
    const exint_normalization *n = job->work;
    for (size_t i = first; i < first + count; i++) {
        size_t row = i % job->strips * job->width, at = i / job->strips * n->interleaved * n->columns + row;
        job->kernels->normalize_down(&n->normalizer, n->columns, exint_min(job->width, n->interleaved - row),
                                     n->interleaved, n->x + at, n->y + at);
    }
}

void exint_normalize(const exint_context *context, const exint_normalization *normalization) {
    enum { PASSES = 3 };
    const exint_normalization *n = normalization;
    const size_t row_bytes = PASSES * n->columns * sizeof(float);
    rows_job job = {.kernels = exint_along_kernels_for(context->isa), .work = n};
    if (!n->interleaved) {
        exint_for_ranges(context, normalize_rows, &job, n->rows, row_bytes);
        return;
    }
    size_t share = exint_round_up(exint_divide_up(n->rows, context->threads), EXINT_CACHE_LINE / sizeof(float));
    job.width = exint_min(share, EXINT_WIDEST);
    job.strips = exint_divide_up(n->interleaved, job.width);
    exint_for_ranges(context, normalize_strips, &job, n->rows / n->interleaved * job.strips, job.width * row_bytes);
}
