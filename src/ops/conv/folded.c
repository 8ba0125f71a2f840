/* Depthwise convolution of floats with fewer channels than a vector has lanes, such as a blur of a photo.
 *
 * In a band, a line is one array of floats, and a tap is the same array moved along. So several neighbouring pixels can
 * be folded into one that fills whole vectors. The depthwise kernel gets those, with the weights repeated, and a stride
 * of as many pixels as were folded. */
#include "base/tasks.h"
#include "kernels/depthwise.h"
#include "ops/conv/band.h"
#include "ops/conv/method.h"

typedef struct {
    const exint_depthwise_kernel *kernel;
    size_t fold; /* pixels */
    exint_grid grid;
    exint_band band;
    size_t rows_at, band_at, sums_at;
} folded_plan;

static const exint_depthwise_kernel *kernel_for(const exint_filter *filter) {
    return exint_depthwise_f32_kernels_for(filter->context->isa);
}

/* The fewest pixels that fill whole vectors. */
static size_t fold_of(const exint_filter *filter) {
    return exint_parts_for_balance(filter->weights.outputs, kernel_for(filter)->block);
}

static const char *obstacle(const exint_filter *filter, const exint_conv_problem *problem) {
    const exint_axis *x = &problem->window.x;
    if (filter->weights.type != EXINT_FLOAT32 || filter->weights.outputs >= kernel_for(filter)->block)
        return "it is for floats, with fewer channels than a vector holds";
    if (x->stride != 1 || x->dilation > 2) return "along a line it needs a stride of 1, and a dilation of 1 or 2";
    return exint_depthwise_method.obstacle(filter, problem);
}

/* Fitted, as in blocking.h, and in the proportions of the depthwise algorithm's. */
static double cost(const exint_filter *filter, const exint_conv_problem *problem) {
    const exint_window *w = &problem->window;
    size_t width = exint_round_up(w->x.output, fold_of(filter) * EXINT_DEPTHWISE_FLOAT_PIXELS);
    double vectors = (double)(width * filter->weights.outputs) / (double)kernel_for(filter)->block;
    return (double)(w->batch * w->y.output) * (vectors * (double)filter->taps / 4 + 2 * (double)w->x.output);
}

static exint_status plan_folded(exint_conv *conv, exint_error *error) {
    (void)error;
    enum { BLOCK_PIXELS = 4096 }; /* so many lines that few are copied twice */
    folded_plan *plan = conv->plan;
    const exint_window *w = &conv->problem.window;
    const size_t threads = conv->context->threads, pixel_bytes = conv->filter->weights.outputs * sizeof(float);
    plan->kernel = kernel_for(conv->filter);
    plan->fold = fold_of(conv->filter);
    size_t together = plan->fold * EXINT_DEPTHWISE_FLOAT_PIXELS, bytes = 0;
    plan->grid = exint_cut_output(w, exint_vary_block(conv, BLOCK_PIXELS), together,
                                  exint_task_count(threads, cost(conv->filter, &conv->problem), threads));
    plan->band = exint_lay_out_band(w, &plan->grid.largest, pixel_bytes);
    assert(!plan->band.by_window);

    /* The kernel goes on to the end of its last pixels, whatever lies there. */
    plan->rows_at = exint_reserve(&bytes, w->y.kernel * sizeof(uint8_t *));
    plan->band_at = exint_reserve(&bytes, exint_checked_add(plan->band.bytes, together * pixel_bytes));
    plan->sums_at = exint_reserve(&bytes, (plan->grid.largest.width + plan->fold) * pixel_bytes + EXINT_WIDEST);
    conv->scratch_bytes = exint_checked_mul(bytes, threads);

    conv->sums.are_floats = true;
    conv->packing = EXINT_FOLDED_PIXELS;
    conv->parts = 1;
    conv->packed_bytes = conv->filter->taps * plan->fold * pixel_bytes;
    return EXINT_OK;
}

static void pack(const exint_conv *conv, size_t part, void *packed) {
    (void)part;
    const folded_plan *plan = conv->plan;
    const exint_weights *w = &conv->filter->weights;
    float *to = packed;
    for (size_t first = 0; first < plan->fold * w->outputs; first += plan->kernel->block)
        for (size_t tap = 0; tap < conv->filter->taps; tap++)
            for (size_t c = first; c < first + plan->kernel->block; c++)
                *to++ = exint_weight_real(w, exint_weight_at(w, c % w->outputs, tap / w->width, tap % w->width, 0));
}

static void run_task(const void *argument, size_t task, size_t thread) {
    const exint_conv_job *job = argument;
    const exint_conv *conv = job->conv;
    const folded_plan *plan = conv->plan;
    const exint_window *w = &conv->problem.window;
    const exint_strides s = plan->band.strides;
    const exint_pixel_block block = exint_block_at(w, &plan->grid, task);
    uint8_t *scratch = (uint8_t *)job->scratch + thread * job->scratch_pitch, *band = scratch + plan->band_at;
    const uint8_t **rows = (const uint8_t **)(scratch + plan->rows_at);
    exint_fill_band(w, &plan->band, &block,
                    &(exint_band_source){.data = job->input,
                                         .pitch = w->input_pitch * sizeof(float),
                                         .kernels = exint_codes_kernels_for(conv->context->isa)},
                    band);
    exint_gemm_tile line = {.first_row = exint_first_pixel(w, &block),
                            .rows = block.width,
                            .columns = conv->filter->weights.outputs,
                            .sums = scratch + plan->sums_at,
                            .pitch = s.pixel};
    const exint_depthwise_args args = {.input_rows = rows,
                                       .input_width = SIZE_MAX,
                                       .input_pitch = s.pixel,
                                       .channels = plan->fold * line.columns,
                                       .pixels = exint_divide_up(block.width, plan->fold),
                                       .output_rows = 1,
                                       .kernel_height = w->y.kernel,
                                       .kernel_width = w->x.kernel,
                                       .stride = plan->fold,
                                       .dilation = w->x.dilation,
                                       .weights = conv->packed,
                                       .out = {.data = scratch + plan->sums_at, .pitch = plan->fold * s.pixel}};
    for (size_t image = 0; image < block.images; image++)
        for (size_t y = 0; y < block.height; y++, line.first_row += block.width) {
            for (size_t k = 0; k < w->y.kernel; k++) rows[k] = band + image * s.image + y * s.line + k * s.tap_y;
            plan->kernel->run(&args);
            exint_apply_epilogue(&job->result, &line);
            exint_apply_tail(job->result.tail, line.first_row, line.rows, 0, line.columns);
        }
}

static void run(const exint_conv_job *job) {
    exint_pool_run(job->conv->context->pool, run_task, job, ((const folded_plan *)job->conv->plan)->grid.count);
}

const exint_conv_method exint_folded_method = {.obstacle = obstacle,
                                               .cost = cost,
                                               .plan_bytes = sizeof(folded_plan),
                                               .plan = plan_folded,
                                               .pack = pack,
                                               .run = run,
                                               .applies_tails = true};
