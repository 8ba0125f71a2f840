/* float16 and bfloat16, held as their bits. Narrowing rounds to the nearest, ties to even. */
#ifndef EXINT_NUMERICS_HALF_H
#define EXINT_NUMERICS_HALF_H

#include "numerics/quantize.h"

#include <exint/tensor.h>

#include <string.h>

EXINT_NUMERIC uint32_t exint_bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

EXINT_NUMERIC float exint_float_of(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

EXINT_NUMERIC float exint_widen_float16(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = (uint32_t)(half & 0x7FFF) << 13;
    if (rest >= 0x0F800000) return exint_float_of(sign | 0x7F800000 | rest);
    return exint_float_of(sign | exint_bits_of(exint_float_of(rest) * 0x1p112F)); /* also right for denormals */
}

EXINT_NUMERIC uint16_t exint_narrow_float16(float x) {
    uint32_t sign = exint_bits_of(x) >> 16 & 0x8000, rest = exint_bits_of(x) & 0x7FFFFFFF;
    if (rest > 0x7F800000) return (uint16_t)(sign | 0x7E00);
    if (rest >= 0x47800000) return (uint16_t)(sign | 0x7C00);
    /* Below 2^-14 the step is 2^-24, which is also float32's step at 0.5. */
    if (rest < 0x38800000) return (uint16_t)(sign | (exint_bits_of(fabsf(x) + 0.5F) - 0x3F000000));
    return (uint16_t)(sign | (rest - 0x38000000 + 0xFFF + (rest >> 13 & 1)) >> 13);
}

EXINT_NUMERIC float exint_widen_bfloat16(uint16_t half) { return exint_float_of((uint32_t)half << 16); }

EXINT_NUMERIC uint16_t exint_narrow_bfloat16(float x) {
    uint32_t bits = exint_bits_of(x);
    return (uint16_t)(x != x ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/* Element `at` of an array of FLOAT16 or BFLOAT16, or else of float32. */
EXINT_NUMERIC float exint_float_at(exint_type type, const void *data, ptrdiff_t at) {
    if (type == EXINT_FLOAT16) return exint_widen_float16(((const uint16_t *)data)[at]);
    return type == EXINT_BFLOAT16 ? exint_widen_bfloat16(((const uint16_t *)data)[at]) : ((const float *)data)[at];
}

/* x as the nearest FLOAT16 or BFLOAT16; for any other type, x itself. */
EXINT_NUMERIC float exint_round_to(exint_type precision, float x) {
    if (precision == EXINT_FLOAT16) return exint_widen_float16(exint_narrow_float16(x));
    return precision == EXINT_BFLOAT16 ? exint_widen_bfloat16(exint_narrow_bfloat16(x)) : x;
}

#endif
