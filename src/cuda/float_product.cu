/* The layers' kernels for floats. */
#include "cuda/layer_kernel.cuh"

namespace exint {

exint_cuda_result float_product(const exint_cuda_conv &conv, void *stream) {
    if (conv.input.type == EXINT_FLOAT32) return launch_layer<EXINT_FLOAT32, tile<0>>(conv, stream);
    return launch_layer_on_tensor_cores<EXINT_FLOAT16>(conv, stream);
}

} // namespace exint
