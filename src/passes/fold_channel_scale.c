/* BatchNormalization(product) -> product with other weight scales and a float bias; so also for Mul, Div, Add and Sub
 * by a number for each channel. No code is rounded: a negative factor mirrors a channel's codes about its zero point.
 */
#include "passes/channels.h"
#include "passes/passes.h"

/* Channel c becomes factors[c] * x + terms[c]. */
typedef struct {
    exint_node *product;
    size_t channels;
    int weight_axis;
    double *factors, *terms;
} affine;

/* Of a constant with at most one axis, or with one scale. */
static double real_at(const exint_operand *operand, size_t index) {
    const exint_constant *constant = operand->value->constant;
    const exint_quant *quant = operand->quant;
    double number = exint_number_at(constant->type, constant->data, (ptrdiff_t)index);
    size_t own = quant && quant->count > 1 ? index : 0;
    return quant ? (float)(number - quant->zeros[own]) * quant->scales[own] : number;
}

static bool has_one_a_channel(const exint_operand *operand, size_t channels) {
    const exint_constant *constant = operand->value->constant;
    if (!constant || exint_shape_span(&constant->shape, 0, constant->shape.rank - 1) != 1) return false;
    return exint_shape_count(&constant->shape) == channels && !(operand->quant && operand->quant->block);
}

static bool match_product(const exint_operand *result, affine *a) {
    exint_node *product = a->product = result->quant ? NULL : exint_sole_producer(result->value);
    a->weight_axis = product && result->value->type == EXINT_FLOAT32 ? exint_weight_axis(product) : -1;
    if (a->weight_axis < 0) return false;
    const exint_shape *shape = &product->inputs[1].value->constant->shape;
    const exint_quant *quant = product->inputs[1].quant;
    a->channels = (size_t)shape->dims[a->weight_axis];
    if (!exint_shape_count(shape) || (quant && !exint_is_code(quant->type))) return false;
    if (quant && !exint_varies_only_along(quant, a->weight_axis, shape->rank)) return false;
    return !exint_input(product, 2) || has_one_a_channel(&product->inputs[2], a->channels);
}

static bool match_normalization(const exint_graph *graph, const exint_node *node, affine *a) {
    if (!match_product(node->inputs, a)) return false;
    /* The channels of a MatMul, and since opset 29 of a Gemm, need not be axis 1. */
    if (a->product->op == EXINT_OP_MATMUL || (a->product->op == EXINT_OP_GEMM && graph->opset >= 29)) return false;
    if (exint_int_attribute(node, "training_mode", 0) || !exint_int_attribute(node, "spatial", 1)) return false;
    for (size_t i = 1; i < node->input_count; i++)
        if (!has_one_a_channel(&node->inputs[i], a->channels) || node->inputs[i].value->constant->shape.rank != 1)
            return false;
    return true;
}

/* Float weights are left alone, as they would be rounded for little gain. */
static bool match_arithmetic(const exint_node *node, affine *a) {
    bool commutes = node->op == EXINT_OP_ADD || node->op == EXINT_OP_MUL;
    if (!commutes && node->op != EXINT_OP_SUB && node->op != EXINT_OP_DIV) return false;
    size_t side = commutes && node->inputs[0].value->constant;
    const exint_operand *other = &node->inputs[1 - side];
    return other->value->constant && !(other->quant && other->quant->block) && match_product(&node->inputs[side], a) &&
           a->product->inputs[1].quant && exint_matching_channels(a->product, &other->value->constant->shape);
}

static void read_channel(const exint_node *node, size_t c, double *factor, double *term) {
    const exint_operand *in = node->inputs;
    double number = real_at(&in[in[1].value->constant != NULL], c);
    *factor = 1, *term = 0;
    switch (node->op) {
    case EXINT_OP_ADD: *term = number; break;
    case EXINT_OP_SUB: *term = -number; break;
    case EXINT_OP_MUL: *factor = number; break;
    case EXINT_OP_DIV: *factor = 1 / number; break;
    default:
        *factor = number / sqrt(real_at(&in[4], c) + exint_float_attribute(node, "epsilon", 1e-5F));
        *term = real_at(&in[2], c) - real_at(&in[3], c) * *factor;
    }
}

/* False if a scale or a bias would leave the normal floats. */
static bool read_channels(const exint_node *node, const affine *a) {
    const exint_quant *quant = a->product->inputs[1].quant;
    const exint_operand *bias = exint_input(a->product, 2);
    double beta = exint_float_attribute(a->product, "beta", 1);
    for (size_t c = 0; c < a->channels; c++) {
        read_channel(node, c, &a->factors[c], &a->terms[c]);
        if (bias) a->terms[c] += beta * real_at(bias, c) * a->factors[c];
        float scale = (float)(a->factors[c] * (quant ? quant->scales[quant->count > 1 ? c : 0] : 1));
        if ((a->factors[c] != 0 && !isnormal(scale)) || !isfinite((float)a->terms[c])) return false;
    }
    return true;
}

static size_t channel_of(const affine *a, const exint_shape *shape, size_t index) {
    return index / exint_shape_span(shape, a->weight_axis + 1, shape->rank) % a->channels;
}

static exint_status scale_floats(exint_pass *pass, const affine *a, exint_operand *weights) {
    const exint_constant *old = weights->value->constant;
    exint_value *value;
    float *scaled;
    EXINT_TRY(exint_constant_allocate(pass->graph, EXINT_FLOAT32, &old->shape, &value, &scaled, pass->error));
    size_t count = exint_shape_count(&old->shape);
    size_t run = exint_shape_span(&old->shape, a->weight_axis + 1, old->shape.rank);
    for (size_t start = 0; start < count; start += run) {
        double factor = a->factors[start / run % a->channels];
        for (size_t i = start; i < start + run; i++) scaled[i] = (float)(((const float *)old->data)[i] * factor);
    }
    value->name = weights->value->name;
    exint_operand_set(weights, value, NULL);
    return EXINT_OK;
}

/* A channel whose mirror image would leave the type's range is shifted, with its zero point, to stay within it. */
static exint_status apply_signs(exint_pass *pass, const affine *a, exint_operand *weights, int32_t *zeros) {
    const exint_constant *old = weights->value->constant;
    exint_type type = exint_unpacked_type(weights->value->type);
    exint_codes all = exint_type_codes(weights->value->type);
    exint_value *value;
    void *codes;
    int64_t *mirrors; /* the sum of a code and its image */
    EXINT_TRY(exint_constant_allocate(pass->graph, type, &old->shape, &value, &codes, pass->error));
    EXINT_TRY(exint_arena_take(&pass->graph->arena, a->channels, sizeof *mirrors, (void *)&mirrors, pass->error));
    size_t count = exint_shape_count(&old->shape);
    for (size_t c = 0; c < a->channels; c++) mirrors[c] = 2 * (int64_t)zeros[c];
    for (size_t i = 0; i < count; i++) {
        size_t c = channel_of(a, &old->shape, i);
        int64_t image = mirrors[c] - exint_integer_at(old->type, old->data, (ptrdiff_t)i);
        if (image < all.low || image > all.high) mirrors[c] = all.low + all.high;
    }
    for (size_t i = 0; i < count; i++) {
        size_t c = channel_of(a, &old->shape, i);
        int64_t code = exint_integer_at(old->type, old->data, (ptrdiff_t)i);
        exint_integer_set(type, codes, i, a->factors[c] > 0 ? code : a->factors[c] < 0 ? mirrors[c] - code : zeros[c]);
    }
    for (size_t c = 0; c < a->channels; c++)
        if (a->factors[c] < 0) zeros[c] = (int32_t)(mirrors[c] - zeros[c]);
    value->name = weights->value->name;
    value->type = weights->value->type;
    exint_operand_set(weights, value, weights->quant);
    return EXINT_OK;
}

static exint_status scale_codes(exint_pass *pass, const affine *a, exint_operand *weights) {
    exint_arena *arena = &pass->graph->arena;
    const exint_quant *old = weights->quant;
    exint_quant *quant;
    float *scales;
    int32_t *zeros;
    EXINT_TRY(exint_arena_take(arena, 1, sizeof *quant, (void *)&quant, pass->error));
    EXINT_TRY(exint_arena_take(arena, a->channels, sizeof *scales, (void *)&scales, pass->error));
    EXINT_TRY(exint_arena_take(arena, a->channels, sizeof *zeros, (void *)&zeros, pass->error));
    bool all_positive = true;
    for (size_t c = 0; c < a->channels; c++) {
        size_t own = old->count > 1 ? c : 0;
        scales[c] = a->factors[c] != 0 ? (float)fabs(old->scales[own] * a->factors[c]) : old->scales[own];
        zeros[c] = old->zeros[own];
        all_positive &= a->factors[c] > 0;
    }
    *quant = (exint_quant){.origin = old->origin,
                           .type = old->type,
                           .count = a->channels,
                           .scales = scales,
                           .zeros = zeros,
                           .shape = {.rank = 1, .dims = {(int64_t)a->channels}},
                           .axis = a->weight_axis,
                           .low = old->low,
                           .high = old->high};
    weights->quant = quant;
    return all_positive ? EXINT_OK : apply_signs(pass, a, weights, zeros);
}

static exint_status set_bias(exint_pass *pass, const affine *a) {
    exint_value *bias;
    float *terms;
    exint_shape shape = {1, {(int64_t)a->channels}};
    EXINT_TRY(exint_constant_allocate(pass->graph, EXINT_FLOAT32, &shape, &bias, &terms, pass->error));
    for (size_t c = 0; c < a->channels; c++) terms[c] = (float)a->terms[c];
    EXINT_TRY(exint_node_resize(pass->graph, a->product, 3, pass->error));
    exint_operand_set(&a->product->inputs[2], bias, NULL);
    exint_attribute_remove(a->product, "beta");
    return EXINT_OK;
}

exint_status exint_fold_channel_scale(exint_pass *pass, exint_node *node) {
    affine a;
    bool is_normalization = node->op == EXINT_OP_BATCH_NORMALIZATION;
    if (!(is_normalization ? match_normalization(pass->graph, node, &a) : match_arithmetic(node, &a))) return EXINT_OK;
    EXINT_TRY(exint_arena_take(&pass->graph->arena, 2 * a.channels, sizeof(double), (void *)&a.factors, pass->error));
    a.terms = a.factors + a.channels;
    if (!read_channels(node, &a)) return EXINT_OK;
    exint_operand *weights = &a.product->inputs[1];
    if (node->op != EXINT_OP_ADD && node->op != EXINT_OP_SUB)
        EXINT_TRY(weights->quant ? scale_codes(pass, &a, weights) : scale_floats(pass, &a, weights));
    EXINT_TRY(set_bias(pass, &a));
    exint_output_set(a.product, 0, node->outputs[0].value, NULL);
    exint_node_remove(pass->graph, node, a.product);
    return EXINT_OK;
}
