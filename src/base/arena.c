#include "base/arena.h"

struct exint_arena_block {
    struct exint_arena_block *previous;
    _Alignas(EXINT_CACHE_LINE) char bytes[];
};

exint_status exint_arena_grow(exint_arena *arena, size_t bytes, void **piece, exint_error *error) {
    bool is_large = bytes >= EXINT_LARGE_PIECE;
    struct exint_arena_block *block;
    *piece = NULL;
    EXINT_TRY(exint_allocate(arena->heap, 1,
                             exint_checked_add(sizeof *block, is_large ? bytes : EXINT_ARENA_BLOCK_BYTES),
                             (void *)&block, error));
    block->previous = arena->blocks;
    arena->blocks = block;
    *piece = block->bytes;
    if (is_large) return EXINT_OK;
    size_t taken = exint_round_up(exint_max(bytes, 1), EXINT_ARENA_ALIGNMENT);
    arena->next = block->bytes + taken;
    arena->left = EXINT_ARENA_BLOCK_BYTES - taken;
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
