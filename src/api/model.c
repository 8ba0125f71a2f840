#include "api/model.h"

#include "api/decoder.h"
#include "api/overrides.h"
#include "base/float_mode.h"
#include "base/system.h"
#include "numerics/random.h"
#include "onnx/metadata.h"
#include "onnx/wire.h"

#include <string.h>

static exint_status check_options(const exint_model_options *options, exint_error *error) {
    if (options->math != EXINT_MATH_EXACT && options->math != EXINT_MATH_FAST)
        return exint_fail(error, EXINT_INVALID, "math is %d; expected exact or fast", (int)options->math);
    for (size_t i = 0; i < options->extra_output_count; i++)
        if (!options->extra_outputs || !options->extra_outputs[i])
            return exint_fail(error, EXINT_INVALID, "the name of extra output %zu is NULL", i);
    return exint_lowering_check(options, error);
}

static exint_status index_ports(exint_graph *graph, exint_port *ports, size_t count, exint_map *map,
                                exint_error *error) {
    map->arena = &graph->arena;
    for (size_t i = 0; i < count; i++) {
        const char *name = ports[i].info.name;
        if (!exint_map_find(map, name, strlen(name)))
            EXINT_TRY(exint_map_add(map, name, strlen(name), &ports[i], error));
    }
    return EXINT_OK;
}

static exint_status list_parts(exint_model *model, const exint_onnx_source *source, exint_error *error) {
    exint_graph *graph = &model->graph;
    size_t count = 1 + source->external_count;
    for (const exint_mapped_file *file = graph->files; file; file = file->next) count += file->location != NULL;
    EXINT_TRY(exint_arena_take(&graph->arena, count, sizeof *model->parts, (void *)&model->parts, error));
    model->parts[model->part_count++] = (exint_part){"", source->bytes.data, source->bytes.count};
    for (const exint_mapped_file *file = graph->files; file; file = file->next)
        model->parts[file->location ? model->part_count++ : 0] =
            (exint_part){file->location ? file->location : "", file->bytes.data, file->bytes.count};
    for (size_t i = 0; i < source->external_count; i++) {
        exint_part *part = &model->parts[model->part_count++];
        *part = source->external[i];
        exint_bytes name = {(const uint8_t *)part->name, strlen(part->name)};
        EXINT_TRY(exint_bytes_string(&graph->arena, name, &part->name, error));
    }
    return EXINT_OK;
}

static exint_status read_tuning(exint_model *model, const char *path, exint_error *error) {
    model->tuning = exint_empty_tuning(&model->graph.arena);
    model->build.choose = exint_choose_tuned;
    model->build.user = &model->tuning;
    uint64_t fingerprint = exint_fingerprint(&model->graph, model->parts, model->part_count);
    exint_status status =
        exint_tuning_read(&model->tuning, model->build.context, fingerprint, path, &model->warning, error);
    if (*model->warning.message) exint_add_context(&model->warning, "ignoring the tuning file %s", path);
    return status == EXINT_OK ? status : exint_fail_in(error, status, "tuning file %s", path);
}

/* Each random node gets a seed of its own, from its place among them. */
static exint_status seed_nodes(exint_graph *graph, uint64_t seed, exint_error *error) {
    uint64_t place = 0;
    for (exint_node *node = graph->first; node; node = node->next)
        if (exint_op_is(node->op, EXINT_TRAIT_RANDOM))
            EXINT_TRY(exint_int_attribute_set(&graph->arena, node, "given_seed",
                                              (int64_t)exint_stream_key(seed, place++), error));
    return EXINT_OK;
}

exint_status exint_model_read_again(const exint_model *model, const size_t *overridden, size_t count,
                                    exint_graph *graph, exint_error *error) {
    exint_onnx_source source = model->lowering.source;
    source.overridden = overridden;
    source.overridden_count = count;
    EXINT_TRY(exint_onnx_read(model->build.context, &source, graph, error));
    if (model->seed) EXINT_TRY(seed_nodes(graph, model->seed, error));
    return exint_model_lower_again(model, graph, error);
}

static exint_status fill(exint_model *model, const exint_onnx_source *source, const exint_model_options *options,
                         exint_error *error) {
    exint_context *context = model->build.context;
    exint_graph *graph = &model->graph;
    EXINT_TRY(exint_onnx_read(context, source, graph, error));
    EXINT_TRY(list_parts(model, source, error));
    exint_bytes file = {.data = model->parts->bytes, .count = model->parts->count};
    EXINT_TRY(exint_onnx_read_metadata(&graph->arena, file, &model->metadata, error));
    if (source->path) {
        exint_bytes path = {(const uint8_t *)source->path, strlen(source->path)};
        EXINT_TRY(exint_bytes_string(&graph->arena, path, &model->path, error));
    }
    if (options->tuning) EXINT_TRY(read_tuning(model, options->tuning, error));
    if (options->seed) EXINT_TRY(seed_nodes(graph, options->seed, error));
    EXINT_TRY(exint_model_lower(model, source, options, error));
    EXINT_TRY(index_ports(graph, graph->inputs, graph->input_count, &model->inputs, error));
    EXINT_TRY(index_ports(graph, graph->outputs, graph->output_count, &model->outputs, error));
    EXINT_TRY(index_ports(graph, graph->defaults, graph->default_count, &model->defaults, error));
    return exint_store_create(context, &model->build.store, error);
}

static exint_status load(exint_context *context, exint_onnx_source source, const exint_model_options *options,
                         exint_model **model, exint_error *error) {
    if (!model) return exint_fail(error, EXINT_INVALID, "model is NULL");
    *model = NULL;
    if (!context) return exint_fail(error, EXINT_INVALID, "context is NULL");
    if (!source.path && !source.bytes.data) return exint_fail(error, EXINT_INVALID, "the path or the bytes are NULL");
    exint_model_options given;
    EXINT_TRY(exint_read_sized(options, &given, sizeof given, "exint_model_options", error));
    EXINT_TRY(check_options(&given, error));
    source.map_originals = given.map_files;
    source.extra_outputs = given.extra_outputs;
    source.extra_output_count = given.extra_output_count;

    exint_model *made;
    EXINT_TRY(exint_allocate_zeroed(&context->heap, 1, sizeof *made, (void *)&made, error));
    made->build = (exint_build_options){exint_context_retain(context), .fast_math = given.math == EXINT_MATH_FAST};
    made->graph.arena.heap = &context->heap;
    made->seed = given.seed;
    exint_mutex_init(&made->variants_lock);
    atomic_init(&made->references, 1);
    exint_float_mode mode = exint_float_mode_enter();
    exint_status status = fill(made, &source, &given, error);
    exint_float_mode_restore(mode);
    if (status == EXINT_OK) {
        *model = made;
        return EXINT_OK;
    }
    exint_model_release(made);
    return source.path ? exint_fail_in(error, status, "%s", source.path) : status;
}

exint_status exint_model_load(exint_context *context, const char *path, const exint_model_options *options,
                              exint_model **model, exint_error *error) {
    return load(context, (exint_onnx_source){.path = path}, options, model, error);
}

exint_status exint_model_load_bytes(exint_context *context, const void *bytes, size_t count,
                                    const exint_model_options *options, exint_model **model, exint_error *error) {
    return load(context, (exint_onnx_source){.bytes = {count ? bytes : "", count}}, options, model, error);
}

exint_status exint_model_load_parts(exint_context *context, const exint_part *parts, size_t count,
                                    const exint_model_options *options, exint_model **model, exint_error *error) {
    exint_onnx_source source = {0};
    if (parts && count)
        source = (exint_onnx_source){
            .bytes = {parts->bytes, parts->count}, .external = parts + 1, .external_count = count - 1};
    return load(context, source, options, model, error);
}

void exint_model_release(exint_model *model) {
    if (!model || atomic_fetch_sub(&model->references, 1) > 1) return;
    exint_context *context = model->build.context;
    exint_store_destroy(model->build.store);
    exint_decoders_destroy(model->decoders);
    exint_variants_destroy(model->variants);
    exint_mutex_destroy(&model->variants_lock);
    exint_graph_free(&model->graph);
    exint_free(&context->heap, model);
    exint_context_release(context);
}

const char *exint_model_warning(const exint_model *model, size_t index) {
    return model && index == 0 && *model->warning.message ? model->warning.message : NULL;
}

const exint_part *exint_model_part(const exint_model *model, size_t index) {
    return model && index < model->part_count ? &model->parts[index] : NULL;
}

const exint_metadata *exint_model_metadata(const exint_model *model) { return model ? &model->metadata : NULL; }

size_t exint_model_input_count(const exint_model *model) { return model ? model->graph.input_count : 0; }
size_t exint_model_output_count(const exint_model *model) { return model ? model->graph.output_count : 0; }

const exint_value_info *exint_model_input(const exint_model *model, size_t index) {
    return index < exint_model_input_count(model) ? &model->graph.inputs[index].info : NULL;
}

const exint_value_info *exint_model_output(const exint_model *model, size_t index) {
    return index < exint_model_output_count(model) ? &model->graph.outputs[index].info : NULL;
}

const exint_value_info *exint_model_overridable(const exint_model *model, size_t index) {
    return model && index < model->graph.default_count ? &model->graph.defaults[index].info : NULL;
}
