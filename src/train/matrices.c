#include "train/matrices.h"

#include "base/size.h"

size_t exint_axes_size(const exint_strided *tensor, const exint_axes *axes) {
    size_t size = 1;
    for (int i = 0; i < axes->count; i++) size *= tensor->shape[axes->axes[i]];
    return size;
}

exint_strided exint_slice(exint_strided tensor, int axis, size_t first, ptrdiff_t step, size_t count) {
    exint_strided t = tensor;
    t.data += (ptrdiff_t)first * t.strides[axis];
    t.strides[axis] *= step;
    t.shape[axis] = count;
    exint_strided_complete(&t);
    return t;
}

exint_strided exint_grouped(exint_strided tensor, size_t groups) {
    exint_strided t = tensor;
    t.rank = 5;
    t.shape[4] = t.shape[3] / groups, t.strides[4] = t.strides[3];
    t.shape[3] = groups, t.strides[3] *= (ptrdiff_t)t.shape[4];
    exint_strided_complete(&t);
    return t;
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
    return matrices->copy.rank > 0 ? exint_work_copy(work, tensor, &matrices->copy) : EXINT_OK;
}

exint_status exint_write_back(const exint_work *work, const exint_matrices *matrices) {
    return matrices->copy.rank > 0 ? exint_work_copy(work, &matrices->copy, &matrices->original) : EXINT_OK;
}
