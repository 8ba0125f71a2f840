#include "base/tasks.h"

#include "base/size.h"

#include <math.h>

/* About a microsecond. Handing a task to another core and hearing that it is done moves four or five cache lines, at
 * some 100 ns each, so a smaller task would be over sooner where it is. */
enum { LEAST_TASK_CYCLES = 3000 };

/* A thread that is late, or on a slower core, then holds up the others by a quarter of its share at most. More tasks
 * would repeat more of the work that each one starts with. */
enum { TASKS_PER_THREAD = 4 };

size_t exint_task_count(size_t threads, double cycles, size_t most) {
    if (threads == 1) return 1;
    size_t tasks = (size_t)fmin(cycles / LEAST_TASK_CYCLES, (double)(TASKS_PER_THREAD * threads));
    if (tasks > threads) tasks -= tasks % threads; /* the same number for each */
    return exint_max(exint_min(tasks, most), 1);
}
