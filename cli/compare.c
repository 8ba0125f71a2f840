#include "files.h"
#include "json.h"
#include "samples.h"
#include "text.h"

#include <math.h>

static struct {
    const char *html;
    bool json;
    cli_job_settings job;
} settings = {.job.no_lowering = true};

static const cli_option options[] = {
    {.name = "html",
     .value = "FILE",
     .help = "also writes a page with the error along the network, and histograms",
     .parse = cli_parse_text},
    {0},
};

static void print_json(const exint_comparison *comparison, const exint_compare_report *report) {
    cli_json json = {.to = stdout};
    cli_json_open(&json, NULL, '{');
    cli_json_integer(&json, "samples", (int64_t)report->samples);
    cli_json_number(&json, "sqnr", report->sqnr);
    cli_json_number(&json, "top1_agreement", report->top1_agreement);
    cli_json_integer(&json, "unmatched_tensors", (int64_t)report->unmatched_tensors);
    cli_json_open(&json, "layers", '[');
    for (size_t i = 0; i < report->layers; i++) {
        const exint_layer_error *layer = exint_comparison_layer(comparison, i);
        cli_json_open(&json, NULL, '{');
        cli_json_text(&json, "name", layer->name);
        cli_json_text(&json, "op", layer->op);
        cli_json_text(&json, "tensor", layer->tensor);
        cli_json_integer(&json, "position", (int64_t)layer->position);
        cli_json_number(&json, "own_sqnr", layer->own_sqnr);
        cli_json_number(&json, "total_sqnr", layer->total_sqnr);
        cli_json_number(&json, "clipped", layer->clipped);
        cli_json_number(&json, "low", layer->low);
        cli_json_number(&json, "high", layer->high);
        cli_json_number(&json, "min", layer->min);
        cli_json_number(&json, "max", layer->max);
        cli_json_number(&json, "spread", layer->spread);
        cli_json_close(&json, '}');
    }
    cli_json_close(&json, ']');
    cli_json_close(&json, '}');
}

static void print_table(const exint_comparison *comparison, const exint_compare_report *report) {
    static const char *const headings[] = {">own dB", ">so far dB", ">clipped", ">spread",
                                           "codes",   "values",     "op",       "layer"};
    cli_table table = cli_table_begin(headings, CLI_COUNT(headings), report->layers);
    for (size_t i = 0; i < report->layers; i++) {
        const exint_layer_error *layer = exint_comparison_layer(comparison, i);
        bool has_range = !isnan(layer->low);
        cli_table_add(&table, cli_format("%.1f", layer->own_sqnr));
        cli_table_add(&table, cli_format("%.1f", layer->total_sqnr));
        cli_table_add(&table, has_range ? cli_format("%.3f%%", 100 * layer->clipped) : cli_format("-"));
        cli_table_add(&table, isnan(layer->spread) ? cli_format("-") : cli_format("%.1f", layer->spread));
        cli_table_add(&table, has_range ? cli_format("%.3g to %.3g", layer->low, layer->high) : cli_format("-"));
        cli_table_add(&table, cli_format("%.3g to %.3g", layer->min, layer->max));
        cli_table_add(&table, cli_format("%s", layer->op));
        cli_table_add(&table, cli_format("%s", layer->name));
    }
    cli_table_end(&table);
    printf("\n%zu sample%s", report->samples, report->samples == 1 ? "" : "s");
    if (!isnan(report->sqnr)) printf(", %.1f dB SQNR at the output", report->sqnr);
    if (!isnan(report->top1_agreement)) printf(", top-1 agreement %.1f%%", 100 * report->top1_agreement);
    putchar('\n');
}

static bool report_on(const exint_comparison *comparison) {
    const exint_compare_report *report = exint_comparison_report(comparison);
    exint_error error;
    if (settings.html && !cli_check(exint_comparison_save_html(comparison, settings.html, &error), &error))
        return false;
    if (report->unmatched_tensors)
        cli_complain(
            "warning: the float model has no twin of %zu quantized tensor(s); their error counts for the next layer",
            report->unmatched_tensors);
    (settings.json ? print_json : print_table)(comparison, report);
    return true;
}

static exint_status take(void *comparison, const exint_session *session, exint_error *error) {
    return exint_comparison_add_sample(comparison, session, error);
}

static cli_exit compare(cli_words operands) {
    cli_job job;
    cli_samples samples = {0};
    exint_model *quantized = NULL;
    exint_comparison *comparison = NULL;
    const exint_model_options as_written = {
        .size = sizeof as_written, .no_lowering = true, .map_files = settings.job.map_files};
    exint_error error;
    bool ok = cli_load_model(&job, &settings.job, operands.at[0]) &&
              cli_check(exint_model_load(job.context, operands.at[1], &as_written, &quantized, &error), &error) &&
              (!settings.html ||
               (cli_may_replace(settings.html, (cli_words){operands.at, 2}) && cli_has_folder(settings.html))) &&
              cli_check(exint_comparison_create(job.model, quantized, &comparison, &error), &error) &&
              cli_list_samples(&samples, &job, (cli_words){operands.at + 2, operands.count - 2}, settings.html) &&
              cli_feed_samples(&samples, &job, &settings.job, "comparing", take, comparison) && report_on(comparison);
    exint_comparison_release(comparison);
    exint_model_release(quantized);
    cli_close_job(&job);
    cli_free_samples(&samples);
    return ok ? CLI_SUCCESS : CLI_BAD_INPUT;
}

const cli_command cli_compare_command = {
    .name = "compare",
    .summary = "Show where a quantized model loses accuracy, layer by layer",
    .operands = "FLOAT_MODEL QUANTIZED_MODEL [NAME=]INPUT...",
    .fewest_operands = 3,
    .most_operands = SIZE_MAX,
    .groups = (const cli_option_group[]){{options, (void *)&settings.html},
                                         {cli_image_options, &settings.job.image},
                                         {cli_basic_job_options, &settings.job},
                                         {cli_json_options, &settings.json},
                                         {0}},
    .run = compare,
};
