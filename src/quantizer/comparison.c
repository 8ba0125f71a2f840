#include "quantizer/comparison.h"

#include "base/size.h"
#include "quantizer/forms.h"

#include <string.h>

/* Only so far that each Q and DQ has its parameters: the file's tensors must keep their names and meanings. */
static exint_status read_graph(exint_context *context, const exint_onnx_source *source, exint_graph *graph,
                               exint_error *error) {
    static exint_rewrite *const rewrites[] = {exint_drop_idle_node, exint_fold_constants, exint_make_convert};
    exint_pass pass = {.context = context, .graph = graph, .error = error};
    exint_status status = exint_onnx_read(context, source, graph, error);
    for (size_t i = 0; i < EXINT_COUNT(rewrites); i++)
        for (exint_node *node = graph->first; node && status == EXINT_OK; node = node->next)
            status = rewrites[i](&pass, node);
    for (exint_node *node = graph->first; node && status == EXINT_OK; node = node->next)
        if (node->op == EXINT_OP_CLIP && exint_is_code(node->outputs->value->type))
            status = exint_fold_clamp(&pass, node);
    if (status == EXINT_OK) exint_graph_sweep(graph);
    return status;
}

/* The products that the quantizer spells anew then have twins. All other tensors stay. */
static exint_status spell_as_quantizer(exint_context *context, exint_graph *graph, exint_error *error) {
    exint_pass pass = {.context = context, .graph = graph, .error = error};
    EXINT_TRY(exint_widen_graph(&pass));
    for (exint_node *node = graph->first; node; node = node->next) EXINT_TRY(exint_make_plain(&pass, node, false));
    return EXINT_OK;
}

/* By name, or else by position. */
static exint_status pair_ports(exint_pairing *p, bool are_inputs, size_t **twins, exint_error *error) {
    const exint_port *own = are_inputs ? p->quantized.inputs : p->quantized.outputs;
    const exint_port *others = are_inputs ? p->original.inputs : p->original.outputs;
    size_t count = are_inputs ? p->quantized.input_count : p->quantized.output_count;
    size_t other_count = are_inputs ? p->original.input_count : p->original.output_count;
    const char *kind = are_inputs ? "input" : "output";
    EXINT_TRY(exint_arena_take(&p->quantized.arena, count, sizeof **twins, (void *)twins, error));
    for (size_t i = 0; i < count; i++) {
        size_t twin = 0;
        while (twin < other_count && strcmp(others[twin].info.name, own[i].info.name) != 0) twin++;
        if (twin == other_count && count != other_count)
            return exint_fail(error, EXINT_INVALID, "the float model has no %s '%s'", kind, own[i].info.name);
        (*twins)[i] = twin = twin == other_count ? i : twin;
        if (own[i].info.type != others[twin].info.type)
            return exint_fail(error, EXINT_WRONG_TYPE, "%s '%s' is %s in the quantized model, but %s in the float one",
                              kind, own[i].info.name, exint_type_name(own[i].info.type),
                              exint_type_name(others[twin].info.type));
    }
    return EXINT_OK;
}

exint_status exint_pairing_open(exint_pairing *p, const exint_onnx_source *original, const exint_onnx_source *quantized,
                                exint_error *error) {
    exint_arena *arena = &p->quantized.arena;
    p->original.arena.heap = arena->heap = &p->context->heap;
    EXINT_TRY(read_graph(p->context, original, &p->original, error));
    EXINT_TRY(spell_as_quantizer(p->context, &p->original, error));
    exint_status status = read_graph(p->context, quantized, &p->quantized, error);
    if (status != EXINT_OK) return exint_fail_in(error, status, "the quantized model");
    EXINT_TRY(pair_ports(p, true, &p->input_twins, error));
    EXINT_TRY(pair_ports(p, false, &p->output_twins, error));
    p->factors.arena = arena;
    EXINT_TRY(exint_read_factors(quantized->bytes, &p->factors, error));
    EXINT_TRY(exint_find_cuts(p, error));
    if (!p->cut_count && p->has_loops)
        return exint_fail(error, EXINT_UNSUPPORTED,
                          "the second model has nothing quantized outside loops, whose layers cannot be compared");
    if (!p->cut_count)
        return exint_fail(error, EXINT_INVALID, "the second model has nothing quantized; give the float one first");
    EXINT_TRY(
        exint_arena_take(arena, p->quantized.input_count + p->cut_count, sizeof *p->inputs, (void *)&p->inputs, error));
    EXINT_TRY(exint_arena_take(arena, p->cut_count, sizeof(exint_cut *), (void *)&p->ranked, error));
    for (exint_cut *cut = p->cuts; cut < p->cuts + p->cut_count; cut++)
        if (cut->is_layer)
            EXINT_TRY(exint_arena_take(arena, 1, sizeof *cut->histogram, (void *)&cut->histogram, error));
    return exint_arena_take(arena, p->quantized.output_count, sizeof *p->noises, (void *)&p->noises, error);
}

static void close_probes(exint_pairing *p) {
    exint_probe_close(&p->of_original);
    exint_probe_close(&p->of_quantized);
    exint_probe_close(&p->isolated);
}

void exint_pairing_close(exint_pairing *p) {
    close_probes(p);
    exint_graph_free(&p->original);
    exint_graph_free(&p->quantized);
}

/* Turns a value of an equalized cut into its twin's terms, or back, by a Mul before that node. */
static exint_status rescale(exint_graph *graph, const exint_cut *cut, bool is_back, exint_node *before,
                            exint_value **value, exint_error *error) {
    if (!cut->factors) return EXINT_OK;
    exint_value *factors;
    exint_node *mul;
    EXINT_TRY(exint_factor_constant(graph, cut->factors, is_back, &factors, error));
    EXINT_TRY(exint_node_create(graph, EXINT_OP_MUL, cut->value->name, 2, 1, before, &mul, error));
    exint_operand_set(&mul->inputs[0], *value, NULL);
    exint_operand_set(&mul->inputs[1], factors, NULL);
    EXINT_TRY(exint_value_create(graph, cut->value->name, EXINT_FLOAT32, value, error));
    exint_output_set(mul, 0, *value, NULL);
    return EXINT_OK;
}

static exint_status watch_cut(exint_probe *probe, const exint_cut *cut, exint_error *error) {
    exint_operand *output = &probe->graph.outputs[exint_probe_watch(probe, cut->value)].operand;
    exint_value *value = output->value;
    EXINT_TRY(rescale(&probe->graph, cut, false, NULL, &value, error));
    exint_operand_set(output, value, NULL);
    return EXINT_OK;
}

/* Cut i becomes an output of the quantized graph, after its own. One with a twin also has a slot among the further
 * outputs of the other two, and among the further inputs of the isolated one. */
static exint_status open_probes(exint_pairing *p, exint_error *error) {
    EXINT_TRY(exint_probe_open(&p->of_original, p->context, &p->original, p->cut_count, error));
    EXINT_TRY(exint_probe_open(&p->of_quantized, p->context, &p->quantized, p->cut_count, error));
    EXINT_TRY(exint_probe_open(&p->isolated, p->context, &p->quantized, p->cut_count, error));
    exint_graph *graph = &p->isolated.graph;
    for (exint_cut *cut = p->cuts; cut < p->cuts + p->cut_count; cut++) {
        EXINT_TRY(watch_cut(&p->of_quantized, cut, error));
        if (!cut->twin) continue;
        cut->slot = exint_probe_watch(&p->of_original, cut->twin) - p->original.output_count;
        exint_port *port = &graph->inputs[graph->input_count++];
        port->info = (exint_value_info){.name = cut->twin->name, .type = EXINT_FLOAT32, .rank = -1};
        EXINT_TRY(exint_value_create(graph, port->info.name, EXINT_FLOAT32, &port->operand.value, error));
        exint_value *twin = port->operand.value;
        if (cut->is_in_branch) {
            EXINT_TRY(exint_probe_substitute(&p->isolated, cut->value, twin, error));
            continue;
        }
        EXINT_TRY(rescale(graph, cut, true, graph->first, &twin, error));
        exint_replace_uses(&p->isolated.values[cut->value->id], twin);
        EXINT_TRY(watch_cut(&p->isolated, cut, error));
    }
    return EXINT_OK;
}

static exint_status run_models(exint_pairing *p, const exint_constant *inputs, exint_error *error) {
    if (!p->isolated.build.context) EXINT_TRY(open_probes(p, error));
    EXINT_TRY(exint_probe_run(&p->of_original, inputs, error));
    exint_status status = exint_probe_run(&p->of_quantized, p->inputs, error);
    return status == EXINT_OK ? status : exint_fail_in(error, status, "the quantized model");
}

static bool took_new_branch(const exint_pairing *p) {
    for (size_t i = 0; i < p->cut_count; i++)
        if (!p->cuts[i].twin && exint_probe_has_output(&p->of_quantized, p->quantized.output_count + i)) return true;
    return false;
}

static exint_status run_all(exint_pairing *p, const exint_constant *inputs, exint_error *error) {
    size_t count = p->quantized.input_count;
    for (size_t i = 0; i < count; i++) p->inputs[i] = inputs[p->input_twins[i]];
    if (p->is_matched) EXINT_TRY(run_models(p, inputs, error));
    if (!p->is_matched || took_new_branch(p)) {
        close_probes(p);
        EXINT_TRY(exint_match_cuts(p, inputs, error));
        EXINT_TRY(run_models(p, inputs, error));
    }
    for (size_t i = p->original.output_count; i < p->of_original.graph.output_count; i++)
        p->inputs[count++] = exint_probe_output(&p->of_original, i);
    exint_status status = exint_probe_run(&p->isolated, p->inputs, error);
    if (status != EXINT_OK) return exint_fail_in(error, status, "the quantized model");
    for (size_t i = 0; i < p->quantized.output_count; i++) {
        exint_constant right = exint_probe_output(&p->of_original, p->output_twins[i]),
                       found = exint_probe_output(&p->of_quantized, i);
        if (exint_is_float(right.type) && !exint_shape_equal(&right.shape, &found.shape))
            return exint_fail(error, EXINT_INVALID,
                              "output '%s' has shape %s in the quantized model, but %s in the float one",
                              p->quantized.outputs[i].info.name, exint_shape_text(&found.shape).text,
                              exint_shape_text(&right.shape).text);
    }
    return EXINT_OK;
}

/* Counts the values outside the codes' range. That of an equalized tensor is given for its widest channel. */
static void measure_clipping(exint_cut *cut, const exint_constant *right) {
    const exint_factors factors = cut->factors ? *cut->factors : (exint_factors){(const float[]){1}, 1, 0};
    float scale = cut->quant->scales[0], widest = 0;
    float low = exint_dequantize(cut->quant->low, scale, cut->quant->zeros[0]);
    float high = exint_dequantize(cut->quant->high, scale, cut->quant->zeros[0]);
    int rank = right->shape.rank;
    size_t count = exint_shape_count(&right->shape);
    size_t run = cut->factors && factors.axes_after <= rank
                     ? exint_shape_span(&right->shape, rank - factors.axes_after, rank)
                     : count;
    const float *values = right->data;
    for (size_t start = 0; start < count; start += run) {
        float factor = factors.numbers[start / run % factors.count];
        float below = (low - scale / 2) * factor, above = (high + scale / 2) * factor; /* rounding is no clipping */
        uint64_t clipped = 0;
        for (size_t i = start; i < start + run; i++) clipped += (values[i] < below) | (values[i] > above);
        cut->clipped += clipped;
    }
    for (size_t i = 0; i < factors.count; i++) widest = fmaxf(widest, factors.numbers[i]);
    cut->result.low = low * widest;
    cut->result.high = high * widest;
}

/* The models may take different branches. */
static bool is_measurable(const exint_pairing *p, const exint_cut *cut) {
    size_t outputs = p->quantized.output_count;
    return cut->is_layer && cut->twin &&
           exint_probe_has_output(&p->of_original, p->original.output_count + cut->slot) &&
           exint_probe_has_output(&p->of_quantized, outputs + (size_t)(cut - p->cuts)) &&
           exint_probe_has_output(&p->isolated, outputs + cut->slot);
}

static exint_status expect_channels(exint_pairing *p, exint_error *error) {
    for (exint_cut *cut = p->cuts; cut < p->cuts + p->cut_count; cut++) {
        if (!is_measurable(p, cut)) continue;
        const exint_shape *shape = &p->inputs[p->quantized.input_count + cut->slot].shape;
        if (!cut->channels.count) cut->channels.are_last = exint_has_channels_last(cut->twin, shape->rank);
        EXINT_TRY(exint_channel_stats_expect(&cut->channels, shape, &p->quantized.arena, error));
    }
    return EXINT_OK;
}

static void measure_cut(const void *job, size_t index, size_t thread) {
    (void)thread;
    const exint_pairing *p = job;
    exint_cut *cut = &p->cuts[index];
    if (!is_measurable(p, cut)) return;
    const exint_constant *right = &p->inputs[p->quantized.input_count + cut->slot];
    exint_constant own = exint_probe_output(&p->isolated, p->quantized.output_count + cut->slot);
    exint_constant total = exint_probe_output(&p->of_quantized, p->quantized.output_count + index);
    exint_sqnr_sums_add(&cut->own, right, &own);
    exint_sqnr_sums_add(&cut->total, right, &total);
    const float *values = right->data;
    size_t count = exint_shape_count(&right->shape);
    exint_histogram_add(cut->histogram, values, count);
    exint_channel_stats_add(&cut->channels, right);

    exint_layer_error *result = &cut->result;
    result->low = result->high = NAN;
    if (exint_is_uniform(cut->quant)) measure_clipping(cut, right);
    result->tensor = cut->twin->name;
    result->own_sqnr = exint_worst_sqnr(&cut->own, 1);
    result->total_sqnr = exint_worst_sqnr(&cut->total, 1);
    result->clipped = (double)cut->clipped / fmax((double)cut->histogram->count, 1);
    result->min = cut->histogram->min;
    result->max = cut->histogram->max;
    result->spread = exint_spread_of(&cut->channels);
}

/* SIZE_MAX if a score is NaN. */
static size_t best_class(const exint_constant *scores, size_t first, size_t classes) {
    size_t best = first;
    for (size_t i = first; i < first + classes; i++) {
        double score = exint_number_at(scores->type, scores->data, (ptrdiff_t)i);
        if (isnan(score)) return SIZE_MAX;
        if (score > exint_number_at(scores->type, scores->data, (ptrdiff_t)best)) best = i;
    }
    return best;
}

/* Scores have the shape [classes] or [rows, classes], perhaps with axes of size 1 after that. */
static void count_agreement(exint_pairing *p, const exint_constant *right, const exint_constant *found) {
    const exint_shape *shape = &right->shape;
    size_t classes = shape->rank ? (size_t)shape->dims[shape->rank > 1] : 0;
    if (!exint_is_float(right->type) || classes < 2 ||
        (shape->rank > 2 && exint_shape_span(shape, 2, shape->rank) != 1))
        return;
    for (size_t first = 0; first < exint_shape_count(shape); first += classes) {
        size_t best = best_class(right, first, classes);
        if (best == SIZE_MAX) continue;
        p->rows++;
        p->agreeing_rows += best == best_class(found, first, classes);
    }
}

/* Layers that have had no finite value to measure come last. */
static void rank_layers(exint_pairing *p) {
    size_t count = 0;
    for (exint_cut *cut = p->cuts; cut < p->cuts + p->cut_count; cut++) {
        if (!cut->result.tensor) continue;
        size_t place = cut->result.position = count++;
        for (; place > 0 && fmin(p->ranked[place - 1]->result.own_sqnr, INFINITY) > cut->result.own_sqnr; place--)
            p->ranked[place] = p->ranked[place - 1];
        p->ranked[place] = cut;
    }
    p->report.layers = count;
}

exint_status exint_pairing_add(exint_pairing *p, const exint_constant *inputs, exint_error *error) {
    exint_status status = run_all(p, inputs, error);
    if (status == EXINT_OK) status = expect_channels(p, error);
    if (status != EXINT_OK) {
        close_probes(p);
        rank_layers(p); /* the cuts may have moved */
        return status;
    }
    exint_pool_run(p->context->pool, measure_cut, p, p->cut_count);
    for (size_t i = 0; i < p->quantized.output_count; i++) {
        exint_constant right = exint_probe_output(&p->of_original, p->output_twins[i]),
                       found = exint_probe_output(&p->of_quantized, i);
        exint_sqnr_sums_add(&p->noises[i], &right, &found);
        if (i == 0) count_agreement(p, &right, &found);
    }
    rank_layers(p);
    p->report.samples++;
    p->report.sqnr = exint_worst_sqnr(p->noises, p->quantized.output_count);
    p->report.top1_agreement = p->rows ? (double)p->agreeing_rows / (double)p->rows : NAN;
    return EXINT_OK;
}
