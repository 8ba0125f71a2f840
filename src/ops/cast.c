/* A cast that has no kernel goes through int64 or double, a chunk at a time: two short lists of loops instead of one
 * for each pair. */
#include "base/shape.h"
#include "base/size.h"
#include "kernels/typed.h"
#include "numerics/half.h"
#include "numerics/truncate.h"
#include "ops/functions.h"

#include <string.h>

typedef union {
    int64_t integers[EXINT_CHUNK];
    double reals[EXINT_CHUNK];
} wide_chunk;

#define READ(member, T, convert)                                                                                       \
    for (size_t i = 0; i < count; i++) wide->member[i] = convert(((const T *)x)[i]);                                   \
    break

/* Returns whether the chunk holds reals. A uint64 is one only on its way to a float. */
static bool widen(size_t count, const void *x, exint_type type, bool to_float, wide_chunk *wide) {
    switch (type == EXINT_UINT64 && !to_float ? EXINT_INT64 : type) {
    case EXINT_BOOL: READ(integers, uint8_t, !!);
    case EXINT_UINT8: READ(integers, uint8_t, +);
    case EXINT_INT8: READ(integers, int8_t, +);
    case EXINT_UINT16: READ(integers, uint16_t, +);
    case EXINT_INT16: READ(integers, int16_t, +);
    case EXINT_UINT32: READ(integers, uint32_t, +);
    case EXINT_INT32: READ(integers, int32_t, +);
    case EXINT_INT64: READ(integers, int64_t, +);
    default:
        switch (type) {
        case EXINT_UINT64: READ(reals, uint64_t, (double));
        case EXINT_FLOAT16: READ(reals, uint16_t, exint_widen_float16);
        case EXINT_BFLOAT16: READ(reals, uint16_t, exint_widen_bfloat16);
        case EXINT_FLOAT32: READ(reals, float, +);
        default: READ(reals, double, +);
        }
        return true;
    }
    return false;
}

#define WRITE(T, value)                                                                                                \
    for (size_t i = 0; i < count; i++) ((T *)y)[i] = (T)(value); /* NOLINT(bugprone-macro-parentheses) */              \
    break

static void write_floats(size_t count, const wide_chunk *wide, bool real, exint_type type, void *y) {
    switch (type) {
    case EXINT_FLOAT64: WRITE(double, real ? wide->reals[i] : (double)wide->integers[i]);
    case EXINT_FLOAT32: WRITE(float, real ? (float)wide->reals[i] : (float)wide->integers[i]);
    case EXINT_FLOAT16: WRITE(uint16_t, exint_narrow_float16(real ? (float)wide->reals[i] : (float)wide->integers[i]));
    default: WRITE(uint16_t, exint_narrow_bfloat16(real ? (float)wide->reals[i] : (float)wide->integers[i]));
    }
}

static void write_integers(size_t count, wide_chunk *wide, bool real, exint_type type, void *y) {
    for (size_t i = 0; real && i < count; i++) wide->integers[i] = exint_truncate(wide->reals[i], type);
    switch (type == EXINT_BOOL ? 0 : exint_type_size(type)) {
    case 0: WRITE(uint8_t, wide->integers[i] != 0);
    case 1: WRITE(uint8_t, wide->integers[i]);
    case 2: WRITE(uint16_t, wide->integers[i]);
    case 4: WRITE(uint32_t, wide->integers[i]);
    default: WRITE(int64_t, wide->integers[i]);
    }
}

void exint_cast_row(size_t count, void *y, const void *const *x, const void *params) {
    exint_type from = ((const exint_cast_params *)params)->from, to = ((const exint_cast_params *)params)->to;
    const exint_float16_kernels *float16 = ((const exint_cast_params *)params)->float16;
    if (float16 && exint_is_half(from) && to == EXINT_FLOAT32) {
        float16->widen(count, from, x[0], y);
        return;
    }
    if (float16 && from == EXINT_FLOAT32 && exint_is_half(to)) {
        float16->narrow(count, to, x[0], y);
        return;
    }
    bool to_float = exint_wide_type(to) == EXINT_FLOAT32 || to == EXINT_FLOAT64;
    wide_chunk wide;
    for (size_t i = 0; i < count; i += EXINT_CHUNK) {
        size_t n = exint_min(EXINT_CHUNK, count - i);
        bool real = widen(n, (const char *)x[0] + i * exint_type_size(from), from, to_float, &wide);
        if (to_float)
            write_floats(n, &wide, real, to, (char *)y + i * exint_type_size(to));
        else
            write_integers(n, &wide, real, to, (char *)y + i * exint_type_size(to));
    }
}

exint_row_fn *exint_cast_row_for(const exint_context *context, exint_type from, exint_type to) {
    bool is_listed = (int)from < EXINT_ROW_TYPES && (int)to < EXINT_ROW_TYPES;
    exint_row_fn *kernel = is_listed ? exint_typed_kernels_for(context->isa)->casts[from][to] : NULL;
    return kernel ? kernel : exint_cast_row;
}
