/* Device memory for checks. With the checker of tests/c/check, these files make `check_gpu`, which compares the GPU
 * library that EXINT_CUDA_LIBRARY names, real or model, with the CPU. */
#ifndef EXINT_TESTS_DEVICE_H
#define EXINT_TESTS_DEVICE_H

#include "check/cases.h"
#include "gpu/device.h"

/* Begins a case: opens the device, and frees the last case's memory. Ends the program if there is no device. */
void use_gpu(const check *t);

/* Ends the program unless the status is EXINT_OK; the message is that of `gpu_error`. */
void must(exint_status status);
extern exint_error gpu_error;

/* A copy on the device that ends with its allocation, `offset` bytes after that begins. NULL stays NULL. */
void *to_gpu(const void *data, size_t bytes, size_t offset);

/* As check_buffer. */
void *gpu_buffer(size_t bytes, size_t offset);

/* Mostly 0; sometimes a few elements, which spoil the alignment. */
size_t random_offset(exint_type type);

/* A copy in a new check_buffer, after the default stream's work. */
void *from_gpu(const void *data, size_t bytes);

#endif
