/* From an ONNX file to a graph. */
#ifndef EXINT_ONNX_READ_H
#define EXINT_ONNX_READ_H

#include "base/context.h"
#include "graph/graph.h"

enum { EXINT_FIRST_OPSET = 7, EXINT_LAST_OPSET = 29 };

typedef struct {
    const char *path;           /* NULL if the model is no file */
    exint_bytes bytes;          /* which must outlive the graph; without them, the file is mapped */
    const exint_part *external; /* the external data of a model that is no file; likewise */
    size_t external_count;
    const char *const *extra_outputs;
    size_t extra_output_count;
    const size_t *overridden; /* rising indices of the graph's defaults that are to follow its other inputs */
    size_t overridden_count;
    bool map_originals; /* rather than copies of the files */
} exint_onnx_source;

/* Fills an empty graph, which the caller frees even after a failure. Its nodes are sorted, typed, and in the form
 * that the operator table describes; fused quantized operators have become DequantizeLinear, operator, QuantizeLinear.
 */
exint_status exint_onnx_read(const exint_context *context, const exint_onnx_source *source, exint_graph *graph,
                             exint_error *error);

#endif
