#include "quantizer/sketch.h"

#include "base/text.h"

#include <string.h>

static exint_status name_part(exint_sketch *s, const char **name) {
    const char *stem = s->node->outputs->value->name;
    size_t size = strlen(stem) + sizeof "_part18446744073709551615";
    char *text;
    EXINT_TRY(exint_arena_take(&s->pass->graph->arena, size, 1, (void *)&text, s->pass->error));
    exint_append(text, size, "%s_part%zu", stem, ++s->parts);
    *name = text;
    return EXINT_OK;
}

static exint_status fill_in(exint_sketch *s, exint_node *node, const exint_attribute *attributes,
                            exint_value *const *inputs) {
    exint_graph *graph = s->pass->graph;
    exint_error *error = s->pass->error;
    for (size_t i = 0; i < node->input_count; i++) exint_operand_set(&node->inputs[i], inputs[i], NULL);
    for (size_t i = 0; i < node->output_count; i++) {
        exint_value *output;
        EXINT_TRY(exint_value_create(graph, "", EXINT_NO_TYPE, &output, error));
        EXINT_TRY(name_part(s, &output->name));
        exint_output_set(node, i, output, NULL);
    }
    if (!exint_op_is(node->op, EXINT_TRAIT_PRODUCT)) node->name = node->outputs->value->name;
    for (; attributes && attributes->name; attributes++)
        EXINT_TRY(exint_attribute_set(&graph->arena, node, *attributes, error));
    EXINT_TRY(exint_node_infer_types(node, error));
    return exint_fold_constants(s->pass, node);
}

exint_value *exint_sketch_node(exint_sketch *s, exint_op op, const exint_attribute *attributes,
                               exint_value *const *inputs, size_t input_count, size_t output_count) {
    exint_node *node;
    if (s->status != EXINT_OK) return NULL;
    s->status =
        exint_node_create(s->pass->graph, op, s->node->name, input_count, output_count, s->node, &node, s->pass->error);
    if (s->status == EXINT_OK) s->status = fill_in(s, node, attributes, inputs);
    return s->status == EXINT_OK ? node->outputs->value : NULL;
}

exint_value *exint_sketch_constant(exint_sketch *s, exint_type type, const exint_shape *shape, const void *data) {
    exint_value *constant = NULL;
    if (s->status == EXINT_OK)
        s->status = exint_constant_create(s->pass->graph, type, shape, data, &constant, s->pass->error);
    return s->status == EXINT_OK ? constant : NULL;
}

exint_value *exint_sketch_list(exint_sketch *s, const int64_t *numbers, int count) {
    return exint_sketch_constant(s, EXINT_INT64, &(exint_shape){1, {count}}, numbers);
}

exint_value *exint_sketch_sizes(exint_sketch *s, exint_value *tensor, int64_t start, int64_t end) {
    return EXINT_SKETCH(s, SHAPE, EXINT_WITH(EXINT_INT("start", start), EXINT_INT("end", end)), tensor);
}

exint_value *exint_sketch_reshape(exint_sketch *s, exint_value *tensor, exint_value *first, exint_value *second,
                                  exint_value *third) {
    exint_value *lists[] = {first, second, third};
    size_t count = 0;
    for (size_t i = 0; i < 3; i++)
        if (lists[i]) lists[count++] = lists[i];
    exint_value *shape = exint_sketch_node(s, EXINT_OP_CONCAT, EXINT_WITH(EXINT_INT("axis", 0)), lists, count, 1);
    return EXINT_SKETCH(s, RESHAPE, EXINT_WITH(EXINT_INT("allowzero", 1)), tensor, shape);
}

exint_status exint_sketch_finish(exint_sketch *s, exint_value *const *results) {
    if (s->status != EXINT_OK) return exint_fail_at(s->node, s->pass->error, s->status);
    for (size_t i = 0; i < s->node->output_count; i++) {
        const exint_operand *source = results[i]->source;
        exint_output_set(source->node, (size_t)(source - source->node->outputs), s->node->outputs[i].value, NULL);
    }
    exint_node_remove(s->pass->graph, s->node, s->node->outputs->value->source->node);
    return EXINT_OK;
}
