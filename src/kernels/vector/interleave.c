#include "kernels/interleave.h"

#include "kernels/loops_simd.h"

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

const exint_interleave_kernels EXINT_KERNELS(interleave) = {.bytes = {ENTRY(1, 2), ENTRY(1, 3), ENTRY(1, 4)},
                                                            .words = {ENTRY(4, 2), ENTRY(4, 3), ENTRY(4, 4)}};
