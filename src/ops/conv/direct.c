/* Direct convolution: a matrix product whose rows are windows, read where they lie in the input or in a band of it. */
#include "ops/conv/band.h"
#include "ops/conv/method.h"
#include "ops/gemm/panels.h"

typedef struct {
    exint_window window;
    exint_panels panels;
    exint_grid grid;
    exint_tasks tasks; /* for each group */
    bool uses_band;
    exint_band band;
    exint_strides strides;
    size_t sums_pitch;
    size_t starts_at, band_at, prepared_at, sums_at; /* in a thread's scratch */
} direct_plan;

static const exint_gemm_kernel *kernel_for(const exint_filter *filter) {
    exint_isa isa = filter->context->isa;
    return filter->weights.type == EXINT_FLOAT32 ? exint_gemm_f32_kernels_for(isa) : exint_gemm_u8_kernels_for(isa);
}

static const char *obstacle(const exint_filter *filter, const exint_conv_problem *problem) {
    if (problem->choice.algorithm == EXINT_CONV_SPLIT && kernel_for(filter)->split_speed == 0)
        return "it is for integers on AVX2 or AVX-512 without VNNI";
    return NULL;
}

static double cost(const exint_filter *filter, const exint_conv_problem *problem) {
    exint_panels p = exint_lay_out_panels(filter, kernel_for(filter), filter->weights.width);
    double groups = (double)filter->weights.groups, columns = (double)exint_round_up(p.columns, p.kernel->lanes);
    double depth = (double)p.column_bytes / (double)exint_type_size(filter->weights.type);
    double per_column = depth / p.kernel->speed, per_row = 4;
    if (problem->choice.algorithm == EXINT_CONV_SPLIT) { /* quicker products, after a scan */
        per_column = depth / p.kernel->split_speed + 2 / (double)p.kernel->lanes;
        per_row += 30 + 1.5 * depth / (double)p.kernel->lanes;
    }
    double arithmetic = (double)exint_output_pixels(&problem->window) * groups * (per_row + columns * per_column);
    return exint_cost_with_fetching(filter, problem, arithmetic, groups * (double)p.group_bytes);
}

static bool is_pointwise(const exint_axis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && axis->pad == 0 && axis->input == axis->output;
}

static bool sees_padding(const exint_axis *axis) {
    return axis->pad > 0 || exint_axis_input(axis, axis->output - 1, axis->kernel - 1) >= (ptrdiff_t)axis->input;
}

/* Weights that stay in the cache are cheap to go through again, so blocks are small and stay in the first level.
 * Others come from afar once a block, so blocks are as large as fits beside a panel. */
static size_t block_pixels(const exint_conv *conv, const exint_panels *p) {
    size_t row_bytes = exint_max(p->column_bytes, 1) * (p->kernel->prepare ? 2 : 1), mr = p->kernel->mr;
    if (!p->kernel->prepare)
        row_bytes = exint_divide_up(row_bytes, conv->filter->taps > 1 ? 4 : 1); /* windows overlap */
    bool weights_stay = p->group_bytes <= EXINT_CACHE_BYTES;
    size_t pixels = (weights_stay ? 24 << 10 : EXINT_CACHE_BYTES / 2) / row_bytes;
    pixels = exint_max(exint_min(pixels, weights_stay ? 192 : 384),
                       (conv->filter->taps > 1 ? 24 : 8) * mr); /* bands overlap */
    return exint_round_up(exint_vary_block(conv, pixels), mr);
}

static void cut_into_tasks(const exint_conv *conv, direct_plan *plan) {
    enum { LEAST_TASK_CYCLES = 3000, TASKS_A_THREAD = 4 };
    const exint_weights *w = &conv->filter->weights;
    const exint_panels *p = &plan->panels;
    size_t pixels = exint_output_pixels(&plan->window);
    size_t threads =
        cost(conv->filter, &conv->problem) < 2 * LEAST_TASK_CYCLES || w->groups > conv->threads ? 1 : conv->threads;
    bool by_columns = threads > 1 && p->count >= threads && p->columns * conv->filter->taps > 2 * pixels;
    plan->grid = exint_cut_output(&plan->window, block_pixels(conv, p), p->kernel->mr, by_columns ? 1 : threads);
    size_t chunks = 1;
    if (by_columns) { /* small tasks even out the threads, but each fills its band and prepares its rows anew */
        size_t shares = p->kernel->prepare ? 1 : exint_divide_up(TASKS_A_THREAD, plan->grid.count);
        chunks = threads * exint_min(shares, p->count / threads);
    } else if (plan->grid.count < threads) {
        chunks = exint_min(exint_divide_up(threads, plan->grid.count), p->count);
    }
    plan->tasks = (exint_tasks){plan->grid.count, p->count, chunks, by_columns};
}

static void lay_out_scratch(exint_conv *conv, direct_plan *plan) {
    const exint_gemm_kernel *kernel = plan->panels.kernel;
    const exint_pixel_block *largest = &plan->grid.largest;
    size_t rows = largest->images * largest->height * largest->width, bytes = 0;
    plan->sums_pitch = (kernel->nr + (conv->filter->fits_bytes ? 0 : kernel->lanes)) * sizeof(int32_t);
    plan->starts_at = exint_reserve(&bytes, rows * sizeof(uint8_t *));
    plan->band_at = exint_reserve(&bytes, plan->uses_band ? plan->band.bytes : 0);
    plan->prepared_at =
        exint_reserve(&bytes, kernel->prepare ? kernel->prepared_bytes(rows, plan->panels.column_bytes) : 0);
    plan->sums_at = exint_reserve(&bytes, rows * plan->sums_pitch);
    conv->scratch_bytes = exint_checked_mul(bytes, conv->threads);
}

static exint_status plan_direct(exint_conv *conv, exint_error *error) {
    direct_plan *plan = conv->plan;
    const exint_weights *w = &conv->filter->weights;
    const exint_gemm_kernel *kernel = kernel_for(conv->filter);
    exint_window window = conv->problem.window;
    if (is_pointwise(&window.y) && is_pointwise(&window.x))
        window = exint_window_of_rows(exint_output_pixels(&window), window.input_pitch, window.output_pitch);
    plan->window = window;

    /* Most kernels read a segment in whole steps, which in the input itself could run past its end. */
    size_t size = exint_type_size(w->type), pixel_bytes = w->inputs * size, pitch = window.input_pitch * size;
    bool whole_steps = pixel_bytes % exint_segment_multiple(kernel) == 0;
    plan->uses_band =
        !whole_steps || conv->problem.input_type == EXINT_INT8 || sees_padding(&window.y) || sees_padding(&window.x);
    bool by_row = window.x.dilation == 1 && (plan->uses_band || pitch == pixel_bytes);
    plan->panels = exint_lay_out_panels(conv->filter, kernel, by_row ? w->width : 1);
    cut_into_tasks(conv, plan);

    plan->band = exint_lay_out_band(&window, &plan->grid.largest, pixel_bytes);
    size_t row = window.x.input * pitch;
    exint_strides in_input = {window.y.input * row, window.y.stride * row, window.x.stride * pitch,
                              window.y.dilation * row, window.x.dilation * pitch};
    plan->strides = plan->uses_band ? plan->band.strides : in_input;
    lay_out_scratch(conv, plan);

    conv->sums = (exint_sums_kind){w->type == EXINT_FLOAT32, kernel->centring, .of_packed_bytes = true};
    conv->packing = by_row && !whole_steps ? EXINT_PANELS_BY_ROW : EXINT_PANELS_BY_TAP; /* else they are the same */
    conv->packed_bytes = exint_checked_mul(w->groups, plan->panels.group_bytes);
    conv->parts = w->groups * plan->panels.count;
    conv->first_bytes = kernel->nr * plan->panels.column_bytes;
    conv->parts_columns = plan->tasks.by_columns;

    EXINT_TRY(exint_allocate(&conv->context->heap, plan->panels.segments, sizeof(size_t), (void *)&conv->owned, error));
    size_t *offsets = conv->owned;
    for (size_t s = 0; s < plan->panels.segments; s++) {
        size_t tap = s * plan->panels.taps_a_segment;
        offsets[s] = tap / w->width * plan->strides.tap_y + tap % w->width * plan->strides.tap_x;
    }
    return EXINT_OK;
}

static void pack(const exint_conv *conv, size_t part, void *packed) {
    const exint_panels *p = &((const direct_plan *)conv->plan)->panels;
    exint_pack_panel(conv->filter, p, part / p->count, part % p->count, packed);
}

static exint_gemm_rows find_rows(const exint_conv_job *job, size_t group, const exint_pixel_block *block,
                                 char *scratch) {
    const exint_conv *conv = job->conv;
    const direct_plan *plan = conv->plan;
    const exint_strides s = plan->strides;
    const uint8_t *corner = (const uint8_t *)job->io->input + group * plan->band.pixel_bytes;
    if (plan->uses_band) {
        exint_type type = conv->problem.input_type;
        exint_band_source source = {corner, plan->window.input_pitch * exint_type_size(type),
                                    type == EXINT_INT8 ? 0x80 : 0, conv->epilogue.zero,
                                    exint_codes_kernels_for(conv->context->isa)};
        exint_fill_band(&plan->window, &plan->band, block, &source, (uint8_t *)scratch + plan->band_at);
        corner = (uint8_t *)scratch + plan->band_at;
    } else {
        corner += block->image * s.image + block->y * s.row + block->x * s.pixel;
    }
    const uint8_t **starts = (const uint8_t **)(scratch + plan->starts_at), **next = starts;
    for (size_t image = 0; image < block->images; image++)
        for (size_t y = 0, width = block->width; y < block->height; y++)
            for (size_t x = 0; x < width; x++) *next++ = corner + image * s.image + y * s.row + x * s.pixel;
    return (exint_gemm_rows){(size_t)(next - starts), starts, plan->panels.segments, conv->owned,
                             plan->panels.segment_bytes};
}

static size_t task_count(const exint_conv *conv) {
    const exint_tasks *tasks = &((const direct_plan *)conv->plan)->tasks;
    return conv->filter->weights.groups * tasks->blocks * tasks->chunks;
}

/* The input rows that the next block's band adds, if the input is too large to be in the cache. */
static exint_region next_input(const exint_conv_job *job, const exint_task *task) {
    const direct_plan *plan = job->conv->plan;
    const exint_window *w = &plan->window;
    size_t row = w->x.input * w->input_pitch * exint_type_size(job->conv->problem.input_type);
    if (!plan->uses_band || plan->grid.x_parts > 1 || job->conv->filter->weights.groups > 1 ||
        task->block + 1 == plan->tasks.blocks ||
        w->batch * w->y.input * row <= 2 * EXINT_CACHE_BYTES * job->conv->threads)
        return (exint_region){0};
    exint_pixel_block next = exint_block_at(w, &plan->grid, task->block + 1);
    size_t first = next.y == 0 ? 0 : (size_t)(exint_axis_input(&w->y, next.y - 1, w->y.kernel - 1) + 1);
    size_t end = (size_t)(exint_axis_input(&w->y, next.y + next.height - 1, w->y.kernel - 1) + 1);
    if (first >= end || first >= w->y.input) return (exint_region){0}; /* only padding */
    return (exint_region){(const char *)job->io->input + (next.image * w->y.input + first) * row, (end - first) * row};
}

/* What to fetch while a panel is multiplied: the weights that this thread needs next or, if it has seen them all
 * and they stay in the cache, a part of the next block's residual, far input or output. */
static exint_region region_ahead(const exint_conv_job *job, size_t index, size_t thread, const exint_task *task,
                                 size_t group, size_t panel, size_t next_pixel) {
    const exint_conv *conv = job->conv;
    const direct_plan *plan = conv->plan;
    const exint_panels *p = &plan->panels;
    bool ends_task = panel + 1 == task->end_panel;
    if (ends_task && index + 1 == exint_share_start(task_count(conv), conv->threads, thread + 1))
        return exint_next_weights(job, thread);
    bool is_first = task->block == 0 || index == exint_share_start(task_count(conv), conv->threads, thread);
    bool goes_on = !ends_task || task->block + 1 == plan->tasks.blocks;
    if (p->group_bytes > EXINT_CACHE_BYTES || plan->tasks.by_columns || (is_first && goes_on)) {
        size_t at = exint_min(exint_panel_at(p, group, goes_on ? panel + 1 : task->first_panel), conv->packed_bytes);
        return (exint_region){(const char *)conv->packed + at, exint_min(conv->first_bytes, conv->packed_bytes - at)};
    }
    exint_region input = job->io->residual ? (exint_region){0} : next_input(job, task);
    size_t share = input.bytes / p->count;
    if (share > 0) return (exint_region){(const char *)input.start + panel * share, share};
    const exint_pixel_block *largest = &plan->grid.largest;
    size_t pixels =
        exint_min(largest->images * largest->height * largest->width, exint_output_pixels(&plan->window) - next_pixel);
    size_t pitch =
        (job->io->residual ? job->io->residual_pitch : plan->window.output_pitch) * conv->epilogue.output_size;
    const char *rows = job->io->residual ? job->io->residual : job->io->output;
    size_t bytes = pixels * pitch / p->count;
    return pixels == 0 ? (exint_region){0} : (exint_region){rows + next_pixel * pitch + panel * bytes, bytes};
}

/* Sums that only need their bias go straight to the output, where the stores hide behind the next tile's arithmetic. */
static bool writes_sums_in_place(const exint_conv_job *job, size_t pixel, size_t channel, exint_gemm_args *args) {
    const exint_epilogue_params *f = &job->conv->epilogue.params;
    const direct_plan *plan = job->conv->plan;
    if (f->output_type != EXINT_INT32 || f->float_sums || f->weight_zeros || args->columns % plan->panels.kernel->lanes)
        return false;
    size_t pitch = plan->window.output_pitch;
    args->out = (exint_tile_output){.data = (int32_t *)job->io->output + pixel * pitch + channel,
                                    .pitch = pitch * sizeof(int32_t),
                                    .bias = f->bias + channel};
    return true;
}

static void run_task(const void *argument, size_t index, size_t thread) {
    const exint_conv_job *job = argument;
    const exint_conv *conv = job->conv;
    const direct_plan *plan = conv->plan;
    const exint_panels *p = &plan->panels;
    const exint_gemm_kernel *kernel = p->kernel;
    char *scratch = exint_thread_scratch(job, thread);
    size_t groups = conv->filter->weights.groups, group = index % groups; /* a block's groups share its cache lines */
    exint_task task = exint_task_at(&plan->tasks, index / groups);
    exint_pixel_block block = exint_block_at(&plan->window, &plan->grid, task.block);
    size_t pixel = (block.image * plan->window.y.output + block.y) * plan->window.x.output + block.x;

    exint_gemm_args args = {find_rows(job, group, &block, scratch), .prepared = scratch + plan->prepared_at};
    if (kernel->prepare)
        kernel->prepare(&args.rows, conv->epilogue.zero, conv->problem.choice.algorithm == EXINT_CONV_SPLIT,
                        scratch + plan->prepared_at);
    int32_t *sums = (int32_t *)(scratch + plan->sums_at), *row_sums = sums + kernel->nr;
    if (conv->epilogue.params.weight_zeros) {
        args.panel = (const char *)conv->packed + group * p->group_bytes + p->ones_at;
        args.columns = 1;
        args.out = (exint_tile_output){.data = row_sums, .pitch = plan->sums_pitch};
        kernel->multiply(&args);
    }
    for (size_t panel = task.first_panel; panel < task.end_panel; panel++) {
        size_t channel = group * p->columns + panel * kernel->nr, at = exint_panel_at(p, group, panel);
        args.panel = (const char *)conv->packed + at;
        args.columns = exint_panel_columns(p, panel);
        exint_region ahead = region_ahead(job, index, thread, &task, group, panel, pixel + args.rows.count);
        args.ahead = ahead.start;
        args.ahead_bytes = ahead.bytes;
        args.out = job->fused ? exint_fused_output(job, pixel, channel)
                              : (exint_tile_output){.data = sums, .pitch = plan->sums_pitch};
        bool is_final = job->fused || writes_sums_in_place(job, pixel, channel, &args);
        kernel->multiply(&args);
        if (!is_final)
            exint_conv_apply_epilogue(job, pixel,
                                      (exint_epilogue_tile){args.rows.count, args.columns, channel, sums, row_sums,
                                                            .sums_pitch = plan->sums_pitch});
    }
    if (kernel->release) kernel->release();
}

static void run(const exint_conv *conv, const exint_conv_io *io) {
    exint_conv_run_tasks(conv, io, run_task, task_count(conv));
}

const exint_conv_method exint_direct_method = {obstacle, cost, sizeof(direct_plan), plan_direct, pack, .run = run};
