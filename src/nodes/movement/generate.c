/* Tensors that are made from shapes and a few numbers. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/convert.h"

static int64_t clamped_axis(int64_t axis, int rank) {
    if (axis < 0) return axis < -rank ? 0 : axis + rank;
    return axis < rank ? axis : rank;
}

static exint_status prepare_shape(exint_call *call) {
    const exint_shape *shape = &call->in->shape;
    int64_t start = clamped_axis(exint_int_attribute(call->node, "start", 0), shape->rank);
    int64_t end = clamped_axis(exint_int_attribute(call->node, "end", shape->rank), shape->rank);
    exint_shape length = {1, {end > start ? end - start : 0}};
    return exint_known_view(call, EXINT_INT64, &length, shape->dims + start, call->out);
}

static exint_status prepare_sizes(exint_call *call) {
    const exint_attribute *parts = exint_attribute_find(call->node, "parts");
    int64_t list[EXINT_MAX_RANK * EXINT_MAX_RANK], count = 0;
    for (const int64_t *part = parts->ints; part < parts->ints + parts->count; part += 3) {
        if (part[0] == EXINT_SIZES_NUMBER) {
            list[count++] = part[1];
            continue;
        }
        const exint_shape *shape = &call->in[part[0]].shape;
        int64_t start = clamped_axis(part[1], shape->rank), end = clamped_axis(part[2], shape->rank);
        if (part[2] == EXINT_SIZES_AXIS) {
            int axis;
            EXINT_TRY(exint_axis_resolve(part[1], shape->rank, &axis, call->error));
            end = start + 1;
        }
        while (start < end) list[count++] = shape->dims[start++];
    }
    return exint_known_view(call, EXINT_INT64, &(exint_shape){1, {count}}, list, call->out);
}

static exint_status prepare_size(exint_call *call) {
    return exint_scalar_view(call, EXINT_INT64, (double)exint_view_count(call->in), call->out);
}

static exint_status prepare_constant_of_shape(exint_call *call) {
    exint_shape shape;
    EXINT_TRY(exint_read_list(call, call->in, &shape));
    EXINT_TRY(exint_shape_check(&shape, call->error));
    const exint_attribute *value = exint_attribute_find(call->node, "value");
    exint_view one;
    EXINT_TRY(value ? exint_constant_view(call, value->tensor, &one) : exint_scalar_view(call, EXINT_FLOAT32, 0, &one));
    EXINT_TRY(exint_make_scalar(call, &one, "value"));
    *call->out = exint_view_broadcast(&one, &shape);
    return EXINT_OK;
}

/* How many steps of `delta` from `start` stay before `limit`; too many for any tensor if that is no number. */
static int64_t range_length(exint_type type, const void *const numbers[3]) {
    if (exint_is_float(type)) {
        double span = exint_number_at(type, numbers[1], 0) - exint_number_at(type, numbers[0], 0);
        double steps = ceil(span / exint_number_at(type, numbers[2], 0));
        if (steps <= 0) return 0;
        return steps < 0x1p62 ? (int64_t)steps : INT64_MAX;
    }
    int64_t start = exint_integer_at(type, numbers[0], 0), limit = exint_integer_at(type, numbers[1], 0);
    int64_t delta = exint_integer_at(type, numbers[2], 0);
    if (delta > 0 ? limit <= start : limit >= start) return 0;
    uint64_t span = (uint64_t)limit - (uint64_t)start,
             steps = delta > 0 ? (span - 1) / (uint64_t)delta : (-span - 1) / -(uint64_t)delta;
    return steps < INT64_MAX ? (int64_t)steps + 1 : INT64_MAX;
}

static exint_status prepare_range(exint_call *call) {
    exint_view *in = call->in, *y = call->out;
    exint_type type = in->form.type;
    const void *numbers[3];
    for (int i = 0; i < 3; i++) {
        EXINT_TRY(exint_make_scalar(call, &in[i], "an input"));
        EXINT_TRY(exint_read_array(call, &in[i], type, (void *)&numbers[i]));
    }
    if (exint_number_at(type, numbers[2], 0) == 0) return exint_fail(call->error, EXINT_INVALID, "delta is 0");
    EXINT_TRY(exint_counting_view(call, 0, range_length(type, numbers), y));
    EXINT_TRY(exint_convert(call, y, in->form));
    EXINT_TRY(exint_compute(call, EXINT_FN_MUL, y, &in[2], y));
    return exint_compute(call, EXINT_FN_ADD, y, &in[0], y);
}

const exint_node_kind exint_shape_kind = {
    .prepare = prepare_shape, .prepare_codes = prepare_shape, .takes_stored_forms = true};
const exint_node_kind exint_sizes_kind = {
    .prepare = prepare_sizes, .prepare_codes = prepare_sizes, .takes_stored_forms = true};
const exint_node_kind exint_size_kind = {
    .prepare = prepare_size, .prepare_codes = prepare_size, .takes_stored_forms = true};
const exint_node_kind exint_constant_of_shape_kind = {.prepare = prepare_constant_of_shape, .takes_stored_forms = true};
const exint_node_kind exint_range_kind = {.prepare = prepare_range};
