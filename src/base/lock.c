#include "base/lock.h"

#include <stdatomic.h>
#include <time.h>

enum { FORKING = 1 << 30 };

/* The locks that are held or awaited, plus FORKING during a fork. */
static atomic_uint gate;
static atomic_uint generation = 1;

static void nap(void) { (void)nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL); }

static void close_gate(void) {
    for (unsigned none = 0; !atomic_compare_exchange_strong(&gate, &none, FORKING); none = 0) nap();
}

static void open_gate(void) { atomic_fetch_sub(&gate, FORKING); }

static void open_childs_gate(void) {
    atomic_store(&gate, 0);
    atomic_fetch_add(&generation, 1);
}

__attribute__((constructor)) static void watch_forks(void) {
    (void)pthread_atfork(close_gate, open_gate, open_childs_gate);
}

void exint_lock(pthread_mutex_t *lock) {
    while (atomic_fetch_add(&gate, 1) & FORKING) {
        atomic_fetch_sub(&gate, 1);
        nap();
    }
    (void)pthread_mutex_lock(lock);
}

void exint_unlock(pthread_mutex_t *lock) {
    (void)pthread_mutex_unlock(lock);
    atomic_fetch_sub(&gate, 1);
}

unsigned exint_process_generation(void) { return atomic_load_explicit(&generation, memory_order_relaxed); }
