#define STACK 2
#include "kernels/depthwise_body.h"

const exint_depthwise_kernel EXINT_KERNELS(depthwise_i16) = {DEPTHWISE_KERNEL_FIELDS, .run = run};
