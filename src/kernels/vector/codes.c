#include "kernels/codes.h"

#include "kernels/look_up_simd.h"

typedef struct {
    vf32 low, high; /* less the zero point */
    vi32 zero;
} code_range;

INLINE code_range range_of(exint_codes codes) {
    return (code_range){.low = f32_splat((float)(codes.low - codes.zero)),
                        .high = f32_splat((float)(codes.high - codes.zero)),
                        .zero = i32_splat(codes.zero)};
}

INLINE vi32 to_code(vf32 scaled, code_range range) {
    return i32_clamp_and_round(scaled, range.low, range.high, EXINT_TO_EVEN) + range.zero;
}

/* Four vectors of codes, signed or not, as bytes. */
INLINE void store_four(uint8_t *to, const vi32 codes[4], bool is_signed) {
    uint8_t flip = is_signed ? 0x80 : 0;
    vec_store(to, (vi32)(u8_from_four(codes, i16_splat(flip)) ^ flip));
}

static void quantize(size_t count, const float *x, float scale, exint_codes codes, size_t size, void *y) {
    assert(size == 1 || size == 2);
    code_range range = range_of(codes);
    size_t i = 0;
    for (; size == 1 && count - i >= VEC_BYTES; i += VEC_BYTES) {
        vi32 four[4];
        EXINT_UNROLLED (j, 4) four[j] = to_code(f32_load(x + i + j * LANES) / scale, range);
        store_four((uint8_t *)y + i, four, codes.low < 0);
    }
    for (; i < count; i += LANES) {
        size_t n = vec_left(i, count, LANES);
        i32_store_low((char *)y + i * size, to_code(f32_load_part(x + i, n) / scale, range), size, n);
    }
}

/* A model's input comes from afar, and with a division in each turn a loop does not run far enough ahead of it. */
INLINE void fetch_ahead(const float *x) {
    __builtin_prefetch((const void *)((uintptr_t)x + 2048)); // NOLINT(performance-no-int-to-ptr): may lie past the end
}

/* Up to four channels of each pixel, in one lane. */
INLINE vi32 quantize_pixels(size_t count, size_t channels, size_t plane, const float *x, float scale,
                            code_range range) {
    vu32 pixels = {0};
    for (size_t c = 0; c < channels; c++)
        pixels |= (vu32)to_code(f32_load_part(x + c * plane, count) / scale, range) << (uint32_t)(8 * c);
    return (vi32)pixels;
}

static void quantize_planes(size_t count, size_t channels, size_t plane, const float *x, float scale, exint_codes codes,
                            uint8_t *y) {
    code_range range = range_of(codes);
    size_t p = 0;
    for (; channels == 3 && 3 * (count - p) >= VEC_BYTES; p += LANES) {
        EXINT_UNROLLED (c, 3) fetch_ahead(x + c * plane + p);
        /* The next store mends the last quarter. */
        vec_store(y + 3 * p, (vi32)u8_drop_fourths((vu8)quantize_pixels(LANES, 3, plane, x + p, scale, range)));
    }
    for (size_t c = 0; c < channels; c += 4)
        for (size_t q = p, some = vec_left(c, channels, 4); q < count; q += LANES) {
            size_t n = vec_left(q, count, LANES);
            uint8_t bytes[LANES][4];
            vec_store(bytes, quantize_pixels(n, some, plane, x + c * plane + q, scale, range));
            for (size_t i = 0; i < n && some == 4; i++) memcpy(y + (q + i) * channels + c, bytes[i], 4);
            for (size_t j = 0; j < some && some < 4; j++)
                for (size_t i = 0; i < n; i++) y[(q + i) * channels + c + j] = bytes[i][j];
        }
}

/* Signed codes are flipped to unsigned ones, so one loop serves both. */
INLINE vf32 dequantize_lanes(size_t count, size_t size, const uint8_t *x, int32_t flip, float scale, int32_t zero) {
    vi32 codes;
    if (size == 1)
        codes = i32_load_u8(x, count);
    else
        codes = (vi32)i16_zip((vi16)vec_order_for_zip(vec_load_part(x, 2 * count), 1), (vi16){0}, 0);
    return f32_from_i32((codes ^ flip) - (zero + flip)) * scale;
}

static void dequantize(size_t count, exint_type type, const void *x, float scale, int32_t zero, float *y) {
    assert(type == EXINT_UINT8 || type == EXINT_INT8 || type == EXINT_UINT16 || type == EXINT_INT16);
    size_t size = type == EXINT_UINT8 || type == EXINT_INT8 ? 1 : 2, i = 0;
    int32_t flip = type == EXINT_INT8 || type == EXINT_INT16 ? 1 << (8 * size - 1) : 0;
    const uint8_t *bytes = x;
    for (; size == 1 && count - i >= LANES; i += LANES)
        f32_store(y + i, dequantize_lanes(LANES, 1, bytes + i, flip, scale, zero));
    for (; i < count; i += LANES) {
        size_t n = vec_left(i, count, LANES);
        f32_store_part(y + i, dequantize_lanes(n, size, bytes + i * size, flip, scale, zero), n);
    }
}

INLINE vi32 add_lanes(size_t count, const uint8_t *a, const uint8_t *b, const exint_add_params *p, code_range range) {
    return to_code(dequantize_lanes(count, 1, a, 0, p->a_ratio, p->a_zero) +
                       dequantize_lanes(count, 1, b, 0, p->b_ratio, p->b_zero),
                   range);
}

static void add(size_t count, const uint8_t *a, const uint8_t *b, const exint_add_params *params, uint8_t *y) {
    exint_add_params p = *params;
    code_range range = range_of(p.codes);
    size_t i = 0;
    for (; count - i >= VEC_BYTES; i += VEC_BYTES) {
        vi32 four[4];
        EXINT_UNROLLED (j, 4) four[j] = add_lanes(LANES, a + i + j * LANES, b + i + j * LANES, &p, range);
        store_four(y + i, four, false);
    }
    for (; i < count; i += LANES) {
        size_t n = vec_left(i, count, LANES);
        i32_store_low(y + i, add_lanes(n, a + i, b + i, &p, range), 1, n);
    }
}

static void look_up(size_t count, const uint8_t *x, const uint8_t *table, uint8_t *y) {
    const size_t step = (size_t)LOOK_UPS_TOGETHER * VEC_BYTES;
    size_t i = 0;
    ready_table ready;
    make_table_ready(table, &ready);
    for (; count - i >= step; i += step) {
        vu8 codes[LOOK_UPS_TOGETHER];
        EXINT_UNROLLED (j, LOOK_UPS_TOGETHER) codes[j] = (vu8)vec_load(x + i + j * VEC_BYTES);
        u8_look_up_together(&ready, codes);
        EXINT_UNROLLED (j, LOOK_UPS_TOGETHER) vec_store(y + i + j * VEC_BYTES, (vi32)codes[j]);
    }
    for (; i < count; i += VEC_BYTES) {
        size_t n = vec_left(i, count, VEC_BYTES);
        vec_store_part(y + i, (vi32)u8_look_up(table, (vu8)vec_load_part(x + i, n)), n);
    }
}

static void gather(size_t rows, size_t count, const uint8_t *x, size_t pitch, uint8_t mask, uint8_t *y) {
    vi32 masks = (vi32)u8_splat(mask);
    if (pitch == count) count *= rows, rows = 1;
    size_t r = 0;
    if (count < VEC_BYTES && pitch > count) /* a short row's vector passes into the next rows, which come later */
        for (; (rows - r) * count >= VEC_BYTES; r++, y += count) vec_store(y, vec_load(x + r * pitch) ^ masks);
    for (; r < rows; r++, y += count) {
        const uint8_t *row = x + r * pitch;
        size_t i = 0;
        for (; count - i >= VEC_BYTES; i += VEC_BYTES) vec_store(y + i, vec_load(row + i) ^ masks);
        if (i < count) vec_store_part(y + i, vec_load_part(row + i, count - i) ^ masks, count - i);
    }
}

const exint_codes_kernels EXINT_KERNELS(codes) = {.quantize = quantize,
                                                  .quantize_planes = quantize_planes,
                                                  .dequantize = dequantize,
                                                  .add = add,
                                                  .look_up = look_up,
                                                  .gather = gather};
