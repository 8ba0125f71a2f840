#include "job.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool cli_read_shape(const char *text, exint_value_info *value) {
    for (value->rank = 0; value->rank < EXINT_MAX_RANK && isdigit((unsigned char)*text);) {
        char *end;
        long long size = strtoll(text, &end, 10);
        if (size > INT32_MAX) return false;
        value->shape[value->rank++] = size;
        if (*end != 'x' && *end != ',') return !*end;
        text = end + 1;
    }
    return false;
}

static const char *parse_shape(const cli_option *option, const char *text, void *field) {
    const char *equals = strrchr(text, '=');
    exint_value_info value;
    if (!cli_read_shape(equals ? equals + 1 : text, &value)) return "up to 8 sizes, as in input=1x3x224x224";
    return cli_parse_words(option, text, field);
}

static const char *parse_all_integer(const cli_option *option, const char *text, void *field) {
    (void)option;
    static const exint_type types[] = {EXINT_UINT8, EXINT_INT8, EXINT_INT16};
    for (size_t i = 0; i < CLI_COUNT(types); i++) {
        *(exint_type *)field = types[i];
        if (!text || strcmp(text, exint_type_name(types[i])) == 0) return NULL;
    }
    return "uint8, int8 or int16";
}

static const char *parse_bytes(const cli_option *option, const char *text, void *field) {
    (void)option;
    static const char units[] = "KMGT";
    char *end;
    double bytes = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) bytes = ldexp(bytes, 10 * (int)(unit + 1 - units));
    if (!isdigit((unsigned char)*text) || end[unit != NULL] || bytes < 1 || bytes >= (double)SIZE_MAX)
        return "a number of bytes, such as 500M or 1.5G";
    *(size_t *)field = (size_t)bytes;
    return NULL;
}

const cli_option cli_basic_job_options[] = {
    {.name = "threads",
     .value = "N",
     .help = "default: one for each processor",
     .parse = cli_parse_count,
     .offset = offsetof(cli_job_settings, threads)},
    {.name = "memory-limit",
     .value = "BYTES",
     .help = "refuses a model that needs more, such as 500M or 1.5G",
     .parse = parse_bytes,
     .offset = offsetof(cli_job_settings, memory_limit)},
    {.name = "map-files",
     .help = "saves copying a very large model's files, which must not change meanwhile",
     .parse = cli_parse_flag,
     .offset = offsetof(cli_job_settings, map_files)},
    {.name = "shape",
     .value = "NAME=1x3x8x8",
     .help = "fixes an input's open axes; may be repeated",
     .parse = parse_shape,
     .offset = offsetof(cli_job_settings, shapes)},
    {0},
};

const cli_option cli_job_options[] = {
    {.name = "device",
     .value = "cpu|cuda",
     .help = "default: cpu",
     .parse = cli_parse_choice,
     .offset = offsetof(cli_job_settings, device)},
    {.name = "math",
     .value = "exact|fast",
     .help = "fast allows algorithms that round differently; default: exact",
     .parse = cli_parse_choice,
     .offset = offsetof(cli_job_settings, math)},
    {.name = "integer-io",
     .help = "inputs and outputs are integer codes",
     .parse = cli_parse_flag,
     .offset = offsetof(cli_job_settings, integer_io)},
    {.name = "all-integer",
     .help = "adds rewrites that change results; constants become uint8, or with =int8 or =int16 that",
     .parse = parse_all_integer,
     .offset = offsetof(cli_job_settings, all_integer)},
    {.name = "strict",
     .help = "fails if a product stays in float",
     .parse = cli_parse_flag,
     .offset = offsetof(cli_job_settings, strict)},
    {.name = "tuning",
     .value = "FILE",
     .help = "from `exint tune`",
     .parse = cli_parse_text,
     .offset = offsetof(cli_job_settings, tuning)},
    {0},
};

bool cli_load_model(cli_job *job, const cli_job_settings *settings, const char *path) {
    *job = (cli_job){.progress.stage = settings->shown_stage};
    exint_context_options context = {
        .size = sizeof context, .threads = settings->threads, .device = (exint_device)settings->device};
    exint_model_options model = {.size = sizeof model, .math = (exint_math)settings->math};
    model.integer_io = settings->integer_io;
    model.all_integer = settings->all_integer;
    model.no_lowering = settings->no_lowering;
    model.strict = settings->strict;
    model.map_files = settings->map_files;
    model.tuning = settings->tuning;
    context.memory_limit = settings->memory_limit;
    context.progress = cli_show_progress;
    context.user = &job->progress;
    exint_error error;
    if (!cli_check(exint_context_create(&context, &job->context, &error), &error) ||
        !cli_check(exint_model_load(job->context, path, &model, &job->model, &error), &error) ||
        !cli_check(exint_session_create(job->model, &job->session, &error), &error))
        return false;
    for (size_t i = 0; exint_model_warning(job->model, i); i++)
        cli_complain("warning: %s", exint_model_warning(job->model, i));
    job->input_count = exint_model_input_count(job->model);
    job->inputs = cli_allocate(job->input_count, sizeof *job->inputs);
    for (size_t i = 0; i < job->input_count; i++) job->inputs[i].wanted = *exint_model_input(job->model, i);
    job->files.at = (const char **)cli_allocate(1 + job->input_count, sizeof *job->files.at);
    job->files.at[job->files.count++] = path;
    return true;
}

bool cli_open_job(cli_job *job, const cli_job_settings *settings, cli_words operands, cli_missing missing) {
    return cli_load_model(job, settings, operands.at[0]) &&
           cli_set_inputs(job, settings, (cli_words){operands.at + 1, operands.count - 1}, missing);
}

bool cli_check_job(const cli_job *job, exint_status status, const exint_error *error) {
    const char *hint = job->has_assumed_axes ? " (open axes were taken as 1; --shape sets them)" : "";
    return status == EXINT_OK || cli_fail("%s%s", error->message, hint);
}

bool cli_run_job(const cli_job *job) {
    exint_error error;
    return cli_check_job(job, exint_session_run(job->session, &error), &error);
}

void cli_drop_inputs(cli_job *job) {
    for (size_t i = 0; i < job->input_count; i++) {
        cli_input *input = &job->inputs[i];
        if (input->tensor.data != input->loaded.data) free(input->tensor.data);
        if (input->loaded.data) exint_tensor_free(job->context, &input->loaded);
        input->tensor = input->loaded = (exint_tensor){0};
        input->path = NULL;
        input->array = NULL;
    }
    job->files.count = job->files.count > 0; /* the model's stays */
}

void cli_close_job(cli_job *job) {
    exint_session_release(job->session);
    cli_drop_inputs(job);
    free(job->inputs);
    free((void *)job->files.at);
    exint_model_release(job->model);
    exint_context_release(job->context);
}
