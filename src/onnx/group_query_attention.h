/* Where ScaledAttention has the inputs of com.microsoft's GroupQueryAttention, for the reader and the writer. */
#ifndef EXINT_ONNX_GROUP_QUERY_ATTENTION_H
#define EXINT_ONNX_GROUP_QUERY_ATTENTION_H

#include "ops/attention.h"

enum { EXINT_GROUP_QUERY_INPUTS = 12 };

static inline size_t exint_group_query_slot(size_t input) {
    static const uint8_t slots[EXINT_GROUP_QUERY_INPUTS] = {
        EXINT_QUERIES,      EXINT_KEYS,    EXINT_VALUES, EXINT_PAST_KEYS, EXINT_PAST_VALUES, EXINT_LENGTHS,
        EXINT_TOTAL_LENGTH, EXINT_COSINES, EXINT_SINES,  EXINT_POSITIONS, EXINT_MASK,        EXINT_SINKS};
    return slots[input];
}

#endif
