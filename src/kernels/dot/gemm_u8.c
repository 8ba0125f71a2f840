#include "kernels/gemm_tile.h"
#include "kernels/pinned_simd.h"

enum { FUSES_EPILOGUE = true };

#if defined(VEC_HAS_DOT4)
/* As dot4, but the second half of the result is undefined. */
INLINE vi32 half_dot4(vi32 sum, vi32 a, vi32 b) {
#if defined(__AVX512VNNI__) && !defined(EXINT_MODEL_VNNI)
    __asm__("vpdpbusd %t2, %t1, %t0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return dot4(sum, a, b);
#endif
}

INLINE void accumulate(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead, vi32 *sums) {
    if (ends_with_half(mr, nv, g))
        accumulate_words(dot4, half_dot4, mr, nv, g, row, ahead, sums);
    else
        accumulate_words(dot4, dot4, mr, nv, g, row, ahead, sums);
}

#include "kernels/gemm_loop.h"

/* With little depth the epilogue is a third of the work. A small tile's hides behind the next tile's products. */
enum { SHALLOW_WORDS = 10, SHALLOW_SUMS = 8 };

/* Does all whole tiles, and returns their rows. */
INLINE size_t multiply_shallow(size_t nv, const exint_gemm_args *g) {
    const size_t mr = SHALLOW_SUMS / nv, rows = g->rows.count / mr * mr, pitch = g->out.pitch;
    size_t offsets[SHALLOW_WORDS], words = 0;
    for (size_t s = 0; s < g->rows.segments; s++)
        for (size_t k = 0; k < g->rows.depth; k += 4) offsets[words++] = g->rows.offsets[s] + k;
    strip s;
    strip_init(&s, g->out.fused, g->out.channel, nv, nv * LANES);
    prefetcher ahead = prefetcher_over(g, rows / mr * FETCHES_A_WORD);
    const uint8_t *const *starts = g->rows.starts, *panel = g->panel;
    uint8_t *to = g->out.data;
    for (size_t row = 0; row < rows; row += mr, to += mr * pitch) {
        vi32 sums[SHALLOW_SUMS];
        const uint8_t *a[SHALLOW_SUMS], *b = panel;
        EXINT_UNROLLED (i, SHALLOW_SUMS) sums[i] = vec_pin(s.bias[i % nv]);
        EXINT_UNROLLED (r, mr) a[r] = starts[row + r];
        prefetch_for_word(&ahead);
        const size_t *k = offsets;
        do {
            vi32 weights[NV];
            EXINT_UNROLLED (j, nv) weights[j] = vec_pin(vec_load(b + j * VEC_BYTES));
            EXINT_UNROLLED (r, mr) {
                vi32 x = vec_splat_word(a[r] + *k);
                EXINT_UNROLLED (j, nv) sums[r * nv + j] = dot4(sums[r * nv + j], x, weights[j]);
            }
            b += nv * VEC_BYTES;
        } while (++k != offsets + words);
        EXINT_UNROLLED (i, SHALLOW_SUMS) sums[i] = vec_pin(sums[i]);
        requantize_tile(&s, mr, nv, sums, mr, to, pitch, false, NULL, 0);
    }
    return rows;
}

static void multiply_any_depth(const exint_gemm_args *g) {
    size_t words = g->rows.segments * g->rows.depth / 4, done = 0;
    if (words > 0 && words <= SHALLOW_WORDS && g->rows.count >= SHALLOW_SUMS && g->out.fused && !g->out.residual)
        EXINT_UNROLLED (i, NV / 2 + 1)
            if (g->columns == LANES << i) done = multiply_shallow((size_t)1 << i, g);
    if (done == 0) {
        multiply(g);
    } else if (done < g->rows.count) {
        exint_gemm_args rest = *g;
        rest.rows.count -= done;
        rest.rows.starts += done;
        rest.out.data = (char *)g->out.data + done * g->out.pitch;
        rest.ahead_bytes = 0;
        multiply(&rest);
    }
}

static void multiply_lone_row(const exint_gemm_args *g, size_t apart) {
    enum { AHEAD = 512 };
    assert(g->rows.count == 1);
    const uint8_t *weights = g->panel;
    vi32 sums[EXINT_ROW_PANELS * NV] = {0};
    for (size_t s = 0; s < g->rows.segments; s++)
        for (size_t k = 0; k < g->rows.depth; k += 4, weights += (size_t)NV * VEC_BYTES) {
            vi32 x = vec_splat_word(g->rows.starts[0] + g->rows.offsets[s] + k);
            EXINT_UNROLLED (i, (size_t)EXINT_ROW_PANELS * NV) {
                const uint8_t *own = weights + i / NV * apart + i % NV * VEC_BYTES;
                if (i % NV * VEC_BYTES % EXINT_WIDEST ==
                    0) // NOLINTNEXTLINE(performance-no-int-to-ptr): may lie past any object
                    __builtin_prefetch((const void *)((uintptr_t)own + AHEAD));
                sums[i] = dot4(sums[i], x, vec_load(own));
            }
        }
    store_sums(EXINT_ROW_PANELS, NV, sums, EXINT_ROW_PANELS, g->out.data, g->out.pitch);
}

const exint_gemm_kernel EXINT_KERNELS(gemm_u8) = {GEMM_TILE_FIELDS, .multiply = multiply_any_depth, .speed = 8 * LANES,
                                                  .multiply_row = multiply_lone_row};
#else
#define LONG_BODY true
#include "kernels/gemm_widened.h"

static void prepare(const exint_gemm_rows *rows, uint8_t zero, bool split, void *prepared) {
    (void)split;
    widen_rows(rows, zero, prepared);
}

INLINE void accumulate(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead, vi32 *sums) {
    accumulate_widened(mr, nv, g, g->prepared, row, ahead, sums);
}

#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_u8) = {GEMM_KERNEL_FIELDS, .speed = 0.9 * DOT2_SPEED, .prepare = prepare,
                                                  .prepared_bytes = widened_bytes, .centring = EXINT_LESS_ZERO_POINT};
#endif
