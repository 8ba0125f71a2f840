/* The product, with the epilogue of a model's layers. */
#ifndef EXINT_CUDA_LAYER_KERNEL_CUH
#define EXINT_CUDA_LAYER_KERNEL_CUH

#include "cuda/epilogue.cuh"
#include "cuda/packed_epilogue.cuh"
#include "cuda/product.cuh"
#include "cuda/slices.cuh"

namespace exint {

struct layer_launch {
    exint_cuda_conv conv;
    tile_grid grid;
    packed_epilogue epilogue;
};

/* The kernel for UINT8 takes INT8 too: only their main loops differ. */
template <exint_type TYPE, class Tile>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) layer_kernel(EXINT_ARGUMENT layer_launch launch) {
    const exint_cuda_conv &conv = launch.conv;
    const tile_grid &grid = launch.grid;
    const tile_place place = place_of_block<Tile>(conv, grid);
    const tile_constants<Tile> constants(conv.output, place);
    fragments<sum_for<TYPE>, Tile> sums = {};
    if (conv.input.type == TYPE)
        accumulate<TYPE, Tile>(conv, grid, place, sums, [] {});
    else if constexpr (TYPE == EXINT_UINT8)
        accumulate<EXINT_INT8, Tile>(conv, grid, place, sums, [] {});
    if constexpr (Tile::MAY_SLICE && TYPE == EXINT_UINT8)
        if (conv.tiling.slices > 1 && !join_slices<Tile>(conv, place, sums)) return;
    if (launch.epilogue.kind == GENERAL) {
        apply_by_quads<Tile>(conv, grid, place, sums, [&](unsigned output, unsigned count) {
            return general_epilogue<4>(conv.output, place.group * conv.output.channels + output, count);
        });
    } else {
        constants.share();
        apply_packed<Tile>(launch.epilogue, conv.output, grid, place, sums);
    }
}

template <exint_type TYPE, class Tile> exint_cuda_result launch_layer(const exint_cuda_conv &conv, void *stream) {
    const layer_launch launch = {conv, tile_grid(conv, exint_cuda_tiles[Tile::INDEX]),
                                 packed_epilogue(conv.output, TYPE == EXINT_UINT8)};
    return launch_tiles<Tile>(layer_kernel<TYPE, Tile>, conv, launch.grid, launch, stream);
}

template <exint_type TYPE> exint_cuda_result launch_layer_on_tensor_cores(const exint_cuda_conv &conv, void *stream) {
    return with_tile(conv.tiling.tile, [&](auto tile) { return launch_layer<TYPE, decltype(tile)>(conv, stream); });
}

/* Each kind of input has a file of its own, so that they compile side by side. */
exint_cuda_result float_product(const exint_cuda_conv &conv, void *stream);

} // namespace exint

#endif
