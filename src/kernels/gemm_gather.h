/* For a `prepare` that copies rows into a layout of its own. */
#ifndef EXINT_KERNELS_GEMM_GATHER_H
#define EXINT_KERNELS_GEMM_GATHER_H

#include "kernels/gemm.h"
#include "kernels/simd.h"

INLINE size_t depth_of(const exint_gemm_rows *rows) { return rows->segments * rows->depth; }

/* Stores a vector of codes that begins at byte k of a row of `depth`. */
typedef void put_codes_fn(void *prepared, size_t depth, size_t row, size_t k, vu8 codes);

/* Goes through the rows in order, so what a segment's last vector holds beyond the segment is either stored over
 * later, or lands within one vector of codes past the last row. */
INLINE void gather_rows(const exint_gemm_rows *rows, put_codes_fn *put, void *prepared) {
    const exint_gemm_rows a = *rows;
    size_t whole = a.depth / VEC_BYTES * VEC_BYTES, depth = depth_of(&a);
    for (size_t r = 0; r < a.count; r++)
        for (size_t s = 0; s < a.segments; s++) {
            const uint8_t *from = a.starts[r] + a.offsets[s];
            size_t first = s * a.depth;
            for (size_t k = 0; k < whole; k += VEC_BYTES) put(prepared, depth, r, first + k, (vu8)vec_load(from + k));
            if (whole < a.depth)
                put(prepared, depth, r, first + whole, (vu8)vec_load_part(from + whole, a.depth - whole));
        }
}

#endif
