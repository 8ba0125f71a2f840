/* MatMul, Gemm and FusedMatMul. */
#include "quantizer/forms.h"

#include "quantizer/quantizer.h"

enum { MOST_MATRICES = 256 }; /* of a stack that becomes a product for each */

/* Swaps the last two axes. */
static exint_value *transposed(exint_sketch *s, exint_value *tensor) {
    if (tensor && tensor->constant && tensor->constant->shape.rank < 2) return tensor;
    return EXINT_SKETCH(s, EINSUM, EXINT_WITH({.name = "equation", .kind = 's', .string = "...ij->...ji"}), tensor);
}

static exint_value *scaled(exint_sketch *s, exint_value *tensor, float factor) {
    if (factor == 1) return tensor;
    return EXINT_SKETCH(s, MUL, NULL, tensor, exint_sketch_constant(s, EXINT_FLOAT32, &(exint_shape){0}, &factor));
}

/* `x` has the sizes of the weights' stack wherever those exceed 1. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each axis */
static exint_value *multiply_each(exint_sketch *s, exint_value *x, exint_value *weights) {
    if (s->status != EXINT_OK) return NULL;
    const exint_shape *shape = &weights->constant->shape;
    if (shape->rank == 2) return EXINT_SKETCH(s, MATMUL, NULL, x, weights);
    exint_value *results[MOST_MATRICES], *axis = exint_sketch_number(s, -shape->rank);
    size_t count = (size_t)shape->dims[0];
    for (int64_t i = 0; i < (int64_t)count; i++) {
        exint_value *index = exint_sketch_constant(s, EXINT_INT64, &(exint_shape){0}, &i), *part = x;
        if (count > 1)
            part = EXINT_SKETCH(s, SLICE, NULL, x, exint_sketch_number(s, i), exint_sketch_number(s, i + 1), axis);
        results[i] = multiply_each(s, part, EXINT_SKETCH(s, GATHER, NULL, weights, index));
    }
    return exint_sketch_node(s, EXINT_OP_CONCAT, EXINT_WITH(EXINT_INT("axis", -shape->rank)), results, count, 1);
}

static bool is_worth_unstacking(const exint_shape *weights) {
    return weights->rank > 2 && exint_shape_span(weights, 0, weights->rank - 2) <= MOST_MATRICES;
}

exint_value *exint_sketch_product(exint_sketch *s, exint_value *x, exint_value *weights, bool keeps_stacks) {
    if (s->status != EXINT_OK) return NULL;
    exint_shape shape = weights->constant->shape;
    if (shape.rank == 1) {
        exint_value *last = exint_sketch_number(s, -1), *column = EXINT_SKETCH(s, UNSQUEEZE, NULL, weights, last);
        return EXINT_SKETCH(s, SQUEEZE, NULL, EXINT_SKETCH(s, MATMUL, NULL, x, column), last);
    }
    if (keeps_stacks || !is_worth_unstacking(&shape)) return EXINT_SKETCH(s, MATMUL, NULL, x, weights);
    exint_value *columns = exint_sketch_number(s, shape.dims[shape.rank - 1]);
    shape.dims[shape.rank - 2] = shape.dims[shape.rank - 1] = 1;
    exint_value *stack = EXINT_SKETCH(s, EXPAND, NULL, x, exint_sketch_list(s, shape.dims, shape.rank));
    exint_value *y = multiply_each(s, stack, weights), *lead = exint_sketch_sizes(s, stack, 0, -2);
    return exint_sketch_reshape(s, y, lead, exint_sketch_sizes(s, x, -2, -1), columns); /* a vector has no rows */
}

static exint_value *last_of(exint_sketch *s, exint_value *list) {
    return EXINT_SKETCH(s, SLICE, NULL, list, exint_sketch_number(s, -1), exint_sketch_number(s, INT64_MAX));
}

/* W x = (x' W')'. A vector on the left counts as a row and one on the right as a column, whose axis the result lacks.
 */
static exint_value *multiply_weights_first(exint_sketch *s, exint_value *weights, exint_value *x, bool keeps_stacks) {
    if (s->status != EXINT_OK) return NULL;
    exint_shape shape = weights->constant->shape;
    exint_value *rows = shape.rank > 1 ? exint_sketch_number(s, shape.dims[shape.rank - 2]) : NULL;
    if (!rows) weights = EXINT_SKETCH(s, UNSQUEEZE, NULL, weights, exint_sketch_number(s, 0));
    exint_value *columns = last_of(s, exint_sketch_sizes(s, x, 1, EXINT_MAX_RANK));
    exint_value *at_least_one =
        EXINT_SKETCH(s, CONCAT, EXINT_WITH(EXINT_INT("axis", 0)), exint_sketch_number(s, 1), columns);
    exint_value *lead = exint_sketch_sizes(s, x, 0, -2), *width = last_of(s, at_least_one);
    x = transposed(s, exint_sketch_reshape(s, x, lead, exint_sketch_number(s, shape.dims[shape.rank - 1]), width));
    exint_value *y = transposed(s, exint_sketch_product(s, x, transposed(s, weights), keeps_stacks));
    return exint_sketch_reshape(s, y, exint_sketch_sizes(s, y, 0, -2), rows, columns);
}

static exint_value *multiply(exint_sketch *s, bool is_static) {
    const exint_node *node = s->node;
    exint_value *a = node->inputs[0].value, *b = node->inputs[1].value;
    float alpha = exint_float_attribute(node, "alpha", 1);
    bool has_weights_first = a->constant, has_weights = a->constant || b->constant;
    if (exint_int_attribute(node, "transA", 0)) a = transposed(s, a);
    if (exint_int_attribute(node, "transB", 0)) b = transposed(s, b);
    if (has_weights_first) return multiply_weights_first(s, scaled(s, a, alpha), b, is_static);
    if (has_weights) return exint_sketch_product(s, a, scaled(s, b, alpha), is_static);
    return scaled(s, EXINT_SKETCH(s, MATMUL, NULL, a, b), alpha);
}

static bool has_plain_form(const exint_node *node, bool is_static) {
    const exint_constant *first = exint_constant_input(node, 0), *second = exint_constant_input(node, 1);
    const exint_shape *weights = first ? &first->shape : second ? &second->shape : NULL;
    if ((first && second) || exint_int_attribute(node, "transBatchA", 0) || exint_int_attribute(node, "transBatchB", 0))
        return false;
    if (!weights) return is_static && node->op == EXINT_OP_FUSED_MATMUL;
    if (!weights->rank || !exint_shape_count(weights) || (node->op == EXINT_OP_GEMM && weights->rank != 2))
        return false;
    if (first || weights->rank == 1 || node->op == EXINT_OP_FUSED_MATMUL) return true;
    return !is_static && !exint_is_plain_product(node) && (weights->rank == 2 || is_worth_unstacking(weights));
}

exint_status exint_make_plain(exint_pass *pass, exint_node *node, bool is_static) {
    exint_sketch s = {.pass = pass, .node = node};
    if (node->outputs->value->type != EXINT_FLOAT32) return EXINT_OK;
    if (node->op == EXINT_OP_EINSUM) return exint_make_einsum_plain(&s, is_static);
    if (node->op == EXINT_OP_SELF_ATTENTION) return exint_make_attention_plain(&s);
    bool is_matmul = node->op == EXINT_OP_MATMUL || node->op == EXINT_OP_GEMM || node->op == EXINT_OP_FUSED_MATMUL;
    if (!is_matmul || !has_plain_form(node, is_static)) return EXINT_OK;
    exint_value *y = multiply(&s, is_static);
    float beta = exint_float_attribute(node, "beta", 1);
    if (exint_input(node, 2) && beta != 0) y = EXINT_SKETCH(&s, ADD, NULL, y, scaled(&s, node->inputs[2].value, beta));
    return exint_sketch_finish(&s, &y);
}
