#include "ops/pool_indices.h"

#include "ops/ranges.h"

typedef struct {
    const exint_pool_search *search;
    const float *x;
    int64_t *indices;
} search_job;

/* The inputs that an output sees: from `first` on, `step` apart, and below `end`. */
typedef struct {
    size_t first, step, end;
} inputs_seen;

static inline inputs_seen seen_by(const exint_axis *axis, size_t output) {
    size_t skipped = exint_axis_taps_before(axis, output, 0), taps = exint_axis_taps_before(axis, output, axis->input);
    if (taps <= skipped) return (inputs_seen){0};
    return (inputs_seen){.first = (size_t)exint_axis_input(axis, output, skipped),
                         .step = axis->dilation,
                         .end = (size_t)exint_axis_input(axis, output, taps - 1) + 1};
}

static inline int64_t listed_place(const exint_pool_search *s, size_t z, size_t y, size_t x) {
    return (int64_t)(s->column_major ? (x * s->y.input + y) * s->depth.input + z
                                     : (z * s->y.input + y) * s->x.input + x);
}

static inline int64_t search_window(const exint_pool_search *s, const float *volume, inputs_seen planes,
                                    inputs_seen rows, inputs_seen columns) {
    if (planes.first == planes.end || rows.first == rows.end || columns.first == columns.end) return -1;
    int64_t index = listed_place(s, planes.first, rows.first, columns.first);
    float largest = volume[(planes.first * s->y.input + rows.first) * s->x.input + columns.first];
    for (size_t z = planes.first; z < planes.end; z += planes.step)
        for (size_t y = rows.first; y < rows.end; y += rows.step)
            for (size_t x = columns.first; x < columns.end; x += columns.step) {
                size_t place = (z * s->y.input + y) * s->x.input + x;
                int64_t wins = -(int64_t)(volume[place] > largest); /* a mask: no branch guesses it */
                largest = volume[place] > largest ? volume[place] : largest;
                index ^= (index ^ listed_place(s, z, y, x)) & wins;
            }
    return index;
}

static void search_volumes(const void *job, size_t first, size_t count) {
    const search_job *j = job;
    const exint_pool_search search = *j->search, *s = &search; /* a copy, which stores of indices cannot change */
    size_t inputs = s->depth.input * s->y.input * s->x.input;
    int64_t *next = j->indices + first * s->depth.output * s->y.output * s->x.output;
    for (size_t start = first * inputs; count; count--, start += inputs)
        for (size_t z = 0; z < s->depth.output; z++)
            for (size_t y = 0; y < s->y.output; y++) {
                inputs_seen planes = seen_by(&s->depth, z), rows = seen_by(&s->y, y);
                for (size_t x = 0; x < s->x.output; x++) {
                    int64_t index = search_window(s, j->x + start, planes, rows, seen_by(&s->x, x));
                    *next++ = index < 0 ? index : (int64_t)start + index;
                }
            }
}

void exint_pool_indices(const exint_context *context, const exint_pool_search *search, const float *x,
                        int64_t *indices) {
    search_job job = {.search = search, .x = x, .indices = indices};
    exint_for_ranges(context, search_volumes, &job, search->volumes,
                     search->depth.input * search->y.input * search->x.input * sizeof *x);
}
