/* The inside of a state. */
#ifndef EXINT_API_STATE_H
#define EXINT_API_STATE_H

#include "api/decoder.h"

/* What a state holds of one pair. Nothing in it counts while the state's length is 0. */
typedef struct {
    char *data;
    size_t bytes;
    exint_shape shape;                 /* of a copy, which is dense */
    size_t heads, capacity, row_bytes; /* of rows, which are [heads][capacity] */
} exint_holding;

struct exint_state {
    exint_model *model;
    const exint_decoder *decoder;
    size_t length, max_length;
    unsigned bits; /* of an element of the rows */
    atomic_bool is_in_use;
    exint_holding holdings[];
};

/* Fails if another call has the state, or this one has it already. */
exint_status exint_state_seize(exint_state *state, exint_error *error);
static inline void exint_state_yield(exint_state *state) { atomic_store(&state->is_in_use, false); }

/* These two make room in a holding, and keep what it has. */
exint_status exint_reserve_rows(exint_state *state, size_t pair, size_t heads, size_t row_bytes, size_t rows,
                                exint_error *error);
exint_status exint_reserve_copy(exint_state *state, size_t pair, size_t bytes, exint_error *error);

#endif
