/* What the convolution algorithms have in common. Each is a method, in a file of its own. */
#ifndef EXINT_OPS_CONV_METHOD_H
#define EXINT_OPS_CONV_METHOD_H

#include "ops/conv.h"
#include "ops/gemm/blocking.h"
#include "ops/gemm/epilogue.h"

/* One run of a convolution, as its tasks see it. */
typedef struct {
    const exint_conv *conv;
    const void *input;
    exint_result result; /* whose rows are the output's pixels */
    exint_next_weights next;
    char *scratch;
    size_t scratch_pitch; /* from one thread's part to the next */
} exint_conv_job;

typedef struct {
    /* NULL if the method applies, or else the reason why not. */
    const char *(*obstacle)(const exint_filter *filter, const exint_conv_problem *problem);

    /* Cycles, roughly. Only the order among methods matters. */
    double (*cost)(const exint_filter *filter, const exint_conv_problem *problem);

    /* Fills in the plan, and the fields of the convolution that say so. */
    size_t plan_bytes;
    exint_status (*plan)(exint_conv *conv, exint_error *error);

    /* Writes one of `parts` parts of the packed weights, which may hold anything before. */
    void (*pack)(const exint_conv *conv, size_t part, void *packed);

    void (*run)(const exint_conv_job *job);
    bool applies_tails; /* if not, a tail follows the run */

    /* For a method that is built on other convolutions; else NULL. */
    void (*set_epilogue)(exint_conv *conv, const exint_epilogue *epilogue);
    void (*destroy)(exint_conv *conv);
} exint_conv_method;

extern const exint_conv_method exint_direct_method, exint_depthwise_method, exint_winograd_method, exint_planes_method;
extern const exint_conv_method exint_grouped_method, exint_folded_method;

struct exint_conv {
    exint_context *context;
    exint_filter *filter;
    exint_conv_problem problem; /* with the algorithm that was chosen */
    const exint_conv_method *method;
    void *packed;
    exint_packed_epilogue epilogue;
    void *own_tables; /* NULL, or the epilogue's, if they are a block apart */
    bool has_residual, has_packed;

    /* NULL, or the same convolution by the algorithm of sparse.h, which runs instead if it takes fewer cycles. */
    exint_conv *sparse;
    double dense_cycles;    /* infinite if that algorithm was named */
    char both_names[32];    /* for exint_conv_describe */
    atomic_bool has_served; /* of that convolution: whether the last run was its own */

    /* Set by the method's plan. */
    exint_sums_kind sums;
    exint_packing packing;
    size_t packed_bytes, parts;
    size_t first_bytes;    /* 0, or how much of the packed weights a thread needs at once, */
    size_t column_threads; /* and how many ways the threads share them out */
    size_t scratch_bytes;
    void *owned; /* NULL, or memory that is freed with the convolution */

    void *plan;
};

/* The convolution of one of the whole's planes, whose sums are known to fit. */
exint_status exint_conv_create_plane(const exint_conv *whole, const exint_conv_problem *problem, exint_conv **conv,
                                     exint_error *error);

static inline size_t exint_output_pixels(const exint_window *w) { return w->batch * w->y.output * w->x.output; }

static inline bool exint_is_pointwise(const exint_axis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && axis->pad == 0 && axis->input == axis->output;
}

/* Where each output sees just the pixel in its own place, all pixels can be one line. */
static inline exint_window exint_flatten_pointwise(exint_window w) {
    if (!exint_is_pointwise(&w.y) || !exint_is_pointwise(&w.x)) return w;
    return exint_window_of_rows(exint_output_pixels(&w), w.input_pitch, w.output_pitch);
}

/* The size that the cost model wants for a block, as the choice of blocking changes it. */
static inline size_t exint_vary_block(const exint_conv *conv, size_t size) {
    static const size_t quarters[EXINT_CONV_BLOCKINGS] = {4, 2, 8, 16};
    return exint_max(size * quarters[conv->problem.choice.blocking] / 4, 1);
}

#endif
