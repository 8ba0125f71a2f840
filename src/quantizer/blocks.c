/* The nodes of the schemes in blocks: ONNX Runtime's MatMulNBits, which alone can ask for products in integers, and its
 * GatherBlockQuantized; or else ONNX's own DequantizeLinear. */
#include "numerics/half.h"
#include "ops/ranges.h"
#include "quantizer/matrices.h"
#include "quantizer/rewriter.h"

/* The operands of one matrix, in one copy of the graph. */
typedef struct exint_block_operands {
    exint_value *codes, *scales, *zeros;
    exint_value *blocks;      /* the codes with an axis for the blocks */
    const exint_quant *quant; /* in standard ONNX, in the place of the last three */
} exint_block_operands;

/* A constant with a row for each column of the matrix, whose data stays where it is. */
static exint_status add_rows(exint_rewriter *r, const exint_block_matrix *m, const char *suffix, exint_type type,
                             size_t length, const void *data, exint_value **value) {
    exint_constant *constant;
    const char *name;
    EXINT_TRY(exint_arena_take(&r->pass.graph->arena, 1, sizeof *constant, (void *)&constant, r->pass.error));
    *constant =
        (exint_constant){.type = type, .shape = {2, {(int64_t)m->weights.columns, (int64_t)length}}, .data = data};
    EXINT_TRY(exint_name_after(&r->pass, m->value, suffix, &name));
    EXINT_TRY(exint_value_create(r->pass.graph, name, type, value, r->pass.error));
    (*value)->constant = constant;
    return EXINT_OK;
}

static exint_status add_list(exint_rewriter *r, int64_t count, const int64_t *numbers, exint_value **list) {
    return exint_constant_create(r->pass.graph, EXINT_INT64, &(exint_shape){1, {count}}, numbers, list, r->pass.error);
}

/* The scales are stored in 16 bits, behind a Cast. Where ONNX Runtime does not fold constants, it multiplies by zeros
 * if the codes are a constant and the scales are not. So a product reads the codes through a node too. */
static exint_status add_packed(exint_rewriter *r, exint_node *place, const exint_block_matrix *m,
                               exint_block_operands *o) {
    const exint_block_codes *b = &m->codes;
    exint_value *halves, *shape;
    EXINT_TRY(add_rows(r, m, "_quantized", EXINT_UINT8, exint_code_row_bytes(b), b->codes, &o->codes));
    EXINT_TRY(add_rows(r, m, "_scale", EXINT_BFLOAT16, b->blocks, b->scales, &halves));
    if (b->zeros) EXINT_TRY(add_rows(r, m, "_zero_point", EXINT_UINT8, exint_zero_row_bytes(b), b->zeros, &o->zeros));
    EXINT_TRY(add_list(r, 3, (int64_t[]){0, (int64_t)b->blocks, -1}, &shape));
    EXINT_TRY(EXINT_ADD_NODE(r, place, RESHAPE, "_blocks", EXINT_UINT8, &o->blocks, o->codes, shape));
    return EXINT_ADD_NODE(r, place, CAST, "_scales", EXINT_FLOAT32, &o->scales, halves);
}

/* Codes and a quant in the shape of the float matrix. */
static exint_status add_standard(exint_rewriter *r, const exint_node *place, const exint_block_matrix *m,
                                 exint_block_operands *o) {
    const exint_block_codes *b = &m->codes;
    const exint_float_weights *w = &m->weights;
    exint_type type = b->bits == 4 ? EXINT_UINT4 : EXINT_UINT8;
    exint_shape shape = m->value->constant->shape;
    exint_quant *quant;
    uint8_t *codes;
    EXINT_TRY(exint_constant_allocate(r->pass.graph, EXINT_UINT8, &shape, &o->codes, &codes, r->pass.error));
    EXINT_TRY(exint_name_after(&r->pass, m->value, "_quantized", &o->codes->name));
    shape.dims[!m->axis] = (int64_t)b->blocks;
    EXINT_TRY(exint_new_quant(&r->pass, place, type, shape, !m->axis, &quant));
    for (size_t c = 0; c < w->columns; c++) {
        for (size_t k = 0; k < w->depth; k++)
            codes[k * w->depth_stride + c * w->column_stride] = (uint8_t)exint_block_code(b, c, k);
        for (size_t i = 0; i < b->blocks; i++) {
            size_t at = m->axis ? i * w->columns + c : c * b->blocks + i;
            ((float *)quant->scales)[at] = exint_widen_bfloat16(b->scales[c * b->blocks + i]);
            ((int32_t *)quant->zeros)[at] = exint_block_zero(b, c, i);
        }
    }
    quant->block = (int64_t)b->block;
    o->codes->type = type;
    o->quant = quant;
    return EXINT_OK;
}

static exint_status operands_of(exint_rewriter *r, exint_node *reader, const exint_block_matrix *m,
                                const exint_block_operands **operands) {
    if (!r->matrices)
        EXINT_TRY(exint_arena_take(&r->pass.graph->arena, r->c->matrix_count, sizeof *r->matrices, (void *)&r->matrices,
                                   r->pass.error));
    exint_block_operands *o = &r->matrices[m->index];
    *operands = o;
    if (o->codes) return EXINT_OK;
    return r->c->options.standard_onnx ? add_standard(r, reader, m, o) : add_packed(r, reader, m, o);
}

static exint_status describe_blocks(exint_rewriter *r, exint_node *node, const exint_block_codes *b) {
    EXINT_TRY(exint_int_attribute_set(&r->pass.graph->arena, node, "bits", b->bits, r->pass.error));
    return exint_int_attribute_set(&r->pass.graph->arena, node, "block_size", (int64_t)b->block, r->pass.error);
}

exint_status exint_gather_from_blocks(exint_rewriter *r, exint_node *node, const exint_block_matrix *m) {
    const exint_block_operands *o;
    exint_value *rows, *start, *end, *axis;
    EXINT_TRY(operands_of(r, node, m, &o));
    EXINT_TRY(EXINT_ADD_NODE(r, node, GATHER_BLOCKS, "_rows", EXINT_FLOAT32, &rows, o->codes, node->inputs[1].value,
                             o->scales, o->zeros));
    rows->source->node->name = node->name;
    EXINT_TRY(describe_blocks(r, rows->source->node, &m->codes));
    if (m->weights.depth % m->codes.block != 0) { /* the last block was filled up */
        EXINT_TRY(add_list(r, 1, &(int64_t){0}, &start));
        EXINT_TRY(add_list(r, 1, &(int64_t){(int64_t)m->weights.depth}, &end));
        EXINT_TRY(add_list(r, 1, &(int64_t){-1}, &axis));
        EXINT_TRY(EXINT_ADD_NODE(r, node, SLICE, "_cut", EXINT_FLOAT32, &rows, rows, start, end, axis));
    }
    exint_replace_node(r, node, rows);
    return EXINT_OK;
}

typedef struct {
    const exint_block_matrix *matrix;
    const exint_weight_scheme *how;
    float *bias;
} correction;

static void cancel_mean_errors(const void *job, size_t first, size_t count) {
    const correction *j = job;
    const exint_block_codes b = j->matrix->codes;
    const exint_float_weights w = j->matrix->weights;
    for (size_t c = first; c < first + count; c++) {
        double shift = 0;
        for (size_t block = 0, k = 0; block < b.blocks; block++) {
            float scale = exint_widen_bfloat16(b.scales[c * b.blocks + block]);
            int zero = exint_block_zero(&b, c, block);
            for (size_t end = exint_min(k + b.block, w.depth); k < end; k++)
                shift += j->how->sums[k] * (exint_dequantize(exint_block_code(&b, c, k), scale, zero) -
                                            w.data[k * w.depth_stride + c * w.column_stride]);
        }
        if (isfinite(shift)) j->bias[c] = (float)(j->bias[c] - shift / (double)j->how->rows);
    }
}

/* NULL if there is none. */
static exint_status make_bias(exint_rewriter *r, const exint_node *node, const exint_block_matrix *m,
                              const exint_weight_scheme *how, exint_value **bias) {
    const exint_constant *given = exint_constant_input(node, 2);
    correction job = {.matrix = m, .how = how};
    *bias = NULL;
    if (given) EXINT_TRY(exint_check_weights(given, r->pass.error));
    if (!given && !how->sums) return EXINT_OK;
    EXINT_TRY(exint_constant_allocate(r->pass.graph, EXINT_FLOAT32, &(exint_shape){1, {(int64_t)m->weights.columns}},
                                      bias, (void *)&job.bias, r->pass.error));
    if (given) memcpy(job.bias, given->data, m->weights.columns * sizeof *job.bias);
    if (how->sums)
        exint_for_ranges(r->pass.context, cancel_mean_errors, &job, m->weights.columns,
                         m->weights.depth * sizeof(double));
    return exint_name_after(&r->pass, node->outputs->value, "_bias", &(*bias)->name);
}

exint_status exint_multiply_by_blocks(exint_rewriter *r, exint_node *node, const exint_weight_scheme *how) {
    const exint_block_matrix *m = exint_site_of(r->c, node)->matrix;
    exint_graph *graph = r->pass.graph;
    exint_error *error = r->pass.error;
    const exint_block_operands *o;
    exint_value *bias;
    EXINT_TRY(operands_of(r, node, m, &o));
    EXINT_TRY(make_bias(r, node, m, how, &bias));
    if (o->quant) {
        EXINT_TRY(exint_node_resize(graph, node, bias ? 3 : 2, error));
        exint_operand_set(&node->inputs[1], o->codes, o->quant);
        if (bias) exint_operand_set(&node->inputs[2], bias, NULL);
        exint_attribute_remove(node, "beta");
        return EXINT_OK;
    }
    exint_value *const inputs[] = {node->inputs->value, o->blocks, o->scales, o->zeros, NULL, bias};
    EXINT_TRY(exint_node_resize(graph, node, bias ? 6 : 3 + (o->zeros != NULL), error));
    for (size_t i = 0; i < node->input_count; i++) exint_operand_set(&node->inputs[i], inputs[i], NULL);
    node->op = EXINT_OP_MATMUL_N_BITS;
    node->attributes = NULL;
    EXINT_TRY(describe_blocks(r, node, &m->codes));
    EXINT_TRY(exint_int_attribute_set(&graph->arena, node, "accuracy_level", 4, error));
    EXINT_TRY(exint_int_attribute_set(&graph->arena, node, "N", (int64_t)m->weights.columns, error));
    return exint_int_attribute_set(&graph->arena, node, "K", (int64_t)m->weights.depth, error);
}
