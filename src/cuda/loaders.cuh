/* How a block brings its tile's lines to shared memory. A thread copies the same chunk of every few lines, and works
 * out where those lines begin only once. Places in global memory are counted in chunks, modulo 2^32. */
#ifndef EXINT_CUDA_LOADERS_CUH
#define EXINT_CUDA_LOADERS_CUH

#include "cuda/tiles.cuh"

namespace exint {

template <class Tile> struct thread_share {
    static constexpr int LINES_APART = THREADS / CHUNKS;
    static constexpr int PIXELS = Tile::PIXELS / LINES_APART, OUTPUTS = Tile::OUTPUTS / LINES_APART;

    EXINT_DEVICE static unsigned line(int i) { return threadIdx.x / CHUNKS + i * LINES_APART; }
    EXINT_DEVICE static unsigned chunk_in_line() { return threadIdx.x % CHUNKS; }

    /* Lines past the end repeat the last, and their sums are dropped. */
    EXINT_DEVICE static unsigned pixel(const tile_grid &grid, const tile_place &place, int i) {
        return at_most(grid.pixels - 1, place.pixel + line(i));
    }
};

/* A source calls copy(i, address, is_present) for chunk `k`, along the depth, of each of the thread's lines. One that
 * is not present is zeros. */

/* The rows of a matrix, with zeros after them. */
template <int COUNT> struct matrix_rows {
    const chunk *matrix;
    unsigned length, starts[COUNT];

    template <class Copy> EXINT_DEVICE void read(unsigned k, Copy copy) const {
        EXINT_UNROLL
        for (int i = 0; i < COUNT; i++) copy(i, matrix + (starts[i] + k), k < length);
    }
};

template <class Tile> struct weight_source : matrix_rows<thread_share<Tile>::OUTPUTS> {
    EXINT_DEVICE weight_source(const exint_cuda_conv &conv, const tile_place &place) {
        this->matrix = (const chunk *)conv.weights;
        this->length = conv.steps * (STEP / CHUNK);
        EXINT_UNROLL
        for (int i = 0; i < thread_share<Tile>::OUTPUTS; i++) {
            unsigned output = place.output + output_in_column(thread_share<Tile>::line(i));
            output = place.group * conv.output.channels + at_most(conv.output.channels - 1, output);
            this->starts[i] = output * this->length;
        }
    }
};

/* For a matrix product or a 1 x 1 convolution. */
template <class Tile> struct pointwise_source : matrix_rows<thread_share<Tile>::PIXELS> {
    EXINT_DEVICE pointwise_source(const exint_cuda_conv &conv, const tile_grid &grid, const tile_place &place) {
        this->matrix = (const chunk *)conv.input.data;
        this->length = grid.depth;
        EXINT_UNROLL
        for (int i = 0; i < thread_share<Tile>::PIXELS; i++)
            this->starts[i] = thread_share<Tile>::pixel(grid, place, i) * grid.pitch + place.group * grid.depth;
    }
};

/* im2col: each output pixel's window, as [y][x][channel], with the zero point in the padding and after its end. */
template <class Tile> class window_source {
  public:
    EXINT_DEVICE window_source(const exint_cuda_conv &conv, const tile_grid &tiles, const tile_place &place)
        : in(conv.input), grid(tiles), has_padding(conv.padding),
          padding((const chunk *)conv.padding + (has_padding ? threadIdx.x % (EXINT_CUDA_PADDING / CHUNK) : 0)) {
        EXINT_UNROLL
        for (int i = 0; i < COUNT; i++) {
            unsigned rest = thread_share<Tile>::pixel(grid, place, i);
            lefts[i] = peel(rest, grid.width) * in.x.stride - in.x.pad;
            tops[i] = peel(rest, grid.height) * in.y.stride - in.y.pad;
            corners[i] = ((rest * in.y.input + tops[i]) * in.x.input + lefts[i]) * grid.pitch +
                         place.group * grid.tap_length.value;
        }
    }

    /* Coordinates before the image wrap around, so one comparison finds the padding on both sides. */
    template <class Copy> EXINT_DEVICE void read(unsigned k, Copy copy) const {
        const unsigned height = k < grid.depth ? in.y.input : 0, within_tap = peel(k, grid.tap_length);
        const unsigned x = peel(k, grid.taps_across) * in.x.dilation, y = k * in.y.dilation;
        const unsigned offset = (y * in.x.input + x) * grid.pitch + within_tap;
        EXINT_UNROLL
        for (int i = 0; i < COUNT; i++) {
            const bool is_inside = (tops[i] + y < height) & (lefts[i] + x < in.x.input);
            const chunk *inside = (const chunk *)in.data + (corners[i] + offset);
            copy(i, is_inside ? inside : padding, is_inside | has_padding);
        }
    }

  private:
    static constexpr int COUNT = thread_share<Tile>::PIXELS;
    const exint_cuda_image &in;
    const tile_grid &grid;
    const bool has_padding;
    const chunk *const padding;
    unsigned tops[COUNT], lefts[COUNT], corners[COUNT];
};

/* From sm_80 on, `fetch` starts the copies. Before that it reads into registers, and `deliver`, called after other
 * work, writes them. `step` counts along the block's slice of the depth. */
template <class Tile, class PixelSource> class tile_loader {
  public:
    EXINT_DEVICE tile_loader(const exint_cuda_conv &conv, const tile_grid &grid, const tile_place &place)
        : pixels(conv, grid, place), weights(conv, place), steps(place.steps),
          first_chunk(place.first_step * CHUNKS + share::chunk_in_line()) {}

    /* Fills the first stages, with a group of copies for each. */
    EXINT_DEVICE void start(unsigned stages) {
        EXINT_KEEP_ROLLED
        for (unsigned step = 0; step < stages; step++) {
            fetch(step, step * Tile::STAGE_BYTES);
            deliver(step, step * Tile::STAGE_BYTES);
        }
    }

    /* It commits a group even past the last step, so the count of groups in flight says which stage has landed. */
    EXINT_DEVICE void fetch(unsigned step, unsigned stage) {
        if (step < steps) {
            fetch_from<0>(pixels, step, stage);
            fetch_from<share::PIXELS>(weights, step, stage);
        }
        if (architecture() >= 80) commit_copies();
    }

    EXINT_DEVICE void deliver(unsigned step, unsigned stage) const {
        EXINT_UNROLL
        for (int i = 0; i < share::PIXELS + share::OUTPUTS; i++)
            if (architecture() < 80 && step < steps) store(target(stage, i), held[i]);
    }

  private:
    using share = thread_share<Tile>;
    const PixelSource pixels;
    const weight_source<Tile> weights;
    const unsigned steps, first_chunk;
    chunk held[share::PIXELS + share::OUTPUTS];

    EXINT_DEVICE static chunk *target(unsigned stage, int i) {
        const unsigned first = chunk_at(share::line(0), share::chunk_in_line());
        return (chunk *)(shared_memory() + stage + first + i * share::LINES_APART * STEP);
    }

    template <int FIRST, class Source>
    EXINT_DEVICE void fetch_from(const Source &source, unsigned step, unsigned stage) {
        source.read(first_chunk + step * CHUNKS, [&](int i, const chunk *from, bool is_present) {
            if (architecture() >= 80)
                copy_async(target(stage, FIRST + i), from, is_present);
            else
                held[FIRST + i] = is_present ? load(from) : chunk{};
        });
    }
};

/* The offset in shared memory of the stage after this one. */
template <class Tile> EXINT_DEVICE unsigned next_stage(unsigned stage) {
    return stage == (unsigned)(Tile::stages(architecture()) - 1) * Tile::STAGE_BYTES ? 0 : stage + Tile::STAGE_BYTES;
}

} // namespace exint

#endif
