/* ScaledAttention, which passes/fuse_attention.c makes. */
#include "nodes/kinds.h"
#include "steps/attention.h"

static exint_status prepare_scaled_attention(exint_call *call) {
    const exint_node *node = call->node;
    exint_scoring scoring = {.factor = exint_float_attribute(node, "factor", 1),
                             .divisor = exint_float_attribute(node, "divisor", 1),
                             .fills_where = exint_int_attribute(node, "fills_where", 0),
                             .fill = exint_float_attribute(node, "fill", 0)};
    exint_view *keys = &call->in[EXINT_KEYS];
    if (exint_int_attribute(node, "transposes_keys", 0) && keys->shape.rank > 1)
        *keys = exint_view_permute(keys, exint_order_with_last(keys->shape.rank, keys->shape.rank - 2));
    return exint_add_attention(call, call->in, scoring, call->out);
}

const exint_node_kind exint_scaled_attention_kind = {.prepare = prepare_scaled_attention};
