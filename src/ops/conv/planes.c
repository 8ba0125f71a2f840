/* Products whose sums might not fit 32 bits: those of 16-bit inputs, and those of very many weights.
 * The input's bits are cut into planes narrow enough that each one's sums do fit. Each plane is an ordinary
 * convolution on bytes, with the same bits of the zero point, and their sums are weighted and added in 64 bits. */
#include "ops/conv/method.h"

#include <string.h>

enum { MOST_PLANES = 16, TASK_ELEMENTS = 16 << 10, TILE_ROWS = 8 };

typedef struct {
    size_t count;
    unsigned bits;
    exint_conv *convs[MOST_PLANES];
    size_t input_pixels, channels, pixels_a_task;
    size_t planes_at, plane_bytes, sums_at, sums_bytes, inner_at;
} planes_plan;

static bool sums_fit(const exint_filter *filter, unsigned bits) {
    return filter->most_magnitude <= INT32_MAX / ((1U << bits) - 1);
}

bool exint_needs_planes(const exint_filter *filter, const exint_conv_problem *problem) {
    return exint_type_size(problem->input_type) == 2 || !sums_fit(filter, 8);
}

/* What turns the input's codes into unsigned ones. */
static uint32_t flip_of(exint_type type) {
    return type == EXINT_INT8 || type == EXINT_INT16 ? 1U << (8 * exint_type_size(type) - 1) : 0;
}

static exint_status plan_planes(exint_conv *conv, exint_error *error) {
    planes_plan *plan = conv->plan;
    const exint_weights *weights = &conv->filter->weights;
    const exint_window *w = &conv->problem.window;
    for (plan->bits = 8; !sums_fit(conv->filter, plan->bits); plan->bits /= 2)
        if (plan->bits == 1)
            return exint_fail(error, EXINT_LIMIT, "one output's weights add up to more than 2^31 in absolute value");
    plan->count = 8 * exint_type_size(conv->problem.input_type) / plan->bits;
    plan->input_pixels = w->batch * w->y.input * w->x.input;
    plan->channels = weights->groups * weights->inputs;
    plan->pixels_a_task = exint_divide_up(TASK_ELEMENTS, exint_max(plan->channels, weights->outputs));

    exint_conv_problem on_plane = conv->problem;
    on_plane.input_type = EXINT_UINT8;
    on_plane.window.input_pitch = plan->channels;
    on_plane.window.output_pitch = weights->outputs;
    for (size_t p = 0; p < plan->count; p++)
        EXINT_TRY(exint_conv_create_plane(conv, &on_plane, &plan->convs[p], error));

    plan->plane_bytes = exint_round_up(plan->input_pixels * plan->channels, EXINT_CACHE_LINE);
    plan->sums_bytes = exint_output_pixels(w) * weights->outputs * sizeof(int32_t);
    plan->planes_at = exint_reserve(&conv->scratch_bytes, plan->count * plan->plane_bytes);
    plan->sums_at = exint_reserve(&conv->scratch_bytes, plan->count * plan->sums_bytes);
    plan->inner_at = exint_reserve(&conv->scratch_bytes, plan->convs[0]->scratch_bytes);
    conv->sums.are_floats = true;
    return exint_allocate(&conv->context->heap, weights->outputs, sizeof(int32_t), (void *)&conv->owned, error);
}

static void set_epilogue(exint_conv *conv, const exint_epilogue *epilogue) {
    planes_plan *plan = conv->plan;
    uint32_t zero = (uint32_t)epilogue->input_zero + flip_of(conv->problem.input_type);
    exint_epilogue sums_only = exint_plain_epilogue(EXINT_INT32);
    for (size_t p = 0; p < plan->count; p++) {
        sums_only.input_zero = (int32_t)(zero >> p * plan->bits & ((1U << plan->bits) - 1));
        exint_conv_set_epilogue(plan->convs[p], &sums_only);
    }
    int32_t *bias = conv->owned;
    for (size_t c = 0; c < conv->filter->weights.outputs; c++) bias[c] = epilogue->bias ? epilogue->bias[c] : 0;
}

/* With all in arguments, the compiler can see that the stores change none of it, and vectorizes. */
static void cut_plane(size_t count, exint_type type, const void *restrict codes, unsigned shift, unsigned bits,
                      uint8_t *restrict plane) {
    const uint16_t flip = (uint16_t)flip_of(type), mask = (uint16_t)((1U << bits) - 1);
    const uint16_t *words = codes;
    const uint8_t *bytes = codes;
    if (exint_type_size(type) == 1)
        for (size_t i = 0; i < count; i++) plane[i] = (uint8_t)((bytes[i] ^ flip) >> shift & mask);
    else
        for (size_t i = 0; i < count; i++) plane[i] = (uint8_t)((words[i] ^ flip) >> shift & mask);
}

static void cut_planes(const void *argument, size_t task, size_t thread) {
    (void)thread;
    const exint_conv_job *job = argument;
    const planes_plan *plan = job->conv->plan;
    exint_type type = job->conv->problem.input_type;
    size_t first = task * plan->pixels_a_task, end = exint_min(first + plan->pixels_a_task, plan->input_pixels);
    size_t pitch = job->conv->problem.window.input_pitch, together = pitch == plan->channels ? end - first : 1;
    for (size_t pixel = first; pixel < end; pixel += together)
        for (size_t p = 0; p < plan->count; p++)
            cut_plane(together * plan->channels, type,
                      (const char *)job->io->input + pixel * pitch * exint_type_size(type), (unsigned)p * plan->bits,
                      plan->bits,
                      (uint8_t *)job->io->scratch + plan->planes_at + p * plan->plane_bytes + pixel * plan->channels);
}

static const int32_t *sums_of_plane(const exint_conv_job *job, size_t p, size_t pixel, size_t channel) {
    const planes_plan *plan = job->conv->plan;
    const char *plane = (const char *)job->io->scratch + plan->sums_at + p * plan->sums_bytes;
    return (const int32_t *)plane + pixel * job->conv->filter->weights.outputs + channel;
}

/* Totals are below 2^48, so doubles hold them exactly, and unlike 64-bit integers they convert to float in vectors. */
static void add_planes(const exint_conv_job *job, size_t pixel, size_t channel, size_t count, double *totals) {
    const planes_plan *plan = job->conv->plan;
    const int32_t *bias = (const int32_t *)job->conv->owned + channel;
    for (size_t c = 0; c < count; c++) totals[c] = bias[c];
    for (size_t p = 0; p < plan->count; p++) {
        const int32_t *sums = sums_of_plane(job, p, pixel, channel);
        double weight = 1U << p * plan->bits;
        for (size_t c = 0; c < count; c++) totals[c] += weight * sums[c];
    }
}

/* The same for two planes, as is usual, in one pass. */
static void add_two_planes(const exint_conv_job *job, size_t pixel, size_t channel, size_t count,
                           float *restrict totals) {
    const int32_t *bias = (const int32_t *)job->conv->owned + channel;
    const int32_t *low = sums_of_plane(job, 0, pixel, channel), *high = sums_of_plane(job, 1, pixel, channel);
    double weight = 1U << ((const planes_plan *)job->conv->plan)->bits;
    for (size_t c = 0; c < count; c++) totals[c] = (float)(weight * high[c] + low[c] + bias[c]);
}

static void finish_tile(const exint_conv_job *job, size_t pixel, size_t rows, size_t channel, size_t columns) {
    bool wants_sums = job->conv->epilogue.params.output_type == EXINT_INT32;
    union {
        float reals[EXINT_WIDEST];
        uint32_t wrapped[EXINT_WIDEST];
    } tile[TILE_ROWS];
    if (columns < EXINT_WIDEST) memset(tile, 0, sizeof tile); /* it is read in whole vectors */
    for (size_t r = 0; r < rows; r++) {
        if (!wants_sums && ((const planes_plan *)job->conv->plan)->count == 2) {
            add_two_planes(job, pixel + r, channel, columns, tile[r].reals);
            continue;
        }
        double totals[EXINT_WIDEST];
        add_planes(job, pixel + r, channel, columns, totals);
        for (size_t c = 0; wants_sums && c < columns; c++) tile[r].wrapped[c] = (uint32_t)(int64_t)totals[c];
        for (size_t c = 0; !wants_sums && c < columns; c++) tile[r].reals[c] = (float)totals[c];
    }
    exint_conv_apply_epilogue(job, pixel,
                              (exint_epilogue_tile){rows, columns, channel, tile, .sums_pitch = sizeof tile[0]});
}

static void finish_planes(const void *argument, size_t task, size_t thread) {
    (void)thread;
    const exint_conv_job *job = argument;
    const planes_plan *plan = job->conv->plan;
    size_t channels = job->conv->filter->weights.outputs;
    size_t end = exint_min((task + 1) * plan->pixels_a_task, exint_output_pixels(&job->conv->problem.window));
    for (size_t pixel = task * plan->pixels_a_task; pixel < end; pixel += TILE_ROWS)
        for (size_t c = 0; c < channels; c += EXINT_WIDEST)
            finish_tile(job, pixel, exint_min(TILE_ROWS, end - pixel), c, exint_min(EXINT_WIDEST, channels - c));
}

static void run(const exint_conv *conv, const exint_conv_io *io) {
    const planes_plan *plan = conv->plan;
    char *scratch = io->scratch;
    exint_conv_run_tasks(conv, io, cut_planes, exint_divide_up(plan->input_pixels, plan->pixels_a_task));
    for (size_t p = 0; p < plan->count; p++)
        exint_conv_run(plan->convs[p], &(exint_conv_io){scratch + plan->planes_at + p * plan->plane_bytes,
                                                        scratch + plan->sums_at + p * plan->sums_bytes,
                                                        .scratch = scratch + plan->inner_at});
    exint_conv_run_tasks(conv, io, finish_planes,
                         exint_divide_up(exint_output_pixels(&conv->problem.window), plan->pixels_a_task));
}

static void destroy(exint_conv *conv) {
    planes_plan *plan = conv->plan;
    for (size_t p = 0; p < plan->count; p++) exint_conv_destroy(plan->convs[p]);
}

static void repack(const exint_conv *conv) { exint_conv_repack(((const planes_plan *)conv->plan)->convs[0]); }

const exint_conv_method exint_planes_method = {.plan_bytes = sizeof(planes_plan),
                                               .plan = plan_planes,
                                               .run = run,
                                               .set_epilogue = set_epilogue,
                                               .repack = repack,
                                               .destroy = destroy};
