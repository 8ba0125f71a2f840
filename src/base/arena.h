/* Memory that is handed out piece by piece and freed whole. One thread at a time. */
#ifndef EXINT_BASE_ARENA_H
#define EXINT_BASE_ARENA_H

#include "base/heap.h"

/* Starts as {.heap = heap}. */
typedef struct {
    exint_heap *heap;
    struct exint_arena_block *blocks;
    char *next;
    size_t left;
} exint_arena;

/* As exint_allocate_zeroed, but small pieces are aligned to 16 bytes only. */
exint_status exint_arena_take(exint_arena *arena, size_t count, size_t size, void *result, exint_error *error);

/* The same, with any contents. */
exint_status exint_arena_take_raw(exint_arena *arena, size_t bytes, void *result, exint_error *error);

/* Frees every piece; the arena can then be used again. */
void exint_arena_free(exint_arena *arena);

#endif
