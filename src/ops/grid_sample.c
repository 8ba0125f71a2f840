#include "ops/grid_sample.h"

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
static float place_along(const exint_sampling *s, float given, size_t size) {
    float low = s->aligns_corners ? 0 : -0.5F, span = (float)((int64_t)size - s->aligns_corners),
          at = (given + 1) / 2 * span;
    if (s->padding == EXINT_PADDING_REFLECTION && (at < 0 || at > span))
        at = span - fabsf(fmodf(fabsf(at), 2 * span) - span);
    at += low;
    if (s->padding != EXINT_PADDING_ZEROS) at = fminf(fmaxf(at, 0), (float)((int64_t)size - 1));
    return s->is_nearest ? rintf(at) : at;
}

static void sample_points(const void *job, size_t first, size_t count) {
    const sampling_job *j = job;
    const exint_sampling *s = j->sampling;
    for (size_t point = first; point < first + count; point++) {
        float x = place_along(s, j->grid[2 * point], s->width), y = place_along(s, j->grid[2 * point + 1], s->height);
        float weights[4];
        size_t places[4], taps = 0, image = point / s->points;
        for (int corner = 0; corner < 4; corner++) {
            double column = (double)floorf(x) + (corner & 1), row = (double)floorf(y) + (corner >> 1);
            weights[taps] = (float)((1 - fabs(x - column)) * (1 - fabs(y - row)));
            if (weights[taps] > 0 && column >= 0 && column < (double)s->width && row >= 0 && row < (double)s->height)
                places[taps++] = (image * s->height + (size_t)row) * s->width + (size_t)column;
        }
        float *to = j->y + point * s->channels;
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
    exint_for_ranges(context, sample_points, &job, sampling->batch * sampling->points,
                     (FLOATS_A_CHANNEL * sampling->channels + FLOATS_A_POINT) * sizeof(float));
}
