/* The algorithm that skips zeros, on inputs that are made to break it. */
#include "cases.h"

#include <stdlib.h>

typedef enum { ALL_ZEROS, NO_ZEROS, ALL_HIGHEST, LONE_HIGHEST, AFTER_RELU, FULL_RUNS, PATTERNS } pattern;

/* How far a code is above the zero point, if there is room. Eight codes of 32 fill a run's int16 sums to the brim. */
static int64_t height_in(pattern p, size_t rarity, int64_t most) {
    switch (p) {
    case ALL_ZEROS: return 0;
    case NO_ZEROS: return check_between(1, most);
    case ALL_HIGHEST: return UINT8_MAX;
    case LONE_HIGHEST: return check_one_in(20 * rarity) ? UINT8_MAX : 0;
    case AFTER_RELU: return check_one_in(rarity) ? check_between(1, check_one_in(30) ? UINT8_MAX : most) : 0;
    default: return check_one_in(rarity) ? 32 + check_one_in(40) : 0;
    }
}

static size_t input_count(const conv_case *c) {
    const exint_window *w = &c->problem.window;
    return (w->batch * w->y.input * w->x.input - 1) * w->input_pitch + c->weights.inputs;
}

/* The gaps between pixels hold the lowest code, which must count neither as a product nor as a negative. */
static void *fill_with(conv_case *c, pattern p, size_t rarity, check_fill weight_fill) {
    const exint_type type = c->problem.input_type = check_one_in(4) ? EXINT_INT8 : EXINT_UINT8;
    c->weights.groups = 1;
    fill_conv_case(c, CHECK_LOWEST, weight_fill);
    c->weights.type = EXINT_INT8, c->weights.zero_count = 0;
    if (check_one_in(2)) c->epilogue.input_zero = check_lowest(type);
    const int64_t zero = c->epilogue.input_zero, most = check_one_in(2) ? 40 : UINT8_MAX;
    void *input = (void *)c->io.input;
    for (size_t i = 0; i < input_count(c); i++) {
        int64_t code = zero + height_in(p, rarity, most);
        if (i % c->problem.window.input_pitch < c->weights.inputs)
            check_set(type, input, i, (int32_t)(code < check_highest(type) ? code : check_highest(type)));
    }
    return input;
}

/* Returns whether zeros were skipped. */
static bool check_as(const check *t, conv_case *c, exint_conv_algorithm algorithm) {
    exint_filter *filter;
    if (exint_filter_create(t->context, &c->weights, &filter, NULL) != EXINT_OK) abort();
    c->problem.choice =
        (exint_conv_choice){.algorithm = algorithm, .blocking = (unsigned)(t->index % EXINT_CONV_BLOCKINGS)};
    if (exint_conv_obstacle(filter, &c->problem)) c->problem.choice.algorithm = EXINT_CONV_AUTO;
    check_equal("y", c->epilogue.output_type, convolve_plainly(c), convolve(filter, c), conv_output_elements(c));
    exint_filter_destroy(filter);
    return c->ran == EXINT_CONV_SPARSE;
}

static void check_by_name(const check *t, conv_case *c) {
    check_that(check_as(t, c, EXINT_CONV_SPARSE) == (t->isa != EXINT_ISA_I8MM), "sparse did not run where it applies");
}

CHECK(sparse_windows, 120) {
    conv_case c = random_geometry(6, check_one_in(10) ? 70 : 8);
    c.problem.window.batch = check_size(1, 2);
    c.weights.inputs = 4 * check_size(1, check_one_in(12) ? 70 : 6);
    c.weights.outputs = check_one_in(4) ? 64 : check_size(1, check_one_in(4) ? 140 : 20);
    fill_with(&c, (pattern)(t->index % PATTERNS), check_size(1, 5), random_fill());
    check_by_name(t, &c);
}

/* Every tail of a list and of a strip, and several parts of the channels, against weights at either end. */
CHECK(sparse_products, 144) {
    static const check_fill weight_fills[] = {CHECK_LOWEST, CHECK_HIGHEST, CHECK_EXTREMES, CHECK_RANDOM};
    size_t inputs = t->index < (size_t)4 * PATTERNS ? 256 * check_size(1, 2) : 4 * t->index;
    conv_case c = matrix_case(EXINT_UINT8, check_size(1, check_one_in(12) ? 130 : 8), inputs,
                              check_one_in(3) ? 128 : t->index + 1);
    fill_with(&c, (pattern)(t->index % PATTERNS), check_size(1, 5), weight_fills[t->index / PATTERNS % 4]);
    if (t->index < (size_t)4 * PATTERNS || check_one_in(3)) { /* so that no clamp hides an error */
        int32_t zero = c.epilogue.input_zero;
        c.epilogue = exint_plain_epilogue(EXINT_INT32);
        c.epilogue.input_zero = zero;
        c.io.row_scales = NULL;
    }
    check_by_name(t, &c);
}

/* One code below the zero point, wherever it is, leaves the run to the dense algorithm. */
CHECK(sparse_with_a_negative, 24) {
    conv_case c = square_case(EXINT_UINT8, 1, 1, 4 * check_size(1, 40), check_size(1, 8));
    void *input;
    do input = fill_with(&c, AFTER_RELU, 3, CHECK_RANDOM);
    while (c.epilogue.input_zero == check_lowest(c.problem.input_type));
    size_t pitch = c.problem.window.input_pitch, pixel = check_size(0, (input_count(&c) - 1) / pitch);
    size_t at = t->index % 4 ? pixel * pitch + check_size(0, c.weights.inputs - 1) : input_count(&c) - 1;
    check_set(c.problem.input_type, input, at, c.epilogue.input_zero - 1);
    check_that(!check_as(t, &c, EXINT_CONV_SPARSE), "sparse ran on a negative");
}

/* Beside the direct algorithm and beside Winograd's, whose epilogues differ. */
CHECK(sparse_by_a_sample, 8) {
    conv_case c = square_case(EXINT_UINT8, t->index % 2 ? 3 : 1, 1, 256, t->index % 2 ? 64 : 256);
    exint_window *w = &c.problem.window;
    w->batch = 1, w->y.input = w->x.input = 8, w->y.pad = w->x.pad = w->y.kernel / 2;
    fit_axis(&w->y, w->y.pad);
    fit_axis(&w->x, w->x.pad);
    bool has_zeros = t->index < 6;
    fill_with(&c, has_zeros ? LONE_HIGHEST : NO_ZEROS, 4, CHECK_RANDOM);
    bool has_skipped = check_as(t, &c, EXINT_CONV_AUTO);
    if (!has_zeros && c.epilogue.input_zero < check_highest(c.problem.input_type))
        check_that(!has_skipped, "sparse ran on an input without zeros");
    if (has_zeros && t->isa == EXINT_ISA_AVX2 && t->context->threads == 1)
        check_that(has_skipped, "sparse did not run");
}
