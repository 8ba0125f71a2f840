/* Running sums along the middle axis of a dense tensor of three. */
#ifndef EXINT_OPS_SCAN_H
#define EXINT_OPS_SCAN_H

#include "base/context.h"
#include "ops/elements.h"

#include <stdbool.h>

typedef struct {
    size_t outer, length, inner; /* none is 0 */
    size_t element_size;
    bool exclusive;   /* a sum leaves out the element at its own place */
    bool reverse;     /* from the axis's end */
    exint_joiner add; /* or another function, such as a product; LOG_ADD_EXP only goes forward, on float64 */
    char neutral[8];  /* the element that an exclusive sum starts from */
} exint_scan;

void exint_cumulate(const exint_context *context, const exint_scan *scan, const void *x, void *y);

#endif
