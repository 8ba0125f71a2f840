/* Random windows, codes and convolutions, and the plain loops that convolutions must equal. */
#ifndef EXINT_TESTS_CASES_H
#define EXINT_TESTS_CASES_H

#include "check.h"
#include "ops/conv.h"
#include "ops/pooling.h"

/* Sets `output` for the given trailing pad, growing the input until there is one. */
void fit_axis(exint_axis *axis, size_t trailing_pad);
exint_axis random_axis(size_t most_input, size_t *trailing_pad);
exint_codes random_codes(exint_type type);
exint_type random_code_type(void);
exint_type random_input_type(void);
check_fill random_fill(void);

/* Ties, values beyond the range, and those that are not finite. */
float *awkward_reals(size_t count, float scale, float steps);

/* With an input of `count` elements. */
exint_pooling random_pooling(size_t channels, void **input, size_t *count);

typedef struct {
    exint_weights weights;
    exint_conv_problem problem;
    exint_epilogue epilogue;
    exint_conv_io io;         /* without its output and scratch */
    exint_conv_algorithm ran; /* set by `convolve` */
} conv_case;

/* These three begin a case. The first leaves its channels and groups unset. */
conv_case random_geometry(size_t most_height, size_t most_width);
conv_case matrix_case(exint_type type, size_t rows, size_t inputs, size_t outputs);
conv_case square_case(exint_type type, size_t kernel, size_t dilation, size_t inputs, size_t outputs);

/* Completes a case whose axes, batch, channels, groups and input type are set. */
void fill_conv_case(conv_case *c, check_fill input_fill, check_fill weight_fill);

size_t conv_output_elements(const conv_case *c);

/* Both give a new buffer, in which the gaps between pixels are as check_buffer made them. */
void *convolve_plainly(const conv_case *c);
void *convolve(exint_filter *filter, conv_case *c);

#endif
