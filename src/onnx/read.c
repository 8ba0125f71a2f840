/* ModelProto, and the inputs and outputs of its graph. */
#include "onnx/read.h"

#include "onnx/fields.h"
#include "onnx/identify.h"
#include "onnx/reader.h"
#include "onnx/tensor.h"

#include <inttypes.h>
#include <string.h>

static exint_status find_graph(exint_bytes file, exint_bytes *graph, exint_error *error) {
    exint_wire wire = {.rest = file};
    bool starts_well = exint_wire_next(&wire) && wire.field == MODEL_IR_VERSION && wire.type == EXINT_WIRE_VARINT;
    while (exint_wire_next(&wire)) {
    }
    *graph = exint_wire_bytes(file, MODEL_GRAPH);
    if (!wire.broken && graph->data) return exint_wire_check(*graph, error);
    const char *kind = exint_identify_file(file);
    if (kind) return exint_fail(error, EXINT_INVALID, "this is not an ONNX model but %s", kind);
    if (!starts_well) return exint_fail(error, EXINT_INVALID, "this is not an ONNX model");
    if (wire.cut)
        return exint_fail(error, EXINT_INVALID, "the model is cut short after %zu bytes; copy or download it again",
                          file.count);
    if (wire.broken) return exint_wire_check(file, error);
    return exint_fail(error, EXINT_INVALID, "this is not an ONNX model, or one that is cut short: it holds no graph");
}

exint_status exint_read_opset(exint_bytes message, unsigned field, int64_t *version, exint_error *error) {
    for (exint_wire wire = {.rest = message}; exint_wire_seek(&wire, field, EXINT_WIRE_BYTES);) {
        EXINT_TRY(exint_wire_check(wire.bytes, error));
        exint_bytes domain = exint_wire_bytes(wire.bytes, OPSET_DOMAIN);
        if (!domain.count || exint_bytes_are(domain, "ai.onnx"))
            *version = exint_wire_int(wire.bytes, OPSET_VERSION, 0);
    }
    if (*version >= EXINT_FIRST_OPSET && *version <= EXINT_LAST_OPSET) return EXINT_OK;
    return exint_fail(error, EXINT_UNSUPPORTED,
                      "the model has opset %" PRId64 "; exint reads %d to %d, and onnx.version_converter can change it",
                      *version, EXINT_FIRST_OPSET, EXINT_LAST_OPSET);
}

exint_status exint_read_info(exint_reader *reader, exint_bytes message, exint_value_info *info) {
    exint_error *error = reader->error;
    exint_bytes type, tensor, shape;
    EXINT_TRY(exint_wire_message(message, VALUE_TYPE, &type, error));
    EXINT_TRY(exint_wire_message(type, TYPE_TENSOR, &tensor, error));
    if (type.count && !tensor.data)
        return exint_fail(error, EXINT_UNSUPPORTED, "it is a sequence, map or optional; exint supports tensors only");
    int64_t element = exint_wire_int(tensor, TYPE_ELEMENT, 0);
    if (element) EXINT_TRY(exint_onnx_type(element, &info->type, error));
    EXINT_TRY(exint_wire_message(tensor, TYPE_SHAPE, &shape, error));
    EXINT_TRY(exint_rank_check((int64_t)exint_wire_count(shape, SHAPE_DIM), error));
    info->rank = shape.data ? 0 : -1;
    for (exint_wire dim = {.rest = shape}; exint_wire_seek(&dim, SHAPE_DIM, EXINT_WIRE_BYTES); info->rank++) {
        EXINT_TRY(exint_wire_check(dim.bytes, error));
        int64_t size = exint_wire_int(dim.bytes, DIM_VALUE, -1);
        exint_bytes symbol = exint_wire_bytes(dim.bytes, DIM_PARAM);
        info->shape[info->rank] = size < 0 ? -1 : size;
        if (size < 0 && symbol.count)
            EXINT_TRY(exint_bytes_string(&reader->graph->arena, symbol, &info->axis_names[info->rank], error));
    }
    return EXINT_OK;
}

static exint_status check_port_type(exint_type type, exint_error *error) {
    if (!type) return exint_fail(error, EXINT_INVALID, "it has no element type");
    if (!exint_is_packed(type)) return EXINT_OK;
    return exint_fail(error, EXINT_UNSUPPORTED, "exint supports %s only inside a model", exint_type_name(type));
}

static exint_status read_input(exint_reader *reader, exint_scope *scope, exint_bytes name, exint_bytes message) {
    exint_graph *graph = reader->graph;
    exint_port *port = &graph->inputs[graph->input_count++];
    EXINT_TRY(exint_bytes_string(&graph->arena, name, &port->info.name, reader->error));
    EXINT_TRY(exint_read_info(reader, message, &port->info));
    EXINT_TRY(check_port_type(port->info.type, reader->error));
    EXINT_TRY(exint_value_create(graph, port->info.name, port->info.type, &port->operand.value, reader->error));
    return exint_scope_define(reader, scope, name, port->operand.value);
}

static exint_status read_output(exint_reader *reader, exint_scope *scope, exint_bytes name, exint_bytes message) {
    exint_graph *graph = reader->graph;
    exint_port *port = &graph->outputs[graph->output_count++];
    exint_value *value;
    EXINT_TRY(exint_scope_value(reader, scope, name, &value));
    if (value->is_sequence)
        return exint_fail(reader->error, EXINT_UNSUPPORTED,
                          "exint supports sequences and optionals only inside a model");
    if (value->float8)
        return exint_fail(reader->error, EXINT_UNSUPPORTED, "exint supports 8-bit floats only inside a model");
    EXINT_TRY(exint_read_info(reader, message, &port->info));
    if (port->info.type && port->info.type != value->type)
        return exint_fail(reader->error, EXINT_INVALID, "it is declared as %s, but the graph computes %s",
                          exint_type_name(port->info.type), exint_type_name(value->type));
    port->info.name = value->name;
    port->info.type = value->type;
    exint_operand_set(&port->operand, value, NULL);
    return check_port_type(value->type, reader->error);
}

/* Old files list all their initializers among the inputs too, so such an input is a constant until it is fed. One that
 * could not be fed stays so. */
static exint_status read_default(exint_reader *reader, exint_bytes name, exint_bytes message) {
    exint_graph *graph = reader->graph;
    exint_value_info *info = &graph->defaults[graph->default_count].info;
    *info = (exint_value_info){0};
    exint_status status = exint_read_info(reader, message, info);
    if (status == EXINT_NO_MEMORY || status == EXINT_LIMIT) return status;
    if (status != EXINT_OK || check_port_type(info->type, NULL) != EXINT_OK) return EXINT_OK;
    graph->default_count++;
    return exint_bytes_string(&graph->arena, name, &info->name, reader->error);
}

static exint_status override_defaults(exint_reader *reader, exint_scope *scope, const exint_onnx_source *source) {
    exint_graph *graph = reader->graph;
    for (size_t i = 0; i < source->overridden_count; i++) {
        exint_port *port = &graph->inputs[graph->input_count++];
        port->info = graph->defaults[source->overridden[i]].info;
        EXINT_TRY(exint_value_create(graph, port->info.name, port->info.type, &port->operand.value, reader->error));
        exint_scope_override(scope, (exint_bytes){(const uint8_t *)port->info.name, strlen(port->info.name)},
                             port->operand.value);
    }
    return EXINT_OK;
}

static exint_status read_ports(exint_reader *reader, exint_scope *scope, exint_bytes graph, unsigned field) {
    for (exint_wire wire = {.rest = graph}; exint_wire_seek(&wire, field, EXINT_WIRE_BYTES);) {
        EXINT_TRY(exint_wire_check(wire.bytes, reader->error));
        exint_bytes name = exint_wire_bytes(wire.bytes, VALUE_NAME);
        bool is_input = field == GRAPH_INPUT;
        if (is_input && exint_scope_has_initializer(scope, name)) EXINT_TRY(read_default(reader, name, wire.bytes));
        if (is_input && exint_scope_has(scope, name)) continue;
        exint_status status = (is_input ? read_input : read_output)(reader, scope, name, wire.bytes);
        if (status != EXINT_OK)
            return exint_fail_in(reader->error, status, "%s '%.*s'", is_input ? "input" : "output", EXINT_SHOW(name));
    }
    return EXINT_OK;
}

static exint_status read_model(exint_reader *reader, const exint_onnx_source *source, exint_bytes file) {
    exint_graph *graph = reader->graph;
    exint_error *error = reader->error;
    exint_bytes message;
    EXINT_TRY(find_graph(file, &message, error));
    if (!exint_wire_count(file, MODEL_OPSET))
        return exint_fail(error, EXINT_INVALID, "the model names no opset; it may be cut short");
    reader->opset = EXINT_LAST_OPSET; /* a model may use other domains only */
    EXINT_TRY(exint_read_opset(file, MODEL_OPSET, &reader->opset, error));
    graph->opset = reader->opset;
    reader->main_graph = message;
    EXINT_TRY(exint_importers_index(reader));
    EXINT_TRY(exint_functions_index(reader, file));

    size_t inputs = exint_wire_count(message, GRAPH_INPUT), outputs = exint_wire_count(message, GRAPH_OUTPUT);
    if (!outputs) return exint_fail(error, EXINT_INVALID, "the model has no output");
    outputs += source->extra_output_count;
    EXINT_TRY(exint_arena_take(&graph->arena, inputs, sizeof(exint_port), (void *)&graph->inputs, error));
    EXINT_TRY(exint_arena_take(&graph->arena, inputs, sizeof(exint_port), (void *)&graph->defaults, error));
    EXINT_TRY(exint_arena_take(&graph->arena, outputs, sizeof(exint_port), (void *)&graph->outputs, error));

    exint_scope scope = {.symbols = {.arena = reader->scratch}};
    EXINT_TRY(exint_scope_add_initializers(reader, &scope, message));
    EXINT_TRY(read_ports(reader, &scope, message, GRAPH_INPUT));
    EXINT_TRY(override_defaults(reader, &scope, source));
    EXINT_TRY(exint_scope_read_nodes(reader, &scope, message, GRAPH_NODE));
    EXINT_TRY(read_ports(reader, &scope, message, GRAPH_OUTPUT));
    for (size_t i = 0; i < source->extra_output_count; i++) {
        const char *name = source->extra_outputs[i];
        exint_status status =
            read_output(reader, &scope, (exint_bytes){(const uint8_t *)name, strlen(name)}, (exint_bytes){0});
        if (status != EXINT_OK) return exint_fail_in(error, status, "extra output '%s'", name);
    }
    exint_graph_sweep(graph);
    return EXINT_OK;
}

exint_status exint_onnx_read(const exint_context *context, const exint_onnx_source *source, exint_graph *graph,
                             exint_error *error) {
    exint_mapped_file *mapped = NULL;
    graph->source_bytes = source->bytes.count;
    exint_arena scratch = {.heap = graph->arena.heap};
    exint_reader reader = {.context = context,
                           .graph = graph,
                           .scratch = &scratch,
                           .external = {.graph = graph,
                                        .model_path = source->path,
                                        .files = {.arena = &scratch},
                                        .identities = {.arena = &scratch},
                                        .context = context,
                                        .map_originals = source->map_originals},
                           .importers = {.arena = &scratch},
                           .functions = {.arena = &scratch},
                           .microsoft_importers = {.arena = &scratch},
                           .error = error};
    exint_status status = exint_external_offer(&reader.external, source->external, source->external_count, error);
    if (status == EXINT_OK && !source->bytes.data)
        status = exint_external_map_file(&reader.external, source->path, &mapped, error);
    if (status == EXINT_OK) status = read_model(&reader, source, mapped ? mapped->bytes : source->bytes);
    exint_arena_free(&scratch);
    return status;
}
