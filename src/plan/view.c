#include "plan/view.h"

#include <stdlib.h>

exint_order exint_order_with_last(int rank, int axis) {
    exint_order order = exint_row_major();
    for (int i = axis; i < rank; i++) order.axes[i] = i + 1 < rank ? i + 1 : axis;
    return order;
}

exint_order exint_order_of(const exint_view *view) {
    /* Axes of size 1 and broadcast axes have no place of their own, and keep that of row-major order. */
    exint_order order = exint_row_major();
    int places[EXINT_MAX_RANK], count = 0;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (view->shape.dims[axis] == 1 || view->strides[axis] == 0) continue;
        int at = count;
        places[count++] = axis;
        for (; at > 0 && llabs(view->strides[order.axes[places[at - 1]]]) < llabs(view->strides[axis]); at--)
            order.axes[places[at]] = order.axes[places[at - 1]];
        order.axes[places[at]] = axis;
    }
    return order;
}

void exint_view_pack(exint_view *view, exint_order order) {
    ptrdiff_t stride = 1;
    for (int i = view->shape.rank - 1; i >= 0; i--) {
        int axis = order.axes[i];
        view->strides[axis] = stride;
        if (view->shape.dims[axis]) stride *= view->shape.dims[axis];
    }
}

bool exint_view_is_packed(const exint_view *view, exint_order order) {
    ptrdiff_t stride = 1;
    for (int i = view->shape.rank - 1; i >= 0; i--) {
        int64_t size = view->shape.dims[order.axes[i]];
        if (size != 1 && view->strides[order.axes[i]] != stride) return false;
        if (size) stride *= size;
    }
    return true;
}

bool exint_same_layout(const exint_view *a, const exint_view *b) {
    if (!exint_shape_equal(&a->shape, &b->shape)) return false;
    for (int i = 0; i < a->shape.rank; i++)
        if (a->shape.dims[i] != 1 && a->strides[i] != b->strides[i]) return false;
    return true;
}

exint_view exint_view_permute(const exint_view *view, exint_order order) {
    exint_view result = *view;
    for (int i = 0; i < view->shape.rank; i++) {
        result.shape.dims[i] = view->shape.dims[order.axes[i]];
        result.strides[i] = view->strides[order.axes[i]];
    }
    return result;
}

exint_view exint_view_slice(const exint_view *view, int axis, int64_t start, int64_t count, int64_t stride) {
    exint_view result = *view;
    result.shape.dims[axis] = count;
    if (exint_view_count(&result))
        result.offset += start * view->strides[axis] * (ptrdiff_t)exint_type_size(view->form.type);
    if (count > 1) result.strides[axis] *= stride;
    return result;
}

exint_view exint_view_broadcast(const exint_view *view, const exint_shape *shape) {
    exint_view result = *view;
    result.shape = *shape;
    for (int i = 0, own = view->shape.rank - shape->rank; i < shape->rank; i++, own++)
        result.strides[i] = own >= 0 && view->shape.dims[own] != 1 ? view->strides[own] : 0;
    return result;
}

bool exint_view_reshape(exint_view *view, const exint_shape *shape) {
    exint_view result = *view;
    result.shape = *shape;
    exint_view_pack(&result, exint_row_major());
    /* From the fastest axis up, each new axis is cut from a run of old axes that continue one another. */
    int64_t left = 1;
    ptrdiff_t stride = 1;
    bool is_empty = exint_view_count(view) == 0;
    for (int axis = shape->rank - 1, old = view->shape.rank; axis >= 0 && !is_empty; axis--) {
        int64_t size = shape->dims[axis];
        while (left % size != 0) {
            if (view->shape.dims[--old] == 1) continue;
            if (left == 1) stride = view->strides[old];
            if (view->strides[old] != stride * left) return false;
            left *= view->shape.dims[old];
        }
        result.strides[axis] = stride;
        stride *= size;
        left /= size;
    }
    *view = result;
    return true;
}

ptrdiff_t exint_view_pitch(const exint_view *view, int channel_axis) {
    int rank = view->shape.rank;
    int64_t channels = view->shape.dims[channel_axis];
    if (!exint_view_count(view) || exint_view_is_packed(view, exint_order_with_last(rank, channel_axis)))
        return channels;
    exint_view pixels = exint_view_permute(view, exint_order_with_last(rank, channel_axis));
    exint_shape matrix = {2, {(int64_t)exint_shape_span(&pixels.shape, 0, rank - 1), channels}};
    if (!exint_view_reshape(&pixels, &matrix) || (channels != 1 && pixels.strides[1] != 1)) return -1;
    if (matrix.dims[0] == 1) return channels;
    return pixels.strides[0] >= channels ? pixels.strides[0] : -1;
}

exint_loop exint_loop_over(const exint_view *to, const exint_view *from, size_t count) {
    exint_loop loop = {.rank = to->shape.rank, .operands = count + 1};
    for (size_t i = 0; i <= count; i++) {
        const exint_view *view = i ? &from[i - 1] : to;
        loop.element_sizes[i] = exint_type_size(view->form.type);
        for (int axis = 0; axis < loop.rank; axis++) {
            loop.axes[axis].size = (size_t)to->shape.dims[axis];
            loop.axes[axis].strides[i] = view->strides[axis] * (ptrdiff_t)loop.element_sizes[i];
        }
    }
    exint_loop_simplify(&loop);
    return loop;
}
