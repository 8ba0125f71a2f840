#include "ops/blocked.h"

#include "base/tasks.h"
#include "kernels/elementwise.h"
#include "ops/gemm/blocking.h"
#include "ops/gemm/matrix.h"
#include "ops/ranges.h"

typedef struct {
    const exint_blocked *blocked;
    const float *x;
    size_t pitch;
    uint8_t *quantized;
} quantizing;

static void quantize_rows(const void *job, size_t first, size_t count) {
    const quantizing *q = job;
    const exint_panel_form *form = &q->blocked->form;
    for (size_t r = first; r < first + count; r++)
        q->blocked->kernels->quantize(form, q->x + r * q->pitch, q->quantized + r * exint_quantized_row_bytes(form));
}

void exint_quantize_blocks(const exint_context *context, const exint_blocked *blocked, size_t rows, const float *x,
                           size_t pitch, uint8_t *quantized) {
    exint_for_ranges(context, quantize_rows,
                     &(quantizing){.blocked = blocked, .x = x, .pitch = pitch, .quantized = quantized}, rows,
                     2 * blocked->form.depth * sizeof *x);
}

static bool is_one_row(const exint_blocked *blocked, const exint_blocked_io *io) {
    return io->rows == 1 && !blocked->form.groups;
}

/* The loops see panels of floats, but at the distance of the packed ones. Threads share those out before the rows.
 * Several rows of floats share the work of making a panel of floats, so a block has all the rows whose sums take a
 * quarter of the cache. A block of quantized rows itself stays in the cache. */
size_t exint_plan_blocked(const exint_context *context, exint_blocked *blocked, const exint_blocked_io *io) {
    if (io->rows == 0 || is_one_row(blocked, io)) return 0;
    exint_panels floats = {.isa = context->isa,
                           .type = EXINT_FLOAT32,
                           .columns = blocked->columns,
                           .segments = 1,
                           .segment_depth = blocked->form.depth * sizeof(float)};
    exint_gemm *g = &blocked->gemm;
    *g = (exint_gemm){.panels = exint_lay_out_panels(floats), .rows = io->rows};
    size_t expanded_bytes = g->panels.panel_bytes, width = blocked->kernels->width;
    assert(width == g->panels.kernel->nr);
    g->panels.panel_bytes = blocked->form.panel_bytes;
    g->block_depth = g->panels.depth;
    size_t row_bytes = io->is_quantized ? exint_quantized_row_bytes(&blocked->form) : width * sizeof(float);
    exint_workload work = exint_gemm_workload(g, context->machine.l2_bytes / 4 / row_bytes + 1);
    work.rows_cost = 0;
    g->partition = exint_partition_work(context->threads, &work);
    exint_plan_matrix_source(g, false);
    g->source_bytes = io->is_quantized ? 2 * blocked->form.panel_bytes : expanded_bytes;
    exint_complete_gemm(g, &context->machine);
    return exint_checked_mul(g->thread_bytes, context->threads);
}

typedef struct {
    const exint_blocked *blocked;
    const exint_blocked_io *io;
} product;

typedef struct {
    product of;
    exint_row_fn *add;
    size_t tasks;
} row_job;

static void multiply_row_part(const void *job, size_t task, size_t thread) {
    (void)thread;
    const row_job *j = job;
    const exint_blocked *b = j->of.blocked;
    exint_interval part = exint_cut_part(b->columns, b->kernels->width, j->tasks, task);
    const char *panels = b->packed + part.first / b->kernels->width * b->form.panel_bytes;
    float *y = j->of.io->y + part.first;
    (j->of.io->is_quantized ? b->kernels->multiply_byte_row
                            : b->kernels->multiply_float_row)(&b->form, panels, part.count, j->of.io->x, y);
    if (j->of.io->bias) j->add(part.count, y, (const void *[]){y, j->of.io->bias + part.first}, NULL);
}

/* Memory comes quickly only in long stretches, so a thread gets several tasks only if each is still long. */
static void multiply_row(const exint_context *context, const exint_blocked *blocked, const exint_blocked_io *io) {
    enum { BYTES_PER_CYCLE = 6, LONG_TASK_BYTES = 1 << 20 };
    size_t bytes = blocked->panels * blocked->form.panel_bytes;
    size_t most = context->threads * exint_max(bytes / LONG_TASK_BYTES / context->threads, 1);
    row_job job = {
        .of = {blocked, io},
        .add = exint_elementwise_kernels_for(context->isa)->rows[EXINT_FN_ADD],
        .tasks = exint_task_count(context->threads, (double)bytes / BYTES_PER_CYCLE, exint_min(most, blocked->panels))};
    exint_pool_run(context->pool, multiply_row_part, &job, job.tasks);
}

/* The two microkernels for several rows. */

static void multiply_bytes(const void *format, const exint_gemm_args *args) {
    const product *p = format;
    const exint_blocked *b = p->blocked;
    exint_panel_output out = {.rows = args->rows.count,
                              .columns = args->columns,
                              .y = args->out.data,
                              .pitch = args->out.pitch / sizeof(float),
                              .bias = p->io->bias ? p->io->bias + args->out.channel : NULL};
    b->kernels->multiply_bytes(&b->form, args->panel, args->rows.starts[0], &out, (void *)args->prepared);
}

/* It writes the whole width of a panel. */
static void multiply_expanded(const void *format, const exint_gemm_args *args) {
    const exint_blocked *b = ((const product *)format)->blocked;
    float *panel = (float *)args->prepared;
    b->kernels->expand(&b->form, args->panel, panel);
    b->gemm.panels.kernel->multiply(
        &(exint_gemm_args){.rows = args->rows, .panel = panel, .columns = b->kernels->width, .out = args->out});
}

static void multiply_rows(const exint_context *context, const exint_blocked *blocked, const exint_blocked_io *io) {
    const exint_gemm *g = &blocked->gemm;
    assert(io->rows == g->rows);
    size_t pitch = io->is_quantized ? exint_quantized_row_bytes(&blocked->form) : io->pitch * sizeof(float);
    exint_left_matrix x = {.gemm = g, .data = io->x, .rows = io->rows, .pitch = (ptrdiff_t)pitch};
    exint_float_matrix y = {
        .data = io->y, .pitch = blocked->columns * sizeof(float), .bias = io->bias, .isa = context->isa};
    exint_gemm_job job = {.gemm = g,
                          .source = exint_source_of_matrix(&x),
                          .packed = blocked->packed,
                          .epilogue = exint_epilogue_of_matrix(&y),
                          .multiply = io->is_quantized ? multiply_bytes : multiply_expanded,
                          .format = &(product){blocked, io}};
    if (io->is_quantized) /* that microkernel adds the bias, and stops at the last column */
        job.epilogue = (exint_gemm_epilogue){.direct = {.data = y.data, .pitch = y.pitch}, .is_padded = true};
    else if (blocked->columns % blocked->kernels->width != 0)
        job.epilogue.direct.data = NULL;
    exint_gemm_run(context->pool, &job, io->scratch, g->thread_bytes);
}

void exint_multiply_blocked(const exint_context *context, const exint_blocked *blocked, const exint_blocked_io *io) {
    if (is_one_row(blocked, io))
        multiply_row(context, blocked, io);
    else if (io->rows > 0)
        multiply_rows(context, blocked, io);
}
