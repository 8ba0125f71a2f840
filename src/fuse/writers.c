#include "fuse/writers.h"

#include <assert.h>

bool exint_is_whole(const exint_view *view) {
    return exint_view_count(view) * exint_type_size(view->form.type) == view->buffer->bytes &&
           exint_view_is_packed(view, exint_order_of(view));
}

exint_step *exint_sole_writer(const exint_step *step, size_t slot) {
    const exint_view *input = exint_slot(step, slot);
    exint_step *writer = input ? input->buffer->writer : NULL;
    if (!writer || input->buffer->readers != 1 || input->buffer->outlives_run) return NULL;
    return exint_is_whole(input) ? writer : NULL;
}

exint_step *exint_feeding_product(const exint_step *step, size_t slot) {
    const exint_buffer *buffer = step->in[slot].buffer;
    if (!exint_step_is(buffer->writer, EXINT_STEP_PRODUCT) ||
        !exint_op_is(buffer->writer->node->op, EXINT_TRAIT_PRODUCT))
        return NULL;
    const exint_value *result = buffer->node->outputs->value;
    return result->use_count == 1 && result->uses->node == step->node ? exint_sole_writer(step, slot) : NULL;
}

bool exint_is_same_view(const exint_view *a, const exint_view *b) {
    return a->buffer == b->buffer && a->offset == b->offset && exint_same_layout(a, b);
}

size_t exint_readings_like(const exint_step *step, const exint_view *view) {
    size_t readings = 0;
    for (size_t i = 0; i < step->in_count; i++) readings += exint_is_same_view(&step->in[i], view);
    return readings;
}

static bool stands_for(const exint_step *step, const exint_node *node) {
    for (const exint_node_link *link = step->joined; link; link = link->next)
        if (link->node == node) return true;
    return !node || node == step->node;
}

exint_status exint_join_nodes(exint_builder *builder, exint_step *step, exint_step *dropped, exint_error *error) {
    if (!stands_for(step, dropped->node)) {
        exint_node_link *link;
        EXINT_TRY(exint_arena_take(&builder->arena, 1, sizeof *link, (void *)&link, error));
        *link = (exint_node_link){.node = dropped->node, .next = step->joined};
        step->joined = link;
    }
    while (dropped->joined) {
        exint_node_link *link = dropped->joined;
        dropped->joined = link->next;
        if (stands_for(step, link->node)) continue;
        link->next = step->joined;
        step->joined = link;
    }
    return EXINT_OK;
}

exint_status exint_take_over(exint_builder *builder, exint_step *writer, exint_step *step, exint_error *error) {
    assert(writer->out_count == 1 && step->out_count == 1 && step->out->buffer->writer == step);
    assert(exint_view_count(writer->out) == exint_view_count(step->out));
    EXINT_TRY(exint_join_nodes(builder, writer, step, error));
    writer->out->form = step->out->form;
    writer->out->buffer = step->out->buffer;
    writer->out->buffer->writer = writer;
    exint_builder_drop(builder, step);
    return EXINT_OK;
}
