/* Depthwise convolution, where each channel has one filter of its own. */
#include "kernels/depthwise.h"
#include "base/tasks.h"
#include "ops/conv/method.h"

#include <string.h>

typedef struct {
    const exint_depthwise_kernel *kernel;
    size_t stacks, strip_rows;
    size_t strips;                           /* of one image */
    size_t strips_together, pixels_together; /* the most that the kernel is given at once */
    size_t parts, part_channels;             /* of a strip */
    size_t tasks;
    size_t sets, block_bytes; /* of weights: a set for each output row that stacks could yield */
    size_t rows_at, stacked_at, stack_pitch, sums_at, sums_pitch;
} depthwise_plan;

static const exint_depthwise_kernel *kernel_for(const exint_filter *filter) {
    exint_isa isa = filter->context->isa;
    if (filter->weights.type == EXINT_FLOAT32) return exint_depthwise_f32_kernels_for(isa);
    const exint_depthwise_kernel *on_bytes = exint_depthwise_u8_kernels_for(isa);
    return on_bytes->run && filter->fits_bytes ? on_bytes : exint_depthwise_i16_kernels_for(isa);
}

static const char *obstacle(const exint_filter *filter, const exint_conv_problem *problem) {
    enum { MOST_STACKED_PIXELS = 1 << 14 }; /* bounds the scratch */
    const exint_weights *w = &filter->weights;
    const exint_axis *x = &problem->window.x;
    if (w->inputs != 1 || w->outputs != w->groups) return "each group must have one input and one output channel";
    if (filter->lacks_finite_taps) return "a weight is not finite, so the padding would count";
    size_t columns = exint_axis_span(x, 2 * EXINT_DEPTHWISE_SPARE + 1);
    return columns * w->height > MOST_STACKED_PIXELS ? "its windows are too large, or too far apart" : NULL;
}

/* Fitted, as in blocking.h: four vectors of taps a cycle, and as long as for 8 taps to stack and to write each. */
static double cost(const exint_filter *filter, const exint_conv_problem *problem) {
    double vectors = (double)exint_divide_up(4 * filter->weights.outputs, kernel_for(filter)->block);
    return (double)exint_output_pixels(&problem->window) * vectors * (double)(filter->taps + 8) / 4;
}

/* Tasks share out the strips. If those are too few for the threads, each is cut into parts of its channels as well,
 * which end with cache lines so that no two threads write to one. */
static void cut_into_tasks(const exint_conv *conv, depthwise_plan *plan) {
    size_t threads = conv->context->threads, channels = conv->filter->weights.outputs;
    size_t strips = conv->problem.window.batch * plan->strips;
    size_t wanted = exint_task_count(threads, cost(conv->filter, &conv->problem), SIZE_MAX);
    plan->part_channels = channels;
    if (strips < exint_min(wanted, 2 * threads))
        plan->part_channels =
            exint_round_up(EXINT_CACHE_LINE / exint_type_size(conv->filter->weights.type), plan->kernel->block);
    plan->parts = exint_divide_up(channels, plan->part_channels);
    plan->tasks = exint_min(wanted, strips * plan->parts);
}

static exint_status list_taps(exint_conv *conv, exint_error *error) {
    const depthwise_plan *plan = conv->plan;
    const exint_axis *x = &conv->problem.window.x;
    EXINT_TRY(
        exint_allocate(&conv->context->heap, plan->stacks * x->kernel, sizeof(size_t), (void *)&conv->owned, error));
    size_t *tap = conv->owned;
    for (size_t s = 0; s < plan->stacks; s++)
        for (size_t k = 0; k < x->kernel; k++)
            *tap++ = s * plan->kernel->stack / 2 * plan->stack_pitch + k * x->dilation * plan->kernel->block * 4;
    return EXINT_OK;
}

static exint_status plan_depthwise(exint_conv *conv, exint_error *error) {
    size_t sums_bytes = conv->context->machine.l1_bytes, stacked_bytes = sums_bytes / 2; /* fitted, as in blocking.h */
    depthwise_plan *plan = conv->plan;
    const exint_window *w = &conv->problem.window;
    const exint_depthwise_kernel *kernel = plan->kernel = kernel_for(conv->filter);
    size_t channels = exint_round_up(conv->filter->weights.outputs, kernel->block);
    plan->stacks = exint_divide_up(w->y.kernel, kernel->stack);
    plan->strip_rows = w->y.kernel % kernel->stack != 0 && w->y.stride == w->y.dilation ? 2 : 1;
    plan->strips = exint_divide_up(w->y.output, plan->strip_rows);

    size_t column_bytes = kernel->block * 4;
    bool on_floats = kernel->stack == 1;
    size_t unit = on_floats ? EXINT_DEPTHWISE_FLOAT_PIXELS : EXINT_DEPTHWISE_SPARE + 1;
    size_t pixel_bytes =
        on_floats ? channels * sizeof(float) : plan->stacks * column_bytes * w->x.stride; /* a tail finds them again */
    size_t pixels = exint_round_up(exint_vary_block(conv, stacked_bytes / pixel_bytes), unit);
    plan->pixels_together = exint_round_up(exint_divide_up(w->x.output, exint_divide_up(w->x.output, pixels)), unit);
    plan->stack_pitch =
        on_floats ? 0 : exint_axis_span(&w->x, plan->pixels_together + EXINT_DEPTHWISE_SPARE) * column_bytes;

    enum { MOST_STRIPS = 8 }; /* bounds the stacks in the scratch */
    bool strips_share_stacks = !on_floats && plan->strip_rows * w->y.stride == 2 * w->y.dilation;
    size_t strip_bytes = 2 * plan->pixels_together * (w->x.stride + 1) * channels; /* of input and output */
    plan->strips_together =
        strips_share_stacks ? exint_min(conv->context->machine.l2_bytes / 8 / strip_bytes + 1, MOST_STRIPS) : 1;
    cut_into_tasks(conv, plan);

    size_t bytes = 0;
    plan->sums_pitch =
        exint_min(channels, exint_round_up(sums_bytes / (8 * plan->pixels_together) + 1, kernel->block)) * 4;
    plan->rows_at =
        exint_reserve(&bytes, (2 * plan->strips_together + plan->stacks * kernel->stack) * sizeof(uint8_t *));
    plan->stacked_at = exint_reserve(
        &bytes, exint_checked_mul(plan->strips_together + (plan->stacks - 1) * kernel->stack / 2, plan->stack_pitch));
    plan->sums_at = exint_reserve(&bytes, 2 * plan->pixels_together * plan->sums_pitch);
    conv->scratch_bytes = exint_checked_mul(bytes, conv->context->threads);

    plan->sets = on_floats ? 1 : 2;
    plan->block_bytes = w->x.kernel * plan->sets * plan->stacks * kernel->block * 4;
    conv->sums = (exint_sums_kind){.are_floats = on_floats, .centring = kernel->centring};
    conv->packing = kernel->stack == 4 ? EXINT_STACKS_OF_BYTES : EXINT_STACKS_OF_WORDS;
    conv->parts = channels / kernel->block +
                  (kernel->overlaps && channels > kernel->block && channels > conv->filter->weights.outputs);
    conv->packed_bytes = exint_checked_mul(conv->parts, plan->block_bytes);
    return on_floats ? EXINT_OK : list_taps(conv, error);
}

static void pack_weight(const exint_filter *filter, size_t stack, size_t channel, size_t y, size_t x, void *lane,
                        size_t slot) {
    ptrdiff_t at = exint_weight_at(&filter->weights, channel, y, x, 0);
    if (stack == 1)
        *(float *)lane = exint_weight_real(&filter->weights, at);
    else if (stack == 2)
        ((int16_t *)lane)[slot] = (int16_t)(exint_weight_code(&filter->weights, at) - filter->zeros[channel]);
    else
        ((int8_t *)lane)[slot] = (int8_t)(exint_weight_code(&filter->weights, at) - filter->zeros[channel]);
}

static void pack(const exint_conv *conv, size_t part, void *packed) {
    const depthwise_plan *plan = conv->plan;
    const exint_weights *w = &conv->filter->weights;
    const size_t stack = plan->kernel->stack, block = plan->kernel->block;
    const size_t first = part * block < w->outputs ? part * block : w->outputs - block; /* the latter overlaps */
    const size_t channels = exint_min(block, w->outputs - first);
    char *to = (char *)packed + part * plan->block_bytes;
    memset(to, 0, plan->block_bytes);
    for (size_t down = 0; down < (w->height % stack != 0 ? 2 : 1); down++)
        for (size_t y = 0; y < w->height; y++)
            for (size_t x = 0; x < w->width; x++) {
                char *lanes = to + (((y + down) / stack * w->width + x) * plan->sets + down) * block * 4;
                for (size_t c = 0; c < channels; c++)
                    pack_weight(conv->filter, stack, first + c, y, x, lanes + 4 * c, (y + down) % stack);
            }
}

/* A pixel of the output. */
typedef struct {
    size_t image, y, x;
} place;

static size_t index_of(const exint_window *w, place at) { return (at.image * w->y.output + at.y) * w->x.output + at.x; }

/* Points `args` at the input rows that an output row sees, from the given channel on. */
static void find_rows(const exint_conv_job *job, place at, size_t channel, exint_depthwise_args *args, char *scratch) {
    const depthwise_plan *plan = job->conv->plan;
    const exint_window *w = &job->conv->problem.window;
    const uint8_t **rows = (const uint8_t **)(scratch + plan->rows_at);
    const uint8_t *input = (const uint8_t *)job->input + channel * exint_type_size(job->conv->problem.input_type);
    const size_t last_strip = (args->output_rows - 1) / plan->strip_rows;
    const size_t needed = w->y.kernel + (args->output_rows - 1) * (2 / plan->strip_rows);
    for (size_t i = 0; i < 2 * last_strip + plan->stacks * plan->kernel->stack; i++) {
        ptrdiff_t row = exint_axis_input(&w->y, at.y, i);
        bool is_read = row >= 0 && (size_t)row < w->y.input && i < needed;
        rows[i] = is_read ? input + (at.image * w->y.input + (size_t)row) * w->x.input * args->input_pitch : NULL;
    }
    args->input_rows = rows;
    args->paddings = job->conv->epilogue.paddings + channel;
    args->weights = (const char *)job->conv->packed + channel / plan->kernel->block * plan->block_bytes;
}

static bool fuses(const exint_result *result) {
    return exint_result_fuses_floats(result) || (exint_result_fuses(result) && !result->residual);
}

/* The output's channels from `first` to `end`, for as many pixels as `args` has. */
static void convolve_pixels(const exint_conv_job *job, place at, size_t first, size_t end, exint_depthwise_args *args,
                            char *scratch) {
    const depthwise_plan *plan = job->conv->plan;
    const exint_window *w = &job->conv->problem.window;
    size_t pixel = index_of(w, at);
    if (fuses(&job->result)) {
        find_rows(job, at, first, args, scratch);
        args->channels = end - first;
        args->out = exint_fused_output(&job->result, pixel, first);
        args->row_pitch = w->x.output * args->out.pitch;
        plan->kernel->run(args);
        return;
    }
    char *sums = scratch + plan->sums_at;
    args->out = (exint_tile_output){.data = sums, .pitch = plan->sums_pitch};
    args->row_pitch = args->pixels * plan->sums_pitch;
    for (size_t c = first; c < end; c += args->channels) {
        find_rows(job, at, c, args, scratch);
        args->channels = exint_min(plan->sums_pitch / 4, end - c);
        plan->kernel->run(args);
        for (size_t r = 0; r < args->output_rows; r++)
            exint_apply_epilogue(&job->result, &(exint_gemm_tile){.first_row = pixel + r * w->x.output,
                                                                  .rows = args->pixels,
                                                                  .first_column = c,
                                                                  .columns = args->channels,
                                                                  .sums = sums + r * args->row_pitch,
                                                                  .pitch = plan->sums_pitch});
    }
}

static void run_task(const void *argument, size_t task, size_t thread) {
    const exint_conv_job *job = argument;
    const exint_conv *conv = job->conv;
    const depthwise_plan *plan = conv->plan;
    const exint_window *w = &conv->problem.window;
    char *scratch = job->scratch + thread * job->scratch_pitch;
    exint_depthwise_args args = {.stacks = plan->stacks,
                                 .input_width = w->x.input,
                                 .input_pitch = w->input_pitch * exint_type_size(conv->problem.input_type),
                                 .flip = conv->problem.input_type == EXINT_INT8 ? 0x80 : 0,
                                 .strip_rows = plan->strip_rows,
                                 .kernel_height = w->y.kernel,
                                 .kernel_width = w->x.kernel,
                                 .stride = w->x.stride,
                                 .dilation = w->x.dilation,
                                 .scratch = scratch + plan->stacked_at,
                                 .stack_pitch = plan->stack_pitch,
                                 .taps = conv->owned};
    exint_interval share = exint_cut_part(w->batch * plan->strips * plan->parts, 1, plan->tasks, task);
    size_t strip = share.first / plan->parts, part = share.first % plan->parts;
    for (size_t left = share.count, strips; left > 0; strip += strips, part = 0) {
        strips = 1;
        if (plan->parts == 1 && fuses(&job->result))
            strips = exint_min(exint_min(plan->strips_together, left), plan->strips - strip % plan->strips);
        size_t parts = exint_min(left, plan->parts - part), first = part * plan->part_channels;
        size_t end = exint_min(first + parts * plan->part_channels, conv->filter->weights.outputs);
        place at = {.image = strip / plan->strips, .y = strip % plan->strips * plan->strip_rows};
        args.output_rows = exint_min(strips * plan->strip_rows, w->y.output - at.y);
        for (; at.x < w->x.output; at.x += args.pixels) {
            args.pixels = exint_min(plan->pixels_together, w->x.output - at.x);
            args.first_column = exint_axis_input(&w->x, at.x, 0);
            convolve_pixels(job, at, first, end, &args, scratch);
            for (size_t r = 0; r < args.output_rows; r++)
                exint_apply_tail(job->result.tail, index_of(w, at) + r * w->x.output, args.pixels, first, end - first);
        }
        left -= strips * parts;
    }
}

static void run(const exint_conv_job *job) {
    exint_pool_run(job->conv->context->pool, run_task, job, ((const depthwise_plan *)job->conv->plan)->tasks);
}

const exint_conv_method exint_depthwise_method = {.obstacle = obstacle,
                                                  .cost = cost,
                                                  .plan_bytes = sizeof(depthwise_plan),
                                                  .plan = plan_depthwise,
                                                  .pack = pack,
                                                  .run = run,
                                                  .applies_tails = true};
