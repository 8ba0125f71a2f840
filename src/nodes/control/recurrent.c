/* RNN, LSTM and GRU, and com.microsoft's DynamicQuantizeLSTM, whose weights are bytes. Each is one step. */
#include "steps/recurrent.h"

#include "nodes/gate_activations.h"
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/convert.h"
#include "steps/copy.h"

#include <math.h>

typedef enum { FORWARD, REVERSE, BIDIRECTIONAL } direction;

static const exint_order swap_first_axes = {{1, 0, 2}}, swap_last_axes = {{0, 2, 1}};

static bool has_codes(const exint_call *call) { return call->node->op == EXINT_OP_DYNAMIC_LSTM; }
static bool has_batch_first(const exint_call *call) { return exint_int_attribute(call->node, "layout", 0); }

static exint_status read_sizes(const exint_call *call, exint_recurrent *layer) {
    const exint_shape x = call->in[EXINT_RECURRENT_X].shape, r = call->in[EXINT_RECURRENT_R].shape;
    const int hidden_axis = has_codes(call) ? 1 : 2;
    if (call->in->form.type != EXINT_FLOAT32) return exint_fail_type(call, call->in->form.type);
    if (x.rank != 3 || r.rank != 3 || !exint_shape_count(&r) ||
        exint_int_attribute(call->node, "hidden_size", r.dims[hidden_axis]) != r.dims[hidden_axis])
        return exint_fail(call->error, EXINT_INVALID, "X of shape %s and R of shape %s do not fit hidden_size",
                          exint_shape_text(&x).text, exint_shape_text(&r).text);
    layer->steps = (size_t)x.dims[has_batch_first(call)];
    layer->batch = (size_t)x.dims[!has_batch_first(call)];
    layer->input_size = (size_t)x.dims[2];
    layer->hidden_size = (size_t)r.dims[hidden_axis];
    return EXINT_OK;
}

static exint_status read_directions(const exint_call *call, exint_recurrent *layer) {
    int way;
    EXINT_TRY(exint_read_choice(call, "direction", "forward reverse bidirectional", &way));
    const float clip = exint_float_attribute(call->node, "clip", INFINITY);
    if (!(clip > 0)) return exint_fail(call->error, EXINT_INVALID, "clip is %g; expected more than 0", (double)clip);
    layer->direction_count = way == BIDIRECTIONAL ? 2 : 1;
    for (size_t d = 0; d < layer->direction_count; d++)
        layer->directions[d] = (exint_direction){
            .is_reversed = d == 1 || way == REVERSE,
            .gates = {.size = layer->hidden_size,
                      .clip = clip,
                      .input_forget = exint_int_attribute(call->node, "input_forget", 0),
                      .linear_before_reset = exint_int_attribute(call->node, "linear_before_reset", 0)}};
    return exint_read_activations(call, layer);
}

static bool is_state(size_t slot) { return slot == EXINT_RECURRENT_HIDDEN || slot == EXINT_RECURRENT_CELL; }

/* As the file has it. */
static exint_shape expected_shape(const exint_call *call, const exint_recurrent *layer, size_t slot) {
    const int64_t ways = (int64_t)layer->direction_count, batch = (int64_t)layer->batch;
    const int64_t size = (int64_t)layer->hidden_size, width = (int64_t)exint_gate_count(layer->cell) * size;
    const int64_t depth = slot == EXINT_RECURRENT_W ? (int64_t)layer->input_size : size;
    switch (slot) {
    case EXINT_RECURRENT_X: return call->in->shape;
    case EXINT_RECURRENT_W:
    case EXINT_RECURRENT_R:
        return has_codes(call) ? (exint_shape){3, {ways, depth, width}} : (exint_shape){3, {ways, width, depth}};
    case EXINT_RECURRENT_BIAS: return (exint_shape){2, {ways, 2 * width}};
    case EXINT_RECURRENT_LENGTHS: return (exint_shape){1, {batch}};
    case EXINT_RECURRENT_HIDDEN:
    case EXINT_RECURRENT_CELL:
        return has_batch_first(call) ? (exint_shape){3, {batch, ways, size}} : (exint_shape){3, {ways, batch, size}};
    case EXINT_RECURRENT_PEEPHOLES: return (exint_shape){2, {ways, 3 * size}};
    default: return call->in[slot].shape.rank == 2 ? (exint_shape){2, {ways, width}} : (exint_shape){1, {ways}};
    }
}

static exint_status check_inputs(exint_call *call, const exint_recurrent *layer) {
    for (size_t slot = 0; slot < EXINT_RECURRENT_SLOTS; slot++) {
        const exint_view *given = exint_given(call, slot);
        if (!given && has_codes(call) && slot >= EXINT_RECURRENT_W_SCALES)
            return exint_fail(call->error, EXINT_INVALID, "input %zu is missing", slot);
        if (!given) continue;
        const exint_shape shape = expected_shape(call, layer, slot);
        if (!exint_shape_equal(&given->shape, &shape))
            return exint_fail(call->error, EXINT_INVALID, "input %zu has shape %s; expected %s", slot,
                              exint_shape_text(&given->shape).text, exint_shape_text(&shape).text);
    }
    if (has_codes(call) && (call->in[EXINT_RECURRENT_W].form.type != call->in[EXINT_RECURRENT_W_ZEROS].form.type ||
                            call->in[EXINT_RECURRENT_R].form.type != call->in[EXINT_RECURRENT_R_ZEROS].form.type))
        return exint_fail(call->error, EXINT_INVALID, "its zero points must have the types of their weights");
    return EXINT_OK;
}

/* Gives an input the form that its slot needs. */
static exint_status ready_input(exint_call *call, size_t slot, exint_view *view) {
    const int32_t *zeros;
    if (has_batch_first(call) && (slot == EXINT_RECURRENT_X || is_state(slot)))
        *view = exint_view_permute(view, swap_first_axes);
    switch (slot) {
    case EXINT_RECURRENT_X:
        if (view->strides[2] == 1 && !has_codes(call)) return EXINT_OK;
        break;
    case EXINT_RECURRENT_W:
    case EXINT_RECURRENT_R:
        if (has_codes(call)) *view = exint_view_permute(view, swap_last_axes);
        return exint_need(call, view);
    case EXINT_RECURRENT_LENGTHS: EXINT_TRY(exint_convert(call, view, exint_plain(EXINT_INT64))); break;
    case EXINT_RECURRENT_W_ZEROS:
    case EXINT_RECURRENT_R_ZEROS: return exint_read_array(call, view, EXINT_INT32, (void *)&zeros);
    default: break;
    }
    return exint_arrange(call, view, exint_row_major());
}

static exint_status ready_inputs(exint_call *call, const exint_recurrent *layer, exint_view *in) {
    for (size_t slot = 0; slot < EXINT_RECURRENT_SLOTS; slot++) {
        if (exint_given(call, slot)) {
            in[slot] = call->in[slot];
        } else if (slot == EXINT_RECURRENT_BIAS) {
            const exint_shape shape = expected_shape(call, layer, slot);
            EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, 0, &in[slot]));
            in[slot] = exint_view_broadcast(&in[slot], &shape);
        }
        if (in[slot].buffer) EXINT_TRY(ready_input(call, slot, &in[slot]));
    }
    return EXINT_OK;
}

/* In Y, the directions lie side by side, which is how the next layer reads them. */
static exint_status make_outputs(exint_call *call, const exint_recurrent *layer, exint_view *out) {
    const exint_shape state = {3,
                               {(int64_t)layer->direction_count, (int64_t)layer->batch, (int64_t)layer->hidden_size}};
    const exint_shape all = {4, {(int64_t)layer->steps, state.dims[0], state.dims[1], state.dims[2]}};
    const exint_order batch_first = {{2, 0, 1, 3}}, time_first = {{0, 2, 1, 3}};
    for (size_t i = 0; i < (layer->cell == EXINT_CELL_LSTM ? 3U : 2U); i++) {
        const exint_order order = i > 0 ? exint_row_major() : has_batch_first(call) ? batch_first : time_first;
        out[i].form = exint_plain(EXINT_FLOAT32);
        EXINT_TRY(exint_new_view(call, i > 0 ? &state : &all, order, &out[i]));
        if (i < call->out_count)
            call->out[i] =
                has_batch_first(call) ? exint_view_permute(&out[i], i > 0 ? swap_first_axes : batch_first) : out[i];
    }
    return EXINT_OK;
}

static exint_status prepare_recurrent(exint_call *call) {
    const exint_op op = call->node->op;
    exint_recurrent layer = {.cell = op == EXINT_OP_RNN   ? EXINT_CELL_RNN
                                     : op == EXINT_OP_GRU ? EXINT_CELL_GRU
                                                          : EXINT_CELL_LSTM};
    exint_view in[EXINT_RECURRENT_SLOTS] = {0}, out[3] = {0};
    EXINT_TRY(read_sizes(call, &layer));
    EXINT_TRY(read_directions(call, &layer));
    EXINT_TRY(check_inputs(call, &layer));
    EXINT_TRY(ready_inputs(call, &layer, in));
    EXINT_TRY(make_outputs(call, &layer, out));
    return exint_add_recurrent(call, &layer, in, out);
}

const exint_node_kind exint_recurrent_kind = {.prepare = prepare_recurrent};
