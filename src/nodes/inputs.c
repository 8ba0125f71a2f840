#include "nodes/inputs.h"

#include "steps/convert.h"
#include "steps/copy.h"

#include <string.h>

exint_status exint_read_list(exint_call *call, exint_view *view, exint_shape *list) {
    if (view->shape.rank > 1)
        return exint_fail(call->error, EXINT_INVALID, "an input has shape %s; expected a list",
                          exint_shape_text(&view->shape).text);
    size_t count = exint_view_count(view);
    EXINT_TRY(exint_rank_check((int64_t)count, call->error));
    const int64_t *numbers;
    EXINT_TRY(exint_read_array(call, view, EXINT_INT64, (void *)&numbers));
    *list = (exint_shape){.rank = (int)count};
    memcpy(list->dims, numbers, count * sizeof *numbers);
    return EXINT_OK;
}

exint_status exint_read_axes(exint_call *call, exint_view *view, int rank, exint_shape *list, unsigned *mask) {
    EXINT_TRY(exint_read_list(call, view, list));
    *mask = 0;
    for (int i = 0; i < list->rank; i++) {
        int axis;
        EXINT_TRY(exint_axis_resolve(list->dims[i], rank, &axis, call->error));
        if (*mask >> axis & 1) return exint_fail(call->error, EXINT_INVALID, "axis %d is listed twice", axis);
        *mask |= 1U << axis;
        list->dims[i] = axis;
    }
    return EXINT_OK;
}

exint_status exint_read_axes_attribute(exint_call *call, int rank, const exint_shape *fallback, exint_shape *list,
                                       unsigned *mask) {
    const exint_attribute *given = exint_attribute_find(call->node, "axes");
    exint_shape count = {1, {given ? (int64_t)given->count : fallback->rank}};
    exint_view axes;
    EXINT_TRY(exint_known_view(call, EXINT_INT64, &count, given ? given->ints : fallback->dims, &axes));
    return exint_read_axes(call, &axes, rank, list, mask);
}

exint_status exint_per_channel(exint_call *call, const exint_view *x, exint_view *list) {
    exint_shape shape = {1, {x->shape.rank > 1 ? x->shape.dims[1] : 1}};
    if (!exint_shape_equal(&list->shape, &shape))
        return exint_fail(call->error, EXINT_INVALID, "an input has shape %s; expected a number for each channel of %s",
                          exint_shape_text(&list->shape).text, exint_shape_text(&x->shape).text);
    EXINT_TRY(exint_convert(call, list, exint_plain(EXINT_FLOAT32)));
    while (shape.rank < x->shape.rank - 1) shape.dims[shape.rank++] = 1;
    return exint_reshape(call, list, &shape);
}

exint_status exint_read_choice(const exint_call *call, const char *attribute, const char *names, int *index) {
    const char *given = exint_string_attribute(call->node, attribute, NULL), *at = names;
    for (*index = 0; given && *at; ++*index, at += *at == ' ') {
        size_t length = strcspn(at, " ");
        if (strlen(given) == length && memcmp(given, at, length) == 0) return EXINT_OK;
        at += length;
    }
    if (!given) return EXINT_OK;
    return exint_fail(call->error, EXINT_UNSUPPORTED, "%s is '%.40s'; exint implements: %s", attribute, given, names);
}

exint_status exint_ready_indices(exint_call *call, exint_view *indices, int axis, exint_shape *shape) {
    const exint_shape data = *shape;
    EXINT_TRY(exint_rank_check(data.rank - 1 + indices->shape.rank, call->error));
    shape->rank = axis;
    for (int i = 0; i < indices->shape.rank; i++) shape->dims[shape->rank++] = indices->shape.dims[i];
    for (int i = axis + 1; i < data.rank; i++) shape->dims[shape->rank++] = data.dims[i];
    EXINT_TRY(exint_convert(call, indices, exint_plain(EXINT_INT64)));
    return exint_arrange(call, indices, exint_row_major());
}
