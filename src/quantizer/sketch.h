/* Spelling one node as several others. The first failure sticks: every later call does nothing and gives NULL. */
#ifndef EXINT_QUANTIZER_SKETCH_H
#define EXINT_QUANTIZER_SKETCH_H

#include "passes/passes.h"

/* Starts as zeros but for the first two. */
typedef struct {
    exint_pass *pass;
    exint_node *node; /* that the new ones go before, and are named after */
    size_t parts;
    exint_status status;
} exint_sketch;

/* Adds a node, and gives its first output. An input may be NULL. The attributes end with a NULL name. If all inputs are
 * constants, so is the result. Products keep the old node's name. */
exint_value *exint_sketch_node(exint_sketch *s, exint_op op, const exint_attribute *attributes,
                               exint_value *const *inputs, size_t input_count, size_t output_count);

#define EXINT_INTS(key, number, ...) {.name = (key), .kind = 'I', .count = (number), .ints = (__VA_ARGS__)}
#define EXINT_INT(key, value)                                                                                          \
    {                                                                                                                  \
        .name = (key), .kind = 'i', .count = 1, .ints = &(const int64_t) { value }                                     \
    }
#define EXINT_WITH(...) ((const exint_attribute[]){__VA_ARGS__, {0}})
#define EXINT_SKETCH(s, op, attributes, ...)                                                                           \
    exint_sketch_node(s, EXINT_OP_##op, attributes, (exint_value *const[]){__VA_ARGS__},                               \
                      sizeof((exint_value *[]){__VA_ARGS__}) / sizeof(exint_value *), 1)

exint_value *exint_sketch_constant(exint_sketch *s, exint_type type, const exint_shape *shape, const void *data);
exint_value *exint_sketch_list(exint_sketch *s, const int64_t *numbers, int count);

static inline exint_value *exint_sketch_number(exint_sketch *s, int64_t number) {
    return exint_sketch_list(s, &number, 1);
}

/* The sizes of those axes of a tensor, as a list. Axes that it lacks are left out. */
exint_value *exint_sketch_sizes(exint_sketch *s, exint_value *tensor, int64_t start, int64_t end);

/* The tensor in the shape that three lists make together. Any of them may be NULL. */
exint_value *exint_sketch_reshape(exint_sketch *s, exint_value *tensor, exint_value *first, exint_value *second,
                                  exint_value *third);

/* Has new nodes write the old one's outputs in place of `results`, and removes it. */
exint_status exint_sketch_finish(exint_sketch *s, exint_value *const *results);

#endif
