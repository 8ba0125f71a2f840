/* The thread pool. Build it with the thread sanitizer too: the tasks' plain reads and writes are what that watches. */
#include "base/pool.h"
#include "base/size.h"
#include "base/tasks.h"
#include "support/expect.h"

#include <fenv.h>
#include <pthread.h>
#include <unistd.h>

enum { MOST_THREADS = 24, MOST_TASKS = 100, MOST_CALLERS = 10 };

static exint_heap heap;

static exint_pool *create(exint_pool_options options) {
    exint_pool *pool;
    EXPECT_OK(exint_pool_create(&heap, &options, &pool, &error));
    return pool;
}

static void run_on_threads(size_t count, void *(*function)(void *), void *argument) {
    pthread_t threads[MOST_CALLERS];
    for (size_t i = 0; i < count; i++) EXPECT(pthread_create(&threads[i], NULL, function, argument) == 0);
    for (size_t i = 0; i < count; i++) EXPECT(pthread_join(threads[i], NULL) == 0);
}

typedef struct {
    exint_pool *pool;
    size_t threads;
    bool nests;
} setting;

typedef struct {
    setting setting;
    int runs[MOST_TASKS];
    bool scratch_in_use[MOST_THREADS];
} tally;

static void check_loop(setting s, size_t count);

static void count_task(const void *job, size_t task, size_t thread) {
    tally *t = (tally *)job;
    EXPECT(thread < t->setting.threads && !t->scratch_in_use[thread]);
    t->scratch_in_use[thread] = true;
    t->runs[task]++;
    if (task % 16 == 1) usleep(1); /* lets other threads in, however few the cores */
    if (t->setting.nests && task % 8 == 0) check_loop((setting){t->setting.pool, t->setting.threads, false}, 5);
    t->scratch_in_use[thread] = false;
}

static void check_loop(setting s, size_t count) {
    tally t = {.setting = s};
    exint_pool_run(s.pool, count_task, &t, count);
    for (size_t task = 0; task < MOST_TASKS; task++) EXPECT(t.runs[task] == (task < count));
}

static void *check_loops(void *s) {
    for (size_t i = 0; i < 60; i++) {
        check_loop(*(setting *)s, i % 2 ? i * 37 % MOST_TASKS : i % 7);
        if (i % 10 == 9) usleep(150 + 5 * (useconds_t)i); /* about when the workers fall asleep */
    }
    return NULL;
}

static void test_each_task_runs_once_with_scratch_of_its_own(void) {
    static const struct {
        size_t threads, cores, callers;
    } cases[] = {{1, 1, 2},
                 {2, 2, 1},
                 {2, 2, 2},
                 {2, 8, 3},
                 {5, 2, 1},
                 {5, 5, 3},
                 {8, 64, 2},
                 {MOST_THREADS, 2, 1},
                 {MOST_THREADS, 64, MOST_CALLERS}};
    for (size_t i = 0; i < 2 * EXINT_COUNT(cases); i++) {
        size_t threads = cases[i / 2].threads;
        setting s = {create((exint_pool_options){.threads = threads, .cores = cases[i / 2].cores}), threads, i % 2};
        run_on_threads(cases[i / 2].callers, check_loops, &s);
        exint_pool_destroy(s.pool);
    }
}

/* No task ends until `expected` tasks have begun, so each needs a thread of its own. */
typedef struct {
    exint_pool *pool;
    size_t tasks_per_loop, expected;
    atomic_size_t arrived;
    atomic_uint threads_seen;
} meeting;

static void meet(const void *job, size_t task, size_t thread) {
    (void)task;
    meeting *m = (meeting *)job;
    volatile float tiny = 1e-20F;
    EXPECT(thread == 0 || 1 + tiny == 1);
    m->threads_seen |= 1U << thread;
    for (m->arrived++; m->arrived < m->expected;) usleep(100);
}

static void *call_meeting(void *job) {
    meeting *m = job;
    exint_pool_run(m->pool, meet, m, m->tasks_per_loop);
    return NULL;
}

static void test_a_loop_wakes_a_thread_for_each_task(void) {
    exint_pool *pool = create((exint_pool_options){.threads = 12, .cores = 12});
    EXPECT(fesetround(FE_UPWARD) == 0); /* which a new thread would inherit */
    for (size_t tasks = 2; tasks <= 12; tasks++) {
        meeting m = {.pool = pool, .tasks_per_loop = tasks, .expected = tasks};
        call_meeting(&m);
        EXPECT(m.threads_seen == (1U << tasks) - 1);
        usleep(1000);
    }
    EXPECT(fesetround(FE_TONEAREST) == 0);
    exint_pool_destroy(pool);
}

static void test_a_second_caller_gets_workers(void) {
    meeting m = {.pool = create((exint_pool_options){.threads = 8, .cores = 8}), .tasks_per_loop = 3, .expected = 6};
    pthread_t first;
    EXPECT(pthread_create(&first, NULL, call_meeting, &m) == 0);
    while (m.arrived < 3) usleep(100);
    call_meeting(&m);
    EXPECT(pthread_join(first, NULL) == 0 && __builtin_popcount(m.threads_seen) == 5);
    exint_pool_destroy(m.pool);
}

static void run_backwards(void *is_inside, void (*work)(void *job, size_t i), void *job, size_t count) {
    EXPECT(!atomic_exchange((atomic_bool *)is_inside, true) && count <= 6);
    while (count > 0) work(job, --count);
    atomic_store((atomic_bool *)is_inside, false);
}

static void test_a_hosts_pool_runs_one_loop_at_a_time(void) {
    atomic_bool is_inside = false;
    exint_pool *pool = create((exint_pool_options){.threads = 6, .external = run_backwards, .user = &is_inside});
    run_on_threads(3, check_loops, &(setting){.pool = pool, .threads = 6, .nests = true});
    exint_pool_destroy(pool);
}

/* Windows has no fork, and a sanitizer's own locks do not survive one. */
#if !defined(_WIN32) && !defined(EXINT_SANITIZED)
#define CAN_FORK
#include <sys/wait.h>

/* The child must neither run the tasks that its parent had left, nor wait for its parent's workers. */
static void test_forking_during_a_loop(void) {
    exint_pool *pool = create((exint_pool_options){.threads = 4, .cores = 4});
    meeting held = {.pool = pool, .tasks_per_loop = 12, .expected = 5};
    pthread_t caller;
    EXPECT(pthread_create(&caller, NULL, call_meeting, &held) == 0);
    while (held.arrived < 4) usleep(100);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        call_meeting(&(meeting){.pool = pool, .tasks_per_loop = 4, .expected = 4});
        exint_pool_destroy(pool);
        _exit(held.arrived != 4);
    }
    held.arrived++;
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0 && pthread_join(caller, NULL) == 0);
    exint_pool_destroy(pool);
}
#endif

static void test_task_counts(void) {
    EXPECT(exint_task_count(1, 1e12, SIZE_MAX) == 1 && exint_task_count(8, 100, SIZE_MAX) == 1);
    EXPECT(exint_task_count(8, 1e12, 5) == 5 && exint_task_count(8, 1e12, 0) == 1);
    for (size_t cycles = 1, fewer = 1; cycles < 1U << 30; cycles += cycles / 8 + 1) {
        size_t tasks = exint_task_count(6, (double)cycles, SIZE_MAX);
        EXPECT(tasks >= fewer && (tasks < 6 || tasks % 6 == 0));
        fewer = tasks;
    }
}

int main(void) {
    exint_heap_init(&heap, NULL, 0);
    test_task_counts();
    test_each_task_runs_once_with_scratch_of_its_own();
    test_a_loop_wakes_a_thread_for_each_task();
    test_a_second_caller_gets_workers();
    test_a_hosts_pool_runs_one_loop_at_a_time();
#ifdef CAN_FORK
    test_forking_during_a_loop();
#endif
    return 0;
}
