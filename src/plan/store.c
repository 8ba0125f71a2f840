#include "plan/store.h"

#include "base/lock.h"
#include "base/map.h"
#include "base/size.h"

#include <string.h>

/* Keys are arrays of words, so that no padding is compared. */
typedef struct entry {
    exint_filter *filter;
    char *data;
    void *memory; /* to free with it */
    struct entry *next;
    uint64_t key[];
} entry;

struct exint_store {
    exint_context *context;
    exint_mutex lock;
    exint_arena arena;
    exint_map filters, constants, packed;
    entry *entries;
    char *slab; /* where packed data goes next */
    size_t slab_left, packed_bytes;
    exint_spare_packings spares;
};

exint_status exint_store_create(exint_context *context, exint_store **store, exint_error *error) {
    EXINT_TRY(exint_allocate(&context->heap, 1, sizeof **store, (void *)store, error));
    exint_store *made = *store;
    *made = (exint_store){.context = context, .lock = EXINT_NEW_MUTEX, .arena = {.heap = &context->heap}};
    made->filters = made->constants = made->packed = (exint_map){.arena = &made->arena};
    return EXINT_OK;
}

void exint_store_destroy(exint_store *store) {
    if (!store) return;
    exint_heap *heap = &store->context->heap;
    for (entry *at = store->entries; at; at = at->next) {
        if (at->filter) exint_filter_destroy(at->filter);
        exint_free(heap, at->memory);
    }
    exint_mutex_destroy(&store->lock);
    exint_arena_free(&store->arena);
    exint_free(heap, store);
}

static bool free_packings(exint_store *store, bool (*free_some)(exint_filter *filter)) {
    bool has_freed = false;
    exint_lock(&store->lock);
    for (entry *at = store->entries; at; at = at->next)
        if (at->filter) has_freed |= free_some(at->filter);
    exint_unlock(&store->lock);
    if (has_freed) store->spares.are_closed = true;
    return has_freed;
}

bool exint_store_trim(exint_store *store) { return free_packings(store, exint_filter_trim); }

bool exint_store_drop_winograd(exint_store *store) { return free_packings(store, exint_filter_drop_winograd); }

void exint_store_reopen(exint_store *store) {
    if (!store->spares.are_closed) return;
    free_packings(store, exint_filter_drop_unused);
    store->spares.are_closed = false;
}

/* Finds a key's entry, or adds an empty one. The caller holds the lock. */
static exint_status entry_for(exint_store *store, exint_map *map, const void *key, size_t bytes, entry **found,
                              exint_error *error) {
    *found = exint_map_find(map, key, bytes);
    if (*found) return EXINT_OK;
    EXINT_TRY(exint_arena_take(&store->arena, 1, sizeof(entry) + bytes, (void *)found, error));
    (*found)->next = store->entries;
    store->entries = *found;
    return exint_map_add(map, memcpy((*found)->key, key, bytes), bytes, *found, error);
}

static exint_status filter_for(exint_store *store, const void *key, size_t bytes, const exint_weights *weights,
                               exint_filter **filter, exint_error *error) {
    entry *found;
    EXINT_TRY(entry_for(store, &store->filters, key, bytes, &found, error));
    if (!found->filter) {
        EXINT_TRY(exint_filter_create(store->context, weights, &found->filter, error));
        exint_filter_count_spares(found->filter, &store->spares);
    }
    *filter = found->filter;
    return EXINT_OK;
}

exint_status exint_store_filter(exint_store *store, const exint_weights *weights, exint_filter **filter,
                                exint_error *error) {
    const exint_weights *w = weights;
    const uint64_t head[] = {(uintptr_t)w->data,
                             w->half ? w->half : w->type,
                             w->groups,
                             w->outputs,
                             w->inputs,
                             w->height,
                             w->width,
                             (uint64_t)w->output_stride,
                             (uint64_t)w->input_stride,
                             (uint64_t)w->y_stride,
                             (uint64_t)w->x_stride,
                             w->zero_count ? (uint64_t)w->zeros[0] : 0};
    size_t bytes = sizeof head + (w->zero_count > 1 ? w->zero_count * sizeof *w->zeros : 0);
    char *long_key = NULL;
    if (bytes > sizeof head) {
        EXINT_TRY(exint_allocate(&store->context->heap, 1, bytes, (void *)&long_key, error));
        memcpy(long_key, head, sizeof head);
        memcpy(long_key + sizeof head, w->zeros, bytes - sizeof head);
    }
    exint_lock(&store->lock);
    exint_status status = filter_for(store, long_key ? (const void *)long_key : head, bytes, w, filter, error);
    exint_unlock(&store->lock);
    exint_free(&store->context->heap, long_key);
    return status;
}

static char *find_data(exint_store *store, const exint_map *map, const void *key, size_t bytes) {
    exint_lock(&store->lock);
    const entry *found = exint_map_find(map, key, bytes);
    char *data = found ? found->data : NULL;
    exint_unlock(&store->lock);
    return data;
}

const char *exint_store_recall(exint_store *store, const uint64_t *key, size_t key_bytes) {
    return find_data(store, &store->packed, key, key_bytes);
}

/* A model with many small matrices has them share large blocks, which get huge pages. What such a slab leaves unused is
 * a small part of what was packed before it. */
static exint_status make_room(exint_store *store, size_t bytes, exint_error *error) {
    enum { HUGE_PAGE = 2 << 20, LARGEST_SLAB = 4 * HUGE_PAGE };
    if (bytes <= store->slab_left) return EXINT_OK;
    size_t wanted = exint_min(store->packed_bytes / 2 / HUGE_PAGE * HUGE_PAGE, LARGEST_SLAB);
    size_t size = bytes <= wanted / 4 ? wanted : bytes;
    entry *owner;
    EXINT_TRY(exint_arena_take(&store->arena, 1, sizeof *owner, (void *)&owner, error));
    owner->next = store->entries;
    store->entries = owner;
    EXINT_TRY(exint_allocate(&store->context->heap, 1, size, (void *)&owner->memory, error));
    store->slab = owner->memory;
    store->slab_left = size;
    return EXINT_OK;
}

exint_status exint_store_packed(exint_store *store, const uint64_t *key, size_t key_bytes, size_t bytes,
                                exint_pack_fn *pack, const void *job, const char **packed, exint_error *error) {
    entry *found;
    bytes = exint_checked_add(bytes, -bytes % EXINT_CACHE_LINE);
    exint_lock(&store->lock);
    exint_status status = entry_for(store, &store->packed, key, key_bytes, &found, error);
    if (status == EXINT_OK && !found->data) {
        status = make_room(store, bytes, error);
        if (status == EXINT_OK) status = pack(job, store->slab, error);
        if (status == EXINT_OK) {
            found->data = store->slab;
            store->slab += bytes;
            store->slab_left -= bytes;
            store->packed_bytes += bytes;
        }
    }
    if (status == EXINT_OK) *packed = found->data;
    exint_unlock(&store->lock);
    return status;
}

typedef struct {
    uint64_t data, quant, type, rank, dims[EXINT_MAX_RANK];
} view_key;

static view_key key_of(const exint_view *view) {
    view_key key = {.data = (uintptr_t)exint_view_data(view),
                    .quant = (uintptr_t)view->form.quant,
                    .type = view->form.type,
                    .rank = (uint64_t)view->shape.rank};
    memcpy(key.dims, view->shape.dims, key.rank * sizeof *key.dims);
    return key;
}

char *exint_store_find(exint_store *store, const exint_view *source) {
    view_key key = key_of(source);
    return find_data(store, &store->constants, &key, sizeof key);
}

/* A small buffer lies in its builder's arena, and has to be copied. The caller holds the lock. */
static exint_status keep(exint_store *store, const view_key *key, exint_buffer *buffer, exint_error *error) {
    exint_heap *heap = &store->context->heap;
    entry *found;
    EXINT_TRY(entry_for(store, &store->constants, key, sizeof *key, &found, error));
    if (found->data) { /* another session was quicker */
        if (buffer->owned) exint_free(heap, buffer->data);
    } else if (buffer->owned) {
        found->data = found->memory = buffer->data;
    } else {
        EXINT_TRY(exint_allocate(heap, 1, buffer->bytes, (void *)&found->memory, error));
        found->data = memcpy(found->memory, buffer->data, buffer->bytes);
    }
    buffer->data = found->data;
    buffer->kind = EXINT_BUFFER_LASTING;
    buffer->owned = false;
    return EXINT_OK;
}

exint_status exint_store_keep(exint_store *store, const exint_view *source, exint_buffer *buffer, exint_error *error) {
    view_key key = key_of(source);
    exint_lock(&store->lock);
    exint_status status = keep(store, &key, buffer, error);
    exint_unlock(&store->lock);
    return status;
}
