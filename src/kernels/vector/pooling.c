#include "kernels/pooling.h"

#include "kernels/lanes_simd.h"
#include "kernels/wide_simd.h"

/* A vector of partial results holds bytes, floats, int32 or doubles. */
typedef enum { MAX_U8, MAX_F32, AVERAGE_U8, AVERAGE_F32 } reduction;

INLINE size_t element_size(reduction kind) { return kind == MAX_U8 || kind == AVERAGE_U8 ? 1 : sizeof(float); }
INLINE size_t partial_size(reduction kind) { return kind == MAX_U8 ? 1 : kind == AVERAGE_F32 ? sizeof(double) : 4; }
INLINE size_t lanes_of(reduction kind) { return VEC_BYTES / partial_size(kind); }
INLINE vi32 neutral(reduction kind) { return kind == MAX_F32 ? (vi32)f32_splat(-INFINITY) : (vi32){0}; }

/* n elements, as partial results. Floats are added in double, or a large window's mean would lose its last digits. */
INLINE vi32 load(reduction kind, const uint8_t *from, size_t n) {
    if (kind == AVERAGE_U8) return i32_load_u8(from, n);
    if (kind == AVERAGE_F32) return (vi32)f64_load_floats((const float *)from, n);
    return vec_load_part(from, n * element_size(kind));
}

/* f32_max keeps a NaN that is there so far, and all ones are a NaN too. */
INLINE vi32 join(reduction kind, vi32 so_far, vi32 x) {
    if (kind == MAX_U8) return (vi32)u8_max((vu8)so_far, (vu8)x);
    if (kind == AVERAGE_U8) return so_far + x;
    if (kind == AVERAGE_F32) return (vi32)((vf64)so_far + (vf64)x);
    return (vi32)f32_max((vf32)x, (vf32)so_far) | ((vf32)x != (vf32)x); /* NOLINT(misc-redundant-expression) */
}

/* Sums of codes are less their zero points by now. */
INLINE void store(reduction kind, const exint_pooling_run *r, vi32 result, vi32 divisors, uint8_t *to, size_t n) {
    if (kind == AVERAGE_F32) {
        f64_store_floats((float *)to, (vf64)result / (vf64)divisors, n);
    } else if (kind == AVERAGE_U8) {
        vf32 scaled = f32_from_i32(result) * r->ratio / (vf32)divisors;
        vf32 low = f32_splat((float)(r->codes.low - r->codes.zero)),
             high = f32_splat((float)(r->codes.high - r->codes.zero));
        i32_store_low(to, i32_clamp_and_round(scaled, low, high, EXINT_TO_EVEN) + r->codes.zero, 1, n);
    } else {
        vec_store_part(to, result, n * element_size(kind));
    }
}

INLINE void store_window(reduction kind, const exint_pooling_run *r, vi32 result, uint8_t *to, size_t n) {
    if (kind == AVERAGE_U8) result -= (int32_t)(r->height * r->width) * r->input_zero;
    store(kind, r, result,
          kind == AVERAGE_F32 ? (vi32)f64_splat((double)r->divisor) : (vi32)f32_splat((float)r->divisor), to, n);
}

/* Joins a column of the window to each of `count` vectors, which are `stride` bytes apart in the input. */
INLINE void join_columns(reduction kind, const exint_pooling_run *r, size_t count, const uint8_t *from, size_t stride,
                         size_t n, vi32 *so_far) {
    for (size_t y = 0; y < r->height; y++, from += r->y_stride)
        EXINT_UNROLLED (i, count) so_far[i] = join(kind, so_far[i], load(kind, from + i * stride, n));
}

/* `count` vectors at once, `stride` bytes apart in the input and `output_stride` in the output, to hide the latency. */
INLINE void reduce(reduction kind, const exint_pooling_run *r, size_t count, const uint8_t *from, size_t stride,
                   uint8_t *to, size_t output_stride, size_t n) {
    vi32 so_far[4];
    EXINT_UNROLLED (i, count) so_far[i] = neutral(kind);
    for (size_t x = 0; x < r->width; x++, from += r->x_stride) {
        vi32 column[4] = {0}; /* only sums of floats have an order to keep */
        join_columns(kind, r, count, from, stride, n, kind == AVERAGE_F32 ? column : so_far);
        if (kind == AVERAGE_F32)
            EXINT_UNROLLED (i, count) so_far[i] = join(kind, so_far[i], column[i]);
    }
    EXINT_UNROLLED (i, count) store_window(kind, r, so_far[i], to + i * output_stride, n);
}

/* A window of one channel of bytes, whose one row is dense: a whole plane, as a rule. */
INLINE void reduce_plane(reduction kind, const exint_pooling_run *r, const uint8_t *from, uint8_t *to) {
    vi32 so_far = {0}, result = {0};
    for (size_t i = 0; i < r->width; i += VEC_BYTES) {
        vi32 x = vec_load_part(from + i, vec_left(i, r->width, VEC_BYTES));
        if (kind == MAX_U8)
            so_far = join(kind, so_far, x);
        else
            so_far = dot2(so_far, (vi32)(((vu16)x & 0xFF) + ((vu16)x >> 8)), (vi32)i16_splat(1));
    }
    if (kind == MAX_U8) {
        so_far = join(kind, so_far, (vi32)((vu32)so_far >> 16));
        so_far = join(kind, so_far, (vi32)((vu32)so_far >> 8));
    }
    EXINT_UNROLLED (i, LANES) result = join(kind, result, i32_splat(so_far[i]));
    store_window(kind, r, result, to, 1);
}

INLINE void pool_windows(reduction kind, const exint_pooling_run *run) {
    const exint_pooling_run r = *run;
    assert(kind != AVERAGE_U8 || r.height * r.width < EXINT_POOLING_MOST_PIXELS);
    const size_t size = element_size(kind), lanes = lanes_of(kind), whole = r.channels / lanes * lanes;
    const uint8_t *from = r.input;
    uint8_t *to = r.output;
    size_t p = 0;
    if (size == 1 && r.channels == 1 && r.x_stride == 1 && r.height == 1)
        for (; p < r.pixels; p++) reduce_plane(kind, &r, from + p * r.window_stride, to + p * r.output_stride);
    for (; r.pixels - p >= 4; p += 4) {
        const uint8_t *window = from + p * r.window_stride;
        uint8_t *pixel = to + p * r.output_stride;
        for (size_t c = 0; c < whole; c += lanes)
            reduce(kind, &r, 4, window + c * size, r.window_stride, pixel + c * size, r.output_stride, lanes);
        if (whole < r.channels)
            reduce(kind, &r, 4, window + whole * size, r.window_stride, pixel + whole * size, r.output_stride,
                   r.channels - whole);
    }
    for (; p < r.pixels; p++) {
        const uint8_t *window = from + p * r.window_stride;
        uint8_t *pixel = to + p * r.output_stride;
        size_t c = 0;
        for (; r.channels - c >= 4 * lanes; c += 4 * lanes)
            reduce(kind, &r, 4, window + c * size, lanes * size, pixel + c * size, lanes * size, lanes);
        for (; c < r.channels; c += lanes)
            reduce(kind, &r, 1, window + c * size, 0, pixel + c * size, 0, vec_left(c, r.channels, lanes));
    }
}

/* Partial results, with room for whole vectors to pass their end. */
typedef struct {
    _Alignas(VEC_BYTES) uint8_t bytes[EXINT_POOLING_LINE * sizeof(double) + 3 * (size_t)VEC_BYTES];
} partials;

INLINE void columns_of_vectors(reduction kind, const exint_pooling_run *r, size_t count, const uint8_t *from, size_t n,
                               uint8_t *to) {
    vi32 so_far[4];
    EXINT_UNROLLED (i, count)
        so_far[i] = kind == AVERAGE_U8 ? i32_splat(-(int32_t)r->height * r->input_zero) : neutral(kind);
    join_columns(kind, r, count, from, lanes_of(kind) * element_size(kind), n, so_far);
    EXINT_UNROLLED (i, count) vec_store(to + i * VEC_BYTES, so_far[i]);
}

/* The columns of `count` dense elements. The last vector overlaps the one before, if there is one. */
INLINE void reduce_columns(reduction kind, const exint_pooling_run *r, size_t count, const uint8_t *from, uint8_t *to) {
    const size_t size = element_size(kind), wide = partial_size(kind), lanes = lanes_of(kind);
    if (count < lanes) {
        if (count) columns_of_vectors(kind, r, 1, from, count, to);
        return;
    }
    size_t i = 0;
    for (; count - i >= 4 * lanes; i += 4 * lanes)
        columns_of_vectors(kind, r, 4, from + i * size, lanes, to + i * wide);
    for (; i < count; i += lanes) {
        size_t at = count - i < lanes ? count - lanes : i;
        columns_of_vectors(kind, r, 1, from + at * size, lanes, to + at * wide);
    }
}

INLINE uint8_t *pad(reduction kind, uint8_t *to, size_t bytes) {
    for (size_t i = 0; i < bytes; i += VEC_BYTES) vec_store(to + i, neutral(kind));
    return to + bytes;
}

INLINE void fill_line(reduction kind, const exint_pooling_line *l, const uint8_t *from, uint8_t *to) {
    const exint_pooling_run *r = &l->run;
    size_t pixel = r->channels * partial_size(kind);
    size_t together = l->input_stride == r->channels * element_size(kind) ? l->inside : 1;
    to = pad(kind, to, l->before * pixel);
    for (size_t p = 0; p < l->inside; p += together, to += together * pixel)
        reduce_columns(kind, r, together * r->channels, from + p * l->input_stride, to);
    pad(kind, to, l->after * pixel);
}

INLINE void slide_vectors(reduction kind, size_t count, size_t taps, size_t tap_stride, const uint8_t *from,
                          size_t stride, uint8_t *to, size_t output_stride) {
    vi32 so_far[4];
    EXINT_UNROLLED (i, count) so_far[i] = vec_load(from + i * stride);
    for (size_t x = 1; x < taps; x++)
        EXINT_UNROLLED (i, count) so_far[i] = join(kind, so_far[i], vec_load(from + x * tap_stride + i * stride));
    EXINT_UNROLLED (i, count) vec_store(to + i * output_stride, so_far[i]);
}

/* Along the line, for `count` vectors. Each may write over the start of the next. */
INLINE void slide(reduction kind, const exint_pooling_line *l, size_t count, const uint8_t *from, size_t stride,
                  uint8_t *to, size_t output_stride) {
    size_t taps = l->run.width, tap_stride = l->dilation * l->run.channels * partial_size(kind), i = 0;
    for (; count - i >= 4; i += 4)
        slide_vectors(kind, 4, taps, tap_stride, from + i * stride, stride, to + i * output_stride, output_stride);
    for (; i < count; i++) slide_vectors(kind, 1, taps, tap_stride, from + i * stride, 0, to + i * output_stride, 0);
}

#define EVEN_WORD(i, n) (2 * (i))
#define EVEN_PAIR(i, n) (2 * (i) - (i) % 2)

/* One channel of floats with a stride of 2: the windows at every place, of which every other is kept. */
INLINE void slide_by_two(reduction kind, const exint_pooling_line *l, const uint8_t *from, uint8_t *to) {
    for (size_t done = 0; done < l->run.pixels * partial_size(kind); done += VEC_BYTES) {
        vi32 all[2];
        slide_vectors(kind, 2, l->run.width, l->dilation * partial_size(kind), from + 2 * done, VEC_BYTES,
                      (uint8_t *)all, VEC_BYTES);
        vec_store(to + done, kind == AVERAGE_F32 ? __builtin_shufflevector(all[0], all[1], ALL_LANES(EVEN_PAIR, 0))
                                                 : __builtin_shufflevector(all[0], all[1], ALL_LANES(EVEN_WORD, 0)));
    }
}

INLINE void slide_line(reduction kind, const exint_pooling_line *l, const uint8_t *from, uint8_t *to) {
    size_t pixel = l->run.channels * partial_size(kind);
    if (l->stride == 1) {
        slide(kind, l, (l->run.pixels * pixel - 1) / VEC_BYTES + 1, from, VEC_BYTES, to, VEC_BYTES);
    } else if (l->stride == 2 && l->run.channels == 1 && kind != MAX_U8) {
        slide_by_two(kind, l, from, to);
    } else { /* the last channels first, as their vectors pass into the next pixel */
        for (size_t v = (pixel - 1) / VEC_BYTES + 1; v-- > 0;)
            slide(kind, l, l->run.pixels, from + v * VEC_BYTES, l->stride * pixel, to + v * VEC_BYTES, pixel);
    }
}

INLINE void store_counted(reduction kind, const exint_pooling_run *r, const uint8_t *from, const int32_t *counted,
                          uint8_t *to, size_t n) {
    vi32 divisors = {0};
    if (kind == AVERAGE_U8) divisors = (vi32)f32_from_i32(vec_load(counted) * (int32_t)r->divisor);
    if (kind == AVERAGE_F32) divisors = (vi32)(f64_load_integers(counted) * (double)r->divisor);
    store(kind, r, vec_load(from), divisors, to, n);
}

INLINE void store_line(reduction kind, const exint_pooling_line *l, const uint8_t *from, uint8_t *row) {
    const exint_pooling_run *r = &l->run;
    const size_t size = element_size(kind), wide = partial_size(kind), lanes = lanes_of(kind);
    size_t together = r->output_stride == r->channels * size ? r->pixels : 1, count = together * r->channels;
    for (size_t p = 0, first = 0; p < r->pixels; p += together, first += count) {
        uint8_t *to = row + p * r->output_stride;
        if (count < lanes) store_counted(kind, r, from + first * wide, l->counted + first, to, count);
        for (size_t i = 0; i < count && count >= lanes; i += lanes) {
            size_t at = count - i < lanes ? count - lanes : i;
            store_counted(kind, r, from + (first + at) * wide, l->counted + first + at, to + at * size, lanes);
        }
    }
}

/* All the rows go through a stage together, or a short row's loads would wait for the stores of the stage before. */
INLINE void pool_line(reduction kind, const exint_pooling_line *line) {
    const exint_pooling_line l = *line;
    const size_t span = l.before + l.inside + l.after, pixel = l.run.channels * partial_size(kind);
    assert(l.rows * span * l.run.channels <= EXINT_POOLING_LINE);
    assert(span == (l.run.pixels - 1) * l.stride + (l.run.width - 1) * l.dilation + 1);
    partials columns, windows;
    for (size_t r = 0; r < l.rows; r++)
        fill_line(kind, &l, (const uint8_t *)l.run.input + r * l.row_stride, columns.bytes + r * span * pixel);
    pad(kind, columns.bytes + l.rows * span * pixel, 2 * (size_t)VEC_BYTES);
    for (size_t r = 0; r < l.rows; r++)
        slide_line(kind, &l, columns.bytes + r * span * pixel, windows.bytes + r * l.run.pixels * pixel);
    for (size_t r = 0; r < l.rows; r++)
        store_line(kind, &l, windows.bytes + r * l.run.pixels * pixel,
                   (uint8_t *)l.run.output + r * l.output_row_stride);
}

#define POOLER(name, kind)                                                                                             \
    static void name##_windows(const exint_pooling_run *run) { pool_windows(kind, run); }                              \
    static void name##_line(const exint_pooling_line *line) { pool_line(kind, line); }

POOLER(max_u8, MAX_U8)
POOLER(max_f32, MAX_F32)
POOLER(average_u8, AVERAGE_U8)
POOLER(average_f32, AVERAGE_F32)

const exint_pooling_kernels EXINT_KERNELS(pooling) = {.max_u8 = {max_u8_windows, max_u8_line},
                                                      .max_f32 = {max_f32_windows, max_f32_line},
                                                      .average_u8 = {average_u8_windows, average_u8_line},
                                                      .average_f32 = {average_f32_windows, average_f32_line}};
