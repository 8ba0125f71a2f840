/* The device's memory and streams. Work runs as late as it may, when someone waits for it, so a missing wait shows. */
#include "cuda_runtime.h"
#include "model.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

using work = std::function<void()>;

struct model_graph {
    std::vector<work> kernels;
};

struct model_stream {
    std::deque<work> queue;
    size_t started = 0;
    std::unique_ptr<model_graph> capture;

    void run_until(size_t count) {
        while (started < count) {
            work next = std::move(queue.front());
            queue.pop_front();
            started++;
            next();
        }
    }
    size_t queued() const { return started + queue.size(); }
};

struct model_pool {};

struct model_event {
    std::shared_ptr<model_stream> stream;
    size_t position = 0;
};

namespace model {
namespace {

/* An address is a bit that no host address has, the number of its allocation, and an offset. Numbers are not reused. */
constexpr uintptr_t DEVICE_BIT = 1ULL << 55;
constexpr int OFFSET_BITS = 34;

struct allocation {
    std::unique_ptr<char[]> bytes;
    size_t count;
};

/* A queued copy's stretch of pinned memory. */
struct pinned_use {
    const char *start, *end;
    bool is_written;
};

struct device_state {
    std::mutex lock;
    std::vector<allocation> allocations;
    std::map<const char *, size_t> pinned; /* the size of each block */
    std::list<pinned_use> pinned_uses;
    size_t used = 0;
    model_pool pool;
    std::map<cudaStream_t, std::shared_ptr<model_stream>> streams = {{nullptr, std::make_shared<model_stream>()}};
};

/* Never destroyed, as handles may be released while the process exits. */
device_state &device = *new device_state;

#define LOCKED const std::lock_guard<std::mutex> locked(model::device.lock)

std::string variable(const char *name, const char *otherwise) { return getenv(name) ? getenv(name) : otherwise; }

void log(const char *line) {
    FILE *file = settings().log.empty() ? nullptr : fopen(settings().log.c_str(), "a");
    if (file && (fprintf(file, "%s\n", line) < 0 || fclose(file) != 0)) fail("cannot write the log");
}

allocation &allocation_at(const void *address) {
    size_t number = ((uintptr_t)address - DEVICE_BIT) >> OFFSET_BITS;
    if (!is_device_address(address) || number >= device.allocations.size() || !device.allocations[number].bytes)
        fail("%p is not allocated on the device", address);
    return device.allocations[number];
}

cudaError_t allocate(void **memory, size_t bytes, const char *word) {
    if (bytes > settings().memory - device.used || bytes >> OFFSET_BITS) return cudaErrorMemoryAllocation;
    log(word);
    *memory = (void *)(DEVICE_BIT + (device.allocations.size() << OFFSET_BITS));
    device.allocations.push_back({std::unique_ptr<char[]>(new char[bytes]), bytes});
    memset(device.allocations.back().bytes.get(), 0xFF, bytes);
    device.used += bytes;
    return cudaSuccess;
}

void release(void *memory) {
    allocation &a = allocation_at(memory);
    if (global_bytes(memory, 0) != a.bytes.get()) fail("%p is not the start of an allocation", memory);
    device.used -= a.count;
    a.bytes.reset();
}

const std::shared_ptr<model_stream> &find(cudaStream_t handle) {
    auto found = device.streams.find(handle);
    if (found == device.streams.end()) fail("%p is no stream", (void *)handle);
    return found->second;
}

/* exint's graphs hold kernels only. */
model_stream &not_capturing(cudaStream_t handle) {
    if (find(handle)->capture) fail("a stream that is being captured is given more than a kernel");
    return *find(handle);
}

bool is_pinned(const void *address, size_t count) {
    auto after = device.pinned.upper_bound((const char *)address);
    if (after == device.pinned.begin()) return false;
    const auto &[start, size] = *std::prev(after);
    size_t offset = (uintptr_t)address - (uintptr_t)start;
    if (offset < size && count > size - offset)
        fail("%zu bytes at offset %zu overrun %zu pinned ones", count, offset, size);
    return offset < size;
}

/* Hardware may move the bytes at any moment until the copy has been waited for. So they must stay as they are until
 * then, a target holds nothing that can be read, and two copies may share the stretch only if both read it. */
work pinned_copy(char *host, const void *on_device, size_t bytes, bool to_host) {
    for (const pinned_use &other : device.pinned_uses)
        if (other.start < host + bytes && host < other.end && (to_host || other.is_written))
            fail("pinned memory is given to a copy while an earlier one may still use it");
    auto use = device.pinned_uses.insert(device.pinned_uses.end(), {host, host + bytes, to_host});
    if (to_host) memset(host, 0xEE, bytes);
    return [=, before = std::vector<char>(host, host + bytes)] {
        if (memcmp(host, before.data(), bytes) != 0) fail("pinned memory was written while a copy was in flight");
        char *far = global_bytes(on_device, bytes);
        memcpy(to_host ? host : far, to_host ? far : host, bytes);
        device.pinned_uses.erase(use);
    };
}

} // namespace

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "GPU model, last in block %u, thread %u: ", blockIdx.x, threadIdx.x);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "\n");
    va_end(arguments);
    abort();
}

const device_settings &settings() {
    static const device_settings &read =
        *new device_settings{std::stoi(variable("EXINT_MODEL_ARCHITECTURE", "80")),
                             std::stoull(variable("EXINT_MODEL_MEMORY", "4294967296")),
                             variable("EXINT_MODEL_FAULT", ""), variable("EXINT_MODEL_LOG", "")};
    return read;
}

bool is_device_address(const void *address) { return (uintptr_t)address / DEVICE_BIT == 1; }

char *global_bytes(const void *address, size_t count) {
    const allocation &a = allocation_at(address);
    size_t offset = (uintptr_t)address % (1ULL << OFFSET_BITS);
    if (offset + count > a.count) fail("%zu bytes at offset %zu overrun an allocation of %zu", count, offset, a.count);
    return a.bytes.get() + offset;
}

} // namespace model

using namespace model;

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorNoDevice ? "no CUDA-capable device is detected" : "out of memory";
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = 1;
    return settings().fault == "driver"   ? cudaErrorInsufficientDriver
           : settings().fault == "device" ? cudaErrorNoDevice
                                          : cudaSuccess;
}

cudaError_t cudaGetDevice(int *index) { return *index = 0, cudaSuccess; }
cudaError_t cudaSetDevice(int index) { return index == 0 ? cudaSuccess : cudaErrorNoDevice; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int) {
    *properties = {"Host model", settings().memory, settings().architecture / 10, settings().architecture % 10, 108};
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr, int) {
    return *value = settings().architecture / 10, cudaSuccess;
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    LOCKED;
    return allocate(memory, bytes, "allocate");
}

cudaError_t cudaDeviceSynchronize() {
    LOCKED;
    for (auto &[handle, stream] : device.streams) not_capturing(handle).run_until(stream->queued());
    return cudaSuccess;
}

cudaError_t cudaFree(void *memory) {
    cudaDeviceSynchronize();
    LOCKED;
    log("free");
    release(memory);
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned) {
    LOCKED;
    if (settings().fault == "pinning" || !(*memory = malloc(bytes))) return cudaErrorMemoryAllocation;
    log("pin");
    device.pinned[(const char *)*memory] = bytes;
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *memory) {
    cudaDeviceSynchronize();
    LOCKED;
    log("unpin");
    if (!device.pinned.erase((const char *)memory)) fail("%p is not the start of pinned memory", memory);
    free(memory);
    return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const cudaMemPoolProps *) {
    return *pool = &device.pool, cudaSuccess;
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void *) { return cudaSuccess; }

cudaError_t cudaMallocFromPoolAsync(void **memory, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
    LOCKED;
    if (pool != &device.pool || bytes == 0) fail("%zu bytes from the pool %p", bytes, (void *)pool);
    not_capturing(stream);
    return allocate(memory, bytes, "borrow");
}

cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream) {
    LOCKED;
    log("give back");
    not_capturing(stream).queue.push_back([memory] { release(memory); });
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *memory) {
    LOCKED;
    cudaMemoryType on_host = is_pinned(memory, 0) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered;
    *attributes = {is_device_address(memory) ? cudaMemoryTypeDevice : on_host, 0};
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind, cudaStream_t stream) {
    LOCKED;
    bool from_host = !is_device_address(from), to_host = !is_device_address(to);
    log(from_host ? "upload" : to_host ? "download" : "copy");
    char *host = (char *)(to_host ? to : from);
    if (from_host != to_host && is_pinned(host, bytes)) {
        not_capturing(stream).queue.push_back(pinned_copy(host, to_host ? from : to, bytes, to_host));
        return cudaSuccess;
    }
    std::vector<char> staged((const char *)from, (const char *)from + (from_host ? bytes : 0));
    not_capturing(stream).queue.push_back([=, staged = std::move(staged)] {
        memcpy(to_host ? to : global_bytes(to, bytes), from_host ? staged.data() : global_bytes(from, bytes), bytes);
    });
    return cudaSuccess;
}

cudaError_t model_launch(work thread, dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t handle) {
    LOCKED;
    work launch = [=] { run_grid(thread, grid.x, block.x, shared_bytes); };
    model_stream &stream = *find(handle);
    log(stream.capture ? "capture" : "kernel");
    if (stream.capture)
        stream.capture->kernels.push_back(launch);
    else
        stream.queue.push_back(launch);
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *handle, unsigned) {
    LOCKED;
    auto stream = std::make_shared<model_stream>();
    device.streams[ *handle = stream.get()] = stream;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
    LOCKED;
    log("wait");
    model_stream &stream = not_capturing(handle);
    stream.run_until(stream.queued());
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
    cudaStreamSynchronize(handle);
    LOCKED;
    device.streams.erase(handle);
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) { return *event = new model_event, cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
    LOCKED;
    log("mark");
    *event = {find(handle), not_capturing(handle).queued()};
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    LOCKED;
    log("wait");
    if (event->stream) event->stream->run_until(event->position);
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned) {
    LOCKED;
    log("follow");
    if (event->stream) not_capturing(handle).queue.push_back([at = *event] { at.stream->run_until(at.position); });
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode) {
    LOCKED;
    if (!handle) fail("the default stream cannot be captured");
    not_capturing(handle).capture = std::make_unique<model_graph>();
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t *graph) {
    LOCKED;
    if (!(*graph = find(handle)->capture.release())) fail("the stream is not being captured");
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *runnable, cudaGraph_t graph, unsigned long long) {
    return *runnable = new model_graph(*graph), cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t handle) {
    LOCKED;
    log("graph");
    for (const work &kernel : runnable->kernels) not_capturing(handle).queue.push_back(kernel);
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) { return delete runnable, cudaSuccess; }
