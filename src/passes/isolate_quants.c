/* A node that the runtime carries out itself only hands tensors on. Each quant that other passes have left on its
 * operands becomes a Convert again. */
#include "passes/passes.h"

/* Adds a Convert, and a float32 value for its other side. */
static exint_status add_convert(exint_pass *pass, const exint_value *codes, exint_node *before, exint_node **convert,
                                exint_value **reals) {
    EXINT_TRY(exint_value_create(pass->graph, codes->name, EXINT_FLOAT32, reals, pass->error));
    return exint_node_create(pass->graph, EXINT_OP_CONVERT, codes->name, 1, 1, before, convert, pass->error);
}

exint_status exint_isolate_quants(exint_pass *pass, exint_node *node) {
    exint_node *convert;
    exint_value *reals;
    if (!exint_op_is(node->op, EXINT_TRAIT_ALONE)) return EXINT_OK;
    for (exint_operand *input = node->inputs; input < node->inputs + node->input_count; input++) {
        if (!input->quant) continue;
        EXINT_TRY(add_convert(pass, input->value, node, &convert, &reals));
        exint_operand_set(convert->inputs, input->value, input->quant);
        exint_output_set(convert, 0, reals, NULL);
        exint_operand_set(input, reals, NULL);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        const exint_operand output = node->outputs[i];
        if (!output.quant) continue;
        EXINT_TRY(add_convert(pass, output.value, node->next, &convert, &reals));
        exint_output_set(node, i, reals, NULL);
        exint_operand_set(convert->inputs, reals, NULL);
        exint_output_set(convert, 0, output.value, output.quant);
    }
    return EXINT_OK;
}
