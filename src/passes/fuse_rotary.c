/* x * cos + Concat(-x[cut:], x[:cut]) * sin -> RotateHalves, in float32. Exact: it rounds the same two products and
 * their sum. */
#include "passes/match.h"
#include "passes/sizes.h"

/* The only start, end, axis and step of a Slice. */
typedef struct {
    exint_size start, end, axis, step;
} slicing;

static bool read_slicing(const exint_graph *graph, const exint_node *slice, slicing *s) {
    exint_size *const parts[] = {&s->start, &s->end, &s->axis, &s->step};
    s->step = (exint_size){.times = 1};
    for (size_t i = 0; slice && i < (exint_input(slice, 4) ? 4 : 3); i++) {
        exint_sizes list;
        if (!exint_list_sizes(graph, exint_input(slice, i + 1), &list) || list.count != 1) return false;
        *parts[i] = list.items[0];
    }
    return slice && !slice->inputs->quant && !s->axis.of && exint_size_is(s->step, 1);
}

/* Halves of another axis that are joined along the last would not fit x again. */
static bool is_along_last_axis(const exint_graph *graph, const exint_node *concat, int64_t sliced,
                               const exint_value *x) {
    int64_t joined = exint_int_attribute(concat, "axis", 0), rank = exint_known_rank(graph, x);
    if (rank < 0) return joined == -1 && (sliced == -1 || sliced == 3);
    return (joined == -1 || joined == rank - 1) && (sliced == -1 || sliced == rank - 1);
}

/* The Slice of the high half, if the input is the swapped halves of some x; else NULL. */
static const exint_node *match_swap(const exint_graph *graph, const exint_operand *use) {
    const exint_node *concat = exint_sole_writer_of(use, EXINT_OP_CONCAT);
    const exint_node *negation = concat && concat->input_count == 2 ? exint_writer(concat->inputs, EXINT_OP_NEG) : NULL;
    if (!negation) return NULL;
    const exint_node *high = exint_writer(negation->inputs, EXINT_OP_SLICE);
    const exint_node *low = exint_writer(&concat->inputs[1], EXINT_OP_SLICE);
    slicing h, l;
    if (!read_slicing(graph, high, &h) || !read_slicing(graph, low, &l)) return NULL;
    const exint_value *x = high->inputs->value;
    bool reaches_end =
        (!h.end.of && h.end.times >= INT32_MAX) || exint_sizes_equal(h.end, exint_axis_size(graph, x, -1));
    return low->inputs->value == x && reaches_end && exint_size_is(l.start, 0) && exint_sizes_equal(l.end, h.start) &&
                   exint_sizes_equal(l.axis, h.axis) && is_along_last_axis(graph, concat, h.axis.times, x)
               ? high
               : NULL;
}

exint_status exint_fuse_rotary(exint_pass *pass, exint_node *node) {
    if (node->op != EXINT_OP_ADD || exint_operand_type(node->outputs) != EXINT_FLOAT32) return EXINT_OK;
    for (size_t side = 0; side < 2; side++) {
        const exint_node *straight = exint_sole_writer_of(&node->inputs[side], EXINT_OP_MUL);
        const exint_node *crossed = exint_sole_writer_of(&node->inputs[1 - side], EXINT_OP_MUL);
        for (size_t swap = 0; straight && crossed && swap < 2; swap++) {
            const exint_node *high = match_swap(pass->graph, &crossed->inputs[swap]);
            if (!high) continue;
            size_t own = straight->inputs[1].value == high->inputs->value;
            if (straight->inputs[own].value != high->inputs->value || straight->inputs[own].quant) continue;
            const exint_operand *inputs[] = {high->inputs, &straight->inputs[1 - own], &crossed->inputs[1 - swap],
                                             &high->inputs[1]};
            return exint_node_become(pass, node, EXINT_OP_ROTATE_HALVES, inputs, 4);
        }
    }
    return EXINT_OK;
}
