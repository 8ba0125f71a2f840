#include "ops/roi_align.h"

#include "base/size.h"
#include "ops/ranges.h"

#include <inttypes.h>
#include <math.h>

/* Beyond this, a float32 no longer tells the halves of a pixel apart. */
#define FARTHEST_PIXEL 0x1p22F

typedef struct {
    const exint_roi_pooling *pooling;
    const float *images, *boxes;
    const int64_t *owners;
    float *y;
} roi_job;

/* One side of a bin. */
typedef struct {
    float start, length;
    size_t pixels;     /* of the image */
    size_t samples;    /* in the bin */
    size_t first, end; /* the samples that fall on the image, or within a pixel of it; the others count as 0 */
} bin_side;

static float place_of(const bin_side *side, size_t sample) {
    return side->start + ((float)sample + 0.5F) * side->length / (float)side->samples;
}

/* How many samples come before the first that has passed `edge`, going the way that the side does. */
static size_t samples_before(const bin_side *side, float edge) {
    size_t low = 0, high = side->samples;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((place_of(side, middle) < edge) != (side->length < 0))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* `ends` points at a box's first x or y, and so ends[2] is the other. */
static bin_side side_of(const exint_roi_pooling *p, const float *ends, size_t bin, size_t bins, size_t pixels) {
    float shift = p->is_half_pixel ? 0.5F : 0, start = ends[0] * p->scale - shift;
    float span = ends[2] * p->scale - shift - start;
    bin_side side = {.length = (p->is_half_pixel ? span : fmaxf(span, 1)) / (float)bins, .pixels = pixels};
    side.start = start + (float)bin * side.length;
    side.samples = p->samples ? p->samples : (size_t)fmaxf(ceilf(side.length), 0);
    size_t low = samples_before(&side, -1), high = samples_before(&side, nextafterf((float)pixels, INFINITY));
    side.first = exint_min(low, high);
    side.end = exint_max(low, high);
    return side;
}

/* The two pixels that a sample lies between. */
typedef struct {
    size_t pixels[2];
    float weights[2];
} neighbours;

static neighbours neighbours_of(const bin_side *side, size_t sample) {
    float place = place_of(side, sample);
    size_t last = side->pixels - 1, low = place > 0 ? exint_min((size_t)place, last) : 0;
    float beyond = place > 0 && low < last ? place - (float)low : 0;
    return (neighbours){.pixels = {low, exint_min(low + 1, last)}, .weights = {1 - beyond, beyond}};
}

static float larger(float a, float b) { return a > b ? a : b; }

static void take_sample(const exint_roi_pooling *p, const float *image, neighbours rows, neighbours columns,
                        float *restrict y) {
    const float *x[4];
    float w[4];
    for (int corner = 0; corner < 4; corner++) {
        x[corner] = image + (rows.pixels[corner / 2] * p->width + columns.pixels[corner % 2]) * p->pitch;
        w[corner] = rows.weights[corner / 2] * columns.weights[corner % 2];
    }
    if (p->takes_max)
        for (size_t c = 0; c < p->channels; c++)
            y[c] = larger(y[c], larger(larger(w[0] * x[0][c], w[1] * x[1][c]), larger(w[2] * x[2][c], w[3] * x[3][c])));
    else
        for (size_t c = 0; c < p->channels; c++)
            y[c] += w[0] * x[0][c] + w[1] * x[1][c] + w[2] * x[2][c] + w[3] * x[3][c];
}

static void pool_bins(const void *job, size_t first, size_t count) {
    const roi_job *j = job;
    const exint_roi_pooling *p = j->pooling;
    for (size_t bin = first; bin < first + count; bin++) {
        size_t region = bin / p->columns / p->rows;
        const float *box = j->boxes + 4 * region;
        const float *image = j->images + (size_t)j->owners[region] * p->height * p->width * p->pitch;
        const bin_side across = side_of(p, box, bin % p->columns, p->columns, p->width);
        const bin_side down = side_of(p, box + 1, bin / p->columns % p->rows, p->rows, p->height);
        size_t samples = across.samples * down.samples, taken = (across.end - across.first) * (down.end - down.first);
        float *y = j->y + bin * p->channels, start = p->takes_max && taken && taken == samples ? -INFINITY : 0;
        for (size_t c = 0; c < p->channels; c++) y[c] = start;
        for (size_t row = down.first; row < down.end; row++)
            for (size_t column = across.first; column < across.end; column++)
                take_sample(p, image, neighbours_of(&down, row), neighbours_of(&across, column), y);
        if (p->takes_max || !taken) continue;
        for (size_t c = 0; c < p->channels; c++) y[c] /= (float)samples;
    }
}

exint_status exint_roi_align(const exint_context *context, const exint_roi_pooling *pooling, const float *images,
                             const float *boxes, const int64_t *owners, float *y, exint_error *error) {
    for (size_t region = 0; region < pooling->regions; region++) {
        if ((uint64_t)owners[region] >= pooling->batch)
            return exint_fail(error, EXINT_INVALID, "region %zu is in image %" PRId64 ", but there are %zu images",
                              region, owners[region], pooling->batch);
        for (size_t i = 4 * region; i < 4 * region + 4; i++)
            if (!(fabsf(boxes[i] * pooling->scale) <= FARTHEST_PIXEL))
                return exint_fail(error, EXINT_INVALID,
                                  "region %zu has the coordinate %g, which is far outside any image", region,
                                  (double)boxes[i]);
    }
    enum { FLOATS_A_CHANNEL = 16, FLOATS_A_BIN = 256 }; /* four samples; finding them, as if it were memory */
    roi_job job = {.pooling = pooling, .images = images, .boxes = boxes, .owners = owners, .y = y};
    exint_for_ranges(context, pool_bins, &job, pooling->regions * pooling->rows * pooling->columns,
                     (FLOATS_A_CHANNEL * pooling->channels + FLOATS_A_BIN) * sizeof(float));
    return EXINT_OK;
}
