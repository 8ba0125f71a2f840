#include "ops/reduce.h"

#include "base/size.h"
#include "kernels/along.h"
#include "kernels/reduction.h"
#include "ops/copy.h"
#include "ops/functions.h"
#include "ops/ranges.h"

#include <assert.h>
#include <string.h>

enum { LANES = EXINT_SUM_LANES, MOST_IN_TURN = 64 * LANES, BLOCK_BYTES = 256 };

typedef struct {
    exint_axis_split split;
    size_t size, block,
        blocks; /* of an element; the results that are found together, and how many such are in `inner` */
    exint_row_fn *combine;
    const exint_reducer *kernels; /* NULL unless these are float32 */
    const char *x;
    char *y;
} reduce_job;

/* Each lane holds a partial result for each element of a block. */
typedef struct {
    _Alignas(EXINT_CACHE_LINE) char bytes[LANES * BLOCK_BYTES];
} lanes;

static void combine(const reduce_job *j, size_t count, char *so_far, const char *more) {
    j->combine(count, so_far, (const void *[]){so_far, more}, NULL);
}

/* As the kernel of that name. */
static void fold(const reduce_job *j, size_t count, size_t width, size_t pitch, const char *x, char *y) {
    if (j->kernels) {
        j->kernels->fold(count, width, pitch, (const float *)x, (float *)y);
        return;
    }
    memcpy(y, x, width * j->size);
    for (size_t k = 1; k < count; k++) combine(j, width, y, x + k * pitch * j->size);
}

static void reduce_to_lanes(const reduce_job *j, const char *x, size_t length, size_t width, lanes *to);

static __attribute__((noinline)) void reduce_halves(const reduce_job *j, const char *x, size_t length, size_t width,
                                                    lanes *to) {
    lanes others;
    size_t half = exint_round_up(length / 2, LANES);
    reduce_to_lanes(j, x, half, width, to);
    reduce_to_lanes(j, x + half * j->split.inner * j->size, length - half, width, &others);
    combine(j, LANES * width, to->bytes, others.bytes);
}

static void reduce_to_lanes(const reduce_job *j, const char *x, size_t length, size_t width, lanes *to) {
    size_t inner = j->split.inner, turns = length / LANES, rest = length % LANES;
    if (length > MOST_IN_TURN) {
        reduce_halves(j, x, length, width, to);
    } else if (width == inner && turns) { /* one turn of all the lanes is dense */
        fold(j, turns, LANES * width, LANES * width, x, to->bytes);
        combine(j, rest * width, to->bytes, x + turns * LANES * width * j->size);
    } else {
        for (size_t lane = 0; lane < exint_min(length, LANES); lane++)
            fold(j, turns + (lane < rest), width, LANES * inner, x + lane * inner * j->size,
                 to->bytes + lane * width * j->size);
    }
}

static void fold_lanes(const reduce_job *j, lanes *from, size_t width, char *y) {
    size_t used = exint_min(j->split.length, LANES);
    for (size_t half = LANES / 2; half; used = exint_min(used, half), half /= 2)
        if (used > half) combine(j, (used - half) * width, from->bytes, from->bytes + half * width * j->size);
    memcpy(y, from->bytes, width * j->size);
}

static void reduce_blocks(const void *job, size_t first, size_t count) {
    const reduce_job *j = job;
    size_t length = j->split.length, inner = j->split.inner;
    lanes partial;
    for (size_t item = first; item < first + count; item++) {
        size_t outer = item / j->blocks, at = item % j->blocks * j->block, width = exint_min(j->block, inner - at);
        reduce_to_lanes(j, j->x + (outer * length * inner + at) * j->size, length, width, &partial);
        fold_lanes(j, &partial, width, j->y + (outer * inner + at) * j->size);
    }
}

static void reduce_rows(const void *job, size_t first, size_t count) {
    const reduce_job *j = job;
    j->kernels->rows(count, j->split.length, (const float *)j->x + first * j->split.length, (float *)j->y + first);
}

/* Transposing a block of short rows makes each column a lane. */
static void reduce_short_rows(const void *job, size_t first, size_t count) {
    const reduce_job *j = job;
    size_t length = j->split.length, size = j->size;
    lanes partial;
    for (size_t row = first; row < first + count; row += j->block) {
        size_t width = exint_min(j->block, first + count - row);
        exint_copy_tile(&(exint_tile){.data = {partial.bytes, (char *)j->x + row * length * size},
                                      .rows = {length, {(ptrdiff_t)(width * size), (ptrdiff_t)size}},
                                      .columns = {width, {(ptrdiff_t)size, (ptrdiff_t)(length * size)}}},
                        size);
        fold_lanes(j, &partial, width, j->y + row * size);
    }
}

void exint_reduce(const exint_context *context, const exint_reduction *reduction, const void *x, void *y) {
    const exint_axis_split s = reduction->split;
    reduce_job job = {.split = s,
                      .size = exint_type_size(reduction->type),
                      .combine = exint_function_row(context, reduction->function, reduction->type),
                      .x = x,
                      .y = y};
    assert(job.combine && s.length);
    if (reduction->type == EXINT_FLOAT32)
        job.kernels = &exint_reduction_kernels_for(context->isa)->by[reduction->function];
    job.block = BLOCK_BYTES / job.size;
    job.blocks = exint_divide_up(s.inner, job.block);
    exint_range_fn *run = reduce_blocks;
    if (s.inner == 1 && job.kernels && s.length <= MOST_IN_TURN) run = reduce_rows;
    if (s.inner == 1 && s.length < LANES) run = reduce_short_rows;
    exint_for_ranges(context, run, &job, s.outer * job.blocks, s.length * exint_min(s.inner, job.block) * job.size);
}

typedef struct {
    const exint_context *context;
    size_t columns;
    const float *x;
    float *y;
} softmax_job;

static void softmax_rows(const void *job, size_t first, size_t count) {
    const softmax_job *j = job;
    size_t columns = j->columns, at = first * columns;
    if (columns < LANES)
        exint_reduction_kernels_for(j->context->isa)->short_softmax(count, columns, j->x + at, j->y + at);
    else
        exint_along_kernels_for(j->context->isa)->softmax(count, columns, columns, j->x + at, j->y + at);
}

enum { SOFTMAX_PASSES = 5 };

void exint_softmax(const exint_context *context, size_t rows, size_t columns, const float *x, float *y) {
    exint_for_ranges(context, softmax_rows, &(softmax_job){context, columns, x, y}, rows,
                     SOFTMAX_PASSES * columns * sizeof *x);
}

/* The largest term, 1, stays out of the sum, so that the logarithm of a probability near 1 keeps its digits. */
static void log_softmax_rows(const void *job, size_t first, size_t count) {
    enum { MOST_ROWS = 256, CACHED = 4096 };
    const softmax_job *j = job;
    const exint_reduction_kernels *kernels = exint_reduction_kernels_for(j->context->isa);
    exint_row_fn *log_one_plus = exint_function_row(j->context, EXINT_FN_LOG1P, EXINT_FLOAT32);
    size_t columns = j->columns, together = exint_min(exint_divide_up(CACHED, columns), MOST_ROWS);
    for (size_t r = first; r < first + count; r += together) {
        float maxima[MOST_ROWS], rests[MOST_ROWS];
        size_t rows = exint_min(together, first + count - r);
        kernels->softmax_rest(rows, columns, j->x + r * columns, maxima, rests);
        log_one_plus(rows, rests, (const void *[]){rests}, &(exint_coefficients){0});
        kernels->take_off(rows, columns, j->x + r * columns, maxima, rests, j->y + r * columns);
    }
}

void exint_log_softmax(const exint_context *context, size_t rows, size_t columns, const float *x, float *y) {
    exint_for_ranges(context, log_softmax_rows, &(softmax_job){context, columns, x, y}, rows,
                     SOFTMAX_PASSES * columns * sizeof *x);
}
