/* The functions of single elements. */
#ifndef EXINT_NUMERICS_FUNCTIONS_H
#define EXINT_NUMERICS_FUNCTIONS_H

/* ONNX's operators of these names. Min, Max and Clamp keep a NaN. */
typedef enum {
    EXINT_FN_NONE,
    EXINT_FN_ABS,
    EXINT_FN_NEG,
    EXINT_FN_SIGN,
    EXINT_FN_NOT,
    EXINT_FN_IDENTITY, /* for a rounding alone */
    EXINT_FN_CEIL,
    EXINT_FN_FLOOR,
    EXINT_FN_ROUND,
    EXINT_FN_RECIPROCAL,
    EXINT_FN_SQRT,
    EXINT_FN_EXP,
    EXINT_FN_SIGMOID,
    EXINT_FN_TANH,
    EXINT_FN_LEAKY_RELU,
    EXINT_FN_HARD_SIGMOID,
    EXINT_FN_HARD_SWISH,
    EXINT_FN_LOG,
    EXINT_FN_ERF,
    EXINT_FN_ELU, /* times beta, for Selu */
    EXINT_FN_CELU,
    EXINT_FN_SOFTPLUS,
    EXINT_FN_SOFTSIGN,
    EXINT_FN_MISH,
    EXINT_FN_SWISH,
    EXINT_FN_THRESHOLDED_RELU,
    EXINT_FN_SIN,
    EXINT_FN_COS,
    EXINT_FN_TAN,
    EXINT_FN_ASIN,
    EXINT_FN_ACOS,
    EXINT_FN_ATAN,
    EXINT_FN_SINH,
    EXINT_FN_COSH,
    EXINT_FN_ASINH,
    EXINT_FN_ACOSH,
    EXINT_FN_ATANH,
    EXINT_FN_LOG1P,
    EXINT_FN_EXPM1,
    EXINT_FN_BITWISE_NOT,
    EXINT_FN_CLAMP, /* from alpha to beta */
    EXINT_FN_ADD,
    EXINT_FN_SUB,
    EXINT_FN_MUL,
    EXINT_FN_DIV,
    EXINT_FN_MIN,
    EXINT_FN_MAX,
    EXINT_FN_PRELU,
    EXINT_FN_POW,
    EXINT_FN_MOD,          /* has the divisor's sign */
    EXINT_FN_FMOD,         /* has the dividend's */
    EXINT_FN_MULTIPLY_ADD, /* of three inputs, with one rounding */
    EXINT_FN_LOG_ADD_EXP,  /* log(exp(a) + exp(b)) */
    EXINT_FN_SHIFT_LEFT,
    EXINT_FN_SHIFT_RIGHT,
    EXINT_FN_BITWISE_AND,
    EXINT_FN_BITWISE_OR,
    EXINT_FN_BITWISE_XOR,
    EXINT_FN_AND,
    EXINT_FN_OR,
    EXINT_FN_XOR,
    EXINT_FN_EQUAL, /* this and those below give bool */
    EXINT_FN_LESS,
    EXINT_FN_LESS_OR_EQUAL,
    EXINT_FN_GREATER,
    EXINT_FN_GREATER_OR_EQUAL,
    EXINT_FN_COUNT
} exint_function;

#endif
