/* A task takes a block of rows through a run of panels, for each shard and each stretch of its depth in turn. */
#include "train/multiply.h"

#include "base/size.h"
#include "kernels/float16.h"
#include "kernels/training.h"

/* A stretch of one panel, and a block of rows, share the second-level cache. A stretch of bytes cannot overflow int32.
 */
enum { BYTES_A_STRETCH = 4096, BLOCK_BYTES = 384 << 10, MOST_ROWS = 192 };
enum { MOST_COLUMNS = 1024, MOST_STAGED_COLUMNS = 256 };

/* Two rows may follow a block. That of zeros measures what the kernel's sums have too much, as it sees unsigned codes;
 * that of ones sums the columns, which halves on the left call for. */
enum { ZEROS, ONES, PROBES };

typedef struct {
    const exint_multiplication *m;
    const exint_gemm_kernel *kernel;
    const exint_training_kernels *kernels;
    const exint_float16_kernels *float16;
    bool is_float;
    bool keeps_totals;  /* sums wait until a shard is complete */
    bool keeps_results; /* results wait in float32 until they are complete */
    size_t stretch, probes, block_rows, block_columns, row_blocks, column_blocks;
    const uint8_t *probe_rows[PROBES];
    const float *ones;
    char *scratch;
    size_t thread_bytes, starts_at, prepared_at, sums_at, totals_at, results_at;
} multiply_job;

typedef struct {
    size_t matrix, first_row, rows, first_column, columns;
    char *scratch;
    exint_scaled_tile tile; /* for the whole block, but without sums */
} block;

static void finish_columns(const multiply_job *job, const block *b, size_t column, exint_scaled_tile sums) {
    exint_scaled_tile t = b->tile;
    t.columns = sums.columns, t.sums = sums.sums, t.sums_pitch = sums.sums_pitch;
    t.has_float_sums = sums.has_float_sums, t.excess = sums.excess;
    t.column_scales += column;
    if (t.bias) t.bias += column;
    t.output = (char *)t.output + column * sizeof(float);
    job->kernels->epilogue(&t);
}

static int64_t sum_of_codes(const uint8_t *row, size_t count) {
    uint32_t sum = 0;
    size_t i = 0;
    for (; count - i >= EXINT_WIDEST; i += EXINT_WIDEST)
        for (size_t j = 0; j < EXINT_WIDEST; j++) sum += row[i + j];
    for (; i < count; i++) sum += row[i];
    return (int64_t)sum - (int64_t)count * EXINT_LEFT_ZERO;
}

/* Integer totals are in quarters: 4 (a + 1/2)(b + 1/2) = 4 a b + 2 a + 2 b + 1. This starts them with what depends on
 * the row alone. */
static void start_totals(const multiply_job *job, const block *b, const exint_gemm_rows *rows, bool is_first) {
    const exint_multiplication *m = job->m;
    for (size_t r = 0; r < b->rows; r++) {
        int64_t *totals = (int64_t *)(b->scratch + job->totals_at) + r * job->block_columns;
        int64_t more = m->right.has_halves ? 2 * sum_of_codes(rows->starts[r], rows->depth) : 0;
        if (is_first && m->left.has_halves && m->right.has_halves) more += (int64_t)m->left.packed.depth;
        for (size_t c = 0; (is_first || more != 0) && c < b->columns; c++)
            totals[c] = (is_first ? 0 : totals[c]) + more;
    }
}

static void add_to_totals(const multiply_job *job, const block *b, size_t column, exint_scaled_tile t, bool is_first) {
    if (job->is_float) {
        t.rows = b->rows, t.row_scales = t.column_scales = job->ones, t.accumulates = !is_first;
        t.output = (float *)(b->scratch + job->totals_at) + column;
        t.output_pitch = (ptrdiff_t)(job->block_columns * sizeof(float));
        job->kernels->epilogue(&t);
        return;
    }
    const int32_t *sums = t.sums;
    size_t nr = job->kernel->nr;
    int64_t more[EXINT_WIDEST];
    for (size_t c = 0; c < t.columns; c++) {
        int64_t excess = t.excess ? t.excess[c] : 0;
        more[c] = (job->m->left.has_halves ? 2 * (sums[(b->rows + ONES) * nr + c] - excess) : 0) - 4 * excess;
    }
    for (size_t r = 0; r < b->rows; r++) {
        int64_t *totals = (int64_t *)(b->scratch + job->totals_at) + r * job->block_columns + column;
        for (size_t c = 0; c < t.columns; c++) totals[c] += 4 * (int64_t)sums[r * nr + c] + more[c];
    }
}

static void finish_totals(const multiply_job *job, const block *b) {
    char *totals = b->scratch + job->totals_at;
    size_t pitch = job->block_columns * (job->is_float ? sizeof(float) : sizeof(int64_t));
    exint_type type = job->m->accumulator;
    for (char *row = totals; row < totals + b->rows * pitch; row += pitch) {
        for (size_t c = 0; !job->is_float && c < b->columns; c++) { /* in place, the float behind its integer */
            int64_t quarters;
            memcpy(&quarters, row + c * sizeof quarters, sizeof quarters);
            memcpy(row + c * sizeof(float), &(float){(float)quarters / 4}, sizeof(float));
        }
        if (exint_type_size(type) != 2) continue;
        uint16_t rounded[MOST_STAGED_COLUMNS];
        job->float16->narrow(b->columns, type, row, rounded);
        job->float16->widen(b->columns, type, rounded, row);
    }
    finish_columns(
        job, b, 0,
        (exint_scaled_tile){.columns = b->columns, .sums = totals, .sums_pitch = pitch, .has_float_sums = true});
}

static void multiply_stretch(const multiply_job *job, const block *b, size_t first, size_t bytes) {
    const exint_packed *left = &job->m->left.packed, *right = &job->m->right.packed;
    const exint_gemm_kernel *kernel = job->kernel;
    const uint8_t **starts = (const uint8_t **)(b->scratch + job->starts_at);
    const uint8_t *rows = (const uint8_t *)left->data + b->matrix * left->matrix_bytes + b->first_row * left->row_pitch;
    for (size_t r = 0; r < b->rows; r++) starts[r] = rows + r * left->row_pitch + first;
    for (size_t i = 0; i < job->probes; i++) starts[b->rows + i] = job->probe_rows[i];

    int32_t *sums = (int32_t *)(b->scratch + job->sums_at);
    const size_t no_offset = 0;
    exint_gemm_args args = {{b->rows + job->probes, starts, 1, &no_offset, bytes},
                            b->scratch + job->prepared_at,
                            .out = {.data = sums, .pitch = kernel->nr * sizeof *sums}};
    if (kernel->prepare) kernel->prepare(&args.rows, EXINT_LEFT_ZERO, true, b->scratch + job->prepared_at);
    if (job->keeps_totals && !job->is_float) start_totals(job, b, &args.rows, first == 0);
    for (size_t column = 0; column < b->columns; column += kernel->nr) {
        size_t at = b->first_column + column;
        args.columns = exint_min(kernel->nr, b->columns - column);
        args.panel = right->data + b->matrix * right->matrix_bytes + at * right->depth_bytes +
                     first * exint_round_up(args.columns, kernel->lanes);
        bool has_next = at + 2 * kernel->nr <= right->outer;
        args.ahead = (const char *)args.panel + (has_next ? kernel->nr * right->depth_bytes : 0);
        args.ahead_bytes = has_next ? kernel->nr * bytes : 0;
        kernel->multiply(&args);
        exint_scaled_tile tile = {.columns = args.columns,
                                  .sums = sums,
                                  .sums_pitch = args.out.pitch,
                                  .has_float_sums = job->is_float,
                                  .excess = job->probes > ZEROS ? sums + (b->rows + ZEROS) * kernel->nr : NULL};
        if (job->keeps_totals)
            add_to_totals(job, b, column, tile, first == 0);
        else
            finish_columns(job, b, column, tile);
    }
}

static void multiply_block(const void *argument, size_t task, size_t thread) {
    const multiply_job *job = argument;
    const exint_multiplication *m = job->m;
    const exint_packed *left = &m->left.packed, *right = &m->right.packed;
    size_t batch = task / job->column_blocks / job->row_blocks;
    block b = {.first_row = task / job->column_blocks % job->row_blocks * job->block_rows,
               .first_column = task % job->column_blocks * job->block_columns,
               .scratch = job->scratch + thread * job->thread_bytes};
    b.rows = exint_min(job->block_rows, left->outer - b.first_row);
    b.columns = exint_min(job->block_columns, right->outer - b.first_column);
    char *output = m->output + (ptrdiff_t)batch * m->batch_stride + (ptrdiff_t)b.first_row * m->row_stride +
                   b.first_column * exint_type_size(m->output_type);
    float *results = (float *)(b.scratch + job->results_at);
    for (size_t shard = 0; shard < m->shards; shard++) {
        b.matrix = batch * m->shards + shard;
        b.tile = (exint_scaled_tile){
            .rows = b.rows,
            .row_scales = m->left.steps + b.matrix * left->outer + b.first_row,
            .column_scales = m->right.steps + b.matrix * right->outer + b.first_column,
            .columns_first = m->right_step_first,
            .accumulates = shard > 0 || m->accumulates,
            .bias = m->bias && shard + 1 == m->shards ? m->bias + b.first_column : NULL,
            .output = job->keeps_results ? (char *)results : output,
            .output_pitch = job->keeps_results ? (ptrdiff_t)(job->block_columns * sizeof(float)) : m->row_stride};
        size_t first = 0;
        do multiply_stretch(job, &b, first, exint_min(job->stretch, left->depth_bytes - first));
        while ((first += job->stretch) < left->depth_bytes);
        if (job->keeps_totals) finish_totals(job, &b);
    }
    for (size_t r = 0; job->keeps_results && r < b.rows; r++)
        job->float16->narrow(b.columns, m->output_type, results + r * job->block_columns,
                             output + (ptrdiff_t)r * m->row_stride);
    if (job->kernel->release) job->kernel->release();
}

/* Blocks are as large as the cache allows, unless the threads would then have too few. With its probes, a block is
 * a whole number of the kernel's tiles. */
static void cut_into_blocks(multiply_job *job, size_t threads) {
    enum { TASKS_A_THREAD = 4, LEAST_TASK_WORK = 1 << 20 };
    const exint_multiplication *m = job->m;
    const exint_gemm_kernel *kernel = job->kernel;
    size_t rows = m->left.packed.outer, columns = m->right.packed.outer;
    size_t most_rows = exint_min(MOST_ROWS, BLOCK_BYTES / job->stretch / (kernel->prepare ? 2 : 1));
    most_rows = exint_round_up(exint_max(most_rows, 4 * PROBES), kernel->mr) - job->probes;
    size_t most_columns = job->keeps_totals || job->keeps_results ? MOST_STAGED_COLUMNS : MOST_COLUMNS;
    size_t row_blocks = exint_divide_up(rows, most_rows), column_blocks = exint_divide_up(columns, most_columns);

    double work = (double)rows * (double)columns * (double)(m->left.packed.depth_bytes * m->shards);
    size_t wanted = threads == 1 ? 1 : exint_divide_up(TASKS_A_THREAD * threads, m->batch);
    wanted = (size_t)fmin((double)wanted, work / LEAST_TASK_WORK);
    column_blocks = exint_max(column_blocks, exint_min(wanted / row_blocks, columns / kernel->nr));
    row_blocks = exint_max(row_blocks, exint_min(wanted / column_blocks, rows / (4 * kernel->mr)));

    job->block_rows = exint_round_up(exint_divide_up(rows, row_blocks) + job->probes, kernel->mr) - job->probes;
    job->block_columns = exint_round_up(exint_divide_up(columns, column_blocks), kernel->nr);
    job->row_blocks = exint_divide_up(rows, job->block_rows);
    job->column_blocks = exint_divide_up(columns, job->block_columns);
}

static exint_status take_scratch(exint_work *work, multiply_job *job) {
    const exint_gemm_kernel *kernel = job->kernel;
    size_t rows = job->block_rows + job->probes, area = job->block_rows * job->block_columns,
           *bytes = &job->thread_bytes;
    job->starts_at = exint_reserve(bytes, rows * sizeof(uint8_t *));
    job->prepared_at = exint_reserve(bytes, kernel->prepare ? kernel->prepared_bytes(rows, job->stretch) : 0);
    job->sums_at = exint_reserve(bytes, rows * kernel->nr * sizeof(int32_t));
    job->totals_at = exint_reserve(bytes, job->keeps_totals ? area * sizeof(int64_t) : 0);
    job->results_at = exint_reserve(bytes, job->keeps_results ? area * sizeof(float) : 0);
    size_t all = exint_checked_mul(*bytes, work->context->threads);
    size_t probes_at = exint_reserve(&all, job->probes * job->stretch);
    size_t ones_at = exint_reserve(&all, MOST_STAGED_COLUMNS * sizeof(float));
    EXINT_TRY(exint_work_take(work, all, 1, (void *)&job->scratch));
    for (size_t i = 0; i < job->probes; i++)
        job->probe_rows[i] =
            memset(job->scratch + probes_at + i * job->stretch, EXINT_LEFT_ZERO + (int)i, job->stretch);
    float *ones = (float *)(job->scratch + ones_at);
    for (size_t i = 0; i < MOST_STAGED_COLUMNS; i++) ones[i] = 1;
    job->ones = ones;
    return EXINT_OK;
}

exint_status exint_multiply_packed(exint_work *work, const exint_multiplication *m) {
    const exint_packed *left = &m->left.packed;
    const exint_context *context = work->context;
    if (m->batch == 0 || left->outer == 0 || m->right.packed.outer == 0) return EXINT_OK;
    multiply_job job = {m, left->kernel, exint_training_kernels_for(context->isa),
                        exint_float16_kernels_for(context->isa), .is_float = left->type == EXINT_FLOAT32};
    size_t longest = BYTES_A_STRETCH;
    if (job.is_float) longest = m->sums_in_blocks ? EXINT_FLOATS_A_STRETCH * sizeof(float) : SIZE_MAX;
    job.stretch = exint_max(exint_min(left->depth_bytes, longest), 1);
    job.keeps_totals = left->depth_bytes > job.stretch || m->left.has_halves || m->right.has_halves ||
                       exint_type_size(m->accumulator) == 2;
    job.keeps_results = m->output_type != EXINT_FLOAT32;
    if (!job.is_float && job.kernel->centring == EXINT_LESS_NOTHING) job.probes = ZEROS + 1;
    if (m->left.has_halves) job.probes = ONES + 1;
    cut_into_blocks(&job, context->threads);
    EXINT_TRY(take_scratch(work, &job));
    exint_pool_run(context->pool, multiply_block, &job, m->batch * job.row_blocks * job.column_blocks);
    return EXINT_OK;
}
