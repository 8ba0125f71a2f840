/* The exported table, and its share of the CUDA runtime. */
#include "cuda/launch.cuh"

#include <mutex>
#include <stdio.h>

namespace exint {
namespace {

static_assert((int)EXINT_CUDA_NO_MEMORY == (int)cudaErrorMemoryAllocation);

/* Waiting for the whole device would spoil a capture on another thread, so the two take turns. */
std::mutex capturing;

/* Calls FUNCTION with the first device current, and leaves the caller's choice as it was. */
template <auto FUNCTION, class Result, class... Arguments> Result on_first_device(Arguments... arguments) {
    struct visit {
        int home = 0;
        visit() {
            if (cudaGetDevice(&home) == cudaSuccess && home != 0) (void)cudaSetDevice(0);
        }
        ~visit() {
            if (home != 0) (void)cudaSetDevice(home);
        }
    } guard;
    return FUNCTION(arguments...);
}

const char *explain(exint_cuda_result result) {
    switch (result) {
    case EXINT_CUDA_TOO_LARGE: return "a tensor has 2^31 elements or more";
    case EXINT_CUDA_ELSEWHERE: return "the memory is not the first CUDA device's";
    case cudaErrorInsufficientDriver: return "the NVIDIA driver is missing, or too old for this build";
    default: return cudaGetErrorString((cudaError_t)result);
    }
}

exint_cuda_result describe(exint_cuda_device *device) {
    cudaDeviceProp properties;
    int count = 0;
    if (cudaError_t failure = cudaGetDeviceCount(&count)) return failure;
    if (count == 0) return cudaErrorNoDevice;
    if (cudaError_t failure = cudaGetDeviceProperties(&properties, 0)) return failure;
    (void)snprintf(device->name, sizeof device->name, "%s", properties.name);
    device->architecture = 10 * properties.major + properties.minor;
    device->processors = properties.multiProcessorCount;
    device->memory = properties.totalGlobalMem;
    return cudaSuccess;
}

exint_cuda_result allocate(size_t bytes, void **memory) { return cudaMalloc(memory, bytes); }

void release(void *memory) {
    const std::lock_guard turn(capturing);
    (void)cudaFree(memory);
}

exint_cuda_result locate(const void *memory) {
    cudaPointerAttributes where;
    if (cudaError_t failure = cudaPointerGetAttributes(&where, memory)) return failure;
    bool is_here = where.type == cudaMemoryTypeManaged || (where.type == cudaMemoryTypeDevice && where.device == 0);
    return is_here ? 0 : EXINT_CUDA_ELSEWHERE;
}

exint_cuda_result copy(void *to, const void *from, size_t bytes, void *stream) {
    return bytes ? cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, (cudaStream_t)stream) : cudaSuccess;
}

exint_cuda_result stream_create(void **stream) {
    return cudaStreamCreateWithFlags((cudaStream_t *)stream, cudaStreamNonBlocking);
}

void stream_destroy(void *stream) { (void)cudaStreamDestroy((cudaStream_t)stream); }
exint_cuda_result stream_wait(void *stream) { return cudaStreamSynchronize((cudaStream_t)stream); }

exint_cuda_result device_wait() {
    const std::lock_guard turn(capturing);
    return cudaDeviceSynchronize();
}

/* The device's default pool returns its memory to the driver whenever someone waits, and is not exint's to change. */
cudaError_t find_pool(cudaMemPool_t *found) {
    static std::mutex making;
    static cudaMemPool_t pool;
    const std::lock_guard turn(making);
    if (!pool) {
        cudaMemPoolProps properties = {};
        properties.allocType = cudaMemAllocationTypePinned;
        properties.location.type = cudaMemLocationTypeDevice;
        if (cudaError_t failure = cudaMemPoolCreate(found, &properties)) return failure;
        uint64_t kept_bytes = 1 << 30;
        (void)cudaMemPoolSetAttribute(pool = *found, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
    }
    *found = pool;
    return cudaSuccess;
}

exint_cuda_result borrow(size_t bytes, void **memory, void *stream) {
    cudaMemPool_t pool;
    if (cudaError_t failure = find_pool(&pool)) return failure;
    return cudaMallocFromPoolAsync(memory, bytes, pool, (cudaStream_t)stream);
}

void give_back(void *memory, void *stream) { (void)cudaFreeAsync(memory, (cudaStream_t)stream); }

exint_cuda_result allocate_pinned(size_t bytes, void **memory) {
    return cudaHostAlloc(memory, bytes, cudaHostAllocDefault);
}

void release_pinned(void *memory) {
    const std::lock_guard turn(capturing);
    (void)cudaFreeHost(memory);
}

bool is_pinned(const void *address) {
    cudaPointerAttributes where;
    return cudaPointerGetAttributes(&where, address) == cudaSuccess && where.type == cudaMemoryTypeHost;
}

exint_cuda_result mark(void **event, void *stream) {
    cudaError_t failure = *event ? cudaSuccess : cudaEventCreateWithFlags((cudaEvent_t *)event, cudaEventDisableTiming);
    return failure ? failure : cudaEventRecord((cudaEvent_t)*event, (cudaStream_t)stream);
}

exint_cuda_result follow(void *event, void *stream) {
    return cudaStreamWaitEvent((cudaStream_t)stream, (cudaEvent_t)event, 0);
}

exint_cuda_result event_wait(void *event) { return cudaEventSynchronize((cudaEvent_t)event); }
void event_destroy(void *event) { (void)cudaEventDestroy((cudaEvent_t)event); }

/* Relaxed, so that other threads may go on allocating meanwhile. */
exint_cuda_result graph_begin(void *stream) {
    capturing.lock();
    cudaError_t result = cudaStreamBeginCapture((cudaStream_t)stream, cudaStreamCaptureModeRelaxed);
    if (result != cudaSuccess) capturing.unlock();
    return result;
}

exint_cuda_result graph_end(void *stream, void **graph) {
    const std::lock_guard turn(capturing, std::adopt_lock);
    cudaGraph_t captured;
    if (cudaError_t failure = cudaStreamEndCapture((cudaStream_t)stream, &captured)) return failure;
    cudaError_t result = cudaGraphInstantiateWithFlags((cudaGraphExec_t *)graph, captured, 0);
    (void)cudaGraphDestroy(captured);
    return result;
}

exint_cuda_result graph_run(void *graph, void *stream) {
    return cudaGraphLaunch((cudaGraphExec_t)graph, (cudaStream_t)stream);
}

void graph_destroy(void *graph) { (void)cudaGraphExecDestroy((cudaGraphExec_t)graph); }

} // namespace
} // namespace exint

#define ENTRY(name) .name = exint::on_first_device<exint::name>

const exint_cuda_table exint_cuda = {
    .interface = EXINT_CUDA_INTERFACE,
    .version = EXINT_VERSION,
    .explain = exint::explain,
    .describe = exint::describe,
    ENTRY(allocate),
    ENTRY(release),
    ENTRY(locate),
    ENTRY(copy),
    ENTRY(stream_create),
    ENTRY(stream_destroy),
    ENTRY(stream_wait),
    ENTRY(device_wait),
    ENTRY(borrow),
    ENTRY(give_back),
    ENTRY(allocate_pinned),
    ENTRY(release_pinned),
    ENTRY(is_pinned),
    ENTRY(mark),
    ENTRY(follow),
    ENTRY(event_wait),
    ENTRY(event_destroy),
    ENTRY(graph_begin),
    ENTRY(graph_end),
    ENTRY(graph_run),
    ENTRY(graph_destroy),
    ENTRY(product),
    ENTRY(plain),
    ENTRY(unroll),
    ENTRY(transform_input),
    ENTRY(transform_output),
    ENTRY(pool),
    ENTRY(map),
    ENTRY(evaluate),
    ENTRY(softmax),
    ENTRY(normalize),
    ENTRY(reduce),
    ENTRY(resample),
    ENTRY(quantize_dynamically),
    ENTRY(finish_dynamic),
    ENTRY(attend),
    ENTRY(encode_rows),
    ENTRY(decode_rows),
    ENTRY(encode),
    ENTRY(contract),
};
