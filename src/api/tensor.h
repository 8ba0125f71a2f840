/* Between callers' tensors and the library's own. */
#ifndef EXINT_API_TENSOR_H
#define EXINT_API_TENSOR_H

#include "base/shape.h"
#include "ops/strided.h"

/* A caller's tensor, checked. */
typedef struct {
    char *data; /* may be NULL */
    exint_type type;
    exint_shape shape;
    int64_t strides[EXINT_MAX_RANK]; /* in bytes */
    size_t bytes;                    /* if it were dense */
    bool is_dense;                   /* row-major without gaps, and aligned */
    bool on_device;
} exint_checked_tensor;

/* The tensor must be in the host's memory or, unless that is NULL, on the context's device. */
exint_status exint_checked_tensor_read(const exint_context *context, const exint_tensor *tensor,
                                       exint_checked_tensor *checked, exint_error *error);

/* One that is on a device, as a back end's copies take it: an element of 8 bytes becomes two of 4. */
exint_strided exint_checked_tensor_words(const exint_checked_tensor *checked);

/* Copy the elements of one of the host's to, or from, a row-major array. */
void exint_checked_tensor_gather(const exint_context *context, const exint_checked_tensor *checked, void *dense);
void exint_checked_tensor_scatter(const exint_context *context, const exint_checked_tensor *checked, const void *dense);

/* Fills in a caller's tensor, whose size is set, as a dense view. */
exint_status exint_tensor_describe(exint_tensor *tensor, exint_type type, const exint_shape *shape, void *data,
                                   exint_error *error);

#endif
