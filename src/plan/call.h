/* A call is the preparing of one node: the views of its operands, and the means to add views and steps to the plan.
 *
 * A step whose inputs are all known runs at once, and its output is known in turn. That one rule folds constants and
 * computes shapes, and lets a whole part of a graph run directly once its inputs are there. */
#ifndef EXINT_PLAN_CALL_H
#define EXINT_PLAN_CALL_H

#include "plan/builder.h"

typedef struct {
    exint_builder *builder;
    const exint_node *node;
    exint_view *in, *out; /* each output starts with the form that is wanted; any other is converted afterwards */
    size_t in_count, out_count;
    const char *why_float;   /* the reason given to exint_decline, which `exint inspect` shows */
    bool declined, deferred; /* set by exint_decline and exint_need, whose EXINT_UNSUPPORTED is then no failure */
    exint_error *error;
} exint_call;

/* Gives up on quantized operands: the node will be prepared again, in float. */
static inline exint_status exint_decline(exint_call *call, const char *why_float) {
    call->why_float = why_float;
    call->declined = true;
    return EXINT_UNSUPPORTED;
}

/* Succeeds if the view's contents are known. Otherwise the node is put off until they are, in a later stage. */
static inline exint_status exint_need(exint_call *call, const exint_view *view) {
    call->builder->needed = view->buffer;
    call->deferred = !exint_is_known(view);
    return call->deferred ? EXINT_UNSUPPORTED : EXINT_OK;
}

/* An input; NULL if it is absent. */
static inline exint_view *exint_given(const exint_call *call, size_t index) {
    return index < call->in_count && call->in[index].buffer ? &call->in[index] : NULL;
}

/* Fails for a type that the node's operator is not implemented on. */
exint_status exint_fail_type(const exint_call *call, exint_type type);

/* Makes a view of one element a scalar, or fails with a message about `what`. */
exint_status exint_make_scalar(exint_call *call, exint_view *view, const char *what);

/* Allocates zeroed memory that lasts as long as the steps. `result` is the address of a pointer. */
exint_status exint_take(exint_call *call, size_t count, size_t size, void *result);

/* Gives `view`, whose form is set, a shape and a new buffer, packed in that order. The buffer has no address yet. */
exint_status exint_new_view(exint_call *call, const exint_shape *shape, exint_order order, exint_view *view);

/* A known, row-major view of a copy of `data`; if that is NULL, the caller fills it in. */
exint_status exint_known_view(exint_call *call, exint_type type, const exint_shape *shape, const void *data,
                              exint_view *view);

/* A known view of one number. */
exint_status exint_scalar_view(exint_call *call, exint_type type, double number, exint_view *view);

/* A known list of int64 that counts up from `first`. */
exint_status exint_counting_view(exint_call *call, int64_t first, int64_t count, exint_view *view);

/* A row-major view of a constant, in place unless its type is a packed one. */
exint_status exint_constant_view(exint_call *call, const exint_constant *constant, exint_view *view);

/* Adds a step like `draft`, or runs it at once if its inputs are known, or does nothing if its outputs are empty. The
 * views and the params are copied, but not what the params point to; that may come from exint_take. An output that
 * several steps write must first be given to exint_share_output. */
exint_status exint_add_step(exint_call *call, const exint_step *draft, size_t params_bytes);

/* Readies a new view of which several steps will each write a part, from nothing but the call's inputs and known views.
 * Unless all those inputs are known, none of the steps then runs at once. */
void exint_share_output(const exint_call *call, const exint_view *view);

#endif
