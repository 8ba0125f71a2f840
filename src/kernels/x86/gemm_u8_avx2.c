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
    vi32 bias[NV];
    const int32_t *corrections; /* by row, if swapped */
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

INLINE vi32 initial_sum(bool swapped, const run *r, size_t row, size_t j) {
    return swapped ? i32_add_wrapping(r->bias[j], i32_splat(r->corrections[row])) : r->bias[j];
}

/* What a pass does. All are constants. The first pass of a run starts the sums, which saves storing them beforehand. */
typedef struct {
    size_t quads, group;
    bool swapped, is_first;
} pass;

INLINE size_t words_of(pass p) { return p.group == WIDENED ? 2 * p.quads : p.quads; }

INLINE void multiply_row(size_t nv, pass p, const run *r, size_t row, const uint8_t *codes, const vi32 *weights,
                         vi32 ones, vi32 *sums) {
    const size_t group = p.group == WIDENED ? 1 : p.group;
    vi32 totals[NV], partial[NV];
    EXINT_UNROLLED (i, words_of(p)) {
        vi32 x = vec_splat_word(codes + 4 * i);
        EXINT_UNROLLED (j, nv) {
            vi32 w = weights[i * nv + j];
            if (p.group != WIDENED) add_pairs(i % group == 0, &partial[j], p.swapped ? w : x, p.swapped ? x : w);
            if (i % group != group - 1) continue;
            vi32 so_far = i >= group ? totals[j] : p.is_first ? initial_sum(p.swapped, r, row, j) : sums[j];
            totals[j] = p.group == WIDENED ? add_words(so_far, x, w) : add_words(so_far, partial[j], ones);
        }
    }
    EXINT_UNROLLED (j, nv) sums[j] = totals[j];
}

INLINE void multiply_pass(size_t nv, pass p, run *r) {
    const size_t words = words_of(p), turn = words == 4 ? ROWS_A_TURN : 2;
    vi32 weights[4 * NV], ones = (vi32)i16_splat(1), *sums = r->sums;
    EXINT_UNROLLED (i, words)
        EXINT_UNROLLED (j, nv) {
            vi32 bytes = vec_load(r->weights + (i * p.quads / words * nv + j) * VEC_BYTES);
            weights[i * nv + j] =
                p.group == WIDENED ? widen_weights(bytes, i % 2) : bytes ^ (vi32)u8_splat(p.swapped << 7);
        }
    for (size_t line = 0; line < r->lines_a_pass; line++, r->ahead += EXINT_CACHE_LINE)
        __builtin_prefetch((const void *)r->ahead, 0, 2); // NOLINT(performance-no-int-to-ptr): may lie past any object

    const uint8_t *codes = r->codes, *end = codes + r->rows * SLICE;
    size_t row = 0;
    for (const uint8_t *turns_end = codes + r->rows / turn * turn * SLICE; codes != turns_end;
         row += turn, codes += turn * SLICE, sums += turn * nv)
        EXINT_UNROLLED (i, turn) multiply_row(nv, p, r, row + i, codes + i * SLICE, weights, ones, sums + i * nv);
    for (; codes != end; row++, codes += SLICE, sums += nv) multiply_row(nv, p, r, row, codes, weights, ones, sums);
    r->weights += p.quads * nv * VEC_BYTES;
    r->codes += words == 4 ? r->pitch : 4 * words;
}

/* Starts the sums, goes through as many whole slices as there are in that many quads, and returns the quads left. */
INLINE size_t multiply_slices(size_t nv, size_t quads, size_t group, bool swapped, run *r) {
    const size_t whole = group == WIDENED ? 2 : 4;
    if (quads < whole) {
        for (size_t row = 0; row < r->rows; row++)
            EXINT_UNROLLED (j, nv) r->sums[row * nv + j] = initial_sum(swapped, r, row, j);
        return quads;
    }
    multiply_pass(nv, (pass){.quads = whole, .group = group, .swapped = swapped, .is_first = true}, r);
    for (quads -= whole; quads >= whole; quads -= whole)
        multiply_pass(nv, (pass){.quads = whole, .group = group, .swapped = swapped}, r);
    return quads;
}

/* A part of a group is as safe as the whole. */
INLINE void multiply_split(size_t nv, size_t quads, size_t group, bool swapped, run *r) {
    EXINT_UNROLLED (i, 3)
        if (group == 1U << i) quads = multiply_slices(nv, quads, 1U << i, swapped, r);
    for (; group >= 2 && quads >= 2; quads -= 2)
        multiply_pass(nv, (pass){.quads = 2, .group = 2, .swapped = swapped}, r);
    for (; quads > 0; quads--) multiply_pass(nv, (pass){.quads = 1, .group = 1, .swapped = swapped}, r);
}

INLINE void multiply_run(size_t nv, size_t quads, const sliced_block *block, run r) {
    /* Rows that fill up the last turn are read with the others, and then dropped. */
    if (r.rows % ROWS_A_TURN != 0)
        EXINT_UNROLLED (i, ROWS_A_TURN * nv) r.sums[r.rows / ROWS_A_TURN * ROWS_A_TURN * nv + i] = (vi32){0};
    if (block->group == WIDENED) {
        if (multiply_slices(nv, quads, WIDENED, false, &r) > 0)
            multiply_pass(nv, (pass){.quads = 1, .group = WIDENED}, &r);
    } else if (block->swapped) {
        multiply_split(nv, quads, block->group, true, &r);
    } else {
        multiply_split(nv, quads, block->group, false, &r);
    }
}

/* Writes the rows from `row` to `end`. Whole turns of whole panels have code of their own, which tests nothing. */
INLINE void write_run(size_t nv, const exint_gemm_args *g, size_t row, size_t end, const vi32 *sums) {
    const exint_tile_output out = g->out;
    strip s;
    if (nv == NV && g->columns == NR) {
        strip_init(&s, out.fused, out.channel, nv, NR);
        if (s.fused && s.only_saturates && !out.residual) { /* as after most thin layers, whose epilogue counts most */
            uint8_t *to = (uint8_t *)out.data + row * out.pitch;
            for (; end - row >= ROWS_A_TURN;
                 row += ROWS_A_TURN, sums += ROWS_A_TURN * nv, to += ROWS_A_TURN * out.pitch)
                requantize_tile(&s, ROWS_A_TURN, nv, sums, ROWS_A_TURN, to, out.pitch, false, NULL, 0);
        }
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
    const int32_t *bias = g->out.fused ? g->out.fused->bias + g->out.channel : g->out.bias;
    EXINT_UNROLLED (j, nv) r.bias[j] = bias ? vec_load(bias + j * LANES) : (vi32){0};
    const outlier *o = block->outliers;
    for (size_t row = 0; row < rows; row += length, r.ahead += passes * r.lines_a_pass * EXINT_CACHE_LINE) {
        r.codes = block->slices + row * SLICE;
        r.rows = exint_min(length, rows - row);
        r.corrections = block->corrections + row;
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

static void multiply_lone_row(const exint_gemm_args *g, size_t apart) {
    enum { AHEAD = 512 };
    const sliced_block *block = g->prepared;
    assert(g->rows.count == 1 && block->group == WIDENED);
    const size_t quads = exint_divide_up(g->rows.segments * g->rows.depth, 4), pitch = block->pitch;
    const uint8_t *weights = g->panel;
    vi32 sums[EXINT_ROW_PANELS * NV] = {0};
    for (size_t quad = 0; quad < quads; quad++, weights += (size_t)NV * VEC_BYTES) {
        const uint8_t *codes = block->slices + quad / 2 * pitch + quad % 2 * (SLICE / 2);
        const vi32 x[] = {vec_splat_word(codes), vec_splat_word(codes + 4)};
        EXINT_UNROLLED (i, (size_t)EXINT_ROW_PANELS * NV) {
            const uint8_t *own = weights + i / NV * apart + i % NV * VEC_BYTES;
            if (i % NV == 0) // NOLINTNEXTLINE(performance-no-int-to-ptr): may lie past any object
                __builtin_prefetch((const void *)((uintptr_t)own + AHEAD));
            vi32 bytes = vec_load(own);
            EXINT_UNROLLED (odd, 2) sums[i] = dot2(sums[i], x[odd], widen_weights(bytes, odd));
        }
    }
    EXINT_UNROLLED (i, (size_t)EXINT_ROW_PANELS * NV)
        vec_store((char *)g->out.data + i / NV * g->out.pitch + i % NV * VEC_BYTES, sums[i]);
}

const exint_gemm_kernel EXINT_KERNELS(gemm_u8) = {.mr = 2 * ROWS_A_TURN,
                                                  .nr = NR,
                                                  .lanes = LANES,
                                                  .kr_bytes = 4,
                                                  .depth_multiple = 4,
                                                  .speed = DOT2_SPEED,
                                                  .multiply = multiply,
                                                  .multiply_row = multiply_lone_row,
                                                  .prepare = prepare,
                                                  .prepared_bytes = prepared_bytes,
                                                  .split_speed = 50,
                                                  .joins_segments = true,
                                                  .centring = EXINT_LESS_ZERO_POINT};
