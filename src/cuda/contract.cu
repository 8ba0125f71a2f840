/* The product, with training's epilogue: that of train/multiply.c. */
#include "cuda/product.cuh"

namespace exint {
namespace {

/* Finishes `count` adjacent outputs of one group, N at most. */
template <int N> class scaler {
  public:
    EXINT_DEVICE scaler(const exint_cuda_contraction &contraction, unsigned group, unsigned output, unsigned count)
        : c(contraction), row_steps(c.row_steps + group * c.row_steps_pitch),
          row{group * c.group_stride + output * c.column_stride, count, c.column_stride} {
        EXINT_UNROLL
        for (unsigned i = 0; i < N; i++) {
            steps[i] = i < count ? load(c.column_steps + group * c.column_steps_pitch + output + i) : 0;
            bias[i] = i < count && c.bias ? load(c.bias + group * c.bias_pitch + output + i) : -0.0F;
        }
    }

    template <class Sum> EXINT_DEVICE void apply(unsigned pixel, const Sum (&sums)[N]) const {
        const exint_cuda_output &out = c.conv.output;
        const span to = {row.first + pixel * c.row_stride, row.count, row.stride};
        const float row_step = load(row_steps + pixel);
        uint32_t bits[N] = {};
        if (c.accumulates) load_as<uint32_t>(out.data, to, bits);
        EXINT_UNROLL
        for (int i = 0; i < N; i++) {
            float y = real_of(c.accumulator, bits_of(c.accumulator, (float)sums[i]));
            y = c.columns_first ? y * steps[i] * row_step : y * row_step * steps[i];
            if (c.accumulates) y += exint_float_of(bits[i]);
            bits[i] = bits_of(out.type, y + bias[i]);
        }
        store_span(out.data, out.type, to, bits);
    }

  private:
    const exint_cuda_contraction &c;
    const float *row_steps;
    span row; /* for the first pixel */
    float steps[N], bias[N];
};

struct contraction_launch {
    exint_cuda_contraction contraction;
    tile_grid grid;
};

template <class Tile, class Sum>
EXINT_DEVICE void scale_tile(const contraction_launch &launch, const tile_place &place,
                             const fragments<Sum, Tile> &sums) {
    const exint_cuda_contraction &c = launch.contraction;
    apply_by_quads<Tile>(c.conv, launch.grid, place, sums,
                         [&](unsigned output, unsigned count) { return scaler<4>(c, place.group, output, count); });
}

template <class Tile>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) at_once_kernel(EXINT_ARGUMENT contraction_launch launch) {
    const tile_place place = place_of_block<Tile>(launch.contraction.conv, launch.grid);
    fragments<int32_t, Tile> sums = {};
    accumulate<EXINT_INT8, Tile>(launch.contraction.conv, launch.grid, place, sums, [] {});
    scale_tile<Tile>(launch, place, sums);
}

/* At the end of each stretch the sums join totals. Only the first tile leaves registers for both. */
template <exint_type TYPE, class Total, class Tile = tile<0>>
__global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) stretches_kernel(EXINT_ARGUMENT contraction_launch launch) {
    const exint_cuda_contraction &c = launch.contraction;
    const tile_place place = place_of_block<Tile>(launch.contraction.conv, launch.grid);
    fragments<sum_for<TYPE>, Tile> sums = {};
    fragments<Total, Tile> totals = {};
    unsigned left = c.stretch;
    accumulate<TYPE, Tile>(c.conv, launch.grid, place, sums, [&] {
        if (--left > 0) return;
        left = c.stretch;
        for_each_sum<Tile>([&](int i, int j, int k) { totals[i][j][k] += sums[i][j][k], sums[i][j][k] = 0; });
    });
    fragments<float, Tile> results;
    for_each_sum<Tile>([&](int i, int j, int k) { results[i][j][k] = (float)(totals[i][j][k] + sums[i][j][k]); });
    scale_tile<Tile>(launch, place, results);
}

template <class Tile>
exint_cuda_result launch_contraction(void (*kernel)(contraction_launch), const exint_cuda_contraction &c,
                                     void *stream) {
    const contraction_launch launch = {c, tile_grid(c.conv, exint_cuda_tiles[Tile::INDEX])};
    return launch_tiles<Tile>(kernel, c.conv, launch.grid, launch, stream);
}

/* A thread for each output. Bytes are doubled, which makes halves whole. */
template <class T> __global__ void __launch_bounds__(THREADS) plain_kernel(EXINT_ARGUMENT exint_cuda_contraction c) {
    constexpr bool IS_FLOAT = std::is_same_v<T, float>;
    const exint_cuda_image &in = c.conv.input;
    unsigned pixel = this_item(), output = peel(pixel, c.conv.output.channels), group = peel(pixel, in.groups);
    if (pixel >= output_pixels(in)) return;
    const window w(in, pixel);
    const T *image = (const T *)in.data + (size_t)group * in.channels;
    const T *weights = (const T *)c.conv.weights +
                       ((size_t)group * c.conv.output.channels + output) * c.conv.steps * (STEP / sizeof(T));
    std::conditional_t<IS_FLOAT, float, int64_t> sum = 0;
    for (unsigned ky = 0; ky < in.y.kernel; ky++)
        for (unsigned kx = 0; kx < in.x.kernel; kx++, weights += in.channels) {
            ptrdiff_t at = w.find(in, ky, kx);
            for (unsigned i = 0; i < c.depth; i++) {
                T x = at < 0 ? 0 : load(image + at + i), weight = load(weights + i);
                if constexpr (IS_FLOAT)
                    sum = fmaf(x, weight, sum);
                else
                    sum += (2 * x + c.left_has_halves) * (2 * weight + c.right_has_halves);
            }
        }
    const float sums[] = {(float)sum * (IS_FLOAT ? 1 : 0.25F)};
    scaler<1>(c, group, output, 1).apply(pixel, sums);
}

} // namespace

exint_cuda_result contract(const exint_cuda_contraction *c, void *stream) {
    const exint_cuda_conv &conv = c->conv;
    bool is_float = conv.input.type == EXINT_FLOAT32;
    if (c->is_plain)
        return launch_items(is_float ? plain_kernel<float> : plain_kernel<int8_t>,
                            (size_t)output_pixels(conv.input) * conv.output.groups * conv.output.channels, c, stream);
    if (is_float) return launch_contraction<tile<0>>(stretches_kernel<EXINT_FLOAT32, float>, *c, stream);
    if (conv.steps > c->stretch) return launch_contraction<tile<0>>(stretches_kernel<EXINT_INT8, int64_t>, *c, stream);
    return with_tile(conv.tiling.tile, [&](auto tile) {
        using Tile = decltype(tile);
        return launch_contraction<Tile>(at_once_kernel<Tile>, *c, stream);
    });
}

} // namespace exint
