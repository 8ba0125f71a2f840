#include "kernels/simd.h"

#if defined(VEC_HAS_DOT4) || defined(VEC_HAS_SIGNED_DOT4)
#define STACK 4
#include "kernels/depthwise_body.h"

const exint_depthwise_kernel EXINT_KERNELS(depthwise_u8) = {DEPTHWISE_KERNEL_FIELDS, .run = run};
#else
#include "kernels/depthwise.h"

const exint_depthwise_kernel EXINT_KERNELS(depthwise_u8) = {0};
#endif
