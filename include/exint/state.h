/* A state is one sequence of a decoder: its length, and all that the model gives as a "present" to be fed back as a
 * "past". It belongs to a model, any session of which may extend it. Use it from one thread at a time.
 * A call that fails leaves every state as it was. */
#ifndef EXINT_STATE_H
#define EXINT_STATE_H

#include "model.h"
#include "session.h"
#include "status.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct exint_state exint_state;

/* The names of an input, and of the output that it takes in the next run. */
typedef struct {
    const char *past, *present;
} exint_state_pair;

typedef struct {
    size_t size;

    /* If there are none, an input is paired with the output whose name has "present" in place of "past_key_values" or
     * of "past". */
    const exint_state_pair *pairs;
    size_t pair_count;

    size_t max_length; /* positions; 0: as many as the model takes */
    int cache_bits;    /* 8 or 4 keeps keys and values as codes, which changes the results; 0: as floats */
} exint_state_options;

/* An empty sequence. */
EXINT_API exint_status exint_state_create(exint_model *model, const exint_state_options *options, exint_state **state,
                                          exint_error *error);
EXINT_API void exint_state_release(exint_state *state);

/* A copy, which goes its own way. */
EXINT_API exint_status exint_state_fork(exint_state *state, exint_state **copy, exint_error *error);

/* Keeps the first `length` positions. At 0, an encoder's cache goes too. */
EXINT_API exint_status exint_state_truncate(exint_state *state, size_t length, exint_error *error);

EXINT_API size_t exint_state_length(const exint_state *state);

/* Whether that output of the model is a present, which goes into the state and not to the caller. */
EXINT_API bool exint_state_keeps(const exint_state *state, size_t output);

typedef struct {
    size_t size;
    bool last_only; /* the first output, [batch, positions, ...], is computed for the last position alone */
} exint_advance_options;

/* Runs the session on the inputs that are set, whose row i extends states[i]. The states may differ in length.
 *
 * Leave the presents and use_cache_branch unset, and the pasts too, unless one without positions is to start empty
 * states from other than zeros. attention_mask, position_ids and cache_position are filled in where they are unset, and
 * an input that this run does not read may be left out. */
EXINT_API exint_status exint_session_advance(exint_session *session, exint_state *const *states, size_t count,
                                             const exint_advance_options *options, exint_error *error);

#endif
