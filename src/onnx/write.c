/* ModelProto, and the inputs and outputs of its graph. */
#include "base/text.h"
#include "onnx/fields.h"
#include "onnx/metadata.h"
#include "onnx/writer.h"

#include <stdlib.h>
#include <string.h>

/* No higher than need be: from opset 21 on, ONNX Runtime's optimizer breaks some graphs with int8 activations. */
enum { LEAST_OPSET = 20, IR_VERSION = 10, TWO_BIT_OPSET = 25, TWO_BIT_IR_VERSION = 13 };

void exint_put_info(exint_writer *writer, exint_message *graph, unsigned field, const exint_value_info *info,
                    bool is_sequence) {
    exint_encoder *encoder = writer->encoder;
    exint_message shape = {0}, tensor = {0}, type = {0}, value = {0};
    for (int axis = 0; axis < info->rank; axis++) {
        exint_message dim = {0};
        if (info->shape[axis] >= 0) exint_put_int(encoder, &dim, DIM_VALUE, info->shape[axis]);
        if (info->axis_names[axis]) exint_put_text(encoder, &dim, DIM_PARAM, info->axis_names[axis]);
        exint_put_message(encoder, &shape, SHAPE_DIM, dim);
    }
    exint_put_int(encoder, &tensor, TYPE_ELEMENT, info->type);
    if (info->rank >= 0) exint_put_message(encoder, &tensor, TYPE_SHAPE, shape);
    exint_put_message(encoder, &type, TYPE_TENSOR, tensor);
    if (is_sequence) {
        exint_message sequence = {0};
        exint_put_message(encoder, &sequence, TYPE_ELEMENT, type);
        type = (exint_message){0};
        exint_put_message(encoder, &type, TYPE_SEQUENCE, sequence);
    }
    exint_put_text(encoder, &value, VALUE_NAME, info->name);
    exint_put_message(encoder, &value, VALUE_TYPE, type);
    exint_put_message(encoder, graph, field, value);
}

void exint_put_entry(exint_encoder *encoder, exint_message *message, unsigned field, const char *key,
                     const char *value) {
    exint_message entry = {0};
    exint_put_text(encoder, &entry, ENTRY_KEY, key);
    exint_put_text(encoder, &entry, ENTRY_VALUE, value);
    exint_put_message(encoder, message, field, entry);
}

/* Whoever feeds or reads codes needs to know what they stand for. */
static void write_port(exint_writer *writer, unsigned field, const exint_value_info *info) {
    exint_encoder *encoder = writer->encoder;
    exint_put_info(writer, writer->main, field, info, false);
    if (info->scale == 0 || encoder->status != EXINT_OK) return;
    const exint_quant *quant;
    encoder->status =
        exint_quant_create(&encoder->arena, "", info->type, info->scale, info->zero_point, &quant, encoder->error);
    if (encoder->status != EXINT_OK) return;
    exint_parameter_names names = exint_write_parameters(writer, quant);
    exint_message annotation = {0};
    exint_put_text(encoder, &annotation, ANNOTATION_TENSOR, info->name);
    exint_put_entry(encoder, &annotation, ANNOTATION_ENTRY, "SCALE_TENSOR", names.scale);
    exint_put_entry(encoder, &annotation, ANNOTATION_ENTRY, "ZERO_POINT_TENSOR", names.zero);
    exint_put_message(encoder, writer->main, GRAPH_ANNOTATION, annotation);
}

static void write_note(exint_writer *writer, const exint_tensor_note *note) {
    exint_encoder *encoder = writer->encoder;
    exint_message tensor = {0}, type = {0}, info = {0};
    exint_put_int(encoder, &tensor, TYPE_ELEMENT, note->value->type);
    exint_put_message(encoder, &type, TYPE_TENSOR, tensor);
    exint_put_text(encoder, &info, VALUE_NAME, exint_write_value(writer, note->value));
    exint_put_message(encoder, &info, VALUE_TYPE, type);
    exint_put_entry(encoder, &info, VALUE_METADATA, note->key, note->text);
    exint_put_message(encoder, writer->main, GRAPH_VALUE_INFO, info);
}

/* Ports take their names first. Returns whether the output is yet to be written once the nodes have been. */
static bool name_output(exint_writer *writer, const exint_port *port) {
    const char *name = port->info.name;
    if (exint_map_find(&writer->tensors, name, strlen(name))) return false; /* an input, or an earlier output */
    exint_unique_name(writer, &writer->tensors, name);
    const exint_value *value = port->operand.value;
    if (port->operand.quant || !value->source || writer->names[value->id]) return true;
    writer->names[value->id] = name;
    return false;
}

static void write_graph(exint_writer *writer, const exint_graph *graph) {
    bool *is_pending = exint_encoder_take(writer->encoder, graph->output_count, sizeof *is_pending);
    writer->names = (const char **)exint_encoder_take(writer->encoder, graph->value_count, sizeof *writer->names);
    if (!is_pending || !writer->names) return;
    for (const exint_port *port = graph->inputs; port < graph->inputs + graph->input_count; port++)
        writer->names[port->operand.value->id] = exint_unique_name(writer, &writer->tensors, port->info.name);
    for (size_t i = 0; i < graph->output_count; i++) is_pending[i] = name_output(writer, &graph->outputs[i]);

    exint_write_nodes(writer, graph);
    for (size_t i = 0; i < graph->input_count; i++) write_port(writer, GRAPH_INPUT, &graph->inputs[i].info);
    for (size_t i = 0; i < graph->output_count; i++) {
        const exint_port *port = &graph->outputs[i];
        write_port(writer, GRAPH_OUTPUT, &port->info);
        if (!is_pending[i]) continue;
        const char *source = exint_write_value(writer, port->operand.value);
        if (port->operand.quant)
            exint_write_dequantize(writer, source, port->operand.quant, port->info.name);
        else
            exint_write_simple(writer, "Identity", &source, 1, (exint_message){0}, port->info.name);
    }
    for (const exint_tensor_note *note = writer->options->notes; note; note = note->next) write_note(writer, note);
    exint_put_text(writer->encoder, writer->main, GRAPH_NAME, "main");
}

static void put_opset(exint_encoder *encoder, exint_message *model, const char *domain, int64_t version) {
    exint_message opset = {0};
    exint_put_text(encoder, &opset, OPSET_DOMAIN, domain);
    exint_put_int(encoder, &opset, OPSET_VERSION, version);
    exint_put_message(encoder, model, MODEL_OPSET, opset);
}

static bool records_spared(exint_bytes entry) {
    exint_bytes key = exint_wire_bytes(entry, ENTRY_KEY);
    return key.count >= strlen(EXINT_SPARED_KEY) && memcmp(key.data, EXINT_SPARED_KEY, strlen(EXINT_SPARED_KEY)) == 0;
}

static exint_message encode_model(exint_encoder *encoder, const exint_graph *graph, const exint_write_options *options,
                                  exint_data_file *data_file) {
    exint_message model = {0}, main_graph = {0};
    const exint_map empty = {.arena = &encoder->arena};
    exint_writer writer = {.encoder = encoder,
                           .options = options,
                           .data_file = data_file,
                           .nodes = &main_graph,
                           .main = &main_graph,
                           .tensors = empty,
                           .node_names = empty,
                           .parameters = empty};
    writer.source_opset = graph->opset;
    writer.opset = graph->opset > LEAST_OPSET ? graph->opset : LEAST_OPSET;
    write_graph(&writer, graph);

    exint_put_int(encoder, &model, MODEL_IR_VERSION, writer.opset >= TWO_BIT_OPSET ? TWO_BIT_IR_VERSION : IR_VERSION);
    exint_put_text(encoder, &model, MODEL_PRODUCER, "exint");
    exint_put_text(encoder, &model, MODEL_PRODUCER_VERSION, EXINT_VERSION);
    exint_put_message(encoder, &model, MODEL_GRAPH, main_graph);
    put_opset(encoder, &model, "", writer.opset);
    if (writer.uses_microsoft) put_opset(encoder, &model, "com.microsoft", 1);
    for (exint_wire wire = {.rest = options->source}; exint_wire_next(&wire);)
        if (wire.type == EXINT_WIRE_BYTES &&
            (wire.field == MODEL_DOC || (wire.field == MODEL_METADATA && !records_spared(wire.bytes))))
            exint_put_bytes(encoder, &model, (unsigned)wire.field, wire.bytes);
    exint_put_fields(&model, writer.metadata);
    return model;
}

/* Protocol Buffers hold under 2 GiB. */
static exint_status read_limit(size_t *limit, exint_error *error) {
    const char *text = getenv("EXINT_MAX_ONNX_BYTES");
    char *end = NULL;
    long long bytes = text ? strtoll(text, &end, 10) : INT32_MAX;
    *limit = (size_t)bytes;
    if (bytes > 0 && bytes <= INT32_MAX && !(end && *end)) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "EXINT_MAX_ONNX_BYTES is '%s'; expected a number from 1 to %d", text,
                      INT32_MAX);
}

static exint_status name_data_file(exint_encoder *encoder, const exint_write_options *options, const char *path,
                                   const char **data_path) {
    size_t size = strlen(path) + sizeof ".data";
    char *name = exint_encoder_take(encoder, size, 1);
    if (!name) return encoder->status;
    exint_append(name, size, "%s.data", path);
    *data_path = name;
    for (const exint_mapped_file *file = options->protected_files; file; file = file->next)
        if (exint_file_is(name, file->identity))
            return exint_fail(encoder->error, EXINT_INVALID,
                              "its weights would overwrite %s, which the model was read from", name);
    return EXINT_OK;
}

static exint_status save(const exint_context *context, exint_encoder *encoder, const exint_graph *graph,
                         const exint_write_options *options, const char *path) {
    size_t limit;
    const char *data_path = "";
    exint_data_file data = {0};
    EXINT_TRY(read_limit(&limit, encoder->error));
    exint_message model = encode_model(encoder, graph, options, NULL);
    if (encoder->status == EXINT_OK && model.bytes > limit) {
        exint_arena_free(&encoder->arena);
        EXINT_TRY(name_data_file(encoder, options, path, &data_path));
        data.location = data_path + exint_folder_length(data_path);
        model = encode_model(encoder, graph, options, &data);
    }
    EXINT_TRY(encoder->status);
    if (model.bytes > INT32_MAX)
        return exint_fail(encoder->error, EXINT_LIMIT,
                          "the model has %zu bytes beside its weights, and an ONNX file holds under 2 GiB",
                          model.bytes);
    exint_file_contents file = exint_message_as_file(encoder, model, path);
    exint_file_contents annex = exint_message_as_file(encoder, data.contents, data_path);
    EXINT_TRY(encoder->status);
    if (options->written_bytes) *options->written_bytes = model.bytes + data.contents.bytes;
    return exint_file_write_with(context, &file, data.contents.bytes ? &annex : NULL, encoder->error);
}

exint_status exint_onnx_write(const exint_context *context, const exint_graph *graph,
                              const exint_write_options *options, const char *path, exint_error *error) {
    exint_encoder encoder = {.arena = {.heap = graph->arena.heap}, .status = EXINT_OK, .error = error};
    exint_status status = save(context, &encoder, graph, options, path);
    exint_arena_free(&encoder.arena);
    return status;
}
