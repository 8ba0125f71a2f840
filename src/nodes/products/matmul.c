/* MatMul, FusedMatMul, Gemm and MatMulInteger. A pass may give MatMul a bias, as a third input. */
#include "steps/matmul.h"
#include "nodes/kinds.h"

static exint_matrix_product read_matmul(const exint_call *call) {
    const exint_node *node = call->node;
    return (exint_matrix_product){.terms = {.x = call->in[0],
                                            .w = call->in[1],
                                            .alpha = exint_float_attribute(node, "alpha", 1),
                                            .beta = exint_float_attribute(node, "beta", 1),
                                            .y = call->out[0]},
                                  .left = {.rows_first = exint_int_attribute(node, "transBatchA", 0),
                                           .transposed = exint_int_attribute(node, "transA", 0)},
                                  .right = {.rows_first = exint_int_attribute(node, "transBatchB", 0),
                                            .transposed = exint_int_attribute(node, "transB", 0)},
                                  .right_is_matrix = node->op == EXINT_OP_GEMM};
}

static exint_status prepare_matmul(exint_call *call) {
    exint_matrix_product m = read_matmul(call);
    EXINT_TRY(exint_fit_matrices(call, &m));
    return exint_add_scaled_matmul(call, &m, m.terms.beta != 0 ? exint_given(call, 2) : NULL, call->out);
}

static exint_status prepare_matmul_integer(exint_call *call) {
    exint_matrix_product m = read_matmul(call);
    EXINT_TRY(exint_fit_matrices(call, &m));
    exint_shape rows = m.terms.x.shape;
    rows.dims[rows.rank - 1] = 1;
    EXINT_TRY(exint_terms_subtract(call, &m.terms, &rows));
    return exint_add_matmul(call, &m, call->out);
}

const exint_node_kind exint_matmul_kind = {
    .prepare = prepare_matmul, .prepare_codes = prepare_matmul, .takes_half_weights = true};
const exint_node_kind exint_fused_matmul_kind = {.prepare = prepare_matmul, .takes_half_weights = true};
const exint_node_kind exint_matmul_integer_kind = {.prepare = prepare_matmul_integer, .takes_stored_forms = true};
