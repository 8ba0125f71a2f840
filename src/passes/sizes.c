#include "passes/sizes.h"

#include "passes/match.h"

/* NOLINTBEGIN(misc-no-recursion): a search ends at DEEPEST */
enum { DEEPEST = 24, MOST_VISITS = 400 };

/* Passed by value, but for the visits, which all branches of a search share. */
typedef struct {
    const exint_graph *graph;
    int depth;
    int *visits;
} search;

static bool list_of(search s, const exint_value *value, exint_sizes *list);

/* The writer of a value, which the search may look into; else NULL. */
static const exint_node *enter(search *s, const exint_value *value) {
    return value->source && ++s->depth <= DEEPEST && ++*s->visits <= MOST_VISITS ? value->source->node : NULL;
}

static exint_size constant_size(int64_t number) { return (exint_size){.times = number}; }

/* The number in an input that is a constant list of one, or `fallback` if the input is absent. */
static bool read_number(const exint_node *node, size_t index, int64_t fallback, int64_t *number) {
    const exint_constant *given = exint_constant_input(node, index);
    *number = fallback;
    if (!given) return !exint_input(node, index);
    if (exint_shape_count(&given->shape) != 1) return false;
    *number = exint_integer_at(given->type, given->data, 0);
    return true;
}

static bool is_scaling(const exint_node *node) {
    float number;
    return (node->op == EXINT_OP_MUL || node->op == EXINT_OP_DIV) && exint_is_number(&node->inputs[1], &number);
}

static int rank_of(search s, const exint_value *value) {
    if (value->constant) return value->constant->shape.rank;
    const exint_port *input = value->id < s.graph->input_count ? &s.graph->inputs[value->id] : NULL;
    if (input && input->operand.value == value) return input->info.rank;
    const exint_node *node = enter(&s, value);
    if (!node) return -1;
    const exint_attribute *perm = node->op == EXINT_OP_TRANSPOSE ? exint_attribute_find(node, "perm") : NULL;
    if (perm) return perm->count <= EXINT_MAX_RANK ? (int)perm->count : -1;
    exint_sizes list;
    if (node->op == EXINT_OP_RESHAPE) return list_of(s, node->inputs[1].value, &list) ? list.count : -1;
    int rank = is_scaling(node) || node->op == EXINT_OP_GATE ? rank_of(s, node->inputs->value) : -1;
    for (size_t i = 0; node->op == EXINT_OP_CONCAT && rank < 0 && i < node->input_count && i < EXINT_MAX_RANK; i++)
        rank = rank_of(s, node->inputs[i].value);
    return rank ? rank : -1; /* a number may have one axis */
}

static exint_size size_of(search s, const exint_value *value, int axis) {
    int rank = rank_of(s, value);
    if (axis < 0 && axis + rank >= 0) axis += rank;
    const exint_size itself = {.times = 1, .of = value, .axis = axis};
    if (axis < 0 || axis >= rank) return itself;
    if (value->constant) return constant_size(value->constant->shape.dims[axis]);
    exint_sizes list;
    if (rank == 1 && list_of(s, value, &list)) return constant_size(list.count);
    const exint_node *node = enter(&s, value);
    if (!node) return itself;
    if (is_scaling(node) || node->op == EXINT_OP_GATE) return size_of(s, node->inputs->value, axis);
    if (node->op == EXINT_OP_TRANSPOSE) {
        int64_t from = exint_attribute_find(node, "perm")->ints[axis];
        return from >= 0 && from < rank ? size_of(s, node->inputs->value, (int)from) : itself;
    }
    if (node->op == EXINT_OP_RESHAPE) {
        bool tells = list_of(s, node->inputs[1].value, &list) && axis < list.count && list.items[axis].times > 0;
        return tells && !list.items[axis].is_element ? list.items[axis] : itself;
    }
    int64_t joined = exint_int_attribute(node, "axis", 0); /* of a Concat */
    for (size_t i = 0; joined != axis && joined != axis - rank && i < node->input_count && i < EXINT_MAX_RANK; i++) {
        exint_size own = size_of(s, node->inputs[i].value, axis);
        if (!own.of) return own;
    }
    return itself;
}

static int clamp_index(int64_t index, int count) {
    if (index < 0) index += count;
    return index < 0 ? 0 : index > count ? count : (int)index;
}

static void keep_between(int64_t start, int64_t end, exint_sizes *list) {
    int first = clamp_index(start, list->count), last = clamp_index(end, list->count);
    list->count = last > first ? last - first : 0;
    for (int i = 0; i < list->count; i++) list->items[i] = list->items[first + i];
}

static bool list_shape(search s, const exint_value *value, int64_t start, int64_t end, exint_sizes *list) {
    int rank = rank_of(s, value);
    if (rank < 0) return false;
    list->count = 0;
    for (int axis = clamp_index(start, rank); axis < clamp_index(end, rank); axis++)
        list->items[list->count++] = size_of(s, value, axis);
    return true;
}

/* Elements `start` to `end` of a list. */
static bool list_part(search s, const exint_operand *whole, int64_t start, int64_t end, exint_sizes *list) {
    const exint_operand *tensor = exint_measured_tensor(whole);
    if (tensor) return list_shape(s, tensor->value, start, end, list);
    bool is_flat = exint_writer(whole, EXINT_OP_SHAPE) || rank_of(s, whole->value) == 1;
    if (!is_flat || !list_of(s, whole->value, list)) return false;
    keep_between(start, end, list);
    return true;
}

/* A Gather fails unless its axis exists, so unlike a Slice it needs no rank. */
static bool list_gathered(search s, const exint_node *node, exint_sizes *list) {
    int64_t index;
    if (!read_number(node, 1, 0, &index) || index >= EXINT_MAX_RANK || index < -EXINT_MAX_RANK) return false;
    const exint_operand *tensor = exint_measured_tensor(node->inputs);
    if (!tensor)
        return list_part(s, node->inputs, index, index == -1 ? INT64_MAX : index + 1, list) && list->count == 1;
    *list = (exint_sizes){1, {size_of(s, tensor->value, (int)index)}};
    return true;
}

static bool list_concat(search s, const exint_node *node, exint_sizes *list) {
    int64_t axis = exint_int_attribute(node, "axis", 0);
    if (node->input_count > EXINT_MAX_RANK || (axis != 0 && rank_of(s, node->outputs->value) != 1)) return false;
    list->count = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        exint_sizes part;
        if (!list_of(s, node->inputs[i].value, &part) || list->count + part.count > EXINT_MAX_RANK) return false;
        for (int j = 0; j < part.count; j++) list->items[list->count++] = part.items[j];
    }
    return true;
}

static bool list_arithmetic(search s, const exint_node *node, exint_sizes *list) {
    exint_sizes a, b;
    if (!list_of(s, node->inputs[0].value, &a) || !list_of(s, node->inputs[1].value, &b) || a.count != 1 ||
        b.count != 1)
        return false;
    list->count = 1;
    if (node->op != EXINT_OP_MUL || !exint_multiply_sizes(a.items[0], b.items[0], list->items))
        list->items[0] = (exint_size){.times = 1, .of = node->outputs->value, .is_element = true};
    return true;
}

/* Where(Equal(list, -1), 1, list), by which exporters say that Expand is to keep an axis. */
static bool list_where(search s, const exint_node *node, exint_sizes *list) {
    const exint_node *equal = exint_writer(node->inputs, EXINT_OP_EQUAL);
    exint_sizes sought, put;
    if (!equal || equal->inputs->value != node->inputs[2].value || rank_of(s, equal->inputs[1].value) != 1 ||
        rank_of(s, node->inputs[1].value) != 1 || rank_of(s, equal->inputs->value) != 1 ||
        !list_of(s, equal->inputs->value, list) || !list_of(s, equal->inputs[1].value, &sought) ||
        !list_of(s, node->inputs[1].value, &put) || sought.count != list->count || put.count != list->count)
        return false;
    for (int i = 0; i < list->count; i++) {
        exint_size *item = &list->items[i];
        if (!exint_size_is(sought.items[i], -1)) return false;
        if (exint_size_is(*item, -1))
            *item = put.items[i];
        else if (item->of && (item->is_element || item->times < 0))
            return false;
    }
    return true;
}

static bool list_of(search s, const exint_value *value, exint_sizes *list) {
    if (value->type != EXINT_INT64) return false;
    if (value->constant) {
        size_t count = exint_shape_count(&value->constant->shape);
        if (count > EXINT_MAX_RANK) return false;
        for (list->count = 0; (size_t)list->count < count; list->count++)
            list->items[list->count] = constant_size(((const int64_t *)value->constant->data)[list->count]);
        return true;
    }
    const exint_node *node = enter(&s, value);
    int64_t start, end, step;
    if (!node) return false;
    switch (node->op) {
    case EXINT_OP_RESHAPE:
    case EXINT_OP_SQUEEZE:
    case EXINT_OP_UNSQUEEZE: return list_of(s, node->inputs->value, list);
    case EXINT_OP_SHAPE:
        return list_shape(s, node->inputs->value, exint_int_attribute(node, "start", 0),
                          exint_int_attribute(node, "end", INT64_MAX), list);
    case EXINT_OP_GATHER: return list_gathered(s, node, list);
    case EXINT_OP_SLICE:
        return read_number(node, 1, 0, &start) && read_number(node, 2, 0, &end) && read_number(node, 4, 1, &step) &&
               step == 1 && list_part(s, node->inputs, start, end, list);
    case EXINT_OP_CONCAT: return list_concat(s, node, list);
    case EXINT_OP_ADD:
    case EXINT_OP_SUB:
    case EXINT_OP_MUL:
    case EXINT_OP_DIV: return list_arithmetic(s, node, list);
    case EXINT_OP_WHERE: return list_where(s, node, list);
    default: return false;
    }
}
/* NOLINTEND(misc-no-recursion) */

bool exint_list_sizes(const exint_graph *graph, const exint_operand *use, exint_sizes *list) {
    return use && list_of((search){.graph = graph, .visits = &(int){0}}, use->value, list);
}

exint_size exint_axis_size(const exint_graph *graph, const exint_value *value, int axis) {
    return size_of((search){.graph = graph, .visits = &(int){0}}, value, axis);
}

int exint_known_rank(const exint_graph *graph, const exint_value *value) {
    return rank_of((search){.graph = graph, .visits = &(int){0}}, value);
}

bool exint_multiply_sizes(exint_size a, exint_size b, exint_size *product) {
    *product = a.of ? a : b;
    return !(a.of && b.of) && !__builtin_mul_overflow(a.times, b.times, &product->times);
}
