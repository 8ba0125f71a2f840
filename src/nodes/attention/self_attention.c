/* com.microsoft's Attention and QAttention: one product gives the queries, keys and values of all heads. */
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/microsoft_attention.h"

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

/* The keys or the values of [2, batch, heads, tokens, size]. */
static exint_view half_of(const exint_view *both, int part) {
    exint_view half = exint_view_slice(both, 0, part, 1, 1);
    half.shape.rank = 4;
    for (int axis = 0; axis < 4; axis++)
        half.shape.dims[axis] = half.shape.dims[axis + 1], half.strides[axis] = half.strides[axis + 1];
    return half;
}

/* Parts the past, and the present if there is one, into the halves that the step reads and writes. */
static exint_status ready_cache(exint_call *call, exint_view *past, bool is_shared, exint_view *views) {
    const exint_shape *own = &views[EXINT_KEYS].shape;
    exint_shape shape = {5, {2, own->dims[0], own->dims[1], past ? past->shape.dims[3] : 0, own->dims[3]}};
    if (!exint_shape_equal(own, &views[EXINT_VALUES].shape) || (past && !exint_shape_equal(&past->shape, &shape)))
        return exint_fail(call->error, EXINT_INVALID, "keys, values and past must fit the shape %s",
                          exint_shape_text(&shape).text);
    if (past) EXINT_TRY(exint_convert(call, past, views->form));
    for (int part = 0; past && part < 2; part++) views[EXINT_PAST_KEYS + part] = half_of(past, part);
    if (call->out_count == 1) return EXINT_OK;
    exint_view *present = &call->out[1];
    if (!is_shared) shape.dims[3] += own->dims[2];
    present->form = views->form;
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), present));
    exint_share_output(call, present);
    for (int part = 0; part < 2; part++) views[EXINT_PRESENT_KEYS + part] = half_of(present, part);
    return EXINT_OK;
}

/* Pair i of a head turns by its token's place over 10000^(i / pairs). The tables have the new tokens only. */
static exint_status make_angles(exint_call *call, const exint_view *past_length, exint_view *views) {
    int64_t rows = views->shape.dims[2], size = views->shape.dims[3];
    int64_t turned = exint_int_attribute(call->node, "rotary_embedding_dim", 0);
    if (!turned) turned = size;
    if (turned < 2 || turned > size || turned % 2 != 0)
        return exint_fail(call->error, EXINT_INVALID, "rotary_embedding_dim must be even, and at most a head's size");
    exint_view periods, base, angles, *places = &views[EXINT_POSITIONS];
    EXINT_TRY(exint_counting_view(call, 0, turned / 2, &periods));
    EXINT_TRY(exint_convert(call, &periods, views->form));
    EXINT_TRY(exint_compute_with(call, EXINT_FN_DIV, &periods, (double)turned / 2, &periods));
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, 10000, &base));
    EXINT_TRY(exint_compute(call, EXINT_FN_POW, &base, &periods, &periods));
    EXINT_TRY(exint_counting_view(call, 0, rows, places));
    EXINT_TRY(exint_reshape(call, places, &(exint_shape){2, {1, rows}}));
    EXINT_TRY(past_length ? exint_compute(call, EXINT_FN_ADD, places, past_length, &angles)
                          : exint_compute_with(call, EXINT_FN_ADD, places, (double)views[EXINT_PAST_KEYS].shape.dims[2],
                                               &angles));
    EXINT_TRY(exint_reshape(call, &angles, &(exint_shape){2, {rows, 1}}));
    EXINT_TRY(exint_convert(call, &angles, views->form));
    EXINT_TRY(exint_compute(call, EXINT_FN_DIV, &angles, &periods, &angles));
    EXINT_TRY(exint_compute(call, EXINT_FN_COS, &angles, NULL, &views[EXINT_COSINES]));
    return exint_compute(call, EXINT_FN_SIN, &angles, NULL, &views[EXINT_SINES]);
}

static exint_status attend(exint_call *call, const exint_view *all, exint_view *past, exint_microsoft_extras extras) {
    if (!exint_int_attribute(call->node, "past_present_share_buffer", 0) || !past)
        extras.past_length = NULL;
    else if (!extras.past_length)
        return exint_fail(call->error, EXINT_INVALID, "past_present_share_buffer needs past_sequence_length");
    if (all->form.type != EXINT_FLOAT32) return exint_fail_type(call, all->form.type);
    exint_view views[EXINT_ATTENTION_OPERANDS] = {0};
    exint_attention_options options;
    EXINT_TRY(split_all(call, all, views));
    if (past || call->out_count > 1) EXINT_TRY(ready_cache(call, past, extras.past_length, views));
    EXINT_TRY(exint_ready_microsoft_attention(call, views, extras, &options));
    if (exint_int_attribute(call->node, "do_rotary", 0)) EXINT_TRY(make_angles(call, extras.past_length, views));
    EXINT_TRY(exint_add_microsoft_attention(call, views, &options));

    /* Without queries there is no step that would write the present. */
    for (int part = 0; call->out_count > 1 && part < 2; part++) {
        exint_view place = half_of(&call->out[1], part), *made = &views[EXINT_PRESENT_KEYS + part];
        if (made->buffer != place.buffer) EXINT_TRY(exint_copy_into(call, made, &place));
    }
    return EXINT_OK;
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
    return attend(call, &all, exint_given(call, 4),
                  (exint_microsoft_extras){.padding = exint_given(call, 3),
                                           .bias = exint_given(call, 5),
                                           .past_length = exint_given(call, 6)});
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
    return attend(call, &all, exint_given(call, 8), (exint_microsoft_extras){.padding = exint_given(call, 5)});
}

const exint_node_kind exint_self_attention_kind = {.prepare = prepare_float};
const exint_node_kind exint_quantized_attention_kind = {.prepare = prepare_quantized, .takes_stored_forms = true};
