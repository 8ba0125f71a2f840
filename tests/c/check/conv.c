/* The product kernels, with their packers and every algorithm that applies. */
#include "cases.h"
#include "kernels/winograd.h"
#include "ops/product.h"

#include <stdlib.h>
#include <string.h>

static exint_filter *new_filter(const check *t, const conv_case *c) {
    exint_filter *filter;
    if (exint_filter_create(t->context, &c->weights, &filter, NULL) != EXINT_OK) abort();
    return filter;
}

static bool is_winograd(exint_conv_algorithm a) { return a == EXINT_CONV_WINOGRAD2 || a == EXINT_CONV_WINOGRAD4; }

/* Returns the algorithms that applied, a bit each. */
static unsigned check_algorithms(const check *t, conv_case *c) {
    exint_filter *filter = new_filter(t, c);
    const void *want = convolve_plainly(c);
    unsigned applied = 0;
    for (exint_conv_algorithm a = EXINT_CONV_AUTO; a < EXINT_CONV_ALGORITHM_COUNT; a++) {
        c->problem.choice = (exint_conv_choice){a, (unsigned)check_size(0, EXINT_CONV_BLOCKINGS - 1)};
        if (exint_conv_obstacle(filter, &c->problem) || (is_winograd(a) && c->weights.type == EXINT_FLOAT32)) continue;
        check_equal(exint_conv_algorithm_name(a), c->epilogue.output_type, want, convolve(filter, c),
                    conv_output_elements(c));
        applied |= 1U << a;
    }
    exint_filter_destroy(filter);
    return applied;
}

static unsigned check_random_data(const check *t, conv_case *c) {
    check_fill input_fill = random_fill();
    fill_conv_case(c, input_fill, random_fill());
    return check_algorithms(t, c);
}

/* Codes for which a shortcut would go wrong: all the zero point, none of them that, or lone ones at the top. */
static void fill_with_worst_codes(conv_case *c, size_t which) {
    const exint_window *w = &c->problem.window;
    const exint_type type = c->problem.input_type;
    const int32_t zero = c->epilogue.input_zero, top = check_highest(type);
    const size_t pixels = w->batch * w->y.input * w->x.input;
    for (size_t i = 0; pixels > 0 && i < (pixels - 1) * w->input_pitch + c->weights.groups * c->weights.inputs; i++) {
        int32_t other = (int32_t)check_between(check_lowest(type), top - 1);
        const int32_t codes[] = {zero, other + (other >= zero), check_one_in(50) ? top : zero};
        check_set(type, (void *)c->io.input, i, codes[which]);
    }
}

/* Half of the cases on codes get the worst ones. */
static void check_with_any_codes(const check *t, conv_case *c, exint_conv_algorithm algorithm) {
    check_fill input_fill = random_fill();
    fill_conv_case(c, input_fill, random_fill());
    if (c->problem.input_type != EXINT_FLOAT32 && check_one_in(2)) fill_with_worst_codes(c, check_size(0, 2));
    check_that(check_algorithms(t, c) >> algorithm & 1, "%s did not apply", exint_conv_algorithm_name(algorithm));
}

/* Walks through every tail of rows against every tail of columns. */
CHECK(matrix_products, 560) {
    size_t rows = check_one_in(12) ? check_size(100, 300) : t->index % 41 + 1,
           inputs = check_size(0, check_one_in(8) ? 400 : 70);
    conv_case c = matrix_case(random_input_type(), rows, check_one_in(2) ? inputs : inputs / 8 * 8, t->index % 140 + 1);
    check_random_data(t, &c);
}

/* Large enough for AMX's tiles, with every tail of rows against tails of depth and of columns. */
CHECK(deep_products, 70) {
    size_t inputs = check_one_in(3) ? 64 * check_size(1, 9) : check_size(33, 600);
    conv_case c = matrix_case(EXINT_UINT8, t->index + 8, inputs, check_size(1, 70));
    check_random_data(t, &c);
}

/* One row takes several parts of the panels side by side. */
CHECK(lone_rows, 24) {
    conv_case c = matrix_case(random_input_type(), 1, check_size(1, 70), check_size(64, t->index % 4 ? 400 : 3000));
    check_random_data(t, &c);
}

CHECK(convolutions, 300) {
    conv_case c = random_geometry(9, check_one_in(10) ? 200 : 12);
    c.weights.groups = check_one_in(3) ? check_size(2, 4) : 1;
    c.weights.inputs = check_one_in(2) ? 8 * check_size(1, 2) : check_size(1, 7);
    c.weights.outputs = c.weights.groups * check_size(1, check_one_in(4) ? 140 / c.weights.groups : 20);
    check_random_data(t, &c);
}

CHECK(depthwise_convolutions, 280) {
    conv_case c = random_geometry(9, check_one_in(10) ? 150 : 14);
    c.weights.groups = c.weights.outputs = check_one_in(20) ? check_size(300, 700) : t->index % 140 + 1;
    c.weights.inputs = 1;
    check_with_any_codes(t, &c, EXINT_CONV_DEPTHWISE);
}

CHECK(grouped_convolutions, 200) {
    static const size_t usual[] = {2, 4, 8, 16, 24, 32, 48};
    conv_case c = random_geometry(check_one_in(10) ? 20 : 5, check_one_in(10) ? 40 : 8);
    size_t outputs = t->index % 2 ? usual[t->index / 2 % EXINT_COUNT(usual)] : check_size(1, 13);
    c.weights.inputs = check_one_in(2) && outputs > 1 ? outputs : check_size(outputs > 1 ? 1 : 2, 9);
    c.weights.groups = check_size(2, 2 + 140 / exint_max(outputs, c.weights.inputs));
    c.weights.outputs = c.weights.groups * outputs;
    check_with_any_codes(t, &c, EXINT_CONV_GROUPED);
}

/* Groups that share a lane must not see each other's infinities. */
CHECK(groups_stay_apart, 12) {
    conv_case c = square_case(EXINT_FLOAT32, 3, 1, t->index % 3 + 2, 7 * (t->index / 3 + 1));
    c.weights.groups = 7;
    fill_conv_case(&c, CHECK_RANDOM, CHECK_RANDOM);
    c.epilogue = exint_plain_epilogue(EXINT_FLOAT32);
    ((float *)c.io.input)[check_size(0, 7 * c.weights.inputs - 1)] = INFINITY;
    check_algorithms(t, &c);
}

/* Enough work for several threads, in fewer rows than there are threads. */
CHECK(depthwise_by_channels, 28) {
    size_t channels = check_size(400, 900);
    conv_case c = square_case(random_input_type(), 3, 1, 1, channels);
    exint_window *w = &c.problem.window;
    c.weights.groups = channels;
    w->batch = 1, w->y.input = check_size(1, 4), w->x.input = check_size(20, 30);
    fit_axis(&w->y, 1);
    fit_axis(&w->x, 1);
    check_with_any_codes(t, &c, EXINT_CONV_DEPTHWISE);
}

/* Windows 3 wide have kernels of their own, whatever their height. */
CHECK(sliding_windows, 160) {
    size_t channels = check_one_in(2) ? 16 * check_size(1, 5) : check_size(1, 80);
    conv_case c = square_case(EXINT_UINT8, 3, 1, 1, channels);
    exint_window *w = &c.problem.window;
    c.weights.groups = channels;
    w->y.kernel = t->index % 2 ? 3 : t->index / 2 % 4 + 1;
    w->x.stride = check_size(1, 2);
    w->y.stride = check_one_in(4) ? check_size(1, 2) : w->x.stride;
    fit_axis(&w->y, check_size(0, 2));
    fit_axis(&w->x, check_size(0, 2));
    check_with_any_codes(t, &c, EXINT_CONV_DEPTHWISE);
}

/* Strips of rows share their stacks, in more rows than the kernel takes at once. */
CHECK(tall_depthwise, 48) {
    size_t channels = check_size(1, 70);
    conv_case c = square_case(check_one_in(6) ? EXINT_INT8 : EXINT_UINT8, 3 + t->index % 3 * 2, 1, 1, channels);
    exint_window *w = &c.problem.window;
    c.weights.groups = channels;
    w->y.input = check_size(10, 40), w->y.stride = w->x.stride = t->index % 2 + 1;
    fit_axis(&w->y, check_size(0, 3));
    fit_axis(&w->x, check_size(0, 3));
    check_with_any_codes(t, &c, EXINT_CONV_DEPTHWISE);
}

CHECK(folded_pixels, 45) {
    size_t channels = check_one_in(2) ? check_size(1, 3) : t->index % 15 + 1;
    conv_case c = square_case(EXINT_FLOAT32, check_size(1, 5), check_size(1, 2), 1, channels);
    exint_window *w = &c.problem.window;
    c.weights.groups = channels;
    if (t->index % 15 == 0) w->y.input = 1;
    w->x.input = check_size(1, t->index % 15 == 0 ? 9000 : 150), w->y.stride = check_size(1, 2);
    fit_axis(&w->y, check_size(0, 3));
    fit_axis(&w->x, check_size(0, 3));
    check_that(check_random_data(t, &c) >> EXINT_CONV_FOLDED & 1 || channels > 3, "folded did not apply");
}

CHECK(float_depthwise, 120) {
    size_t channels = check_size(1, 40);
    conv_case c = square_case(EXINT_FLOAT32, 3 + t->index % 3 * 2, 1, 1, channels);
    exint_window *w = &c.problem.window;
    c.weights.groups = channels;
    w->x.input = check_size(1, 60), w->x.stride = check_size(1, 2);
    fit_axis(&w->x, check_size(0, 3));
    check_with_any_codes(t, &c, EXINT_CONV_DEPTHWISE);
}

/* Against the largest weights, codes that fill a group's int16 sums to the brim, and now and then pass it by a little.
 */
CHECK(groups_at_their_limits, 48) {
    int32_t codes_a_lane = 2 << t->index % 3, zero = t->index / 3 % 2 ? 100 : 0;
    int32_t share = (zero ? 127 : 256) / codes_a_lane, sign = zero && t->index / 6 % 2 ? -1 : 1;
    conv_case c = matrix_case(EXINT_UINT8, check_size(1, 120), check_size(1, 100), check_size(1, 30));
    fill_conv_case(&c, CHECK_RANDOM, t->index / 12 % 2 ? CHECK_LOWEST : CHECK_HIGHEST);
    c.weights.zero_count = c.weights.type == EXINT_INT8 ? 0 : c.weights.zero_count;
    c.epilogue = exint_plain_epilogue(EXINT_INT32);
    c.epilogue.input_zero = zero;
    c.io.row_scales = NULL;
    size_t count = c.problem.window.x.input * c.problem.window.input_pitch;
    uint8_t *codes = check_buffer(count);
    for (size_t i = 0; i < count; i++)
        codes[i] =
            (uint8_t)(zero + sign * (share + (check_one_in(100) ? (int32_t)check_between(1, codes_a_lane + 1) : 0)));
    c.io.input = codes;
    check_algorithms(t, &c);
}

CHECK(integer_winograd, 140) {
    exint_type type = random_input_type();
    conv_case c = square_case(type == EXINT_FLOAT32 ? EXINT_UINT8 : type, 3, 1,
                              check_size(1, check_one_in(4) ? 70 : 12), t->index + 1);
    check_that(check_random_data(t, &c) >> EXINT_CONV_WINOGRAD2 & 1, "winograd2 did not apply");
}

/* Phases, pieces, dilations and lines, with enough inputs for a crossed product in every other case. */
CHECK(winograd_windows, 260) {
    conv_case c = square_case(check_one_in(4) ? EXINT_INT8 : EXINT_UINT8, 3, 1, check_size(1, t->index % 2 ? 4 : 40),
                              check_size(1, check_one_in(4) ? 140 : 20));
    bool is_line = t->index / 2 % 2, runs_down = check_one_in(2);
    size_t stride = check_one_in(2) ? 1 : check_size(2, 4);
    for (int i = 0; i < 2; i++) {
        exint_axis *axis = i == runs_down ? &c.problem.window.x : &c.problem.window.y;
        bool is_transformed = i == 0 || !is_line;
        axis->input = check_size(1, is_transformed ? 26 : 5);
        axis->stride = is_transformed ? stride : check_size(1, 3);
        axis->kernel = is_transformed ? stride + check_size(2, is_line ? 12 : 5) : check_size(1, 2);
        axis->dilation = axis->stride == 1 && check_one_in(3) ? check_size(2, 3) : 1;
        fit_axis(axis, check_size(0, 3));
    }
    check_that(check_random_data(t, &c) >> EXINT_CONV_WINOGRAD1D & 1, "winograd1d did not apply");
}

/* Codes at both ends, in random places, against the largest weights: some patches reach the transforms' gains. */
CHECK(winograd_headroom, 28) {
    conv_case c = square_case(EXINT_UINT8, 3 + t->index % 2, 1, check_size(32, 48), check_size(1, 70));
    fill_conv_case(&c, CHECK_RANDOM, t->index / 2 % 2 ? CHECK_LOWEST : CHECK_HIGHEST);
    const exint_window *w = &c.problem.window;
    size_t count = w->batch * w->y.input * w->x.input * w->input_pitch;
    uint8_t *codes = check_buffer(count);
    for (size_t i = 0; i < count; i++) codes[i] = check_one_in(2) ? 255 : 0;
    c.io.input = codes;
    check_that(check_algorithms(t, &c) >> EXINT_CONV_WINOGRAD1D & 1, "winograd1d did not apply");
}

/* Weights of one sign, whose magnitudes add up to one less than the bound allows or to just that, against codes at
 * either end: the sums come as near to the bound as they can. */
CHECK(winograd_bound, 16) {
    bool is_for_2 = t->index >= 8, is_within = t->index % 2, is_negative = t->index / 2 % 2;
    int64_t left = (is_for_2 ? EXINT_WINOGRAD2_BOUND : EXINT_WINOGRAD4_BOUND) / 128 - is_within;
    conv_case c = matrix_case(EXINT_UINT8, 1, (size_t)left / 127 / 9 + 1, 1);
    c.problem.window.y = c.problem.window.x = (exint_axis){6, 4, 3, 1, 1, 0};
    fill_conv_case(&c, t->index / 4 % 2 ? CHECK_LOWEST : CHECK_HIGHEST, CHECK_RANDOM);
    int8_t *weights = check_buffer(9 * c.weights.inputs);
    for (size_t i = 0; i < 9 * c.weights.inputs; left -= abs(weights[i++]))
        weights[i] = (int8_t)((left < 127 ? left : 127) * (is_negative ? -1 : 1));
    c.weights.data = weights, c.weights.type = EXINT_INT8, c.weights.zero_count = 0;
    c.epilogue = exint_plain_epilogue(EXINT_INT32);
    unsigned applied = check_algorithms(t, &c);
    check_that((applied >> (is_for_2 ? EXINT_CONV_WINOGRAD2 : EXINT_CONV_WINOGRAD4) & 1) == is_within,
               "the bound is misplaced");
}

CHECK(float_winograd, 60) {
    static const size_t shapes[][2] = {{3, 1}, {4, 1}, {5, 1}, {6, 1}, {7, 1}, {3, 2}, {3, 3}, {2, 2}, {2, 6}, {4, 2}};
    const size_t *shape = shapes[t->index % EXINT_COUNT(shapes)];
    size_t inputs = check_size(1, 20);
    conv_case c = square_case(EXINT_FLOAT32, shape[0], shape[1], inputs, check_size(8, 70));
    /* The error is judged against the output's range, which says nothing if dilated windows step over the image. */
    for (int i = 0; i < 2; i++) {
        exint_axis *axis = i ? &c.problem.window.y : &c.problem.window.x;
        if (axis->input < axis->dilation) axis->input = axis->dilation, fit_axis(axis, 0);
    }
    fill_conv_case(&c, CHECK_RANDOM, CHECK_RANDOM);
    c.epilogue = exint_plain_epilogue(EXINT_FLOAT32);
    const float *want = convolve_plainly(&c);
    float low = 0, high = 0;
    for (size_t i = 0; i < conv_output_elements(&c); i++) low = fminf(low, want[i]), high = fmaxf(high, want[i]);
    exint_filter *filter = new_filter(t, &c);
    for (int i = 0; i < 2; i++) {
        c.problem.choice.algorithm = i ? EXINT_CONV_WINOGRAD4 : EXINT_CONV_WINOGRAD2;
        const float *got = convolve(filter, &c);
        for (size_t j = 0; j < conv_output_elements(&c); j++)
            check_that(fabsf(got[j] - want[j]) <= 2e-3F * (high - low), "[%zu] is %g, not %g", j, got[j], want[j]);
    }
    exint_filter_destroy(filter);
}

/* 255 times -128 this many times is far beyond 32 bits. */
CHECK(long_sums, 12) {
    conv_case c = matrix_case(t->index % 4 == 3 ? EXINT_INT16 : EXINT_UINT8, 2,
                              t->index == 0 ? 1200000 : 65000 + 9000 * t->index, 2);
    fill_conv_case(&c, CHECK_HIGHEST, t->index % 2 ? CHECK_HIGHEST : CHECK_LOWEST);
    c.epilogue = exint_plain_epilogue(t->index % 3 == 2 ? EXINT_INT32 : EXINT_FLOAT32);
    c.epilogue.input_zero = (int32_t)t->index;
    check_algorithms(t, &c);
}

/* As quantizers write them: a bias that the sum can carry past int32, and a scale that brings it back to a few codes.
 * Most such channels are constant, but the first is put on the edge between two codes in every other case. */
CHECK(dead_channels, 40) {
    enum { CHANNELS = 20 };
    conv_case c = square_case(EXINT_UINT8, 3, 1, 8, CHANNELS);
    fill_conv_case(&c, CHECK_RANDOM, CHECK_RANDOM);
    int32_t bias[CHANNELS];
    float scales[CHANNELS];
    for (size_t o = 0; o < CHANNELS; o++) {
        bias[o] = (int32_t)check_between(INT32_MAX - 100, INT32_MAX) * (o % 2 ? -1 : 1);
        scales[o] = ((float)check_size(1, 99) + (o == 0 && t->index % 2 ? 0.5F : 0.25F)) * 0x1p-31F;
    }
    c.epilogue = exint_plain_epilogue(EXINT_INT8);
    c.epilogue.bias = bias;
    c.epilogue.scales = scales;
    check_algorithms(t, &c);
}

CHECK(products_of_activations, 120) {
    enum { MOST = 4 };
    bool is_large = check_one_in(8), is_too_deep = t->index % 30 == 7; /* for threads; for sums of 32 bits */
    size_t count = check_size(1, MOST), rows = check_size(1, is_too_deep ? 2 : is_large ? 150 : 20);
    size_t inputs = is_too_deep ? check_size(33100, 34000) : check_size(0, is_large ? 200 : 50);
    size_t most_outputs = t->index % 3 ? 80 : 17; /* small matrices of floats are not packed */
    conv_case c = matrix_case(random_input_type(), rows, inputs, check_size(1, is_too_deep ? 3 : most_outputs));
    fill_conv_case(&c, CHECK_RANDOM, CHECK_RANDOM);
    c.epilogue.has_residual = false;
    const exint_window *w = &c.problem.window;
    size_t a_size = rows * w->input_pitch, b_size = inputs * c.weights.outputs, c_size = rows * w->output_pitch;
    size_t size = exint_type_size(c.epilogue.output_type);
    exint_product_offsets offsets[MOST];
    for (size_t i = 0; i < count; i++)
        offsets[i] = (exint_product_offsets){(ptrdiff_t)(i / 2 * a_size), (ptrdiff_t)((count - 1 - i) * b_size),
                                             (ptrdiff_t)(i * c_size)};
    exint_product *product;
    exint_product_problem problem = {count,     rows,  c.problem.input_type, w->input_pitch, w->output_pitch,
                                     c.weights, false, check_one_in(2)};
    if (exint_product_create(t->context, &problem, &product, NULL) != EXINT_OK) abort();
    exint_product_io io = {.offsets = offsets, .b_zeros = c.weights.zeros, .epilogue = &c.epilogue};
    io.a = check_filled(problem.a_type, count * a_size, CHECK_RANDOM, 0);
    io.b = check_filled(c.weights.type, count * b_size, random_fill(), 0);
    io.c = check_buffer(count * c_size * size);
    io.row_scales = c.io.row_scales ? check_filled(EXINT_FLOAT32, count * rows, CHECK_RANDOM, 0) : NULL;
    io.scratch = check_buffer(exint_product_scratch_bytes(product));
    exint_product_run(product, &io);
    exint_product_destroy(product);
    for (size_t i = 0; i < count; i++) {
        c.io.input = (const char *)io.a + (size_t)offsets[i].a * exint_type_size(problem.a_type);
        c.weights.data = (const char *)io.b + (size_t)offsets[i].b * exint_type_size(c.weights.type);
        if (io.row_scales) c.io.row_scales = io.row_scales + i * rows;
        check_equal("c", c.epilogue.output_type, convolve_plainly(&c), (char *)io.c + i * c_size * size,
                    conv_output_elements(&c));
    }
}

CHECK(tanh_is_accurate, 1) {
    (void)t;
    for (int i = -12000; i <= 12000; i++) {
        float x = i % 2 ? (float)i / 1000 : ldexpf((float)i, -40);
        check_that(fabs(exint_tanh(x) - tanh((double)x)) <= 4e-7 * fabs(tanh((double)x)), "tanh(%g) is %.9g", x,
                   exint_tanh(x));
    }
}
