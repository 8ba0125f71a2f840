#include "steps/microsoft_attention.h"

#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/scores.h"

/* A list has each sequence's end, and then perhaps each one's start. */
static exint_status keep_between_bounds(exint_call *call, const exint_view *list, bool has_starts, int64_t batch,
                                        int64_t keys, exint_view *kept) {
    exint_view positions, inside;
    EXINT_TRY(exint_counting_view(call, 0, keys, &positions));
    for (int part = 0; part <= has_starts; part++) {
        exint_view bounds = exint_view_slice(list, 0, part * batch, batch, 1);
        EXINT_TRY(exint_reshape(call, &bounds, &(exint_shape){4, {batch, 1, 1, 1}}));
        EXINT_TRY(exint_convert(call, &bounds, positions.form));
        EXINT_TRY(exint_compute(call, part ? EXINT_FN_GREATER_OR_EQUAL : EXINT_FN_LESS, &positions, &bounds,
                                part ? &inside : kept));
        if (part) EXINT_TRY(exint_compute(call, EXINT_FN_AND, kept, &inside, kept));
    }
    return EXINT_OK;
}

/* In a shared buffer only the first keys count, so there a mask may be shorter. */
static exint_status make_mask(exint_call *call, const exint_view *given, const exint_shape *scores, bool may_be_short,
                              exint_view *mask) {
    const exint_shape *shape = &given->shape;
    int64_t batch = scores->dims[0], rows = scores->dims[2], keys = scores->dims[3];
    int64_t last = shape->rank ? shape->dims[shape->rank - 1] : 0, columns = may_be_short && last < keys ? last : keys;
    exint_view kept = *given;
    bool by_row = exint_shape_equal(shape, &(exint_shape){3, {batch, rows, columns}});
    if (shape->rank == 1 && batch && (last == batch || last == 2 * batch || last == 3 * batch + 2)) {
        EXINT_TRY(keep_between_bounds(call, given, last == 2 * batch, batch, keys, &kept));
    } else if (by_row || exint_shape_equal(shape, &(exint_shape){2, {batch, columns}})) {
        EXINT_TRY(exint_reshape(call, &kept, &(exint_shape){4, {batch, 1, by_row ? rows : 1, columns}}));
        EXINT_TRY(exint_compute_with(call, EXINT_FN_GREATER, &kept, 0, &kept));
    } else {
        return exint_fail(call->error, EXINT_UNSUPPORTED,
                          "%s has shape %s; exint supports [batch], [2 batch], [3 batch + 2], [batch, keys] and "
                          "[batch, queries, keys]",
                          call->node->op == EXINT_OP_MULTI_HEAD_ATTENTION ? "key_padding_mask" : "mask_index",
                          exint_shape_text(shape).text);
    }
    return exint_mask_of(call, &kept, exint_float_attribute(call->node, "mask_filter_value", -1e4F), mask);
}

static exint_status share_buffer(exint_call *call, exint_view *views, exint_view *past_length,
                                 exint_attention_options *options) {
    const exint_view *past = &views[EXINT_PAST_KEYS];
    exint_view *lengths = &views[EXINT_LENGTHS];
    if (!past->buffer || past->shape.dims[2] < 1)
        return exint_fail(call->error, EXINT_INVALID, "a shared buffer needs a past with room for all the keys");
    EXINT_TRY(exint_make_scalar(call, past_length, "past_sequence_length"));
    EXINT_TRY(exint_convert(call, past_length, exint_plain(EXINT_INT64)));
    EXINT_TRY(exint_compute_with(call, EXINT_FN_ADD, past_length, (double)views[EXINT_KEYS].shape.dims[2], lengths));
    *lengths = exint_view_broadcast(lengths, &(exint_shape){1, {past->shape.dims[0]}});
    options->least_present_rows = past->shape.dims[2];
    options->pads_mask = options->wants_present = true;
    return EXINT_OK;
}

static void cut_to_shorter(exint_view *a, exint_view *b) {
    exint_view *longer = a->shape.dims[3] > b->shape.dims[3] ? a : b;
    *longer = exint_view_slice(longer, 3, 0, (longer == a ? b : a)->shape.dims[3], 1);
}

exint_status exint_ready_microsoft_attention(exint_call *call, exint_view views[EXINT_ATTENTION_OPERANDS],
                                             exint_microsoft_extras extras, exint_attention_options *options) {
    float factor = exint_float_attribute(call->node, "scale", 0);
    if (factor == 0) factor = 1 / sqrtf((float)views[EXINT_QUERIES].shape.dims[3]);
    bool is_causal = exint_int_attribute(call->node, "unidirectional", 0);
    *options = (exint_attention_options){.rules = {.query_factor = 1,
                                                   .key_factor = 1,
                                                   .scoring = {.factor = factor, .divisor = 1},
                                                   .causality = is_causal ? EXINT_AFTER_PAST : EXINT_SEES_ALL},
                                         .wants_present = call->out_count > 1};
    if (extras.past_length) EXINT_TRY(share_buffer(call, views, extras.past_length, options));

    exint_shape scores = views[EXINT_QUERIES].shape;
    scores.dims[3] = views[EXINT_PAST_KEYS].shape.dims[2] + (extras.past_length ? 0 : views[EXINT_KEYS].shape.dims[2]);
    exint_view *mask = &views[EXINT_MASK];
    if (extras.padding) EXINT_TRY(make_mask(call, extras.padding, &scores, extras.past_length, mask));
    if (!extras.bias) return EXINT_OK;
    if (!extras.padding) {
        *mask = *extras.bias;
        return EXINT_OK;
    }
    if (extras.past_length && extras.bias->shape.rank == 4) cut_to_shorter(mask, extras.bias);
    return exint_compute(call, EXINT_FN_ADD, mask, extras.bias, mask);
}

exint_status exint_add_microsoft_attention(exint_call *call, exint_view views[EXINT_ATTENTION_OPERANDS],
                                           const exint_attention_options *options) {
    exint_shape expected = views[EXINT_QUERIES].shape;
    expected.dims[3] = views[EXINT_VALUES].shape.dims[3];
    EXINT_TRY(exint_add_attention(call, views, options));
    if (!exint_shape_equal(&views[EXINT_ATTENDED].shape, &expected))
        return exint_fail(call->error, EXINT_INVALID, "attention_bias or the keys do not fit the queries");
    *call->out = views[EXINT_ATTENDED];
    return exint_join_heads(call, call->out);
}
