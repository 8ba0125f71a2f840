#include "files.h"
#include "json.h"
#include "samples.h"
#include "text.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    const char *output;
    cli_words calibration, exclude;
    int scheme, activations, ranges, block_size;
    double percentile, min_sqnr;
    bool per_tensor, per_tensor_activations, no_bias_correction, reduce_range, json;
    bool uniform_bits, standard_onnx, no_equalization;
    cli_job_settings job;
} quantize_settings;

static quantize_settings settings = {.ranges = -1, .job = {.shown_stage = "searching", .no_lowering = true}};

static const char *parse_positive(const cli_option *option, const char *text, void *field) {
    (void)option;
    char *end;
    double number = *(double *)field = strtod(text, &end);
    return !*end && number > 0 && isfinite(number) ? NULL : "a number above 0";
}

#define FIELD(name) .offset = offsetof(quantize_settings, name)

static const cli_option options[] = {
    {.name = "output",
     .value = "FILE",
     .help = "where to write the model",
     .parse = cli_parse_text,
     FIELD(output),
     .letter = 'o'},
    {.name = "calibration",
     .value = "[NAME=]PATH",
     .help = "a folder of images or .npy files, or one such file; may be repeated",
     .parse = cli_parse_words,
     FIELD(calibration)},
    {.name = "scheme",
     .value = "static|dynamic|4bit|8bit|auto",
     .help = "default: static; auto takes the fastest that reaches --min-sqnr",
     .parse = cli_parse_choice,
     FIELD(scheme)},
    {.name = "activations",
     .value = "uint8|int8|int16",
     .help = "default: uint8",
     .parse = cli_parse_choice,
     FIELD(activations)},
    {.name = "ranges",
     .value = "mse|minmax|percentile",
     .help = "default: mse, the least squared error",
     .parse = cli_parse_choice,
     FIELD(ranges)},
    {.name = "percentile",
     .value = "P",
     .help = "implies --ranges percentile; default: 99.999",
     .parse = parse_positive,
     FIELD(percentile)},
    {.name = "block-size",
     .value = "N",
     .help = "weights that share a scale, with 4bit or 8bit; default: 32",
     .parse = cli_parse_count,
     FIELD(block_size)},
    {.name = "uniform-bits",
     .help = "with static or 4bit: gives sensitive layers no more bits than others",
     .parse = cli_parse_flag,
     FIELD(uniform_bits)},
    {.name = "standard-onnx",
     .help = "with 4bit or 8bit: writes DequantizeLinear, not MatMulNBits; slower",
     .parse = cli_parse_flag,
     FIELD(standard_onnx)},
    {.name = "per-tensor",
     .help = "one scale for a layer's weights, not one for each channel",
     .parse = cli_parse_flag,
     FIELD(per_tensor)},
    {.name = "per-tensor-activations",
     .help = "with dynamic: one scale for a whole input, not one for each row",
     .parse = cli_parse_flag,
     FIELD(per_tensor_activations)},
    {.name = "no-equalization",
     .help = "with static: leaves channels of different size as they are",
     .parse = cli_parse_flag,
     FIELD(no_equalization)},
    {.name = "no-bias-correction",
     .help = "leaves the mean error of rounded weights in the results",
     .parse = cli_parse_flag,
     FIELD(no_bias_correction)},
    {.name = "reduce-range",
     .help = "7-bit weights, for ONNX Runtime on x86 without VNNI",
     .parse = cli_parse_flag,
     FIELD(reduce_range)},
    {.name = "exclude",
     .value = "NODE",
     .help = "leaves a node in float, or all of an operator; may be repeated",
     .parse = cli_parse_words,
     FIELD(exclude)},
    {.name = "min-sqnr",
     .value = "DB",
     .help = "keeps the most sensitive layers in int16 or float, to reach this",
     .parse = parse_positive,
     FIELD(min_sqnr)},
    {0},
};

static const char *const scheme_names[] = {"static", "dynamic", "4bit", "8bit"};

static void print_json(const exint_quantizer *quantizer, const exint_quantize_report *report) {
    cli_json json = {.to = stdout};
    cli_json_open(&json, NULL, '{');
    cli_json_text(&json, "file", settings.output);
    cli_json_text(&json, "scheme", scheme_names[report->scheme]);
    cli_json_integer(&json, "samples", (int64_t)report->samples);
    cli_json_integer(&json, "measured_samples", (int64_t)report->measured_samples);
    cli_json_integer(&json, "layers", (int64_t)report->layers);
    cli_json_integer(&json, "quantized_layers", (int64_t)report->quantized_layers);
    cli_json_integer(&json, "float_bytes", (int64_t)report->float_bytes);
    cli_json_integer(&json, "quantized_bytes", (int64_t)report->quantized_bytes);
    cli_json_number(&json, "float_ms", report->samples ? (double)report->float_ns / 1e6 : NAN);
    cli_json_number(&json, "quantized_ms", report->samples ? (double)report->quantized_ns / 1e6 : NAN);
    cli_json_number(&json, "sqnr", report->sqnr);
    cli_json_open(&json, "kept", '[');
    const exint_kept_layer *layer;
    for (size_t i = 0; (layer = exint_quantizer_kept_layer(quantizer, i)); i++) {
        cli_json_open(&json, NULL, '{');
        cli_json_text(&json, "name", layer->name);
        cli_json_text(&json, "op", layer->op);
        cli_json_text(&json, "type", exint_type_name(layer->type));
        cli_json_close(&json, '}');
    }
    cli_json_close(&json, ']');
    cli_json_open(&json, "warnings", '[');
    for (size_t i = 0; exint_quantizer_warning(quantizer, i); i++)
        cli_json_text(&json, NULL, exint_quantizer_warning(quantizer, i));
    cli_json_close(&json, ']');
    cli_json_open(&json, "notes", '[');
    for (size_t i = 0; exint_quantizer_note(quantizer, i); i++)
        cli_json_text(&json, NULL, exint_quantizer_note(quantizer, i));
    cli_json_close(&json, ']');
    cli_json_close(&json, '}');
}

static void print_summary(const exint_quantizer *quantizer, const exint_quantize_report *report) {
    double before = (double)report->float_bytes, after = (double)report->quantized_bytes;
    const char *unit = before < 1e6 ? "kB" : "MB";
    double per_unit = before < 1e6 ? 1e3 : 1e6;
    if (settings.scheme == EXINT_SCHEME_AUTO) printf("scheme  %s\n", scheme_names[report->scheme]);
    printf("layers  %zu of %zu quantized, with %zu sample%s\n", report->quantized_layers, report->layers,
           report->samples, report->samples == 1 ? "" : "s");
    printf("size    %.1f %s -> %.1f %s (%.0f%%)\n", before / per_unit, unit, after / per_unit, unit,
           100 * after / before);
    before = (double)report->float_ns / 1e6, after = (double)report->quantized_ns / 1e6;
    if (report->samples) printf("speed   %.3g ms -> %.3g ms (%.1f times)\n", before, after, before / after);
    if (!isnan(report->sqnr))
        printf("error   %.1f dB SQNR at the output, on %zu of the samples\n", report->sqnr, report->measured_samples);
    const exint_kept_layer *layer;
    for (size_t i = 0; (layer = exint_quantizer_kept_layer(quantizer, i)); i++) {
        printf("%-8s%-9s%s ", i ? "" : "kept", exint_type_name(layer->type), layer->op);
        (void)cli_show(stdout, layer->name);
        putchar('\n');
    }
    for (size_t i = 0; exint_quantizer_note(quantizer, i); i++)
        printf("note    %s\n", exint_quantizer_note(quantizer, i));
}

static exint_status take(void *quantizer, const exint_session *session, exint_error *error) {
    return exint_quantizer_add_sample(quantizer, session, error);
}

static bool create(const cli_job *job, exint_quantizer **quantizer) {
    static const exint_type types[] = {EXINT_NO_TYPE, EXINT_INT8, EXINT_INT16};
    if (settings.ranges < 0) settings.ranges = settings.percentile != 0 ? EXINT_RANGES_PERCENTILE : EXINT_RANGES_MSE;
    exint_quantize_options given = {.size = sizeof given,
                                    .scheme = (exint_quantize_scheme)settings.scheme,
                                    .activations = types[settings.activations],
                                    .ranges = (exint_range_method)settings.ranges,
                                    .percentile = settings.percentile,
                                    .block_size = (size_t)settings.block_size,
                                    .uniform_bits = settings.uniform_bits,
                                    .standard_onnx = settings.standard_onnx,
                                    .per_tensor = settings.per_tensor,
                                    .no_bias_correction = settings.no_bias_correction,
                                    .exclude = settings.exclude.at,
                                    .exclude_count = settings.exclude.count,
                                    .min_sqnr = settings.min_sqnr,
                                    .reduce_range = settings.reduce_range,
                                    .no_equalization = settings.no_equalization,
                                    .per_tensor_activations = settings.per_tensor_activations};
    exint_error error;
    return cli_check(exint_quantizer_create(job->model, &given, quantizer, &error), &error);
}

static bool save(cli_job *job, exint_quantizer *quantizer) {
    exint_error error;
    exint_status status = exint_quantizer_save(quantizer, settings.output, &error);
    cli_end_progress(&job->progress);
    if (!cli_check(status, &error)) return false;
    for (size_t i = 0; exint_quantizer_warning(quantizer, i); i++)
        cli_complain("warning: %s", exint_quantizer_warning(quantizer, i));
    (settings.json ? print_json : print_summary)(quantizer, exint_quantizer_report(quantizer));
    return true;
}

static cli_exit quantize(cli_words operands) {
    bool needs_samples =
        settings.scheme == EXINT_SCHEME_STATIC || settings.scheme == EXINT_SCHEME_AUTO || settings.min_sqnr != 0;
    if (!settings.output || (needs_samples && !settings.calibration.count)) {
        cli_complain("quantize needs %s", settings.output ? "--calibration PATH" : "-o FILE");
        return CLI_BAD_USAGE;
    }
    cli_job job;
    cli_samples samples = {0};
    exint_quantizer *quantizer = NULL;
    bool ok = cli_load_model(&job, &settings.job, operands.at[0]) && cli_may_replace(settings.output, job.files) &&
              cli_has_folder(settings.output) && create(&job, &quantizer) &&
              cli_list_samples(&samples, &job, settings.calibration, settings.output) &&
              cli_feed_samples(&samples, &job, &settings.job, "calibrating", take, quantizer) && save(&job, quantizer);
    exint_quantizer_release(quantizer);
    cli_close_job(&job);
    cli_free_samples(&samples);
    return ok ? CLI_SUCCESS : CLI_BAD_INPUT;
}

const cli_command cli_quantize_command = {
    .name = "quantize",
    .summary = "Quantize a float model",
    .operands = "MODEL --calibration PATH -o OUT.onnx",
    .fewest_operands = 1,
    .most_operands = 1,
    .groups = (const cli_option_group[]){{options, &settings},
                                         {cli_image_options, &settings.job.image},
                                         {cli_basic_job_options, &settings.job},
                                         {cli_json_options, &settings.json},
                                         {0}},
    .run = quantize,
};
