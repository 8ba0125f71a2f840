/* Finds each operator's importer, and appends nodes to the graph. */
#include "onnx/reader.h"

#include <string.h>

/* Apart from the conversions, the operators that take floats of 8 bits only move them. */
static void pass_float8_on(const exint_node *node) {
    const exint_attribute *value = exint_attribute_find(node, "value");
    const struct exint_float8 *format = value && value->tensor ? value->tensor->float8 : NULL;
    for (size_t i = 0; !format && i < node->input_count; i++)
        if (exint_input(node, i)) format = node->inputs[i].value->float8;
    for (size_t i = 0; format && node->op != EXINT_OP_CAST && i < node->output_count; i++) {
        const exint_value *source = node->op == EXINT_OP_IF ? node->inputs[i + 1].value : NULL;
        exint_value *output = node->outputs[i].value;
        if (output->type == EXINT_FLOAT16) output->float8 = source ? source->float8 : format;
    }
}

exint_status exint_import_as(exint_reader *reader, exint_op op, const exint_file_node *node) {
    exint_node *made;
    EXINT_TRY(exint_node_create(reader->graph, op, node->node.name, node->input_count, node->output_count, NULL, &made,
                                reader->error));
    made->attributes = node->node.attributes;
    for (size_t i = 0; i < node->input_count; i++) exint_operand_set(&made->inputs[i], node->inputs[i], NULL);
    for (size_t i = 0; i < node->output_count; i++) exint_output_set(made, i, node->outputs[i], NULL);
    EXINT_TRY(exint_node_infer_types(made, reader->error));
    pass_float8_on(made);
    return EXINT_OK;
}

exint_status exint_import_part(exint_reader *reader, exint_op op, const exint_file_node *whole, exint_value **inputs,
                               size_t count, exint_attribute *attributes, exint_value **result) {
    const char *name = whole->node.name;
    if (!*result) EXINT_TRY(exint_value_create(reader->graph, name, EXINT_NO_TYPE, result, reader->error));
    exint_file_node part = {.node = {.name = name, .attributes = attributes},
                            .inputs = inputs,
                            .outputs = result,
                            .input_count = count,
                            .output_count = 1};
    return exint_import_as(reader, op, &part);
}

exint_status exint_import_cast(exint_reader *reader, const exint_file_node *node, exint_value *input, exint_type type,
                               exint_value **result) {
    exint_node holder = {0};
    EXINT_TRY(exint_int_attribute_set(&reader->graph->arena, &holder, "to", type, reader->error));
    return exint_import_part(reader, EXINT_OP_CAST, node, &input, 1, holder.attributes, result);
}

static exint_status import_plain(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    if (importer->traits & EXINT_TRAIT_RANDOM) return exint_import_random(reader, importer->op, node);
    return exint_import_as(reader, importer->op, node);
}

/* The first importer of a name in a domain counts. */
static exint_status add_to(exint_map *domain, const exint_importer *importer, exint_error *error) {
    size_t length = strlen(importer->name);
    if (exint_map_find(domain, importer->name, length)) return EXINT_OK;
    return exint_map_add(domain, importer->name, length, (void *)importer, error);
}

static exint_status add(exint_reader *reader, const exint_importer *importer) {
    if (importer->traits & (EXINT_TRAIT_MICROSOFT | EXINT_TRAIT_MICROSOFT_ONLY))
        EXINT_TRY(add_to(&reader->microsoft_importers, importer, reader->error));
    return importer->traits & EXINT_TRAIT_MICROSOFT_ONLY ? EXINT_OK
                                                         : add_to(&reader->importers, importer, reader->error);
}

exint_status exint_importers_index(exint_reader *reader) {
    for (const exint_importer *at = exint_rewritten_operators; at->name; at++) EXINT_TRY(add(reader, at));
    for (const exint_importer *at = exint_nested_operators; at->name; at++) EXINT_TRY(add(reader, at));
    for (const exint_importer *at = exint_qoperators; at->name; at++) EXINT_TRY(add(reader, at));
    for (const exint_importer *at = exint_microsoft_operators; at->name; at++) EXINT_TRY(add(reader, at));
    for (const exint_importer *at = exint_activated_operators; at->name; at++) EXINT_TRY(add(reader, at));
    for (const exint_importer *at = exint_conversions; at->name; at++) EXINT_TRY(add(reader, at));
    exint_importer *plain;
    EXINT_TRY(exint_arena_take(reader->scratch, EXINT_OP_COUNT, sizeof *plain, (void *)&plain, reader->error));
    for (exint_op op = 0; op < EXINT_OP_COUNT; op++) {
        const exint_operator *row = exint_operator_of(op);
        plain[op] = (exint_importer){
            .name = row->name, .attributes = row->attributes, .traits = row->traits, .import = import_plain, .op = op};
        if (!(row->traits & EXINT_TRAIT_INTERNAL)) EXINT_TRY(add(reader, &plain[op]));
    }
    return EXINT_OK;
}

const exint_importer *exint_importer_named(const exint_reader *reader, const char *name) {
    return exint_map_find(&reader->importers, name, strlen(name));
}

const exint_importer *exint_importer_find(const exint_reader *reader, exint_bytes domain, exint_bytes name) {
    if (exint_bytes_are(domain, "") || exint_bytes_are(domain, "ai.onnx"))
        return exint_map_find(&reader->importers, name.data, name.count);
    if (!exint_bytes_are(domain, "com.microsoft")) return NULL;
    return exint_map_find(&reader->microsoft_importers, name.data, name.count);
}
