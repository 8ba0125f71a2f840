/* Products whose sums might not fit 32 bits: those of 16-bit inputs, and those of very many weights.
 * The input's bits are cut into planes narrow enough that each one's sums do fit. The caller multiplies each plane as
 * ordinary bytes, with the same bits of the zero point, and their sums are then weighted and added in 64 bits. */
#ifndef EXINT_OPS_GEMM_PLANES_H
#define EXINT_OPS_GEMM_PLANES_H

#include "ops/gemm/epilogue.h"

enum { EXINT_MOST_PLANES = 16 };

bool exint_needs_planes(const exint_filter *filter, exint_type input_type);

typedef struct {
    exint_type input_type;
    size_t input_rows, input_columns, input_pitch; /* the pitch is in elements */
    size_t rows, columns;                          /* of the output */

    /* Set by exint_lay_out_planes. */
    size_t count;
    unsigned bits;
    size_t codes_bytes, sums_at, sums_bytes;
    size_t scratch_bytes; /* of all planes' codes and sums, in whole cache lines */
} exint_planes;

/* Completes a layout whose first fields are set. Fails if even planes of one bit might overflow. */
exint_status exint_lay_out_planes(const exint_filter *filter, exint_planes *planes, exint_error *error);

/* A plane's dense uint8 input and its dense int32 output. */
static inline uint8_t *exint_plane_codes(const exint_planes *planes, void *scratch, size_t plane) {
    return (uint8_t *)scratch + plane * planes->codes_bytes;
}

static inline int32_t *exint_plane_sums(const exint_planes *planes, void *scratch, size_t plane) {
    return (int32_t *)((char *)scratch + planes->sums_at + plane * planes->sums_bytes);
}

/* The epilogue of one plane's product, given the zero point of the whole input. */
exint_epilogue exint_plane_epilogue(const exint_planes *planes, size_t plane, int32_t input_zero);

/* The first fills in each plane's codes. The second adds up their sums, and applies the epilogue, which was packed
 * for sums that are floats. The pool may be NULL. */
void exint_cut_planes(exint_pool *pool, const exint_planes *planes, const void *input, void *scratch);
void exint_add_planes(exint_pool *pool, const exint_planes *planes, void *scratch, const exint_result *result);

#endif
