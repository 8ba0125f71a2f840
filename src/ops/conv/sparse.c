/* Convolution that skips zeros, on the kernels of kernels/sparse.h and the panels of the direct algorithm:
 *
 *   for each task: a block of output pixels and a chunk of strips, which are as wide as a slab
 *       list each input pixel that the block sees, once for all the windows that it is in
 *       for each strip, each part of the input channels and each tap
 *           unpack that slab of the panels
 *           for each team of output pixels: multiply the list of the pixels under that tap
 *
 * Padding has empty lists, so it is skipped too. */
#include "ops/conv/sparse.h"

#include "ops/conv/sparse_plan.h"

static size_t pixels_of(const exint_pixel_block *b) { return b->images * b->height * b->width; }

/* The runs of one window's lists, at worst. */
static size_t most_window_bytes(const exint_filter *filter, const exint_sparse_kernels *kernels) {
    size_t runs = exint_divide_up(filter->weights.inputs, kernels->least_codes);
    return exint_checked_mul(exint_checked_mul(filter->taps, runs), kernels->run_bytes);
}

static const char *obstacle(const exint_filter *filter, const exint_conv_problem *problem) {
    (void)problem;
    const exint_weights *w = &filter->weights;
    exint_isa isa = filter->context->isa;
    if (w->type == EXINT_FLOAT32) return "it is for integers";
    if (exint_gemm_u8_kernels_for(isa)->kr_bytes > 4) return "it has no kernels for this instruction set";
    if (w->groups != 1 || w->inputs == 0 || w->inputs % 4 != 0)
        return "it needs one group, with a multiple of 4 input channels";
    if (!filter->fits_bytes) return "it needs weights that fit int8 once their zero points are taken off";
    return most_window_bytes(filter, exint_sparse_kernels_for(isa)) > INT32_MAX ? "the window is too large" : NULL;
}

static exint_status plan_sparse(exint_conv *conv, exint_error *error) {
    (void)error;
    exint_sparse_plan *plan = conv->plan;
    *plan = exint_cut_sparse(conv);
    const exint_sparse_kernels *k = plan->kernels;
    const size_t rows = pixels_of(&plan->grid.largest), lists = exint_lists_of(plan, &plan->grid.largest);

    /* Room for seven channels in eight. A block that needs more is halved, down to one window if need be. */
    size_t runs_a_team = conv->filter->weights.inputs * 7 / 8 / k->run_codes + plan->parts;
    size_t usual = exint_min(exint_checked_mul(lists, runs_a_team * k->run_bytes), INT32_MAX);
    plan->runs_bytes = exint_max(usual + EXINT_SLAB_DEPTH * k->run_bytes, most_window_bytes(conv->filter, k));

    size_t bytes = EXINT_SLAB_DEPTH * k->columns;
    plan->pixels_at = exint_reserve(&bytes, exint_checked_mul(lists, k->team * sizeof(uint8_t *)));
    plan->visits_at = exint_reserve(&bytes, rows * sizeof(exint_visit));
    plan->lists_at = exint_reserve(&bytes, exint_checked_mul(lists, plan->parts * sizeof(exint_code_list)));
    plan->sums_at = exint_reserve(&bytes, rows * k->columns * sizeof(int32_t));
    plan->runs_at = exint_reserve(&bytes, plan->runs_bytes + EXINT_WIDEST);
    conv->scratch_bytes = exint_checked_mul(bytes, conv->context->threads);

    conv->packing = EXINT_PANELS_BY_TAP;
    conv->packed_bytes = plan->panels.matrix_bytes;
    conv->parts = plan->panels.count;
    conv->first_bytes = exint_min(k->columns * plan->panels.depth, conv->packed_bytes);
    conv->column_threads = plan->partition.column_threads;
    return EXINT_OK;
}

static void pack(const exint_conv *conv, size_t part, void *packed) {
    exint_pack_filter(conv->filter, &((const exint_sparse_plan *)conv->plan)->panels, 0, part, packed);
}

/* A block of a task, with its lists. They lie as [part][image][y][x]. */
typedef struct {
    const exint_conv_job *job;
    const exint_sparse_plan *plan;
    const exint_task *task;
    char *scratch;
    exint_pixel_block pixels;
    exint_seen_inputs y, x;
    size_t first_row; /* in the output */
    size_t visits;
} block;

static exint_interval part_at(const exint_conv *conv, size_t index) {
    enum { GRANULE = 32 };
    return exint_cut_part(conv->filter->weights.inputs, GRANULE, ((const exint_sparse_plan *)conv->plan)->parts, index);
}

static size_t lists_a_part(const block *b) { return b->pixels.images * b->y.count * b->x.count; }

/* Which input that is, if the first window starts at `first`. One in the padding may wrap, and is out of range. */
static size_t seen_input(const exint_axis *axis, exint_seen_inputs seen, ptrdiff_t first, size_t index) {
    if (!seen.by_window) return (size_t)first + index;
    if (axis->kernel == 1) return (size_t)first + index * axis->stride;
    return (size_t)first + index / axis->kernel * axis->stride + index % axis->kernel * axis->dilation;
}

/* The pixels of each list's team. */
static void find_pixels(const block *b, const uint8_t **pixels) {
    const exint_window *w = &b->plan->window;
    const ptrdiff_t top = exint_axis_input(&w->y, b->pixels.y, 0), left = exint_axis_input(&w->x, b->pixels.x, 0);
    const size_t team = b->plan->kernels->team;
    for (size_t image = b->pixels.image; image < b->pixels.image + b->pixels.images; image++)
        for (size_t i = 0; i < b->y.count; i++) {
            const size_t y = seen_input(&w->y, b->y, top, i), width = y < w->y.input ? w->x.input : 0;
            const size_t line = (image * w->y.input + y) * w->x.input;
            for (size_t j = 0; j < b->x.count; j++)
                for (size_t p = 0, x = seen_input(&b->plan->teams, b->x, left, j); p < team; p++, x += w->x.stride)
                    *pixels++ = x < width ? (const uint8_t *)b->job->input + (line + x) * w->input_pitch : NULL;
        }
}

/* Returns false if there is no room. */
static bool list_block(const block *b) {
    const uint8_t **pixels = (const uint8_t **)(b->scratch + b->plan->pixels_at);
    find_pixels(b, pixels);
    exint_listing listing = {.teams = lists_a_part(b),
                             .pixels = pixels,
                             .zero = exint_zero_byte(&b->job->conv->problem, b->job->result.epilogue),
                             .lists = (exint_code_list *)(b->scratch + b->plan->lists_at),
                             .runs = b->scratch + b->plan->runs_at,
                             .room = b->plan->runs_bytes};
    for (size_t part = 0; part < b->plan->parts; part++, listing.lists += listing.teams) {
        const exint_interval channels = part_at(b->job->conv, part);
        listing.first_channel = channels.first, listing.depth = channels.count;
        if (!b->plan->kernels->list(&listing)) return false;
    }
    return true;
}

/* Those of the first tap, whose lists lie at fixed distances from the others'. Returns their number. */
static size_t plan_visits(const block *b, exint_visit *visits) {
    const size_t team = b->plan->kernels->team, width = b->pixels.width;
    size_t count = 0, row = 0;
    for (size_t image = 0; image < b->pixels.images; image++)
        for (size_t y = 0; y < b->pixels.height; y++, row += width) {
            size_t list = (image * b->y.count + y * b->y.a_window) * b->x.count;
            for (size_t x = 0; x < width; x += team, list += b->x.a_window)
                visits[count++] = (exint_visit){.list = (uint32_t)list,
                                                .first_row = (uint32_t)(row + x),
                                                .rows = (uint32_t)exint_min(team, width - x)};
        }
    return count;
}

static exint_slab_source slab_at(const block *b, size_t strip, size_t part, size_t tap) {
    const exint_panels *p = &b->plan->panels;
    const exint_interval channels = part_at(b->job->conv, part);
    const size_t column = strip * b->plan->kernels->columns;
    return (exint_slab_source){.panel = (const char *)b->job->conv->packed + column / p->kernel->nr * p->panel_bytes,
                               .panel_bytes = p->panel_bytes,
                               .nr = p->kernel->nr,
                               .columns = exint_min(b->plan->kernels->columns, p->columns - column),
                               .first_depth = tap * p->segment_pitch + channels.first,
                               .depth = channels.count};
}

static void fetch_region(exint_region region, exint_sparse_args *args) {
    args->ahead = region.start;
    args->ahead_stretches = EXINT_MOST_STRETCHES;
    args->ahead_apart = args->ahead_bytes = region.bytes / EXINT_MOST_STRETCHES;
}

static void fetch_slab(const exint_slab_source *s, exint_sparse_args *args) {
    size_t width = exint_min(s->nr, s->columns);
    fetch_region((exint_region){.start = s->panel + s->first_depth * width, .bytes = s->depth * s->columns}, args);
    if (s->columns <= s->nr) return;
    args->ahead_stretches = exint_divide_up(s->columns, s->nr);
    args->ahead_apart = s->panel_bytes, args->ahead_bytes = s->depth * s->nr;
}

/* The sums go to the dense algorithm's epilogue, which makes up for what that takes off the codes. */
static void first_sums(const block *b, size_t column, size_t columns, bool is_fused, int32_t *sums) {
    const exint_conv *conv = b->job->conv;
    const exint_packed_epilogue *e = b->job->result.epilogue;
    const exint_centring centring = conv->sums.centring;
    uint32_t centre = centring == EXINT_LESS_ZERO_POINT ? e->zero : centring == EXINT_LESS_128 ? 128 : 0;
    for (size_t c = 0; c < columns; c++)
        sums[c] = (int32_t)((e->zero - centre) * (uint32_t)conv->filter->sums[column + c] +
                            (is_fused ? (uint32_t)e->fused.bias[column + c] : 0));
}

static void multiply_strip(const block *b, size_t strip) {
    const exint_sparse_plan *plan = b->plan;
    const exint_sparse_kernels *k = plan->kernels;
    const exint_result *result = &b->job->result;
    const size_t taps = b->job->conv->filter->taps, slabs = plan->parts * taps, across = plan->window.x.kernel;
    const size_t column = strip * k->columns, rows = pixels_of(&b->pixels);
    exint_slab_source slab = slab_at(b, strip, 0, 0);
    const size_t columns = slab.columns;
    const bool is_fused = exint_result_fuses(result) && columns == k->columns;
    _Alignas(EXINT_CACHE_LINE) int32_t first[EXINT_WIDEST] = {0};
    first_sums(b, column, columns, is_fused, first);
    const exint_tile_output sums = {.data = b->scratch + plan->sums_at, .pitch = k->columns * sizeof(int32_t)};
    exint_sparse_args args = {.count = b->visits,
                              .visits = (const exint_visit *)(b->scratch + plan->visits_at),
                              .runs = b->scratch + plan->runs_at,
                              .slab = b->scratch,
                              .earlier = first,
                              .out = sums};
    for (size_t i = 0; i < slabs; i++) {
        k->unpack(&slab, b->scratch);
        size_t part = i / taps, tap = i % taps;
        args.lists = (const exint_code_list *)(b->scratch + plan->lists_at) + part * lists_a_part(b) +
                     tap / across * b->y.a_tap * b->x.count + tap % across * b->x.a_tap;
        if (i + 1 < slabs) {
            slab = slab_at(b, strip, (i + 1) / taps, (i + 1) % taps);
        } else {
            slab = slab_at(b, strip + 1 < b->task->end_panel ? strip + 1 : b->task->first_panel, 0, 0);
            if (is_fused) args.out = exint_fused_output(result, b->first_row, column);
        }
        fetch_slab(&slab, &args);
        if (i + 1 == slabs && strip + 1 == b->task->end_panel && b->task->closes_share) {
            exint_region next = exint_first_weights(&b->job->next, plan->partition.threads, b->task->thread);
            next.bytes = exint_min(next.bytes, 4 * rows * EXINT_CACHE_LINE);
            fetch_region(next, &args);
        }
        k->multiply(&args);
        args.earlier = sums.data, args.earlier_pitch = sums.pitch;
    }
    if (!is_fused)
        exint_apply_epilogue(result, &(exint_gemm_tile){.first_row = b->first_row,
                                                        .rows = rows,
                                                        .first_column = column,
                                                        .columns = columns,
                                                        .sums = sums.data,
                                                        .pitch = sums.pitch});
}

/* Leaves the first half of a block's pixels in it, and returns the second. */
static exint_pixel_block halve(exint_pixel_block *pixels) {
    exint_pixel_block second = *pixels;
    if (pixels->images > 1)
        pixels->images /= 2, second.image += pixels->images, second.images -= pixels->images;
    else if (pixels->height > 1)
        pixels->height /= 2, second.y += pixels->height, second.height -= pixels->height;
    else
        pixels->width /= 2, second.x += pixels->width, second.width -= pixels->width;
    assert(pixels_of(pixels) > 0);
    return second;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than a block can be halved
static void run_block(block b, exint_pixel_block pixels) {
    const exint_window *w = &b.plan->window;
    b.pixels = pixels;
    b.y = exint_seen_by(&w->y, pixels.height), b.x = exint_seen_across(b.plan, pixels.width);
    b.first_row = (pixels.image * w->y.output + pixels.y) * w->x.output + pixels.x;
    if (!list_block(&b)) {
        exint_pixel_block second = halve(&pixels);
        run_block(b, pixels);
        run_block(b, second);
        return;
    }
    b.visits = plan_visits(&b, (exint_visit *)(b.scratch + b.plan->visits_at));
    for (size_t strip = b.task->first_panel; strip < b.task->end_panel; strip++) multiply_strip(&b, strip);
    size_t width = b.plan->kernels->columns, first = b.task->first_panel * width;
    exint_apply_tail(b.job->result.tail, b.first_row, pixels_of(&pixels), first,
                     exint_min(b.task->end_panel * width, b.plan->panels.columns) - first);
}

static void run_task(const void *argument, size_t index, size_t thread) {
    const exint_conv_job *job = argument;
    const exint_sparse_plan *plan = job->conv->plan;
    const exint_task task = exint_task_at(&plan->partition, index, thread);
    run_block((block){.job = job, .plan = plan, .task = &task, .scratch = job->scratch + thread * job->scratch_pitch},
              exint_block_at(&plan->window, &plan->grid, task.block));
}

static void run(const exint_conv_job *job) {
    const exint_sparse_plan *plan = job->conv->plan;
    exint_pool_run(job->conv->context->pool, run_task, job, exint_partition_tasks(&plan->partition));
}

const exint_conv_method exint_sparse_method = {.obstacle = obstacle,
                                               .cost = exint_sparse_cost,
                                               .plan_bytes = sizeof(exint_sparse_plan),
                                               .plan = plan_sparse,
                                               .pack = pack,
                                               .run = run,
                                               .applies_tails = true};
