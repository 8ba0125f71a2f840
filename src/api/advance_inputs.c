/* The inputs that follow from the states' lengths. */
#include "api/advance.h"

#include <string.h>

static void feed_shape(const exint_advance *a, size_t input, const exint_shape *shape) {
    exint_binding *binding = &a->session->inputs[input];
    *binding = (exint_binding){.is_set = true, .is_filled = true, .staging = binding->staging};
    binding->tensor = (exint_checked_tensor){.type = a->graph->inputs[input].info.type, .shape = *shape};
}

exint_status exint_feed_zeros(const exint_advance *a, size_t input, const exint_shape *shape, char **data) {
    exint_binding *binding = &a->session->inputs[input];
    EXINT_TRY(exint_shape_check(shape, a->error));
    size_t bytes = exint_shape_count(shape) * exint_type_size(a->graph->inputs[input].info.type);
    feed_shape(a, input, shape);
    EXINT_TRY(exint_grow(&a->session->build.context->heap, &binding->staging, bytes, a->error));
    *data = binding->tensor.data = memset(binding->staging.data, 0, bytes);
    return EXINT_OK;
}

/* With 0 for each size that is open. */
static exint_shape declared_shape(const exint_value_info *info) {
    exint_shape shape = {.rank = info->rank < 0 ? 0 : info->rank};
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = info->shape[axis] < 0 ? 0 : info->shape[axis];
    return shape;
}

static void store(exint_type type, char *array, size_t index, size_t number) {
    if (type == EXINT_INT64) ((int64_t *)array)[index] = (int64_t)number;
    if (type == EXINT_INT32) ((int32_t *)array)[index] = (int32_t)number;
    if (type == EXINT_FLOAT32) ((float *)array)[index] = (float)number;
    if (type == EXINT_BOOL) ((uint8_t *)array)[index] = (uint8_t)number;
}

static size_t count_set(const exint_checked_tensor *mask, size_t row) {
    static const char zero[sizeof(int64_t)];
    size_t count = 0, size = exint_type_size(mask->type);
    for (int64_t column = 0; column < mask->shape.dims[1]; column++)
        count += memcmp(mask->data + (int64_t)row * mask->strides[0] + column * mask->strides[1], zero, size) != 0;
    return count;
}

/* A state has no padding, so a mask can only repeat the lengths. One that hides a position must not pass unnoticed. */
static exint_status check_mask(const exint_advance *a, const char *name, const exint_checked_tensor *mask) {
    if (mask->on_device || !mask->data || (size_t)mask->shape.dims[0] != a->count)
        return exint_fail(a->error, EXINT_INVALID,
                          "input '%s' must have a row for each state, in the CPU's memory, or be left out", name);
    for (size_t i = 0; i < a->count; i++)
        if (count_set(mask, i) != a->states[i]->length + a->added)
            return exint_fail(a->error, EXINT_INVALID,
                              "row %zu of input '%s' shows %zu position(s), but the sequence will have %zu; a state "
                              "takes no padding",
                              i, name, count_set(mask, i), a->states[i]->length + a->added);
    return EXINT_OK;
}

static exint_status fill_mask(const exint_advance *a, size_t input) {
    const exint_port *port = &a->graph->inputs[input];
    const exint_binding *given = &a->session->inputs[input];
    if (given->is_set) EXINT_TRY(check_mask(a, port->info.name, &given->tensor));
    size_t columns = a->padded + a->added;
    const exint_shape shape = {2, {(int64_t)a->count, (int64_t)columns}};
    if (!port->operand.value->use_count) return feed_shape(a, input, &shape), EXINT_OK;
    char *mask;
    EXINT_TRY(exint_feed_zeros(a, input, &shape, &mask));
    for (size_t i = 0; i < a->count; i++)
        for (size_t column = a->padded - a->states[i]->length; column < columns; column++)
            store(port->info.type, mask, i * columns + column, 1);
    return EXINT_OK;
}

static exint_status fill_positions(const exint_advance *a, size_t input, bool has_batch) {
    const exint_shape rows = {2, {(int64_t)a->count, (int64_t)a->added}}, row = {1, {(int64_t)a->added}};
    char *positions;
    EXINT_TRY(exint_feed_zeros(a, input, has_batch ? &rows : &row, &positions));
    for (size_t i = 0; i < (has_batch ? a->count : 1); i++)
        for (size_t token = 0; token < a->added; token++)
            store(a->graph->inputs[input].info.type, positions, i * a->added + token, a->states[i]->length + token);
    return EXINT_OK;
}

static exint_status fill_branch(const exint_advance *a, size_t input) {
    exint_shape shape = declared_shape(&a->graph->inputs[input].info);
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = 1;
    char *flag;
    EXINT_TRY(exint_feed_zeros(a, input, &shape, &flag));
    store(EXINT_BOOL, flag, 0, a->longest > 0);
    return EXINT_OK;
}

static exint_status refuse_given(const exint_advance *a, size_t input) {
    return exint_fail(a->error, EXINT_INVALID, "input '%s' comes from the state, and must not be given",
                      a->graph->inputs[input].info.name);
}

/* The caller may say what a sequence starts from, but not give it positions. */
static bool is_a_start(const exint_advance *a, const exint_pair *pair, const exint_shape *shape) {
    if (a->longest) return false;
    int axis = pair->length_axis;
    return !exint_pair_grows(pair) || (axis < shape->rank && shape->dims[axis] == 0);
}

static exint_status fill_past(const exint_advance *a, size_t index) {
    const exint_pair *pair = &a->decoder->pairs[index];
    const exint_port *port = &a->graph->inputs[pair->input];
    const exint_binding *given = &a->session->inputs[pair->input];
    if (given->is_set) return is_a_start(a, pair, &given->tensor.shape) ? EXINT_OK : refuse_given(a, pair->input);
    exint_shape shape = declared_shape(&port->info);
    if (exint_pair_has_rows(pair)) {
        shape.rank = 4;
        shape.dims[0] = (int64_t)a->count;
        shape.dims[2] = (int64_t)a->padded;
    } else if (port->operand.value->use_count) {
        return exint_feed_past(a, index);
    }
    feed_shape(a, pair->input, &shape);
    return EXINT_OK;
}

exint_status exint_fill_inputs(const exint_advance *a) {
    for (size_t i = 0; i < a->decoder->pair_count; i++) EXINT_TRY(fill_past(a, i));
    for (size_t i = 0; i < a->graph->input_count; i++) {
        const exint_port *port = &a->graph->inputs[i];
        exint_role role = a->decoder->roles[i];
        if (role == EXINT_ROLE_MASK) EXINT_TRY(fill_mask(a, i));
        if (role == EXINT_ROLE_BRANCH && a->session->inputs[i].is_set) return refuse_given(a, i);
        if (a->session->inputs[i].is_set) continue;
        if (!port->operand.value->use_count) {
            const exint_shape shape = declared_shape(&port->info);
            feed_shape(a, i, &shape);
        } else if (role == EXINT_ROLE_BRANCH) {
            EXINT_TRY(fill_branch(a, i));
        } else if (role != EXINT_ROLE_NONE) {
            EXINT_TRY(fill_positions(a, i, role == EXINT_ROLE_POSITIONS));
        }
    }
    return EXINT_OK;
}
