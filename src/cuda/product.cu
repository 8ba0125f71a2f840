/* The layers' kernels for bytes. */
#include "cuda/layer_kernel.cuh"

namespace exint {

exint_cuda_result product(const exint_cuda_conv *conv, void *stream) {
    if (is_real(conv->input.type)) return float_product(*conv, stream);
    return launch_layer_on_tensor_cores<EXINT_UINT8>(*conv, stream);
}

} // namespace exint
