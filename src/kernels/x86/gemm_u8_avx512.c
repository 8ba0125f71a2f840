/* The product of bytes on AVX-512 without VNNI, as outliers.h says. A tile's int16 sums stay in registers. */
#include "kernels/x86/outliers.h"

#define LONG_BODY true

enum { FUSES_EPILOGUE = true };

typedef struct {
    uint32_t first_outlier;
    int32_t correction;
} row_note;

typedef struct {
    size_t group; /* quads; 0 if the rows are widened instead */
    bool swapped;
    size_t pitch;
    row_note *notes; /* one more than there are rows */
    outlier *outliers;
    _Alignas(VEC_BYTES) uint8_t rows[];
} split_block;

static size_t split_pitch(size_t depth) { return (depth + VEC_BYTES - 1) / VEC_BYTES * VEC_BYTES; }

static size_t prepared_bytes(size_t rows, size_t depth) {
    size_t split =
        rows * split_pitch(depth) + VEC_BYTES + (rows + 1) * sizeof(row_note) + rows * (depth / 4) * sizeof(outlier);
    return sizeof(split_block) + split + widened_bytes(0, 0); /* which is more than the widened rows need */
}

/* Copies a row's segments together, and fills its last vector with the zero point. */
INLINE void gather_row(const exint_gemm_rows *a, size_t row, vu8 zero, uint8_t *to) {
    for (size_t s = 0; s < a->segments; s++, to += a->depth)
        for (size_t k = 0; k < a->depth; k += VEC_BYTES)
            vec_store(to + k, vec_load_part(a->starts[row] + a->offsets[s] + k, vec_left(k, a->depth, VEC_BYTES)));
    vec_store(to, (vi32)zero);
}

/* How many quads to add up in int16 before widening, or 0 to widen the rows. A larger group takes fewer instructions
 * but leaves more outliers, so this counts those in a sample of the rows, and takes the size with the fewest
 * instructions in all. The constants are the instructions of the loops below for one quad against one vector, in
 * quarters. */
INLINE size_t choose_group(const exint_gemm_rows *a, vu8 zero, bool swapped, size_t pitch, uint8_t *spare) {
    enum { IN_FOURS = 10, IN_TWOS = 12, WIDENED = 15, OUTLIER = 56, SAMPLE_EVERY = 11 };
    size_t quads = 0, fours = 0, twos = 0;
    for (size_t row = a->count / 2 % SAMPLE_EVERY; row < a->count; row += SAMPLE_EVERY) {
        gather_row(a, row, zero, spare);
        quads += a->segments * a->depth / 4;
        for (size_t k = 0; k < pitch; k += VEC_BYTES) {
            fours += count_outliers((vu8)vec_load(spare + k), zero, swapped, 4);
            twos += count_outliers((vu8)vec_load(spare + k), zero, swapped, 2);
        }
    }
    size_t in_fours = quads * IN_FOURS + fours * OUTLIER, in_twos = quads * IN_TWOS + twos * OUTLIER;
    if (in_fours <= in_twos) return in_fours < quads * WIDENED ? 4 : 0;
    return in_twos < quads * WIDENED ? 2 : 0;
}

INLINE int32_t sum_of_lanes(vi32 v) {
    int32_t sum = 0;
    EXINT_UNROLLED (i, LANES) sum += v[i];
    return sum;
}

INLINE void split_rows(const exint_gemm_rows *a, uint8_t zero, bool swapped, size_t group, split_block *block) {
    const size_t pitch = block->pitch;
    const vu8 zeros = u8_splat(zero);
    outlier *next = block->outliers;
    for (size_t row = 0; row < a->count; row++) {
        uint8_t *codes = block->rows + row * pitch;
        gather_row(a, row, zeros, codes);
        block->notes[row].first_outlier = (uint32_t)(next - block->outliers);
        vi32 total = {0};
        for (size_t k = 0; k < pitch; k += VEC_BYTES) {
            vu8 x = (vu8)vec_load(codes + k);
            vi32 found = find_outliers(x, zeros, swapped, group), safe = (vi32)(x - zeros) & ~found;
            for (unsigned bits = lane_bits(found); bits != 0; bits &= bits - 1) {
                size_t quad = k / 4 + (size_t)__builtin_ctz(bits);
                *next++ = make_outlier(row, quad, codes + 4 * quad, zero);
            }
            vec_store(codes + k, safe);
            if (swapped) total = add_quads(total, safe);
        }
        block->notes[row].correction = swapped ? (int32_t)((uint32_t)sum_of_lanes(total) * (uint32_t)-128) : 0;
    }
    block->notes[a->count].first_outlier = (uint32_t)(next - block->outliers);
}

INLINE void prepare_as(bool swapped, const exint_gemm_rows *rows, uint8_t zero, split_block *block) {
    const exint_gemm_rows a = *rows;
    block->swapped = swapped;
    block->pitch = split_pitch(a.segments * a.depth);
    block->notes = (row_note *)(block->rows + a.count * block->pitch + VEC_BYTES);
    block->outliers = (outlier *)(block->notes + a.count + 1);
    block->group = choose_group(&a, u8_splat(zero), swapped, block->pitch, block->rows);
    if (block->group == 4) split_rows(&a, zero, swapped, 4, block);
    if (block->group == 2) split_rows(&a, zero, swapped, 2, block);
}

static void prepare(const exint_gemm_rows *rows, uint8_t zero, bool split, void *prepared) {
    split_block *block = prepared;
    block->group = 0;
    if (split && rows->count * rows->segments * rows->depth < MOST_SPLIT_BYTES) {
        if (zero == 0)
            prepare_as(false, rows, 0, block);
        else
            prepare_as(true, rows, zero, block);
    }
    if (block->group == 0) widen_rows(rows, zero, (int16_t *)block->rows);
}

/* One quad of each row, into int16 sums that `is_first` starts afresh. */
INLINE void multiply_quad(size_t mr, size_t nv, bool swapped, bool is_first, const uint8_t *a, size_t pitch,
                          const uint8_t *b, vi32 *partial) {
    vi32 weights[NV];
    EXINT_UNROLLED (j, nv) weights[j] = vec_load(b + j * VEC_BYTES) ^ (vi32)u8_splat(swapped ? 0x80 : 0);
    EXINT_UNROLLED (r, mr) {
        vi32 x = vec_splat_word(a + r * pitch);
        EXINT_UNROLLED (j, nv) {
            vi32 left = swapped ? weights[j] : x, right = swapped ? x : weights[j], product;
            if (is_first)
                __asm__ volatile("vpmaddubsw %2, %1, %0" : "=v"(partial[r * nv + j]) : "v"(left), "v"(right));
            else
                __asm__ volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
                                 : "+v"(partial[r * nv + j]), "=&v"(product)
                                 : "v"(left), "v"(right));
        }
    }
}

/* The int16 sums take the registers, so `totals` is in memory. */
INLINE void multiply_groups(size_t mr, size_t nv, bool swapped, const exint_gemm_args *g, size_t row, prefetcher *ahead,
                            vi32 *totals) {
    const split_block *block = g->prepared;
    const size_t pitch = block->pitch, group_bytes = 4 * block->group;
    const uint8_t *a = block->rows + row * pitch, *end = a + g->rows.segments * g->rows.depth, *b = g->panel;
    while (a != end) {
        const uint8_t *group_end = (size_t)(end - a) < group_bytes ? end : a + group_bytes;
        vi32 partial[MR * NV];
        multiply_quad(mr, nv, swapped, true, a, pitch, b, partial);
        prefetch_for_word(ahead);
        for (a += 4, b += nv * VEC_BYTES; a != group_end; a += 4, b += nv * VEC_BYTES) {
            multiply_quad(mr, nv, swapped, false, a, pitch, b, partial);
            prefetch_for_word(ahead);
        }
        static const int32_t ones = 0x10001;
        vi32 one = vec_splat_word(&ones);
        EXINT_UNROLLED (i, mr * nv)
            totals[i] = i32_add_wrapping(totals[i], (vi32)X86(madd_epi16)((native)partial[i], (native)one));
        __asm__ volatile("" : "+r"(totals)::"memory");
    }
}

INLINE void accumulate(size_t mr, size_t nv, const exint_gemm_args *g, size_t row, prefetcher *ahead, vi32 *sums) {
    const split_block *block = g->prepared;
    if (block->group == 0) {
        accumulate_widened(mr, nv, g, (const int16_t *)block->rows, row, ahead, sums);
        return;
    }
    vi32 memory[MR * NV], *totals = memory;
    __asm__("" : "+r"(totals)); /* a compiler that knows the array keeps a second copy of it up to date */
    EXINT_UNROLLED (i, mr * nv) totals[i] = i32_add_wrapping(sums[i], i32_splat(block->notes[row + i / nv].correction));
    const outlier *end = block->outliers + block->notes[row + mr].first_outlier;
    for (const outlier *o = block->outliers + block->notes[row].first_outlier; o != end; o++)
        multiply_outlier(nv, o, g->panel, totals + (o->row - row) * nv);
    if (block->swapped)
        multiply_groups(mr, nv, true, g, row, ahead, totals);
    else
        multiply_groups(mr, nv, false, g, row, ahead, totals);
    EXINT_UNROLLED (i, mr * nv) sums[i] = totals[i];
}

#include "kernels/gemm_loop.h"

const exint_gemm_kernel EXINT_KERNELS(gemm_u8) = {GEMM_KERNEL_FIELDS,
                                                  .speed = 0.9 * DOT2_SPEED,
                                                  .prepare = prepare,
                                                  .prepared_bytes = prepared_bytes,
                                                  .split_speed = 0.9 * DOT2_SPEED / 0.7,
                                                  .centring = EXINT_LESS_ZERO_POINT};
