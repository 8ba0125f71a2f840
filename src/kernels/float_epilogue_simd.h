/* The body of exint_float_epilogue, for templates. */
#ifndef EXINT_KERNELS_FLOAT_EPILOGUE_SIMD_H
#define EXINT_KERNELS_FLOAT_EPILOGUE_SIMD_H

#include "kernels/fused_epilogue.h"
#include "kernels/simd.h"

INLINE void clamp_tile(size_t count, float low, float high, vf32 *x) {
    EXINT_UNROLLED (i, count) x[i] = f32_clamp(x[i], f32_splat(low), f32_splat(high));
}

/* Writes the first `valid` rows of a tile of `rows` x `nv` vectors, both constants, of which `lanes` count. The tile
 * starts at that row and column of `out`, and is overwritten. */
INLINE void write_floats(const exint_tile_output *out, size_t row, size_t column, size_t rows, size_t nv, size_t valid,
                         size_t lanes, vf32 *x) {
    const exint_float_epilogue *e = out->floats;
    const size_t pitch = out->pitch, channel = out->channel + column;
    if (e) {
        EXINT_UNROLLED (j, nv) {
            vf32 scales = f32_load(e->scales + channel + j * LANES);
            vf32 offsets = f32_load(e->offsets + channel + j * LANES);
            EXINT_UNROLLED (r, rows) x[r * nv + j] = f32_fma(x[r * nv + j], scales, offsets);
        }
        if (e->has_bounds) clamp_tile(rows * nv, e->low, e->high, x);
    }
    if (e && out->residual) {
        const uint8_t *from = out->residual + row * out->residual_pitch + column * sizeof(float);
        EXINT_UNROLLED (r, rows) {
            if (r >= valid) continue;
            EXINT_UNROLLED (j, nv) x[r * nv + j] += f32_load_part((const float *)from + j * LANES, lanes);
            from += out->residual_pitch;
        }
        if (e->has_add_bounds) clamp_tile(rows * nv, e->add_low, e->add_high, x);
    }
    char *to = (char *)out->data + row * pitch + column * sizeof(float);
    EXINT_UNROLLED (r, rows) {
        if (r >= valid) continue;
        EXINT_UNROLLED (j, nv) f32_store_part((float *)to + j * LANES, x[r * nv + j], lanes);
        to += pitch;
    }
}

#endif
