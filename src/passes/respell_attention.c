/* ONNX's Attention and MultiHeadAttention -> ScaledAttention, where that has all their meaning. It is the node whose
 * cache a state can keep in place. Exact: all three add the same step. */
#include "passes/attention_keys.h"
#include "passes/match.h"
#include "steps/standard_sight.h"

enum { MULTI_HEAD_BIAS = 3, MULTI_HEAD_PADDING, MULTI_HEAD_MASK, MULTI_HEAD_PAST_KEYS, MULTI_HEAD_PAST_VALUES };

static exint_status set_int(exint_pass *pass, exint_node *node, const char *name, int64_t value) {
    return value ? exint_int_attribute_set(&pass->graph->arena, node, name, value, pass->error) : EXINT_OK;
}

static exint_status set_factor(exint_pass *pass, exint_node *node, const float *scale) {
    return scale ? exint_float_attribute_set(pass, node, "factor", *scale) : set_int(pass, node, "scales_by_depth", 1);
}

static exint_status respell_multi_head(exint_pass *pass, exint_node *node) {
    if (!exint_input(node, EXINT_KEYS) || !exint_input(node, EXINT_VALUES) || exint_input(node, MULTI_HEAD_BIAS) ||
        exint_input(node, MULTI_HEAD_PADDING) || node->input_count != MULTI_HEAD_PAST_VALUES + 1 ||
        !exint_input(node, MULTI_HEAD_PAST_KEYS) || exint_int_attribute(node, "num_heads", 0) < 1)
        return EXINT_OK;
    float scale = exint_float_attribute(node, "scale", 0);
    EXINT_TRY(set_factor(pass, node, scale != 0 ? &scale : NULL));
    EXINT_TRY(set_int(pass, node, "causal", exint_int_attribute(node, "unidirectional", 0) ? EXINT_AFTER_PAST : 0));
    EXINT_TRY(set_int(pass, node, "transposes_keys", 1));
    const exint_operand *in = node->inputs;
    const exint_operand *inputs[] = {in,
                                     in + 1,
                                     in + 2,
                                     [EXINT_MASK] = exint_input(node, MULTI_HEAD_MASK),
                                     [EXINT_PAST_KEYS] = in + MULTI_HEAD_PAST_KEYS,
                                     in + MULTI_HEAD_PAST_VALUES};
    return exint_node_become(pass, node, EXINT_OP_SCALED_ATTENTION, inputs, EXINT_PAST_VALUES + 1);
}

static exint_status set_standard_attributes(exint_pass *pass, exint_node *node, const exint_attention_rules *sight) {
    const exint_attribute *scale = exint_attribute_find(node, "scale");
    EXINT_TRY(set_factor(pass, node, scale ? scale->floats : NULL));
    EXINT_TRY(exint_float_attribute_set(pass, node, "fill", -INFINITY));
    EXINT_TRY(set_int(pass, node, "num_heads", exint_int_attribute(node, "q_num_heads", 0)));
    EXINT_TRY(set_int(pass, node, "causal", sight->causality));
    EXINT_TRY(set_int(pass, node, "window", (int64_t)sight->window));
    EXINT_TRY(set_int(pass, node, "grouped", 1));
    EXINT_TRY(set_int(pass, node, "pads_mask", 1));
    EXINT_TRY(set_int(pass, node, "zeroes_nan", 1));
    return set_int(pass, node, "transposes_keys", 1);
}

/* PyTorch writes the Concats with the past before the node. Those would move a causal query's place, though. */
static exint_status respell_standard(exint_pass *pass, exint_node *node) {
    const exint_operand *mask = exint_input(node, EXINT_STANDARD_MASK);
    exint_key_sources sources = {
        .fresh = {&node->inputs[EXINT_KEYS], &node->inputs[EXINT_VALUES]},
        .past = {exint_input(node, EXINT_STANDARD_PAST_KEYS), exint_input(node, EXINT_STANDARD_PAST_VALUES)},
        .key_factor = 1};
    exint_attention_rules sight = {0};
    bool is_condition = mask && exint_operand_type(mask) == EXINT_BOOL;
    if (!exint_read_standard_sight(node, &sight) || exint_input(node, EXINT_STANDARD_LENGTHS) ||
        exint_float_attribute(node, "softcap", 0) < 0 || !sources.past[0] != !sources.past[1] ||
        (mask && !is_condition && exint_operand_type(mask) != EXINT_FLOAT32))
        return EXINT_OK;
    if (!sources.past[0] && node->output_count == 1 && !sight.causality && !exint_attribute_find(node, "q_num_heads"))
        sources = exint_find_key_sources(pass->graph, node, sources.fresh[0], sources.fresh[1], true);
    if (!sources.past[0] && !sources.is_grouped) return EXINT_OK;
    EXINT_TRY(set_standard_attributes(pass, node, &sight));
    if (sources.key_factor != 1) EXINT_TRY(exint_float_attribute_set(pass, node, "key_factor", sources.key_factor));
    const exint_operand *inputs[] = {node->inputs, sources.fresh[0], sources.fresh[1],
                                     [EXINT_PAST_KEYS] = sources.past[0], sources.past[1]};
    inputs[is_condition ? EXINT_CONDITION : EXINT_MASK] = mask;
    EXINT_TRY(exint_node_become(pass, node, EXINT_OP_SCALED_ATTENTION, inputs, EXINT_PAST_VALUES + 1));
    return exint_take_over_sources(pass, node, &sources);
}

exint_status exint_respell_attention(exint_pass *pass, exint_node *node) {
    if (node->output_count > 3 || exint_operand_type(node->outputs) != EXINT_FLOAT32) return EXINT_OK;
    if (node->op == EXINT_OP_MULTI_HEAD_ATTENTION) return respell_multi_head(pass, node);
    return node->op == EXINT_OP_ATTENTION ? respell_standard(pass, node) : EXINT_OK;
}
