#include "kernels/simd.h"

enum { ON_FLOATS = true, WIDENS = false };
typedef vf32 sum_vector;

INLINE vf32 multiply_add(vf32 sum, vi32 x, vi32 weights) { return f32_fma((vf32)x, (vf32)weights, sum); }

#include "kernels/grouped_body.h"

const exint_grouped_kernel EXINT_KERNELS(grouped_f32) = {GROUPED_KERNEL_FIELDS, .speed = 2 * LANES};
