/* One run of a session that extends a batch of states. */
#ifndef EXINT_API_ADVANCE_H
#define EXINT_API_ADVANCE_H

#include "api/session.h"
#include "api/state.h"

typedef struct {
    exint_session *session;
    const exint_decoder *decoder;
    const exint_graph *graph;
    exint_state *const *states;
    size_t count;
    size_t added;   /* positions, to each sequence */
    size_t longest; /* of the sequences, before the run */
    size_t padded;  /* the length that the model is told its past has; each sequence is at the end of that */
    exint_sequence *sequences;
    exint_error *error;
} exint_advance;

/* Sets the inputs that the caller has left out, or that the states replace. */
exint_status exint_fill_inputs(const exint_advance *advance);

/* After the run: all states take their part of the presents that are copied, or on failure none. */
exint_status exint_keep_presents(const exint_advance *advance);

/* Sets the input of the pair with that index, which is one that is copied. */
exint_status exint_feed_past(const exint_advance *advance, size_t index);

/* Sets an input to zeros in the session's own memory, and points *data at them. */
exint_status exint_feed_zeros(const exint_advance *advance, size_t input, const exint_shape *shape, char **data);

#endif
