/* base/system.h on Windows, but for its files. */
#include "base/system/windows.h"

#include "base/size.h"

#include <malloc.h>
#include <math.h>
#include <process.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *exint_system_allocate(size_t bytes) { return _aligned_malloc(bytes, EXINT_CACHE_LINE); }
void exint_system_free(void *memory) { _aligned_free(memory); }

/* Each of these objects is one pointer that starts as NULL, and none needs to be destroyed. */
void exint_mutex_destroy(exint_mutex *mutex) { (void)mutex; }
void exint_mutex_lock(exint_mutex *mutex) { AcquireSRWLockExclusive((SRWLOCK *)mutex); }
void exint_mutex_unlock(exint_mutex *mutex) { ReleaseSRWLockExclusive((SRWLOCK *)mutex); }

void exint_condition_destroy(exint_condition *condition) { (void)condition; }
void exint_condition_signal(exint_condition *condition) { WakeConditionVariable((CONDITION_VARIABLE *)condition); }

void exint_condition_wait(exint_condition *condition, exint_mutex *mutex) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

void exint_call_once(exint_once *once, void (*function)(void)) {
    BOOL is_first;
    if (!InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL) || !is_first) return;
    function();
    InitOnceComplete((INIT_ONCE *)once, 0, NULL);
}

static unsigned __stdcall run_thread(void *argument) {
    const exint_thread *thread = argument;
    thread->main(thread->argument);
    return 0;
}

bool exint_thread_start(exint_thread *thread) {
    thread->handle.state = (void *)_beginthreadex(NULL, 0, run_thread, thread, 0, NULL);
    return thread->handle.state != NULL;
}

void exint_thread_join(exint_thread *thread) {
    WaitForSingleObject(thread->handle.state, INFINITE);
    CloseHandle(thread->handle.state);
}

void exint_thread_yield(void) { SwitchToThread(); }
void exint_thread_nap(void) { Sleep(1); }

int exint_thread_core(void) { return -1; }
void exint_thread_leave_core(int core) { (void)core; }

unsigned long exint_process_id(void) { return GetCurrentProcessId(); }

void exint_system_watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
}

uint64_t exint_now_ns(void) {
    const int64_t second = 1000000000;
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (uint64_t)(ticks.QuadPart / rate.QuadPart * second +
                      ticks.QuadPart % rate.QuadPart * second / rate.QuadPart);
}

const char *exint_system_trusted_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* A bare name is not looked for in the current folder. */
void *exint_library_open(const char *path, char *why, size_t room) {
    HMODULE library = LoadLibraryExA(path, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    if (!library) (void)snprintf(why, room, "%s: Windows error %lu", path, GetLastError());
    return library;
}

void *exint_library_find(void *library, const char *symbol) { return (void *)GetProcAddress(library, symbol); }
void exint_library_close(void *library) { FreeLibrary(library); }

/* The mask is that of one group, of at most 64 cores. It is empty for a process that already spans several. */
size_t exint_system_cores(void) {
    DWORD_PTR allowed = 0, all;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    return allowed ? (size_t)__builtin_popcountll(allowed)
                   : exint_max(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
}

size_t exint_system_useful_cores(void) { return exint_system_cores(); }

/* The first core stands for all. */
void exint_system_read_caches(exint_caches *caches) {
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION list[512]; /* for 64 cores, and their caches and packages */
    DWORD bytes = sizeof list;
    if (!GetLogicalProcessorInformation(list, &bytes)) return;
    size_t second = 0, third = 0;
    for (const SYSTEM_LOGICAL_PROCESSOR_INFORMATION *at = list; at < list + bytes / sizeof *list; at++) {
        if (at->Relationship != RelationCache || !(at->ProcessorMask & 1)) continue;
        if (at->Cache.Type == CacheInstruction || at->Cache.Size == 0) continue;
        size_t share = exint_divide_up(at->Cache.Size, (size_t)__builtin_popcountll(at->ProcessorMask));
        if (at->Cache.Level == 1) caches->l1_bytes = share;
        if (at->Cache.Level == 2) caches->l2_bytes = share, second = at->Cache.Size;
        if (at->Cache.Level == 3) third = at->Cache.Size;
    }
    if (second || third) caches->l3_bytes = third ? third : second;
}

/* Windows makes room for a thread's tiles when it first uses them. */
bool exint_system_offers_tiles(void) { return true; }
bool exint_system_request_tiles(void) { return true; }

/* Stands in for fmaf, which MinGW's runtime rounds twice. The product is exact in double. The sum is rounded to odd,
 * which keeps all that its rounding to float can depend on. */
float exint_fmaf(float a, float b, float c) {
    double product = (double)a * b, sum = product + c, part_of_c = sum - product;
    double error = (product - (sum - part_of_c)) + (c - part_of_c);
    uint64_t bits;
    memcpy(&bits, &sum, sizeof bits);
    if (isfinite(sum) && error != 0 && bits % 2 == 0) bits += (error > 0) == (sum > 0) ? 1 : UINT64_MAX;
    memcpy(&sum, &bits, sizeof sum);
    return (float)sum;
}
