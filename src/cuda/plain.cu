/* Convolution without tensor cores: depthwise layers, which have no product to speak of, and whatever needs sums of
 * 64 bits. A thread has N adjacent outputs of one pixel; where N > 1, each reads the input channel of its own number.
 */
#include "cuda/epilogue.cuh"

namespace exint {
namespace {

template <class Sum, int N>
__global__ void __launch_bounds__(THREADS) plain_kernel(EXINT_ARGUMENT exint_cuda_conv conv) {
    constexpr bool IS_FLOAT = std::is_same_v<Sum, float>;
    const exint_cuda_image &in = conv.input;
    unsigned outputs = conv.output.groups * conv.output.channels, pixel = this_item();
    unsigned output = peel(pixel, divide_up<unsigned>(outputs, N)) * N, count = at_most(N, outputs - output);
    if (pixel >= output_pixels(in)) return;
    const window w(in, pixel);
    unsigned first_channel = output / conv.output.channels * in.channels;
    Sum sums[N] = {};
    for (unsigned ky = 0; ky < in.y.kernel; ky++)
        for (unsigned kx = 0; kx < in.x.kernel; kx++) {
            ptrdiff_t at = w.find(in, ky, kx), tap = (ptrdiff_t)ky * in.x.kernel + kx;
            if (at < 0 && !IS_FLOAT) continue; /* but 0 times an infinite weight is NaN */
            for (unsigned c = 0; c < in.channels; c++) {
                uint32_t x[N] = {}, weights[N];
                if (at >= 0) load_span(in.data, in.type, {at + first_channel + c, count, 1}, x);
                load_span(conv.weights, IS_FLOAT ? EXINT_FLOAT32 : EXINT_INT16,
                          {(tap * in.channels + c) * outputs + output, count, 1}, weights);
                EXINT_UNROLL
                for (int i = 0; i < N; i++)
                    if constexpr (IS_FLOAT)
                        sums[i] = fmaf(real_of(in.type, x[i]), exint_float_of(weights[i]), sums[i]);
                    else
                        sums[i] += (code_of(in.type, x[i]) - in.zero) * (int16_t)weights[i];
            }
        }
    general_epilogue<N>(conv.output, output, count).apply(pixel, sums);
}

} // namespace

exint_cuda_result plain(const exint_cuda_conv *conv, void *stream) {
    const exint_cuda_image &in = conv->input;
    size_t pixels = output_pixels(in), outputs = (size_t)conv->output.groups * conv->output.channels;
    bool is_depthwise = in.channels == 1 && conv->output.channels == 1;
    bool sums_fit = size_of(in.type) == 1 && (size_t)in.y.kernel * in.x.kernel <= INT32_MAX / (UINT8_MAX * UINT8_MAX);
    if (is_real(in.type)) return launch_items(plain_kernel<float, 1>, pixels * outputs, conv, stream);
    if (!is_depthwise || !sums_fit) return launch_items(plain_kernel<int64_t, 1>, pixels * outputs, conv, stream);
    return launch_items(plain_kernel<int32_t, 4>, pixels * divide_up<size_t>(outputs, 4), conv, stream);
}

} // namespace exint
