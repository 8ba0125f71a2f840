/* Memory that is handed out piece by piece and freed whole. One thread at a time. */
#ifndef EXINT_BASE_ARENA_H
#define EXINT_BASE_ARENA_H

#include "base/heap.h"
#include "base/size.h"

#include <string.h>

/* Starts as {.heap = heap}. */
typedef struct {
    exint_heap *heap;
    struct exint_arena_block *blocks;
    char *next;
    size_t left;
} exint_arena;

enum { EXINT_ARENA_ALIGNMENT = 16, EXINT_ARENA_BLOCK_BYTES = 32 << 10 };

/* A piece of this size has a block to itself. Under a sanitizer each has, so that it sees their ends. */
#ifdef EXINT_SANITIZED
enum { EXINT_LARGE_PIECE = 1 };
#else
enum { EXINT_LARGE_PIECE = EXINT_ARENA_BLOCK_BYTES / 8 };
#endif

/* For the next function, when the piece is large or the block is full. */
exint_status exint_arena_grow(exint_arena *arena, size_t bytes, void **piece, exint_error *error);

/* As exint_allocate, but small pieces are aligned to 16 bytes only. */
static inline exint_status exint_arena_take_raw(exint_arena *arena, size_t bytes, void *result, exint_error *error) {
    exint_status status = EXINT_OK;
    void *piece = arena->next;
    size_t taken = exint_round_up(exint_max(bytes, 1), EXINT_ARENA_ALIGNMENT);
    if (bytes < EXINT_LARGE_PIECE && taken <= arena->left) {
        arena->next += taken;
        arena->left -= taken;
    } else {
        status = exint_arena_grow(arena, bytes, &piece, error);
    }
    memcpy(result, (const void *)&piece, sizeof piece);
    return status;
}

/* The same, zeroed. */
exint_status exint_arena_take(exint_arena *arena, size_t count, size_t size, void *result, exint_error *error);

/* Frees every piece; the arena can then be used again. */
void exint_arena_free(exint_arena *arena);

#endif
