/* Floats of 8 bits. float16 holds each of their values, so the graph has them as float16, and only the reader knows
 * which they were. It writes out their rounding in ordinary operators. */
#ifndef EXINT_ONNX_FLOAT8_H
#define EXINT_ONNX_FLOAT8_H

#include <stdbool.h>
#include <stdint.h>

typedef struct exint_float8 {
    int fraction_bits, bias;
    float largest;
    bool has_infinity; /* as in IEEE 754, the highest exponent holds infinity and NaN */
    bool has_one_zero; /* what would be -0 is the only NaN */
} exint_float8;

/* By its number as an ONNX data type; NULL for any other type. */
const exint_float8 *exint_float8_of(int64_t type);

float exint_float8_value(const exint_float8 *format, uint8_t code);

#endif
