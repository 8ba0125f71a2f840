#include "ops/grid_sample.h"

#include "base/size.h"
#include "kernels/resample.h"
#include "ops/ranges.h"

#include <math.h>
#include <string.h>

typedef struct {
    const exint_sampling *sampling;
    const exint_resample_kernels *kernels;
    const float *images, *grid;
    float *y;
} sampling_job;

/* From a grid's -1 to 1, to pixels. */
static inline float place_along(const exint_sampling *s, float given, size_t size) {
    float low = s->aligns_corners ? 0 : -0.5F, span = (float)((int64_t)size - s->aligns_corners),
          at = (given + 1) / 2 * span;
    if (s->padding == EXINT_PADDING_REFLECTION && (at < 0 || at > span))
        at = span - fabsf(fmodf(fabsf(at), 2 * span) - span);
    at += low;
    float last = (float)((int64_t)size - 1);
    if (s->padding != EXINT_PADDING_ZEROS) at = at > 0 ? at : 0;
    if (s->padding != EXINT_PADDING_ZEROS) at = at < last ? at : last;
    return s->is_nearest ? rintf(at) : at;
}

/* The pixels before and after a place along one axis. One that lies outside the image has no weight. */
typedef struct {
    int64_t first;
    double weights[2];
} neighbours;

static inline neighbours neighbours_of(float at, size_t size) {
    if (!(at > -1 && at < (double)(int64_t)size)) return (neighbours){0};
    int64_t first = at < 0 ? -1 : (int64_t)at;
    double past = at - (double)first;
    return (neighbours){first, {first >= 0 ? 1 - past : 0, first + 1 < (int64_t)size ? past : 0}};
}

/* Lists the taps that have a weight, and returns their number. */
static inline size_t find_taps(const exint_sampling *s, const float *point, size_t image, size_t *places,
                               float *weights) {
    neighbours x = neighbours_of(place_along(s, point[0], s->width), s->width),
               y = neighbours_of(place_along(s, point[1], s->height), s->height);
    size_t taps = 0, corner = (image * s->height + (size_t)y.first) * s->width + (size_t)x.first;
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        places[taps] = corner + i / 2 * s->width + i % 2;
        weights[taps] = (float)(x.weights[i % 2] * y.weights[i / 2]);
        taps += weights[taps] > 0;
    }
    return taps;
}

/* Runs of points that have as many taps are blended together. */
static void sample_points(const void *job, size_t first, size_t count) {
    enum { RUN = 64 };
    const sampling_job *j = job;
    const exint_sampling s = *j->sampling;
    size_t image = first / s.points, end = first + count;
    for (size_t point = first, run; point < end; point += run) {
        float weights[4 * RUN], *to = j->y + point * s.channels;
        size_t places[4 * RUN];
        image += point == (image + 1) * s.points;
        size_t most = exint_min(RUN, exint_min(end, (image + 1) * s.points) - point);
        size_t taps = find_taps(&s, j->grid + 2 * point, image, places, weights);
        for (run = 1; run < most; run++)
            if (find_taps(&s, j->grid + 2 * (point + run), image, places + run * taps, weights + run * taps) != taps)
                break;
        if (taps)
            j->kernels->blend(run, s.channels, (exint_taps){taps, places, weights}, j->images, s.pitch, to);
        else
            memset(to, 0, run * s.channels * sizeof *to);
    }
}

void exint_grid_sample(const exint_context *context, const exint_sampling *sampling, const float *images,
                       const float *grid, float *y) {
    enum {
        FLOATS_A_CHANNEL = 5,
        FLOATS_A_POINT = 64
    }; /* four taps and the result; finding the taps, as if it were memory */
    sampling_job job = {.sampling = sampling,
                        .kernels = exint_resample_kernels_for(context->isa),
                        .images = images,
                        .grid = grid,
                        .y = y};
    exint_for_ranges(context, sample_points, &job, sampling->batch * sampling->points,
                     (FLOATS_A_CHANNEL * sampling->channels + FLOATS_A_POINT) * sizeof(float));
}
