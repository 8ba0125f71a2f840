/* Convolution as a matrix product of pixels by outputs, whose left side is gathered from the image as it is needed. */
#ifndef EXINT_CUDA_PRODUCT_CUH
#define EXINT_CUDA_PRODUCT_CUH

#include "cuda/tiles.cuh"

#include <type_traits>

namespace exint {

/* Shared memory admits few blocks at once, so there is no need to save registers for more. */
constexpr int RESIDENT_BLOCKS = 2;

using small_tile = tile_shape<64, 64>;

template <exint_type TYPE>
using sum_for = std::conditional_t<TYPE == EXINT_UINT8 || TYPE == EXINT_INT8, int32_t, float>;

/* Lane 4 g + t holds, of each fragment, outputs 2 t and 2 t + 1 of pixel g, then the same of pixel g + 8. */
template <exint_type TYPE, class Tile> using fragments = sum_for<TYPE>[Tile::DOWN][Tile::ACROSS][4];

EXINT_DEVICE unsigned lane() { return threadIdx.x % WARP; }
template <class Tile> EXINT_DEVICE unsigned warp_pixel() { return threadIdx.x / WARP / 2 * (Tile::PIXELS / 2); }
template <class Tile> EXINT_DEVICE unsigned warp_output() { return threadIdx.x / WARP % 2 * (Tile::OUTPUTS / 2); }

/* 16 pixels by 8 outputs by two chunks. a[0] and a[1] are the first chunk of pixels 0-7 and 8-15; b0 is the first. */
template <exint_type TYPE>
EXINT_DEVICE void multiply_fragment(sum_for<TYPE> (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    constexpr bool SIGNED = TYPE == EXINT_INT8;
    if constexpr (TYPE == EXINT_FLOAT16) {
        if (architecture() >= 80) return mma_16x8x16(c, a, b0, b1);
        mma_16x8x8(c, a[0], a[1], b0);
        mma_16x8x8(c, a[2], a[3], b1);
    } else {
        if (architecture() >= 80) return mma_16x8x32<SIGNED>(c, a, b0, b1);
        mma_8x8x16<SIGNED>(c[0], c[1], a[0], b0);
        mma_8x8x16<SIGNED>(c[2], c[3], a[1], b0);
        mma_8x8x16<SIGNED>(c[0], c[1], a[2], b1);
        mma_8x8x16<SIGNED>(c[2], c[3], a[3], b1);
    }
}

template <exint_type TYPE, class Tile>
EXINT_DEVICE void multiply_on_cores(fragments<TYPE, Tile> &sums, const char *stage) {
    unsigned pixel = warp_pixel<Tile>() + lane() % 16;
    unsigned output = Tile::PIXELS + warp_output<Tile>() + lane() / 16 * 8 + lane() % 8;
    EXINT_UNROLL
    for (int first = 0; first < CHUNKS; first += 2) {
        uint32_t a[Tile::DOWN][4], b[Tile::ACROSS / 2][4];
        EXINT_UNROLL
        for (int i = 0; i < Tile::DOWN; i++)
            load_matrices(a[i], stage + chunk_at(pixel, first + lane() / 16) + i * 16 * STEP);
        EXINT_UNROLL
        for (int j = 0; j < Tile::ACROSS / 2; j++)
            load_matrices(b[j], stage + chunk_at(output, first + lane() / 8 % 2) + j * 16 * STEP);
        EXINT_UNROLL
        for (int i = 0; i < Tile::DOWN; i++) {
            EXINT_UNROLL
            for (int j = 0; j < Tile::ACROSS; j++)
                multiply_fragment<TYPE>(sums[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
        }
    }
}

/* Each sum takes its products one by one, in order, as on the CPU. */
template <class Tile> EXINT_DEVICE void multiply_floats(fragments<EXINT_FLOAT32, Tile> &sums, const char *stage) {
    using floats = pack<float, 4>;
    unsigned pixel = warp_pixel<Tile>() + lane() / 4, output = Tile::PIXELS + warp_output<Tile>() + lane() % 4 * 2;
    EXINT_KEEP_ROLLED
    for (int index = 0; index < CHUNKS; index++) {
        floats a[2 * Tile::DOWN];
        EXINT_UNROLL
        for (int i = 0; i < 2 * Tile::DOWN; i++) a[i] = load((const floats *)(stage + chunk_at(pixel + 8 * i, index)));
        EXINT_UNROLL
        for (int j = 0; j < 2 * Tile::ACROSS; j++) {
            floats b = load((const floats *)(stage + chunk_at(output + j / 2 * 8 + j % 2, index)));
            EXINT_UNROLL
            for (int i = 0; i < 2 * Tile::DOWN; i++) {
                float &sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
                EXINT_UNROLL
                for (int k = 0; k < 4; k++) sum = fmaf(a[i].at[k], b.at[k], sum);
            }
        }
    }
}

/* While one stage is multiplied, the others fill. Every round commits a group of copies, even an empty one, so the
 * count of groups still in flight says which stage has landed. */
template <exint_type TYPE, class Tile, class Action>
EXINT_DEVICE void accumulate(const exint_cuda_conv &conv, tile_place place, fragments<TYPE, Tile> &sums,
                             Action after_step) {
    const unsigned stages = Tile::stages(architecture());
    const bool is_async = architecture() >= 80;
    char *const memory = shared_memory();
    tile_loader<Tile, TYPE == EXINT_FLOAT32 ? 4 : TYPE == EXINT_FLOAT16 ? 2 : 1> loader(conv, place);
    EXINT_KEEP_ROLLED
    for (unsigned stage = 0; stage < stages - 1; stage++) {
        if (stage < conv.steps) {
            loader.fetch(memory + stage * Tile::STAGE_BYTES);
            loader.deliver(memory + stage * Tile::STAGE_BYTES);
        }
        if (is_async) commit_copies();
    }
    unsigned full = 0, spent = stages - 1;
    EXINT_KEEP_ROLLED
    for (unsigned step = 0; step < conv.steps; step++) {
        if (is_async) wait_for_copies<Tile::MOST_STAGES - 2>();
        block_barrier();
        bool has_more = step + stages - 1 < conv.steps;
        if (has_more) loader.fetch(memory + spent * Tile::STAGE_BYTES);
        if (is_async) commit_copies();
        warp_barrier(); /* lanes part ways while fetching, and ldmatrix needs them together */
        if constexpr (TYPE == EXINT_FLOAT32)
            multiply_floats<Tile>(sums, memory + full * Tile::STAGE_BYTES);
        else
            multiply_on_cores<TYPE, Tile>(sums, memory + full * Tile::STAGE_BYTES);
        if (has_more) loader.deliver(memory + spent * Tile::STAGE_BYTES);
        after_step();
        spent = full;
        full = full + 1 == stages ? 0 : full + 1;
    }
    block_barrier();
}

/* A warp passes its sums through shared memory, 16 pixels at a time. Each lane then has the same four adjacent outputs
 * of every pixel that it sees, so their constants stay in registers and their codes leave in one store.
 * `finisher_for` is given the first of them within the group, and their count. */
template <exint_type TYPE, class Tile, class Maker>
EXINT_DEVICE void finish_tile(const exint_cuda_conv &conv, tile_place place, const fragments<TYPE, Tile> &sums,
                              Maker finisher_for) {
    using sum = sum_for<TYPE>;
    constexpr int WIDTH = Tile::OUTPUTS / 2, PITCH = WIDTH + 8, LANES_ACROSS = WIDTH / 4;
    static_assert(THREADS / WARP * 16 * PITCH * sizeof(sum) <= 2 * Tile::STAGE_BYTES);
    sum *const rows = (sum *)shared_memory() + threadIdx.x / WARP * 16 * PITCH;
    unsigned column = lane() % LANES_ACROSS * 4, outputs = conv.output.channels;
    unsigned output = at_most(outputs, place.output + warp_output<Tile>() + column);
    const auto last = finisher_for(output, at_most(4, outputs - output));
    EXINT_KEEP_ROLLED
    for (int down = 0; down < Tile::DOWN; down++) {
        EXINT_UNROLL
        for (int i = 0; i < Tile::DOWN; i++) {
            if (i != down) continue; /* registers cannot be indexed by a variable */
            EXINT_UNROLL
            for (int j = 0; j < 2 * Tile::ACROSS; j++)
                store((pack<sum, 2> *)(rows + (j % 2 * 8 + lane() / 4) * PITCH + j / 2 * 8 + lane() % 4 * 2),
                      pack<sum, 2>{{sums[i][j / 2][j % 2 * 2], sums[i][j / 2][j % 2 * 2 + 1]}});
        }
        warp_barrier();
        EXINT_KEEP_ROLLED
        for (unsigned row = lane() / LANES_ACROSS; row < 16; row += WARP / LANES_ACROSS) {
            unsigned pixel = place.pixel + warp_pixel<Tile>() + down * 16 + row;
            if (pixel < output_pixels(conv.input) && output < outputs)
                last.finish(pixel, load((const pack<sum, 4> *)(rows + row * PITCH + column)).at);
        }
        warp_barrier();
    }
}

/* Blocks walk down bands of a few tiles, so that those which run together share both their operands in the L2 cache. */
template <class Tile> EXINT_DEVICE tile_place place_of_block(const exint_cuda_conv &conv) {
    constexpr unsigned BAND = 16;
    unsigned down = divide_up<unsigned>(output_pixels(conv.input), Tile::PIXELS);
    unsigned across = divide_up<unsigned>(conv.output.channels, Tile::OUTPUTS);
    unsigned group = blockIdx.x, band = peel(group, down * across), index = peel(band, BAND * across);
    unsigned row = band * BAND + peel(index, at_most(BAND, down - band * BAND));
    return {group, row * Tile::PIXELS, index * Tile::OUTPUTS};
}

/* A block for each tile of `conv`, which is the argument or a part of it. */
template <class Tile, class Argument>
exint_cuda_result launch_tiles(void (*kernel)(Argument), const exint_cuda_conv &conv, const Argument *argument,
                               void *stream) {
    int major = 0;
    if (cudaError_t failure = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0)) return failure;
    size_t blocks = divide_up<size_t>(output_pixels(conv.input), Tile::PIXELS) *
                    divide_up<size_t>(conv.output.channels, Tile::OUTPUTS) * conv.output.groups;
    return launch_blocks(kernel, blocks, Tile::stages(10 * major) * Tile::STAGE_BYTES, argument, stream);
}

/* Calls a function with a value whose type is the tile's shape. */
template <class Launch> exint_cuda_result with_tile(exint_cuda_tile tile, Launch launch) {
    switch (tile) {
    case EXINT_CUDA_SMALL: return launch(small_tile());
    case EXINT_CUDA_TALL: return launch(tile_shape<128, 64>());
    default: return launch(tile_shape<128, 128>());
    }
}

} // namespace exint

#endif
