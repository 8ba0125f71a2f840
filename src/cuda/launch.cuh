/* Launching kernels, and the functions that do so for the table. */
#ifndef EXINT_CUDA_LAUNCH_CUH
#define EXINT_CUDA_LAUNCH_CUH

#include "cuda/interface.h"
#include "cuda/primitives.cuh"

/* A kernel's one argument. It stays in constant memory even where it is indexed or its address is taken. */
#define EXINT_ARGUMENT const __grid_constant__

namespace exint {

constexpr unsigned WARP = 32, THREADS = 128;

template <class T> __host__ __device__ constexpr T divide_up(T a, T b) { return a / b + (a % b != 0); }

EXINT_NUMERIC unsigned output_pixels(const exint_cuda_image &image) {
    return image.batch * image.y.output * image.x.output;
}

template <class Argument>
exint_cuda_result launch_blocks(void (*kernel)(Argument), size_t blocks, size_t shared_bytes, const Argument *argument,
                                void *stream) {
    if (blocks == 0) return cudaSuccess;
    if (blocks > EXINT_CUDA_MOST_ITEMS) return EXINT_CUDA_TOO_LARGE;
    void *arguments[] = {const_cast<Argument *>(argument)};
    return cudaLaunchKernel(kernel, dim3((unsigned)blocks), dim3(THREADS), arguments, shared_bytes,
                            (cudaStream_t)stream);
}

/* A thread for each item, and a few more that must find that they have none. */
template <class Argument>
exint_cuda_result launch_items(void (*kernel)(Argument), size_t items, const Argument *argument, void *stream) {
    if (items > EXINT_CUDA_MOST_ITEMS) return EXINT_CUDA_TOO_LARGE;
    return launch_blocks(kernel, divide_up<size_t>(items, THREADS), 0, argument, stream);
}

EXINT_DEVICE unsigned this_item() { return blockIdx.x * THREADS + threadIdx.x; }

/* Takes the fastest coordinate, below `size`, off an index. */
EXINT_DEVICE unsigned peel(unsigned &index, unsigned size) {
    unsigned coordinate = index % size;
    index /= size;
    return coordinate;
}

exint_cuda_result product(const exint_cuda_conv *conv, void *stream);
exint_cuda_result plain(const exint_cuda_conv *conv, void *stream);
exint_cuda_result unroll(const exint_cuda_unrolling *unrolling, void *stream);
exint_cuda_result transform_input(const exint_cuda_transform *transform, void *stream);
exint_cuda_result transform_output(const exint_cuda_transform *transform, void *stream);
exint_cuda_result pool(const exint_cuda_pooling *pooling, void *stream);
exint_cuda_result map(const exint_cuda_map *map, void *stream);
exint_cuda_result evaluate(const exint_cuda_formula *formula, void *stream);
exint_cuda_result softmax(const exint_cuda_along *along, void *stream);
exint_cuda_result normalize(const exint_cuda_normalization *normalization, void *stream);
exint_cuda_result reduce(const exint_cuda_reduction *reduction, void *stream);
exint_cuda_result resample(const exint_cuda_resampling *resampling, void *stream);
exint_cuda_result quantize_dynamically(const exint_cuda_dynamic_quantizing *quantizing, void *stream);
exint_cuda_result finish_dynamic(const exint_cuda_dynamic_epilogue *epilogue, void *stream);
exint_cuda_result attend(const exint_cuda_attention *attention, void *stream);
exint_cuda_result encode_rows(const exint_cuda_rows *rows, void *stream);
exint_cuda_result decode_rows(const exint_cuda_rows *rows, void *stream);
exint_cuda_result encode(const exint_cuda_encoding *encoding, void *stream);
exint_cuda_result contract(const exint_cuda_contraction *contraction, void *stream);

} // namespace exint

#endif
