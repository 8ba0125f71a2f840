/* A caller picks a team for its loop, writes each member's share of the tasks, and rings a bell. Members run their own
 * shares from the front, and then steal from the back of a few others. The caller is a member too, and steals from all,
 * so a loop ends even if no worker comes: workers only make it faster.
 *
 * Loops and shares live in the pool, not on a caller's stack. A worker that comes late thus finds an empty share, or a
 * task of a later loop, and nobody has to wait for it to leave. */
#include "base/pool.h"

#include "base/float_mode.h"
#include "base/lock.h"
#include "base/size.h"
#include "base/system.h"

#include <assert.h>

/* Longer than the gap between two steps or two runs in a loop, and short enough to cost an idle process nothing. */
enum { SPIN_NS = 200000, SPINS_PER_CHECK = 64 };

/* Loops that can have workers at one time: a thread's shares of them all fit one cache line. */
enum { SLOTS = 7 };

/* Tasks that nobody has taken yet: the first in the low half, the end in the high half. */
typedef _Atomic uint64_t share;

/* Thread 0 stands for the caller of each loop, and uses only `shares`. The others are the workers. */
typedef struct {
    _Alignas(EXINT_CACHE_LINE) share shares[SLOTS];
    atomic_bool is_invited; /* some share has been filled since the worker last looked */

    _Alignas(EXINT_CACHE_LINE) atomic_bool is_asleep; /* written under `lock` */
    exint_mutex lock;
    exint_condition wake;
    exint_thread thread;
    exint_pool *pool;
} thread_state;

/* Member 0 is the caller, and member m is thread `offset` + m. */
typedef struct {
    size_t size, offset;
} team;

/* Whoever holds one of a loop's tasks may read it, as it cannot end until that task has been counted. */
typedef struct {
    _Alignas(EXINT_CACHE_LINE) exint_task_fn *run;
    const void *job;
    size_t first_task;
    team team;

    _Alignas(EXINT_CACHE_LINE) atomic_size_t done_by_workers; /* over all the loops that have had this slot */
} loop;

struct exint_pool {
    exint_pool_options options;
    exint_heap *heap;

    /* Generations of the process (see base/lock.h): a child of fork starts workers of its own. */
    atomic_uint starting_in, started_in;
    size_t worker_count;
    atomic_bool is_stopping;

    /* Idle workers all spin on this one line, so one write reaches them, however many they are. */
    _Alignas(EXINT_CACHE_LINE) atomic_uint bell;
    _Alignas(EXINT_CACHE_LINE) atomic_int callers_cpu;

    _Alignas(EXINT_CACHE_LINE) atomic_size_t callers;
    atomic_bool is_taken[SLOTS];

    loop loops[SLOTS];
    thread_state threads[];
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Running tasks. */

static share *share_of(exint_pool *pool, size_t slot, team members, size_t member) {
    return &pool->threads[member == 0 ? 0 : members.offset + member].shares[slot];
}

typedef enum { FRONT, BACK } share_end;

static bool take_task(share *from, share_end side, size_t *task) {
    uint64_t left = atomic_load_explicit(from, memory_order_relaxed), rest;
    do {
        uint32_t first = (uint32_t)left, end = (uint32_t)(left >> 32);
        if (first == end) return false;
        *task = side == FRONT ? first : end - 1;
        rest = side == FRONT ? left + 1 : left - ((uint64_t)1 << 32);
    } while (!atomic_compare_exchange_weak(from, &left, rest));
    return true;
}

/* Returns how many tasks this thread ran. */
static size_t run_share(const loop *l, share *from, share_end side, size_t thread) {
    size_t done = 0;
    for (size_t task; take_task(from, side, &task); done++) l->run(l->job, l->first_task + task, thread);
    return done;
}

/* A worker steals only from the members 1, 2, 4, ... places after it. That spreads the thieves over the team, and each
 * look costs a cache miss, both to the thief and to the share's owner. */
static void work_in_slot(exint_pool *pool, size_t slot, size_t thread) {
    loop *l = &pool->loops[slot];
    size_t done = run_share(l, &pool->threads[thread].shares[slot], FRONT, thread);
    if (done == 0) return;
    const team members = l->team;
    atomic_fetch_add(&l->done_by_workers, done);
    for (size_t distance = 1; distance < members.size; distance *= 2) {
        size_t victim = (thread - members.offset + distance) % members.size;
        done = run_share(l, share_of(pool, slot, members, victim), BACK, thread);
        if (done > 0) atomic_fetch_add(&l->done_by_workers, done);
    }
}

/* Waiting and waking. */

/* The worker sets its flag, rings, and reads its invitation; a caller invites, rings, and reads the flag. Whichever
 * rings second sees what the other wrote, so no invitation is slept through. */
static void sleep_until_woken(thread_state *self) {
    exint_mutex_lock(&self->lock);
    atomic_store(&self->is_asleep, true);
    atomic_fetch_add(&self->pool->bell, 1);
    if (atomic_load(&self->is_invited)) atomic_store(&self->is_asleep, false);
    while (atomic_load(&self->is_asleep)) exint_condition_wait(&self->wake, &self->lock);
    exint_mutex_unlock(&self->lock);
}

/* A bell for other workers does not keep this one awake. `heard` is the last value of the bell that it saw. */
static void wait_for_invitation(thread_state *self, unsigned *heard) {
    const atomic_uint *bell = &self->pool->bell;
    for (uint64_t deadline = 0;;) {
        for (int i = 0; i < SPINS_PER_CHECK; i++, relax()) {
            unsigned rung = atomic_load_explicit(bell, memory_order_acquire);
            if (rung == *heard) continue;
            *heard = rung;
            if (atomic_exchange(&self->is_invited, false)) return;
        }
        if (deadline == 0) {
            deadline = exint_now_ns() + SPIN_NS;
        } else if (exint_now_ns() > deadline) {
            sleep_until_woken(self);
            deadline = 0;
        }
    }
}

static void invite(exint_pool *pool, team members) {
    thread_state *first = &pool->threads[members.offset + 1], *end = first + members.size - 1;
    for (thread_state *t = first; t < end; t++) atomic_store_explicit(&t->is_invited, true, memory_order_release);
    atomic_fetch_add(&pool->bell, 1);
    bool woke_any = false;
    for (thread_state *t = first; t < end; t++) {
        if (!atomic_load(&t->is_asleep)) continue;
        exint_mutex_lock(&t->lock);
        atomic_store(&t->is_asleep, false);
        exint_mutex_unlock(&t->lock);
        exint_condition_signal(&t->wake);
        woke_any = true;
    }
    if (woke_any) exint_thread_yield(); /* a worker that was woken on this core can then leave it */
}

static void worker_main(void *argument) {
    thread_state *self = argument;
    exint_pool *pool = self->pool;
    bool has_a_core_each = pool->options.threads <= pool->options.cores;
    (void)exint_float_mode_enter();
    for (unsigned heard = 0;;) {
        wait_for_invitation(self, &heard);
        if (atomic_load(&pool->is_stopping)) return;
        if (has_a_core_each) exint_thread_leave_core(atomic_load_explicit(&pool->callers_cpu, memory_order_relaxed));
        for (size_t slot = 0; slot < SLOTS; slot++) work_in_slot(pool, slot, (size_t)(self - pool->threads));
    }
}

/* Starting. */

/* A child of fork inherits the loops that its parent's other threads were in, and none of those threads. */
static void forget_loops(exint_pool *pool) {
    atomic_store(&pool->bell, 0);
    atomic_store(&pool->callers, 0);
    for (size_t slot = 0; slot < SLOTS; slot++) {
        atomic_store(&pool->is_taken[slot], false);
        for (size_t t = 0; t < pool->options.threads; t++) atomic_store(&pool->threads[t].shares[slot], 0);
    }
}

/* If the system refuses a thread, the pool makes do with those that it has. */
static void start_workers(exint_pool *pool) {
    for (pool->worker_count = 0; pool->worker_count + 1 < pool->options.threads; pool->worker_count++) {
        thread_state *next = &pool->threads[pool->worker_count + 1];
        *next = (thread_state){.pool = pool,
                               .lock = EXINT_NEW_MUTEX,
                               .wake = EXINT_NEW_CONDITION,
                               .thread = {.main = worker_main, .argument = next}};
        if (!exint_thread_start(&next->thread)) break;
    }
}

/* False while another thread is starting the pool. */
static bool start_once(exint_pool *pool) {
    unsigned generation = exint_process_generation();
    if (atomic_load(&pool->started_in) == generation) return true;
    if (atomic_exchange(&pool->starting_in, generation) == generation) return false;
    forget_loops(pool);
    if (!pool->options.external) start_workers(pool);
    atomic_store(&pool->started_in, generation);
    return true;
}

/* The caller's side. */

/* Callers need cores too, so each further one may cost the pool a worker. The workers that remain are dealt out evenly
 * by slot. Teams overlap where they do not divide, or as callers come and go; a worker then serves both in turn. */
static team choose_team(const exint_pool *pool, size_t slot, size_t callers, size_t tasks) {
    if (pool->options.external) return (team){.size = exint_min(pool->options.threads, tasks)};
    size_t cores = exint_max(pool->options.cores, pool->options.threads);
    size_t workers = exint_min(pool->worker_count, cores - exint_min(callers, cores));
    size_t each = exint_divide_up(workers, exint_min(callers, SLOTS));
    return (team){.size = exint_min(1 + each, tasks), .offset = exint_min(slot * each, workers - each)};
}

/* A host's pool may not be able to run two loops at once, so it gets one slot. */
static bool take_slot(exint_pool *pool, size_t *slot) {
    for (*slot = 0; *slot < (pool->options.external ? 1 : SLOTS); ++*slot)
        if (!atomic_exchange(&pool->is_taken[*slot], true)) return true;
    return false;
}

static void deal_shares(exint_pool *pool, size_t slot, size_t count) {
    assert(count <= UINT32_MAX);
    const team members = pool->loops[slot].team;
    for (uint64_t member = 0, first = 0, end; member < members.size; member++, first = end) {
        end = exint_share_start(count, members.size, member + 1);
        atomic_store_explicit(share_of(pool, slot, members, member), end << 32 | first, memory_order_release);
    }
}

static void work_for_external_pool(void *pool, size_t thread) {
    exint_float_mode mode = exint_float_mode_enter();
    work_in_slot(pool, 0, thread);
    exint_float_mode_restore(mode);
}

/* Runs `count` tasks of the loop that is in the slot, from its first_task on. */
static void run_loop(exint_pool *pool, size_t slot, size_t count) {
    loop *l = &pool->loops[slot];
    const team members = l->team;
    size_t goal = atomic_load_explicit(&l->done_by_workers, memory_order_relaxed) + count;
    deal_shares(pool, slot, count);
    if (pool->options.external) {
        pool->options.external(pool->options.user, work_for_external_pool, pool, members.size);
        return;
    }
    int cpu = exint_thread_core(); /* written only when it changes, so that it stays in the workers' caches */
    if (cpu != atomic_load_explicit(&pool->callers_cpu, memory_order_relaxed)) atomic_store(&pool->callers_cpu, cpu);
    if (members.size > 1) invite(pool, members);
    for (size_t member = 0; member < members.size; member++)
        goal -= run_share(l, share_of(pool, slot, members, member), member == 0 ? FRONT : BACK, 0);
    for (unsigned spins = 1; atomic_load_explicit(&l->done_by_workers, memory_order_acquire) != goal; spins++) {
        relax();
        if (spins % (16 * SPINS_PER_CHECK) == 0) exint_thread_yield(); /* a worker may be waiting for this core */
    }
}

static void run_alone(exint_task_fn *run, const void *job, size_t count) {
    for (size_t task = 0; task < count; task++) run(job, task, 0);
}

void exint_pool_run(exint_pool *pool, exint_task_fn *run, const void *job, size_t count) {
    if (count < 2 || pool->options.threads < 2 || !start_once(pool)) {
        run_alone(run, job, count);
        return;
    }
    size_t callers = atomic_fetch_add(&pool->callers, 1) + 1, slot;
    if (take_slot(pool, &slot)) {
        loop *l = &pool->loops[slot];
        for (size_t first = 0; first < count; first += UINT32_MAX) {
            size_t tasks = exint_min(count - first, UINT32_MAX);
            l->run = run;
            l->job = job;
            l->first_task = first;
            l->team = choose_team(pool, slot, callers, tasks);
            run_loop(pool, slot, tasks);
        }
        atomic_store_explicit(&pool->is_taken[slot], false, memory_order_release);
    } else {
        run_alone(run, job, count);
    }
    atomic_fetch_sub(&pool->callers, 1);
}

exint_status exint_pool_create(exint_heap *heap, const exint_pool_options *options, exint_pool **pool,
                               exint_error *error) {
    assert(options->threads > 0);
    exint_pool *made;
    size_t bytes = sizeof *made + options->threads * sizeof(thread_state);
    EXINT_TRY(exint_allocate_zeroed(heap, 1, bytes, (void *)&made, error));
    made->options = *options;
    made->heap = heap;
    *pool = made;
    return EXINT_OK;
}

void exint_pool_destroy(exint_pool *pool) {
    if (!pool) return;
    if (atomic_load(&pool->started_in) == exint_process_generation()) {
        atomic_store(&pool->is_stopping, true);
        invite(pool, (team){.size = 1 + pool->worker_count});
        for (thread_state *t = &pool->threads[1]; t <= &pool->threads[pool->worker_count]; t++) {
            exint_thread_join(&t->thread);
            exint_condition_destroy(&t->wake);
            exint_mutex_destroy(&t->lock);
        }
    }
    exint_free(pool->heap, pool);
}
