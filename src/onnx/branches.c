/* If. Both branches lie flat in the graph, as regions.c describes; a node that reads nothing from a gate gives nothing
 * in turn. The inputs of the If itself are the condition, the results of then_branch, and those of else_branch. */
#include "onnx/nested.h"

static exint_status read_branch(exint_reader *reader, exint_scope *outer, const exint_file_node *node, bool when,
                                exint_value **results) {
    exint_scope branch;
    EXINT_TRY(exint_region_open(reader, outer, node, &branch));
    branch.when = when;
    return exint_region_read(reader, &branch, when ? "then_branch" : "else_branch", NULL, 0, results,
                             node->output_count);
}

exint_status exint_import_if(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    if (node->input_count != 1 || node->inputs[0]->type != EXINT_BOOL || node->inputs[0]->is_sequence)
        return exint_fail(reader->error, EXINT_INVALID, "expected one input, of type bool");
    exint_scope *scope = reader->scope;
    size_t count = node->output_count;
    exint_file_node flat = {.node = {.name = node->node.name},
                            .outputs = node->outputs,
                            .input_count = 1 + 2 * count,
                            .output_count = count};
    EXINT_TRY(exint_take_values(reader, flat.input_count, &flat.inputs));
    flat.inputs[0] = node->inputs[0];
    EXINT_TRY(read_branch(reader, scope, node, true, flat.inputs + 1));
    EXINT_TRY(read_branch(reader, scope, node, false, flat.inputs + 1 + count));
    for (size_t i = 1; i <= count; i++) {
        exint_value **first = &flat.inputs[i], **second = &flat.inputs[i + count];
        if ((*first)->optional) EXINT_TRY(exint_set_optional(reader, node, true, second));
        if ((*second)->optional) EXINT_TRY(exint_set_optional(reader, node, true, first));
        EXINT_TRY(exint_check_alike(reader, "its branches give", *first, *second));
    }
    return exint_import_as(reader, importer->op, &flat);
}
