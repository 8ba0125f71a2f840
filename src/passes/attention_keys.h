/* What exporters do to keys and values on their way to attention, and what ScaledAttention can do in its place. */
#ifndef EXINT_PASSES_ATTENTION_KEYS_H
#define EXINT_PASSES_ATTENTION_KEYS_H

#include "passes/passes.h"
#include "steps/attention_parts.h"

typedef struct {
    const exint_operand *fresh[2], *past[2]; /* the keys, and then the values; the past may be NULL */
    exint_node *joins[2];                    /* the Concats of those two */
    float key_factor;
    bool keys_are_rows;          /* [..., keys, depth] */
    bool is_grouped;             /* their heads were repeated, */
    exint_widening widenings[2]; /* by these */
} exint_key_sources;

/* `node` is the one that will read them. */
exint_key_sources exint_find_key_sources(const exint_graph *graph, const exint_node *node, const exint_operand *keys,
                                         const exint_operand *values, bool keys_are_rows);

/* Once the node reads the sources, it repeats their heads, and writes what the Concats did for whatever reads that
 * later. */
exint_status exint_take_over_sources(exint_pass *pass, exint_node *node, const exint_key_sources *sources);

/* x, if the input is x times a number; else the input, and the factor stays as it is. */
const exint_operand *exint_unscaled(const exint_operand *use, float *factor);

#endif
