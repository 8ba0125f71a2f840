#include "ops/projection.h"

#include "base/lock.h"
#include "kernels/recurrent.h"
#include "ops/functions.h"
#include "ops/gemm/blocking.h"
#include "ops/gemm/matrix.h"
#include "ops/gemm/planes.h"

#include <string.h>

static exint_status pack(exint_filter *filter, const exint_panels *panels, const char **packed, exint_error *error) {
    exint_status status = EXINT_OK;
    exint_lock(&filter->lock);
    filter->packed[EXINT_PANELS_OF_PROJECTION].users = 1; /* for good, so that it is never trimmed */
    void **kept = &filter->packed[EXINT_PANELS_OF_PROJECTION].data;
    if (!*kept) {
        status = exint_allocate(&filter->context->heap, 1, panels->matrix_bytes, (void *)kept, error);
        for (size_t i = 0; status == EXINT_OK && i < panels->count; i++) exint_pack_filter(filter, panels, 0, i, *kept);
    }
    *packed = *kept;
    exint_unlock(&filter->lock);
    return status;
}

exint_status exint_plan_projection(exint_filter *filter, size_t rows, size_t threads, exint_projection *projection,
                                   exint_error *error) {
    const exint_context *context = filter->context;
    const bool has_codes = filter->weights.type != EXINT_FLOAT32;
    if (has_codes && exint_needs_planes(filter, EXINT_UINT8))
        return exint_fail(error, EXINT_UNSUPPORTED, "a sum of %zu of its weights might not fit 32 bits",
                          filter->weights.inputs);
    exint_projection *p = projection;
    *p = (exint_projection){.filter = filter, .gemm = {.panels = exint_lay_out_filter(filter, 1), .rows = rows}};
    exint_gemm *g = &p->gemm;
    g->block_depth = exint_block_depth(&context->machine, &g->panels, rows);
    exint_workload work = exint_gemm_workload(g, exint_block_rows(&context->machine, g, false));
    work.cycles = exint_cycles_with_fetching(context, work.cycles, (double)g->panels.matrix_bytes, 0);
    g->partition = exint_partition_work(threads, &work);
    exint_plan_matrix_source(g, false);
    exint_complete_gemm(g, &context->machine);

    size_t channels = filter->weights.outputs;
    exint_reserve(&p->scratch_bytes, has_codes ? exint_packed_epilogue_bytes(channels) : 0);
    p->scales_at = exint_reserve(&p->scratch_bytes, has_codes ? channels * sizeof(float) : 0);
    p->gemm_at =
        exint_reserve(&p->scratch_bytes, exint_checked_mul(threads > 1 ? context->threads : 1, g->thread_bytes));
    return pack(filter, &g->panels, &p->packed, error);
}

typedef struct {
    const exint_projection *projection;
    const exint_projection_io *io;
    exint_gemm_job gemm;
} projection_job;

/* Whether the product is one for the microkernels of kernels/recurrent.h. */
static bool has_few_rows(const exint_gemm *g) {
    enum { MOST_ROWS = 4 * EXINT_FEW_ROWS }; /* with more, the usual loop has time to fetch the weights ahead */
    const exint_panels *p = &g->panels;
    if (p->type == EXINT_FLOAT32) return g->rows <= MOST_ROWS && g->partition.blocks == 1;
    return g->rows == 1 && p->kernel->centring == EXINT_LESS_ZERO_POINT && p->kernel->kr_bytes == 4 &&
           p->kernel->nr == exint_gemm_f32_kernels_for(p->isa)->nr && p->segment_depth % 4 == 0 && !p->has_ones;
}

/* EXINT_PANELS_A_ROW whole ones. */
static void multiply_panels(const projection_job *job, size_t first_panel) {
    const exint_panels *p = &job->projection->gemm.panels;
    const exint_recurrent_kernels *kernels = exint_recurrent_kernels_for(p->isa);
    const exint_projected_rows *row = &job->io->rows;
    const void *panels = job->projection->packed + first_panel * p->panel_bytes;
    const size_t nr = p->kernel->nr;
    assert(p->panel_bytes == nr * p->segment_depth && nr <= EXINT_WIDEST);
    if (p->type == EXINT_FLOAT32) {
        const size_t rows = job->projection->gemm.rows, parts = exint_divide_up(rows, EXINT_FEW_ROWS);
        const size_t depth = p->segment_depth / sizeof(float), pitch = job->io->sums_pitch;
        for (size_t i = 0; i < parts; i++) {
            exint_interval part = exint_cut_part(rows, 1, parts, i);
            kernels->multiply_rows(part.count, depth, (const float *)row->data + part.first * depth, panels,
                                   job->io->sums + part.first * pitch + first_panel * nr, pitch);
        }
        return;
    }
    int32_t sums[EXINT_PANELS_A_ROW * EXINT_WIDEST];
    kernels->multiply_codes(p->segment_depth, row->data, row->zero, panels, sums);
    for (size_t i = 0; i < EXINT_PANELS_A_ROW; i++) {
        exint_gemm_tile tile = {
            .rows = 1, .first_column = (first_panel + i) * nr, .columns = nr, .sums = sums + i * nr};
        job->gemm.epilogue.apply(job->gemm.epilogue.self, &tile);
    }
}

/* Takes the rows through as many of a task's panels as it can, and leaves the task with the rest. */
static void multiply_few_rows(const projection_job *job, exint_task *task) {
    const exint_panels *p = &job->projection->gemm.panels;
    const size_t groups =
        (exint_min(task->end_panel, p->columns / p->kernel->nr) - task->first_panel) / EXINT_PANELS_A_ROW;
    for (size_t i = 0; i < groups; i++)
        multiply_panels(job, task->first_panel + (job->io->goes_backward ? groups - 1 - i : i) * EXINT_PANELS_A_ROW);
    task->first_panel += groups * EXINT_PANELS_A_ROW;
}

static void run_task(const void *argument, size_t index, size_t thread) {
    const projection_job *job = argument;
    const exint_gemm *g = &job->projection->gemm;
    exint_task task = exint_task_at(&g->partition, index, thread);
    char *scratch = (char *)job->io->scratch + job->projection->gemm_at + thread * g->thread_bytes;
    if (has_few_rows(g)) multiply_few_rows(job, &task);
    if (task.first_panel < task.end_panel) exint_gemm_run_task(&job->gemm, &task, scratch);
}

static void multiply(const exint_projection *p, const exint_projection_io *io, exint_gemm_epilogue epilogue) {
    const exint_gemm *g = &p->gemm;
    const exint_left_matrix left = {
        .gemm = g, .data = io->rows.data, .rows = g->rows, .pitch = (ptrdiff_t)g->panels.segment_depth};
    projection_job job = {.projection = p,
                          .io = io,
                          .gemm = {.gemm = g,
                                   .source = exint_source_of_matrix(&left),
                                   .packed = p->packed,
                                   .epilogue = epilogue,
                                   .prefetches = g->rows > 1}};
    job.gemm.source.zero = io->rows.zero;
    size_t tasks = exint_partition_tasks(&g->partition);
    exint_run_tasks(g->partition.threads > 1 && tasks > 1 ? p->filter->context->pool : NULL, run_task, &job, tasks);
}

/* One row, on one thread, with no panel left over. Its epilogue is only a product, and tables for the general one would
 * take half as long as the row does. */
static bool project_row_of_codes(const exint_projection *p, const exint_projection_io *io, float *scales) {
    const exint_context *context = p->filter->context;
    const exint_panels *panels = &p->gemm.panels;
    const size_t width = EXINT_PANELS_A_ROW * panels->kernel->nr, columns = panels->columns;
    if (!has_few_rows(&p->gemm) || exint_partition_tasks(&p->gemm.partition) > 1 || columns % width != 0) return false;
    for (size_t i = 0; i < columns; i += width) {
        size_t first = io->goes_backward ? columns - width - i : i;
        exint_recurrent_kernels_for(panels->isa)
            ->multiply_codes(panels->segment_depth, io->rows.data, io->rows.zero,
                             (const void *)(p->packed + first / panels->kernel->nr * panels->panel_bytes),
                             (void *)(io->sums + first));
    }
    for (size_t c = io->weight_scale_count; c < columns; c++) scales[c] = scales[0];
    exint_cast_row_for(context, EXINT_INT32, EXINT_FLOAT32)(columns, io->sums, (const void *[]){io->sums}, NULL);
    exint_function_row(context, EXINT_FN_MUL, EXINT_FLOAT32)(columns, io->sums, (const void *[]){io->sums, scales},
                                                             NULL);
    return true;
}

static void project_codes(const exint_projection *p, const exint_projection_io *io) {
    float *scales = (float *)((char *)io->scratch + p->scales_at);
    for (size_t c = 0; c < io->weight_scale_count; c++) scales[c] = io->rows.scale * io->weight_scales[c];
    if (project_row_of_codes(p, io, scales)) return;
    exint_epilogue epilogue = exint_plain_epilogue(EXINT_FLOAT32);
    epilogue.input_zero = io->rows.zero;
    epilogue.scale = scales[0];
    epilogue.scales = io->weight_scale_count > 1 ? scales : NULL;
    exint_packed_epilogue packed = {.tables = io->scratch};
    memset(packed.tables, 0, exint_packed_epilogue_bytes(p->filter->weights.outputs));
    exint_pack_epilogue(&packed, p->filter, exint_sums_of_panels(&p->gemm.panels), EXINT_UINT8, &epilogue);
    const exint_result result = {
        .epilogue = &packed, .data = (char *)io->sums, .pitch = io->sums_pitch * sizeof(float)};
    multiply(p, io, exint_epilogue_of_result(&result));
}

void exint_project(const exint_projection *projection, const exint_projection_io *io) {
    const exint_float_matrix sums = {.data = io->sums, .pitch = io->sums_pitch * sizeof(float)};
    if (projection->gemm.panels.type == EXINT_FLOAT32)
        multiply(projection, io, exint_epilogue_of_matrix(&sums));
    else
        project_codes(projection, io);
}
