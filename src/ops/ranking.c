#include "ops/ranking.h"

#include "base/shape.h"
#include "base/size.h"
#include "ops/ranges.h"

#include <assert.h>
#include <math.h>
#include <string.h>

typedef struct {
    uint64_t key;
    size_t index;
} candidate;

/* Keys are ordered as the numbers are, with NaN the largest. `type` is a wide one. */
static inline uint64_t key_of(exint_type type, const void *data, size_t index) {
    const uint64_t sign = 1ULL << 63;
    if (!exint_is_float(type)) return ((const uint64_t *)data)[index] ^ (type == EXINT_INT64 ? sign : 0);
    double number = type == EXINT_FLOAT32 ? ((const float *)data)[index] : ((const double *)data)[index];
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    if (isnan(number)) return UINT64_MAX;
    return (bits | sign) ^ -(uint64_t)(number < 0); /* no branch on the sign */
}

/* With no branch, as the outcome is a toss-up. */
static bool is_better(candidate a, candidate b) { return (a.key > b.key) | ((a.key == b.key) & (a.index < b.index)); }

static inline void sift_down(candidate *heap, size_t count, size_t at) {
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
    size_t rows, room, tasks;
    candidate *heaps;
} heap_rows;

/* Each task has a heap of its own, so there are no more of them than threads. */
static size_t heap_count(const exint_context *context, size_t rows, size_t columns) {
    enum { PASSES = 4 }; /* to fill a heap and order it */
    size_t worth = exint_range_count(context, rows, PASSES * columns * sizeof(candidate));
    return exint_min(exint_min(worth, context->threads), rows);
}

static size_t heap_bytes(const exint_context *context, size_t rows, size_t columns, size_t room) {
    return exint_checked_mul(heap_count(context, rows, columns), room * sizeof(candidate));
}

static void run_heap_rows(const void *job, size_t task, size_t thread) {
    (void)thread;
    const heap_rows *h = job;
    size_t end = exint_share_start(h->rows, h->tasks, task + 1);
    for (size_t row = exint_share_start(h->rows, h->tasks, task); row < end; row++)
        h->run(h->job, row, h->heaps + task * h->room);
}

/* Calls `run` on each row, with room for that many candidates. */
static void for_heap_rows(const exint_context *context, heap_row_fn *run, const void *job, size_t rows, size_t columns,
                          size_t room, void *scratch) {
    heap_rows h = {.run = run,
                   .job = job,
                   .rows = rows,
                   .room = room,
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

/* The first column from `i` on that might beat the one given. Most floats are ruled out without a key. */
static size_t next_contender(const exint_selection *s, const void *x, size_t i, size_t to_beat) {
    if (s->type != EXINT_FLOAT32) return i;
    const float *row = x, bar = row[to_beat];
    if (s->smallest)
        while (i < s->columns && row[i] >= bar) i++;
    else
        while (i < s->columns && row[i] <= bar) i++;
    return i;
}

/* The heap has the k best so far. Their keys and indices are inverted, which puts the worst of them on top. */
static void select_in_row(const void *job, size_t row, candidate *heap) {
    const top_k_job *j = job;
    const exint_selection s = j->selection;
    size_t size = exint_type_size(s.type);
    const char *x = j->x + row * s.columns * size;
    uint64_t flip = s.smallest ? 0 : UINT64_MAX;
    for (size_t i = 0; i < s.k; i++) heap[i] = (candidate){.key = key_of(s.type, x, i) ^ flip, .index = ~i};
    make_heap(heap, s.k);
    for (size_t i = s.k; (i = next_contender(&s, x, i, ~heap->index)) < s.columns; i++) {
        uint64_t key = key_of(s.type, x, i) ^ flip;
        if (key >= heap->key) continue;
        *heap = (candidate){.key = key, .index = ~i};
        sift_down(heap, s.k, 0);
    }
    for (size_t left = s.k; left;) {
        size_t worst = ~take_best(heap, &left), at = row * s.k + left;
        if (size == sizeof(float))
            memcpy(j->values + at * size, x + worst * size, sizeof(float));
        else
            memcpy(j->values + at * size, x + worst * size, sizeof(double));
        j->columns[at] = (int64_t)worst;
    }
}

size_t exint_top_k_scratch_bytes(const exint_context *context, const exint_selection *selection) {
    return heap_bytes(context, selection->rows, selection->columns, selection->k);
}

void exint_top_k(const exint_context *context, const exint_selection *selection, const void *x, void *values,
                 int64_t *columns, void *scratch) {
    assert(selection->k && selection->k <= selection->columns);
    top_k_job job = {.selection = *selection, .x = x, .values = values, .columns = columns};
    for_heap_rows(context, select_in_row, &job, selection->rows, selection->columns, selection->k, scratch);
}

typedef float floats4 __attribute__((vector_size(16), aligned(4)));
typedef int32_t mask4 __attribute__((vector_size(16)));

/* Four boxes, one to a lane. A lane of zeros overlaps nothing. */
typedef struct {
    floats4 low[2], high[2], area;
} boxes4;

/* The same box in every lane. */
static boxes4 read_box(const exint_suppression *s, const float *numbers) {
    boxes4 box = {.area = 1 + (floats4){0}};
    for (int axis = 0; axis < 2; axis++) {
        float a = numbers[axis], b = numbers[axis + 2];
        box.low[axis] += s->is_centred ? a - b / 2 : a < b || isnan(b) ? a : b;
        box.high[axis] += s->is_centred ? a + b / 2 : a > b || isnan(b) ? a : b;
        box.area *= box.high[axis] - box.low[axis];
    }
    return box;
}

static floats4 choose(mask4 mask, floats4 a, floats4 b) { return (floats4)((mask & (mask4)a) | (~mask & (mask4)b)); }

static bool overlaps(const boxes4 *a, const boxes4 *b, float most) {
    floats4 lengths[2];
    for (int axis = 0; axis < 2; axis++)
        lengths[axis] = choose(a->high[axis] < b->high[axis], a->high[axis], b->high[axis]) -
                        choose(a->low[axis] > b->low[axis], a->low[axis], b->low[axis]);
    floats4 shared = lengths[0] * lengths[1];
    mask4 is_much = (lengths[0] > 0) & (lengths[1] > 0) & (shared / (a->area + b->area - shared) > most);
    return is_much[0] | is_much[1] | is_much[2] | is_much[3];
}

static void keep(const boxes4 *box, size_t index, boxes4 *kept) {
    boxes4 *group = &kept[index / 4];
    size_t lane = index % 4;
    if (!lane) *group = (boxes4){0};
    for (int axis = 0; axis < 2; axis++)
        group->low[axis][lane] = box->low[axis][0], group->high[axis][lane] = box->high[axis][0];
    group->area[lane] = box->area[0];
}

/* In candidates: a heap of all the boxes, and then those that are kept. */
static size_t suppression_room(const exint_suppression *s) {
    return s->count + exint_divide_up(exint_divide_up(s->most, 4) * sizeof(boxes4), sizeof(candidate));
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
    boxes4 *winners = (boxes4 *)(heap + s->count);
    while (left && kept < s->most) {
        size_t index = take_best(heap, &left), rival = 0;
        boxes4 box = read_box(s, boxes + 4 * index);
        while (rival < kept && !overlaps(&box, &winners[rival / 4], s->overlap)) rival += 4;
        if (rival < kept) continue;
        keep(&box, kept, winners);
        entries[kept++][BOX] = (int64_t)index;
    }
    if (kept < s->most) entries[kept][BOX] = -1;
}

size_t exint_suppression_scratch_bytes(const exint_context *context, const exint_suppression *suppression) {
    return heap_bytes(context, suppression->images * suppression->classes, suppression->count,
                      suppression_room(suppression));
}

size_t exint_suppress(const exint_context *context, const exint_suppression *suppression, const float *boxes,
                      const float *scores, int64_t (*kept)[3], void *scratch) {
    size_t rows = suppression->images * suppression->classes, most = suppression->most, found = 0;
    assert(most <= suppression->count);
    if (!rows || !most) return 0;
    suppression_job job = {.suppression = suppression, .boxes = boxes, .scores = scores, .kept = kept};
    for_heap_rows(context, suppress_in_row, &job, rows, suppression->count, suppression_room(suppression), scratch);
    for (size_t row = 0; row < rows; row++) /* closes the gaps between the rows' entries */
        for (size_t at = row * most; at < (row + 1) * most && kept[at][BOX] >= 0; at++, found++) {
            kept[found][IMAGE] = (int64_t)(row / suppression->classes);
            kept[found][CLASS] = (int64_t)(row % suppression->classes);
            kept[found][BOX] = kept[at][BOX];
        }
    return found;
}
