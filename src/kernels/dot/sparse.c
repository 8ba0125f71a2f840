/* The kernels of sparse.h. Instructions that multiply bytes want the weights of two or four codes side by side, so the
 * lines of neighbours in a run are zipped in registers. That costs more than the multiplication, but after a ReLU
 * single codes are zero far more often than whole pairs or quads are. */
#include "kernels/fused_epilogue_simd.h"
#include "kernels/sparse_lists.h"

/* A line has that many vectors of bytes, and each of those gives four vectors of sums. */
enum { LINE_VECTORS = COLUMNS / VEC_BYTES, SUM_VECTORS = 4 * LINE_VECTORS };

/* dotprod cannot mix signs, so its slabs hold each weight plus 128. */
#if defined(VEC_HAS_SIGNED_DOT4)
enum { WEIGHT_BIAS = 128 };
INLINE vi32 dot4(vi32 sum, vi32 a, vi32 b) { return (vi32)vdotq_u32((uint32x4_t)sum, (uint8x16_t)a, (uint8x16_t)b); }
#else
enum { WEIGHT_BIAS = 0 };
#endif

/* Keeps a value in a register, or the compiler reorders a whole run's products and spills them. */
#if defined(EXINT_FOR_portable) || defined(__aarch64__)
#define KEEP(vector) (void)(vector)
#else
#define KEEP(vector) __asm__ volatile("" : "+v"(vector))
#endif

/* Where the weights of a slab's column start, and the bytes from one depth to the next. */
typedef struct {
    const char *next;
    size_t width;
} panel_cursor;

INLINE panel_cursor cursor_at(const exint_slab_source *s, size_t column, size_t kr_bytes) {
    if (column >= s->columns) column = 0;
    size_t panel = column / s->nr, columns = vec_left(panel * s->nr, s->columns, s->nr);
    size_t width = (columns + LANES - 1) / LANES * LANES;
    return (panel_cursor){
        .next = s->panel + panel * s->panel_bytes + s->first_depth * width + column % s->nr * kr_bytes, .width = width};
}

#if defined(EXINT_FOR_neon)
/* Its panels have one byte of each column in a line already. */
INLINE void unpack_vector(const exint_slab_source *s, size_t column, uint8_t *to) {
    panel_cursor at = cursor_at(s, column, 1);
    for (size_t k = 0; k < s->depth; k++) vec_store(to + k * COLUMNS, vec_load_part(at.next + k * at.width, at.width));
}
#else
/* Undoes the two zips by which four lines become four vectors of quads: so sums come out in the order of the columns.
 */
INLINE void unzip_quads(vi32 v[4]) {
#if defined(__AVX2__) && !defined(EXINT_FOR_portable)
    static const uint8_t by_depth[16] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    EXINT_UNROLLED (i, 4) v[i] = (vi32)shuffle_bytes((vu8)v[i], repeat_block(by_depth));
    EXINT_UNROLLED (round, 2) {
        const vi32 before[] = {v[0], v[1], v[2], v[3]};
        EXINT_UNROLLED (i, 4) v[i] = i32_zip(before[i / 2], before[i / 2 + 2], i % 2);
    }
#else
    EXINT_UNROLLED (round, 4) {
        const vi32 before[] = {v[0], v[1], v[2], v[3]};
        EXINT_UNROLLED (i, 4) v[i] = (vi32)u8_zip((vu8)before[i / 2], (vu8)before[i / 2 + 2], i % 2);
    }
#endif
}

INLINE void unpack_vector(const exint_slab_source *s, size_t column, uint8_t *to) {
    panel_cursor at[4];
    EXINT_UNROLLED (i, 4) at[i] = cursor_at(s, column + i * LANES, 4);
    for (const uint8_t *end = to + s->depth * COLUMNS; to != end; to += (size_t)4 * COLUMNS) {
        vi32 v[4];
        EXINT_UNROLLED (i, 4) v[i] = vec_load(at[i].next), at[i].next += 4 * at[i].width;
        unzip_quads(v);
        EXINT_UNROLLED (i, 4) vec_store(to + i * COLUMNS, v[i] ^ (vi32)u8_splat(WEIGHT_BIAS));
    }
}
#endif

static void unpack(const exint_slab_source *source, void *slab) {
    assert(source->columns > 0 && source->columns <= COLUMNS && source->depth <= EXINT_SLAB_DEPTH);
    assert(source->first_depth % 4 == 0 && source->depth % 4 == 0);
    for (size_t column = 0; column < COLUMNS; column += VEC_BYTES)
        unpack_vector(source, column, (uint8_t *)slab + column);
}

INLINE vu8 load_line(const uint8_t *slab, size_t line, size_t vector) {
    vu8 weights = (vu8)vec_load(slab + vector * VEC_BYTES + line);
    KEEP(weights);
    return weights;
}

#if !SUMS_IN_INT16
INLINE void add_list(const run *r, const run *end, const uint8_t *slab, const int32_t *earlier, vi32 *sums) {
    vi32 surplus = {0};
    EXINT_UNROLLED (j, SUM_VECTORS) sums[j] = (vi32){0};
    for (; r != end; r++)
        EXINT_UNROLLED (quad, EXINT_RUN_CODES / 4) {
            const vi32 x = vec_splat_word(r->codes + 4 * quad);
            if (WEIGHT_BIAS) surplus = dot4(surplus, x, (vi32)u8_splat(WEIGHT_BIAS));
            EXINT_UNROLLED (v, LINE_VECTORS) {
                vu8 w[4];
                EXINT_UNROLLED (i, 4) w[i] = load_line(slab, r->lines[4 * quad + i], v);
                EXINT_UNROLLED (j, 4) {
                    vi16 quads = i16_zip((vi16)u8_zip(w[0], w[1], j / 2), (vi16)u8_zip(w[2], w[3], j / 2), j % 2);
                    KEEP(quads);
                    sums[4 * v + j] = dot4(sums[4 * v + j], x, (vi32)quads);
                    KEEP(sums[4 * v + j]);
                }
            }
        }
    EXINT_UNROLLED (j, SUM_VECTORS) sums[j] = i32_add_wrapping(sums[j] - surplus, vec_load(earlier + j * LANES));
}
#else
/* Each lane's two weights, times the pair of codes at `codes`. */
INLINE vi16 multiply_pair(const uint8_t *codes, vi16 weights) {
#if MULTIPLIES_PAIRS
    return (vi16)X86(maddubs_epi16)((native)vec_splat_word(codes), (native)weights);
#else
    return ((vi16)((vu16)weights << 8) >> 8) * codes[0] + (weights >> 8) * codes[2];
#endif
}

/* Widening each run's sums would take four instructions, and this takes three. `lows` adds them up modulo 2^16, and
 * `highs` their high bytes. What the latter misses is the sum of the low bytes, which is below 2^16 as a list has at
 * most 256 runs, and so follows from the former. `highs` starts at 128, which moves that remainder into int16; and it
 * cannot wrap, as no list's sum is beyond 256 x 255 x 128. */
INLINE void add_list(const run *r, const run *end, const uint8_t *slab, const int32_t *earlier, vi32 *sums) {
    enum { PARTS = 2 * LINE_VECTORS };
    vu16 lows[PARTS];
    vi16 highs[PARTS];
    EXINT_UNROLLED (j, PARTS) lows[j] = (vu16){0}, highs[j] = i16_splat(128);
    for (; r != end; r++) {
        vi16 parts[PARTS];
        EXINT_UNROLLED (pair, EXINT_RUN_CODES / 2)
            EXINT_UNROLLED (v, LINE_VECTORS) {
                vu8 first = load_line(slab, r->lines[2 * pair], v), second = load_line(slab, r->lines[2 * pair + 1], v);
                vi16 zipped[] = {(vi16)u8_zip(first, second, 0), (vi16)u8_zip(first, second, 1)};
                KEEP(zipped[0]);
                KEEP(zipped[1]);
                EXINT_UNROLLED (half, 2) {
                    vi16 product = multiply_pair(r->codes + 4 * pair, zipped[half]);
                    parts[2 * v + half] = pair ? parts[2 * v + half] + product : product;
                    KEEP(parts[2 * v + half]);
                }
            }
        EXINT_UNROLLED (j, PARTS) lows[j] += (vu16)parts[j], highs[j] += parts[j] >> 8;
    }
    EXINT_UNROLLED (j, SUM_VECTORS) {
        vi16 remainder = (vi16)(lows[j / 2] - ((vu16)highs[j / 2] << 8));
        sums[j] = dot2(vec_load(earlier + j * LANES), (vi32)i16_zip(remainder, highs[j / 2], j % 2),
                       i32_splat(256 << 16 | 1));
    }
}
#endif

INLINE void prefetch_address(uintptr_t address, bool is_near) {
    const void *line = (const void *)address; // NOLINT(performance-no-int-to-ptr): may lie past any object
    if (is_near)
        __builtin_prefetch(line);
    else
        __builtin_prefetch(line, 0, 2);
}

INLINE void multiply_rows(bool is_fused, const exint_sparse_args *args) {
    enum { ROWS_AHEAD = 4 };
    const exint_sparse_args a = *args;
    strip strips[LINE_VECTORS];
    EXINT_UNROLLED (v, LINE_VECTORS)
        strip_init(&strips[v], is_fused ? a.out.fused : NULL, a.out.channel + v * VEC_BYTES, 4, VEC_BYTES);
    const size_t bytes_a_row = (a.ahead_bytes + a.rows - 1) / a.rows;
    for (size_t row = 0, fetched = 0; row < a.rows; row++) {
        for (; fetched < (row + 1) * bytes_a_row; fetched += 64)
            EXINT_UNROLLED (i, EXINT_SLAB_STREAMS)
                prefetch_address((uintptr_t)a.ahead + i * a.ahead_apart + fetched, false);
        if (is_fused) {
            prefetch_address((uintptr_t)a.out.data + (row + ROWS_AHEAD) * a.out.pitch, true);
            if (a.out.residual)
                prefetch_address((uintptr_t)a.out.residual + (row + ROWS_AHEAD) * a.out.residual_pitch, true);
        }
        const exint_code_list codes = a.lists[a.places[row]];
        vi32 sums[SUM_VECTORS];
        add_list((const run *)(a.runs + codes.first), (const run *)(a.runs + codes.end), a.slab,
                 (const int32_t *)((const char *)a.earlier + row * a.earlier_pitch), sums);
        EXINT_UNROLLED (v, LINE_VECTORS)
            write_tile(&strips[v], 1, 4, sums + 4 * v, 1, &a.out,
                       row * a.out.pitch + v * VEC_BYTES * (is_fused ? 1 : 4),
                       row * a.out.residual_pitch + v * VEC_BYTES);
    }
}

static void multiply(const exint_sparse_args *args) {
    assert(args->rows > 0 && !args->out.bias && !args->out.floats);
    if (args->out.fused)
        multiply_rows(true, args);
    else
        multiply_rows(false, args);
}

/* Fitted on Zen 4, against the direct algorithm's costs. Those of Arm and of AVX-VNNI are counted from instructions. */
#if defined(EXINT_FOR_portable)
#define COSTS .to_list = 1.5, .to_unpack = 50, .to_visit = 400, .to_multiply = 250
#elif defined(__aarch64__)
#define COSTS .to_list = 1.5, .to_unpack = 8, .to_visit = 40, .to_multiply = SUMS_IN_INT16 ? 110 : 50
#elif VEC_BYTES == 32
#define COSTS .to_list = 0.3, .to_unpack = 3.5, .to_visit = SUMS_IN_INT16 ? 36 : 25, .to_multiply = 14.8
#elif SUMS_IN_INT16
#define COSTS .to_list = 0.15, .to_unpack = 2, .to_visit = 20, .to_multiply = 9
#else
#define COSTS .to_list = 0.15, .to_unpack = 2, .to_visit = 16, .to_multiply = 6.8, .needs_two_shufflers = true
#endif

const exint_sparse_kernels EXINT_KERNELS(sparse) = {.columns = COLUMNS,
                                                    .run_bytes = sizeof(run),
                                                    .least_codes = LEAST_CODES,
                                                    .most_sum = MOST_SUM,
                                                    .list = list,
                                                    .unpack = unpack,
                                                    .multiply = multiply,
                                                    COSTS};
