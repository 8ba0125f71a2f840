/* The heavy algebra of rounding, on the float microkernel. A panel is `width` columns, a line of them for each k. Its
 * width depends on the processor, but a column's bits do not: each has a lane to itself, and a sum's terms come in the
 * order of k. */
#ifndef EXINT_QUANTIZER_PANEL_ALGEBRA_H
#define EXINT_QUANTIZER_PANEL_ALGEBRA_H

#include "kernels/gemm.h"

/* sums[r] += the sum over k of rows[r * pitch + k] * panel[k], where the panel is aligned to a vector. */
void exint_add_panel_product(const exint_gemm_kernel *kernel, size_t count, size_t depth, const float *rows,
                             size_t pitch, const float *panel, float *sums);

/* Fills in line k of a panel, given the sum over j < k of lower[k][j] * panel[j]. */
typedef void exint_line_fn(const void *job, size_t k, const float *sums, float *line);

/* Forward substitution: has `fill` make the lines in turn. Column k of `lower` is not read before line k is made, so
 * `fill` may write that too. */
void exint_substitute(const exint_gemm_kernel *kernel, size_t size, const float *lower, size_t pitch, float *panel,
                      exint_line_fn *fill, const void *job);

/* Replaces the lower triangle of a symmetric matrix by its Cholesky factor. `size` is a multiple of the width, and
 * `panel` is scratch of that many lines. No pivot is let fall below `least`, which is positive. */
void exint_factor(const exint_gemm_kernel *kernel, size_t size, float *matrix, float least, float *panel);

#endif
