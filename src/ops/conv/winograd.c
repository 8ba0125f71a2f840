/* Winograd convolution, exact on integers. A block of tiles is transformed once; then, a panel of outputs at a time,
 * each element of the patch is one matrix product, and the results are transformed back through the epilogue. */
#include "kernels/gemm_crossed.h"
#include "ops/conv/method.h"
#include "ops/conv/winograd_tiles.h"
#include "ops/conv/winograd_weights.h"

#include <string.h>

typedef struct {
    const exint_gemm_kernel *gemm;
    const exint_gemm_crossed_kernels *crossed; /* NULL, or the owner of `gemm` */
    const exint_winograd_kernel *transforms;
    exint_winograd_matrices matrices;
    exint_tiles tiles;
    size_t elements;
    size_t depth, column_bytes; /* of one column of an element of U; the second counts a crossed product's term */
    size_t v_row, v_pitch;      /* bytes between tiles, and between elements */
    size_t m_row, m_pitch;
    size_t granule, most_tiles; /* a block is a multiple of the first */
    exint_partition partition;
    size_t padding_at, gathered_at, corners_at, places_at, starts_at, terms_at, v_at, m_at, sums_at;
} winograd_plan;

static bool is_float(const exint_filter *filter) { return filter->weights.type == EXINT_FLOAT32; }

static const char *obstacle(const exint_filter *filter, const exint_conv_problem *problem) {
    exint_winograd_scheme scheme;
    return exint_find_winograd_scheme(filter, problem, &scheme);
}

static exint_winograd_scheme scheme_of(const exint_filter *filter, const exint_conv_problem *problem) {
    exint_winograd_scheme scheme = {0};
    (void)exint_find_winograd_scheme(filter, problem, &scheme);
    return scheme;
}

static size_t inputs_of(const exint_filter *filter, const exint_winograd_scheme *scheme) {
    return filter->weights.inputs * exint_winograd_parts(scheme);
}

static const exint_gemm_crossed_kernels *crossed_for(const exint_filter *filter, const exint_winograd_scheme *scheme) {
    enum { LEAST_PIPES = 4, LEAST_INPUTS = 32 }; /* with fewer inputs, the rows' terms cost what crossing saves */
    const exint_gemm_crossed_kernels *crossed = exint_gemm_crossed_kernels_for(filter->context->isa);
    bool pays = filter->context->machine.vector_pipes >= LEAST_PIPES && inputs_of(filter, scheme) >= LEAST_INPUTS;
    return crossed->gemm.multiply && pays && !is_float(filter) && exint_winograd_has_headroom(filter, scheme) ? crossed
                                                                                                              : NULL;
}

static const exint_gemm_kernel *gemm_for(const exint_filter *filter, const exint_winograd_scheme *scheme) {
    if (is_float(filter)) return exint_gemm_f32_kernels_for(filter->context->isa);
    const exint_gemm_crossed_kernels *crossed = crossed_for(filter, scheme);
    return crossed ? &crossed->gemm : exint_gemm_i16_kernels_for(filter->context->isa);
}

/* Of all the tiles along an axis together. */
static double elements_multiplied(const exint_tile_axis *axis) {
    return (double)(axis->whole * axis->side +
                    (axis->tiles - axis->whole) * (size_t)__builtin_popcount(axis->cut_elements));
}

/* Fitted, as in blocking.h. Where one instruction multiplies four bytes, the direct algorithm is so quick that what
 * Winograd spends beside its products counts for more: most with few outputs, and in one dimension. */
static double handicap(const exint_filter *filter, const exint_conv_problem *problem, double outputs) {
    const exint_isa isa = filter->context->isa;
    const exint_gemm_kernel *on_words = exint_gemm_i16_kernels_for(isa);
    if (is_float(filter) || exint_gemm_u8_kernels_for(isa)->speed < 2 * on_words->speed) return 1;
    return (1 + 0.6 * (double)on_words->lanes / outputs) *
           (problem->choice.algorithm == EXINT_CONV_WINOGRAD1D ? 1.12 : 1);
}

static double cost(const exint_filter *filter, const exint_conv_problem *problem) {
    const exint_window *w = &problem->window;
    const exint_winograd_scheme scheme = scheme_of(filter, problem);
    const exint_gemm_kernel *gemm = gemm_for(filter, &scheme);
    size_t size = is_float(filter) ? 4 : 2, inputs = inputs_of(filter, &scheme), parts = exint_winograd_parts(&scheme);
    const exint_tile_axis y = exint_tile_axis_of(&w->y, &scheme.y, is_float(filter));
    const exint_tile_axis x = exint_tile_axis_of(&w->x, &scheme.x, is_float(filter));
    bool is_crossed = crossed_for(filter, &scheme);
    double tiles = (double)(w->batch * y.tiles * x.tiles),
           rows = (double)w->batch * elements_multiplied(&y) * elements_multiplied(&x);
    double elements = (double)exint_winograd_elements(&scheme);
    double outputs = (double)exint_round_up(filter->weights.outputs, gemm->lanes);
    double vectors = (double)exint_divide_up(inputs * size, 4 * gemm->lanes) + outputs / (double)gemm->lanes;
    /* Fitted, as in blocking.h. A product's start and end count as 4 more inputs, and no integer one is quicker than
     * one of 12.
     * For each element, an integer transform takes 2 cycles a vector and a float one a cycle for each term. Finding it
     * takes 1, gathering it 2 for each part, and crossing its row 3. */
    double products = rows * (double)((is_float(filter) ? inputs : exint_max(inputs, 12)) + 4) * outputs / gemm->speed;
    double to_prepare = (parts > 1 ? 2 * (double)parts : 1) + (is_crossed ? 3 : 0);
    double transforms = tiles * elements * (to_prepare + vectors * (is_float(filter) ? (double)scheme.x.side : 2));
    double bytes = elements * (double)(inputs * size + (is_crossed ? sizeof(int32_t) : 0)) * outputs;
    if (problem->runs_once) transforms += bytes; /* of the weights, at about a byte a cycle */
    return handicap(filter, problem, outputs) *
           (exint_cycles_with_fetching(filter->context, products, bytes, problem->model_bytes) + transforms);
}

/* A block's V and M share the cache with the weights if those fit; if not, large blocks fetch them fewer times. */
static void cut_into_tasks(const exint_conv *conv, winograd_plan *plan) {
    enum { LEAST_SMALL_BLOCK = 2, LEAST_LARGE_BLOCK = 8 }; /* in the microkernel's tiles; fitted, as in blocking.h */
    enum { CACHE_SHARE = 5 };                              /* a small block takes a fifth */
    size_t tiles = plan->tiles.count, mr = plan->gemm->mr, outputs = conv->filter->weights.outputs;
    size_t threads = conv->context->threads, cache = conv->context->machine.l2_bytes;
    size_t fitting = exint_divide_up(cache / (plan->elements * (plan->v_row + plan->m_row)), mr);
    size_t small = exint_min(exint_max(fitting / CACHE_SHARE, LEAST_SMALL_BLOCK), LEAST_LARGE_BLOCK);
    size_t wanted = mr * (conv->packed_bytes <= cache ? small : exint_max(fitting, LEAST_LARGE_BLOCK));
    size_t blocks = exint_divide_up(tiles + mr / 2, exint_vary_block(conv, wanted) + mr / 2);
    plan->granule = tiles >= LEAST_LARGE_BLOCK * mr * threads ? mr : 1;

    /* Threads that part the columns each transform the same tiles, which pays only if the weights come from afar and
     * the blocks are few. */
    bool weights_matter = conv->packed_bytes > cache && blocks < 2 * threads;
    exint_workload work = {.matrices = 1,
                           .least_blocks = blocks,
                           .most_blocks = exint_divide_up(tiles, plan->granule),
                           .panels = exint_divide_up(outputs, plan->gemm->nr),
                           .rows_cost = (double)tiles,
                           .panels_cost = (double)(weights_matter ? outputs : exint_min(outputs, tiles)),
                           .prepares_rows = true,
                           .cycles = cost(conv->filter, &conv->problem)};
    plan->partition = exint_partition_work(threads, &work);
}

enum { MOST_FINISHED_TILES = 16 };

/* Their sums stay in the first level of cache. */
static size_t tiles_finished_together(const winograd_plan *plan) {
    enum { COLUMNS = MOST_FINISHED_TILES * 16 };
    return exint_min(COLUMNS / plan->gemm->nr, MOST_FINISHED_TILES);
}

static void lay_out_scratch(exint_conv *conv) {
    winograd_plan *plan = conv->plan;
    const exint_tiles *tiles = &plan->tiles;
    size_t granules = exint_divide_up(tiles->count, plan->granule), bytes = 0;
    size_t most = plan->most_tiles = exint_divide_up(granules, plan->partition.blocks) * plan->granule;
    /* An odd number of cache lines between elements keeps a tile's from all falling into the same sets. */
    plan->v_pitch = most * plan->v_row | EXINT_CACHE_LINE;
    plan->m_pitch = exint_round_up(most * plan->m_row, EXINT_CACHE_LINE) | EXINT_CACHE_LINE;
    plan->padding_at = exint_reserve(&bytes, tiles->pixel_bytes + EXINT_SHORT_MOVE);
    plan->gathered_at = exint_reserve(&bytes, plan->elements * tiles->gathered_pitch);
    plan->corners_at = exint_reserve(&bytes, most * sizeof(exint_tile_corner));
    plan->places_at = exint_reserve(&bytes, most * sizeof(exint_winograd_place));
    plan->starts_at = exint_reserve(&bytes, most * sizeof(uint8_t *));
    plan->terms_at = exint_reserve(&bytes, plan->crossed ? plan->elements * most * sizeof(int32_t) : 0);
    plan->v_at = exint_reserve(&bytes, plan->elements * plan->v_pitch);
    plan->m_at = exint_reserve(&bytes, plan->elements * plan->m_pitch);
    plan->sums_at = exint_reserve(&bytes, tiles_finished_together(plan) * tiles->y.tile * tiles->x.tile * plan->m_row);
    conv->scratch_bytes = exint_checked_mul(bytes, conv->context->threads);
}

static exint_status plan_winograd(exint_conv *conv, exint_error *error) {
    (void)error;
    winograd_plan *plan = conv->plan;
    const exint_filter *filter = conv->filter;
    const exint_winograd_scheme scheme = scheme_of(filter, &conv->problem);
    const exint_winograd_axis *longer = scheme.y.side > scheme.x.side ? &scheme.y : &scheme.x;
    exint_isa isa = conv->context->isa;
    const exint_gemm_kernel *gemm = plan->gemm = gemm_for(filter, &scheme);
    plan->crossed = crossed_for(filter, &scheme);
    plan->transforms = is_float(filter) ? exint_winograd_f32_kernels_for(isa) : exint_winograd_i16_kernels_for(isa);
    plan->matrices.form.tile = longer->tile;
    plan->matrices.form.side = longer->side;
    if (is_float(filter)) exint_make_winograd_matrices(longer->tile, longer->taps, &plan->matrices);
    exint_lay_out_tiles(&conv->problem, &scheme, filter->weights.inputs, &plan->tiles);
    plan->elements = exint_winograd_elements(&scheme);
    plan->depth = exint_round_up(inputs_of(filter, &scheme) * (is_float(filter) ? 4 : 2), 4);
    plan->column_bytes = plan->depth + (plan->crossed ? sizeof(int32_t) : 0);
    plan->v_row = exint_round_up(plan->depth, 4 * gemm->lanes);
    plan->m_row = gemm->nr * 4;

    conv->packing = scheme.packing;
    conv->sums = (exint_sums_kind){.are_floats = is_float(filter), .centring = EXINT_LESS_128};
    conv->packed_bytes =
        exint_checked_mul(exint_round_up(filter->weights.outputs, gemm->lanes), plan->elements * plan->column_bytes);
    cut_into_tasks(conv, plan);
    conv->parts = plan->partition.panels;
    conv->first_bytes = exint_min(gemm->nr * plan->elements * plan->depth, conv->context->machine.l2_bytes * 3 / 4);
    conv->column_threads = plan->partition.column_threads;
    lay_out_scratch(conv);
    return EXINT_OK;
}

static exint_winograd_panel panel_at(const exint_conv *conv, size_t index, void *packed) {
    const winograd_plan *plan = conv->plan;
    size_t first = index * plan->gemm->nr, columns = exint_min(plan->gemm->nr, conv->filter->weights.outputs - first);
    size_t width = exint_round_up(columns, plan->gemm->lanes);
    return (exint_winograd_panel){.first = first,
                                  .columns = columns,
                                  .width = width,
                                  .depth = plan->depth,
                                  .pitch = width * plan->column_bytes,
                                  .to = (char *)packed + first * plan->elements * plan->column_bytes};
}

static void pack(const exint_conv *conv, size_t part, void *packed) {
    const winograd_plan *plan = conv->plan;
    const exint_window *w = &conv->problem.window;
    exint_winograd_panel panel = panel_at(conv, part, packed);
    if (is_float(conv->filter))
        exint_pack_winograd_f32(conv->filter, &plan->matrices, w->y.dilation, w->x.dilation, &panel);
    else
        exint_pack_winograd_i16(conv->filter, &plan->tiles.scheme, &panel);
    for (size_t e = 0; plan->crossed && e < plan->elements; e++)
        plan->crossed->cross_panel((char *)panel.to + e * panel.pitch, panel.width, panel.depth);
}

static int32_t *terms_of(const winograd_plan *plan, size_t element, char *scratch) {
    return (int32_t *)(scratch + plan->terms_at) + element * plan->most_tiles;
}

static void transform_inputs(const exint_conv_job *job, const exint_tile_block *b, char *scratch) {
    const exint_conv *conv = job->conv;
    const winograd_plan *plan = conv->plan;
    const exint_tiles *tiles = &plan->tiles;
    const uint8_t *pixels[EXINT_WINOGRAD_MOST * EXINT_WINOGRAD_MOST];
    exint_winograd_input args = {.form = &plan->matrices.form,
                                 .pixels = pixels,
                                 .channels = tiles->runs ? plan->v_row / sizeof(int16_t) : conv->filter->weights.inputs,
                                 .flip = conv->problem.input_type == EXINT_INT8 ? 0x80 : 0,
                                 .v_pitch = plan->v_pitch};
    const uint8_t *padding = memset(scratch + plan->padding_at, conv->epilogue.zero ^ args.flip, tiles->pixel_bytes);
    for (size_t t = 0; t < b->first_of[EXINT_TILE_KINDS]; t++) {
        exint_find_patch(tiles, &b->corners[t], job->input, padding, (uint8_t *)scratch + plan->gathered_at, pixels);
        args.halves = b->places[t].halves;
        args.v = scratch + plan->v_at + t * plan->v_row;
        ((const void **)(scratch + plan->starts_at))[t] = args.v;
        plan->transforms->input(&args);
    }
    for (size_t e = 0; plan->crossed && e < plan->elements; e++)
        plan->crossed->cross_rows((const uint8_t *)scratch + plan->v_at + e * plan->v_pitch, plan->v_row,
                                  b->first_of[EXINT_TILE_KINDS], plan->depth, terms_of(plan, e, scratch));
}

/* Meanwhile it fetches the next weights or else, if there are any, the two `images` in turn. */
static void multiply(const winograd_plan *plan, const exint_winograd_panel *panel, const exint_tile_block *b,
                     const exint_region *images, char *scratch) {
    size_t offset, e = 0, image_bytes[2] = {0};
    exint_gemm_args args = {.rows = {.segments = 1, .offsets = &offset, .depth = plan->depth},
                            .columns = panel->columns,
                            .ahead_bytes = panel->pitch,
                            .out.pitch = plan->m_row};
    for (size_t i = 0; images && i < 2; i++) image_bytes[i] = images[i].bytes / exint_divide_up(plan->elements, 2);
    for (size_t y = 0; y < plan->tiles.y.side; y++)
        for (size_t x = 0; x < plan->tiles.x.side; x++, e++) {
            size_t first, end;
            exint_tiles_needing(&plan->tiles, b, y, x, &first, &end);
            offset = e * plan->v_pitch;
            args.rows.count = end - first;
            args.rows.starts = (const uint8_t *const *)(scratch + plan->starts_at) + first;
            args.prepared = plan->crossed ? terms_of(plan, e, scratch) + first : NULL;
            args.panel = (const char *)panel->to + e * panel->pitch;
            args.ahead = (const char *)args.panel + panel->pitch;
            if (images) {
                args.ahead_bytes = image_bytes[e % 2];
                args.ahead = args.ahead_bytes ? images[e % 2].start + e / 2 * args.ahead_bytes : NULL;
            }
            args.out.data = scratch + plan->m_at + e * plan->m_pitch + first * plan->m_row;
            if (end > first) plan->gemm->multiply(&args);
        }
}

/* For an epilogue that the kernel cannot apply, sums go through memory. One tile would not be worth a call, so this
 * takes the first and those that continue it sideways, and gives how many they are. */
static size_t finish_tiles(const exint_conv_job *job, const exint_winograd_panel *panel, exint_winograd_output args) {
    const winograd_plan *plan = job->conv->plan;
    const exint_winograd_place first = *args.places;
    const size_t apart = plan->tiles.column_pixels, most = exint_min(args.tiles, tiles_finished_together(plan));
    exint_winograd_place in_sums[MOST_FINISHED_TILES];
    size_t width = 0;
    for (args.tiles = 0; args.tiles < most; args.tiles++) {
        exint_winograd_place place = args.places[args.tiles];
        if (place.pixel != first.pixel + width * apart || place.height != first.height) break;
        place.pixel = width;
        in_sums[args.tiles] = place;
        width += place.width;
    }
    args.places = in_sums;
    args.column_pixels = 1;
    args.row_pixels = width;
    plan->transforms->output(&args);
    for (size_t y = 0; y < first.height; y++)
        exint_apply_epilogue(&job->result,
                             &(exint_gemm_tile){.first_row = first.pixel + y * plan->tiles.row_pixels,
                                                .rows = width,
                                                .skipped_rows = apart - 1,
                                                .first_column = panel->first,
                                                .columns = panel->columns,
                                                .sums = (char *)args.out.data + y * width * args.out.pitch,
                                                .pitch = args.out.pitch});
    return args.tiles;
}

static void transform_outputs(const exint_conv_job *job, const exint_winograd_panel *panel, const exint_tile_block *b,
                              char *scratch) {
    const winograd_plan *plan = job->conv->plan;
    exint_winograd_output args = {.form = &plan->matrices.form,
                                  .m = scratch + plan->m_at,
                                  .m_pitch = plan->m_pitch,
                                  .m_row = plan->m_row,
                                  .channels = panel->columns,
                                  .places = b->places,
                                  .tiles = b->first_of[EXINT_TILE_KINDS],
                                  .row_pixels = plan->tiles.row_pixels,
                                  .column_pixels = plan->tiles.column_pixels,
                                  .out = {.data = scratch + plan->sums_at, .pitch = plan->m_row}};
    if (exint_result_fuses(&job->result)) {
        args.out = exint_fused_output(&job->result, 0, panel->first);
        plan->transforms->output(&args);
        return;
    }
    while (args.tiles > 0) {
        size_t done = finish_tiles(job, panel, args);
        args.tiles -= done;
        args.places += done;
        args.m = (const char *)args.m + done * args.m_row;
    }
}

/* The part of a tensor that lies a row of tiles beyond a block's, as if tiles were stretches of it. Going block by
 * block, that covers each row before the transforms reach it. */
static exint_region region_beyond(const winograd_plan *plan, const char *data, size_t bytes, exint_interval tiles) {
    size_t a_tile = exint_divide_up(bytes, plan->tiles.count),
           start = (tiles.first + tiles.count + plan->tiles.x.tiles) * a_tile;
    if (start >= bytes) return (exint_region){0};
    return (exint_region){.start = data + start, .bytes = exint_min(tiles.count * a_tile, bytes - start)};
}

static void find_images(const exint_conv_job *job, exint_interval tiles, exint_region images[2]) {
    const exint_conv *conv = job->conv;
    const exint_result *r = &job->result;
    const exint_window *w = &conv->problem.window;
    const winograd_plan *plan = conv->plan;
    size_t output_bytes = exint_output_pixels(w) * (r->residual ? r->residual_pitch : r->pitch);
    images[0] = region_beyond(plan, job->input, plan->tiles.input_bytes, tiles);
    images[1] = region_beyond(plan, r->residual ? (const char *)r->residual : r->data, output_bytes, tiles);
}

static void run_task(const void *argument, size_t index, size_t thread) {
    const exint_conv_job *job = argument;
    const exint_conv *conv = job->conv;
    const winograd_plan *plan = conv->plan;
    char *scratch = job->scratch + thread * job->scratch_pitch;
    exint_task task = exint_task_at(&plan->partition, index, thread);
    exint_interval tiles = exint_cut_part(plan->tiles.count, plan->granule, plan->partition.blocks, task.block);
    exint_tile_block b = {.corners = (exint_tile_corner *)(scratch + plan->corners_at),
                          .places = (exint_winograd_place *)(scratch + plan->places_at)};
    exint_sort_tiles(&plan->tiles, tiles.first, tiles.count, &b);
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
        multiply(plan, &panel, &b, weights_are_near && p == 0 ? images : NULL, scratch);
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
