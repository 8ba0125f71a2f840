/* A pool of threads for parallel loops. Workers spin briefly between loops, then sleep. */
#ifndef EXINT_BASE_POOL_H
#define EXINT_BASE_POOL_H

#include "base/heap.h"

typedef struct exint_pool exint_pool;

/* `thread` is below the pool's thread count, and no two tasks of one loop run with the same one at the same time:
 * it picks the task's scratch memory. */
typedef void exint_task_fn(const void *job, size_t task, size_t thread);

typedef struct {
    size_t threads;               /* for one loop, its caller included */
    size_t cores;                 /* that callers and workers have between them */
    exint_parallel_for *external; /* the host program's pool, to use in place of workers; or NULL */
    void *user;                   /* passed to `external` */
} exint_pool_options;

/* Workers start with the first loop that needs any. */
exint_status exint_pool_create(exint_heap *heap, const exint_pool_options *options, exint_pool **pool,
                               exint_error *error);
void exint_pool_destroy(exint_pool *pool);

/* Runs tasks 0 to count - 1 and waits for them. It wakes no more threads than there are tasks; base/tasks.h says how
 * many tasks a job is worth. Thread t starts on the t-th share of the tasks, so loops that split their data alike find
 * it in the same core's cache; a thread that finishes early takes from the others' ends.
 * Many threads may call this at once, and so may a task. The workers are then divided among the loops, and which
 * thread starts on which share is no longer fixed. */
void exint_pool_run(exint_pool *pool, exint_task_fn *run, const void *job, size_t count);

/* Where thread t's share begins, and so where that of thread t - 1 ends. Fewer tasks than threads go to the first. */
static inline size_t exint_share_start(size_t count, size_t threads, size_t t) {
    if (count < threads) return t < count ? t : count;
    return (count * t + threads - 1) / threads;
}

#endif
