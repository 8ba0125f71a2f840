/* A model's lowering options at work: in loading, in planning and in saving. */
#include "api/model.h"

#include "base/float_mode.h"
#include "onnx/metadata.h"
#include "onnx/write.h"

#include <string.h>

exint_status exint_lowering_check(const exint_model_options *options, exint_error *error) {
    exint_type type = options->all_integer;
    if (type != EXINT_NO_TYPE && !exint_is_byte(type) && type != EXINT_INT16)
        return exint_fail(error, EXINT_INVALID, "all_integer is type %d; expected uint8, int8 or int16", (int)type);
    if (options->no_lowering && (type || options->integer_io))
        return exint_fail(error, EXINT_INVALID, "integer_io and all_integer need lowering, which is turned off");
    return EXINT_OK;
}

static exint_status lower(const exint_lowering *lowering, exint_pass *pass) {
    if (lowering->is_off) return EXINT_OK;
    pass->all_integer = lowering->all_integer;
    EXINT_TRY(exint_lower(pass));
    return lowering->integer_io ? exint_make_ports_integer(pass) : EXINT_OK;
}

/* An entry that names no product, or several, spares none. */
static exint_status find_spared(exint_model *model, exint_error *error) {
    exint_map record = {.arena = &model->graph.arena}, *products = &model->lowering.products;
    *products = record;
    for (size_t i = 0; i < model->metadata.entry_count; i++) {
        const char *name = model->metadata.entries[i].key;
        if (strncmp(name, EXINT_SPARED_KEY, strlen(EXINT_SPARED_KEY)) != 0) continue;
        name += strlen(EXINT_SPARED_KEY);
        if (!exint_map_find(&record, name, strlen(name)))
            EXINT_TRY(exint_map_add(&record, name, strlen(name), &record, error));
    }
    for (const exint_node *node = model->graph.first; node && record.count; node = node->next) {
        if (!exint_op_is(node->op, EXINT_TRAIT_PRODUCT)) continue;
        size_t length = strlen(node->name);
        bool *is_spared = exint_map_find(products, node->name, length);
        if (is_spared) {
            *is_spared = false;
            continue;
        }
        EXINT_TRY(exint_arena_take(record.arena, 1, sizeof *is_spared, (void *)&is_spared, error));
        *is_spared = exint_map_find(&record, node->name, length) != NULL;
        EXINT_TRY(exint_map_add(products, node->name, length, is_spared, error));
    }
    return EXINT_OK;
}

static const bool *find_product(const exint_lowering *lowering, const char *name) {
    return exint_map_find(&lowering->products, name, strlen(name));
}

static bool is_node_spared(const void *lowering, const exint_node *product) {
    const bool *is_spared = find_product(lowering, product->name);
    return is_spared && *is_spared;
}

/* A step of attention stands for two products. */
static bool is_step_spared(const exint_lowering *lowering, const exint_step_info *step) {
    for (size_t i = 0; i < step->fused_count; i++) {
        const bool *is_spared = find_product(lowering, step->fused[i]);
        if (is_spared && !*is_spared) return false;
    }
    const bool *is_spared = find_product(lowering, step->name);
    return is_spared && *is_spared;
}

exint_status exint_model_lower(exint_model *model, const exint_onnx_source *source, const exint_model_options *options,
                               exint_error *error) {
    exint_graph *graph = &model->graph;
    exint_lowering *lowering = &model->lowering;
    *lowering = (exint_lowering){.is_off = options->no_lowering,
                                 .integer_io = options->integer_io,
                                 .strict = options->strict,
                                 .all_integer = options->all_integer,
                                 .source = {.bytes = {model->parts->bytes, model->parts->count},
                                            .external = model->parts + 1,
                                            .external_count = model->part_count - 1,
                                            .extra_output_count = source->extra_output_count}};
    const char **names;
    size_t extras = source->extra_output_count;
    EXINT_TRY(exint_arena_take(&graph->arena, extras, sizeof *names, (void *)&names, error));
    for (size_t i = 0; i < extras; i++) names[i] = graph->outputs[graph->output_count - extras + i].info.name;
    lowering->source.extra_outputs = names;
    EXINT_TRY(find_spared(model, error));
    return lower(lowering, &(exint_pass){model->build.context, graph, error, .changes = &lowering->changes});
}

exint_status exint_model_lower_again(const exint_model *model, exint_graph *graph, exint_error *error) {
    exint_changes changes = {0};
    return lower(&model->lowering, &(exint_pass){model->build.context, graph, error, .changes = &changes});
}

exint_status exint_model_check_plan(const exint_model *model, exint_plan *plan, exint_error *error) {
    if (!model->lowering.strict) return EXINT_OK;
    EXINT_TRY(exint_plan_describe(plan, error));
    for (size_t i = 0; i < exint_plan_info_count(plan); i++) {
        const exint_step_info *step = exint_plan_info(plan, i);
        if (step->is_product && !step->is_integer && !is_step_spared(&model->lowering, step))
            return exint_fail(error, EXINT_UNSUPPORTED, "%s '%s': strict lowering forbids a product in float%s%s",
                              step->op, step->name, step->why_float ? ": " : "",
                              step->why_float ? step->why_float : "");
    }
    return EXINT_OK;
}

const char *exint_model_change(const exint_model *model, size_t index) {
    return model && index < model->lowering.changes.count ? model->lowering.changes.lines[index] : NULL;
}

exint_status exint_model_protect(const exint_model *model, const char *path, exint_error *error) {
    for (const exint_mapped_file *file = model->graph.files; file; file = file->next)
        if (exint_file_is(path, file->identity))
            return exint_fail(error, EXINT_INVALID, "the model was read from this file, which would be overwritten");
    return EXINT_OK;
}

/* The model's own graph has nodes that ONNX lacks, so the file is read again and lowered less far. */
static exint_status save(const exint_model *model, exint_graph *graph, const char *path, exint_error *error) {
    EXINT_TRY(exint_model_protect(model, path, error));
    exint_context *context = model->build.context;
    exint_changes changes = {0};
    EXINT_TRY(exint_onnx_read(context, &model->lowering.source, graph, error));
    EXINT_TRY(lower(&model->lowering, &(exint_pass){context, graph, error, .for_file = true, .changes = &changes}));
    exint_write_options options = {.integer_operators = true,
                                   .source = model->lowering.source.bytes,
                                   .protected_files = model->graph.files,
                                   .is_spared = is_node_spared,
                                   .user = &model->lowering};
    return exint_onnx_write(context, graph, &options, path, error);
}

exint_status exint_model_save(const exint_model *model, const char *path, exint_error *error) {
    if (!model || !path) return exint_fail(error, EXINT_INVALID, "the model or the path is NULL");
    exint_graph graph = {.arena = {.heap = model->graph.arena.heap}};
    exint_float_mode mode = exint_float_mode_enter();
    exint_status status = save(model, &graph, path, error);
    exint_float_mode_restore(mode);
    exint_graph_free(&graph);
    return status == EXINT_OK ? status : exint_fail_in(error, status, "%s", path);
}
