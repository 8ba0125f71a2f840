/* The graph: a list of nodes in the order in which they can run, and the values that flow between them.
 *
 * Quantization sits on operands, not on values, because two nodes may read the same codes differently. An input
 * with a quant is read as the float32 numbers that its codes stand for; an output with a quant is the node's float32
 * result, quantized. So a Conv is the same node in float and in int8. */
#ifndef EXINT_GRAPH_GRAPH_H
#define EXINT_GRAPH_GRAPH_H

#include "base/arena.h"
#include "base/file.h"
#include "graph/attribute.h"
#include "graph/operators.h"
#include "graph/quant.h"

#include <exint/model.h>

typedef struct exint_node exint_node;
typedef struct exint_operand exint_operand;

/* What a value may hold, if the file has it as an optional. It is then a sequence; see onnx/optionals.c. */
typedef enum { EXINT_NOT_OPTIONAL, EXINT_OPTIONAL_TENSOR, EXINT_OPTIONAL_SEQUENCE } exint_optional;

/* A graph input, a constant, or an output of a node. */
typedef struct exint_value {
    const char *name;
    size_t id; /* below the graph's value_count */
    exint_type type;
    bool is_sequence;               /* of tensors of that type */
    exint_optional optional;        /* only the reader keeps this up */
    const exint_constant *constant; /* its type may be the unpacked form of the value's */
    exint_operand *source;          /* the output that writes it */
    exint_operand *uses;            /* the inputs and graph outputs that read it */
    size_t use_count;
    const struct exint_float8 *float8; /* as a constant has it; only the reader keeps this up */

    /* See passes/widen_halves.c. A float32 value may be rounded to a 16-bit type, and a value of that type may have
     * such a one with the same numbers. */
    exint_type precision;
    struct exint_value *widened;
} exint_value;

struct exint_operand {
    exint_value *value; /* NULL for an optional input that is absent */
    const exint_quant *quant;
    exint_node *node; /* NULL for a graph output */
    exint_operand *next_use, *previous_use;
};

struct exint_node {
    exint_op op;
    const char *name;
    exint_operand *inputs, *outputs;
    size_t input_count, output_count;
    exint_attribute *attributes;
    exint_node *previous, *next;
    exint_node *next_fused, *last_fused; /* the chain of removed nodes that this one stands for */
    _Atomic uint64_t draws;              /* see exint_node_next_draw */
};

/* The operands of a loop's two ends; onnx/loops.c describes them. The carried values follow those that are named. */
enum { EXINT_TURN_TOKEN, EXINT_TURN_COUNT, EXINT_TURN_CONDITION, EXINT_TURN_INITIAL };
enum { EXINT_TURN_NUMBER, EXINT_TURN_CARRIED };
enum { EXINT_LOOP_TURN, EXINT_LOOP_CONDITION, EXINT_LOOP_RESULTS };

typedef struct {
    exint_value_info info;
    exint_operand operand; /* an input's is no use of its value */
} exint_port;

typedef struct exint_mapped_file {
    exint_bytes bytes;
    const char *location; /* as the model names it; NULL for the model's own file */
    exint_file_identity identity;
    bool is_alias; /* another name for an earlier file, which owns the bytes */
    struct exint_mapped_file *next;
} exint_mapped_file;

/* Starts as {.arena = {.heap = heap}}. */
typedef struct {
    exint_arena arena; /* holds everything below */
    exint_node *first, *last;
    size_t node_count, value_count;
    exint_port *inputs, *outputs;
    size_t input_count, output_count;
    exint_port *defaults; /* inputs of the file that have an initializer, and are constants; these have only `info` */
    size_t default_count;
    int64_t opset;                     /* of the file that it was read from */
    size_t source_bytes;               /* in that file and its external data */
    exint_mapped_file *files;          /* that constants point into */
    exint_mapped_file *aligned_copies; /* of single tensors of those */
} exint_graph;

void exint_graph_free(exint_graph *graph);

/* Names are not copied. */
exint_status exint_value_create(exint_graph *graph, const char *name, exint_type type, exint_value **value,
                                exint_error *error);

/* A constant value of zeros, for the caller to fill in. `data` is the address of a pointer. */
exint_status exint_constant_allocate(exint_graph *graph, exint_type type, const exint_shape *shape, exint_value **value,
                                     void *data, exint_error *error);

/* A constant value with a copy of `data`. */
exint_status exint_constant_create(exint_graph *graph, exint_type type, const exint_shape *shape, const void *data,
                                   exint_value **value, exint_error *error);

/* A node with empty operands, placed before `before`, or last if that is NULL. */
exint_status exint_node_create(exint_graph *graph, exint_op op, const char *name, size_t inputs, size_t outputs,
                               exint_node *before, exint_node **node, exint_error *error);

/* Changes the number of a node's inputs. Pointers to its input operands do not survive this. */
exint_status exint_node_resize(exint_graph *graph, exint_node *node, size_t inputs, exint_error *error);

/* Unlinks a node, whose `previous` and `next` stay as they were. `heir`, if any, stands for it from now on. */
void exint_node_remove(exint_graph *graph, exint_node *node, exint_node *heir);

/* Counts up from 0, for a random operator. The count is the model's, so that it carries on through all plans and
 * sessions; it is the one part of a node that running changes. Any thread may call this. */
uint64_t exint_node_next_draw(const exint_node *node);

/* Points an input or a graph output at a value, or at none. */
void exint_operand_set(exint_operand *operand, exint_value *value, const exint_quant *quant);

void exint_output_set(exint_node *node, size_t index, exint_value *value, const exint_quant *quant);

/* Every reader of `old` reads `value` instead, with the quant that it had. */
void exint_replace_uses(exint_value *old, exint_value *value);

/* Removes a node whose first output is no different from its first input. */
void exint_node_bypass(exint_graph *graph, exint_node *node);

/* Removes the nodes that no output depends on. */
void exint_graph_sweep(exint_graph *graph);

/* Checks the order of the nodes, the lists of uses and the types of quants. A failure is a bug in exint. */
exint_status exint_graph_verify(const exint_graph *graph, exint_error *error);

/* Checks a node's operands against the operator table, and gives its output values their types. */
exint_status exint_node_infer_types(exint_node *node, exint_error *error);

/* Puts the node's operator and name before the message of a failure. */
#define exint_fail_at(node, error, status)                                                                             \
    exint_fail_in(error, status, "%s '%s'", exint_operator_of((node)->op)->name, (node)->name)

/* An input of a node; NULL if it is absent. */
static inline exint_operand *exint_input(const exint_node *node, size_t index) {
    return index < node->input_count && node->inputs[index].value ? &node->inputs[index] : NULL;
}

/* The contents of an input; NULL if it is absent or no constant. */
static inline const exint_constant *exint_constant_input(const exint_node *node, size_t index) {
    return exint_input(node, index) ? node->inputs[index].value->constant : NULL;
}

/* The node that writes a value which has exactly one reader; else NULL. */
static inline exint_node *exint_sole_producer(const exint_value *value) {
    return value->source && value->use_count == 1 ? value->source->node : NULL;
}

/* The node at which the body of a Loop begins. */
static inline exint_node *exint_turn_of(const exint_node *loop) {
    return loop->inputs[EXINT_LOOP_TURN].value->source->node;
}

/* Whether a use of a value takes nothing but its shape. */
static inline bool exint_only_measures(const exint_operand *use) {
    const exint_node *node = use->node;
    return node && (node->op == EXINT_OP_SHAPE || node->op == EXINT_OP_SIZES || node->op == EXINT_OP_SIZE);
}

/* The type in which a node sees an operand. */
static inline exint_type exint_operand_type(const exint_operand *operand) {
    return operand->quant ? EXINT_FLOAT32 : operand->value->type;
}

#endif
