/* The fused operators of ONNX Runtime's optimized files, read as their parts. The passes fuse them again, in the same
 * way as for a file that was not optimized. */
#include "onnx/reader.h"

/* *result = op(a, b), as a new value if it is NULL. */
static exint_status apply(exint_reader *reader, exint_op op, const exint_file_node *node, exint_value *a,
                          exint_value *b, exint_value **result) {
    return exint_import_part(reader, op, node, (exint_value *[]){a, b}, 2, NULL, result);
}

/* Adds `addend` to *sum, unless it is absent. */
static exint_status add_to(exint_reader *reader, const exint_file_node *node, exint_value *addend, exint_value **sum) {
    exint_value *before = *sum;
    if (!addend) return EXINT_OK;
    *sum = NULL;
    return apply(reader, EXINT_OP_ADD, node, before, addend, sum);
}

/* Makes a value that output, if the node has it. */
static exint_status deliver(exint_reader *reader, const exint_file_node *node, exint_value *value, size_t index) {
    if (index >= node->output_count) return EXINT_OK;
    return exint_import_part(reader, EXINT_OP_IDENTITY, node, &value, 1, NULL, &node->outputs[index]);
}

static exint_status with_int(exint_reader *reader, exint_op op, const exint_file_node *node, exint_value **inputs,
                             size_t count, const char *name, int64_t number, exint_value **result) {
    exint_node holder = {0};
    EXINT_TRY(exint_int_attribute_set(&reader->graph->arena, &holder, name, number, reader->error));
    return exint_import_part(reader, op, node, inputs, count, holder.attributes, result);
}

enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS, TERMS };

static exint_status multiply_to_float(exint_reader *reader, const exint_file_node *node, exint_value *const *terms) {
    exint_value *sums = NULL, *reals = NULL, *scales = NULL, *y = NULL;
    exint_value *operands[] = {terms[A], terms[B], terms[A_ZERO], terms[B_ZERO]};
    EXINT_TRY(exint_import_part(reader, EXINT_OP_MATMUL_INTEGER, node, operands, 4, NULL, &sums));
    EXINT_TRY(apply(reader, EXINT_OP_MUL, node, terms[A_SCALE], terms[B_SCALE], &scales));
    if (scales->type != EXINT_FLOAT32)
        return exint_fail(reader->error, EXINT_UNSUPPORTED, "exint supports it only with float32 scales");
    EXINT_TRY(with_int(reader, EXINT_OP_CAST, node, &sums, 1, "to", EXINT_FLOAT32, &reals));
    EXINT_TRY(apply(reader, EXINT_OP_MUL, node, reals, scales, &y));
    EXINT_TRY(add_to(reader, node, terms[BIAS], &y));
    return deliver(reader, node, y, 0);
}

static exint_status import_to_float(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    (void)importer;
    exint_value *terms[TERMS];
    for (size_t i = 0; i < TERMS; i++) terms[i] = exint_file_input(node, i);
    return multiply_to_float(reader, node, terms);
}

static exint_status import_dynamic(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    exint_value *x = exint_file_input(node, 0), *parts[3];
    for (size_t i = 0; i < 3; i++)
        EXINT_TRY(exint_value_create(reader->graph, node->node.name, EXINT_NO_TYPE, &parts[i], reader->error));
    EXINT_TRY(exint_import_as(
        reader, importer->op,
        &(exint_file_node){
            .node = {.name = node->node.name}, .inputs = &x, .outputs = parts, .input_count = 1, .output_count = 3}));
    return multiply_to_float(reader, node,
                             (exint_value *[]){parts[0], exint_file_input(node, 1), parts[1], exint_file_input(node, 2),
                                               parts[2], exint_file_input(node, 3), exint_file_input(node, 4)});
}

/* `inputs` is the approximation. */
static exint_status import_bias_gelu(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    exint_value *x = exint_file_input(node, 0);
    exint_node holder = {0};
    exint_attribute approximate = {.name = "approximate", .kind = 's', .string = importer->inputs};
    EXINT_TRY(exint_attribute_set(&reader->graph->arena, &holder, approximate, reader->error));
    EXINT_TRY(add_to(reader, node, exint_file_input(node, 1), &x));
    return exint_import_part(reader, importer->op, node, &x, 1, holder.attributes, &node->outputs[0]);
}

static exint_status default_float(exint_reader *reader, exint_file_node *node, const char *name, float number) {
    exint_attribute attribute = {.name = name, .kind = 'f', .count = 1, .floats = &number};
    if (exint_attribute_find(&node->node, name)) return EXINT_OK;
    return exint_attribute_set(&reader->graph->arena, &node->node, attribute, reader->error);
}

static exint_status import_quick_gelu(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    EXINT_TRY(default_float(reader, node, "alpha", 1.702F));
    return exint_import_as(reader, importer->op, node);
}

/* Its further output is for training. */
static exint_status import_simplified(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    node->output_count = 1;
    return exint_import_as(reader, importer->op, node);
}

/* Normalizes the sum, by the inputs from `first` on. */
static exint_status normalize(exint_reader *reader, exint_op op, exint_file_node *node, exint_value *sum,
                              size_t first) {
    exint_value *operands[] = {sum, exint_file_input(node, first), exint_file_input(node, first + 1)};
    EXINT_TRY(default_float(reader, node, "epsilon", 1e-12F));
    return exint_import_part(reader, op, node, operands, op == EXINT_OP_LAYER_NORMALIZATION ? 3 : 2,
                             node->node.attributes, &node->outputs[0]);
}

static exint_status import_skip(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    exint_value *sum = NULL;
    EXINT_TRY(apply(reader, EXINT_OP_ADD, node, exint_file_input(node, 0), exint_file_input(node, 1), &sum));
    EXINT_TRY(add_to(reader, node, exint_file_input(node, importer->op == EXINT_OP_LAYER_NORMALIZATION ? 4 : 3), &sum));
    EXINT_TRY(normalize(reader, importer->op, node, sum, 2));
    return deliver(reader, node, sum, 3);
}

static exint_status list_of(exint_reader *reader, int64_t number, exint_value **list) {
    return exint_constant_create(reader->graph, EXINT_INT64, &(exint_shape){1, {1}}, &number, list, reader->error);
}

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, MASK = GAMMA + 2, POSITION_IDS };

/* Without ids, the positions are the first rows of their table. */
static exint_status embed_positions(exint_reader *reader, const exint_file_node *node, exint_value **rows) {
    exint_value *table = exint_file_input(node, POSITIONS), *ids = exint_file_input(node, POSITION_IDS);
    if (ids) return apply(reader, EXINT_OP_GATHER, node, table, ids, rows);
    exint_value *slice[3] = {table};
    EXINT_TRY(list_of(reader, 0, &slice[1]));
    EXINT_TRY(with_int(reader, EXINT_OP_SHAPE, node, node->inputs, 1, "start", -1, &slice[2]));
    return exint_import_part(reader, EXINT_OP_SLICE, node, slice, 3, NULL, rows);
}

static exint_status import_embedding(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    exint_value *sum = NULL, *positions = NULL, *segments = NULL, *mask[] = {exint_file_input(node, MASK), NULL};
    exint_value *segment_ids = exint_file_input(node, SEGMENT_IDS), *ids = exint_file_input(node, WORD_IDS);
    EXINT_TRY(apply(reader, EXINT_OP_GATHER, node, exint_file_input(node, WORDS), ids, &sum));
    EXINT_TRY(embed_positions(reader, node, &positions));
    EXINT_TRY(add_to(reader, node, positions, &sum));
    if (segment_ids)
        EXINT_TRY(apply(reader, EXINT_OP_GATHER, node, exint_file_input(node, SEGMENTS), segment_ids, &segments));
    EXINT_TRY(add_to(reader, node, segments, &sum));
    exint_attribute_remove(&node->node, "mask_index_type");
    EXINT_TRY(normalize(reader, importer->op, node, sum, GAMMA));
    EXINT_TRY(deliver(reader, node, sum, 2));
    if (!mask[0] || node->output_count < 2) return EXINT_OK;
    EXINT_TRY(list_of(reader, 1, &mask[1]));
    return with_int(reader, EXINT_OP_REDUCE_SUM, node, mask, 2, "keepdims", 0, &node->outputs[1]);
}

/* Its five tables and vectors are codes, whose scales and then zero points follow the mask. */
static exint_status import_quantized_embedding(exint_reader *reader, const exint_importer *importer,
                                               exint_file_node *node) {
    enum { TABLES = MASK - WORDS, SCALES = MASK + 1, ZEROS = SCALES + TABLES };
    exint_value *inputs[MASK + 1];
    for (size_t i = 0; i <= MASK; i++) inputs[i] = exint_file_input(node, i);
    for (size_t i = 0; i < TABLES; i++) {
        exint_value *codes[] = {inputs[WORDS + i], exint_file_input(node, SCALES + i),
                                exint_file_input(node, ZEROS + i)};
        inputs[WORDS + i] = NULL;
        if (codes[0])
            EXINT_TRY(exint_import_part(reader, EXINT_OP_DEQUANTIZE, node, codes, 3, NULL, &inputs[WORDS + i]));
    }
    exint_file_node in_float = *node;
    in_float.inputs = inputs;
    in_float.input_count = MASK + 1;
    return import_embedding(reader, importer, &in_float);
}

enum { MICROSOFT = EXINT_TRAIT_MICROSOFT_ONLY };

const exint_importer exint_microsoft_operators[] = {
    {"MatMulIntegerToFloat", "", MICROSOFT, import_to_float, EXINT_OP_MATMUL_INTEGER, NULL},
    {"DynamicQuantizeMatMul", "", MICROSOFT, import_dynamic, EXINT_OP_DYNAMIC_QUANTIZE, NULL},
    {"BiasGelu", "", MICROSOFT, import_bias_gelu, EXINT_OP_GELU, "none"},
    {"FastGelu", "", MICROSOFT, import_bias_gelu, EXINT_OP_GELU, "tanh"},
    {"QuickGelu", "alpha:f", MICROSOFT, import_quick_gelu, EXINT_OP_SWISH, NULL},
    {"SimplifiedLayerNormalization", "axis:i epsilon:f stash_type:i", 0, import_simplified, EXINT_OP_RMS_NORMALIZATION,
     NULL},
    {"SkipLayerNormalization", "epsilon:f", MICROSOFT, import_skip, EXINT_OP_LAYER_NORMALIZATION, NULL},
    {"SkipSimplifiedLayerNormalization", "epsilon:f", MICROSOFT, import_skip, EXINT_OP_RMS_NORMALIZATION, NULL},
    {"EmbedLayerNormalization", "epsilon:f mask_index_type:i", MICROSOFT, import_embedding,
     EXINT_OP_LAYER_NORMALIZATION, NULL},
    {"QEmbedLayerNormalization", "epsilon:f", MICROSOFT, import_quantized_embedding, EXINT_OP_LAYER_NORMALIZATION,
     NULL},
    {"GroupQueryAttention",
     "causal:i do_rotary:i k_norm_epsilon:f k_quant_type:s kv_cache_bit_width:i kv_num_heads:i local_window_size:i "
     "num_heads:i q_norm_epsilon:f qk_norm_epsilon:f qk_output:i rotary_interleaved:i scale:f sliding_window_cache:i "
     "smooth_softmax:i softcap:f v_quant_type:s",
     MICROSOFT, exint_import_group_query_attention, EXINT_OP_SCALED_ATTENTION, NULL},
    {"MatMulBnb4", "K:i N:i block_size:i quant_type:i training_mode:i transB:i", MICROSOFT, exint_import_bnb4,
     EXINT_OP_MATMUL, NULL},
    {0},
};
