/* Which nodes are products, and which of those a scheme can take. */
#include "passes/channels.h"
#include "quantizer/quantizer.h"

#include <string.h>

enum { LEAST_TABLE = 1 << 16 }; /* elements; a smaller table is not worth its error */

bool exint_is_plain_product(const exint_node *node) {
    int axis = exint_weight_axis(node);
    if (axis < 0 || exint_int_attribute(node, "transA", 0) || exint_float_attribute(node, "alpha", 1) != 1)
        return false;
    const exint_shape *weights = &exint_constant_input(node, 1)->shape;
    if (node->op != EXINT_OP_CONV && weights->rank != 2) return false;
    if (!exint_input(node, 2)) return true;
    const exint_constant *bias = exint_constant_input(node, 2);
    return bias && bias->shape.rank > 0 && exint_shape_span(&bias->shape, 0, bias->shape.rank - 1) == 1 &&
           bias->shape.dims[bias->shape.rank - 1] == weights->dims[axis] && exint_float_attribute(node, "beta", 1) == 1;
}

static bool is_table(const exint_node *node) {
    const exint_constant *table = exint_constant_input(node, 0);
    return node->op == EXINT_OP_GATHER && table && table->shape.rank == 2 &&
           exint_int_attribute(node, "axis", 0) == 0 && table->shape.dims[1] >= 16 &&
           exint_shape_count(&table->shape) >= LEAST_TABLE;
}

exint_role exint_product_role(const exint_calibrator *c, const exint_node *node) {
    const exint_constant *weights = exint_constant_input(node, 1);
    bool is_conv = node->op == EXINT_OP_CONV || node->op == EXINT_OP_CONV_TRANSPOSE;
    if (is_table(node)) return EXINT_ROLE_TABLE;
    if (!is_conv && node->op != EXINT_OP_GEMM && node->op != EXINT_OP_MATMUL) return EXINT_ROLE_FLOAT;
    if (node->inputs->value->constant) return EXINT_ROLE_FLOAT;
    if (weights ? weights->shape.rank < 2 || !exint_shape_count(&weights->shape) : is_conv) return EXINT_ROLE_FLOAT;
    return c->options.scheme == EXINT_SCHEME_STATIC || exint_is_plain_product(node) ? EXINT_ROLE_PRODUCT
                                                                                    : EXINT_ROLE_FLOAT;
}

const char *exint_operator_in_file(const exint_calibrator *c, const exint_node *node) {
    for (size_t i = 0; i < c->former_matmul_count; i++)
        if (c->former_matmuls[i] == node) return exint_operator_of(EXINT_OP_MATMUL)->name;
    return exint_operator_of(node->op)->name;
}

/* A node also goes by the names of those that were folded into it. */
bool exint_goes_by(const exint_calibrator *c, const exint_node *node, const char *name) {
    for (const exint_node *part = node; part; part = part->next_fused)
        if (strcmp(part->name, name) == 0) return true;
    return strcmp(exint_operator_in_file(c, node), name) == 0;
}
