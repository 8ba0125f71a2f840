/* How SplitToSequence cuts a tensor. Each piece is a view. */
#ifndef EXINT_NODES_PIECES_H
#define EXINT_NODES_PIECES_H

#include "plan/call.h"

typedef struct {
    exint_view whole;
    int axis;
    bool drops_axis;
    const int64_t *sizes; /* NULL if all pieces but the last have one `size` */
    int64_t size, count;
    int64_t index, start; /* of the next piece */
} exint_cutting;

/* From the call's first two inputs and its node's attributes. Defers the node if the sizes are not known. */
exint_status exint_begin_cutting(exint_call *call, exint_cutting *cutting);

/* There must be one left. */
exint_view exint_next_piece(exint_cutting *cutting);

/* Resolves a position, which counts from the end if negative, among `count` items. With `may_be_end` it may also be
 * the place after the last. */
exint_status exint_resolve_position(int64_t given, size_t count, bool may_be_end, size_t *position, exint_error *error);

#endif
