/* A language model's head often multiplies by the transpose of its embedding table. These passes let it read the table
 * itself, with the attribute "transB", so that no transposed copy is made, kept or saved. */
#include "passes/match.h"

#include <string.h>

enum { LEAST_ELEMENTS = 1 << 16, MOST_READERS = 64 };

static const exint_constant *large_matrix(const exint_value *value) {
    const exint_constant *matrix = value->constant;
    return matrix && matrix->shape.rank == 2 && exint_shape_count(&matrix->shape) >= LEAST_ELEMENTS ? matrix : NULL;
}

static bool swaps_two_axes(const exint_node *transpose) {
    const exint_attribute *perm = exint_attribute_find(transpose, "perm");
    return !perm || (perm->count == 2 && perm->ints[0] == 1 && perm->ints[1] == 0);
}

/* product(x, Transpose(w)) -> product(x, w), where w is a large matrix or its DQ. A saved file keeps the Transpose only
 * if the matrix has other readers. */
exint_status exint_absorb_transpose(exint_pass *pass, exint_node *node) {
    if (node->op != EXINT_OP_MATMUL && node->op != EXINT_OP_MATMUL_INTEGER) return EXINT_OK;
    const exint_node *transpose = exint_writer(&node->inputs[1], EXINT_OP_TRANSPOSE);
    if (!transpose || !swaps_two_axes(transpose) || transpose->inputs->quant || exint_attribute_find(node, "transB"))
        return EXINT_OK;
    const exint_node *dequantize = exint_writer(transpose->inputs, EXINT_OP_DEQUANTIZE);
    const exint_value *weights = (dequantize ? dequantize : transpose)->inputs->value;
    if (!large_matrix(weights) || (pass->for_file && weights->use_count == 1)) return EXINT_OK;
    exint_operand_set(&node->inputs[1], transpose->inputs->value, NULL);
    return exint_int_attribute_set(&pass->graph->arena, node, "transB", 1, pass->error);
}

/* In strips, so that both sides come from the cache. */
static bool is_transpose_of(const exint_constant *a, const exint_constant *b) {
    enum { STRIP = 64 };
    if (a->shape.dims[0] != b->shape.dims[1] || a->shape.dims[1] != b->shape.dims[0]) return false;
    const uint32_t *x = a->data, *y = b->data;
    size_t rows = (size_t)a->shape.dims[0], columns = (size_t)a->shape.dims[1];
    for (size_t first = 0; first < columns; first += STRIP)
        for (size_t r = 0; r < rows; r++)
            for (size_t c = first; c < first + STRIP && c < columns; c++)
                if (x[r * columns + c] != y[c * rows + r]) return false;
    return true;
}

static bool is_copy_of(const exint_constant *a, const exint_constant *b) {
    return exint_shape_equal(&a->shape, &b->shape) && memcmp(a->data, b->data, exint_constant_bytes(a)) == 0;
}

/* A product whose float weights are a copy of a Gather's table, transposed or not, reads the table. Only a file gains
 * by that: a running model packs the copy, gives its pages back, and reads the table where it lies. */
exint_status exint_tie_weights(exint_pass *pass, exint_node *node) {
    exint_value *table = node->op == EXINT_OP_GATHER ? node->inputs->value : NULL;
    if (!pass->for_file || !table || !large_matrix(table) || table->type != EXINT_FLOAT32 ||
        table->use_count > MOST_READERS)
        return EXINT_OK;
    for (exint_node *product = pass->graph->first; product; product = product->next) {
        if (product->op != EXINT_OP_MATMUL && product->op != EXINT_OP_GEMM) continue;
        exint_operand *weights = &product->inputs[1];
        const exint_constant *own = weights->value != table ? large_matrix(weights->value) : NULL;
        if (!own || weights->value->type != EXINT_FLOAT32) continue;
        bool is_transposed = is_transpose_of(own, table->constant);
        if (!is_transposed && !is_copy_of(own, table->constant)) continue;
        exint_operand_set(weights, table, NULL);
        int64_t transposes = (exint_int_attribute(product, "transB", 0) != 0) != is_transposed;
        exint_attribute_remove(product, "transB");
        if (transposes) EXINT_TRY(exint_int_attribute_set(&pass->graph->arena, product, "transB", 1, pass->error));
    }
    return EXINT_OK;
}
