/* Between callers' tensors and the library's own. */
#ifndef EXINT_API_TENSOR_H
#define EXINT_API_TENSOR_H

#include "base/context.h"
#include "base/shape.h"

/* A caller's tensor in the CPU's memory, checked. */
typedef struct {
    char *data; /* may be NULL */
    exint_type type;
    exint_shape shape;
    int64_t strides[EXINT_MAX_RANK]; /* in bytes */
    size_t bytes;                    /* if it were dense */
    bool is_dense;                   /* row-major without gaps, and aligned */
} exint_host_tensor;

exint_status exint_host_tensor_read(const exint_tensor *tensor, exint_host_tensor *host, exint_error *error);

/* Copy its elements to, or from, a row-major array. */
void exint_host_tensor_gather(const exint_context *context, const exint_host_tensor *host, void *dense);
void exint_host_tensor_scatter(const exint_context *context, const exint_host_tensor *host, const void *dense);

/* Fills in a caller's tensor, whose size is set, as a dense view. */
exint_status exint_tensor_describe(exint_tensor *tensor, exint_type type, const exint_shape *shape, void *data,
                                   exint_error *error);

#endif
