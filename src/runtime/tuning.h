/* A tuning says how to run each shape of layer, for one model on one kind of processor. docs/tuning.md has the
 * format of its file. */
#ifndef EXINT_RUNTIME_TUNING_H
#define EXINT_RUNTIME_TUNING_H

#include "base/map.h"
#include "plan/builder.h"

typedef struct exint_tuned_layer {
    exint_conv_choice choice;
    void *trials; /* the tuner's */
    struct exint_tuned_layer *next;
    char shape[];
} exint_tuned_layer;

typedef struct {
    exint_map by_shape;
    exint_tuned_layer *first, *last;
} exint_tuning;

static inline exint_tuning exint_empty_tuning(exint_arena *arena) { return (exint_tuning){.by_shape.arena = arena}; }

/* A layer's shape as one line of text, which is its key in a tuning. */
typedef struct {
    char text[400];
} exint_layer_shape;

exint_layer_shape exint_shape_of_layer(const exint_weights *weights, const exint_conv_problem *problem);

/* Finds the layer of that shape, or adds one that is left to the cost model. */
exint_status exint_tuning_layer(exint_tuning *tuning, const char *shape, exint_tuned_layer **layer, exint_error *error);

/* A chooser whose `user` is a tuning. */
exint_conv_chooser exint_choose_tuned;

/* Tells a model from others, by the bytes of all its parts. They are mapped files if the graph has any. */
uint64_t exint_fingerprint(const exint_graph *graph, const exint_part *parts, size_t count);

/* Fails if writing to `path` would destroy something other than an earlier tuning. */
exint_status exint_tuning_may_replace(const char *path, exint_error *error);

exint_status exint_tuning_write(const exint_tuning *tuning, exint_context *context, uint64_t fingerprint,
                                const char *path, exint_error *error);

/* What the last line of the file must give. */
uint64_t exint_tuning_checksum(exint_bytes file);

/* Fills an empty tuning. A file that is whole, but was made for something else, leaves it empty and sets `mismatch`. */
exint_status exint_tuning_read(exint_tuning *tuning, const exint_context *context, uint64_t fingerprint,
                               const char *path, exint_error *mismatch, exint_error *error);

#endif
