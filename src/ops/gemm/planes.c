#include "ops/gemm/planes.h"

#include <string.h>

enum { TASK_ELEMENTS = 16 << 10, TILE_ROWS = 8 }; /* a task takes some microseconds; a tile is 2 KB of stack */

static bool sums_fit(const exint_filter *filter, unsigned bits) {
    return filter->most_magnitude <= INT32_MAX / ((1U << bits) - 1);
}

bool exint_needs_planes(const exint_filter *filter, exint_type input_type) {
    return exint_type_size(input_type) == 2 || !sums_fit(filter, 8);
}

exint_status exint_lay_out_planes(const exint_filter *filter, exint_planes *planes, exint_error *error) {
    exint_planes *p = planes;
    for (p->bits = 8; !sums_fit(filter, p->bits); p->bits /= 2)
        if (p->bits == 1)
            return exint_fail(error, EXINT_LIMIT, "one output's weights add up to more than 2^31 in absolute value");
    p->count = 8 * exint_type_size(p->input_type) / p->bits;
    assert(p->count <= EXINT_MOST_PLANES);
    p->codes_bytes = exint_round_up(p->input_rows * p->input_columns, EXINT_CACHE_LINE);
    p->sums_bytes = p->rows * p->columns * sizeof(int32_t);
    p->scratch_bytes = 0;
    exint_reserve(&p->scratch_bytes, p->count * p->codes_bytes);
    p->sums_at = exint_reserve(&p->scratch_bytes, p->count * p->sums_bytes);
    return EXINT_OK;
}

/* What turns the input's codes into unsigned ones. */
static uint32_t flip_of(exint_type type) {
    return type == EXINT_INT8 || type == EXINT_INT16 ? 1U << (8 * exint_type_size(type) - 1) : 0;
}

exint_epilogue exint_plane_epilogue(const exint_planes *planes, size_t plane, int32_t input_zero) {
    uint32_t zero = (uint32_t)input_zero + flip_of(planes->input_type);
    exint_epilogue sums_only = exint_plain_epilogue(EXINT_INT32);
    sums_only.input_zero = (int32_t)(zero >> plane * planes->bits & ((1U << planes->bits) - 1));
    return sums_only;
}

typedef struct {
    const exint_planes *planes;
    const char *input;
    void *scratch;
    const exint_result *result;
} planes_job;

static size_t rows_a_task(const exint_planes *p) {
    return exint_divide_up(TASK_ELEMENTS, exint_max(p->input_columns, p->columns));
}

/* With all in arguments, the compiler can see that the stores change none of it, and vectorizes. */
static void cut_plane(size_t count, exint_type type, const void *restrict codes, unsigned shift, unsigned bits,
                      uint8_t *restrict plane) {
    const uint16_t flip = (uint16_t)flip_of(type), mask = (uint16_t)((1U << bits) - 1);
    const uint16_t *words = codes;
    const uint8_t *bytes = codes;
    if (exint_type_size(type) == 1)
        for (size_t i = 0; i < count; i++) plane[i] = (uint8_t)((bytes[i] ^ flip) >> shift & mask);
    else
        for (size_t i = 0; i < count; i++) plane[i] = (uint8_t)((words[i] ^ flip) >> shift & mask);
}

static void cut_rows(const void *argument, size_t task, size_t thread) {
    (void)thread;
    const planes_job *job = argument;
    const exint_planes *p = job->planes;
    size_t first = task * rows_a_task(p), end = exint_min(first + rows_a_task(p), p->input_rows);
    size_t together = p->input_pitch == p->input_columns ? end - first : 1;
    size_t pitch = p->input_pitch * exint_type_size(p->input_type);
    for (size_t row = first; row < end; row += together)
        for (size_t i = 0; i < p->count; i++)
            cut_plane(together * p->input_columns, p->input_type, job->input + row * pitch, (unsigned)i * p->bits,
                      p->bits, exint_plane_codes(p, job->scratch, i) + row * p->input_columns);
}

void exint_cut_planes(exint_pool *pool, const exint_planes *planes, const void *input, void *scratch) {
    exint_run_tasks(pool, cut_rows, &(planes_job){.planes = planes, .input = input, .scratch = scratch},
                    exint_divide_up(planes->input_rows, rows_a_task(planes)));
}

static const int32_t *sums_at(const planes_job *job, size_t plane, size_t row, size_t column) {
    return exint_plane_sums(job->planes, job->scratch, plane) + row * job->planes->columns + column;
}

/* Totals are below 2^48, so doubles hold them exactly, and unlike 64-bit integers they convert to float in vectors. */
static void add_any_planes(const planes_job *job, size_t row, size_t column, size_t count, double *totals) {
    const int32_t *bias = job->result->epilogue->given_bias + column;
    for (size_t c = 0; c < count; c++) totals[c] = bias[c];
    for (size_t i = 0; i < job->planes->count; i++) {
        const int32_t *sums = sums_at(job, i, row, column);
        double weight = 1U << i * job->planes->bits;
        for (size_t c = 0; c < count; c++) totals[c] += weight * sums[c];
    }
}

/* The same for two planes, as is usual, in one pass. */
static void add_two_planes(const planes_job *job, size_t row, size_t column, size_t count, float *restrict totals) {
    const int32_t *bias = job->result->epilogue->given_bias + column;
    const int32_t *low = sums_at(job, 0, row, column), *high = sums_at(job, 1, row, column);
    double weight = 1U << job->planes->bits;
    for (size_t c = 0; c < count; c++) totals[c] = (float)(weight * high[c] + low[c] + bias[c]);
}

static void add_tile(const planes_job *job, size_t row, size_t rows, size_t column, size_t columns) {
    bool wants_sums = job->result->epilogue->params.output_type == EXINT_INT32;
    union {
        float reals[EXINT_WIDEST];
        uint32_t wrapped[EXINT_WIDEST];
    } tile[TILE_ROWS];
    if (columns < EXINT_WIDEST) memset(tile, 0, sizeof tile); /* it is read in whole vectors */
    for (size_t r = 0; r < rows; r++) {
        if (!wants_sums && job->planes->count == 2) {
            add_two_planes(job, row + r, column, columns, tile[r].reals);
            continue;
        }
        double totals[EXINT_WIDEST];
        add_any_planes(job, row + r, column, columns, totals);
        for (size_t c = 0; wants_sums && c < columns; c++) tile[r].wrapped[c] = (uint32_t)(int64_t)totals[c];
        for (size_t c = 0; !wants_sums && c < columns; c++) tile[r].reals[c] = (float)totals[c];
    }
    exint_apply_epilogue(job->result, &(exint_gemm_tile){.first_row = row,
                                                         .rows = rows,
                                                         .first_column = column,
                                                         .columns = columns,
                                                         .sums = tile,
                                                         .pitch = sizeof tile[0]});
}

static void add_rows(const void *argument, size_t task, size_t thread) {
    (void)thread;
    const planes_job *job = argument;
    const exint_planes *p = job->planes;
    size_t first = task * rows_a_task(p), end = exint_min(first + rows_a_task(p), p->rows);
    for (size_t row = first; row < end; row += TILE_ROWS)
        for (size_t c = 0; c < p->columns; c += EXINT_WIDEST)
            add_tile(job, row, exint_min(TILE_ROWS, end - row), c, exint_min(EXINT_WIDEST, p->columns - c));
}

void exint_add_planes(exint_pool *pool, const exint_planes *planes, void *scratch, const exint_result *result) {
    assert(result->epilogue->params.float_sums);
    exint_run_tasks(pool, add_rows, &(planes_job){.planes = planes, .scratch = scratch, .result = result},
                    exint_divide_up(planes->rows, rows_a_task(planes)));
}
