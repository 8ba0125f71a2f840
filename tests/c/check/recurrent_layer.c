/* Whole recurrent layers: a sequence gets the same bits in a batch as alone, and a long one can be cancelled. */
#include "check.h"
#include "ops/recurrent.h"

#include <math.h>

static float *random_floats(size_t count) { return check_filled(EXINT_FLOAT32, count, CHECK_RANDOM, 0); }

static exint_filter *random_filter(const check *t, size_t outputs, size_t inputs) {
    const exint_weights weights = {.data = random_floats(outputs * inputs),
                                   .type = EXINT_FLOAT32,
                                   .groups = 1,
                                   .outputs = outputs,
                                   .inputs = inputs,
                                   .height = 1,
                                   .width = 1,
                                   .output_stride = (ptrdiff_t)inputs,
                                   .input_stride = 1};
    exint_filter *filter = NULL;
    check_that(exint_filter_create(t->context, &weights, &filter, NULL) == EXINT_OK, "no filter");
    return filter;
}

/* A bidirectional one, whose directions share their filters. */
static exint_recurrent random_layer(const check *t, size_t steps, size_t most_hidden) {
    exint_recurrent layer = {.cell = (exint_cell)(t->index % 3), .steps = steps, .batch = 1, .direction_count = 2};
    layer.input_size = check_size(1, 9);
    const size_t size = layer.hidden_size = check_size(1, most_hidden), sums = exint_gate_count(layer.cell) * size;
    const bool splits = layer.cell == EXINT_CELL_GRU && check_one_in(2);
    exint_direction *forward = layer.directions;
    forward->gates = (exint_gates){
        .size = size,
        .activations = {{.function = EXINT_GATE_SIGMOID}, {.function = EXINT_GATE_TANH}, {.function = EXINT_GATE_TANH}},
        .clip = INFINITY,
        .linear_before_reset = !splits};
    forward->filters[EXINT_OF_INPUT] = random_filter(t, sums, layer.input_size);
    forward->filters[EXINT_OF_STATE] = random_filter(t, splits ? 2 * size : sums, size);
    if (splits) forward->filters[EXINT_OF_RESET_STATE] = random_filter(t, size, size);
    layer.directions[1] = *forward;
    layer.directions[1].is_reversed = true;
    return layer;
}

static void destroy_filters(const exint_recurrent *layer) {
    for (size_t i = 0; i < EXINT_PROJECTIONS; i++) exint_filter_destroy(layer->directions->filters[i]);
}

/* Gives `io` the rest of what it needs. X and Y have their batch first. */
static exint_status run_layer(const exint_context *context, exint_recurrent *layer, exint_recurrent_io *io) {
    const ptrdiff_t steps = (ptrdiff_t)layer->steps, inputs = (ptrdiff_t)layer->input_size;
    const ptrdiff_t size = (ptrdiff_t)layer->hidden_size;
    const size_t states_bytes = 2 * layer->batch * layer->hidden_size * sizeof(float);
    EXINT_TRY(exint_plan_recurrent(context, layer, NULL));
    *io = (exint_recurrent_io){.x = io->x,
                               .x_strides = {inputs, steps * inputs},
                               .bias = io->bias,
                               .lengths = io->lengths,
                               .y = check_buffer(layer->steps * states_bytes),
                               .y_strides = {2 * size, size, steps * 2 * size},
                               .last = {check_buffer(states_bytes)},
                               .scratch = check_buffer(layer->scratch_bytes)};
    return exint_run_recurrent(context, layer, io, NULL);
}

CHECK(recurrent_batch, 9) {
    exint_recurrent layer = random_layer(t, check_size(1, 24), 70);
    const size_t batch = layer.batch = check_size(2, 9), chosen = check_size(0, batch - 1);
    const size_t inputs = layer.steps * layer.input_size, outputs = layer.steps * 2 * layer.hidden_size;
    int64_t *lengths = check_buffer(batch * sizeof *lengths);
    for (size_t i = 0; i < batch; i++) lengths[i] = check_between(0, (int64_t)layer.steps);
    exint_recurrent_io all = {.x = random_floats(batch * inputs), .lengths = lengths};
    all.bias = random_floats(4 * exint_gate_count(layer.cell) * layer.hidden_size);
    exint_recurrent_io one = {.x = all.x + chosen * inputs, .bias = all.bias, .lengths = lengths + chosen};
    bool ran = run_layer(t->context, &layer, &all) == EXINT_OK;
    layer.batch = 1;
    ran = ran && run_layer(t->context, &layer, &one) == EXINT_OK;
    check_that(ran, "a run failed");
    if (ran) check_equal("outputs", EXINT_FLOAT32, one.y, all.y + chosen * outputs, outputs);
    destroy_filters(&layer);
}

static bool stop_halfway(void *user, const char *stage, size_t done, size_t total) {
    (void)user, (void)stage;
    return done < total / 2;
}

CHECK(recurrent_cancel, 1) {
    exint_recurrent layer = random_layer(t, 1000, 2);
    exint_recurrent_io io = {.x = random_floats(layer.steps * layer.input_size)};
    io.bias = random_floats(4 * exint_gate_count(layer.cell) * layer.hidden_size);
    t->context->progress = stop_halfway;
    check_that(run_layer(t->context, &layer, &io) == EXINT_CANCELLED, "the run was not cancelled");
    t->context->progress = NULL;
    destroy_filters(&layer);
}
