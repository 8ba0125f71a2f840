#include "kernels/along.h"

#include "kernels/half_simd.h"
#include "kernels/softmax_simd.h"

typedef struct {
    const float *x;
    vf32 mean, spread; /* the deviation, or its reciprocal */
    exint_normalizer normalizer;
} normalizing;

INLINE vf32 centred(const void *context, size_t i, size_t n) {
    const normalizing *row = context;
    return f32_round_to(row->normalizer.precision, f32_load_part(row->x + i, n) - row->mean);
}

INLINE vf32 uncentred(const void *context, size_t i, size_t n) {
    return f32_load_part(((const normalizing *)context)->x + i, n);
}

INLINE vf32 squared(const void *context, size_t i, size_t n) {
    vf32 d = centred(context, i, n);
    return f32_round_to(((const normalizing *)context)->normalizer.precision, d * d);
}

INLINE vf32 normalized(const void *context, size_t i, size_t n) {
    const normalizing *row = context;
    const exint_normalizer *how = &row->normalizer;
    vf32 y = centred(row, i, n);
    y = f32_round_to(how->precision, how->by_reciprocal ? y * row->spread : y / row->spread);
    if (how->scales) y = f32_round_to(how->precision, y * f32_load_part(how->scales + i, n));
    return how->offsets ? f32_round_to(how->precision, y + f32_load_part(how->offsets + i, n)) : y;
}

/* `precision` is a constant. */
INLINE exint_moments normalize_in(exint_type precision, const exint_normalizer *normalizer, size_t count,
                                  const float *x, float *y) {
    normalizing row = {.x = x, .normalizer = *normalizer};
    row.normalizer.precision = precision;
    if (normalizer->centres)
        row.mean = f32_round_to(precision, f32_sum_in_order(uncentred, &row, count) / (float)count);
    vf32 variance = f32_round_to(precision, f32_sum_in_order(squared, &row, count) / (float)count);
    vf32 deviation = f32_round_to(precision, f32_sqrt(f32_round_to(precision, variance + normalizer->epsilon)));
    row.spread = normalizer->by_reciprocal ? f32_round_to(precision, 1 / deviation) : deviation;
    f32_store_terms(normalized, &row, count, y);
    return (exint_moments){.mean = row.mean[0], .deviation = deviation[0]};
}

static exint_moments normalize(const exint_normalizer *normalizer, size_t count, const float *x, float *y) {
    assert(count > 0);
    switch (normalizer->precision) {
    case EXINT_FLOAT16: return normalize_in(EXINT_FLOAT16, normalizer, count, x, y);
    case EXINT_BFLOAT16: return normalize_in(EXINT_BFLOAT16, normalizer, count, x, y);
    default: return normalize_in(EXINT_FLOAT32, normalizer, count, x, y);
    }
}

/* Each of the three stages waits for the one before, so several rows go through a stage together. */
static void normalize_rows(const exint_normalizer *normalizer, size_t rows, size_t count, const float *x, float *y) {
    assert(count > 0 && normalizer->precision != EXINT_FLOAT16 && normalizer->precision != EXINT_BFLOAT16);
    enum { TOGETHER = 8, CACHED = 4096 };
    const size_t most = count * TOGETHER <= CACHED ? TOGETHER : 1;
    normalizing row = {.normalizer = *normalizer};
    row.normalizer.precision = EXINT_FLOAT32;
    for (size_t first = 0; first < rows; first += most, x += most * count, y += most * count) {
        const size_t together = vec_left(first, rows, most);
        vf32 means[TOGETHER], spreads[TOGETHER];
        for (size_t r = 0; r < together; r++) {
            row.x = x + r * count;
            means[r] = normalizer->centres ? f32_sum_in_order(uncentred, &row, count) / (float)count : (vf32){0};
        }
        for (size_t r = 0; r < together; r++) {
            row.x = x + r * count, row.mean = means[r];
            spreads[r] = f32_sqrt(f32_sum_in_order(squared, &row, count) / (float)count + row.normalizer.epsilon);
        }
        for (size_t r = 0; r < together; r++) {
            row.x = x + r * count, row.mean = means[r];
            row.spread = row.normalizer.by_reciprocal ? 1 / spreads[r] : spreads[r];
            f32_store_terms(normalized, &row, count, y + r * count);
        }
    }
}

enum { STRIP = EXINT_WIDEST / LANES };

typedef struct {
    size_t count, width, pitch;
    const float *x;
    vf32 means[STRIP];
} strip;

INLINE vf32 centred_at(const strip *s, size_t row, size_t j, size_t lanes) {
    return f32_load_part(s->x + row * s->pitch + j * LANES, lanes) - s->means[j];
}

/* The mean of each column's centred elements, or of their squares. Each of the 16 lanes of a sum is a vector here. */
INLINE void average_down(bool squares, const strip *s, vf32 *averages) {
    const size_t whole = s->width / LANES, rest = s->width % LANES, vectors = whole + (rest > 0);
    vf32 sums[VIRTUAL_LANES][STRIP];
    for (size_t i = 0; i < VIRTUAL_LANES; i++)
        for (size_t j = 0; j < vectors; j++) sums[i][j] = f32_splat(-0.0F);
    for (size_t row = 0; row < s->count; row++)
        for (size_t j = 0; j < vectors; j++) {
            vf32 d = j < whole ? centred_at(s, row, j, LANES) : centred_at(s, row, j, rest);
            sums[row % VIRTUAL_LANES][j] += squares ? d * d : d;
        }
    for (size_t j = 0; j < vectors; j++) {
        for (size_t half = VIRTUAL_LANES / 2; half > 0; half /= 2)
            for (size_t i = 0; i < half; i++) sums[i][j] += sums[i + half][j];
        averages[j] = sums[0][j] / (float)s->count;
    }
}

static void normalize_down(const exint_normalizer *normalizer, size_t count, size_t width, size_t pitch, const float *x,
                           float *y) {
    const exint_normalizer how = *normalizer;
    assert(count > 0 && width <= EXINT_WIDEST && !how.scales && !how.offsets && !how.precision);
    strip s = {.count = count, .width = width, .pitch = pitch, .x = x};
    vf32 spreads[STRIP] = {0};
    if (how.centres) average_down(false, &s, s.means);
    average_down(true, &s, spreads);
    for (size_t j = 0; j * LANES < width; j++) {
        vf32 deviation = f32_sqrt(spreads[j] + how.epsilon);
        spreads[j] = how.by_reciprocal ? 1 / deviation : deviation;
    }
    for (size_t row = 0; row < count; row++)
        for (size_t j = 0; j * LANES < width; j++) {
            size_t lanes = vec_left(j * LANES, width, LANES);
            vf32 d = centred_at(&s, row, j, lanes);
            f32_store_part(y + row * pitch + j * LANES, how.by_reciprocal ? d * spreads[j] : d / spreads[j], lanes);
        }
}

typedef struct {
    const float *y;
    vf32 by;
} softening;

INLINE vf32 share(const void *context, size_t i, size_t n) {
    const softening *row = context;
    return f32_load_part(row->y + i, n) / row->by;
}

/* Each of the three stages waits for the one before, so several rows go through a stage together. */
static void softmax(size_t rows, size_t count, size_t pitch, const float *x, float *y) {
    assert(count > 0);
    enum { TOGETHER = 8, CACHED = 4096 };
    size_t most = count * TOGETHER <= CACHED ? TOGETHER : 1;
    for (size_t first = 0; first < rows; first += most, x += most * pitch, y += most * pitch) {
        size_t together = vec_left(first, rows, most);
        vf32 by[TOGETHER];
        for (size_t r = 0; r < together; r++) by[r] = f32_largest(count, x + r * pitch);
        for (size_t r = 0; r < together; r++) by[r] = f32_exponentiate(x + r * pitch, by[r], count, y + r * pitch);
        for (size_t r = 0; r < together; r++)
            f32_store_terms(share, &(softening){.y = y + r * pitch, .by = by[r]}, count, y + r * pitch);
    }
}

/* Zipping each vector of the first half with its like in the second, once for each fold, transposes. */
INLINE void transpose_square(const float *x, ptrdiff_t pitch, float *y, size_t width) {
    vf32 v[LANES], zipped[LANES];
    EXINT_UNROLLED (r, LANES) v[r] = f32_load(x + (ptrdiff_t)r * pitch);
    EXINT_UNROLLED (fold, FOLDS) {
        EXINT_UNROLLED (r, LANES / 2) {
            zipped[2 * r] = __builtin_shufflevector(v[r], v[r + LANES / 2], ALL_LANES(ZIPPED, 0));
            zipped[2 * r + 1] = __builtin_shufflevector(v[r], v[r + LANES / 2], ALL_LANES(ZIPPED, 1));
        }
        EXINT_UNROLLED (r, LANES) v[r] = zipped[r];
    }
    EXINT_UNROLLED (c, LANES) f32_store(y + c * width, v[c]);
}

static void transpose(size_t rows, size_t count, const float *x, ptrdiff_t pitch, size_t width, float *y) {
    assert(rows <= width && width % LANES == 0);
    for (size_t row = 0; row < rows; row += LANES) {
        size_t c = 0;
        for (; row + LANES <= rows && count - c >= LANES; c += LANES)
            transpose_square(x + (ptrdiff_t)row * pitch + c, pitch, y + c * width + row, width);
        for (; c < count; c++) {
            f32_store(y + c * width + row, f32_splat(0));
            for (size_t r = row; r < row + LANES && r < rows; r++) y[c * width + r] = (x + (ptrdiff_t)r * pitch)[c];
        }
    }
}

const exint_along_kernels EXINT_KERNELS(along) = {.normalize = normalize,
                                                  .normalize_rows = normalize_rows,
                                                  .normalize_down = normalize_down,
                                                  .softmax = softmax,
                                                  .transpose = transpose};
