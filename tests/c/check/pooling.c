/* The pooling kernels. */
#include "ops/pooling.h"
#include "cases.h"

static void pool_plainly(const exint_pooling *p, bool is_max, const void *input, size_t pixel, size_t c, void *output) {
    const exint_window *w = &p->window;
    float most = p->type == EXINT_UINT8 ? 0 : -INFINITY;
    double real_sum = 0, column_sum = 0;
    int64_t sum = 0, count = 0;
    for (size_t tap = 0; tap < w->y.kernel * w->x.kernel; tap++) {
        ptrdiff_t y = exint_axis_input(&w->y, pixel / w->x.output % w->y.output, tap % w->y.kernel);
        ptrdiff_t x = exint_axis_input(&w->x, pixel % w->x.output, tap / w->y.kernel);
        if (tap % w->y.kernel == 0) real_sum += column_sum, column_sum = 0;
        bool is_inside = (size_t)y < w->y.input && (size_t)x < w->x.input;
        bool is_declared =
            y < (ptrdiff_t)(w->y.input + p->trailing_pad_y) && x < (ptrdiff_t)(w->x.input + p->trailing_pad_x);
        count += p->count_pads ? is_declared : is_inside;
        if (!is_inside) continue;
        size_t at =
            ((pixel / w->x.output / w->y.output * w->y.input + (size_t)y) * w->x.input + (size_t)x) * w->input_pitch +
            c;
        float value = p->type == EXINT_UINT8 ? (float)((const uint8_t *)input)[at] : ((const float *)input)[at];
        if (value > most || isnan(value)) most = value;
        column_sum += value;
        if (p->type == EXINT_UINT8) sum += (int32_t)value - p->input_zero;
    }
    size_t at = pixel * w->output_pitch + c;
    count += count == 0;
    if (p->type == EXINT_FLOAT32)
        ((float *)output)[at] = is_max ? most : (float)((real_sum + column_sum) / (double)count);
    else
        ((uint8_t *)output)[at] = (uint8_t)(is_max ? (int32_t)most : exint_mean_code(sum, count, p->ratio, p->codes));
}

static void check_pooling(const check *t, const exint_pooling *p, bool is_max, const void *input) {
    const exint_window *w = &p->window;
    size_t pixels = w->batch * w->y.output * w->x.output, count = (pixels - 1) * w->output_pitch + p->channels;
    void *want = check_buffer(count * exint_type_size(p->type)), *got = check_buffer(count * exint_type_size(p->type));
    for (size_t i = 0; i < pixels * p->channels; i++)
        pool_plainly(p, is_max, input, i / p->channels, i % p->channels, want);
    (is_max ? exint_max_pool : exint_average_pool)(t->context, p, input, got);
    check_equal(is_max ? "max" : "mean", p->type, want, got, count);
}

CHECK(pooling, 280) {
    void *input;
    size_t count;
    exint_pooling p = random_pooling(t->index + 1, &input, &count);
    check_pooling(t, &p, true, input);
    check_pooling(t, &p, false, input);
}

/* One or two rows of output, with enough work that threads cut the channels. */
CHECK(pooling_by_channels, 12) {
    exint_pooling p = {.channels = check_size(200, 700),
                       .type = check_one_in(2) ? EXINT_UINT8 : EXINT_FLOAT32,
                       .input_zero = (int32_t)check_between(0, 255),
                       .ratio = 1,
                       .codes = random_codes(EXINT_UINT8)};
    exint_axis axis = {.input = 24, .output = check_size(1, 2), .kernel = 20, .stride = 5, .dilation = 1, .pad = 1};
    p.window =
        (exint_window){.batch = 1, .y = axis, .x = axis, .input_pitch = p.channels + 1, .output_pitch = p.channels + 3};
    void *input = check_filled(p.type, axis.input * axis.input * p.window.input_pitch - 1, CHECK_RANDOM, 0);
    check_pooling(t, &p, true, input);
    check_pooling(t, &p, false, input);
}

/* Few channels or large windows, which go through lines; wide rows take several. One window of one row is a plane. */
CHECK(pooling_by_lines, 150) {
    exint_pooling p = {.channels = check_one_in(2) ? check_size(1, 3) : check_size(1, 70),
                       .type = check_one_in(2) ? EXINT_UINT8 : EXINT_FLOAT32,
                       .count_pads = check_one_in(2),
                       .input_zero = (int32_t)check_between(0, 255),
                       .ratio = 1,
                       .codes = random_codes(EXINT_UINT8)};
    exint_axis x = {.kernel = check_size(1, 12), .stride = check_size(1, 3), .dilation = check_size(1, 2)};
    exint_axis y = {.input = check_size(1, 12), .output = 4, .kernel = check_size(1, 7), .stride = 2, .dilation = 1};
    x.input = check_size(1, check_one_in(8) ? 2500 / p.channels : 40);
    x.pad = check_size(0, exint_axis_reach(&x));
    x.output = (x.input + x.pad) / x.stride + 1;
    if (check_one_in(6)) {
        p.channels = 1;
        y = (exint_axis){1, 1, 1, 1, 1, 0};
        x = (exint_axis){5 * x.input, 1, 5 * x.input, 1, 1, 0};
    }
    p.trailing_pad_x = check_size(0, 3);
    p.window = (exint_window){2, y, x, p.channels + check_one_in(4), p.channels + check_one_in(4)};
    size_t count = (2 * y.input * x.input - 1) * p.window.input_pitch + p.channels;
    void *input = check_filled(p.type, count, CHECK_RANDOM, 0);
    if (p.type == EXINT_FLOAT32 && check_one_in(3)) ((float *)input)[check_size(0, count - 1)] = NAN;
    check_pooling(t, &p, true, input);
    check_pooling(t, &p, false, input);
}

/* This window's sum does not fit 32 bits. */
CHECK(pooling_a_huge_image, 1) {
    exint_axis all = {2910, 1, 2910, 1, 1, 0};
    exint_pooling p = {{1, all, all, 1, 1}, 1, EXINT_UINT8, .ratio = 0.5F, .codes = {0, 0, 255}};
    check_pooling(t, &p, false, check_filled(EXINT_UINT8, all.input * all.input, CHECK_HIGHEST, 0));
}
