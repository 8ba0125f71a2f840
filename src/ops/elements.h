/* Joining single elements, for loops in which each result may depend on the one before. */
#ifndef EXINT_OPS_ELEMENTS_H
#define EXINT_OPS_ELEMENTS_H

#include "ops/functions.h"

#include <math.h>
#include <stdbool.h>

/* A function of two inputs, and its row on that type. */
typedef struct {
    exint_function function;
    exint_type type;
    exint_row_fn *row;
} exint_joiner;

static inline exint_joiner exint_joiner_for(const exint_context *context, exint_function function, exint_type type) {
    return (exint_joiner){function, type, exint_function_row(context, function, type)};
}

/* The row on one element. A row's way with a tail is slow for floats, so those are spelt out. */
static inline void exint_join(exint_joiner j, void *y, const void *a, const void *b) {
    if (j.type == EXINT_FLOAT32) {
        float left = *(const float *)a, right = *(const float *)b, *to = y;
        switch (j.function) {
        case EXINT_FN_ADD: *to = left + right; return;
        case EXINT_FN_MUL: *to = left * right; return;
        case EXINT_FN_MIN: *to = left < right || isnan(left) ? left : right; return;
        case EXINT_FN_MAX: *to = left > right || isnan(left) ? left : right; return;
        default: break;
        }
    }
    if (j.type == EXINT_INT64 && j.function == EXINT_FN_ADD)
        *(uint64_t *)y = *(const uint64_t *)a + *(const uint64_t *)b;
    else
        j.row(1, y, (const void *[]){a, b}, NULL);
}

#endif
