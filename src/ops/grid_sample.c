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

/* A place that is measured from the image's edge, or with aligned corners from its first pixel. */
static inline float reflect(float at, float span) {
    return at < 0 || at > span ? span - fabsf(fmodf(fabsf(at), 2 * span) - span) : at;
}

/* A NaN gives 0. */
static inline float within(float at, size_t size) {
    float last = (float)((int64_t)size - 1);
    at = at > 0 ? at : 0;
    return at < last ? at : last;
}

/* From a grid's -1 to 1, to pixels. A cubic's taps meet the padding one by one, and the others' place does so here. */
static inline float place_along(const exint_sampling *s, float given, size_t size) {
    if (s->is_in_pixels) return given;
    float span = (float)((int64_t)size - s->aligns_corners), at = (given + 1) / 2 * span;
    if (s->padding == EXINT_PADDING_REFLECTION) at = reflect(at, span);
    at += s->aligns_corners ? 0 : -0.5F;
    if (s->padding != EXINT_PADDING_ZEROS && s->mode != EXINT_GRID_CUBIC) at = within(at, size);
    return s->mode == EXINT_GRID_NEAREST ? rintf(at) : at;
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
    neighbours x = neighbours_of(place_along(s, point[0], s->sizes[0]), s->sizes[0]),
               y = neighbours_of(place_along(s, point[1], s->sizes[1]), s->sizes[1]);
    size_t taps = 0, corner = (image * s->sizes[1] + (size_t)y.first) * s->sizes[0] + (size_t)x.first;
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        places[taps] = corner + i / 2 * s->sizes[0] + i % 2;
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

typedef struct {
    size_t count, places[4];
    double weights[4];
} axis_taps;

/* Keys' cubic, with a = -0.75. */
static double cubic_weight(double distance) {
    const double a = -0.75, d = distance;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
}

static axis_taps taps_along(const exint_sampling *s, float given, size_t size) {
    const float at = place_along(s, given, size), edge = s->aligns_corners ? 0 : 0.5F;
    const int reach = s->mode == EXINT_GRID_CUBIC ? 2 : 1;
    axis_taps taps = {0};
    for (int i = 1 - reach; i <= reach && size && isfinite(at); i++) {
        double distance = fabs((double)at - floorf(at) - i),
               weight = reach == 2 ? cubic_weight(distance) : 1 - distance;
        float place = floorf(at) + (float)i;
        if (s->padding == EXINT_PADDING_REFLECTION)
            place = reflect(place + edge, (float)(size - s->aligns_corners)) - edge;
        if (s->padding != EXINT_PADDING_ZEROS) place = within(place, size);
        if (weight == 0 || place < 0 || place >= (double)size) continue;
        taps.places[taps.count] = (size_t)place;
        taps.weights[taps.count++] = weight;
    }
    return taps;
}

/* For cubics and volumes: every tap along one axis with every one along the others. */
static void sample_generally(const void *job, size_t first, size_t count) {
    const sampling_job *j = job;
    const exint_sampling *s = j->sampling;
    for (size_t point = first; point < first + count; point++) {
        size_t places[4 * 4 * 4] = {point / s->points}, taps = 1;
        float weights[4 * 4 * 4] = {1}, *to = j->y + point * s->channels;
        for (size_t axis = s->axes; axis-- > 0;) {
            const axis_taps along = taps_along(s, j->grid[point * s->axes + axis], s->sizes[axis]);
            for (size_t old = taps; old-- > 0;) /* downward, as the list grows in place */
                for (size_t i = along.count; i-- > 0;) {
                    places[old * along.count + i] = places[old] * s->sizes[axis] + along.places[i];
                    weights[old * along.count + i] = (float)(weights[old] * along.weights[i]);
                }
            taps *= along.count;
        }
        if (taps)
            j->kernels->blend(1, s->channels, (exint_taps){taps, places, weights}, j->images, s->pitch, to);
        else
            memset(to, 0, s->channels * sizeof *to);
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
    bool is_general = sampling->axes == 3 || sampling->mode == EXINT_GRID_CUBIC;
    exint_for_ranges(context, is_general ? sample_generally : sample_points, &job, sampling->batch * sampling->points,
                     (FLOATS_A_CHANNEL * sampling->channels + FLOATS_A_POINT) * sizeof(float));
}
