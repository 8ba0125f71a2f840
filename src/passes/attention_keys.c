/* These nodes need not be the only readers of what they read, as exporters ask each for its shape. */
#include "passes/attention_keys.h"

#include "ops/attention.h"
#include "passes/match.h"
#include "passes/sizes.h"

const exint_operand *exint_unscaled(const exint_operand *use, float *factor) {
    const exint_node *product = exint_writer(use, EXINT_OP_MUL);
    for (size_t side = 0; product && side < 2; side++)
        if (exint_is_number(&product->inputs[1 - side], factor)) return &product->inputs[side];
    return use;
}

/* The rank of a Transpose that swaps the last two axes only; else 0. */
static size_t rank_of_swap(const exint_node *transpose) {
    const exint_attribute *perm = transpose ? exint_attribute_find(transpose, "perm") : NULL;
    size_t rank = perm && perm->count >= 2 ? perm->count : 0;
    for (size_t i = 0; i < rank; i++)
        if (perm->ints[i] != (int64_t)(i + 2 < rank ? i : 2 * rank - 3 - i)) return 0;
    return rank;
}

/* x, if the input is Reshape(swap(Reshape(x, [all, rows, columns])), [batch, heads, columns, rows]) for an x of that
 * shape; else NULL. As the number of elements stays, one size need not be proved. */
static const exint_operand *swapped_as_a_stack(const exint_graph *graph, const exint_operand *use) {
    const exint_node *parting = exint_writer(use, EXINT_OP_RESHAPE);
    const exint_node *swap = parting ? exint_writer(parting->inputs, EXINT_OP_TRANSPOSE) : NULL;
    const exint_node *stacking = rank_of_swap(swap) == 3 ? exint_writer(swap->inputs, EXINT_OP_RESHAPE) : NULL;
    exint_sizes stack, result;
    if (!stacking || !exint_list_sizes(graph, &stacking->inputs[1], &stack) || stack.count != 3 ||
        !exint_list_sizes(graph, &parting->inputs[1], &result) || result.count != 4 ||
        exint_known_rank(graph, stacking->inputs->value) != 4)
        return NULL;
    int unproved = 0;
    for (int axis = 0; axis < 4; axis++) {
        exint_size size = result.items[axis < 2 ? axis : 5 - axis];
        if (axis >= 2 && (size.times <= 0 || !exint_sizes_equal(size, stack.items[axis - 1]))) return NULL;
        unproved += !exint_sizes_equal(size, exint_axis_size(graph, stacking->inputs->value, axis));
    }
    return unproved <= 1 ? stacking->inputs : NULL;
}

static const exint_operand *unswapped(const exint_graph *graph, const exint_operand *use) {
    const exint_node *swap = exint_writer(use, EXINT_OP_TRANSPOSE);
    return rank_of_swap(swap) ? swap->inputs : swapped_as_a_stack(graph, use);
}

/* Whether a Reshape to `result` only joins the heads of x with their repeats, after an Expand or Tile by `wide`. */
static bool joins_repeats(const exint_graph *graph, const exint_value *x, bool is_tile, const exint_sizes *wide,
                          const exint_sizes *result) {
    bool has_open_size = false;
    for (int axis = 0; axis < 4; axis++) has_open_size |= exint_size_is(result->items[axis], -1);
    for (int axis = 0; axis < 4; axis++) {
        exint_size given = wide->items[axis + (axis >= 2)], got = result->items[axis], expected;
        exint_size repeats = axis == 1 ? wide->items[EXINT_REPEATS] : (exint_size){.times = 1};
        bool keeps = exint_size_is(given, 1);
        if (is_tile && !keeps) return false;
        if (exint_size_is(got, -1)) continue;
        if (keeps && exint_multiply_sizes(exint_axis_size(graph, x, axis), repeats, &expected) &&
            exint_sizes_equal(got, expected))
            continue;
        /* An axis longer than the list says would leave too many elements, unless an open size took them. */
        if ((keeps && has_open_size) || !exint_multiply_sizes(given, repeats, &expected) ||
            !exint_sizes_equal(got, expected))
            return false;
    }
    return true;
}

/* x, if the input is x with each head repeated a fixed number of times in a row; else NULL. */
static const exint_operand *unrepeated(const exint_graph *graph, const exint_operand *use, exint_widening sizes) {
    const exint_node *reshape = exint_writer(use, EXINT_OP_RESHAPE);
    if (!reshape) return NULL;
    const exint_node *tile = exint_writer(reshape->inputs, EXINT_OP_TILE);
    const exint_node *widening = tile ? tile : exint_writer(reshape->inputs, EXINT_OP_EXPAND);
    const exint_node *unsqueeze = widening ? exint_writer(widening->inputs, EXINT_OP_UNSQUEEZE) : NULL;
    exint_sizes axes, wide, result;
    if (!unsqueeze || !exint_list_sizes(graph, &unsqueeze->inputs[1], &axes) || axes.count != 1 ||
        !(exint_size_is(axes.items[0], 2) || exint_size_is(axes.items[0], -3)) ||
        !exint_list_sizes(graph, &widening->inputs[1], &wide) || wide.count != EXINT_WIDENED_AXES ||
        wide.items[EXINT_REPEATS].of || !exint_list_sizes(graph, &reshape->inputs[1], &result) || result.count != 4)
        return NULL;
    int rank = exint_known_rank(graph, unsqueeze->inputs->value);
    for (int axis = 0; axis < wide.count; axis++) sizes[axis] = wide.items[axis].of ? 1 : wide.items[axis].times;
    return (rank == 4 || rank < 0) && joins_repeats(graph, unsqueeze->inputs->value, tile, &wide, &result)
               ? unsqueeze->inputs
               : NULL;
}

/* The Concat of a past and new rows that wrote the input, not too long before `reader`; else NULL. */
static exint_node *join_of(const exint_graph *graph, const exint_operand *use, bool has_four_axes,
                           const exint_node *reader) {
    enum { FARTHEST = 4096 }; /* keeps the pass linear */
    exint_node *concat = exint_writer(use, EXINT_OP_CONCAT);
    if (!concat || concat->input_count != 2) return NULL;
    int64_t axis = exint_int_attribute(concat, "axis", 0);
    if (axis != -2 && axis != (has_four_axes ? 4 : exint_known_rank(graph, use->value)) - 2) return NULL;
    for (int i = 0; axis != -3 && reader && i < FARTHEST; i++, reader = reader->previous)
        if (reader == concat) return concat;
    return NULL;
}

/* An exporter's cache begins as a Concat of nothing and the past. */
static const exint_operand *unjoined(const exint_operand *use) {
    const exint_node *concat = exint_writer(use, EXINT_OP_CONCAT);
    return concat && concat->input_count == 1 ? concat->inputs : use;
}

exint_key_sources exint_find_key_sources(const exint_graph *graph, const exint_node *node, const exint_operand *keys,
                                         const exint_operand *values, bool keys_are_rows) {
    exint_key_sources s = {.key_factor = 1, .keys_are_rows = keys_are_rows};
    const exint_operand *bare = exint_unscaled(keys, &s.key_factor),
                        *rows = keys_are_rows ? NULL : unswapped(graph, bare);
    if (rows) {
        s.keys_are_rows = true;
        bare = bare == keys ? exint_unscaled(rows, &s.key_factor) : rows;
    }
    s.fresh[0] = bare;
    s.fresh[1] = values;
    if (!s.keys_are_rows) return s;

    const exint_operand *few[] = {unrepeated(graph, s.fresh[0], s.widenings[0]),
                                  unrepeated(graph, s.fresh[1], s.widenings[1])};
    s.is_grouped = few[0] && few[1] && s.widenings[0][EXINT_REPEATS] == s.widenings[1][EXINT_REPEATS];
    if (s.is_grouped) s.fresh[0] = few[0], s.fresh[1] = few[1];

    exint_node *joins[] = {join_of(graph, s.fresh[0], s.is_grouped, node),
                           join_of(graph, s.fresh[1], s.is_grouped, node)};
    for (size_t part = 0; joins[0] && joins[1] && joins[0] != joins[1] && part < 2; part++) {
        s.joins[part] = joins[part];
        s.past[part] = unjoined(&joins[part]->inputs[0]);
        s.fresh[part] = &joins[part]->inputs[1];
    }
    return s;
}

/* Readers that come before the node keep the Concat. Mostly they want its shape, and then it moves no data. */
static exint_status take_over_join(exint_pass *pass, exint_node *node, size_t output, exint_node *join) {
    exint_value *present = join->outputs->value, *early;
    EXINT_TRY(exint_value_create(pass->graph, present->name, present->type, &early, pass->error));
    if (!present->source) { /* nothing reads it, and the Concat is gone */
        exint_output_set(node, output, early, NULL);
        return EXINT_OK;
    }
    exint_output_set(join, 0, early, NULL);
    exint_output_set(node, output, present, NULL);
    for (const exint_node *reader = join->next; reader != node->next; reader = reader->next)
        for (exint_operand *use = reader->inputs; use < reader->inputs + reader->input_count; use++)
            if (use->value == present) exint_operand_set(use, early, use->quant);
    if (!early->use_count) exint_node_remove(pass->graph, join, node);
    return EXINT_OK;
}

exint_status exint_take_over_sources(exint_pass *pass, exint_node *node, const exint_key_sources *sources) {
    static const char *const names[] = {"widens_keys", "widens_values"};
    for (size_t part = 0; sources->is_grouped && part < 2; part++) {
        exint_attribute sizes = {
            .name = names[part], .kind = 'I', .count = EXINT_WIDENED_AXES, .ints = sources->widenings[part]};
        EXINT_TRY(exint_attribute_set(&pass->graph->arena, node, sizes, pass->error));
    }
    exint_node *const *joins = sources->joins;
    if (!joins[0] || (!joins[0]->outputs->value->source && !joins[1]->outputs->value->source)) return EXINT_OK;
    const exint_operand result = *node->outputs;
    node->output_count = EXINT_ATTENTION_OPERANDS - EXINT_ATTENDED;
    EXINT_TRY(
        exint_arena_take(&pass->graph->arena, node->output_count, sizeof result, (void *)&node->outputs, pass->error));
    for (size_t i = 0; i < node->output_count; i++) node->outputs[i].node = node;
    exint_output_set(node, 0, result.value, result.quant);
    EXINT_TRY(take_over_join(pass, node, 1, joins[0]));
    return take_over_join(pass, node, 2, joins[1]);
}
