#include "kernels/row_quantizer.h"

#include "kernels/simd.h"

/* Eight codes to a lane. */
typedef uint64_t octets __attribute__((vector_size(VEC_BYTES)));

INLINE vf32 floats_at(const void *x, size_t index, size_t count) {
    return (vf32)vec_load_part((const char *)x + 4 * index, 4 * count);
}

INLINE float float_at(const void *x, size_t index) {
    float value;
    memcpy(&value, (const char *)x + 4 * index, sizeof value);
    return value;
}

INLINE float greatest_lane(vf32 v) {
    uint8_t blocks[VEC_BYTES / 16][16];
    vec_store(blocks, (vi32)v);
    EXINT_UNROLLED (b, VEC_BYTES / 16) v = f32_max(v, (vf32)u8_repeat_piece(blocks[b], VEC_BYTES / 16));
    EXINT_UNROLLED (level, 2) v = f32_max((vf32)i32_zip((vi32)v, (vi32)v, 0), (vf32)i32_zip((vi32)v, (vi32)v, 1));
    return v[0];
}

typedef struct {
    vf32 min, max;
    vi32 not_finite;
} survey;

INLINE void take_in(survey *s, vf32 x) {
    s->min = f32_min(s->min, x);
    s->max = f32_max(s->max, x);
    s->not_finite |= (vi32)(x * 0); /* a zero of either sign, or NaN */
}

static exint_extremes measure(size_t count, const void *x) {
    assert(count > 0);
    survey s = {.min = f32_splat(INFINITY), .max = f32_splat(-INFINITY)};
    if (count < LANES) {
        for (size_t i = 0; i < count; i++) take_in(&s, f32_splat(float_at(x, i)));
    } else {
        for (size_t i = 0; i < count - LANES; i += LANES) take_in(&s, floats_at(x, i, LANES));
        take_in(&s, floats_at(x, count - LANES, LANES));
    }
    s.max = f32_select((s.not_finite & INT32_MAX) != 0, f32_splat(INFINITY), s.max);
    return (exint_extremes){0 - greatest_lane(-s.min), 0 + greatest_lane(s.max)};
}

static void encode(size_t count, const void *x, exint_extremes extremes, float levels, uint8_t *codes) {
    if (exint_row_needs_double(extremes, levels)) {
        for (size_t i = 0; i < count; i++) codes[i] = exint_row_code(float_at(x, i), extremes, levels);
        return;
    }
    float min = extremes.min, range = exint_row_range(extremes);
    size_t i = 0;
    for (; count - i >= VEC_BYTES; i += VEC_BYTES) {
        vi32 four[4];
        EXINT_UNROLLED (j, 4) four[j] = i32_round((floats_at(x, i + j * LANES, LANES) - min) * levels / range);
        vec_store(codes + i, (vi32)u8_from_four(four, (vi16){0}));
    }
    for (; i < count; i += LANES) {
        size_t n = vec_left(i, count, LANES);
        vf32 scaled = (floats_at(x, i, n) - min) * levels / range; /* the lanes past n may not fit an integer */
        i32_store_low(codes + i, i32_clamp_and_round(scaled, f32_splat(0), f32_splat(levels), EXINT_TO_EVEN), 1, n);
    }
}

INLINE void decode_lanes(size_t count, const uint8_t *codes, float min, float range, float levels, char *y) {
    vf32 values = f32_from_i32(i32_load_u8(codes, count)) * range / levels + min;
    vec_store_part(y, (vi32)f32_min(values, f32_splat(FLT_MAX)), 4 * count);
}

static void decode(size_t count, const uint8_t *codes, exint_extremes extremes, float levels, void *y) {
    char *to = y;
    if (exint_row_needs_double(extremes, levels)) {
        for (size_t i = 0; i < count; i++) memcpy(to + 4 * i, &(float){exint_row_value(codes[i], extremes, levels)}, 4);
        return;
    }
    float range = exint_row_range(extremes);
    size_t i = 0;
    for (; count - i >= LANES; i += LANES) decode_lanes(LANES, codes + i, extremes.min, range, levels, to + 4 * i);
    if (i < count) decode_lanes(count - i, codes + i, extremes.min, range, levels, to + 4 * i);
}

/* Packing closes the gap in each pair of codes, then in each pair of pairs, then between the two fours of a lane.
 * These are the bits of the lower half of each pair at that level. */
INLINE uint64_t lower_fields(size_t level, unsigned bits) {
    static const uint64_t starts[] = {0x0001000100010001, 0x0000000100000001, 1};
    return starts[level] * ((UINT64_C(1) << (bits << level)) - 1);
}

static void pack(size_t count, const uint8_t *codes, unsigned bits, uint8_t *packed) {
    assert(count % EXINT_WIDEST == 0 && bits > 0 && bits < 8);
    for (size_t i = 0; i < count; i += VEC_BYTES) {
        octets v = (octets)vec_load(codes + i);
        EXINT_UNROLLED (level, 3) {
            uint64_t lower = lower_fields(level, bits);
            v = (v & lower) | (v & ~lower) >> ((8 - bits) << level);
        }
        EXINT_UNROLLED (lane, VEC_BYTES / 8) memcpy(packed + (i / 8 + lane) * bits, &(uint64_t){v[lane]}, 8);
    }
}

static void unpack(size_t count, const uint8_t *packed, unsigned bits, uint8_t *codes) {
    assert(count % EXINT_WIDEST == 0 && bits > 0 && bits < 8);
    for (size_t i = 0; i < count; i += 8) memcpy(codes + i, packed + i / 8 * bits, 8);
    for (size_t i = 0; i < count; i += VEC_BYTES) {
        octets v = (octets)vec_load(codes + i);
        EXINT_UNROLLED (back, 3) {
            size_t level = 2 - back;
            uint64_t lower = lower_fields(level, bits);
            v = (v & lower) | (v << ((8 - bits) << level) & lower << (8 << level));
        }
        vec_store(codes + i, (vi32)v);
    }
}

const exint_row_quantizer_kernels EXINT_KERNELS(row_quantizer) = {
    .measure = measure, .encode = encode, .decode = decode, .pack = pack, .unpack = unpack};
