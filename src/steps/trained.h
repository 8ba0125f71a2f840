/* The float input of a product that quantizes it within its own step, as training does. */
#ifndef EXINT_STEPS_TRAINED_H
#define EXINT_STEPS_TRAINED_H

#include "plan/call.h"

typedef struct exint_trained_input exint_trained_input;

/* NULL if the node has no such input. Otherwise makes x dense, with its channels last. */
exint_status exint_read_trained_input(exint_call *call, exint_view *x, exint_trained_input **input);

/* Returns the scratch memory that the step needs, given that of its convolution, which comes first. */
size_t exint_lay_out_trained_input(exint_trained_input *input, const exint_context *context, const exint_window *window,
                                   size_t conv_bytes);

/* Replaces the input by uint8 codes with this zero point, and sets the rows' scales. */
enum { EXINT_TRAINED_ZERO = 128 };
void exint_encode_trained_input(const exint_trained_input *input, const exint_context *context, exint_conv_io *io);

#endif
