/* The parameters that tie integer codes to float32 numbers: code q stands for (q - zero) * scale. */
#ifndef EXINT_GRAPH_QUANT_H
#define EXINT_GRAPH_QUANT_H

#include "base/arena.h"
#include "graph/constant.h"
#include "numerics/quantize.h"

/* Never changed once an operand points to it. */
typedef struct {
    const char *origin;  /* the name of the Q or DQ node, for messages */
    exint_type type;     /* of the codes */
    size_t count;        /* of scales and of zero points; 1 means per tensor */
    const float *scales; /* positive and finite */
    const int32_t *zeros;
    exint_shape shape; /* of those two arrays */
    int64_t axis;      /* as the file gives it, so perhaps negative or out of range */
    int64_t block;     /* 0, or how many neighbours along the axis share a scale */

    /* Bounds on the codes that are written. Reading ignores them. */
    int32_t low, high;
    size_t bound_count; /* 0, or the size of axis 1 if these replace them, channel by channel: */
    const int32_t *lows, *highs;
} exint_quant;

static inline bool exint_per_tensor(const exint_quant *quant) { return quant && quant->count == 1; }

/* One scale, one zero point and one pair of bounds. */
static inline bool exint_is_uniform(const exint_quant *quant) { return exint_per_tensor(quant) && !quant->bound_count; }

static inline exint_codes exint_quant_codes(const exint_quant *quant) {
    return (exint_codes){.zero = quant->zeros[0], .low = quant->low, .high = quant->high};
}

/* Every code of a type of 32 bits at most, with a zero point of 0. */
exint_codes exint_type_codes(exint_type type);

bool exint_quant_equal(const exint_quant *a, const exint_quant *b);

/* Whether both are per tensor, and give each code the same meaning. Bounds do not count. */
bool exint_quant_reads_alike(const exint_quant *a, const exint_quant *b);

/* Whether all its zero points are equal. */
bool exint_has_one_zero(const exint_quant *quant);

/* Whether its bounds are tighter than its type's. */
bool exint_quant_clamps(const exint_quant *quant);

/* Whether it has one scale, or one for each step along that axis of a tensor of that rank. */
static inline bool exint_varies_only_along(const exint_quant *quant, int axis, int rank) {
    return quant->count == 1 || (!quant->block && (quant->axis == axis || quant->axis == axis - rank));
}

/* One that is per tensor, with its type's bounds. */
exint_status exint_quant_create(exint_arena *arena, const char *origin, exint_type type, float scale, int32_t zero,
                                const exint_quant **quant, exint_error *error);

/* Whether reading with `from` and writing with `to` gives every code back, but for the bounds of `to`. */
bool exint_quant_keeps_codes(const exint_quant *from, const exint_quant *to);

/* Each scale has its own zero point, or all share one. */
static inline bool exint_zeros_fit(size_t zeros, size_t scales) { return zeros == scales || zeros == 1; }

/* Refuses scales that are infinite or NaN. */
exint_status exint_scales_check(const exint_constant *scales, exint_error *error);

/* Checks that scales of that shape fit a tensor, and resolves their axis; a single scale fits any, with axis 0. */
exint_status exint_scales_fit(const exint_shape *scales, int64_t given_axis, int64_t block, const exint_shape *tensor,
                              int *axis, exint_error *error);

#endif
