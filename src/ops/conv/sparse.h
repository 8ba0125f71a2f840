/* The algorithm that skips zeros. Whether it pays depends on the data, so it stands beside a convolution of another
 * algorithm, whose epilogue it uses, and each run chooses between the two. */
#ifndef EXINT_OPS_CONV_SPARSE_H
#define EXINT_OPS_CONV_SPARSE_H

#include "ops/conv/method.h"

/* Its cost is that on an input with as many zeros as a trained network is likely to have. */
extern const exint_conv_method exint_sparse_method;

/* Whether `conv->sparse` can take that input, and either was asked for by name or is the quicker on a sample of it. */
bool exint_should_skip_zeros(const exint_conv *conv, const void *input);

#endif
