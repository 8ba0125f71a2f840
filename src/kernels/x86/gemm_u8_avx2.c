/* The product of bytes on AVX2 without VNNI, as outliers.h says. Sixteen registers cannot hold both the int16 and the
 * int32 sums of a tile, so they hold weights instead: a pass takes a few quads of the panel down a run of rows, whose
 * sums stay in the first level of cache. Weights are widened or flipped once for the whole run, and no row is left over
 * for a shorter tile. */
#include "kernels/x86/gemm_slices.h"

enum { ROWS_A_TURN = 4, MOST_RUN = 96 };

typedef struct {
    const uint8_t *codes, *weights; /* of the next pass */
    size_t pitch, rows;
    vi32 *sums;
    uintptr_t ahead;
    size_t lines_a_pass; /* to fetch ahead */
} run;

/* In assembly, or the compiler reorders a whole turn's products and spills them. */
INLINE void add_pairs(bool is_first, vi32 *partial, vi32 unsigned_bytes, vi32 signed_bytes) {
    vi32 product;
    if (is_first)
        __asm__ volatile("vpmaddubsw %2, %1, %0" : "=x"(*partial) : "x"(unsigned_bytes), "x"(signed_bytes));
    else
        __asm__ volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
                         : "+x"(*partial), "=&x"(product)
                         : "x"(unsigned_bytes), "x"(signed_bytes));
}

/* Leaves the sum where the product was, so that the earlier sum can be an operand in memory. */
INLINE vi32 add_words(vi32 sum, vi32 a, vi32 b) {
    vi32 product;
    __asm__ volatile("vpmaddwd %2, %1, %0" : "=x"(product) : "x"(a), "x"(b));
    product = i32_add_wrapping(product, sum);
    __asm__ volatile("" : "+x"(product));
    return product;
}

INLINE void multiply_row(size_t nv, size_t words, size_t group, bool swapped, const uint8_t *codes, const vi32 *weights,
                         vi32 ones, vi32 *sums) {
    vi32 totals[NV], partial[NV];
    EXINT_UNROLLED (i, words) {
        vi32 x = vec_splat_word(codes + 4 * i);
        EXINT_UNROLLED (j, nv) {
            vi32 w = weights[i * nv + j];
            if (group == WIDENED) {
                totals[j] = add_words(i == 0 ? sums[j] : totals[j], x, w);
                continue;
            }
            add_pairs(i % group == 0, &partial[j], swapped ? w : x, swapped ? x : w);
            if (i % group == group - 1) totals[j] = add_words(i < group ? sums[j] : totals[j], partial[j], ones);
        }
    }
    EXINT_UNROLLED (j, nv) sums[j] = totals[j];
}

INLINE void multiply_pass(size_t nv, size_t quads, size_t group, bool swapped, run *r) {
    const size_t words = group == WIDENED ? 2 * quads : quads, turn = words == 4 ? ROWS_A_TURN : 2;
    vi32 weights[4 * NV], ones = (vi32)i16_splat(1), *sums = r->sums;
    EXINT_UNROLLED (i, words)
        EXINT_UNROLLED (j, nv) {
            vi32 bytes = vec_load(r->weights + (i * quads / words * nv + j) * VEC_BYTES);
            weights[i * nv + j] = group == WIDENED ? widen_weights(bytes, i % 2) : bytes ^ (vi32)u8_splat(swapped << 7);
        }
    for (size_t line = 0; line < r->lines_a_pass; line++, r->ahead += EXINT_CACHE_LINE)
        __builtin_prefetch((const void *)r->ahead, 0, 2); // NOLINT(performance-no-int-to-ptr): may lie past any object

    const uint8_t *codes = r->codes, *end = codes + r->rows * SLICE;
    for (const uint8_t *turns_end = codes + r->rows / turn * turn * SLICE; codes != turns_end;
         codes += turn * SLICE, sums += turn * nv)
        EXINT_UNROLLED (i, turn)
            multiply_row(nv, words, group, swapped, codes + i * SLICE, weights, ones, sums + i * nv);
    for (; codes != end; codes += SLICE, sums += nv)
        multiply_row(nv, words, group, swapped, codes, weights, ones, sums);
    r->weights += quads * nv * VEC_BYTES;
    r->codes += words == 4 ? r->pitch : 4 * words;
}

/* A part of a group is as safe as the whole. */
INLINE void multiply_split(size_t nv, size_t quads, size_t group, bool swapped, run *r) {
    EXINT_UNROLLED (i, 3)
        for (; group == 1U << i && quads >= 4; quads -= 4) multiply_pass(nv, 4, 1U << i, swapped, r);
    for (; group >= 2 && quads >= 2; quads -= 2) multiply_pass(nv, 2, 2, swapped, r);
    for (; quads > 0; quads--) multiply_pass(nv, 1, 1, swapped, r);
}

INLINE void multiply_run(size_t nv, size_t quads, const sliced_block *block, run r) {
    if (block->group == WIDENED) {
        for (; quads >= 2; quads -= 2) multiply_pass(nv, 2, WIDENED, false, &r);
        if (quads > 0) multiply_pass(nv, 1, WIDENED, false, &r);
    } else if (block->swapped) {
        multiply_split(nv, quads, block->group, true, &r);
    } else {
        multiply_split(nv, quads, block->group, false, &r);
    }
}

INLINE void start_sums(size_t nv, const exint_tile_output *out, const int32_t *corrections, size_t rows, vi32 *sums) {
    const int32_t *bias = out->bias ? out->bias : out->fused ? out->fused->bias + out->channel : NULL;
    vi32 first[NV];
    EXINT_UNROLLED (j, nv) first[j] = bias ? vec_load(bias + j * LANES) : (vi32){0};
    for (size_t row = 0; row < rows; row += ROWS_A_TURN, sums += ROWS_A_TURN * nv) {
        if (corrections)
            EXINT_UNROLLED (i, ROWS_A_TURN * nv)
                sums[i] = i32_add_wrapping(first[i % nv], i32_splat(corrections[row + i / nv]));
        else
            EXINT_UNROLLED (i, ROWS_A_TURN * nv) sums[i] = first[i % nv];
    }
}

/* Writes the rows from `row` to `end`. Whole turns of whole panels have code of their own, which tests nothing. */
INLINE void write_run(size_t nv, const exint_gemm_args *g, size_t row, size_t end, const vi32 *sums) {
    const exint_tile_output out = g->out;
    strip s;
    if (nv == NV && g->columns == NR) {
        strip_init(&s, out.fused, out.channel, nv, NR);
        for (; end - row >= ROWS_A_TURN; row += ROWS_A_TURN, sums += ROWS_A_TURN * nv)
            write_tile(&s, ROWS_A_TURN, nv, sums, ROWS_A_TURN, &out, row * out.pitch, row * out.residual_pitch);
    }
    if (row == end) return;
    strip_init(&s, out.fused, out.channel, nv, g->columns);
    for (size_t together = rows_together(nv); row < end; row += together, sums += together * nv)
        write_tile(&s, together, nv, sums, end - row, &out, row * out.pitch, row * out.residual_pitch);
}

INLINE void multiply_panel(size_t nv, const exint_gemm_args *g) {
    const sliced_block *block = g->prepared;
    const size_t rows = g->rows.count, quads = exint_divide_up(g->rows.segments * g->rows.depth, 4);
    const size_t runs = exint_divide_up(rows, MOST_RUN), passes = exint_divide_up(quads, block->group ? 4 : 2);
    const size_t length = exint_round_up(exint_divide_up(rows, runs), ROWS_A_TURN);
    const size_t lines = exint_divide_up(g->ahead_bytes, EXINT_CACHE_LINE * exint_max(runs * passes, 1));
    vi32 sums[MOST_RUN * NV];
    run r = {.weights = g->panel,
             .pitch = block->pitch,
             .sums = sums,
             .ahead = (uintptr_t)g->ahead,
             .lines_a_pass = exint_min(lines, length / 2)};
    const outlier *o = block->outliers;
    for (size_t row = 0; row < rows; row += length, r.ahead += passes * r.lines_a_pass * EXINT_CACHE_LINE) {
        r.codes = block->slices + row * SLICE;
        r.rows = exint_min(length, rows - row);
        start_sums(nv, &g->out, block->swapped ? block->corrections + row : NULL, r.rows, sums);
        multiply_run(nv, quads, block, r);
        for (; o->row < row + length; o++) multiply_outlier(nv, o, r.weights, sums + (o->row - row) * nv);
        write_run(nv, g, row, row + r.rows, sums);
    }
}

static __attribute__((noinline)) void multiply_1(const exint_gemm_args *g) { multiply_panel(1, g); }
static __attribute__((noinline)) void multiply_2(const exint_gemm_args *g) { multiply_panel(2, g); }

static void multiply(const exint_gemm_args *g) {
    exint_assert_gemm_args(g, NR, LANES, 1);
    assert(g->prepared && !g->partial_sums);
    (g->columns > LANES ? multiply_2 : multiply_1)(g);
}

const exint_gemm_kernel EXINT_KERNELS(gemm_u8) = {.mr = 2 * ROWS_A_TURN,
                                                  .nr = NR,
                                                  .lanes = LANES,
                                                  .kr_bytes = 4,
                                                  .depth_multiple = 4,
                                                  .speed = DOT2_SPEED,
                                                  .multiply = multiply,
                                                  .prepare = prepare,
                                                  .prepared_bytes = prepared_bytes,
                                                  .split_speed = 50,
                                                  .joins_segments = true,
                                                  .centring = EXINT_LESS_ZERO_POINT};
