/* Running a node by itself. It is prepared with all its inputs known, which runs its steps at once. */
#include "base/system.h"
#include "nodes/prepare.h"
#include "runtime/stages.h"

#include <string.h>

exint_status exint_view_of_parcel(exint_call *call, exint_parcel *parcel, exint_view *view) {
    *view = parcel->view;
    EXINT_TRY(exint_builder_add_buffer(call->builder, EXINT_BUFFER_KNOWN, parcel->buffer.data, parcel->buffer.bytes,
                                       &view->buffer, call->error));
    view->buffer->parcel = exint_parcel_retain(parcel);
    return EXINT_OK;
}

/* Memory that would go with the builder passes to a parcel, which the buffer holds until then. */
exint_status exint_parcel_of_view(exint_call *call, const exint_view *view, exint_parcel **parcel) {
    exint_heap *heap = call->builder->arena.heap;
    exint_buffer *buffer = view->buffer;
    if (!buffer->parcel && buffer->kind != EXINT_BUFFER_LASTING) {
        EXINT_TRY(exint_parcel_create(heap, view, buffer->owned ? 0 : buffer->bytes, &buffer->parcel, call->error));
        exint_buffer *kept = &buffer->parcel->buffer;
        if (buffer->owned) {
            kept->data = buffer->data;
            kept->owned = true;
            buffer->owned = false;
        } else if (buffer->bytes) {
            buffer->data = memcpy(kept->data, buffer->data, buffer->bytes);
        }
    }
    return exint_parcel_over(heap, view, parcel, call->error);
}

static void note_products(const exint_builder *builder, exint_lone_node *lone) {
    lone->multiplied_floats = false;
    lone->multiply_adds = 0;
    for (const exint_step *step = builder->first; step; step = step->next) {
        lone->multiply_adds += step->multiply_adds;
        if (!step->is_product || step->quantizes_input || !exint_is_float(step->in->form.type)) continue;
        lone->multiplied_floats = true;
        lone->why_float = step->why_float;
    }
}

static exint_status prepare(exint_stages *stages, exint_lone_node *lone, exint_call *call) {
    const exint_node *node = lone->node;
    for (size_t i = 0; i < node->input_count; i++) {
        const exint_value *value = node->inputs[i].value;
        if (!value || value->constant) continue;
        const exint_shelf *shelf = &stages->shelves[value->id];
        EXINT_TRY(exint_view_of_parcel(call, shelf->parcel, &call->in[i]));
        if (shelf->is_fixed) call->in[i].buffer->kind = shelf->parcel->buffer.kind;
        exint_use_up(stages, value, 1);
    }
    call->builder->lists_known_steps = exint_op_is(node->op, EXINT_TRAIT_PRODUCT);
    EXINT_TRY(exint_prepare_node(call->builder, node, call->in, call->out, &call->deferred, call->error));
    if (call->deferred)
        return exint_fail(call->error, EXINT_INVALID, "a bug in exint has left '%s' waiting", node->name);
    note_products(call->builder, lone);
    for (size_t i = 0; i < node->output_count; i++) {
        exint_parcel *result;
        EXINT_TRY(exint_parcel_of_view(call, &call->out[i], &result));
        exint_shelve(stages, node->outputs[i].value, result);
    }
    return EXINT_OK;
}

/* In a branch that is not taken, the result is what stands for that among the inputs. */
static exint_status work_on_sequences(exint_stages *stages, exint_call *call) {
    const exint_node *node = call->node;
    exint_parcel **in, *result = NULL;
    EXINT_TRY(exint_take(call, node->input_count, sizeof(exint_parcel *), (void *)&in));
    exint_status status = EXINT_OK;
    for (size_t i = 0; status == EXINT_OK && i < node->input_count; i++) {
        status = exint_fetch(stages, &node->inputs[i], &in[i]);
        if (!result && in[i] && exint_is_untaken(&in[i]->view)) result = exint_parcel_retain(in[i]);
    }
    if (status == EXINT_OK && !result) status = exint_run_on_sequences(call, in, &result);
    for (size_t i = 0; i < node->input_count; i++) exint_parcel_release(exint_heap_of(stages), in[i]);
    if (result) exint_shelve(stages, node->outputs->value, result);
    return status == EXINT_OK ? status : exint_fail_at(node, call->error, status);
}

static exint_status run_in_builder(exint_stages *stages, exint_lone_node *lone, exint_builder *builder) {
    const exint_node *node = lone->node;
    exint_call call = {.builder = builder,
                       .node = node,
                       .in_count = node->input_count,
                       .out_count = node->output_count,
                       .error = stages->error};
    EXINT_TRY(exint_take(&call, call.in_count + call.out_count, sizeof *call.in, (void *)&call.in));
    call.out = call.in + call.in_count;
    return exint_op_is(node->op, EXINT_TRAIT_ALONE) ? work_on_sequences(stages, &call) : prepare(stages, lone, &call);
}

static exint_status run_alone(exint_stages *stages, exint_lone_node *lone) {
    exint_builder builder;
    exint_builder_init(&builder, &stages->options);
    exint_status status = run_in_builder(stages, lone, &builder);
    for (const exint_buffer *buffer = builder.buffers; buffer; buffer = buffer->next)
        exint_parcel_release(exint_heap_of(stages), buffer->parcel);
    exint_builder_free(&builder);
    return status;
}

exint_status exint_run_lone_node(exint_stages *stages, exint_lone_node *lone) {
    EXINT_TRY(exint_report_progress(stages->options.context, "running", 0, 0, stages->error));
    uint64_t start = stages->origin ? exint_now_ns() : 0;
    EXINT_TRY(lone->node->op == EXINT_OP_LOOP ? exint_run_loop(stages, lone) : run_alone(stages, lone));
    if (!stages->origin) return EXINT_OK;
    if (!lone->start_ns) lone->start_ns = start - stages->origin;
    lone->duration_ns += exint_now_ns() - start;
    return EXINT_OK;
}
