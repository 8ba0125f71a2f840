/* How a matrix product is cut into tasks. A task takes one block of rows through one chunk of consecutive panels. */
#ifndef EXINT_OPS_GEMM_PARTITION_H
#define EXINT_OPS_GEMM_PARTITION_H

#include "base/pool.h"
#include "base/size.h"

#include <stdbool.h>

/* Part `index` of `total` things that are cut into `parts` nearly equal parts starts here. */
static inline size_t exint_part_start(size_t total, size_t parts, size_t index) {
    return total / parts * index + total % parts * index / parts;
}

typedef struct {
    size_t first, count;
} exint_interval;

/* That part whole, where parts begin at multiples of `granule`. */
static inline exint_interval exint_cut_part(size_t total, size_t granule, size_t parts, size_t index) {
    if (parts == 1) return (exint_interval){.first = 0, .count = total};
    size_t granules = exint_divide_up(total, granule), first = exint_part_start(granules, parts, index) * granule;
    size_t end = exint_min(exint_part_start(granules, parts, index + 1) * granule, total);
    return (exint_interval){.first = first, .count = end - first};
}

/* No such part is longer than this. */
static inline size_t exint_longest_part(size_t total, size_t granule, size_t parts) {
    return exint_min(exint_divide_up(exint_divide_up(total, granule), parts) * granule, total);
}

/* Into how many parts each of `count` equal things must be cut, for all threads to get the same number. */
size_t exint_parts_for_balance(size_t count, size_t threads);

/* What there is to cut. Counts are for one matrix. */
typedef struct {
    size_t matrices;           /* independent products of one shape; at least 1 */
    bool interleaves_matrices; /* they lie side by side, so one block of them all should be done before the next */
    size_t least_blocks;       /* of rows, for each to fit the cache */
    size_t most_blocks;
    size_t panels;
    size_t least_chunks; /* may be 0 */

    /* What it costs a thread to take in all of the rows, and all of the panels. Only their ratio matters. */
    double rows_cost, panels_cost;
    bool prepares_rows; /* each chunk then repeats work on its block, so there should be few */
    double cycles;      /* of all matrices, on one core */
} exint_workload;

typedef struct {
    size_t threads;
    size_t matrices, blocks, chunks, panels;
    bool interleaves_matrices;

    /* The threads of one matrix form a grid of this size. A caller that cuts the rows in a way of its own may change
     * `blocks`, best to another multiple of `row_threads`. */
    size_t row_threads, column_threads;
} exint_partition;

exint_partition exint_partition_work(size_t threads, const exint_workload *work);

/* The partition of one block of rows that is not shared out. */
static inline exint_partition exint_one_task(size_t panels) {
    return (exint_partition){
        .threads = 1, .matrices = 1, .blocks = 1, .chunks = 1, .panels = panels, .row_threads = 1, .column_threads = 1};
}

static inline size_t exint_partition_tasks(const exint_partition *p) { return p->matrices * p->blocks * p->chunks; }

typedef struct {
    size_t matrix, block, first_panel, end_panel;
    size_t thread;
    bool opens_share, closes_share; /* whether it is the first, and the last, of those that the pool gives the thread */
} exint_task;

exint_task exint_task_at(const exint_partition *partition, size_t index, size_t thread);

/* As exint_pool_run. Without a pool, the tasks run here, as thread 0. */
void exint_run_tasks(exint_pool *pool, exint_task_fn *run, const void *job, size_t count);

#endif
