/* The kernels of a product that skips zeros. Codes that are not the zero point go into lists, and each
 * listed code is multiplied by its own line of weights. ops/conv/sparse.c has the loops around them. */
#ifndef EXINT_KERNELS_SPARSE_H
#define EXINT_KERNELS_SPARSE_H

#include "kernels/fused_epilogue.h"

#include <stdbool.h>

/* A slab is the part of the weights that is in the first level of cache: a line for each of up to EXINT_SLAB_DEPTH
 * input channels. A list covers the same channels, for a team of one pixel or two. It has those in which any of the
 * team's codes is not zero, in runs of a few. */
enum { EXINT_SLAB_DEPTH = 256, EXINT_MOST_STRETCHES = 4 };

/* Where a list's runs lie, in bytes from the start of all runs. */
typedef struct {
    uint32_t first, end;
} exint_code_list;

typedef struct {
    size_t teams;
    const uint8_t *const *pixels; /* of each team in turn; NULL stands for one of zeros */
    size_t first_channel, depth;  /* the latter is 1 to EXINT_SLAB_DEPTH */
    uint8_t zero;                 /* is taken off each byte, modulo 256 */

    exint_code_list *lists; /* gets one for each team */
    char *runs;
    size_t used, room; /* bytes of `runs`; EXINT_WIDEST more may be written */
} exint_listing;

/* A slab's place in the panels of kernels/gemm.h, for the same instruction set. */
typedef struct {
    const char *panel; /* the first of those that hold its columns */
    size_t panel_bytes, nr;
    size_t columns;            /* it ends with a whole panel, or with the last */
    size_t first_depth, depth; /* multiples of 4 */
} exint_slab_source;

/* A list, and the rows of the output that its first `rows` pixels belong to. */
typedef struct {
    uint32_t list, first_row, rows;
} exint_visit;

typedef struct {
    size_t count; /* at least 1 */
    const exint_visit *visits;
    const exint_code_list *lists;
    const char *runs;
    const void *slab;

    const int32_t *earlier; /* the sums to go on from, which the result may overwrite */
    size_t earlier_pitch;   /* in bytes; may be 0 */

    /* Memory to fetch into the cache, which need not exist: stretches of `ahead_bytes`, `ahead_apart` bytes apart. */
    const void *ahead;
    size_t ahead_stretches, ahead_bytes, ahead_apart;

    exint_tile_output out; /* of all of a slab's columns; no bias is added, not even that of `fused` */
} exint_sparse_args;

typedef struct {
    size_t columns; /* of a slab, and the bytes of each line */
    size_t team;
    size_t run_codes, run_bytes; /* of one pixel in a run, and of the run in memory */
    size_t least_codes;          /* a list has no more runs than if each had only that many of its channels */
    size_t most_sum;             /* of a pixel's codes in a run */

    /* Adds to `used`. It gives up, and returns false, where the room that is left might not hold a list. */
    bool (*list)(exint_listing *listing);

    /* Fills a slab, which is aligned to a cache line. Columns beyond the source's get any weights. */
    void (*unpack)(const exint_slab_source *source, void *slab);

    /* out[r][c] = earlier[r][c] + the sum of each listed code of row r times its weight, modulo 2^32. */
    void (*multiply)(const exint_sparse_args *args);

    /* For the cost model, in the cycles of gemm.h's `speed`: to list a channel of a team, to unpack a line, to begin
     * and end a visit, and to multiply a run. */
    double to_list, to_unpack, to_visit, to_multiply;
    bool needs_two_shufflers; /* for `to_multiply`; Intel's cores have one for vectors of 64 bytes */
} exint_sparse_kernels;

EXINT_DECLARE_KERNELS(sparse, EXINT_DOT_BUILDS)

#endif
