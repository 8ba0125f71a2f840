/* MatMulBnb4, read as a MatMul by float weights. Its codes of 4 bits pick from levels that are not evenly spaced, so no
 * integer product can take them. */
#include "onnx/reader.h"

#include <inttypes.h>

enum { FP4, NF4, LEVELS = 16 };

/* FP4 is a float with a sign, two bits of exponent and one of fraction, over its largest value. NF4 holds quantiles of
 * the normal distribution. */
static const float levels[][LEVELS] = {
    [FP4] = {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 1 / 2.0F, 1 / 6.0F, 1 / 4.0F, -0.0F, -1 / 192.0F, -2 / 3.0F, -1,
             -1 / 3.0F, -1 / 2.0F, -1 / 6.0F, -1 / 4.0F},
    [NF4] = {-1, -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.184773430F, -0.0910500363F, 0,
             0.0795802996F, 0.160930201F, 0.246112302F, 0.337915242F, 0.440709829F, 0.562617004F, 0.722956836F, 1},
};

/* The codes run over an [N, K] matrix, the first in the high half of its byte. The result is [K, N]. */
static exint_status decode_weights(exint_reader *reader, const exint_node *node, const exint_constant *codes,
                                   const exint_constant *scales, exint_value **weights) {
    const exint_shape shape = {2, {exint_int_attribute(node, "K", -1), exint_int_attribute(node, "N", -1)}};
    int64_t block = exint_int_attribute(node, "block_size", 0), form = exint_int_attribute(node, "quant_type", FP4);
    if (shape.dims[0] < 1 || shape.dims[1] < 1 || block < 1 || (form != FP4 && form != NF4))
        return exint_fail(reader->error, EXINT_INVALID,
                          "expected a positive K, N and block_size, and quant_type 0 or 1");
    EXINT_TRY(exint_shape_check(&shape, reader->error));
    size_t count = exint_shape_count(&shape), depth = (size_t)shape.dims[0], columns = (size_t)shape.dims[1];
    if (codes->type != EXINT_UINT8 || exint_shape_count(&codes->shape) != (count + 1) / 2 ||
        !exint_is_float(scales->type) || exint_shape_count(&scales->shape) != (count - 1) / (size_t)block + 1)
        return exint_fail(reader->error, EXINT_INVALID,
                          "its codes and scales do not fit %s weights in blocks of %" PRId64,
                          exint_shape_text(&shape).text, block);
    float *reals;
    EXINT_TRY(exint_constant_allocate(reader->graph, EXINT_FLOAT32, &shape, weights, (void *)&reals, reader->error));
    const uint8_t *bytes = codes->data;
    for (size_t i = 0; i < count; i++) {
        float scale = (float)exint_number_at(scales->type, scales->data, (ptrdiff_t)(i / (size_t)block));
        reals[i % depth * columns + i / depth] =
            levels[form][i % 2 ? bytes[i / 2] % LEVELS : bytes[i / 2] / LEVELS] * scale;
    }
    return EXINT_OK;
}

exint_status exint_import_bnb4(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    if (node->input_count != 3 || !node->inputs[0] || !node->inputs[1])
        return exint_fail(reader->error, EXINT_INVALID, "expected 3 inputs");
    const exint_constant *codes = node->inputs[1]->constant, *scales = node->inputs[2]->constant;
    if (!codes || !scales || exint_int_attribute(&node->node, "transB", 1) != 1)
        return exint_fail(reader->error, EXINT_UNSUPPORTED, "exint supports only constant weights, with transB = 1");
    exint_value *weights, *operands[] = {node->inputs[0], NULL};
    EXINT_TRY(decode_weights(reader, &node->node, codes, scales, &weights));
    EXINT_TRY(exint_import_cast(reader, node, weights, operands[0]->type, &operands[1]));
    return exint_import_part(reader, importer->op, node, operands, 2, NULL, &node->outputs[0]);
}
