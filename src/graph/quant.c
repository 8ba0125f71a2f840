#include "graph/quant.h"

#include <inttypes.h>
#include <string.h>

exint_codes exint_type_codes(exint_type type) {
    switch (type) {
    case EXINT_UINT2: return (exint_codes){.zero = 0, .low = 0, .high = 3};
    case EXINT_INT2: return (exint_codes){.zero = 0, .low = -2, .high = 1};
    case EXINT_UINT4: return (exint_codes){.zero = 0, .low = 0, .high = 15};
    case EXINT_INT4: return (exint_codes){.zero = 0, .low = -8, .high = 7};
    case EXINT_UINT8: return (exint_codes){.zero = 0, .low = 0, .high = UINT8_MAX};
    case EXINT_INT8: return (exint_codes){.zero = 0, .low = INT8_MIN, .high = INT8_MAX};
    case EXINT_UINT16: return (exint_codes){.zero = 0, .low = 0, .high = UINT16_MAX};
    case EXINT_INT16: return (exint_codes){.zero = 0, .low = INT16_MIN, .high = INT16_MAX};
    default: return (exint_codes){.zero = 0, .low = INT32_MIN, .high = INT32_MAX};
    }
}

static bool same_words(const void *a, const void *b, size_t count) { return !count || memcmp(a, b, 4 * count) == 0; }

bool exint_quant_equal(const exint_quant *a, const exint_quant *b) {
    if (!a || !b || a == b) return a == b;
    if (a->type != b->type || a->count != b->count || a->bound_count != b->bound_count) return false;
    if (a->count != 1 && (a->axis != b->axis || a->block != b->block || !exint_shape_equal(&a->shape, &b->shape)))
        return false;
    return a->low == b->low && a->high == b->high && same_words(a->scales, b->scales, a->count) &&
           same_words(a->zeros, b->zeros, a->count) && same_words(a->lows, b->lows, a->bound_count) &&
           same_words(a->highs, b->highs, a->bound_count);
}

bool exint_quant_reads_alike(const exint_quant *a, const exint_quant *b) {
    return exint_per_tensor(a) && exint_per_tensor(b) && a->type == b->type && a->scales[0] == b->scales[0] &&
           a->zeros[0] == b->zeros[0];
}

bool exint_has_one_zero(const exint_quant *quant) {
    return same_words(quant->zeros, quant->zeros + 1, quant->count - 1);
}

bool exint_quant_clamps(const exint_quant *quant) {
    exint_codes all = exint_type_codes(quant->type);
    return quant->bound_count || quant->low != all.low || quant->high != all.high;
}

exint_status exint_quant_create(exint_arena *arena, const char *origin, exint_type type, float scale, int32_t zero,
                                const exint_quant **quant, exint_error *error) {
    struct {
        exint_quant quant;
        float scale;
        int32_t zero;
    } *made;
    EXINT_TRY(exint_arena_take(arena, 1, sizeof *made, (void *)&made, error));
    exint_codes all = exint_type_codes(type);
    made->scale = scale;
    made->zero = zero;
    made->quant = (exint_quant){.origin = origin,
                                .type = type,
                                .count = 1,
                                .scales = &made->scale,
                                .zeros = &made->zero,
                                .low = all.low,
                                .high = all.high};
    *quant = &made->quant;
    return EXINT_OK;
}

bool exint_quant_keeps_codes(const exint_quant *from, const exint_quant *to) {
    if (!exint_per_tensor(from) || !exint_per_tensor(to) || from->type != to->type) return false;
    exint_codes all = exint_type_codes(to->type);
    all.zero = to->zeros[0];
    for (int32_t code = all.low; code <= all.high; code++)
        if (exint_quantize(exint_dequantize(code, from->scales[0], from->zeros[0]), to->scales[0], all) != code)
            return false;
    return true;
}

exint_status exint_scales_check(const exint_constant *scales, exint_error *error) {
    size_t count = exint_shape_count(&scales->shape);
    for (size_t i = 0; i < count; i++) {
        double scale = exint_number_at(scales->type, scales->data, (ptrdiff_t)i);
        if (!isfinite(scale)) return exint_fail(error, EXINT_INVALID, "a scale is %g; scales must be finite", scale);
    }
    return EXINT_OK;
}

exint_status exint_scales_fit(const exint_shape *scales, int64_t given_axis, int64_t block, const exint_shape *tensor,
                              int *axis, exint_error *error) {
    *axis = 0;
    if (block < 0) return exint_fail(error, EXINT_INVALID, "block_size is %" PRId64, block);
    if (exint_shape_count(scales) == 1) return EXINT_OK;
    EXINT_TRY(exint_axis_resolve(given_axis, tensor->rank, axis, error));
    int64_t size = tensor->dims[*axis];
    exint_shape expected = {1, {size}};
    if (block) {
        expected = *tensor;
        expected.dims[*axis] = size / block + (size % block != 0);
    }
    if (exint_shape_equal(scales, &expected)) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "the scales have shape %s; axis %d of a tensor of shape %s needs %s",
                      exint_shape_text(scales).text, *axis, exint_shape_text(tensor).text,
                      exint_shape_text(&expected).text);
}
