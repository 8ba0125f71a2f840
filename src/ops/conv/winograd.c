/* Winograd convolution, exact on integers. A block of tiles is transformed once; then, a panel of outputs at a time,
 * each element of the patch is one matrix product, and the results are transformed back through the epilogue. */
#include "ops/conv/method.h"
#include "ops/conv/winograd_weights.h"

#include <string.h>

typedef struct {
    const exint_gemm_kernel *gemm;
    const exint_winograd_kernel *transforms;
    exint_winograd_matrices matrices;
    size_t tiles_down, tiles_across, tiles;
    size_t depth;          /* bytes of one column of U */
    size_t v_row, v_pitch; /* bytes between tiles, and between elements */
    size_t m_row, m_pitch;
    size_t distances[EXINT_WINOGRAD_MOST * EXINT_WINOGRAD_MOST]; /* in bytes, from a patch's corner to each pixel */
    size_t granule;                                              /* blocks are multiples of this many tiles */
    exint_partition partition;
    size_t padding_at, corners_at, starts_at, v_at, m_at, sums_at;
} winograd_plan;

/* A tile's first output. */
typedef struct {
    size_t image, y, x;
} corner;

static size_t tile_of(const exint_conv_problem *problem) {
    return problem->choice.algorithm == EXINT_CONV_WINOGRAD2 ? 2 : 4;
}
static bool is_float(const exint_filter *filter) { return filter->weights.type == EXINT_FLOAT32; }

static const exint_gemm_kernel *gemm_for(const exint_filter *filter) {
    return is_float(filter) ? exint_gemm_f32_kernels_for(filter->context->isa)
                            : exint_gemm_i16_kernels_for(filter->context->isa);
}

static const char *obstacle(const exint_filter *filter, const exint_conv_problem *problem) {
    const exint_window *w = &problem->window;
    size_t reach = exint_axis_reach(&w->y);
    if (filter->weights.groups != 1 || filter->weights.inputs == 0) return "it needs one group, with input channels";
    if (w->y.stride != 1 || w->x.stride != 1) return "it needs strides of 1";
    if (is_float(filter)) {
        bool fits = reach == exint_axis_reach(&w->x) && reach >= 3 && reach <= EXINT_WINOGRAD_MOST_REACH;
        return fits ? NULL : "it needs a square kernel of 3 to 7, dilation included";
    }
    if (w->y.kernel != 3 || w->x.kernel != 3 || w->y.dilation != 1 || w->x.dilation != 1)
        return "on integers it needs a 3x3 kernel without dilation";
    /* No row of G adds up to more than `gain` in absolute value, and the codes less 128 are within 128 of 0. */
    int32_t gain = tile_of(problem) == 2 ? 3 : 12;
    uint64_t bound = tile_of(problem) == 2 ? EXINT_WINOGRAD2_BOUND : EXINT_WINOGRAD4_BOUND;
    if (filter->most_weight * gain * gain > INT16_MAX) return "the transformed weights might not fit 16 bits";
    return 128 * filter->most_magnitude < bound ? NULL : "the weights are too large for its sums to be proved exact";
}

static double cost(const exint_filter *filter, const exint_conv_problem *problem) {
    const exint_window *w = &problem->window;
    const exint_gemm_kernel *gemm = gemm_for(filter);
    size_t tile = tile_of(problem), side = tile + exint_axis_reach(&w->y) - 1, size = is_float(filter) ? 4 : 2;
    double tiles = (double)(w->batch * exint_divide_up(w->y.output, tile) * exint_divide_up(w->x.output, tile));
    double elements = (double)(side * side), inputs = (double)filter->weights.inputs;
    double outputs = (double)exint_round_up(filter->weights.outputs, gemm->lanes);
    double vectors =
        (double)exint_divide_up(filter->weights.inputs * size, 4 * gemm->lanes) + outputs / (double)gemm->lanes;
    /* Fitted, as in blocking.h: a product's start and end count as 4 more inputs, and for each element an integer
     * transform takes 2 cycles a vector and a float one a cycle for each term, beside 1 to find it. */
    double products = tiles * elements * (inputs + 4) * outputs / gemm->speed;
    double transforms = tiles * elements * (1 + vectors * (is_float(filter) ? (double)side : 2));
    double bytes = elements * inputs * outputs * (double)size;
    return exint_cycles_with_fetching(filter->context, products, bytes, problem->model_bytes) + transforms;
}

/* A block's V and M share the cache with the weights if those fit; if not, large blocks fetch them fewer times. */
static void cut_into_tasks(const exint_conv *conv, winograd_plan *plan) {
    enum { SMALL_BLOCK = 2, LEAST_LARGE_BLOCK = 8 }; /* in the microkernel's tiles; fitted, as in blocking.h */
    size_t elements = plan->matrices.form.side * plan->matrices.form.side, mr = plan->gemm->mr;
    size_t threads = conv->context->threads, cache = conv->context->machine.l2_bytes,
           outputs = conv->filter->weights.outputs;
    size_t fitting = exint_round_up(cache / (elements * (plan->v_row + plan->m_row)), mr);
    size_t wanted = conv->packed_bytes <= cache ? SMALL_BLOCK * mr : exint_max(fitting, LEAST_LARGE_BLOCK * mr);
    size_t blocks = exint_divide_up(plan->tiles + mr / 2, exint_vary_block(conv, wanted) + mr / 2);
    plan->granule = plan->tiles >= LEAST_LARGE_BLOCK * mr * threads ? mr : 1;

    /* Threads that part the columns each transform the same tiles, which pays only if the weights come from afar and
     * the blocks are few. */
    bool weights_matter = conv->packed_bytes > cache && blocks < 2 * threads;
    exint_workload work = {.matrices = 1,
                           .least_blocks = blocks,
                           .most_blocks = exint_divide_up(plan->tiles, plan->granule),
                           .panels = exint_divide_up(outputs, plan->gemm->nr),
                           .rows_cost = (double)plan->tiles,
                           .panels_cost = (double)(weights_matter ? outputs : exint_min(outputs, plan->tiles)),
                           .prepares_rows = true,
                           .cycles = cost(conv->filter, &conv->problem)};
    plan->partition = exint_partition_work(threads, &work);
}

static exint_status plan_winograd(exint_conv *conv, exint_error *error) {
    (void)error;
    winograd_plan *plan = conv->plan;
    const exint_filter *filter = conv->filter;
    const exint_window *w = &conv->problem.window;
    exint_isa isa = conv->context->isa;
    size_t tile = tile_of(&conv->problem), inputs = filter->weights.inputs;
    const exint_gemm_kernel *gemm = plan->gemm = gemm_for(filter);
    plan->transforms = is_float(filter) ? exint_winograd_f32_kernels_for(isa) : exint_winograd_i16_kernels_for(isa);
    exint_make_winograd_matrices(tile, exint_axis_reach(&w->y), &plan->matrices);
    size_t elements = plan->matrices.form.side * plan->matrices.form.side;
    plan->tiles_down = exint_divide_up(w->y.output, tile);
    plan->tiles_across = exint_divide_up(w->x.output, tile);
    plan->tiles = w->batch * plan->tiles_down * plan->tiles_across;
    plan->depth = exint_round_up(inputs * (is_float(filter) ? 4 : 2), 4);
    plan->v_row = exint_round_up(plan->depth, EXINT_WIDEST);
    plan->m_row = gemm->nr * 4;

    /* For one filter, the reach settles the dilations. */
    conv->packing = (exint_packing)(EXINT_WINOGRAD_PACKINGS + 2 * (exint_axis_reach(&w->y) - 3) + (tile == 4));
    conv->sums = (exint_sums_kind){.are_floats = is_float(filter), .centring = EXINT_LESS_128};
    conv->packed_bytes =
        exint_checked_mul(exint_round_up(filter->weights.outputs, gemm->lanes), elements * plan->depth);
    cut_into_tasks(conv, plan);
    conv->parts = plan->partition.panels;
    conv->first_bytes = exint_min(gemm->nr * elements * plan->depth, conv->context->machine.l2_bytes * 3 / 4);
    conv->column_threads = plan->partition.column_threads;

    /* An odd number of cache lines between elements keeps a tile's from all falling into the same sets. */
    size_t most = exint_divide_up(exint_divide_up(plan->tiles, plan->granule), plan->partition.blocks) * plan->granule,
           bytes = 0;
    plan->v_pitch = most * plan->v_row | EXINT_CACHE_LINE;
    plan->m_pitch = exint_round_up(most * plan->m_row, EXINT_CACHE_LINE) | EXINT_CACHE_LINE;
    plan->padding_at = exint_reserve(&bytes, inputs * exint_type_size(filter->weights.type));
    plan->corners_at = exint_reserve(&bytes, most * sizeof(corner));
    plan->starts_at = exint_reserve(&bytes, most * sizeof(uint8_t *));
    plan->v_at = exint_reserve(&bytes, elements * plan->v_pitch);
    plan->m_at = exint_reserve(&bytes, elements * plan->m_pitch);
    plan->sums_at = exint_reserve(&bytes, tile * tile * plan->m_row);
    conv->scratch_bytes = exint_checked_mul(bytes, conv->context->threads);

    size_t side = plan->matrices.form.side, pitch = w->input_pitch * exint_type_size(conv->problem.input_type);
    for (size_t e = 0; e < elements; e++) plan->distances[e] = (e / side * w->x.input + e % side) * pitch;
    return EXINT_OK;
}

static exint_winograd_panel panel_at(const exint_conv *conv, size_t index, void *packed) {
    const winograd_plan *plan = conv->plan;
    size_t first = index * plan->gemm->nr, side = plan->matrices.form.side;
    size_t columns = exint_min(plan->gemm->nr, conv->filter->weights.outputs - first);
    return (exint_winograd_panel){.first = first,
                                  .columns = columns,
                                  .width = exint_round_up(columns, plan->gemm->lanes),
                                  .depth = plan->depth,
                                  .to = (char *)packed + first * side * side * plan->depth};
}

static void pack(const exint_conv *conv, size_t part, void *packed) {
    const winograd_plan *plan = conv->plan;
    const exint_window *w = &conv->problem.window;
    exint_winograd_panel panel = panel_at(conv, part, packed);
    if (is_float(conv->filter))
        exint_pack_winograd_f32(conv->filter, &plan->matrices, w->y.dilation, w->x.dilation, &panel);
    else
        exint_pack_winograd_i16(conv->filter, plan->matrices.form.tile, &panel);
}

/* The last row of a patch's elements feeds only a tile's last row of outputs, so a tile that the image's edge cuts
 * short can do without it; and likewise for columns. A block's tiles are sorted by that, in an order in which those
 * that need any one element lie together. Floats need them all, as their transform multiplies by the zeros too. */
typedef enum { NARROW, WHOLE, SHORT, NARROW_AND_SHORT, KINDS } tile_kind;

typedef struct {
    const corner *corners;
    size_t first_of[KINDS + 1];
} block;

static tile_kind kind_of(const exint_conv *conv, corner at) {
    const exint_window *w = &conv->problem.window;
    size_t tile = is_float(conv->filter) ? 0 : tile_of(&conv->problem);
    bool is_narrow = at.x + tile > w->x.output;
    if (at.y + tile > w->y.output) return is_narrow ? NARROW_AND_SHORT : SHORT;
    return is_narrow ? NARROW : WHOLE;
}

static corner next_corner(corner at, const exint_window *w, size_t tile) {
    if (at.x + tile < w->x.output) return (corner){.image = at.image, .y = at.y, .x = at.x + tile};
    return at.y + tile < w->y.output ? (corner){.image = at.image, .y = at.y + tile} : (corner){.image = at.image + 1};
}

static block sort_tiles(const exint_conv *conv, size_t first, size_t count, corner *corners) {
    const winograd_plan *plan = conv->plan;
    size_t tile = plan->matrices.form.tile, row = first / plan->tiles_across, sorted = 0;
    const corner start = {
        .image = row / plan->tiles_down, .y = row % plan->tiles_down * tile, .x = first % plan->tiles_across * tile};
    block b = {.corners = corners};
    for (tile_kind kind = 0; kind < KINDS; kind++) {
        corner at = start;
        for (size_t t = 0; t < count && sorted < count; t++, at = next_corner(at, &conv->problem.window, tile))
            if (kind_of(conv, at) == kind) corners[sorted++] = at;
        b.first_of[kind + 1] = sorted;
    }
    return b;
}

static void transform_inputs(const exint_conv_job *job, const block *b, char *scratch) {
    const exint_conv *conv = job->conv;
    const winograd_plan *plan = conv->plan;
    const exint_window *w = &conv->problem.window;
    size_t side = plan->matrices.form.side, size = exint_type_size(conv->problem.input_type),
           pitch = w->input_pitch * size;
    const uint8_t *pixels[EXINT_WINOGRAD_MOST * EXINT_WINOGRAD_MOST];
    exint_winograd_input args = {.form = &plan->matrices.form,
                                 .pixels = pixels,
                                 .channels = conv->filter->weights.inputs,
                                 .flip = conv->problem.input_type == EXINT_INT8 ? 0x80 : 0,
                                 .v_pitch = plan->v_pitch};
    const uint8_t *padding = memset(scratch + plan->padding_at, conv->epilogue.zero ^ args.flip, args.channels * size);
    const uint8_t *input = job->input;
    const size_t *distances = plan->distances;
    for (size_t t = 0, height = w->y.input, width = w->x.input; t < b->first_of[KINDS]; t++) {
        corner at = b->corners[t];
        size_t top = at.y - w->y.pad, left = at.x - w->x.pad; /* in the padding, these wrap and so are out of range */
        size_t offset = ((at.image * height + top) * width + left) * pitch;
        if (top < height && height - top >= side && left < width && width - left >= side)
            for (size_t i = 0; i < side * side; i++) pixels[i] = input + offset + distances[i];
        else
            for (size_t y = 0, i = 0; y < side; y++)
                for (size_t x = 0, end = top + y < height ? width : 0; x < side; x++, i++)
                    pixels[i] = left + x < end ? input + (offset + distances[i]) : padding;
        args.v = scratch + plan->v_at + t * plan->v_row;
        ((const void **)(scratch + plan->starts_at))[t] = args.v;
        plan->transforms->input(&args);
    }
}

/* Meanwhile it fetches the next weights or else, if there are any, the two `images` in turn. */
static void multiply(const exint_conv *conv, const exint_winograd_panel *panel, const block *b,
                     const exint_region *images, char *scratch) {
    const winograd_plan *plan = conv->plan;
    size_t side = plan->matrices.form.side, bytes = panel->width * plan->depth, offset, e = 0;
    exint_gemm_args args = {.rows = {.segments = 1, .offsets = &offset, .depth = plan->depth},
                            .columns = panel->columns,
                            .ahead_bytes = bytes,
                            .out.pitch = plan->m_row};
    for (size_t y = 0; y < side; y++)
        for (size_t x = 0; x < side; x++, e++) {
            size_t first = b->first_of[x + 1 == side ? WHOLE : NARROW], end = b->first_of[KINDS];
            if (x + 1 == side || y + 1 == side) end = b->first_of[y + 1 == side ? SHORT : NARROW_AND_SHORT];
            offset = e * plan->v_pitch;
            args.rows.count = end - first;
            args.rows.starts = (const uint8_t *const *)(scratch + plan->starts_at) + first;
            args.panel = (const char *)panel->to + e * bytes;
            args.ahead = (const char *)args.panel + bytes;
            if (images) {
                args.ahead_bytes = images[e % 2].bytes / exint_divide_up(side * side, 2);
                args.ahead = args.ahead_bytes ? images[e % 2].start + e / 2 * args.ahead_bytes : NULL;
            }
            args.out.data = scratch + plan->m_at + e * plan->m_pitch + first * plan->m_row;
            if (end > first) plan->gemm->multiply(&args);
        }
}

static void transform_outputs(const exint_conv_job *job, const exint_winograd_panel *panel, const block *b,
                              char *scratch) {
    const winograd_plan *plan = job->conv->plan;
    const exint_window *w = &job->conv->problem.window;
    size_t tile = plan->matrices.form.tile;
    char *sums = scratch + plan->sums_at;
    const exint_result *result = &job->result;
    bool fuses = exint_result_fuses(result);
    exint_winograd_output args = {.form = &plan->matrices.form,
                                  .m_pitch = plan->m_pitch,
                                  .channels = panel->columns,
                                  .out = {.data = sums, .pitch = plan->m_row},
                                  .row_pitch = fuses ? w->x.output * result->pitch : tile * plan->m_row,
                                  .residual_row_pitch = w->x.output * result->residual_pitch};
    for (size_t t = 0; t < b->first_of[KINDS]; t++) {
        corner at = b->corners[t];
        size_t pixel = (at.image * w->y.output + at.y) * w->x.output + at.x;
        args.m = scratch + plan->m_at + t * plan->m_row;
        args.height = exint_min(tile, w->y.output - at.y);
        args.width = exint_min(tile, w->x.output - at.x);
        if (fuses) args.out = exint_fused_output(result, pixel, panel->first);
        plan->transforms->output(&args);
        for (size_t y = 0; !fuses && y < args.height; y++)
            exint_apply_epilogue(result, &(exint_gemm_tile){.first_row = pixel + y * w->x.output,
                                                            .rows = args.width,
                                                            .first_column = panel->first,
                                                            .columns = panel->columns,
                                                            .sums = sums + y * args.row_pitch,
                                                            .pitch = plan->m_row});
    }
}

/* The part of a tensor that lies a row of tiles beyond a block's, as if tiles were stretches of it. Going block by
 * block, that covers each row before the transforms reach it. */
static exint_region region_beyond(const winograd_plan *plan, const char *data, size_t bytes, exint_interval tiles) {
    size_t a_tile = exint_divide_up(bytes, plan->tiles),
           start = (tiles.first + tiles.count + plan->tiles_across) * a_tile;
    if (start >= bytes) return (exint_region){0};
    return (exint_region){.start = data + start, .bytes = exint_min(tiles.count * a_tile, bytes - start)};
}

static void find_images(const exint_conv_job *job, exint_interval tiles, exint_region images[2]) {
    const exint_conv *conv = job->conv;
    const exint_result *r = &job->result;
    const exint_window *w = &conv->problem.window;
    size_t input_bytes =
        w->batch * w->y.input * w->x.input * w->input_pitch * exint_type_size(conv->problem.input_type);
    size_t output_bytes = exint_output_pixels(w) * (r->residual ? r->residual_pitch : r->pitch);
    images[0] = region_beyond(conv->plan, job->input, input_bytes, tiles);
    images[1] = region_beyond(conv->plan, r->residual ? (const char *)r->residual : r->data, output_bytes, tiles);
}

static void run_task(const void *argument, size_t index, size_t thread) {
    const exint_conv_job *job = argument;
    const exint_conv *conv = job->conv;
    const winograd_plan *plan = conv->plan;
    char *scratch = job->scratch + thread * job->scratch_pitch;
    exint_task task = exint_task_at(&plan->partition, index, thread);
    exint_interval tiles = exint_cut_part(plan->tiles, plan->granule, plan->partition.blocks, task.block);
    block b = sort_tiles(conv, tiles.first, tiles.count, (corner *)(scratch + plan->corners_at));
    exint_region images[2];
    find_images(job, tiles, images);
    if (task.closes_share) {
        exint_region next = exint_first_weights(&job->next, plan->partition.threads, thread);
        images[0] = images[1] = (exint_region){.start = next.start, .bytes = next.bytes / 2};
        if (next.bytes > 0) images[1].start += images[0].bytes;
    }
    bool weights_are_near = conv->packed_bytes <= conv->context->machine.l2_bytes && !task.opens_share;
    transform_inputs(job, &b, scratch);
    for (size_t p = task.first_panel; p < task.end_panel; p++) {
        exint_winograd_panel panel = panel_at(conv, p, conv->packed);
        multiply(conv, &panel, &b, weights_are_near && p == 0 ? images : NULL, scratch);
        transform_outputs(job, &panel, &b, scratch);
    }
}

static void run(const exint_conv_job *job) {
    const winograd_plan *plan = job->conv->plan;
    exint_pool_run(job->conv->context->pool, run_task, job, exint_partition_tasks(&plan->partition));
}

const exint_conv_method exint_winograd_method = {.obstacle = obstacle,
                                                 .cost = cost,
                                                 .plan_bytes = sizeof(winograd_plan),
                                                 .plan = plan_winograd,
                                                 .pack = pack,
                                                 .run = run};
