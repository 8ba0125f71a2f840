#include "onnx/float8.h"

#include <math.h>
#include <stddef.h>

const exint_float8 *exint_float8_of(int64_t type) {
    enum { E4M3FN = 17, E5M2FNUZ = 20 };
    static const exint_float8 formats[] = {
        {.fraction_bits = 3, .bias = 7, .largest = 448},
        {.fraction_bits = 3, .bias = 8, .largest = 240, .has_one_zero = true},
        {.fraction_bits = 2, .bias = 15, .largest = 57344, .has_infinity = true},
        {.fraction_bits = 2, .bias = 16, .largest = 57344, .has_one_zero = true},
    };
    return type >= E4M3FN && type <= E5M2FNUZ ? &formats[type - E4M3FN] : NULL;
}

float exint_float8_value(const exint_float8 *format, uint8_t code) {
    enum { SIGN = 0x80 };
    int one = 1 << format->fraction_bits, exponent = (code & ~SIGN) / one, fraction = code % one;
    float size = ldexpf((float)(exponent ? one + fraction : fraction),
                        (exponent ? exponent : 1) - format->bias - format->fraction_bits);
    if (format->has_one_zero && code == SIGN) return NAN;
    if (size > format->largest) size = format->has_infinity && !fraction ? INFINITY : NAN;
    return code & SIGN ? -size : size;
}
