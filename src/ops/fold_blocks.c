#include "ops/fold_blocks.h"

#include "base/size.h"
#include "ops/ranges.h"

#include <string.h>

typedef float floats4 __attribute__((vector_size(16), aligned(4), may_alias));

typedef struct {
    exint_block_folding folding;
    size_t pixels, taps, windows; /* of a volume */
    const float *blocks;
    float *y;
} folding_job;

/* How many windows have that tap before the given place. */
static size_t windows_before(const exint_axis *axis, size_t tap, size_t place) {
    size_t room = exint_clamp_size((ptrdiff_t)place - exint_axis_input(axis, 0, tap), SIZE_MAX);
    return exint_min(exint_divide_up(room, axis->stride), axis->output);
}

static void add_tap(const exint_block_folding *f, size_t tap, const float *from, float *volume) {
    size_t kx = tap % f->x.kernel, ky = tap / f->x.kernel % f->y.kernel, kz = tap / f->x.kernel / f->y.kernel;
    const size_t first = windows_before(&f->x, kx, 0), end = windows_before(&f->x, kx, f->x.input);
    const exint_axis across = f->x;
    for (size_t oz = 0; oz < f->depth.output; oz++)
        for (size_t oy = 0; oy < f->y.output; oy++, from += across.output) {
            size_t z = (size_t)exint_axis_input(&f->depth, oz, kz), y = (size_t)exint_axis_input(&f->y, oy, ky);
            if (z >= f->depth.input || y >= f->y.input) continue;
            float *row = volume + (z * f->y.input + y) * across.input;
            size_t ox = first;
            for (; across.stride == 1 && ox + 4 <= end; ox += 4)
                *(floats4 *)(row + exint_axis_input(&across, ox, kx)) += *(const floats4 *)(from + ox);
            for (; ox < end; ox++) row[exint_axis_input(&across, ox, kx)] += from[ox];
        }
}

static void fold_volumes(const void *job, size_t first, size_t count) {
    const folding_job *j = job;
    for (size_t volume = first; volume < first + count; volume++) {
        float *y = memset(j->y + volume * j->pixels, 0, j->pixels * sizeof *y);
        for (size_t tap = 0; tap < j->taps; tap++)
            add_tap(&j->folding, tap, j->blocks + (volume * j->taps + tap) * j->windows, y);
    }
}

void exint_fold_blocks(const exint_context *context, const exint_block_folding *folding, const float *blocks,
                       float *y) {
    const exint_block_folding *f = folding;
    folding_job job = {.folding = *f,
                       .pixels = f->depth.input * f->y.input * f->x.input,
                       .taps = f->depth.kernel * f->y.kernel * f->x.kernel,
                       .windows = f->depth.output * f->y.output * f->x.output,
                       .blocks = blocks,
                       .y = y};
    exint_for_ranges(context, fold_volumes, &job, f->volumes, (job.pixels + 2 * job.taps * job.windows) * sizeof *y);
}
