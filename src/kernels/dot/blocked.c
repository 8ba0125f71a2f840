#include "kernels/blocked.h"

#include "kernels/lanes_simd.h"

enum { NV = VEC_REGISTERS == 32 ? 4 : 2, WIDTH = NV * LANES, LINE = NV * VEC_BYTES, MR = 4 };

/* To save code, only some builds have special code for 4 bits, and tiles of several rows for other widths. */
#if defined(EXINT_FOR_portable)
enum { FAVOURS_NIBBLES = false, TILES_ALL = false };
#elif defined(VEC_HAS_DOT4)
enum { FAVOURS_NIBBLES = true, TILES_ALL = true };
#else
enum { FAVOURS_NIBBLES = true, TILES_ALL = false };
#endif

INLINE const uint8_t *block_at(const exint_panel_form *f, const void *panel, size_t block) {
    return (const uint8_t *)panel + f->blocks_at + block * (1 + f->block * f->bits / 32) * LINE;
}

INLINE vf32 zeros_of(const exint_panel_form *f, const void *panel, size_t block, size_t j) {
    size_t at = block * WIDTH + j * LANES;
    if (f->zero_size == 0) return f32_splat(f->zero);
    return f->zero_size == 1 ? f32_from_i32(i32_load_u8((const uint8_t *)panel + at, LANES))
                             : f32_load((const float *)panel + at);
}

/* With one row the weights are read once, from afar, and that is all the time there is to save. */
INLINE void fetch_ahead(const uint8_t *line) {
    enum { DISTANCE = 4096, CACHE_LINE = 64 };
    EXINT_UNROLLED (i, (LINE + CACHE_LINE - 1) / CACHE_LINE) // NOLINTNEXTLINE(performance-no-int-to-ptr): past the end
        __builtin_prefetch((const void *)((uintptr_t)line + DISTANCE + i * CACHE_LINE));
}

/* Stores the weights in `to`, or with an x, the sums of their products by it. */
INLINE void dequantize(bool multiplies, const exint_panel_form *form, const void *panel, const float *x, float *to) {
    const exint_panel_form f = *form;
    vf32 sums[NV] = {0}, scales[NV] = {0}, zeros[NV] = {0};
    vu32 words[NV] = {0}, mask = (vu32)i32_splat((1 << f.bits) - 1), shift = (vu32)i32_splat((int32_t)f.bits);
    for (size_t block = 0, k = 0; block < f.blocks; block++) {
        const uint8_t *line = block_at(&f, panel, block);
        for (size_t first = k, end = k + vec_left(k, f.depth, f.block); k < end; k++) {
            if (k == first || (!multiplies && f.groups)) {
                size_t group = !multiplies && f.groups ? (size_t)f.groups[k] : block;
                EXINT_UNROLLED (j, NV) scales[j] = (vf32)vec_load(block_at(&f, panel, group) + j * VEC_BYTES);
                EXINT_UNROLLED (j, NV) zeros[j] = zeros_of(&f, panel, group, j);
            }
            if (k * f.bits % 32 == 0) {
                fetch_ahead(line += LINE);
                EXINT_UNROLLED (j, NV) words[j] = (vu32)vec_load(line + j * VEC_BYTES);
            }
            EXINT_UNROLLED (j, NV) {
                vf32 w = (f32_from_i32((vi32)(words[j] & mask)) - zeros[j]) * scales[j];
                words[j] >>= shift;
                if (multiplies)
                    sums[j] = f32_fma(f32_splat(x[k]), w, sums[j]);
                else
                    f32_store(to + k * WIDTH + j * LANES, w);
            }
        }
    }
    if (multiplies)
        EXINT_UNROLLED (j, NV) f32_store(to + j * LANES, sums[j]);
}

static void expand(const exint_panel_form *form, const void *panel, float *w) {
    dequantize(false, form, panel, NULL, w);
}

static void multiply_floats(const exint_panel_form *form, const void *panel, const float *x, float *y) {
    assert(!form->groups);
    dequantize(true, form, panel, x, y);
}

/* A byte of weights holds neighbours along k, and a dot product takes one from each of four bytes. */
INLINE void order_for_bits(uint8_t *codes, unsigned bits) {
    typedef uint8_t sixteen __attribute__((vector_size(16)));
    sixteen v;
    memcpy(&v, codes, sizeof v);
    if (bits == 4) v = __builtin_shufflevector(v, v, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
    if (bits == 2) v = __builtin_shufflevector(v, v, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    memcpy(codes, &v, sizeof v);
}

static void quantize(const exint_panel_form *form, const float *x, uint8_t *row) {
    const exint_panel_form f = *form;
    for (size_t k = 0; k < f.depth; k += f.block, x += f.block, row += f.block + sizeof(exint_block_terms)) {
        size_t count = vec_left(k, f.depth, f.block);
        vf32 most = {0}, sum = {0};
        for (size_t i = 0; i < count; i += LANES) {
            vf32 size = (vf32)((vi32)f32_load_part(x + i, vec_left(i, count, LANES)) & INT32_MAX);
            most = f32_max(f32_min(size, f32_splat(INFINITY)), most); /* a NaN counts as infinite */
        }
        vf32 scale = f32_max_of_lanes(most) / INT8_MAX;
        if (count < f.block) memset(row, 0, f.block);
        for (size_t i = 0; i < count; i += LANES) {
            size_t n = vec_left(i, count, LANES);
            vf32 scaled = f32_load_part(x + i, n) / scale;
            scaled = (vf32)((vi32)scaled & (scaled <= INFINITY)); /* 0 for NaN: the scale tells the rest */
            vi32 codes = i32_clamp_and_round(scaled, f32_splat(-INT8_MAX), f32_splat(INT8_MAX), EXINT_TO_EVEN);
            sum += f32_from_i32(codes); /* exact */
            i32_store_low(row + i, codes, 1, n);
        }
        for (size_t i = 0; i < f.block; i += 16) order_for_bits(row + i, f.bits);
        memcpy(row + f.block, &(exint_block_terms){.scale = scale[0], .sum = f32_sum_of_lanes(sum)[0]},
               sizeof(exint_block_terms));
    }
}

/* sum + the products of the four unsigned codes in each lane by the four int8 of x. Small codes are below 16. */
INLINE vi32 dot_codes(bool are_small, vi32 sum, vi32 codes, vi32 x) {
#if defined(VEC_HAS_DOT4)
    return (void)are_small, dot4(sum, codes, x);
#else
#if defined(VEC_HAS_SIGNED_DOT4)
    if (are_small) return signed_dot4(sum, codes, x);
#elif defined(EXINT_KERNELS_X86_SIMD_H)
    if (are_small) return dot2(sum, (vi32)X86(maddubs_epi16)((native)codes, (native)x), (vi32)i16_splat(1));
#endif
    (void)are_small;
    sum = dot2(sum, codes & 0x00FF00FF, (vi32)((vi16)((vu16)x << 8) >> 8));
    return dot2(sum, (vi32)((vu16)codes >> 8), (vi32)((vi16)x >> 8));
#endif
}

/* `mr` is a constant, and so is `are_nibbles`, which selects the quicker code for 4 bits. */
INLINE void multiply_tile(size_t mr, bool are_nibbles, const exint_panel_form *form, const void *panel,
                          const uint8_t *x, float *y) {
    const exint_panel_form f = *form;
    size_t pitch = exint_quantized_row_bytes(&f), bits = are_nibbles ? 4 : f.bits;
    vi32 mask = (vi32)u8_splat((uint8_t)((1 << bits) - 1));
    vu32 shift = (vu32)i32_splat((int32_t)bits);
    const uint8_t *line = block_at(&f, panel, 0);
    EXINT_UNROLLED (i, mr * NV) f32_store(y + i * LANES, f32_splat(0));
    for (size_t block = 0; block < f.blocks; block++, x += sizeof(exint_block_terms), line += LINE) {
        const uint8_t *scales = line;
        vi32 dots[MR * NV];
        EXINT_UNROLLED (i, mr * NV) dots[i] = (vi32){0};
        if (mr == 1) fetch_ahead(line);
        for (const uint8_t *end = x + f.block; x != end;) {
            line += LINE;
            if (mr == 1) fetch_ahead(line);
            vu32 words[NV];
            EXINT_UNROLLED (j, NV) words[j] = (vu32)vec_load(line + j * VEC_BYTES);
            for (size_t done = 0; done < 8; done += bits, x += 4) {
                vi32 codes[NV];
                EXINT_UNROLLED (j, NV) codes[j] = (vi32)words[j] & mask, words[j] >>= shift;
                EXINT_UNROLLED (i, mr * NV)
                    dots[i] = dot_codes(are_nibbles, dots[i], codes[i % NV], vec_splat_word(x + i / NV * pitch));
            }
        }
        vf32 zeros[NV];
        EXINT_UNROLLED (j, NV) zeros[j] = zeros_of(&f, panel, block, j);
        EXINT_UNROLLED (i, mr * NV) {
            const uint8_t *terms = x + i / NV * pitch;
            vf32 scale = (vf32)vec_splat_word(terms + offsetof(exint_block_terms, scale));
            vf32 sum = (vf32)vec_splat_word(terms + offsetof(exint_block_terms, sum));
            vf32 dot = f32_fma(-zeros[i % NV], sum, f32_from_i32(dots[i]));
            scale *= (vf32)vec_load(scales + i % NV * VEC_BYTES);
            f32_store(y + i * LANES, f32_fma(dot, scale, f32_load(y + i * LANES)));
        }
    }
}

static void multiply_bytes(const exint_panel_form *form, const void *panel, size_t rows, const uint8_t *x, float *y) {
    assert(form->block % 16 == 0 && form->block <= EXINT_LONGEST_BYTE_BLOCK && !form->groups);
    size_t pitch = exint_quantized_row_bytes(form);
    bool are_nibbles = FAVOURS_NIBBLES && form->bits == 4;
    for (size_t row = 0, count; row < rows; row += count) {
        count = (TILES_ALL || are_nibbles) && rows - row >= MR ? MR : 1;
        if (count == MR)
            multiply_tile(MR, !TILES_ALL, form, panel, x + row * pitch, y + row * WIDTH);
        else if (are_nibbles)
            multiply_tile(1, true, form, panel, x + row * pitch, y + row * WIDTH);
        else
            multiply_tile(1, false, form, panel, x + row * pitch, y + row * WIDTH);
    }
}

const exint_blocked_kernels EXINT_KERNELS(blocked) = {.width = WIDTH,
                                                      .expand = expand,
                                                      .multiply_floats = multiply_floats,
                                                      .quantize = quantize,
                                                      .multiply_bytes = multiply_bytes};
