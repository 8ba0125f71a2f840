/* LSTM and GRU. All inputs are multiplied at once, and then each point in time is a few steps of the plan. */
#include "base/limits.h"
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/copy.h"
#include "steps/matmul.h"

typedef enum { FORWARD, REVERSE, BIDIRECTIONAL } direction;
enum { DATA, WEIGHTS, RECURRENCE, BIAS, LENGTHS, STATES };

/* One direction. Gates lie side by side along the last axis. */
typedef struct {
    int64_t size;
    exint_view recurrence, bias; /* [size, gates * size] and [gates * size] */
    exint_view states[2];        /* [batch, size]: the hidden state, and an LSTM's cell */
} cell;

static exint_view gates_of(const cell *c, const exint_view *all, int first, int count) {
    return exint_view_slice(all, all->shape.rank - 1, first * c->size, count * c->size, 1);
}

/* One step along the first axis, which goes. */
static exint_view entry(const exint_view *view, int64_t index) {
    exint_view part = exint_view_slice(view, 0, index, 1, 1);
    part = exint_view_permute(&part, exint_order_with_last(part.shape.rank, 0));
    part.shape.rank--;
    return part;
}

static exint_status recur(exint_call *call, const cell *c, const exint_view *state, int first, int count,
                          exint_view *result) {
    exint_view weights = gates_of(c, &c->recurrence, first, count), bias = gates_of(c, &c->bias, first, count);
    result->form = exint_plain(EXINT_FLOAT32);
    return exint_multiply_matrices(call, state, &weights, &bias, result);
}

/* Adds the input's part of some gates to the state's part, and applies their activation. */
static exint_status activate(exint_call *call, exint_function function, exint_view input, exint_view *sums) {
    EXINT_TRY(exint_compute(call, EXINT_FN_ADD, sums, &input, sums));
    return exint_compute(call, function, sums, NULL, sums);
}

static exint_status step_lstm(exint_call *call, const cell *c, const exint_view *input, exint_view *next) {
    exint_view sums;
    EXINT_TRY(recur(call, c, &c->states[0], 0, 4, &sums));
    exint_view gates = gates_of(c, &sums, 0, 3), fresh = gates_of(c, &sums, 3, 1);
    EXINT_TRY(activate(call, EXINT_FN_SIGMOID, gates_of(c, input, 0, 3), &gates));
    EXINT_TRY(activate(call, EXINT_FN_TANH, gates_of(c, input, 3, 1), &fresh));
    exint_view admit = gates_of(c, &gates, 0, 1), emit = gates_of(c, &gates, 1, 1), keep = gates_of(c, &gates, 2, 1);
    EXINT_TRY(exint_compute(call, EXINT_FN_MUL, &admit, &fresh, &fresh));
    EXINT_TRY(exint_multiply_add(call, &keep, &c->states[1], &fresh, &next[1]));
    EXINT_TRY(exint_compute(call, EXINT_FN_TANH, &next[1], NULL, next));
    return exint_compute(call, EXINT_FN_MUL, &emit, next, next);
}

static exint_status step_gru(exint_call *call, const cell *c, const exint_view *input, exint_view *next) {
    bool resets_last = exint_int_attribute(call->node, "linear_before_reset", 0);
    exint_view gates, fresh, state = c->states[0];
    EXINT_TRY(recur(call, c, &state, 0, 2, &gates));
    EXINT_TRY(activate(call, EXINT_FN_SIGMOID, gates_of(c, input, 0, 2), &gates));
    exint_view keep = gates_of(c, &gates, 0, 1), reset = gates_of(c, &gates, 1, 1);
    if (!resets_last) EXINT_TRY(exint_compute(call, EXINT_FN_MUL, &reset, &state, &state));
    EXINT_TRY(recur(call, c, &state, 2, 1, &fresh));
    if (resets_last) EXINT_TRY(exint_compute(call, EXINT_FN_MUL, &reset, &fresh, &fresh));
    EXINT_TRY(activate(call, EXINT_FN_TANH, gates_of(c, input, 2, 1), &fresh));
    EXINT_TRY(exint_compute(call, EXINT_FN_SUB, &c->states[0], &fresh, next));
    return exint_multiply_add(call, &keep, next, &fresh, next);
}

/* A sequence that is over keeps its states, and its output is 0. */
static exint_status hold_ended(exint_call *call, const cell *c, int64_t time, exint_view *next, exint_view *output) {
    exint_view now, is_on, zero;
    EXINT_TRY(exint_scalar_view(call, EXINT_INT64, (double)time, &now));
    EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, 0, &zero));
    EXINT_TRY(exint_compute(call, EXINT_FN_LESS, &now, &call->in[LENGTHS], &is_on));
    for (int i = 0; i < 2 && next[i].buffer; i++)
        EXINT_TRY(exint_choose(call, &is_on, &next[i], &c->states[i], &next[i]));
    return exint_choose(call, &is_on, next, &zero, output);
}

static exint_status add_direction(exint_call *call, const exint_view *in, int64_t index, bool is_reversed) {
    const exint_order swap = {{1, 0}};
    exint_view weights = entry(&in[WEIGHTS], index), recurrence = entry(&in[RECURRENCE], index);
    exint_view biases = entry(&in[BIAS], index), inputs = {.form = exint_plain(EXINT_FLOAT32)};
    int64_t width = weights.shape.dims[0], length = in[DATA].shape.dims[0];
    exint_view bias = exint_view_slice(&biases, 0, 0, width, 1);
    cell c = {.size = recurrence.shape.dims[1],
              .recurrence = exint_view_permute(&recurrence, swap),
              .bias = exint_view_slice(&biases, 0, width, width, 1),
              .states = {entry(&in[STATES], index), entry(&in[STATES + 1], index)}};
    weights = exint_view_permute(&weights, swap);
    EXINT_TRY(exint_multiply_matrices(call, &in[DATA], &weights, &bias, &inputs));
    for (int64_t done = 0; done < length; done++) {
        int64_t time = is_reversed ? length - 1 - done : done;
        exint_view input = entry(&inputs, time), places = entry(call->out, time), place = entry(&places, index);
        exint_view next[2] = {0};
        EXINT_TRY((call->node->op == EXINT_OP_LSTM ? step_lstm : step_gru)(call, &c, &input, next));
        exint_view output = next[0];
        if (exint_given(call, LENGTHS)) EXINT_TRY(hold_ended(call, &c, time, next, &output));
        EXINT_TRY(exint_copy_into(call, &output, &place));
        c.states[0] = next[0], c.states[1] = next[1];
    }
    for (size_t i = 1; i < call->out_count; i++) {
        exint_view place = entry(&call->out[i], index);
        EXINT_TRY(exint_copy_into(call, &c.states[i - 1], &place));
    }
    return EXINT_OK;
}

/* Checks the inputs and gives them with time first. One that is absent becomes zeros. */
static exint_status read_inputs(exint_call *call, int64_t directions, bool batch_first, exint_view *in) {
    const exint_order swap = {{1, 0, 2}};
    const exint_shape x = call->in[DATA].shape, r = call->in[RECURRENCE].shape;
    if (call->in->form.type != EXINT_FLOAT32) return exint_fail_type(call, call->in->form.type);
    if (x.rank != 3 || r.rank != 3 || !exint_shape_count(&r) ||
        exint_int_attribute(call->node, "hidden_size", r.dims[2]) != r.dims[2])
        return exint_fail(call->error, EXINT_INVALID, "X of shape %s and R of shape %s do not fit hidden_size",
                          exint_shape_text(&x).text, exint_shape_text(&r).text);
    int64_t size = r.dims[2], width = (call->node->op == EXINT_OP_LSTM ? 4 : 3) * size, batch = x.dims[!batch_first];
    const exint_shape state = {3, {batch_first ? batch : directions, batch_first ? directions : batch, size}};
    const exint_shape shapes[] = {x,
                                  {3, {directions, width, x.dims[2]}},
                                  {3, {directions, width, size}},
                                  {2, {directions, 2 * width}},
                                  {1, {batch}},
                                  state,
                                  state};
    for (size_t i = 0; i <= STATES + 1; i++) {
        if (exint_given(call, i) && !exint_shape_equal(&call->in[i].shape, &shapes[i]))
            return exint_fail(call->error, EXINT_INVALID, "input %zu has shape %s; expected %s", i,
                              exint_shape_text(&call->in[i].shape).text, exint_shape_text(&shapes[i]).text);
        if (!exint_given(call, i)) EXINT_TRY(exint_scalar_view(call, EXINT_FLOAT32, 0, &in[i]));
        in[i] = exint_view_broadcast(exint_given(call, i) ? &call->in[i] : &in[i], &shapes[i]);
        if (batch_first && (i == DATA || i >= STATES)) in[i] = exint_view_permute(&in[i], swap);
    }
    return exint_given(call, LENGTHS) ? exint_reshape(call, &call->in[LENGTHS], &(exint_shape){2, {batch, 1}})
                                      : EXINT_OK;
}

static exint_status prepare_recurrent(exint_call *call) {
    int way;
    exint_view in[STATES + 2] = {0};
    bool batch_first = exint_int_attribute(call->node, "layout", 0);
    if (exint_int_attribute(call->node, "input_forget", 0))
        return exint_fail(call->error, EXINT_UNSUPPORTED, "exint does not implement input_forget");
    EXINT_TRY(exint_read_choice(call, "direction", "forward reverse bidirectional", &way));
    int64_t directions = way == BIDIRECTIONAL ? 2 : 1;
    EXINT_TRY(read_inputs(call, directions, batch_first, in));
    if (in[DATA].shape.dims[0] > EXINT_MAX_TIME_STEPS)
        return exint_fail(call->error, EXINT_LIMIT, "its input has more than %d time steps", EXINT_MAX_TIME_STEPS);
    const exint_shape state = in[STATES].shape;
    const exint_shape all = {4, {in[DATA].shape.dims[0], directions, state.dims[1], state.dims[2]}};
    for (size_t i = 0; i < call->out_count; i++) {
        EXINT_TRY(exint_new_view(call, i ? &state : &all, exint_row_major(), &call->out[i]));
        exint_share_output(call, &call->out[i]);
    }
    for (int64_t d = 0; d < directions; d++) EXINT_TRY(add_direction(call, in, d, d || way == REVERSE));
    for (size_t i = 0; batch_first && i < call->out_count; i++)
        call->out[i] = exint_view_permute(&call->out[i], i ? (exint_order){{1, 0, 2}} : (exint_order){{2, 0, 1, 3}});
    return EXINT_OK;
}

const exint_node_kind exint_recurrent_kind = {.prepare = prepare_recurrent};
