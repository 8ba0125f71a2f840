#include "plan/builder.h"

void exint_builder_init(exint_builder *builder, const exint_build_options *options) {
    *builder =
        (exint_builder){.options = *options, .most_known_bytes = SIZE_MAX, .arena = {.heap = &options->context->heap}};
}

void exint_builder_free(exint_builder *builder) {
    for (exint_step *step = builder->first; step; step = step->next)
        if (step->class && step->class->destroy) step->class->destroy(step);
    builder->first = builder->last = NULL;
    for (exint_buffer *buffer = builder->owned; buffer; buffer = buffer->next_owned)
        if (buffer->owned) exint_free(builder->arena.heap, buffer->data);
    builder->buffers = builder->owned = NULL;
    exint_arena_free(&builder->arena);
}

exint_status exint_builder_add_buffer(exint_builder *builder, exint_buffer_kind kind, const void *data, size_t bytes,
                                      exint_buffer **buffer, exint_error *error) {
    EXINT_TRY(exint_arena_take_raw(&builder->arena, sizeof **buffer, (void *)buffer, error));
    **buffer = (exint_buffer){.data = (char *)data, .bytes = bytes, .kind = kind, .next = builder->buffers};
    builder->buffers = *buffer;
    return EXINT_OK;
}

void exint_builder_collect(exint_builder *builder, exint_buffer *buffer) {
    if (!buffer->owned || buffer->held || buffer->uses_left) return;
    exint_free(builder->arena.heap, buffer->data);
    buffer->data = NULL;
    buffer->owned = false;
}

void exint_builder_append(exint_builder *builder, exint_step *step) {
    step->previous = builder->last;
    step->next = NULL;
    *(builder->last ? &builder->last->next : &builder->first) = step;
    builder->last = step;
}

static void unlink_step(exint_builder *builder, exint_step *step) {
    builder->needs_sweep = true;
    *(step->previous ? &step->previous->next : &builder->first) = step->next;
    *(step->next ? &step->next->previous : &builder->last) = step->previous;
}

void exint_builder_drop(exint_builder *builder, exint_step *step) {
    unlink_step(builder, step);
    if (step->class && step->class->destroy) step->class->destroy(step);
}

void exint_builder_move(exint_builder *builder, exint_step *step, exint_step *before) {
    unlink_step(builder, step);
    step->previous = before->previous;
    step->next = before;
    *(step->previous ? &step->previous->next : &builder->first) = step;
    before->previous = step;
}

void exint_builder_sweep(exint_builder *builder) {
    for (const exint_step *step = builder->first; step; step = step->next)
        for (size_t i = 0; i < step->out_count; i++) step->out[i].buffer->readers = 0;
    for (exint_step *step = builder->last; step; step = step->previous) {
        bool needed = false;
        for (size_t i = 0; i < step->out_count; i++)
            needed |= step->out[i].buffer->readers || step->out[i].buffer->outlives_run;
        if (!needed) exint_builder_drop(builder, step);
        for (size_t i = 0; needed && i < step->in_count; i++)
            if (step->in[i].buffer) step->in[i].buffer->readers++;
    }
    builder->needs_sweep = false;
}
