#include "kernels/attention_rows.h"
#include "kernels/attention_scores.h"

/* Twelve sums, a broadcast for each of three rows and one vector of b fill 16 registers. Three rows are also what a
 * single token has where three heads share their keys. */
enum { TILE_ROWS = VEC_REGISTERS == 16 ? 3 : 6, NARROW_TILE_ROWS = 6 };

/* The shorter side of the tile stays in registers. */
INLINE void add_terms(size_t mr, size_t nv, const float *a, ptrdiff_t a_pitch, const float *b,
                      vf32 sums[][TILE_VECTORS]) {
    vf32 left[NARROW_TILE_ROWS], right[TILE_VECTORS];
    EXINT_UNROLLED (i, mr * nv) {
        size_t r = mr < nv ? i % mr : i / nv, v = mr < nv ? i / mr : i % nv;
        if (v == 0) left[r] = f32_splat(a[(ptrdiff_t)r * a_pitch]);
        if (r == 0) right[v] = f32_in_register(f32_load(b + v * LANES));
        sums[r][v] = f32_fma(left[r], right[v], sums[r][v]);
    }
}

INLINE void multiply_tile(size_t mr, size_t nv, bool fetches, const exint_small_product *p, size_t row, size_t column,
                          fetcher *ahead) {
    const ptrdiff_t a_pitch = p->a_pitch, b_pitch = p->b_pitch, c_pitch = p->c_pitch;
    const float *a = p->a + (ptrdiff_t)row * a_pitch, *b = p->b + column;
    float *c = p->c + (ptrdiff_t)row * c_pitch + column;
    fetcher f = *ahead;
    vf32 sums[NARROW_TILE_ROWS][TILE_VECTORS];
    EXINT_UNROLLED (r, mr)
        EXINT_UNROLLED (v, nv) sums[r][v] = p->resumes ? f32_load(c + (ptrdiff_t)r * c_pitch + v * LANES) : (vf32){0};
    for (const float *end = a + p->depth; a != end; a++, b += b_pitch) {
        if (fetches) fetch(&f);
        add_terms(mr, nv, a, a_pitch, b, sums);
    }
    EXINT_UNROLLED (r, mr)
        EXINT_UNROLLED (v, nv) f32_store(c + (ptrdiff_t)r * c_pitch + v * LANES, sums[r][v]);
    if (fetches) *ahead = f;
}

INLINE void multiply_wide(size_t mr, const exint_small_product *p, size_t row, size_t columns, fetcher *ahead) {
    for (size_t column = 0; column < columns; column += PANEL_KEYS)
        if (ahead->gap)
            multiply_tile(mr, TILE_VECTORS, true, p, row, column, ahead);
        else
            multiply_tile(mr, TILE_VECTORS, false, p, row, column, ahead);
}

/* The last few vectors of columns. Taller tiles make up for them where they fit the registers. */
INLINE void multiply_narrow(size_t nv, const exint_small_product *p, size_t column, fetcher *ahead) {
    size_t row = 0;
    for (; nv <= 2 && p->rows - row >= NARROW_TILE_ROWS; row += NARROW_TILE_ROWS)
        multiply_tile(NARROW_TILE_ROWS, nv, false, p, row, column, ahead);
    for (; p->rows - row >= 3; row += 3) multiply_tile(3, nv, false, p, row, column, ahead);
    EXINT_UNROLLED (i, 2)
        if (p->rows - row == i + 1) multiply_tile(i + 1, nv, false, p, row, column, ahead);
}

static void multiply(const exint_small_product *product) {
    const exint_small_product p = *product;
    assert(p.rows > 0 && p.depth > 0 && p.columns > 0);
    size_t vectors = exint_divide_up(p.columns, LANES), wide = vectors / TILE_VECTORS * PANEL_KEYS, row = 0;
    fetcher ahead =
        fetcher_for(p.ahead, exint_divide_up(p.rows, TILE_ROWS) * exint_divide_up(p.columns, PANEL_KEYS) * p.depth);
    for (; wide && p.rows - row >= TILE_ROWS; row += TILE_ROWS) multiply_wide(TILE_ROWS, &p, row, wide, &ahead);
    EXINT_UNROLLED (i, TILE_ROWS - 1)
        if (p.rows - row == i + 1) multiply_wide(i + 1, &p, row, wide, &ahead);
    EXINT_UNROLLED (i, TILE_VECTORS - 1)
        if (vectors % TILE_VECTORS == i + 1) multiply_narrow(i + 1, &p, wide, &ahead);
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
