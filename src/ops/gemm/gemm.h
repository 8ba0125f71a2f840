/* The loop nest of every matrix product, around the microkernels of kernels/gemm.h:
 *
 *   for each task: a matrix, a block of its rows and a chunk of its panels      partition.h
 *       ask the source where the rows lie
 *       for each block of the depth
 *           let the microkernel prepare that part of the rows
 *           for each panel
 *               multiply, and hand the tile of sums to the epilogue
 *
 * A caller supplies the source of rows and the epilogue, and has packed the right operand with panels.h. */
#ifndef EXINT_OPS_GEMM_GEMM_H
#define EXINT_OPS_GEMM_GEMM_H

#include "base/machine.h"
#include "ops/gemm/panels.h"
#include "ops/gemm/partition.h"
#include "ops/tail.h"

/* The plan of a product of one shape. blocking.h has the usual choices. */
typedef struct {
    exint_panels panels;
    exint_partition partition;
    size_t rows;        /* of each matrix */
    size_t block_rows;  /* the most that the source gives at once */
    size_t block_depth; /* at least 1; whole segments, if there are several */

    /* Whether each block of the depth starts from 0 and goes to the epilogue. If not, the accumulators carry on from
     * block to block, which only floats can do, and blocking changes no bit. */
    bool sums_blocks_apart;

    size_t source_bytes; /* of scratch that the source needs */

    /* Set by exint_complete_gemm. */
    size_t far_bytes; /* an operand that is larger does not stay in a core's caches */
    size_t source_at, prepared_at, sums_at, sums_pitch, thread_bytes;
} exint_gemm;

/* Lays out a thread's scratch, once the first fields are set. */
void exint_complete_gemm(exint_gemm *gemm, const exint_machine *machine);

/* Memory to fetch into the cache. */
typedef struct {
    const char *start;
    size_t bytes;
} exint_region;

typedef struct {
    size_t first; /* of its rows, in the output */
    exint_gemm_rows rows;
} exint_row_block;

/* The starts of rows that are `pitch` bytes apart. Four at a time, as the loop would cost more than its stores. */
static inline void exint_list_rows(size_t count, const uint8_t *first, ptrdiff_t pitch, const uint8_t **starts) {
#pragma GCC unroll 4
    for (size_t r = 0; r < count; r++) starts[r] = first + (ptrdiff_t)r * pitch;
}

/* Where the left operand's rows come from. */
typedef struct {
    /* Gives a task's block. `starts` has room for `block_rows`, and `scratch` has `source_bytes`. */
    exint_row_block (*find)(const void *self, const exint_task *task, const uint8_t **starts, void *scratch);

    /* NULL, or what `find` will read from afar for the block after a task's. There is such a block. */
    exint_region (*upcoming)(const void *self, const exint_task *task);
    const void *self;

    uint8_t zero; /* the zero point of codes */
    bool splits;  /* allows splitting off outliers */
} exint_row_source;

/* The sums of a block of rows and one panel, which are readable in whole vectors. */
typedef struct {
    size_t first_row, rows;
    size_t skipped_rows;          /* of the output, between one of the tile's and the next */
    size_t first_column, columns; /* interleaved matrices lie side by side; others each start at column 0 */
    const void *sums;
    const int32_t *row_sums;     /* if the epilogue needs them, one a row, at the pitch of the sums */
    size_t pitch;                /* in bytes */
    size_t first_depth;          /* of what was summed, which is 0 unless blocks are summed apart, */
    const exint_gemm_rows *left; /* and the rows over the last block of that */
} exint_gemm_tile;

/* What becomes of the sums. */
typedef struct {
    /* Unless its data is NULL, row 0 and column 0 of an output that the microkernel writes itself. Unless they are
     * codes it writes whole vectors, so it is not given a last panel that ends within one, unless the rows are
     * padded. */
    exint_tile_output direct;
    bool is_padded;

    /* Takes all other tiles. */
    void (*apply)(const void *self, const exint_gemm_tile *tile);
    const void *self;
    bool takes_wide_tiles; /* of one row and several panels, in any order */
    bool needs_row_sums;   /* which come from the panel of ones */

    const exint_tail *tail; /* may be NULL; each task ends with it */

    /* NULL, or the rows that the epilogue will touch first, and the bytes from one to the next. */
    const char *touched;
    size_t touched_pitch;
} exint_gemm_epilogue;

/* The packed weights of the product that runs next. All zeros if that is not known. */
typedef struct {
    exint_region all;
    size_t first_bytes; /* that a thread needs at once */
    size_t column_threads;
} exint_next_weights;

/* What one of `threads` threads needs of them first. */
exint_region exint_first_weights(const exint_next_weights *next, size_t threads, size_t thread);

/* One run of a product. */
typedef struct {
    const exint_gemm *gemm;
    exint_row_source source;
    const char *packed; /* the matrices follow each other */
    exint_gemm_epilogue epilogue;

    /* NULL, or a microkernel for panels of another format than panels.h's, which gets `format`. It may use the scratch
     * at `args->prepared`, which is the source's. */
    void (*multiply)(const void *format, const exint_gemm_args *args);
    const void *format;

    bool prefetches; /* not worth it for operands that are in the cache */
    exint_next_weights next;
} exint_gemm_job;

/* Runs all tasks. Each thread's scratch is `scratch_pitch` bytes after the last one's. The pool may be NULL. */
void exint_gemm_run(exint_pool *pool, const exint_gemm_job *job, void *scratch, size_t scratch_pitch);

/* Runs one task here, for a caller that has more to do in the same task. */
void exint_gemm_run_task(const exint_gemm_job *job, const exint_task *task, void *scratch);

#endif
