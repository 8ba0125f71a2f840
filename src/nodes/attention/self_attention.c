/* com.microsoft's Attention and QAttention: one product gives the queries, keys and values of all heads. */
#include "nodes/kinds.h"
#include "steps/attention.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"

/* The inputs that the two operators have in different places. Any may be NULL. */
typedef struct {
    exint_view *mask, *past, *bias;
} extras;

static exint_status split_all(exint_call *call, const exint_view *all, exint_view *in) {
    const exint_attribute *given = exint_attribute_find(call->node, "qkv_hidden_sizes");
    int64_t heads = exint_int_attribute(call->node, "num_heads", 0), total = all->shape.dims[2], first = 0;
    for (int i = 0; i < 3; i++) {
        int64_t size = given && given->count == 3 ? given->ints[i] : total / 3;
        if (heads < 1 || size < 1 || size % heads != 0 || size > total - first || (i == 2 && first + size != total))
            return exint_fail(call->error, EXINT_INVALID,
                              "the weights' columns do not part into queries, keys and values for num_heads");
        EXINT_TRY(exint_split_heads(call, all, first, size, heads, &in[i]));
        first += size;
    }
    return EXINT_OK;
}

/* present = [keys, values], each after those of the past. They are then read from there. */
static exint_status join_past(exint_call *call, const exint_view *past, exint_view *in, exint_view *present) {
    const exint_shape *own = &in[EXINT_KEYS].shape;
    int64_t before = past ? past->shape.dims[3] : 0;
    exint_shape shape = {5, {2, own->dims[0], own->dims[1], before, own->dims[3]}};
    if (!exint_shape_equal(own, &in[EXINT_VALUES].shape) || (past && !exint_shape_equal(&past->shape, &shape)))
        return exint_fail(call->error, EXINT_INVALID, "keys, values and past must fit the shape %s",
                          exint_shape_text(&shape).text);
    shape.dims[3] += own->dims[2];
    present->form = exint_plain(EXINT_FLOAT32);
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), present));
    exint_share_output(call, present);
    exint_view place = exint_view_slice(present, 3, 0, before, 1);
    if (past) EXINT_TRY(exint_copy_into(call, past, &place));
    for (int i = EXINT_KEYS; i <= EXINT_VALUES; i++) {
        exint_view whole = exint_view_slice(present, 0, i - EXINT_KEYS, 1, 1);
        EXINT_TRY(exint_reshape(call, &whole,
                                &(exint_shape){4, {shape.dims[1], shape.dims[2], shape.dims[3], shape.dims[4]}}));
        place = exint_view_slice(&whole, 2, before, shape.dims[3] - before, 1);
        EXINT_TRY(exint_copy_into(call, &in[i], &place));
        in[i] = whole;
    }
    return EXINT_OK;
}

/* A list has each sequence's end, and then perhaps each one's start. */
static exint_status mask_by_bounds(exint_call *call, const exint_view *list, int64_t batch, int64_t keys,
                                   exint_view *kept) {
    exint_view positions, inside;
    EXINT_TRY(exint_counting_view(call, 0, keys, &positions));
    for (int64_t first = 0; first < list->shape.dims[0]; first += batch) {
        exint_view bounds = exint_view_slice(list, 0, first, batch, 1);
        EXINT_TRY(exint_reshape(call, &bounds, &(exint_shape){4, {batch, 1, 1, 1}}));
        EXINT_TRY(exint_convert(call, &bounds, positions.form));
        EXINT_TRY(exint_compute(call, first ? EXINT_FN_GREATER_OR_EQUAL : EXINT_FN_LESS, &positions, &bounds,
                                first ? &inside : kept));
        if (first) EXINT_TRY(exint_compute(call, EXINT_FN_AND, kept, &inside, kept));
    }
    return EXINT_OK;
}

static exint_status make_mask(exint_call *call, exint_view *given, int64_t batch, int64_t rows, int64_t keys,
                              exint_view *mask) {
    const exint_shape *shape = &given->shape;
    exint_view kept = *given, zero, filter;
    bool by_row = exint_shape_equal(shape, &(exint_shape){3, {batch, rows, keys}});
    if (shape->rank == 1 && batch && (shape->dims[0] == batch || shape->dims[0] == 2 * batch)) {
        EXINT_TRY(mask_by_bounds(call, given, batch, keys, &kept));
    } else if (by_row || exint_shape_equal(shape, &(exint_shape){2, {batch, keys}})) {
        EXINT_TRY(exint_reshape(call, &kept, &(exint_shape){4, {batch, 1, by_row ? rows : 1, keys}}));
        EXINT_TRY(exint_compute_with(call, EXINT_FN_GREATER, &kept, 0, &kept));
    } else {
        return exint_fail(call->error, EXINT_UNSUPPORTED,
                          "mask_index has shape %s; exint supports [batch], [2 batch], [batch, keys] and "
                          "[batch, queries, keys]",
                          exint_shape_text(shape).text);
    }
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, 0, &zero));
    EXINT_TRY(
        exint_scalar_view(call, EXINT_FLOAT32, exint_float_attribute(call->node, "mask_filter_value", -1e4F), &filter));
    return exint_choose(call, &kept, &zero, &filter, mask);
}

static exint_status attend(exint_call *call, const exint_view *all, extras given) {
    const exint_node *node = call->node;
    if (exint_int_attribute(node, "do_rotary", 0) || exint_int_attribute(node, "past_present_share_buffer", 0))
        return exint_fail(call->error, EXINT_UNSUPPORTED, "exint lacks do_rotary and past_present_share_buffer");
    exint_view in[EXINT_ATTENTION_OPERANDS] = {0}, present, *mask = &in[EXINT_MASK], *y = &in[EXINT_ATTENDED];
    EXINT_TRY(split_all(call, all, in));
    if (given.past) EXINT_TRY(exint_convert(call, given.past, all->form));
    if (given.past || call->out_count > 1)
        EXINT_TRY(join_past(call, given.past, in, call->out_count > 1 ? &call->out[1] : &present));
    int64_t batch = all->shape.dims[0], rows = all->shape.dims[1], keys = in[EXINT_KEYS].shape.dims[2];
    if (given.mask) EXINT_TRY(make_mask(call, given.mask, batch, rows, keys, mask));
    if (given.mask && given.bias)
        EXINT_TRY(exint_compute(call, EXINT_FN_ADD, mask, given.bias, mask));
    else if (given.bias)
        *mask = *given.bias;

    float factor = exint_float_attribute(node, "scale", 0);
    if (factor == 0) factor = 1 / sqrtf((float)in[EXINT_QUERIES].shape.dims[3]);
    exint_attention_options options = {
        .rules = {.query_factor = 1,
                  .key_factor = 1,
                  .scoring = {.factor = factor, .divisor = 1},
                  .causality = exint_int_attribute(node, "unidirectional", 0) ? EXINT_AT_END : EXINT_SEES_ALL}};
    exint_shape expected = in[EXINT_VALUES].shape;
    expected.dims[2] = rows;
    EXINT_TRY(exint_add_attention(call, in, &options));
    if (!exint_shape_equal(&y->shape, &expected))
        return exint_fail(call->error, EXINT_INVALID, "attention_bias does not fit the scores");
    *call->out = *y;
    return exint_join_heads(call, call->out);
}

static exint_status check_projection(exint_call *call) {
    const exint_view *bias = exint_given(call, 2);
    if (call->in[0].shape.rank == 3 && call->in[1].shape.rank == 2 &&
        (!bias || exint_shape_equal(&bias->shape, &(exint_shape){1, {call->in[1].shape.dims[1]}})))
        return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID,
                      "expected an input of 3 axes, weights of 2, and a bias for each of their columns");
}

static exint_status prepare_float(exint_call *call) {
    exint_view all;
    EXINT_TRY(check_projection(call));
    EXINT_TRY(exint_prepare_part(call, &exint_matmul_kind, call->in, call->in_count > 2 ? 3 : 2, &all));
    return attend(call, &all,
                  (extras){.mask = exint_given(call, 3), .past = exint_given(call, 4), .bias = exint_given(call, 5)});
}

static exint_status prepare_quantized(exint_call *call) {
    static const size_t places[] = {
        0, 1, 6, 7, [EXINT_INPUT_SCALE] = 3, [EXINT_WEIGHT_SCALES] = 4, [EXINT_FLOAT_BIAS] = 2};
    exint_view all, in[EXINT_FLOAT_BIAS + 1] = {0};
    EXINT_TRY(check_projection(call));
    for (size_t i = 0; i <= EXINT_FLOAT_BIAS; i++)
        if (exint_given(call, places[i])) in[i] = call->in[places[i]];
    size_t scales = exint_view_count(&in[EXINT_WEIGHT_SCALES]);
    if (scales != 1 && scales != exint_view_count(&in[EXINT_FLOAT_BIAS]))
        return exint_fail(call->error, EXINT_INVALID, "weight_scale must have one number, or one for each column");
    EXINT_TRY(exint_make_scalar(call, &in[EXINT_INPUT_SCALE], "input_scale"));
    EXINT_TRY(exint_convert(call, &in[EXINT_INPUT_SCALE], exint_plain(EXINT_FLOAT32)));
    EXINT_TRY(exint_need(call, &in[1]));
    EXINT_TRY(exint_prepare_part(call, &exint_matmul_integer_kind, in, EXINT_FLOAT_BIAS + 1, &all));
    return attend(call, &all, (extras){.mask = exint_given(call, 5), .past = exint_given(call, 8)});
}

const exint_node_kind exint_self_attention_kind = {.prepare = prepare_float};
const exint_node_kind exint_quantized_attention_kind = {.prepare = prepare_quantized, .takes_stored_forms = true};
