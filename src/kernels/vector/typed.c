#include "kernels/typed.h"

#include "kernels/lanes_simd.h"
#include "kernels/loops_simd.h"
#include "numerics/truncate.h"

/* `result` is of a and b, which are the same element if there is one input. */
#define ROW(name, inputs, In, Out, result)                                                                             \
    INLINE Out name##_of(In a, In b) { return (Out)((void)b, result); } /* NOLINT(bugprone-macro-parentheses) */       \
    static void name(size_t count, void *y, const void *const *x, const void *params) {                                \
        (void)params;                                                                                                  \
        const In *a = x[0], *b = x[(inputs) - 1];                                                                      \
        Out *to = y; /* NOLINT(bugprone-macro-parentheses) */                                                          \
        for (; count >= BLOCK; count -= BLOCK, a += BLOCK, b += BLOCK, to += BLOCK) {                                  \
            EXINT_IN_BLOCK(i) to[i] = name##_of(a[i], b[i]);                                                           \
        }                                                                                                              \
        for (size_t i = 0; i < count; i++) to[i] = name##_of(a[i], b[i]);                                              \
    }

#define COMPARISONS(t, T)                                                                                              \
    ROW(equal_##t, 2, T, uint8_t, a == b)                                                                              \
    ROW(less_##t, 2, T, uint8_t, a < b)                                                                                \
    ROW(at_most_##t, 2, T, uint8_t, a <= b)                                                                            \
    ROW(greater_##t, 2, T, uint8_t, a > b)                                                                             \
    ROW(at_least_##t, 2, T, uint8_t, a >= b)
#define COMPARISON_ROWS(t)                                                                                             \
    [EXINT_FN_EQUAL] = equal_##t, [EXINT_FN_LESS] = less_##t, [EXINT_FN_LESS_OR_EQUAL] = at_most_##t,                  \
    [EXINT_FN_GREATER] = greater_##t, [EXINT_FN_GREATER_OR_EQUAL] = at_least_##t

#define ORDER(t, T)                                                                                                    \
    COMPARISONS(t, T)                                                                                                  \
    ROW(min_##t, 2, T, T, a < b ? a : b)                                                                               \
    ROW(max_##t, 2, T, T, a > b ? a : b)
#define ORDER_ROWS(t) COMPARISON_ROWS(t), [EXINT_FN_MIN] = min_##t, [EXINT_FN_MAX] = max_##t

#define BITWISE(t, T)                                                                                                  \
    ROW(not_##t, 1, T, T, ~a)                                                                                          \
    ROW(and_##t, 2, T, T, (a & b))                                                                                     \
    ROW(or_##t, 2, T, T, a | b)                                                                                        \
    ROW(xor_##t, 2, T, T, a ^ b)
#define BITWISE_ROWS(t)                                                                                                \
    [EXINT_FN_BITWISE_NOT] = not_##t, [EXINT_FN_BITWISE_AND] = and_##t, [EXINT_FN_BITWISE_OR] = or_##t,                \
    [EXINT_FN_BITWISE_XOR] = xor_##t

/* Unsigned arithmetic wraps, and gives signed numbers the right bits too. */
#define ARITHMETIC(t, T)                                                                                               \
    ROW(neg_##t, 1, T, T, -a)                                                                                          \
    ROW(add_##t, 2, T, T, a + b)                                                                                       \
    ROW(sub_##t, 2, T, T, a - b)                                                                                       \
    ROW(mul_##t, 2, T, T, (a * b))
#define ARITHMETIC_ROWS(t) [EXINT_FN_ADD] = add_##t, [EXINT_FN_SUB] = sub_##t, [EXINT_FN_MUL] = mul_##t

COMPARISONS(f32, float)
COMPARISONS(f64, double)
ORDER(u8, uint8_t)
ORDER(i32, int32_t)
ORDER(i64, int64_t)
ORDER(u64, uint64_t)
BITWISE(u8, uint8_t)
BITWISE(u32, uint32_t)
BITWISE(u64, uint64_t)
ARITHMETIC(u32, uint32_t)
ARITHMETIC(u64, uint64_t)
ARITHMETIC(f64, double)
ROW(div_f64, 2, double, double, a / b)
ROW(abs_f64, 1, double, double, fabs(a))
ROW(sqrt_f64, 1, double, double, sqrt(a))
ROW(abs_i32, 1, int32_t, uint32_t, a < 0 ? -(uint32_t)a : (uint32_t)a)
ROW(abs_i64, 1, int64_t, uint64_t, a < 0 ? -(uint64_t)a : (uint64_t)a)

ROW(not_bool, 1, uint8_t, uint8_t, !a)
ROW(and_bool, 2, uint8_t, uint8_t, (a != 0) & (b != 0))
ROW(or_bool, 2, uint8_t, uint8_t, (a | b) != 0)
ROW(xor_bool, 2, uint8_t, uint8_t, !a != !b)
ROW(equal_bool, 2, uint8_t, uint8_t, !a == !b)

/* A block of floats that all fit int32, as nearly all do, takes the processor's own conversion. */
#define TRUNCATION(name, Out, type)                                                                                    \
    ROW(name##_small, 1, float, Out, (int32_t)a)                                                                       \
    static void name(size_t count, void *y, const void *const *x, const void *params) {                                \
        for (size_t done = 0; done < count; done += 8 * (size_t)BLOCK) {                                               \
            const float *from = (const float *)x[0] + done;                                                            \
            Out *to = (Out *)y + done; /* NOLINT(bugprone-macro-parentheses) */                                        \
            size_t n = vec_left(done, count, 8 * (size_t)BLOCK);                                                       \
            if (all_fit_int32(n, from))                                                                                \
                name##_small(n, to, (const void *[]){from}, params);                                                   \
            else                                                                                                       \
                for (size_t i = 0; i < n; i++) to[i] = (Out)exint_truncate(from[i], type);                             \
        }                                                                                                              \
    }

static bool all_fit_int32(size_t count, const float *x) {
    vi32 fit = i32_splat(-1);
    for (size_t i = 0; i < count; i += LANES)
        fit &= (vf32)((vi32)f32_load_part(x + i, vec_left(i, count, LANES)) & INT32_MAX) < 0x1p31F;
    return holds_in_all_lanes(fit);
}

TRUNCATION(f32_to_u8, uint8_t, EXINT_UINT8)
TRUNCATION(f32_to_i32, int32_t, EXINT_INT32)
TRUNCATION(f32_to_i64, int64_t, EXINT_INT64)
ROW(f32_to_bool, 1, float, uint8_t, a != 0)
ROW(f32_to_f64, 1, float, double, a)
ROW(f64_to_f32, 1, double, float, a)

/* `value` is an integer's number. Casts between integers keep the low bits. */
#define INTEGER_CASTS(t, T, value)                                                                                     \
    ROW(t##_to_bool, 1, T, uint8_t, a != 0)                                                                            \
    ROW(t##_to_u8, 1, T, uint8_t, value)                                                                               \
    ROW(t##_to_i16, 1, T, int16_t, value)                                                                              \
    ROW(t##_to_i32, 1, T, int32_t, value)                                                                              \
    ROW(t##_to_i64, 1, T, int64_t, value)                                                                              \
    ROW(t##_to_f32, 1, T, float, value)
#define CAST_ROWS(t)                                                                                                   \
    [EXINT_BOOL] = t##_to_bool, [EXINT_UINT8] = t##_to_u8, [EXINT_INT8] = t##_to_u8, [EXINT_INT32] = t##_to_i32,       \
    [EXINT_INT64] = t##_to_i64, [EXINT_FLOAT32] = t##_to_f32
#define INTEGER_CAST_ROWS(t) {CAST_ROWS(t), [EXINT_INT16] = t##_to_i16, [EXINT_UINT16] = t##_to_i16}

INTEGER_CASTS(flag, uint8_t, (uint8_t)(a < 1 ? a : 1))
INTEGER_CASTS(u8, uint8_t, a)
INTEGER_CASTS(i8, int8_t, a)
INTEGER_CASTS(i16, int16_t, a)
INTEGER_CASTS(i32, int32_t, a)
INTEGER_CASTS(i64, int64_t, a)

#define WHERE(name, T)                                                                                                 \
    INLINE T name##_of(uint8_t condition, T a, T b) { return condition ? a : b; }                                      \
    static void name(size_t count, void *y, const void *const *x, const void *params) {                                \
        (void)params;                                                                                                  \
        const uint8_t *c = x[0];                                                                                       \
        const T *a = x[1], *b = x[2];                                                                                  \
        T *to = y; /* NOLINT(bugprone-macro-parentheses) */                                                            \
        for (; count >= BLOCK; count -= BLOCK, c += BLOCK, a += BLOCK, b += BLOCK, to += BLOCK) {                      \
            EXINT_IN_BLOCK(i) to[i] = name##_of(c[i], a[i], b[i]);                                                     \
        }                                                                                                              \
        for (size_t i = 0; i < count; i++) to[i] = name##_of(c[i], a[i], b[i]);                                        \
    }

WHERE(where_8, uint8_t)
WHERE(where_16, uint16_t)
WHERE(where_32, uint32_t)
WHERE(where_64, uint64_t)

INLINE vi32 quantize_lanes(size_t count, const float *reals, const float *scales, const int32_t *zeros,
                           exint_codes codes) {
    vi32 zero = vec_load_part(zeros, count * sizeof *zeros);
    return i32_clamp_and_round(f32_load_part(reals, count) / f32_load_part(scales, count),
                               f32_from_i32(codes.low - zero), f32_from_i32(codes.high - zero), EXINT_TO_EVEN) +
           zero;
}

static void quantize_each(size_t count, void *y, const void *const *x, const void *params) {
    const float *reals = x[0], *scales = x[1];
    const int32_t *zeros = x[2];
    int32_t *to = y;
    exint_codes codes = *(const exint_codes *)params;
    size_t i = 0;
    for (; count - i >= LANES; i += LANES)
        vec_store(to + i, quantize_lanes(LANES, reals + i, scales + i, zeros + i, codes));
    for (; i < count; i++) {
        codes.zero = zeros[i];
        to[i] = exint_quantize(reals[i], scales[i], codes);
    }
}

static void quantize_to_bytes(size_t count, void *y, const void *const *x, const void *params) {
    const float *reals = x[0], *scales = x[1];
    const int32_t *zeros = x[2];
    uint8_t *to = y;
    const exint_codes codes = *(const exint_codes *)params;
    const uint8_t to_unsigned = codes.low < 0 ? 0x80 : 0;
    size_t i = 0;
    for (; count - i >= VEC_BYTES; i += VEC_BYTES) {
        vi32 four[4];
        EXINT_UNROLLED (j, 4) {
            size_t at = i + j * LANES;
            four[j] = quantize_lanes(LANES, reals + at, scales + at, zeros + at, codes);
        }
        vec_store(to + i, (vi32)(u8_from_four(four, i16_splat(to_unsigned)) + (uint8_t)(codes.zero - to_unsigned)));
    }
    for (; i < count; i += LANES) {
        size_t n = vec_left(i, count, LANES);
        i32_store_low(to + i, quantize_lanes(n, reals + i, scales + i, zeros + i, codes) + codes.zero, 1, n);
    }
}

/* A difference of int32 needs 33 bits. Those of its high and low halves are exact floats, so their sum rounds once. */
static void dequantize_each(size_t count, void *y, const void *const *x, const void *params) {
    (void)params;
    const int32_t *codes = x[0], *zeros = x[2];
    const float *scales = x[1];
    float *to = y;
    size_t i = 0;
    for (; count - i >= LANES; i += LANES) {
        vi32 code = vec_load(codes + i), zero = vec_load(zeros + i);
        vf32 high = f32_from_i32((code >> 16) - (zero >> 16)), low = f32_from_i32((code & 0xFFFF) - (zero & 0xFFFF));
        f32_store(to + i, (high * 0x1p16F + low) * f32_load(scales + i));
    }
    for (; i < count; i++) to[i] = (float)((int64_t)codes[i] - zeros[i]) * scales[i];
}

/* A byte's difference from its zero point is small. */
#define DEQUANTIZE_BYTES(name, T)                                                                                      \
    static void name(size_t count, void *y, const void *const *x, const void *params) {                                \
        (void)params;                                                                                                  \
        const T *codes = x[0];                                                                                         \
        const float *scales = x[1];                                                                                    \
        const int32_t *zeros = x[2];                                                                                   \
        float *to = y;                                                                                                 \
        for (; count >= BLOCK; count -= BLOCK, codes += BLOCK, scales += BLOCK, zeros += BLOCK, to += BLOCK) {         \
            EXINT_IN_BLOCK(i) to[i] = exint_dequantize(codes[i], scales[i], zeros[i]);                                 \
        }                                                                                                              \
        for (size_t i = 0; i < count; i++) to[i] = exint_dequantize(codes[i], scales[i], zeros[i]);                    \
    }

DEQUANTIZE_BYTES(dequantize_u8, uint8_t)
DEQUANTIZE_BYTES(dequantize_i8, int8_t)

/* clang-format off */
const exint_typed_kernels EXINT_KERNELS(typed) = {
    .functions = {
        [EXINT_FLOAT32] = {COMPARISON_ROWS(f32)},
        [EXINT_FLOAT64] = {COMPARISON_ROWS(f64), ARITHMETIC_ROWS(f64), [EXINT_FN_NEG] = neg_f64,
            [EXINT_FN_DIV] = div_f64, [EXINT_FN_ABS] = abs_f64, [EXINT_FN_SQRT] = sqrt_f64},
        [EXINT_UINT8] = {ORDER_ROWS(u8), BITWISE_ROWS(u8)},
        [EXINT_INT32] = {ORDER_ROWS(i32), BITWISE_ROWS(u32), ARITHMETIC_ROWS(u32), [EXINT_FN_NEG] = neg_u32,
            [EXINT_FN_ABS] = abs_i32},
        [EXINT_INT64] = {ORDER_ROWS(i64), BITWISE_ROWS(u64), ARITHMETIC_ROWS(u64), [EXINT_FN_NEG] = neg_u64,
            [EXINT_FN_ABS] = abs_i64},
        [EXINT_UINT64] = {ORDER_ROWS(u64), BITWISE_ROWS(u64), ARITHMETIC_ROWS(u64)},
        [EXINT_BOOL] = {[EXINT_FN_NOT] = not_bool, [EXINT_FN_AND] = and_bool, [EXINT_FN_OR] = or_bool,
            [EXINT_FN_XOR] = xor_bool, [EXINT_FN_EQUAL] = equal_bool, [EXINT_FN_MIN] = and_bool,
            [EXINT_FN_MAX] = or_bool}},
    .casts = {
        [EXINT_FLOAT32] = {[EXINT_BOOL] = f32_to_bool, [EXINT_UINT8] = f32_to_u8, [EXINT_INT8] = f32_to_u8,
            [EXINT_INT32] = f32_to_i32, [EXINT_INT64] = f32_to_i64, [EXINT_FLOAT64] = f32_to_f64},
        [EXINT_FLOAT64] = {[EXINT_FLOAT32] = f64_to_f32},
        [EXINT_BOOL] = INTEGER_CAST_ROWS(flag), [EXINT_UINT8] = INTEGER_CAST_ROWS(u8),
        [EXINT_INT8] = INTEGER_CAST_ROWS(i8), [EXINT_INT16] = INTEGER_CAST_ROWS(i16),
        [EXINT_INT32] = INTEGER_CAST_ROWS(i32), [EXINT_INT64] = INTEGER_CAST_ROWS(i64)},
    .where = {[1] = where_8, [2] = where_16, [4] = where_32, [8] = where_64},
    .quantize_each = quantize_each,
    .quantize_to_bytes = quantize_to_bytes,
    .dequantize_each = {[EXINT_UINT8] = dequantize_u8, [EXINT_INT8] = dequantize_i8, [EXINT_INT32] = dequantize_each}};
/* clang-format on */
