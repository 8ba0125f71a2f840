/* The product of kernels/gemm_crossed.h. A turn takes three words of the depth: two are crossed, and the third is
 * multiplied plainly. That is two additions and two multiplications, which fill four pipes. */
#include "kernels/gemm_crossed.h"
#include "kernels/simd.h"

#if defined(VEC_HAS_DOT4) && VEC_BYTES == 64
#include "kernels/gemm_tile.h"

/* The sums, and three words' weights for them, fit the registers only for half of a panel. */
enum { TURN = 3, TURN_BYTES = 4 * TURN, ROWS = 8, HALF = NV / 2 };

/* In each lane, the sum of a row's first words times its second words, over some of its turns. */
INLINE vi32 cross_row(const uint8_t *row, size_t turns) {
    const size_t turns_a_vector = LANES / TURN;
    const vi32 firsts = (vi32){0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 1} == 0;
    vi32 sums = {0};
    for (size_t turn = 0; turn < turns; turn += turns_a_vector, row += turns_a_vector * TURN_BYTES) {
        size_t bytes = vec_left(turn, turns, turns_a_vector) * TURN_BYTES - 4;
        sums = dot2(sums, vec_load_part(row, bytes), vec_load_part(row + 4, bytes));
    }
    return sums & firsts;
}

/* Adds up the lanes of four vectors, into the first four of one. */
INLINE vi32 add_across(const vi32 v[4]) {
    vi32 front = i32_add_wrapping(i32_zip(v[0], v[2], 0), i32_zip(v[0], v[2], 1));
    vi32 back = i32_add_wrapping(i32_zip(v[1], v[3], 0), i32_zip(v[1], v[3], 1));
    vi32 blocks = i32_add_wrapping(i32_zip(front, back, 0), i32_zip(front, back, 1));
    const vi32 lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    blocks = i32_add_wrapping(blocks, permute_lanes(blocks, lanes ^ 8));
    return i32_add_wrapping(blocks, permute_lanes(blocks, lanes ^ 4));
}

static void cross_rows(const uint8_t *rows, size_t pitch, size_t count, size_t depth, int32_t *terms) {
    for (size_t row = 0; row < count; row += 4) {
        vi32 sums[4];
        EXINT_UNROLLED (i, 4) sums[i] = cross_row(rows + (row + i < count ? row + i : row) * pitch, depth / TURN_BYTES);
        vec_store_piece(terms + row, add_across(sums), 0, 4, vec_left(row, count, 4) * sizeof *terms);
    }
}

static void cross_panel(void *panel, size_t width, size_t depth) {
    const size_t line = 4 * width;
    for (uint8_t *column = panel; column < (uint8_t *)panel + line; column += VEC_BYTES) {
        vi32 sums = {0};
        for (size_t word = 0; word + TURN <= depth / 4; word += TURN)
            sums = dot2(sums, vec_load(column + word * line), vec_load(column + (word + 1) * line));
        vec_store(column + depth * width, (vi32)(-(vu32)sums));
    }
}

/* The sums of `mr` rows from `row` on, and `nv` vectors of columns from `column` on. */
INLINE void multiply_tile(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, size_t column,
                          prefetcher *ahead) {
    const size_t line = (g->columns + LANES - 1) / LANES * VEC_BYTES, depth = g->rows.depth;
    const uint8_t *a[ROWS], *b = (const uint8_t *)g->panel + 4 * column;
    vi32 sums[ROWS * HALF];
    EXINT_UNROLLED (r, mr) {
        a[r] = g->rows.starts[row + r];
        vu32 row_term = (vu32)vec_splat_word((const int32_t *)g->prepared + row + r);
        EXINT_UNROLLED (j, nv)
            sums[r * nv + j] = (vi32)((vu32)vec_load(b + depth / 4 * line + j * VEC_BYTES) - row_term);
    }
    size_t k = g->rows.offsets[0];
    for (const size_t end = k + depth / TURN_BYTES * TURN_BYTES; k != end; k += TURN_BYTES, b += TURN * line) {
        vi16 weights[TURN][HALF];
        EXINT_UNROLLED (i, TURN * nv) weights[i / nv][i % nv] = (vi16)vec_load(b + i / nv * line + i % nv * VEC_BYTES);
        EXINT_UNROLLED (i, TURN) prefetch_for_word(ahead);
        EXINT_UNROLLED (r, mr) {
            vi16 first = (vi16)vec_splat_word(a[r] + k), second = (vi16)vec_splat_word(a[r] + k + 4);
            vi32 third = vec_splat_word(a[r] + k + 8), *to = sums + r * nv;
            EXINT_UNROLLED (j, nv) to[j] = dot2(to[j], (vi32)(first + weights[1][j]), (vi32)(second + weights[0][j]));
            EXINT_UNROLLED (j, nv) to[j] = dot2(to[j], third, (vi32)weights[2][j]);
        }
    }
    for (const size_t end = g->rows.offsets[0] + depth; k != end; k += 4, b += line)
        EXINT_UNROLLED (i, mr * nv)
            sums[i] = dot2(sums[i], vec_splat_word(a[i / nv] + k), vec_load(b + i % nv * VEC_BYTES));
    store_sums(mr, nv, sums, mr, (uint8_t *)g->out.data + row * g->out.pitch + 4 * column, g->out.pitch);
}

INLINE void multiply_rows(size_t mr, const exint_gemm_args *g, size_t row, prefetcher *ahead) {
    size_t column = 0;
    for (; column + LANES < g->columns; column += HALF * LANES) multiply_tile(mr, HALF, g, row, column, ahead);
    if (column < g->columns) multiply_tile(mr, 1, g, row, column, ahead);
}

static void multiply(const exint_gemm_args *args) {
    exint_assert_gemm_args(args, NR, LANES, 4);
    assert(args->rows.segments == 1 && !args->out.fused && !args->out.bias);
    const exint_gemm_args g = *args;
    size_t tiles = (g.rows.count + ROWS - 1) / ROWS;
    size_t fetches = tiles * ((g.columns + HALF * LANES - 1) / (HALF * LANES)) * (g.rows.depth / TURN_BYTES * TURN);
    prefetcher ahead = prefetcher_over(&g, fetches * FETCHES_A_WORD);
    for (size_t row = 0, count; tiles > 0; row += count, tiles--) {
        count = (g.rows.count - row + tiles - 1) / tiles; /* nearly equal, as a low tile waits on its own sums */
        EXINT_UNROLLED (i, ROWS)
            if (i + 1 == count) multiply_rows(i + 1, &g, row, &ahead);
    }
}

const exint_gemm_crossed_kernels EXINT_KERNELS(gemm_crossed) = {.gemm = {.mr = ROWS,
                                                                         .nr = NR,
                                                                         .lanes = LANES,
                                                                         .kr_bytes = 4,
                                                                         .depth_multiple = 4,
                                                                         .multiply = multiply,
                                                                         .speed = 1.35 * DOT2_SPEED},
                                                                .cross_rows = cross_rows,
                                                                .cross_panel = cross_panel};
#else
const exint_gemm_crossed_kernels EXINT_KERNELS(gemm_crossed) = {0};
#endif
