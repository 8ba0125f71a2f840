/* The constant weights of a convolution or matrix product, and their packings. Each is made when a plan
 * first needs it, under a lock, so any number of plans and threads can share a filter. */
#ifndef EXINT_OPS_FILTER_H
#define EXINT_OPS_FILTER_H

#include "base/context.h"

#include <exint/tensor.h>

/* Weights in any order. A matrix product has one group and a 1 x 1 kernel. */
typedef struct {
    const void *data; /* aligned for its type */
    exint_type type;  /* INT8, UINT8 or FLOAT32 */
    exint_type half;  /* FLOAT16 or BFLOAT16, if `data` holds floats in that type */
    size_t groups;
    size_t outputs; /* channels in all groups together; at least 1 */
    size_t inputs;  /* channels in one group; may be 0 */
    size_t height, width;
    ptrdiff_t output_stride, input_stride, y_stride, x_stride; /* in elements */
    const int32_t *zeros;                                      /* zero points, within the type's range */
    size_t zero_count;                                         /* 0, 1 or `outputs` */
} exint_weights;

typedef struct exint_filter exint_filter;

/* The zero points are copied. The data is not: it must stay readable while convolutions are being created. */
exint_status exint_filter_create(exint_context *context, const exint_weights *weights, exint_filter **filter,
                                 exint_error *error);
void exint_filter_destroy(exint_filter *filter);

/* The packings that a model's filters have beside their smallest. No more are made once they are closed, or have
 * reached EXINT_MAX_SPARE_PACKING_BYTES. While they are closed, integers get no first packing for Winograd either. */
typedef struct {
    atomic_size_t bytes;
    atomic_bool are_closed;
} exint_spare_packings;

void exint_filter_count_spares(exint_filter *filter, exint_spare_packings *spares);

/* Frees the packings that no convolution uses, but for the smallest if none is used. False if that frees none. */
bool exint_filter_trim(exint_filter *filter);

/* Frees the packings of integers for Winograd that no convolution uses, even the only one: they are several times the
 * size of the weights, and another algorithm gives the same bits. False if that frees none. */
bool exint_filter_drop_winograd(exint_filter *filter);

/* Frees all the packings that no convolution uses. False if that frees none. */
bool exint_filter_drop_unused(exint_filter *filter);

#endif
