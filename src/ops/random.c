#include "ops/random.h"

#include "numerics/random.h"
#include "ops/ranges.h"

#include <assert.h>

typedef struct {
    exint_scheme noise;
    float *y;
} drawing_job;

static void draw_range(const void *job, size_t first, size_t count) {
    const drawing_job j = *(const drawing_job *)job;
    for (size_t i = first; i < first + count; i++) j.y[i] = exint_noise_at(&j.noise, (uint32_t)i);
}

void exint_draw_uniform(const exint_context *context, uint64_t seed, uint64_t stream, size_t count, float *y) {
    assert(count <= EXINT_STREAM_LENGTH);
    enum { BYTES_A_NUMBER = 16 }; /* the scrambling, as if it were memory */
    uint64_t key = exint_stream_key(seed, stream);
    drawing_job job = {
        .noise = {.keys = {(uint32_t)key, (uint32_t)(key >> 32)}, .noise_shift = 8, .noise_unit = 0x1p-24F}, .y = y};
    exint_for_ranges(context, draw_range, &job, count, BYTES_A_NUMBER);
}
