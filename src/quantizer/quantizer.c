#include "quantizer/quantizer.h"

#include "onnx/write.h"
#include "quantizer/forms.h"
#include "quantizer/matrices.h"

#include <stdlib.h>

static exint_status refuse_quantized(const exint_graph *graph, exint_error *error) {
    for (const exint_node *node = graph->first; node; node = node->next) {
        exint_op op = node->op;
        if (op == EXINT_OP_QUANTIZE || op == EXINT_OP_DEQUANTIZE || op == EXINT_OP_DYNAMIC_QUANTIZE ||
            op == EXINT_OP_MATMUL_N_BITS || op == EXINT_OP_DYNAMIC_LSTM)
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
    exint_plan *plan;
    exint_status status =
        exint_plan_create(graph, &(exint_build_options){.context = c->context}, shapes, NULL, &plan, pass->error);
    if (status != EXINT_OK) return status == EXINT_INVALID || status == EXINT_UNSUPPORTED ? EXINT_OK : status;
    for (const exint_node *node = first; node && status == EXINT_OK; node = node->next) {
        exint_node *product = normalized_matmul(node);
        const exint_view *result = product ? plan->values[product->outputs->value->id].view : NULL;
        if (!result || result->shape.rank != 2) continue;
        product->op = EXINT_OP_GEMM;
        status = exint_remember_operator(c, product, EXINT_OP_MATMUL, pass->error);
    }
    exint_plan_destroy(plan);
    return status == EXINT_OK ? exint_lower(pass) : status;
}

static exint_status make_plain(exint_calibrator *c, exint_pass *pass, exint_node *node) {
    const exint_node *before = node->previous, *after = node->next;
    EXINT_TRY(exint_make_plain(pass, node, c->options.scheme == EXINT_SCHEME_STATIC));
    for (const exint_node *part = before ? before->next : c->graph.first; part != after; part = part->next)
        if (part->op == EXINT_OP_MATMUL && node->op != EXINT_OP_MATMUL)
            EXINT_TRY(exint_remember_operator(c, part, node->op, pass->error));
    return EXINT_OK;
}

static exint_status make_products_plain(exint_calibrator *c, exint_pass *pass) {
    size_t values = c->graph.value_count, nodes = c->graph.node_count;
    EXINT_TRY(exint_expose_weights(pass));
    if (c->options.scheme == EXINT_SCHEME_STATIC) EXINT_TRY(exint_respell_global_means(c, pass));
    for (exint_node *node = c->graph.first; node; node = node->next)
        if (!exint_is_named_to_exclude(c, node)) EXINT_TRY(make_plain(c, pass, node));
    return c->graph.value_count == values && c->graph.node_count == nodes ? EXINT_OK : exint_lower(pass);
}

exint_status exint_calibrator_open(exint_calibrator *c, const exint_onnx_source *source, exint_error *error) {
    c->graph.arena.heap = c->results.heap = &c->context->heap;
    c->source = *source;
    EXINT_TRY(exint_onnx_read(c->context, source, &c->graph, error));
    EXINT_TRY(refuse_quantized(&c->graph, error));
    exint_pass pass = {.context = c->context, .graph = &c->graph, .error = error, .for_file = true};
    EXINT_TRY(exint_widen_graph(&pass));
    EXINT_TRY(exint_lower(&pass));
    EXINT_TRY(make_products_plain(c, &pass));
    EXINT_TRY(fold_into_matmuls(c, &pass));
    EXINT_TRY(exint_place(c, error));
    return c->layer_count ? EXINT_OK : exint_fail_for_no_layers(c, error);
}

void exint_calibrator_close(exint_calibrator *c) {
    exint_probe_close(&c->observer);
    for (size_t i = 0; i < c->kept_count; i++) exint_free(&c->context->heap, c->kept[i]);
    exint_arena_free(&c->results);
    exint_graph_free(&c->graph);
}

/* Whether a product of the quantized copy is in float by one of the static scheme's own choices. */
static bool is_spared(const void *calibrator, const exint_node *product) {
    const exint_calibrator *c = calibrator;
    if (product->outputs->value->id >= c->graph.value_count) return false;
    const exint_site *site = exint_site_of(c, product);
    exint_shortfall shortfall = exint_shortfall_of(c, exint_node_at(site));
    bool is_weak = site->role == EXINT_ROLE_PRODUCT && !site->precision && c->options.min_sqnr == 0;
    return is_weak || shortfall == EXINT_IS_LONG_ATTENTION || shortfall == EXINT_IS_IN_GATE;
}

static exint_status measure_and_write(exint_calibrator *c, const exint_probe *quantized, const char *path,
                                      exint_error *error) {
    const exint_graph *graph = &quantized->graph;
    exint_quantize_report *report = &c->report;
    *report = (exint_quantize_report){.samples = c->sample_count,
                                      .measured_samples = c->kept_count,
                                      .layers = c->layer_count,
                                      .float_bytes = c->source.bytes.count,
                                      .sqnr = NAN,
                                      .scheme = c->options.scheme};
    for (size_t i = 0; i < c->layer_count; i++)
        report->quantized_layers += c->layers[i]->role && c->layers[i]->precision;
    for (size_t i = 0; i < c->source.external_count; i++) report->float_bytes += c->source.external[i].count;
    if (c->kept_count) {
        EXINT_TRY(exint_measure(c, &c->graph, 0, &report->sqnr, &report->float_ns, error));
        EXINT_TRY(exint_measure(c, graph, SIZE_MAX, &report->sqnr, &report->quantized_ns, error));
    }
    EXINT_TRY(exint_list_remarks(c, error));
    exint_write_options options = {.source = c->source.bytes,
                                   .protected_files = c->protected_files,
                                   .written_bytes = &report->quantized_bytes,
                                   .notes = quantized->notes,
                                   .is_spared = is_spared,
                                   .user = c};
    exint_status status = exint_onnx_write(c->context, graph, &options, path, error);
    return status == EXINT_OK ? status : exint_fail_in(error, status, "%s", path);
}

exint_status exint_calibrator_settle(exint_calibrator *c, exint_error *error) {
    exint_probe_close(&c->observer);
    exint_arena_free(&c->results);
    c->kept_layer_count = 0;
    c->warnings = c->notes = NULL;
    exint_take_unreached_back(c);
    exint_reset_precisions(c);
    EXINT_TRY(exint_check_finite(c, error));
    exint_set_unreached_aside(c);
    EXINT_TRY(exint_choose_ranges(c, error));
    exint_spare_long_attention(c);
    return exint_round_matrices(c, error);
}

exint_status exint_calibrator_write(exint_calibrator *c, const char *path, exint_error *error) {
    exint_probe quantized = {0};
    exint_status status = exint_rewrite_graph(c, &quantized, error);
    if (status == EXINT_OK) status = measure_and_write(c, &quantized, path, error);
    exint_probe_close(&quantized);
    return status;
}

exint_status exint_calibrator_save(exint_calibrator *c, const char *path, exint_error *error) {
    const exint_quantize_options *options = &c->options;
    if (!c->sample_count && (options->scheme == EXINT_SCHEME_STATIC || options->min_sqnr != 0))
        return exint_fail(error, EXINT_INVALID, "%s needs calibration samples, and there are none",
                          options->scheme == EXINT_SCHEME_STATIC ? "static quantization" : "a least SQNR");
    EXINT_TRY(exint_calibrator_settle(c, error));
    EXINT_TRY(options->min_sqnr != 0 ? exint_search(c, error) : exint_spare_weak_layers(c, error));
    return exint_calibrator_write(c, path, error);
}
