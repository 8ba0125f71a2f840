#include "kernels/pooling.h"

#include "kernels/simd.h"

typedef enum { MAX_U8, MAX_F32, AVERAGE_U8 } reduction;

INLINE vi32 include(reduction kind, vi32 so_far, const uint8_t *from, size_t bytes) {
    if (kind == AVERAGE_U8) return so_far + i32_load_u8(from, bytes);
    vi32 x = vec_load_part(from, bytes);
    if (kind == MAX_U8) return (vi32)u8_max((vu8)so_far, (vu8)x);
    vi32 is_nan = (x & INT32_MAX) > (vi32)f32_splat(INFINITY);
    return vec_select(is_nan, x, (vi32)f32_max((vf32)x, (vf32)so_far));
}

INLINE void store(reduction kind, const exint_pooling_run *r, vi32 result, uint8_t *to, size_t bytes) {
    if (kind != AVERAGE_U8) {
        vec_store_part(to, result, bytes);
        return;
    }
    vf32 scaled = f32_from_i32(result - (int32_t)(r->height * r->width) * r->input_zero) * r->ratio / (float)r->divisor;
    vf32 low = f32_splat((float)(r->codes.low - r->codes.zero)),
         high = f32_splat((float)(r->codes.high - r->codes.zero));
    i32_store_low(to, i32_clamp_and_round(scaled, low, high, EXINT_TO_EVEN) + r->codes.zero, 1, bytes);
}

/* `count` vectors at once, `stride` bytes apart in the input and `output_stride` in the output, to hide the latency. */
INLINE void reduce(reduction kind, const exint_pooling_run *r, size_t count, const uint8_t *from, size_t stride,
                   uint8_t *to, size_t output_stride, size_t bytes) {
    vi32 so_far[4];
    EXINT_UNROLLED (i, count) so_far[i] = kind == MAX_F32 ? (vi32)f32_splat(-INFINITY) : (vi32){0};
    for (size_t y = 0; y < r->height; y++)
        for (size_t x = 0; x < r->width; x++)
            EXINT_UNROLLED (i, count)
                so_far[i] = include(kind, so_far[i], from + y * r->y_stride + x * r->x_stride + i * stride, bytes);
    EXINT_UNROLLED (i, count) store(kind, r, so_far[i], to + i * output_stride, bytes);
}

INLINE void pool(reduction kind, const exint_pooling_run *run) {
    const exint_pooling_run r = *run;
    size_t row = r.channels * (kind == MAX_F32 ? sizeof(float) : 1);
    size_t whole = kind == AVERAGE_U8 ? LANES : VEC_BYTES;
    const uint8_t *from = r.input;
    uint8_t *to = r.output;
    size_t p = 0;
    for (; r.pixels - p >= 4; p += 4)
        for (size_t c = 0; c < row; c += whole)
            reduce(kind, &r, 4, from + p * r.window_stride + c, r.window_stride, to + p * r.output_stride + c,
                   r.output_stride, vec_left(c, row, whole));
    for (; p < r.pixels; p++) {
        size_t c = 0;
        for (; row - c >= 4 * whole; c += 4 * whole)
            reduce(kind, &r, 4, from + p * r.window_stride + c, whole, to + p * r.output_stride + c, whole, whole);
        for (; c < row; c += whole)
            reduce(kind, &r, 1, from + p * r.window_stride + c, 0, to + p * r.output_stride + c, 0,
                   vec_left(c, row, whole));
    }
}

static void max_u8(const exint_pooling_run *run) { pool(MAX_U8, run); }
static void max_f32(const exint_pooling_run *run) { pool(MAX_F32, run); }
static void average_u8(const exint_pooling_run *run) {
    assert(run->height * run->width < EXINT_POOLING_MOST_PIXELS);
    pool(AVERAGE_U8, run);
}

/* In double, or the mean of a large image would be hundreds of 16-bit codes out. */
static void average_f32(const exint_pooling_run *run) {
    typedef double vf64 __attribute__((vector_size(2 * VEC_BYTES)));
    const exint_pooling_run r = *run;
    for (size_t p = 0; p < r.pixels; p++)
        for (size_t c = 0; c < r.channels; c += LANES) {
            const char *window = (const char *)r.input + p * r.window_stride + c * sizeof(float);
            size_t count = vec_left(c, r.channels, LANES);
            vf64 sum = {0};
            for (size_t y = 0; y < r.height; y++)
                for (size_t x = 0; x < r.width; x++)
                    sum += __builtin_convertvector(
                        f32_load_part((const float *)(window + y * r.y_stride + x * r.x_stride), count), vf64);
            f32_store_part((float *)((char *)r.output + p * r.output_stride) + c,
                           __builtin_convertvector(sum / (double)r.divisor, vf32), count);
        }
}

const exint_pooling_kernels EXINT_KERNELS(pooling) = {
    .max_u8 = max_u8, .max_f32 = max_f32, .average_u8 = average_u8, .average_f32 = average_f32};
