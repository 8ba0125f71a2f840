#include "ops/pooling.h"

#include "base/size.h"
#include "kernels/pooling.h"
#include "ops/ranges.h"

/* An item of work is one block of channels of one output row. */
typedef struct {
    const exint_pooling *pooling;
    exint_pooler kernels;
    const char *input;
    char *output;
    size_t block_channels, blocks;
    size_t rows;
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

static exint_pooling_run run_of(const exint_pooling *p) {
    const exint_window *w = &p->window;
    size_t size = exint_type_size(p->type), pixel = w->input_pitch * size;
    return (exint_pooling_run){.y_stride = w->y.dilation * w->x.input * pixel,
                               .x_stride = w->x.dilation * pixel,
                               .window_stride = w->x.stride * pixel,
                               .output_stride = w->output_pitch * size,
                               .input_zero = p->input_zero,
                               .ratio = p->ratio,
                               .codes = p->codes};
}

/* Points the run at output `ox` of a row, and at column `x` of the first input row that it sees. */
static void aim(const pooling_job *j, size_t image, size_t oy, cut_window y, size_t ox, size_t x, size_t channel,
                exint_pooling_run *run) {
    const exint_window *w = &j->pooling->window;
    size_t size = exint_type_size(j->pooling->type);
    size_t top = image * w->y.input + (size_t)exint_axis_input(&w->y, oy, y.first_tap);
    run->height = y.taps;
    run->input = j->input + (y.taps && x < w->x.input ? ((top * w->x.input + x) * w->input_pitch + channel) * size : 0);
    run->output = j->output + ((image * w->y.output + oy) * w->x.output + ox) * run->output_stride + channel * size;
}

static void pool_windows(const void *job, size_t first, size_t count) {
    const pooling_job *j = job;
    const exint_pooling *p = j->pooling;
    const exint_window *w = &p->window;
    exint_pooling_run run = run_of(p);
    for (size_t item = first; item < first + count; item++) {
        size_t row = item / j->blocks, channel = item % j->blocks * j->block_channels;
        run.channels = exint_min(j->block_channels, p->channels - channel);
        size_t image = row / w->y.output, oy = row % w->y.output;
        cut_window y = cut(&w->y, oy, p->count_pads, p->trailing_pad_y);
        for (size_t ox = 0; ox < w->x.output; ox += run.pixels) {
            cut_window x = cut(&w->x, ox, p->count_pads, p->trailing_pad_x);
            run.pixels = x.taps == w->x.kernel ? whole_windows(&w->x, ox) : 1;
            run.width = x.taps;
            run.divisor = exint_max(y.counted * x.counted, 1);
            aim(j, image, oy, y, ox, (size_t)exint_axis_input(&w->x, ox, x.first_tap), channel, &run);
            j->kernels.windows(&run);
        }
    }
}

/* The same outputs, from `ox` on, of each of those rows. */
static void pool_segment(const pooling_job *j, exint_pooling_line *line, size_t channel, size_t ox, size_t first_row,
                         size_t rows) {
    const exint_pooling *p = j->pooling;
    const exint_window *w = &p->window;
    exint_pooling_run *run = &line->run;
    size_t span = exint_axis_span(&w->x, run->pixels), count = 0;
    ptrdiff_t start = exint_axis_input(&w->x, ox, 0);
    size_t x = exint_clamp_size(start, w->x.input);
    line->before = exint_clamp_size(-start, span);
    line->inside = exint_min(span - line->before, w->x.input - x);
    line->after = span - line->before - line->inside;
    int32_t counted[EXINT_POOLING_LINE + EXINT_WIDEST];
    for (size_t o = ox; o < ox + run->pixels; o++) {
        size_t taps = exint_max(cut(&w->x, o, p->count_pads, p->trailing_pad_x).counted, 1);
        for (size_t c = 0; c < run->channels; c++) counted[count++] = (int32_t)taps;
    }
    for (size_t i = 0; i < EXINT_WIDEST; i++) counted[count + i] = 1;
    line->counted = counted;
    size_t most_rows = EXINT_POOLING_LINE / (span * run->channels);
    for (size_t image = first_row / w->y.output, oy = first_row % w->y.output; rows; rows -= line->rows) {
        cut_window y = cut(&w->y, oy, p->count_pads, p->trailing_pad_y);
        line->rows = y.taps == w->y.kernel ? exint_min(whole_windows(&w->y, oy), exint_min(rows, most_rows)) : 1;
        run->divisor = exint_max(y.counted, 1);
        aim(j, image, oy, y, ox, x, channel, run);
        j->kernels.line(line);
        oy += line->rows;
        if (oy == w->y.output) oy = 0, image++;
    }
    line->counted = NULL;
}

/* Here the items go row by row within a block, so that many share a segment's counts. */
static void pool_lines(const void *job, size_t first, size_t count) {
    const pooling_job *j = job;
    const exint_pooling *p = j->pooling;
    const exint_axis *x = &p->window.x;
    exint_pooling_line line = {.run = run_of(p),
                               .input_stride = p->window.input_pitch * exint_type_size(p->type),
                               .dilation = x->dilation,
                               .stride = x->stride};
    line.run.width = x->kernel;
    line.row_stride = p->window.y.stride * x->input * line.input_stride;
    line.output_row_stride = x->output * line.run.output_stride;
    size_t most = (EXINT_POOLING_LINE / j->block_channels - exint_axis_reach(x)) / x->stride + 1;
    for (size_t item = first, rows; item < first + count; item += rows) {
        size_t channel = item / j->rows * j->block_channels, row = item % j->rows;
        rows = exint_min(j->rows - row, first + count - item);
        line.run.channels = exint_min(j->block_channels, p->channels - channel);
        for (size_t ox = 0; ox < x->output; ox += most) {
            line.run.pixels = exint_min(most, x->output - ox);
            pool_segment(j, &line, channel, ox, row, rows);
        }
    }
}

/* How many channels a line should have; 0 if whole windows are the cheaper. The costs are in vectors for a pixel. */
static size_t line_channels(const exint_pooling *p, size_t lanes) {
    enum { PART_VECTOR = 12, STAGING = 6 };
    const exint_axis *x = &p->window.x;
    size_t height = exint_min(p->window.y.kernel, p->window.y.input), reach = exint_axis_reach(x);
    size_t channels = exint_min(p->channels, 4 * lanes);
    while (channels > lanes && 2 * reach * channels > EXINT_POOLING_LINE)
        channels = exint_divide_up(channels, 2 * lanes) * lanes;
    if (x->output == 1 || reach * channels > EXINT_POOLING_LINE) return 0;
    double whole = (double)exint_divide_up(channels, lanes), packed = (double)channels / (double)lanes;
    size_t outputs = exint_min((EXINT_POOLING_LINE / channels - reach) / x->stride + 1, x->output);
    double columns = (double)exint_axis_span(x, outputs) / (double)outputs;
    double by_windows = (double)height * (double)x->kernel * whole + (channels % lanes ? PART_VECTOR : 0);
    double by_line = ((double)height * columns + STAGING) * (channels == p->window.input_pitch ? packed : whole) +
                     (double)x->kernel * (x->stride == 1 ? packed : whole);
    return by_line < by_windows ? channels : 0;
}

/* `lanes` is how many elements a common vector takes at once. */
static void pool(const exint_context *context, const exint_pooling *pooling, exint_pooler kernels, size_t lanes,
                 const void *input, void *output) {
    const exint_window *w = &pooling->window;
    size_t size = exint_type_size(pooling->type), rows = w->batch * w->y.output;
    if (rows == 0 || pooling->channels == 0 || w->x.output == 0) return;
    size_t channel_bytes = w->y.kernel * w->x.input * size; /* that one output row reads */
    size_t in_line = kernels.line ? line_channels(pooling, lanes) : 0;

    /* Where rows are too few for the threads, as in global pooling, channels are cut too, by whole cache lines. */
    size_t blocks = exint_divide_up(exint_range_count(context, rows, pooling->channels * channel_bytes), rows);
    size_t block_channels =
        in_line ? in_line : exint_round_up(exint_divide_up(pooling->channels, blocks), EXINT_CACHE_LINE / size);
    pooling_job job = {.pooling = pooling,
                       .kernels = kernels,
                       .input = input,
                       .output = output,
                       .block_channels = exint_min(block_channels, pooling->channels),
                       .blocks = exint_divide_up(pooling->channels, block_channels),
                       .rows = rows};
    exint_for_ranges(context, in_line ? pool_lines : pool_windows, &job, rows * job.blocks,
                     job.block_channels * channel_bytes);
}

void exint_max_pool(const exint_context *context, const exint_pooling *pooling, const void *input, void *output) {
    const exint_pooling_kernels *kernels = exint_pooling_kernels_for(context->isa);
    bool is_float = pooling->type == EXINT_FLOAT32;
    pool(context, pooling, is_float ? kernels->max_f32 : kernels->max_u8, is_float ? 8 : 32, input, output);
}

void exint_average_pool(const exint_context *context, const exint_pooling *pooling, const void *input, void *output) {
    const exint_pooling_kernels *kernels = exint_pooling_kernels_for(context->isa);
    bool huge = exint_checked_mul(pooling->window.y.kernel, pooling->window.x.kernel) >= EXINT_POOLING_MOST_PIXELS;
    bool is_float = pooling->type == EXINT_FLOAT32;
    exint_pooler on_codes = huge ? (exint_pooler){.windows = average_huge_windows} : kernels->average_u8;
    pool(context, pooling, is_float ? kernels->average_f32 : on_codes, is_float ? 4 : 8, input, output);
}
