#include "passes/channels.h"

#include "passes/match.h"

int exint_weight_axis(const exint_node *node) {
    const exint_constant *weights = exint_constant_input(node, 1);
    if (!weights || weights->shape.rank < 2) return -1;
    if (node->op != EXINT_OP_CONV && node->op != EXINT_OP_MATMUL && node->op != EXINT_OP_GEMM) return -1;
    return node->op == EXINT_OP_CONV || exint_int_attribute(node, "transB", 0) ? 0 : weights->shape.rank - 1;
}

size_t exint_matching_channels(const exint_node *node, const exint_shape *shape) {
    int axis = exint_weight_axis(node);
    if (axis < 0) return 0;
    const exint_shape *weights = &node->inputs[1].value->constant->shape;
    /* The output's least rank, and how many of its axes follow the channels. */
    int rank = weights->rank - (node->op == EXINT_OP_MATMUL), after = node->op == EXINT_OP_CONV ? rank - 2 : 0;
    int64_t channels = weights->dims[axis];
    bool fits = shape->rank <= rank && shape->rank > after && shape->dims[shape->rank - 1 - after] == channels;
    return fits && exint_shape_count(shape) == (size_t)channels ? (size_t)channels : 0;
}

bool exint_goes_by_channel(const exint_node *product, const exint_operand *use) {
    const exint_constant *constant = use->value->constant, *weights = exint_constant_input(product, 1);
    float number;
    if (!constant || !weights || (product->op == EXINT_OP_MATMUL_INTEGER && weights->shape.rank != 2)) return false;
    exint_node in_float = *product;
    in_float.op = product->op == EXINT_OP_CONV_INTEGER ? EXINT_OP_CONV : EXINT_OP_MATMUL;
    return exint_is_number(use, &number) || exint_matching_channels(&in_float, &constant->shape);
}
