/* Matrix products, broadcast as ONNX's MatMul has it. One known matrix on the right makes the step of steps/product.h,
 * and anything else a batch of products. */
#ifndef EXINT_STEPS_MATMUL_H
#define EXINT_STEPS_MATMUL_H

#include "ops/product.h"
#include "steps/product_terms.h"

/* What MatMul does, plus `addend` unless that is NULL. `result` has a form, and becomes a new, row-major view. */
exint_status exint_multiply_matrices(exint_call *call, const exint_view *a, const exint_view *b,
                                     const exint_view *addend, exint_view *result);

/* The rest is the same in parts, for operators that transpose, scale, or subtract zero points. */

typedef struct {
    bool rows_first; /* a matrix's rows lie along the first axis, before those of the stack */
    bool transposed;
} exint_orientation;

typedef struct {
    exint_product_terms terms;
    exint_orientation left, right;
    bool right_is_matrix; /* it may be neither a vector nor a stack */

    /* Set by exint_fit_matrices. */
    exint_shape batch;  /* of the stacks, broadcast together */
    exint_shape result; /* as ONNX has it, without the axis of a vector */
    int64_t rows, depth, columns;
} exint_matrix_product;

/* Checks the shapes of terms.x and terms.w, and makes both matrices, or stacks of them. One of the next two follows. */
exint_status exint_fit_matrices(exint_call *call, exint_matrix_product *m);

/* For terms whose epilogue is set. */
exint_status exint_add_matmul(exint_call *call, exint_matrix_product *m, exint_view *result);

/* alpha * x * w + beta * addend, on floats or codes. `addend` may be NULL, and is changed. */
exint_status exint_add_scaled_matmul(exint_call *call, exint_matrix_product *m, exint_view *addend, exint_view *result);

/* The input slots of EXINT_STEP_BATCH_PRODUCT. The zero points are empty unless they come with each run. */
enum { EXINT_BATCH_LEFT, EXINT_BATCH_RIGHT, EXINT_BATCH_LEFT_ZERO, EXINT_BATCH_RIGHT_ZERO, EXINT_BATCH_SLOTS };

typedef struct {
    exint_product_problem problem;
    exint_epilogue epilogue;
    exint_product_offsets *offsets;
    const int32_t *zeros;   /* of the right side */
    exint_product *product; /* set when the step is finished */
} exint_batch_product_step;

/* An io, and what it points to. */
typedef struct {
    exint_product_io io;
    exint_epilogue epilogue;
    int32_t right_zero;
} exint_batch_io;

/* For a step that is running: all but the io's result and scratch. */
void exint_gather_batch_io(const exint_batch_product_step *p, const exint_view in[EXINT_BATCH_SLOTS],
                           exint_batch_io *all);

#endif
