/* exint's public operators against cuBLASLt and cuDNN. A time is in microseconds, and NaN where there is none. */
#ifndef EXINT_BENCH_GPU_H
#define EXINT_BENCH_GPU_H

#include <cuda_runtime_api.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>

/* A square image of `groups` x `inputs` channels under a 3 x 3 kernel, padded by 1. */
typedef struct {
    int side, stride, groups, inputs, outputs; /* the last two in one group */
    int batch;
} conv_shape;

static inline int output_side(conv_shape s) { return (s.side - 1) / s.stride + 1; }

/* Device memory: NHWC, OHWI, and a float for each output channel. */
typedef struct {
    void *x, *w, *y, *bias;
} conv_data;

enum { WORKSPACE_BYTES = 512 << 20 };

/* device.c */
extern cudaStream_t bench_stream;
extern void *bench_workspace;

/* These two end the program on a failure. */
void must_cuda(cudaError_t result);
void *device_memory(size_t bytes);

/* The device's time for one of a number of calls in a row, which `queue` puts on bench_stream or else returns false. */
double time_calls(bool (*queue)(const void *job), const void *job);

/* cublas.c: y = x w^T on int8 matrices of that size, into int32 sums if `scale` is 0 and else into int8. */
#ifdef BENCH_HAS_CUBLAS
double time_cublas(int size, const void *x, const void *w, void *y, float scale);
#else
#define time_cublas(...) NAN
#endif

/* cudnn.c: the fastest that it offers. The first is fused with a bias and ReLU. */
#ifdef BENCH_HAS_CUDNN
double time_cudnn_int8(conv_shape shape, conv_data data, float scale);
double time_cudnn_float16(conv_shape shape, conv_data data);
#else
#define time_cudnn_int8(...) NAN
#define time_cudnn_float16(...) NAN
#endif

#endif
