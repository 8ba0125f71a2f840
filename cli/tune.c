#include "files.h"
#include "job.h"
#include "json.h"

typedef struct {
    const char *output;
    bool json;
    cli_job_settings job;
} tune_settings;

static tune_settings settings = {.job.shown_stage = "tuning"};

static const cli_option options[] = {
    {.name = "output",
     .value = "FILE",
     .help = "where to write the tuning, for --tuning",
     .parse = cli_parse_text,
     .offset = offsetof(tune_settings, output),
     .letter = 'o'},
    {0},
};

static void print_report(const exint_tuning_report *report) {
    double untuned_ms = (double)report->untuned_ns / 1e6, tuned_ms = (double)report->tuned_ns / 1e6;
    if (!settings.json) {
        printf("%zu of %zu shapes of layer run faster in another way\nuntuned %9.3f ms\ntuned   %9.3f ms\n",
               report->changed_layers, report->layers, untuned_ms, tuned_ms);
        return;
    }
    cli_json json = {.to = stdout};
    cli_json_open(&json, NULL, '{');
    cli_json_integer(&json, "layers", (int64_t)report->layers);
    cli_json_integer(&json, "changed_layers", (int64_t)report->changed_layers);
    cli_json_number(&json, "untuned_ms", untuned_ms);
    cli_json_number(&json, "tuned_ms", tuned_ms);
    cli_json_close(&json, '}');
}

static cli_exit tune(cli_words operands) {
    if (!settings.output) {
        cli_complain("tune needs -o FILE");
        return CLI_BAD_USAGE;
    }
    cli_job job;
    exint_tuning_report report = {.size = sizeof report};
    bool ok =
        cli_open_job(&job, &settings.job, operands, CLI_INVENT_MISSING) && cli_may_replace(settings.output, job.files);
    if (ok) {
        exint_error error;
        exint_status status = exint_session_tune(job.session, settings.output, &report, &error);
        cli_end_progress(&job.progress);
        ok = cli_check_job(&job, status, &error);
    }
    if (ok) print_report(&report);
    cli_close_job(&job);
    return ok ? CLI_SUCCESS : CLI_BAD_INPUT;
}

const cli_command cli_tune_command = {
    .name = "tune",
    .summary = "Time the ways to run each layer, and write down the fastest",
    .operands = "MODEL [[NAME=]INPUT...] -o FILE",
    .fewest_operands = 1,
    .most_operands = SIZE_MAX,
    .groups = (const cli_option_group[]){{options, &settings},
                                         {cli_image_options, &settings.job.image},
                                         {cli_basic_job_options, &settings.job},
                                         {cli_job_options, &settings.job},
                                         {cli_json_options, &settings.json},
                                         {0}},
    .run = tune,
};
