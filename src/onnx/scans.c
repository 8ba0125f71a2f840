/* Scan and SequenceMap, as loops that pick one item of each input in each turn. They take as many turns as the longest
 * input has items, so a shorter one is an error. */
#include "onnx/nested.h"

#include <inttypes.h>

typedef struct {
    exint_reader *reader;
    const exint_file_node *node;
    exint_bytes body;
    size_t states, inputs, outputs; /* the last two count what is scanned */
    const char *directions;         /* the attribute that reverses inputs */
} scan;

static exint_status check_list(const scan *s, const char *name, size_t count) {
    const exint_attribute *list = exint_attribute_find(&s->node->node, name);
    if (!list || list->count == count) return EXINT_OK;
    return exint_fail(s->reader->error, EXINT_INVALID, "%s has %zu entries; expected %zu", name, list->count, count);
}

static int64_t entry_of(const scan *s, const char *name, size_t index) {
    const exint_attribute *list = exint_attribute_find(&s->node->node, name);
    return list ? list->ints[index] : 0;
}

static exint_status check_directions(const scan *s, const char *name, size_t count) {
    EXINT_TRY(check_list(s, name, count));
    for (size_t i = 0; i < count; i++)
        if (entry_of(s, name, i) != 0 && entry_of(s, name, i) != 1)
            return exint_fail(s->reader->error, EXINT_INVALID, "%s has %" PRId64 "; expected 0 or 1", name,
                              entry_of(s, name, i));
    return EXINT_OK;
}

/* Sets *longest, which starts as NULL, to the larger of it and `length`. */
static exint_status keep_longest(exint_reader *reader, const exint_file_node *node, exint_value *length,
                                 exint_value **longest) {
    exint_value *so_far = *longest;
    *longest = so_far ? NULL : length;
    return so_far ? EXINT_IMPORT(reader, node, MAX, longest, so_far, length) : EXINT_OK;
}

static exint_status measure(const scan *s, exint_value *tensor, int64_t axis, exint_value **longest) {
    exint_value *shape = NULL, *index, *length = NULL;
    EXINT_TRY(EXINT_IMPORT(s->reader, s->node, SHAPE, &shape, tensor));
    EXINT_TRY(exint_import_number(s->reader, 0, axis, &index));
    EXINT_TRY(EXINT_IMPORT(s->reader, s->node, GATHER, &length, shape, index));
    return keep_longest(s->reader, s->node, length, longest);
}

static exint_status pick(const scan *s, const exint_loop_draft *loop, exint_value *tensor, size_t index,
                         exint_value **item) {
    exint_reader *reader = s->reader;
    exint_value *place = loop->number, *one, *last = NULL;
    if (entry_of(s, s->directions, index)) {
        place = NULL;
        EXINT_TRY(exint_import_number(reader, 0, 1, &one));
        EXINT_TRY(EXINT_IMPORT(reader, s->node, SUB, &last, loop->count, one));
        EXINT_TRY(EXINT_IMPORT(reader, s->node, SUB, &place, last, loop->number));
    }
    EXINT_TRY(EXINT_IMPORT(reader, s->node, GATHER, item, tensor, place));
    return exint_set_on_last(reader, "axis", entry_of(s, "scan_input_axes", index));
}

/* Reverses a stack, and moves its first axis, as the attributes ask. */
static exint_status arrange(const scan *s, size_t index, exint_value **stack) {
    exint_reader *reader = s->reader;
    if (entry_of(s, "scan_output_directions", index)) {
        exint_value *forward = *stack, *back, *end, *axis;
        EXINT_TRY(exint_import_number(reader, 1, -1, &back));
        EXINT_TRY(exint_import_number(reader, 1, INT64_MIN, &end));
        EXINT_TRY(exint_import_number(reader, 1, 0, &axis));
        *stack = NULL;
        EXINT_TRY(EXINT_IMPORT(reader, s->node, SLICE, stack, forward, back, end, axis, back));
    }
    int64_t axis = entry_of(s, "scan_output_axes", index);
    exint_value *items = NULL;
    if (!axis) return EXINT_OK;
    EXINT_TRY(EXINT_IMPORT(reader, s->node, SPLIT_TO_SEQUENCE, &items, *stack));
    EXINT_TRY(exint_set_on_last(reader, "keepdims", 0));
    *stack = NULL;
    EXINT_TRY(EXINT_IMPORT(reader, s->node, CONCAT_FROM_SEQUENCE, stack, items));
    EXINT_TRY(exint_set_on_last(reader, "axis", axis));
    return exint_set_on_last(reader, "new_axis", 1);
}

/* `given` has the states and then the inputs. `length` may be NULL. */
static exint_status add_scan(const scan *s, exint_scope *outer, exint_value *const *given, exint_value *length,
                             exint_value ***outputs) {
    exint_reader *reader = s->reader;
    exint_loop_draft loop = {
        .node = s->node, .count = length, .initial = given, .carried = s->states, .scanned = s->outputs};
    exint_value **inputs;
    for (size_t i = 0; !length && i < s->inputs; i++)
        EXINT_TRY(measure(s, given[s->states + i], entry_of(s, "scan_input_axes", i), &loop.count));
    EXINT_TRY(exint_loop_open(reader, outer, &loop));
    EXINT_TRY(exint_take_values(reader, s->states + s->inputs, &inputs));
    for (size_t i = 0; i < s->states; i++) inputs[i] = loop.current[i];
    for (size_t i = 0; i < s->inputs; i++) EXINT_TRY(pick(s, &loop, given[s->states + i], i, &inputs[s->states + i]));
    EXINT_TRY(exint_region_read(reader, &loop.body, "body", inputs, s->states + s->inputs, loop.results + 1,
                                s->states + s->outputs));
    EXINT_TRY(exint_loop_close(reader, &loop, s->body));
    for (size_t i = 0; i < s->outputs; i++) EXINT_TRY(arrange(s, i, &loop.outputs[s->states + i]));
    *outputs = loop.outputs;
    return EXINT_OK;
}

/* Adds zeros to each stack, for the turns that a shorter sequence has not taken. */
static exint_status pad_stacks(const scan *s, exint_value *input, exint_value *length, exint_value **stacks) {
    exint_reader *reader = s->reader;
    exint_value *whole = NULL, *lacking = NULL, *at_end, *pads = NULL, *axis;
    EXINT_TRY(measure(s, input, 0, &whole));
    EXINT_TRY(EXINT_IMPORT(reader, s->node, SUB, &lacking, whole, length));
    EXINT_TRY(exint_constant_create(reader->graph, EXINT_INT64, &(exint_shape){1, {2}}, (int64_t[]){0, 1}, &at_end,
                                    reader->error));
    EXINT_TRY(EXINT_IMPORT(reader, s->node, MUL, &pads, at_end, lacking));
    EXINT_TRY(exint_import_number(reader, 1, 0, &axis));
    for (size_t i = 0; i < s->outputs; i++) {
        exint_value *stack = stacks[i];
        stacks[i] = NULL;
        EXINT_TRY(EXINT_IMPORT(reader, s->node, PAD, &stacks[i], stack, pads, NULL, axis));
    }
    return EXINT_OK;
}

/* In opset 8 every input has a batch axis, and the first, which may be absent, has each sequence's length. */
static exint_status add_batch_of_scans(const scan *s, exint_value ***outputs) {
    exint_reader *reader = s->reader;
    const exint_file_node *node = s->node;
    exint_loop_draft batch = {.node = node, .scanned = s->states + s->outputs};
    exint_value **rows, **results;
    for (size_t i = 1; i < node->input_count; i++) EXINT_TRY(measure(s, node->inputs[i], 0, &batch.count));
    EXINT_TRY(exint_loop_open(reader, reader->scope, &batch));
    EXINT_TRY(exint_take_values(reader, node->input_count, &rows));
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i]) EXINT_TRY(EXINT_IMPORT(reader, node, GATHER, &rows[i], node->inputs[i], batch.number));
    EXINT_TRY(add_scan(s, &batch.body, rows + 1, rows[0], &results));
    if (rows[0]) EXINT_TRY(pad_stacks(s, rows[1 + s->states], rows[0], results + s->states));
    for (size_t i = 0; i < batch.scanned; i++) batch.results[1 + i] = results[i];
    EXINT_TRY(exint_loop_close(reader, &batch, (exint_bytes){0}));
    *outputs = batch.outputs;
    return EXINT_OK;
}

exint_status exint_import_scan(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    (void)importer;
    bool has_batch = reader->opset < 9;
    int64_t scanned = exint_int_attribute(&node->node, "num_scan_inputs", 0);
    if (scanned < 1 || scanned > (int64_t)node->input_count - has_batch)
        return exint_fail(reader->error, EXINT_INVALID, "num_scan_inputs is %" PRId64 ", and it has %zu input(s)",
                          scanned, node->input_count);
    scan s = {.reader = reader,
              .node = node,
              .states = node->input_count - has_batch - (size_t)scanned,
              .inputs = (size_t)scanned,
              .directions = has_batch ? "directions" : "scan_input_directions"};
    size_t results;
    exint_value **outputs;
    EXINT_TRY(exint_find_body(reader, node, exint_max(s.states, node->output_count), &s.body, &results));
    s.outputs = results - s.states;
    EXINT_TRY(check_directions(&s, s.directions, s.inputs));
    EXINT_TRY(check_list(&s, "scan_input_axes", s.inputs));
    EXINT_TRY(check_list(&s, "scan_output_axes", s.outputs));
    EXINT_TRY(check_directions(&s, "scan_output_directions", s.outputs));
    EXINT_TRY(has_batch ? add_batch_of_scans(&s, &outputs) : add_scan(&s, reader->scope, node->inputs, NULL, &outputs));
    return exint_bind_outputs(reader, node, outputs, results);
}

/* The sequences that it builds learn their types once the body has been read, which does not see them. */
static exint_status append_result(exint_reader *reader, exint_loop_draft *loop, size_t index, exint_value *item) {
    exint_value *empty = loop->initial[index];
    empty->type = loop->current[index]->type = item->type;
    EXINT_TRY(exint_int_attribute_set(&reader->graph->arena, empty->source->node, "dtype", item->type, reader->error));
    return EXINT_IMPORT(reader, loop->node, SEQUENCE_INSERT, &loop->results[1 + index], loop->current[index], item);
}

exint_status exint_import_sequence_map(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    (void)importer;
    exint_loop_draft loop = {.node = node};
    exint_value **empty, **inputs, **items;
    exint_bytes body;
    EXINT_TRY(exint_find_body(reader, node, node->output_count, &body, &loop.carried));
    for (size_t i = 0; i < exint_max(node->input_count, 1); i++) {
        exint_value *input = exint_file_input(node, i), *length = NULL;
        if (!input) return exint_fail(reader->error, EXINT_INVALID, "input %zu is missing", i);
        if (i > 0 && !input->is_sequence) continue;
        EXINT_TRY(EXINT_IMPORT(reader, node, SEQUENCE_LENGTH, &length, input));
        EXINT_TRY(keep_longest(reader, node, length, &loop.count));
    }
    EXINT_TRY(exint_take_values(reader, loop.carried, &empty));
    for (size_t i = 0; i < loop.carried; i++)
        EXINT_TRY(exint_import_part(reader, EXINT_OP_SEQUENCE_EMPTY, node, NULL, 0, NULL, &empty[i]));
    loop.initial = empty;
    EXINT_TRY(exint_loop_open(reader, reader->scope, &loop));
    EXINT_TRY(exint_take_values(reader, node->input_count, &inputs));
    for (size_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]->is_sequence) inputs[i] = node->inputs[i];
        EXINT_TRY(inputs[i] ? exint_region_enter(reader, &loop.body, &inputs[i])
                            : EXINT_IMPORT(reader, node, SEQUENCE_AT, &inputs[i], node->inputs[i], loop.number));
    }
    EXINT_TRY(exint_take_values(reader, loop.carried, &items));
    EXINT_TRY(exint_region_read(reader, &loop.body, "body", inputs, node->input_count, items, loop.carried));
    for (size_t i = 0; i < loop.carried; i++) EXINT_TRY(append_result(reader, &loop, i, items[i]));
    EXINT_TRY(exint_loop_close(reader, &loop, (exint_bytes){0}));
    return exint_bind_outputs(reader, node, loop.outputs, loop.carried);
}
