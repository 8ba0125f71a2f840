/* The products of a recurrent layer: a few dense rows times a filter, again and again, into float sums. */
#ifndef EXINT_OPS_PROJECTION_H
#define EXINT_OPS_PROJECTION_H

#include "ops/filter.h"
#include "ops/gemm/gemm.h"

typedef struct {
    const exint_filter *filter;
    const char *packed;
    exint_gemm gemm;
    size_t scales_at, gemm_at, scratch_bytes; /* the scratch begins with the epilogue's tables */
} exint_projection;

/* Plans for at least one row and for that many threads, and packs the filter unless that has been done. */
exint_status exint_plan_projection(exint_filter *filter, size_t rows, size_t threads, exint_projection *projection,
                                   exint_error *error);

/* Floats for a filter of floats. For one of bytes they are uint8 codes, with a scale and a zero point. */
typedef struct {
    const void *data;
    float scale;
    uint8_t zero;
} exint_projected_rows;

typedef struct {
    exint_projected_rows rows;
    const float *weight_scales; /* for bytes: as many as */
    size_t weight_scale_count;  /* 1, or the filter's outputs */
    float *sums;
    size_t sums_pitch; /* in floats */

    /* Changes no result. If it alternates, weights that outgrow a cache are met first where they were used last. */
    bool goes_backward;
    void *scratch;
} exint_projection_io;

void exint_project(const exint_projection *projection, const exint_projection_io *io);

#endif
