#include "describe.h"
#include "files.h"
#include "job.h"
#include "text.h"

#include <stdlib.h>

typedef struct {
    int runs;
    bool profile, json;
    const char *trace;
    cli_job_settings job;
} bench_settings;

static bench_settings settings;

static const cli_option options[] = {
    {.name = "runs",
     .value = "N",
     .help = "default: as many as take a second",
     .parse = cli_parse_count,
     .offset = offsetof(bench_settings, runs)},
    {.name = "profile",
     .help = "also time each step",
     .parse = cli_parse_flag,
     .offset = offsetof(bench_settings, profile)},
    {.name = "trace",
     .value = "FILE",
     .help = "write one run's steps for Perfetto or chrome://tracing",
     .parse = cli_parse_text,
     .offset = offsetof(bench_settings, trace)},
    {0},
};

typedef struct {
    double load_ms, first_run_ms, fastest_ms, median_ms, slow_ms;
    size_t runs;
    uint64_t multiply_adds;
    double *step_ms, all_steps_ms; /* medians */
} timings;

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Leaves the times sorted. */
static double median(double *times, size_t count) {
    qsort(times, count, sizeof *times, compare_times);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

static double gmacs(uint64_t multiply_adds, double ms) { return (double)multiply_adds / ms / 1e6; }

static bool time_run(const cli_job *job, double *ms) {
    double start = cli_now_ms();
    bool ok = cli_run_job(job);
    *ms = cli_now_ms() - start;
    return ok;
}

static bool time_runs(const cli_job *job, timings *t) {
    enum { FEWEST = 3, MOST = 100000, BUDGET_MS = 1000 };
    if (!time_run(job, &t->first_run_ms)) return false;
    for (size_t i = 0; i < exint_session_step_count(job->session); i++)
        t->multiply_adds += exint_session_step(job->session, i)->multiply_adds;
    size_t most = settings.runs ? (size_t)settings.runs : MOST;
    double *times = cli_allocate(most, sizeof *times), end = cli_now_ms() + BUDGET_MS;
    bool ok = true;
    do ok = time_run(job, &times[t->runs++]);
    while (ok && t->runs < most && (settings.runs || t->runs < FEWEST || cli_now_ms() < end));
    t->median_ms = median(times, t->runs);
    t->fastest_ms = times[0];
    t->slow_ms = times[t->runs * 9 / 10];
    free(times);
    return ok;
}

/* In runs of their own, so that the clocks between steps do not slow the runs that are timed whole. */
static bool time_steps(const cli_job *job, timings *t) {
    enum { MOST_RUNS = 200 };
    size_t steps = exint_session_step_count(job->session), runs = t->runs < MOST_RUNS ? t->runs : MOST_RUNS;
    if (!settings.profile) runs = 1;
    double *times = cli_allocate(steps, runs * sizeof *times);
    exint_session_time_steps(job->session, true);
    bool ok = true;
    for (size_t run = 0; ok && run < runs; run++) {
        ok = cli_run_job(job);
        for (size_t i = 0; ok && i < steps; i++)
            times[i * runs + run] = (double)exint_session_step(job->session, i)->duration_ns / 1e6;
    }
    t->step_ms = cli_allocate(steps, sizeof *t->step_ms);
    for (size_t i = 0; i < steps; i++) t->all_steps_ms += t->step_ms[i] = median(times + i * runs, runs);
    free(times);
    return ok;
}

static void write_trace(FILE *to, void *session) {
    cli_json json = {.to = to};
    cli_json_open(&json, NULL, '{');
    cli_json_open(&json, "traceEvents", '[');
    for (size_t i = 0; i < exint_session_step_count(session); i++) {
        const exint_step_info *step = exint_session_step(session, i);
        cli_json_open(&json, NULL, '{');
        cli_json_text(&json, "name", *step->name ? step->name : step->op);
        cli_json_text(&json, "cat", step->op);
        cli_json_text(&json, "ph", "X");
        cli_json_number(&json, "ts", (double)step->start_ns / 1e3);
        cli_json_number(&json, "dur", (double)step->duration_ns / 1e3);
        cli_json_integer(&json, "pid", 1);
        cli_json_integer(&json, "tid", 1);
        cli_json_open(&json, "args", '{');
        cli_json_step(&json, step);
        cli_json_close(&json, '}');
        cli_json_close(&json, '}');
    }
    cli_json_close(&json, ']');
    cli_json_close(&json, '}');
}

static void print_profile(exint_session *session, const timings *t) {
    static const char *const headings[] = {">#", ">ms", ">share", ">GMAC/s", "op", "algorithm", "inputs", "node"};
    size_t count = exint_session_step_count(session);
    cli_table table = cli_table_begin(headings, CLI_COUNT(headings), count);
    for (size_t i = 0; i < count; i++) {
        const exint_step_info *step = exint_session_step(session, i);
        double ms = t->step_ms[i];
        cli_table_add(&table, cli_format("%zu", i));
        cli_table_add(&table, cli_format("%.3f", ms));
        cli_table_add(&table, cli_format("%.1f%%", ms > 0 ? 100 * ms / t->all_steps_ms : 0));
        cli_table_add(&table, step->multiply_adds && ms > 0 ? cli_format("%.0f", gmacs(step->multiply_adds, ms))
                                                            : cli_format("%s", ""));
        const char *const cells[] = {step->op, step->algorithm, step->inputs, step->name};
        for (size_t c = 0; c < CLI_COUNT(cells); c++) cli_table_add(&table, cli_format("%s", cells[c]));
    }
    cli_table_end(&table);
    putchar('\n');
}

static void print_text(const cli_job *job, const timings *t) {
    if (settings.profile) print_profile(job->session, t);
    int threads = exint_context_threads(job->context);
    printf("%s, %s, %d thread%s\n", exint_cpu_name(), exint_context_isa(job->context), threads, threads > 1 ? "s" : "");
    printf("load       %9.3f ms\nfirst run  %9.3f ms\n", t->load_ms, t->first_run_ms);
    printf("median     %9.3f ms of %zu runs (fastest %.3f, nine in ten within %.3f), %.1f GMAC/s\n", t->median_ms,
           t->runs, t->fastest_ms, t->slow_ms, gmacs(t->multiply_adds, t->median_ms));
}

static void print_json(const cli_job *job, const timings *t) {
    cli_json json = {.to = stdout};
    cli_json_open(&json, NULL, '{');
    cli_json_text(&json, "processor", exint_cpu_name());
    cli_json_text(&json, "isa", exint_context_isa(job->context));
    cli_json_integer(&json, "threads", exint_context_threads(job->context));
    cli_json_integer(&json, "runs", (int64_t)t->runs);
    cli_json_number(&json, "load_ms", t->load_ms);
    cli_json_number(&json, "first_run_ms", t->first_run_ms);
    cli_json_number(&json, "fastest_ms", t->fastest_ms);
    cli_json_number(&json, "median_ms", t->median_ms);
    cli_json_number(&json, "p90_ms", t->slow_ms);
    cli_json_integer(&json, "multiply_adds", (int64_t)t->multiply_adds);
    if (settings.profile) {
        cli_json_open(&json, "steps", '[');
        for (size_t i = 0; i < exint_session_step_count(job->session); i++) {
            cli_json_open(&json, NULL, '{');
            cli_json_step(&json, exint_session_step(job->session, i));
            cli_json_number(&json, "median_ms", t->step_ms[i]);
            cli_json_close(&json, '}');
        }
        cli_json_close(&json, ']');
    }
    cli_json_close(&json, '}');
}

static cli_exit bench(cli_words operands) {
    cli_job job;
    timings t = {0};
    double start = cli_now_ms();
    bool ok = cli_load_model(&job, &settings.job, operands.at[0]);
    t.load_ms = cli_now_ms() - start;
    ok =
        ok && cli_set_inputs(&job, &settings.job, (cli_words){operands.at + 1, operands.count - 1}, CLI_INVENT_MISSING);
    ok = ok && (!settings.trace || cli_may_replace(settings.trace, job.files)) && time_runs(&job, &t);
    ok = ok && time_steps(&job, &t);
    if (settings.trace) ok = ok && cli_write_file(settings.trace, write_trace, job.session);
    if (ok) (settings.json ? print_json : print_text)(&job, &t);
    free(t.step_ms);
    cli_close_job(&job);
    return ok ? CLI_SUCCESS : CLI_BAD_INPUT;
}

const cli_command cli_bench_command = {
    .name = "bench",
    .summary = "Time a model, on the given inputs or on random ones",
    .operands = "MODEL [[NAME=]INPUT...]",
    .fewest_operands = 1,
    .most_operands = SIZE_MAX,
    .groups = (const cli_option_group[]){{options, &settings},
                                         {cli_image_options, &settings.job.image},
                                         {cli_basic_job_options, &settings.job},
                                         {cli_job_options, &settings.job},
                                         {cli_json_options, &settings.json},
                                         {0}},
    .run = bench,
};
