/* Which nodes are products, and which of those a scheme can take. */
#include "passes/channels.h"
#include "quantizer/quantizer.h"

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

static bool serves_as_weights(const exint_value *value) {
    const exint_operand *use = value->uses;
    while (use && !(use->node && exint_op_is(use->node->op, EXINT_TRAIT_PRODUCT) && use == &use->node->inputs[1]))
        use = use->next_use;
    return use;
}

static bool is_table(const exint_node *node) {
    const exint_constant *table = exint_constant_input(node, 0);
    return node->op == EXINT_OP_GATHER && table && table->shape.rank == 2 &&
           exint_int_attribute(node, "axis", 0) == 0 && table->shape.dims[0] > 0 && table->shape.dims[1] >= 16 &&
           (exint_shape_count(&table->shape) >= LEAST_TABLE || serves_as_weights(node->outputs->value));
}

bool exint_is_recurrent(const exint_node *node) {
    return node->op == EXINT_OP_RNN || node->op == EXINT_OP_LSTM || node->op == EXINT_OP_GRU;
}

bool exint_multiplies(const exint_node *node) {
    return exint_op_is(node->op, EXINT_TRAIT_PRODUCT) || exint_is_recurrent(node) || node->op == EXINT_OP_DEFORM_CONV ||
           node->op == EXINT_OP_SELF_ATTENTION || (node->op == EXINT_OP_EINSUM && node->input_count > 1);
}

static bool is_matrix_product(const exint_node *node) {
    return node->op == EXINT_OP_MATMUL || node->op == EXINT_OP_GEMM || node->op == EXINT_OP_FUSED_MATMUL ||
           node->op == EXINT_OP_EINSUM;
}

bool exint_has_weights_at(const exint_node *node, size_t input) {
    const exint_constant *weights = exint_constant_input(node, input);
    bool is_factor = input == 1 || node->op == EXINT_OP_EINSUM || (input == 0 && is_matrix_product(node)) ||
                     (input == 2 && exint_is_recurrent(node));
    return is_factor && weights && weights->shape.rank >= 2 && exint_shape_count(&weights->shape);
}

static bool has_weights(const exint_node *node) {
    for (size_t input = 0; input < node->input_count; input++)
        if (exint_has_weights_at(node, input)) return true;
    return false;
}

static bool fits_scheme(const exint_calibrator *c, const exint_node *node) {
    bool is_conv = node->op == EXINT_OP_CONV || node->op == EXINT_OP_CONV_TRANSPOSE;
    if ((!is_conv && node->op != EXINT_OP_GEMM && node->op != EXINT_OP_MATMUL) || node->inputs->value->constant)
        return false;
    if (exint_constant_input(node, 1) ? !exint_has_weights_at(node, 1) : is_conv) return false;
    return c->options.scheme == EXINT_SCHEME_STATIC || exint_is_plain_product(node);
}

exint_role exint_product_role(const exint_calibrator *c, const exint_node *node) {
    if (is_table(node)) return EXINT_ROLE_TABLE;
    if (!exint_multiplies(node)) return EXINT_ROLE_FLOAT;
    return fits_scheme(c, node) ? EXINT_ROLE_PRODUCT : has_weights(node) ? EXINT_ROLE_WEIGHTS : EXINT_ROLE_FLOAT;
}

static bool is_listed_as_kept(const exint_calibrator *c, const exint_node *node) {
    for (size_t i = 0; i < c->kept_layer_count; i++)
        if (c->kept_layers[i].name == node->name) return true;
    return false;
}

exint_shortfall exint_shortfall_of(const exint_calibrator *c, const exint_node *node) {
    const exint_site *site = exint_site_of(c, node);
    exint_type type = node->outputs->value->type;
    if (!exint_multiplies(node) || !exint_is_float(type) || site->is_excluded) return EXINT_NO_SHORTFALL;
    if (site->role_if_reached) return EXINT_IS_UNREACHED;
    if (site->is_in_gate && site->precision) return EXINT_IS_IN_GATE;
    if (site->role == EXINT_ROLE_WEIGHTS && site->precision && !exint_is_dynamic_lstm(c, node))
        return EXINT_HAS_NO_INTEGER_FORM;
    if (site->role) return site->precision || is_listed_as_kept(c, node) ? EXINT_NO_SHORTFALL : EXINT_IS_LONG_ATTENTION;
    if (type != EXINT_FLOAT32) return EXINT_HAS_OTHER_TYPE;
    if (exint_constant_input(node, 1)) return EXINT_HAS_FEW_WEIGHTS;
    return is_matrix_product(node) ? EXINT_HAS_NO_WEIGHTS : EXINT_HAS_VARYING_WEIGHTS;
}

static bool is_unreached(const exint_calibrator *c, const exint_node *node) {
    for (const exint_operand *input = node->inputs; input < node->inputs + node->input_count; input++)
        if (exint_demand_of(c, input) && !exint_range_site(c, &c->sites[input->value->id])->is_reached) return true;
    return false;
}

void exint_set_unreached_aside(const exint_calibrator *c) {
    for (size_t i = 0; i < c->layer_count; i++) {
        exint_site *layer = c->layers[i];
        const exint_node *node = layer->value->source->node;
        if (!is_unreached(c, node)) continue;
        layer->role_if_reached = layer->role;
        layer->role = exint_multiplies(node) && has_weights(node) ? EXINT_ROLE_WEIGHTS : EXINT_ROLE_FLOAT;
    }
    exint_spread_demand(c);
}

void exint_take_unreached_back(const exint_calibrator *c) {
    for (size_t i = 0; i < c->layer_count; i++) {
        exint_site *layer = c->layers[i];
        if (layer->role_if_reached) layer->role = layer->role_if_reached;
        layer->role_if_reached = EXINT_ROLE_FLOAT;
    }
}
