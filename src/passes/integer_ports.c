/* A float input that is only quantized, and an output that is only dequantized, become the codes themselves. */
#include "passes/passes.h"

/* Codes that a caller can hold, and that one scale and zero point describe. */
static bool suits_port(const exint_quant *quant) { return exint_is_uniform(quant) && !exint_is_packed(quant->type); }

static exint_status change_port(exint_pass *pass, const char *role, exint_port *port, const exint_quant *quant) {
    const char *what = quant ? "it is" : "it stays float, as it has no single quantization of 8 bits or more";
    if (quant) {
        port->info.type = quant->type;
        port->info.scale = quant->scales[0];
        port->info.zero_point = quant->zeros[0];
    }
    return exint_changes_add(pass->changes, &pass->graph->arena, role, port->info.name, what, quant, pass->error);
}

/* The parameters that all readers of the value's elements quantize it with, at once or after moving them. */
static const exint_quant *common_quant(const exint_value *value) {
    const exint_quant *common = NULL;
    for (const exint_operand *use = value->uses; use; use = use->next_use) {
        const exint_node *node = use->node;
        if (!node) return NULL;
        if (exint_only_measures(use)) continue;
        bool only_quantizes = node->op == EXINT_OP_CONVERT || exint_op_is(node->op, EXINT_TRAIT_MOVES);
        const exint_quant *quant = node->outputs->quant;
        if (!only_quantizes || node->output_count != 1 || !suits_port(quant)) return NULL;
        if (common && !exint_quant_reads_alike(common, quant)) return NULL;
        common = quant;
    }
    return common;
}

static exint_status take_codes(exint_pass *pass, exint_value *value, const exint_quant *quant) {
    /* The caller's codes are not yet within any reader's bounds. */
    EXINT_TRY(exint_quant_create(&pass->graph->arena, quant->origin, quant->type, quant->scales[0], quant->zeros[0],
                                 &quant, pass->error));
    value->type = quant->type;
    for (exint_operand *use = value->uses, *next; use; use = next) {
        next = use->next_use;
        exint_node *node = use->node;
        if (!node->outputs->quant) continue;
        if (exint_quant_clamps(node->outputs->quant))
            use->quant = quant;
        else if (node->op == EXINT_OP_CONVERT)
            exint_node_bypass(pass->graph, node);
        else
            node->outputs->quant = NULL;
    }
    return EXINT_OK;
}

exint_status exint_make_ports_integer(exint_pass *pass) {
    exint_graph *graph = pass->graph;
    for (exint_port *port = graph->inputs; port < graph->inputs + graph->input_count; port++) {
        if (!exint_is_float(port->info.type)) continue;
        const exint_quant *quant = common_quant(port->operand.value);
        if (quant) EXINT_TRY(take_codes(pass, port->operand.value, quant));
        EXINT_TRY(change_port(pass, "input", port, quant));
    }
    for (exint_port *port = graph->outputs; port < graph->outputs + graph->output_count; port++) {
        if (!exint_is_float(port->info.type)) continue;
        const exint_quant *quant = suits_port(port->operand.quant) ? port->operand.quant : NULL;
        if (quant) port->operand.quant = NULL;
        EXINT_TRY(change_port(pass, "output", port, quant));
    }
    return EXINT_OK;
}
