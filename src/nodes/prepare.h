/* Preparing a node: checking it against its inputs' shapes, and adding its steps. */
#ifndef EXINT_NODES_PREPARE_H
#define EXINT_NODES_PREPARE_H

#include "plan/builder.h"

/* `in` holds a view of each input that is no constant. `out` receives one of each output, without a quant. If the node
 * needs contents that are not known yet, it sets *deferred instead. */
exint_status exint_prepare_node(exint_builder *builder, const exint_node *node, exint_view *in, exint_view *out,
                                bool *deferred, exint_error *error);

/* Makes a view of an operand's value what a caller expects: dequantized, in its own type, and row-major. */
exint_status exint_prepare_delivery(exint_builder *builder, const exint_operand *operand, exint_view *view,
                                    exint_error *error);

#endif
