/* Replaces a node whose inputs are constants by its results, which it gets by running the node.
 * Codes are not turned into floats: a product may yet take them as they are. */
#include "base/limits.h"
#include "base/size.h"
#include "nodes/prepare.h"
#include "passes/passes.h"

#include <string.h>

static bool is_foldable(const exint_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (exint_input(node, i) &&
            (!node->inputs[i].value->constant || (node->inputs[i].quant && !node->outputs->quant)))
            return false;
    return node->op != EXINT_OP_DEQUANTIZE && node->op != EXINT_OP_GATE &&
           !exint_op_is(node->op, EXINT_TRAIT_RANDOM | EXINT_TRAIT_ALONE);
}

static size_t input_bytes(const exint_node *node) {
    size_t bytes = 0;
    for (size_t i = 0; i < node->input_count; i++)
        if (exint_input(node, i))
            bytes = exint_checked_add(bytes, exint_constant_bytes(node->inputs[i].value->constant));
    return bytes;
}

/* A view that repeats its elements is better left as one. */
static bool would_grow(const exint_node *node, const exint_view *out) {
    size_t before = exint_checked_add(EXINT_MAX_FOLD_GROWTH, input_bytes(node)), after = 0;
    for (size_t i = 0; i < node->output_count; i++)
        if (out[i].buffer->bytes < exint_view_count(&out[i]) * exint_type_size(out[i].form.type))
            after = exint_checked_add(after, exint_view_count(&out[i]) * exint_type_size(out[i].form.type));
    return after > before;
}

static size_t budget(const exint_pass *pass) {
    return exint_checked_add(EXINT_MAX_FOLD_BYTES, exint_checked_mul(EXINT_MAX_FOLD_RATIO, pass->graph->source_bytes));
}

static exint_status fail_over_budget(const exint_pass *pass) {
    return exint_fail(pass->error, EXINT_LIMIT,
                      "folding constants needs more than the limit of %zu bytes for a model of %zu", budget(pass),
                      pass->graph->source_bytes);
}

static exint_status keep(exint_pass *pass, exint_builder *builder, exint_value *value, exint_view *view) {
    exint_arena *arena = &pass->graph->arena;
    EXINT_TRY(exint_prepare_delivery(builder, &(exint_operand){.value = value}, view, pass->error));
    exint_constant *constant;
    EXINT_TRY(exint_arena_take(arena, 1, sizeof *constant, (void *)&constant, pass->error));
    *constant = (exint_constant){
        .type = view->form.type, .shape = view->shape, .data = exint_view_data(view), .mapped = view->buffer->mapped};
    if (view->buffer->kind != EXINT_BUFFER_LASTING) {
        pass->folded_bytes += exint_constant_bytes(constant);
        if (pass->folded_bytes > budget(pass)) return fail_over_budget(pass);
        void *copy;
        EXINT_TRY(exint_arena_take(arena, 1, exint_constant_bytes(constant), (void *)&copy, pass->error));
        constant->data = memcpy(copy, constant->data, exint_constant_bytes(constant));
    }
    value->constant = constant;
    return EXINT_OK;
}

static exint_status fold(exint_pass *pass, exint_builder *builder, exint_node *node) {
    exint_view *views;
    EXINT_TRY(exint_arena_take(&builder->arena, node->input_count + node->output_count, sizeof *views, (void *)&views,
                               pass->error));
    exint_view *out = views + node->input_count;
    bool deferred;
    enum { MOST_WIDENING = 32 }; /* from 2 bits to 64 */
    size_t worth_folding =
        exint_checked_add(EXINT_MAX_FOLD_GROWTH, exint_checked_mul(MOST_WIDENING, input_bytes(node)));
    builder->most_known_bytes = exint_min(worth_folding, budget(pass));
    exint_status status = exint_prepare_node(builder, node, views, out, &deferred, pass->error);
    if (builder->refused_bytes) return builder->refused_bytes > worth_folding ? EXINT_OK : fail_over_budget(pass);
    EXINT_TRY(status);
    if (deferred || would_grow(node, out)) return EXINT_OK;
    for (size_t i = 0; i < node->output_count; i++) EXINT_TRY(keep(pass, builder, node->outputs[i].value, &out[i]));
    exint_node_remove(pass->graph, node, NULL);
    return EXINT_OK;
}

exint_status exint_fold_constants(exint_pass *pass, exint_node *node) {
    if (!is_foldable(node)) return EXINT_OK;
    exint_builder builder;
    exint_builder_init(&builder, &(exint_build_options){.context = pass->context});
    exint_status status = fold(pass, &builder, node);
    exint_builder_free(&builder);
    return status;
}
