#include "ops/indexing.h"

#include "base/size.h"
#include "numerics/quantize.h"
#include "ops/ranges.h"

#include <inttypes.h>
#include <string.h>

/* At least `size` if the index is out of range. */
static size_t resolve(int64_t index, size_t size) { return (size_t)index + (index < 0 ? size : 0); }

static exint_status check_index(int64_t index, size_t size, exint_error *error) {
    if (resolve(index, size) < size) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "index %" PRId64 " is out of range for an axis of size %zu", index, size);
}

/* The elements from `at` to `end`, in runs that share a scale. */
static void dequantize(const exint_block_gathering *g, size_t at, size_t end, float *y) {
    const size_t size = g->quantized.size, inner = g->quantized.inner;
    while (at < end) {
        size_t along = at / inner % size, run = 1;
        size_t cell = (at / inner / size * g->blocks + along / g->block) * inner + at % inner;
        if (inner == 1) run = exint_min(exint_min(g->block - along % g->block, size - along), end - at);
        float scale = exint_field_at(&g->scales, cell);
        size_t zero_at = cell / g->scales_a_row * g->zeros_a_row + cell % g->scales_a_row;
        int32_t zero = g->zeros.data ? exint_packed_at(&g->zeros, zero_at) : g->zero;
        for (; run; run--) *y++ = exint_dequantize(exint_packed_at(&g->codes, at++), scale, zero);
    }
}

typedef struct {
    exint_gathering gathering;
    const char *data;
    const exint_block_gathering *blocks; /* in place of `data` */
    const int64_t *indices;
    char *y;
} gather_job;

/* A slice is the `inner` elements for one index and one outer place. */
static void gather_slices(const void *job, size_t first, size_t count) {
    const gather_job j = *(const gather_job *)job;
    const exint_gathering g = j.gathering;
    size_t bytes = g.inner * g.element_size, outer = first / g.count, i = first % g.count;
    for (char *y = j.y + first * bytes; count; count--, y += bytes) {
        size_t slice = outer * g.size + resolve(j.indices[i], g.size);
        if (j.blocks)
            dequantize(j.blocks, slice * g.inner, (slice + 1) * g.inner, (float *)y);
        else
            memcpy(y, j.data + slice * bytes, bytes);
        if (++i == g.count) i = 0, outer++;
    }
}

static exint_status gather(const exint_context *context, const gather_job *job, exint_error *error) {
    const exint_gathering *g = &job->gathering;
    for (size_t i = 0; i < g->count; i++) EXINT_TRY(check_index(job->indices[i], g->size, error));
    exint_for_ranges(context, gather_slices, job, g->outer * g->count, 2 * g->inner * g->element_size);
    return EXINT_OK;
}

exint_status exint_gather(const exint_context *context, const exint_gathering *gathering, const void *data,
                          const int64_t *indices, void *y, exint_error *error) {
    return gather(context, &(gather_job){.gathering = *gathering, .data = data, .indices = indices, .y = y}, error);
}

exint_status exint_gather_blocks(const exint_context *context, const exint_block_gathering *gathering,
                                 const int64_t *indices, float *y, exint_error *error) {
    gather_job job = {.gathering = gathering->gathering, .blocks = gathering, .indices = indices, .y = (char *)y};
    return gather(context, &job, error);
}

static size_t slice_elements(const exint_addressing *a) { return exint_shape_span(&a->data, a->rank, a->data.rank); }

/* Which of the data's slices an entry names. */
static exint_status locate(const exint_addressing *a, const int64_t *indices, size_t entry, size_t *slice,
                           exint_error *error) {
    const int64_t *listed = indices + entry * (size_t)a->listed;
    int64_t own[EXINT_MAX_RANK] = {0}, rest = (int64_t)entry;
    for (int axis = a->entries.rank - 1; axis >= 0; rest /= a->entries.dims[axis--])
        own[axis] = rest % a->entries.dims[axis];
    *slice = 0;
    for (int axis = 0; axis < a->rank; axis++) {
        bool is_listed = axis >= a->first_listed && axis < a->first_listed + a->listed;
        int64_t index = is_listed ? listed[axis - a->first_listed] : own[axis];
        size_t size = (size_t)a->data.dims[axis];
        EXINT_TRY(check_index(index, size, error));
        *slice = *slice * size + resolve(index, size);
    }
    return EXINT_OK;
}

typedef struct {
    const exint_addressing *addressing;
    size_t slice_bytes;
    const char *data;
    const int64_t *indices;
    char *y;
    atomic_bool *failed;
} places_job;

static exint_status gather_entries(const places_job *j, size_t first, size_t count, exint_error *error) {
    for (size_t entry = first, slice; entry < first + count; entry++) {
        EXINT_TRY(locate(j->addressing, j->indices, entry, &slice, error));
        memcpy(j->y + entry * j->slice_bytes, j->data + slice * j->slice_bytes, j->slice_bytes);
    }
    return EXINT_OK;
}

static void gather_range(const void *job, size_t first, size_t count) {
    const places_job *j = job;
    if (gather_entries(j, first, count, NULL) != EXINT_OK) atomic_store(j->failed, true);
}

exint_status exint_gather_places(const exint_context *context, const exint_addressing *addressing, const void *data,
                                 const int64_t *indices, void *y, exint_error *error) {
    atomic_bool failed = false;
    size_t entries = exint_shape_count(&addressing->entries),
           bytes = slice_elements(addressing) * addressing->element_size;
    places_job job = {
        .addressing = addressing, .slice_bytes = bytes, .data = data, .indices = indices, .y = y, .failed = &failed};
    exint_for_ranges(context, gather_range, &job, entries, EXINT_CACHE_LINE + 2 * bytes);
    /* Again on this thread, so that the message is about the first bad index whatever the number of threads. */
    return atomic_load(&failed) ? gather_entries(&job, 0, entries, error) : EXINT_OK;
}

exint_status exint_scatter_places(const exint_addressing *addressing, const void *data, const int64_t *indices,
                                  const void *updates, void *y, exint_error *error) {
    const exint_addressing *a = addressing;
    size_t entries = exint_shape_count(&a->entries), elements = slice_elements(a), bytes = elements * a->element_size;
    if (y != data) memcpy(y, data, exint_shape_count(&a->data) * a->element_size);
    for (size_t entry = 0, slice; entry < entries; entry++) {
        EXINT_TRY(locate(a, indices, entry, &slice, error));
        const char *update = (const char *)updates + entry * bytes;
        char *place = (char *)y + slice * bytes;
        if (a->combine)
            a->combine(elements, place, (const void *[]){place, update}, NULL);
        else
            memcpy(place, update, bytes);
    }
    return EXINT_OK;
}

size_t exint_count_non_zero(size_t count, const uint8_t *x) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) found += x[i] != 0;
    return found;
}

void exint_list_non_zero(const exint_shape *shape, const uint8_t *x, size_t found, int64_t *coordinates) {
    for (size_t at = 0, i = 0; i < found; at++) {
        if (!x[at]) continue;
        int64_t rest = (int64_t)at;
        for (int axis = shape->rank - 1; axis >= 0; rest /= shape->dims[axis--])
            coordinates[(size_t)axis * found + i] = rest % shape->dims[axis];
        i++;
    }
}
