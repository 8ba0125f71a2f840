/* Locks that a child of fork can rely on. A fork waits until no thread holds one, so the child finds each of them free,
 * and what it guards whole. They may nest. No holder may wait for the host program, as by reporting progress. */
#ifndef EXINT_BASE_LOCK_H
#define EXINT_BASE_LOCK_H

#include "base/system.h"

void exint_lock(exint_mutex *lock);
void exint_unlock(exint_mutex *lock);

/* Never 0, and different in a child of fork, which has none of its parent's threads. */
unsigned exint_process_generation(void);

#endif
