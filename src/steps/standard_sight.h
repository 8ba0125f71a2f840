/* Which keys the queries of ONNX's own Attention see by their places. */
#ifndef EXINT_STEPS_STANDARD_SIGHT_H
#define EXINT_STEPS_STANDARD_SIGHT_H

#include "graph/graph.h"
#include "ops/attention.h"

/* Its inputs after the queries, keys and values. */
enum { EXINT_STANDARD_MASK = 3, EXINT_STANDARD_PAST_KEYS, EXINT_STANDARD_PAST_VALUES, EXINT_STANDARD_LENGTHS };

/* How many on each side of its own place; -1 for all. */
int64_t exint_keys_before(const exint_node *node);
int64_t exint_keys_after(const exint_node *node);

/* Sets the rules' causality and window, and returns true, unless they cannot say which keys its queries see. */
bool exint_read_standard_sight(const exint_node *node, exint_attention_rules *rules);

#endif
