/* Runs a block, a fiber for each thread, on the schedule that shows a missing barrier best: one warp goes on alone
 * until it reaches a barrier, and one lane until it needs its warp. Their order is reversed in every other block. */
#include "cuda/primitives.cuh"
#include "fiber.h"

#include <vector>

dim3 threadIdx(0), blockIdx(0);

namespace model {
namespace {

constexpr unsigned WARP = 32, MOST_THREADS = 1024;
constexpr size_t MOST_SHARED = 48 << 10; /* on every architecture, unless a kernel is given leave to take more */
constexpr int GARBAGE = 0xFF;            /* NaN, to floats */

struct async_copy {
    char *to;
    const char *from;
    size_t group;
};

struct thread {
    fiber stack;
    enum { READY, WITH_WARP, AT_BARRIER, DONE } state;
    warp_instruction *instruction;
    void *operands;
    const void *barrier; /* where in the code it is */
    std::vector<async_copy> copies;
    size_t groups; /* committed */
};

thread threads[MOST_THREADS];
const std::function<void()> *kernel;
alignas(128) char shared[MOST_SHARED];
size_t shared_size;
bool is_reversed;

thread &self() { return threads[threadIdx.x]; }

void run_threads_for_ever() {
    for (;;) {
        (*kernel)();
        if (!self().copies.empty()) fail("a thread ended with copies in flight");
        self().state = thread::DONE;
        fiber::pause();
    }
}

void run_warp(unsigned first) {
    const thread *lanes = threads + first;
    for (;;) {
        for (unsigned i = 0; i < WARP; i++) {
            threadIdx.x = first + (is_reversed ? WARP - 1 - i : i);
            if (self().state == thread::READY) self().stack.resume(run_threads_for_ever);
        }
        void *operands[WARP];
        unsigned joined = 0;
        for (unsigned i = 0; i < WARP; i++)
            if (lanes[i].state == thread::WITH_WARP) {
                if (lanes[i].instruction != lanes[0].instruction)
                    fail("the lanes of a warp run different instructions");
                operands[joined++] = lanes[i].operands;
            }
        if (joined == 0) return;
        if (joined < WARP) fail("only %u lanes of a warp came to an instruction that needs all", joined);
        lanes[0].instruction(operands);
        for (unsigned i = 0; i < WARP; i++) threads[first + i].state = thread::READY;
    }
}

void run_block(unsigned count) {
    is_reversed = !is_reversed;
    memset(shared, GARBAGE, shared_size);
    for (unsigned i = 0; i < count; i++) threads[i].groups = 0;
    do {
        for (unsigned i = 0; i < count; i++) threads[i].state = thread::READY, threads[i].barrier = nullptr;
        for (unsigned first = 0; first < count; first += WARP) run_warp(is_reversed ? count - WARP - first : first);
        for (unsigned i = 0; i < count; i++)
            if (threads[i].barrier != threads[0].barrier) fail("the threads of a block diverge at a barrier");
    } while (threads[0].state != thread::DONE);
}

void need_async_copies() {
    if (settings().architecture < 80) fail("cp.async needs sm_80");
}

} // namespace

void run_grid(const std::function<void()> &thread, unsigned blocks, unsigned count, size_t shared_count) {
    if (blocks == 0 || blocks > INT32_MAX || count == 0 || count > MOST_THREADS || count % WARP != 0)
        fail("a launch of %u blocks of %u threads", blocks, count);
    if (shared_count > MOST_SHARED) fail("a launch with %zu bytes of shared memory", shared_count);
    kernel = &thread;
    shared_size = shared_count;
    for (unsigned i = 0; i < blocks; i++) {
        blockIdx.x = blocks - 1 - i;
        run_block(count);
    }
}

void join_warp(warp_instruction *instruction, void *operands) {
    thread &t = self();
    t.state = thread::WITH_WARP, t.instruction = instruction, t.operands = operands;
    fiber::pause();
}

char *shared_bytes(const void *address, size_t count) {
    size_t offset = (uintptr_t)address - (uintptr_t)shared;
    if (offset > shared_size || count > shared_size - offset)
        fail("a kernel touches %p, which is neither the device's memory nor its block's", address);
    return shared + offset;
}

char *access(const void *address, size_t count, size_t alignment) {
    if ((uintptr_t)address % alignment != 0) fail("an access of %zu bytes at %p is not aligned", count, address);
    return is_device_address(address) ? global_bytes(address, count) : shared_bytes(address, count);
}

/* A copy may land at any time until it is waited for. So its target is spoilt at once, and filled only then. */
void wait_for_copies(size_t left) {
    need_async_copies();
    thread &t = self();
    auto copy = t.copies.begin();
    for (; copy != t.copies.end() && copy->group + left < t.groups; ++copy) memcpy(copy->to, copy->from, 16);
    t.copies.erase(t.copies.begin(), copy);
}

} // namespace model

void exint::copy_async(void *to, const void *from, bool present) {
    using namespace model;
    static const char zeros[16] = {};
    need_async_copies();
    if (((uintptr_t)to | (uintptr_t)from) % 16 != 0) fail("cp.async is not aligned to 16 bytes");
    self().copies.push_back({shared_bytes(to, 16), present ? global_bytes(from, 16) : zeros, self().groups});
    memset(to, GARBAGE, 16);
}

void exint::commit_copies() {
    model::need_async_copies();
    model::self().groups++;
}

char *exint::shared_memory() { return model::shared; }

__attribute__((noinline)) void exint::block_barrier() {
    model::self().state = model::thread::AT_BARRIER;
    model::self().barrier = __builtin_return_address(0);
    model::fiber::pause();
}
