/* DQ of constant codes, some of whose scales are 0 -> DQ of codes that are their zero points there, with a scale of 1.
 * Quantizers give the scale 0 to pruned channels and blocks, and a quant's scales must be positive. */
#include "passes/passes.h"

static bool has_zero(const exint_constant *scales) {
    const float *numbers = scales->data;
    for (size_t i = 0, count = exint_shape_count(&scales->shape); i < count; i++)
        if (numbers[i] == 0) return true;
    return false;
}

/* The codes as [outer, size, inner], where `size` is the axis along which the scales go. */
typedef struct {
    size_t size, inner, block, scale_count;
} scale_layout;

static size_t scale_index(const scale_layout *layout, size_t code) {
    if (layout->scale_count == 1) return 0;
    size_t along = code / layout->inner % layout->size, outer = code / layout->inner / layout->size;
    if (!layout->block) return along;
    size_t blocks = (layout->size - 1) / layout->block + 1;
    return (outer * blocks + along / layout->block) * layout->inner + code % layout->inner;
}

static exint_status replace_codes(exint_pass *pass, exint_node *node, const scale_layout *layout) {
    const exint_constant *codes = exint_constant_input(node, 0), *zeros = exint_constant_input(node, 2);
    const float *scales = exint_constant_input(node, 1)->data;
    bool has_one_zero = zeros && exint_shape_count(&zeros->shape) == 1;
    exint_value *value;
    void *data;
    EXINT_TRY(exint_constant_allocate(pass->graph, codes->type, &codes->shape, &value, (void *)&data, pass->error));
    for (size_t i = 0, count = exint_shape_count(&codes->shape); i < count; i++) {
        size_t own = scale_index(layout, i);
        int64_t code = 0;
        if (scales[own] != 0)
            code = exint_integer_at(codes->type, codes->data, (ptrdiff_t)i);
        else if (zeros)
            code = exint_integer_at(zeros->type, zeros->data, has_one_zero ? 0 : (ptrdiff_t)own);
        exint_integer_set(codes->type, data, i, code);
    }
    value->name = node->inputs[0].value->name;
    value->type = node->inputs[0].value->type;
    exint_operand_set(&node->inputs[0], value, NULL);
    return EXINT_OK;
}

static exint_status replace_scales(exint_pass *pass, exint_node *node, const exint_constant *scales) {
    const float *given = scales->data;
    exint_value *value;
    float *data;
    EXINT_TRY(exint_constant_allocate(pass->graph, EXINT_FLOAT32, &scales->shape, &value, (void *)&data, pass->error));
    for (size_t i = 0, count = exint_shape_count(&scales->shape); i < count; i++)
        data[i] = given[i] == 0 ? 1 : given[i];
    exint_operand_set(&node->inputs[1], value, NULL);
    return EXINT_OK;
}

exint_status exint_replace_zero_scales(exint_pass *pass, exint_node *node) {
    if (node->op != EXINT_OP_DEQUANTIZE) return EXINT_OK;
    const exint_constant *codes = exint_constant_input(node, 0), *scales = exint_constant_input(node, 1),
                         *zeros = exint_constant_input(node, 2);
    if (!codes || !scales || scales->type != EXINT_FLOAT32 || !has_zero(scales)) return EXINT_OK;
    size_t count = exint_shape_count(&scales->shape);
    if (exint_input(node, 2) && (!zeros || !exint_zeros_fit(exint_shape_count(&zeros->shape), count))) return EXINT_OK;

    int64_t block = exint_int_attribute(node, "block_size", 0);
    int axis;
    exint_status status = exint_scales_fit(&scales->shape, exint_int_attribute(node, "axis", 1), block, &codes->shape,
                                           &axis, pass->error);
    if (status != EXINT_OK) return exint_fail_at(node, pass->error, status);
    scale_layout layout = {.size = (size_t)codes->shape.dims[axis],
                           .inner = exint_shape_span(&codes->shape, axis + 1, codes->shape.rank),
                           .block = (size_t)block,
                           .scale_count = count};
    EXINT_TRY(replace_codes(pass, node, &layout));
    return replace_scales(pass, node, scales);
}
