#include "plan/call.h"

#include "base/limits.h"
#include "base/size.h"
#include "ops/functions.h"

#include <assert.h>
#include <string.h>

exint_status exint_fail_type(const exint_call *call, exint_type type) {
    return exint_fail(call->error, EXINT_UNSUPPORTED, "exint does not implement it for %s", exint_type_name(type));
}

exint_status exint_make_scalar(exint_call *call, exint_view *view, const char *what) {
    if (exint_view_count(view) != 1)
        return exint_fail(call->error, EXINT_INVALID, "%s has shape %s; expected one element", what,
                          exint_shape_text(&view->shape).text);
    view->shape.rank = 0;
    return EXINT_OK;
}

exint_status exint_take(exint_call *call, size_t count, size_t size, void *result) {
    return exint_arena_take(&call->builder->arena, count, size, result, call->error);
}

static exint_status make_known(exint_call *call, exint_buffer *buffer) {
    if (buffer->kind != EXINT_BUFFER_NEW) return EXINT_OK;
    if (buffer->bytes > call->builder->most_known_bytes) {
        call->builder->refused_bytes = buffer->bytes;
        return exint_fail(call->error, EXINT_LIMIT, "its result has %zu bytes", buffer->bytes);
    }
    if (buffer->bytes <= EXINT_SMALL_BUFFER_BYTES) {
        EXINT_TRY(exint_take(call, 1, buffer->bytes, (void *)&buffer->data));
    } else {
        EXINT_TRY(exint_allocate(call->builder->arena.heap, 1, buffer->bytes, (void *)&buffer->data, call->error));
        buffer->owned = true;
        buffer->next_owned = call->builder->owned;
        call->builder->owned = buffer;
    }
    buffer->kind = EXINT_BUFFER_KNOWN;
    return EXINT_OK;
}

exint_status exint_new_view(exint_call *call, const exint_shape *shape, exint_order order, exint_view *view) {
    EXINT_TRY(exint_shape_check(shape, call->error));
    *view = (exint_view){.form = view->form, .shape = *shape};
    exint_view_pack(view, order);
    size_t bytes = exint_view_count(view) * exint_type_size(view->form.type);
    if (bytes > EXINT_MAX_TENSOR_BYTES)
        return exint_fail(call->error, EXINT_LIMIT, "a tensor of shape %s is above the limit of %llu bytes",
                          exint_shape_text(&view->shape).text, (unsigned long long)EXINT_MAX_TENSOR_BYTES);
    EXINT_TRY(exint_builder_add_buffer(call->builder, EXINT_BUFFER_NEW, NULL, bytes, &view->buffer, call->error));
    view->buffer->node = call->node;
    return bytes ? EXINT_OK : make_known(call, view->buffer);
}

exint_status exint_known_view(exint_call *call, exint_type type, const exint_shape *shape, const void *data,
                              exint_view *view) {
    view->form = exint_plain(type);
    EXINT_TRY(exint_new_view(call, shape, exint_row_major(), view));
    EXINT_TRY(make_known(call, view->buffer));
    if (data) memcpy(view->buffer->data, data, view->buffer->bytes);
    return EXINT_OK;
}

exint_status exint_scalar_view(exint_call *call, exint_type type, double number, exint_view *view) {
    EXINT_TRY(exint_known_view(call, type, &(exint_shape){0}, NULL, view));
    exint_cast_row(1, exint_view_data(view), (const void *[]){&number},
                   &(exint_cast_params){.from = EXINT_FLOAT64, .to = type});
    return EXINT_OK;
}

exint_status exint_counting_view(exint_call *call, int64_t first, int64_t count, exint_view *view) {
    EXINT_TRY(exint_known_view(call, EXINT_INT64, &(exint_shape){1, {count}}, NULL, view));
    for (int64_t i = 0; i < count; i++) ((int64_t *)exint_view_data(view))[i] = first + i;
    return EXINT_OK;
}

exint_status exint_constant_view(exint_call *call, const exint_constant *constant, exint_view *view) {
    exint_store *store = call->builder->options.store;
    *view = (exint_view){.form = exint_plain(constant->type), .shape = constant->shape};
    exint_view_pack(view, exint_row_major());
    EXINT_TRY(exint_builder_add_buffer(call->builder, EXINT_BUFFER_LASTING, constant->data,
                                       exint_constant_bytes(constant), &view->buffer, call->error));
    if (!exint_is_packed(constant->type)) {
        view->buffer->mapped = constant->mapped;
        return EXINT_OK;
    }
    const exint_view packed = *view;
    char *kept = store ? exint_store_find(store, &packed) : NULL;
    size_t count = exint_view_count(view);
    view->form.type = exint_unpacked_type(constant->type);
    if (kept)
        return exint_builder_add_buffer(call->builder, EXINT_BUFFER_LASTING, kept, count, &view->buffer, call->error);
    EXINT_TRY(exint_known_view(call, view->form.type, &constant->shape, NULL, view));
    for (size_t i = 0; i < count; i++)
        view->buffer->data[i] = (char)exint_integer_at(constant->type, constant->data, (ptrdiff_t)i);
    return store ? exint_store_keep(store, &packed, view->buffer, call->error) : EXINT_OK;
}

static exint_status run_at_once(exint_call *call, exint_step *step) {
    exint_builder *builder = call->builder;
    exint_run run = {.context = builder->options.context, .error = call->error};
    for (size_t i = 0; i < step->out_count; i++) EXINT_TRY(make_known(call, step->out[i].buffer));
    exint_status status = step->class->finish ? step->class->finish(step, builder, call->error) : EXINT_OK;
    if (status == EXINT_OK && step->scratch_bytes)
        status = exint_allocate(builder->arena.heap, 1, step->scratch_bytes, (void *)&run.scratch, call->error);
    if (status == EXINT_OK) status = step->class->run(step, &run);
    exint_free(builder->arena.heap, run.scratch);
    if (step->class->destroy) step->class->destroy(step);
    step->class = NULL;
    if (builder->lists_known_steps) exint_builder_append(builder, step);
    return status;
}

/* The step, its views and its params are one piece, in the order in which a run reads them. */
static exint_status copy_step(exint_call *call, const exint_step *draft, size_t params_bytes, exint_step **copy) {
    size_t in_bytes = draft->in_count * sizeof(exint_view), out_bytes = draft->out_count * sizeof(exint_view);
    size_t params_at = exint_round_up(sizeof *draft + in_bytes + out_bytes, _Alignof(max_align_t));
    char *piece;
    EXINT_TRY(exint_arena_take_raw(&call->builder->arena, params_at + params_bytes, (void *)&piece, call->error));
    exint_step *step = *copy = memcpy(piece, draft, sizeof *draft);
    step->in = (exint_view *)(step + 1);
    step->out = step->in + draft->in_count;
    step->params = piece + params_at;
    if (in_bytes) memcpy(step->in, draft->in, in_bytes);
    if (out_bytes) memcpy(step->out, draft->out, out_bytes);
    if (params_bytes) memcpy(step->params, draft->params, params_bytes);
    return EXINT_OK;
}

exint_status exint_add_step(exint_call *call, const exint_step *draft, size_t params_bytes) {
    assert(draft->class->operation && draft->class->run);
    bool is_empty = true, is_known = true;
    for (size_t i = 0; i < draft->in_count; i++) is_known &= !exint_slot(draft, i) || exint_is_known(&draft->in[i]);
    for (size_t i = 0; i < draft->out_count; i++) {
        is_empty &= exint_view_count(&draft->out[i]) == 0;
        is_known &= draft->out[i].buffer->kind != EXINT_BUFFER_PLANNED;
    }
    if (is_empty) return EXINT_OK;

    exint_step *step;
    EXINT_TRY(copy_step(call, draft, params_bytes, &step));
    step->node = call->node;
    if (!step->op && !step->why_float) step->why_float = call->why_float;
    if (is_known) return run_at_once(call, step);

    for (size_t i = 0; i < step->in_count; i++)
        if (exint_slot(step, i)) step->in[i].buffer->held = true;
    for (size_t i = 0; i < step->out_count; i++) {
        exint_buffer *buffer = step->out[i].buffer;
        if (buffer->bytes == 0) buffer->held = true; /* it counts as known, yet the step takes its address */
        if (buffer->kind != EXINT_BUFFER_NEW) continue;
        buffer->kind = EXINT_BUFFER_PLANNED;
        buffer->writer = step;
    }
    exint_builder_append(call->builder, step);
    return EXINT_OK;
}

void exint_share_output(const exint_call *call, const exint_view *view) {
    for (size_t i = 0; i < call->in_count && view->buffer->kind == EXINT_BUFFER_NEW; i++)
        if (exint_given(call, i) && !exint_is_known(&call->in[i])) view->buffer->kind = EXINT_BUFFER_PLANNED;
}
