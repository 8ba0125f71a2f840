/* com.microsoft's Attention, as its product and then MultiHeadAttention. */
#include "quantizer/forms.h"

#include "base/size.h"

#include <string.h>

enum { X, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };

static const exint_value_info *info_of(const exint_graph *graph, const exint_value *value) {
    for (const exint_port *port = graph->inputs; port < graph->inputs + graph->input_count; port++)
        if (port->operand.value == value) return &port->info;
    return NULL;
}

static bool have_one_length(const exint_value_info *a, const exint_value_info *b) {
    if (a->shape[0] >= 0) return a->shape[0] == b->shape[0];
    return a->axis_names[0] && b->axis_names[0] && strcmp(a->axis_names[0], b->axis_names[0]) == 0;
}

/* ONNX Runtime's MultiHeadAttention refuses a list of each sequence's end and start, which Attention takes. A list is
 * known to have only ends if it counts the ones of a mask, or is as long as a batch. */
static bool is_usual_mask(const exint_graph *graph, const exint_value *mask) {
    while (mask->source && (mask->source->node->op == EXINT_OP_CAST || mask->source->node->op == EXINT_OP_GATE))
        mask = mask->source->node->inputs->value;
    if (mask->source) return mask->source->node->op == EXINT_OP_REDUCE_SUM;
    if (mask->constant) return mask->constant->shape.rank == 2 || mask->constant->shape.rank == 3;
    const exint_value_info *info = info_of(graph, mask);
    for (const exint_port *port = graph->inputs; info->rank == 1 && port < graph->inputs + graph->input_count; port++)
        if (port->info.rank > 1 && have_one_length(info, &port->info)) return true;
    return info->rank == 2 || info->rank == 3;
}

static bool has_plain_form(const exint_graph *graph, const exint_node *node) {
    const exint_constant *weights = exint_constant_input(node, WEIGHTS);
    const exint_attribute *sizes = exint_attribute_find(node, "qkv_hidden_sizes");
    return weights && weights->shape.rank == 2 && !node->inputs->value->constant &&
           (sizes ? sizes->count == 3 : weights->shape.dims[1] % 3 == 0) &&
           !exint_int_attribute(node, "do_rotary", 0) && !exint_int_attribute(node, "past_present_share_buffer", 0) &&
           (!exint_input(node, MASK) || is_usual_mask(graph, node->inputs[MASK].value));
}

static exint_value *input_of(const exint_node *node, size_t index) {
    return exint_input(node, index) ? node->inputs[index].value : NULL;
}

/* Another output of the node that writes `first`. */
static exint_value *sibling(const exint_value *first, size_t index) {
    return first ? first->source->node->outputs[index].value : NULL;
}

static exint_value *project(exint_sketch *s) {
    const exint_node *node = s->node;
    const exint_attribute *given = exint_attribute_find(node, "qkv_hidden_sizes");
    int64_t third = exint_constant_input(node, WEIGHTS)->shape.dims[1] / 3, thirds[] = {third, third, third};
    exint_value *all = EXINT_SKETCH(s, MATMUL, NULL, input_of(node, X), input_of(node, WEIGHTS));
    if (input_of(node, BIAS)) all = EXINT_SKETCH(s, ADD, NULL, all, input_of(node, BIAS));
    exint_value *inputs[] = {all, exint_sketch_list(s, given ? given->ints : thirds, 3)};
    return exint_sketch_node(s, EXINT_OP_SPLIT, EXINT_WITH(EXINT_INT("axis", -1)), inputs, 2, 3);
}

/* The past and the present hold keys and values as the two halves of one tensor. */
exint_status exint_make_attention_plain(exint_sketch *s) {
    static const char *const shared[] = {"mask_filter_value", "num_heads", "scale", "unidirectional"};
    const exint_node *node = s->node;
    if (!has_plain_form(s->pass->graph, node)) return EXINT_OK;
    exint_attribute attributes[EXINT_COUNT(shared) + 1] = {0}, *next = attributes;
    for (size_t i = 0; i < EXINT_COUNT(shared); i++)
        if (exint_attribute_find(node, shared[i])) *next++ = *exint_attribute_find(node, shared[i]);

    exint_value *queries = project(s), *past[2] = {0}, *results[2] = {0};
    for (int64_t half = 0; input_of(node, PAST) && half < 2; half++)
        past[half] = EXINT_SKETCH(s, GATHER, NULL, input_of(node, PAST),
                                  exint_sketch_constant(s, EXINT_INT64, &(exint_shape){0}, &half));
    exint_value *inputs[] = {queries,
                             sibling(queries, 1),
                             sibling(queries, 2),
                             NULL,
                             input_of(node, MASK),
                             input_of(node, SCORE_BIAS),
                             past[0],
                             past[1]};
    bool has_present = node->output_count > 1;
    results[0] = exint_sketch_node(s, EXINT_OP_MULTI_HEAD_ATTENTION, attributes, inputs, EXINT_COUNT(inputs),
                                   has_present ? 3 : 1);
    if (has_present) {
        exint_value *axis = exint_sketch_number(s, 0);
        exint_value *keys = EXINT_SKETCH(s, UNSQUEEZE, NULL, sibling(results[0], 1), axis);
        exint_value *values = EXINT_SKETCH(s, UNSQUEEZE, NULL, sibling(results[0], 2), axis);
        results[1] = EXINT_SKETCH(s, CONCAT, EXINT_WITH(EXINT_INT("axis", 0)), keys, values);
    }
    return exint_sketch_finish(s, results);
}
