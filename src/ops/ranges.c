#include "ops/ranges.h"

#include "base/size.h"
#include "base/tasks.h"

/* What a simple loop gets through when its data is in the second or third level of cache. */
enum { BYTES_PER_CYCLE = 8 };

typedef struct {
    exint_range_fn *run;
    const void *job;
    size_t count, tasks;
    size_t granule, granules; /* ranges begin at multiples of `granule` items */
} ranges;

static void run_range(const void *job, size_t task, size_t thread) {
    (void)thread;
    const ranges *r = job;
    size_t first = exint_share_start(r->granules, r->tasks, task) * r->granule;
    size_t end = exint_share_start(r->granules, r->tasks, task + 1) * r->granule;
    r->run(r->job, first, exint_min(end, r->count) - first);
}

size_t exint_range_count(const exint_context *context, size_t count, size_t item_bytes) {
    return exint_task_count(context->threads, (double)count * (double)item_bytes / BYTES_PER_CYCLE, SIZE_MAX);
}

void exint_for_ranges(const exint_context *context, exint_range_fn *run, const void *job, size_t count,
                      size_t item_bytes) {
    if (count == 0) return;
    ranges r = {.run = run, .job = job, .count = count};
    r.granule = item_bytes < EXINT_CACHE_LINE ? EXINT_CACHE_LINE : 1; /* no two ranges share a cache line */
    r.granules = exint_divide_up(count, r.granule);
    r.tasks = exint_min(exint_range_count(context, count, item_bytes), r.granules);
    if (r.tasks == 1)
        run(job, 0, count);
    else
        exint_pool_run(context->pool, run_range, &r, r.tasks);
}
