/* FusedConv and FusedGemm, from ONNX Runtime's optimizer, read as the product and then its activation. */
#include "onnx/reader.h"

enum { MOST_PARAMETERS = 3 };

/* Takes the activation's parameters out of the node's attributes, and gives them the names that its operator has. */
static exint_status move_parameters(exint_reader *reader, exint_node *from, const exint_importer *activation,
                                    exint_node *to) {
    static const char *const given[] = {"activation_alpha", "activation_beta", "activation_gamma"};
    static const char *const of_clip[] = {"min", "max", ""}, *const of_others[] = {"alpha", "beta", "gamma"};
    const char *const *names = activation->op == EXINT_OP_CLIP ? of_clip : of_others;
    const exint_attribute *list = exint_attribute_find(from, "activation_params");
    for (size_t i = 0; i < MOST_PARAMETERS; i++) {
        const exint_attribute *single = exint_attribute_find(from, given[i]);
        exint_attribute parameter = {.name = names[i], .kind = 'f', .count = 1};
        if (single) parameter.floats = single->floats;
        if (list && i < list->count) parameter.floats = &list->floats[i];
        if (parameter.floats && *names[i] && exint_attribute_kind(activation->attributes, names[i]) == 'f')
            EXINT_TRY(exint_attribute_set(&reader->graph->arena, to, parameter, reader->error));
        exint_attribute_remove(from, given[i]);
    }
    exint_attribute_remove(from, "activation_params");
    return EXINT_OK;
}

static exint_status import_activated(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    enum { OPERANDS = 3, ADDEND = 3 };
    const char *name = exint_string_attribute(&node->node, "activation", "Identity");
    const exint_importer *activation = exint_importer_named(reader, name);
    if (!activation || (activation->op != EXINT_OP_IDENTITY && !exint_op_is(activation->op, EXINT_TRAIT_ELEMENTWISE)))
        return exint_fail(reader->error, EXINT_UNSUPPORTED, "exint does not know the activation '%s'", name);
    if (node->input_count > OPERANDS + (importer->op == EXINT_OP_CONV))
        return exint_fail(reader->error, EXINT_INVALID, "it has too many inputs");

    exint_value *sum = NULL;
    exint_file_node last = {.node = {.name = node->node.name},
                            .inputs = &sum,
                            .outputs = node->outputs,
                            .input_count = 1,
                            .output_count = 1};
    EXINT_TRY(move_parameters(reader, &node->node, activation, &last.node));
    exint_attribute_remove(&node->node, "activation");
    EXINT_TRY(exint_import_part(reader, importer->op, node, node->inputs,
                                node->input_count < OPERANDS ? node->input_count : OPERANDS, node->node.attributes,
                                &sum));
    if (exint_file_input(node, ADDEND)) {
        exint_value *terms[] = {sum, node->inputs[ADDEND]};
        sum = NULL;
        EXINT_TRY(exint_import_part(reader, EXINT_OP_ADD, node, terms, 2, NULL, &sum));
    }
    return activation->import(reader, activation, &last);
}

const exint_importer exint_activated_operators[] = {
    {"FusedConv", EXINT_WINDOW_ATTRIBUTES "group:i activation:s activation_params:F", EXINT_TRAIT_MICROSOFT_ONLY,
     import_activated, EXINT_OP_CONV, NULL},
    {"FusedGemm",
     "alpha:f beta:f transA:i transB:i activation:s activation_alpha:f activation_beta:f activation_gamma:f",
     EXINT_TRAIT_MICROSOFT_ONLY, import_activated, EXINT_OP_GEMM, NULL},
    {0},
};
