#include "base/arena.h"

#include "base/size.h"

#include <string.h>

struct exint_arena_block {
    struct exint_arena_block *previous;
    _Alignas(EXINT_CACHE_LINE) char bytes[];
};

enum { BLOCK_BYTES = 32 << 10, ALIGNMENT = 16 };

/* A piece of this size has a block to itself. Under a sanitizer each has, so that it sees their ends. */
#ifdef EXINT_SANITIZED
enum { LARGE_PIECE = 1 };
#else
enum { LARGE_PIECE = BLOCK_BYTES / 8 };
#endif

static exint_status add_block(exint_arena *arena, size_t bytes, char **start, exint_error *error) {
    struct exint_arena_block *block;
    EXINT_TRY(exint_allocate(arena->heap, 1, exint_checked_add(sizeof *block, bytes), (void *)&block, error));
    block->previous = arena->blocks;
    arena->blocks = block;
    *start = block->bytes;
    return EXINT_OK;
}

exint_status exint_arena_take_raw(exint_arena *arena, size_t bytes, void *result, exint_error *error) {
    char *piece = NULL;
    memcpy(result, (const void *)&piece, sizeof piece);
    if (bytes >= LARGE_PIECE) {
        EXINT_TRY(add_block(arena, bytes, &piece, error));
    } else {
        size_t taken = exint_round_up(exint_max(bytes, 1), ALIGNMENT);
        if (taken > arena->left) {
            EXINT_TRY(add_block(arena, BLOCK_BYTES, &arena->next, error));
            arena->left = BLOCK_BYTES;
        }
        piece = arena->next;
        arena->next += taken;
        arena->left -= taken;
    }
    memcpy(result, (const void *)&piece, sizeof piece);
    return EXINT_OK;
}

exint_status exint_arena_take(exint_arena *arena, size_t count, size_t size, void *result, exint_error *error) {
    size_t bytes = exint_checked_mul(count, size);
    void *piece;
    exint_status status = exint_arena_take_raw(arena, bytes, (void *)&piece, error);
    if (status == EXINT_OK) memset(piece, 0, bytes);
    memcpy(result, (const void *)&piece, sizeof piece);
    return status;
}

void exint_arena_free(exint_arena *arena) {
    while (arena->blocks) {
        struct exint_arena_block *block = arena->blocks;
        arena->blocks = block->previous;
        exint_free(arena->heap, block);
    }
    *arena = (exint_arena){.heap = arena->heap};
}
