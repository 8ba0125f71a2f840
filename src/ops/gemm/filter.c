#include "ops/gemm/filter.h"

#include "base/lock.h"
#include "base/size.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    uint32_t sum;
    uint64_t magnitude;
    uint8_t lowest, highest;
} survey;

/* Works on unsigned codes, in a form that compilers vectorize. */
static inline void survey_run(survey *s, const uint8_t *codes, ptrdiff_t stride, size_t count, uint8_t flip, int zero) {
    enum { MOST = 1 << 20 };
    for (size_t first = 0; first < count; first += MOST) {
        int sum = 0, magnitude = 0;
        uint8_t lowest = s->lowest, highest = s->highest;
        size_t end = exint_min(count, first + MOST);
        for (size_t i = first; i < end; i++) {
            uint8_t code = codes[(ptrdiff_t)i * stride] ^ flip;
            sum += abs(code - (uint8_t)0);
            magnitude += abs(code - (uint8_t)zero);
            lowest = code < lowest ? code : lowest;
            highest = code > highest ? code : highest;
        }
        *s = (survey){.sum = s->sum + (uint32_t)(sum - zero * (int)(end - first)),
                      .magnitude = s->magnitude + (uint64_t)magnitude,
                      .lowest = lowest,
                      .highest = highest};
    }
}

/* Whether each output's weights fill one stretch of memory, in OIHW or OHWI order. */
static bool is_dense(const exint_weights *w) {
    ptrdiff_t inputs = (ptrdiff_t)w->inputs, height = (ptrdiff_t)w->height, width = (ptrdiff_t)w->width;
    ptrdiff_t x_stride = w->input_stride == 1 ? inputs : 1, input_stride = w->input_stride == 1 ? 1 : height * width;
    return (inputs == 1 || w->input_stride == input_stride) && (width == 1 || w->x_stride == x_stride) &&
           (height == 1 || w->y_stride == width * x_stride);
}

static void survey_output(const exint_filter *filter, size_t output, uint8_t flip, survey *s) {
    const exint_weights *w = &filter->weights;
    int zero = filter->zeros[output] + flip;
    bool dense = is_dense(w);
    *s = (survey){.lowest = (uint8_t)zero, .highest = (uint8_t)zero};
    for (size_t tap = 0; w->inputs > 0 && tap < (dense ? 1 : filter->taps); tap++) {
        const uint8_t *codes = (const uint8_t *)w->data + exint_weight_at(w, output, tap / w->width, tap % w->width, 0);
        if (dense)
            survey_run(s, codes, 1, filter->taps * w->inputs, flip, zero);
        else
            survey_run(s, codes, w->input_stride, w->inputs, flip, zero);
    }
}

enum { OUTPUTS_TOGETHER = 256 };

/* For a matrix [inputs][outputs], where going down one output would use a single byte of each cache line. */
static void survey_across(const exint_filter *filter, size_t first, size_t count, uint8_t flip, survey *s) {
    enum { MOST_INPUTS = 256 }; /* keeps their sums within 16 bits */
    const exint_weights *w = &filter->weights;
    uint8_t zeros[OUTPUTS_TOGETHER], lowest[OUTPUTS_TOGETHER], highest[OUTPUTS_TOGETHER];
    for (size_t o = 0; o < count; o++) {
        zeros[o] = lowest[o] = highest[o] = (uint8_t)(filter->zeros[first + o] + flip);
        s[o] = (survey){.sum = 0U - zeros[o] * (uint32_t)w->inputs};
    }
    for (size_t input = 0; input < w->inputs;) {
        uint16_t sums[OUTPUTS_TOGETHER] = {0}, magnitudes[OUTPUTS_TOGETHER] = {0};
        for (size_t end = exint_min(w->inputs, input + MOST_INPUTS); input < end; input++) {
            const uint8_t *codes = (const uint8_t *)w->data + exint_weight_at(w, first, 0, 0, input);
            for (size_t o = 0; o < count; o++) {
                uint8_t code = codes[o] ^ flip;
                uint8_t above = code > zeros[o] ? code : zeros[o], below = code < zeros[o] ? code : zeros[o];
                sums[o] += code;
                magnitudes[o] += (uint8_t)(above - below);
                lowest[o] = code < lowest[o] ? code : lowest[o];
                highest[o] = code > highest[o] ? code : highest[o];
            }
        }
        for (size_t o = 0; o < count; o++) s[o].sum += sums[o], s[o].magnitude += magnitudes[o];
    }
    for (size_t o = 0; o < count; o++) s[o].lowest = lowest[o], s[o].highest = highest[o];
}

static void survey_weights(exint_filter *filter) {
    const exint_weights *w = &filter->weights;
    uint8_t flip = w->type == EXINT_INT8 ? 0x80 : 0;
    int lowest = 0, highest = 0;
    bool goes_across = filter->taps == 1 && w->output_stride == 1 && !is_dense(w);
    filter->most_magnitude = 0;
    survey surveys[OUTPUTS_TOGETHER];
    for (size_t o = 0; o < w->outputs; o++) {
        survey *s = &surveys[o % OUTPUTS_TOGETHER];
        if (!goes_across)
            survey_output(filter, o, flip, s);
        else if (s == surveys)
            survey_across(filter, o, exint_min(OUTPUTS_TOGETHER, w->outputs - o), flip, s);
        int zero = filter->zeros[o] + flip;
        filter->sums[o] = (int32_t)s->sum;
        filter->magnitudes[o] = s->magnitude;
        if (s->magnitude > filter->most_magnitude) filter->most_magnitude = s->magnitude;
        if (s->lowest - zero < lowest) lowest = s->lowest - zero;
        if (s->highest - zero > highest) highest = s->highest - zero;
    }
    filter->most_weight = -lowest > highest ? -lowest : highest;
    filter->fits_bytes = lowest >= INT8_MIN && highest <= INT8_MAX;
    for (size_t o = 0; o < w->outputs; o++) filter->shifts[o] = filter->fits_bytes ? filter->zeros[o] : 128 - flip;
}

static bool lacks_finite_taps(const exint_filter *filter) {
    const exint_weights *w = &filter->weights;
    for (size_t o = 0; w->inputs == 1 && w->outputs == w->groups && o < w->outputs; o++)
        for (size_t tap = 0; tap < filter->taps; tap++)
            if (!isfinite(exint_weight_real(w, exint_weight_at(w, o, tap / w->width, tap % w->width, 0)))) return true;
    return false;
}

void exint_filter_replace(exint_filter *filter, const void *data, const int32_t *zeros, size_t zero_count) {
    filter->weights.data = data;
    filter->lacks_finite_taps = filter->weights.type == EXINT_FLOAT32 && lacks_finite_taps(filter);
    if (filter->weights.type == EXINT_FLOAT32) return;
    for (size_t o = 0; o < filter->weights.outputs; o++)
        filter->zeros[o] = zero_count == 0 ? 0 : zeros[zero_count == 1 ? 0 : o];
    survey_weights(filter);
}

exint_status exint_filter_create_empty(exint_context *context, const exint_weights *weights, exint_filter **filter,
                                       exint_error *error) {
    size_t channels = weights->type == EXINT_FLOAT32 ? 0 : weights->outputs;
    size_t per_channel = sizeof(uint64_t) + 3 * sizeof(int32_t);
    exint_filter *made;
    EXINT_TRY(exint_allocate_zeroed(&context->heap, 1,
                                    exint_checked_add(sizeof *made, exint_checked_mul(channels, per_channel)),
                                    (void *)&made, error));
    made->context = context;
    made->weights = *weights;
    if (weights->inputs == 0) made->weights.height = made->weights.width = 1; /* however vast, the kernel is empty */
    made->taps = made->weights.height * made->weights.width;
    made->magnitudes = (uint64_t *)(made + 1);
    made->zeros = (int32_t *)(made->magnitudes + channels);
    made->shifts = made->zeros + channels;
    made->sums = made->shifts + channels;
    made->weights.data = NULL;
    made->weights.zeros = made->zeros;
    made->weights.zero_count = channels;
    made->most_weight = channels > 0 ? UINT8_MAX : 0;
    made->most_magnitude = (uint64_t)made->most_weight * made->taps * weights->inputs;
    made->fits_bytes = channels == 0;
    exint_mutex_init(&made->lock);
    *filter = made;
    return EXINT_OK;
}

exint_status exint_filter_create(exint_context *context, const exint_weights *weights, exint_filter **filter,
                                 exint_error *error) {
    EXINT_TRY(exint_filter_create_empty(context, weights, filter, error));
    exint_filter_replace(*filter, weights->data, weights->zeros, weights->zero_count);
    return EXINT_OK;
}

void exint_filter_destroy(exint_filter *filter) {
    if (!filter) return;
    for (size_t i = 0; i < EXINT_PACKING_COUNT; i++) exint_free(&filter->context->heap, filter->packed[i].data);
    for (size_t i = 0; i < EXINT_SHARED_EPILOGUES; i++) exint_free(&filter->context->heap, filter->epilogues[i]);
    if (filter->device_forms) filter->free_device_forms(filter);
    exint_mutex_destroy(&filter->lock);
    exint_free(&filter->context->heap, filter);
}

void exint_filter_count_spares(exint_filter *filter, exint_spare_packings *spares) { filter->spares = spares; }

/* NULL if there is none. */
static const exint_packed_weights *smallest_packing(const exint_filter *filter) {
    const exint_packed_weights *smallest = NULL;
    for (const exint_packed_weights *at = filter->packed; at < filter->packed + EXINT_PACKING_COUNT; at++)
        if (at->data && (!smallest || at->bytes < smallest->bytes)) smallest = at;
    return smallest;
}

size_t exint_filter_spare_bytes(const exint_filter *filter) {
    const exint_packed_weights *smallest = smallest_packing(filter);
    size_t bytes = 0;
    for (const exint_packed_weights *at = filter->packed; at < filter->packed + EXINT_PACKING_COUNT; at++)
        if (at->data && at != smallest) bytes += at->bytes;
    return bytes;
}

void exint_filter_recount(exint_filter *filter, size_t before) {
    unsigned algorithms = 0;
    for (size_t i = 0; i < EXINT_PACKING_COUNT; i++) algorithms |= filter->packed[i].algorithms;
    filter->packed_algorithms = algorithms;
    if (filter->spares) atomic_fetch_add(&filter->spares->bytes, exint_filter_spare_bytes(filter) - before);
}

/* Frees the unused packings from `first` on; with `keeps_one`, not the smallest if none is used. */
static bool drop_packings(exint_filter *filter, size_t first, bool keeps_one) {
    bool has_freed = false;
    exint_lock(&filter->lock);
    size_t before = exint_filter_spare_bytes(filter);
    const exint_packed_weights *kept = keeps_one ? smallest_packing(filter) : NULL;
    for (size_t i = 0; i < EXINT_PACKING_COUNT; i++)
        if (filter->packed[i].users) kept = &filter->packed[i];
    for (exint_packed_weights *at = filter->packed + first; at < filter->packed + EXINT_PACKING_COUNT; at++) {
        if (!at->data || at == kept || at->users) continue;
        has_freed = true;
        exint_free(&filter->context->heap, at->data);
        at->data = NULL;
        at->algorithms = 0;
    }
    exint_filter_recount(filter, before);
    exint_unlock(&filter->lock);
    return has_freed;
}

bool exint_filter_trim(exint_filter *filter) { return drop_packings(filter, 0, true); }

bool exint_filter_drop_winograd(exint_filter *filter) {
    return filter->weights.type != EXINT_FLOAT32 && drop_packings(filter, EXINT_WINOGRAD_PACKINGS, false);
}

bool exint_filter_drop_unused(exint_filter *filter) { return drop_packings(filter, 0, false); }

exint_panels exint_lay_out_filter(const exint_filter *filter, size_t taps_a_segment) {
    const exint_weights *w = &filter->weights;
    assert(taps_a_segment == 1 || taps_a_segment == w->width);
    return exint_lay_out_panels((exint_panels){.isa = filter->context->isa,
                                               .type = w->type,
                                               .columns = w->outputs / w->groups,
                                               .segments = filter->taps / taps_a_segment,
                                               .segment_depth = taps_a_segment * w->inputs * exint_type_size(w->type),
                                               .has_ones = !filter->fits_bytes});
}

void exint_pack_filter(const exint_filter *filter, const exint_panels *panels, size_t group, size_t panel,
                       void *packed) {
    enum { STRETCH = 64 }; /* inputs: the taps of OIHW share cache lines, which then stay from one tap to the next */
    const exint_weights *w = &filter->weights;
    const size_t size = exint_type_size(w->type), taps_a_segment = filter->taps / panels->segments;
    const ptrdiff_t stored_size = (ptrdiff_t)exint_type_size(w->half ? w->half : w->type);
    const size_t stretch = filter->taps == 1 ? w->inputs : STRETCH;
    const size_t first_column = panel * panels->kernel->nr, output = group * panels->columns + first_column;
    char *matrix = (char *)packed + group * panels->matrix_bytes;
    exint_panel_source source = {.first_column = first_column,
                                 .columns = exint_panel_columns(panels, panel),
                                 .column_stride = w->output_stride * stored_size,
                                 .depth_stride = w->input_stride * stored_size,
                                 .half = w->half,
                                 .shifts = w->type == EXINT_FLOAT32 ? NULL : filter->shifts + output};
    for (size_t input = 0; input < w->inputs; input += stretch)
        for (size_t tap = 0; tap < filter->taps; tap++) {
            source.first_depth =
                tap / taps_a_segment * panels->segment_pitch + (tap % taps_a_segment * w->inputs + input) * size;
            source.depth = exint_min(stretch, w->inputs - input) * size;
            source.data =
                (const char *)w->data + exint_weight_at(w, output, tap / w->width, tap % w->width, input) * stored_size;
            exint_pack_panels(panels, &source, matrix);
        }
    if (!filter->fits_bytes && panel + 1 == panels->count) exint_pack_ones(panels, matrix);
}
