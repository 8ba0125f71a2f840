/* Convolution with groups that are too small to fill a tile: see kernels/grouped.h. A task takes a block of pixels and
 * a chunk of panels. It copies the band that those read, and then spreads and multiplies it for each panel in turn. */
#include "kernels/grouped.h"
#include "base/tasks.h"
#include "ops/conv/band.h"
#include "ops/conv/method.h"

#include <string.h>

enum { CHUNK_COLUMNS = EXINT_WIDEST }; /* so that threads write whole cache lines */

/* How a filter is packed. A panel has the lanes' runs for each way, and then a line of `nv` vectors for each step. */
typedef struct {
    const exint_grouped_kernel *kernel;
    size_t columns, panels;
    size_t ways;    /* in which the input is spread: one, or one for each vector */
    size_t words;   /* in a run */
    size_t vectors; /* that a run is spread to */
    size_t vector_bytes, panel_bytes;
} layout;

typedef struct {
    layout weights;
    exint_grid grid;
    size_t chunks, tasks;
    exint_band band, spread;
    size_t starts_at, paddings_at, band_at, spread_at, sums_at;
} grouped_plan;

static const exint_grouped_kernel *kernel_for(const exint_filter *filter) {
    exint_isa isa = filter->context->isa;
    if (filter->weights.type == EXINT_FLOAT32) return exint_grouped_f32_kernels_for(isa);
    const exint_grouped_kernel *on_bytes = exint_grouped_u8_kernels_for(isa);
    return on_bytes->multiply && filter->fits_bytes ? on_bytes : exint_grouped_i16_kernels_for(isa);
}

/* The input channels that `count` outputs read, as far as they exist. */
static exint_interval inputs_of(const exint_weights *w, size_t output, size_t count) {
    size_t group_outputs = w->outputs / w->groups, first = exint_min(output, w->outputs - 1) / group_outputs;
    size_t end = exint_divide_up(exint_min(output + count, w->outputs), group_outputs);
    return (exint_interval){.first = first * w->inputs, .count = (end - first) * w->inputs};
}

/* The most that they read, if they begin at a multiple of their count. That repeats after a group's outputs. */
static size_t most_inputs_of(const exint_weights *w, size_t count) {
    size_t most = 0;
    for (size_t i = 0; i < w->outputs / w->groups && i * count < w->outputs; i++)
        most = exint_max(most, inputs_of(w, i * count, count).count);
    return most;
}

/* A lane that spans several groups reads the codes of them all, with weights of 0 for the wrong ones. Floats might not
 * be finite, so there each vector has an input of its own. */
static layout lay_out(const exint_filter *filter) {
    const exint_weights *w = &filter->weights;
    const exint_grouped_kernel *kernel = kernel_for(filter);
    layout l = {.kernel = kernel, .columns = kernel->nv * kernel->lanes, .vector_bytes = 4 * kernel->lanes};
    l.panels = exint_divide_up(w->outputs, l.columns);
    l.ways = w->type == EXINT_FLOAT32 && w->outputs / w->groups % kernel->nv != 0 ? kernel->nv : 1;
    l.words = w->type == EXINT_FLOAT32 ? w->inputs : exint_divide_up(most_inputs_of(w, kernel->nv), 4);
    l.vectors = l.words << kernel->widens;
    l.panel_bytes = (l.ways + filter->taps * l.vectors * kernel->nv) * l.vector_bytes;
    return l;
}

static const char *obstacle(const exint_filter *filter, const exint_conv_problem *problem) {
    enum { MOST_CHANNELS = 64, MOST_DEPTH = 1 << 12 }; /* bound the scratch */
    const exint_weights *w = &filter->weights;
    (void)problem;
    if (w->groups < 2 || w->inputs == 0 || w->inputs > MOST_CHANNELS || w->outputs / w->groups > MOST_CHANNELS)
        return "it needs several groups, each with 1 to 64 input and output channels";
    if (w->inputs == 1 && w->outputs == w->groups) return "it is not for depthwise layers";
    if (w->groups > INT32_MAX / sizeof(float) / MOST_CHANNELS) return "there are too many groups";
    return filter->taps * w->inputs > MOST_DEPTH ? "its windows are too large" : NULL;
}

static double cost(const exint_filter *filter, const exint_conv_problem *problem) {
    const double to_spread = 1.5, to_write = 3; /* cycles for a vector; fitted, as in blocking.h */
    const exint_window *w = &problem->window;
    const layout l = lay_out(filter);
    double depth = (double)(filter->taps * l.words) * (filter->weights.type == EXINT_FLOAT32 ? 1 : 4);
    double inputs = (double)(exint_min(w->y.stride, w->y.kernel) * exint_min(w->x.stride, w->x.kernel));
    double multiplying = (l.ways > 1 ? 1.5 : 1) * (double)l.columns * depth / l.kernel->speed;
    double per_panel =
        multiplying + to_spread * inputs * (double)(l.ways * l.vectors) + to_write * (double)l.kernel->nv;
    /* The direct algorithm's estimate leaves out what it spends on each group, which counts if they are tiny. */
    if (filter->weights.outputs / filter->weights.groups < 16) per_panel *= 0.7;
    return exint_cycles_with_fetching(filter->context, (double)exint_output_pixels(w) * (double)l.panels * per_panel,
                                      (double)l.panels * (double)l.panel_bytes, problem->model_bytes);
}

static exint_status list_steps(exint_conv *conv, exint_error *error) {
    const grouped_plan *plan = conv->plan;
    const layout *l = &plan->weights;
    const size_t taps = conv->filter->taps, width = conv->filter->weights.width;
    EXINT_TRY(exint_allocate(&conv->context->heap, taps * l->vectors, sizeof(size_t), (void *)&conv->owned, error));
    size_t *offset = conv->owned;
    for (size_t tap = 0; tap < taps; tap++)
        for (size_t v = 0; v < l->vectors; v++)
            *offset++ = tap / width * plan->spread.strides.tap_y + tap % width * plan->spread.strides.tap_x +
                        v * l->vector_bytes;
    return EXINT_OK;
}

static exint_status plan_grouped(exint_conv *conv, exint_error *error) {
    enum { LEAST_PIXELS = 200, MOST_PIXELS = 448 }; /* fitted: a block spreads its neighbours' lines too */
    grouped_plan *plan = conv->plan;
    const exint_weights *weights = &conv->filter->weights;
    const exint_window *w = &conv->problem.window;
    const size_t threads = conv->context->threads;
    const layout l = plan->weights = lay_out(conv->filter);
    size_t spread_pitch = l.ways * l.vectors * l.vector_bytes;
    assert(spread_pitch > 0);
    size_t pixels = exint_min(exint_max(conv->context->machine.l2_bytes / 8 / spread_pitch, LEAST_PIXELS), MOST_PIXELS);
    plan->chunks = exint_divide_up(weights->outputs, CHUNK_COLUMNS);
    size_t wanted = exint_task_count(threads, cost(conv->filter, &conv->problem), SIZE_MAX);
    plan->grid = exint_cut_output(
        w, exint_vary_block(conv, pixels), EXINT_GROUPED_ROWS,
        exint_parts_for_balance(plan->chunks, plan->chunks >= wanted ? 1 : exint_min(wanted, threads)));
    plan->tasks = exint_min(wanted, plan->grid.count * plan->chunks);

    const exint_pixel_block *largest = &plan->grid.largest;
    size_t rows = exint_round_up(largest->images * largest->height * largest->width, EXINT_GROUPED_ROWS), bytes = 0;
    plan->band =
        exint_lay_out_band(w, largest, most_inputs_of(weights, CHUNK_COLUMNS) * exint_type_size(weights->type));
    plan->spread = exint_lay_out_band(w, largest, spread_pitch);
    plan->starts_at = exint_reserve(&bytes, rows * sizeof(uint8_t *));
    plan->paddings_at = exint_reserve(&bytes, plan->band.pixel_bytes);
    plan->band_at =
        exint_reserve(&bytes, exint_checked_add(plan->band.bytes, 4 * l.words)); /* a run may pass its end */
    plan->spread_at = exint_reserve(&bytes, plan->spread.bytes);
    plan->sums_at = exint_reserve(&bytes, rows * CHUNK_COLUMNS * sizeof(int32_t));
    conv->scratch_bytes = exint_checked_mul(bytes, threads);

    conv->sums = (exint_sums_kind){.are_floats = weights->type == EXINT_FLOAT32, .centring = l.kernel->centring};
    conv->packing = EXINT_PANELS_OF_GROUPS;
    conv->parts = l.panels;
    conv->packed_bytes = exint_checked_mul(l.panels, l.panel_bytes);
    return list_steps(conv, error);
}

/* Puts an output's weights into its lane of each line, where its group begins `skipped` channels into the run. */
static void pack_output(const exint_filter *filter, const layout *l, size_t output, size_t skipped, char *lane) {
    const exint_weights *w = &filter->weights;
    const size_t line_bytes = l->kernel->nv * l->vector_bytes;
    for (size_t tap = 0; tap < filter->taps; tap++, lane += l->vectors * line_bytes)
        for (size_t input = 0, i = skipped; input < w->inputs; input++, i++) {
            ptrdiff_t at = exint_weight_at(w, output, tap / w->width, tap % w->width, input);
            if (w->type == EXINT_FLOAT32)
                *(float *)(lane + i * line_bytes) = exint_weight_real(w, at);
            else if (l->kernel->widens)
                ((int16_t *)(lane + (i / 4 * 2 + i % 2) * line_bytes))[i / 2 % 2] =
                    (int16_t)(exint_weight_code(w, at) - filter->zeros[output]);
            else
                ((int8_t *)(lane + i / 4 * line_bytes))[i % 4] =
                    (int8_t)(exint_weight_code(w, at) - filter->zeros[output]);
        }
}

static void pack(const exint_conv *conv, size_t part, void *packed) {
    const layout *l = &((const grouped_plan *)conv->plan)->weights;
    const exint_weights *w = &conv->filter->weights;
    char *panel = memset((char *)packed + part * l->panel_bytes, 0, l->panel_bytes);
    for (size_t lane = 0; lane < l->kernel->lanes; lane++)
        for (size_t j = 0; j < l->kernel->nv; j++) {
            size_t first = part * l->columns + exint_grouped_column(l->kernel, lane), way = j % l->ways;
            size_t run = inputs_of(w, first + way, 1).first;
            ((int32_t *)(panel + way * l->vector_bytes))[lane] = (int32_t)(run * exint_type_size(w->type));
            if (first + j < w->outputs)
                pack_output(conv->filter, l, first + j, inputs_of(w, first + j, 1).first - run,
                            panel + (l->ways + j) * l->vector_bytes + 4 * lane);
        }
}

/* Copies the input channels that a chunk reads, and returns how many bytes of each pixel lie before them. */
static size_t fill_band(const exint_conv_job *job, const exint_pixel_block *block, size_t column, uint8_t *scratch) {
    const exint_conv *conv = job->conv;
    const grouped_plan *plan = conv->plan;
    const exint_weights *w = &conv->filter->weights;
    const size_t size = exint_type_size(w->type), bytes = plan->band.pixel_bytes;
    const size_t skipped = exint_min(inputs_of(w, column, 1).first * size, w->groups * w->inputs * size - bytes);
    const uint8_t centre = conv->sums.centring == EXINT_LESS_128 ? 0x80 : 0;
    exint_band_source source = {.data = (const uint8_t *)job->input + skipped,
                                .pitch = conv->problem.window.input_pitch * size,
                                .flip = (conv->problem.input_type == EXINT_INT8 ? 0x80 : 0) ^ centre,
                                .padding = conv->epilogue.zero ^ centre,
                                .kernels = exint_codes_kernels_for(conv->context->isa)};
    if (w->inputs == 1 && size == 1) {
        uint8_t *paddings = scratch + plan->paddings_at;
        for (size_t i = 0; i < bytes; i++)
            paddings[i] = conv->epilogue.paddings[(skipped + i) * (w->outputs / w->groups)];
        source.paddings = paddings;
    }
    exint_fill_band(&conv->problem.window, &plan->band, block, &source, scratch + plan->band_at);
    return skipped;
}

/* Returns their count, without those that fill up the last tile. */
static size_t list_windows(const grouped_plan *plan, const exint_pixel_block *block, const uint8_t *corner,
                           const uint8_t **starts) {
    size_t count = exint_list_windows(block, &plan->spread.strides, corner, starts);
    for (size_t r = count; r % EXINT_GROUPED_ROWS != 0; r++) starts[r] = corner;
    return count;
}

static void spread_band(const grouped_plan *plan, const exint_pixel_block *block, const char *panel, size_t skipped,
                        uint8_t *scratch) {
    const layout *l = &plan->weights;
    for (size_t way = 0; way < l->ways; way++) {
        int32_t runs[EXINT_WIDEST / 4];
        for (size_t i = 0; i < l->kernel->lanes; i++)
            runs[i] = ((const int32_t *)panel)[way * l->kernel->lanes + i] - (int32_t)skipped;
        l->kernel->spread(
            &(exint_spread_args){.pixels = block->images * plan->band.strides.image / plan->band.pixel_bytes,
                                 .data = scratch + plan->band_at,
                                 .pitch = plan->band.pixel_bytes,
                                 .runs = runs,
                                 .words = l->words,
                                 .spread = scratch + plan->spread_at + way * l->vectors * l->vector_bytes,
                                 .spread_pitch = plan->spread.pixel_bytes});
    }
}

/* `args` has the block's rows. */
static void convolve_chunk(const exint_conv_job *job, const exint_pixel_block *block, size_t first_column,
                           exint_grouped_args *args, uint8_t *scratch) {
    const exint_conv *conv = job->conv;
    const grouped_plan *plan = conv->plan;
    const layout *l = &plan->weights;
    const exint_result *result = &job->result;
    const exint_gemm_tile tile = {.first_row = exint_first_pixel(&conv->problem.window, block),
                                  .rows = args->rows,
                                  .first_column = first_column,
                                  .columns = exint_min(CHUNK_COLUMNS, conv->filter->weights.outputs - first_column),
                                  .sums = scratch + plan->sums_at,
                                  .pitch = CHUNK_COLUMNS * sizeof(int32_t)};
    const bool fuses = exint_result_fuses_floats(result) ? tile.columns % l->columns == 0
                                                         : exint_result_fuses(result) && !result->residual;
    const size_t skipped = fill_band(job, block, first_column, scratch);
    for (size_t c = 0; c < tile.columns; c += l->columns) {
        const char *panel = (const char *)conv->packed + (first_column + c) / l->columns * l->panel_bytes;
        spread_band(plan, block, panel, skipped, scratch);
        args->weights = panel + l->ways * l->vector_bytes;
        args->columns = exint_min(l->columns, tile.columns - c);
        args->out = fuses ? exint_fused_output(result, tile.first_row, first_column + c)
                          : (exint_tile_output){.data = (int32_t *)(scratch + plan->sums_at) + c, .pitch = tile.pitch};
        l->kernel->multiply(args);
    }
    if (!fuses) exint_apply_epilogue(result, &tile);
    exint_apply_tail(result->tail, tile.first_row, tile.rows, first_column, tile.columns);
}

static void run_task(const void *argument, size_t task, size_t thread) {
    const exint_conv_job *job = argument;
    const grouped_plan *plan = job->conv->plan;
    const layout *l = &plan->weights;
    uint8_t *scratch = (uint8_t *)job->scratch + thread * job->scratch_pitch;
    const uint8_t **starts = (const uint8_t **)(scratch + plan->starts_at);
    exint_grouped_args args = {.steps = job->conv->filter->taps * l->vectors,
                               .starts = starts,
                               .offsets = job->conv->owned,
                               .apart = l->ways > 1 ? l->vectors * l->vector_bytes : 0};
    const exint_interval share = exint_cut_part(plan->grid.count * plan->chunks, 1, plan->tasks, task);
    for (size_t i = share.first; i < share.first + share.count; i++) {
        const exint_pixel_block block = exint_block_at(&job->conv->problem.window, &plan->grid, i / plan->chunks);
        args.rows = list_windows(plan, &block, scratch + plan->spread_at, starts);
        convolve_chunk(job, &block, i % plan->chunks * CHUNK_COLUMNS, &args, scratch);
    }
}

static void run(const exint_conv_job *job) {
    exint_pool_run(job->conv->context->pool, run_task, job, ((const grouped_plan *)job->conv->plan)->tasks);
}

const exint_conv_method exint_grouped_method = {.obstacle = obstacle,
                                                .cost = cost,
                                                .plan_bytes = sizeof(grouped_plan),
                                                .plan = plan_grouped,
                                                .pack = pack,
                                                .run = run,
                                                .applies_tails = true};
