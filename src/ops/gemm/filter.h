/* The inside of a filter: what is known of its weights, and the ways in which they have been packed. */
#ifndef EXINT_OPS_GEMM_FILTER_H
#define EXINT_OPS_GEMM_FILTER_H

#include "base/system.h"
#include "numerics/half.h"
#include "ops/filter.h"
#include "ops/gemm/panels.h"

typedef enum {
    EXINT_PANELS_BY_LINE, /* for the direct algorithm, with each line of the window as a segment */
    EXINT_PANELS_BY_TAP,  /* the same with each tap as one */
    EXINT_PANELS_OF_PROJECTION,
    EXINT_PANELS_OF_GROUPS,
    EXINT_STACKS_OF_BYTES,
    EXINT_STACKS_OF_WORDS,
    EXINT_FOLDED_PIXELS,
    EXINT_WINOGRAD_PACKINGS, /* and on: one for each of 2 tile sizes and 5 reaches */
    EXINT_PACKING_COUNT = EXINT_WINOGRAD_PACKINGS + 2 * 5
} exint_packing;

typedef struct {
    void *data; /* NULL if the weights have not been packed that way */
    size_t bytes;
    unsigned algorithms; /* a bit for each that has used it */
    atomic_size_t users; /* rises only under the filter's lock */
} exint_packed_weights;

/* Layers that share their weights may have an epilogue each, and an algorithm may need its own. */
enum { EXINT_SHARED_EPILOGUES = 4 };

struct exint_filter {
    exint_context *context;
    exint_weights weights; /* with a zero point for each output */
    size_t taps;           /* height x width */

    /* For integers, by output channel; a weight here is one less its zero point. Packed bytes are `weights.data` less
     * `shifts`, which are the zero points if every weight then fits int8. */
    int32_t *zeros, *shifts, *sums; /* the sums are modulo 2^32 */
    uint64_t *magnitudes;           /* sums of absolute values */
    uint64_t most_magnitude;
    int32_t most_weight; /* in absolute value */
    bool fits_bytes;
    bool lacks_finite_taps; /* for floats; only looked for where each group has one input and one output */

    exint_mutex lock;
    struct exint_shared_epilogue *epilogues[EXINT_SHARED_EPILOGUES]; /* each is one block; see ops/conv/conv.c */
    atomic_uint packed_algorithms;                                   /* those of all packings */
    exint_spare_packings *spares;                                    /* may be NULL */
    exint_packed_weights packed[EXINT_PACKING_COUNT];
    void *device_forms; /* a back end's, which sets the next with them */
    void (*free_device_forms)(exint_filter *filter);
};

/* Takes in other weights of the same shape and strides. It is for a filter that keeps no packings. */
void exint_filter_replace(exint_filter *filter, const void *data, const int32_t *zeros, size_t zero_count);

/* As exint_filter_create, for weights that come later: until they do, every bound is the worst case. */
exint_status exint_filter_create_empty(exint_context *context, const exint_weights *weights, exint_filter **filter,
                                       exint_error *error);

/* The bytes of all its packings but the smallest. The caller holds the lock, as for the next. */
size_t exint_filter_spare_bytes(const exint_filter *filter);

/* After a change to the packings, of which `before` bytes were spare. */
void exint_filter_recount(exint_filter *filter, size_t before);

/* The panels of one group, where a segment is that many neighbouring taps of a line. */
exint_panels exint_lay_out_filter(const exint_filter *filter, size_t taps_a_segment);

/* Packs one panel into the groups' matrices; with a group's last, its ones too. */
void exint_pack_filter(const exint_filter *filter, const exint_panels *panels, size_t group, size_t panel,
                       void *packed);

/* The offset in elements of a weight from `weights.data`. */
static inline ptrdiff_t exint_weight_at(const exint_weights *w, size_t output, size_t y, size_t x, size_t input) {
    return (ptrdiff_t)output * w->output_stride + (ptrdiff_t)y * w->y_stride + (ptrdiff_t)x * w->x_stride +
           (ptrdiff_t)input * w->input_stride;
}

static inline float exint_weight_real(const exint_weights *w, ptrdiff_t at) {
    return exint_float_at(w->half, w->data, at);
}

static inline int32_t exint_weight_code(const exint_weights *w, ptrdiff_t at) {
    return w->type == EXINT_INT8 ? ((const int8_t *)w->data)[at] : ((const uint8_t *)w->data)[at];
}

#endif
