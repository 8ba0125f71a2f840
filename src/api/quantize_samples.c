#include "api/quantize_samples.h"

#include "base/float_mode.h"

static bool has_nan(const exint_constant *tensor) {
    size_t count = exint_is_float(tensor->type) ? exint_shape_count(&tensor->shape) : 0;
    for (size_t i = 0; i < count; i++) {
        bool is_single = tensor->type == EXINT_FLOAT32;
        if (isnan(is_single ? ((const float *)tensor->data)[i]
                            : exint_number_at(tensor->type, tensor->data, (ptrdiff_t)i)))
            return true;
    }
    return false;
}

static exint_status read_input(const exint_session *session, size_t index, exint_arena *arena, exint_constant *input,
                               exint_error *error) {
    const exint_value_info *info = &session->model->graph.inputs[index].info;
    const exint_checked_tensor *tensor = &session->inputs[index].tensor;
    if (!session->inputs[index].is_set) return exint_fail(error, EXINT_INVALID, "input '%s' is missing", info->name);
    if (!tensor->data && tensor->bytes) return exint_fail(error, EXINT_INVALID, "input '%s' has no data", info->name);
    if (tensor->on_device)
        return exint_fail(error, EXINT_UNSUPPORTED, "input '%s': a sample must be in the CPU's memory", info->name);
    if (info->scale != 0)
        return exint_fail(error, EXINT_INVALID, "input '%s' is codes; load the model without integer_io", info->name);
    void *data = tensor->data;
    if (!tensor->is_dense || !data) {
        EXINT_TRY(exint_arena_take(arena, 1, tensor->bytes + 1, (void *)&data, error));
        exint_checked_tensor_gather(session->build.context, tensor, data);
    }
    *input = (exint_constant){tensor->type, tensor->shape, .data = data};
    return has_nan(input) ? exint_fail(error, EXINT_INVALID, "input '%s' holds NaN", info->name) : EXINT_OK;
}

exint_status exint_take_sample(const exint_model *model, const exint_session *session, exint_sample_taker *take,
                               void *taker, exint_error *error) {
    if (!session || session->model != model)
        return exint_fail(error, EXINT_INVALID, "the session is NULL, or not one of the float model");
    if (session->overridden_count)
        return exint_fail(error, EXINT_UNSUPPORTED, "input '%s': a sample cannot override an initializer",
                          model->graph.defaults[*session->overridden].info.name);
    exint_float_mode mode = exint_float_mode_enter();
    exint_arena arena = {.heap = model->graph.arena.heap};
    exint_constant *inputs;
    exint_status status = exint_arena_take(&arena, model->graph.input_count, sizeof *inputs, (void *)&inputs, error);
    for (size_t i = 0; status == EXINT_OK && i < model->graph.input_count; i++)
        status = read_input(session, i, &arena, &inputs[i], error);
    if (status == EXINT_OK) status = take(taker, inputs, error);
    exint_arena_free(&arena);
    exint_float_mode_restore(mode);
    return status;
}
