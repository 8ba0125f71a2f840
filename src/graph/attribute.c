#include "graph/graph.h"

#include <string.h>

char exint_attribute_kind(const char *list, const char *name) {
    for (const char *colon; (colon = strchr(list, ':')); list = colon + 2 + (colon[2] == ' '))
        if (strlen(name) == (size_t)(colon - list) && memcmp(list, name, strlen(name)) == 0) return colon[1];
    return 0;
}

const exint_attribute *exint_attribute_find(const exint_node *node, const char *name) {
    const exint_attribute *attribute = node->attributes;
    while (attribute && (*attribute->name != *name || strcmp(attribute->name, name) != 0)) attribute = attribute->next;
    return attribute;
}

int64_t exint_int_attribute(const exint_node *node, const char *name, int64_t fallback) {
    const exint_attribute *attribute = exint_attribute_find(node, name);
    return attribute ? attribute->ints[0] : fallback;
}

float exint_float_attribute(const exint_node *node, const char *name, float fallback) {
    const exint_attribute *attribute = exint_attribute_find(node, name);
    return attribute ? attribute->floats[0] : fallback;
}

const char *exint_string_attribute(const exint_node *node, const char *name, const char *fallback) {
    const exint_attribute *attribute = exint_attribute_find(node, name);
    return attribute ? attribute->string : fallback;
}

exint_status exint_attribute_set(exint_arena *arena, exint_node *node, exint_attribute attribute, exint_error *error) {
    size_t bytes = attribute.count * (attribute.ints ? sizeof *attribute.ints : sizeof *attribute.floats);
    exint_attribute *copy;
    EXINT_TRY(exint_arena_take(arena, 1, sizeof *copy + bytes, (void *)&copy, error));
    *copy = attribute;
    if (attribute.ints)
        copy->ints = memcpy(copy + 1, attribute.ints, bytes);
    else if (attribute.floats)
        copy->floats = memcpy(copy + 1, attribute.floats, bytes);
    exint_attribute_remove(node, attribute.name);
    copy->next = node->attributes;
    node->attributes = copy;
    return EXINT_OK;
}

exint_status exint_int_attribute_set(exint_arena *arena, exint_node *node, const char *name, int64_t value,
                                     exint_error *error) {
    exint_attribute attribute = {.name = name, .kind = 'i', .count = 1, .ints = &value};
    return exint_attribute_set(arena, node, attribute, error);
}

void exint_attribute_remove(exint_node *node, const char *name) {
    exint_attribute **link = &node->attributes;
    while (*link && strcmp((*link)->name, name) != 0) link = &(*link)->next;
    if (*link) *link = (*link)->next;
}
