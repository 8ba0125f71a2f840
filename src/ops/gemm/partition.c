/* As in BLIS, threads form a grid over the output: some ways down the rows, and some across the panels. Each thread
 * takes in its part of the rows and its part of the panels, so the larger operand should be cut more ways. */
#include "ops/gemm/partition.h"

#include "base/tasks.h"

#include <assert.h>
#include <math.h>

size_t exint_parts_for_balance(size_t count, size_t threads) {
    size_t divisor = threads; /* the greatest common one, by Euclid's algorithm */
    for (size_t rest = count % divisor; rest > 0;) {
        size_t next = divisor % rest;
        divisor = rest, rest = next;
    }
    return threads / divisor;
}

typedef struct {
    size_t row_threads, column_threads;
    double row_share, column_share; /* of the busiest thread, as fractions */
} grid;

static double largest_share(size_t total, size_t parts) {
    return (double)exint_divide_up(total, parts) / (double)total;
}

static grid grid_with(const exint_workload *work, size_t threads, size_t column_threads) {
    size_t row_threads = exint_min(threads / column_threads, work->most_blocks);
    return (grid){.row_threads = row_threads,
                  .column_threads = column_threads,
                  .row_share = largest_share(work->most_blocks, row_threads),
                  .column_share = largest_share(work->panels, column_threads)};
}

/* Of the grids whose busiest thread has nearly the least arithmetic, the one in which it takes in least. */
static grid choose_grid(const exint_workload *work, size_t threads) {
    const double tolerance = 1.125; /* a choice: balance is worth more than this, and locality more than less */
    size_t most_columns = exint_min(threads, work->panels);
    double least_area = 1, least_intake = INFINITY;
    for (size_t columns = 1; columns <= most_columns; columns++) {
        grid g = grid_with(work, threads, columns);
        least_area = fmin(least_area, g.row_share * g.column_share);
    }
    grid best = {.row_threads = 1, .column_threads = 1};
    for (size_t columns = 1; columns <= most_columns; columns++) {
        grid g = grid_with(work, threads, columns);
        double intake = work->rows_cost / (double)g.row_threads + work->panels_cost / (double)g.column_threads;
        if (g.row_share * g.column_share <= tolerance * least_area && intake < least_intake)
            best = g, least_intake = intake;
    }
    return best;
}

exint_partition exint_partition_work(size_t threads, const exint_workload *work) {
    assert(work->matrices > 0 && work->panels > 0 && work->least_blocks > 0 && work->most_blocks > 0);
    size_t wanted = exint_task_count(threads, work->cycles, SIZE_MAX);
    grid g = {.row_threads = 1, .column_threads = 1};
    if (wanted > work->matrices)
        g = choose_grid(work, exint_parts_for_balance(work->matrices, exint_min(threads, wanted)));

    size_t blocks = exint_min(exint_round_up(work->least_blocks, g.row_threads), work->most_blocks);
    size_t chunks = exint_round_up(exint_max(work->least_chunks, 1), g.column_threads);
    if (g.column_threads > 1 && !work->prepares_rows) { /* spare tasks cost nothing, and even out the threads */
        size_t turns = exint_divide_up(wanted, work->matrices * blocks * g.column_threads);
        chunks = exint_max(chunks, g.column_threads * exint_min(turns, work->panels / g.column_threads));
    }
    return (exint_partition){.threads = threads,
                             .matrices = work->matrices,
                             .blocks = blocks,
                             .chunks = exint_min(chunks, work->panels),
                             .panels = work->panels,
                             .interleaves_matrices = work->interleaves_matrices,
                             .row_threads = g.row_threads,
                             .column_threads = g.column_threads};
}

/* The pool gives each thread consecutive tasks, so the order of the tasks decides which operand a thread keeps to. */
exint_task exint_task_at(const exint_partition *partition, size_t index, size_t thread) {
    const exint_partition *p = partition;
    size_t count = exint_partition_tasks(p), a_matrix = p->blocks * p->chunks;
    assert(index < count);
    exint_task task = {.end_panel = p->panels, .thread = thread};
    task.opens_share = index == exint_share_start(count, p->threads, thread);
    task.closes_share = index + 1 == exint_share_start(count, p->threads, thread + 1);

    /* Dividing is slow beside a small task, so it is done only where there is a choice. */
    if (p->matrices > 1) {
        task.matrix = p->interleaves_matrices ? index % p->matrices : index / a_matrix;
        index = p->interleaves_matrices ? index / p->matrices : index % a_matrix;
    }
    task.block = index;
    if (p->chunks > 1) {
        bool by_columns = p->column_threads > 1;
        size_t chunk = by_columns ? index / p->blocks : index % p->chunks;
        task.block = by_columns ? index % p->blocks : index / p->chunks;
        task.first_panel = exint_part_start(p->panels, p->chunks, chunk);
        task.end_panel = exint_part_start(p->panels, p->chunks, chunk + 1);
    }
    return task;
}

void exint_run_tasks(exint_pool *pool, exint_task_fn *run, const void *job, size_t count) {
    if (pool)
        exint_pool_run(pool, run, job, count);
    else
        for (size_t task = 0; task < count; task++) run(job, task, 0);
}
