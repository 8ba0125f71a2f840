#include "onnx/metadata.h"

#include "onnx/fields.h"
#include "onnx/wire.h"

static exint_status read_text(exint_arena *arena, exint_bytes message, unsigned field, const char **text,
                              exint_error *error) {
    exint_bytes bytes = exint_wire_bytes(message, field);
    *text = "";
    return bytes.count ? exint_bytes_string(arena, bytes, text, error) : EXINT_OK;
}

exint_status exint_onnx_read_metadata(exint_arena *arena, exint_bytes file, exint_metadata *metadata,
                                      exint_error *error) {
    exint_metadata_entry *entry;
    size_t count = exint_wire_count(file, MODEL_METADATA);
    EXINT_TRY(exint_arena_take(arena, count, sizeof *entry, (void *)&entry, error));
    *metadata = (exint_metadata){
        .version = exint_wire_int(file, MODEL_VERSION, INT64_MAX), .entries = entry, .entry_count = count};
    for (exint_wire wire = {.rest = file}; exint_wire_seek(&wire, MODEL_METADATA, EXINT_WIRE_BYTES); entry++) {
        EXINT_TRY(read_text(arena, wire.bytes, ENTRY_KEY, &entry->key, error));
        EXINT_TRY(read_text(arena, wire.bytes, ENTRY_VALUE, &entry->value, error));
    }
    exint_bytes graph = exint_wire_bytes(file, MODEL_GRAPH);
    EXINT_TRY(read_text(arena, file, MODEL_PRODUCER, &metadata->producer_name, error));
    EXINT_TRY(read_text(arena, file, MODEL_DOMAIN, &metadata->domain, error));
    EXINT_TRY(read_text(arena, file, MODEL_DOC, &metadata->description, error));
    EXINT_TRY(read_text(arena, graph, GRAPH_NAME, &metadata->graph_name, error));
    return read_text(arena, graph, GRAPH_DOC, &metadata->graph_description, error);
}
