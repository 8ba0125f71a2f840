/* The schemes whose weights have a scale for each block of a column. */
#include "quantizer/rewriter.h"

/* ONNX cannot gather 4-bit codes, so a tied table and head become two of ONNX Runtime's operators. Those take whole
 * blocks, whose size is a power of two. */
bool exint_shares_blocks(const exint_rewriter *r, const exint_constant *table) {
    size_t block = r->c->options.block_size;
    return r->c->options.scheme == EXINT_SCHEME_4BIT && (block & (block - 1)) == 0 &&
           (size_t)table->shape.dims[1] % block == 0;
}

static exint_status read_nibbles(exint_rewriter *r, exint_operand *weights, const exint_nibbles **result) {
    exint_nibbles *nibbles = &r->values[weights->value->id].nibbles;
    if (!nibbles->codes) EXINT_TRY(exint_round_to_nibbles(&r->pass, weights, r->c->options.block_size, nibbles));
    *result = nibbles;
    return EXINT_OK;
}

/* Gives a node that operator and those inputs, and no attributes but those of the blocks. */
static exint_status use_nibbles(exint_rewriter *r, exint_node *node, exint_op op, exint_value *const *inputs,
                                size_t count) {
    exint_graph *graph = r->pass.graph;
    EXINT_TRY(exint_node_resize(graph, node, count, r->pass.error));
    for (size_t i = 0; i < count; i++) exint_operand_set(&node->inputs[i], inputs[i], NULL);
    node->op = op;
    node->attributes = NULL;
    EXINT_TRY(exint_int_attribute_set(&graph->arena, node, "bits", 4, r->pass.error));
    return exint_int_attribute_set(&graph->arena, node, "block_size", (int64_t)r->c->options.block_size, r->pass.error);
}

exint_status exint_gather_from_blocks(exint_rewriter *r, exint_node *node) {
    const exint_nibbles *table;
    exint_value *shape, *rows;
    EXINT_TRY(read_nibbles(r, node->inputs, &table));
    EXINT_TRY(exint_constant_create(r->pass.graph, EXINT_INT64, &(exint_shape){1, {2}}, (int64_t[]){0, -1}, &shape,
                                    r->pass.error));
    EXINT_TRY(EXINT_ADD_NODE(r, node, RESHAPE, "_rows", EXINT_UINT8, &rows, table->codes, shape));
    return use_nibbles(r, node, EXINT_OP_GATHER_BLOCKS,
                       (exint_value *[]){rows, node->inputs[1].value, table->scales, table->zeros}, 4);
}

static exint_status multiply_by_nibbles(exint_rewriter *r, exint_node *node) {
    const exint_shape shape = exint_constant_input(node, 1)->shape;
    const exint_constant *given = exint_constant_input(node, 2);
    const exint_nibbles *weights;
    exint_value *bias = NULL;
    if (given)
        EXINT_TRY(exint_constant_create(r->pass.graph, EXINT_FLOAT32, &(exint_shape){1, {shape.dims[0]}}, given->data,
                                        &bias, r->pass.error));
    EXINT_TRY(read_nibbles(r, &node->inputs[1], &weights));
    exint_value *inputs[] = {node->inputs->value, weights->codes, weights->scales, weights->zeros, NULL, bias};
    EXINT_TRY(use_nibbles(r, node, EXINT_OP_MATMUL_N_BITS, inputs, bias ? 6 : 4));
    EXINT_TRY(exint_int_attribute_set(&r->pass.graph->arena, node, "accuracy_level", 4, r->pass.error));
    EXINT_TRY(exint_int_attribute_set(&r->pass.graph->arena, node, "N", shape.dims[0], r->pass.error));
    return exint_int_attribute_set(&r->pass.graph->arena, node, "K", shape.dims[1], r->pass.error);
}

exint_status exint_multiply_by_blocks(exint_rewriter *r, exint_node *node, const exint_weight_scheme *given) {
    bool is_tied = r->values[node->inputs[1].value->id].is_tied;
    if (is_tied && exint_shares_blocks(r, exint_constant_input(node, 1)) && exint_is_head(r->c, node))
        return multiply_by_nibbles(r, node);
    exint_weight_scheme how = *given;
    how.type = r->c->options.scheme == EXINT_SCHEME_4BIT ? EXINT_UINT4 : EXINT_UINT8;
    how.block = r->c->options.block_size, how.per_tensor = false;
    exint_rounded *codes;
    return exint_share_rounded(r, node, 1, &how, &codes);
}
