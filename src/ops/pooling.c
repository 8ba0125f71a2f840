#include "ops/pooling.h"

#include "base/size.h"
#include "kernels/pooling.h"
#include "ops/ranges.h"

/* An item of work is one block of channels of one output row. */
typedef struct {
    const exint_pooling *pooling;
    exint_pooling_fn *kernel;
    const char *input;
    char *output;
    size_t block_channels, blocks;
} pooling_job;

/* A window along one axis, cut to the input. */
typedef struct {
    size_t first_tap, taps, counted;
} cut_window;

static cut_window cut(const exint_axis *axis, size_t o, bool count_pads, size_t trailing_pad) {
    size_t first = exint_axis_taps_before(axis, o, 0), taps = exint_axis_taps_before(axis, o, axis->input) - first;
    return (cut_window){first, taps, count_pads ? exint_axis_taps_before(axis, o, axis->input + trailing_pad) : taps};
}

static void average_huge_windows(const exint_pooling_run *r) {
    for (size_t p = 0; p < r->pixels; p++)
        for (size_t c = 0; c < r->channels; c++) {
            const uint8_t *window = (const uint8_t *)r->input + p * r->window_stride + c;
            int64_t sum = 0;
            for (size_t y = 0; y < r->height; y++)
                for (size_t x = 0; x < r->width; x++) sum += window[y * r->y_stride + x * r->x_stride] - r->input_zero;
            ((uint8_t *)r->output)[p * r->output_stride + c] =
                (uint8_t)exint_mean_code(sum, (int64_t)r->divisor, r->ratio, r->codes);
        }
}

/* How many outputs from o on have windows wholly within the input, given that o's is. */
static size_t whole_windows(const exint_axis *axis, size_t o) {
    return exint_min((axis->input + axis->pad - exint_axis_reach(axis)) / axis->stride + 1, axis->output) - o;
}

static void pool_items(const void *job, size_t first, size_t count) {
    const pooling_job *j = job;
    const exint_pooling *p = j->pooling;
    const exint_window *w = &p->window;
    size_t size = exint_type_size(p->type), pixel = w->input_pitch * size;
    exint_pooling_run run = {.y_stride = w->y.dilation * w->x.input * pixel,
                             .x_stride = w->x.dilation * pixel,
                             .window_stride = w->x.stride * pixel,
                             .output_stride = w->output_pitch * size,
                             .input_zero = p->input_zero,
                             .ratio = p->ratio,
                             .codes = p->codes};
    for (size_t item = first; item < first + count; item++) {
        size_t row = item / j->blocks, channel = item % j->blocks * j->block_channels;
        const char *input = j->input + channel * size;
        run.channels = exint_min(j->block_channels, p->channels - channel);
        size_t image = row / w->y.output, oy = row % w->y.output;
        cut_window y = cut(&w->y, oy, p->count_pads, p->trailing_pad_y);
        for (size_t ox = 0; ox < w->x.output; ox += run.pixels) {
            cut_window x = cut(&w->x, ox, p->count_pads, p->trailing_pad_x);
            run.pixels = x.taps == w->x.kernel ? whole_windows(&w->x, ox) : 1;
            run.height = y.taps;
            run.width = x.taps;
            run.divisor = exint_max(y.counted * x.counted, 1);
            size_t top = image * w->y.input + (size_t)exint_axis_input(&w->y, oy, y.first_tap);
            size_t corner = top * w->x.input + (size_t)exint_axis_input(&w->x, ox, x.first_tap);
            run.input = y.taps > 0 && x.taps > 0 ? input + corner * pixel : input;
            run.output = j->output + (row * w->x.output + ox) * run.output_stride + channel * size;
            j->kernel(&run);
        }
    }
}

static void pool(const exint_context *context, const exint_pooling *pooling, exint_pooling_fn *kernel,
                 const void *input, void *output) {
    const exint_window *w = &pooling->window;
    size_t size = exint_type_size(pooling->type), rows = w->batch * w->y.output;
    if (rows == 0 || pooling->channels == 0) return;
    size_t channel_bytes = w->y.kernel * w->x.input * size; /* that one output row reads */

    /* Where rows are too few for the threads, as in global pooling, channels are cut too, by whole cache lines. */
    size_t blocks = exint_divide_up(exint_range_count(context, rows, pooling->channels * channel_bytes), rows);
    size_t block_channels = exint_round_up(exint_divide_up(pooling->channels, blocks), EXINT_CACHE_LINE / size);
    pooling_job job = {.pooling = pooling,
                       .kernel = kernel,
                       .input = input,
                       .output = output,
                       .block_channels = exint_min(block_channels, pooling->channels),
                       .blocks = exint_divide_up(pooling->channels, block_channels)};
    exint_for_ranges(context, pool_items, &job, rows * job.blocks, job.block_channels * channel_bytes);
}

void exint_max_pool(const exint_context *context, const exint_pooling *pooling, const void *input, void *output) {
    const exint_pooling_kernels *kernels = exint_pooling_kernels_for(context->isa);
    pool(context, pooling, pooling->type == EXINT_UINT8 ? kernels->max_u8 : kernels->max_f32, input, output);
}

void exint_average_pool(const exint_context *context, const exint_pooling *pooling, const void *input, void *output) {
    const exint_pooling_kernels *kernels = exint_pooling_kernels_for(context->isa);
    bool huge = exint_checked_mul(pooling->window.y.kernel, pooling->window.x.kernel) >= EXINT_POOLING_MOST_PIXELS;
    exint_pooling_fn *on_codes = huge ? average_huge_windows : kernels->average_u8;
    pool(context, pooling, pooling->type == EXINT_UINT8 ? on_codes : kernels->average_f32, input, output);
}
