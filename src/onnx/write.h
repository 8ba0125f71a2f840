/* From a graph to an ONNX file. */
#ifndef EXINT_ONNX_WRITE_H
#define EXINT_ONNX_WRITE_H

#include "graph/graph.h"

/* An entry in the metadata of a node's output, which is not in a branch or a loop. */
typedef struct exint_tensor_note {
    const exint_value *value;
    const char *key, *text;
    struct exint_tensor_note *next;
} exint_tensor_note;

typedef struct {
    bool integer_operators; /* QLinearConv and QLinearMatMul where they fit; otherwise every quant is a Q or DQ */
    exint_bytes source;     /* empty, or a model file whose metadata carries over */
    const exint_mapped_file *protected_files; /* that the data file must not replace */
    uint64_t *written_bytes;                  /* NULL, or where to put the size of both files */
    const exint_tensor_note *notes;

    /* NULL, or whether a product gets an entry of EXINT_SPARED_KEY. The source's own never carry over. */
    bool (*is_spared)(const void *user, const exint_node *product);
    const void *user;
} exint_write_options;

/* Writes any operator of the table but the internal ones, Convert aside, in opset 20, or a later one if the graph
 * needs it. Past 2 GiB, the weights go to a data file, whose name is the path with ".data" added. The files appear
 * whole or not at all. */
exint_status exint_onnx_write(const exint_context *context, const exint_graph *graph,
                              const exint_write_options *options, const char *path, exint_error *error);

#endif
