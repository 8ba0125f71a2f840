#include "kernels/simd.h"

enum { ON_FLOATS = false, WIDENS = true };
typedef vi32 sum_vector;

INLINE vi32 multiply_add(vi32 sum, vi32 x, vi32 weights) { return dot2(sum, x, weights); }

#include "kernels/grouped_body.h"

const exint_grouped_kernel EXINT_KERNELS(grouped_i16) = {GROUPED_KERNEL_FIELDS, .speed = DOT2_SPEED};
