/* A kind of node says how to prepare it. To add an operator, give it a line in graph/operators.def and define the
 * kind that the line names. */
#ifndef EXINT_NODES_KINDS_H
#define EXINT_NODES_KINDS_H

#include "plan/call.h"

typedef exint_status exint_prepare_fn(exint_call *call);

typedef struct {
    /* Sets each output, from inputs that have no quant. It may change the call's input views. */
    exint_prepare_fn *prepare;

    /* Optional. Tried first if any operand is quantized; it sees operands as they are stored, and may decline. */
    exint_prepare_fn *prepare_codes;

    /* Unless this is set, steps before `prepare` turn shifted int8 into plain int8, and 16-bit floats into float32.
     * An output's form never starts out shifted, so a kind that sets this and copies an input's elements to an output
     * must copy the input's form too. */
    bool takes_stored_forms;

    /* Input 1 may stay in 16-bit floats, which are widened as they are packed. That spares the model a copy. */
    bool takes_half_weights;
} exint_node_kind;

/* Calls another kind's `prepare` for a part of the node's work. That kind reads this node's attributes, and takes the
 * `count` plain views `in` as its inputs. Its one output, of float32, goes to `result`, which may point into `in`. */
exint_status exint_prepare_part(exint_call *call, const exint_node_kind *kind, exint_view *in, size_t count,
                                exint_view *result);

/* NOLINTBEGIN(readability-redundant-declaration): a kind may serve several operators. */
#define OP(id, name, inputs, outputs, attributes, traits, kind) extern const exint_node_kind exint_##kind##_kind;
#include "graph/operators.def"
#undef OP
/* NOLINTEND(readability-redundant-declaration) */

#endif
