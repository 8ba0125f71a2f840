/* An operand as the loops of ops/gemm/ take it: rows on the left, panels on the right. */
#ifndef EXINT_TRAIN_PACK_H
#define EXINT_TRAIN_PACK_H

#include "ops/gemm/panels.h"
#include "train/matrices.h"

/* Bytes on the left are codes plus this. */
enum { EXINT_LEFT_ZERO = 128 };

/* One matrix for each batch and shard. */
typedef struct {
    exint_type type; /* INT8 or FLOAT32 */
    bool is_right;
    size_t outer, depth;
    size_t depth_bytes; /* padded with codes of 0 */
    size_t row_pitch, matrix_bytes;
    exint_panels panels; /* the layout of a right side */
    char *data;
} exint_packed;

exint_status exint_packed_create(exint_work *work, exint_type type, bool is_right, size_t count, size_t outer,
                                 size_t depth, exint_packed *packed);

/* A part of a matrix in the cache. Both of its corner's coordinates are multiples of EXINT_WIDEST, or for the outer one
 * of the kernel's lanes; so are its sizes, unless they reach the edge. */
typedef struct {
    size_t matrix, first_outer, first_depth;
    size_t outer, depth;
    char *data;
    exint_type type;
    ptrdiff_t outer_stride, depth_stride;
} exint_patch;

/* Copies a patch to where its corner lies, with other strides. */
void exint_copy_patch(const exint_patch *patch, char *to, ptrdiff_t outer_stride, ptrdiff_t depth_stride);

void exint_pack_patch(const exint_packed *packed, const exint_patch *patch);

#endif
