#include "gpu/map.h"

void exint_gpu_follow_loop(const exint_loop *loop, size_t *shape, exint_cuda_view *const *views) {
    for (int axis = 0; axis < loop->rank; axis++) {
        shape[axis] = loop->axes[axis].size;
        for (size_t i = 0; i < loop->operands; i++)
            views[i]->strides[axis] = loop->axes[axis].strides[i] / (ptrdiff_t)loop->element_sizes[i];
    }
}

exint_status exint_gpu_map(exint_cuda_function function, float constant, const exint_strided *const *tensors,
                           void *stream, exint_error *error) {
    const exint_strided *y = tensors[0];
    if (y->rows == 0 || y->length == 0) return EXINT_OK;
    exint_loop loop = {.rank = y->rank};
    for (const exint_strided *t; (t = tensors[loop.operands]); loop.operands++) {
        loop.element_sizes[loop.operands] = exint_type_size(t->type);
        for (int axis = 0; axis < y->rank; axis++)
            loop.axes[axis].size = y->shape[axis], loop.axes[axis].strides[loop.operands] = t->strides[axis];
    }
    exint_loop_simplify(&loop);
    exint_cuda_map map = {.function = function, .rank = loop.rank, .constant = constant};
    exint_cuda_view *views[EXINT_LOOP_OPERANDS] = {&map.y, &map.a, &map.b};
    for (size_t i = 0; i < loop.operands; i++) views[i]->data = tensors[i]->data, views[i]->type = tensors[i]->type;
    exint_gpu_follow_loop(&loop, map.shape, views);
    return exint_gpu_call(map, error, &map, stream);
}

exint_status exint_gpu_copy_strided(const exint_strided *from, const exint_strided *to, void *stream,
                                    exint_error *error) {
    return exint_gpu_map(from->type == to->type ? EXINT_CUDA_COPY : EXINT_CUDA_CONVERT, 0,
                         (const exint_strided *[]){to, from, NULL}, stream, error);
}

exint_status exint_gpu_check_pointer(const exint_strided *tensor, const char *name, exint_error *error) {
    uintptr_t addresses = (uintptr_t)tensor->data;
    for (int axis = 0; axis < tensor->rank; axis++) addresses |= (uintptr_t)tensor->strides[axis];
    if (addresses % exint_type_size(tensor->type) != 0)
        return exint_fail(error, EXINT_INVALID, "%s is on the GPU, and so must be aligned for its type", name);
    exint_status status = exint_gpu_call(locate, error, tensor->data);
    return status == EXINT_OK ? status : exint_fail_in(error, status, "%s", name);
}
