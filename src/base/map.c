#include "base/map.h"

#include <stdint.h>
#include <string.h>

typedef struct exint_map_entry {
    const void *key;
    size_t length;
    void *item;
} entry;

static uint64_t mix(uint64_t h, uint64_t word) {
    h = (h ^ word) * 0x9E3779B97F4A7C15U;
    return h ^ h >> 29;
}

/* A word at a time, seeded by the table's address so that a file cannot be written to collide. */
static size_t hash(const exint_map *map, const unsigned char *key, size_t length) {
    uint64_t h = mix((uintptr_t)map->entries, length), word;
    for (; length >= sizeof word; key += sizeof word, length -= sizeof word) {
        memcpy(&word, key, sizeof word);
        h = mix(h, word) + (uintptr_t)map->entries;
    }
    for (word = 0; length > 0; length--) word = word << 8 | *key++;
    return (size_t)(mix(mix(h, word), 0) >> 24);
}

/* The entry that holds the key, or the empty one where it belongs. */
static entry *locate(const exint_map *map, const void *key, size_t length) {
    for (size_t i = hash(map, key, length);; i++) {
        entry *at = &map->entries[i & (map->capacity - 1)];
        if (!at->item || (at->length == length && memcmp(at->key, key, length) == 0)) return at;
    }
}

void *exint_map_find(const exint_map *map, const void *key, size_t length) {
    return map->count ? locate(map, key, length)->item : NULL;
}

exint_status exint_map_add(exint_map *map, const void *key, size_t length, void *item, exint_error *error) {
    if (2 * map->count >= map->capacity) {
        exint_map grown = *map;
        grown.capacity = map->capacity ? 4 * map->capacity : 64;
        EXINT_TRY(exint_arena_take(map->arena, grown.capacity, sizeof(entry), (void *)&grown.entries, error));
        for (size_t i = 0; i < map->capacity; i++) {
            const entry *old = &map->entries[i];
            if (old->item) *locate(&grown, old->key, old->length) = *old;
        }
        *map = grown;
    }
    *locate(map, key, length) = (entry){.key = key, .length = length, .item = item};
    map->count++;
    return EXINT_OK;
}
