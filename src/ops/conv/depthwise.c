/* Depthwise convolution, where each channel has one filter of its own. */
#include "kernels/depthwise.h"
#include "ops/conv/method.h"

#include <string.h>

typedef struct {
    const exint_depthwise_kernel *kernel;
    size_t stacks, rows_together, pixels_together;
    size_t row_groups, tasks; /* a group is the rows of one image that are done together */
    size_t block_bytes;
    size_t rows_at, stacked_at, sums_at, sums_pitch;
} depthwise_plan;

static const exint_depthwise_kernel *kernel_for(const exint_filter *filter) {
    exint_isa isa = filter->context->isa;
    if (filter->weights.type == EXINT_FLOAT32) return exint_depthwise_f32_kernels_for(isa);
    const exint_depthwise_kernel *on_bytes = exint_depthwise_u8_kernels_for(isa);
    return on_bytes->run && filter->fits_bytes ? on_bytes : exint_depthwise_i16_kernels_for(isa);
}

static const char *obstacle(const exint_filter *filter, const exint_conv_problem *problem) {
    enum { MOST_STACKED_PIXELS = 1 << 14 };
    const exint_weights *w = &filter->weights;
    const exint_axis *x = &problem->window.x;
    if (w->inputs != 1 || w->outputs != w->groups) return "each group must have one input and one output channel";
    size_t columns = exint_axis_span(x, 2 * EXINT_DEPTHWISE_SPARE + 1);
    return columns * w->height > MOST_STACKED_PIXELS ? "its windows are too large, or too far apart" : NULL;
}

static double cost(const exint_filter *filter, const exint_conv_problem *problem) {
    double vectors = (double)exint_divide_up(4 * filter->weights.outputs, kernel_for(filter)->block);
    return (double)exint_output_pixels(&problem->window) * vectors * (double)(filter->taps + 8) / 4;
}

static exint_status plan_depthwise(exint_conv *conv, exint_error *error) {
    enum { STACKED_BYTES = 16 << 10, SUMS_BYTES = 32 << 10, LEAST_TASK_CYCLES = 3000, TASKS_A_THREAD = 4 };
    (void)error;
    depthwise_plan *plan = conv->plan;
    const exint_window *w = &conv->problem.window;
    const exint_depthwise_kernel *kernel = plan->kernel = kernel_for(conv->filter);
    size_t channels = exint_round_up(conv->filter->weights.outputs, kernel->block);
    plan->stacks = exint_divide_up(w->y.kernel, kernel->stack);
    plan->rows_together = w->y.kernel % kernel->stack != 0 && w->y.stride == w->y.dilation ? 2 : 1;
    plan->row_groups = exint_divide_up(w->y.output, plan->rows_together);

    size_t column_bytes = plan->stacks * kernel->block * 4;
    size_t pixels = exint_round_up(exint_vary_block(conv, STACKED_BYTES / (column_bytes * w->x.stride)), 4);
    plan->pixels_together = exint_round_up(exint_divide_up(w->x.output, exint_divide_up(w->x.output, pixels)), 4);
    size_t columns = exint_axis_span(&w->x, plan->pixels_together + EXINT_DEPTHWISE_SPARE);

    size_t worthwhile =
        (size_t)fmin(cost(conv->filter, &conv->problem) / LEAST_TASK_CYCLES, (double)(TASKS_A_THREAD * conv->threads));
    plan->tasks = conv->threads == 1 || worthwhile < 2
                      ? 1
                      : exint_min(exint_round_up(worthwhile, conv->threads), w->batch * plan->row_groups);

    size_t bytes = 0;
    plan->sums_pitch =
        exint_min(channels, exint_round_up(SUMS_BYTES / (8 * plan->pixels_together) + 1, kernel->block)) * 4;
    plan->rows_at = exint_reserve(&bytes, plan->stacks * kernel->stack * sizeof(uint8_t *));
    plan->stacked_at = exint_reserve(&bytes, exint_checked_mul(columns, column_bytes));
    plan->sums_at = exint_reserve(&bytes, 2 * plan->pixels_together * plan->sums_pitch);
    conv->scratch_bytes = exint_checked_mul(bytes, conv->threads);

    plan->block_bytes = w->x.kernel * 2 * column_bytes;
    conv->sums = (exint_sums_kind){kernel->stack == 1, .centring = kernel->centring};
    conv->packing = kernel->stack == 4 ? EXINT_STACKS_OF_BYTES : EXINT_STACKS_OF_WORDS;
    conv->parts = channels / kernel->block;
    conv->packed_bytes = exint_checked_mul(conv->parts, plan->block_bytes);
    return EXINT_OK;
}

static void pack_weight(const exint_filter *filter, size_t stack, size_t channel, size_t y, size_t x, void *lane,
                        size_t slot) {
    ptrdiff_t at = exint_weight_at(&filter->weights, channel, y, x, 0);
    if (stack == 1)
        *(float *)lane = ((const float *)filter->weights.data)[at];
    else if (stack == 2)
        ((int16_t *)lane)[slot] = (int16_t)(exint_weight_code(&filter->weights, at) - filter->zeros[channel]);
    else
        ((int8_t *)lane)[slot] = (int8_t)(exint_weight_code(&filter->weights, at) - filter->zeros[channel]);
}

static void pack(const exint_conv *conv, size_t part, void *packed) {
    const depthwise_plan *plan = conv->plan;
    const exint_weights *w = &conv->filter->weights;
    size_t stack = plan->kernel->stack, block = plan->kernel->block,
           channels = exint_min(block, w->outputs - part * block);
    char *to = (char *)packed + part * plan->block_bytes;
    memset(to, 0, plan->block_bytes);
    for (size_t down = 0; down < (w->height % stack != 0 ? 2 : 1); down++)
        for (size_t y = 0; y < w->height; y++)
            for (size_t x = 0; x < w->width; x++) {
                char *lanes = to + (((y + down) / stack * w->width + x) * 2 + down) * block * 4;
                for (size_t c = 0; c < channels; c++)
                    pack_weight(conv->filter, stack, part * block + c, y, x, lanes + 4 * c, (y + down) % stack);
            }
}

/* Points `args` at the rows that output row y of an image sees, from the given channel on. */
static void find_rows(const exint_conv_job *job, size_t image, size_t y, size_t channel, exint_depthwise_args *args,
                      char *scratch) {
    const depthwise_plan *plan = job->conv->plan;
    const exint_window *w = &job->conv->problem.window;
    const uint8_t **rows = (const uint8_t **)(scratch + plan->rows_at);
    const uint8_t *input = (const uint8_t *)job->io->input + channel * exint_type_size(job->conv->problem.input_type);
    for (size_t i = 0; i < plan->stacks * plan->kernel->stack; i++) {
        ptrdiff_t row = exint_axis_input(&w->y, y, i);
        bool is_read = row >= 0 && (size_t)row < w->y.input && i < w->y.kernel + args->output_rows - 1;
        rows[i] = is_read ? input + (image * w->y.input + (size_t)row) * w->x.input * args->input_pitch : NULL;
    }
    args->input_rows = rows;
    args->weights = (const char *)job->conv->packed + channel / plan->kernel->block * plan->block_bytes;
}

static void convolve_pixels(const exint_conv_job *job, size_t image, size_t y, size_t x, exint_depthwise_args *args,
                            char *scratch) {
    const depthwise_plan *plan = job->conv->plan;
    const exint_window *w = &job->conv->problem.window;
    size_t pixel = (image * w->y.output + y) * w->x.output + x, channels = job->conv->filter->weights.outputs;
    if (job->fused && !job->io->residual) {
        find_rows(job, image, y, 0, args, scratch);
        args->channels = channels;
        args->out = exint_fused_output(job, pixel, 0);
        args->row_pitch = w->x.output * args->out.pitch;
        plan->kernel->run(args);
        return;
    }
    args->out = (exint_tile_output){.data = scratch + plan->sums_at, .pitch = plan->sums_pitch};
    args->row_pitch = args->pixels * plan->sums_pitch;
    for (size_t c = 0; c < channels; c += args->channels) {
        find_rows(job, image, y, c, args, scratch);
        args->channels = exint_min(plan->sums_pitch / 4, channels - c);
        plan->kernel->run(args);
        for (size_t r = 0; r < args->output_rows; r++)
            exint_conv_apply_epilogue(job, pixel + r * w->x.output,
                                      (exint_epilogue_tile){args->pixels, args->channels, c,
                                                            (char *)args->out.data + r * args->row_pitch,
                                                            .sums_pitch = plan->sums_pitch});
    }
}

static void run_task(const void *argument, size_t task, size_t thread) {
    const exint_conv_job *job = argument;
    const exint_conv *conv = job->conv;
    const depthwise_plan *plan = conv->plan;
    const exint_window *w = &conv->problem.window;
    char *scratch = exint_thread_scratch(job, thread);
    uint8_t flip = conv->problem.input_type == EXINT_INT8 ? 0x80 : 0;
    exint_depthwise_args args = {.stacks = plan->stacks,
                                 .input_width = w->x.input,
                                 .input_pitch = w->input_pitch * exint_type_size(conv->problem.input_type),
                                 .flip = flip,
                                 .padding = conv->epilogue.zero ^ flip,
                                 .kernel_height = w->y.kernel,
                                 .kernel_width = w->x.kernel,
                                 .stride = w->x.stride,
                                 .dilation = w->x.dilation,
                                 .scratch = scratch + plan->stacked_at};
    size_t groups = w->batch * plan->row_groups, end = exint_part_start(groups, plan->tasks, task + 1);
    for (size_t group = exint_part_start(groups, plan->tasks, task); group < end; group++) {
        size_t image = group / plan->row_groups, y = group % plan->row_groups * plan->rows_together;
        args.output_rows = exint_min(plan->rows_together, w->y.output - y);
        for (size_t x = 0; x < w->x.output; x += args.pixels) {
            args.pixels = exint_min(plan->pixels_together, w->x.output - x);
            args.first_column = exint_axis_input(&w->x, x, 0);
            convolve_pixels(job, image, y, x, &args, scratch);
        }
    }
}

static void run(const exint_conv *conv, const exint_conv_io *io) {
    exint_conv_run_tasks(conv, io, run_task, ((const depthwise_plan *)conv->plan)->tasks);
}

const exint_conv_method exint_depthwise_method = {obstacle,       cost, sizeof(depthwise_plan),
                                                  plan_depthwise, pack, .run = run};
