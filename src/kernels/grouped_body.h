/* The body of grouped.h. A template includes simd.h, and defines before it includes this
 *   enum { ON_FLOATS, WIDENS }, each true or false;
 *   the type `sum_vector`, and INLINE sum_vector multiply_add(sum_vector sum, vi32 x, vi32 weights). */
#ifndef EXINT_KERNELS_GROUPED_BODY_H
#define EXINT_KERNELS_GROUPED_BODY_H

#include "kernels/float_epilogue_simd.h"
#include "kernels/fused_epilogue_simd.h"
#include "kernels/grouped.h"
#include "kernels/pinned_simd.h"

enum { MR = EXINT_GROUPED_ROWS, NV = VEC_REGISTERS / 8, BLOCK_BYTES = 16 };

/* Block b comes from the run of lane 4 b + i. */
INLINE vi32 load_runs(const uint8_t *pixel, const ptrdiff_t *runs, size_t i) {
    int32_t __attribute__((vector_size(BLOCK_BYTES))) blocks[VEC_BYTES / BLOCK_BYTES];
    EXINT_UNROLLED (b, VEC_BYTES / BLOCK_BYTES) memcpy(&blocks[b], pixel + runs[4 * b + i], BLOCK_BYTES);
#define JOIN_BLOCKS(b) __builtin_shufflevector(blocks[b], blocks[(b) + 1], 0, 1, 2, 3, 4, 5, 6, 7)
#if VEC_BYTES == 64
    return __builtin_shufflevector(JOIN_BLOCKS(0), JOIN_BLOCKS(2), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14,
                                   15);
#elif VEC_BYTES == 32
    return JOIN_BLOCKS(0);
#else
    return blocks[0];
#endif
}

/* Row i of the transpose of each block's 4 x 4 words. */
INLINE vi32 transposed(const vi32 v[4], size_t i) {
    return i32_zip(i32_zip(v[0], v[2], i / 2), i32_zip(v[1], v[3], i / 2), i % 2);
}

static void spread(const exint_spread_args *args) {
    const exint_spread_args a = *args;
    ptrdiff_t starts[LANES];
    EXINT_UNROLLED (i, LANES) starts[i] = a.runs[i];
    for (size_t word = 0; word < a.words; word += 4) {
        const uint8_t *pixel = a.data + 4 * word;
        uint8_t *to = (uint8_t *)a.spread + (word << WIDENS) * VEC_BYTES;
        for (size_t p = 0; p < a.pixels; p++, pixel += a.pitch, to += a.spread_pitch) {
            vi32 runs[4];
            EXINT_UNROLLED (i, 4) runs[i] = load_runs(pixel, starts, i);
            EXINT_UNROLLED (i, 4) {
                if (i > 0 && word + i >= a.words) continue;
                vu16 x = (vu16)transposed(runs, i);
                vec_store(to + (i << WIDENS) * VEC_BYTES, (vi32)(WIDENS ? x & 0xFF : x));
                if (WIDENS) vec_store(to + (2 * i + 1) * VEC_BYTES, (vi32)(x >> 8));
            }
        }
    }
}

/* `shares` is a constant, and promises that `apart` is 0. */
INLINE void accumulate(bool shares, const exint_grouped_args *g, size_t row, sum_vector *sums) {
    const uint8_t *a[MR], *b = g->weights;
    EXINT_UNROLLED (r, MR) a[r] = g->starts[row + r];
    const size_t *offset = g->offsets, *end = offset + g->steps;
    do {
        vi32 weights[NV], x;
        EXINT_UNROLLED (j, NV) weights[j] = vec_load(b + j * VEC_BYTES);
        EXINT_UNROLLED (r, MR)
            EXINT_UNROLLED (j, NV) {
                if (j == 0 || !shares) x = vec_pin(vec_load(a[r] + *offset + j * g->apart));
                sums[r * NV + j] = multiply_add(sums[r * NV + j], x, weights[j]);
            }
        b += (size_t)NV * VEC_BYTES;
    } while (++offset != end);
}

/* Vector j of a row's sums, in the order of the columns. */
INLINE vi32 sorted(const sum_vector *sums, size_t j) {
    vi32 v[4];
    EXINT_UNROLLED (i, NV) v[i] = (vi32)sums[i];
    return NV == 2 ? i32_zip(v[0], v[1], j) : transposed(v, j);
}

static void multiply(const exint_grouped_args *args) {
    const exint_grouped_args g = *args;
    assert(g.rows > 0 && g.steps > 0 && g.columns <= NV * LANES && !g.out.bias);
    assert(ON_FLOATS ? !g.out.fused && (!g.out.floats || g.columns == NV * LANES) : !g.apart && !g.out.residual);
    strip s;
    strip_init(&s, ON_FLOATS ? NULL : g.out.fused, g.out.channel, NV, g.columns);
    if (!ON_FLOATS) __asm__ volatile("" ::"r"(&s) : "memory"); /* the sums need the registers */
    for (size_t row = 0; row < g.rows; row += MR) {
        sum_vector sums[MR * NV];
        EXINT_UNROLLED (i, (size_t)MR * NV) sums[i] = (sum_vector){0};
        if (ON_FLOATS && g.apart)
            accumulate(false, &g, row, sums);
        else
            accumulate(true, &g, row, sums);
        if (ON_FLOATS) {
            vf32 tile[MR * NV];
            EXINT_UNROLLED (i, (size_t)MR * NV) tile[i] = (vf32)sorted(sums + i / NV * NV, i % NV);
            write_floats(&g.out, row, 0, MR, NV, g.rows - row, LANES, tile);
        } else {
            vi32 tile[MR * NV];
            EXINT_UNROLLED (i, (size_t)MR * NV)
                tile[i] = i32_add_wrapping(sorted(sums + i / NV * NV, i % NV), s.bias[i % NV]);
            uint8_t *to = (uint8_t *)g.out.data + row * g.out.pitch;
            if (s.fused)
                requantize_tile(&s, MR, NV, tile, g.rows - row, to, g.out.pitch, false, NULL, 0);
            else
                store_sums(MR, NV, tile, g.rows - row, to, g.out.pitch);
        }
    }
}

#define GROUPED_KERNEL_FIELDS .lanes = LANES, .nv = NV, .widens = WIDENS, .spread = spread, .multiply = multiply

#endif
