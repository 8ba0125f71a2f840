#include "ops/ranking.h"

#include "base/shape.h"
#include "base/size.h"
#include "ops/functions.h"
#include "ops/ranges.h"

#include <assert.h>
#include <math.h>
#include <string.h>

typedef struct {
    uint64_t key;
    size_t index;
} candidate;

/* Keys are ordered as the numbers are, with NaN the largest. `type` is a wide one. */
static uint64_t key_of(exint_type type, const void *data, size_t index) {
    const uint64_t sign = 1ULL << 63;
    if (!exint_is_float(type)) return ((const uint64_t *)data)[index] ^ (type == EXINT_INT64 ? sign : 0);
    double number = type == EXINT_FLOAT32 ? ((const float *)data)[index] : ((const double *)data)[index];
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    if (isnan(number)) return UINT64_MAX;
    return number < 0 ? ~bits : bits | sign;
}

static bool is_better(candidate a, candidate b) { return a.key != b.key ? a.key > b.key : a.index < b.index; }

static void sift_down(candidate *heap, size_t count, size_t at) {
    candidate moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_better(heap[child + 1], heap[child]);
        if (!is_better(heap[child], moving)) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static void make_heap(candidate *heap, size_t count) {
    for (size_t i = count / 2; i > 0; i--) sift_down(heap, count, i - 1);
}

static size_t take_best(candidate *heap, size_t *count) {
    size_t best = heap->index;
    *heap = heap[--*count];
    sift_down(heap, *count, 0);
    return best;
}

typedef void heap_row_fn(const void *job, size_t row, candidate *heap);

typedef struct {
    heap_row_fn *run;
    const void *job;
    size_t rows, columns, tasks;
    candidate *heaps;
} heap_rows;

/* Each task has a heap of its own, so there are no more of them than threads. */
static size_t heap_count(const exint_context *context, size_t rows, size_t columns) {
    enum { PASSES = 4 }; /* to fill a heap and order it */
    size_t worth = exint_range_count(context, rows, PASSES * columns * sizeof(candidate));
    return exint_min(exint_min(worth, context->threads), rows);
}

static size_t heap_bytes(const exint_context *context, size_t rows, size_t columns) {
    return exint_checked_mul(heap_count(context, rows, columns), columns * sizeof(candidate));
}

static void run_heap_rows(const void *job, size_t task, size_t thread) {
    (void)thread;
    const heap_rows *h = job;
    size_t end = exint_share_start(h->rows, h->tasks, task + 1);
    for (size_t row = exint_share_start(h->rows, h->tasks, task); row < end; row++)
        h->run(h->job, row, h->heaps + task * h->columns);
}

/* Calls `run` on each row, with room for a heap of `columns` candidates. */
static void for_heap_rows(const exint_context *context, heap_row_fn *run, const void *job, size_t rows, size_t columns,
                          void *scratch) {
    heap_rows h = {.run = run,
                   .job = job,
                   .rows = rows,
                   .columns = columns,
                   .tasks = heap_count(context, rows, columns),
                   .heaps = scratch};
    exint_pool_run(context->pool, run_heap_rows, &h, h.tasks);
}

typedef struct {
    exint_selection selection;
    const char *x;
    char *values;
    int64_t *columns;
} top_k_job;

static void select_in_row(const void *job, size_t row, candidate *heap) {
    const top_k_job *j = job;
    const exint_selection s = j->selection;
    size_t size = exint_type_size(s.type), left = s.columns;
    const char *x = j->x + row * s.columns * size;
    uint64_t flip = s.smallest ? UINT64_MAX : 0;
    for (size_t i = 0; i < left; i++) heap[i] = (candidate){.key = key_of(s.type, x, i) ^ flip, .index = i};
    make_heap(heap, left);
    for (size_t at = row * s.k; at < (row + 1) * s.k; at++) {
        size_t best = take_best(heap, &left);
        memcpy(j->values + at * size, x + best * size, size);
        j->columns[at] = (int64_t)best;
    }
}

size_t exint_top_k_scratch_bytes(const exint_context *context, const exint_selection *selection) {
    return heap_bytes(context, selection->rows, selection->columns);
}

void exint_top_k(const exint_context *context, const exint_selection *selection, const void *x, void *values,
                 int64_t *columns, void *scratch) {
    assert(selection->k <= selection->columns);
    top_k_job job = {.selection = *selection, .x = x, .values = values, .columns = columns};
    for_heap_rows(context, select_in_row, &job, selection->rows, selection->columns, scratch);
}

static bool overlaps(const exint_suppression *s, const float *boxes, size_t a, size_t b) {
    float areas[] = {1, 1}, shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        float low[2], high[2];
        for (int i = 0; i < 2; i++) {
            const float *box = boxes + 4 * (i ? b : a) + axis;
            low[i] = s->is_centred ? box[0] - box[2] / 2 : fminf(box[0], box[2]);
            high[i] = s->is_centred ? box[0] + box[2] / 2 : fmaxf(box[0], box[2]);
            areas[i] *= high[i] - low[i];
        }
        float length = (high[0] < high[1] ? high[0] : high[1]) - (low[0] > low[1] ? low[0] : low[1]);
        if (!(length > 0)) return false;
        shared *= length;
    }
    return shared / (areas[0] + areas[1] - shared) > s->overlap;
}

typedef struct {
    const exint_suppression *suppression;
    const float *boxes, *scores;
    int64_t (*kept)[3];
} suppression_job;

enum { IMAGE, CLASS, BOX };

/* A row is one class of one image. It has `most` entries of the output to itself, and ends them with a box of -1 if it
 * keeps fewer. */
static void suppress_in_row(const void *job, size_t row, candidate *heap) {
    const suppression_job *j = job;
    const exint_suppression *s = j->suppression;
    const float *boxes = j->boxes + row / s->classes * s->count * 4, *scores = j->scores + row * s->count;
    int64_t (*entries)[3] = j->kept + row * s->most;
    size_t left = 0, kept = 0;
    for (size_t i = 0; i < s->count; i++)
        if (!s->has_least_score || scores[i] > s->least_score)
            heap[left++] = (candidate){.key = key_of(EXINT_FLOAT32, scores, i), .index = i};
    make_heap(heap, left);
    while (left && kept < s->most) {
        size_t box = take_best(heap, &left), rival = 0;
        while (rival < kept && !overlaps(s, boxes, box, (size_t)entries[rival][BOX])) rival++;
        if (rival == kept) entries[kept++][BOX] = (int64_t)box;
    }
    if (kept < s->most) entries[kept][BOX] = -1;
}

size_t exint_suppression_scratch_bytes(const exint_context *context, const exint_suppression *suppression) {
    return heap_bytes(context, suppression->images * suppression->classes, suppression->count);
}

size_t exint_suppress(const exint_context *context, const exint_suppression *suppression, const float *boxes,
                      const float *scores, int64_t (*kept)[3], void *scratch) {
    size_t rows = suppression->images * suppression->classes, most = suppression->most, found = 0;
    assert(most <= suppression->count);
    if (!rows || !most) return 0;
    suppression_job job = {.suppression = suppression, .boxes = boxes, .scores = scores, .kept = kept};
    for_heap_rows(context, suppress_in_row, &job, rows, suppression->count, scratch);
    for (size_t row = 0; row < rows; row++) /* closes the gaps between the rows' entries */
        for (size_t at = row * most; at < (row + 1) * most && kept[at][BOX] >= 0; at++, found++) {
            kept[found][IMAGE] = (int64_t)(row / suppression->classes);
            kept[found][CLASS] = (int64_t)(row % suppression->classes);
            kept[found][BOX] = kept[at][BOX];
        }
    return found;
}
