#include "describe.h"
#include "job.h"
#include "outputs.h"
#include "ranking.h"
#include "tensors.h"
#include "text.h"

#include <stdlib.h>

typedef struct {
    const char *folder, *labels;
    int top;
    bool json;
    cli_job_settings job;
} run_settings;

static run_settings settings;

static const cli_option options[] = {
    {.name = "output",
     .value = "DIR",
     .help = "write each output to DIR/NAME.npy",
     .parse = cli_parse_text,
     .offset = offsetof(run_settings, folder),
     .letter = 'o'},
    {.name = "top",
     .value = "N",
     .help = "show the N best classes of the first output",
     .parse = cli_parse_count,
     .offset = offsetof(run_settings, top)},
    {.name = "labels",
     .value = "FILE",
     .help = "their names, one a line or as JSON; alone, it means --top 5",
     .parse = cli_parse_text,
     .offset = offsetof(run_settings, labels)},
    {0},
};

static char *first_values(const exint_tensor *tensor) {
    enum { SHOWN = 6 };
    size_t count = cli_element_count(tensor);
    char *text = cli_format("%s", "");
    for (size_t i = 0; i < count && i < SHOWN; i++) {
        char *start = text;
        text = cli_format("%s%s%.*g%s", start, i ? " " : "", cli_is_float(tensor->type) ? 5 : 16,
                          cli_element(tensor, i), i + 1 == SHOWN && count > SHOWN ? " ..." : "");
        free(start);
    }
    return text;
}

static void print_outputs(const cli_outputs *outputs) {
    const char *const headings[] = {"output", "type", settings.folder ? "file" : "values"};
    cli_table table = cli_table_begin(headings, CLI_COUNT(headings), outputs->count);
    for (const cli_output *output = outputs->at; output < outputs->at + outputs->count; output++) {
        exint_value_info info = cli_info_of(output->name, &output->tensor);
        cli_table_add(&table, cli_format("%s", output->name));
        cli_table_add(&table, cli_describe(&info));
        cli_table_add(&table, output->path ? cli_format("%s", output->path) : first_values(&output->tensor));
    }
    cli_table_end(&table);
}

static void print_json(const exint_model *model, const cli_outputs *outputs, const cli_ranking *ranking) {
    cli_json json = {.to = stdout};
    cli_json_open(&json, NULL, '{');
    cli_json_open(&json, "outputs", '[');
    for (const cli_output *output = outputs->at; output < outputs->at + outputs->count; output++) {
        exint_value_info info = cli_info_of(output->name, &output->tensor);
        const exint_value_info *declared = exint_model_output(model, (size_t)(output - outputs->at));
        info.scale = declared->scale;
        info.zero_point = declared->zero_point;
        cli_json_open(&json, NULL, '{');
        cli_json_value(&json, &info);
        cli_json_text(&json, "file", output->path);
        cli_json_close(&json, '}');
    }
    cli_json_close(&json, ']');
    if (exint_model_change(model, 0)) cli_json_changes(&json, model);
    if (ranking->best) cli_json_ranking(&json, "top", ranking);
    cli_json_close(&json, '}');
}

static void report(const exint_model *model, const cli_outputs *outputs, const cli_ranking *ranking) {
    if (settings.json) {
        print_json(model, outputs, ranking);
        return;
    }
    cli_print_changes(stderr, model);
    if (ranking->best) cli_print_ranking(ranking);
    if (ranking->best && settings.folder) putchar('\n');
    if (!ranking->best || settings.folder) print_outputs(outputs);
}

static bool rank_if_asked(const cli_outputs *outputs, cli_ranking *ranking) {
    enum { DEFAULT_TOP = 5 };
    if (!settings.top && !settings.labels) return true;
    if (outputs->count == 0) return cli_fail("--top needs an output, and the model has none");
    size_t top = settings.top ? (size_t)settings.top : DEFAULT_TOP;
    return cli_rank(outputs->at[0].name, &outputs->at[0].tensor, top, settings.labels, ranking);
}

static cli_exit run(cli_words operands) {
    cli_job job;
    cli_outputs outputs = {0};
    cli_ranking ranking = {0};
    bool ok = cli_open_job(&job, &settings.job, operands, CLI_REFUSE_MISSING) && cli_run_job(&job) &&
              cli_get_outputs(&job, &outputs) && rank_if_asked(&outputs, &ranking) &&
              (!settings.folder || cli_save_outputs(&job, settings.folder, &outputs));
    if (ok) report(job.model, &outputs, &ranking);
    cli_free_ranking(&ranking);
    cli_free_outputs(&outputs);
    cli_close_job(&job);
    return ok ? CLI_SUCCESS : CLI_BAD_INPUT;
}

const cli_command cli_run_command = {
    .name = "run",
    .summary = "Run a model on .npy, .npz or .pb tensors, or on images",
    .operands = "MODEL [NAME=]INPUT...",
    .fewest_operands = 1,
    .most_operands = SIZE_MAX,
    .groups = (const cli_option_group[]){{options, &settings},
                                         {cli_image_options, &settings.job.image},
                                         {cli_basic_job_options, &settings.job},
                                         {cli_job_options, &settings.job},
                                         {cli_json_options, &settings.json},
                                         {0}},
    .run = run,
};
