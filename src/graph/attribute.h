/* A node's attributes. The reader has checked each one's name and kind, so looking one up cannot fail. */
#ifndef EXINT_GRAPH_ATTRIBUTE_H
#define EXINT_GRAPH_ATTRIBUTE_H

#include "base/arena.h"
#include "base/file.h"
#include "graph/constant.h"

struct exint_node;

typedef struct exint_attribute {
    const char *name;
    char kind;    /* i an int, I ints, f a float, F floats, s a string, S strings, t a tensor, g a graph */
    size_t count; /* of ints, floats or strings */
    const int64_t *ints;
    const float *floats;
    const char *string;
    const char *const *strings;
    const exint_constant *tensor;
    exint_bytes graph; /* as the file encodes it; or the type of kind p */
    struct exint_attribute *next;
} exint_attribute;

/* The kind that a list of "name:kind", as in the operator table, gives to a name; else 0. */
char exint_attribute_kind(const char *list, const char *name);

/* NULL if the node has none of that name. */
const exint_attribute *exint_attribute_find(const struct exint_node *node, const char *name);

int64_t exint_int_attribute(const struct exint_node *node, const char *name, int64_t fallback);
float exint_float_attribute(const struct exint_node *node, const char *name, float fallback);
const char *exint_string_attribute(const struct exint_node *node, const char *name, const char *fallback);

/* Gives a node a copy of the attribute and of its ints or floats, in place of any of that name. */
exint_status exint_attribute_set(exint_arena *arena, struct exint_node *node, exint_attribute attribute,
                                 exint_error *error);
exint_status exint_int_attribute_set(exint_arena *arena, struct exint_node *node, const char *name, int64_t value,
                                     exint_error *error);
void exint_attribute_remove(struct exint_node *node, const char *name);

#endif
