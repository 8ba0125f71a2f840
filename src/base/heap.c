#include "base/heap.h"

#include "base/limits.h"
#include "base/size.h"
#include "base/system.h"

#include <string.h>

/* Each block starts with a cache line that holds its size. */
enum { HEADER = EXINT_CACHE_LINE };

static _Thread_local size_t thread_balance;

size_t exint_thread_balance(void) { return thread_balance; }

static void *system_allocate(void *user, size_t bytes) {
    (void)user;
    return exint_system_allocate(bytes);
}

static void system_release(void *user, void *memory, size_t bytes) {
    (void)user, (void)bytes;
    exint_system_free(memory);
}

void exint_heap_init(exint_heap *heap, const exint_allocator *allocator, size_t limit) {
    heap->allocator =
        allocator ? *allocator : (exint_allocator){.allocate = system_allocate, .release = system_release};
    heap->limit = limit;
    atomic_init(&heap->used, 0);
}

exint_status exint_allocate(exint_heap *heap, size_t count, size_t size, void *result, exint_error *error) {
    char *block = NULL;
    memcpy(result, (const void *)&block, sizeof block);
    size_t bytes = exint_checked_mul(count, size);
    if (bytes > EXINT_MAX_TENSOR_BYTES)
        return exint_fail(error, EXINT_LIMIT, "this needs a block of memory above the limit of %llu bytes",
                          (unsigned long long)EXINT_MAX_TENSOR_BYTES);
    bytes += HEADER;
    size_t used = atomic_fetch_add(&heap->used, bytes);
    bool over_cap = heap->limit != 0 && used + bytes > heap->limit;
    if (!over_cap) block = heap->allocator.allocate(heap->allocator.user, bytes);
    if (!block) {
        atomic_fetch_sub(&heap->used, bytes);
        if (!over_cap) return exint_fail(error, EXINT_NO_MEMORY, "out of memory: could not allocate %zu bytes", bytes);
        return exint_fail(error, EXINT_LIMIT, "%zu more bytes, with %zu in use, would pass the memory cap of %zu",
                          bytes, used, heap->limit);
    }
    thread_balance += bytes;
    memcpy(block, &bytes, sizeof bytes);
    block += HEADER;
    memcpy(result, (const void *)&block, sizeof block);
    return EXINT_OK;
}

exint_status exint_allocate_zeroed(exint_heap *heap, size_t count, size_t size, void *result, exint_error *error) {
    void *memory;
    exint_status status = exint_allocate(heap, count, size, (void *)&memory, error);
    if (status == EXINT_OK) memset(memory, 0, count * size);
    memcpy(result, (const void *)&memory, sizeof memory);
    return status;
}

void exint_free(exint_heap *heap, void *memory) {
    if (!memory) return;
    char *block = (char *)memory - HEADER;
    size_t bytes;
    memcpy(&bytes, block, sizeof bytes);
    atomic_fetch_sub(&heap->used, bytes);
    thread_balance -= bytes;
    heap->allocator.release(heap->allocator.user, block, bytes);
}
