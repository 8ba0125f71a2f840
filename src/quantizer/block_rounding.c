/* A task is a panel of columns. It is gathered, each block's scale and zero point are chosen, and its lines are
 * rounded. The loops across a few columns are written so that compilers vectorize them. */
#include "quantizer/block_rounding.h"

#include "numerics/half.h"
#include "quantizer/panel_algebra.h"
#include "quantizer/weights.h"

enum { GROUP = 8 }; /* columns; every panel has a multiple of this */

/* The product of two scales stays a normal float. */
static const float LEAST_SCALE = 1e-18F;

typedef struct {
    const exint_gemm_kernel *kernel;
    const exint_float_weights *weights;
    const exint_feedback *feedback;
    const exint_block_codes *result;
    char *scratch;
    size_t thread_bytes;
    double (*energies)[2]; /* of each column's error, and of its results */
} job;

typedef struct {
    const job *job;
    size_t width;
    float *values;         /* the weights, each until its code replaces it */
    float *errors;         /* of a span, by turns */
    float *scales, *zeros; /* a line for each block */
    const exint_span_feedback *span;
    double *energies; /* of each column: what is being added up */
} panel;

/* A block of a group of columns. */
typedef struct {
    const float *values, *energies;
    size_t count, pitch;
    float low[GROUP], high[GROUP]; /* with 0 */
} block_group;

static void find_extremes(block_group *b) {
    float low[GROUP] = {0}, high[GROUP] = {0};
    for (const float *line = b->values; line < b->values + b->count * b->pitch; line += b->pitch)
        for (size_t i = 0; i < GROUP; i++) {
            low[i] = line[i] < low[i] ? line[i] : low[i];
            high[i] = line[i] > high[i] ? line[i] : high[i];
        }
    memcpy(b->low, low, sizeof low);
    memcpy(b->high, high, sizeof high);
}

typedef struct {
    float scales[GROUP], zeros[GROUP];
    float gains[GROUP]; /* the energy of the weights less that of their errors, in units of their range */
} fit;

/* Rounds with steps that span a share of the range, and a zero point that lies `offset` from the one that centres
 * them. For those codes the best scale is then a quotient of two sums. */
static void try_fit(const block_group *b, float share, float offset, fit *best) {
    float scales[GROUP], per_scale[GROUP], low[GROUP], high[GROUP], products[GROUP] = {0}, squares[GROUP] = {0};
    for (size_t i = 0; i < GROUP; i++) {
        scales[i] = exint_clamp((b->high[i] / 15 - b->low[i] / 15) * share, LEAST_SCALE, INFINITY);
        per_scale[i] = 1 / scales[i];
        low[i] = -exint_nearest(7.5F + offset - (b->low[i] / 2 + b->high[i] / 2) * per_scale[i], 0, 15);
        high[i] = low[i] + 15;
    }
    for (size_t k = 0; k < b->count; k++)
        for (size_t i = 0; i < GROUP; i++) {
            float steps = b->values[k * b->pitch + i] * per_scale[i], code = exint_nearest(steps, low[i], high[i]);
            float weighed = code * b->energies[k];
            products[i] += weighed * steps;
            squares[i] += weighed * code;
        }
    for (size_t i = 0; i < GROUP; i++) {
        float stretch = (products[i] + 1e-30F) / (squares[i] + 1e-30F), gain = products[i] * stretch * share * share;
        bool is_better = gain > best->gains[i];
        best->scales[i] = is_better ? scales[i] * stretch : best->scales[i];
        best->zeros[i] = is_better ? 0 - low[i] : best->zeros[i];
        best->gains[i] = is_better ? gain : best->gains[i];
    }
}

/* The least squared error, weighed by the inputs' energies. Clipping a block's extremes often pays. */
static void fit_nibbles(const block_group *b, fit *best) {
    enum { SHARES = 10 };
    for (size_t i = 0; i < GROUP; i++) best->gains[i] = -1;
    for (int attempt = 0; attempt < 2 * SHARES; attempt++) {
        int narrowing = attempt / 2;
        try_fit(b, 1.08F - 0.03F * (float)narrowing, attempt % 2 ? -0.5F : 0.5F, best);
    }
}

/* Bytes are fine enough to be symmetric and unclipped. The margin is for the rounding of the scale. */
static void fit_bytes(const block_group *b, fit *best) {
    for (size_t i = 0; i < GROUP; i++) {
        best->scales[i] = fmaxf(-b->low[i], b->high[i]) / INT8_MAX * (1 + 0x1p-8F);
        best->zeros[i] = 128;
    }
}

static void fit_blocks(const panel *p) {
    const exint_block_codes *result = p->job->result;
    for (size_t block = 0, k = 0; block < result->blocks; block++, k += result->block)
        for (size_t column = 0; column < p->width; column += GROUP) {
            block_group b = {.values = p->values + k * p->width + column,
                             .energies = p->job->feedback->energies + k,
                             .count = exint_min(p->job->weights->depth - k, result->block),
                             .pitch = p->width};
            fit best = {0};
            find_extremes(&b);
            (result->bits == 4 ? fit_nibbles : fit_bytes)(&b, &best);
            for (size_t i = 0, at = block * p->width + column; i < GROUP; i++, at++) {
                p->scales[at] = exint_round_to(EXINT_BFLOAT16, exint_clamp(best.scales[i], LEAST_SCALE, 0x1p127F));
                p->zeros[at] = best.zeros[i];
            }
        }
}

/* Rounds line k to its values plus `shifts`, and gives its errors. */
static void round_line(const panel *p, size_t k, float pivot, const float *restrict shifts, float *restrict errors) {
    const exint_block_codes *result = p->job->result;
    const float *restrict scales = p->scales + k / result->block * p->width;
    const float *restrict zeros = p->zeros + k / result->block * p->width;
    const float top = (float)((1 << result->bits) - 1);
    float *restrict values = p->values + k * p->width;
    double *restrict energies = p->energies;
    for (size_t i = 0; i < p->width; i++) {
        float steps = exint_nearest((values[i] + shifts[i]) / scales[i], -zeros[i], top - zeros[i]);
        errors[i] = values[i] - steps * scales[i];
        values[i] = steps + zeros[i];
        double left = errors[i] + shifts[i];
        energies[i] += pivot * left * left;
    }
}

static void round_turn(const void *argument, size_t turn, const float *shifts, float *errors) {
    const panel *p = argument;
    round_line(p, p->span->order[turn], p->span->lower[turn * (p->span->pitch + 1)], shifts, errors);
}

/* The energy of the results is that of the error, were every weight rounded to 0. */
static void drop_line(const panel *p, size_t k, float pivot, const float *restrict shifts, float *restrict errors) {
    const float *restrict values = p->values + k * p->width;
    double *restrict energies = p->energies;
    for (size_t i = 0; i < p->width; i++) {
        double left = (errors[i] = values[i]) + shifts[i];
        energies[i] += pivot * left * left;
    }
}

static void drop_turn(const void *argument, size_t turn, const float *shifts, float *errors) {
    const panel *p = argument;
    drop_line(p, p->span->order[turn], p->span->lower[turn * (p->span->pitch + 1)], shifts, errors);
}

static void go_through_lines(panel *p, bool rounds, double *energies) {
    static const float no_shifts[EXINT_WIDEST] = {0};
    const size_t depth = p->job->weights->depth;
    p->energies = energies;
    p->span = p->job->feedback->spans;
    for (size_t k = 0; !p->span && k < depth; k++) (rounds ? round_line : drop_line)(p, k, 1, no_shifts, p->errors);
    for (size_t k = 0; p->span && k < depth; k += EXINT_SPAN, p->span++)
        exint_substitute(p->job->kernel, p->span->count, p->span->lower, p->span->pitch, p->errors,
                         rounds ? round_turn : drop_turn, p);
}

static void gather(const panel *p, size_t first, size_t columns) {
    const exint_float_weights *w = p->job->weights;
    for (size_t k = 0; k < w->depth; k++) {
        const float *from = w->data + k * w->depth_stride + first * w->column_stride;
        float *line = p->values + k * p->width;
        for (size_t i = 0; i < columns; i++) line[i] = from[i * w->column_stride];
        for (size_t i = columns; i < p->width; i++) line[i] = 0;
    }
}

static void store_column(const panel *p, size_t lane, size_t column) {
    const exint_block_codes b = *p->job->result;
    const size_t depth = p->job->weights->depth, width = p->width;
    const float *values = p->values + lane;
    uint8_t *codes = b.codes + column * exint_code_row_bytes(&b);
    memset(codes, 0, exint_code_row_bytes(&b));
    for (size_t k = 0; k < depth; k++) codes[k * b.bits / 8] |= (uint8_t)((int)values[k * width] << k * b.bits % 8);
    for (size_t i = 0; i < b.blocks; i++)
        b.scales[column * b.blocks + i] = exint_narrow_bfloat16(p->scales[i * width + lane]);
    if (!b.zeros) return;
    uint8_t *zeros = b.zeros + column * exint_zero_row_bytes(&b);
    memset(zeros, 0, exint_zero_row_bytes(&b));
    for (size_t i = 0; i < b.blocks; i++) zeros[i / 2] |= (uint8_t)((int)p->zeros[i * width + lane] << i % 2 * 4);
}

static void round_panel(const void *argument, size_t task, size_t thread) {
    const job *j = argument;
    const size_t width = j->kernel->nr, first = task * width, columns = exint_min(j->weights->columns - first, width);
    panel p = {.job = j, .width = width, .errors = (float *)(j->scratch + thread * j->thread_bytes)};
    p.values = p.errors + exint_min(j->weights->depth, EXINT_SPAN) * width;
    p.scales = p.values + j->weights->depth * width;
    p.zeros = p.scales + j->result->blocks * width;
    double noise[EXINT_WIDEST] = {0}, signal[EXINT_WIDEST] = {0};
    gather(&p, first, columns);
    fit_blocks(&p);
    go_through_lines(&p, false, signal);
    go_through_lines(&p, true, noise);
    for (size_t i = 0; i < columns; i++) {
        store_column(&p, i, first + i);
        j->energies[first + i][0] = noise[i];
        j->energies[first + i][1] = signal[i];
    }
}

exint_status exint_round_blocks(exint_context *context, const exint_float_weights *weights,
                                const exint_feedback *feedback, const exint_block_codes *codes, double *relative_error,
                                exint_error *error) {
    job j = {
        .kernel = exint_gemm_f32_kernels_for(context->isa), .weights = weights, .feedback = feedback, .result = codes};
    assert(j.kernel->nr % GROUP == 0);
    size_t lines = exint_min(weights->depth, EXINT_SPAN) + weights->depth + 2 * codes->blocks, bytes = 0;
    exint_reserve(&j.thread_bytes, exint_checked_mul(lines, j.kernel->nr * sizeof(float)));
    exint_reserve(&bytes, exint_checked_mul(context->threads, j.thread_bytes));
    size_t energies_at = exint_reserve(&bytes, exint_checked_mul(weights->columns, sizeof *j.energies));
    EXINT_TRY(exint_allocate(&context->heap, 1, bytes, (void *)&j.scratch, error));
    j.energies = (double (*)[2])(j.scratch + energies_at);
    exint_pool_run(context->pool, round_panel, &j, exint_divide_up(weights->columns, j.kernel->nr));
    double noise = 0, signal = 0;
    for (size_t c = 0; c < weights->columns; c++) noise += j.energies[c][0], signal += j.energies[c][1];
    *relative_error = signal > 0 && isfinite(noise / signal) ? noise / signal : 0;
    exint_free(&context->heap, j.scratch);
    return EXINT_OK;
}
