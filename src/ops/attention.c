/* A task packs the keys and values of one matrix, and takes its queries through both products a block at a time. */
#include "ops/attention.h"

#include "ops/gemm/blocking.h"
#include "ops/gemm/matrix.h"

enum { BLOCK_ROWS = 24 }; /* four whole tiles on x86; their scores for 300 keys fit the first level of cache */

typedef struct {
    const exint_attention *a;
    const exint_along_kernels *along;
    exint_partition partition;
    exint_gemm scoring, weighing;                       /* q x k and scores x v, each for one block */
    size_t scores_pitch;                                /* in bytes: whole vectors */
    size_t values_at, scores_at, gemm_at, thread_bytes; /* a thread's scratch begins with the keys */
    void *const *data;
    char *scratch;
} attention_job;

static void plan_product(const exint_context *context, size_t rows, size_t depth, size_t columns, exint_gemm *g) {
    g->panels = exint_lay_out_panels((exint_panels){.isa = context->isa,
                                                    .type = EXINT_FLOAT32,
                                                    .columns = columns,
                                                    .segments = 1,
                                                    .segment_depth = depth * sizeof(float)});
    g->partition = exint_one_task(g->panels.count);
    g->rows = g->block_rows = exint_min(rows, BLOCK_ROWS);
    g->block_depth = exint_block_depth(&context->machine, &g->panels, g->rows);
    exint_complete_gemm(g, &context->machine);
}

static void lay_out(const exint_context *context, const exint_attention *a, attention_job *job) {
    assert(a->rows > 0 && a->depth > 0 && a->keys > 0 && a->width > 0);
    *job = (attention_job){.a = a, .along = exint_along_kernels_for(context->isa)};
    plan_product(context, a->rows, a->depth, a->keys, &job->scoring);
    plan_product(context, a->rows, a->keys, a->width, &job->weighing);
    const exint_panels *keys = &job->scoring.panels, *values = &job->weighing.panels;

    /* Softmax needs whole rows, so only the rows are cut. */
    exint_workload work = {
        .matrices = 1, .least_blocks = 1, .most_blocks = exint_divide_up(a->rows, BLOCK_ROWS), .panels = 1};
    for (int axis = 0; axis < a->batch_rank; axis++) work.matrices *= a->batch[axis];
    work.cycles =
        (double)work.matrices * (exint_gemm_cycles(keys, a->rows, false) + exint_gemm_cycles(values, a->rows, false));
    job->partition = exint_partition_work(context->threads, &work);

    job->scores_pitch = exint_round_up(a->keys, keys->kernel->lanes) * sizeof(float);
    exint_reserve(&job->thread_bytes, keys->matrix_bytes);
    job->values_at = exint_reserve(&job->thread_bytes, values->matrix_bytes);
    job->scores_at = exint_reserve(&job->thread_bytes, BLOCK_ROWS * job->scores_pitch);
    job->gemm_at = exint_reserve(&job->thread_bytes, exint_max(job->scoring.thread_bytes, job->weighing.thread_bytes));
}

size_t exint_attention_scratch_bytes(const exint_context *context, const exint_attention *attention) {
    attention_job job;
    lay_out(context, attention, &job);
    return exint_checked_mul(job.thread_bytes, context->threads);
}

typedef struct {
    char *data;
    ptrdiff_t row_stride, column_stride; /* in bytes */
} matrix;

/* Each operand's matrix at that place in the batch. */
static void find_matrices(const attention_job *job, size_t index, matrix m[EXINT_ATTENTION_OPERANDS]) {
    const exint_attention *a = job->a;
    ptrdiff_t offsets[EXINT_ATTENTION_OPERANDS] = {0};
    for (int axis = a->batch_rank - 1; index > 0; index /= a->batch[axis--]) {
        ptrdiff_t at = (ptrdiff_t)(index % a->batch[axis]);
        for (int i = 0; i < EXINT_ATTENTION_OPERANDS; i++) offsets[i] += at * a->strides[i][axis];
    }
    for (int i = 0; i < EXINT_ATTENTION_OPERANDS; i++) {
        ptrdiff_t size = i == EXINT_CONDITION ? 1 : sizeof(float);
        m[i] = (matrix){.data = job->data[i] ? (char *)job->data[i] + offsets[i] * size : NULL,
                        .row_stride = a->strides[i][a->batch_rank] * size,
                        .column_stride = a->strides[i][a->batch_rank + 1] * size};
    }
}

static void *row_of(matrix m, size_t row) { return m.data ? m.data + (ptrdiff_t)row * m.row_stride : NULL; }

/* Gives the panels of a right operand: the operand itself if it is one already. */
static const char *pack(const exint_panels *p, matrix m, char *panels) {
    if (p->count == 1 && p->columns % p->kernel->lanes == 0 && m.column_stride == sizeof(float) &&
        m.row_stride == (ptrdiff_t)(p->columns * sizeof(float)) && (uintptr_t)m.data % EXINT_CACHE_LINE == 0)
        return m.data;
    exint_panel_source whole = {.columns = p->columns,
                                .depth = p->segment_depth,
                                .data = m.data,
                                .column_stride = m.column_stride,
                                .depth_stride = m.row_stride};
    exint_pack_panels(p, &whole, panels);
    return panels;
}

static void multiply(const exint_left_matrix *left, const char *panels, const exint_float_matrix *result,
                     char *scratch) {
    exint_gemm_job job = {.gemm = left->gemm,
                          .source = exint_source_of_matrix(left),
                          .packed = panels,
                          .epilogue = exint_epilogue_of_matrix(result)};
    exint_gemm_run_task(&job, &(exint_task){.end_panel = left->gemm->panels.count}, scratch);
}

static void attend_task(const void *argument, size_t index, size_t thread) {
    const attention_job *job = argument;
    const exint_attention *a = job->a;
    char *scratch = job->scratch + thread * job->thread_bytes;
    exint_task task = exint_task_at(&job->partition, index, thread);
    matrix m[EXINT_ATTENTION_OPERANDS];
    find_matrices(job, task.matrix, m);
    const char *keys = pack(&job->scoring.panels, m[EXINT_KEYS], scratch);
    const char *values = pack(&job->weighing.panels, m[EXINT_VALUES], scratch + job->values_at);

    size_t pitch = job->scores_pitch / sizeof(float);
    exint_float_matrix scores = {
        .data = (float *)(scratch + job->scores_at), .pitch = job->scores_pitch, .is_padded = true};
    exint_float_matrix result = {.pitch = (size_t)m[EXINT_ATTENDED].row_stride};
    exint_left_matrix queries = {.gemm = &job->scoring, .pitch = m[EXINT_QUERIES].row_stride};
    exint_left_matrix weights = {.gemm = &job->weighing, .data = scores.data, .pitch = (ptrdiff_t)scores.pitch};
    exint_scoring scoring = a->scoring;

    exint_interval share = exint_cut_part(a->rows, 1, job->partition.blocks, task.block);
    for (size_t first = share.first, end = first + share.count; first < end; first += BLOCK_ROWS) {
        size_t rows = queries.rows = weights.rows = exint_min(BLOCK_ROWS, end - first);
        queries.data = row_of(m[EXINT_QUERIES], first);
        result.data = row_of(m[EXINT_ATTENDED], first);
        multiply(&queries, keys, &scores, scratch + job->gemm_at);
        scoring.mask = row_of(m[EXINT_MASK], first);
        scoring.condition = row_of(m[EXINT_CONDITION], first);
        job->along->score(&scoring, rows, a->keys, pitch, scores.data, m[EXINT_MASK].row_stride,
                          m[EXINT_CONDITION].row_stride);
        job->along->softmax(rows, a->keys, pitch, scores.data, scores.data);
        multiply(&weights, values, &result, scratch + job->gemm_at);
    }
}

void exint_attend(const exint_context *context, const exint_attention *attention,
                  void *const data[EXINT_ATTENTION_OPERANDS], void *scratch) {
    attention_job job;
    lay_out(context, attention, &job);
    job.data = data;
    job.scratch = scratch;
    exint_pool_run(context->pool, attend_task, &job, exint_partition_tasks(&job.partition));
}
