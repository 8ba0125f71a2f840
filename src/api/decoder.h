/* How a model runs with states: what its inputs are for, and the graphs that are run in place of its own. A decoder is
 * made once for a list of pairs, never changes, and lives as long as the model. */
#ifndef EXINT_API_DECODER_H
#define EXINT_API_DECODER_H

#include "api/model.h"

#include <exint/state.h>

typedef enum {
    EXINT_PAIR_COPIED, /* the present is copied into the state, and fed back */
    EXINT_PAIR_FIXED,  /* likewise, but only the first run makes it: an encoder's cache */
    EXINT_PAIR_KEYS,   /* attention appends to the state's own rows, and the past is a shape without data */
    EXINT_PAIR_VALUES  /* likewise */
} exint_pair_kind;

typedef struct {
    size_t input, output;
    exint_pair_kind kind;
    int batch_axis, length_axis; /* -1 if it has none */
    size_t values;               /* for keys: the pair of their values */
} exint_pair;

static inline bool exint_pair_has_rows(const exint_pair *pair) { return pair->kind >= EXINT_PAIR_KEYS; }

static inline bool exint_pair_grows(const exint_pair *pair) {
    return pair->kind != EXINT_PAIR_FIXED && pair->length_axis >= 0;
}

typedef enum {
    EXINT_ROLE_NONE, /* the caller's */
    EXINT_ROLE_PAST,
    EXINT_ROLE_BRANCH,        /* false in the first run */
    EXINT_ROLE_MASK,          /* [batch, past + new] */
    EXINT_ROLE_POSITIONS,     /* [batch, new] */
    EXINT_ROLE_CACHE_POSITION /* [new] */
} exint_role;

typedef struct exint_decoder {
    exint_arena arena;
    exint_pair *pairs;
    size_t pair_count;
    exint_role *roles; /* of each input */
    size_t tokens;     /* the input whose shape is [batch, new positions, ...] */
    size_t logits;     /* the first output that is no present; the count of outputs if there is none */
    bool has_branch;

    /* Whether the results stay the same when the past is padded at its start, and the mask hides that. Sequences of
     * different lengths can then be a batch. */
    bool takes_padding;
    bool takes_rounding; /* ... and nothing that is computed, not even a mask, can depend on the padding */

    /* By whether it is the first run of a model with a branch, and whether the logits are the last position's only.
     * They have the model's inputs and outputs, of which a present that is not made is empty. */
    exint_graph graphs[2][2];
    struct exint_decoder *next;
} exint_decoder;

/* Any thread may call this. */
exint_status exint_model_decoder(exint_model *model, const exint_state_pair *pairs, size_t count,
                                 const exint_decoder **decoder, exint_error *error);

/* Frees a list. */
void exint_decoders_destroy(exint_decoder *first);

/* For decoder.c: makes the graphs, and sets what follows from them. */
exint_status exint_decoder_make_graphs(exint_decoder *decoder, const exint_graph *original, exint_error *error);

/* The input that has a role; the count of inputs if none has. */
static inline size_t exint_find_role(const exint_decoder *decoder, const exint_graph *graph, exint_role role) {
    size_t index = 0;
    while (index < graph->input_count && decoder->roles[index] != role) index++;
    return index;
}

#endif
