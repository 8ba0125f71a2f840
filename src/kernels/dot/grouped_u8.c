#include "kernels/byte_dot_simd.h"
#include "kernels/grouped.h"

#ifdef VEC_MULTIPLIES_BYTES
enum { ON_FLOATS = false, WIDENS = false };
typedef vi32 sum_vector;

INLINE vi32 multiply_add(vi32 sum, vi32 x, vi32 weights) { return centred_dot4(sum, x, weights); }

#include "kernels/grouped_body.h"

const exint_grouped_kernel EXINT_KERNELS(grouped_u8) = {
    GROUPED_KERNEL_FIELDS, .centring = DOT4_CENTRE ? EXINT_LESS_128 : EXINT_LESS_NOTHING, .speed = 8 * LANES};
#else
const exint_grouped_kernel EXINT_KERNELS(grouped_u8) = {0};
#endif
