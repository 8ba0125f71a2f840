#include "passes/clamp.h"

#include "passes/channels.h"

static double bound_at(const exint_operand *bound, size_t channel) {
    const exint_constant *constant = bound->value->constant;
    double number = exint_number_at(constant->type, constant->data,
                                    exint_shape_count(&constant->shape) == 1 ? 0 : (ptrdiff_t)channel);
    return bound->quant ? (float)(number - bound->quant->zeros[0]) * bound->quant->scales[0] : number;
}

static bool is_usable(const exint_operand *bound, size_t count) {
    if (!bound->value->constant || exint_shape_count(&bound->value->constant->shape) != count) return false;
    if (bound->quant && !exint_per_tensor(bound->quant)) return false;
    for (size_t i = 0; i < count; i++)
        if (isnan(bound_at(bound, i))) return false;
    return true;
}

static bool match_min_or_max(const exint_node *node, exint_clamp_node *clamp) {
    if (node->input_count != 2) return false;
    size_t side = node->inputs[0].value->constant != NULL;
    const exint_operand *bound = &node->inputs[1 - side];
    clamp->input = &node->inputs[side];
    clamp->bounds[node->op == EXINT_OP_MIN] = bound;
    if (!bound->value->constant) return false;
    const exint_shape *shape = &bound->value->constant->shape;
    if (shape->rank == 0) return is_usable(bound, 1);
    /* Any other shape might broadcast the input, unless that is known to have such axes. */
    const exint_node *conv = exint_sole_producer(clamp->input->value);
    clamp->channels = conv && conv->op == EXINT_OP_CONV ? exint_matching_channels(conv, shape) : 0;
    return clamp->channels && is_usable(bound, clamp->channels);
}

bool exint_match_clamp(const exint_node *node, exint_clamp_node *clamp) {
    *clamp = (exint_clamp_node){.input = node->inputs, .is_relu = node->op == EXINT_OP_RELU};
    if (node->op == EXINT_OP_MIN || node->op == EXINT_OP_MAX) return match_min_or_max(node, clamp);
    if (node->op != EXINT_OP_CLIP) return clamp->is_relu || node->op == EXINT_OP_CONVERT;
    for (size_t side = 0; side < 2; side++) {
        clamp->bounds[side] = exint_input(node, 1 + side);
        if (clamp->bounds[side] && !is_usable(clamp->bounds[side], 1)) return false;
    }
    return true;
}

static int32_t within(int32_t code, exint_codes range) {
    code = code < range.low ? range.low : code;
    return code > range.high ? range.high : code;
}

static exint_codes range_at(const exint_quant *quant, size_t channel) {
    int32_t zero = quant->zeros[quant->count > 1 && channel < quant->count ? channel : 0];
    if (!quant->bound_count) return (exint_codes){.zero = zero, .low = quant->low, .high = quant->high};
    return (exint_codes){.zero = zero, .low = quant->lows[channel], .high = quant->highs[channel]};
}

exint_codes exint_clamp_codes(const exint_clamp_node *clamp, const exint_operand *output, size_t channel) {
    const exint_quant *quant = output->quant;
    exint_codes range = quant ? range_at(quant, channel) : exint_type_codes(output->value->type);
    int32_t codes[] = {clamp->is_relu ? within(range.zero, range) : range.low, range.high};
    float scale = quant ? quant->scales[quant->count > 1 ? channel : 0] : 1;
    for (int side = 0; side < 2; side++)
        if (clamp->bounds[side])
            codes[side] = exint_quantize((float)bound_at(clamp->bounds[side], channel), scale, range);
    /* If the bounds cross, the high one wins, as in Clip. */
    return (exint_codes){.zero = range.zero, .low = codes[0] < codes[1] ? codes[0] : codes[1], .high = codes[1]};
}

exint_status exint_quant_clamped(exint_pass *pass, const exint_quant *quant, const exint_clamp_node *clamp,
                                 const exint_operand *output, const exint_quant **result) {
    size_t channels = clamp->channels ? clamp->channels : quant->bound_count;
    if (!channels && output->quant) channels = output->quant->bound_count;
    size_t count = channels ? channels : 1;
    exint_quant *made;
    int32_t *lows;
    EXINT_TRY(exint_arena_take(&pass->graph->arena, 1, sizeof *made, (void *)&made, pass->error));
    EXINT_TRY(exint_arena_take(&pass->graph->arena, 2 * count, sizeof *lows, (void *)&lows, pass->error));
    int32_t *highs = lows + count;
    bool all_alike = true;
    for (size_t c = 0; c < count; c++) {
        /* Not an intersection: the two ranges may be disjoint. */
        exint_codes first = range_at(quant, c), then = exint_clamp_codes(clamp, output, c);
        lows[c] = within(first.low, then);
        highs[c] = within(first.high, then);
        all_alike &= lows[c] == lows[0] && highs[c] == highs[0];
    }
    *made = *quant;
    made->bound_count = all_alike ? 0 : count;
    made->lows = lows;
    made->highs = highs;
    if (all_alike) made->low = lows[0], made->high = highs[0];
    *result = made;
    return EXINT_OK;
}
