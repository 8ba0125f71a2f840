/* Convolution that skips zeros, on the kernels of kernels/sparse.h and the panels of the direct algorithm:
 *
 *   for each task: a block of output pixels and a chunk of strips, which are as wide as a slab
 *       list each input pixel that the block sees, once for all the windows that it is in
 *       for each strip, each part of the input channels and each tap
 *           unpack that slab of the panels
 *           for each output pixel: multiply the list of the pixel under that tap
 *
 * Padding has empty lists, so it is skipped too. */
#include "ops/conv/sparse.h"

#include "kernels/sparse.h"
#include "ops/conv/band.h"

#include <math.h>
#include <string.h>

/* The codes that are sampled or searched at a time: a constant, so that compilers vectorize those loops. */
enum { PIECE = 64 };

typedef struct {
    const exint_sparse_kernels *kernels;
    exint_panels panels;
    exint_window window;
    size_t parts, strips; /* of the input channels, and of the output's */
    double lists, visits; /* how many lists all threads make, and how many each strip multiplies */
    exint_grid grid;
    exint_partition partition;                                /* whose panels are strips */
    size_t places_at, lists_at, sums_at, runs_at, runs_bytes; /* in a thread's scratch, which starts with the slab */
} sparse_plan;

/* The inputs along one axis that a block lists: all that its windows span, or each window's own if those are fewer. */
typedef struct {
    size_t count;
    size_t a_window, a_tap; /* steps among them */
    bool by_window;
} seen_inputs;

static seen_inputs seen_by(const exint_axis *axis, size_t outputs) {
    size_t span = exint_axis_span(axis, outputs), taps = outputs * axis->kernel;
    if (taps < span) return (seen_inputs){.count = taps, .a_window = axis->kernel, .a_tap = 1, .by_window = true};
    return (seen_inputs){.count = span, .a_window = axis->stride, .a_tap = axis->dilation};
}

/* Which input that is. One in the padding may wrap, and is out of range either way. */
static size_t seen_input(const exint_axis *axis, seen_inputs seen, size_t first_output, size_t index) {
    if (!seen.by_window) return (size_t)exint_axis_input(axis, first_output, 0) + index;
    return (size_t)exint_axis_input(axis, first_output + index / axis->kernel, index % axis->kernel);
}

static size_t pixels_of(const exint_pixel_block *b) { return b->images * b->height * b->width; }

static size_t pixels_seen(const exint_window *w, const exint_pixel_block *b) {
    return exint_checked_mul(b->images * seen_by(&w->y, b->height).count, seen_by(&w->x, b->width).count);
}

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

/* How many of an axis's outputs times its taps are not in the padding. */
static double taps_inside(const exint_axis *axis) {
    double count = 0;
    for (size_t k = 0; k < axis->kernel; k++) {
        double first = (double)exint_axis_input(axis, 0, k), stride = (double)axis->stride;
        double end = fmin(ceil(((double)axis->input - first) / stride), (double)axis->output);
        count += fmax(end - fmax(ceil(-first / stride), 0), 0);
    }
    return count;
}

/* Unpacking a slab costs as much as a few rows do, so blocks are large. Their lists should stay in the cache, though.
 */
static size_t block_pixels(const exint_filter *filter, const exint_conv_problem *problem) {
    enum { LEAST = 56, MOST = 256, LIST_BYTES_A_CODE = 2 }; /* fitted, as in gemm/blocking.h */
    const exint_window *w = &problem->window;
    size_t inputs_an_output = exint_min(w->y.kernel, w->y.stride) * exint_min(w->x.kernel, w->x.stride);
    size_t fitting =
        filter->context->machine.l2_bytes * 7 / 8 / LIST_BYTES_A_CODE / filter->weights.inputs / inputs_an_output;
    return exint_max(exint_min(fitting, MOST), LEAST);
}

/* What a pixel's lists are like. */
typedef struct {
    double share; /* of its codes that are not zero */
    double mean;  /* of those */
} density;

/* As in the last stage of a ResNet. */
static const density hoped_for = {.share = 0.15, .mean = 16};

typedef struct {
    double a_list, a_visit, a_strip; /* to make one list, to multiply it, and to unpack all slabs of a strip */
} cycles;

static cycles cycles_at(const exint_filter *filter, const sparse_plan *plan, density d) {
    const double to_begin_list = 20, to_write_run = 2, to_shed = 30, usable_sum = 0.85; /* fitted */
    const exint_sparse_kernels *k = plan->kernels;
    double depth = (double)filter->weights.inputs / (double)plan->parts;
    double fullness = d.mean * EXINT_RUN_CODES / (double)k->most_sum;
    double runs = d.share * depth / EXINT_RUN_CODES * fmax(fullness / usable_sum, 1) + 0.5;
    double overflowing = fmin(fmax(fullness - 0.55, 0), 1);
    double a_run = k->to_multiply * (k->needs_two_shufflers && strncmp(exint_cpu_name(), "AMD", 3) != 0 ? 2 : 1);
    return (cycles){.a_list = to_begin_list + depth * k->to_list + runs * (to_write_run + overflowing * to_shed),
                    .a_visit = k->to_visit + runs * a_run,
                    .a_strip = (double)(filter->taps * filter->weights.inputs) * k->to_unpack};
}

static double cost_at(const exint_filter *filter, const exint_conv_problem *problem, const sparse_plan *plan,
                      density d) {
    cycles c = cycles_at(filter, plan, d);
    double products = (double)plan->strips * (plan->visits * c.a_visit + (double)plan->grid.count * c.a_strip);
    return plan->lists * c.a_list + exint_cycles_with_fetching(filter->context, products,
                                                               (double)plan->panels.matrix_bytes, problem->model_bytes);
}

/* All of the plan but its scratch. Threads that part the strips each list the same pixels, and those that part the
 * pixels each unpack the same slabs. */
static sparse_plan cut_into_tasks(const exint_filter *filter, const exint_conv_problem *problem, size_t pixels) {
    sparse_plan plan = {.kernels = exint_sparse_kernels_for(filter->context->isa),
                        .panels = exint_lay_out_filter(filter, 1),
                        .window = exint_flatten_pointwise(problem->window),
                        .parts = exint_divide_up(filter->weights.inputs, EXINT_SLAB_DEPTH)};
    const exint_window *w = &plan.window;
    plan.strips = exint_divide_up(filter->weights.outputs, plan.kernels->columns);
    plan.visits = (double)(w->batch * plan.parts) * taps_inside(&w->y) * taps_inside(&w->x);

    const size_t outputs = exint_output_pixels(w);
    const exint_pixel_block all = {.images = w->batch, .height = w->y.output, .width = w->x.output};
    const cycles c = cycles_at(filter, &plan, hoped_for);
    exint_workload work = {
        .matrices = 1,
        .least_blocks = exint_divide_up(outputs, pixels),
        .most_blocks = w->y.output > 1 ? exint_max(w->batch * w->y.output, exint_divide_up(outputs, pixels)) : outputs,
        .panels = plan.strips,
        .rows_cost = (double)pixels_seen(w, &all) * (double)plan.parts * c.a_list,
        .panels_cost = (double)plan.strips * c.a_strip,
        .prepares_rows = true,
        .cycles = (double)plan.strips * plan.visits * c.a_visit};
    if (work.least_blocks >= filter->context->threads) work.panels_cost = 0; /* each block unpacks them anyway */
    plan.partition = exint_partition_work(filter->context->threads, &work);
    plan.grid = exint_cut_output(w, pixels, 1, plan.partition.row_threads);
    plan.partition.blocks = plan.grid.count;
    plan.lists =
        (double)pixels_seen(w, &plan.grid.largest) * (double)(plan.grid.count * plan.partition.chunks * plan.parts);
    return plan;
}

static double cost(const exint_filter *filter, const exint_conv_problem *problem) {
    if (filter->weights.inputs < PIECE) return INFINITY; /* such lists are too short to pay */
    sparse_plan plan = cut_into_tasks(filter, problem, block_pixels(filter, problem));
    return cost_at(filter, problem, &plan, hoped_for);
}

static exint_status plan_sparse(exint_conv *conv, exint_error *error) {
    (void)error;
    sparse_plan *plan = conv->plan;
    *plan = cut_into_tasks(conv->filter, &conv->problem,
                           exint_vary_block(conv, block_pixels(conv->filter, &conv->problem)));
    const exint_sparse_kernels *k = plan->kernels;
    size_t rows = pixels_of(&plan->grid.largest), seen = pixels_seen(&plan->window, &plan->grid.largest);

    /* Room for three codes in four. A block that needs more is halved, down to one window if need be. */
    size_t runs_a_pixel = conv->filter->weights.inputs * 3 / 4 / EXINT_RUN_CODES + plan->parts;
    size_t usual = exint_checked_mul(seen, runs_a_pixel * k->run_bytes);
    plan->runs_bytes =
        exint_max(exint_min(usual, INT32_MAX) + EXINT_SLAB_DEPTH * k->run_bytes, most_window_bytes(conv->filter, k));

    size_t bytes = EXINT_SLAB_DEPTH * k->columns;
    plan->places_at = exint_reserve(&bytes, rows * sizeof(uint32_t));
    plan->lists_at = exint_reserve(&bytes, exint_checked_mul(seen, plan->parts * sizeof(exint_code_list)));
    plan->sums_at = exint_reserve(&bytes, rows * k->columns * sizeof(int32_t));
    plan->runs_at = exint_reserve(&bytes, plan->runs_bytes);
    conv->scratch_bytes = exint_checked_mul(bytes, conv->context->threads);

    conv->packing = EXINT_PANELS_BY_TAP;
    conv->packed_bytes = plan->panels.matrix_bytes;
    conv->parts = plan->panels.count;
    conv->first_bytes = exint_min(k->columns * plan->panels.depth, conv->packed_bytes);
    conv->column_threads = plan->partition.column_threads;
    return EXINT_OK;
}

static void pack(const exint_conv *conv, size_t part, void *packed) {
    exint_pack_filter(conv->filter, &((const sparse_plan *)conv->plan)->panels, 0, part, packed);
}

/* A block of a task, with its lists. They lie as [part][image][y][x]. */
typedef struct {
    const exint_conv_job *job;
    const sparse_plan *plan;
    const exint_task *task;
    char *scratch;
    exint_pixel_block pixels;
    seen_inputs y, x;
    size_t first_row; /* in the output */
} block;

static exint_interval part_at(const exint_conv *conv, size_t index) {
    enum { GRANULE = 32 };
    return exint_cut_part(conv->filter->weights.inputs, GRANULE, ((const sparse_plan *)conv->plan)->parts, index);
}

/* How the input's bytes become unsigned codes. */
static uint8_t flip_of(const exint_conv *conv) { return conv->problem.input_type == EXINT_INT8 ? 0x80 : 0; }

/* The kernel takes pixels at even distances: what a line has inside the image, or one at a time if they are uneven. */
static bool list_line(const block *b, const uint8_t *line, exint_listing *listing) {
    const exint_window *w = &b->plan->window;
    const size_t step = b->x.by_window ? w->x.stride : 1;
    listing->pitch = step * w->input_pitch;
    for (size_t i = 0; i < b->x.count; i += listing->pixels, listing->lists += listing->pixels) {
        size_t x = seen_input(&w->x, b->x, b->pixels.x, i);
        listing->pixels = 1;
        if (!line || x >= w->x.input) {
            *listing->lists = (exint_code_list){0};
            continue;
        }
        if (!b->x.by_window || w->x.kernel == 1)
            listing->pixels = exint_min(b->x.count - i, exint_divide_up(w->x.input - x, step));
        listing->codes = line + x * w->input_pitch;
        if (!b->plan->kernels->list(listing)) return false;
    }
    return true;
}

/* Returns false if there is no room. */
static bool list_block(const block *b) {
    const exint_window *w = &b->plan->window;
    exint_listing listing = {.zero = b->job->result.epilogue->zero ^ flip_of(b->job->conv),
                             .lists = (exint_code_list *)(b->scratch + b->plan->lists_at),
                             .runs = b->scratch + b->plan->runs_at,
                             .room = b->plan->runs_bytes};
    for (size_t part = 0; part < b->plan->parts; part++) {
        const exint_interval channels = part_at(b->job->conv, part);
        const uint8_t *input = (const uint8_t *)b->job->input + channels.first;
        listing.depth = channels.count;
        for (size_t image = b->pixels.image; image < b->pixels.image + b->pixels.images; image++)
            for (size_t i = 0; i < b->y.count; i++) {
                size_t y = seen_input(&w->y, b->y, b->pixels.y, i);
                const uint8_t *line =
                    y < w->y.input ? input + (image * w->y.input + y) * w->x.input * w->input_pitch : NULL;
                if (!list_line(b, line, &listing)) return false;
            }
    }
    return true;
}

/* Where the list of each window's first tap lies. */
static void place_windows(const block *b, uint32_t *places) {
    for (size_t image = 0; image < b->pixels.images; image++)
        for (size_t y = 0; y < b->pixels.height; y++)
            for (size_t x = 0; x < b->pixels.width; x++)
                *places++ = (uint32_t)((image * b->y.count + y * b->y.a_window) * b->x.count + x * b->x.a_window);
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
    args->ahead_apart = args->ahead_bytes = region.bytes / EXINT_SLAB_STREAMS;
}

static void fetch_slab(const exint_slab_source *s, exint_sparse_args *args) {
    size_t width = exint_min(s->nr, s->columns);
    fetch_region((exint_region){.start = s->panel + s->first_depth * width, .bytes = s->depth * s->columns}, args);
    if (s->columns > s->nr) args->ahead_apart = s->panel_bytes, args->ahead_bytes = s->depth * s->nr;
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
    const sparse_plan *plan = b->plan;
    const exint_sparse_kernels *k = plan->kernels;
    const exint_result *result = &b->job->result;
    const size_t taps = b->job->conv->filter->taps, slabs = plan->parts * taps, across = plan->window.x.kernel;
    const size_t column = strip * k->columns, lists_a_part = b->pixels.images * b->y.count * b->x.count;
    exint_slab_source slab = slab_at(b, strip, 0, 0);
    const size_t columns = slab.columns;
    const bool is_fused = exint_result_fuses(result) && columns == k->columns;
    _Alignas(EXINT_CACHE_LINE) int32_t first[EXINT_WIDEST] = {0};
    first_sums(b, column, columns, is_fused, first);
    const exint_tile_output sums = {.data = b->scratch + plan->sums_at, .pitch = k->columns * sizeof(int32_t)};
    exint_sparse_args args = {.rows = pixels_of(&b->pixels),
                              .places = (const uint32_t *)(b->scratch + plan->places_at),
                              .runs = b->scratch + plan->runs_at,
                              .slab = b->scratch,
                              .earlier = first,
                              .out = sums};
    for (size_t i = 0; i < slabs; i++) {
        k->unpack(&slab, b->scratch);
        size_t part = i / taps, tap = i % taps;
        args.lists = (const exint_code_list *)(b->scratch + plan->lists_at) + part * lists_a_part +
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
            next.bytes = exint_min(next.bytes, 4 * args.rows * EXINT_CACHE_LINE);
            fetch_region(next, &args);
        }
        k->multiply(&args);
        args.earlier = sums.data, args.earlier_pitch = sums.pitch;
    }
    if (!is_fused)
        exint_apply_epilogue(result, &(exint_gemm_tile){.first_row = b->first_row,
                                                        .rows = args.rows,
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
    b.y = seen_by(&w->y, pixels.height), b.x = seen_by(&w->x, pixels.width);
    b.first_row = (pixels.image * w->y.output + pixels.y) * w->x.output + pixels.x;
    if (!list_block(&b)) {
        exint_pixel_block second = halve(&pixels);
        run_block(b, pixels);
        run_block(b, second);
        return;
    }
    place_windows(&b, (uint32_t *)(b.scratch + b.plan->places_at));
    for (size_t strip = b.task->first_panel; strip < b.task->end_panel; strip++) multiply_strip(&b, strip);
    size_t width = b.plan->kernels->columns, first = b.task->first_panel * width;
    exint_apply_tail(b.job->result.tail, b.first_row, pixels_of(&pixels), first,
                     exint_min(b.task->end_panel * width, b.plan->panels.columns) - first);
}

static void run_task(const void *argument, size_t index, size_t thread) {
    const exint_conv_job *job = argument;
    const sparse_plan *plan = job->conv->plan;
    const exint_task task = exint_task_at(&plan->partition, index, thread);
    run_block((block){.job = job, .plan = plan, .task = &task, .scratch = job->scratch + thread * job->scratch_pitch},
              exint_block_at(&plan->window, &plan->grid, task.block));
}

static void run(const exint_conv_job *job) {
    const sparse_plan *plan = job->conv->plan;
    exint_pool_run(job->conv->context->pool, run_task, job, exint_partition_tasks(&plan->partition));
}

const exint_conv_method exint_sparse_method = {.obstacle = obstacle,
                                               .cost = cost,
                                               .plan_bytes = sizeof(sparse_plan),
                                               .plan = plan_sparse,
                                               .pack = pack,
                                               .run = run,
                                               .applies_tails = true};

/* Pieces of pixels, at places that the golden ratio spreads over lines, columns and channels alike. Their number keeps
 * the sample to a few thousandths of the layer's time. */
static density sample(const exint_conv *conv, const uint8_t *input) {
    enum { LEAST_PIECES = 4, MOST_PIECES = 64, CYCLES_A_PIECE = 8000 };
    const exint_window *w = &conv->problem.window;
    const size_t pixels = w->batch * w->y.input * w->x.input, starts = conv->filter->weights.inputs / PIECE;
    const size_t pieces = (size_t)fmax(fmin(conv->dense_cycles / CYCLES_A_PIECE, MOST_PIECES), LEAST_PIECES);
    const uint8_t zero = conv->epilogue.zero ^ flip_of(conv);
    unsigned listed = 0, sum = 0;
    for (size_t i = 0; i < pieces && pixels > 0; i++) {
        size_t pixel = (size_t)((uint32_t)(i * 0x9E3779B9U + 0x80000000U) * 0x1p-32 * (double)pixels);
        const uint8_t *codes = input + pixel * w->input_pitch + i % starts * PIECE;
        uint8_t count = 0;
        uint16_t total = 0;
        for (size_t c = 0; c < PIECE; c++) count += codes[c] != zero, total += (uint8_t)(codes[c] - zero);
        listed += count, sum += total;
    }
    return (density){.share = listed / (double)(pieces * PIECE), .mean = sum / fmax(listed, 1)};
}

static inline uint8_t lowest_code(const uint8_t *bytes, size_t count, uint8_t flip) {
    uint8_t lowest = UINT8_MAX;
    for (size_t i = 0; i < count; i++) {
        uint8_t code = bytes[i] ^ flip;
        lowest = code < lowest ? code : lowest;
    }
    return lowest;
}

/* Listed codes have no sign. After a ReLU none is below the zero point, but only the data can say so. */
static bool has_negatives(const exint_conv *conv, const uint8_t *input) {
    const exint_window *w = &conv->problem.window;
    const uint8_t flip = flip_of(conv), zero = conv->epilogue.zero;
    const size_t channels = conv->filter->weights.inputs;
    const size_t whole = channels / PIECE * PIECE;
    for (size_t p = 0; zero > 0 && p < w->batch * w->y.input * w->x.input; p++) {
        const uint8_t *pixel = input + p * w->input_pitch;
        for (size_t c = 0; c < whole; c += PIECE)
            if (lowest_code(pixel + c, PIECE, flip) < zero) return true;
        if (lowest_code(pixel + whole, channels - whole, flip) < zero) return true;
    }
    return false;
}

bool exint_should_skip_zeros(const exint_conv *conv, const void *input) {
    const exint_conv *sparse = conv->sparse;
    if (isfinite(conv->dense_cycles) &&
        cost_at(conv->filter, &conv->problem, sparse->plan, sample(conv, input)) >= conv->dense_cycles)
        return false;
    return !has_negatives(conv, input);
}
