/* All of exint's memory comes from a heap: the caller's allocator, and a cap. It is safe for many threads. */
#ifndef EXINT_BASE_HEAP_H
#define EXINT_BASE_HEAP_H

#include "base/status.h"

#include <exint/context.h>

#include <stdatomic.h>
#include <stddef.h>

typedef struct {
    exint_allocator allocator;
    size_t limit; /* 0: none */
    atomic_size_t used;
} exint_heap;

/* A NULL allocator means the C library's. */
void exint_heap_init(exint_heap *heap, const exint_allocator *allocator, size_t limit);

/* `result` is the address of any pointer to an object. It receives count * size bytes, aligned to a cache line and
 * never NULL, or NULL on failure. */
exint_status exint_allocate(exint_heap *heap, size_t count, size_t size, void *result, exint_error *error);
exint_status exint_allocate_zeroed(exint_heap *heap, size_t count, size_t size, void *result, exint_error *error);
void exint_free(exint_heap *heap, void *memory);

/* The bytes that this thread has allocated less those that it has freed, in all heaps and modulo SIZE_MAX + 1. The
 * change over a call is what that call kept, whatever other threads do. */
size_t exint_thread_balance(void);

#endif
