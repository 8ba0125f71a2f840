/* Direct convolution: a matrix product for each group, whose rows are windows. There is no im2col: the microkernel
 * reads each window where it lies, in the input or in a padded band of it. */
#include "ops/conv/band.h"
#include "ops/conv/method.h"

typedef struct {
    exint_gemm gemm;
    exint_window window;
    exint_grid grid;
    bool uses_band;
    exint_band band;
    exint_strides strides;
    size_t only_offset; /* of a window that is one segment */
} direct_plan;

static const exint_gemm_kernel *kernel_for(const exint_filter *filter) {
    return exint_gemm_kernel_for(filter->context->isa, filter->weights.type);
}

static bool splits(const exint_conv_problem *problem) { return problem->choice.algorithm == EXINT_CONV_SPLIT; }

static const char *obstacle(const exint_filter *filter, const exint_conv_problem *problem) {
    if (splits(problem) && kernel_for(filter)->split_speed == 0)
        return "it is for integers on AVX2 or AVX-512 without VNNI";
    return NULL;
}

static double cost(const exint_filter *filter, const exint_conv_problem *problem) {
    exint_panels panels = exint_lay_out_filter(filter, filter->weights.width);
    double groups = (double)filter->weights.groups;
    bool reads_image = filter->weights.groups == 1 && filter->weights.inputs <= 4; /* pixels are too large to split */
    double cycles = exint_gemm_cycles(&panels, exint_output_pixels(&problem->window), splits(problem) && !reads_image);
    return exint_cycles_with_fetching(filter->context, groups * cycles, groups * (double)panels.matrix_bytes,
                                      problem->model_bytes);
}

static bool sees_padding(const exint_axis *axis) {
    return axis->pad > 0 || exint_axis_input(axis, axis->output - 1, axis->kernel - 1) >= (ptrdiff_t)axis->input;
}

/* The partitioner says how many threads share the pixels. The blocks then follow the image's shape. */
static void cut_into_tasks(const exint_conv *conv, direct_plan *plan) {
    const exint_machine *machine = &conv->context->machine;
    const exint_window *w = &plan->window;
    exint_gemm *g = &plan->gemm;
    size_t mr = g->panels.kernel->mr, taps = conv->filter->taps;
    g->rows = exint_output_pixels(w);
    g->block_depth = exint_block_depth(machine, &g->panels, g->rows);
    size_t pixels = exint_round_up(exint_vary_block(conv, exint_block_rows(machine, g, taps > 1)), mr);

    exint_workload work = exint_gemm_workload(g, pixels);
    work.matrices = conv->filter->weights.groups;
    work.interleaves_matrices = true;
    work.panels_cost *= (double)taps; /* a pixel is in that many windows, but is fetched once */
    work.cycles = cost(conv->filter, &conv->problem);
    if (w->y.output > 1) work.most_blocks = exint_max(w->batch * w->y.output, work.least_blocks);
    g->partition = exint_partition_work(conv->context->threads, &work);

    plan->grid = exint_cut_output(w, pixels, mr, g->partition.row_threads);
    g->partition.blocks = plan->grid.count;
    g->block_rows = plan->grid.largest.images * plan->grid.largest.height * plan->grid.largest.width;
}

/* A window's segments lie at the same distances from its corner, wherever it is. */
static exint_status list_segments(exint_conv *conv, size_t taps_a_segment, exint_error *error) {
    const direct_plan *plan = conv->plan;
    size_t segments = plan->gemm.panels.segments, width = conv->filter->weights.width;
    if (segments == 1) return EXINT_OK;
    EXINT_TRY(exint_allocate(&conv->context->heap, segments, sizeof(size_t), (void *)&conv->owned, error));
    size_t *offsets = conv->owned;
    for (size_t s = 0; s < segments; s++) {
        size_t tap = s * taps_a_segment;
        offsets[s] = tap / width * plan->strides.tap_y + tap % width * plan->strides.tap_x;
    }
    return EXINT_OK;
}

static exint_status plan_direct(exint_conv *conv, exint_error *error) {
    direct_plan *plan = conv->plan;
    exint_gemm *g = &plan->gemm;
    const exint_weights *w = &conv->filter->weights;
    const exint_window window = plan->window = exint_flatten_pointwise(conv->problem.window);

    /* A microkernel reads a segment's padding too, which in the input itself could run past its end. */
    size_t size = exint_type_size(w->type), pixel_bytes = w->inputs * size, pitch = window.input_pitch * size;
    bool pads_taps = pixel_bytes % exint_segment_multiple(kernel_for(conv->filter)) != 0;
    plan->uses_band =
        pads_taps || conv->problem.input_type == EXINT_INT8 || sees_padding(&window.y) || sees_padding(&window.x);
    bool by_line = window.x.dilation == 1 && (plan->uses_band || pitch == pixel_bytes);
    size_t taps_a_segment = by_line ? w->width : 1;
    g->panels = exint_lay_out_filter(conv->filter, taps_a_segment);
    cut_into_tasks(conv, plan);

    plan->band = exint_lay_out_band(&window, &plan->grid.largest, pixel_bytes);
    size_t line = window.x.input * pitch;
    exint_strides in_input = {.image = window.y.input * line,
                              .line = window.y.stride * line,
                              .pixel = window.x.stride * pitch,
                              .tap_y = window.y.dilation * line,
                              .tap_x = window.x.dilation * pitch};
    plan->strides = plan->uses_band ? plan->band.strides : in_input;
    g->source_bytes = plan->uses_band ? plan->band.bytes : 0;
    exint_complete_gemm(g, &conv->context->machine);

    conv->sums = exint_sums_of_panels(&g->panels);
    conv->packing = by_line && pads_taps ? EXINT_PANELS_BY_LINE : EXINT_PANELS_BY_TAP; /* else they are the same */
    conv->packed_bytes = exint_checked_mul(w->groups, g->panels.matrix_bytes);
    conv->parts = w->groups * g->panels.count;
    conv->first_bytes = g->panels.kernel->nr * g->block_depth;
    conv->column_threads = g->partition.column_threads;
    conv->scratch_bytes = exint_checked_mul(g->thread_bytes, conv->context->threads);
    return list_segments(conv, taps_a_segment, error);
}

static void pack(const exint_conv *conv, size_t part, void *packed) {
    const exint_panels *panels = &((const direct_plan *)conv->plan)->gemm.panels;
    exint_pack_filter(conv->filter, panels, part / panels->count, part % panels->count, packed);
}

static exint_row_block find_windows(const void *self, const exint_task *task, const uint8_t **starts, void *band) {
    const exint_conv_job *job = self;
    const exint_conv *conv = job->conv;
    const direct_plan *plan = conv->plan;
    const exint_window *w = &plan->window;
    const exint_strides s = plan->strides;
    const exint_pixel_block block = exint_block_at(w, &plan->grid, task->block);
    const uint8_t *corner = (const uint8_t *)job->input + task->matrix * plan->band.pixel_bytes;
    if (plan->uses_band) {
        exint_type type = conv->problem.input_type;
        uint8_t flip = type == EXINT_INT8 ? 0x80 : 0;
        uint8_t padding = conv->epilogue.paddings[task->matrix * plan->gemm.panels.columns] ^ flip;
        exint_band_source source = {.data = corner,
                                    .pitch = w->input_pitch * exint_type_size(type),
                                    .flip = flip,
                                    .padding = type == EXINT_FLOAT32 ? 0 : padding,
                                    .kernels = exint_codes_kernels_for(conv->context->isa)};
        exint_fill_band(w, &plan->band, &block, &source, band);
        corner = band;
    } else {
        corner += block.image * s.image + block.y * s.line + block.x * s.pixel;
    }
    return (exint_row_block){.first = exint_first_pixel(w, &block),
                             .rows = {.count = exint_list_windows(&block, &s, corner, starts),
                                      .starts = starts,
                                      .segments = plan->gemm.panels.segments,
                                      .offsets = conv->owned ? conv->owned : &plan->only_offset,
                                      .depth = plan->gemm.panels.segment_pitch}};
}

/* The lines of the input that the next block's band adds. */
static exint_region upcoming_input(const void *self, const exint_task *task) {
    const exint_conv_job *job = self;
    const direct_plan *plan = job->conv->plan;
    const exint_window *w = &plan->window;
    size_t line = w->x.input * w->input_pitch * exint_type_size(job->conv->problem.input_type);
    exint_pixel_block next = exint_block_at(w, &plan->grid, task->block + 1);
    size_t first = next.y == 0 ? 0 : (size_t)(exint_axis_input(&w->y, next.y - 1, w->y.kernel - 1) + 1);
    size_t end = (size_t)(exint_axis_input(&w->y, next.y + next.height - 1, w->y.kernel - 1) + 1);
    if (first >= end || first >= w->y.input) return (exint_region){0}; /* only padding */
    return (exint_region){.start = (const char *)job->input + (next.image * w->y.input + first) * line,
                          .bytes = (end - first) * line};
}

/* Whether bands copy whole lines of an input that is well beyond the threads' caches. A residual counts for more. */
static bool waits_for_input(const exint_conv_job *job) {
    const exint_conv *conv = job->conv;
    const direct_plan *plan = conv->plan;
    const exint_window *w = &plan->window;
    size_t bytes = w->batch * w->y.input * w->x.input * w->input_pitch * exint_type_size(conv->problem.input_type);
    return plan->uses_band && plan->grid.x_parts == 1 && conv->filter->weights.groups == 1 && !job->result.residual &&
           bytes > 2 * conv->context->machine.l2_bytes * conv->context->threads;
}

static void run(const exint_conv_job *job) {
    const exint_conv *conv = job->conv;
    exint_gemm_job product = {.gemm = &((const direct_plan *)conv->plan)->gemm,
                              .source = {.find = find_windows,
                                         .upcoming = waits_for_input(job) ? upcoming_input : NULL,
                                         .self = job,
                                         .zero = conv->epilogue.zero,
                                         .splits = splits(&conv->problem)},
                              .packed = conv->packed,
                              .epilogue = exint_epilogue_of_result(&job->result),
                              .prefetches = true,
                              .next = job->next};
    exint_gemm_run(conv->context->pool, &product, job->scratch, job->scratch_pitch);
}

const exint_conv_method exint_direct_method = {.obstacle = obstacle,
                                               .cost = cost,
                                               .plan_bytes = sizeof(direct_plan),
                                               .plan = plan_direct,
                                               .pack = pack,
                                               .run = run,
                                               .applies_tails = true};
