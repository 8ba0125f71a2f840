#include "base/map.h"
#include "base/size.h"
#include "quantizer/comparison.h"
#include "quantizer/quantizer.h"

#include <string.h>

/* Where a value of the quantized graph comes from. */
typedef struct trace {
    const char *name, *op;    /* of the layer */
    const exint_value *named; /* the float graph's value that goes by its name, or by that of what it is the codes of */
    const exint_factors *factors; /* if it is that value, equalized */
    struct trace *rounding;       /* that of the Q whose codes it has, or has been dequantized from */
    const exint_quant *quant;     /* in a Q's own trace */
    bool lacks_factors;           /* it is equalized, but the file does not say how */
    bool has_layer;               /* likewise: a cut stands for it */
    bool is_weight, is_lossy;     /* it depends on no input; and is made from codes */
    bool awaits_rounding;         /* all that becomes of it is an activation function, and then a Q */
    bool is_pending;              /* it has an error that no cut has measured yet */
} trace;

typedef struct {
    exint_pairing *p;
    exint_map names; /* of the float graph's values */
    trace *traces;   /* by id */
} finder;

static trace trace_of(const finder *f, const exint_operand *input) {
    if (input->value && !input->value->constant) return f->traces[input->value->id];
    return (trace){.is_weight = true, .is_lossy = input->value && exint_is_code(input->value->type)};
}

/* The length of the first `length` letters of a name, without that suffix if they have it. */
static size_t stem_length(const char *name, size_t length, const char *suffix) {
    size_t stem = length - exint_min(length, strlen(suffix));
    return length - stem == strlen(suffix) && memcmp(name + stem, suffix, length - stem) == 0 ? stem : length;
}

/* ONNX Runtime's quantizer, and exint's, name a tensor's codes after it. */
static size_t length_without_codes(const char *name) { return stem_length(name, strlen(name), "_quantized"); }

static const exint_factors *factors_named(const finder *f, const char *name) {
    return exint_map_find(&f->p->factors, name, length_without_codes(name));
}

static bool is_quantize(const exint_node *node) { return node->op == EXINT_OP_QUANTIZE || node->outputs->quant; }

static bool is_conversion(const exint_node *node) {
    return node->op == EXINT_OP_CONVERT || node->op == EXINT_OP_QUANTIZE || node->op == EXINT_OP_DEQUANTIZE;
}

/* Whether a node may be part of an activation function. */
static bool is_function(const exint_node *node) {
    return node->op == EXINT_OP_ADD || node->op == EXINT_OP_SUB || node->op == EXINT_OP_MUL ||
           node->op == EXINT_OP_DIV || node->op == EXINT_OP_RELU || node->op == EXINT_OP_CLIP ||
           exint_is_activation_function(node->op);
}

/* The longest spelling of one, GELU by Tanh, has 9 nodes in a row. These searches branch, so they count all nodes. */
enum { MOST_FUNCTION_VISITS = 256 };

static bool is_made_of(const exint_value *value, const exint_value *root, int *visits) {
    if (!value || value == root || value->constant) return true;
    const exint_node *node = value->source ? value->source->node : NULL;
    bool is = node && is_function(node) && ++*visits < MOST_FUNCTION_VISITS;
    for (size_t i = 0; is && i < node->input_count; i++) is = is_made_of(node->inputs[i].value, root, visits);
    return is;
}

static bool ends_in_quantize(const exint_value *value, const exint_value *root, int *visits) {
    for (const exint_operand *use = value->uses; use; use = use->next_use) {
        const exint_value *result = use->node ? use->node->outputs->value : NULL;
        if (!result) return false;
        if (is_quantize(use->node)) continue;
        if (!is_made_of(result, root, visits) || !ends_in_quantize(result, root, visits)) return false;
    }
    return true;
}

/* Whether a node is no layer, but part of the one that wrote this input: it converts, moves, clamps or equalizes it,
 * gives a product its scales and bias, or is its activation function. */
static bool continues_layer(const finder *f, const exint_operand *input) {
    const exint_node *node = input->node;
    if (!node) return false;
    bool is_first = input == node->inputs;
    if (node->op == EXINT_OP_GATE) return is_first && input->value->type != EXINT_FLOAT32;
    if (is_conversion(node) || exint_op_is(node->op, EXINT_TRAIT_MOVES | EXINT_TRAIT_SELECTS)) return is_first;
    if (node->op == EXINT_OP_CAST) return !exint_is_half(node->outputs->value->type);
    if (node->op == EXINT_OP_RELU || node->op == EXINT_OP_CLIP) return is_first;
    if (node->op == EXINT_OP_MUL && node->inputs[1].value->constant && factors_named(f, node->outputs->value->name))
        return is_first;
    trace source = trace_of(f, input);
    if (source.awaits_rounding) return true;
    if (!source.is_pending || source.rounding) return false;
    if (node->op == EXINT_OP_BATCH_NORMALIZATION) return is_first;
    if (node->op == EXINT_OP_MUL && input->value->source->node->op == EXINT_OP_CAST) return true;
    return (node->op == EXINT_OP_ADD || node->op == EXINT_OP_MUL) && trace_of(f, &node->inputs[is_first]).is_weight;
}

static trace trace_node(const finder *f, const exint_node *node) {
    trace own = {.name = node->name, .op = exint_operator_of(node->op)->name, .is_weight = true};
    for (const exint_operand *input = node->inputs; input < node->inputs + node->input_count; input++) {
        trace source = trace_of(f, input);
        if (!source.is_weight && continues_layer(f, input)) return source;
        own.is_weight &= source.is_weight;
        own.is_lossy |= source.is_lossy;
    }
    if (own.is_weight) own.is_lossy |= is_conversion(node);
    if (own.is_weight) return own;
    own.is_pending = own.is_lossy;
    own.is_lossy = false;
    return own;
}

static const exint_value *find_named(const finder *f, const char *name) {
    size_t stem = length_without_codes(name);
    if (factors_named(f, name)) return exint_map_find(&f->names, name, stem_length(name, stem, EXINT_EQUALIZED_SUFFIX));
    const exint_value *found = exint_map_find(&f->names, name, strlen(name));
    return found ? found : exint_map_find(&f->names, name, stem);
}

static void trace_rounding(const exint_node *node, trace *t) {
    const exint_quant *quant = node->outputs->quant;
    t->is_pending = true;
    t->awaits_rounding = false;
    if (t->rounding && exint_quant_reads_alike(t->rounding->quant, quant)) return;
    if (t->rounding) { /* the codes change, which is the doing of the node before */
        const exint_node *before = node->inputs->value->source->node, *layer = is_conversion(before) ? node : before;
        t->name = layer->name;
        t->op = layer == node ? "QuantizeLinear" : exint_operator_of(layer->op)->name;
    }
    t->rounding = t;
    t->quant = quant;
    t->has_layer = false;
}

static bool is_read_only_by(const exint_value *value, exint_op op) {
    return value && value->use_count == 1 && value->uses->node && value->uses->node->op == op;
}

/* Quantizers drop a Relu that codes without negative values imply, but may name the codes after its input. */
static const exint_value *past_implied_clamp(const exint_value *named, const exint_quant *quant) {
    bool is_clamped = is_read_only_by(named, EXINT_OP_RELU) || is_read_only_by(named, EXINT_OP_CLIP);
    return is_clamped && exint_per_tensor(quant) && quant->zeros[0] == quant->low ? named->uses->node->outputs->value
                                                                                  : named;
}

static void cut_if_due(const finder *f, const exint_value *value, trace *t) {
    if (!t->is_pending || value->type != EXINT_FLOAT32) return;
    t->awaits_rounding |= !t->rounding && ends_in_quantize(value, value, &(int){0});
    if (t->awaits_rounding) return;
    /* An exporter that folds BatchNormalization leaves no twin of its input, but may leave the name. */
    if (is_read_only_by(value, EXINT_OP_BATCH_NORMALIZATION) &&
        !is_read_only_by(t->named, EXINT_OP_BATCH_NORMALIZATION))
        t->rounding = NULL;
    if (value->use_count == 1 && continues_layer(f, value->uses) && (!t->rounding || is_quantize(value->uses->node)))
        return;
    const exint_quant *quant = t->rounding ? t->rounding->quant : NULL, *read = value->source->node->inputs->quant;
    bool is_repeat = t->rounding && t->rounding->has_layer &&
                     (!quant || !read || !exint_per_tensor(quant) || exint_quant_reads_alike(quant, read));
    f->p->cuts[f->p->cut_count++] = (exint_cut){.value = value,
                                                .named = past_implied_clamp(t->named, quant),
                                                .is_layer = !is_repeat,
                                                .quant = quant,
                                                .factors = t->factors,
                                                .lacks_factors = t->lacks_factors,
                                                .result = {.name = t->name, .op = t->op}};
    if (t->rounding) t->rounding->has_layer = true;
    t->is_pending = false;
}

typedef exint_status value_visitor(void *job, const exint_value *value, exint_error *error);

/* Visits the values that depend on a run, but for those in loops, which have no one twin. */
static exint_status visit_values(exint_graph *graph, value_visitor *visit, void *job, exint_error *error) {
    exint_whereabouts *places;
    EXINT_TRY(exint_find_whereabouts(graph, &graph->arena, &places, error));
    for (size_t i = 0; i < graph->input_count; i++) EXINT_TRY(visit(job, graph->inputs[i].operand.value, error));
    for (const exint_node *node = graph->first; node; node = node->next)
        for (size_t i = 0; i < node->output_count; i++)
            if (places[node->outputs[i].value->id] != EXINT_IN_LOOP && !node->outputs[i].value->is_sequence)
                EXINT_TRY(visit(job, node->outputs[i].value, error));
    return EXINT_OK;
}

static exint_status add_name(void *job, const exint_value *value, exint_error *error) {
    exint_map *names = job;
    size_t length = strlen(value->name);
    if (!length || value->type != EXINT_FLOAT32 || exint_map_find(names, value->name, length)) return EXINT_OK;
    return exint_map_add(names, value->name, length, (void *)value, error);
}

static exint_status trace_value(void *job, const exint_value *value, exint_error *error) {
    (void)error;
    const finder *f = job;
    trace *t = &f->traces[value->id];
    const exint_node *node = value->source ? value->source->node : NULL;
    const exint_value *named = find_named(f, value->name);
    *t = node ? trace_node(f, node) : (trace){.name = value->name, .op = "Input"};
    if (named || !node || !is_conversion(node)) {
        t->named = named;
        t->factors = factors_named(f, value->name);
        t->lacks_factors = !t->factors && !named && strstr(value->name, EXINT_EQUALIZED_SUFFIX);
    }
    if (node && !t->is_weight && is_quantize(node)) trace_rounding(node, t);
    if (node) cut_if_due(f, value, t);
    return EXINT_OK;
}

exint_status exint_find_cuts(exint_pairing *p, exint_error *error) {
    exint_arena *arena = &p->quantized.arena;
    finder f = {.p = p, .names = {.arena = arena}};
    EXINT_TRY(visit_values(&p->original, add_name, &f.names, error));
    EXINT_TRY(exint_arena_take(arena, p->quantized.value_count, sizeof *f.traces, (void *)&f.traces, error));
    EXINT_TRY(exint_arena_take(arena, p->quantized.value_count, sizeof *p->cuts, (void *)&p->cuts, error));
    EXINT_TRY(visit_values(&p->quantized, trace_value, &f, error));
    exint_whereabouts *places;
    EXINT_TRY(exint_find_whereabouts(&p->quantized, arena, &places, error));
    for (exint_cut *cut = p->cuts; cut < p->cuts + p->cut_count; cut++) cut->is_in_branch = places[cut->value->id];
    for (const exint_node *node = p->quantized.first; node; node = node->next)
        p->has_loops |= node->op == EXINT_OP_LOOP;
    return EXINT_OK;
}

/* The squared cosine of the angle between two tensors, from a few thousand of their elements. Their sizes
 * only break ties, as a wrong scale must not hide a twin. */
static double likeness(const exint_constant *a, const exint_constant *b) {
    const float *x = a->data, *y = b->data;
    double xx = 0, xy = 0, yy = 0;
    size_t count = exint_shape_count(&a->shape);
    for (size_t i = 0; i < count; i += count / 4096 | 1) xx += x[i] * x[i], xy += x[i] * y[i], yy += y[i] * y[i];
    return xy > 0 ? xy * xy / (xx * yy) + 1e-5 * fmin(xx / yy, yy / xx) : 0;
}

/* The outputs of `original` from `first` on are `values`. */
static const exint_value *find_twin(const exint_cut *cut, const exint_constant *tensor, const exint_probe *original,
                                    const exint_value *const *values, size_t first) {
    const exint_value *twin = NULL;
    double best = 0.5;
    for (size_t i = first; i < original->graph.output_count; i++) {
        exint_constant other = exint_probe_output(original, i);
        if (!exint_shape_equal(&other.shape, &tensor->shape)) continue;
        if (values[i] == cut->named) return cut->named;
        double score = likeness(&other, tensor);
        if (score > best) best = score, twin = values[i];
    }
    return twin;
}

typedef struct {
    exint_probe probe;
    const exint_value **values; /* by output */
} survey;

static exint_status watch_value(void *job, const exint_value *value, exint_error *error) {
    (void)error;
    survey *s = job;
    if (value->type == EXINT_FLOAT32) s->values[exint_probe_watch(&s->probe, value)] = value;
    return EXINT_OK;
}

static exint_status match(exint_pairing *p, survey *original, exint_probe *quantized, const exint_constant *inputs,
                          exint_error *error) {
    size_t most = p->original.value_count;
    EXINT_TRY(exint_probe_open(&original->probe, p->context, &p->original, most, error));
    EXINT_TRY(exint_arena_take(&original->probe.graph.arena, p->original.output_count + most, sizeof(exint_value *),
                               (void *)&original->values, error));
    EXINT_TRY(visit_values(&p->original, watch_value, original, error));
    EXINT_TRY(exint_probe_run(&original->probe, inputs, error));
    EXINT_TRY(exint_probe_open(quantized, p->context, &p->quantized, p->cut_count, error));
    for (size_t i = 0; i < p->cut_count; i++) exint_probe_watch(quantized, p->cuts[i].value);
    exint_status status = exint_probe_run(quantized, p->inputs, error);
    if (status != EXINT_OK) return exint_fail_in(error, status, "the quantized model");
    for (size_t i = 0; i < p->cut_count; i++) {
        if (p->cuts[i].twin || !exint_probe_has_output(quantized, p->quantized.output_count + i)) continue;
        exint_constant tensor = exint_probe_output(quantized, p->quantized.output_count + i);
        const exint_factors *factors = p->cuts[i].factors;
        int axis = factors ? tensor.shape.rank - 1 - factors->axes_after : 0;
        if (factors && (axis < 0 || (size_t)tensor.shape.dims[axis] != factors->count)) p->cuts[i].factors = NULL;
        if (!p->cuts[i].lacks_factors)
            p->cuts[i].twin =
                find_twin(&p->cuts[i], &tensor, &original->probe, original->values, p->original.output_count);
        p->cuts[i].is_lost = !p->cuts[i].twin;
    }
    return EXINT_OK;
}

exint_status exint_match_cuts(exint_pairing *p, const exint_constant *inputs, exint_error *error) {
    survey original = {0};
    exint_probe quantized = {0};
    exint_status status = match(p, &original, &quantized, inputs, error);
    exint_probe_close(&original.probe);
    exint_probe_close(&quantized);
    EXINT_TRY(status);
    size_t count = 0;
    for (const exint_cut *cut = p->cuts; cut < p->cuts + p->cut_count; cut++) {
        p->report.unmatched_tensors += cut->is_layer && cut->is_lost;
        if (!cut->is_lost) p->cuts[count++] = *cut;
    }
    p->cut_count = count;
    p->is_matched = true;
    return EXINT_OK;
}
