/* Resize along the middle axis of a dense tensor of three. A thread has a few adjacent elements of the inner axis. */
#include "cuda/views.cuh"

namespace exint {
namespace {

struct resample_launch {
    exint_cuda_resampling resampling;
    unsigned items;
    divisor groups, outputs; /* threads along the inner axis, and along the middle one */
};

/* A thread copies one Unit. */
template <class Unit> __global__ void __launch_bounds__(THREADS) pick_kernel(EXINT_ARGUMENT resample_launch launch) {
    const exint_cuda_resampling &r = launch.resampling;
    if (this_item() >= launch.items) return;
    unsigned outer = this_item(), unit = peel(outer, launch.groups), output = peel(outer, launch.outputs);
    size_t from = (outer * r.inputs + load(r.places + output)) * launch.groups.value + unit;
    store((Unit *)r.y.data + this_item(), load((const Unit *)r.x + from));
}

/* A thread interpolates four floats. */
__global__ void __launch_bounds__(THREADS) blend_kernel(EXINT_ARGUMENT resample_launch launch) {
    const exint_cuda_resampling &r = launch.resampling;
    if (this_item() >= launch.items) return;
    unsigned outer = this_item(), first = 4 * peel(outer, launch.groups), output = peel(outer, launch.outputs);
    unsigned count = at_most(4, (unsigned)r.inner - first);
    float sums[4] = {-0.0F, -0.0F, -0.0F, -0.0F}; /* so that the first term is a plain product */
    uint32_t bits[4];
    for (size_t tap = (size_t)output * r.taps, end = tap + r.taps; tap < end; tap++) {
        float weight = load(r.weights + tap);
        load_as<uint32_t>(r.x, {(ptrdiff_t)((outer * r.inputs + load(r.places + tap)) * r.inner + first), count, 1},
                          bits);
        EXINT_UNROLL
        for (int i = 0; i < 4; i++) sums[i] = fmaf(exint_float_of(bits[i]), weight, sums[i]);
    }
    from_reals(r.y, sums, bits);
    store_span(r.y.data, r.y.type, {(ptrdiff_t)((outer * r.outputs + output) * r.inner + first), count, 1}, bits);
}

exint_cuda_result launch_groups(void (*kernel)(resample_launch), const exint_cuda_resampling &r, size_t groups,
                                void *stream) {
    size_t items = r.outer * r.outputs * groups;
    const resample_launch launch = {r, (unsigned)items, divisor(groups), divisor(r.outputs)};
    return launch_items(kernel, items, &launch, stream);
}

} // namespace

exint_cuda_result resample(const exint_cuda_resampling *r, void *stream) {
    if (r->outer * r->outputs * r->inner > EXINT_CUDA_MOST_ITEMS) return EXINT_CUDA_TOO_LARGE;
    if (r->weights) return launch_groups(blend_kernel, *r, divide_up<size_t>(r->inner, 4), stream);
    size_t bytes = r->inner * r->element_size, offsets = bytes | (uintptr_t)r->x | (uintptr_t)r->y.data;
    if (offsets % 16 == 0) return launch_groups(pick_kernel<pack<uint32_t, 4>>, *r, bytes / 16, stream);
    if (offsets % 4 == 0) return launch_groups(pick_kernel<uint32_t>, *r, bytes / 4, stream);
    return launch_groups(pick_kernel<uint8_t>, *r, bytes, stream);
}

} // namespace exint
