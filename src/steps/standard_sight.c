#include "steps/standard_sight.h"

int64_t exint_keys_before(const exint_node *node) { return exint_int_attribute(node, "left_window_size", -1); }

int64_t exint_keys_after(const exint_node *node) {
    return exint_int_attribute(node, "is_causal", 0) ? 0 : exint_int_attribute(node, "right_window_size", -1);
}

bool exint_read_standard_sight(const exint_node *node, exint_attention_rules *rules) {
    int64_t left = exint_keys_before(node), right = exint_keys_after(node);
    if (right != 0 || left < -1) return left == -1 && right == -1;
    rules->causality = exint_input(node, EXINT_STANDARD_LENGTHS) ? EXINT_AT_END : EXINT_AFTER_PAST;
    rules->window = left < INT32_MAX ? (size_t)(left + 1) : 0;
    return true;
}
