#include "kernels/training.h"

#include "kernels/simd.h"

/* Makes a call for whole vectors, with `n` a constant, and then for what is left. */
#define FOR_VECTORS(i, n, count, call)                                                                                 \
    do {                                                                                                               \
        size_t i = 0;                                                                                                  \
        for (const size_t n = LANES; (count) - (i) >= LANES; (i) += LANES) (call);                                     \
        const size_t n = (count) - (i);                                                                                \
        if ((n) > 0) (call);                                                                                           \
    } while (0)

INLINE vf32 load_at(const void *x, size_t i, size_t n) { return (vf32)vec_load_part((const char *)x + 4 * i, 4 * n); }
INLINE void store_at(void *y, size_t i, size_t n, vf32 v) { vec_store_part((char *)y + 4 * i, (vi32)v, 4 * n); }

INLINE vf32 factors_at(exint_factors f, size_t i, size_t n) {
    return f.vary ? load_at(f.numbers, i, n) : f32_splat(*f.numbers);
}

INLINE vi32 raised(vi32 largest, vf32 x) {
    vi32 magnitude = (vi32)x & INT32_MAX;
    return vec_select(magnitude > largest, magnitude, largest);
}

static uint32_t largest(size_t count, const void *x) {
    vi32 most[2] = {{0}};
    size_t done = 0;
    for (; count - done >= 2 * LANES; done += 2 * LANES)
        EXINT_UNROLLED (j, 2) most[j] = raised(most[j], load_at(x, done + j * LANES, LANES));
    for (; done < count; done += LANES) most[0] = raised(most[0], load_at(x, done, vec_left(done, count, LANES)));
    int32_t lanes[LANES], result = 0;
    vec_store(lanes, raised(most[0], (vf32)most[1]));
    for (size_t lane = 0; lane < LANES; lane++) result = lanes[lane] > result ? lanes[lane] : result;
    return (uint32_t)result;
}

static void raise_each(size_t count, const void *x, uint32_t *most) {
    FOR_VECTORS(i, n, count, store_at(most, i, n, (vf32)raised((vi32)load_at(most, i, n), load_at(x, i, n))));
}

static void scale(size_t count, const void *x, float addend, exint_factors factors, void *y) {
    FOR_VECTORS(i, n, count, store_at(y, i, n, (load_at(x, i, n) + addend) * factors_at(factors, i, n)));
}

INLINE vu32 counters_of_lanes(const exint_line *line) {
    static const uint32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vu32)vec_load(lanes) * line->counter_stride + line->first_counter;
}

/* exint_whole_code, but for rounding to the nearest. */
INLINE vf32 unrounded(const exint_scheme *c, const exint_line *line, vu32 counters, size_t i, size_t n) {
    vf32 y = load_at(line->x, i, n) * factors_at(line->scales, i, n);
    if (c->noise_unit != 0) {
        counters += (uint32_t)i * line->counter_stride;
        EXINT_SCRAMBLE(counters, c->keys);
        y += f32_from_i32((vi32)(counters >> c->noise_shift)) * c->noise_unit + c->noise_offset;
    }
    y = f32_min(f32_max(y, f32_splat(-c->limit)), f32_splat(c->limit));
    if (!c->has_halves) return y;
    vf32 nearest = f32_round(y);
    return f32_select(nearest > y, nearest - 1, nearest);
}

static void encode_bytes(const exint_scheme *scheme, const exint_line *given, int8_t *codes) {
    const exint_scheme c = *scheme; /* copies, which stores to the output cannot change */
    const exint_line line = *given;
    vu32 counters = counters_of_lanes(&line);
    size_t i = 0;
    for (; line.count - i >= VEC_BYTES; i += VEC_BYTES) {
        vi32 four[4];
        EXINT_UNROLLED (j, 4) four[j] = i32_round(unrounded(&c, &line, counters, i + j * LANES, LANES));
        vec_store(codes + i, (vi32)(u8_from_four(four, i16_splat(0x80)) ^ 0x80));
    }
    for (; i < line.count; i += LANES) {
        size_t n = vec_left(i, line.count, LANES);
        i32_store_low(codes + i, i32_round(unrounded(&c, &line, counters, i, n)), 1, n);
    }
}

static void encode_floats(const exint_scheme *scheme, const exint_line *given, float *codes) {
    const exint_scheme c = *scheme;
    const exint_line line = *given;
    vu32 counters = counters_of_lanes(&line);
    for (size_t i = 0; i < line.count; i += LANES) {
        size_t n = vec_left(i, line.count, LANES);
        vf32 y = unrounded(&c, &line, counters, i, n);
        store_at(codes, i, n, (c.rounds ? f32_round(y) : y) + exint_code_fraction(&c));
    }
}

INLINE void scale_sums(const exint_scaled_tile *t, size_t row, char *to, size_t i, size_t n) {
    vu32 sums = (vu32)vec_load((const char *)t->sums + row * t->sums_pitch + 4 * i);
    if (t->excess) sums -= (vu32)vec_load(t->excess + i);
    vf32 y = t->has_float_sums ? (vf32)sums : f32_from_i32((vi32)sums), scales = load_at(t->column_scales, i, n);
    y = t->columns_first ? y * scales * t->row_scales[row] : y * t->row_scales[row] * scales;
    if (t->accumulates) y += load_at(to, i, n);
    if (t->bias) y += load_at(t->bias, i, n);
    store_at(to, i, n, y);
}

static void epilogue(const exint_scaled_tile *tile) {
    assert(!tile->has_float_sums || !tile->excess);
    const exint_scaled_tile t = *tile;
    for (size_t row = 0; row < t.rows; row++) {
        char *to = (char *)t.output + (ptrdiff_t)row * t.output_pitch;
        FOR_VECTORS(i, n, t.columns, scale_sums(&t, row, to, i, n));
    }
}

const exint_training_kernels EXINT_KERNELS(training) = {.largest = largest,
                                                        .raise = raise_each,
                                                        .scale = scale,
                                                        .encode_bytes = encode_bytes,
                                                        .encode_floats = encode_floats,
                                                        .epilogue = epilogue};
