/* exint_find_extremes, of ops/ranking.h. */
#include "base/shape.h"
#include "base/size.h"
#include "ops/functions.h"
#include "ops/ranges.h"
#include "ops/ranking.h"

#include <assert.h>
#include <math.h>

enum { BLOCK = 64 }; /* of neighbouring results that are found together */

typedef struct {
    exint_search search;
    const exint_reduction_kernels *kernels;
    exint_cast_params cast; /* to float64 or int64 */
    exint_row_fn *widen;
    size_t size, blocks;
    const char *x;
    int64_t *places;
} search_job;

typedef union {
    double reals[EXINT_CHUNK];
    int64_t keys[EXINT_CHUNK];
} chunk;

/* Keys are the larger for the better, whatever the type. */
static void read_keys(const search_job *j, size_t count, const char *x, chunk *to) {
    j->widen(count, to, (const void *[]){x}, &j->cast);
    const int64_t flip = j->search.preference.smallest ? -1 : 0;
    for (size_t i = 0; i < count && j->cast.to == EXINT_FLOAT64; i++) {
        int64_t bits = to->keys[i];
        to->keys[i] = isnan(to->reals[i]) ? INT64_MAX ^ flip : bits < 0 ? -(bits & INT64_MAX) : bits;
    }
    for (size_t i = 0; i < count && flip; i++) to->keys[i] ^= flip;
}

/* For any type: `width` results, from as many turns along the axis as a chunk holds at once. */
static void search_by_keys(const search_job *j, size_t width, const char *x, int64_t *places) {
    const exint_search *s = &j->search;
    size_t at_once = width == s->split.inner ? EXINT_CHUNK / width : 1;
    int64_t best[BLOCK];
    chunk read;
    for (size_t i = 0; i < width; i++) best[i] = INT64_MIN, places[i] = 0;
    for (size_t first = 0; first < s->split.length; first += at_once) {
        size_t turns = exint_min(at_once, s->split.length - first);
        read_keys(j, turns * width, x + first * s->split.inner * j->size, &read);
        for (size_t i = 0; i < width; i++) {
            int64_t most = best[i], place = places[i];
            for (size_t k = 0; k < turns; k++) {
                int64_t key = read.keys[k * width + i];
                if (__builtin_expect(key >= most, 0) && (key > most || s->preference.prefers_last))
                    most = key, place = (int64_t)(first + k);
            }
            best[i] = most, places[i] = place;
        }
    }
}

static void search_blocks(const void *job, size_t first, size_t count) {
    const search_job *j = job;
    size_t length = j->search.split.length, inner = j->search.split.inner;
    if (j->kernels && inner == 1) {
        j->kernels->find_along(j->search.preference, count, length, (const float *)j->x + first * length,
                               j->places + first);
        return;
    }
    for (size_t item = first; item < first + count; item++) {
        size_t outer = item / j->blocks, at = item % j->blocks * BLOCK, width = exint_min(BLOCK, inner - at);
        const char *x = j->x + (outer * length * inner + at) * j->size;
        int64_t *places = j->places + outer * inner + at;
        if (j->kernels)
            j->kernels->find_across(j->search.preference, length, width, inner, 1, (const float *)x, places);
        else
            search_by_keys(j, width, x, places);
    }
}

void exint_find_extremes(const exint_context *context, const exint_search *search, const void *x, int64_t *places) {
    const exint_axis_split s = search->split;
    assert(s.length && search->type != EXINT_UINT64);
    search_job job = {.search = *search,
                      .size = exint_type_size(search->type),
                      .blocks = exint_divide_up(s.inner, BLOCK),
                      .x = x,
                      .places = places};
    job.cast =
        (exint_cast_params){.from = search->type, .to = exint_is_float(search->type) ? EXINT_FLOAT64 : EXINT_INT64};
    job.widen = exint_cast_row_for(context, job.cast.from, job.cast.to);
    if (search->type == EXINT_FLOAT32 && s.length <= INT32_MAX) job.kernels = exint_reduction_kernels_for(context->isa);
    exint_for_ranges(context, search_blocks, &job, s.outer * job.blocks,
                     s.length * exint_min(s.inner, BLOCK) * sizeof(double));
}
