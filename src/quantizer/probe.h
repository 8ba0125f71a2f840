/* A probe runs its own copy of a graph, which may first be changed and have inner values made outputs. */
#ifndef EXINT_QUANTIZER_PROBE_H
#define EXINT_QUANTIZER_PROBE_H

#include "runtime/plan.h"

/* Starts as zeros, and is closed whether or not it was opened. It must not be moved. */
typedef struct {
    exint_graph graph;
    exint_value *values; /* the copies, by the ids that they share with their originals */
    exint_build_options build;
    exint_plan *plan;
    exint_growing_buffer memory;
} exint_probe;

/* The copy shares the original's constants, quants and names. It has room for `spare` more inputs and outputs. */
exint_status exint_probe_open(exint_probe *probe, exint_context *context, const exint_graph *original, size_t spare,
                              exint_error *error);
void exint_probe_close(exint_probe *probe);

/* Makes a value of the original an output, and returns its index. */
size_t exint_probe_watch(exint_probe *probe, const exint_value *value);

/* The first run lowers the graph. After a failure to do that, every run fails. */
exint_status exint_probe_run(exint_probe *probe, const exint_constant *inputs, exint_error *error);

/* Valid until the next run. */
exint_constant exint_probe_output(const exint_probe *probe, size_t index);

/* Sets a flag, by id, for each value that cannot be watched: it lies in a branch or a loop, or is a sequence. */
exint_status exint_find_branches(const exint_graph *graph, exint_arena *arena, bool **in_branch, exint_error *error);

#endif
