/* The plainest source of rows and the plainest epilogue: matrices in memory. */
#ifndef EXINT_OPS_GEMM_MATRIX_H
#define EXINT_OPS_GEMM_MATRIX_H

#include "ops/gemm/gemm.h"

/* A left operand of one segment, which is cut into the partition's blocks at whole tiles. */
typedef struct {
    const exint_gemm *gemm;
    const void *data;
    size_t rows;
    ptrdiff_t pitch; /* in bytes */
    bool is_signed;  /* for int8 codes, which the microkernel gets plus 128 */
} exint_left_matrix;

/* The source points at `matrix`, which may change between tasks. */
exint_row_source exint_source_of_matrix(const exint_left_matrix *matrix);

/* Sets the plan's `block_rows` and `source_bytes` for such a source, once it has its partition. */
void exint_plan_matrix_source(exint_gemm *gemm, bool is_signed);

/* An output of float sums, with nothing but perhaps a bias added. */
typedef struct {
    float *data;
    size_t pitch;      /* in bytes */
    bool is_padded;    /* its rows may be written in whole vectors */
    const float *bias; /* NULL, or one for each column, */
    exint_isa isa;     /* which this adds */
} exint_float_matrix;

/* The epilogue points at `matrix`, but keeps its data and pitch too. */
exint_gemm_epilogue exint_epilogue_of_matrix(const exint_float_matrix *matrix);

#endif
