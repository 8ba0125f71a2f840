#include "quantizer/matrices.h"

#include "passes/channels.h"
#include "quantizer/weights.h"

/* In the 4-bit scheme, the share of the weights that may have 8 bits: for their place in the graph, and with those that
 * get them for their errors. Feedback leaves little for the second kind to gain. */
static const double MOST_BY_PLACE = 1.0 / 3, MOST_BY_ERROR = 1.0 / 8;

/* A matrix is sensitive if its relative error is this many times the mean. */
static const double FAR_WORSE = 2;

/* A table's rows are also read as they are, so no direction of their errors is free. */
static const float TABLE_DOUBT = 0.1F;

static bool multiplies_by_blocks(const exint_calibrator *c, const exint_site *layer) {
    return exint_has_blocks(&c->options) && layer->role == EXINT_ROLE_PRODUCT &&
           exint_node_at(layer)->op != EXINT_OP_CONV;
}

static exint_site *input_site(const exint_calibrator *c, const exint_site *layer) {
    return &c->sites[exint_node_at(layer)->inputs->value->id];
}

static exint_float_weights weights_of(const exint_node *product) {
    const exint_constant *matrix = exint_constant_input(product, 1);
    int axis = exint_weight_axis(product);
    size_t depth = (size_t)matrix->shape.dims[!axis], columns = (size_t)matrix->shape.dims[axis];
    return (exint_float_weights){.data = matrix->data,
                                 .depth = depth,
                                 .columns = columns,
                                 .depth_stride = axis ? columns : 1,
                                 .column_stride = axis ? 1 : depth};
}

static exint_status want_moments(exint_calibrator *c, const exint_site *layer, exint_error *error) {
    exint_site *input = input_site(c, layer);
    if (input->moments || !input->value) return EXINT_OK;
    exint_moments *moments;
    size_t bytes = exint_checked_mul(c->context->threads, exint_moments_scratch_bytes(EXINT_SPAN));
    if (!c->moments_scratch)
        EXINT_TRY(exint_arena_take_raw(&c->graph.arena, bytes, (void *)&c->moments_scratch, error));
    EXINT_TRY(
        exint_moments_create(c->context, &c->graph.arena, weights_of(exint_node_at(layer)).depth, &moments, error));
    input->moments = moments;
    return EXINT_OK;
}

exint_status exint_want_moments(exint_calibrator *c, exint_error *error) {
    for (size_t i = 0; i < c->layer_count && c->options.scheme == EXINT_SCHEME_4BIT; i++)
        if (multiplies_by_blocks(c, c->layers[i])) EXINT_TRY(want_moments(c, c->layers[i], error));
    return EXINT_OK;
}

static void add_moments(const void *job, size_t id, size_t thread) {
    const exint_calibrator *c = job;
    const exint_site *site = &c->sites[id];
    if (!site->moments || !site->watched) return;
    exint_constant input = exint_probe_output(&c->observer, site->watched);
    exint_moments_add(c->context, site->moments, exint_shape_count(&input.shape) / site->moments->channels, input.data,
                      c->moments_scratch + thread * exint_moments_scratch_bytes(EXINT_SPAN));
}

void exint_add_moments(const exint_calibrator *c) {
    if (c->moments_scratch) exint_pool_run(c->context->pool, add_moments, c, c->graph.value_count);
}

static exint_status list_matrices(exint_calibrator *c, exint_error *error) {
    c->matrix_count = 0;
    EXINT_TRY(exint_arena_take(&c->results, c->layer_count, sizeof *c->matrices, (void *)&c->matrices, error));
    for (size_t i = 0; i < c->layer_count; i++) {
        if (!multiplies_by_blocks(c, c->layers[i])) continue;
        const exint_node *node = exint_node_at(c->layers[i]);
        exint_block_matrix own = {.index = c->matrix_count,
                                  .value = node->inputs[1].value,
                                  .axis = exint_weight_axis(node),
                                  .weights = weights_of(node),
                                  .first_reader = node};
        exint_block_matrix *m = c->matrices;
        while (m->value && (m->value != own.value || m->axis != own.axis)) m++;
        if (!m->value) c->matrices[c->matrix_count++] = own;
        c->layers[i]->matrix = m;
    }
    for (size_t i = 0; i < c->layer_count && !c->options.standard_onnx; i++) {
        if (c->layers[i]->role != EXINT_ROLE_TABLE) continue;
        for (exint_block_matrix *m = c->matrices; m < c->matrices + c->matrix_count; m++)
            if (m->value == exint_node_at(c->layers[i])->inputs->value && m->axis == 0)
                m->is_table = true, c->layers[i]->matrix = m;
    }
    return EXINT_OK;
}

/* Feedback would make no difference that shows in 8 bits. */
static exint_status find_feedback(const exint_calibrator *c, const exint_block_matrix *m, exint_arena *arena,
                                  exint_feedback *feedback, exint_error *error) {
    const exint_moments **moments;
    size_t count = 0;
    EXINT_TRY(exint_arena_take(arena, c->layer_count, sizeof(exint_moments *), (void *)&moments, error));
    for (size_t i = 0; i < c->layer_count && m->codes.bits == 4; i++) {
        const exint_site *layer = c->layers[i];
        const exint_moments *own =
            layer->matrix == m && layer->role == EXINT_ROLE_PRODUCT ? input_site(c, layer)->moments : NULL;
        if (own && own->channels == m->weights.depth) moments[count++] = own;
    }
    return exint_find_feedback(c->context, arena, m->weights.depth, moments, count, m->is_table ? TABLE_DOUBT : 0,
                               feedback, error);
}

static exint_status round_matrix(exint_calibrator *c, exint_block_matrix *m, exint_error *error) {
    enum { BYTE_BLOCK = 64 }; /* among nibbles, bytes can spare half their scales */
    exint_block_codes *b = &m->codes;
    const size_t depth = m->weights.depth, columns = m->weights.columns;
    if (exint_check_weights(m->value->constant, error) != EXINT_OK)
        return exint_fail_at(m->first_reader, error, EXINT_INVALID);
    *b = (exint_block_codes){.bits = b->bits, .block = c->options.block_size};
    if (b->bits == 8 && c->options.scheme == EXINT_SCHEME_4BIT && depth % BYTE_BLOCK == 0)
        b->block = exint_max(b->block, BYTE_BLOCK);
    b->blocks = exint_divide_up(depth, b->block);
    EXINT_TRY(exint_arena_take(&c->results, columns, exint_code_row_bytes(b), (void *)&b->codes, error));
    EXINT_TRY(exint_arena_take(&c->results, columns, b->blocks * sizeof *b->scales, (void *)&b->scales, error));
    if (b->bits == 4)
        EXINT_TRY(exint_arena_take(&c->results, columns, exint_zero_row_bytes(b), (void *)&b->zeros, error));

    exint_arena scratch = {.heap = &c->context->heap};
    exint_feedback feedback;
    exint_status status = find_feedback(c, m, &scratch, &feedback, error);
    if (status == EXINT_OK)
        status = exint_round_blocks(c->context, &m->weights, &feedback, b, &m->relative_error, error);
    exint_arena_free(&scratch);
    return status;
}

static double size_of(const exint_block_matrix *m) { return (double)m->weights.depth * (double)m->weights.columns; }

/* `room` is how many more weights may have 8 bits. */
static void widen_if_room(exint_block_matrix *m, double *room) {
    if (m->codes.bits == 8 || size_of(m) > *room) return;
    m->codes.bits = 8;
    *room -= size_of(m);
}

static void widen_by_place(const exint_calibrator *c, bool (*is_sensitive)(const exint_node *), double *room) {
    for (size_t i = 0; i < c->layer_count; i++)
        if (multiplies_by_blocks(c, c->layers[i]) && is_sensitive(exint_node_at(c->layers[i])))
            widen_if_room(c->layers[i]->matrix, room);
}

/* The worst first. */
static exint_status widen_by_error(exint_calibrator *c, double room, exint_error *error) {
    exint_block_matrix *const end = c->matrices + c->matrix_count;
    double total = 0, count = 0;
    for (const exint_block_matrix *m = c->matrices; m < end; m++)
        if (m->codes.bits == 4) total += m->relative_error, count++;
    for (;;) {
        exint_block_matrix *worst = NULL;
        for (exint_block_matrix *m = c->matrices; m < end; m++)
            if (m->codes.bits == 4 && size_of(m) <= room && (!worst || m->relative_error > worst->relative_error))
                worst = m;
        if (!worst || worst->relative_error <= FAR_WORSE * total / count) return EXINT_OK;
        widen_if_room(worst, &room);
        EXINT_TRY(round_matrix(c, worst, error));
    }
}

exint_status exint_round_matrices(exint_calibrator *c, exint_error *error) {
    if (!exint_has_blocks(&c->options)) return EXINT_OK;
    EXINT_TRY(list_matrices(c, error));
    double weights = 0;
    for (exint_block_matrix *m = c->matrices; m < c->matrices + c->matrix_count; m++) {
        m->codes.bits = c->options.scheme == EXINT_SCHEME_4BIT ? 4 : 8;
        weights += size_of(m);
    }
    double room = c->options.uniform_bits ? 0 : MOST_BY_PLACE * weights;
    widen_by_place(c, exint_makes_output, &room);
    widen_by_place(c, exint_makes_values, &room);
    for (size_t i = 0; i < c->matrix_count; i++) {
        EXINT_TRY(exint_report_progress(c->context, "rounding weights", i, c->matrix_count, error));
        EXINT_TRY(round_matrix(c, &c->matrices[i], error));
    }
    return widen_by_error(c, room - (MOST_BY_PLACE - MOST_BY_ERROR) * weights, error);
}
