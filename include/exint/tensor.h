/* Tensors, and the .npy and .pb files that hold them. */
#ifndef EXINT_TENSOR_H
#define EXINT_TENSOR_H

#include "context.h"
#include "status.h"

#include <stddef.h>
#include <stdint.h>

enum { EXINT_MAX_RANK = 8 };

/* The values are ONNX's. The types of 2 and 4 bits occur inside models only. */
typedef enum {
    EXINT_NO_TYPE = 0,
    EXINT_FLOAT32 = 1,
    EXINT_UINT8 = 2,
    EXINT_INT8 = 3,
    EXINT_UINT16 = 4,
    EXINT_INT16 = 5,
    EXINT_INT32 = 6,
    EXINT_INT64 = 7,
    EXINT_BOOL = 9,
    EXINT_FLOAT16 = 10,
    EXINT_FLOAT64 = 11,
    EXINT_UINT32 = 12,
    EXINT_UINT64 = 13,
    EXINT_BFLOAT16 = 16,
    EXINT_UINT4 = 21,
    EXINT_INT4 = 22,
    EXINT_UINT2 = 25,
    EXINT_INT2 = 26
} exint_type;

/* NumPy's name for the type; NULL if it is none of the above. */
EXINT_API const char *exint_type_name(exint_type type);

/* Bytes an element; 0 for the types of 2 and 4 bits, and for what is no type. */
EXINT_API size_t exint_type_size(exint_type type);

/* A view of memory that someone else owns. `data` needs no alignment. */
typedef struct {
    size_t size;
    void *data;
    exint_type type;
    exint_device device;
    int rank;
    int64_t shape[EXINT_MAX_RANK];
    const int64_t *strides; /* `rank` distances in bytes, read during the call only; NULL: dense, last axis fastest */
} exint_tensor;

/* Reads a NumPy .npy file or an ONNX TensorProto, whichever it is, into a dense tensor in this machine's byte order.
 * Set tensor->size first, and pass the result to exint_tensor_free. */
EXINT_API exint_status exint_tensor_load(exint_context *context, const char *path, exint_tensor *tensor,
                                         exint_error *error);

/* The same for a file's contents, which are copied. */
EXINT_API exint_status exint_tensor_load_bytes(exint_context *context, const void *bytes, size_t count,
                                               exint_tensor *tensor, exint_error *error);

/* Gives memory, with any contents, to a tensor whose `data` and `strides` are NULL and whose other fields are set. Its
 * device is the CPU or the context's. Pass it to exint_tensor_free, which on a GPU waits for all queued work. */
EXINT_API exint_status exint_tensor_allocate(exint_context *context, exint_tensor *tensor, exint_error *error);
EXINT_API void exint_tensor_free(exint_context *context, exint_tensor *tensor);

/* Between dense and aligned tensors of one type and shape, each on the CPU or on the context's device. A GPU copies on
 * its default stream, and is waited for. */
EXINT_API exint_status exint_tensor_copy(exint_context *context, const exint_tensor *from, const exint_tensor *to,
                                         exint_error *error);

/* Writes a TensorProto if the path ends in .pb, and .npy otherwise. The file appears whole or not at all. */
EXINT_API exint_status exint_tensor_save(exint_context *context, const char *path, const exint_tensor *tensor,
                                         exint_error *error);

#endif
