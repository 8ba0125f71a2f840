#include "api/operands.h"

#include "base/shape.h"
#include "base/size.h"
#include "base/text.h"

#include <string.h>

static exint_status check_type(exint_type type, const char *name, unsigned types, exint_error *error) {
    const char *found = exint_type_name(type);
    if (found && types >> type & 1) return EXINT_OK;
    char expected[80] = "";
    for (exint_type t = 0; types != 0; t++, types >>= 1)
        if (types & 1)
            exint_append(expected, sizeof expected, "%s%s",
                         !*expected   ? ""
                         : types == 1 ? " or "
                                      : ", ",
                         exint_type_name(t));
    return exint_fail(error, EXINT_WRONG_TYPE, "%s is %s; expected %s", name, found ? found : "of no type", expected);
}

static size_t distance(ptrdiff_t stride) { return stride < 0 ? 0 - (size_t)stride : (size_t)stride; }

/* The stride of an axis of one element, or of an empty tensor, means nothing and stays as if it were dense. */
static exint_status read_strides(const exint_tensor *t, const char *name, exint_strided *operand, exint_error *error) {
    size_t extent = 0;
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->shape[axis] == 1) continue;
        operand->strides[axis] = (ptrdiff_t)t->strides[axis];
        extent = exint_checked_add(extent, exint_checked_mul(operand->shape[axis], distance(operand->strides[axis])));
    }
    if (extent > PTRDIFF_MAX / 2) return exint_fail(error, EXINT_INVALID, "%s has strides that leave memory", name);
    exint_strided_complete(operand);
    return EXINT_OK;
}

static exint_status read_tensor(const exint_context *context, const exint_tensor *given, const char *name,
                                unsigned types, int least_rank, exint_strided *operand, exint_error *error) {
    if (!given) return exint_fail(error, EXINT_INVALID, "%s is NULL", name);
    exint_tensor t;
    EXINT_TRY(exint_read_sized(given, &t, sizeof t, name, error));
    if (t.device != EXINT_DEVICE_CPU && t.device != context->device)
        return exint_fail(error, EXINT_INVALID, "%s is not on the context's device", name);
    EXINT_TRY(check_type(t.type, name, types, error));
    if (t.rank < least_rank || t.rank > EXINT_MAX_RANK)
        return exint_fail(error, EXINT_INVALID, "%s has %d axes; expected %d to %d", name, t.rank, least_rank,
                          EXINT_MAX_RANK);
    exint_shape shape = {t.rank, {0}};
    memcpy(shape.dims, t.shape, sizeof t.shape);
    exint_status status = exint_shape_check(&shape, error);
    if (status != EXINT_OK) return exint_fail_in(error, status, "%s", name);

    exint_strided like = {.rank = t.rank > 0 ? t.rank : 1, .shape = {1}};
    for (int axis = 0; axis < t.rank; axis++) like.shape[axis] = (size_t)t.shape[axis];
    *operand = exint_strided_dense(&like, t.type, t.data);
    operand->on_device = t.device != EXINT_DEVICE_CPU;
    if (operand->rows == 0 || operand->length == 0) return EXINT_OK;
    if (!t.data) return exint_fail(error, EXINT_INVALID, "%s has no data", name);
    return t.strides ? read_strides(&t, name, operand, error) : EXINT_OK;
}

exint_status exint_read_operand(const exint_context *context, const exint_tensor *given, const char *name,
                                unsigned types, exint_strided *operand, exint_error *error) {
    return read_tensor(context, given, name, types, 1, operand, error);
}

exint_status exint_read_per_channel(const exint_context *context, const exint_tensor *given, const char *name,
                                    unsigned types, size_t count, exint_strided *operand, exint_error *error) {
    *operand = (exint_strided){0};
    if (!given) return EXINT_OK;
    EXINT_TRY(read_tensor(context, given, name, types, 0, operand, error));
    if (operand->rank > 1 || operand->length != 1) return exint_expect_shape(operand, name, 1, &count, error);
    operand->shape[0] = count;
    operand->strides[0] = 0;
    exint_strided_complete(operand);
    return EXINT_OK;
}

exint_status exint_read_operand_or_scalar(const exint_context *context, const exint_tensor *given, const char *name,
                                          unsigned types, exint_strided *operand, exint_error *error) {
    return read_tensor(context, given, name, types, 0, operand, error);
}

static exint_shape shape_of(int rank, const size_t *sizes) {
    exint_shape shape = {rank, {0}};
    for (int axis = 0; axis < rank; axis++) shape.dims[axis] = (int64_t)sizes[axis];
    return shape;
}

exint_status exint_expect_shape(const exint_strided *operand, const char *name, int rank, const size_t *shape,
                                exint_error *error) {
    if (operand->rank == rank && memcmp(operand->shape, shape, (size_t)rank * sizeof *shape) == 0) return EXINT_OK;
    exint_shape found = shape_of(operand->rank, operand->shape), expected = shape_of(rank, shape);
    return exint_fail(error, EXINT_INVALID, "%s has the shape %s; expected %s", name, exint_shape_text(&found).text,
                      exint_shape_text(&expected).text);
}

/* Each axis must step over all that the axes with smaller steps cover. */
exint_status exint_expect_distinct(const exint_strided *operand, const char *name, exint_error *error) {
    for (int axis = 0; axis < operand->rank && operand->rows > 0 && operand->length > 0; axis++) {
        size_t step = distance(operand->strides[axis]), covered = exint_type_size(operand->type);
        for (int other = 0; other < operand->rank; other++)
            if (other != axis && distance(operand->strides[other]) <= step)
                covered += (operand->shape[other] - 1) * distance(operand->strides[other]);
        if (operand->shape[axis] > 1 && step < covered)
            return exint_fail(error, EXINT_INVALID, "%s has strides with which its elements may overlap", name);
    }
    return EXINT_OK;
}
