#include "tensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool cli_is_float(exint_type type) {
    return type == EXINT_FLOAT32 || type == EXINT_FLOAT64 || type == EXINT_FLOAT16 || type == EXINT_BFLOAT16;
}

size_t cli_element_count(const exint_tensor *tensor) {
    size_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (__builtin_mul_overflow(count, tensor->shape[axis], &count)) count = SIZE_MAX;
    return count;
}

bool cli_allocate_tensor(const char *name, exint_tensor *tensor) {
    static const size_t most_elements = (size_t)1 << 31;
    size_t count = cli_element_count(tensor);
    if (count > most_elements) return cli_fail("input '%s' would have more than %zu elements", name, most_elements);
    tensor->data = cli_allocate(count, exint_type_size(tensor->type));
    return true;
}

/* float16 and bfloat16 differ only in how they divide 15 bits between exponent and fraction. */
typedef struct {
    int fraction_bits, bias, infinity;
} short_format;

static short_format format_of(exint_type type) {
    return type == EXINT_FLOAT16 ? (short_format){.fraction_bits = 10, .bias = 15, .infinity = 0x7C00}
                                 : (short_format){.fraction_bits = 7, .bias = 127, .infinity = 0x7F80};
}

static double from_short(short_format format, uint16_t bits) {
    int magnitude = bits & 0x7FFF, sign = bits >> 15 ? -1 : 1;
    if (magnitude >= format.infinity) return magnitude > format.infinity ? NAN : (float)sign * INFINITY;
    int exponent = magnitude >> format.fraction_bits ? magnitude >> format.fraction_bits : 1;
    int significand = magnitude - ((exponent - 1) << format.fraction_bits);
    return sign * ldexp(significand, exponent - format.bias - format.fraction_bits);
}

static uint16_t to_short(short_format format, double value) {
    if (isnan(value)) return 0x7FFF;
    double magnitude = fmin(fabs(value), ldexp(2, format.bias)); /* which encodes as infinity */
    int exponent = ilogb(fmax(magnitude, ldexp(2, -format.bias))) + format.bias;
    int significand = (int)nearbyint(ldexp(magnitude, format.bias + format.fraction_bits - exponent));
    return (uint16_t)((signbit(value) ? 0x8000 : 0) | (((exponent - 1) << format.fraction_bits) + significand));
}

typedef union {
    float f32;
    double f64;
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
} element;

double cli_element(const exint_tensor *tensor, size_t index) {
    element e = {.u64 = 0};
    size_t size = exint_type_size(tensor->type);
    memcpy(&e, (const char *)tensor->data + index * size, size);
    switch (tensor->type) {
    case EXINT_FLOAT32: return e.f32;
    case EXINT_FLOAT64: return e.f64;
    case EXINT_FLOAT16:
    case EXINT_BFLOAT16: return from_short(format_of(tensor->type), e.u16);
    case EXINT_INT8: return (int8_t)e.u8;
    case EXINT_INT16: return (int16_t)e.u16;
    case EXINT_INT32: return (int32_t)e.u32;
    case EXINT_INT64: return (double)(int64_t)e.u64;
    case EXINT_UINT16: return e.u16;
    case EXINT_UINT32: return e.u32;
    case EXINT_UINT64: return (double)e.u64;
    default: return e.u8;
    }
}

void cli_set_element(const exint_tensor *tensor, size_t index, double value) {
    element e;
    size_t size = exint_type_size(tensor->type);
    if (tensor->type == EXINT_FLOAT32)
        e.f32 = (float)value;
    else if (tensor->type == EXINT_FLOAT64)
        e.f64 = value;
    else if (cli_is_float(tensor->type))
        e.u16 = to_short(format_of(tensor->type), value);
    else if (size == 1)
        e.u8 = (uint8_t)(int64_t)value;
    else if (size == 2)
        e.u16 = (uint16_t)(int64_t)value;
    else if (size == 4)
        e.u32 = (uint32_t)(int64_t)value;
    else
        e.u64 = (uint64_t)(int64_t)value;
    memcpy((char *)tensor->data + index * size, &e, size);
}

char *cli_describe(const exint_value_info *value) {
    const char *type = exint_type_name(value->type) ? exint_type_name(value->type) : "?";
    if (value->rank <= 0) return cli_format("%s[%s]", type, value->rank < 0 ? "..." : "");
    char *text = cli_format("%s[", type);
    for (int axis = 0; axis < value->rank; axis++) {
        char *start = text, end = axis + 1 < value->rank ? ',' : ']';
        const char *symbol = value->axis_names[axis] ? value->axis_names[axis] : "?";
        text = value->shape[axis] < 0 ? cli_format("%s%s%c", start, symbol, end)
                                      : cli_format("%s%" PRId64 "%c", start, value->shape[axis], end);
        free(start);
    }
    return text;
}

exint_value_info cli_info_of(const char *name, const exint_tensor *tensor) {
    exint_value_info info = {.name = name, .type = tensor->type, .rank = tensor->rank};
    memcpy(info.shape, tensor->shape, sizeof info.shape);
    return info;
}

exint_tensor cli_tensor_like(const exint_value_info *value) {
    exint_tensor tensor = {.size = sizeof tensor, .type = value->type, .rank = value->rank};
    memcpy(tensor.shape, value->shape, sizeof tensor.shape);
    return tensor;
}
