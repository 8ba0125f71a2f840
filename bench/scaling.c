/* scaling [--threads N] [--steps] MODEL...: a model of the speed of N threads (64 by default) over that of one.
 *
 * It runs on one core. The linker sends the library's parallel loops here, where each task is run and timed in turn.
 * The tasks are then dealt to N imaginary threads, whose barriers are free and whose caches and memory never get in
 * each other's way. So the figures tell how well the work is cut, and bound what a real machine can reach:
 *
 *   by counts  each step keeps its time on one thread, and the tasks of a loop are taken to be equal;
 *   by sizes   each task has its measured time, with whatever work the finer cut repeats. */
#include "base/pool.h"
#include "base/system.h"

#include <exint/exint.h>

#include <err.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 15 };

/* A stretch of a run: one task of a loop, or what the caller does between loops. */
typedef struct {
    size_t step;
    size_t loop_tasks; /* 1 between loops */
    double ns;         /* the least of all rounds */
} span;

/* A session, and the spans of its runs, which are the same each time. */
typedef struct {
    exint_session *session;
    span *spans;
    size_t count, room;
    size_t next, step; /* within the current run */
    uint64_t start_ns;
} trace;

static trace *recording;
static exint_error failure;

static void check(exint_status status) {
    if (status != EXINT_OK) errx(1, "%s", failure.message);
}

static void *or_exit(void *memory) {
    if (!memory) errx(1, "out of memory");
    return memory;
}

static void end_span(trace *t, size_t loop_tasks) {
    double ns = (double)(exint_now_ns() - t->start_ns);
    if (t->next == t->room) {
        t->room = 2 * t->room + 1024;
        t->spans = or_exit(realloc(t->spans, t->room * sizeof *t->spans));
    }
    if (t->next == t->count) t->spans[t->count++] = (span){.step = t->step, .loop_tasks = loop_tasks, .ns = ns};
    span *s = &t->spans[t->next++];
    if (s->step != t->step || s->loop_tasks != loop_tasks) errx(1, "the tasks change from run to run");
    s->ns = fmin(s->ns, ns);
    t->start_ns = exint_now_ns();
}

// NOLINTNEXTLINE(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker's --wrap gives the name
void __wrap_exint_pool_run(exint_pool *pool, exint_task_fn *run, const void *job, size_t count) {
    (void)pool;
    trace *t = recording;
    recording = NULL; /* a loop inside a task is a part of that task */
    if (t) end_span(t, 1);
    for (size_t task = 0; task < count; task++) {
        run(job, task, 0);
        if (t) end_span(t, count);
    }
    recording = t;
}

static bool begin_step(void *user, const char *stage, size_t step, size_t steps) {
    (void)user, (void)steps;
    if (!recording || strcmp(stage, "running") != 0) return true;
    end_span(recording, 1);
    recording->step = step;
    return true;
}

/* Inputs are zeros, with 1 for each open axis. The memory lives until the program ends. */
static exint_session *open_session(const char *path, int threads) {
    exint_context_options options = {.size = sizeof options, .threads = threads, .progress = begin_step};
    exint_context *context;
    exint_model *model;
    exint_session *session;
    check(exint_context_create(&options, &context, &failure));
    check(exint_model_load(context, path, NULL, &model, &failure));
    check(exint_session_create(model, &session, &failure));
    for (size_t i = 0; i < exint_model_input_count(model); i++) {
        const exint_value_info *input = exint_model_input(model, i);
        exint_tensor tensor = {.size = sizeof tensor, .type = input->type, .rank = input->rank};
        size_t elements = 1;
        for (int axis = 0; axis < input->rank; axis++) {
            tensor.shape[axis] = input->shape[axis] < 0 ? 1 : input->shape[axis];
            elements *= (size_t)tensor.shape[axis];
        }
        tensor.data = or_exit(calloc(elements + 1, exint_type_size(input->type)));
        check(exint_session_set_input(session, input->name, &tensor, &failure));
    }
    check(exint_session_run(session, &failure));
    exint_model_release(model);
    exint_context_release(context);
    return session;
}

static void record_run(trace *t) {
    t->next = t->step = 0;
    t->start_ns = exint_now_ns();
    recording = t;
    check(exint_session_run(t->session, &failure));
    recording = NULL;
    end_span(t, 1);
}

/* Each task goes to the thread that is free first, which is about what stealing achieves. */
static double finish_time(const span *tasks, size_t count, size_t threads) {
    double *busy_until = or_exit(calloc(threads, sizeof *busy_until)), last = 0;
    for (size_t task = 0; task < count; task++) {
        size_t first_free = 0;
        for (size_t t = 1; t < threads; t++)
            if (busy_until[t] < busy_until[first_free]) first_free = t;
        busy_until[first_free] += tasks[task].ns;
        last = fmax(last, busy_until[first_free]);
    }
    free(busy_until);
    return last;
}

typedef struct {
    size_t tasks;    /* of the largest loop */
    double work_ns;  /* of all threads together */
    double equal_ns; /* until the step ends, were the tasks of each loop equal */
    double sized_ns; /* until it ends, with the tasks as they are */
} step_times;

static step_times time_step(const trace *t, size_t step, size_t threads) {
    step_times times = {0};
    for (const span *loop = t->spans; loop < t->spans + t->count; loop += loop->loop_tasks) {
        if (loop->step != step) continue;
        double tasks = (double)loop->loop_tasks, work = finish_time(loop, loop->loop_tasks, 1);
        if (loop->loop_tasks > times.tasks) times.tasks = loop->loop_tasks;
        times.work_ns += work;
        times.equal_ns += work / tasks * ceil(tasks / (double)threads);
        times.sized_ns += finish_time(loop, loop->loop_tasks, threads);
    }
    return times;
}

static void report(const char *path, const trace *one, const trace *many, size_t threads, bool lists_steps) {
    size_t steps = exint_session_step_count(one->session);
    if (steps != exint_session_step_count(many->session)) errx(1, "%s: the steps depend on the thread count", path);
    if (lists_steps) puts("1 thread us  tasks  x work  by counts us  by sizes us  step");
    double alone_ns = 0, work_ns = 0, by_counts_ns = 0, by_sizes_ns = 0;
    for (size_t step = 0; step < steps; step++) {
        double alone = time_step(one, step, 1).work_ns;
        step_times cut = time_step(many, step, threads);
        if (cut.work_ns == 0) continue; /* a deferred step: its time is in the last of the others */
        double by_counts = alone * cut.equal_ns / cut.work_ns;
        alone_ns += alone, work_ns += cut.work_ns, by_counts_ns += by_counts, by_sizes_ns += cut.sized_ns;
        const exint_step_info *info = exint_session_step(many->session, step);
        if (lists_steps)
            printf("%11.1f %6zu %7.2f %13.1f %12.1f  %s %s %s\n", alone / 1000, cut.tasks, cut.work_ns / alone,
                   by_counts / 1000, cut.sized_ns / 1000, info->op, info->algorithm, info->inputs);
    }
    printf("%s, modelled on %zu threads: %.1f times one thread by counts, %.1f by sizes, with %.2f times the work\n",
           path, threads, alone_ns / by_counts_ns, alone_ns / by_sizes_ns, work_ns / alone_ns);
}

int main(int count, char **arguments) {
    static const char usage[] = "usage: scaling [--threads N] [--steps] MODEL...";
    static const struct option options[] = {
        {.name = "threads", .has_arg = required_argument, .val = 't'}, {.name = "steps", .val = 's'}, {0}};
    int threads = 64;
    bool lists_steps = false;
    for (int option; (option = getopt_long(count, arguments, "", options, NULL)) != -1;) {
        if (option == '?') errx(2, "%s", usage);
        if (option == 't') threads = (int)strtol(optarg, NULL, 10);
        if (option == 's') lists_steps = true;
    }
    if (optind == count || threads < 1) errx(2, "%s", usage);

    char machine[32];
    (void)snprintf(machine, sizeof machine, "cores=%d", threads);
    (void)setenv("EXINT_MACHINE", machine, false);
    for (char **path = arguments + optind; *path; path++) {
        trace one = {.session = open_session(*path, 1)}, many = {.session = open_session(*path, threads)};
        for (int round = 0; round < ROUNDS; round++) record_run(&one), record_run(&many);
        report(*path, &one, &many, (size_t)threads, lists_steps);
        exint_session_release(one.session);
        exint_session_release(many.session);
        free(one.spans);
        free(many.spans);
    }
    return 0;
}
