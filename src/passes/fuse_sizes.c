/* Concat(Unsqueeze(Gather(Shape(x), axis)), a constant, ...) -> Sizes(x, ...). Exporters spell each shape that way, and
 * those nodes are half of all that planning a transformer has to prepare. If the list is only for a Reshape of x that
 * keeps those axes in their places, it becomes a constant with zeros there. */
#include "passes/match.h"

#include <string.h>

typedef struct {
    int64_t parts[EXINT_MAX_RANK][3];
    const exint_operand *tensors[EXINT_MAX_RANK];
    size_t part_count, tensor_count;
} sizes;

static bool add_part(sizes *s, const exint_operand *tensor, int64_t start, int64_t end) {
    if (s->part_count == EXINT_MAX_RANK) return false;
    size_t at = 0;
    while (tensor && at < s->tensor_count && s->tensors[at]->value != tensor->value) at++;
    if (tensor && at == s->tensor_count) s->tensors[s->tensor_count++] = tensor;
    const int64_t part[] = {tensor ? (int64_t)at : EXINT_SIZES_NUMBER, start, end};
    memcpy(s->parts[s->part_count++], part, sizeof part);
    return true;
}

/* Whether an input is one constant integer of that rank. */
static bool is_integer(const exint_node *node, size_t index, int rank, int64_t *number) {
    const exint_constant *constant = exint_constant_input(node, index);
    if (!constant || node->inputs[index].quant || constant->shape.rank != rank ||
        exint_shape_count(&constant->shape) != 1)
        return false;
    *number = exint_integer_at(constant->type, constant->data, 0);
    return true;
}

static bool add_gathered(sizes *s, const exint_operand *use, int rank) {
    const exint_node *gather = exint_writer(use, EXINT_OP_GATHER);
    const exint_operand *tensor = gather ? exint_measured_tensor(gather->inputs) : NULL;
    int64_t axis;
    return tensor && exint_int_attribute(gather, "axis", 0) == 0 && is_integer(gather, 1, rank, &axis) &&
           add_part(s, tensor, axis, EXINT_SIZES_AXIS);
}

static bool add_range(sizes *s, const exint_operand *tensor, int64_t start, int64_t end) {
    return end != EXINT_SIZES_AXIS && add_part(s, tensor, start, end);
}

static bool add_sliced(sizes *s, const exint_node *slice) {
    const exint_operand *tensor = slice ? exint_measured_tensor(slice->inputs) : NULL;
    int64_t start, end, axis = 0, step = 1;
    return tensor && is_integer(slice, 1, 1, &start) && is_integer(slice, 2, 1, &end) &&
           (!exint_input(slice, 3) || is_integer(slice, 3, 1, &axis)) &&
           (!exint_input(slice, 4) || is_integer(slice, 4, 1, &step)) && axis == 0 && step == 1 &&
           add_range(s, tensor, start, end);
}

static bool add_constant(sizes *s, const exint_constant *list) {
    bool fits = list->shape.rank == 1;
    for (int64_t i = 0; fits && i < list->shape.dims[0]; i++)
        fits = add_part(s, NULL, exint_integer_at(list->type, list->data, i), 0);
    return fits;
}

static bool add_list(sizes *s, const exint_operand *use) {
    if (use->value->constant) return add_constant(s, use->value->constant);
    const exint_node *unsqueeze = exint_writer(use, EXINT_OP_UNSQUEEZE), *shape = exint_writer(use, EXINT_OP_SHAPE);
    int64_t axis;
    if (unsqueeze)
        return is_integer(unsqueeze, 1, 1, &axis) && (axis == 0 || axis == -1) && add_gathered(s, unsqueeze->inputs, 0);
    if (shape)
        return add_range(s, shape->inputs, exint_int_attribute(shape, "start", 0),
                         exint_int_attribute(shape, "end", INT64_MAX));
    return add_sliced(s, exint_writer(use, EXINT_OP_SLICE)) || add_gathered(s, use, 1);
}

/* The list as a Reshape of the one tensor takes it, with 0 for a size that stays. */
static bool spell_with_zeros(const sizes *s, const exint_value *list, int64_t *numbers) {
    const exint_node *reshape = list->use_count == 1 ? list->uses->node : NULL;
    if (!reshape || reshape->op != EXINT_OP_RESHAPE || exint_int_attribute(reshape, "allowzero", 0) ||
        s->tensor_count != 1 || s->tensors[0]->value != reshape->inputs->value)
        return false;
    for (size_t i = 0; i < s->part_count; i++) {
        const int64_t *part = s->parts[i];
        if (part[0] != EXINT_SIZES_NUMBER && (part[1] != (int64_t)i || part[2] != EXINT_SIZES_AXIS)) return false;
        numbers[i] = part[0] == EXINT_SIZES_NUMBER ? part[1] : 0;
    }
    return true;
}

exint_status exint_fuse_sizes(exint_pass *pass, exint_node *node) {
    if (node->op != EXINT_OP_CONCAT || node->outputs->value->type != EXINT_INT64 || node->input_count > EXINT_MAX_RANK)
        return EXINT_OK;
    int64_t axis = exint_int_attribute(node, "axis", 1);
    sizes s = {0};
    bool fits = axis == 0 || axis == -1;
    for (size_t i = 0; fits && i < node->input_count; i++) fits = add_list(&s, &node->inputs[i]);
    if (!fits || !s.tensor_count) return EXINT_OK;

    int64_t numbers[EXINT_MAX_RANK];
    if (spell_with_zeros(&s, node->outputs->value, numbers)) {
        exint_value *list;
        EXINT_TRY(exint_constant_create(pass->graph, EXINT_INT64, &(exint_shape){1, {(int64_t)s.part_count}}, numbers,
                                        &list, pass->error));
        exint_replace_uses(node->outputs->value, list);
        return EXINT_OK;
    }
    exint_attribute parts = {.name = "parts", .kind = 'I', .count = 3 * s.part_count, .ints = *s.parts};
    EXINT_TRY(exint_attribute_set(&pass->graph->arena, node, parts, pass->error));
    return exint_node_become(pass, node, EXINT_OP_SIZES, s.tensors, s.tensor_count);
}
