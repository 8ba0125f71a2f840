#include "quantizer/rewriter.h"

#include <string.h>

exint_status exint_add_node(exint_rewriter *r, exint_node *place, exint_op op, const char *suffix,
                            exint_value *const inputs[4], exint_type type, exint_value **result) {
    exint_graph *graph = r->pass.graph;
    exint_error *error = r->pass.error;
    size_t count = 1;
    while (count < 4 && inputs[count]) count++;
    const char *name;
    exint_node *node;
    EXINT_TRY(exint_name_after(&r->pass, op == EXINT_OP_CONVERT ? inputs[0] : place->outputs->value, suffix, &name));
    EXINT_TRY(exint_node_create(graph, op, name, count, 1, place, &node, error));
    for (size_t i = 0; i < count; i++) exint_operand_set(&node->inputs[i], inputs[i], NULL);
    EXINT_TRY(exint_value_create(graph, name, type, result, error));
    exint_output_set(node, 0, *result, NULL);
    return op == EXINT_OP_CAST ? exint_int_attribute_set(&graph->arena, node, "to", type, error) : EXINT_OK;
}

void exint_replace_node(exint_rewriter *r, exint_node *node, const exint_value *result) {
    exint_output_set(result->source->node, 0, node->outputs->value, NULL);
    exint_node_remove(r->pass.graph, node, NULL);
}

exint_status exint_share_rounded(exint_rewriter *r, exint_node *node, size_t input, const exint_weight_scheme *how,
                                 exint_rounded **result) {
    exint_rounded **known = &r->values[node->inputs[input].value->id].roundings;
    exint_weight_scheme limited = *how;
    bool is_multiplied = node->op != EXINT_OP_GATHER || r->values[node->inputs->value->id].is_tied;
    limited.has_7_bits = r->c->options.reduce_range && is_multiplied && !exint_has_blocks(&r->c->options);
    EXINT_TRY(exint_round_weights(&r->pass, &node->inputs[input], &limited));
    exint_operand *weights = &node->inputs[input]; /* they move when a bias is added */
    const exint_constant *codes = weights->value->constant;
    while (*known && !(exint_quant_equal((*known)->quant, weights->quant) &&
                       memcmp((*known)->codes->constant->data, codes->data, exint_constant_bytes(codes)) == 0))
        known = &(*known)->next;
    if (!*known) {
        EXINT_TRY(exint_arena_take(&r->pass.graph->arena, 1, sizeof **known, (void *)known, r->pass.error));
        **known = (exint_rounded){.codes = weights->value, .quant = weights->quant};
    }
    *result = *known;
    exint_operand_set(weights, (*known)->codes, (*known)->quant);
    return EXINT_OK;
}

exint_status exint_add_scales(exint_rewriter *r, const exint_operand *weights, int after, exint_value **scales) {
    exint_shape shape = {1 + after, {(int64_t)weights->quant->count, 1, 1, 1, 1, 1, 1, 1}};
    if (weights->quant->count == 1) shape.rank = 0;
    EXINT_TRY(
        exint_constant_create(r->pass.graph, EXINT_FLOAT32, &shape, weights->quant->scales, scales, r->pass.error));
    return exint_name_after(&r->pass, weights->value, "_scale", &(*scales)->name);
}
