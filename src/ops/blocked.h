/* The product of floats by blocked weights, which stay packed; kernels/blocked.h has the arithmetic. */
#ifndef EXINT_OPS_BLOCKED_H
#define EXINT_OPS_BLOCKED_H

#include "base/context.h"
#include "kernels/blocked.h"
#include "ops/fields.h"
#include "ops/gemm/gemm.h"

/* A matrix with a row for each k, or for each block. */
typedef struct {
    exint_fields fields;
    size_t row_stride, column_stride;
} exint_field_matrix;

typedef struct {
    size_t depth, columns, block; /* none is 0, and the block is a multiple of 16 */
    unsigned bits;                /* that the codes need, which may be fewer than they take */
    exint_field_matrix codes, scales;
    exint_field_matrix zeros; /* without data, all are 2^(bits - 1); integers lie in the codes' range */
    const int32_t *groups;    /* NULL, or a block for each k; it must outlive the product */
} exint_blocked_weights;

typedef struct {
    const exint_blocked_kernels *kernels;
    exint_panel_form form;
    size_t columns, panels;
    const char *packed; /* the caller's to set: panels * form.panel_bytes, aligned to a cache line */
    exint_gemm gemm;    /* set by exint_plan_blocked */
} exint_blocked;

exint_blocked exint_lay_out_blocked(const exint_context *context, const exint_blocked_weights *weights);

/* Fails if a scale or a zero point is not finite. */
exint_status exint_pack_blocked(const exint_context *context, const exint_blocked *blocked,
                                const exint_blocked_weights *weights, void *packed, exint_error *error);

/* Makes quantized rows of float ones, which are `pitch` elements apart. */
void exint_quantize_blocks(const exint_context *context, const exint_blocked *blocked, size_t rows, const float *x,
                           size_t pitch, uint8_t *quantized);

typedef struct {
    size_t rows;
    bool is_quantized;
    const void *x;
    size_t pitch;      /* of float rows, in elements */
    const float *bias; /* may be NULL */
    float *y;
    void *scratch;
} exint_blocked_io;

/* Plans for the first two fields of `io`, and returns the bytes of scratch that a run needs. */
size_t exint_plan_blocked(const exint_context *context, exint_blocked *blocked, const exint_blocked_io *io);

void exint_multiply_blocked(const exint_context *context, const exint_blocked *blocked, const exint_blocked_io *io);

#endif
