#include "ops/blocked.h"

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

/* Several rows of floats share the work of making a panel of floats, which the usual microkernel then takes. */
static bool expands(const exint_blocked *blocked, const exint_blocked_io *io) {
    return !io->is_quantized && (io->rows > 1 || blocked->form.groups);
}

/* The loops see panels of floats, but at the distance of the packed ones. Threads share those out before the rows, and
 * a block has all the rows whose sums take a quarter of the cache, so that each panel is fetched and expanded once. */
size_t exint_plan_blocked(const exint_context *context, exint_blocked *blocked, const exint_blocked_io *io) {
    if (io->rows == 0) return 0;
    exint_panels floats = {.isa = context->isa,
                           .type = EXINT_FLOAT32,
                           .columns = blocked->columns,
                           .segments = 1,
                           .segment_depth = blocked->form.depth * sizeof(float)};
    exint_gemm *g = &blocked->gemm;
    *g = (exint_gemm){.panels = exint_lay_out_panels(floats), .rows = io->rows};
    size_t expanded_bytes = g->panels.panel_bytes, width = blocked->kernels->width;
    assert(width == g->panels.kernel->nr);
    g->panels.panel_bytes = blocked->panel_bytes;
    g->block_depth = g->panels.depth;
    exint_workload work = exint_gemm_workload(g, context->machine.l2_bytes / 4 / (width * sizeof(float)) + 1);
    work.rows_cost = 0;
    g->partition = exint_partition_work(context->threads, &work);
    exint_plan_matrix_source(g, false);
    g->source_bytes = expands(blocked, io) ? expanded_bytes : 0;
    exint_complete_gemm(g, &context->machine);
    return exint_checked_mul(g->thread_bytes, context->threads);
}

/* The three microkernels. Each writes the whole width of a panel, and the first two write dense rows. */

static void multiply_bytes(const void *format, const exint_gemm_args *args) {
    const exint_blocked *b = format;
    b->kernels->multiply_bytes(&b->form, args->panel, args->rows.count, args->rows.starts[0], args->out.data);
}

static void multiply_one_row(const void *format, const exint_gemm_args *args) {
    const exint_blocked *b = format;
    b->kernels->multiply_floats(&b->form, args->panel, (const float *)args->rows.starts[0], args->out.data);
}

static void multiply_expanded(const void *format, const exint_gemm_args *args) {
    const exint_blocked *b = format;
    float *panel = (float *)args->prepared;
    b->kernels->expand(&b->form, args->panel, panel);
    b->gemm.panels.kernel->multiply(
        &(exint_gemm_args){.rows = args->rows, .panel = panel, .columns = b->kernels->width, .out = args->out});
}

void exint_multiply_blocked(const exint_context *context, const exint_blocked *blocked, const exint_blocked_io *io) {
    const exint_gemm *g = &blocked->gemm;
    if (io->rows == 0) return;
    assert(io->rows == g->rows);
    size_t pitch = io->is_quantized ? exint_quantized_row_bytes(&blocked->form) : io->pitch * sizeof(float);
    exint_left_matrix x = {.gemm = g, .data = io->x, .rows = io->rows, .pitch = (ptrdiff_t)pitch};

    /* One row's panels are over so soon that its bias is better added in one go. */
    const float *last_bias = io->rows == 1 ? io->bias : NULL;
    exint_float_matrix y = {.data = io->y,
                            .pitch = blocked->columns * sizeof(float),
                            .bias = last_bias ? NULL : io->bias,
                            .isa = context->isa};
    exint_gemm_job job = {.gemm = g,
                          .source = exint_source_of_matrix(&x),
                          .packed = blocked->packed,
                          .epilogue = exint_epilogue_of_matrix(&y),
                          .multiply = io->is_quantized ? multiply_bytes : multiply_one_row,
                          .format = blocked};
    if (expands(blocked, io)) job.multiply = multiply_expanded;
    bool follows_pitch = io->rows == 1 || expands(blocked, io);
    if (!follows_pitch || blocked->columns % blocked->kernels->width != 0) job.epilogue.direct.data = NULL;
    exint_gemm_run(context->pool, &job, io->scratch, g->thread_bytes);
    if (last_bias)
        exint_elementwise_kernels_for(context->isa)
            ->rows[EXINT_FN_ADD](blocked->columns, io->y, (const void *[]){io->y, last_bias}, NULL);
}
