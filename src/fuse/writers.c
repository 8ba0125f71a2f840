#include "fuse/writers.h"

#include <assert.h>

exint_step *exint_sole_writer(const exint_step *step, size_t slot) {
    const exint_view *input = exint_slot(step, slot);
    exint_step *writer = input ? input->buffer->writer : NULL;
    if (!writer || input->buffer->readers != 1 || input->buffer->outlives_run) return NULL;
    bool is_whole = exint_view_count(input) * exint_type_size(input->form.type) == input->buffer->bytes &&
                    exint_view_is_packed(input, exint_order_of(input));
    return is_whole ? writer : NULL;
}

exint_step *exint_feeding_product(const exint_step *step, size_t slot) {
    const exint_buffer *buffer = step->in[slot].buffer;
    if (!exint_step_is(buffer->writer, EXINT_STEP_PRODUCT) ||
        !exint_op_is(buffer->writer->node->op, EXINT_TRAIT_PRODUCT))
        return NULL;
    const exint_value *result = buffer->node->outputs->value;
    return result->use_count == 1 && result->uses->node == step->node ? exint_sole_writer(step, slot) : NULL;
}

exint_status exint_take_over(exint_builder *builder, exint_step *writer, exint_step *step, exint_error *error) {
    assert(writer->out_count == 1 && step->out_count == 1 && step->out->buffer->writer == step);
    assert(exint_view_count(writer->out) == exint_view_count(step->out));
    const exint_node_link own = {.node = step->node, .next = step->joined};
    for (const exint_node_link *taken = &own; taken; taken = taken->next) {
        if (taken->node == writer->node) continue;
        exint_node_link *link;
        EXINT_TRY(exint_arena_take(&builder->arena, 1, sizeof *link, (void *)&link, error));
        *link = (exint_node_link){.node = taken->node, .next = writer->joined};
        writer->joined = link;
    }
    writer->out->form = step->out->form;
    writer->out->buffer = step->out->buffer;
    writer->out->buffer->writer = writer;
    exint_builder_drop(builder, step);
    return EXINT_OK;
}
