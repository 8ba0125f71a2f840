/* Reversing the start of each of a batch of sequences. */
#ifndef EXINT_OPS_REVERSE_H
#define EXINT_OPS_REVERSE_H

#include "base/context.h"

#include <stdint.h>

typedef struct {
    size_t sequences, times;
    size_t sequence_stride, time_stride; /* in bytes, for x and y alike */
    size_t item_bytes;                   /* of one sequence at one time */
} exint_reversal;

/* Reverses the first lengths[s] items of sequence s, and copies the rest. It fails for a length that is out of range.
 */
exint_status exint_reverse_sequences(const exint_context *context, const exint_reversal *reversal, const void *x,
                                     const int64_t *lengths, void *y, exint_error *error);

#endif
