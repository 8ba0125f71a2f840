/* What sparse.c, which runs the algorithm, shares with sparse_cost.c, which cuts its work and weighs it. */
#ifndef EXINT_OPS_CONV_SPARSE_PLAN_H
#define EXINT_OPS_CONV_SPARSE_PLAN_H

#include "kernels/sparse.h"
#include "ops/conv/band.h"
#include "ops/conv/method.h"

typedef struct {
    const exint_sparse_kernels *kernels;
    exint_panels panels;
    exint_window window;
    exint_axis teams;     /* the window's x axis, with an output for each team of neighbours in a line */
    size_t parts, strips; /* of the input channels, and of the output's */
    double lists, visits; /* how many lists all threads make, and how many each strip multiplies */
    exint_grid grid;
    exint_partition partition; /* whose panels are strips */

    /* In a thread's scratch, which starts with the slab. */
    size_t pixels_at, visits_at, lists_at, sums_at, runs_at, runs_bytes;
} exint_sparse_plan;

/* The inputs along one axis that a block lists: all that its windows span, or each window's own if those are fewer. */
typedef struct {
    size_t count;
    size_t a_window, a_tap; /* steps among them */
    bool by_window;
} exint_seen_inputs;

static inline exint_seen_inputs exint_seen_by(const exint_axis *axis, size_t outputs) {
    size_t span = exint_axis_span(axis, outputs), taps = outputs * axis->kernel;
    if (taps < span) return (exint_seen_inputs){.count = taps, .a_window = axis->kernel, .a_tap = 1, .by_window = true};
    return (exint_seen_inputs){.count = span, .a_window = axis->stride, .a_tap = axis->dilation};
}

static inline exint_seen_inputs exint_seen_across(const exint_sparse_plan *plan, size_t width) {
    return exint_seen_by(&plan->teams, exint_divide_up(width, plan->kernels->team));
}

/* How many lists a block has for each part of the channels. */
static inline size_t exint_lists_of(const exint_sparse_plan *plan, const exint_pixel_block *b) {
    return exint_checked_mul(b->images * exint_seen_by(&plan->window.y, b->height).count,
                             exint_seen_across(plan, b->width).count);
}

/* The byte of the input that stands for 0. */
static inline uint8_t exint_zero_byte(const exint_conv_problem *problem, const exint_packed_epilogue *epilogue) {
    return epilogue->zero ^ (problem->input_type == EXINT_INT8 ? 0x80 : 0);
}

/* All of a plan but its scratch. */
exint_sparse_plan exint_cut_sparse(const exint_conv *conv);

/* The `cost` of exint_sparse_method. */
double exint_sparse_cost(const exint_filter *filter, const exint_conv_problem *problem);

#endif
