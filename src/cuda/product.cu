/* The product, with the epilogue of a model's layers. */
#include "cuda/finish.cuh"
#include "cuda/product.cuh"

namespace exint {
namespace {

template <exint_type TYPE, class Tile>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) product_kernel(EXINT_ARGUMENT exint_cuda_conv conv) {
    tile_place place = place_of_block<Tile>(conv);
    fragments<TYPE, Tile> sums = {};
    accumulate<TYPE, Tile>(conv, place, sums, [] {});
    finish_tile<TYPE, Tile>(conv, place, sums, [&](unsigned output, unsigned count) {
        return finisher<4>(conv.output, place.group * conv.output.channels + output, count);
    });
}

template <exint_type TYPE> exint_cuda_result launch_on_cores(const exint_cuda_conv *conv, void *stream) {
    return with_tile(conv->tile, [&](auto tile) {
        using Tile = decltype(tile);
        return launch_tiles<Tile>(product_kernel<TYPE, Tile>, *conv, conv, stream);
    });
}

} // namespace

exint_cuda_result product(const exint_cuda_conv *conv, void *stream) {
    switch (conv->input.type) {
    case EXINT_UINT8: return launch_on_cores<EXINT_UINT8>(conv, stream);
    case EXINT_INT8: return launch_on_cores<EXINT_INT8>(conv, stream);
    case EXINT_FLOAT16: return launch_on_cores<EXINT_FLOAT16>(conv, stream);
    default: return launch_tiles<small_tile>(product_kernel<EXINT_FLOAT32, small_tile>, *conv, conv, stream);
    }
}

} // namespace exint
