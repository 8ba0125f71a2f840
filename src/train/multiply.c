/* A task takes a block of rows through a chunk of panels, for each shard in turn. ops/gemm/ has the loops; this file
 * has training's source of rows and its epilogue. */
#include "train/multiply.h"

#include "base/tasks.h"
#include "kernels/float16.h"
#include "kernels/training.h"
#include "ops/gemm/blocking.h"

#include <string.h>

/* Sums over this many bytes cannot overflow int32, and that much of a panel takes a small part of the cache. */
enum { BLOCK_DEPTH_OF_BYTES = 4096 };

/* Bounds on a task, fitted as in blocking.h. Fewer columns are taken if their totals or results must wait in scratch.
 */
enum { MOST_ROWS = 192, LEAST_TILES = 4, MOST_COLUMNS = 1024, MOST_STAGED_COLUMNS = 256 };

/* Two rows may follow a block. That of zeros measures what the microkernel's sums have too much, as it sees unsigned
 * codes; that of ones sums the columns, which halves on the left call for. */
enum { ZEROS, ONES, PROBES };

typedef struct {
    const exint_multiplication *m;
    exint_gemm gemm; /* whose blocks of rows include the probes */
    const exint_training_kernels *kernels;
    const exint_float16_kernels *float16;
    bool is_float;
    bool keeps_totals;  /* sums wait until a shard is complete */
    bool keeps_results; /* results wait in float32 until they are complete */
    size_t probes, block_rows, block_columns;
    const uint8_t *probe_rows[PROBES];
    const float *ones;
    char *scratch;
    size_t thread_bytes, totals_at, results_at;
} multiply_job;

/* A task's part of the output. */
typedef struct {
    const multiply_job *job;
    size_t first_row, rows, first_column, columns;
    char *totals;
    exint_scaled_tile scaling; /* for the whole part and the current shard, but without sums */
} block;

static exint_row_block find_rows(const void *self, const exint_task *task, const uint8_t **starts, void *scratch) {
    static const size_t no_offset = 0;
    (void)scratch;
    const block *b = self;
    const multiply_job *job = b->job;
    const exint_packed *left = &job->m->left.packed;
    const uint8_t *matrix = (const uint8_t *)left->data + task->matrix * left->matrix_bytes;
    for (size_t r = 0; r < b->rows; r++) starts[r] = matrix + (b->first_row + r) * left->row_pitch;
    for (size_t i = 0; i < job->probes; i++) starts[b->rows + i] = job->probe_rows[i];
    return (exint_row_block){.first = b->first_row,
                             .rows = {.count = b->rows + job->probes,
                                      .starts = starts,
                                      .segments = 1,
                                      .offsets = &no_offset,
                                      .depth = job->gemm.panels.segment_pitch}};
}

/* Takes complete sums, from the block's `column` on, to the output. */
static void scale_sums(const block *b, size_t column, exint_scaled_tile sums) {
    exint_scaled_tile t = b->scaling;
    t.columns = sums.columns, t.sums = sums.sums, t.sums_pitch = sums.sums_pitch;
    t.has_float_sums = sums.has_float_sums, t.excess = sums.excess;
    t.column_scales += column;
    if (t.bias) t.bias += column;
    t.output = (char *)t.output + column * sizeof(float);
    b->job->kernels->epilogue(&t);
}

static int64_t sum_of_codes(const uint8_t *row, size_t count) {
    uint32_t sum = 0;
    size_t i = 0;
    for (; count - i >= EXINT_WIDEST; i += EXINT_WIDEST)
        for (size_t j = 0; j < EXINT_WIDEST; j++) sum += row[i + j];
    for (; i < count; i++) sum += row[i];
    return (int64_t)sum - (int64_t)count * EXINT_LEFT_ZERO;
}

/* Integer totals are in quarters: 4 (a + 1/2)(b + 1/2) = 4 a b + 2 a + 2 b + 1. This adds what depends on the row
 * alone, to all of the block's columns. */
static void add_row_terms(const block *b, const exint_gemm_rows *rows, bool is_first) {
    const exint_multiplication *m = b->job->m;
    for (size_t r = 0; r < b->rows; r++) {
        int64_t *totals = (int64_t *)b->totals + r * b->job->block_columns;
        int64_t more = m->right.has_halves ? 2 * sum_of_codes(rows->starts[r] + rows->offsets[0], rows->depth) : 0;
        if (is_first && m->left.has_halves && m->right.has_halves) more += (int64_t)m->left.packed.depth;
        for (size_t c = 0, columns = is_first || more != 0 ? b->columns : 0; c < columns; c++)
            totals[c] = (is_first ? 0 : totals[c]) + more;
    }
}

static void add_integers(const block *b, size_t column, exint_scaled_tile t) {
    const multiply_job *job = b->job;
    const int32_t *sums = t.sums;
    const size_t pitch = t.sums_pitch / sizeof *sums, rows = b->rows, block_columns = job->block_columns;
    int64_t more[EXINT_WIDEST];
    for (size_t c = 0; c < t.columns; c++) {
        int64_t excess = t.excess ? t.excess[c] : 0;
        more[c] = (job->m->left.has_halves ? 2 * (sums[(rows + ONES) * pitch + c] - excess) : 0) - 4 * excess;
    }
    for (size_t r = 0; r < rows; r++) {
        int64_t *totals = (int64_t *)b->totals + r * block_columns + column;
        for (size_t c = 0; c < t.columns; c++) totals[c] += 4 * (int64_t)sums[r * pitch + c] + more[c];
    }
}

static void add_floats(const block *b, size_t column, exint_scaled_tile t, bool is_first) {
    t.rows = b->rows, t.row_scales = t.column_scales = b->job->ones, t.accumulates = !is_first;
    t.output = (float *)b->totals + column;
    t.output_pitch = (ptrdiff_t)(b->job->block_columns * sizeof(float));
    b->job->kernels->epilogue(&t);
}

static void apply_epilogue(const void *self, const exint_gemm_tile *tile) {
    const block *b = self;
    const multiply_job *job = b->job;
    const char *zeros = (const char *)tile->sums + (b->rows + ZEROS) * tile->pitch;
    size_t column = tile->first_column - b->first_column;
    exint_scaled_tile sums = {.columns = tile->columns,
                              .sums = tile->sums,
                              .sums_pitch = tile->pitch,
                              .has_float_sums = job->is_float,
                              .excess = job->probes > ZEROS ? (const int32_t *)zeros : NULL};
    if (!job->keeps_totals) {
        scale_sums(b, column, sums);
    } else if (job->is_float) {
        add_floats(b, column, sums, tile->first_depth == 0);
    } else {
        if (column == 0) add_row_terms(b, tile->left, tile->first_depth == 0);
        add_integers(b, column, sums);
    }
}

static void scale_totals(const block *b) {
    const multiply_job *job = b->job;
    size_t pitch = job->block_columns * (job->is_float ? sizeof(float) : sizeof(int64_t));
    exint_type type = job->m->accumulator;
    for (char *row = b->totals; row < b->totals + b->rows * pitch; row += pitch) {
        for (size_t c = 0, columns = job->is_float ? 0 : b->columns; c < columns; c++) {
            int64_t quarters; /* in place: each float lands behind its integer */
            memcpy(&quarters, row + c * sizeof quarters, sizeof quarters);
            memcpy(row + c * sizeof(float), &(float){(float)quarters / 4}, sizeof(float));
        }
        if (exint_type_size(type) != 2) continue;
        uint16_t rounded[MOST_STAGED_COLUMNS];
        job->float16->narrow(b->columns, type, row, rounded);
        job->float16->widen(b->columns, type, rounded, row);
    }
    scale_sums(
        b, 0,
        (exint_scaled_tile){.columns = b->columns, .sums = b->totals, .sums_pitch = pitch, .has_float_sums = true});
}

static void multiply_block(const void *argument, size_t index, size_t thread) {
    const multiply_job *job = argument;
    const exint_multiplication *m = job->m;
    const exint_packed *left = &m->left.packed, *right = &m->right.packed;
    char *scratch = job->scratch + thread * job->thread_bytes;
    exint_task task = exint_task_at(&job->gemm.partition, index, thread);
    size_t batch = task.matrix, nr = job->gemm.panels.kernel->nr;
    block b = {.job = job,
               .first_row = task.block * job->block_rows,
               .first_column = task.first_panel * nr,
               .totals = scratch + job->totals_at};
    b.rows = exint_min(job->block_rows, left->outer - b.first_row);
    b.columns = exint_min(task.end_panel * nr, right->outer) - b.first_column;
    char *output = m->output + (ptrdiff_t)batch * m->batch_stride + (ptrdiff_t)b.first_row * m->row_stride +
                   b.first_column * exint_type_size(m->output_type);
    float *results = (float *)(scratch + job->results_at);
    const exint_gemm_job product = {.gemm = &job->gemm,
                                    .source = {.find = find_rows, .self = &b, .zero = EXINT_LEFT_ZERO, .splits = true},
                                    .packed = right->data,
                                    .epilogue = {.apply = apply_epilogue, .self = &b},
                                    .prefetches = true};
    for (size_t shard = 0; shard < m->shards; shard++) {
        task.matrix = batch * m->shards + shard;
        b.scaling = (exint_scaled_tile){
            .rows = b.rows,
            .row_scales = m->left.steps + task.matrix * left->outer + b.first_row,
            .column_scales = m->right.steps + task.matrix * right->outer + b.first_column,
            .columns_first = m->right_step_first,
            .accumulates = shard > 0 || m->accumulates,
            .bias = m->bias && shard + 1 == m->shards ? m->bias + b.first_column : NULL,
            .output = job->keeps_results ? (char *)results : output,
            .output_pitch = job->keeps_results ? (ptrdiff_t)(job->block_columns * sizeof(float)) : m->row_stride};
        exint_gemm_run_task(&product, &task, scratch);
        if (job->keeps_totals) scale_totals(&b);
    }
    for (size_t r = 0; job->keeps_results && r < b.rows; r++)
        job->float16->narrow(b.columns, m->output_type, results + r * job->block_columns,
                             output + (ptrdiff_t)r * m->row_stride);
}

static void cut_depth(multiply_job *job, const exint_machine *machine) {
    exint_gemm *g = &job->gemm;
    g->sums_blocks_apart = !job->is_float || job->m->sums_in_blocks;
    size_t longest = job->is_float ? EXINT_FLOATS_A_STRETCH * sizeof(float) : BLOCK_DEPTH_OF_BYTES;
    g->block_depth = g->sums_blocks_apart ? exint_max(exint_min(g->panels.depth, longest), 1)
                                          : exint_block_depth(machine, &g->panels, g->rows);
}

/* A block of rows takes most of the second-level cache, beside a part of one panel. With its probes, it is a whole
 * number of the microkernel's tiles. */
static void cut_into_tasks(multiply_job *job, const exint_context *context) {
    exint_gemm *g = &job->gemm;
    const exint_gemm_kernel *kernel = g->panels.kernel;
    size_t fitting = context->machine.l2_bytes * 3 / 4 / g->block_depth / (kernel->prepare ? 2 : 1);
    size_t most_rows = exint_round_up(exint_max(exint_min(fitting, MOST_ROWS), 4 * PROBES), kernel->mr) - job->probes;
    size_t most_columns = job->keeps_totals || job->keeps_results ? MOST_STAGED_COLUMNS : MOST_COLUMNS;

    exint_workload work = exint_gemm_workload(g, most_rows);
    work.matrices = job->m->batch;
    work.cycles *= (double)(job->m->batch * job->m->shards);
    /* Spare blocks even out the threads, and cost little while they have half the rows of a whole one. */
    size_t spare = exint_task_count(context->threads, work.cycles, SIZE_MAX) / work.matrices;
    work.least_blocks = exint_max(exint_divide_up(g->rows, most_rows), exint_min(spare, 2 * g->rows / most_rows));
    work.most_blocks = exint_max(work.least_blocks, g->rows / (LEAST_TILES * kernel->mr));
    work.least_chunks = exint_divide_up(g->panels.columns, most_columns);
    g->partition = exint_partition_work(context->threads, &work);

    g->block_rows = exint_round_up(exint_divide_up(g->rows, g->partition.blocks) + job->probes, kernel->mr);
    job->block_rows = g->block_rows - job->probes;
    g->partition.blocks = exint_divide_up(g->rows, job->block_rows);
    job->block_columns = exint_divide_up(g->panels.count, g->partition.chunks) * kernel->nr;
    assert(job->block_columns <= most_columns && job->block_rows <= MOST_STAGED_COLUMNS); /* the length of `ones` */
}

static exint_status take_scratch(exint_work *work, multiply_job *job) {
    size_t area = job->block_rows * job->block_columns, depth = job->gemm.panels.depth;
    job->thread_bytes = job->gemm.thread_bytes;
    job->totals_at = exint_reserve(&job->thread_bytes, job->keeps_totals ? area * sizeof(int64_t) : 0);
    job->results_at = exint_reserve(&job->thread_bytes, job->keeps_results ? area * sizeof(float) : 0);
    size_t all = exint_checked_mul(job->thread_bytes, work->context->threads);
    size_t probes_at = exint_reserve(&all, job->probes * depth);
    size_t ones_at = exint_reserve(&all, MOST_STAGED_COLUMNS * sizeof(float));
    EXINT_TRY(exint_work_take(work, all, 1, (void *)&job->scratch));
    for (size_t i = 0; i < job->probes; i++)
        job->probe_rows[i] = memset(job->scratch + probes_at + i * depth, EXINT_LEFT_ZERO + (int)i, depth);
    float *ones = (float *)(job->scratch + ones_at);
    for (size_t i = 0; i < MOST_STAGED_COLUMNS; i++) ones[i] = 1;
    job->ones = ones;
    return EXINT_OK;
}

exint_status exint_multiply_packed(exint_work *work, const exint_multiplication *m) {
    const exint_packed *left = &m->left.packed, *right = &m->right.packed;
    const exint_context *context = work->context;
    assert(!left->is_right && right->is_right && left->type == right->type && left->depth == right->depth);
    if (m->batch == 0 || left->outer == 0 || right->outer == 0) return EXINT_OK;
    multiply_job job = {.m = m,
                        .gemm = {.panels = right->panels, .rows = left->outer},
                        .kernels = exint_training_kernels_for(context->isa),
                        .float16 = exint_float16_kernels_for(context->isa),
                        .is_float = left->type == EXINT_FLOAT32,
                        .keeps_results = m->output_type != EXINT_FLOAT32};
    cut_depth(&job, &context->machine);
    bool has_several_sums = job.gemm.sums_blocks_apart && right->panels.depth > job.gemm.block_depth;
    job.keeps_totals =
        has_several_sums || m->left.has_halves || m->right.has_halves || exint_type_size(m->accumulator) == 2;
    if (!job.is_float && right->panels.kernel->centring == EXINT_LESS_NOTHING) job.probes = ZEROS + 1;
    if (m->left.has_halves) job.probes = ONES + 1;
    cut_into_tasks(&job, context);
    exint_complete_gemm(&job.gemm, &context->machine);
    EXINT_TRY(take_scratch(work, &job));
    exint_pool_run(context->pool, multiply_block, &job, exint_partition_tasks(&job.gemm.partition));
    return EXINT_OK;
}
