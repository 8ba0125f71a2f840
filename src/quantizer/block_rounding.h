/* Rounding a matrix to codes that have a scale for each block of a column. */
#ifndef EXINT_QUANTIZER_BLOCK_ROUNDING_H
#define EXINT_QUANTIZER_BLOCK_ROUNDING_H

#include "quantizer/feedback.h"

/* A matrix of finite floats. A column makes one output channel. */
typedef struct {
    const float *data;
    size_t depth, columns;
    size_t depth_stride, column_stride;
} exint_float_weights;

/* As MatMulNBits takes them: each array has a row for each column. Fields are packed from the lowest bits on. */
typedef struct {
    unsigned bits; /* 4 or 8 */
    size_t block, blocks;
    uint8_t *codes;   /* of whole blocks */
    uint16_t *scales; /* bfloat16 */
    uint8_t *zeros;   /* rows fill whole bytes; NULL with 8 bits, where all are 128 */
} exint_block_codes;

static inline size_t exint_code_row_bytes(const exint_block_codes *b) { return b->blocks * b->block * b->bits / 8; }
static inline size_t exint_zero_row_bytes(const exint_block_codes *b) { return (b->blocks + 1) / 2; }

static inline int exint_block_code(const exint_block_codes *b, size_t column, size_t k) {
    const uint8_t *row = b->codes + column * exint_code_row_bytes(b);
    return b->bits == 8 ? row[k] : row[k / 2] >> k % 2 * 4 & 15;
}

static inline int exint_block_zero(const exint_block_codes *b, size_t column, size_t block) {
    return b->zeros ? b->zeros[column * exint_zero_row_bytes(b) + block / 2] >> block % 2 * 4 & 15 : 128;
}

/* Fills in the arrays. `relative_error` becomes the energy of the error in the results over that of the results, for
 * inputs such as gave the feedback. */
exint_status exint_round_blocks(exint_context *context, const exint_float_weights *weights,
                                const exint_feedback *feedback, const exint_block_codes *codes, double *relative_error,
                                exint_error *error);

#endif
