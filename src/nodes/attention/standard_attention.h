/* ONNX's own Attention. */
#ifndef EXINT_NODES_ATTENTION_STANDARD_ATTENTION_H
#define EXINT_NODES_ATTENTION_STANDARD_ATTENTION_H

#include "graph/graph.h"
#include "ops/attention.h"

/* Its inputs after the queries, keys and values. */
enum { EXINT_STANDARD_MASK = 3, EXINT_STANDARD_PAST_KEYS, EXINT_STANDARD_PAST_VALUES, EXINT_STANDARD_LENGTHS };

/* Sets the rules' causality and window, and returns true, unless they cannot say which keys its queries see. */
bool exint_read_standard_sight(const exint_node *node, exint_attention_rules *rules);

#endif
