#include "gpu/attention.h"

#include <assert.h>

/* The kernel has neither a cache nor what goes with one. */
bool exint_gpu_can_attend(const exint_attention *attention) {
    const exint_attention *a = attention;
    const unsigned plain = ((1U << EXINT_PAST_KEYS) - 1) | 1U << EXINT_ATTENDED;
    bool has_masks = exint_attention_has(a, EXINT_MASK) || exint_attention_has(a, EXINT_CONDITION);
    if (a->given & ~plain || !a->new_keys || (has_masks && a->mask_columns < a->new_keys)) return false;
    if (a->rules.window || a->rules.has_zero_sink || a->rules.scoring.softcap != 0) return false;
    if (a->rules.causality == EXINT_AT_END && a->rows > a->new_keys) return false;
    return a->depth + a->new_keys <= EXINT_CUDA_MOST_DEPTH_AND_KEYS;
}

/* How many keys the first query sees. */
static size_t first_reach(const exint_attention *a) {
    if (a->rules.causality == EXINT_SEES_ALL) return a->new_keys;
    return a->rules.causality == EXINT_AT_END ? a->new_keys - a->rows + 1 : 1;
}

exint_status exint_gpu_attend(const exint_attention *attention, void *const data[EXINT_ATTENTION_OPERANDS],
                              void *stream, exint_error *error) {
    const exint_attention *a = attention;
    assert(exint_gpu_can_attend(a));
    const exint_scoring *scoring = &a->rules.scoring;
    size_t group = a->heads / a->key_heads;
    exint_cuda_attention launch = {.batch_rank = 3,
                                   .batch = {a->batch, a->key_heads, group},
                                   .rows = a->rows,
                                   .depth = a->depth,
                                   .keys = a->new_keys,
                                   .width = a->width,
                                   .first_reach = first_reach(a),
                                   .query_factor = a->rules.query_factor,
                                   .key_factor = a->rules.key_factor,
                                   .factor = scoring->factor,
                                   .divisor = scoring->divisor,
                                   .fill = scoring->fill,
                                   .hiding = EXINT_HIDING,
                                   .fills_where = scoring->fills_where,
                                   .zeroes_nan = scoring->zeroes_nan};
    exint_cuda_stack *stacks[EXINT_ATTENTION_OPERANDS] = {[EXINT_QUERIES] = &launch.q,
                                                          [EXINT_KEYS] = &launch.k,
                                                          [EXINT_VALUES] = &launch.v,
                                                          [EXINT_MASK] = &launch.mask,
                                                          [EXINT_CONDITION] = &launch.condition,
                                                          [EXINT_ATTENDED] = &launch.y};
    for (size_t i = 0; i < EXINT_ATTENTION_OPERANDS; i++) {
        const exint_attention_strides s = a->strides[i];
        if (i == EXINT_KEYS)
            *stacks[i] = (exint_cuda_stack){data[i], {s.batch, s.head, 0, 1, s.row}};
        else if (i == EXINT_VALUES)
            *stacks[i] = (exint_cuda_stack){data[i], {s.batch, s.head, 0, s.row, 1}};
        else if (stacks[i])
            *stacks[i] = (exint_cuda_stack){data[i], {s.batch, s.head * (ptrdiff_t)group, s.head, s.row, 1}};
    }
    return exint_gpu_call(attend, error, &launch, stream);
}
