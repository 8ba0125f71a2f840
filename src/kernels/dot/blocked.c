#include "kernels/blocked.h"

#include "kernels/lanes_simd.h"

enum { NV = VEC_REGISTERS == 32 ? 4 : 2, WIDTH = NV * LANES, LINE = NV * VEC_BYTES, MR = 4 };
enum { CACHE_LINE = 64, FAR_AHEAD = 2048, FLOAT_STREAMS = 2, BYTE_STREAMS = 4 };
enum { SPREAD_ROWS = 4 * MR }; /* from which it pays to give each nibble a byte first */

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

INLINE void fetch(const uint8_t *from, size_t offset) { // NOLINTNEXTLINE(performance-no-int-to-ptr): past the end
    __builtin_prefetch((const void *)((uintptr_t)from + offset));
}

INLINE void fetch_line(const uint8_t *line, size_t distance) {
    EXINT_UNROLLED (i, (LINE + CACHE_LINE - 1) / CACHE_LINE) fetch(line, distance + i * CACHE_LINE);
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
                fetch_line(line += LINE, FAR_AHEAD);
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

static bool has_plain_nibbles(const exint_panel_form *f) {
    return FAVOURS_NIBBLES && f->bits == 4 && f->zero_size != sizeof(float) && f->depth % 4 == 0 && !f->groups;
}

/* The same for plain nibbles, and for `count` panels that are `apart` panels apart. It converts nothing: under the
 * exponent of 2^(23 - 4 i), the nibble at bit 4 i counts in ones, and one mask both keeps it and sets that exponent. */
INLINE void dequantize_nibbles(bool multiplies, size_t count, const exint_panel_form *form, const uint8_t *panel,
                               size_t apart, const float *x, float *to) {
    const exint_panel_form f = *form;
    enum { MOST = FLOAT_STREAMS * NV };
    vf32 sums[MOST] = {0}, scales[MOST], zeros[MOST][4];
    for (size_t block = 0, k = 0; block < f.blocks; block++) {
        const uint8_t *line = block_at(&f, panel, block);
        EXINT_UNROLLED (v, count * NV) {
            size_t offset = v / NV * apart * f.panel_bytes;
            scales[v] = (vf32)vec_load(line + offset + v % NV * VEC_BYTES);
            vf32 zero = zeros_of(&f, panel + offset, block, v % NV);
            EXINT_UNROLLED (i, 4) zeros[v][i] = zero + (float)(1 << (23 - 4 * i));
        }
        for (size_t end = k + vec_left(k, f.depth, f.block); k < end;) {
            line += LINE;
            EXINT_UNROLLED (s, count) fetch_line(line, s * apart * f.panel_bytes + FAR_AHEAD / count);
            EXINT_UNROLLED (half, 2) {
                if (half && k == end) break;
                vu32 words[MOST];
                EXINT_UNROLLED (v, count * NV)
                    words[v] = (vu32)vec_load(line + v / NV * apart * f.panel_bytes + v % NV * VEC_BYTES) >> 16 * half |
                               0xFFFF0000;
                EXINT_UNROLLED (i, 4) {
                    uint32_t mask = (uint32_t)((127 + 23 - 4 * i) << 23 | (size_t)15 << 4 * i);
                    EXINT_UNROLLED (v, count * NV) {
                        vf32 w = ((vf32)(words[v] & mask) - zeros[v][i]) * scales[v];
                        if (multiplies)
                            sums[v] = f32_fma(f32_splat(x[k]), w, sums[v]);
                        else
                            f32_store(to + k * WIDTH + v * LANES, w);
                    }
                    k++;
                }
            }
        }
    }
    if (multiplies)
        EXINT_UNROLLED (v, count * NV) f32_store(to + v / NV * apart * WIDTH + v % NV * LANES, sums[v]);
}

static void expand(const exint_panel_form *form, const void *panel, float *w) {
    if (has_plain_nibbles(form))
        dequantize_nibbles(false, 1, form, panel, 0, NULL, w);
    else
        dequantize(false, form, panel, NULL, w);
}

static void multiply_float_row(const exint_panel_form *form, const void *panels, size_t columns, const void *x,
                               float *y) {
    assert(!form->groups);
    size_t apart = has_plain_nibbles(form) ? columns / WIDTH / FLOAT_STREAMS : 0;
    for (size_t i = 0; i < apart; i++)
        dequantize_nibbles(true, FLOAT_STREAMS, form, (const uint8_t *)panels + i * form->panel_bytes, apart, x,
                           y + i * WIDTH);
    for (size_t i = apart * FLOAT_STREAMS; i * WIDTH < columns; i++) {
        float sums[WIDTH];
        dequantize(true, form, (const uint8_t *)panels + i * form->panel_bytes, x, sums);
        memcpy(y + i * WIDTH, sums, vec_left(i * WIDTH, columns, WIDTH) * sizeof *y);
    }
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

INLINE void find_scale(size_t count, size_t block, const float *x, uint8_t *codes) {
    vf32 most = {0};
    for (size_t i = 0; i < count; i += LANES) {
        vf32 size = (vf32)((vi32)f32_load_part(x + i, vec_left(i, count, LANES)) & INT32_MAX);
        most = f32_max(f32_min(size, f32_splat(INFINITY)), most); /* a NaN counts as infinite */
    }
    float scale = f32_max_of_lanes(most)[0] / INT8_MAX;
    memcpy(codes + block + offsetof(exint_block_terms, scale), &scale, sizeof scale);
}

INLINE vi32 codes_of(const float *x, size_t count, vf32 scale) {
    vf32 scaled = f32_load_part(x, count) / scale;
    scaled = (vf32)((vi32)scaled & (scaled <= INFINITY)); /* 0 for NaN: the scale tells the rest */
    return i32_clamp_and_round(scaled, f32_splat(-INT8_MAX), f32_splat(INT8_MAX), EXINT_TO_EVEN);
}

INLINE void find_codes(size_t count, size_t block, const float *x, uint8_t *codes) {
    vf32 scale = (vf32)vec_splat_word(codes + block + offsetof(exint_block_terms, scale));
    vi32 sums = {0}, four[4];
    if (count < block) memset(codes, 0, block);
    size_t i = 0;
    for (; count - i >= VEC_BYTES; i += VEC_BYTES) {
        EXINT_UNROLLED (j, 4) sums += four[j] = codes_of(x + i + j * LANES, LANES, scale);
        vec_store(codes + i, (vi32)(u8_from_four(four, i16_splat(128)) ^ 128));
    }
    for (; i < count; i += LANES) {
        sums += *four = codes_of(x + i, vec_left(i, count, LANES), scale);
        i32_store_low(codes + i, *four, 1, vec_left(i, count, LANES));
    }
    float sum = f32_sum_of_lanes(f32_from_i32(sums))[0]; /* exact */
    memcpy(codes + block + offsetof(exint_block_terms, sum), &sum, sizeof sum);
}

/* The usual block. Its sums of products by nibbles fit int16, in two lanes: 16 * 15 * 127 < 2^15. */
enum { RUN = 32 };

/* Each stage of a block waits for the one before, so all blocks go through a stage together. */
INLINE void quantize_blocks(size_t blocks, size_t count, size_t block, unsigned bits, const float *x, uint8_t *row) {
    size_t pitch = block + sizeof(exint_block_terms);
    for (size_t b = 0; b < blocks; b++) find_scale(count, block, x + b * block, row + b * pitch);
    for (size_t b = 0; b < blocks; b++) find_codes(count, block, x + b * block, row + b * pitch);
    for (size_t b = 0; b < blocks; b++)
        for (size_t i = 0; i < block; i += 16) order_for_bits(row + b * pitch + i, bits);
}

static void quantize_any(const exint_panel_form *f, size_t blocks, size_t count, const float *x, uint8_t *row) {
    quantize_blocks(blocks, count, f->block, f->bits, x, row);
}

static void quantize(const exint_panel_form *form, const float *x, uint8_t *row) {
    size_t block = form->block, whole = form->depth / block;
    if (FAVOURS_NIBBLES && block == RUN && form->bits == 4)
        quantize_blocks(whole, RUN, RUN, 4, x, row);
    else
        quantize_any(form, whole, block, x, row);
    if (whole < form->blocks)
        quantize_any(form, 1, form->depth % block, x + whole * block,
                     row + whole * (block + sizeof(exint_block_terms)));
}

/* sum + the products of the four unsigned codes in each lane by the four int8 of x. */
INLINE vi32 dot_bytes(vi32 sum, vi32 codes, vi32 x) {
#if defined(VEC_HAS_DOT4)
    return dot4(sum, codes, x);
#else
    sum = dot2(sum, codes & 0x00FF00FF, (vi32)((vi16)((vu16)x << 8) >> 8));
    return dot2(sum, (vi32)((vu16)codes >> 8), (vi32)((vi16)x >> 8));
#endif
}

/* The same for codes below 16, into partial sums that hold up to a run. `whole_sums` makes int32 of those. */
#if defined(EXINT_KERNELS_X86_SIMD_H) && !defined(VEC_HAS_DOT4)
INLINE vi32 dot_nibbles(bool is_first, vi32 sums, vi32 codes, vi32 x) {
    vi32 products = (vi32)X86(maddubs_epi16)((native)codes, (native)x);
    if (is_first) return products;
    __asm__("vpaddw %1, %0, %0" : "+v"(sums) : "v"(products)); /* or GCC reorders the sums, and spills them */
    return sums;
}
INLINE vi32 whole_sums(vi32 sums) { return (vi32)X86(madd_epi16)((native)sums, (native)i16_splat(1)); }
#else
INLINE vi32 dot_nibbles(bool is_first, vi32 sums, vi32 codes, vi32 x) {
#if defined(VEC_HAS_SIGNED_DOT4)
    return signed_dot4(is_first ? (vi32){0} : sums, codes, x);
#else
    return dot_bytes(is_first ? (vi32){0} : sums, codes, x);
#endif
}
INLINE vi32 whole_sums(vi32 sums) { return sums; }
#endif

/* GCC would load a vector again for each use, and loads are as scarce here as arithmetic. */
INLINE vi32 held(vi32 v) {
#if defined(EXINT_KERNELS_X86_SIMD_H)
    __asm__("" : "+v"(v));
#endif
    return v;
}

/* How the codes are found. It is a constant, which selects the code. Spread nibbles have a byte each. A run of halved
 * bytes is two runs of those: the bytes' low halves, and then their high ones. */
typedef enum { ANY_CODES, NIBBLES, SPREAD_NIBBLES, HALVED_BYTES } coding;

/* Halving pays where one instruction multiplies nibbles, and none bytes. */
#if defined(EXINT_FOR_avx2) || defined(VEC_HAS_SIGNED_DOT4)
enum { HALVES_BYTES = true };
#else
enum { HALVES_BYTES = false };
#endif

static bool has_runs_of_nibbles(const exint_panel_form *f) {
    return FAVOURS_NIBBLES && f->bits == 4 && f->block % RUN == 0;
}

/* These two give the sums of `mr` rows, which is a constant, and return the line after the last that they read. */
INLINE const uint8_t *dot_any(size_t mr, const exint_panel_form *f, const uint8_t *line, const uint8_t *x, vi32 *dots) {
    size_t pitch = exint_quantized_row_bytes(f);
    vi32 mask = (vi32)u8_splat((uint8_t)((1 << f->bits) - 1));
    vu32 shift = (vu32)i32_splat((int32_t)f->bits);
    EXINT_UNROLLED (i, mr * NV) dots[i] = (vi32){0};
    for (const uint8_t *end = x + f->block; x != end; line += LINE) {
        vu32 words[NV];
        EXINT_UNROLLED (j, NV) words[j] = (vu32)vec_load(line + j * VEC_BYTES);
        for (size_t done = 0; done < 8; done += f->bits, x += 4) {
            vi32 codes[NV];
            EXINT_UNROLLED (j, NV) codes[j] = (vi32)words[j] & mask, words[j] >>= shift;
            EXINT_UNROLLED (i, mr * NV) dots[i] = dot_bytes(dots[i], codes[i % NV], vec_splat_word(x + i / NV * pitch));
        }
    }
    return line;
}

INLINE vi32 nibbles_at(const uint8_t *line, size_t quad, size_t j) {
    return (vi32)((vu32)vec_load(line + quad / 2 * LINE + j * VEC_BYTES) >> quad % 2 * 4) & 0x0F0F0F0F;
}

INLINE const uint8_t *dot_run(size_t mr, coding how, const exint_panel_form *f, const uint8_t *line, const uint8_t *x,
                              vi32 *dots) {
    size_t pitch = exint_quantized_row_bytes(f);
    EXINT_UNROLLED (i, mr * NV) dots[i] = (vi32){0};
    EXINT_UNROLLED (quad, RUN / 4) {
        vi32 codes[NV];
        EXINT_UNROLLED (j, NV)
            codes[j] = how == NIBBLES ? nibbles_at(line, quad, j) : held(vec_load(line + quad * LINE + j * VEC_BYTES));
        EXINT_UNROLLED (i, mr * NV)
            dots[i] = dot_nibbles(quad == 0, dots[i], codes[i % NV], vec_splat_word(x + i / NV * pitch + 4 * quad));
    }
    EXINT_UNROLLED (i, mr * NV) dots[i] = whole_sums(dots[i]);
    return line + (size_t)(how == NIBBLES ? RUN / 8 : RUN / 4) * LINE;
}

/* Adds one block, which starts at `line` and at x, to dense rows of sums. Returns the start of the next. */
INLINE const uint8_t *add_block(size_t mr, coding how, const exint_panel_form *f, const vf32 *zeros,
                                const uint8_t *line, const uint8_t *x, float *sums) {
    const uint8_t *scales = line;
    vi32 dots[MR * NV], more[MR * NV];
    line = how == ANY_CODES ? dot_any(mr, f, line + LINE, x, dots) : dot_run(mr, how, f, line + LINE, x, dots);
    const size_t parts = how == HALVED_BYTES ? 2 : 1;
    for (size_t run = 1; how != ANY_CODES && run < f->block / RUN * parts; run++) {
        line = dot_run(mr, how, f, line, x + run / parts * RUN, more);
        EXINT_UNROLLED (i, mr * NV) dots[i] += (vi32)((vu32)more[i] << (uint32_t)(run % parts * 4));
    }
    vf32 column_scales[NV];
    EXINT_UNROLLED (j, NV) column_scales[j] = (vf32)held(vec_load(scales + j * VEC_BYTES));
    EXINT_UNROLLED (i, mr * NV) {
        const uint8_t *terms = x + f->block + i / NV * exint_quantized_row_bytes(f);
        vf32 scale = (vf32)vec_splat_word(terms + offsetof(exint_block_terms, scale));
        vf32 sum = (vf32)vec_splat_word(terms + offsetof(exint_block_terms, sum));
        vf32 dot = f32_fma(-zeros[i % NV], sum, f32_from_i32(dots[i]));
        scale *= column_scales[i % NV];
        f32_store(sums + i * LANES, f32_fma(dot, scale, f32_load(sums + i * LANES)));
    }
    return line;
}

INLINE void store_row(const float *sums, const float *bias, size_t columns, float *y) {
    for (size_t c = 0; c < columns; c += LANES) {
        size_t n = vec_left(c, columns, LANES);
        f32_store_part(y + c, bias ? f32_load(sums + c) + f32_load_part(bias + c, n) : f32_load(sums + c), n);
    }
}

/* A panel's turn through some rows. */
typedef struct {
    exint_panel_form form;
    const uint8_t *panel, *blocks;
    size_t fetched, to_fetch; /* bytes of the next panel: so far, and with each block of each tile */
} turn;

INLINE void multiply_tile(size_t mr, coding how, size_t block_size, turn *t, const uint8_t *x, float *sums) {
    exint_panel_form f = t->form;
    f.block = block_size;
    const uint8_t *line = t->blocks;
    size_t fetched = t->fetched;
    EXINT_UNROLLED (i, mr * NV) f32_store(sums + i * LANES, f32_splat(0));
    for (size_t block = 0; block < f.blocks; block++, x += f.block + sizeof(exint_block_terms)) {
        for (size_t end = vec_left(0, f.panel_bytes, fetched + t->to_fetch); fetched < end; fetched += CACHE_LINE)
            fetch(t->panel, f.panel_bytes + fetched);
        vf32 zeros[NV];
        EXINT_UNROLLED (j, NV) zeros[j] = zeros_of(&f, t->panel, block, j);
        line = add_block(mr, how, &f, zeros, line, x, sums);
    }
    t->fetched = fetched;
}

static void spread_nibbles(const exint_panel_form *form, const uint8_t *line, uint8_t *to) {
    const exint_panel_form f = *form;
    for (size_t block = 0; block < f.blocks; block++) {
        memcpy(to, line, LINE);
        line += LINE, to += LINE;
        for (size_t k = 0; k < f.block; k += 8, line += LINE, to += (size_t)2 * LINE)
            EXINT_UNROLLED (i, 2 * NV) vec_store(to + i * VEC_BYTES, nibbles_at(line, i / NV, i % NV));
    }
}

static void halve_bytes(const exint_panel_form *form, const uint8_t *line, uint8_t *to) {
    enum { RUN_BYTES = RUN / 4 * LINE };
    const exint_panel_form f = *form;
    for (size_t block = 0; block < f.blocks; block++) {
        memcpy(to, line, LINE);
        line += LINE, to += LINE;
        for (size_t k = 0; k < f.block; k += RUN, line += RUN_BYTES, to += (size_t)2 * RUN_BYTES)
            for (size_t at = 0; at < RUN_BYTES; at += VEC_BYTES)
                EXINT_UNROLLED (half, 2) vec_store(to + half * RUN_BYTES + at, nibbles_at(line + at, half, 0));
    }
}

static void multiply_bytes(const exint_panel_form *form, const void *panel, const uint8_t *x,
                           const exint_panel_output *out, void *scratch) {
    assert(form->block % 16 == 0 && form->block <= EXINT_LONGEST_BYTE_BLOCK && !form->groups);
    const exint_panel_output o = *out;
    size_t pitch = exint_quantized_row_bytes(form), block = form->block, tiles = (o.rows + MR - 1) / MR;
    bool are_nibbles = has_runs_of_nibbles(form), spreads = are_nibbles && block == RUN && o.rows >= SPREAD_ROWS;
    if (spreads) spread_nibbles(form, block_at(form, panel, 0), scratch);
    bool halves = HALVES_BYTES && form->bits == 8 && block % RUN == 0 && o.rows >= MR;
    if (halves) halve_bytes(form, block_at(form, panel, 0), scratch);
    turn t = {.form = *form, .panel = panel, .to_fetch = form->panel_bytes / form->blocks / tiles + 1};
    for (size_t row = 0, count; row < o.rows; row += count, x += count * pitch) {
        _Alignas(VEC_BYTES) float sums[MR * WIDTH];
        count = (TILES_ALL || are_nibbles || halves) && o.rows - row >= MR ? MR : 1;
        t.blocks = (spreads || halves) && count == MR ? scratch : block_at(form, panel, 0);
        if (count == MR && spreads)
            multiply_tile(MR, SPREAD_NIBBLES, RUN, &t, x, sums);
        else if (count == MR && halves)
            multiply_tile(MR, HALVED_BYTES, block, &t, x, sums);
        else if (count == MR && are_nibbles && block == RUN)
            multiply_tile(MR, NIBBLES, RUN, &t, x, sums);
        else if (count == MR && !TILES_ALL)
            multiply_tile(MR, NIBBLES, block, &t, x, sums);
        else if (count == MR)
            multiply_tile(MR, ANY_CODES, block, &t, x, sums);
        else if (are_nibbles)
            multiply_tile(1, NIBBLES, block, &t, x, sums);
        else
            multiply_tile(1, ANY_CODES, block, &t, x, sums);
        for (size_t r = 0; r < count; r++) store_row(sums + r * WIDTH, o.bias, o.columns, o.y + (row + r) * o.pitch);
    }
}

/* One row by panels `first`, `first + apart` and so on. */
INLINE void multiply_streams(coding how, size_t block_size, const exint_panel_form *form, const uint8_t *panels,
                             size_t first, size_t apart, size_t columns, const uint8_t *x, float *y) {
    exint_panel_form f = *form;
    f.block = block_size;
    if (how == NIBBLES) f.bits = 4;
    _Alignas(VEC_BYTES) float sums[BYTE_STREAMS][WIDTH] = {0};
    for (size_t block = 0; block < f.blocks; block++, x += f.block + sizeof(exint_block_terms))
        for (size_t s = 0, i = first; i * WIDTH < columns; s++, i += apart) {
            const uint8_t *panel = panels + i * f.panel_bytes, *line = block_at(&f, panel, block);
            for (size_t at = 0; at <= f.block * f.bits / 32; at++)
                fetch_line(line, at * LINE + FAR_AHEAD / BYTE_STREAMS);
            vf32 zeros[NV];
            EXINT_UNROLLED (j, NV) zeros[j] = zeros_of(&f, panel, block, j);
            add_block(1, how, &f, zeros, line, x, sums[s]);
        }
    for (size_t s = 0, i = first; i * WIDTH < columns; s++, i += apart)
        store_row(sums[s], NULL, vec_left(i * WIDTH, columns, WIDTH), y + i * WIDTH);
}

static void multiply_byte_row(const exint_panel_form *form, const void *panels, size_t columns, const void *x,
                              float *y) {
    assert(form->block % 16 == 0 && form->block <= EXINT_LONGEST_BYTE_BLOCK && !form->groups && columns > 0);
    size_t apart = (columns - 1) / WIDTH / BYTE_STREAMS + 1;
    for (size_t first = 0; first < apart; first++)
        if (!has_runs_of_nibbles(form))
            multiply_streams(ANY_CODES, form->block, form, panels, first, apart, columns, x, y);
        else if (form->block == RUN)
            multiply_streams(NIBBLES, RUN, form, panels, first, apart, columns, x, y);
        else
            multiply_streams(NIBBLES, form->block, form, panels, first, apart, columns, x, y);
}

const exint_blocked_kernels EXINT_KERNELS(blocked) = {.width = WIDTH,
                                                      .expand = expand,
                                                      .multiply_float_row = multiply_float_row,
                                                      .quantize = quantize,
                                                      .multiply_bytes = multiply_bytes,
                                                      .multiply_byte_row = multiply_byte_row};
