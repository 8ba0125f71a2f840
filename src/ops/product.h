/* A batch of matrix products in which neither side is constant: the right side is packed on the fly. */
#ifndef EXINT_OPS_PRODUCT_H
#define EXINT_OPS_PRODUCT_H

#include "ops/epilogue.h"
#include "ops/filter.h"

/* c[rows][outputs] = epilogue(a[rows][inputs] x b). Types, alignment and results are those of conv.h. */
typedef struct {
    size_t count; /* of products */
    size_t rows;
    exint_type a_type;
    size_t a_pitch, c_pitch; /* elements from one row to the next */
    exint_weights b;         /* one group, 1 x 1; its data and zero points come with each run */
    bool is_by_hand;         /* the caller divides the work among threads, by the last two functions below */
    bool splits;             /* the left side's codes are mostly small, so outliers are worth splitting off */
} exint_product_problem;

typedef struct exint_product exint_product;

exint_status exint_product_create(exint_context *context, const exint_product_problem *problem, exint_product **product,
                                  exint_error *error);
void exint_product_destroy(exint_product *product);

size_t exint_product_scratch_bytes(const exint_product *product);

/* Where one product of the batch lies, in elements from a, b and c. */
typedef struct {
    ptrdiff_t a, b, c;
} exint_product_offsets;

typedef struct {
    const void *a, *b;
    void *c;
    const exint_product_offsets *offsets; /* `count` of them */
    const int32_t *b_zeros;               /* b.zero_count of them */
    const exint_epilogue *epilogue;       /* the same for every product; without a residual */
    const float *row_scales;              /* NULL, or count x rows factors */
    void *scratch;
} exint_product_io;

/* One run at a time: the product keeps what it learns of each right side. */
void exint_product_run(exint_product *product, const exint_product_io *io);

/* A thread packs the right side of one product of the batch, and then multiplies as many left sides by it as it likes.
 * Each has the problem's rows, and the io's own left side and result are not used. */
void exint_product_take_right(exint_product *product, const exint_product_io *io, size_t index, size_t thread);
void exint_product_multiply(exint_product *product, const exint_product_io *io, size_t thread, const void *a, void *c);

#endif
