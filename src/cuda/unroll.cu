/* Rewrites an image that the product cannot read in place, such as one of three channels. A thread writes a chunk. */
#include "cuda/divisor.cuh"
#include "cuda/elements.cuh"

namespace exint {
namespace {

struct unroll_launch {
    exint_cuda_unrolling unrolling;
    divisor chunks, groups, columns, channels;
};

/* From and To hold the bits of the input's type and the output's. */
template <class From, class To>
__global__ void __launch_bounds__(THREADS) unroll_kernel(EXINT_ARGUMENT unroll_launch launch) {
    constexpr int COUNT = EXINT_CUDA_CHUNK / sizeof(To);
    const exint_cuda_unrolling &u = launch.unrolling;
    const exint_cuda_image &in = u.input;
    unsigned row = this_item(), kx = peel(row, launch.chunks) * COUNT, channel = peel(kx, launch.channels);
    const unsigned group = peel(row, launch.groups), left = peel(row, launch.columns) * in.x.stride - in.x.pad;
    if (row >= in.batch * in.y.input) return;
    const From *first = (const From *)in.data + (size_t)row * in.x.input * in.pitch + group * in.channels;
    pack<To, COUNT> result;
    EXINT_UNROLL
    for (To &element : result.at) {
        const unsigned x = left + kx * in.x.dilation;
        uint32_t bits = kx < in.x.kernel ? (uint32_t)in.zero : 0;
        if (kx < in.x.kernel && x < in.x.input) bits = load(first + x * in.pitch + channel);
        element = (To)(sizeof(To) == 1 || u.type == in.type ? bits : bits_of(u.type, real_of(in.type, bits)));
        if (++channel == in.channels) channel = 0, kx++;
    }
    store((pack<To, COUNT> *)u.output + this_item(), result);
}

template <class From> auto kernel_for_reals(exint_type to) {
    return to == EXINT_FLOAT32 ? unroll_kernel<From, uint32_t> : unroll_kernel<From, uint16_t>;
}

} // namespace

exint_cuda_result unroll(const exint_cuda_unrolling *unrolling, void *stream) {
    const exint_cuda_image &in = unrolling->input;
    const size_t rows = (size_t)in.batch * in.y.input * in.x.output * in.groups;
    const size_t chunks = (size_t)unrolling->width * size_of(unrolling->type) / EXINT_CUDA_CHUNK;
    const unroll_launch launch = {*unrolling, divisor(chunks), divisor(in.groups), divisor(in.x.output),
                                  divisor(in.channels)};
    const auto kernel = size_of(in.type) == 1   ? unroll_kernel<uint8_t, uint8_t>
                        : size_of(in.type) == 2 ? kernel_for_reals<uint16_t>(unrolling->type)
                                                : kernel_for_reals<uint32_t>(unrolling->type);
    return launch_items(kernel, rows * chunks, &launch, stream);
}

} // namespace exint
