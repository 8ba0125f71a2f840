/* How many processors the process may use. */
#ifndef EXINT_BASE_PROCESSORS_H
#define EXINT_BASE_PROCESSORS_H

#include <stddef.h>

/* Those that the calling thread's affinity allows. */
size_t exint_processor_count(void);

/* The tightest quota of the process's control groups, of version 1 or 2, in processors and rounded up; SIZE_MAX if
 * there is none. `root` is the folder that holds proc and sys, without a last slash. */
size_t exint_processor_quota(const char *root);

/* Within both of those, and EXINT_MAX_THREADS. */
size_t exint_default_threads(void);

#endif
