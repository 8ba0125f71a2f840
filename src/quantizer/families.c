/* Which tensors can be equalized, and which of their channels must share a factor. */
#include "passes/channels.h"
#include "passes/match.h"
#include "quantizer/equalize.h"

typedef struct {
    exint_calibrator *c;
    size_t *parents; /* a forest of all members' channels, with a tree for each strand */
} finder;

static exint_member *member_of(const exint_calibrator *c, const exint_value *value) {
    exint_member *member = value ? c->sites[value->id].member : NULL;
    return member && member->site->value == value ? member : NULL;
}

static const exint_channel_stats *stats_of(const exint_member *member) { return member->site->channel_stats; }

exint_weight_layout exint_layout_of_weights(const exint_node *product) {
    const exint_constant *weights = exint_constant_input(product, 1);
    int axis = exint_weight_axis(product);
    exint_weight_layout w = {.data = weights->data,
                             .groups = (size_t)exint_int_attribute(product, "group", 1),
                             .inputs = (size_t)weights->shape.dims[!axis],
                             .taps = exint_shape_span(&weights->shape, 2, weights->shape.rank)};
    size_t outputs = (size_t)weights->shape.dims[axis];
    w.outputs = outputs / w.groups;
    w.output_stride = axis ? 1 : w.inputs * w.taps;
    w.input_stride = axis ? outputs : w.taps;
    return w;
}

/* Weights that several layers share would have to be stored once for each. */
static bool can_rescale(const exint_calibrator *c, const exint_node *product, const exint_channel_stats *stats) {
    return exint_site_of(c, product)->role == EXINT_ROLE_PRODUCT && exint_is_plain_product(product) &&
           product->inputs[1].value->use_count == 1 &&
           stats->axis == (product->op == EXINT_OP_CONV ? 1 : stats->rank - 1);
}

bool exint_absorbs_factors(const exint_calibrator *c, const exint_operand *use) {
    return use->node && use == use->node->inputs && can_rescale(c, use->node, c->sites[use->value->id].channel_stats);
}

bool exint_passes_factors(const exint_calibrator *c, const exint_operand *use) {
    for (size_t i = 0; use->node && i < use->node->output_count; i++) {
        const exint_value *result = use->node->outputs[i].value;
        const exint_member *member = c->sites[result->id].member;
        if (!member || member->origin->id != result->id || member->divider != EXINT_DIVIDED_BY_INPUTS ||
            member->first != c->sites[use->value->id].member->first)
            return false;
    }
    return use->node;
}

/* Whether f(x * s) = f(x) * s for any positive s by channel. For a Clip from 0, that holds below its ceiling. */
static bool is_homogeneous(const exint_node *node, exint_member *member) {
    float low, high;
    switch (node->op) {
    case EXINT_OP_RELU:
    case EXINT_OP_LEAKY_RELU: return true;
    case EXINT_OP_PRELU: return exint_constant_input(node, 1);
    case EXINT_OP_MAX_POOL: return node->output_count == 1 && stats_of(member)->axis == 1;
    case EXINT_OP_CLIP:
        if (!exint_input(node, 2) || !exint_input(node, 1) || !exint_is_number(&node->inputs[1], &low) ||
            !exint_is_number(&node->inputs[2], &high) || low != 0 || !(high > 0) || member->ceiling != 0)
            return false;
        member->ceiling = high;
        return true;
    default: return false;
    }
}

static void find_origin(const exint_calibrator *c, exint_member *member) {
    member->origin = member->site->value;
    while (member->origin->source) {
        const exint_node *node = member->origin->source->node;
        const exint_value *input = node->input_count ? node->inputs->value : NULL;
        if (!input || !exint_sole_producer(input) || !c->sites[input->id].value ||
            exint_has_codes(&c->sites[input->id]) || !is_homogeneous(node, member))
            return;
        member->origin = input;
    }
}

static size_t root_of(const finder *f, size_t channel) {
    while (f->parents[channel] != channel) channel = f->parents[channel] = f->parents[f->parents[channel]];
    return channel;
}

/* Joins all channels of `part` to those of `whole` from `start` on, if it has so many. */
static bool join(const finder *f, exint_member *part, exint_member *whole, size_t start) {
    if (start > exint_channels_of(whole) || exint_channels_of(part) > exint_channels_of(whole) - start) return false;
    for (size_t i = 0; i < exint_channels_of(part); i++) {
        size_t root = root_of(f, whole->strands[start + i]);
        f->parents[root_of(f, part->strands[i])] = root;
    }
    if (part->first == whole->first) return true;
    exint_member *newcomers = part->first, *last = newcomers;
    while (last->next) last = last->next;
    for (exint_member *member = newcomers; member != last; member = member->next) member->first = whole->first;
    last->first = whole->first;
    last->next = whole->first->next;
    whole->first->next = newcomers;
    return true;
}

/* The member that a node reads, if its channels lie as those of the node's result do. */
static exint_member *input_like(const finder *f, const exint_node *node, size_t index, const exint_member *result) {
    exint_member *input = member_of(f->c, node->inputs[index].value);
    return input && stats_of(input)->axis == 1 && stats_of(input)->rank == stats_of(result)->rank ? input : NULL;
}

static bool join_whole(const finder *f, exint_member *result, exint_member *input) {
    return input && exint_channels_of(input) == exint_channels_of(result) && join(f, result, input, 0);
}

static bool is_channel_axis(int64_t axis, const exint_member *member) {
    return axis == 1 || axis == 1 - stats_of(member)->rank;
}

static bool goes_along_channels(const exint_node *node, const exint_member *result) {
    return is_channel_axis(exint_int_attribute(node, "axis", 0), result);
}

static bool join_inputs(const finder *f, const exint_node *node, exint_member *result) {
    bool are_stacked = node->op == EXINT_OP_CONCAT && goes_along_channels(node, result);
    for (size_t i = 0, start = 0; i < node->input_count; i++) {
        exint_member *input = input_like(f, node, i, result);
        if (!input || !(are_stacked ? join(f, input, result, start) : join_whole(f, result, input))) return false;
        start += exint_channels_of(input);
    }
    return true;
}

static bool join_piece(const finder *f, const exint_node *split, exint_member *result) {
    exint_member *whole = input_like(f, split, 0, result);
    if (!whole || !goes_along_channels(split, result)) return join_whole(f, result, whole);
    size_t start = 0;
    for (const exint_operand *earlier = split->outputs; earlier->value != result->origin; earlier++) {
        const exint_member *piece = f->c->sites[earlier->value->id].member;
        if (!piece) return false;
        start += exint_channels_of(piece);
    }
    return join(f, result, whole, start);
}

/* False unless the input is absent, or a constant list of one number. */
static bool read_sole(const exint_node *node, size_t index, int64_t *number) {
    const exint_constant *list = exint_constant_input(node, index);
    if (!list || exint_shape_count(&list->shape) != 1) return !exint_input(node, index);
    *number = exint_integer_at(list->type, list->data, 0);
    return true;
}

static bool join_slice(const finder *f, const exint_node *slice, exint_member *result) {
    exint_member *whole = input_like(f, slice, 0, result);
    int64_t start = 0, axis = 0, step = 1;
    if (!whole || !read_sole(slice, 1, &start) || !read_sole(slice, 3, &axis) || !read_sole(slice, 4, &step))
        return false;
    if (!is_channel_axis(axis, result)) return join_whole(f, result, whole);
    return start >= 0 && step == 1 && join(f, result, whole, (size_t)start);
}

/* A product of two tensors has the factors of the larger. The other is most often a gate, whose channels are alike. */
static bool join_gated(const finder *f, const exint_node *product, exint_member *result) {
    exint_member *a = input_like(f, product, 0, result), *b = input_like(f, product, 1, result);
    if (!a || !b) return false;
    bool is_first_gate = stats_of(a)->rows * exint_channels_of(a) < stats_of(b)->rows * exint_channels_of(b);
    (is_first_gate ? a : b)->is_fixed = true;
    return join_whole(f, result, is_first_gate ? b : a);
}

/* [n, c, 1, 1] becomes [n, c]. */
static bool join_flattened(const finder *f, const exint_node *node, exint_member *result) {
    exint_member *input = member_of(f->c, node->inputs->value);
    const exint_node *pooling = input ? exint_node_at(input->site) : NULL;
    return pooling && pooling->op == EXINT_OP_GLOBAL_AVERAGE_POOL && stats_of(input)->axis == 1 &&
           stats_of(result)->rank == 2 && join_whole(f, result, input);
}

static bool join_sources(const finder *f, const exint_node *node, exint_member *result) {
    if (stats_of(result)->axis != 1) return false;
    switch (node->op) {
    case EXINT_OP_ADD:
    case EXINT_OP_SUB:
    case EXINT_OP_CONCAT: return join_inputs(f, node, result);
    case EXINT_OP_MUL: return join_gated(f, node, result);
    case EXINT_OP_SPLIT: return join_piece(f, node, result);
    case EXINT_OP_SLICE: return join_slice(f, node, result);
    case EXINT_OP_FLATTEN:
    case EXINT_OP_RESHAPE:
    case EXINT_OP_SQUEEZE: return join_flattened(f, node, result);
    case EXINT_OP_MAX_POOL:
    case EXINT_OP_GLOBAL_MAX_POOL:
    case EXINT_OP_AVERAGE_POOL:
    case EXINT_OP_GLOBAL_AVERAGE_POOL:
    case EXINT_OP_RESIZE_NEAREST: return join_whole(f, result, input_like(f, node, 0, result));
    default: return false;
    }
}

static bool reads_floats(const exint_calibrator *c, const exint_operand *use) {
    return !exint_only_measures(use) && !exint_demand_of(c, use);
}

static void choose_divider(const finder *f, exint_member *member) {
    const exint_site *origin = &f->c->sites[member->origin->id];
    const exint_node *node = exint_node_at(origin);
    bool has_float_reader = false;
    for (const exint_operand *use = member->site->value->uses; use; use = use->next_use)
        has_float_reader |= reads_floats(f->c, use);
    bool works_on_codes = origin->role == EXINT_ROLE_JOIN || origin->role == EXINT_ROLE_MIX ||
                          (origin->role == EXINT_ROLE_PASS && node->op != EXINT_OP_CLIP);
    if (works_on_codes) {
        member->divider = EXINT_DIVIDED_BY_INPUTS;
        if (has_float_reader || !join_sources(f, node, member)) member->is_fixed = true;
    } else if (node && !has_float_reader && can_rescale(f->c, node, stats_of(member))) {
        member->divider = EXINT_DIVIDED_BY_WEIGHTS;
    } else {
        member->ceiling = 0;
    }
}

static bool suits_its_readers(const exint_calibrator *c, const exint_member *member) {
    for (const exint_operand *use = member->site->value->uses; use; use = use->next_use)
        if (exint_demand_of(c, use) && !exint_absorbs_factors(c, use) && !exint_passes_factors(c, use)) return false;
    return true;
}

/* Each family's strands are numbered from 0. `numbers` starts as zeros, and holds them plus 1. */
static void number_strands(const finder *f, exint_member *member, size_t *numbers) {
    for (size_t i = 0; i < exint_channels_of(member); i++) {
        size_t *number = &numbers[root_of(f, member->strands[i])];
        if (!*number) *number = ++member->first->strand_count;
        member->strands[i] = *number - 1;
    }
}

static exint_status add_member(exint_calibrator *c, exint_site *site, size_t *channels, exint_error *error) {
    exint_member *member;
    EXINT_TRY(exint_arena_take(&c->results, 1, sizeof *member, (void *)&member, error));
    *member = (exint_member){.site = site, .first = member};
    EXINT_TRY(
        exint_arena_take(&c->results, exint_channels_of(member), sizeof(size_t), (void *)&member->strands, error));
    for (size_t i = 0; i < exint_channels_of(member); i++) member->strands[i] = (*channels)++;
    find_origin(c, member);
    for (const exint_value *value = site->value;; value = value->source->node->inputs->value) {
        c->sites[value->id].member = member;
        if (value == member->origin) return EXINT_OK;
    }
}

exint_status exint_find_families(exint_calibrator *c, exint_error *error) {
    finder f = {.c = c};
    size_t channels = 0, count = c->graph.value_count, *numbers;
    for (exint_site *site = c->sites; site < c->sites + count; site++)
        if (exint_has_codes(site) && exint_has_channels(site->channel_stats))
            EXINT_TRY(add_member(c, site, &channels, error));
    EXINT_TRY(exint_arena_take(&c->results, channels, sizeof *f.parents, (void *)&f.parents, error));
    EXINT_TRY(exint_arena_take(&c->results, channels, sizeof *numbers, (void *)&numbers, error));
    for (size_t i = 0; i < channels; i++) f.parents[i] = i;
    for (size_t id = 0; id < count; id++) {
        exint_member *member = member_of(c, c->sites[id].value);
        if (member) choose_divider(&f, member);
    }
    for (size_t id = 0; id < count; id++) {
        exint_member *member = member_of(c, c->sites[id].value);
        if (!member) continue;
        if (member->is_fixed || !suits_its_readers(c, member)) member->first->is_fixed = true;
        number_strands(&f, member, numbers);
    }
    return EXINT_OK;
}
