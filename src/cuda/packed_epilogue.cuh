/* The common epilogues, straight from the product's registers: an octet of outputs at a time, with no tests, and in
 * stores of 8 or 16 bytes. They give the bits of epilogue.cuh, which takes all other cases. */
#ifndef EXINT_CUDA_PACKED_EPILOGUE_CUH
#define EXINT_CUDA_PACKED_EPILOGUE_CUH

#include "cuda/tiles.cuh"

namespace exint {

enum epilogue_kind { GENERAL, SUMS, FLOATS, HALVES, BYTES, BYTES_WITH_RESIDUAL };

/* Adding this rounds a float of fewer than 512 steps to a whole number n, with ties to even, and leaves 512 + n in the
 * low 16 bits. An addition runs at several times the rate of a conversion. */
constexpr float ROUNDER = 0x1.8p23F + 512;

/* The last stage of codes. Its bounds are in steps from the zero point. */
struct byte_rounding {
    float low, high;
    uint32_t zeros; /* the zero point's byte, in both halves */

    byte_rounding() = default;
    explicit byte_rounding(exint_codes codes)
        : low((float)(codes.low - codes.zero)), high((float)(codes.high - codes.zero)),
          zeros((uint8_t)codes.zero * 0x10001U) {}

    EXINT_DEVICE float round(float steps) const { return fminf(fmaxf(steps, low), high) + ROUNDER; }

    /* The zero point comes after the rounding, as an odd one would turn ties the other way. */
    EXINT_DEVICE uint32_t pack(const float *rounded) const {
        auto pair = [&](int i) {
            return pick_bytes(exint_bits_of(rounded[i]), exint_bits_of(rounded[i + 1]), 0x5410) + zeros;
        };
        return pick_bytes(pair(0), pair(2), 0x6420);
    }
};

/* Which epilogue a product gets, and what the host can work out for it. ReLU becomes a lower bound. */
struct packed_epilogue {
    epilogue_kind kind;
    float low, high; /* of reals */
    byte_rounding result, sum;
    uint32_t residual_signs;              /* flipping these makes a residual's bytes unsigned */
    float result_origin, residual_origin; /* where each has its zero point, beside ROUNDER */

    packed_epilogue(const exint_cuda_output &out, bool has_integer_sums)
        : kind(kind_of(out, has_integer_sums)), low(out.low), high(out.high), result(out.codes), sum(out.add.codes),
          residual_signs(out.type == EXINT_INT8 ? 0x80808080 : 0),
          result_origin(ROUNDER + (float)(out.add.a_zero - out.codes.zero)),
          residual_origin(ROUNDER + (float)(out.add.b_zero + (out.type == EXINT_INT8 ? 128 : 0))) {
        if (out.act != EXINT_ACT_RELU) return;
        low = low > 0 ? low : 0;
        result.low = exint_clamp(0, result.low, result.high);
    }

  private:
    static epilogue_kind kind_of(const exint_cuda_output &out, bool has_integer_sums) {
        const size_t size = size_of(out.type), access = size == 1 ? OCTET : CHUNK;
        auto is_aligned = [&](const void *data, size_t pitch) {
            return ((uintptr_t)data | pitch * size) % access == 0;
        };
        if (out.channels % OCTET != 0 || !is_aligned(out.data, out.pitch) || out.window_sums) return GENERAL;
        if (!out.table || out.type == EXINT_INT32) return SUMS;
        if (!out.is_ordinary || out.row_scales || out.act == EXINT_ACT_TANH || out.post_scale != 1) return GENERAL;
        if (out.type == EXINT_FLOAT32 && !out.residual) return FLOATS;
        if (out.type == EXINT_FLOAT16 && !out.residual && !has_integer_sums) return HALVES;
        if (size != 1 || !has_integer_sums || out.rounding != EXINT_TO_EVEN) return GENERAL;
        if (!out.residual) return BYTES;
        return is_aligned(out.residual, out.residual_pitch) ? BYTES_WITH_RESIDUAL : GENERAL;
    }
};

/* The constants of a tile's outputs. A thread reads those of one output before the main loop, which hides the wait, and
 * shares them after it, when shared memory is free. */
template <class Tile> class tile_constants {
  public:
    static_assert(Tile::OUTPUTS <= THREADS);

    EXINT_DEVICE tile_constants(const exint_cuda_output &out, const tile_place &place) {
        const unsigned output = place.output + threadIdx.x;
        if (out.table && threadIdx.x < Tile::OUTPUTS && output < out.channels)
            own = load(out.table + place.group * out.channels + output);
    }

    EXINT_DEVICE void share() const {
        if (threadIdx.x < Tile::OUTPUTS) {
            store(array<uint32_t>(0) + threadIdx.x, (uint32_t)own.correction + (uint32_t)own.bias);
            store(array<float>(1) + threadIdx.x, own.scale);
            store(array<float>(2) + threadIdx.x, own.offset);
        }
        block_barrier();
    }

    /* Those of the octet that begins at that output of the tile. */
    struct octet {
        pack<uint32_t, 4> biases[2];
        pack<float, 4> scales[2], offsets[2];

        EXINT_DEVICE explicit octet(unsigned output) {
            EXINT_UNROLL
            for (int i = 0; i < 2; i++) {
                biases[i] = load((const pack<uint32_t, 4> *)(array<uint32_t>(0) + output) + i);
                scales[i] = load((const pack<float, 4> *)(array<float>(1) + output) + i);
                offsets[i] = load((const pack<float, 4> *)(array<float>(2) + output) + i);
            }
        }

        EXINT_DEVICE uint32_t total(int i, int32_t sum) const { return (uint32_t)sum + biases[i / 4].at[i % 4]; }
        EXINT_DEVICE uint32_t total(int, float sum) const { return exint_bits_of(sum); }

        EXINT_DEVICE float real(int i, int32_t sum) const { return real(i, (float)(int32_t)total(i, sum)); }
        EXINT_DEVICE float real(int i, float sum) const {
            return fmaf(sum, scales[i / 4].at[i % 4], offsets[i / 4].at[i % 4]);
        }
    };

  private:
    exint_cuda_channel own = {};

    template <class T> EXINT_DEVICE static T *array(int which) { return (T *)shared_memory() + which * Tile::OUTPUTS; }
};

/* exint_add_codes on a rounded result and byte `i` of a word of the residual. */
EXINT_DEVICE float add_residual(const packed_epilogue &e, const exint_add_params &add, float rounded, uint32_t word,
                                int i) {
    const float residual = exint_float_of(pick_bytes(word ^ e.residual_signs, exint_bits_of(ROUNDER), 0x7650 + i));
    return e.sum.round((rounded - e.result_origin) * add.a_ratio + (residual - e.residual_origin) * add.b_ratio);
}

template <epilogue_kind KIND, class Constants, class Sum>
EXINT_DEVICE void write_octet(const packed_epilogue &e, const exint_add_params &add, const Constants &constants,
                              const Sum (&sums)[OCTET], const uint32_t (&residual)[2], bool is_inside, char *to) {
    if constexpr (KIND == BYTES || KIND == BYTES_WITH_RESIDUAL) {
        float rounded[OCTET];
        EXINT_UNROLL
        for (int i = 0; i < OCTET; i++) {
            rounded[i] = e.result.round(constants.real(i, sums[i]));
            if (KIND == BYTES_WITH_RESIDUAL) rounded[i] = add_residual(e, add, rounded[i], residual[i / 4], i % 4);
        }
        const byte_rounding &last = KIND == BYTES ? e.result : e.sum;
        const uint32_t words[] = {last.pack(rounded), last.pack(rounded + 4)};
        store_if(is_inside, to, words);
    } else {
        uint32_t words[2][4] = {};
        EXINT_UNROLL
        for (int i = 0; i < OCTET; i++) {
            const float real = exint_clamp(constants.real(i, sums[i]), e.low, e.high);
            if (KIND == HALVES)
                words[0][i / 2] |= (uint32_t)narrow_half(real) << i % 2 * 16;
            else
                words[i / 4][i % 4] = KIND == SUMS ? constants.total(i, sums[i]) : exint_bits_of(real);
        }
        store_if(is_inside, to, words[0]);
        if (KIND != HALVES) store_if(is_inside, to + CHUNK, words[1]);
    }
}

template <epilogue_kind KIND, class Tile, class Sum>
EXINT_DEVICE void apply_by_octets(const packed_epilogue &e, const exint_cuda_output &out, const tile_grid &grid,
                                  const tile_place &place, const fragments<Sum, Tile> &sums) {
    constexpr int STRIPS = Tile::ACROSS / 4, ROWS = 2 * Tile::DOWN;
    constexpr int SIZE = KIND == SUMS || KIND == FLOATS ? 4 : KIND == HALVES ? 2 : 1;
    const unsigned column = Tile::warp_output() + lane() % 4 * OCTET;
    const unsigned channel = place.group * out.channels + place.output + column;
    auto pixel = [&](int row) { return place.pixel + Tile::fragment_pixel(row / 2) + row % 2 * 8 + lane() / 4; };
    auto is_inside = [&](int strip, int row) {
        return pixel(row) < grid.pixels && place.output + column + strip * STRIP < out.channels;
    };

    /* The output may be the residual itself, so the compiler could not move these loads ahead of the stores. */
    uint32_t residuals[STRIPS][ROWS][2] = {};
    if constexpr (KIND == BYTES_WITH_RESIDUAL) {
        EXINT_UNROLL
        for (int i = 0; i < STRIPS * ROWS; i++) {
            const int strip = i / ROWS, row = i % ROWS;
            const char *from = (const char *)out.residual + (pixel(row) * out.residual_pitch + channel);
            load_if(is_inside(strip, row), residuals[strip][row], from + strip * STRIP);
        }
    }
    EXINT_UNROLL
    for (int strip = 0; strip < STRIPS; strip++) {
        const typename tile_constants<Tile>::octet constants(column + strip * STRIP);
        EXINT_UNROLL
        for (int row = 0; row < ROWS; row++) {
            Sum octet[OCTET];
            take_octet(sums[row / 2], strip, row % 2, octet);
            char *to = (char *)out.data + (pixel(row) * out.pitch + channel) * SIZE;
            write_octet<KIND>(e, out.add, constants, octet, residuals[strip][row], is_inside(strip, row),
                              to + strip * STRIP * SIZE);
        }
    }
}

/* For any kind but GENERAL, once the constants are shared. */
template <class Tile, class Sum>
EXINT_DEVICE void apply_packed(const packed_epilogue &e, const exint_cuda_output &out, const tile_grid &grid,
                               const tile_place &place, const fragments<Sum, Tile> &sums) {
    if (e.kind == SUMS) return apply_by_octets<SUMS, Tile>(e, out, grid, place, sums);
    if (e.kind == FLOATS) return apply_by_octets<FLOATS, Tile>(e, out, grid, place, sums);
    if constexpr (std::is_same_v<Sum, float>)
        apply_by_octets<HALVES, Tile>(e, out, grid, place, sums);
    else if (e.kind == BYTES)
        apply_by_octets<BYTES, Tile>(e, out, grid, place, sums);
    else
        apply_by_octets<BYTES_WITH_RESIDUAL, Tile>(e, out, grid, place, sums);
}

} // namespace exint

#endif
