#include "quantizer/quantizer.h"

#include "onnx/write.h"
#include "passes/passes.h"

#include <stdlib.h>
#include <sys/stat.h>

/* A Concat's inputs differ much if the narrowest would be left with 16 codes of 256. */
static const double MUCH_WIDER = 16;

/* Below this SQNR, the error is a sixth of the signal. */
static const double POOR_SQNR = 15;

static exint_status refuse_quantized(const exint_graph *graph, exint_error *error) {
    for (const exint_node *node = graph->first; node; node = node->next) {
        exint_op op = node->op;
        if (op == EXINT_OP_QUANTIZE || op == EXINT_OP_DEQUANTIZE || op == EXINT_OP_DYNAMIC_QUANTIZE ||
            op == EXINT_OP_MATMUL_N_BITS)
            return exint_fail(error, EXINT_INVALID, "the model is quantized already: it has the %s '%s'",
                              exint_operator_of(op)->name, node->name);
    }
    return EXINT_OK;
}

static exint_node *normalized_matmul(const exint_node *node) {
    exint_node *product = node->op == EXINT_OP_BATCH_NORMALIZATION ? exint_sole_producer(node->inputs->value) : NULL;
    const exint_constant *weights = product && product->op == EXINT_OP_MATMUL ? exint_constant_input(product, 1) : NULL;
    return weights && weights->shape.rank == 2 ? product : NULL;
}

/* BatchNormalization folds into a MatMul only if that is one of two matrices, and so a Gemm. Only a plan knows ranks;
 * it is made with 1 for each open axis, and nothing is folded if the model cannot take that. */
static exint_status fold_into_matmuls(exint_calibrator *c, exint_pass *pass) {
    exint_graph *graph = &c->graph;
    const exint_node *first = graph->first;
    while (first && !normalized_matmul(first)) first = first->next;
    if (!first) return EXINT_OK;
    exint_shape *shapes;
    EXINT_TRY(exint_arena_take(&graph->arena, graph->input_count, sizeof *shapes, (void *)&shapes, pass->error));
    for (size_t i = 0; i < graph->input_count; i++) {
        const exint_value_info *info = &graph->inputs[i].info;
        shapes[i].rank = info->rank;
        for (int axis = 0; axis < info->rank; axis++) shapes[i].dims[axis] = llabs(info->shape[axis]);
        if (info->rank < 0 || exint_shape_check(&shapes[i], NULL) != EXINT_OK) return EXINT_OK;
    }
    EXINT_TRY(exint_arena_take(&graph->arena, graph->node_count, sizeof(exint_node *), (void *)&c->former_matmuls,
                               pass->error));
    exint_plan *plan;
    exint_status status =
        exint_plan_create(graph, &(exint_build_options){.context = c->context}, shapes, NULL, &plan, pass->error);
    if (status != EXINT_OK) return status == EXINT_INVALID || status == EXINT_UNSUPPORTED ? EXINT_OK : status;
    for (const exint_node *node = first; node; node = node->next) {
        exint_node *product = normalized_matmul(node);
        const exint_view *result = product ? plan->values[product->outputs->value->id].view : NULL;
        if (!result || result->shape.rank != 2) continue;
        product->op = EXINT_OP_GEMM;
        c->former_matmuls[c->former_matmul_count++] = product;
    }
    exint_plan_destroy(plan);
    return exint_lower(pass);
}

exint_status exint_calibrator_open(exint_calibrator *c, const exint_onnx_source *source, exint_error *error) {
    c->graph.arena.heap = c->results.heap = &c->context->heap;
    c->source = *source;
    EXINT_TRY(exint_onnx_read(c->context, source, &c->graph, error));
    EXINT_TRY(refuse_quantized(&c->graph, error));
    exint_pass pass = {.context = c->context, .graph = &c->graph, .error = error, .for_file = true};
    EXINT_TRY(exint_lower(&pass));
    EXINT_TRY(fold_into_matmuls(c, &pass));
    EXINT_TRY(exint_place(c, error));
    if (c->layer_count) return EXINT_OK;
    const char *static_only =
        "; only the static scheme takes ConvTranspose, or a Gemm with alpha, beta, transA or a bias that is not by channel";
    return exint_fail(error, EXINT_UNSUPPORTED,
                      "there is nothing to quantize: the model has no float32 Conv, Gemm or MatMul%s%s",
                      c->options.exclude_count ? " that is not excluded" : " with weights",
                      c->options.scheme == EXINT_SCHEME_STATIC ? "" : static_only);
}

void exint_calibrator_close(exint_calibrator *c) {
    exint_probe_close(&c->observer);
    for (size_t i = 0; i < c->kept_count; i++) exint_free(&c->context->heap, c->kept[i]);
    exint_arena_free(&c->results);
    exint_graph_free(&c->graph);
}

/* Adds a warning, for the caller to word. */
static exint_status warn(exint_calibrator *c, exint_error **text, exint_error *error) {
    exint_warning **end = &c->warnings;
    while (*end) end = &(*end)->next;
    EXINT_TRY(exint_arena_take(&c->results, 1, sizeof **end, (void *)end, error));
    *text = &(*end)->text;
    return EXINT_OK;
}

static double width_of(const exint_site *site) { return (double)site->histogram->max - site->histogram->min; }

static exint_status check_concat(exint_calibrator *c, const exint_node *node, exint_error *error) {
    const exint_site *narrow = NULL, *wide = NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        const exint_site *site = &c->sites[node->inputs[i].value->id];
        if (!site->histogram || width_of(site) == 0) continue;
        if (!narrow || width_of(site) < width_of(narrow)) narrow = site;
        if (!wide || width_of(site) > width_of(wide)) wide = site;
    }
    if (!narrow || !wide || width_of(wide) < MUCH_WIDER * width_of(narrow)) return EXINT_OK;
    exint_error *text;
    EXINT_TRY(warn(c, &text, error));
    exint_set_message(
        text, "Concat '%.200s' joins very different ranges, %.3g to %.3g in '%.200s' and %.3g to %.3g in '%.200s': %s",
        node->name, wide->histogram->min, wide->histogram->max, wide->value->name, narrow->histogram->min,
        narrow->histogram->max, narrow->value->name,
        exint_site_of(c, node)->demand ? "they share one scale, which leaves the second few codes"
                                       : "it stays float, but its SQNR says little about the second");
    return EXINT_OK;
}

/* Only the static scheme takes a product without weights. */
static bool would_gain_from_codes(const exint_calibrator *c, const exint_node *node) {
    if (node->op == EXINT_OP_RNN || node->op == EXINT_OP_LSTM || node->op == EXINT_OP_GRU) return true;
    return exint_op_is(node->op, EXINT_TRAIT_PRODUCT) &&
           (c->options.scheme == EXINT_SCHEME_STATIC || exint_constant_input(node, 1));
}

static exint_status list_warnings(exint_calibrator *c, exint_error *error) {
    const exint_node *first_float = NULL;
    size_t float_count = 0;
    exint_error *text;
    for (const exint_node *node = c->graph.first; node; node = node->next) {
        const exint_site *site = exint_site_of(c, node);
        if (node->op == EXINT_OP_CONCAT) EXINT_TRY(check_concat(c, node, error));
        if (site->role || site->is_excluded || !would_gain_from_codes(c, node)) continue;
        if (!float_count++) first_float = node;
    }
    if (first_float) {
        EXINT_TRY(warn(c, &text, error));
        exint_set_message(
            text,
            "%zu product(s) stay float, being recurrent, in a branch or a loop, or of an unusual form; the first is %s '%s'",
            float_count, exint_operator_of(first_float->op)->name, first_float->name);
    }
    for (const exint_site *site = c->sites; site < c->sites + c->graph.value_count; site++) {
        if (!site->histogram || !exint_has_codes(site) || exint_range_site(c, site) != site || width_of(site) != 0)
            continue;
        EXINT_TRY(warn(c, &text, error));
        exint_set_message(text, "tensor '%s' is 0 in every sample, so its range is a guess", site->value->name);
    }
    return EXINT_OK;
}

static exint_status measure_and_write(exint_calibrator *c, const exint_graph *graph, const char *path,
                                      exint_error *error) {
    exint_quantize_report *report = &c->report;
    *report = (exint_quantize_report){.samples = c->sample_count,
                                      .measured_samples = c->kept_count,
                                      .layers = c->layer_count,
                                      .float_bytes = c->source.bytes.count,
                                      .sqnr = NAN};
    for (size_t i = 0; i < c->layer_count; i++) report->quantized_layers += c->layers[i]->precision != EXINT_NO_CODES;
    for (size_t i = 0; i < c->source.external_count; i++) report->float_bytes += c->source.external[i].count;
    if (c->kept_count) {
        EXINT_TRY(exint_measure(c, &c->graph, 0, &report->sqnr, &report->float_ns, error));
        EXINT_TRY(exint_measure(c, graph, SIZE_MAX, &report->sqnr, &report->quantized_ns, error));
    }
    if (report->sqnr < POOR_SQNR && c->options.min_sqnr == 0) {
        exint_error *text;
        EXINT_TRY(warn(c, &text, error));
        exint_set_message(
            text,
            "the output's SQNR is only %.1f dB; asking for a minimum keeps the most sensitive layers in int16 or float",
            report->sqnr);
    }
    exint_status status =
        exint_onnx_write(c->context, graph, &(exint_write_options){false, c->source.bytes}, path, error);
    if (status != EXINT_OK) return exint_fail_in(error, status, "%s", path);
    struct stat written;
    if (stat(path, &written) == 0) report->quantized_bytes = (uint64_t)written.st_size;
    return EXINT_OK;
}

exint_status exint_calibrator_save(exint_calibrator *c, const char *path, exint_error *error) {
    const exint_quantize_options *options = &c->options;
    if (!c->sample_count && (options->scheme == EXINT_SCHEME_STATIC || options->min_sqnr != 0))
        return exint_fail(error, EXINT_INVALID, "%s needs calibration samples, and there are none",
                          options->scheme == EXINT_SCHEME_STATIC ? "static quantization" : "a least SQNR");
    exint_probe_close(&c->observer);
    exint_arena_free(&c->results);
    c->kept_layer_count = 0;
    c->warnings = NULL;
    exint_reset_precisions(c);
    EXINT_TRY(exint_check_finite(c, error));
    for (exint_site *site = c->sites; site < c->sites + c->graph.value_count; site++)
        if (site->histogram) site->range = exint_histogram_range(site->histogram, options->ranges, options->percentile);
    if (options->min_sqnr != 0) EXINT_TRY(exint_search(c, error));

    exint_probe quantized = {0};
    exint_status status = exint_rewrite_graph(c, &quantized, error);
    if (status == EXINT_OK) status = list_warnings(c, error);
    if (status == EXINT_OK) status = measure_and_write(c, &quantized.graph, path, error);
    exint_probe_close(&quantized);
    return status;
}
