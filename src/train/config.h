/* What follows from a configuration. Its presets and checks are public, in exint/train.h. */
#ifndef EXINT_TRAIN_CONFIG_H
#define EXINT_TRAIN_CONFIG_H

#include "numerics/training.h"

#include <exint/train.h>

/* Each operand of each product has noise of its own: its stream is one of these, plus 1 on the right. */
enum { EXINT_FORWARD_STREAMS = 0, EXINT_DLHS_STREAMS = 2, EXINT_DRHS_STREAMS = 4 };

exint_scheme exint_scheme_of(const exint_train_format *format, uint64_t seed, unsigned stream);

/* The scaled magnitude beyond which `clip` clamps, and `clip_gradient` zeroes the gradient. */
float exint_clip_limit(const exint_train_format *format);

static inline bool exint_quantizes(const exint_train_product *product) {
    return product->lhs.bits != 0 || product->rhs.bits != 0;
}

/* Whether the product multiplies bytes. */
bool exint_is_integer_product(const exint_train_product *product);

/* Checks that a product can be the forward one of a contraction, or a convolution. */
exint_status exint_check_forward(const exint_train_product *product, const char *prefix, exint_error *error);

#endif
