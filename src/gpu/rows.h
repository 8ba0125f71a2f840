/* The row quantizer on the GPU. It waits for its work, to learn whether the values were valid. */
#ifndef EXINT_GPU_ROWS_H
#define EXINT_GPU_ROWS_H

#include "ops/rows.h"

/* *first_fault is as in exint_cuda_rows. */
exint_status exint_gpu_convert_rows(exint_context *context, const exint_row_problem *problem, bool encodes,
                                    uint32_t *first_fault, exint_error *error);

#endif
