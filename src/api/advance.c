#include "api/advance.h"

#include "base/size.h"

/* The cache source of steps/attention.h. Only now are the number and the size of the heads known. */
static exint_status open_cache(void *user, size_t cache, const exint_attention *attention,
                               const exint_sequence **sequences, exint_error *error) {
    const exint_advance *a = user;
    if (attention->batch != a->count || attention->new_keys != a->added)
        return exint_fail(error, EXINT_INVALID, "it has %zu new position(s) in %zu sequence(s); expected %zu in %zu",
                          attention->new_keys, attention->batch, a->added, a->count);
    const size_t pairs[] = {cache, a->decoder->pairs[cache].values}, sizes[] = {attention->depth, attention->width};
    for (size_t i = 0; i < a->count; i++) {
        exint_state *state = a->states[i];
        exint_sequence *sequence = &a->sequences[i];
        *sequence = (exint_sequence){.bits = state->bits, .past_length = state->length, .new_length = a->added};
        if (attention->mask_columns == a->padded + a->added) sequence->mask_start = a->padded - state->length;
        for (size_t part = 0; part < 2; part++) {
            size_t row_bytes = exint_cache_row_bytes(state->bits, sizes[part]);
            EXINT_TRY(exint_reserve_rows(state, pairs[part], attention->key_heads, row_bytes, state->length + a->added,
                                         error));
            const exint_holding *rows = &state->holdings[pairs[part]];
            sequence->past[part] = sequence->present[part] =
                (exint_head_rows){rows->data, (ptrdiff_t)(rows->capacity * row_bytes), (ptrdiff_t)row_bytes};
        }
    }
    *sequences = a->sequences;
    return EXINT_OK;
}

static exint_status check_states(const exint_advance *a) {
    for (size_t i = 0; i < a->count; i++) {
        if (a->states[i]->model != a->session->model)
            return exint_fail(a->error, EXINT_INVALID, "state %zu belongs to another model", i);
        if (a->states[i]->decoder != a->decoder)
            return exint_fail(a->error, EXINT_INVALID, "states 0 and %zu pair inputs and outputs differently", i);
    }
    const exint_graph *graph = &a->session->model->graph;
    for (const exint_pair *pair = a->decoder->pairs; pair < a->decoder->pairs + a->decoder->pair_count; pair++)
        if (a->session->outputs[pair->output].is_set)
            return exint_fail(a->error, EXINT_INVALID, "output '%s' goes into the state, and must not be set",
                              graph->outputs[pair->output].info.name);
    return EXINT_OK;
}

static exint_status count_new_positions(exint_advance *a) {
    const exint_binding *tokens = &a->session->inputs[a->decoder->tokens];
    const char *name = a->session->model->graph.inputs[a->decoder->tokens].info.name;
    if (!tokens->is_set) return exint_fail(a->error, EXINT_INVALID, "input '%s' is missing", name);
    const exint_shape *shape = &tokens->tensor.shape;
    a->added = shape->rank > 1 ? (size_t)shape->dims[1] : 1;
    if (!a->added || (shape->rank ? (size_t)shape->dims[0] : 1) != a->count)
        return exint_fail(a->error, EXINT_INVALID,
                          "input '%s' has shape %s; expected one or more positions for each of %zu state(s)", name,
                          exint_shape_text(shape).text, a->count);
    return EXINT_OK;
}

/* Where it can be, the past is rounded up, so that one plan serves many runs. Its end, with the new
 * positions, is a round number, since a model's own limit is one. */
static exint_status choose_lengths(exint_advance *a) {
    enum { ROUND = 64 };
    size_t shortest = SIZE_MAX;
    for (size_t i = 0; i < a->count; i++) {
        const exint_state *state = a->states[i];
        if (a->added > state->max_length - state->length)
            return exint_fail(a->error, EXINT_LIMIT, "%zu more position(s) after %zu would pass the max_length of %zu",
                              a->added, state->length, state->max_length);
        shortest = exint_min(shortest, state->length);
        a->longest = exint_max(a->longest, state->length);
    }
    if (shortest != a->longest && !a->decoder->takes_padding)
        return exint_fail(a->error, EXINT_UNSUPPORTED,
                          "the sequences have %zu and %zu positions, but this model counts positions by its past's "
                          "length, and so needs one length in a batch",
                          shortest, a->longest);
    if (!shortest && a->longest && a->decoder->has_branch)
        return exint_fail(a->error, EXINT_UNSUPPORTED,
                          "this model cannot start a sequence in a batch that extends one");
    bool rounds = a->longest && a->decoder->takes_rounding;
    a->padded = rounds ? exint_round_up(a->longest + a->added, ROUND) - a->added : a->longest;
    return EXINT_OK;
}

static exint_status choose_graph(exint_advance *a, bool last_only) {
    const exint_decoder *decoder = a->decoder;
    a->graph = &decoder->graphs[decoder->has_branch && !a->longest][last_only];
    if (!last_only || decoder->logits == a->graph->output_count) return EXINT_OK;
    const exint_value_info *logits = &a->graph->outputs[decoder->logits].info;
    if (logits->rank == 3 || logits->rank < 0) return EXINT_OK;
    return exint_fail(a->error, EXINT_INVALID, "last_only needs an output of 3 axes, and '%s' has %d", logits->name,
                      logits->rank);
}

/* A model may answer a position that it lacks with an empty slice of its table, and so with no result. */
static exint_status check_result(const exint_advance *a) {
    if (a->decoder->logits == a->graph->output_count) return EXINT_OK;
    exint_tensor result = {.size = sizeof result};
    EXINT_TRY(exint_session_output(a->session, a->decoder->logits, &result, a->error));
    if (result.rank != 3 || result.shape[1]) return EXINT_OK;
    return exint_fail(a->error, EXINT_INVALID, "output '%s' has no positions",
                      a->graph->outputs[a->decoder->logits].info.name);
}

static exint_status run_filled(exint_advance *a) {
    exint_session *session = a->session;
    EXINT_TRY(
        exint_grow(&session->build.context->heap, &session->sequences, a->count * sizeof *a->sequences, a->error));
    a->sequences = (exint_sequence *)session->sequences.data;
    session->caches = (exint_cache_source){open_cache, a};
    session->graph = a->graph;
    exint_status status = exint_session_run(session, a->error);
    session->graph = &session->model->graph;
    if (status == EXINT_OK) status = check_result(a);
    if (status == EXINT_OK) status = exint_keep_presents(a);
    if (status == EXINT_OK) return status;
    return exint_fail_in(a->error, status, "adding %zu position(s) to %zu", a->added, a->longest);
}

/* Leaves the session's inputs as they were. The caller's mask is checked and then replaced. */
static exint_status fill_and_run(exint_advance *a) {
    exint_session *session = a->session;
    size_t inputs = a->graph->input_count, mask = exint_find_role(a->decoder, a->graph, EXINT_ROLE_MASK);
    const exint_binding given_mask = mask < inputs ? session->inputs[mask] : (exint_binding){0};
    exint_status status = exint_fill_inputs(a);
    if (status == EXINT_OK) status = run_filled(a);
    for (exint_binding *input = session->inputs; input < session->inputs + inputs; input++)
        if (input->is_filled) *input = (exint_binding){.staging = input->staging};
    if (given_mask.is_set) {
        session->inputs[mask].is_set = true;
        session->inputs[mask].tensor = given_mask.tensor;
    }
    return status;
}

/* A run that fails at the memory cap has given way already. Joining the pasts and keeping the presents have not. */
static exint_status advance_seized(exint_advance *a, bool last_only) {
    exint_session *session = a->session;
    a->decoder = a->states[0]->decoder;
    EXINT_TRY(check_states(a));
    EXINT_TRY(count_new_positions(a));
    EXINT_TRY(choose_lengths(a));
    EXINT_TRY(choose_graph(a, last_only));
    bool may_repeat = session->build.context->heap.limit && !exint_session_feeds_back(session);
    exint_status status = fill_and_run(a);
    if (may_repeat && exint_may_have_met_cap(session, status) && session->memory.data) {
        exint_session_give_way(session);
        status = fill_and_run(a);
    }
    for (size_t i = 0; status == EXINT_OK && i < a->count; i++) a->states[i]->length += a->added;
    return status;
}

exint_status exint_session_advance(exint_session *session, exint_state *const *states, size_t count,
                                   const exint_advance_options *options, exint_error *error) {
    if (!session) return exint_fail(error, EXINT_INVALID, "session is NULL");
    if (!states || !count) return exint_fail(error, EXINT_INVALID, "there are no states");
    exint_advance_options given;
    EXINT_TRY(exint_read_sized(options, &given, sizeof given, "exint_advance_options", error));
    exint_status status = EXINT_OK;
    size_t seized = 0;
    while (seized < count && (status = exint_state_seize(states[seized], error)) == EXINT_OK) seized++;
    exint_advance advance = {.session = session, .states = states, .count = count, .error = error};
    if (status == EXINT_OK) status = advance_seized(&advance, given.last_only);
    while (seized > 0) exint_state_yield(states[--seized]);
    if (status != EXINT_OK) session->has_run = false;
    return status;
}
