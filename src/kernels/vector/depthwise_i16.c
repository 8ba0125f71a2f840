#define STACK 2
#include "kernels/depthwise_body.h"

static void run(const exint_depthwise_args *d) { convolve_blocks(d, convolve_whole, convolve_part); }

const exint_depthwise_kernel EXINT_KERNELS(depthwise_i16) = {DEPTHWISE_KERNEL_FIELDS, .run = run};
