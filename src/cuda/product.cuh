/* Convolution as a matrix product of pixels by outputs, whose left side is gathered from the image as it is needed.
 * Models and training share these parts, and each has its own kernel with its own epilogue. */
#ifndef EXINT_CUDA_PRODUCT_CUH
#define EXINT_CUDA_PRODUCT_CUH

#include "cuda/main_loops.cuh"

#include <algorithm>

namespace exint {

/* Shared memory admits few blocks at once, so there is no need to save registers for more. */
constexpr int RESIDENT_BLOCKS = 2;

/* Adds the block's slice of its tile's products to `sums`. It calls `after_step` after each step. Shared
 * memory is free afterwards. */
template <exint_type TYPE, class Tile, class PixelSource, class Action>
EXINT_DEVICE void accumulate_from(const exint_cuda_conv &conv, const tile_grid &grid, const tile_place &place,
                                  fragments<sum_for<TYPE>, Tile> &sums, Action after_step) {
    tile_loader<Tile, PixelSource> loader(conv, grid, place);
    if constexpr (TYPE == EXINT_FLOAT32)
        loop_by_stages<TYPE, Tile>(loader, place.steps, sums, after_step);
    else if (architecture() >= 80)
        loop_by_halves<TYPE, Tile>(loader, place.steps, sums, after_step);
    else
        loop_by_stages<TYPE, Tile>(loader, place.steps, sums, after_step);
    block_barrier();
}

template <exint_type TYPE, class Tile, class Action>
EXINT_DEVICE void accumulate(const exint_cuda_conv &conv, const tile_grid &grid, const tile_place &place,
                             fragments<sum_for<TYPE>, Tile> &sums, Action after_step) {
    if (grid.is_pointwise)
        accumulate_from<TYPE, Tile, pointwise_source<Tile>>(conv, grid, place, sums, after_step);
    else
        accumulate_from<TYPE, Tile, window_source<Tile>>(conv, grid, place, sums, after_step);
}

/* A warp's room in shared memory for one strip of 16 pixels. The padding spreads its rows over the banks. */
constexpr int STRIP_PITCH = STRIP + 4, STRIP_BYTES = 16 * STRIP_PITCH * 4;

/* For an epilogue that is too long to unroll, and registers cannot be indexed by a variable: a warp passes its sums
 * through shared memory, a strip at a time. Each lane then has the same four adjacent outputs of every pixel that it
 * sees. `epilogue_for` is given the first of them within the group, and their count. */
template <class Tile, class Sum, class Maker>
EXINT_DEVICE void apply_by_quads(const exint_cuda_conv &conv, const tile_grid &grid, const tile_place &place,
                                 const fragments<Sum, Tile> &sums, Maker epilogue_for) {
    using quad = pack<Sum, 4>;
    constexpr int STRIPS = Tile::ACROSS / 4, LANES_ACROSS = STRIP / 4;
    Sum *const rows = (Sum *)(shared_memory() + threadIdx.x / WARP * STRIP_BYTES);
    auto set_down = [&](int piece) {
        EXINT_UNROLL
        for (int lower = 0; lower < 2; lower++) {
            Sum chosen[OCTET] = {}, octet[OCTET];
            EXINT_UNROLL
            for (int i = 0; i < STRIPS * Tile::DOWN; i++) {
                take_octet(sums[i / STRIPS], i % STRIPS, lower, octet);
                EXINT_UNROLL
                for (int k = 0; k < OCTET; k++) chosen[k] = i == piece ? octet[k] : chosen[k];
            }
            quad *to = (quad *)(rows + (lower * 8 + lane() / 4) * STRIP_PITCH + lane() % 4 * OCTET);
            store(to, quad{{chosen[0], chosen[1], chosen[2], chosen[3]}});
            store(to + 1, quad{{chosen[4], chosen[5], chosen[6], chosen[7]}});
        }
    };
    const unsigned column = lane() % LANES_ACROSS * 4, outputs = conv.output.channels;
    EXINT_KEEP_ROLLED
    for (int strip = 0; strip < STRIPS; strip++) {
        const unsigned output = at_most(outputs, place.output + Tile::warp_output() + strip * STRIP + column);
        const auto epilogue = epilogue_for(output, at_most(4, outputs - output));
        EXINT_KEEP_ROLLED
        for (int down = 0; down < Tile::DOWN; down++) {
            set_down(down * STRIPS + strip);
            warp_barrier();
            EXINT_KEEP_ROLLED
            for (unsigned row = lane() / LANES_ACROSS; row < 16; row += WARP / LANES_ACROSS) {
                const unsigned pixel = place.pixel + Tile::fragment_pixel(down) + row;
                if (pixel < grid.pixels && output < outputs)
                    epilogue.apply(pixel, load((const quad *)(rows + row * STRIP_PITCH + column)).at);
            }
            warp_barrier();
        }
    }
}

/* Whether the loaders can count the chunks of both operands. */
inline bool has_countable_chunks(const exint_cuda_conv &conv) {
    const exint_cuda_image &in = conv.input;
    const double input = (double)in.batch * in.y.input * in.x.input * (double)in.pitch * size_of(in.type);
    const double weights = (double)conv.output.groups * conv.output.channels * conv.steps * STEP;
    return std::max(input, weights) / CHUNK < (double)EXINT_CUDA_MOST_ITEMS;
}

/* A block for each slice of each tile of `conv`. A short product takes only the stages that it fills, so that more
 * blocks share a processor; loop_by_halves reads one more. */
template <class Tile, class Argument>
exint_cuda_result launch_tiles(void (*kernel)(Argument), const exint_cuda_conv &conv, const tile_grid &grid,
                               const Argument &argument, void *stream) {
    if (grid.blocks > EXINT_CUDA_MOST_ITEMS || !has_countable_chunks(conv)) return EXINT_CUDA_TOO_LARGE;
    int major = 0;
    if (cudaError_t failure = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0)) return failure;
    const size_t stages = std::min<size_t>(Tile::stages(10 * major), grid.steps_a_slice + 1);
    const size_t shared_bytes = std::max<size_t>(stages * Tile::STAGE_BYTES, THREADS / WARP * STRIP_BYTES);
    return launch_blocks(kernel, grid.blocks, shared_bytes, &argument, stream);
}

} // namespace exint

#endif
