/* How a job is cut into tasks for the thread pool. */
#ifndef EXINT_BASE_TASKS_H
#define EXINT_BASE_TASKS_H

#include <stddef.h>

/* How many tasks to make of a job that takes one core about `cycles`, and that can be cut into `most` at most.
 * The result is at least 1, and is 1 for one thread. The pool gives a job no more threads than it has tasks, so this
 * also decides how many threads the job is worth. */
size_t exint_task_count(size_t threads, double cycles, size_t most);

#endif
