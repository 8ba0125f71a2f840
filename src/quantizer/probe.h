/* A probe runs its own copy of a graph, which may first be changed and have inner values made outputs. */
#ifndef EXINT_QUANTIZER_PROBE_H
#define EXINT_QUANTIZER_PROBE_H

#include "onnx/write.h"
#include "runtime/plan.h"

/* What a run has shown of a value that lies in a branch or a loop, and so cannot be an output. */
typedef struct {
    bool is_inside, is_fresh;
    exint_constant tensor;
    exint_growing_buffer copy;
} exint_sighting;

/* Starts as zeros, and is closed whether or not it was opened. It must not be moved. */
typedef struct {
    exint_graph graph;
    exint_value *values;      /* the copies, by the ids that they share with their originals */
    exint_tensor_note *notes; /* on them, for a file */
    exint_build_options build;
    exint_plan *plan;
    exint_growing_buffer memory;

    /* Optional. Called during a run, before a turn of a loop replaces the values of an earlier one. */
    exint_status (*after_turn)(void *user, exint_error *error);
    void *user;

    exint_sighting *sightings; /* by output */
    bool is_running;
} exint_probe;

/* The copy shares the original's constants, quants and names. It has room for `spare` more inputs and outputs. */
exint_status exint_probe_open(exint_probe *probe, exint_context *context, const exint_graph *original, size_t spare,
                              exint_error *error);
void exint_probe_close(exint_probe *probe);

/* Makes a value of the original an output, and returns its index. In a branch or a loop it must be float32. */
size_t exint_probe_watch(exint_probe *probe, const exint_value *value);

/* The first run lowers the graph. After a failure to do that, every run fails. */
exint_status exint_probe_run(exint_probe *probe, const exint_constant *inputs, exint_error *error);

/* Valid until the next run. A value that was not computed, or that after_turn has seen, is an empty list; and so, for
 * after_turn, is every value that is in no branch or loop. */
exint_constant exint_probe_output(const exint_probe *probe, size_t index);

/* False where that gives an empty list in place of the value. */
bool exint_probe_has_output(const exint_probe *probe, size_t index);

/* Where a value lies. */
typedef enum { EXINT_IN_MAIN_GRAPH, EXINT_IN_BRANCH, EXINT_IN_LOOP } exint_whereabouts;

/* Lists that by id. A branch within a loop counts as the loop. */
exint_status exint_find_whereabouts(const exint_graph *graph, exint_arena *arena, exint_whereabouts **places,
                                    exint_error *error);

static inline bool exint_is_float_tensor(const exint_value *value) {
    return value->type == EXINT_FLOAT32 && !value->is_sequence;
}

/* Watches a value in a branch. Its readers get `substitute` in its place, whenever the two have one shape. */
exint_status exint_probe_substitute(exint_probe *probe, const exint_value *value, exint_value *substitute,
                                    exint_error *error);

#endif
