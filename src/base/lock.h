/* Locks that a child of fork can rely on. A fork waits until no thread holds one, so the child finds each of them free,
 * and what it guards whole. They may nest. No holder may wait for the host program, as by reporting progress. */
#ifndef EXINT_BASE_LOCK_H
#define EXINT_BASE_LOCK_H

#include <pthread.h>

void exint_lock(pthread_mutex_t *lock);
void exint_unlock(pthread_mutex_t *lock);

/* Never 0, and different in a child of fork, which has none of its parent's threads. */
unsigned exint_process_generation(void);

#endif
