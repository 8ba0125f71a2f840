/* The body of fused_epilogue.h, for templates. A tile is `rows` x `nv` vectors, both constants, with nv at most 4. */
#ifndef EXINT_KERNELS_FUSED_EPILOGUE_SIMD_H
#define EXINT_KERNELS_FUSED_EPILOGUE_SIMD_H

#include "kernels/fused_epilogue.h"
#include "kernels/simd.h"

/* A fused epilogue's parameters for one strip of columns. */
typedef struct {
    vi32 bias[4];
    vf32 scales[4], offsets[4];
    vu8 lows, highs, flip;
    vi16 zero;
    size_t columns;
    bool only_saturates;
    const exint_fused_epilogue *fused;
} strip;

/* Four vectors of sums make one of bytes, so narrow tiles put several rows in it. */
INLINE size_t rows_together(size_t nv) { return 4 / nv; }

/* A layer's tables have left the cache since the last run, and its first multiplication waits for the bias. */
INLINE void prefetch_parameters(const exint_fused_epilogue *r, size_t channel) {
    __builtin_prefetch(r->lows + channel);
    __builtin_prefetch(r->highs + channel);
    __builtin_prefetch(r->bias + channel);
    __builtin_prefetch(r->scales + channel);
    __builtin_prefetch(r->offsets + channel);
}

/* Without a fused epilogue, the bias is 0 and nothing else is to be used. */
INLINE void strip_init(strip *s, const exint_fused_epilogue *r, size_t channel, size_t nv, size_t columns) {
    *s = (strip){.columns = columns, .fused = r};
    if (!r) return;
    EXINT_UNROLLED (j, nv) {
        s->bias[j] = vec_load(r->bias + channel + j * LANES);
        s->scales[j] = f32_load(r->scales + channel + j * LANES);
        s->offsets[j] = f32_load(r->offsets + channel + j * LANES);
    }
    EXINT_UNROLLED (j, nv) prefetch_parameters(r, channel + (nv + j) * LANES);
    s->lows = u8_repeat_piece(r->lows + channel, rows_together(nv));
    s->highs = u8_repeat_piece(r->highs + channel, rows_together(nv));
    s->only_saturates = r->only_saturates;
    s->flip = u8_splat(r->flip);
    s->zero = i16_splat(r->zero);
}

INLINE void strip_take_bias(strip *s, const int32_t *bias, size_t nv) {
    if (bias)
        EXINT_UNROLLED (j, nv) s->bias[j] = vec_load(bias + j * LANES);
}

INLINE vf32 add_residual(const exint_fused_epilogue *r, vf32 scaled, vi32 residual) {
    scaled = f32_round(f32_min(f32_max(scaled, f32_splat(r->first_low)), f32_splat(r->first_high)));
    return scaled * r->ratio + f32_from_i32(residual - r->residual_zero) * r->residual_ratio;
}

/* Writes the first `valid` rows of a tile of sums that include the bias. `has_residual` is a constant. */
INLINE void requantize_tile(const strip *s, size_t rows, size_t nv, const vi32 *sums, size_t valid, uint8_t *to,
                            size_t pitch, bool has_residual, const uint8_t *residual, size_t residual_pitch) {
    const size_t together = rows_together(nv);
    const exint_fused_epilogue second = has_residual ? *s->fused : (exint_fused_epilogue){0};
    EXINT_UNROLLED (group, (rows + together - 1) / together) {
        if (group * together >= valid) continue;
        vi32 four[4];
        EXINT_UNROLLED (i, 4) {
            size_t row = group * together + i / nv, j = i % nv;
            if (i >= together * nv || row >= rows) {
                four[i] = four[0];
                continue;
            }
            vf32 scaled = f32_fma(f32_from_i32(sums[row * nv + j]), s->scales[j], s->offsets[j]);
            if (has_residual) {
                const uint8_t *from = residual + (row < valid ? row : 0) * residual_pitch + j * LANES;
                scaled = add_residual(&second, scaled, i32_load_u8(from, j + 1 < nv ? LANES : s->columns - j * LANES));
            }
            four[i] = i32_round(scaled);
        }
        vu8 codes = s->only_saturates
                        ? u8_order_narrowed(u8_narrow(i16_narrow(four[0], four[1]), i16_narrow(four[2], four[3])))
                        : u8_min(u8_max(u8_from_four(four, s->zero), s->lows), s->highs) ^ s->flip;
        EXINT_UNROLLED (i, together) {
            size_t row = group * together + i;
            if (row < rows && row < valid) vec_store_piece(to + row * pitch, (vi32)codes, i, together, s->columns);
        }
    }
}

INLINE void store_sums(size_t rows, size_t nv, const vi32 *sums, size_t valid, uint8_t *to, size_t pitch) {
    EXINT_UNROLLED (row, rows)
        if (row < valid)
            EXINT_UNROLLED (j, nv) vec_store(to + row * pitch + j * VEC_BYTES, sums[row * nv + j]);
}

/* Whichever of the above `out` asks for, at the given offsets in bytes from its data and its residual. */
INLINE void write_tile(const strip *s, size_t rows, size_t nv, const vi32 *sums, size_t valid,
                       const exint_tile_output *out, size_t offset, size_t residual_offset) {
    uint8_t *to = (uint8_t *)out->data + offset;
    if (!s->fused)
        store_sums(rows, nv, sums, valid, to, out->pitch);
    else if (!out->residual)
        requantize_tile(s, rows, nv, sums, valid, to, out->pitch, false, NULL, 0);
    else
        requantize_tile(s, rows, nv, sums, valid, to, out->pitch, true, out->residual + residual_offset,
                        out->residual_pitch);
}

#endif
