#define STACK 1
#include "kernels/depthwise_body.h"

const exint_depthwise_kernel EXINT_KERNELS(depthwise_f32) = {DEPTHWISE_KERNEL_FIELDS, .run = run};
