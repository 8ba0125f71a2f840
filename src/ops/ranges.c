#include "ops/ranges.h"

#include "base/size.h"
#include "base/tasks.h"

/* What a simple loop gets through when its data is in the second or third level of cache. */
enum { BYTES_PER_CYCLE = 8 };

typedef struct {
    exint_range_fn *run;
    const void *job;
    size_t count, step;
} ranges;

static void run_range(const void *job, size_t task, size_t thread) {
    (void)thread;
    const ranges *r = job;
    r->run(r->job, task * r->step, exint_min(r->step, r->count - task * r->step));
}

void exint_for_ranges(const exint_context *context, exint_range_fn *run, const void *job, size_t count,
                      size_t item_bytes) {
    if (count == 0) return;
    size_t tasks = exint_task_count(context->threads, (double)count * (double)item_bytes / BYTES_PER_CYCLE, count);
    if (tasks == 1) {
        run(job, 0, count);
        return;
    }
    ranges r = {run, job, count, exint_divide_up(count, tasks)};
    if (item_bytes < EXINT_CACHE_LINE) r.step = exint_round_up(r.step, EXINT_CACHE_LINE); /* no two share a line */
    exint_pool_run(context->pool, run_range, &r, exint_divide_up(count, r.step));
}
