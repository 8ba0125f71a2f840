#include "ops/recurrent.h"

#include "base/tasks.h"
#include "ops/dynamic.h"
#include "ops/gemm/filter.h"
#include "ops/ranges.h"

#include <inttypes.h>
#include <string.h>

enum { STRETCH_ROWS = 144 }; /* enough for W to be worth fetching, and few enough for their sums to stay in a cache */

static bool has_codes(const exint_recurrent *layer) {
    return layer->directions->filters[EXINT_OF_INPUT]->weights.type != EXINT_FLOAT32;
}

static size_t sums_a_row(const exint_recurrent *layer) { return exint_gate_count(layer->cell) * layer->hidden_size; }

static size_t bytes_an_input(const exint_recurrent *layer) {
    return layer->input_size * (has_codes(layer) ? 1 : sizeof(float));
}

static void lay_out_scratch(exint_recurrent *layer, size_t projection_bytes) {
    const size_t rows = layer->stretch * layer->batch, states = layer->batch * layer->hidden_size;
    const size_t sums_bytes = sums_a_row(layer) * sizeof(float);
    size_t bytes = 0;
    exint_reserve(&bytes, states * sizeof(float));
    layer->inner_at = exint_reserve(&bytes, states * sizeof(float));
    layer->state_codes_at = exint_reserve(&bytes, has_codes(layer) ? states : 0);
    layer->state_sums_at = exint_reserve(&bytes, exint_checked_mul(layer->batch, sums_bytes));
    layer->inputs_at = exint_reserve(&bytes, exint_checked_mul(rows, bytes_an_input(layer)));
    layer->input_sums_at = exint_reserve(&bytes, exint_checked_mul(rows, sums_bytes));
    layer->projection_at = exint_reserve(&bytes, projection_bytes);
    layer->direction_bytes = bytes;
    layer->scratch_bytes = exint_checked_mul(layer->direction_count, bytes);
    if (has_codes(layer)) exint_reserve(&layer->scratch_bytes, layer->steps * layer->batch * layer->input_size);
}

exint_status exint_plan_recurrent(const exint_context *context, exint_recurrent *layer, exint_error *error) {
    enum { MULTIPLY_ADDS_A_CYCLE = 8 };
    assert(layer->batch > 0 && layer->hidden_size > 0 && layer->directions->filters[EXINT_OF_INPUT]);

    /* The last stretch is multiplied whole, so all are made about equally long. */
    size_t steps = exint_max(layer->steps, 1), longest = exint_divide_up(STRETCH_ROWS, layer->batch);
    layer->stretch = exint_divide_up(steps, exint_divide_up(steps, longest));
    size_t rows = layer->stretch * layer->batch, projection_bytes = 0;
    double multiply_adds = (double)(layer->direction_count * rows) * (double)sums_a_row(layer) *
                           (double)(layer->input_size + layer->hidden_size);
    size_t ways = exint_task_count(context->threads, multiply_adds / MULTIPLY_ADDS_A_CYCLE, layer->direction_count);
    layer->runs_both_ways = ways > 1;

    for (size_t d = 0; d < layer->direction_count; d++) {
        exint_direction *direction = &layer->directions[d];
        for (size_t i = 0; i < EXINT_PROJECTIONS && direction->filters[i]; i++) {
            EXINT_TRY(exint_plan_projection(direction->filters[i], i == EXINT_OF_INPUT ? rows : layer->batch,
                                            exint_max(context->threads / ways, 1), &direction->projections[i], error));
            projection_bytes = exint_max(projection_bytes, direction->projections[i].scratch_bytes);
        }
    }
    lay_out_scratch(layer, projection_bytes);
    return EXINT_OK;
}

/* A run, and the stretch that it has come to. */
typedef struct {
    const exint_context *context;
    const exint_recurrent *layer;
    const exint_recurrent_io *io;
    exint_projected_rows x; /* all of it */
    ptrdiff_t x_strides[2]; /* in bytes */
    size_t longest;         /* of the sequences */
    size_t first_step;
} layer_run;

/* One direction of a run, and the step that it has come to. */
typedef struct {
    const layer_run *run;
    size_t index;
    const exint_direction *direction;
    exint_gates gates;
    char *scratch;
    float *hidden, *inner, *input_sums, *state_sums;
    size_t step;
} walk;

static walk walk_of(const layer_run *run, size_t index) {
    const exint_recurrent *layer = run->layer;
    char *scratch = (char *)run->io->scratch + index * layer->direction_bytes;
    walk w = {.run = run,
              .index = index,
              .direction = &layer->directions[index],
              .gates = layer->directions[index].gates,
              .scratch = scratch,
              .hidden = (float *)scratch,
              .inner = (float *)(scratch + layer->inner_at),
              .input_sums = (float *)(scratch + layer->input_sums_at),
              .state_sums = (float *)(scratch + layer->state_sums_at),
              .step = run->first_step};
    w.gates.input_bias = run->io->bias + 2 * index * sums_a_row(layer);
    w.gates.state_bias = w.gates.input_bias + sums_a_row(layer);
    if (run->io->peepholes) w.gates.peepholes = run->io->peepholes + index * 3 * layer->hidden_size;
    return w;
}

static size_t length_of(const layer_run *run, size_t sequence) {
    return run->io->lengths ? (size_t)run->io->lengths[sequence] : run->layer->steps;
}

/* A reversed sequence begins at its own end. Its padding stays where it is. */
static ptrdiff_t time_of(const walk *w, size_t step, size_t sequence) {
    size_t length = length_of(w->run, sequence);
    return (ptrdiff_t)(w->direction->is_reversed && step < length ? length - 1 - step : step);
}

static float *output_at(const walk *w, size_t step, size_t sequence) {
    const ptrdiff_t *strides = w->run->io->y_strides;
    return w->run->io->y + time_of(w, step, sequence) * strides[0] + (ptrdiff_t)w->index * strides[1] +
           (ptrdiff_t)sequence * strides[2];
}

static void project(const walk *w, size_t which, exint_projected_rows rows, float *sums) {
    const exint_recurrent_io *io = w->run->io;
    exint_projection_io operands = {.rows = rows,
                                    .sums = sums,
                                    .sums_pitch = sums_a_row(w->run->layer),
                                    .goes_backward = which != EXINT_OF_INPUT && w->step % 2,
                                    .scratch = w->scratch + w->run->layer->projection_at};
    if (has_codes(w->run->layer)) {
        operands.weight_scale_count = io->scale_counts[which];
        operands.weight_scales = io->scales[which] + w->index * io->scale_counts[which];
    }
    exint_project(&w->direction->projections[which], &operands);
}

/* Gathers the stretch's inputs in the order of its steps. Past the longest sequence, the last step's are repeated. */
static void project_inputs(const walk *w) {
    const layer_run *run = w->run;
    const exint_recurrent *layer = run->layer;
    const size_t bytes = bytes_an_input(layer);
    char *gathered = w->scratch + layer->inputs_at;
    for (size_t row = 0; bytes > 0 && row < layer->stretch * layer->batch; row++) {
        size_t step = exint_min(run->first_step + row / layer->batch, run->longest - 1), sequence = row % layer->batch;
        ptrdiff_t offset = time_of(w, step, sequence) * run->x_strides[0] + (ptrdiff_t)sequence * run->x_strides[1];
        memcpy(gathered + row * bytes, (const char *)run->x.data + offset, bytes);
    }
    exint_projected_rows rows = run->x;
    rows.data = gathered;
    project(w, EXINT_OF_INPUT, rows, w->input_sums);
}

static exint_projected_rows quantize(const exint_context *context, size_t count, const float *x, char *codes) {
    exint_projected_rows rows = {.data = codes};
    exint_quantize_dynamically(context, count, x, (uint8_t *)codes, &rows.scale, &rows.zero);
    return rows;
}

static exint_gate_row row_of(const walk *w, size_t sequence) {
    const exint_recurrent *layer = w->run->layer;
    size_t input_row = (w->step - w->run->first_step) * layer->batch + sequence;
    return (exint_gate_row){.input_sums = w->input_sums + input_row * sums_a_row(layer),
                            .state_sums = w->state_sums + sequence * sums_a_row(layer),
                            .hidden = w->hidden + sequence * layer->hidden_size,
                            .inner = w->inner + sequence * layer->hidden_size};
}

static void reset_sequences(const void *argument, size_t first, size_t count) {
    const walk *w = argument;
    for (size_t sequence = first; sequence < first + count; sequence++) {
        exint_gate_row row = row_of(w, sequence);
        exint_recurrent_kernels_for(w->run->context->isa)->reset(&w->gates, &row);
    }
}

static void keep_last_states(const walk *w, size_t sequence) {
    const size_t size = w->run->layer->hidden_size, row = w->index * w->run->layer->batch + sequence;
    const float *states[] = {w->hidden, w->inner};
    for (size_t i = 0; i < 2 && w->run->io->last[i]; i++)
        memcpy(w->run->io->last[i] + row * size, states[i] + sequence * size, size * sizeof(float));
}

/* A sequence that is over has an output of 0. So has its hidden state, which then widens no quantizer's range. */
static void advance_sequences(const void *argument, size_t first, size_t count) {
    const walk *w = argument;
    const exint_recurrent_kernels *kernels = exint_recurrent_kernels_for(w->run->context->isa);
    exint_gate_fn *const gates[] = {
        [EXINT_CELL_RNN] = kernels->rnn, [EXINT_CELL_GRU] = kernels->gru, [EXINT_CELL_LSTM] = kernels->lstm};
    const size_t bytes = w->gates.size * sizeof(float);
    for (size_t sequence = first; sequence < first + count; sequence++) {
        exint_gate_row row = row_of(w, sequence);
        size_t length = length_of(w->run, sequence);
        if (w->step < length)
            gates[w->run->layer->cell](&w->gates, &row);
        else
            memset(row.hidden, 0, bytes);
        memcpy(output_at(w, w->step, sequence), row.hidden, bytes);
        if (w->step + 1 == length) keep_last_states(w, sequence);
    }
}

static void for_sequences(const walk *w, exint_range_fn *apply) {
    enum { ARRAYS = 4 }; /* that gates read: two of sums and two of biases */
    const exint_recurrent *layer = w->run->layer;
    exint_for_ranges(w->run->context, apply, w, layer->batch, ARRAYS * sums_a_row(layer) * sizeof(float));
}

static void take_step(const walk *w) {
    const exint_recurrent *layer = w->run->layer;
    exint_projected_rows state = {.data = w->hidden};
    if (has_codes(layer))
        state =
            quantize(w->run->context, layer->batch * layer->hidden_size, w->hidden, w->scratch + layer->state_codes_at);
    project(w, EXINT_OF_STATE, state, w->state_sums);
    if (w->direction->filters[EXINT_OF_RESET_STATE]) {
        for_sequences(w, reset_sequences);
        project(w, EXINT_OF_RESET_STATE, (exint_projected_rows){.data = w->inner},
                w->state_sums + 2 * layer->hidden_size);
    }
    for_sequences(w, advance_sequences);
}

static void run_stretch(const void *argument, size_t direction, size_t thread) {
    (void)thread;
    const layer_run *run = argument;
    walk w = walk_of(run, direction);
    project_inputs(&w);
    for (size_t end = exint_min(run->first_step + run->layer->stretch, run->longest); w.step < end; w.step++)
        take_step(&w);
}

/* Sets the first states, and the outputs that no step will write. */
static void begin_direction(const layer_run *run, size_t direction) {
    const exint_recurrent *layer = run->layer;
    const walk w = walk_of(run, direction);
    const size_t count = layer->batch * layer->hidden_size;
    float *states[] = {w.hidden, w.inner};
    for (size_t i = 0; i < 2; i++)
        if (run->io->initial[i])
            memcpy(states[i], run->io->initial[i] + direction * count, count * sizeof(float));
        else
            memset(states[i], 0, count * sizeof(float));
    for (size_t sequence = 0; sequence < layer->batch; sequence++) {
        if (length_of(run, sequence) == 0) keep_last_states(&w, sequence);
        for (size_t step = run->longest; step < layer->steps; step++)
            memset(output_at(&w, step, sequence), 0, layer->hidden_size * sizeof(float));
    }
}

exint_status exint_run_recurrent(const exint_context *context, const exint_recurrent *layer,
                                 const exint_recurrent_io *io, exint_error *error) {
    layer_run run = {.context = context, .layer = layer, .io = io, .x.data = io->x};
    for (size_t sequence = 0; sequence < layer->batch; sequence++) {
        if (io->lengths && (io->lengths[sequence] < 0 || io->lengths[sequence] > (int64_t)layer->steps))
            return exint_fail(error, EXINT_INVALID, "sequence_lens holds %" PRId64 "; expected 0 to %zu",
                              io->lengths[sequence], layer->steps);
        run.longest = exint_max(run.longest, length_of(&run, sequence));
    }
    size_t inputs = run.longest * layer->batch * layer->input_size;
    if (has_codes(layer) && inputs > 0)
        run.x = quantize(context, inputs, io->x, (char *)io->scratch + layer->direction_count * layer->direction_bytes);
    for (size_t i = 0; i < 2; i++)
        run.x_strides[i] = io->x_strides[i] * (ptrdiff_t)(has_codes(layer) ? 1 : sizeof(float));

    for (size_t direction = 0; direction < layer->direction_count; direction++) begin_direction(&run, direction);
    for (; run.first_step < run.longest; run.first_step += layer->stretch) {
        if (run.first_step > 0)
            EXINT_TRY(exint_report_progress(context, "running a sequence", run.first_step, run.longest, error));
        exint_run_tasks(layer->runs_both_ways ? context->pool : NULL, run_stretch, &run, layer->direction_count);
    }
    return EXINT_OK;
}
