/* com.microsoft's MultiHeadAttention. */
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/copy.h"
#include "steps/microsoft_attention.h"
#include "steps/scores.h"

#include <float.h>
#include <inttypes.h>

enum { QUERY, KEY, VALUE, BIAS, PADDING, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAMS };

static exint_status fail_operand(exint_call *call, const exint_view *operand, int64_t heads) {
    static const char *const names[] = {"query", "key", "value"};
    return exint_fail(call->error, EXINT_INVALID, "%s has shape %s, which is no form of it for %" PRId64 " heads",
                      names[operand - call->in], exint_shape_text(&operand->shape).text, heads);
}

/* Makes `count` operands of [batch, tokens, heads, count, size] or of [batch, tokens, count * heads * size]. Keys and
 * values may have their heads apart already. */
static exint_status unpack(exint_call *call, const exint_view *packed, int64_t heads, int64_t count,
                           exint_view *parts) {
    const int64_t *dims = packed->shape.dims;
    for (int64_t i = 0; i < count; i++) {
        if (packed->shape.rank == 5 && dims[2] == heads && dims[3] == count && count > 1) {
            parts[i] = exint_view_slice(packed, 3, i, 1, 1);
            EXINT_TRY(exint_reshape(call, &parts[i], &(exint_shape){4, {dims[0], dims[1], heads, dims[4]}}));
            parts[i] = exint_view_permute(&parts[i], (exint_order){{0, 2, 1, 3}});
        } else if (packed->shape.rank == 3 && heads <= dims[2] && dims[2] % (count * heads) == 0) {
            EXINT_TRY(exint_split_heads(call, packed, i * (dims[2] / count), dims[2] / count, heads, &parts[i]));
        } else if (packed->shape.rank == 4 && dims[1] == heads && count == 1 && packed != call->in) {
            parts[i] = *packed;
        } else {
            return fail_operand(call, packed, heads);
        }
    }
    return EXINT_OK;
}

static exint_status read_operands(exint_call *call, exint_view *views) {
    int64_t heads = exint_int_attribute(call->node, "num_heads", 0);
    size_t last = exint_given(call, VALUE) ? VALUE : exint_given(call, KEY) ? KEY : QUERY;
    if (heads < 1 || (last == VALUE && !exint_given(call, KEY)))
        return exint_fail(call->error, EXINT_INVALID, "it needs a positive num_heads, and a key if it has a value");
    for (size_t i = QUERY; i <= last; i++)
        EXINT_TRY(unpack(call, &call->in[i], heads, i == last ? (int64_t)(VALUE + 1 - i) : 1, &views[i]));
    return EXINT_OK;
}

/* Keys and values that come with their heads apart have their bias already. */
static exint_status add_bias(exint_call *call, const exint_view *bias, exint_view *views) {
    int64_t heads = views->shape.dims[1], total = 0, first = 0;
    for (int i = QUERY; i <= VALUE; i++) total += heads * views[i].shape.dims[3];
    if (!exint_shape_equal(&bias->shape, &(exint_shape){1, {total}}))
        return exint_fail(call->error, EXINT_INVALID, "bias has shape %s; expected [%" PRId64 "]",
                          exint_shape_text(&bias->shape).text, total);
    for (int i = QUERY; i <= VALUE; i++) {
        int64_t size = views[i].shape.dims[3];
        exint_view part = exint_view_slice(bias, 0, first, heads * size, 1);
        first += heads * size;
        if (exint_given(call, (size_t)i) && call->in[i].shape.rank == 4) continue;
        EXINT_TRY(exint_reshape(call, &part, &(exint_shape){3, {heads, 1, size}}));
        EXINT_TRY(exint_compute(call, EXINT_FN_ADD, &views[i], &part, &views[i]));
    }
    return EXINT_OK;
}

/* As they go into the Softmax. */
static exint_status give_scores(exint_call *call, const exint_view *given, const exint_attention_rules *rules,
                                exint_view *scores) {
    exint_view first, seen, lowest;
    EXINT_TRY(exint_scaled_scores(call, &given[EXINT_QUERIES], &call->out[1], rules->scoring.factor, scores));
    if (given[EXINT_MASK].buffer) EXINT_TRY(exint_compute(call, EXINT_FN_ADD, scores, &given[EXINT_MASK], scores));
    if (!rules->causality) return EXINT_OK;
    EXINT_TRY(exint_scalar_view(call, EXINT_INT64, (double)given[EXINT_PAST_KEYS].shape.dims[2], &first));
    EXINT_TRY(exint_keys_around(call, &first, scores->shape.dims[2], scores->shape.dims[3], -1, 0, &seen));
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, -FLT_MAX, &lowest));
    return exint_choose(call, &seen, scores, &lowest, scores);
}

static exint_status read_past(exint_call *call, exint_view *views) {
    const exint_view *keys = exint_given(call, PAST_KEY), *values = exint_given(call, PAST_VALUE);
    if (exint_given(call, BEAMS) || (exint_given(call, PAST_LENGTH) && call->out_count > 3))
        return exint_fail(call->error, EXINT_UNSUPPORTED,
                          "exint supports neither cache_indirection, nor the output qk with a shared buffer");
    if (!keys != !values || (keys && keys->shape.rank != 4))
        return exint_fail(call->error, EXINT_INVALID, "past_key and past_value come together, and have 4 axes");
    if (keys) views[EXINT_PAST_KEYS] = *keys, views[EXINT_PAST_VALUES] = *values;
    return EXINT_OK;
}

static exint_status prepare_multi_head(exint_call *call) {
    exint_view views[EXINT_ATTENTION_OPERANDS] = {0}, given[EXINT_PAST_KEYS + 1];
    if (call->in->form.type != EXINT_FLOAT32) return exint_fail_type(call, call->in->form.type);
    EXINT_TRY(read_operands(call, views));
    EXINT_TRY(read_past(call, views));
    if (exint_given(call, BIAS)) EXINT_TRY(add_bias(call, &call->in[BIAS], views));
    exint_microsoft_extras extras = {.padding = exint_given(call, PADDING),
                                     .bias = exint_given(call, SCORE_BIAS),
                                     .past_length = exint_given(call, PAST_LENGTH)};
    exint_attention_options options;
    EXINT_TRY(exint_ready_microsoft_attention(call, views, extras, &options));
    for (int i = 0; i <= EXINT_PAST_KEYS; i++) given[i] = views[i];
    EXINT_TRY(exint_add_microsoft_attention(call, views, &options));
    for (size_t i = 1; i < call->out_count && i < 3; i++) call->out[i] = views[EXINT_ATTENDED + i];
    return call->out_count > 3 ? give_scores(call, given, &options.rules, &call->out[3]) : EXINT_OK;
}

const exint_node_kind exint_multi_head_attention_kind = {.prepare = prepare_multi_head};
