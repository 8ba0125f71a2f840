/* Names all operators that exint lacks, wherever in a model they lie, so that one attempt to load it shows them all. */
#include "base/limits.h"
#include "base/text.h"
#include "onnx/fields.h"
#include "onnx/identify.h"
#include "onnx/reader.h"

#include <string.h>

typedef struct {
    exint_reader *reader;
    exint_map names, functions; /* those that have been seen */
    char list[sizeof(exint_error) * 3 / 4];
    size_t unlisted;
    const char *advice; /* may be NULL */
} search;

static exint_status note(search *s, exint_bytes node) {
    enum { LONGEST = 96 };
    exint_bytes domain = exint_wire_bytes(node, NODE_DOMAIN), name = exint_wire_bytes(node, NODE_OP);
    if (!s->advice) s->advice = exint_identify_domain(domain);
    char *full;
    EXINT_TRY(exint_arena_take(s->reader->scratch, 1, LONGEST, (void *)&full, s->reader->error));
    exint_append(full, LONGEST, "%.*s%s%.*s", EXINT_SHOW(domain), domain.count ? "." : "", EXINT_SHOW(name));
    if (!name.count || exint_map_find(&s->names, full, strlen(full))) return EXINT_OK;
    if (strlen(s->list) + LONGEST + 2 < sizeof s->list)
        exint_append(s->list, sizeof s->list, "%s%s", s->names.count ? ", " : "", full);
    else
        s->unlisted++;
    return exint_map_add(&s->names, full, strlen(full), full, s->reader->error);
}

static exint_status search_nodes(search *s, exint_bytes graph, unsigned field, int depth);

static exint_status search_node(search *s, exint_bytes node, int depth) {
    for (exint_wire wire = {.rest = node}; exint_wire_seek(&wire, NODE_ATTRIBUTE, EXINT_WIRE_BYTES);)
        EXINT_TRY(search_nodes(s, exint_wire_bytes(wire.bytes, ATTRIBUTE_GRAPH), GRAPH_NODE, depth + 1));
    const exint_importer *function;
    if (exint_importer_find(s->reader, exint_wire_bytes(node, NODE_DOMAIN), exint_wire_bytes(node, NODE_OP)))
        return EXINT_OK;
    EXINT_TRY(exint_function_find(s->reader, node, &function));
    if (!function) return note(s, node);
    if (exint_map_find(&s->functions, function, sizeof *function)) return EXINT_OK;
    EXINT_TRY(exint_map_add(&s->functions, function, sizeof *function, s, s->reader->error));
    return search_nodes(s, exint_function_message(function), FUNCTION_NODE, depth + 1);
}

static exint_status search_nodes(search *s, exint_bytes graph, unsigned field, int depth) {
    for (exint_wire wire = {.rest = graph};
         depth <= EXINT_MAX_NESTING && exint_wire_seek(&wire, field, EXINT_WIRE_BYTES);)
        EXINT_TRY(search_node(s, wire.bytes, depth));
    return EXINT_OK;
}

exint_status exint_fail_missing(exint_reader *reader, exint_bytes first) {
    search s = {.reader = reader, .names = {.arena = reader->scratch}, .functions = {.arena = reader->scratch}};
    EXINT_TRY(note(&s, first));
    EXINT_TRY(search_nodes(&s, reader->main_graph, GRAPH_NODE, 0));
    if (s.unlisted) exint_append(s.list, sizeof s.list, " and %zu more", s.unlisted);
    return exint_fail(reader->error, EXINT_UNSUPPORTED, "unsupported operator%s: %s%s%s", s.names.count > 1 ? "s" : "",
                      s.list, s.advice ? "; " : "", s.advice ? s.advice : "");
}
