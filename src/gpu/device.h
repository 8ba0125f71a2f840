/* The GPU: the first CUDA device, reached through libexint_cuda, which is loaded when a context first asks for it.
 * The other headers of this folder need exint_gpu_open to have succeeded. Their operators take the device's pointers,
 * queue work on a stream and return at once. */
#ifndef EXINT_GPU_DEVICE_H
#define EXINT_GPU_DEVICE_H

#include "base/context.h"
#include "cuda/interface.h"
#include "ops/window.h"

/* Once in a process, loads the library and has the device pass exint_gpu_self_test. */
exint_status exint_gpu_open(exint_context *context, exint_error *error);

/* Compares a few small products with the CPU's. Of the context it uses only the allocator. */
exint_status exint_gpu_self_test(const exint_context *caller, exint_error *error);

const exint_cuda_table *exint_gpu(void);
int exint_gpu_processors(void);
const char *exint_gpu_name(void);

exint_status exint_gpu_status(exint_cuda_result result, exint_error *error);

/* Calls a function of the table. */
#define exint_gpu_call(function, error, ...) exint_gpu_status(exint_gpu()->function(__VA_ARGS__), error)

/* `result` is the address of a pointer, as for exint_allocate. */
exint_status exint_gpu_allocate(size_t bytes, void *result, exint_error *error);
void exint_gpu_free(void *memory);

/* The table's `borrow`, for any size. */
exint_status exint_gpu_borrow(size_t bytes, void *stream, void **memory, exint_error *error);

/* Makes a block, which may be NULL, at least that large. Its contents are lost if it moves. */
exint_status exint_gpu_grow(char **memory, size_t *bytes, size_t wanted, exint_error *error);

/* Copies in either direction, and waits until that and all before it on the stream is done. */
exint_status exint_gpu_copy_now(void *to, const void *from, size_t bytes, void *stream, exint_error *error);

/* New device memory with a copy of the host's. */
exint_status exint_gpu_upload(const void *data, size_t bytes, void *result, exint_error *error);

/* An image without its data; EXINT_LIMIT if kernels cannot count its pixels, its channels or `outputs`. */
exint_status exint_gpu_image(const exint_window *window, exint_type type, size_t groups, size_t channels,
                             size_t outputs, exint_cuda_image *image, exint_error *error);

#endif
