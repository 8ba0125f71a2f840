/* Blocked weights whose scales are a Cast of a 16-bit constant read that constant, so that no wider copy is kept.
 * Exact: they widen each scale as they use it. */
#include "passes/match.h"

exint_status exint_narrow_scales(exint_pass *pass, exint_node *node) {
    (void)pass;
    if (node->op != EXINT_OP_MATMUL_N_BITS && node->op != EXINT_OP_GATHER_BLOCKS) return EXINT_OK;
    exint_operand *scales = &node->inputs[2];
    const exint_node *cast = scales->value->type == EXINT_FLOAT32 ? exint_writer(scales, EXINT_OP_CAST) : NULL;
    const exint_constant *halves = cast ? exint_constant_input(cast, 0) : NULL;
    if (halves && exint_is_half(halves->type)) exint_operand_set(scales, cast->inputs->value, NULL);
    return EXINT_OK;
}
