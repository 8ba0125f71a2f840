/* Checks that the model finds the faults that it is there to find. Each is made in a process of its own. */
#include "cuda/primitives.cuh"

#include <csignal>
#include <cstdio>
#include <cstring>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

using namespace exint;

int failures;
uint32_t *global; /* 16 words */

uint32_t *shared() { return (uint32_t *)shared_memory(); }

/* `words` are expected on stderr; NULL stands for any way of dying. */
void expect_death(const char *name, const char *words, const std::function<void()> &fault) {
    int ends[2], status = 0;
    if (pipe(ends) != 0 || fflush(stdout) != 0) abort();
    pid_t child = fork();
    if (child == 0) {
        const rlimit none = {0, 0};
        if (setrlimit(RLIMIT_CORE, &none) == 0 && dup2(ends[1], STDERR_FILENO) >= 0) fault();
        _exit(0);
    }
    close(ends[1]);
    std::string said;
    for (char byte; read(ends[0], &byte, 1) == 1;) said += byte;
    close(ends[0]);
    bool died = waitpid(child, &status, 0) == child && status != 0 && (!words || said.find(words) != said.npos);
    printf("%-32s %s\n", name, died ? "found" : "MISSED");
    failures += !died;
}

void expect_kernel_death(const char *name, const char *words, const std::function<void()> &thread) {
    expect_death(name, words, [&] { model::run_grid(thread, 2, 64, 1024); });
}

void expect(uint32_t want, const uint32_t *address) {
    if (load(address) != want) model::fail("a wrong value");
}

void check_memory() {
    static uint32_t on_host;
    expect_death("the host reads the device", nullptr, [] { on_host = *(volatile uint32_t *)global; });
    expect_kernel_death("a kernel reads the host", "neither", [] { load(&on_host); });
    expect_kernel_death("past an allocation", "overrun", [] { load(global + 16); });
    expect_kernel_death("past shared memory", "neither", [] { load(shared() + 256); });
    expect_kernel_death("a misaligned vector", "not aligned", [] { load((uint64_t *)(global + 1)); });
    expect_kernel_death("a misaligned copy", "not aligned", [] { copy_async(shared(), global + 1); });
    expect_kernel_death("a misaligned matrix", "not aligned", [] {
        uint32_t words[4];
        load_matrices(words, shared() + 1);
    });
    expect_death("freed memory", "not allocated", [] {
        cudaFree(global);
        model::run_grid([] { load(global); }, 1, 32, 0);
    });
    expect_death("too much shared memory", "shared memory", [] { model::run_grid([] {}, 1, 32, (48 << 10) + 1); });
    expect_death("too many threads", "threads", [] { model::run_grid([] {}, 1, 1056, 0); });
}

void check_order() {
    expect_kernel_death("a barrier that some skip", "diverge", [] {
        if (threadIdx.x < 32) block_barrier();
    });
    expect_kernel_death("a shuffle that some skip", "lanes", [] {
        if (threadIdx.x != 3) shuffle_xor(0, 1);
    });
    expect_kernel_death("a missing barrier", "wrong value", [] {
        if (threadIdx.x == 0) store(shared(), 7U);
        warp_barrier();
        expect(7, shared());
    });
    expect_kernel_death("a copy that nobody waits for", "in flight", [] { copy_async(shared(), global); });
    expect_kernel_death("a wait for too few copies", "wrong value", [] {
        store(global, 7U);
        copy_async(shared() + 4 * threadIdx.x, global);
        commit_copies();
        wait_for_copies<1>();
        expect(7, shared() + 4 * threadIdx.x);
    });
}

void check_pinned_memory() {
    static char *pinned;
    if (cudaHostAlloc((void **)&pinned, 32, cudaHostAllocDefault) != cudaSuccess) abort();
    memset(pinned, 0, 32);
    auto upload = [](size_t bytes) { cudaMemcpyAsync(global, pinned, bytes, cudaMemcpyDefault, nullptr); };
    auto download = [] { cudaMemcpyAsync(pinned, global, 32, cudaMemcpyDefault, nullptr); };
    expect_death("past pinned memory", "overrun", [&] { upload(33); });
    expect_death("pinned memory refilled too early", "in flight", [&] {
        upload(32);
        pinned[31] = 1;
        cudaStreamSynchronize(nullptr);
    });
    expect_death("a download over an upload", "an earlier one", [&] { upload(32), download(); });
    expect_death("an upload of a download", "an earlier one", [&] { download(), upload(32); });
    cudaFreeHost(pinned);
}

} // namespace

int main() {
    if (cudaMalloc((void **)&global, 64) != cudaSuccess) return 1;
    check_memory();
    check_order();
    check_pinned_memory();
    return failures > 0;
}
