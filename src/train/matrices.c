#include "train/matrices.h"

#include "base/size.h"

struct exint_piece {
    struct exint_piece *next;
};

exint_status exint_work_take(exint_work *work, size_t count, size_t size, void *result) {
    struct exint_piece *piece;
    size_t bytes = exint_checked_add(exint_checked_mul(count, size), EXINT_CACHE_LINE);
    EXINT_TRY(exint_allocate(&work->context->heap, bytes, 1, (void *)&piece, work->error));
    piece->next = work->pieces;
    work->pieces = piece;
    void *memory = (char *)piece + EXINT_CACHE_LINE;
    __builtin_memcpy(result, (const void *)&memory, sizeof memory);
    return EXINT_OK;
}

exint_status exint_work_tensor(exint_work *work, const exint_strided *like, exint_type type, exint_strided *tensor) {
    size_t count = 1;
    for (int axis = 0; axis < like->rank; axis++) count = exint_checked_mul(count, like->shape[axis]);
    char *data;
    EXINT_TRY(exint_work_take(work, count, exint_type_size(type), (void *)&data));
    *tensor = exint_strided_dense(like, type, data);
    return EXINT_OK;
}

exint_status exint_work_free(exint_work *work, exint_status status) {
    for (struct exint_piece *piece; (piece = work->pieces);) {
        work->pieces = piece->next;
        exint_free(&work->context->heap, piece);
    }
    return status;
}

size_t exint_axes_size(const exint_strided *tensor, const exint_axes *axes) {
    size_t size = 1;
    for (int i = 0; i < axes->count; i++) size *= tensor->shape[axes->axes[i]];
    return size;
}

/* False if the strides do not allow it. */
static bool merge_axes(const exint_strided *tensor, const exint_roles *roles, exint_matrices *m) {
    const ptrdiff_t element = (ptrdiff_t)exint_type_size(tensor->type);
    bool merges = true;
    m->data = tensor->data;
    m->type = tensor->type;
    for (int g = 0; g < EXINT_GROUPS; g++) {
        m->sizes[g] = 1;
        m->strides[g] = element;
        for (int i = roles->groups[g].count - 1; i >= 0; i--) {
            int axis = roles->groups[g].axes[i];
            if (tensor->shape[axis] == 1) continue;
            if (m->sizes[g] == 1) m->strides[g] = tensor->strides[axis];
            merges = merges && tensor->strides[axis] == m->strides[g] * (ptrdiff_t)m->sizes[g];
            m->sizes[g] *= tensor->shape[axis];
        }
    }
    return merges && (m->strides[EXINT_OUTER] == element || m->strides[EXINT_DEPTH] == element);
}

/* The group with the tensor's dense axis stays last, so that copying transposes as little as it can. */
static void order_strides(const exint_strided *tensor, const exint_roles *roles, exint_strided *copy) {
    const exint_axes *outer = &roles->groups[EXINT_OUTER];
    int last = EXINT_DEPTH;
    for (int i = 0; i < outer->count; i++)
        if (tensor->shape[outer->axes[i]] > 1 &&
            tensor->strides[outer->axes[i]] == (ptrdiff_t)exint_type_size(tensor->type))
            last = EXINT_OUTER;
    const int order[] = {last, EXINT_OUTER + EXINT_DEPTH - last, EXINT_BATCH};
    size_t stride = exint_type_size(copy->type);
    for (int g = 0; g < EXINT_GROUPS; g++)
        for (int i = roles->groups[order[g]].count - 1; i >= 0; i--) {
            int axis = roles->groups[order[g]].axes[i];
            copy->strides[axis] = (ptrdiff_t)stride;
            stride *= exint_max(copy->shape[axis], 1);
        }
}

exint_status exint_write_matrices(exint_work *work, const exint_strided *tensor, const exint_roles *roles,
                                  exint_type type, exint_matrices *matrices) {
    *matrices = (exint_matrices){0};
    if (tensor->rank == 0 || (merge_axes(tensor, roles, matrices) && type == tensor->type && tensor->data))
        return EXINT_OK;
    matrices->original = *tensor;
    EXINT_TRY(exint_work_tensor(work, tensor, type, &matrices->copy));
    order_strides(tensor, roles, &matrices->copy);
    (void)merge_axes(&matrices->copy, roles, matrices);
    return EXINT_OK;
}

exint_status exint_read_matrices(exint_work *work, const exint_strided *tensor, const exint_roles *roles,
                                 exint_matrices *matrices) {
    EXINT_TRY(exint_write_matrices(work, tensor, roles, tensor->type, matrices));
    if (matrices->copy.rank > 0) exint_copy_strided(work->context, tensor, &matrices->copy);
    return EXINT_OK;
}

void exint_write_back(const exint_work *work, const exint_matrices *matrices) {
    if (matrices->copy.rank > 0) exint_copy_strided(work->context, &matrices->copy, &matrices->original);
}
