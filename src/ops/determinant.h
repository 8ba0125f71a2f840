/* Determinants of square matrices of float64. */
#ifndef EXINT_OPS_DETERMINANT_H
#define EXINT_OPS_DETERMINANT_H

#include "base/context.h"

/* By Gaussian elimination with the largest pivot of each column, in place: the matrices are lost. */
void exint_find_determinants(const exint_context *context, size_t count, size_t size, double *matrices, double *y);

#endif
