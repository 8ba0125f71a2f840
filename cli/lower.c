#include "describe.h"
#include "files.h"
#include "job.h"

static struct {
    const char *output;
    bool json;
    cli_job_settings job;
} settings;

static const cli_option options[] = {
    {.name = "output", .value = "FILE", .help = "where to write the model", .parse = cli_parse_text, .letter = 'o'},
    {0},
};

static void report(const exint_model *model) {
    if (!settings.json) {
        cli_print_changes(stdout, model);
        return;
    }
    cli_json json = {.to = stdout};
    cli_json_open(&json, NULL, '{');
    cli_json_text(&json, "file", settings.output);
    cli_json_model(&json, model);
    cli_json_close(&json, '}');
}

/* Some faults show only in a plan, but a plan for guessed shapes proves nothing against the model. */
static bool check_plan(const cli_job *job) {
    if (job->has_assumed_axes && !settings.job.strict) return true;
    exint_error error;
    return cli_check_job(job, exint_session_plan(job->session, &error), &error);
}

static bool has_known_ranks(const exint_model *model) {
    for (size_t i = 0; exint_model_input(model, i); i++)
        if (exint_model_input(model, i)->rank < 0) return false;
    return true;
}

static cli_exit lower(cli_words operands) {
    if (!settings.output) {
        cli_complain("lower needs -o FILE");
        return CLI_BAD_USAGE;
    }
    cli_job job;
    exint_error error;
    bool ok = cli_load_model(&job, &settings.job, operands.at[0]) && cli_may_replace(settings.output, job.files);
    if (ok && (has_known_ranks(job.model) || settings.job.strict || settings.job.shapes.count))
        ok = cli_set_inputs(&job, &settings.job, (cli_words){operands.at, 0}, CLI_INVENT_MISSING) && check_plan(&job);
    ok = ok && cli_check(exint_model_save(job.model, settings.output, &error), &error);
    if (ok) report(job.model);
    cli_close_job(&job);
    return ok ? CLI_SUCCESS : CLI_BAD_INPUT;
}

const cli_command cli_lower_command = {
    .name = "lower",
    .summary = "Write a model's integer graph as an ONNX file",
    .operands = "MODEL -o OUT.onnx",
    .fewest_operands = 1,
    .most_operands = 1,
    .groups = (const cli_option_group[]){{options, (void *)&settings.output},
                                         {cli_basic_job_options, &settings.job},
                                         {cli_job_options, &settings.job},
                                         {cli_json_options, &settings.json},
                                         {0}},
    .run = lower,
};
