/* What a product must know of a right side that is new in each run: less than filter.h knows of weights, and found
 * many times as fast. */
#ifndef EXINT_OPS_GEMM_GLANCE_H
#define EXINT_OPS_GEMM_GLANCE_H

#include "ops/gemm/filter.h"

/* As exint_filter_replace, for a matrix. Its magnitudes and its largest weight may be mere bounds. */
void exint_filter_glance(exint_filter *filter, const void *data, const int32_t *zeros, size_t zero_count);

#endif
