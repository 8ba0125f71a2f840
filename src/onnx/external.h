/* The files that hold a model's external data. */
#ifndef EXINT_ONNX_EXTERNAL_H
#define EXINT_ONNX_EXTERNAL_H

#include "base/map.h"
#include "graph/graph.h"

typedef struct {
    exint_graph *graph;     /* keeps the files mapped */
    const char *model_path; /* NULL for a model in memory */
    exint_map files;        /* location -> exint_mapped_file */
    exint_map identities;   /* exint_file_identity -> exint_mapped_file */
    const exint_context *context;
    bool map_originals; /* rather than copies */
    size_t aligned_copies;
} exint_external;

/* Maps a file for as long as the graph lives, and only once under however many names. */
exint_status exint_external_map_file(exint_external *external, const char *path, exint_mapped_file **file,
                                     exint_error *error);

/* Copies a misaligned tensor of a mapped file to a file of its own, whose pages can be given back once the tensor has
 * been packed. Sets *copy to NULL if that cannot be done. */
exint_status exint_external_align(exint_external *external, exint_bytes data, const void **copy, exint_error *error);

/* Has these stand for the files of their names. They stay the caller's, so the graph does not list them. */
exint_status exint_external_offer(exint_external *external, const exint_part *parts, size_t count, exint_error *error);

/* Finds the `count` bytes that a TensorProto's external_data describes. */
exint_status exint_external_find(exint_external *external, exint_bytes tensor, size_t count, exint_bytes *data,
                                 exint_error *error);

#endif
