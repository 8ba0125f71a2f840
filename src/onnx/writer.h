/* What the parts of the writer share. Tensors go by their names in the file, which are empty after a failure. */
#ifndef EXINT_ONNX_WRITER_H
#define EXINT_ONNX_WRITER_H

#include "base/map.h"
#include "onnx/write.h"
#include "onnx/write_wire.h"

typedef struct {
    const char *location; /* its name, without the folder */
    exint_message contents;
} exint_data_file;

typedef struct {
    exint_encoder *encoder;
    const exint_write_options *options;
    exint_data_file *data_file;    /* NULL if the model is one file */
    exint_message *nodes;          /* the GraphProto that nodes go to */
    exint_message *main;           /* the one that initializers go to */
    const char **names;            /* by value id; NULL until a value is first met */
    exint_map tensors, node_names; /* the names that are taken */
    exint_map parameters;          /* quant -> exint_parameter_names */
    exint_message metadata;        /* new entries of the ModelProto */
    size_t serial;                 /* makes names unique */
    int64_t opset;                 /* the least that has all operators so far */
    bool uses_microsoft;
    int64_t source_opset; /* of the file that the graph was read from */
} exint_writer;

typedef struct {
    const char *scale, *zero;
} exint_parameter_names;

/* A node to write. */
typedef struct {
    const char *op;
    const char *const *inputs, *const *outputs;
    size_t input_count, output_count;
    exint_message fields; /* its attributes, and any domain */
    const char *name;     /* NULL: named after its operator */
} exint_draft;

/* write.c: a ValueInfoProto, of such a tensor or of a sequence of them. */
void exint_put_info(exint_writer *writer, exint_message *graph, unsigned field, const exint_value_info *info,
                    bool is_sequence);

/* write.c: a StringStringEntryProto. */
void exint_put_entry(exint_encoder *encoder, exint_message *message, unsigned field, const char *key,
                     const char *value);

/* write_external.c: gives a TensorProto its contents, or their place in the data file if there is one. */
void exint_put_contents(exint_encoder *encoder, exint_message *tensor, exint_bytes contents, exint_data_file *file);

/* write_branches.c: all nodes, each in the main graph or in its branch or its loop's body. */
void exint_write_nodes(exint_writer *writer, const exint_graph *graph);

static inline void exint_need_opset(exint_writer *writer, int64_t opset) {
    if (writer->opset < opset) writer->opset = opset;
}

/* write_tensors.c */

/* Takes a name in that set: `stem` itself if it is free, and else one with a number. */
const char *exint_unique_name(exint_writer *writer, exint_map *taken, const char *stem);

/* A TensorProto of that type, which may be the packed form of the constant's. */
exint_message exint_encode_tensor(exint_encoder *encoder, const exint_constant *constant, exint_type type,
                                  exint_data_file *file);

/* Each gives a tensor's name, and first writes it if it is a constant that the file lacks. */
const char *exint_write_value(exint_writer *writer, const exint_value *value);
const char *exint_write_integers(exint_writer *writer, exint_type type, const exint_shape *shape,
                                 const int32_t *numbers);
exint_parameter_names exint_write_parameters(exint_writer *writer, const exint_quant *quant);

/* write_drafts.c */

void exint_put_attribute(exint_writer *writer, exint_message *node, const exint_attribute *attribute);
void exint_put_int_attribute(exint_writer *writer, exint_message *node, const char *name, int64_t value);

/* Gives the name that the node has got. */
const char *exint_write_draft(exint_writer *writer, exint_draft draft);

/* A node with one output, whose name comes back. A NULL `output` asks for a new one, here and below. */
const char *exint_write_simple(exint_writer *writer, const char *op, const char *const *inputs, size_t count,
                               exint_message fields, const char *output);

/* write_quant.c */

const char *exint_write_dequantize(exint_writer *writer, const char *codes, const exint_quant *quant,
                                   const char *output);

/* Without the quant's bounds. */
const char *exint_write_quantize(exint_writer *writer, const char *reals, const exint_quant *quant, const char *output);

/* The name under which to write an output's codes, and then the nodes that clamp those to its bounds, if any. */
const char *exint_unclamped_name(exint_writer *writer, const exint_operand *output);
void exint_write_bounds(exint_writer *writer, const char *codes, const exint_operand *output);

/* Scale 1 and zero point 0: it lets a float operator stand in for one that runtimes lack on that type. */
const exint_quant *exint_unit_quant(exint_writer *writer, exint_type type);

/* write_integer.c: writes the node as one of ONNX's integer operators, if one has its meaning. */
bool exint_write_integer_node(exint_writer *writer, const exint_node *node);

/* write_attention.c: `slots` has a name for each of the node's inputs. */
bool exint_is_group_query_attention(const exint_node *node);
void exint_write_group_query_attention(exint_writer *writer, const exint_node *node, const char *const *slots,
                                       const char *const *outputs);

/* write_node.c */
exint_message exint_encode_attributes(exint_writer *writer, const exint_node *node);
void exint_write_node(exint_writer *writer, const exint_node *node);

/* Writes a node as another operator, which reads its first input only. */
void exint_write_stand_in(exint_writer *writer, const exint_node *node, const char *op, exint_message fields);

#endif
