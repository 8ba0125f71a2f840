/* A node on float16 or bfloat16 becomes one on float32, whose results have that type as their `precision`. So the
 * tensors between such nodes need no conversion, and passes and fusions for float32 serve them.
 *
 * Each result keeps its 16-bit value, written by a Cast, for readers that are not widened; most of those Casts go
 * unused. A Cast thus stands at every edge of a widened region, and a pattern without one has a single precision. */
#include "passes/passes.h"

static bool may_widen(const exint_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i].quant) return false;
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i].quant) return false;
    switch (node->op) {
    case EXINT_OP_GATE: return false;
    case EXINT_OP_AVERAGE_POOL:
    case EXINT_OP_BATCH_NORMALIZATION:
    case EXINT_OP_CONCAT:
    case EXINT_OP_EINSUM:
    case EXINT_OP_GLOBAL_AVERAGE_POOL:
    case EXINT_OP_GROUP_NORMALIZATION:
    case EXINT_OP_INSTANCE_NORMALIZATION:
    case EXINT_OP_LAYER_NORMALIZATION:
    case EXINT_OP_LOG_SOFTMAX:
    case EXINT_OP_PAD:
    case EXINT_OP_REDUCE_L2:
    case EXINT_OP_REDUCE_MEAN:
    case EXINT_OP_REDUCE_SUM:
    case EXINT_OP_RESIZE:
    case EXINT_OP_RMS_NORMALIZATION:
    case EXINT_OP_ROTARY_BY_POSITION:
    case EXINT_OP_ROTARY_EMBEDDING:
    case EXINT_OP_SHAPE:
    case EXINT_OP_SIZE:
    case EXINT_OP_SOFTMAX: return true;
    default:
        return exint_op_is(node->op,
                           EXINT_TRAIT_ELEMENTWISE | EXINT_TRAIT_PRODUCT | EXINT_TRAIT_MOVES | EXINT_TRAIT_SELECTS);
    }
}

static bool is_half_input(const exint_node *node, size_t index) {
    return exint_input(node, index) && exint_is_half(node->inputs[index].value->type);
}

static bool reads_widened(const exint_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (is_half_input(node, i) && node->inputs[i].value->widened) return true;
    return false;
}

/* Such a node is as well off in 16 bits, and a table of embeddings must not be widened for one Gather. */
static bool takes_halves_as_they_are(exint_op op) {
    return exint_op_is(op, EXINT_TRAIT_MOVES) || op == EXINT_OP_CONCAT || op == EXINT_OP_SHAPE || op == EXINT_OP_SIZE;
}

static exint_status add_cast(exint_pass *pass, exint_value *from, exint_value *to, exint_node *before,
                             exint_node **cast) {
    EXINT_TRY(exint_node_create(pass->graph, EXINT_OP_CAST, from->name, 1, 1, before, cast, pass->error));
    exint_operand_set((*cast)->inputs, from, NULL);
    exint_output_set(*cast, 0, to, NULL);
    return EXINT_OK;
}

static exint_status add_widened(exint_pass *pass, exint_value *half) {
    return exint_value_create(pass->graph, half->name, EXINT_FLOAT32, &half->widened, pass->error);
}

static exint_status widen_input(exint_pass *pass, exint_node *node, size_t index) {
    exint_value *half = node->inputs[index].value;
    bool is_weights = index > 0 && half->constant && exint_op_is(node->op, EXINT_TRAIT_PRODUCT);
    if (is_weights || (node->op == EXINT_OP_CAST && !half->widened)) return EXINT_OK;
    if (!half->widened) {
        exint_node *cast;
        EXINT_TRY(add_widened(pass, half));
        EXINT_TRY(add_cast(pass, half, half->widened, node, &cast));
        EXINT_TRY(exint_fold_constants(pass, cast));
    }
    exint_operand_set(&node->inputs[index], half->widened, NULL);
    return EXINT_OK;
}

static exint_status widen_output(exint_pass *pass, exint_node *node, size_t index) {
    exint_value *half = node->outputs[index].value;
    exint_node *cast;
    EXINT_TRY(add_widened(pass, half));
    half->widened->precision = half->type;
    exint_output_set(node, index, half->widened, NULL);
    return add_cast(pass, half->widened, half, node->next, &cast);
}

exint_status exint_widen_halves(exint_pass *pass, exint_node *node) {
    bool is_own_cast = node->op == EXINT_OP_CAST && node->outputs->value->widened;
    if (is_own_cast || !may_widen(node)) return EXINT_OK;
    if (takes_halves_as_they_are(node->op) && !reads_widened(node)) return EXINT_OK;
    for (size_t i = 0; i < node->input_count; i++)
        if (is_half_input(node, i)) EXINT_TRY(widen_input(pass, node, i));
    for (size_t i = 0; i < node->output_count; i++)
        if (exint_is_half(node->outputs[i].value->type)) EXINT_TRY(widen_output(pass, node, i));
    return EXINT_OK;
}
