/* Split K: the blocks that share a tile leave their sums in scratch memory, and the last to arrive adds them up. None
 * waits for another. It is for integers alone, whose sums do not depend on their order. */
#ifndef EXINT_CUDA_SLICES_CUH
#define EXINT_CUDA_SLICES_CUH

#include "cuda/tiles.cuh"

namespace exint {

/* True in the block that now has the tile's whole sums. */
template <class Tile>
EXINT_DEVICE bool join_slices(const exint_cuda_conv &conv, const tile_place &place, fragments<int32_t, Tile> &sums) {
    using quad = pack<int32_t, 4>;
    const unsigned slices = conv.tiling.slices;
    quad *const first = (quad *)conv.partial_sums + (size_t)place.tile * slices * (Tile::PIXELS * Tile::OUTPUTS / 4);
    auto partial = [&](unsigned slice, int i, int j) {
        return first + threadIdx.x + (size_t)slice * (Tile::PIXELS * Tile::OUTPUTS / 4) +
               (i * Tile::ACROSS + j) * THREADS;
    };
    for_each_fragment<Tile>([&](int i, int j) {
        store(partial(place.slice, i, j), quad{{sums[i][j][0], sums[i][j][1], sums[i][j][2], sums[i][j][3]}});
    });
    block_barrier();
    uint32_t *const earlier = (uint32_t *)shared_memory();
    if (threadIdx.x == 0) store(earlier, count_arrival(conv.arrivals + place.tile, slices));
    block_barrier();
    if (load(earlier) != slices - 1) return false;

    for_each_sum<Tile>([&](int i, int j, int k) { sums[i][j][k] = 0; });
    EXINT_UNROLL_TWICE
    for (unsigned slice = 0; slice < slices; slice++)
        for_each_fragment<Tile>([&](int i, int j) {
            uint32_t bits[4];
            load_from_others(bits, partial(slice, i, j));
            EXINT_UNROLL
            for (int k = 0; k < 4; k++) sums[i][j][k] = (int32_t)((uint32_t)sums[i][j][k] + bits[k]);
        });
    block_barrier(); /* the epilogue writes over `earlier` */
    return true;
}

} // namespace exint

#endif
