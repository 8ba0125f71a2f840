#include "base/lock.h"

#include <stdatomic.h>

enum { FORKING = 1 << 30 };

/* The locks that are held or awaited, plus FORKING during a fork. */
static atomic_uint gate;
static atomic_uint generation = 1;

static void close_gate(void) {
    for (unsigned none = 0; !atomic_compare_exchange_strong(&gate, &none, FORKING); none = 0) exint_thread_nap();
}

static void open_gate(void) { atomic_fetch_sub(&gate, FORKING); }

static void open_childs_gate(void) {
    atomic_store(&gate, 0);
    atomic_fetch_add(&generation, 1);
}

__attribute__((constructor)) static void watch_forks(void) {
    exint_system_watch_forks(close_gate, open_gate, open_childs_gate);
}

void exint_lock(exint_mutex *lock) {
    while (atomic_fetch_add(&gate, 1) & FORKING) {
        atomic_fetch_sub(&gate, 1);
        exint_thread_nap();
    }
    exint_mutex_lock(lock);
}

void exint_unlock(exint_mutex *lock) {
    exint_mutex_unlock(lock);
    atomic_fetch_sub(&gate, 1);
}

unsigned exint_process_generation(void) { return atomic_load_explicit(&generation, memory_order_relaxed); }
