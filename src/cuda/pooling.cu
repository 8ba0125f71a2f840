/* Max and average pooling: one kernel for any case, and quicker ones for the cases that networks have. */
#include "cuda/divisor.cuh"
#include "cuda/elements.cuh"

#include <type_traits>

namespace exint {
namespace {

/* How many of a window's taps along one axis count toward its mean. `first` may have wrapped from below zero. */
EXINT_DEVICE int64_t counted_taps(const exint_cuda_axis &axis, unsigned first, bool count_pads, unsigned trailing_pad) {
    int64_t count = 0;
    for (unsigned k = 0, at = first; k < axis.kernel; k++, at += axis.dilation)
        count += count_pads ? (int)at < (int)(axis.input + trailing_pad) : at < axis.input;
    return count;
}

/* A thread has four channels of one output pixel. */
template <class Sum> __global__ void __launch_bounds__(THREADS) pooling_kernel(EXINT_ARGUMENT exint_cuda_pooling p) {
    constexpr bool IS_FLOAT = std::is_same_v<Sum, double>;
    constexpr exint_type TYPE = IS_FLOAT ? EXINT_FLOAT32 : EXINT_UINT8;
    const exint_cuda_image &in = p.input;
    unsigned pixel = this_item(), channel = peel(pixel, divide_up(in.channels, 4U)) * 4;
    if (pixel >= output_pixels(in)) return;
    const window w(in, pixel);
    unsigned count = at_most(4, in.channels - channel);
    Sum so_far[4] = {};
    if constexpr (IS_FLOAT)
        if (p.is_max) so_far[0] = so_far[1] = so_far[2] = so_far[3] = -INFINITY;
    uint32_t bits[4];
    for (unsigned ky = 0; ky < in.y.kernel; ky++)
        for (unsigned kx = 0; kx < in.x.kernel; kx++) {
            ptrdiff_t at = w.find(in, ky, kx);
            if (at < 0) continue;
            load_span(in.data, TYPE, {at + channel, count, 1}, bits);
            EXINT_UNROLL
            for (int i = 0; i < 4; i++) {
                Sum x = IS_FLOAT ? (Sum)exint_float_of(bits[i]) : (Sum)bits[i];
                if (p.is_max)
                    so_far[i] = x > so_far[i] || x != x ? x : so_far[i];
                else
                    so_far[i] += IS_FLOAT ? x : x - in.zero;
            }
        }
    int64_t counted = p.is_max ? 1
                               : counted_taps(in.y, w.top, p.count_pads, p.trailing_pad_y) *
                                     counted_taps(in.x, w.left, p.count_pads, p.trailing_pad_x);
    counted += counted == 0;
    EXINT_UNROLL
    for (int i = 0; i < 4; i++)
        if constexpr (IS_FLOAT)
            bits[i] = exint_bits_of((float)(p.is_max ? so_far[i] : so_far[i] / (double)counted));
        else
            bits[i] = (uint32_t)(p.is_max ? so_far[i] : exint_mean_code(so_far[i], counted, p.ratio, p.codes));
    store_span(p.output, TYPE, {(ptrdiff_t)(pixel * p.output_pitch + channel), count, 1}, bits);
}

/* Asked to fit only so many blocks in a processor, the compiler spends registers on loads under way. */
[[maybe_unused]] constexpr unsigned FEW_BLOCKS = 4;

struct max_launch {
    exint_cuda_pooling pooling;
    unsigned items;
    divisor chunks, width, height; /* of the output */
};

/* A thread has one chunk of an output pixel's bytes, and has the loads of 3 x 3 taps under way at once. The greater of
 * two 16-bit numbers has the greater high byte, so odd bytes are compared where they are, and even ones moved up. */
template <int WORDS>
__global__ void __launch_bounds__(THREADS, FEW_BLOCKS) max_bytes_kernel(EXINT_ARGUMENT max_launch launch) {
    using chunk = pack<uint32_t, WORDS>;
    constexpr unsigned SIDE = 3;
    const exint_cuda_image &in = launch.pooling.input;
    if (this_item() >= launch.items) return;
    unsigned pixel = this_item(), channel = peel(pixel, launch.chunks) * sizeof(chunk), image = pixel;
    unsigned left = peel(image, launch.width) * in.x.stride - in.x.pad;
    unsigned top = peel(image, launch.height) * in.y.stride - in.y.pad;
    const uint8_t *from = (const uint8_t *)in.data + (size_t)image * in.y.input * in.x.input * in.pitch + channel;
    chunk even = {}, odd = {};
    for (unsigned ky = 0; ky < in.y.kernel; ky += SIDE)
        for (unsigned kx = 0; kx < in.x.kernel; kx += SIDE) {
            chunk taps[SIDE * SIDE] = {};
            EXINT_UNROLL
            for (unsigned t = 0; t < SIDE * SIDE; t++) {
                unsigned row = ky + t / SIDE, column = kx + t % SIDE;
                unsigned y = top + row * in.y.dilation, x = left + column * in.x.dilation;
                if (row < in.y.kernel && column < in.x.kernel && y < in.y.input && x < in.x.input)
                    taps[t] = load((const chunk *)(from + (y * in.x.input + x) * in.pitch));
            }
            EXINT_UNROLL
            for (const chunk &tap : taps) {
                EXINT_UNROLL
                for (int i = 0; i < WORDS; i++) {
                    even.at[i] = max_of_halves(even.at[i], tap.at[i] << 8);
                    odd.at[i] = max_of_halves(odd.at[i], tap.at[i]);
                }
            }
        }
    EXINT_UNROLL
    for (int i = 0; i < WORDS; i++) odd.at[i] = (odd.at[i] & 0xFF00FF00) | (even.at[i] >> 8 & 0x00FF00FF);
    store((chunk *)((uint8_t *)launch.pooling.output + pixel * launch.pooling.output_pitch + channel), odd);
}

struct mean_launch {
    exint_cuda_pooling pooling;
    unsigned chunks_log2; /* of the chunks of a pixel that a block has */
    divisor blocks;       /* for one image */
};

constexpr unsigned MOST_SUMMED = 1 << 24; /* bytes whose sum fits 32 bits */

/* The mean of a whole image's bytes. Their sum is exact, so a block's threads share the pixels among them. */
template <int WORDS> __global__ void __launch_bounds__(THREADS) mean_bytes_kernel(EXINT_ARGUMENT mean_launch launch) {
    using chunk = pack<uint32_t, WORDS>;
    constexpr unsigned BATCH = 4;
    const exint_cuda_pooling &p = launch.pooling;
    const exint_cuda_image &in = p.input;
    unsigned pixels = in.y.input * in.x.input, width = sizeof(chunk) << launch.chunks_log2;
    unsigned image = blockIdx.x, first_channel = peel(image, launch.blocks) * width;
    unsigned shares = THREADS >> launch.chunks_log2, share = threadIdx.x >> launch.chunks_log2;
    unsigned channel = first_channel + threadIdx.x * sizeof(chunk) - share * width;
    const uint8_t *from = (const uint8_t *)in.data + (size_t)image * pixels * in.pitch;
    pack<uint32_t, 4> sums[WORDS] = {};
    for (unsigned first = share; first < pixels && channel < in.channels; first += BATCH * shares) {
        chunk read[BATCH] = {};
        EXINT_UNROLL
        for (unsigned j = 0, pixel = first; j < BATCH; j++, pixel += shares)
            if (pixel < pixels) read[j] = load((const chunk *)(from + pixel * in.pitch + channel));
        EXINT_UNROLL
        for (int i = 0; i < WORDS; i++) {
            uint32_t even = 0, odd = 0; /* two sums of 16 bits each */
            EXINT_UNROLL
            for (const chunk &bytes : read) even += bytes.at[i] & 0x00FF00FF, odd += bytes.at[i] >> 8 & 0x00FF00FF;
            sums[i].at[0] += even & 0xFFFF, sums[i].at[1] += odd & 0xFFFF;
            sums[i].at[2] += even >> 16, sums[i].at[3] += odd >> 16;
        }
    }
    auto *passed = (uint32_t *)shared_memory(); /* [share][width] */
    EXINT_UNROLL
    for (int i = 0; i < WORDS; i++) store((pack<uint32_t, 4> *)passed + threadIdx.x * WORDS + i, sums[i]);
    block_barrier();
    channel = first_channel + threadIdx.x;
    if (threadIdx.x >= width || channel >= in.channels) return;
    uint32_t sum = 0;
    for (unsigned i = 0; i < shares; i++) sum += load(passed + i * width + threadIdx.x);
    store((uint8_t *)p.output + image * p.output_pitch + channel,
          (uint8_t)exint_mean_code(sum - (int64_t)pixels * in.zero, pixels, p.ratio, p.codes));
}

/* The mean of a whole image's floats. Their order counts, so a thread has a channel, and many loads under way. */
__global__ void __launch_bounds__(THREADS, FEW_BLOCKS) mean_floats_kernel(EXINT_ARGUMENT exint_cuda_pooling p) {
    constexpr unsigned BATCH = 32;
    const exint_cuda_image &in = p.input;
    unsigned image = this_item(), channel = peel(image, in.channels), pixels = in.y.input * in.x.input;
    if (image >= in.batch) return;
    const float *from = (const float *)in.data + (size_t)image * pixels * in.pitch + channel;
    double sum = 0;
    for (unsigned first = 0; first < pixels; first += BATCH) {
        float read[BATCH];
        EXINT_UNROLL
        for (unsigned j = 0; j < BATCH; j++) read[j] = first + j < pixels ? load(from + (first + j) * in.pitch) : 0;
        EXINT_UNROLL
        for (float x : read) sum += x;
    }
    store((float *)p.output + image * p.output_pitch + channel, (float)(sum / pixels));
}

template <int WORDS> exint_cuda_result max_bytes(const exint_cuda_pooling &p, void *stream) {
    const exint_cuda_image &in = p.input;
    unsigned chunks = in.channels / (4 * WORDS);
    size_t items = (size_t)output_pixels(in) * chunks;
    const max_launch launch = {p, (unsigned)items, divisor(chunks), divisor(in.x.output), divisor(in.y.output)};
    return launch_items(max_bytes_kernel<WORDS>, items, &launch, stream);
}

/* A block has 128 bytes of each pixel, or as few as the 32 of a sector if the image is narrow or large. */
template <int WORDS> exint_cuda_result mean_bytes(const exint_cuda_pooling &p, void *stream) {
    constexpr unsigned CHUNK = 4 * WORDS, MOST_IN_TURN = 16;
    const exint_cuda_image &in = p.input;
    unsigned chunks_log2 = WORDS == 4 ? 3 : 5, pixels = in.y.input * in.x.input;
    while (CHUNK << chunks_log2 > 32 &&
           (CHUNK << chunks_log2 >= 2 * in.channels || pixels > MOST_IN_TURN * (THREADS >> chunks_log2)))
        chunks_log2--;
    unsigned blocks = divide_up(in.channels, CHUNK << chunks_log2);
    const mean_launch launch = {p, chunks_log2, divisor(blocks)};
    return launch_blocks(mean_bytes_kernel<WORDS>, (size_t)in.batch * blocks, THREADS * CHUNK * sizeof(uint32_t),
                         &launch, stream);
}

bool is_whole(const exint_cuda_axis &axis) {
    return axis.output == 1 && axis.kernel == axis.input && axis.input > 0 && axis.dilation == 1 && axis.pad == 0;
}

} // namespace

exint_cuda_result pool(const exint_cuda_pooling *pooling, void *stream) {
    const exint_cuda_pooling &p = *pooling;
    const exint_cuda_image &in = p.input;
    bool is_global_mean = !p.is_max && is_whole(in.y) && is_whole(in.x);
    size_t quads = output_pixels(in) * divide_up<size_t>(in.channels, 4);
    if (in.type == EXINT_FLOAT32)
        return is_global_mean ? launch_items(mean_floats_kernel, (size_t)in.batch * in.channels, pooling, stream)
                              : launch_items(pooling_kernel<double>, quads, pooling, stream);

    size_t offsets = (uintptr_t)in.data | in.pitch | in.channels;
    if (p.is_max) offsets |= (uintptr_t)p.output | p.output_pitch;
    if (offsets % 4 == 0 && p.is_max) return offsets % 16 == 0 ? max_bytes<4>(p, stream) : max_bytes<1>(p, stream);
    if (offsets % 4 == 0 && is_global_mean && (size_t)in.y.input * in.x.input <= MOST_SUMMED)
        return offsets % 16 == 0 ? mean_bytes<4>(p, stream) : mean_bytes<1>(p, stream);
    return launch_items(pooling_kernel<int64_t>, quads, pooling, stream);
}

} // namespace exint
