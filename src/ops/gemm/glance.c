#include "ops/gemm/glance.h"

#include <string.h>

typedef uint8_t bytes __attribute__((vector_size(16)));
typedef uint16_t words __attribute__((vector_size(16)));

enum {
    MOST_INPUTS = 1 << 15, /* of any weights, so that a bound is as good as their magnitude */
    MOST_TERMS = 256       /* in a sum of 16 bits */
};

typedef struct {
    bytes flips, zeros; /* which make codes unsigned, and their zero point then */
    bytes overflows;    /* a top bit is set once a code less the zero point has not fitted int8 */
} reader;

static inline __attribute__((always_inline)) words read_codes(reader *r, const uint8_t *from) {
    bytes codes;
    memcpy(&codes, from, sizeof codes);
    codes ^= r->flips;
    r->overflows |= (codes ^ r->zeros) & (r->zeros ^ (codes - r->zeros));
    return (words)codes;
}

/* For outputs whose inputs lie together. */
static void sum_along(const exint_weights *w, reader *r, int32_t *sums) {
    for (size_t o = 0; o < w->outputs; o++) {
        const uint8_t *codes = (const uint8_t *)w->data + (ptrdiff_t)o * w->output_stride;
        uint32_t sum = 0;
        for (size_t first = 0; first < w->inputs; first += MOST_TERMS) {
            words lanes = {0};
            for (size_t i = first; i < w->inputs && i < first + MOST_TERMS; i += sizeof(bytes)) {
                words pairs = read_codes(r, codes + i);
                lanes += (pairs & 0xFF) + (pairs >> 8);
            }
            uint64_t halves[2];
            memcpy(halves, &lanes, sizeof halves);
            sum += (uint32_t)((halves[0] + halves[1]) * 0x0001000100010001 >> 48);
        }
        sums[o] = (int32_t)sum;
    }
}

/* For inputs whose outputs lie together. The last vector of those may overlap the one before. */
static void sum_across(const exint_weights *w, reader *r, int32_t *sums) {
    for (size_t next = 0; next < w->outputs; next += sizeof(bytes)) {
        const size_t o = w->outputs - next < sizeof(bytes) ? w->outputs - sizeof(bytes) : next;
        for (size_t i = 0; i < sizeof(bytes); i++) sums[o + i] = 0;
        for (size_t first = 0; first < w->inputs; first += MOST_TERMS) {
            words even = {0}, odd = {0};
            for (size_t i = first; i < w->inputs && i < first + MOST_TERMS; i++) {
                words pairs = read_codes(r, (const uint8_t *)w->data + (ptrdiff_t)i * w->input_stride + o);
                even += pairs & 0xFF, odd += pairs >> 8;
            }
            for (size_t i = 0; i < sizeof(bytes) / 2; i++) sums[o + 2 * i] += even[i], sums[o + 2 * i + 1] += odd[i];
        }
    }
}

void exint_filter_glance(exint_filter *filter, const void *data, const int32_t *zeros, size_t zero_count) {
    const exint_weights *w = &filter->weights;
    const bool goes_along = w->input_stride == 1 && w->inputs % sizeof(bytes) == 0;
    const bool goes_across = w->output_stride == 1 && w->outputs >= sizeof(bytes);
    if (w->type == EXINT_FLOAT32 || zero_count > 1 || w->inputs > MOST_INPUTS || !(goes_along || goes_across)) {
        exint_filter_replace(filter, data, zeros, zero_count);
        return;
    }
    const int flip = w->type == EXINT_INT8 ? 0x80 : 0, zero = (zero_count ? zeros[0] : 0) + flip;
    reader r = {.flips = (uint8_t)flip + (bytes){0}, .zeros = (uint8_t)zero + (bytes){0}};
    filter->weights.data = data;
    if (goes_along)
        sum_along(w, &r, filter->sums);
    else
        sum_across(w, &r, filter->sums);
    uint64_t overflows[2];
    memcpy(overflows, &r.overflows, sizeof overflows);
    filter->fits_bytes = ((overflows[0] | overflows[1]) & 0x8080808080808080) == 0;
    filter->most_weight = filter->fits_bytes ? -INT8_MIN : UINT8_MAX;
    filter->most_magnitude = (uint64_t)filter->most_weight * w->inputs;
    for (size_t o = 0; o < w->outputs; o++) {
        filter->zeros[o] = zero - flip;
        filter->shifts[o] = filter->fits_bytes ? zero - flip : 128 - flip;
        filter->sums[o] -= zero * (int32_t)w->inputs;
        filter->magnitudes[o] = filter->most_magnitude;
    }
}
