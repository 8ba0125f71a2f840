/* Dynamic quantization, and the epilogue of the products that follow it. The scale and the zero point stay in the
 * device's memory, so the host need not wait for them. */
#include "cuda/divisor.cuh"
#include "cuda/elements.cuh"

namespace exint {
namespace {

/* A part is a block's share of the elements: every so many stretches of four for each thread. */
struct quantizing_launch {
    exint_cuda_dynamic_quantizing quantizing;
    unsigned parts;
};

/* How far some floats go below 0, and above it. */
struct alignas(8) reach {
    float below, above;

    EXINT_DEVICE void include(reach other) { below = fmaxf(below, other.below), above = fmaxf(above, other.above); }
};

constexpr unsigned WARPS = THREADS / WARP;

/* Gives each thread the reach of all. */
EXINT_DEVICE reach reach_of_block(reach own) {
    EXINT_UNROLL
    for (int half = WARP / 2; half > 0; half /= 2)
        own.include({shuffle_xor(own.below, half), shuffle_xor(own.above, half)});
    auto *warps = (reach *)shared_memory();
    if (threadIdx.x % WARP == 0) store(warps + threadIdx.x / WARP, own);
    block_barrier();
    EXINT_UNROLL
    for (unsigned i = 0; i < WARPS; i++) own.include(load(warps + i));
    return own;
}

/* Calls visit(where, bits) with each four of this thread's floats. */
template <class Visit> EXINT_DEVICE void visit_share(const quantizing_launch &launch, Visit visit) {
    unsigned count = (unsigned)launch.quantizing.count;
    for (unsigned first = 4 * this_item(); first < count; first += 4 * THREADS * launch.parts) {
        const span where = {first, at_most(4, count - first), 1};
        uint32_t bits[4];
        load_as<uint32_t>(launch.quantizing.x, where, bits);
        visit(where, bits);
    }
}

__global__ void __launch_bounds__(THREADS) measure_kernel(EXINT_ARGUMENT quantizing_launch launch) {
    reach own = {};
    visit_share(launch, [&](span, const uint32_t (&bits)[4]) {
        EXINT_UNROLL
        for (uint32_t element : bits) {
            float x = exint_float_of(element);
            own.include({-x, x == x ? x : INFINITY});
        }
    });
    own = reach_of_block(own);
    if (threadIdx.x == 0) store((reach *)launch.quantizing.scratch + blockIdx.x, own);
}

/* Each block finds the scale for itself, which saves a launch. */
__global__ void __launch_bounds__(THREADS) quantize_kernel(EXINT_ARGUMENT quantizing_launch launch) {
    const exint_cuda_dynamic_quantizing &q = launch.quantizing;
    reach all = {};
    for (unsigned i = threadIdx.x; i < launch.parts; i += THREADS) all.include(load((const reach *)q.scratch + i));
    all = reach_of_block(all);
    float range = all.below + all.above, scale = range == 0 ? 1 : range / UINT8_MAX;
    exint_codes codes = {.zero = 0, .low = 0, .high = UINT8_MAX};
    codes.zero = exint_quantize(all.below, scale, codes);
    if (this_item() == 0) store(q.scale, scale), store(q.zero, (uint8_t)codes.zero);
    visit_share(launch, [&](span where, uint32_t (&bits)[4]) {
        EXINT_UNROLL
        for (uint32_t &element : bits) element = (uint32_t)exint_quantize(exint_float_of(element), scale, codes);
        store_as<uint8_t>(q.y, where, bits);
    });
}

struct finish_launch {
    exint_cuda_dynamic_epilogue epilogue;
    unsigned items;
    divisor channels;
};

/* A thread has one sum. Padding gave it nothing, so the zero point is taken off for the other taps only. */
__global__ void __launch_bounds__(THREADS) finish_kernel(EXINT_ARGUMENT finish_launch launch) {
    const exint_cuda_dynamic_epilogue &e = launch.epilogue;
    const exint_cuda_image &in = e.input;
    if (this_item() >= launch.items) return;
    unsigned pixel = this_item(), channel = peel(pixel, launch.channels);
    uint32_t *place = e.sums + pixel * e.pitch + channel, sum = load(place), weights = 0;
    const exint_cuda_dynamic_channel c = load(e.table + channel);
    int32_t zero = in.zero + (e.zero ? code_of(e.zero_type, load((const uint8_t *)e.zero)) : 0);
    const window w(in, pixel);
    for (unsigned ky = 0; ky < in.y.kernel; ky++)
        for (unsigned kx = 0; kx < in.x.kernel; kx++)
            if (w.find(in, ky, kx) >= 0) weights += load(e.tap_sums + (ky * in.x.kernel + kx) * e.channels + channel);
    int64_t total = (int64_t)(int32_t)(sum - (uint32_t)zero * weights) + c.bias;
    if (!e.scale) return store(place, (uint32_t)total);
    float y = exint_scale_total((float)total, 1, load(e.scale) * c.scale, -0.0F, e.act, e.post_scale);
    store(place, exint_bits_of(exint_clamp(y + c.offset, e.low, e.high)));
}

} // namespace

exint_cuda_result quantize_dynamically(const exint_cuda_dynamic_quantizing *quantizing, void *stream) {
    constexpr unsigned LEAST_PART = 8 * THREADS;
    if (quantizing->count > EXINT_CUDA_MOST_ITEMS) return EXINT_CUDA_TOO_LARGE;
    unsigned parts = (unsigned)quantizing->count / LEAST_PART + 1; /* an empty tensor has a scale too */
    const quantizing_launch launch = {*quantizing,
                                      parts < EXINT_CUDA_MOST_PARTS ? parts : unsigned{EXINT_CUDA_MOST_PARTS}};
    if (exint_cuda_result failure = launch_blocks(measure_kernel, launch.parts, WARPS * sizeof(reach), &launch, stream))
        return failure;
    return launch_blocks(quantize_kernel, launch.parts, WARPS * sizeof(reach), &launch, stream);
}

exint_cuda_result finish_dynamic(const exint_cuda_dynamic_epilogue *epilogue, void *stream) {
    size_t items = (size_t)output_pixels(epilogue->input) * epilogue->channels;
    const finish_launch launch = {*epilogue, (unsigned)items, divisor(epilogue->channels)};
    return launch_items(finish_kernel, items, &launch, stream);
}

} // namespace exint
