/* The graphs that a decoder runs. Each is the model's own, less the branch that is not taken, in which every attention
 * that has a pair to itself appends to the states' rows. Masks stay as the file computes them, since they may hold a
 * window or a bias. */
#include "api/decoder.h"

#include "graph/copy.h"
#include "ops/attention.h"
#include "passes/specialize.h"

#include <string.h>

static bool is_plain_input(const exint_node *node, size_t slot, const exint_value *value) {
    return exint_input(node, slot) && node->inputs[slot].value == value && !node->inputs[slot].quant;
}

/* Whether nothing but one node reads the past's contents. Its other readers learn of a shape that must be declared. */
static bool is_read_once(const exint_port *past) {
    const exint_value_info *info = &past->info;
    bool is_declared = info->rank == 4 && info->shape[1] >= 0 && info->shape[3] >= 0;
    size_t readers = 0;
    for (const exint_operand *use = past->operand.value->uses; use; use = use->next_use)
        readers += !(is_declared && exint_only_measures(use));
    return readers == 1 && info->type == EXINT_FLOAT32 && (info->rank == 4 || info->rank < 0);
}

/* The attention that makes these presents, for nothing else to read, from these pasts; else NULL. */
static exint_node *attention_with_past(const exint_graph *graph, const exint_pair *const pairs[2]) {
    exint_node *node = exint_sole_producer(graph->outputs[pairs[0]->output].operand.value);
    if (!node || node->op != EXINT_OP_SCALED_ATTENTION || node->output_count != 3) return NULL;
    for (size_t part = 0; part < 2; part++) {
        const exint_port *past = &graph->inputs[pairs[part]->input];
        const exint_operand *present = &graph->outputs[pairs[part]->output].operand;
        if (!is_read_once(past) || !is_plain_input(node, EXINT_PAST_KEYS + part, past->operand.value) ||
            present->value != node->outputs[1 + part].value || present->value->use_count != 1 || present->quant)
            return NULL;
    }
    return node;
}

/* The order of a plain Transpose of 4 axes that writes the value; else NULL. */
static const int64_t *transposition(const exint_value *value) {
    const exint_node *node = value->source ? value->source->node : NULL;
    if (!node || node->op != EXINT_OP_TRANSPOSE || node->inputs->quant || node->outputs->quant) return NULL;
    const exint_attribute *order = exint_attribute_find(node, "perm");
    return order && order->count == 4 ? order->ints : NULL;
}

/* Exporters often turn the keys for their product straight from the tensor that the present is made of. */
static bool has_keys(const exint_node *node, const exint_value *present) {
    const exint_operand *keys = exint_input(node, EXINT_KEYS);
    if (!keys || keys->quant) return false;
    if (exint_int_attribute(node, "transposes_keys", 0)) return keys->value == present;
    const int64_t *own = transposition(keys->value), *other = transposition(present);
    return own && other && keys->value->source->node->inputs->value == present->source->node->inputs->value &&
           own[0] == other[0] && own[1] == other[1] && own[2] == other[3] && own[3] == other[2];
}

/* In a first run there may be no past: the presents are then an attention's keys and values as they come. */
static exint_node *attention_without_past(const exint_graph *graph, const exint_pair *const pairs[2]) {
    const exint_operand *keys = &graph->outputs[pairs[0]->output].operand;
    const exint_operand *values = &graph->outputs[pairs[1]->output].operand;
    for (const exint_operand *use = values->value->uses; use && !keys->quant && !values->quant; use = use->next_use) {
        const exint_node *node = use->node;
        if (node && node->op == EXINT_OP_SCALED_ATTENTION && node->output_count == 1 && has_keys(node, keys->value) &&
            is_plain_input(node, EXINT_VALUES, values->value) && !exint_input(node, EXINT_PAST_KEYS) &&
            !exint_input(node, EXINT_LENGTHS) && !exint_input(node, EXINT_COSINES))
            return use->node;
    }
    return NULL;
}

static exint_node *attention_of(const exint_graph *graph, bool is_first, const exint_pair *keys,
                                const exint_pair *values) {
    const exint_pair *const pairs[] = {keys, values};
    exint_node *node = attention_with_past(graph, pairs);
    return node || !is_first ? node : attention_without_past(graph, pairs);
}

static void classify_pairs(exint_decoder *decoder) {
    const exint_graph *later = &decoder->graphs[false][false], *first = &decoder->graphs[true][false];
    exint_pair *pairs = decoder->pairs, *end = pairs + decoder->pair_count;
    for (exint_pair *keys = pairs; keys < end; keys++) {
        const exint_value *present = later->outputs[keys->output].operand.value;
        if (decoder->has_branch && (present->constant || present == later->inputs[keys->input].operand.value))
            keys->kind = EXINT_PAIR_FIXED;
        for (exint_pair *values = pairs; values < end; values++) {
            if (!attention_of(later, false, keys, values)) continue;
            if (decoder->has_branch && !attention_of(first, true, keys, values)) continue;
            keys->kind = EXINT_PAIR_KEYS;
            values->kind = EXINT_PAIR_VALUES;
            keys->values = (size_t)(values - pairs);
            keys->batch_axis = values->batch_axis = 0;
            keys->length_axis = values->length_axis = 2;
        }
    }
}

static exint_status leave_empty(exint_graph *graph, size_t output, exint_error *error) {
    exint_port *port = &graph->outputs[output];
    exint_value *nothing;
    EXINT_TRY(exint_constant_create(graph, port->info.type, &(exint_shape){1, {0}}, NULL, &nothing, error));
    exint_operand_set(&port->operand, nothing, NULL);
    return EXINT_OK;
}

/* The past's keys stay an input, whose shape tells how long a sequence may be. */
static exint_status bind_attention(const exint_decoder *decoder, exint_graph *graph, bool is_first, size_t index,
                                   exint_error *error) {
    const exint_pair *keys = &decoder->pairs[index], *values = &decoder->pairs[keys->values];
    exint_node *node = attention_of(graph, is_first, keys, values);
    if (!node)
        return exint_fail(error, EXINT_UNSUPPORTED, "output '%s' is a part of two caches",
                          graph->outputs[keys->output].info.name);
    EXINT_TRY(leave_empty(graph, keys->output, error));
    EXINT_TRY(leave_empty(graph, values->output, error));
    while (node->output_count > 1) node->outputs[--node->output_count].value->source = NULL;
    if (node->input_count < EXINT_ATTENDED) EXINT_TRY(exint_node_resize(graph, node, EXINT_ATTENDED, error));
    exint_operand_set(&node->inputs[EXINT_PAST_KEYS], graph->inputs[keys->input].operand.value, NULL);
    for (size_t slot = EXINT_PAST_VALUES; slot <= EXINT_TOTAL_LENGTH; slot++)
        exint_operand_set(&node->inputs[slot], NULL, NULL);
    return exint_int_attribute_set(&graph->arena, node, "cache", (int64_t)index, error);
}

static exint_status rewrite(const exint_decoder *decoder, exint_graph *graph, bool is_first, bool last_only,
                            exint_error *error) {
    for (size_t i = 0; i < decoder->pair_count; i++) {
        const exint_pair *pair = &decoder->pairs[i];
        if (pair->kind == EXINT_PAIR_KEYS) EXINT_TRY(bind_attention(decoder, graph, is_first, i, error));
        if (pair->kind == EXINT_PAIR_FIXED && !is_first) EXINT_TRY(leave_empty(graph, pair->output, error));
    }
    exint_graph_sweep(graph);
    if (!last_only || decoder->logits == graph->output_count) return EXINT_OK;
    return exint_keep_last_position(graph, &graph->outputs[decoder->logits], error);
}

static bool is_bound(const exint_node *node) {
    return node->op == EXINT_OP_SCALED_ATTENTION && exint_attribute_find(node, "cache");
}

/* Whether the padded length can reach an output. A bound attention looks only at the columns of its sequences' own
 * keys, so its masks do not count if they are trusted to go by distance alone. `reached` has a flag for each value. */
static bool shows_length(const exint_decoder *decoder, const exint_graph *graph, bool trusts_masks, bool *reached) {
    const size_t first_ignored = trusts_masks ? EXINT_MASK : EXINT_PAST_KEYS;
    size_t mask = exint_find_role(decoder, graph, EXINT_ROLE_MASK);
    if (mask < graph->input_count) reached[graph->inputs[mask].operand.value->id] = true;
    for (const exint_pair *pair = decoder->pairs; pair < decoder->pairs + decoder->pair_count; pair++)
        reached[graph->inputs[pair->input].operand.value->id] = exint_pair_grows(pair);
    for (const exint_node *node = graph->first; node; node = node->next) {
        bool reads_length = false;
        for (size_t i = 0; i < node->input_count; i++)
            if (exint_input(node, i) && !(is_bound(node) && i >= first_ignored && i <= EXINT_PAST_KEYS))
                reads_length |= reached[node->inputs[i].value->id];
        for (size_t i = 0; i < node->output_count; i++) reached[node->outputs[i].value->id] = reads_length;
    }
    bool shows = false;
    for (size_t i = 0; i < graph->output_count; i++) shows |= reached[graph->outputs[i].operand.value->id];
    return shows;
}

static bool is_read(const exint_decoder *decoder, const exint_graph *graph, exint_role role) {
    size_t index = exint_find_role(decoder, graph, role);
    return index < graph->input_count && graph->inputs[index].operand.value->use_count;
}

/* A model that is told both the mask and the positions is made for padding, unless an attention counts its own. */
static bool expects_padding(const exint_decoder *decoder, const exint_graph *graph) {
    for (const exint_node *node = graph->first; node; node = node->next)
        if (node->op == EXINT_OP_SCALED_ATTENTION && !is_bound(node) &&
            (exint_input(node, EXINT_LENGTHS) || exint_input(node, EXINT_COSINES)))
            return false;
    return is_read(decoder, graph, EXINT_ROLE_MASK) && is_read(decoder, graph, EXINT_ROLE_POSITIONS);
}

/* Only a model that reads a mask is trusted with padding, and only in a batch that needs it: a mask may also favour the
 * first positions, go by chunks, or be cut from a table that ends before a round length does. */
static exint_status study_lengths(exint_decoder *decoder, exint_error *error) {
    const exint_graph *graph = &decoder->graphs[false][false];
    bool grows = false, pads_more = false, *reached;
    for (size_t i = 0; i < decoder->pair_count; i++) grows |= exint_pair_grows(&decoder->pairs[i]);
    size_t mask = exint_find_role(decoder, graph, EXINT_ROLE_MASK);
    if (!grows && mask < graph->input_count) decoder->roles[mask] = EXINT_ROLE_NONE;
    EXINT_TRY(exint_arena_take(&decoder->arena, graph->value_count, sizeof *reached, (void *)&reached, error));
    bool has_mask = is_read(decoder, graph, EXINT_ROLE_MASK);
    decoder->takes_padding = !is_read(decoder, graph, EXINT_ROLE_CACHE_POSITION) &&
                             (expects_padding(decoder, graph) || !shows_length(decoder, graph, has_mask, reached));
    for (size_t i = 0; i < graph->input_count; i++)
        pads_more |= decoder->roles[i] == EXINT_ROLE_NONE && i != decoder->tokens &&
                     graph->inputs[i].operand.value->use_count && !strstr(graph->inputs[i].info.name, "encoder");
    decoder->takes_rounding = decoder->takes_padding && !pads_more && !shows_length(decoder, graph, false, reached);
    return EXINT_OK;
}

/* A graph that was not lowered has them, and they would hide where its presents come from. */
static void drop_identities(exint_graph *graph) {
    for (exint_node *node = graph->first; node; node = node->next)
        if (node->op == EXINT_OP_IDENTITY && !node->inputs->quant && !node->outputs->quant)
            exint_node_bypass(graph, node);
}

exint_status exint_decoder_make_graphs(exint_decoder *decoder, const exint_graph *original, exint_error *error) {
    size_t branch = exint_find_role(decoder, original, EXINT_ROLE_BRANCH);
    int count = decoder->has_branch ? 4 : 2;
    for (int i = 0; i < count; i++) {
        exint_graph *graph = &decoder->graphs[i / 2][i % 2];
        exint_value *values;
        EXINT_TRY(exint_graph_copy(original, decoder->arena.heap, 0, graph, &values, error));
        drop_identities(graph);
        if (decoder->has_branch) exint_assume_condition(graph, graph->inputs[branch].operand.value, i / 2 == 0);
    }
    classify_pairs(decoder);
    for (int i = 0; i < count; i++) EXINT_TRY(rewrite(decoder, &decoder->graphs[i / 2][i % 2], i / 2, i % 2, error));
    return study_lengths(decoder, error);
}
