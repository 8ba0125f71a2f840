/* What the readers of If, Loop, Scan and sequences share. A region is a branch or a loop's body. */
#ifndef EXINT_ONNX_NESTED_H
#define EXINT_ONNX_NESTED_H

#include "base/size.h"
#include "onnx/reader.h"

/* Appends a part of a file node that has no attributes, as exint_import_part does. The inputs come last. */
#define EXINT_IMPORT(reader, whole, op, result, ...)                                                                   \
    exint_import_part(reader, EXINT_OP_##op, whole, (exint_value *[]){__VA_ARGS__},                                    \
                      sizeof((exint_value *[]){__VA_ARGS__}) / sizeof(exint_value *), NULL, result)

/* Gives the node that was appended last an attribute. */
static inline exint_status exint_set_on_last(exint_reader *reader, const char *name, int64_t number) {
    return exint_int_attribute_set(&reader->graph->arena, reader->graph->last, name, number, reader->error);
}

/* A constant int64 with no axis, or with one. */
static inline exint_status exint_import_number(exint_reader *reader, int rank, int64_t number, exint_value **value) {
    return exint_constant_create(reader->graph, EXINT_INT64, &(exint_shape){rank, {1}}, &number, value, reader->error);
}

static inline exint_status exint_take_values(exint_reader *reader, size_t count, exint_value ***values) {
    return exint_arena_take(reader->scratch, count, sizeof(exint_value *), (void *)values, reader->error);
}

typedef exint_status exint_import_fn(exint_reader *reader, const exint_importer *importer, exint_file_node *node);
exint_import_fn exint_import_if, exint_import_loop, exint_import_scan, exint_import_sequence_map;
exint_import_fn exint_import_optional, exint_import_has_element, exint_import_get_element;

/* regions.c */

/* Starts the scope of a region of that node. */
exint_status exint_region_open(exint_reader *reader, exint_scope *outer, const exint_file_node *owner,
                               exint_scope *region);

/* Imports the GraphProto in an attribute of the region's node. It must have that many inputs and outputs. */
exint_status exint_region_read(exint_reader *reader, exint_scope *region, const char *attribute,
                               exint_value *const *inputs, size_t input_count, exint_value **results,
                               size_t result_count);

/* A value that is there exactly when the region runs; NULL for a NULL region. */
exint_status exint_region_token(exint_reader *reader, exint_scope *region, exint_value **token);

/* Fails unless two values that meet in one output are alike. `what` begins the message. */
exint_status exint_check_alike(exint_reader *reader, const char *what, const exint_value *a, const exint_value *b);

/* loops.c */

/* A loop that is being imported. The caller sets the first group. */
typedef struct {
    const exint_file_node *node;
    exint_value *count, *condition; /* either may be NULL */
    exint_value *const *initial;
    size_t carried, scanned;

    exint_scope body;
    exint_value *number;   /* of the turn */
    exint_value **current; /* the carried values as a turn finds them */
    exint_value **results; /* for the caller to set: the condition or NULL, the carried values, and the scan outputs */
    exint_value **outputs; /* the last carried values, and the stacked scan outputs */
} exint_loop_draft;

/* The nodes that are appended between these two, and that depend on the turn, are the body. `declared` is a GraphProto
 * whose last outputs are the scan outputs, or is empty. */
exint_status exint_loop_open(exint_reader *reader, exint_scope *outer, exint_loop_draft *loop);
exint_status exint_loop_close(exint_reader *reader, exint_loop_draft *loop, exint_bytes declared);

/* The GraphProto in the attribute `body`, and how many outputs it has, which must be `fewest` at least. */
exint_status exint_find_body(exint_reader *reader, const exint_file_node *node, size_t fewest, exint_bytes *body,
                             size_t *outputs);

/* Makes the values the outputs of the file's node, as far as it has outputs. */
exint_status exint_bind_outputs(exint_reader *reader, const exint_file_node *node, exint_value *const *values,
                                size_t count);

/* optionals.c: wraps or unwraps a value, so that it is an optional or is none. */
exint_status exint_set_optional(exint_reader *reader, const exint_file_node *node, bool is_optional,
                                exint_value **value);

#endif
