/* The `multiply` of gemm.h: walks down the rows, tile by tile. A template includes gemm_tile.h, then defines
 *   enum { FUSES_EPILOGUE = whether the microkernel takes a fused epilogue };
 *   INLINE void accumulate(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead, vi32 *sums);
 * and then includes this. */
#ifndef EXINT_KERNELS_GEMM_LOOP_H
#define EXINT_KERNELS_GEMM_LOOP_H

#include "kernels/float_epilogue_simd.h"

/* A template for floats says so. */
#ifndef ON_FLOATS
#define ON_FLOATS false
#endif

/* A template with a long body gets only two heights of short tile, to save code, and its strip stays in memory. */
#ifndef LONG_BODY
#define LONG_BODY false
#endif

INLINE void multiply_tile(size_t mr, size_t nv, const exint_gemm_args *g, const strip *s, size_t row, prefetcher *ahead,
                          vi32 *sums) {
    EXINT_UNROLLED (i, mr * nv) sums[i] = FUSES_EPILOGUE ? s->bias[i % nv] : (vi32){0};
    accumulate(mr, nv, g, row, ahead, sums);
}

INLINE void write_rows(size_t nv, const exint_gemm_args *g, const strip *s, size_t row, size_t count,
                       const vi32 *sums) {
    const exint_tile_output *out = &g->out;
    if (FUSES_EPILOGUE) {
        write_tile(s, MR, nv, sums, count, out, row * out->pitch, row * out->residual_pitch);
    } else if (ON_FLOATS) {
        vf32 floats[MR * NV];
        EXINT_UNROLLED (i, MR * nv) floats[i] = (vf32)sums[i];
        write_floats(out, row, 0, MR, nv, count, LANES, floats);
    } else {
        store_sums(MR, nv, sums, count, (uint8_t *)out->data + row * out->pitch, out->pitch);
    }
}

INLINE void multiply_panel(size_t nv, const exint_gemm_args *g) {
    strip s;
    strip_init(&s, FUSES_EPILOGUE ? g->out.fused : NULL, g->out.channel, nv, g->columns);
    strip_take_bias(&s, FUSES_EPILOGUE ? g->out.bias : NULL, nv);
    if (LONG_BODY) __asm__ volatile("" ::"r"(&s) : "memory");
    prefetcher ahead = prefetcher_for(g);

    /* A tile of one or two rows waits on its own sums, so it takes rows from the one before. */
    size_t rows = g->rows.count, rest = rows % MR, row = 0;
    if (rest > 0 && rest < MR / 2 && rows > MR && !LONG_BODY) rest += MR;
    for (; row < rows - rest; row += MR) {
        vi32 sums[MR * NV];
        multiply_tile(MR, nv, g, &s, row, &ahead, sums);
        write_rows(nv, g, &s, row, MR, sums);
    }
    for (size_t count; row < rows; row += count) {
        count = rows - row < MR ? rows - row : (rows - row + 1) / 2;
        if (LONG_BODY) count = count >= MR / 2 ? MR / 2 : 1;
        vi32 sums[MR * NV];
        EXINT_UNROLLED (i, MR * nv) sums[i] = (vi32){0};
        EXINT_UNROLLED (mr, MR)
            if (mr > 0 && mr == count && (!LONG_BODY || mr == 1 || mr == MR / 2))
                multiply_tile(mr, nv, g, &s, row, &ahead, sums);
        write_rows(nv, g, &s, row, count, sums);
    }
}

/* A function for each width keeps the register allocator's problems small. */
static __attribute__((noinline)) void multiply_1(const exint_gemm_args *g) { multiply_panel(1, g); }
static __attribute__((noinline)) void multiply_2(const exint_gemm_args *g) { multiply_panel(2, g); }
static __attribute__((noinline, unused)) void multiply_3(const exint_gemm_args *g) { multiply_panel(NV - 1, g); }
static __attribute__((noinline, unused)) void multiply_4(const exint_gemm_args *g) { multiply_panel(NV, g); }

static void multiply(const exint_gemm_args *g) {
    exint_assert_gemm_args(g, NR, LANES, KR_BYTES);
    assert(FUSES_EPILOGUE ? !g->partial_sums : !g->out.fused && !g->out.bias);
    if (NV == 4 && g->columns > 3 * LANES)
        multiply_4(g);
    else if (NV == 4 && g->columns > 2 * LANES)
        multiply_3(g);
    else if (g->columns > LANES)
        multiply_2(g);
    else
        multiply_1(g);
}

#define GEMM_TILE_FIELDS .mr = MR, .nr = NR, .lanes = LANES, .kr_bytes = KR_BYTES, .depth_multiple = 4
#define GEMM_KERNEL_FIELDS GEMM_TILE_FIELDS, .multiply = multiply

#endif
