/* ONNX's own Attention. */
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/reduce.h"
#include "steps/scores.h"
#include "steps/standard_sight.h"

#include <inttypes.h>

static exint_status split_operands(exint_call *call, exint_view *views) {
    static const char *const names[] = {"Q", "K", "V"};
    for (int i = EXINT_QUERIES; i <= EXINT_VALUES; i++) {
        const exint_view *whole = &call->in[i];
        int64_t heads = exint_int_attribute(call->node, i == EXINT_QUERIES ? "q_num_heads" : "kv_num_heads", 0);
        views[i] = *whole;
        if (whole->shape.rank == 4 && call->in->shape.rank == 4) continue;
        if (whole->shape.rank != 3 || call->in->shape.rank != 3 || heads < 1 || whole->shape.dims[2] < heads ||
            whole->shape.dims[2] % heads != 0)
            return exint_fail(call->error, EXINT_INVALID,
                              "%s has shape %s; expected 4 axes in Q, K and V, or 3 that part into %" PRId64 " heads",
                              names[i], exint_shape_text(&whole->shape).text, heads);
        EXINT_TRY(exint_split_heads(call, whole, 0, whole->shape.dims[2], heads, &views[i]));
    }
    return EXINT_OK;
}

static exint_status read_lengths(exint_call *call, int64_t batch, exint_view *lengths) {
    *lengths = call->in[EXINT_STANDARD_LENGTHS];
    if (exint_view_count(lengths) != (size_t)batch)
        return exint_fail(call->error, EXINT_INVALID, "nonpad_kv_seqlen has shape %s; expected [%" PRId64 "]",
                          exint_shape_text(&lengths->shape).text, batch);
    EXINT_TRY(exint_convert(call, lengths, exint_plain(EXINT_INT64)));
    return exint_reshape(call, lengths, &(exint_shape){4, {batch, 1, 1, 1}});
}

/* The keys that each query sees by its place, as a tensor. */
static exint_status spell_out_sight(exint_call *call, const exint_view *views, exint_view *seen) {
    const exint_view *past = exint_given(call, EXINT_STANDARD_PAST_KEYS);
    int64_t rows = views[EXINT_QUERIES].shape.dims[2], before = past ? past->shape.dims[2] : 0;
    exint_view first;
    if (exint_given(call, EXINT_STANDARD_LENGTHS)) {
        EXINT_TRY(read_lengths(call, views[EXINT_QUERIES].shape.dims[0], &first));
        EXINT_TRY(exint_compute_with(call, EXINT_FN_SUB, &first, (double)rows, &first));
    } else {
        EXINT_TRY(exint_scalar_view(call, EXINT_INT64, (double)before, &first));
    }
    return exint_keys_around(call, &first, rows, before + views[EXINT_KEYS].shape.dims[2],
                             exint_keys_before(call->node), exint_keys_after(call->node), seen);
}

static exint_status hide_keys(exint_call *call, const exint_view *views, exint_view *scores) {
    exint_view seen, lengths;
    if (exint_given(call, EXINT_STANDARD_MASK))
        EXINT_TRY(exint_mask_scores(call, &call->in[EXINT_STANDARD_MASK], scores));
    if (exint_keys_before(call->node) >= 0 || exint_keys_after(call->node) >= 0) {
        EXINT_TRY(spell_out_sight(call, views, &seen));
        EXINT_TRY(exint_mask_scores(call, &seen, scores));
    }
    if (!exint_given(call, EXINT_STANDARD_LENGTHS)) return EXINT_OK;
    EXINT_TRY(read_lengths(call, scores->shape.dims[0], &lengths));
    EXINT_TRY(exint_counting_view(call, 0, scores->shape.dims[3], &seen));
    EXINT_TRY(exint_compute(call, EXINT_FN_LESS, &seen, &lengths, &seen));
    return exint_mask_scores(call, &seen, scores);
}

static exint_status give_scores(exint_call *call, const exint_view *views, const exint_scoring *scoring,
                                exint_view *scores) {
    enum { SCALED, CAPPED, MASKED, WEIGHTS };
    int64_t stage = exint_int_attribute(call->node, "qk_matmul_output_mode", SCALED);
    if (stage < SCALED || stage > WEIGHTS)
        return exint_fail(call->error, EXINT_INVALID, "qk_matmul_output_mode is %" PRId64 "; expected 0 to 3", stage);
    EXINT_TRY(exint_scaled_scores(call, &views[EXINT_QUERIES], &call->out[1], scoring->factor, scores));
    if (stage >= CAPPED && scoring->softcap != 0) {
        EXINT_TRY(exint_compute_with(call, EXINT_FN_DIV, scores, scoring->softcap, scores));
        EXINT_TRY(exint_compute(call, EXINT_FN_TANH, scores, NULL, scores));
        EXINT_TRY(exint_compute_with(call, EXINT_FN_MUL, scores, scoring->softcap, scores));
    }
    if (stage >= MASKED) EXINT_TRY(hide_keys(call, views, scores));
    if (stage < WEIGHTS) return EXINT_OK;
    exint_view is_number, zero;
    EXINT_TRY(exint_add_softmax(call, scores, (exint_softmax_axes){.first = -1}, scores));
    EXINT_TRY(exint_compute(call, EXINT_FN_EQUAL, scores, scores, &is_number));
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, 0, &zero));
    return exint_choose(call, &is_number, scores, &zero, scores);
}

static exint_status check_extras(exint_call *call) {
    const exint_view *keys = exint_given(call, EXINT_STANDARD_PAST_KEYS);
    if (!keys != !exint_given(call, EXINT_STANDARD_PAST_VALUES) ||
        (keys && (keys->shape.rank != 4 || exint_given(call, EXINT_STANDARD_LENGTHS))))
        return exint_fail(call->error, EXINT_INVALID,
                          "past_key and past_value have 4 axes, and come together and without nonpad_kv_seqlen");
    if (exint_keys_before(call->node) < -1 || exint_int_attribute(call->node, "right_window_size", -1) < -1)
        return exint_fail(call->error, EXINT_INVALID, "a window's size is below -1");
    return EXINT_OK;
}

/* A mask and a window that the rules cannot express take a slot each. */
static exint_status place_masks(exint_call *call, exint_view *views, exint_attention_rules *rules) {
    exint_view *mask = exint_given(call, EXINT_STANDARD_MASK), seen;
    bool is_condition = mask && mask->form.type == EXINT_BOOL;
    if (mask && !is_condition) EXINT_TRY(exint_convert(call, mask, exint_plain(EXINT_FLOAT32)));
    if (mask) views[is_condition ? EXINT_CONDITION : EXINT_MASK] = *mask;
    if (exint_read_standard_sight(call->node, rules)) return EXINT_OK;
    EXINT_TRY(spell_out_sight(call, views, is_condition ? &seen : &views[EXINT_CONDITION]));
    return is_condition ? exint_mask_of(call, &seen, -INFINITY, &views[EXINT_MASK]) : EXINT_OK;
}

static exint_status prepare_standard(exint_call *call) {
    const exint_node *node = call->node;
    exint_view views[EXINT_ATTENTION_OPERANDS] = {0};
    if (call->in->form.type != EXINT_FLOAT32) return exint_fail_type(call, call->in->form.type);
    EXINT_TRY(check_extras(call));
    EXINT_TRY(split_operands(call, views));
    for (size_t i = EXINT_STANDARD_PAST_KEYS; i < call->in_count; i++)
        views[i - EXINT_STANDARD_PAST_KEYS + EXINT_PAST_KEYS] = call->in[i];
    const exint_view operands[] = {views[EXINT_QUERIES], views[EXINT_KEYS]};
    exint_scoring scoring = {.factor = exint_float_attribute(node, "scale", 1 / sqrtf((float)views->shape.dims[3])),
                             .divisor = 1,
                             .softcap = fmaxf(exint_float_attribute(node, "softcap", 0), 0),
                             .fill = -INFINITY,
                             .zeroes_nan = true};
    exint_attention_options options = {.rules = {.query_factor = 1, .key_factor = 1, .scoring = scoring},
                                       .is_grouped = true,
                                       .pads_mask = true,
                                       .wants_present = call->out_count > 1};
    EXINT_TRY(place_masks(call, views, &options.rules));
    EXINT_TRY(exint_add_attention(call, views, &options));
    for (size_t i = 0; i < call->out_count && i < 3; i++) call->out[i] = views[EXINT_ATTENDED + i];
    if (call->out->shape.rank != 4)
        return exint_fail(call->error, EXINT_INVALID, "attn_mask has more axes than the scores");
    if (call->out_count > 3) EXINT_TRY(give_scores(call, operands, &scoring, &call->out[3]));
    return call->in->shape.rank == 3 ? exint_join_heads(call, call->out) : EXINT_OK;
}

const exint_node_kind exint_standard_attention_kind = {.prepare = prepare_standard};
