/* QLinearConv and its kin, read as DequantizeLinear, operator, QuantizeLinear. The passes fuse them again, in the
 * same way as for a file that was written so. */
#include "onnx/reader.h"

/* Appends a Q or DQ of `data` by a scale and a zero point. */
static exint_status convert(exint_reader *reader, exint_op op, const exint_file_node *node, exint_value *data,
                            exint_value *scale, exint_value *zero, int64_t axis, exint_value **result) {
    exint_node holder = {0};
    EXINT_TRY(exint_int_attribute_set(&reader->graph->arena, &holder, "axis", axis, reader->error));
    /* Without a zero point, the output has the type of the codes that came in. */
    if (op == EXINT_OP_QUANTIZE && !zero) {
        size_t first = 0;
        while (first < node->input_count && !(node->inputs[first] && exint_is_code(node->inputs[first]->type))) first++;
        exint_type type = first < node->input_count ? node->inputs[first]->type : EXINT_UINT8;
        EXINT_TRY(exint_int_attribute_set(&reader->graph->arena, &holder, "output_dtype", type, reader->error));
    }
    return exint_import_part(reader, op, node, (exint_value *[]){data, scale, zero}, 3, holder.attributes, result);
}

/* How many elements a constant has; 0 for any other value. */
static size_t constant_count(const exint_value *value) {
    return value && value->constant ? exint_shape_count(&value->constant->shape) : 0;
}

/* Replaces *value by its broadcast against the shape of `other`. */
static exint_status expand_like(exint_reader *reader, const exint_file_node *node, exint_value *other,
                                exint_value **value) {
    exint_value *operands[] = {*value, NULL};
    EXINT_TRY(exint_import_part(reader, EXINT_OP_SHAPE, node, &other, 1, NULL, &operands[1]));
    *value = NULL;
    return exint_import_part(reader, EXINT_OP_EXPAND, node, operands, 2, NULL, value);
}

/* Inputs `first` to `first` + 2 are codes, their scale and their zero point. */
static exint_status dequantize(exint_reader *reader, const exint_file_node *node, size_t first, int64_t axis,
                               exint_value **real) {
    exint_value *scale = exint_file_input(node, first + 1), *zero = exint_file_input(node, first + 2);
    if (constant_count(scale) == 1 && constant_count(zero) > 1) EXINT_TRY(expand_like(reader, node, zero, &scale));
    return convert(reader, EXINT_OP_DEQUANTIZE, node, exint_file_input(node, first), scale, zero, axis, real);
}

/* For parameters that vary along more than one axis, which DequantizeLinear cannot express. */
static exint_status dequantize_by_broadcast(exint_reader *reader, const exint_file_node *node, size_t first,
                                            exint_value **real) {
    exint_value *codes = exint_file_input(node, first), *zero = exint_file_input(node, first + 2);
    exint_value *terms[2] = {0}, *factors[] = {NULL, node->inputs[first + 1]};
    if (!codes || !zero || !exint_is_byte(codes->type) || zero->type != codes->type)
        return exint_fail(reader->error, EXINT_INVALID, "expected codes of 8 bits, and zero points of their type");
    EXINT_TRY(exint_import_cast(reader, node, codes, factors[1]->type, &terms[0]));
    EXINT_TRY(exint_import_cast(reader, node, zero, factors[1]->type, &terms[1]));
    EXINT_TRY(exint_import_part(reader, EXINT_OP_SUB, node, terms, 2, NULL, &factors[0]));
    return exint_import_part(reader, EXINT_OP_MUL, node, factors, 2, NULL, real);
}

/* A stack of matrices has its parameters in a stack too, of rows (`axis` is -1) or of columns (-2). */
static exint_status dequantize_matrices(exint_reader *reader, const exint_file_node *node, size_t first, int64_t axis,
                                        exint_value **real) {
    exint_value *scale = exint_file_input(node, first + 1), *zero = exint_file_input(node, first + 2);
    size_t count = constant_count(scale);
    if (count <= 1 || scale->constant->shape.rank < 2) return dequantize(reader, node, first, axis, real);
    const exint_shape *shape = &scale->constant->shape;
    if ((size_t)shape->dims[shape->rank + axis] != count) return dequantize_by_broadcast(reader, node, first, real);
    static const int64_t all = -1;
    exint_value *flat, *lists[2] = {0};
    EXINT_TRY(exint_constant_create(reader->graph, EXINT_INT64, &(exint_shape){1, {1}}, &all, &flat, reader->error));
    EXINT_TRY(exint_import_part(reader, EXINT_OP_RESHAPE, node, (exint_value *[]){scale, flat}, 2, NULL, &lists[0]));
    EXINT_TRY(exint_import_part(reader, EXINT_OP_RESHAPE, node, (exint_value *[]){zero, flat}, 2, NULL, &lists[1]));
    return convert(reader, EXINT_OP_DEQUANTIZE, node, exint_file_input(node, first), lists[0], lists[1], axis, real);
}

/* Appends the operator itself, and quantizes its result by inputs `scale` and `scale` + 1. */
static exint_status finish(exint_reader *reader, exint_op op, exint_file_node *node, exint_value **reals, size_t count,
                           size_t scale, int64_t axis) {
    exint_value *result = NULL;
    EXINT_TRY(exint_import_part(reader, op, node, reals, count, node->node.attributes, &result));
    return convert(reader, EXINT_OP_QUANTIZE, node, result, exint_file_input(node, scale),
                   exint_file_input(node, scale + 1), axis, &node->outputs[0]);
}

/* An int32 bias has the scale of the sums: that of input 1 times that of input 4. */
static exint_status dequantize_bias(exint_reader *reader, const exint_file_node *node, size_t index,
                                    exint_value **real) {
    if (!exint_file_input(node, index)) return EXINT_OK;
    exint_value *scale = NULL, *factors[] = {node->inputs[1], node->inputs[4]};
    EXINT_TRY(exint_import_part(reader, EXINT_OP_MUL, node, factors, 2, NULL, &scale));
    exint_value *bias = node->inputs[index];
    const exint_shape *shape = bias->constant ? &bias->constant->shape : NULL;
    bool has_columns = shape && shape->rank && shape->dims[shape->rank - 1] > 1;
    if (!has_columns && constant_count(factors[1]) != 1) EXINT_TRY(expand_like(reader, node, scale, &bias));
    return convert(reader, EXINT_OP_DEQUANTIZE, node, bias, scale, NULL, -1, real);
}

static exint_status import_conv(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    exint_value *reals[3] = {0};
    EXINT_TRY(dequantize(reader, node, 0, 1, &reals[0]));
    EXINT_TRY(dequantize(reader, node, 3, 0, &reals[1]));
    EXINT_TRY(dequantize_bias(reader, node, 8, &reals[2]));
    return finish(reader, importer->op, node, reals, 3, 6, 1);
}

/* Moves an image's channels from the last axis to axis 1, or back. */
static exint_status move_channels(exint_reader *reader, const exint_file_node *node, size_t rank, bool to_last,
                                  exint_value *image, exint_value **result) {
    int64_t order[EXINT_MAX_RANK] = {0};
    for (size_t i = 1; i < rank; i++)
        order[i] = (int64_t)(to_last ? i % (rank - 1) + 1 : (i + rank - 3) % (rank - 1) + 1);
    exint_node holder = {0};
    exint_attribute perm = {.name = "perm", .kind = 'I', .count = rank, .ints = order};
    EXINT_TRY(exint_attribute_set(&reader->graph->arena, &holder, perm, reader->error));
    return exint_import_part(reader, EXINT_OP_TRANSPOSE, node, &image, 1, holder.attributes, result);
}

/* An operator whose input and output have their channels last is ONNX's own between two Transposes. */
static exint_status import_channels_last(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    enum { WEIGHTS = 3 };
    bool is_conv = importer->op == EXINT_OP_CONV;
    bool is_last = !is_conv || exint_int_attribute(&node->node, "channels_last", 0);
    exint_attribute_remove(&node->node, "channels_last");
    if (!is_last) return import_conv(reader, importer, node);
    const exint_attribute *kernel = exint_attribute_find(&node->node, "kernel_shape");
    size_t rank = kernel ? kernel->count + 2 : 0;
    if (constant_count(exint_file_input(node, WEIGHTS))) rank = (size_t)node->inputs[WEIGHTS]->constant->shape.rank;
    if (rank < 3 || rank > EXINT_MAX_RANK || !exint_file_input(node, 0))
        return exint_fail(reader->error, EXINT_INVALID, "expected an image, and a kernel_shape that fits one");
    exint_value *image = node->inputs[0], *output = node->outputs[0];
    node->inputs[0] = NULL;
    EXINT_TRY(move_channels(reader, node, rank, false, image, &node->inputs[0]));
    EXINT_TRY(exint_value_create(reader->graph, node->node.name, EXINT_NO_TYPE, &node->outputs[0], reader->error));
    EXINT_TRY(is_conv ? import_conv(reader, importer, node) : exint_import_as(reader, importer->op, node));
    return move_channels(reader, node, rank, true, node->outputs[0], &output);
}

static exint_status import_matmul(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    exint_value *reals[2] = {0};
    EXINT_TRY(dequantize_matrices(reader, node, 0, -2, &reals[0]));
    EXINT_TRY(dequantize_matrices(reader, node, 3, -1, &reals[1]));
    return finish(reader, importer->op, node, reals, 2, 6, -2);
}

/* QGemm's alpha scales its bias too, and without an output scale its result is float. */
static exint_status import_gemm(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    exint_value *reals[3] = {0};
    float alpha = exint_float_attribute(&node->node, "alpha", 1);
    exint_attribute beta = {.name = "beta", .kind = 'f', .count = 1, .floats = &alpha};
    EXINT_TRY(exint_attribute_set(&reader->graph->arena, &node->node, beta, reader->error));
    EXINT_TRY(dequantize(reader, node, 0, 0, &reals[0]));
    EXINT_TRY(dequantize(reader, node, 3, exint_int_attribute(&node->node, "transB", 0) ? 0 : 1, &reals[1]));
    EXINT_TRY(dequantize_bias(reader, node, 6, &reals[2]));
    if (exint_file_input(node, 7)) return finish(reader, importer->op, node, reals, 3, 7, 1);
    return exint_import_part(reader, importer->op, node, reals, 3, node->node.attributes, &node->outputs[0]);
}

/* In `inputs`, each q is three inputs to dequantize and each p one to pass on. The output's parameters follow. */
static exint_status import_listed(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    exint_value *reals[3] = {0};
    size_t count = 0, next = 0;
    for (; importer->inputs[count]; count++) {
        bool quantized = importer->inputs[count] == 'q';
        if (quantized)
            EXINT_TRY(dequantize(reader, node, next, 1, &reals[count]));
        else
            reals[count] = exint_file_input(node, next);
        next += quantized ? 3 : 1;
    }
    return finish(reader, importer->op, node, reals, count, next, 1);
}

static exint_status import_softmax(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    exint_arena *arena = &reader->graph->arena;
    bool is_old = exint_int_attribute(&node->node, "opset", 13) < 13;
    EXINT_TRY(exint_int_attribute_set(arena, &node->node, "flatten", is_old, reader->error));
    return import_listed(reader, importer, node);
}

static exint_status import_concat(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    size_t count = node->input_count / 3;
    exint_value **reals;
    EXINT_TRY(exint_arena_take(reader->scratch, count, sizeof(exint_value *), (void *)&reals, reader->error));
    for (size_t i = 0; i < count; i++) EXINT_TRY(dequantize(reader, node, 2 + 3 * i, 1, &reals[i]));
    return finish(reader, importer->op, node, reals, count, 0, 1);
}

enum { MICROSOFT = EXINT_TRAIT_MICROSOFT_ONLY };

const exint_importer exint_qoperators[] = {
    {"QLinearConv", EXINT_WINDOW_ATTRIBUTES "group:i", 0, import_conv, EXINT_OP_CONV, NULL},
    {"QLinearConv", EXINT_WINDOW_ATTRIBUTES "channels_last:i group:i", MICROSOFT, import_channels_last, EXINT_OP_CONV,
     NULL},
    {"NhwcMaxPool", EXINT_WINDOW_ATTRIBUTES "ceil_mode:i", MICROSOFT, import_channels_last, EXINT_OP_MAX_POOL, NULL},
    {"QLinearMatMul", "", 0, import_matmul, EXINT_OP_MATMUL, NULL},
    {"QGemm", "alpha:f transA:i transB:i", MICROSOFT, import_gemm, EXINT_OP_GEMM, NULL},
    {"QLinearAdd", "", MICROSOFT, import_listed, EXINT_OP_ADD, "qq"},
    {"QLinearMul", "", MICROSOFT, import_listed, EXINT_OP_MUL, "qq"},
    {"QLinearWhere", "", MICROSOFT, import_listed, EXINT_OP_WHERE, "pqq"},
    {"QLinearSigmoid", "", MICROSOFT, import_listed, EXINT_OP_SIGMOID, "q"},
    {"QLinearLeakyRelu", "alpha:f", MICROSOFT, import_listed, EXINT_OP_LEAKY_RELU, "q"},
    {"QLinearAveragePool", EXINT_WINDOW_ATTRIBUTES "ceil_mode:i count_include_pad:i channels_last:i", MICROSOFT,
     import_listed, EXINT_OP_AVERAGE_POOL, "q"},
    {"QLinearGlobalAveragePool", "channels_last:i", MICROSOFT, import_listed, EXINT_OP_GLOBAL_AVERAGE_POOL, "q"},
    {"QLinearSoftmax", "axis:i opset:i", MICROSOFT, import_softmax, EXINT_OP_SOFTMAX, "q"},
    {"QLinearConcat", "axis:i", MICROSOFT, import_concat, EXINT_OP_CONCAT, NULL},
    {0},
};
