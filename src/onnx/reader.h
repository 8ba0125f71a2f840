/* What the parts of the reader share. */
#ifndef EXINT_ONNX_READER_H
#define EXINT_ONNX_READER_H

#include "base/context.h"
#include "onnx/external.h"
#include "onnx/wire.h"

typedef struct exint_reader exint_reader;
typedef struct exint_scope exint_scope;
typedef struct exint_call_site exint_call_site;

/* A node as the file has it, with its inputs looked up. */
typedef struct {
    exint_node node;      /* only the name and the attributes are set */
    exint_value **inputs; /* NULL where one is absent */
    exint_value **outputs;
    size_t input_count, output_count;
    exint_bytes message;
} exint_file_node;

/* How one of the file's operators becomes nodes of the graph. */
typedef struct exint_importer {
    const char *name;
    const char *attributes; /* as in the operator table; NULL for a function, whose own nodes read them */
    unsigned traits;        /* the same, for the domain */
    exint_status (*import)(exint_reader *reader, const struct exint_importer *importer, exint_file_node *node);
    exint_op op;
    const char *inputs; /* for `import` to interpret */
} exint_importer;

struct exint_reader {
    const exint_context *context;
    exint_graph *graph;
    exint_arena *scratch; /* freed when the file has been read */
    exint_external external;
    exint_bytes main_graph;
    int64_t opset;
    size_t node_count, nodes_read; /* the count grows as branches are found */
    exint_scope *scope;            /* of the node whose import began last */
    exint_map importers;           /* operator name -> exint_importer */
    exint_map microsoft_importers; /* the same for the domain com.microsoft */
    exint_map functions;           /* the model's own */
    exint_error *error;
};

/* The names that a GraphProto, or one call of a FunctionProto, defines. */
struct exint_scope {
    exint_map symbols;
    const exint_call_site *call; /* of the innermost function around it, if any */
    int nesting;                 /* how many regions and functions lie around it */
    exint_scope *region;         /* the innermost branch or loop's body that it is, or is in, if any */

    /* For such a region. */
    exint_scope *outer;
    const exint_file_node *owner;
    exint_value *token; /* see exint_region_token */
    bool is_body, is_in_loop;
    bool when; /* the condition under which a branch is taken */
    int depth;
};

/* read.c: a ValueInfoProto's type and shape, either of which may be absent. */
exint_status exint_read_info(exint_reader *reader, exint_bytes message, exint_value_info *info);

/* read.c: sets *version to that of ONNX's own domain, if the list of opsets in that field has it. */
exint_status exint_read_opset(exint_bytes message, unsigned field, int64_t *version, exint_error *error);

/* scope.c: names, and the order of nodes. A name that is defined as NULL stands for an absent input of a function. */
exint_status exint_scope_define(exint_reader *reader, exint_scope *scope, exint_bytes name, exint_value *value);
exint_status exint_scope_add_initializers(exint_reader *reader, exint_scope *scope, exint_bytes graph);
exint_status exint_scope_read_nodes(exint_reader *reader, exint_scope *scope, exint_bytes graph, unsigned field);
bool exint_scope_has(const exint_scope *scope, exint_bytes name);
bool exint_scope_has_initializer(const exint_scope *scope, exint_bytes name);

/* Gives an initializer's name to another value, before any node has read it. */
void exint_scope_override(exint_scope *scope, exint_bytes name, exint_value *value);

exint_status exint_scope_value(exint_reader *reader, exint_scope *scope, exint_bytes name, exint_value **value);

/* regions.c: makes a value of the outer scope one that the region may read. */
exint_status exint_region_enter(exint_reader *reader, const exint_scope *region, exint_value **value);

/* regions.c: as exint_import_as. In a loop, a random operator is made to depend on the turn. */
exint_status exint_import_random(exint_reader *reader, exint_op op, exint_file_node *node);

/* missing.c: fails with the names of all operators that exint lacks, beginning with that NodeProto's. */
exint_status exint_fail_missing(exint_reader *reader, exint_bytes first);

/* captures.c: the names that the graphs in a NodeProto's attributes read from outside, perhaps with repeats. */
typedef struct exint_capture {
    exint_bytes name;
    struct exint_capture *next;
} exint_capture;
exint_status exint_list_captures(exint_reader *reader, exint_bytes node, exint_capture **list);

/* functions.c: the model's own functions. The second gives NULL if the NodeProto calls none. */
exint_status exint_functions_index(exint_reader *reader, exint_bytes file);
exint_status exint_function_find(exint_reader *reader, exint_bytes node, const exint_importer **importer);
exint_bytes exint_function_message(const exint_importer *function);

/* functions.c: a copy of a name that lasts as long as the graph. In a function it starts with the calling node's. */
exint_status exint_scoped_name(exint_reader *reader, const exint_scope *scope, exint_bytes name, const char **copy);

/* functions.c: an AttributeProto itself, or what it refers to. That has NULL data if the caller leaves it out. */
exint_bytes exint_attribute_meant(const exint_call_site *call, exint_bytes attribute);

/* attributes.c: gives `node` the attributes of a NodeProto, each of which `allowed` must list. */
exint_status exint_read_attributes(exint_reader *reader, exint_bytes message, const char *allowed, exint_node *node);

/* import.c: which operators there are. NULL for one that exint lacks. */
exint_status exint_importers_index(exint_reader *reader);
const exint_importer *exint_importer_find(const exint_reader *reader, exint_bytes domain, exint_bytes name);
const exint_importer *exint_importer_named(const exint_reader *reader, const char *name); /* in ONNX's own domain */

/* import.c: appends `op` with the file node's own operands and attributes. */
exint_status exint_import_as(exint_reader *reader, exint_op op, const exint_file_node *node);

/* import.c: appends a part of a file node, with one output. If *result is NULL, that is a new value. */
exint_status exint_import_part(exint_reader *reader, exint_op op, const exint_file_node *whole, exint_value **inputs,
                               size_t count, exint_attribute *attributes, exint_value **result);

/* import.c: the same, for a Cast. */
exint_status exint_import_cast(exint_reader *reader, const exint_file_node *node, exint_value *input, exint_type type,
                               exint_value **result);

/* group_query_attention.c */
exint_status exint_import_group_query_attention(exint_reader *reader, const exint_importer *importer,
                                                exint_file_node *node);

/* bnb4.c */
exint_status exint_import_bnb4(exint_reader *reader, const exint_importer *importer, exint_file_node *node);

static inline exint_value *exint_file_input(const exint_file_node *node, size_t index) {
    return index < node->input_count ? node->inputs[index] : NULL;
}

/* Operators that need more than exint_import_as. Each list ends with a NULL name. */
extern const exint_importer exint_rewritten_operators[], exint_nested_operators[], exint_qoperators[],
    exint_microsoft_operators[], exint_activated_operators[], exint_conversions[];

#endif
