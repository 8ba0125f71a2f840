/* What the names and declared shapes of a model's inputs say about them. */
#include "api/decoder.h"

#include "base/limits.h"
#include "base/lock.h"
#include "base/size.h"

#include <stdio.h>
#include <string.h>

static const exint_port *find(const exint_map *ports, const char *name) {
    return exint_map_find(ports, name, strlen(name));
}

static const exint_port *usual_present(const exint_model *model, const char *past) {
    static const char *const words[] = {"past_key_values", "past"};
    for (size_t i = 0; i < EXINT_COUNT(words); i++) {
        const char *word = strstr(past, words[i]);
        char name[256];
        if (!word || strlen(past) + sizeof "present" > sizeof name) continue;
        (void)snprintf(name, sizeof name, "%.*spresent%s", (int)(word - past), past, word + strlen(words[i]));
        if (find(&model->outputs, name)) return find(&model->outputs, name);
    }
    return NULL;
}

static bool names_a_length(const char *axis) {
    return axis && (strstr(axis, "past") || strstr(axis, "seq") || strstr(axis, "len"));
}

/* Of the axes whose sizes are open, the batch comes before the length, unless their names say otherwise. One alone is a
 * length only where a cache of keys has that. */
static void find_axes(const exint_value_info *past, exint_pair *pair) {
    int open[EXINT_MAX_RANK], count = 0;
    for (int axis = 0; axis < past->rank; axis++)
        if (past->shape[axis] < 0) open[count++] = axis;
    pair->batch_axis = pair->length_axis = -1;
    for (int i = count - 1; i >= 0; i--)
        if (names_a_length(past->axis_names[open[i]])) pair->length_axis = open[i];
    if (pair->length_axis < 0 && count > 1) pair->length_axis = open[1];
    if (pair->length_axis < 0 && count == 1 && past->rank >= 4 && open[0] == past->rank - 2)
        pair->length_axis = open[0];
    for (int i = count - 1; i >= 0; i--)
        if (open[i] != pair->length_axis) pair->batch_axis = open[i];
}

static exint_status add_pair(exint_decoder *decoder, const exint_graph *graph, const exint_port *past,
                             const exint_port *present, exint_error *error) {
    exint_pair pair = {.input = (size_t)(past - graph->inputs), .output = (size_t)(present - graph->outputs)};
    if (past->info.type != present->info.type)
        return exint_fail(error, EXINT_WRONG_TYPE, "input '%s' is %s, but output '%s' is %s", past->info.name,
                          exint_type_name(past->info.type), present->info.name, exint_type_name(present->info.type));
    for (const exint_pair *other = decoder->pairs; other < decoder->pairs + decoder->pair_count; other++)
        if (other->input == pair.input || other->output == pair.output)
            return exint_fail(error, EXINT_INVALID, "'%s' is in two pairs",
                              (other->input == pair.input ? past : present)->info.name);
    find_axes(&past->info, &pair);
    decoder->pairs[decoder->pair_count++] = pair;
    decoder->roles[pair.input] = EXINT_ROLE_PAST;
    return EXINT_OK;
}

static exint_status add_pairs(exint_decoder *decoder, const exint_model *model, const exint_state_pair *pairs,
                              size_t count, exint_error *error) {
    const exint_graph *graph = &model->graph;
    for (size_t i = 0; i < count; i++) {
        if (!pairs || !pairs[i].past || !pairs[i].present)
            return exint_fail(error, EXINT_INVALID, "a name in pair %zu is NULL", i);
        const exint_port *past = find(&model->inputs, pairs[i].past),
                         *present = find(&model->outputs, pairs[i].present);
        if (!past || !present)
            return exint_fail(error, EXINT_INVALID, "the model has no %s named '%.200s'", past ? "output" : "input",
                              past ? pairs[i].present : pairs[i].past);
        EXINT_TRY(add_pair(decoder, graph, past, present, error));
    }
    for (size_t i = 0; !count && i < graph->input_count; i++) {
        const exint_port *present = usual_present(model, graph->inputs[i].info.name);
        bool is_echoed = present && present->operand.value == graph->inputs[i].operand.value; /* the caller's to give */
        if (present && !is_echoed) EXINT_TRY(add_pair(decoder, graph, &graph->inputs[i], present, error));
    }
    if (decoder->pair_count) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID,
                      "the model has no input named with 'past' and output named alike with 'present'; export it with "
                      "a past, or name the pairs");
}

static bool can_be_filled(const exint_value_info *info, exint_role role) {
    if (role == EXINT_ROLE_BRANCH) return info->type == EXINT_BOOL;
    bool is_number = info->type == EXINT_INT64 || info->type == EXINT_INT32 || info->type == EXINT_FLOAT32;
    if (role == EXINT_ROLE_MASK)
        return (is_number || info->type == EXINT_BOOL) && info->rank == 2 && info->shape[1] < 0;
    return is_number && info->rank == (role == EXINT_ROLE_POSITIONS ? 2 : 1);
}

static size_t free_input(const exint_decoder *decoder, const exint_model *model, const char *name) {
    const exint_port *port = find(&model->inputs, name);
    bool is_free = port && decoder->roles[port - model->graph.inputs] == EXINT_ROLE_NONE;
    return is_free ? (size_t)(port - model->graph.inputs) : model->graph.input_count;
}

/* Where a model has both, the name without "decoder_" is the encoder's. */
static exint_status assign_roles(exint_decoder *decoder, const exint_model *model, exint_error *error) {
    static const struct {
        const char *name;
        exint_role role;
    } usual[] = {{"use_cache_branch", EXINT_ROLE_BRANCH}, {"decoder_attention_mask", EXINT_ROLE_MASK},
                 {"attention_mask", EXINT_ROLE_MASK},     {"decoder_position_ids", EXINT_ROLE_POSITIONS},
                 {"position_ids", EXINT_ROLE_POSITIONS},  {"cache_position", EXINT_ROLE_CACHE_POSITION}};
    static const char *const tokens[] = {"decoder_input_ids", "input_ids", "inputs_embeds"};
    const exint_graph *graph = &model->graph;
    size_t none = graph->input_count;
    for (size_t i = 0; i < EXINT_COUNT(usual); i++) {
        size_t index = free_input(decoder, model, usual[i].name);
        if (index != none && exint_find_role(decoder, graph, usual[i].role) == none &&
            can_be_filled(&graph->inputs[index].info, usual[i].role))
            decoder->roles[index] = usual[i].role;
    }
    decoder->has_branch = exint_find_role(decoder, graph, EXINT_ROLE_BRANCH) != none;
    decoder->tokens = none;
    for (size_t i = 0; i < EXINT_COUNT(tokens) && decoder->tokens == none; i++)
        decoder->tokens = free_input(decoder, model, tokens[i]);
    if (decoder->tokens == none) decoder->tokens = exint_find_role(decoder, graph, EXINT_ROLE_NONE);
    if (decoder->tokens != none) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "the model has no input that is left for the new positions");
}

static size_t first_result(const exint_decoder *decoder) {
    for (size_t output = 0;; output++) {
        bool is_present = false;
        for (size_t i = 0; i < decoder->pair_count; i++) is_present |= decoder->pairs[i].output == output;
        if (!is_present) return output;
    }
}

static bool has_same_pairs(const exint_decoder *a, const exint_decoder *b) {
    bool same = a->pair_count == b->pair_count;
    for (size_t i = 0; same && i < a->pair_count; i++)
        same = a->pairs[i].input == b->pairs[i].input && a->pairs[i].output == b->pairs[i].output;
    return same;
}

/* Sets *found to an earlier decoder like the draft, or else completes the draft and gives it to the model. */
static exint_status find_or_keep(exint_model *model, exint_decoder *draft, const exint_decoder **found,
                                 exint_error *error) {
    size_t count = 0;
    for (*found = model->decoders; *found; *found = (*found)->next, count++)
        if (has_same_pairs(*found, draft)) return EXINT_OK;
    if (count == EXINT_MAX_PAIRINGS)
        return exint_fail(error, EXINT_LIMIT, "a model's states may pair its inputs and outputs in at most %d ways",
                          EXINT_MAX_PAIRINGS);
    EXINT_TRY(assign_roles(draft, model, error));
    draft->logits = first_result(draft);
    EXINT_TRY(exint_decoder_make_graphs(draft, &model->graph, error));
    draft->next = model->decoders;
    *found = model->decoders = draft;
    return EXINT_OK;
}

static exint_status fill(exint_decoder *draft, exint_model *model, const exint_state_pair *pairs, size_t count,
                         const exint_decoder **found, exint_error *error) {
    static exint_mutex lock = EXINT_NEW_MUTEX; /* of all models' lists */
    size_t inputs = model->graph.input_count;
    EXINT_TRY(exint_arena_take(&draft->arena, inputs, sizeof *draft->pairs, (void *)&draft->pairs, error));
    EXINT_TRY(exint_arena_take(&draft->arena, inputs, sizeof *draft->roles, (void *)&draft->roles, error));
    EXINT_TRY(add_pairs(draft, model, pairs, count, error));
    exint_lock(&lock);
    exint_status status = find_or_keep(model, draft, found, error);
    exint_unlock(&lock);
    return status;
}

exint_status exint_model_decoder(exint_model *model, const exint_state_pair *pairs, size_t count,
                                 const exint_decoder **decoder, exint_error *error) {
    exint_heap *heap = model->graph.arena.heap;
    exint_decoder *draft;
    *decoder = NULL;
    EXINT_TRY(exint_allocate_zeroed(heap, 1, sizeof *draft, (void *)&draft, error));
    draft->arena.heap = heap;
    exint_status status = fill(draft, model, pairs, count, decoder, error);
    if (*decoder != draft) exint_decoders_destroy(draft);
    return status;
}

void exint_decoders_destroy(exint_decoder *first) {
    while (first) {
        exint_decoder *next = first->next;
        for (int i = 0; i < 4; i++) exint_graph_free(&first->graphs[i / 2][i % 2]);
        exint_arena_free(&first->arena);
        exint_free(first->arena.heap, first);
        first = next;
    }
}
