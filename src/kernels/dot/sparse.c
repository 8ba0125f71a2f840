/* The kernels of sparse.h. Instructions that multiply bytes want the weights of two or four codes side by side, so the
 * lines of neighbours in a run are zipped in registers. That costs more than the multiplication, but after a ReLU
 * single codes are zero far more often than whole pairs or quads are. */
#include "kernels/fused_epilogue_simd.h"

#if defined(VEC_HAS_DOT4) || defined(VEC_HAS_SIGNED_DOT4)
#include "kernels/sparse_by_quads.h"
#else
#include "kernels/sparse_by_pairs.h"
#endif

static bool list(exint_listing *listing) {
    enum { TEAMS_AHEAD = 4 };
    const exint_listing l = *listing;
    assert(l.depth > 0 && l.depth <= EXINT_SLAB_DEPTH && l.used <= l.room && l.room <= UINT32_MAX);
    const size_t most_bytes = (l.depth + LEAST_CODES - 1) / LEAST_CODES * sizeof(run);
    uint8_t zeros[EXINT_SLAB_DEPTH];
    memset(zeros, l.zero, sizeof zeros);
    size_t used = l.used;
    for (size_t t = 0; t < l.teams; t++) {
        const uint8_t *codes[TEAM];
        bool has_any = false;
        EXINT_UNROLLED (p, TEAM) {
            const uint8_t *pixel = l.pixels[t * TEAM + p];
            const uint8_t *later = t + TEAMS_AHEAD < l.teams ? l.pixels[(t + TEAMS_AHEAD) * TEAM + p] : NULL;
            for (size_t k = 0; later && k < l.depth; k += 64) __builtin_prefetch(later + l.first_channel + k);
            codes[p] = pixel ? pixel + l.first_channel : zeros;
            has_any |= pixel != NULL;
        }
        if (l.room - used < most_bytes) return false;
        size_t end =
            has_any ? (size_t)((char *)list_team(codes, l.depth, l.zero, (run *)(l.runs + used)) - l.runs) : used;
        l.lists[t] = (exint_code_list){.first = (uint32_t)used, .end = (uint32_t)end};
        used = end;
    }
    listing->used = used;
    return true;
}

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
/* Undoes the two zips by which four lines become four vectors of quads, so that sums come out in order. */
INLINE void unzip_quads(vi32 v[4]) {
#if defined(ON_X86)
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

/* A line has that many vectors of bytes, and each of those gives four vectors of sums. */
enum { BYTE_VECTORS = COLUMNS / VEC_BYTES, SUM_VECTORS = 4 * BYTE_VECTORS };

INLINE void finish_row(bool is_fused, const exint_sparse_args *a, const strip *strips, size_t row, vi32 *sums) {
    enum { ROWS_AHEAD = 4 };
    const exint_tile_output *out = &a->out;
    const int32_t *earlier = (const int32_t *)((const char *)a->earlier + row * a->earlier_pitch);
    EXINT_UNROLLED (j, SUM_VECTORS) sums[j] = i32_add_wrapping(sums[j], vec_load(earlier + j * LANES));
    if (is_fused) prefetch_address((uintptr_t)out->data + (row + ROWS_AHEAD) * out->pitch, true);
    if (is_fused && out->residual)
        prefetch_address((uintptr_t)out->residual + (row + ROWS_AHEAD) * out->residual_pitch, true);
    EXINT_UNROLLED (v, BYTE_VECTORS)
        write_tile(&strips[v], 1, 4, sums + 4 * v, 1, out,
                   row * out->pitch + v * VEC_BYTES * (is_fused ? 1 : sizeof(int32_t)),
                   row * out->residual_pitch + v * VEC_BYTES);
}

INLINE void multiply_rows(bool is_fused, const exint_sparse_args *args) {
    const exint_sparse_args a = *args;
    strip strips[BYTE_VECTORS];
    EXINT_UNROLLED (v, BYTE_VECTORS)
        strip_init(&strips[v], is_fused ? a.out.fused : NULL, a.out.channel + v * VEC_BYTES, 4, VEC_BYTES);
    const size_t bytes_a_visit = (a.ahead_bytes + a.count - 1) / a.count;
    exint_code_list next = a.lists[a.visits[0].list];
    for (size_t i = 0, fetched = 0; i < a.count; i++) {
        for (; fetched < (i + 1) * bytes_a_visit; fetched += 64)
            EXINT_UNROLLED (s, EXINT_MOST_STRETCHES)
                if (s < a.ahead_stretches) prefetch_address((uintptr_t)a.ahead + s * a.ahead_apart + fetched, false);
        const exint_visit visit = a.visits[i];
        const exint_code_list codes = next;
        next = a.lists[a.visits[i + (i + 1 < a.count)].list];
        const uintptr_t to_next = (uintptr_t)next.first - codes.first;
        vi32 sums[TEAM * SUM_VECTORS];
        add_list((const run *)(a.runs + codes.first), (const run *)(a.runs + codes.end), to_next, a.slab, sums);
        EXINT_UNROLLED (p, TEAM)
            if (p == 0 || p < visit.rows) finish_row(is_fused, &a, strips, visit.first_row + p, sums + p * SUM_VECTORS);
    }
}

static void multiply(const exint_sparse_args *args) {
    assert(args->count > 0 && !args->out.bias && !args->out.floats);
    if (args->out.fused)
        multiply_rows(true, args);
    else
        multiply_rows(false, args);
}

/* Fitted on Zen 4, against the direct algorithm's costs. Those of Arm and of AVX-VNNI are counted from instructions. */
#if defined(EXINT_FOR_portable)
#define COSTS .to_list = 1.5, .to_unpack = 50, .to_visit = 400, .to_multiply = 250
#elif defined(EXINT_FOR_neon)
#define COSTS .to_list = 1.5, .to_unpack = 8, .to_visit = 40, .to_multiply = 110
#elif defined(__aarch64__)
#define COSTS .to_list = 2.5, .to_unpack = 6, .to_visit = 40, .to_multiply = 18
#elif defined(EXINT_FOR_avx2)
#define COSTS .to_list = 0.35, .to_unpack = 3.5, .to_visit = 42, .to_multiply = 14.8
#elif defined(EXINT_FOR_avxvnni)
#define COSTS .to_list = 0.6, .to_unpack = 2, .to_visit = 35, .to_multiply = 5.5
#elif defined(EXINT_FOR_avx512)
#define COSTS .to_list = 0.15, .to_unpack = 2, .to_visit = 20, .to_multiply = 9
#else
#define COSTS .to_list = 0.2, .to_unpack = 2, .to_visit = 27, .to_multiply = 4.1, .needs_two_shufflers = true
#endif

const exint_sparse_kernels EXINT_KERNELS(sparse) = {.columns = COLUMNS,
                                                    .team = TEAM,
                                                    .run_codes = RUN_CODES,
                                                    .run_bytes = sizeof(run),
                                                    .least_codes = LEAST_CODES,
                                                    .most_sum = MOST_SUM,
                                                    .list = list,
                                                    .unpack = unpack,
                                                    .multiply = multiply,
                                                    COSTS};
