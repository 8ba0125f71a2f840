#include "describe.h"
#include "job.h"
#include "tensors.h"
#include "text.h"

#include <stdlib.h>

static struct {
    bool json;
    cli_job_settings job;
} settings;

typedef struct {
    size_t products, integer_products, on_gpu;
    uint64_t multiply_adds;
} totals;

static totals add_up(exint_session *session) {
    totals sum = {0};
    for (size_t i = 0; i < exint_session_step_count(session); i++) {
        const exint_step_info *step = exint_session_step(session, i);
        sum.products += step->is_product;
        sum.integer_products += step->is_product && step->is_integer;
        sum.on_gpu += step->device == EXINT_DEVICE_CUDA;
        sum.multiply_adds += step->multiply_adds;
    }
    return sum;
}

static void print_values(const char *role, const exint_model *model, cli_value_at *at) {
    for (size_t i = 0; at(model, i); i++) {
        char *declared = cli_describe(at(model, i)),
             *line = cli_format("%-8s%s  %s", role, at(model, i)->name, declared);
        cli_show(stdout, line);
        putchar('\n');
        free(line);
        free(declared);
    }
}

static char *notes_on(const exint_step_info *step) {
    enum { NAMED = 3 };
    char *notes = step->why_float ? cli_format("in float: %s", step->why_float) : cli_format("%s", "");
    if ((int)step->device != settings.job.device) {
        char *rest = notes;
        notes = cli_format("on the CPU%s%s", *rest ? "; " : "", rest);
        free(rest);
    }
    for (size_t i = 0; i < step->fused_count && i <= NAMED; i++) {
        char *start = notes;
        const char *joint = i > 0 ? ", " : *start ? "; with " : "with ";
        notes = i < NAMED ? cli_format("%s%s%s", start, joint, step->fused[i])
                          : cli_format("%s and %zu more", start, step->fused_count - NAMED);
        free(start);
    }
    return notes;
}

static void print_text(const cli_job *job) {
    static const char *const headings[] = {">#", "op", "math", "algorithm", "inputs", "outputs", "node", "notes"};
    print_values("input", job->model, exint_model_input);
    print_values("output", job->model, exint_model_output);
    cli_print_changes(stdout, job->model);
    putchar('\n');
    size_t count = exint_session_step_count(job->session);
    cli_table table = cli_table_begin(headings, CLI_COUNT(headings), count);
    for (size_t i = 0; i < count; i++) {
        const exint_step_info *step = exint_session_step(job->session, i);
        const char *math = step->is_integer ? "integer" : step->is_product || step->why_float ? "float" : "";
        const char *const cells[] = {step->op, math, step->algorithm, step->inputs, step->outputs, step->name};
        cli_table_add(&table, cli_format("%zu", i));
        for (size_t c = 0; c < CLI_COUNT(cells); c++) cli_table_add(&table, cli_format("%s", cells[c]));
        cli_table_add(&table, notes_on(step));
    }
    cli_table_end(&table);
    totals sum = add_up(job->session);
    printf("\n%zu of %zu products in integers; %.1f million multiply-adds; %s\n", sum.integer_products, sum.products,
           (double)sum.multiply_adds / 1e6, exint_context_isa(job->context));
    if (settings.job.device == EXINT_DEVICE_CUDA)
        printf("%zu of %zu steps on %s\n", sum.on_gpu, count, exint_context_device_name(job->context));
}

static void print_json(const cli_job *job) {
    cli_json json = {.to = stdout};
    totals sum = add_up(job->session);
    cli_json_open(&json, NULL, '{');
    cli_json_text(&json, "isa", exint_context_isa(job->context));
    cli_json_model(&json, job->model);
    cli_json_integer(&json, "products", (int64_t)sum.products);
    cli_json_integer(&json, "integer_products", (int64_t)sum.integer_products);
    cli_json_integer(&json, "multiply_adds", (int64_t)sum.multiply_adds);
    cli_json_open(&json, "steps", '[');
    for (size_t i = 0; i < exint_session_step_count(job->session); i++) {
        cli_json_open(&json, NULL, '{');
        cli_json_step(&json, exint_session_step(job->session, i));
        cli_json_close(&json, '}');
    }
    cli_json_close(&json, ']');
    cli_json_close(&json, '}');
}

static cli_exit inspect(cli_words operands) {
    cli_job job;
    exint_error error;
    bool ok = cli_open_job(&job, &settings.job, operands, CLI_INVENT_MISSING) &&
              cli_check_job(&job, exint_session_plan(job.session, &error), &error);
    if (ok) (settings.json ? print_json : print_text)(&job);
    cli_close_job(&job);
    return ok ? CLI_SUCCESS : CLI_BAD_INPUT;
}

const cli_command cli_inspect_command = {
    .name = "inspect",
    .summary = "List a model's steps: types, algorithms, fused nodes, and why any stayed in float",
    .operands = "MODEL",
    .fewest_operands = 1,
    .most_operands = 1,
    .groups = (const cli_option_group[]){{cli_basic_job_options, &settings.job},
                                         {cli_job_options, &settings.job},
                                         {cli_json_options, &settings.json},
                                         {0}},
    .run = inspect,
};
