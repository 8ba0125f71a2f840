#include "kernels/attention_rows.h"
#include "kernels/attention_scores.h"

/* Twelve sums, a broadcast for each of three rows and one vector of b fill 16 registers. Three rows are also what a
 * single token has where three heads share their keys. */
enum { TILE_ROWS = VEC_REGISTERS == 16 ? 3 : 6 };

INLINE void multiply_tile(size_t mr, size_t nv, bool fetches, const exint_small_product *p, size_t row, size_t column,
                          fetcher *ahead) {
    const ptrdiff_t a_pitch = p->a_pitch, b_pitch = p->b_pitch, c_pitch = p->c_pitch;
    const float *a = p->a + (ptrdiff_t)row * a_pitch, *b = p->b + column;
    float *c = p->c + (ptrdiff_t)row * c_pitch + column;
    fetcher f = *ahead;
    vf32 sums[TILE_ROWS][TILE_VECTORS], left[TILE_ROWS];
    EXINT_UNROLLED (r, mr)
        EXINT_UNROLLED (v, nv) sums[r][v] = p->resumes ? f32_load(c + (ptrdiff_t)r * c_pitch + v * LANES) : (vf32){0};
    for (const float *end = a + p->depth; a != end; a++, b += b_pitch) {
        if (fetches) fetch(&f);
        EXINT_UNROLLED (r, mr) left[r] = f32_splat(a[(ptrdiff_t)r * a_pitch]);
        EXINT_UNROLLED (v, nv) {
            vf32 right = f32_in_register(f32_load(b + v * LANES));
            EXINT_UNROLLED (r, mr) sums[r][v] = f32_fma(left[r], right, sums[r][v]);
        }
    }
    EXINT_UNROLLED (r, mr)
        EXINT_UNROLLED (v, nv) f32_store(c + (ptrdiff_t)r * c_pitch + v * LANES, sums[r][v]);
    if (fetches) *ahead = f;
}

INLINE void multiply_rows(size_t mr, const exint_small_product *p, size_t row, fetcher *ahead) {
    size_t vectors = exint_divide_up(p->columns, LANES), v = 0;
    for (; vectors - v >= TILE_VECTORS; v += TILE_VECTORS)
        if (ahead->gap)
            multiply_tile(mr, TILE_VECTORS, true, p, row, v * LANES, ahead);
        else
            multiply_tile(mr, TILE_VECTORS, false, p, row, v * LANES, ahead);
    EXINT_UNROLLED (i, TILE_VECTORS - 1)
        if (vectors - v == i + 1) multiply_tile(mr, i + 1, false, p, row, v * LANES, ahead);
}

static void multiply(const exint_small_product *product) {
    const exint_small_product p = *product;
    assert(p.rows > 0 && p.depth > 0 && p.columns > 0);
    fetcher ahead =
        fetcher_for(p.ahead, exint_divide_up(p.rows, TILE_ROWS) * exint_divide_up(p.columns, PANEL_KEYS) * p.depth);
    size_t row = 0;
    for (; p.rows - row >= TILE_ROWS; row += TILE_ROWS) multiply_rows(TILE_ROWS, &p, row, &ahead);
    EXINT_UNROLLED (i, TILE_ROWS - 1)
        if (p.rows - row == i + 1) multiply_rows(i + 1, &p, row, &ahead);
}

INLINE vi32 scale_lanes(size_t n, const float *x, float factor, float zero, float *y) {
    vf32 scaled = f32_load_part(x, n) * factor + zero;
    f32_store_part(y, scaled, n);
    return n == LANES ? scaled != scaled : (scaled != scaled) & first_lanes(n); /* NOLINT(misc-redundant-expression) */
}

static bool scale(size_t rows, size_t count, const float *const *x, float factor, float zero, float *const *y) {
    vi32 is_nan = {0};
    for (size_t r = 0; r < rows; r++) {
        const float *from = x[r];
        float *to = y[r];
        size_t i = 0;
        for (; count - i >= LANES; i += LANES) is_nan |= scale_lanes(LANES, from + i, factor, zero, to + i);
        if (i < count) is_nan |= scale_lanes(count - i, from + i, factor, zero, to + i);
    }
    return f32_max_of_lanes(f32_from_i32(-is_nan))[0] == 0;
}

static void rotate(size_t pairs, bool interleaved, size_t apart, const float *cosines, const float *sines,
                   const float *x, float *y) {
    size_t i = 0;
    for (; !interleaved && pairs - i >= LANES; i += LANES) {
        vf32 one = f32_load(x + i), other = f32_load(x + pairs + i);
        f32_store(y + i, one * f32_load(cosines + i) - other * f32_load(sines + i));
        f32_store(y + pairs + i, other * f32_load(cosines + apart + i) + one * f32_load(sines + apart + i));
    }
    for (; i < pairs; i++) {
        size_t first = interleaved ? 2 * i : i, second = interleaved ? 2 * i + 1 : pairs + i;
        float one = x[first], other = x[second];
        y[first] = one * cosines[i] - other * sines[i];
        y[second] = other * cosines[apart + i] + one * sines[apart + i];
    }
}

const exint_attention_kernels EXINT_KERNELS(attention) = {.lanes = LANES,
                                                          .panel_keys = PANEL_KEYS,
                                                          .turn = turn,
                                                          .spread = spread,
                                                          .multiply = multiply,
                                                          .look = look,
                                                          .soften = soften,
                                                          .scale = scale,
                                                          .rotate = rotate,
                                                          .stream = stream,
                                                          .settle = settle};
