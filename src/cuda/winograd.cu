/* Winograd's two transforms, in float32. A thread has one channel of one tile. Between them lies one product for each
 * element of the patch, which is a 1 x 1 convolution with as many groups. */
#include "cuda/epilogue.cuh"

namespace exint {
namespace {

/* result = matrix x patch x matrix^T, a row of the patch at a time. The matrix has zeros beyond `side`. */
template <int OUT, int IN, class Read>
EXINT_DEVICE void transform(const exint_cuda_transform &t, Read read, float (&result)[OUT][OUT]) {
    for (unsigned y = 0; y < t.side; y++) {
        float row[IN];
        EXINT_UNROLL
        for (unsigned x = 0; x < IN; x++) row[x] = x < t.side ? read(y, x) : 0;
        EXINT_UNROLL
        for (int j = 0; j < OUT; j++) {
            float half_done = 0;
            EXINT_UNROLL
            for (int x = 0; x < IN; x++) half_done = fmaf(t.matrix[j][x], row[x], half_done);
            EXINT_UNROLL
            for (int i = 0; i < OUT; i++) result[i][j] = fmaf(t.matrix[i][y], half_done, result[i][j]);
        }
    }
}

struct tile_item {
    unsigned channel, image, top, left; /* the last two are the tile's first output */
    size_t first;                       /* the index of its first element among the tiles */

    EXINT_DEVICE explicit tile_item(const exint_cuda_transform &t) : image(this_item()) {
        channel = peel(image, t.width);
        first = (size_t)image * t.side * t.side * t.width + channel;
        left = peel(image, divide_up(t.input.x.output, t.tile)) * t.tile;
        top = peel(image, divide_up(t.input.y.output, t.tile)) * t.tile;
    }
};

template <int SIDE> __global__ void __launch_bounds__(THREADS) input_kernel(EXINT_ARGUMENT exint_cuda_transform t) {
    const exint_cuda_image &in = t.input;
    const tile_item item(t);
    if (item.image >= in.batch) return;
    auto read = [&](unsigned down, unsigned across) {
        unsigned y = item.top + down - in.y.pad, x = item.left + across - in.x.pad;
        if (y >= in.y.input || x >= in.x.input || item.channel >= in.channels) return 0.0F;
        size_t at = ((item.image * in.y.input + y) * in.x.input + x) * in.pitch + item.channel;
        return real_of(in.type, load_element(in.data, in.type, at));
    };
    float v[SIDE][SIDE] = {};
    transform<SIDE, SIDE>(t, read, v);
    EXINT_UNROLL
    for (unsigned e = 0; e < SIDE * SIDE; e++) {
        unsigned i = e / SIDE, j = e % SIDE;
        if (i >= t.side || j >= t.side) continue;
        size_t at = item.first + (size_t)(i * t.side + j) * t.width;
        if (t.type == EXINT_FLOAT16)
            store((uint16_t *)t.tiles + at, narrow_half(v[i][j]));
        else
            store((float *)t.tiles + at, v[i][j]);
    }
}

template <int SIDE> __global__ void __launch_bounds__(THREADS) output_kernel(EXINT_ARGUMENT exint_cuda_transform t) {
    constexpr int TILE = SIDE == 4 ? 2 : 4;
    const exint_cuda_image &in = t.input;
    const tile_item item(t);
    if (item.image >= in.batch) return;
    auto read = [&](unsigned y, unsigned x) {
        return load((const float *)t.tiles + item.first + (size_t)(y * t.side + x) * t.width);
    };
    float sums[TILE][TILE] = {};
    transform<TILE, SIDE>(t, read, sums);
    const general_epilogue<1> last(t.output, item.channel, 1);
    EXINT_KEEP_ROLLED
    for (unsigned e = 0; e < TILE * TILE; e++) {
        unsigned y = item.top + e / TILE, x = item.left + e % TILE;
        if (e / TILE >= t.tile || e % TILE >= t.tile || y >= in.y.output || x >= in.x.output) continue;
        float sum[1] = {};
        EXINT_UNROLL
        for (unsigned i = 0; i < TILE * TILE; i++)
            if (i == e) sum[0] = sums[i / TILE][i % TILE]; /* registers cannot be indexed by a variable */
        last.apply((item.image * in.y.output + y) * in.x.output + x, sum);
    }
}

using transform_kernel = void (*)(exint_cuda_transform);

exint_cuda_result launch_transform(const transform_kernel (&by_side)[3], const exint_cuda_transform *t, void *stream) {
    const exint_cuda_image &in = t->input;
    size_t tiles = (size_t)in.batch * divide_up(in.y.output, t->tile) * divide_up(in.x.output, t->tile);
    return launch_items(by_side[(t->side > 4) + (t->side > 6)], tiles * t->width, t, stream);
}

} // namespace

exint_cuda_result transform_input(const exint_cuda_transform *transform, void *stream) {
    return launch_transform({input_kernel<4>, input_kernel<6>, input_kernel<EXINT_CUDA_MOST_SIDE>}, transform, stream);
}

exint_cuda_result transform_output(const exint_cuda_transform *transform, void *stream) {
    return launch_transform({output_kernel<4>, output_kernel<6>, output_kernel<EXINT_CUDA_MOST_SIDE>}, transform,
                            stream);
}

} // namespace exint
