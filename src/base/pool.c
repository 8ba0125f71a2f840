#include "base/pool.h"

#include "base/clock.h"
#include "base/float_mode.h"
#include "base/lock.h"
#include "base/processors.h"
#include "base/size.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

/* Longer than the gap between two steps or two runs in a loop, and short enough to cost an idle process nothing. */
enum { SPIN_NS = 200000, SPINS_A_CHECK = 64 };

typedef struct {
    /* The tasks left in this thread's share: the first in the low half, the end in the high half. */
    _Alignas(EXINT_CACHE_LINE) _Atomic uint64_t share;
    exint_pool *pool;
    pthread_t thread;
} worker;

struct exint_pool {
    exint_heap *heap;
    size_t threads;
    exint_parallel_for *external;
    void *user;
    bool has_a_core_each;

    /* Guarded by `busy`. */
    size_t started;      /* threads that exist, the caller included */
    unsigned generation; /* of the process that started them; a child of fork starts its own */
    pthread_mutex_t lock;
    pthread_cond_t wake;

    /* The current loop. Whoever holds one of its tasks may read it, as it cannot end until that task has. */
    _Alignas(EXINT_CACHE_LINE) exint_task_fn *run;
    const void *job;
    size_t first_task;
    atomic_uint loop_number;
    atomic_bool stopping;
    atomic_int callers_cpu;

    _Alignas(EXINT_CACHE_LINE) atomic_size_t unfinished;
    _Alignas(EXINT_CACHE_LINE) atomic_uint busy; /* 0, or the generation of the process whose thread runs a loop */
    atomic_uint sleepers;
    worker workers[];
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool take_task(worker *owner, bool from_front, size_t *task) {
    uint64_t share = atomic_load_explicit(&owner->share, memory_order_relaxed), rest;
    do {
        uint32_t first = (uint32_t)share, end = (uint32_t)(share >> 32);
        if (first == end) return false;
        *task = from_front ? first : end - 1;
        rest = from_front ? share + 1 : share - ((uint64_t)1 << 32);
    } while (!atomic_compare_exchange_weak(&owner->share, &share, rest));
    return true;
}

static void work(exint_pool *pool, size_t thread) {
    size_t done = 0, task;
    for (size_t i = 0; i < pool->threads; i++)
        for (worker *owner = &pool->workers[(thread + i) % pool->threads]; take_task(owner, i == 0, &task); done++)
            pool->run(pool->job, pool->first_task + task, thread);
    if (done > 0) atomic_fetch_sub(&pool->unfinished, done);
}

static void wait_for_loop(exint_pool *pool, unsigned seen) {
    for (uint64_t deadline = 0;;) {
        for (int i = 0; i < SPINS_A_CHECK; i++, relax())
            if (atomic_load_explicit(&pool->loop_number, memory_order_relaxed) != seen) return;
        if (deadline == 0)
            deadline = exint_now_ns() + SPIN_NS;
        else if (exint_now_ns() > deadline)
            break;
    }
    (void)pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->loop_number) == seen) (void)pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    (void)pthread_mutex_unlock(&pool->lock);
}

#ifdef __linux__
static int current_cpu(void) { return sched_getcpu(); }

/* Linux likes to wake a thread on its waker's core, and can take many milliseconds to part two that share one. */
static void leave_cpu(int cpu) {
    cpu_set_t allowed;
    if (cpu < 0 || cpu != sched_getcpu() || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t others = allowed;
    CPU_CLR((size_t)cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0) (void)sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
static int current_cpu(void) { return -1; }
static void leave_cpu(int cpu) { (void)cpu; }
#endif

static void *worker_main(void *argument) {
    worker *self = argument;
    exint_pool *pool = self->pool;
    (void)exint_float_mode_enter();
    for (;;) {
        unsigned seen = atomic_load(&pool->loop_number);
        if (atomic_load(&pool->stopping)) return NULL;
        if (pool->has_a_core_each) leave_cpu(atomic_load_explicit(&pool->callers_cpu, memory_order_relaxed));
        work(pool, (size_t)(self - pool->workers));
        wait_for_loop(pool, seen);
    }
}

static void announce_loop(exint_pool *pool) {
    atomic_fetch_add(&pool->loop_number, 1);
    if (atomic_load(&pool->sleepers) == 0) return;
    (void)pthread_mutex_lock(&pool->lock);
    (void)pthread_cond_broadcast(&pool->wake);
    (void)pthread_mutex_unlock(&pool->lock);
    (void)sched_yield(); /* a worker that was woken on this core can then leave it */
}

/* If the system refuses a thread, the others take over its share. */
static void start_workers(exint_pool *pool) {
    pool->generation = exint_process_generation();
    (void)pthread_mutex_init(&pool->lock, NULL);
    (void)pthread_cond_init(&pool->wake, NULL);
    atomic_store(&pool->sleepers, 0);
    sigset_t all, callers; /* signals are the host program's business */
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &callers);
    for (pool->started = 1; pool->started < pool->threads; pool->started++) {
        worker *next = &pool->workers[pool->started];
        if (pthread_create(&next->thread, NULL, worker_main, next) != 0) break;
    }
    (void)pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

static bool has_workers(exint_pool *pool) { return pool->generation == exint_process_generation(); }

static void work_for_external_pool(void *job, size_t thread) {
    exint_float_mode mode = exint_float_mode_enter();
    work(job, thread);
    exint_float_mode_restore(mode);
}

static void run_loop(exint_pool *pool, size_t first_task, uint32_t count) {
    pool->first_task = first_task;
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    for (uint64_t t = 0, threads = pool->threads; t < threads; t++) {
        uint64_t first = exint_share_start(count, threads, t), end = exint_share_start(count, threads, t + 1);
        atomic_store_explicit(&pool->workers[t].share, end << 32 | first, memory_order_release);
    }
    if (pool->external) {
        pool->external(pool->user, work_for_external_pool, pool, exint_min(pool->threads, count));
        return;
    }
    atomic_store_explicit(&pool->callers_cpu, current_cpu(), memory_order_relaxed);
    if (!has_workers(pool)) start_workers(pool);
    announce_loop(pool);
    work(pool, 0);
    for (unsigned spins = 1; atomic_load_explicit(&pool->unfinished, memory_order_acquire) != 0; spins++) {
        relax();
        if (spins % (16 * SPINS_A_CHECK) == 0) (void)sched_yield(); /* the worker may be waiting for this core */
    }
}

void exint_pool_run(exint_pool *pool, exint_task_fn *run, const void *job, size_t count) {
    unsigned generation = exint_process_generation();
    if (count < 2 || pool->threads < 2 || atomic_exchange(&pool->busy, generation) == generation) {
        for (size_t task = 0; task < count; task++) run(job, task, 0);
        return;
    }
    pool->run = run;
    pool->job = job;
    for (size_t first = 0; first < count; first += UINT32_MAX)
        run_loop(pool, first, (uint32_t)exint_min(count - first, UINT32_MAX));
    atomic_store_explicit(&pool->busy, 0, memory_order_release);
}

exint_status exint_pool_create(exint_heap *heap, size_t threads, exint_parallel_for *external, void *user,
                               exint_pool **pool, exint_error *error) {
    exint_pool *made;
    EXINT_TRY(exint_allocate_zeroed(heap, 1, sizeof *made + threads * sizeof(worker), (void *)&made, error));
    made->heap = heap;
    made->threads = threads;
    made->external = external;
    made->user = user;
    made->has_a_core_each = threads <= exint_processor_count();
    for (size_t t = 0; t < threads; t++) made->workers[t].pool = made;
    *pool = made;
    return EXINT_OK;
}

void exint_pool_destroy(exint_pool *pool) {
    if (!pool) return;
    if (has_workers(pool)) {
        atomic_store(&pool->stopping, true);
        announce_loop(pool);
        for (size_t t = 1; t < pool->started; t++) (void)pthread_join(pool->workers[t].thread, NULL);
        (void)pthread_cond_destroy(&pool->wake);
        (void)pthread_mutex_destroy(&pool->lock);
    }
    exint_free(pool->heap, pool);
}
