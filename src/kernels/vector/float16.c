/* The functions of numerics/half.h, with selects for their branches. */
#include "kernels/float16.h"

#include "kernels/simd.h"

INLINE vi32 widen_lanes(exint_type type, const char *from, size_t count) {
    vi32 top = (vi32)i16_zip((vi16){0}, (vi16)vec_order_for_zip(vec_load_part(from, 2 * count), 1), 0);
    if (type == EXINT_BFLOAT16) return top;
    vi32 rest = (top & INT32_MAX) >> 3;
    return (top & INT32_MIN) | vec_select(rest >= 0x0F800000, rest | 0x7F800000, (vi32)((vf32)rest * 0x1p112F));
}

static void widen(size_t count, exint_type type, const void *shorts, void *floats) {
    assert(type == EXINT_FLOAT16 || type == EXINT_BFLOAT16);
    const char *from = shorts;
    char *to = floats;
    size_t i = 0;
    for (; count - i >= 2 * LANES; i += LANES) vec_store(to + 4 * i, widen_lanes(type, from + 2 * i, 2 * LANES));
    for (; i < count; i += LANES) {
        size_t n = vec_left(i, count, LANES);
        vec_store_part(to + 4 * i, widen_lanes(type, from + 2 * i, n), 4 * n);
    }
}

INLINE vi32 narrow_lanes(exint_type type, vu32 x) {
    vi32 rest = (vi32)x & INT32_MAX, is_nan = rest > 0x7F800000;
    if (type == EXINT_BFLOAT16)
        return vec_select(is_nan, (vi32)(x >> 16 | 0x40), (vi32)((x + 0x7FFF + (x >> 16 & 1)) >> 16));
    vi32 half = (rest - 0x38000000 + 0xFFF + (rest >> 13 & 1)) >> 13;
    half = vec_select(rest < 0x38800000, (vi32)((vu32)((vf32)rest + 0.5F) - 0x3F000000), half);
    half = vec_select(rest >= 0x47800000, 0x7C00 | (is_nan & 0x200), half);
    return half | (vi32)(x >> 16 & 0x8000);
}

static void narrow(size_t count, exint_type type, const void *floats, void *shorts) {
    assert(type == EXINT_FLOAT16 || type == EXINT_BFLOAT16);
    for (size_t i = 0; i < count; i += LANES) {
        size_t n = vec_left(i, count, LANES);
        vi32 x = vec_load_part((const char *)floats + 4 * i, 4 * n);
        i32_store_low((char *)shorts + 2 * i, narrow_lanes(type, (vu32)x), 2, n);
    }
}

const exint_float16_kernels EXINT_KERNELS(float16) = {.widen = widen, .narrow = narrow};
