/* Cast(product(Cast(Round(Clip(x * scale))), w)) * (1 / scale + ReduceSum(x - x)) * w's steps -> the integer product
 * of x itself, which quantizes it as training does. The scale is a number, or comes from the largest magnitude in each
 * row or image, in the nodes that exint.torch.export writes. The sum is 0, or NaN if a value is not finite. */
#include "numerics/training.h"
#include "passes/channels.h"
#include "passes/match.h"

static bool are_same(const exint_operand *a, const exint_operand *b) {
    return a->value == b->value && a->quant == b->quant;
}

/* The input of such a reduction that keeps its rank, over `count` axes from `first` on; else NULL. */
static const exint_operand *reduced(const exint_operand *use, exint_op op, int64_t first, int64_t count) {
    const exint_node *node = exint_writer(use, op);
    const exint_constant *axes = node ? exint_constant_input(node, 1) : NULL;
    if (!axes || axes->shape.rank != 1 || axes->shape.dims[0] != count || !exint_int_attribute(node, "keepdims", 1))
        return NULL;
    for (int64_t i = 0; i < count; i++)
        if (exint_integer_at(axes->type, axes->data, i) != first + i) return NULL;
    return node->inputs;
}

/* The same, over each row or image of the product's input. */
static const exint_operand *reduced_by_row(const exint_operand *use, exint_op op, const exint_node *product) {
    if (product->op != EXINT_OP_CONV_INTEGER) return reduced(use, op, -1, 1);
    return reduced(use, op, 1, exint_constant_input(product, 1)->shape.rank - 1);
}

/* The step, if the value is step + ReduceSum(x - x); else NULL. */
static const exint_operand *before_guard(const exint_node *product, const exint_operand *x, const exint_operand *use) {
    const exint_node *sum = exint_writer(use, EXINT_OP_ADD);
    const exint_node *nothing =
        sum ? exint_writer(reduced_by_row(&sum->inputs[1], EXINT_OP_REDUCE_SUM, product), EXINT_OP_SUB) : NULL;
    return nothing && are_same(nothing->inputs, x) && are_same(&nothing->inputs[1], x) ? sum->inputs : NULL;
}

/* The comparison in Where(LessOrEqual(a, b), ., .); else NULL. */
static const exint_node *comparison_in(const exint_node *where) {
    return where ? exint_writer(where->inputs, EXINT_OP_LESS_OR_EQUAL) : NULL;
}

/* s, if the value is the largest of all float32's powers of two that is not above s; else NULL. */
static const exint_operand *before_power_of_two(const exint_operand *use) {
    enum { LOWEST = -149, POWERS = 128 - LOWEST };
    const exint_node *where = exint_writer(reduced(use, EXINT_OP_REDUCE_MAX, -1, 1), EXINT_OP_WHERE),
                     *test = comparison_in(where);
    const exint_constant *powers = test && !test->inputs->quant ? exint_constant_input(test, 0) : NULL;
    if (!powers || powers->type != EXINT_FLOAT32 || !exint_shape_equal(&powers->shape, &(exint_shape){1, {POWERS}}) ||
        !are_same(&where->inputs[1], test->inputs) || !exint_is_equal_to(&where->inputs[2], 0))
        return NULL;
    for (int i = 0; i < POWERS; i++)
        if (exint_number_at(powers->type, powers->data, i) != ldexp(1, LOWEST + i)) return NULL;
    return &test->inputs[1];
}

/* scale = target / Where(bound <= vanishing, 1, bound), where bound = ReduceMax(Abs(x)). */
static bool match_calibration(const exint_node *product, const exint_operand *x, const exint_operand *scale,
                              const exint_operand *step, exint_scheme *scheme) {
    if (exint_is_number(scale, &scheme->target)) {
        scheme->bound = 1;
        return exint_is_equal_to(step, 1 / scheme->target);
    }
    const exint_node *inverse = exint_writer(step, EXINT_OP_RECIPROCAL);
    if (!inverse || !are_same(inverse->inputs, scale)) return false;
    scheme->has_po2_scale = before_power_of_two(scale) != NULL;
    const exint_node *ratio = exint_writer(scheme->has_po2_scale ? before_power_of_two(scale) : scale, EXINT_OP_DIV);
    if (!ratio || !exint_is_number(ratio->inputs, &scheme->target)) return false;
    const exint_node *where = exint_writer(&ratio->inputs[1], EXINT_OP_WHERE), *test = comparison_in(where);
    if (!test || !exint_is_equal_to(&test->inputs[1], exint_vanishing_bound(scheme->target)) ||
        !exint_is_equal_to(&where->inputs[1], 1) || !are_same(&where->inputs[2], test->inputs))
        return false;
    const exint_node *abs = exint_writer(reduced_by_row(test->inputs, EXINT_OP_REDUCE_MAX, product), EXINT_OP_ABS);
    return abs && are_same(abs->inputs, x);
}

/* The Mul in Cast(Round(Clip(Mul(x, scale), -limit, limit))); else NULL. */
static const exint_node *match_rounding(const exint_operand *codes, float *limit) {
    const exint_node *cast = codes->value->type == EXINT_INT8 ? exint_writer(codes, EXINT_OP_CAST) : NULL;
    const exint_node *round = cast ? exint_writer(cast->inputs, EXINT_OP_ROUND) : NULL;
    const exint_node *clip = round ? exint_writer(round->inputs, EXINT_OP_CLIP) : NULL;
    if (!clip || !exint_input(clip, 2) || !exint_is_number(&clip->inputs[2], limit)) return NULL;
    bool fits = *limit >= 0 && *limit <= INT8_MAX && exint_is_equal_to(exint_input(clip, 1), -*limit);
    return fits ? exint_writer(clip->inputs, EXINT_OP_MUL) : NULL;
}

exint_status exint_fuse_trained(exint_pass *pass, exint_node *node) {
    if (node->op != EXINT_OP_MUL || exint_operand_type(node->outputs) != EXINT_FLOAT32) return EXINT_OK;
    const exint_node *by_rows = exint_sole_writer_of(node->inputs, EXINT_OP_MUL);
    const exint_node *cast = by_rows ? exint_sole_writer_of(by_rows->inputs, EXINT_OP_CAST) : NULL;
    exint_node *product = cast ? exint_sole_integer_product(cast->inputs) : NULL;
    if (!product || exint_input(product, 2) || exint_input(product, 3) ||
        !exint_goes_by_channel(product, &node->inputs[1]))
        return EXINT_OK;
    if (exint_constant_input(product, 1)->shape.rank > 4) return EXINT_OK; /* a volume is unfolded as codes */
    exint_scheme scheme = {0};
    const exint_node *scaled = match_rounding(product->inputs, &scheme.limit);
    const exint_operand *step = scaled ? before_guard(product, scaled->inputs, &by_rows->inputs[1]) : NULL;
    if (!step || !match_calibration(product, scaled->inputs, &scaled->inputs[1], step, &scheme) ||
        !(scheme.target > 0 && isfinite(scheme.target)))
        return EXINT_OK;
    exint_take_identity(node, product);
    EXINT_TRY(exint_float_attribute_set(pass, node, "target", scheme.target));
    EXINT_TRY(exint_float_attribute_set(pass, node, "limit", scheme.limit));
    EXINT_TRY(exint_float_attribute_set(pass, node, "bound", scheme.bound));
    EXINT_TRY(exint_int_attribute_set(&pass->graph->arena, node, "po2_scale", scheme.has_po2_scale, pass->error));
    const exint_operand *inputs[] = {scaled->inputs, &product->inputs[1], [EXINT_WEIGHT_SCALES] = &node->inputs[1]};
    return exint_node_become(pass, node, product->op, inputs, EXINT_WEIGHT_SCALES + 1);
}
