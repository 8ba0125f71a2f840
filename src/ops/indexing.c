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

enum { BATCH = 256 };

/* Goes through the entries in order. */
typedef struct {
    int64_t own[EXINT_MAX_RANK];       /* the next entry's coordinates */
    ptrdiff_t strides[EXINT_MAX_RANK]; /* what a step along each adds to the place in the data */
    ptrdiff_t place;
    const int64_t *listed;
} cursor;

static exint_status start_at(const exint_addressing *a, const int64_t *indices, size_t entry, cursor *c,
                             exint_error *error) {
    *c = (cursor){.listed = indices + entry * (size_t)a->listed};
    int64_t rest = (int64_t)entry;
    for (int axis = a->entries.rank - 1; axis >= 0; rest /= a->entries.dims[axis--]) {
        c->own[axis] = rest % a->entries.dims[axis];
        if (axis >= a->rank || (axis >= a->first_listed && axis < a->first_listed + a->listed)) continue;
        if (a->entries.dims[axis] > a->data.dims[axis])
            return check_index(a->data.dims[axis], (size_t)a->data.dims[axis], error);
        c->strides[axis] = a->strides[axis];
        c->place += c->own[axis] * a->strides[axis];
    }
    return EXINT_OK;
}

/* The part of the next entries' places that comes from their own coordinates. */
static void advance(const exint_shape *entries, cursor *c, size_t count, ptrdiff_t *places) {
    int last = entries->rank ? entries->rank - 1 : 0;
    for (size_t done = 0, run; done < count; done += run) {
        run = entries->rank ? exint_min(count - done, (size_t)(entries->dims[last] - c->own[last])) : 1;
        ptrdiff_t place = c->place, stride = c->strides[last];
        for (size_t i = 0; i < run; i++, place += stride) places[done + i] = place;
        c->place = place, c->own[last] += (int64_t)run;
        for (int axis = last; axis > 0 && c->own[axis] == entries->dims[axis]; axis--) {
            c->place += c->strides[axis - 1] - c->own[axis] * c->strides[axis];
            c->own[axis] = 0, c->own[axis - 1]++;
        }
    }
}

/* Where the next entries' slices start in the data, in elements. */
static exint_status locate(const exint_addressing *a, cursor *c, size_t count, ptrdiff_t *places, exint_error *error) {
    const size_t listed = (size_t)a->listed;
    const int64_t *indices = c->listed, *sizes = a->data.dims + a->first_listed;
    advance(&a->entries, c, count, places);
    c->listed += count * listed;
    for (size_t k = 0; k < listed; k++) {
        size_t size = (size_t)sizes[k], i = 0;
        ptrdiff_t stride = a->strides[(size_t)a->first_listed + k];
        for (size_t at; i < count && (at = resolve(indices[i * listed + k], size)) < size; i++)
            places[i] += (ptrdiff_t)at * stride;
        if (i == count) continue;
        for (i = 0;; i++) EXINT_TRY(check_index(indices[i], (size_t)sizes[i % listed], error)); /* finds the first */
    }
    return EXINT_OK;
}

static inline __attribute__((always_inline)) void move_sized(bool scatters, size_t count, const ptrdiff_t *places,
                                                             size_t size, size_t bytes, char *to, const char *from) {
    for (size_t i = 0; i < count; i++) {
        ptrdiff_t place = places[i] * (ptrdiff_t)size, own = (ptrdiff_t)(i * bytes);
        memcpy(to + (scatters ? place : own), from + (scatters ? own : place), bytes);
    }
}

/* Slices of `bytes`, between a dense list of them and their places, which count elements of `size`. */
static inline __attribute__((always_inline)) void move(bool scatters, size_t count, const ptrdiff_t *places,
                                                       size_t size, size_t bytes, char *to, const char *from) {
    switch (bytes) {
    case 1: move_sized(scatters, count, places, 1, 1, to, from); break;
    case 4: move_sized(scatters, count, places, size, 4, to, from); break;
    case 8: move_sized(scatters, count, places, size, 8, to, from); break;
    default: move_sized(scatters, count, places, size, bytes, to, from);
    }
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
    cursor c;
    EXINT_TRY(start_at(j->addressing, j->indices, first, &c, error));
    for (size_t done = 0; done < count; done += BATCH) {
        ptrdiff_t places[BATCH];
        size_t n = exint_min(BATCH, count - done);
        EXINT_TRY(locate(j->addressing, &c, n, places, error));
        move(false, n, places, j->addressing->element_size, j->slice_bytes, j->y + (first + done) * j->slice_bytes,
             j->data);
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
    exint_for_ranges(context, gather_range, &job, entries, 2 * (sizeof *indices + bytes));
    /* Again on this thread, so that the message is about the first bad index whatever the number of threads. */
    return atomic_load(&failed) ? gather_entries(&job, 0, entries, error) : EXINT_OK;
}

static void merge(const exint_addressing *a, size_t count, const ptrdiff_t *places, char *y, const char *updates) {
    enum { SHORT = 8 };
    const exint_joiner joiner = a->joiner;
    const size_t elements = slice_elements(a), size = a->element_size;
    for (size_t i = 0; i < count; i++, updates += elements * size) {
        char *place = y + (size_t)places[i] * size;
        if (elements >= SHORT)
            joiner.row(elements, place, (const void *[]){place, updates}, NULL);
        else
            for (size_t at = 0; at < elements * size; at += size)
                exint_join(joiner, place + at, place + at, updates + at);
    }
}

exint_status exint_scatter_places(const exint_addressing *addressing, const void *data, const int64_t *indices,
                                  const void *updates, void *y, exint_error *error) {
    const exint_addressing *a = addressing;
    size_t entries = exint_shape_count(&a->entries), bytes = slice_elements(a) * a->element_size;
    if (y != data) memcpy(y, data, exint_shape_count(&a->data) * a->element_size);
    if (!entries) return EXINT_OK;
    cursor c;
    EXINT_TRY(start_at(a, indices, 0, &c, error));
    for (size_t done = 0; done < entries; done += BATCH) {
        ptrdiff_t places[BATCH];
        size_t n = exint_min(BATCH, entries - done);
        const char *from = (const char *)updates + done * bytes;
        EXINT_TRY(locate(a, &c, n, places, error));
        if (a->joiner.function)
            merge(a, n, places, y, from);
        else
            move(true, n, places, a->element_size, bytes, y, from);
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
