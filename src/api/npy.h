/* The header of NumPy's .npy format. */
#ifndef EXINT_API_NPY_H
#define EXINT_API_NPY_H

#include "api/tensor.h"
#include "base/file.h"

bool exint_is_npy(exint_bytes file);

/* Describes the array within the file, whose bytes may be in the other order. */
exint_status exint_npy_read(exint_bytes file, exint_checked_tensor *array, bool *is_big_endian, exint_error *error);

enum { EXINT_NPY_HEADER = 320 };

/* Writes what comes before a row-major array's data. */
exint_status exint_npy_header(exint_type type, const exint_shape *shape, char header[EXINT_NPY_HEADER], size_t *length,
                              exint_error *error);

#endif
