#include "nodes/kinds.h"

exint_status exint_prepare_part(exint_call *call, const exint_node_kind *kind, exint_view *in, size_t count,
                                exint_view *result) {
    exint_view out = {.form = exint_plain(EXINT_FLOAT32)};
    exint_call part = {.builder = call->builder,
                       .node = call->node,
                       .in = in,
                       .out = &out,
                       .in_count = count,
                       .out_count = 1,
                       .why_float = call->why_float,
                       .error = call->error};
    exint_status status = kind->prepare(&part);
    call->deferred = part.deferred;
    *result = out;
    return status;
}
