#include "steps/recurrent.h"

static const size_t scales_slots[] = {EXINT_RECURRENT_W_SCALES, EXINT_RECURRENT_R_SCALES};
static const size_t zeros_slots[] = {EXINT_RECURRENT_W_ZEROS, EXINT_RECURRENT_R_ZEROS};

static bool splits_recurrence(const exint_recurrent *layer) {
    return layer->cell == EXINT_CELL_GRU && !layer->directions->gates.linear_before_reset;
}

static const exint_view *matrices_of(const exint_step *step, size_t projection) {
    return &step->in[projection == EXINT_OF_INPUT ? EXINT_RECURRENT_W : EXINT_RECURRENT_R];
}

static exint_weights describe_weights(const exint_step *step, size_t direction, size_t projection) {
    const exint_recurrent *layer = &((const exint_recurrent_step *)step->params)->layer;
    const int64_t size = (int64_t)layer->hidden_size;
    exint_view matrix = exint_view_slice(matrices_of(step, projection), 0, (int64_t)direction, 1, 1);
    if (projection == EXINT_OF_STATE && splits_recurrence(layer)) matrix = exint_view_slice(&matrix, 1, 0, 2 * size, 1);
    if (projection == EXINT_OF_RESET_STATE) matrix = exint_view_slice(&matrix, 1, 2 * size, size, 1);
    exint_weights weights = {.data = exint_view_data(&matrix),
                             .type = matrix.form.type,
                             .groups = 1,
                             .outputs = (size_t)matrix.shape.dims[1],
                             .inputs = (size_t)matrix.shape.dims[2],
                             .height = 1,
                             .width = 1,
                             .output_stride = matrix.strides[1],
                             .input_stride = matrix.strides[2]};
    if (weights.type == EXINT_FLOAT32) return weights;
    const exint_view *zeros = &step->in[zeros_slots[projection != EXINT_OF_INPUT]];
    weights.zero_count = exint_view_count(zeros) / layer->direction_count;
    weights.zeros = (const int32_t *)exint_view_data(zeros) + direction * weights.zero_count;
    return weights;
}

static exint_status finish(exint_step *step, exint_builder *builder, exint_error *error) {
    exint_recurrent_step *p = step->params;
    const exint_build_options *options = &builder->options;
    const size_t projections = splits_recurrence(&p->layer) ? EXINT_PROJECTIONS : EXINT_OF_RESET_STATE;
    for (size_t i = 0; i < projections; i++) {
        p->owns_filters[i] = !options->store || matrices_of(step, i)->buffer->kind != EXINT_BUFFER_LASTING;
        for (size_t d = 0; d < p->layer.direction_count; d++) {
            const exint_weights weights = describe_weights(step, d, i);
            exint_filter **filter = &p->layer.directions[d].filters[i];
            EXINT_TRY(p->owns_filters[i] ? exint_filter_create(options->context, &weights, filter, error)
                                         : exint_store_filter(options->store, &weights, filter, error));
        }
    }
    EXINT_TRY(exint_plan_recurrent(options->context, &p->layer, error));
    step->scratch_bytes = p->layer.scratch_bytes;
    for (size_t slot = EXINT_RECURRENT_W; slot <= EXINT_RECURRENT_R; slot++) {
        const exint_buffer *buffer = step->in[slot].buffer;
        if (buffer->mapped) exint_file_release_pages((exint_bytes){(const uint8_t *)buffer->data, buffer->bytes});
    }
    return EXINT_OK;
}

static exint_status run_recurrent(const exint_step *step, const exint_run *run) {
    const exint_recurrent *layer = &((const exint_recurrent_step *)step->params)->layer;
    const exint_view *x = &step->in[EXINT_RECURRENT_X], *y = step->out;
    exint_recurrent_io io = {
        .x = exint_view_data(x),
        .x_strides = {x->strides[0], x->strides[1]},
        .bias = exint_slot_data(step, EXINT_RECURRENT_BIAS),
        .peepholes = exint_slot_data(step, EXINT_RECURRENT_PEEPHOLES),
        .lengths = exint_slot_data(step, EXINT_RECURRENT_LENGTHS),
        .initial = {exint_slot_data(step, EXINT_RECURRENT_HIDDEN), exint_slot_data(step, EXINT_RECURRENT_CELL)},
        .y = exint_view_data(y),
        .y_strides = {y->strides[0], y->strides[1], y->strides[2]},
        .scratch = run->scratch};
    for (size_t i = 1; i < step->out_count; i++) io.last[i - 1] = exint_view_data(&step->out[i]);
    for (size_t i = 0; i < EXINT_COUNT(scales_slots) && exint_slot(step, scales_slots[i]); i++) {
        io.scales[i] = exint_slot_data(step, scales_slots[i]);
        io.scale_counts[i] = exint_view_count(&step->in[scales_slots[i]]) / layer->direction_count;
    }
    return exint_run_recurrent(run->context, layer, &io, run->error);
}

static void destroy(exint_step *step) {
    exint_recurrent_step *p = step->params;
    for (size_t d = 0; d < p->layer.direction_count; d++)
        for (size_t i = 0; i < EXINT_PROJECTIONS; i++)
            if (p->owns_filters[i]) exint_filter_destroy(p->layer.directions[d].filters[i]);
}

exint_status exint_add_recurrent(exint_call *call, const exint_recurrent *layer, exint_view *in, exint_view *out) {
    static const exint_step_class class = {
        .operation = EXINT_STEP_RECURRENT, .run = run_recurrent, .finish = finish, .destroy = destroy};
    exint_recurrent_step p = {.layer = *layer};
    exint_step step = {.class = &class,
                       .params = &p,
                       .in = in,
                       .out = out,
                       .in_count = EXINT_RECURRENT_SLOTS,
                       .out_count = layer->cell == EXINT_CELL_LSTM ? 3 : 2,
                       .algorithm = "direct",
                       .is_product = true,
                       .quantizes_input = in[EXINT_RECURRENT_W].form.type != EXINT_FLOAT32};
    step.multiply_adds =
        (uint64_t)exint_view_count(out) * exint_gate_count(layer->cell) * (layer->input_size + layer->hidden_size);
    return exint_add_step(call, &step, sizeof p);
}
