/* A state's memory, and all that is done to it without running the model. */
#include "api/state.h"

#include "base/size.h"

#include <string.h>

static exint_heap *heap_of(const exint_state *state) { return &state->model->build.context->heap; }

static const exint_value_info *past_of(const exint_state *state, size_t pair) {
    return &state->model->graph.inputs[state->decoder->pairs[pair].input].info;
}

static exint_status create(exint_model *model, const exint_decoder *decoder, unsigned bits, size_t max_length,
                           exint_state **state, exint_error *error) {
    size_t bytes = sizeof **state + decoder->pair_count * sizeof(exint_holding);
    EXINT_TRY(exint_allocate_zeroed(&model->build.context->heap, 1, bytes, (void *)state, error));
    atomic_fetch_add(&model->references, 1);
    (*state)->model = model;
    (*state)->decoder = decoder;
    (*state)->bits = bits;
    (*state)->max_length = max_length;
    atomic_init(&(*state)->is_in_use, false);
    return EXINT_OK;
}

static exint_status check_packing(const exint_decoder *decoder, const exint_graph *graph, exint_error *error) {
    bool has_rows = false;
    for (size_t i = 0; i < decoder->pair_count; i++) has_rows |= exint_pair_has_rows(&decoder->pairs[i]);
    for (const exint_pair *pair = decoder->pairs; pair < decoder->pairs + decoder->pair_count; pair++)
        if (pair->kind == EXINT_PAIR_COPIED && (pair->length_axis >= 0 || !has_rows))
            return exint_fail(error, EXINT_UNSUPPORTED,
                              "input '%s' cannot be kept as codes, as it is not the float32 cache of a fused attention",
                              graph->inputs[pair->input].info.name);
    return EXINT_OK;
}

exint_status exint_state_create(exint_model *model, const exint_state_options *options, exint_state **state,
                                exint_error *error) {
    if (!state) return exint_fail(error, EXINT_INVALID, "state is NULL");
    *state = NULL;
    if (!model) return exint_fail(error, EXINT_INVALID, "model is NULL");
    exint_state_options given;
    EXINT_TRY(exint_read_sized(options, &given, sizeof given, "exint_state_options", error));
    if (given.cache_bits != 0 && given.cache_bits != 8 && given.cache_bits != 4)
        return exint_fail(error, EXINT_INVALID, "cache_bits is %d; expected 8 or 4", given.cache_bits);
    const exint_decoder *decoder;
    EXINT_TRY(exint_model_decoder(model, given.pairs, given.pair_count, &decoder, error));
    if (given.cache_bits) EXINT_TRY(check_packing(decoder, &model->graph, error));
    size_t max_length = given.max_length ? exint_min(given.max_length, INT32_MAX) : INT32_MAX;
    return create(model, decoder, given.cache_bits ? (unsigned)given.cache_bits : 32, max_length, state, error);
}

void exint_state_release(exint_state *state) {
    if (!state) return;
    exint_model *model = state->model;
    for (size_t i = 0; i < state->decoder->pair_count; i++) exint_free(heap_of(state), state->holdings[i].data);
    exint_free(heap_of(state), state);
    exint_model_release(model);
}

size_t exint_state_length(const exint_state *state) { return state ? state->length : 0; }

bool exint_state_keeps(const exint_state *state, size_t output) {
    for (size_t i = 0; state && i < state->decoder->pair_count; i++)
        if (state->decoder->pairs[i].output == output) return true;
    return false;
}

exint_status exint_state_seize(exint_state *state, exint_error *error) {
    if (!state) return exint_fail(error, EXINT_INVALID, "the state is NULL");
    if (!atomic_exchange(&state->is_in_use, true)) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "the state is in use, twice in one batch or by another thread");
}

/* Allocates `wanted` units, or if those would pass a limit `*count`, which it sets to the number that it got. */
static exint_status allocate_ahead(exint_heap *heap, size_t wanted, size_t unit, size_t *count, char **data,
                                   exint_error *error) {
    exint_status status = exint_allocate(heap, wanted, unit, (void *)data, error);
    if (status == EXINT_OK) *count = wanted;
    return status == EXINT_LIMIT ? exint_allocate(heap, *count, unit, (void *)data, error) : status;
}

/* Growing by a share keeps the time for all the moves in proportion to the length. Under a cap, the room that one
 * holding takes ahead is room that the next may lack. */
static size_t with_room(const exint_state *state, size_t count, size_t least_room) {
    return heap_of(state)->limit ? count : count + exint_max(count / 4, least_room);
}

static void copy_rows(const exint_holding *from, const exint_holding *to, size_t rows) {
    for (size_t head = 0; rows && head < from->heads; head++)
        memcpy(to->data + head * to->capacity * to->row_bytes, from->data + head * from->capacity * from->row_bytes,
               rows * from->row_bytes);
}

exint_status exint_reserve_rows(exint_state *state, size_t pair, size_t heads, size_t row_bytes, size_t rows,
                                exint_error *error) {
    enum { LEAST_ROOM = 64, STEP = 16 };
    exint_holding *old = &state->holdings[pair], grown = {.heads = heads, .capacity = rows, .row_bytes = row_bytes};
    bool is_alike = old->heads == heads && old->row_bytes == row_bytes;
    if (is_alike && old->capacity >= rows) return EXINT_OK;
    if (!is_alike && state->length)
        return exint_fail(error, EXINT_INVALID, "the heads of '%s' have changed in number or size",
                          past_of(state, pair)->name);
    size_t wanted = exint_min(exint_round_up(with_room(state, rows, LEAST_ROOM), STEP), state->max_length);
    EXINT_TRY(allocate_ahead(heap_of(state), wanted, exint_checked_mul(heads, row_bytes), &grown.capacity, &grown.data,
                             error));
    copy_rows(old, &grown, state->length);
    exint_free(heap_of(state), old->data);
    *old = grown;
    return EXINT_OK;
}

static size_t copy_bytes(const exint_state *state, size_t pair) {
    return exint_shape_count(&state->holdings[pair].shape) * exint_type_size(past_of(state, pair)->type);
}

exint_status exint_reserve_copy(exint_state *state, size_t pair, size_t bytes, exint_error *error) {
    exint_holding *holding = &state->holdings[pair];
    if (holding->data && holding->bytes >= bytes) return EXINT_OK;
    char *data;
    size_t wanted = holding->data ? with_room(state, bytes, 0) : bytes;
    EXINT_TRY(allocate_ahead(heap_of(state), wanted, 1, &bytes, &data, error));
    if (state->length && holding->data) memcpy(data, holding->data, copy_bytes(state, pair));
    exint_free(heap_of(state), holding->data);
    holding->data = data;
    holding->bytes = bytes;
    return EXINT_OK;
}

static exint_status copy_holdings(const exint_state *state, exint_state *copy, exint_error *error) {
    for (size_t i = 0; state->length && i < state->decoder->pair_count; i++) {
        const exint_holding *from = &state->holdings[i];
        if (exint_pair_has_rows(&state->decoder->pairs[i])) {
            EXINT_TRY(exint_reserve_rows(copy, i, from->heads, from->row_bytes, state->length, error));
            copy_rows(from, &copy->holdings[i], state->length);
        } else {
            EXINT_TRY(exint_reserve_copy(copy, i, copy_bytes(state, i), error));
            memcpy(copy->holdings[i].data, from->data, copy_bytes(state, i));
            copy->holdings[i].shape = from->shape;
        }
    }
    copy->length = state->length;
    return EXINT_OK;
}

exint_status exint_state_fork(exint_state *state, exint_state **copy, exint_error *error) {
    if (!copy) return exint_fail(error, EXINT_INVALID, "copy is NULL");
    *copy = NULL;
    EXINT_TRY(exint_state_seize(state, error));
    exint_state *made;
    exint_status status = create(state->model, state->decoder, state->bits, state->max_length, &made, error);
    if (status == EXINT_OK) status = copy_holdings(state, made, error);
    exint_state_yield(state);
    if (status == EXINT_OK)
        *copy = made;
    else
        exint_state_release(made);
    return status;
}

static void shorten_copy(exint_state *state, size_t pair, size_t length) {
    exint_holding *holding = &state->holdings[pair];
    int axis = state->decoder->pairs[pair].length_axis;
    size_t runs = exint_shape_span(&holding->shape, 0, axis), size = exint_type_size(past_of(state, pair)->type);
    size_t bytes = exint_shape_span(&holding->shape, axis + 1, holding->shape.rank) * size;
    for (size_t run = 1; bytes && run < runs; run++)
        memmove(holding->data + run * length * bytes, holding->data + run * state->length * bytes, length * bytes);
    holding->shape.dims[axis] = (int64_t)length;
}

static exint_status cut_back(exint_state *state, size_t length, exint_error *error) {
    const exint_decoder *decoder = state->decoder;
    if (length > state->length)
        return exint_fail(error, EXINT_INVALID, "cannot cut a sequence of %zu positions back to %zu", state->length,
                          length);
    bool keeps_a_part = length > 0 && length < state->length;
    for (size_t i = 0; keeps_a_part && i < decoder->pair_count; i++) {
        int axis = decoder->pairs[i].length_axis;
        if (decoder->pairs[i].kind == EXINT_PAIR_COPIED &&
            (axis < 0 || (size_t)state->holdings[i].shape.dims[axis] != state->length))
            return exint_fail(error, EXINT_UNSUPPORTED,
                              "'%s' does not keep each position apart, so it can be cut back only to 0; fork instead",
                              past_of(state, i)->name);
    }
    for (size_t i = 0; keeps_a_part && i < decoder->pair_count; i++)
        if (decoder->pairs[i].kind == EXINT_PAIR_COPIED) shorten_copy(state, i, length);
    state->length = length;
    return EXINT_OK;
}

exint_status exint_state_truncate(exint_state *state, size_t length, exint_error *error) {
    EXINT_TRY(exint_state_seize(state, error));
    exint_status status = cut_back(state, length, error);
    exint_state_yield(state);
    return status;
}
