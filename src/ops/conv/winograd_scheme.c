#include "ops/conv/winograd_scheme.h"

#include "kernels/winograd.h"

#include <stdlib.h>

enum { MOST_STRIDE = 4, LEAST_TAPS = 3 };

int32_t exint_winograd_factor(const exint_winograd_axis *axis, size_t point, size_t tap) {
    static const exint_winograd_point points[][EXINT_WINOGRAD_LINE] = EXINT_WINOGRAD_POINTS;
    exint_winograd_point p = points[axis->side][point];
    int32_t factor = p.factor;
    for (size_t t = 0; t + 1 < axis->taps; t++) factor *= t < tap ? p.numerator : p.denominator;
    return factor;
}

/* No row of G adds up to more than this in absolute value. */
static int64_t gain_of_weights(const exint_winograd_axis *axis) {
    int32_t most = 0;
    for (size_t point = 0; point < axis->side; point++) {
        int32_t sum = 0;
        for (size_t tap = 0; tap < axis->taps; tap++) sum += abs(exint_winograd_factor(axis, point, tap));
        most = sum > most ? sum : most;
    }
    return most;
}

static int64_t largest_weight(const exint_filter *filter, const exint_winograd_scheme *scheme) {
    return filter->most_weight * gain_of_weights(&scheme->y) * gain_of_weights(&scheme->x);
}

bool exint_winograd_has_headroom(const exint_filter *filter, const exint_winograd_scheme *scheme) {
    static const int64_t gains[] = EXINT_WINOGRAD_INPUT_GAINS;
    return largest_weight(filter, scheme) + 128 * gains[scheme->y.side] * gains[scheme->x.side] <= INT16_MAX;
}

static exint_winograd_axis transformed(const exint_axis *axis, size_t side, size_t taps) {
    size_t a_piece = taps * axis->stride; /* of the kernel's taps, in all phases together */
    return (exint_winograd_axis){.tile = side + 1 - taps,
                                 .taps = taps,
                                 .side = side,
                                 .phases = axis->stride,
                                 .parts = axis->kernel / a_piece * axis->stride +
                                          exint_min(axis->kernel % a_piece, axis->stride)};
}

static exint_winograd_axis untransformed(const exint_axis *axis) {
    return (exint_winograd_axis){.tile = 1, .taps = 1, .side = 1, .phases = axis->kernel, .parts = axis->kernel};
}

static double products_an_output(const exint_winograd_scheme *scheme) {
    return (double)exint_winograd_elements(scheme) * (double)exint_winograd_parts(scheme) /
           (double)(scheme->y.tile * scheme->x.tile);
}

static const char *obstacle_along(const exint_axis *axis) {
    if (axis->stride > MOST_STRIDE || axis->kernel < axis->stride + 2)
        return "it needs strides of at most 4, and a kernel that is longer than them by 2";
    return axis->stride > 1 && axis->dilation > 1 ? "it takes strides or dilations, but not both" : NULL;
}

/* A line follows the kernel's longer axis. */
static bool runs_down(const exint_window *w) { return w->y.kernel > w->x.kernel; }

static exint_winograd_scheme integer_scheme(const exint_conv_problem *problem, size_t taps) {
    const exint_window *w = &problem->window;
    if (problem->choice.algorithm == EXINT_CONV_WINOGRAD2)
        return (exint_winograd_scheme){transformed(&w->y, 4, taps), transformed(&w->x, 4, taps),
                                       EXINT_WINOGRAD_PACKINGS};
    if (problem->choice.algorithm == EXINT_CONV_WINOGRAD4)
        return (exint_winograd_scheme){transformed(&w->y, 6, taps), transformed(&w->x, 6, taps),
                                       (exint_packing)(EXINT_WINOGRAD_PACKINGS + w->x.stride)};
    exint_winograd_axis line = transformed(runs_down(w) ? &w->y : &w->x, EXINT_WINOGRAD_LINE, taps);
    return (exint_winograd_scheme){runs_down(w) ? line : untransformed(&w->y),
                                   runs_down(w) ? untransformed(&w->x) : line,
                                   (exint_packing)(EXINT_WINOGRAD_PACKINGS + MOST_STRIDE + line.phases)};
}

static const char *obstacle_of_window(const exint_conv_problem *problem) {
    const exint_window *w = &problem->window;
    if (problem->choice.algorithm == EXINT_CONV_WINOGRAD1D) return obstacle_along(runs_down(w) ? &w->y : &w->x);
    if (problem->choice.algorithm == EXINT_CONV_WINOGRAD2 && (w->y.stride != 1 || w->x.stride != 1))
        return "it needs strides of 1";
    if (w->y.stride != w->x.stride) return "it needs equal strides";
    const char *obstacle = obstacle_along(&w->y);
    return obstacle ? obstacle : obstacle_along(&w->x);
}

static const char *find_integer_scheme(const exint_filter *filter, const exint_conv_problem *problem,
                                       exint_winograd_scheme *scheme) {
    static const struct {
        size_t most_taps;
        uint64_t bound;
    } limits[] = {[EXINT_CONV_WINOGRAD2] = {3, EXINT_WINOGRAD2_BOUND},
                  [EXINT_CONV_WINOGRAD4] = {4, EXINT_WINOGRAD4_BOUND},
                  [EXINT_CONV_WINOGRAD1D] = {EXINT_WINOGRAD_MOST_TAPS, EXINT_WINOGRAD1D_BOUND}};
    const char *obstacle = obstacle_of_window(problem);
    if (obstacle) return obstacle;
    *scheme = integer_scheme(problem, LEAST_TAPS);
    for (size_t taps = LEAST_TAPS + 1; taps <= limits[problem->choice.algorithm].most_taps; taps++) {
        exint_winograd_scheme longer = integer_scheme(problem, taps);
        if (products_an_output(&longer) < products_an_output(scheme) && largest_weight(filter, &longer) <= INT16_MAX)
            *scheme = longer;
    }
    if (exint_winograd_parts(scheme) > EXINT_WINOGRAD_MOST_PARTS) return "the kernel is too large";
    if (largest_weight(filter, scheme) > INT16_MAX) return "the transformed weights might not fit 16 bits";
    /* The codes less 128 are within 128 of 0. */
    bool is_exact = 128 * filter->most_magnitude < limits[problem->choice.algorithm].bound;
    return is_exact ? NULL : "the weights are too large for its sums to be proved exact";
}

/* A float kernel is spread out by its dilations. For one filter, the reach settles those. */
static const char *find_float_scheme(const exint_conv_problem *problem, exint_winograd_scheme *scheme) {
    const exint_window *w = &problem->window;
    size_t reach = exint_axis_reach(&w->y), tile = problem->choice.algorithm == EXINT_CONV_WINOGRAD2 ? 2 : 4;
    if (problem->choice.algorithm == EXINT_CONV_WINOGRAD1D) return "it is for integers";
    if (w->y.stride != 1 || w->x.stride != 1) return "it needs strides of 1";
    if (reach != exint_axis_reach(&w->x) || reach < LEAST_TAPS || reach > EXINT_WINOGRAD_MOST_REACH)
        return "it needs a square kernel of 3 to 7, dilation included";
    exint_winograd_axis axis = {.tile = tile, .taps = reach, .side = tile + reach - 1, .phases = 1, .parts = 1};
    *scheme = (exint_winograd_scheme){
        axis, axis, (exint_packing)(EXINT_WINOGRAD_PACKINGS + 2 * (reach - LEAST_TAPS) + (tile == 4))};
    return NULL;
}

const char *exint_find_winograd_scheme(const exint_filter *filter, const exint_conv_problem *problem,
                                       exint_winograd_scheme *scheme) {
    if (filter->weights.groups != 1 || filter->weights.inputs == 0) return "it needs one group, with input channels";
    return filter->weights.type == EXINT_FLOAT32 ? find_float_scheme(problem, scheme)
                                                 : find_integer_scheme(filter, problem, scheme);
}
