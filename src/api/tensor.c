#include "api/tensor.h"

#include "base/limits.h"
#include "base/size.h"
#include "ops/backend.h"
#include "ops/copy.h"

#include <assert.h>
#include <stddef.h>
#include <string.h>

/* The first release's struct ends with `strides`; later ones only append. */
static exint_status check_size(const exint_tensor *tensor, exint_error *error) {
    if (!tensor) return exint_fail(error, EXINT_INVALID, "the tensor is NULL");
    if (tensor->size >= offsetof(exint_tensor, strides) + sizeof tensor->strides) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "exint_tensor: size is %zu; set it to the struct's sizeof", tensor->size);
}

static exint_status check_device(const exint_context *context, exint_device device, exint_error *error) {
    if (device == EXINT_DEVICE_CPU || (context && device == context->device)) return EXINT_OK;
    if (context && context->backend) return exint_fail(error, EXINT_INVALID, "the tensor's device is %d", (int)device);
    return exint_fail(error, EXINT_UNSUPPORTED, "the tensor must be in the CPU's memory%s",
                      context ? ", as exint was asked to run on the CPU" : "");
}

static exint_strided as_strided(const exint_checked_tensor *checked) {
    exint_strided tensor = {.data = checked->data,
                            .type = checked->type,
                            .rank = checked->shape.rank > 0 ? checked->shape.rank : 1,
                            .shape = {1},
                            .strides = {(ptrdiff_t)exint_type_size(checked->type)},
                            .on_device = checked->on_device};
    for (int axis = 0; axis < checked->shape.rank; axis++) {
        tensor.shape[axis] = (size_t)checked->shape.dims[axis];
        tensor.strides[axis] = checked->strides[axis];
    }
    exint_strided_complete(&tensor);
    return tensor;
}

exint_strided exint_checked_tensor_words(const exint_checked_tensor *checked) {
    exint_strided tensor = as_strided(checked);
    if (checked->is_dense || exint_type_size(tensor.type) <= 4) return tensor;
    assert(tensor.rank < EXINT_MAX_RANK);
    tensor.type = EXINT_INT32;
    tensor.shape[tensor.rank] = 2;
    tensor.strides[tensor.rank++] = 4;
    exint_strided_complete(&tensor);
    return tensor;
}

static exint_status check_on_device(const exint_backend *backend, const exint_checked_tensor *checked,
                                    exint_error *error) {
    if (!checked->data || !checked->bytes) return EXINT_OK;
    exint_strided tensor = as_strided(checked);
    EXINT_TRY(backend->check_tensor(&tensor, "the tensor", error));
    if (checked->is_dense || exint_type_size(tensor.type) <= 4 || tensor.rank < EXINT_MAX_RANK) return EXINT_OK;
    return exint_fail(error, EXINT_LIMIT, "on a device, a tensor of %s with %d axes must be dense",
                      exint_type_name(tensor.type), tensor.rank);
}

exint_status exint_checked_tensor_read(const exint_context *context, const exint_tensor *tensor,
                                       exint_checked_tensor *checked, exint_error *error) {
    exint_tensor given;
    EXINT_TRY(check_size(tensor, error));
    EXINT_TRY(exint_read_sized(tensor, &given, sizeof given, "exint_tensor", error));
    size_t size = exint_type_size(given.type);
    if (!size) return exint_fail(error, EXINT_WRONG_TYPE, "%d is not a type that a tensor can have", (int)given.type);
    EXINT_TRY(check_device(context, given.device, error));
    if (given.rank < 0) return exint_fail(error, EXINT_INVALID, "the tensor's rank is %d", given.rank);
    EXINT_TRY(exint_rank_check(given.rank, error));
    *checked = (exint_checked_tensor){.data = given.data,
                                      .type = given.type,
                                      .shape.rank = given.rank,
                                      .on_device = given.device != EXINT_DEVICE_CPU};
    memcpy(checked->shape.dims, given.shape, (size_t)given.rank * sizeof *given.shape);
    EXINT_TRY(exint_shape_check(&checked->shape, error));
    checked->is_dense = (uintptr_t)given.data % size == 0;
    checked->bytes = size;
    for (int i = given.rank - 1; i >= 0; checked->bytes *= (size_t)given.shape[i--]) {
        checked->strides[i] = given.strides && given.shape[i] > 1 ? given.strides[i] : (int64_t)checked->bytes;
        checked->is_dense &= checked->strides[i] == (int64_t)checked->bytes;
        if (__builtin_mul_overflow(checked->strides[i], given.shape[i], &(int64_t){0}))
            return exint_fail(error, EXINT_INVALID, "the stride of axis %d reaches beyond all memory", i);
    }
    if (checked->bytes <= EXINT_MAX_TENSOR_BYTES)
        return context && checked->on_device ? check_on_device(context->backend, checked, error) : EXINT_OK;
    return exint_fail(error, EXINT_LIMIT, "a tensor of shape %s is above the limit of %llu bytes",
                      exint_shape_text(&checked->shape).text, (unsigned long long)EXINT_MAX_TENSOR_BYTES);
}

/* `strided` says which operand of the copy is the caller's tensor. */
static exint_loop copy_loop(const exint_checked_tensor *checked, int strided) {
    size_t size = exint_type_size(checked->type);
    exint_loop loop = {.rank = checked->shape.rank, .operands = 2, .element_sizes = {size, size}};
    for (int i = loop.rank - 1; i >= 0; size *= loop.axes[i--].size) {
        loop.axes[i].size = (size_t)checked->shape.dims[i];
        loop.axes[i].strides[strided] = checked->strides[i];
        loop.axes[i].strides[!strided] = (ptrdiff_t)size;
    }
    exint_loop_simplify(&loop);
    return loop;
}

void exint_checked_tensor_gather(const exint_context *context, const exint_checked_tensor *checked, void *dense) {
    exint_loop loop = copy_loop(checked, 1);
    exint_copy(context, &loop, dense, checked->data);
}

void exint_checked_tensor_scatter(const exint_context *context, const exint_checked_tensor *checked,
                                  const void *dense) {
    exint_loop loop = copy_loop(checked, 0);
    exint_copy(context, &loop, checked->data, dense);
}

exint_status exint_tensor_describe(exint_tensor *tensor, exint_type type, const exint_shape *shape, void *data,
                                   exint_error *error) {
    EXINT_TRY(check_size(tensor, error));
    exint_tensor dense = {.size = tensor->size, .data = data, .type = type, .rank = shape->rank};
    memcpy(dense.shape, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
    memcpy(tensor, &dense, exint_min(tensor->size, sizeof dense));
    return EXINT_OK;
}
