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

static size_t slice_bytes(const exint_addressing *a) {
    return exint_shape_span(&a->data, a->rank, a->data.rank) * a->element_size;
}

#define SPECIALIZED static inline __attribute__((always_inline))

/* What an entry does with its own slice, and the one that it names. */
typedef enum { GATHER, SCATTER, MERGE } action;

/* Goes through the entries in order. */
typedef struct {
    int64_t own[EXINT_MAX_RANK];       /* the next entry's coordinates */
    ptrdiff_t strides[EXINT_MAX_RANK]; /* what a step along each adds to the place in the data, in bytes */
    ptrdiff_t place;
} cursor;

static exint_status start_at(const exint_addressing *a, size_t entry, cursor *c, exint_error *error) {
    *c = (cursor){0};
    int64_t rest = (int64_t)entry;
    for (int axis = a->entries.rank - 1; axis >= 0; rest /= a->entries.dims[axis--]) {
        c->own[axis] = rest % a->entries.dims[axis];
        if (axis >= a->rank || (axis >= a->first_listed && axis < a->first_listed + a->listed)) continue;
        if (a->entries.dims[axis] > a->data.dims[axis])
            return check_index(a->data.dims[axis], (size_t)a->data.dims[axis], error);
        c->strides[axis] = a->strides[axis] * (ptrdiff_t)a->element_size;
        c->place += c->own[axis] * c->strides[axis];
    }
    return EXINT_OK;
}

/* Along the last axis, and on to the next row if that ends there. */
static void advance(const exint_shape *entries, int last, size_t count, cursor *c) {
    c->place += (ptrdiff_t)count * c->strides[last];
    c->own[last] += (int64_t)count;
    for (int axis = last; axis > 0 && c->own[axis] == entries->dims[axis]; axis--) {
        c->place += c->strides[axis - 1] - c->own[axis] * c->strides[axis];
        c->own[axis] = 0, c->own[axis - 1]++;
    }
}

SPECIALIZED void merge(exint_joiner joiner, size_t size, size_t bytes, char *place, const char *update) {
    enum { SHORT = 32 };
    if (bytes >= SHORT)
        joiner.row(bytes / size, place, (const void *[]){place, update}, NULL);
    else
        for (size_t at = 0; at < bytes; at += size) exint_join(joiner, place + at, place + at, update + at);
}

typedef struct {
    const exint_addressing *addressing;
    const int64_t *indices;
    const char *from; /* the data, or the updates */
    char *to;
    atomic_bool *failed;
} places_job;

/* An entry has `listed` indices, and a slice has `bytes`. */
SPECIALIZED exint_status visit_sized(action what, size_t listed, size_t bytes, const places_job *j, size_t entry,
                                     size_t end, exint_error *error) {
    const exint_addressing a = *j->addressing;
    const int64_t *indices = j->indices + entry * listed;
    const char *from = j->from;
    char *to = j->to;
    const int last = a.entries.rank ? a.entries.rank - 1 : 0;
    size_t sizes[EXINT_MAX_RANK];
    ptrdiff_t strides[EXINT_MAX_RANK];
    for (size_t k = 0; k < listed; k++) {
        sizes[k] = (size_t)a.data.dims[(size_t)a.first_listed + k];
        strides[k] = a.strides[(size_t)a.first_listed + k] * (ptrdiff_t)a.element_size;
    }
    cursor c;
    EXINT_TRY(start_at(&a, entry, &c, error));
    while (entry < end) {
        size_t run = a.entries.rank ? exint_min(end - entry, (size_t)(a.entries.dims[last] - c.own[last])) : 1;
        const ptrdiff_t step = c.strides[last];
        ptrdiff_t start = c.place;
        for (size_t stop = entry + run; entry < stop; entry++, start += step) {
            ptrdiff_t place = start;
            for (size_t k = 0; k < listed; k++, indices++) {
                size_t at = (size_t)*indices;
                if (__builtin_expect(at >= sizes[k], 0)) {
                    at = resolve(*indices, sizes[k]);
                    if (at >= sizes[k]) return check_index(*indices, sizes[k], error);
                }
                place += (ptrdiff_t)at * strides[k];
            }
            if (what == GATHER) memcpy(to + entry * bytes, from + place, bytes);
            if (what == SCATTER) memcpy(to + place, from + entry * bytes, bytes);
            if (what == MERGE) merge(a.joiner, a.element_size, bytes, to + place, from + entry * bytes);
        }
        advance(&a.entries, last, run, &c);
    }
    return EXINT_OK;
}

/* The entries from `first` up to `end`, of which there is one at least. */
SPECIALIZED exint_status visit(action what, const places_job *j, size_t first, size_t end, exint_error *error) {
    size_t listed = (size_t)j->addressing->listed, bytes = slice_bytes(j->addressing);
    if (listed == 1 && bytes == 4) return visit_sized(what, 1, 4, j, first, end, error);
    if (listed == 1 && bytes == 8) return visit_sized(what, 1, 8, j, first, end, error);
    return visit_sized(what, listed, bytes, j, first, end, error);
}

static exint_status gather_entries(const places_job *j, size_t first, size_t end, exint_error *error) {
    return visit(GATHER, j, first, end, error);
}

static void gather_range(const void *job, size_t first, size_t count) {
    const places_job *j = job;
    if (gather_entries(j, first, first + count, NULL) != EXINT_OK) atomic_store(j->failed, true);
}

exint_status exint_gather_places(const exint_context *context, const exint_addressing *addressing, const void *data,
                                 const int64_t *indices, void *y, exint_error *error) {
    atomic_bool failed = false;
    size_t entries = exint_shape_count(&addressing->entries);
    places_job job = {.addressing = addressing, .indices = indices, .from = data, .to = y, .failed = &failed};
    exint_for_ranges(context, gather_range, &job, entries, 2 * (sizeof *indices + slice_bytes(addressing)));
    /* Again on this thread, so that the message is about the first bad index whatever the number of threads. */
    return atomic_load(&failed) ? gather_entries(&job, 0, entries, error) : EXINT_OK;
}

exint_status exint_scatter_places(const exint_addressing *addressing, const void *data, const int64_t *indices,
                                  const void *updates, void *y, exint_error *error) {
    size_t entries = exint_shape_count(&addressing->entries);
    if (y != data) memcpy(y, data, exint_shape_count(&addressing->data) * addressing->element_size);
    if (!entries) return EXINT_OK;
    places_job job = {.addressing = addressing, .indices = indices, .from = updates, .to = y};
    return addressing->joiner.function ? visit(MERGE, &job, 0, entries, error)
                                       : visit(SCATTER, &job, 0, entries, error);
}

size_t exint_count_non_zero(size_t count, const uint8_t *x) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) found += x[i] != 0;
    return found;
}

void exint_list_non_zero(const exint_shape *shape, const uint8_t *x, size_t found, int64_t *coordinates) {
    if (!shape->rank || !found) return;
    const int last = shape->rank - 1;
    const size_t length = (size_t)shape->dims[last];
    int64_t *columns = coordinates + (size_t)last * found, row[EXINT_MAX_RANK] = {0};
    for (size_t i = 0; i < found; x += length) {
        size_t first = i;
        for (size_t at = 0; at < length && i < found; i += x[at++] != 0)
            columns[i] = (int64_t)at; /* no branch to miss */
        for (int axis = 0; axis < last; axis++)
            for (size_t k = first; k < i; k++) coordinates[(size_t)axis * found + k] = row[axis];
        for (int axis = last - 1; axis >= 0 && ++row[axis] == shape->dims[axis]; axis--) row[axis] = 0;
    }
}
