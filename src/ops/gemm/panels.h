/* The right operand of a matrix product, packed for the microkernels of kernels/gemm.h. */
#ifndef EXINT_OPS_GEMM_PANELS_H
#define EXINT_OPS_GEMM_PANELS_H

#include "base/size.h"
#include "kernels/gemm.h"

#include <exint/tensor.h>

/* The microkernel for a right operand of FLOAT32, or else of bytes. */
static inline const exint_gemm_kernel *exint_gemm_kernel_for(exint_isa isa, exint_type type) {
    return type == EXINT_FLOAT32 ? exint_gemm_f32_kernels_for(isa) : exint_gemm_u8_kernels_for(isa);
}

/* What the depth of each segment is padded to. */
static inline size_t exint_segment_multiple(const exint_gemm_kernel *kernel) {
    return kernel->joins_segments ? 1 : kernel->kr_bytes;
}

/* A packed matrix has whole panels, then perhaps a narrower one, then perhaps one column of ones, which sums the rows.
 * Depths are in bytes of one column. */
typedef struct {
    exint_isa isa;
    exint_type type; /* FLOAT32, or one of 8 bits */
    size_t columns;
    size_t segments, segment_depth; /* as in exint_gemm_rows, before any padding */
    bool has_ones;

    /* Set by exint_lay_out_panels. */
    const exint_gemm_kernel *kernel;
    size_t count;         /* of panels, without that of ones */
    size_t segment_pitch; /* the depth from one segment to the next */
    size_t depth;         /* of all segments, with all padding */
    size_t panel_bytes;   /* of a whole panel */
    size_t ones_at, matrix_bytes;
} exint_panels;

/* Completes a layout whose first fields are given. */
exint_panels exint_lay_out_panels(exint_panels given);

static inline size_t exint_panel_columns(const exint_panels *p, size_t panel) {
    return exint_min(p->kernel->nr, p->columns - panel * p->kernel->nr);
}

/* A rectangle of the right operand, within one segment. */
typedef struct {
    size_t first_column, columns; /* both multiples of the microkernel's lanes, but `columns` may reach the edge */
    size_t first_depth, depth;    /* the first counts the padding of earlier segments */
    const void *data;             /* its corner; floats are aligned */
    ptrdiff_t column_stride, depth_stride; /* in bytes, from one element to the next */
    exint_type half;                       /* as in exint_weights; depths still count the bytes of float32 */
    const int32_t *shifts;                 /* NULL, or what to take off the bytes of each of its columns */
} exint_panel_source;

/* Packs a rectangle into a matrix, and zeroes the padding that borders it, so that rectangles that cover the operand
 * write every byte that is read. Threads may pack different columns at once, or depths that part at whole lines. */
void exint_pack_panels(const exint_panels *panels, const exint_panel_source *source, void *matrix);

void exint_pack_ones(const exint_panels *panels, void *matrix);

#endif
