/* Some exporters write a global average pool as a ReduceMean over the spatial axes. It is GlobalAveragePool that
 * engines have in integers. Which axes are spatial depends on the rank, which the weights of an earlier convolution
 * tell. */
#include "quantizer/forms.h"
#include "quantizer/quantizer.h"

/* `ranks` are by id. There and in the result, 0 stands for one that is not known. */
static int rank_of_result(const exint_node *node, const int *ranks) {
    const exint_constant *weights = exint_constant_input(node, 1);
    switch (node->op) {
    case EXINT_OP_CONV:
    case EXINT_OP_CONV_TRANSPOSE: return weights ? weights->shape.rank : 0;
    case EXINT_OP_AVERAGE_POOL:
    case EXINT_OP_GLOBAL_AVERAGE_POOL:
    case EXINT_OP_MAX_POOL:
    case EXINT_OP_BATCH_NORMALIZATION:
    case EXINT_OP_RELU:
    case EXINT_OP_CLIP:
    case EXINT_OP_CONCAT:
    case EXINT_OP_SPLIT:
    case EXINT_OP_SLICE:
    case EXINT_OP_RESIZE_NEAREST: return ranks[node->inputs->value->id];
    case EXINT_OP_REDUCE_MEAN: return exint_int_attribute(node, "keepdims", 1) ? ranks[node->inputs->value->id] : 0;
    default: break;
    }
    if (exint_is_activation_function(node->op)) return ranks[node->inputs->value->id];
    int rank = 0;
    for (size_t i = 0; i < node->input_count && exint_op_is(node->op, EXINT_TRAIT_ELEMENTWISE); i++) {
        const exint_value *input = node->inputs[i].value;
        if (!input || (!input->constant && !ranks[input->id])) return 0;
        int own = input->constant ? input->constant->shape.rank : ranks[input->id];
        if (own > rank) rank = own;
    }
    return rank;
}

static bool is_global_pool(const exint_node *mean, int rank) {
    const exint_constant *axes = exint_constant_input(mean, 1);
    if (rank < 4 || !axes || mean->outputs->value->type != EXINT_FLOAT32) return false;
    if (exint_shape_count(&axes->shape) != (size_t)rank - 2) return false;
    unsigned mask = 0;
    for (int i = 0; i < rank - 2; i++) {
        int64_t axis = exint_integer_at(axes->type, axes->data, i);
        if (axis < -rank || axis >= rank) return false;
        mask |= 1U << (axis < 0 ? axis + rank : axis);
    }
    /* The means of a normalization stay, so that lowering finds it. One is subtracted, and the other gets an epsilon.
     */
    for (const exint_operand *use = mean->outputs->value->uses; use; use = use->next_use) {
        const exint_node *reader = use->node;
        if (reader && (reader->op == EXINT_OP_SUB || (reader->op == EXINT_OP_ADD && (exint_constant_input(reader, 0) ||
                                                                                     exint_constant_input(reader, 1)))))
            return false;
    }
    return mask == (1U << rank) - 4;
}

static exint_status make_pool(exint_calibrator *c, exint_pass *pass, exint_node *mean) {
    exint_sketch s = {.pass = pass, .node = mean};
    exint_value *y = EXINT_SKETCH(&s, GLOBAL_AVERAGE_POOL, NULL, mean->inputs->value);
    EXINT_TRY(s.status);
    y->source->node->name = mean->name;
    EXINT_TRY(exint_remember_operator(c, y->source->node, mean->op, pass->error));
    if (!exint_int_attribute(mean, "keepdims", 1)) y = EXINT_SKETCH(&s, FLATTEN, NULL, y);
    return exint_sketch_finish(&s, &y);
}

exint_status exint_respell_global_means(exint_calibrator *c, exint_pass *pass) {
    int *ranks;
    EXINT_TRY(exint_arena_take(&c->graph.arena, c->graph.value_count, sizeof *ranks, (void *)&ranks, pass->error));
    for (const exint_port *port = c->graph.inputs; port < c->graph.inputs + c->graph.input_count; port++)
        if (port->info.rank > 0) ranks[port->operand.value->id] = port->info.rank;
    for (exint_node *node = c->graph.first; node; node = node->next) {
        for (size_t i = 0; i < node->output_count; i++) ranks[node->outputs[i].value->id] = rank_of_result(node, ranks);
        if (node->op == EXINT_OP_REDUCE_MEAN && is_global_pool(node, ranks[node->inputs->value->id]) &&
            !exint_is_named_to_exclude(c, node))
            EXINT_TRY(make_pool(c, pass, node));
    }
    return EXINT_OK;
}
