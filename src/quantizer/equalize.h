/* Equalizing. A tensor's codes have one scale, which leaves a small channel few of them. So each channel is divided by
 * a factor before it is rounded, and the weights that read it are multiplied by that factor. In float, that changes
 * nothing.
 *
 * Factors pass through Relu, pooling, Add, Concat and the like. The tensors that are linked so are a *family*, and
 * their channels that must have the same factor are a *strand*. families.c finds both, extents.c the range that each
 * channel needs, and factors.c the factors; rescale.c puts them into the graph. */
#ifndef EXINT_QUANTIZER_EQUALIZE_H
#define EXINT_QUANTIZER_EQUALIZE_H

#include "quantizer/quantizer.h"

/* Who divides a tensor by its factors. */
typedef enum {
    EXINT_DIVIDED_BY_MUL,     /* a Mul of its own, so readers of floats can still have it as it was */
    EXINT_DIVIDED_BY_WEIGHTS, /* those of the product that it comes from */
    EXINT_DIVIDED_BY_INPUTS   /* it is made of others of its family */
} exint_divider;

/* A tensor that has codes and channels. */
typedef struct exint_member {
    exint_site *site;
    const exint_value *origin; /* from which it is made by Relu and the like; or itself */
    float ceiling;             /* the high bound of a Clip on that way, or 0 */
    exint_divider divider;
    size_t *strands;      /* by channel */
    exint_range *extents; /* likewise: what its codes must cover; valid while its factors are being chosen */
    float *factors;       /* likewise; NULL if its family is left as it is */

    struct exint_member *first, *next; /* of its family */
    bool is_fixed;                     /* something needs it as it is */
    size_t strand_count;               /* of the family, in its first member */
} exint_member;

static inline size_t exint_channels_of(const exint_member *member) { return member->site->channel_stats->count; }

/* Makes each site that can be equalized a member of a family, and links the site of its origin to it too. */
exint_status exint_find_families(exint_calibrator *c, exint_error *error);

/* Constant weights as a product applies them: to [groups][outputs][inputs][taps]. */
typedef struct {
    const float *data;
    size_t groups, outputs, inputs, taps;
    size_t output_stride, input_stride;
} exint_weight_layout;

exint_weight_layout exint_layout_of_weights(const exint_node *product);

/* The sum of the squares of the weights between two channels. The input's index is within its group. */
static inline double exint_window_energy(const exint_weight_layout *w, size_t output, size_t input) {
    const float *window = w->data + output * w->output_stride + input * w->input_stride;
    double sum = 0;
    for (size_t i = 0; i < w->taps; i++) sum += (double)window[i] * window[i];
    return sum;
}

/* Whether a use of a member's value is by a product whose weights can take its factors. */
bool exint_absorbs_factors(const exint_calibrator *c, const exint_operand *use);

/* Whether it is by a node whose results are members of the same family. */
bool exint_passes_factors(const exint_calibrator *c, const exint_operand *use);

/* Of those numbers that are not 0, or 0 if all are. None may be negative, and the share is below 1. It sorts them. */
double exint_quantile(double *numbers, size_t count, double share);

/* For all members of a family. */
exint_status exint_find_extents(const exint_calibrator *c, exint_member *first, exint_arena *arena, exint_error *error);

/* Gives the families that gain by it their factors, and their sites the ranges that go with those. */
exint_status exint_equalize(exint_calibrator *c, exint_error *error);

#endif
