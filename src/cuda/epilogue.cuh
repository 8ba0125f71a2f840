/* Any epilogue, for N adjacent channels of one group. Its arithmetic is that of src/numerics. It decides everything for
 * each pixel anew, so the product has packed_epilogue.cuh for the common cases. */
#ifndef EXINT_CUDA_EPILOGUE_CUH
#define EXINT_CUDA_EPILOGUE_CUH

#include "cuda/elements.cuh"

#include <type_traits>

namespace exint {

template <int N> class general_epilogue {
  public:
    /* `count` channels from `first` on, counted across groups; the count may be 0. */
    EXINT_DEVICE general_epilogue(const exint_cuda_output &output, unsigned first_channel, unsigned channel_count)
        : out(output), first(first_channel), count(channel_count) {
        EXINT_UNROLL
        for (unsigned i = 0; i < N; i++)
            channels[i] = out.table && i < count ? load(out.table + first + i) : exint_cuda_channel{};
    }

    /* Sums of int32_t are still to be corrected; those of int64_t and float are true ones. */
    template <class Sum> EXINT_DEVICE void apply(unsigned pixel, const Sum (&sums)[N]) const {
        uint32_t bits[N];
        float totals[N];
        add_bias(pixel, sums, bits, totals);
        if (out.table && out.type != EXINT_INT32) scale(pixel, totals, bits);
        store_span(out.data, out.type, {(ptrdiff_t)(pixel * out.pitch + first), count, 1}, bits);
    }

  private:
    const exint_cuda_output &out;
    unsigned first, count;
    exint_cuda_channel channels[N];

    template <class Sum>
    EXINT_DEVICE void add_bias(unsigned pixel, const Sum (&sums)[N], uint32_t (&bits)[N], float (&totals)[N]) const {
        uint32_t window_sum = 0;
        if (std::is_same_v<Sum, int32_t> && out.window_sums)
            window_sum = (uint32_t)load(out.window_sums + (size_t)pixel * out.groups + first / out.channels);
        EXINT_UNROLL
        for (int i = 0; i < N; i++) {
            const exint_cuda_channel &c = channels[i];
            if constexpr (std::is_same_v<Sum, float>) {
                bits[i] = exint_bits_of(sums[i]);
                totals[i] = sums[i];
            } else if constexpr (std::is_same_v<Sum, int64_t>) {
                bits[i] = (uint32_t)(sums[i] + c.bias);
                totals[i] = (float)(sums[i] + c.bias);
            } else {
                uint32_t sum = (uint32_t)sums[i] + (uint32_t)c.correction - (uint32_t)c.weight_zero * window_sum;
                bits[i] = sum + (uint32_t)c.bias;
                totals[i] = (float)(int32_t)bits[i];
                if (!out.is_ordinary) totals[i] = (float)((int64_t)(int32_t)sum + c.bias);
            }
        }
    }

    EXINT_DEVICE void scale(unsigned pixel, float (&x)[N], uint32_t (&bits)[N]) const {
        float row_scale = out.row_scales ? load(out.row_scales + pixel) : 1;
        uint32_t residual[N] = {};
        if (out.residual)
            load_span(out.residual, out.type, {(ptrdiff_t)(pixel * out.residual_pitch + first), count, 1}, residual);
        EXINT_UNROLL
        for (int i = 0; i < N; i++)
            x[i] = exint_scale_total(x[i], row_scale, channels[i].scale, channels[i].offset, out.act, out.post_scale);
        if (is_real(out.type)) {
            EXINT_UNROLL
            for (int i = 0; i < N; i++) {
                float y = exint_clamp(x[i], out.low, out.high);
                if (out.residual) y = exint_clamp(y + real_of(out.type, residual[i]), out.add_low, out.add_high);
                bits[i] = bits_of(out.type, y);
            }
            return;
        }
        EXINT_UNROLL
        for (int i = 0; i < N; i++)
            bits[i] = (uint32_t)exint_to_code(x[i], {out.codes.zero, channels[i].low, channels[i].high}, out.rounding);
        if (!out.residual) return;
        EXINT_UNROLL
        for (int i = 0; i < N; i++)
            bits[i] = (uint32_t)exint_add_codes((int32_t)bits[i], code_of(out.type, residual[i]), &out.add);
    }
};

} // namespace exint

#endif
