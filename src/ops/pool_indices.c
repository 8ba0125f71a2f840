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

static int64_t search_window(const exint_pool_search *s, const float *volume, inputs_seen planes, inputs_seen rows,
                             inputs_seen columns) {
    int64_t index = -1;
    float largest = 0;
    for (size_t z = planes.first; z < planes.end; z += planes.step)
        for (size_t y = rows.first; y < rows.end; y += rows.step)
            for (size_t x = columns.first; x < columns.end; x += columns.step) {
                size_t place = (z * s->y.input + y) * s->x.input + x;
                int64_t wins = -(int64_t)((index < 0) | (volume[place] > largest)); /* a mask: no branch guesses it */
                largest = index < 0 || volume[place] > largest ? volume[place] : largest;
                size_t listed = s->column_major ? (x * s->y.input + y) * s->depth.input + z : place;
                index ^= (index ^ (int64_t)listed) & wins;
            }
    return index;
}

static void search_volumes(const void *job, size_t first, size_t count) {
    const search_job *j = job;
    const exint_pool_search *s = j->search;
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
