/* The right side of each product is surveyed and packed as weights are, but on every run. Floats that only a row or
 * two will meet, and small matrices of them, are read where they lie. */
#include "ops/product.h"

#include "kernels/row_product.h"
#include "ops/gemm/blocking.h"
#include "ops/gemm/glance.h"
#include "ops/gemm/matrix.h"
#include "ops/gemm/planes.h"
#include "ops/ranges.h"

/* What one product at a time needs. With products enough for all threads, each thread has a workspace of its own; else
 * they share one, and work on each product together. */
typedef struct {
    exint_filter *filter;
    exint_packed_epilogue epilogue, plane_epilogue;
} workspace;

struct exint_product {
    exint_context *context;
    exint_product_problem problem;
    exint_gemm gemm;
    exint_planes planes;                        /* with a count of 0 unless the sums might not fit 32 bits */
    size_t planes_at, gemm_at, workspace_bytes; /* in a workspace's scratch, which begins with the panels */
    size_t workspace_count;
    workspace workspaces[];
};

static bool has_signed_rows(const exint_product *product) {
    return product->problem.a_type == EXINT_INT8 && product->planes.count == 0;
}

static exint_status create_workspace(exint_product *product, workspace *w, exint_error *error) {
    size_t bytes = exint_packed_epilogue_bytes(product->problem.b.outputs);
    EXINT_TRY(exint_filter_create_empty(product->context, &product->problem.b, &w->filter, error));
    bool has_planes = exint_needs_planes(w->filter, product->problem.a_type);
    EXINT_TRY(exint_allocate_zeroed(&product->context->heap, has_planes ? 2 : 1, bytes, &w->epilogue.tables, error));
    w->plane_epilogue.tables = (char *)w->epilogue.tables + bytes;
    return EXINT_OK;
}

static exint_status plan_product(exint_product *product, exint_error *error) {
    const exint_product_problem *p = &product->problem;
    const exint_machine *machine = &product->context->machine;
    for (size_t i = 0; i < product->workspace_count; i++)
        EXINT_TRY(create_workspace(product, &product->workspaces[i], error));
    const exint_filter *worst_case = product->workspaces[0].filter;
    if (exint_needs_planes(worst_case, p->a_type)) {
        product->planes = (exint_planes){.input_type = p->a_type,
                                         .input_rows = p->rows,
                                         .input_columns = p->b.inputs,
                                         .input_pitch = p->a_pitch,
                                         .rows = p->rows,
                                         .columns = p->b.outputs};
        EXINT_TRY(exint_lay_out_planes(worst_case, &product->planes, error));
    }

    exint_gemm *g = &product->gemm;
    size_t threads = product->workspace_count == 1 ? product->context->threads : 1;
    *g = (exint_gemm){.panels = exint_lay_out_filter(worst_case, 1), .rows = p->rows};
    g->block_depth = exint_block_depth(machine, &g->panels, p->rows);
    exint_workload work = exint_gemm_workload(g, exint_block_rows(machine, g, false));
    work.cycles = exint_cycles_with_fetching(product->context, work.cycles, (double)g->panels.matrix_bytes, 0);
    g->partition = exint_partition_work(threads, &work);
    exint_plan_matrix_source(g, has_signed_rows(product));
    exint_complete_gemm(g, machine);

    exint_reserve(&product->workspace_bytes, g->panels.matrix_bytes);
    product->planes_at = exint_reserve(&product->workspace_bytes, product->planes.scratch_bytes);
    product->gemm_at = exint_reserve(&product->workspace_bytes, exint_checked_mul(threads, g->thread_bytes));
    return EXINT_OK;
}

exint_status exint_product_create(exint_context *context, const exint_product_problem *problem, exint_product **product,
                                  exint_error *error) {
    assert(problem->b.groups == 1 && problem->b.height == 1 && problem->b.width == 1);
    size_t count = problem->is_by_hand || problem->count >= context->threads ? context->threads : 1;
    exint_product *made;
    EXINT_TRY(exint_allocate_zeroed(&context->heap, 1, sizeof *made + count * sizeof(workspace), (void *)&made, error));
    made->context = context;
    made->problem = *problem;
    made->workspace_count = count;
    exint_status status = problem->rows > 0 ? plan_product(made, error) : EXINT_OK;
    if (status == EXINT_OK)
        *product = made;
    else
        exint_product_destroy(made);
    return status;
}

void exint_product_destroy(exint_product *product) {
    if (!product) return;
    for (size_t i = 0; i < product->workspace_count; i++) {
        exint_filter_destroy(product->workspaces[i].filter);
        exint_free(&product->context->heap, product->workspaces[i].epilogue.tables);
    }
    exint_free(&product->context->heap, product);
}

size_t exint_product_scratch_bytes(const exint_product *product) {
    return exint_checked_mul(product->workspace_count, product->workspace_bytes);
}

/* One product of the batch, under way. */
typedef struct {
    const exint_product *product;
    workspace *workspace;
    char *scratch;
    exint_pool *pool; /* NULL if the thread has the product to itself */
} one_product;

static void pack_panel(const void *argument, size_t panel, size_t thread) {
    (void)thread;
    const one_product *one = argument;
    exint_pack_filter(one->workspace->filter, &one->product->gemm.panels, 0, panel, one->scratch);
}

/* `pitch` is in bytes. */
static void multiply(const one_product *one, const void *rows, size_t pitch, const exint_result *result) {
    const exint_gemm *g = &one->product->gemm;
    exint_left_matrix left = {.gemm = g,
                              .data = rows,
                              .rows = g->rows,
                              .pitch = (ptrdiff_t)pitch,
                              .is_signed = has_signed_rows(one->product)};
    exint_gemm_job job = {.gemm = g,
                          .source = exint_source_of_matrix(&left),
                          .packed = one->scratch,
                          .epilogue = exint_epilogue_of_result(result),
                          .prefetches = exint_partition_tasks(&g->partition) > 1};
    job.source.zero = result->epilogue->zero;
    job.source.splits = one->product->problem.splits;
    exint_gemm_run(one->pool, &job, one->scratch + one->product->gemm_at, g->thread_bytes);
}

static void multiply_by_planes(const one_product *one, const void *rows, int32_t zero, const exint_result *result) {
    const exint_planes *planes = &one->product->planes;
    exint_packed_epilogue *packed = &one->workspace->plane_epilogue;
    char *scratch = one->scratch + one->product->planes_at;
    exint_cut_planes(one->pool, planes, rows, scratch);
    for (size_t i = 0; i < planes->count; i++) {
        exint_epilogue epilogue = exint_plane_epilogue(planes, i, zero);
        exint_pack_epilogue(packed, one->workspace->filter, exint_sums_of_panels(&one->product->gemm.panels),
                            EXINT_UINT8, &epilogue);
        exint_result sums = {.epilogue = packed,
                             .data = (char *)exint_plane_sums(planes, scratch, i),
                             .pitch = planes->columns * sizeof(int32_t)};
        multiply(one, exint_plane_codes(planes, scratch, i), planes->input_columns, &sums);
    }
    exint_add_planes(one->pool, planes, scratch, result);
}

static one_product of_thread(exint_product *product, const exint_product_io *io, size_t thread) {
    return (one_product){.product = product,
                         .workspace = &product->workspaces[thread],
                         .scratch = (char *)io->scratch + thread * product->workspace_bytes,
                         .pool = product->gemm.partition.threads > 1 ? product->context->pool : NULL};
}

void exint_product_take_right(exint_product *product, const exint_product_io *io, size_t index, size_t thread) {
    const exint_product_problem *p = &product->problem;
    one_product one = of_thread(product, io, thread);
    workspace *w = one.workspace;
    exint_filter_glance(w->filter, (const char *)io->b + io->offsets[index].b * (ptrdiff_t)exint_type_size(p->b.type),
                        io->b_zeros, p->b.zero_count);
    exint_run_tasks(one.pool, pack_panel, &one, product->gemm.panels.count);
    exint_sums_kind sums =
        product->planes.count ? (exint_sums_kind){.are_floats = true} : exint_sums_of_panels(&product->gemm.panels);
    exint_pack_epilogue(&w->epilogue, w->filter, sums, p->a_type, io->epilogue);
}

void exint_product_multiply(exint_product *product, const exint_product_io *io, size_t thread, const void *a, void *c) {
    const exint_product_problem *p = &product->problem;
    one_product one = of_thread(product, io, thread);
    exint_result result = {.epilogue = &one.workspace->epilogue,
                           .data = c,
                           .pitch = p->c_pitch * exint_type_size(io->epilogue->output_type),
                           .row_scales = io->row_scales};
    if (product->planes.count)
        multiply_by_planes(&one, a, io->epilogue->input_zero, &result);
    else
        multiply(&one, a, p->a_pitch * exint_type_size(p->a_type), &result);
}

static bool can_read_in_place(const exint_weights *b) {
    return b->type == EXINT_FLOAT32 && !b->half && (b->output_stride == 1 || b->outputs == 1) && b->inputs > 0;
}

enum { FEW_ROWS = 2, MOST_SMALL_ROWS = 16 };

/* Packing pays sooner where the columns take several passes. */
static bool is_small(const exint_product *product) {
    enum { FEW_ELEMENTS = 128 };
    const exint_product_problem *p = &product->problem;
    if (!can_read_in_place(&p->b) || p->rows > MOST_SMALL_ROWS || p->b.outputs > EXINT_NARROW) return false;
    return p->b.outputs <= exint_row_product_kernels_for(product->context->isa)->lanes ||
           p->rows * p->b.inputs <= FEW_ELEMENTS;
}

static bool is_worth_packing(const exint_product_problem *p) { return p->rows > FEW_ROWS || !can_read_in_place(&p->b); }

typedef struct {
    const exint_product *product;
    const float *a, *b;
    const exint_result *result;
    size_t width; /* of a task's columns */
} unpacked_job;

enum { MOST_UNPACKED_COLUMNS = 1024 };

static void multiply_columns(const void *argument, size_t task, size_t thread) {
    (void)thread;
    const unpacked_job *job = argument;
    const exint_product_problem *p = &job->product->problem;
    _Alignas(EXINT_CACHE_LINE) float sums[MOST_UNPACKED_COLUMNS];
    exint_gemm_tile tile = {.rows = 1, .first_column = task * job->width, .sums = sums};
    tile.columns = exint_min(job->width, p->b.outputs - tile.first_column);
    for (; tile.first_row < p->rows; tile.first_row++) {
        exint_row_product_kernels_for(job->product->context->isa)
            ->multiply(p->b.inputs, tile.columns, job->a + tile.first_row * p->a_pitch, job->b + tile.first_column,
                       p->b.input_stride, sums);
        exint_apply_epilogue(job->result, &tile);
    }
}

static void multiply_unpacked(exint_product *product, const exint_product_io *io, size_t index, size_t thread) {
    const exint_product_offsets at = io->offsets[index];
    const one_product one = of_thread(product, io, thread);
    exint_pack_epilogue(&one.workspace->epilogue, one.workspace->filter, (exint_sums_kind){.are_floats = true},
                        EXINT_FLOAT32, io->epilogue);
    const size_t size = exint_type_size(io->epilogue->output_type);
    const exint_result result = {.epilogue = &one.workspace->epilogue,
                                 .data = (char *)io->c + at.c * (ptrdiff_t)size,
                                 .pitch = product->problem.c_pitch * size,
                                 .row_scales = io->row_scales};
    size_t columns = product->problem.b.outputs;
    size_t share = exint_round_up(exint_divide_up(columns, product->gemm.partition.threads), EXINT_WIDEST);
    unpacked_job job = {product, (const float *)io->a + at.a, (const float *)io->b + at.b, &result,
                        exint_min(share, MOST_UNPACKED_COLUMNS)};
    exint_run_tasks(one.pool, multiply_columns, &job, exint_divide_up(columns, job.width));
}

typedef struct {
    exint_product *product;
    const exint_product_io *io;
} batch_job;

static void run_product(const void *argument, size_t index, size_t thread) {
    const batch_job *job = argument;
    const exint_product_problem *p = &job->product->problem;
    exint_product_io io = *job->io;
    exint_product_offsets at = io.offsets[index];
    if (io.row_scales) io.row_scales += index * p->rows;
    if (!is_worth_packing(p)) {
        multiply_unpacked(job->product, &io, index, thread);
        return;
    }
    exint_product_take_right(job->product, &io, index, thread);
    exint_product_multiply(job->product, &io, thread, (const char *)io.a + at.a * (ptrdiff_t)exint_type_size(p->a_type),
                           (char *)io.c + at.c * (ptrdiff_t)exint_type_size(io.epilogue->output_type));
}

static void run_small_products(const void *argument, size_t first, size_t count) {
    const batch_job *job = argument;
    const exint_product_problem *p = &job->product->problem;
    const exint_product_io *io = job->io;
    const exint_row_product_kernels *kernels = exint_row_product_kernels_for(job->product->context->isa);
    const size_t size = exint_type_size(io->epilogue->output_type);
    _Alignas(EXINT_CACHE_LINE) float sums[MOST_SMALL_ROWS][EXINT_NARROW];
    const exint_gemm_tile tile = {.rows = p->rows, .columns = p->b.outputs, .sums = sums, .pitch = sizeof *sums};
    exint_result result = {.epilogue = &job->product->workspaces->epilogue, .pitch = p->c_pitch * size};
    for (size_t i = first; i < first + count; i++) {
        const exint_product_offsets at = io->offsets[i];
        kernels->multiply_narrow(p->rows, p->b.inputs, p->b.outputs, (const float *)io->a + at.a, p->a_pitch,
                                 (const float *)io->b + at.b, p->b.input_stride, sums);
        result.data = (char *)io->c + at.c * (ptrdiff_t)size;
        result.row_scales = io->row_scales ? io->row_scales + i * p->rows : NULL;
        exint_apply_epilogue(&result, &tile);
    }
}

/* The epilogue of floats does not depend on the right side, so all the products share one. */
static void multiply_small(exint_product *product, const exint_product_io *io) {
    const exint_product_problem *p = &product->problem;
    workspace *w = product->workspaces;
    exint_pack_epilogue(&w->epilogue, w->filter, (exint_sums_kind){.are_floats = true}, EXINT_FLOAT32, io->epilogue);
    exint_for_ranges(product->context, run_small_products, &(batch_job){.product = product, .io = io}, p->count,
                     (p->rows + EXINT_NARROW) * (p->b.inputs + EXINT_NARROW) * sizeof(float));
}

void exint_product_run(exint_product *product, const exint_product_io *io) {
    assert(!io->epilogue->has_residual);
    if (product->problem.rows == 0) return;
    if (is_small(product)) {
        multiply_small(product, io);
        return;
    }
    exint_run_tasks(product->workspace_count > 1 ? product->context->pool : NULL, run_product,
                    &(batch_job){.product = product, .io = io}, product->problem.count);
}
