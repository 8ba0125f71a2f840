/* The product's tiles: how one lies in shared memory and in registers, and which block has which.
 *
 * A stage of shared memory holds one step of each of the tile's pixels, then one of each of its outputs' weights: a
 * line of four chunks for each. Everything is counted in bytes, because the fragments of 8-bit and 16-bit products are
 * alike in bytes. */
#ifndef EXINT_CUDA_TILES_CUH
#define EXINT_CUDA_TILES_CUH

#include "cuda/divisor.cuh"
#include "cuda/elements.cuh"

#include <type_traits>

namespace exint {

constexpr int CHUNK = EXINT_CUDA_CHUNK, STEP = EXINT_CUDA_STEP, CHUNKS = STEP / CHUNK;
using chunk = pack<uint32_t, 4>;

EXINT_DEVICE unsigned lane() { return threadIdx.x % WARP; }

/* Chunks are permuted within their line, so that the same chunk of 8 adjacent lines covers all 32 banks. */
EXINT_DEVICE unsigned chunk_at(unsigned line, unsigned index) {
    return line * STEP + (index ^ line / 2 % CHUNKS) * CHUNK;
}

template <int INDEX_> struct tile {
    static constexpr int INDEX = INDEX_;
    static constexpr int PIXELS = exint_cuda_tiles[INDEX].pixels, OUTPUTS = exint_cuda_tiles[INDEX].outputs;
    static constexpr int STAGES = exint_cuda_tiles[INDEX].stages, STAGE_BYTES = (PIXELS + OUTPUTS) * STEP;
    static constexpr bool MAY_SLICE = EXINT_CUDA_MAY_SLICE(exint_cuda_tiles[INDEX]);

    /* Four warps, two by two. Each has DOWN x ACROSS fragments of 16 pixels by 8 outputs. */
    static constexpr int DOWN = PIXELS / 2 / 16, ACROSS = OUTPUTS / 2 / 8;

    EXINT_DEVICE static unsigned fragment_pixel(int down) { return (threadIdx.x / WARP / 2 * DOWN + down) * 16; }
    EXINT_DEVICE static unsigned warp_output() { return threadIdx.x / WARP % 2 * (OUTPUTS / 2); }

    /* Without asynchronous copies, two stages are all that helps. */
    __host__ __device__ static constexpr int stages(int architecture) { return architecture >= 80 ? STAGES : 2; }
};

template <exint_type TYPE>
using sum_for = std::conditional_t<TYPE == EXINT_UINT8 || TYPE == EXINT_INT8, int32_t, float>;

/* Lane 4 g + t holds, of each fragment, columns 2 t and 2 t + 1 of pixel g, then the same of pixel g + 8. */
template <class Sum, class Tile> using fragments = Sum[Tile::DOWN][Tile::ACROSS][4];

template <class Tile, class Action> EXINT_DEVICE void for_each_fragment(Action action) {
    EXINT_UNROLL
    for (int i = 0; i < Tile::DOWN * Tile::ACROSS; i++) action(i / Tile::ACROSS, i % Tile::ACROSS);
}

template <class Tile, class Action> EXINT_DEVICE void for_each_sum(Action action) {
    EXINT_UNROLL
    for (int i = 0; i < Tile::DOWN * Tile::ACROSS * 4; i++) action(i / 4 / Tile::ACROSS, i / 4 % Tile::ACROSS, i % 4);
}

/* Four fragments side by side are a strip. Its outputs are dealt to its columns so that a lane's eight sums of a pixel
 * are of adjacent outputs, an octet: they can then leave in one store, without passing through other lanes. */
constexpr int STRIP = 32, OCTET = 8;

EXINT_DEVICE unsigned output_in_column(unsigned column) {
    return column / STRIP * STRIP + column % 8 / 2 * OCTET + column % STRIP / 8 * 2 + column % 2;
}

/* The lane's octet of its upper (0) or lower (1) pixel. */
template <class Sum, int ACROSS>
EXINT_DEVICE void take_octet(const Sum (&row)[ACROSS][4], int strip, int lower, Sum (&octet)[OCTET]) {
    EXINT_UNROLL
    for (int i = 0; i < OCTET; i++) octet[i] = row[4 * strip + i / 2][2 * lower + i % 2];
}

/* What the host works out once for all blocks. Lengths in memory are in chunks. */
struct tile_grid {
    /* Blocks walk down bands of a few tiles, so that those which run together share both operands in the L2 cache. */
    static constexpr unsigned BAND = 16;

    unsigned pixels, pitch, depth;
    bool is_pointwise; /* each output pixel reads the input pixel of its own number, so the image is a matrix */
    divisor width, height, tap_length, taps_across;

    size_t blocks;
    unsigned steps_a_slice, whole_bands;
    divisor slices, tiles_a_group, tiles_a_band, last_band_height;

    tile_grid(const exint_cuda_conv &conv, const exint_cuda_tile &shape) {
        const exint_cuda_image &in = conv.input;
        auto is_identity = [](const exint_cuda_axis &a) {
            return a.kernel == 1 && a.pad == 0 && a.input == a.output && (a.stride == 1 || a.input == 1);
        };
        pixels = output_pixels(in);
        pitch = (unsigned)(in.pitch * size_of(in.type) / CHUNK);
        tap_length = divisor(in.channels * size_of(in.type) / CHUNK);
        depth = in.channels * size_of(in.type) / CHUNK * in.y.kernel * in.x.kernel;
        is_pointwise = is_identity(in.y) && is_identity(in.x);
        width = divisor(in.x.output), height = divisor(in.y.output), taps_across = divisor(in.x.kernel);

        size_t down = divide_up<size_t>(pixels, shape.pixels);
        size_t across = divide_up<size_t>(conv.output.channels, shape.outputs);
        blocks = down * across * conv.output.groups * conv.tiling.slices;
        if (blocks > EXINT_CUDA_MOST_ITEMS) return; /* the launch refuses it */
        steps_a_slice = divide_up(conv.steps, conv.tiling.slices);
        whole_bands = (unsigned)down / BAND;
        slices = divisor(conv.tiling.slices), tiles_a_group = divisor(down * across);
        tiles_a_band = divisor(BAND * across), last_band_height = divisor(down % BAND);
    }
};

/* One block's work. */
struct tile_place {
    unsigned tile, slice;
    unsigned group, pixel, output; /* the first; outputs are counted within the group */
    unsigned first_step, steps;
};

template <class Tile> EXINT_DEVICE tile_place place_of_block(const exint_cuda_conv &conv, const tile_grid &grid) {
    tile_place place;
    place.tile = blockIdx.x;
    place.slice = Tile::MAY_SLICE ? peel(place.tile, grid.slices) : 0;
    place.group = place.tile;
    unsigned band = peel(place.group, grid.tiles_a_group), column = peel(band, grid.tiles_a_band);
    unsigned row = band < grid.whole_bands ? peel(column, grid.BAND) : peel(column, grid.last_band_height);
    place.pixel = (band * grid.BAND + row) * Tile::PIXELS;
    place.output = column * Tile::OUTPUTS;
    place.first_step = at_most(conv.steps, place.slice * grid.steps_a_slice);
    place.steps = at_most(grid.steps_a_slice, conv.steps - place.first_step);
    return place;
}

/* Calls a function with a value whose type is the tile of that index. */
template <int FROM = 0, class Launch> exint_cuda_result with_tile(unsigned index, Launch launch) {
    if constexpr (FROM + 1 < EXINT_CUDA_TILE_COUNT)
        if (index != FROM) return with_tile<FROM + 1>(index, launch);
    return launch(tile<FROM>());
}

} // namespace exint

#endif
