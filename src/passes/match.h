/* What the passes that fuse patterns of nodes share. A pattern matches only where no quant lies inside it. */
#ifndef EXINT_PASSES_MATCH_H
#define EXINT_PASSES_MATCH_H

#include "passes/passes.h"

/* The node of that operator which writes an input, with no quant between them; else NULL. `use` may be NULL. */
exint_node *exint_writer(const exint_operand *use, exint_op op);

/* The same, if nothing else reads the value. */
exint_node *exint_sole_writer_of(const exint_operand *use, exint_op op);

/* The same, of MatMulInteger or ConvInteger. */
exint_node *exint_sole_integer_product(const exint_operand *use);

/* The tensor whose whole shape an input is; else NULL. */
const exint_operand *exint_measured_tensor(const exint_operand *use);

/* Gives a node that is to stand for a product its attributes, and its name, by which people know the step. */
void exint_take_identity(exint_node *node, exint_node *product);

/* Whether an input is one constant float32, of a rank that broadcasting with a tensor cannot show. */
bool exint_is_number(const exint_operand *use, float *number);

/* Whether it is that number. `use` may be NULL. */
bool exint_is_equal_to(const exint_operand *use, float wanted);

/* Turns a node into another operator with these inputs, which may be NULL and belong to any node. It then stands for
 * the nodes that nothing needs any more, and these are removed. */
exint_status exint_node_become(exint_pass *pass, exint_node *node, exint_op op, const exint_operand *const *inputs,
                               size_t count);

/* Makes `extra` input `index` of `producer`, which takes over the output of `node`. Removes `node`. */
exint_status exint_node_take_over(exint_pass *pass, exint_node *producer, size_t index, const exint_operand *extra,
                                  exint_node *node);

exint_status exint_float_attribute_set(exint_pass *pass, exint_node *node, const char *name, float value);

#endif
