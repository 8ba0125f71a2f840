/* ScaledAttention, which passes and importers make of every spelling of attention. Its operands are those of
 * ops/attention.h, and its attributes those of exint_attention_options, with these differences:
 *   num_heads, kv_num_heads   split operands of 3 axes; without keys and values, the queries' rows hold all three
 *   transposes_keys           unless it is set, keys of another rank are [..., depth, keys]
 *   cuts_mask, cuts_condition the axis along which that operand is first cut down to the number of keys
 *   widens_keys, _values      the two widenings
 *   cache                     which of the build options' caches it has; only a state's graph sets this
 *   scales_by_depth           the factor is 1 / sqrt(depth) */
#include "nodes/kinds.h"
#include "steps/attention.h"
#include "steps/convert.h"

#include <inttypes.h>
#include <string.h>

static const int64_t *list_attribute(const exint_node *node, const char *name) {
    const exint_attribute *list = exint_attribute_find(node, name);
    return list ? list->ints : NULL;
}

static exint_attention_options read_options(const exint_node *node) {
    return (exint_attention_options){
        .rules = {.query_factor = exint_float_attribute(node, "query_factor", 1),
                  .key_factor = exint_float_attribute(node, "key_factor", 1),
                  .scoring = {.factor = exint_float_attribute(node, "factor", 1),
                              .divisor = exint_float_attribute(node, "divisor", 1),
                              .softcap = exint_float_attribute(node, "softcap", 0),
                              .fills_where = exint_int_attribute(node, "fills_where", 0),
                              .fill = exint_float_attribute(node, "fill", 0),
                              .zeroes_nan = exint_int_attribute(node, "zeroes_nan", 0)},
                  .causality = (exint_causality)exint_int_attribute(node, "causal", 0),
                  .window = exint_clamp_size(exint_int_attribute(node, "window", 0), INT32_MAX),
                  .has_zero_sink = exint_int_attribute(node, "smooth", 0),
                  .interleaves = exint_int_attribute(node, "interleaved", 0),
                  .lengths_less_one = exint_int_attribute(node, "lengths_less_one", 0)},
        .is_grouped = exint_int_attribute(node, "grouped", 0),
        .pads_mask = exint_int_attribute(node, "pads_mask", 0),
        .widenings = {list_attribute(node, "widens_keys"), list_attribute(node, "widens_values")},
        .wants_present = node->output_count > 1};
}

static exint_status split_packed(exint_call *call, exint_view *views, int64_t heads, int64_t key_heads) {
    const exint_view all = views[EXINT_QUERIES];
    int64_t columns = all.shape.dims[2];
    if (all.shape.rank != 3 || heads > columns || columns % (heads + 2 * key_heads) != 0)
        return exint_fail(call->error, EXINT_INVALID,
                          "its input of shape %s does not part into %" PRId64 " heads of queries and %" PRId64
                          " of keys and of values",
                          exint_shape_text(&all.shape).text, heads, key_heads);
    int64_t size = columns / (heads + 2 * key_heads), first = 0;
    for (int i = EXINT_QUERIES; i <= EXINT_VALUES; i++) {
        int64_t own = i == EXINT_QUERIES ? heads : key_heads;
        EXINT_TRY(exint_split_heads(call, &all, first, own * size, own, &views[i]));
        first += own * size;
    }
    return EXINT_OK;
}

static exint_status split_operands(exint_call *call, exint_view *views, int64_t heads) {
    static const char *const names[] = {"queries", "keys", "values"};
    int64_t key_heads = exint_int_attribute(call->node, "kv_num_heads", heads);
    if (heads < 1 || key_heads < 1 || heads % key_heads != 0)
        return exint_fail(call->error, EXINT_INVALID,
                          "num_heads is %" PRId64 " and kv_num_heads %" PRId64 "; the second must divide the first",
                          heads, key_heads);
    if (!views[EXINT_KEYS].buffer && !views[EXINT_VALUES].buffer) return split_packed(call, views, heads, key_heads);
    for (int i = EXINT_QUERIES; i <= EXINT_VALUES; i++) {
        const exint_view whole = views[i];
        int64_t own = i == EXINT_QUERIES ? heads : key_heads;
        if (whole.shape.rank == 4) continue;
        if (whole.shape.rank != 3 || whole.shape.dims[2] < own || whole.shape.dims[2] % own != 0)
            return exint_fail(call->error, EXINT_INVALID, "the %s have shape %s, which does not fit %" PRId64 " heads",
                              names[i], exint_shape_text(&whole.shape).text, own);
        EXINT_TRY(exint_split_heads(call, &whole, 0, whole.shape.dims[2], own, &views[i]));
    }
    return EXINT_OK;
}

static exint_status read_total_length(exint_call *call, exint_view *given, int64_t *total) {
    const int64_t *number;
    EXINT_TRY(exint_make_scalar(call, given, "total_sequence_length"));
    EXINT_TRY(exint_read_array(call, given, EXINT_INT64, (void *)&number));
    *total = *number;
    if (*total > 0) return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "total_sequence_length is %" PRId64 "; expected 1 or more", *total);
}

/* Where a layer shares another's cache, it has queries but no new keys. A first prompt has only its first position. */
static void follow_group_query_attention(const exint_view *views, exint_attention_options *o) {
    int64_t tokens = views[EXINT_QUERIES].shape.dims[2];
    if (o->rules.causality && views[EXINT_KEYS].shape.dims[2] != tokens) o->rules.causality = EXINT_AT_END;
    o->rules.counts_positions = o->least_present_rows == tokens;
}

static exint_status cut_to_keys(exint_call *call, const exint_view *views, const char *attribute, exint_view *mask) {
    const exint_attribute *given = mask->buffer ? exint_attribute_find(call->node, attribute) : NULL;
    if (!given) return EXINT_OK;
    int axis;
    EXINT_TRY(exint_axis_resolve(*given->ints, mask->shape.rank, &axis, call->error));
    const exint_shape *fresh = &views[EXINT_KEYS].shape, *past = &views[EXINT_PAST_KEYS].shape;
    int64_t keys = (fresh->rank > 1 ? fresh->dims[fresh->rank - 2] : fresh->dims[0]) +
                   (past->rank > 1 ? past->dims[past->rank - 2] : 0);
    if (keys < mask->shape.dims[axis]) *mask = exint_view_slice(mask, axis, 0, keys, 1);
    return EXINT_OK;
}

static exint_status prepare_scaled_attention(exint_call *call) {
    const exint_node *node = call->node;
    exint_attention_options o = read_options(node);
    o.caches = exint_attribute_find(node, "cache") ? call->builder->options.caches : NULL;
    o.cache = (size_t)exint_int_attribute(node, "cache", 0);
    exint_view views[EXINT_ATTENTION_OPERANDS] = {0}, *queries = views, *keys = &views[EXINT_KEYS];
    assert(call->in_count <= EXINT_ATTENDED);
    memcpy(views, call->in, call->in_count * sizeof *views);
    if (queries->form.type != EXINT_FLOAT32) return exint_fail_type(call, queries->form.type);
    if (views[EXINT_TOTAL_LENGTH].buffer)
        EXINT_TRY(read_total_length(call, &views[EXINT_TOTAL_LENGTH], &o.least_present_rows));

    const exint_attribute *heads = exint_attribute_find(node, "num_heads");
    bool joins = heads && queries->shape.rank == 3;
    if (keys->shape.rank > 1 && !(heads && keys->shape.rank == 3) && !exint_int_attribute(node, "transposes_keys", 0))
        *keys = exint_view_permute(keys, exint_order_with_last(keys->shape.rank, keys->shape.rank - 2));
    if (heads) EXINT_TRY(split_operands(call, views, *heads->ints));
    if (!keys->buffer || !views[EXINT_VALUES].buffer)
        return exint_fail(call->error, EXINT_INVALID, "it lacks keys or values");
    EXINT_TRY(cut_to_keys(call, views, "cuts_mask", &views[EXINT_MASK]));
    EXINT_TRY(cut_to_keys(call, views, "cuts_condition", &views[EXINT_CONDITION]));
    o.is_grouped |= heads != NULL;
    if (queries->shape.rank && exint_int_attribute(node, "scales_by_depth", 0))
        o.rules.scoring.factor = 1 / sqrtf((float)queries->shape.dims[queries->shape.rank - 1]);
    if (o.rules.lengths_less_one) follow_group_query_attention(views, &o);

    EXINT_TRY(exint_add_attention(call, views, &o));
    memcpy(call->out, &views[EXINT_ATTENDED], call->out_count * sizeof *views);
    if (!joins) return EXINT_OK;
    if (call->out->shape.rank != 4 || call->out->shape.dims[1] != *heads->ints)
        return exint_fail(call->error, EXINT_INVALID, "its mask has more axes or more heads than its scores");
    return exint_join_heads(call, call->out);
}

const exint_node_kind exint_scaled_attention_kind = {.prepare = prepare_scaled_attention};
