#include "base/shape.h"

#include "base/limits.h"
#include "base/size.h"

#include <inttypes.h>

exint_status exint_rank_check(int64_t rank, exint_error *error) {
    if (rank >= 0 && rank <= EXINT_MAX_RANK) return EXINT_OK;
    return exint_fail(error, EXINT_LIMIT, "a tensor has %" PRId64 " axes; the limit is %d", rank, EXINT_MAX_RANK);
}

exint_status exint_shape_check(const exint_shape *shape, exint_error *error) {
    size_t count = 1;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] < 0)
            return exint_fail(error, EXINT_INVALID, "the shape %s has a negative size", exint_shape_text(shape).text);
        if (shape->dims[i] > 0) count = exint_checked_mul(count, (size_t)shape->dims[i]);
    }
    if (count <= EXINT_MAX_TENSOR_BYTES) return EXINT_OK;
    return exint_fail(error, EXINT_LIMIT, "the shape %s is above the limit of %llu elements",
                      exint_shape_text(shape).text, (unsigned long long)EXINT_MAX_TENSOR_BYTES);
}

exint_status exint_shape_broadcast(const exint_shape *a, const exint_shape *b, exint_shape *result,
                                   exint_error *error) {
    const exint_shape *shorter = a->rank < b->rank ? a : b;
    exint_shape both = a->rank < b->rank ? *b : *a;
    for (int i = 0; i < shorter->rank; i++) {
        int64_t *size = &both.dims[both.rank - shorter->rank + i];
        if (*size == 1) *size = shorter->dims[i];
        if (shorter->dims[i] != 1 && shorter->dims[i] != *size)
            return exint_fail(error, EXINT_INVALID, "the shapes %s and %s do not broadcast", exint_shape_text(a).text,
                              exint_shape_text(b).text);
    }
    *result = both;
    return exint_shape_check(result, error);
}

exint_status exint_axis_resolve(int64_t given, int rank, int *axis, exint_error *error) {
    *axis = 0;
    if (given < -rank || given >= rank)
        return exint_fail(error, EXINT_INVALID, "axis %" PRId64 " is out of range for a tensor with %d axes", given,
                          rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return EXINT_OK;
}

/* Returns the end of what it wrote. */
static char *write_digits(char *at, uint64_t number) {
    if (number >= 10) at = write_digits(at, number / 10);
    *at = (char)('0' + number % 10);
    return at + 1;
}

exint_shape_words exint_shape_text(const exint_shape *shape) {
    exint_shape_words words = {"["};
    char *at = words.text + 1;
    for (int i = 0; i < shape->rank; i++) {
        int64_t size = shape->dims[i];
        if (i) *at++ = ',';
        if (size < 0) *at++ = '-';
        at = write_digits(at, size < 0 ? -(uint64_t)size : (uint64_t)size);
    }
    *at = ']';
    return words;
}
