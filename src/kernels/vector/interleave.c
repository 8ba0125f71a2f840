#include "kernels/interleave.h"

#include "kernels/lanes_simd.h"
#include "kernels/loops_simd.h"
#include "kernels/stream_simd.h"

typedef uint32_t word __attribute__((aligned(1), may_alias));

INLINE void move(size_t size, char *to, const char *from) {
    if (size == 1)
        *to = *from;
    else
        *(word *)to = *(const word *)from;
}

INLINE void move_pixel(bool to_planes, size_t size, size_t planes, size_t i, char *to, const char *from,
                       ptrdiff_t pitch) {
    EXINT_UNROLLED (p, planes) {
        ptrdiff_t in_plane = (ptrdiff_t)p * pitch + (ptrdiff_t)(i * size),
                  in_pixel = (ptrdiff_t)((i * planes + p) * size);
        move(size, to + (to_planes ? in_plane : in_pixel), from + (to_planes ? in_pixel : in_plane));
    }
}

INLINE void transpose(bool to_planes, size_t size, size_t planes, size_t count, char *to, const char *from,
                      ptrdiff_t pitch) {
    for (; count >= BLOCK; count -= BLOCK) {
        EXINT_IN_BLOCK(i) move_pixel(to_planes, size, planes, i, to, from, pitch);
        to += BLOCK * size * (to_planes ? 1 : planes);
        from += BLOCK * size * (to_planes ? planes : 1);
    }
    for (size_t i = 0; i < count; i++) move_pixel(to_planes, size, planes, i, to, from, pitch);
}

#define INTERLEAVER(size, planes)                                                                                      \
    static void to_planes_##size##_##planes(size_t count, void *to, const void *from, ptrdiff_t pitch) {               \
        transpose(true, size, planes, count, to, from, pitch);                                                         \
    }                                                                                                                  \
    static void to_pixels_##size##_##planes(size_t count, void *to, const void *from, ptrdiff_t pitch) {               \
        transpose(false, size, planes, count, to, from, pitch);                                                        \
    }
#define ENTRY(size, planes) [planes] = {to_planes_##size##_##planes, to_pixels_##size##_##planes}

INTERLEAVER(1, 2)
INTERLEAVER(1, 3)
INTERLEAVER(1, 4)
INTERLEAVER(4, 2)
INTERLEAVER(4, 3)
INTERLEAVER(4, 4)

/* Four words from each of the rows that are `pitch` apart, a row to a block. */
INLINE vi32 load_blocks(const char *from, ptrdiff_t pitch) {
    const void *blocks[LANES / 4];
    EXINT_UNROLLED (b, LANES / 4) blocks[b] = from + (ptrdiff_t)b * pitch;
    return vec_load_blocks(blocks);
}

/* The loads do the crossing of blocks, which leaves only zips within them. */
INLINE void transpose_strip(char *to, ptrdiff_t to_pitch, const char *from, ptrdiff_t from_pitch) {
    vi32 v[4], zipped[4];
    EXINT_UNROLLED (i, 4) v[i] = load_blocks(from + (ptrdiff_t)i * from_pitch, 4 * from_pitch);
    EXINT_UNROLLED (i, 4) zipped[i] = i32_zip(v[i / 2], v[i / 2 + 2], i % 2);
    EXINT_UNROLLED (i, 4) vec_store(to + (ptrdiff_t)i * to_pitch, i32_zip(zipped[i / 2], zipped[i / 2 + 2], i % 2));
}

/* Lines that lie far apart may share a set of the cache. On the side where they do, each is used up at once. */
static void transpose_words(size_t rows, size_t columns, char *to, ptrdiff_t to_pitch, const char *from,
                            ptrdiff_t from_pitch) {
    assert(rows % 4 == 0 && columns % LANES == 0);
    const size_t band = from_pitch > to_pitch ? 16 : 4;
    for (size_t first = 0; first < rows; first += band)
        for (size_t c = 0; c < columns; c += LANES)
            for (size_t r = first; r < first + vec_left(first, rows, band); r += 4)
                transpose_strip(to + (ptrdiff_t)r * to_pitch + 4 * c, to_pitch,
                                from + (ptrdiff_t)c * from_pitch + 4 * r, from_pitch);
}

const exint_interleave_kernels EXINT_KERNELS(interleave) = {.bytes = {ENTRY(1, 2), ENTRY(1, 3), ENTRY(1, 4)},
                                                            .words = {ENTRY(4, 2), ENTRY(4, 3), ENTRY(4, 4)},
                                                            .transpose_words = transpose_words,
                                                            .lanes = LANES};
