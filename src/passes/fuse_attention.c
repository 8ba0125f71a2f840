/* MatMul(Softmax(scores), v) -> ScaledAttention, in float32. The scores are MatMul(q, k), and then any of these in this
 * order: a product or a quotient by a number, a soft cap, a Where that fills some with a number, and masks that are
 * added. Softmax's NaNs may be zeroed, q may be scaled, and attention_keys.h has what may be done to k and v.
 * The fused step takes the same steps, so no bit changes, but a score that a mask hides may be NaN without harm. */
#include "ops/attention.h"
#include "passes/attention_keys.h"
#include "passes/match.h"
#include "passes/sizes.h"

#include <float.h>

typedef struct {
    const exint_node *scores;
    const exint_operand *mask, *condition;
    float factor, divisor, softcap, fill;
    bool fills_where_true;
} pattern;

static bool is_plain_product(const exint_node *node) {
    return node && node->input_count == 2 && !node->inputs[0].quant && !node->inputs[1].quant &&
           !node->inputs[1].value->constant && node->inputs[0].value->type == EXINT_FLOAT32;
}

/* A FusedMatMul has the factor as its own, and may transpose the keys. */
static bool match_fused_product(const exint_operand *use, pattern *p) {
    const exint_node *node = p->scores = exint_sole_writer_of(use, EXINT_OP_FUSED_MATMUL);
    if (!is_plain_product(node) || p->factor != 1) return false;
    p->factor = exint_float_attribute(node, "alpha", 1);
    return !exint_int_attribute(node, "transA", 0) && !exint_int_attribute(node, "transBatchA", 0) &&
           !exint_int_attribute(node, "transBatchB", 0);
}

static const exint_operand *unscaled(const exint_operand *use, float *factor) {
    return use->value->use_count == 1 ? exint_unscaled(use, factor) : use;
}

static const exint_operand *undivided(const exint_operand *use, float *divisor) {
    const exint_node *quotient = exint_sole_writer_of(use, EXINT_OP_DIV);
    return quotient && exint_is_number(&quotient->inputs[1], divisor) ? quotient->inputs : use;
}

/* x, if the input is Tanh(x / cap) * cap; else the input. */
static const exint_operand *uncapped(const exint_operand *use, float *softcap) {
    float factor = 0, divisor = 0;
    const exint_node *tanh = exint_sole_writer_of(unscaled(use, &factor), EXINT_OP_TANH);
    const exint_operand *x = tanh ? undivided(tanh->inputs, &divisor) : NULL;
    if (!x || factor != divisor || !(factor > 0)) return use;
    *softcap = factor;
    return x;
}

static bool match_scores(const exint_operand *use, pattern *p) {
    *p = (pattern){.factor = 1, .divisor = 1};
    const exint_node *where = exint_sole_writer_of(use, EXINT_OP_WHERE);
    if (where) {
        p->condition = where->inputs;
        p->fills_where_true = exint_is_number(&where->inputs[1], &p->fill);
        if (!p->fills_where_true && !exint_is_number(&where->inputs[2], &p->fill)) return false;
        use = &where->inputs[p->fills_where_true ? 2 : 1];
    }
    use = unscaled(undivided(uncapped(use, &p->softcap), &p->divisor), &p->factor);
    p->scores = exint_sole_writer_of(use, EXINT_OP_MATMUL);
    return is_plain_product(p->scores) || match_fused_product(use, p);
}

static bool match_biased_scores(const exint_operand *use, pattern *p) {
    const exint_node *sum = exint_sole_writer_of(use, EXINT_OP_ADD);
    for (size_t side = 0; sum && side < 2; side++)
        if (match_scores(&sum->inputs[side], p)) {
            p->mask = &sum->inputs[1 - side];
            return true;
        }
    return match_scores(use, p);
}

/* A mask that chooses between 0 and the lowest float, or -infinity, swallows the scores that it hides, with or without
 * a bias. So its condition can fill them, and the mask itself is never made. */
static bool match_hiding(const exint_operand *mask, pattern *p) {
    const exint_node *where = exint_writer(mask, EXINT_OP_WHERE);
    float chosen, other;
    if (!where || p->condition || !exint_is_number(&where->inputs[1], &chosen) ||
        !exint_is_number(&where->inputs[2], &other) || (chosen != 0 && other != 0) || !(chosen + other <= -FLT_MAX))
        return false;
    p->condition = where->inputs;
    p->fills_where_true = chosen != 0;
    p->fill = chosen + other;
    return true;
}

static bool match_masked_scores(const exint_operand *use, pattern *p) {
    const exint_node *sum = exint_sole_writer_of(use, EXINT_OP_ADD);
    for (size_t side = 0; sum && side < 2; side++)
        if (match_biased_scores(&sum->inputs[side], p) && match_hiding(&sum->inputs[1 - side], p)) return true;
    return match_biased_scores(use, p);
}

/* The Softmax in Where(IsNaN(Softmax), 0, Softmax); else NULL. */
static const exint_node *guarded_softmax(const exint_operand *use) {
    const exint_node *where = exint_sole_writer_of(use, EXINT_OP_WHERE);
    const exint_node *test = where ? exint_sole_writer_of(where->inputs, EXINT_OP_IS_NAN) : NULL;
    float zero;
    if (!test || test->inputs->value != where->inputs[2].value || test->inputs->value->use_count != 2 ||
        !exint_is_number(&where->inputs[1], &zero) || zero != 0)
        return NULL;
    return exint_writer(test->inputs, EXINT_OP_SOFTMAX);
}

/* Layers cut their mask down to the number of their keys. The node does that itself, along the axis that the attribute
 * gives, so that nothing before it depends on that number. */
static exint_status absorb_cut(exint_pass *pass, exint_node *node, const exint_operand *keys, const char *attribute,
                               const exint_operand **mask) {
    const exint_node *slice = exint_writer(*mask, EXINT_OP_SLICE);
    exint_sizes lists[4] = {[3] = {1, {{.times = 1}}}}; /* starts, ends, axes and steps */
    for (size_t i = 0; slice && i < 4; i++)
        if ((i < 3 || exint_input(slice, 4)) &&
            (!exint_list_sizes(pass->graph, exint_input(slice, i + 1), &lists[i]) || lists[i].count != 1))
            return EXINT_OK;
    if (!slice || !exint_size_is(*lists[0].items, 0) || lists[2].items->of || !exint_size_is(*lists[3].items, 1))
        return EXINT_OK;
    float factor;
    int axis = exint_int_attribute(keys->node, "transB", 0) ? -2 : -1;
    if (!exint_sizes_equal(*lists[1].items, exint_axis_size(pass->graph, exint_unscaled(keys, &factor)->value, axis)))
        return EXINT_OK;
    *mask = slice->inputs;
    return exint_int_attribute_set(&pass->graph->arena, node, attribute, lists[2].items->times, pass->error);
}

static exint_status set_attributes(exint_pass *pass, exint_node *node, const pattern *p, const exint_key_sources *keys,
                                   float query_factor) {
    exint_arena *arena = &pass->graph->arena;
    EXINT_TRY(exint_float_attribute_set(pass, node, "factor", p->factor));
    if (p->divisor != 1) EXINT_TRY(exint_float_attribute_set(pass, node, "divisor", p->divisor));
    if (p->softcap != 0) EXINT_TRY(exint_float_attribute_set(pass, node, "softcap", p->softcap));
    if (p->condition) EXINT_TRY(exint_float_attribute_set(pass, node, "fill", p->fill));
    if (query_factor != 1) EXINT_TRY(exint_float_attribute_set(pass, node, "query_factor", query_factor));
    if (keys->key_factor != 1) EXINT_TRY(exint_float_attribute_set(pass, node, "key_factor", keys->key_factor));
    if (p->fills_where_true) EXINT_TRY(exint_int_attribute_set(arena, node, "fills_where", 1, pass->error));
    return exint_int_attribute_set(arena, node, "transposes_keys", keys->keys_are_rows, pass->error);
}

exint_status exint_fuse_attention(exint_pass *pass, exint_node *node) {
    if (node->op != EXINT_OP_MATMUL || !is_plain_product(node) || exint_attribute_find(node, "transB")) return EXINT_OK;
    const exint_node *guarded = guarded_softmax(node->inputs);
    const exint_node *softmax = guarded ? guarded : exint_sole_writer_of(node->inputs, EXINT_OP_SOFTMAX);
    pattern p;
    if (!softmax || !match_masked_scores(softmax->inputs, &p)) return EXINT_OK;
    float query_factor = 1;
    const exint_operand *queries = exint_unscaled(p.scores->inputs, &query_factor), *keys = &p.scores->inputs[1];
    exint_key_sources sources =
        exint_find_key_sources(pass->graph, node, keys, &node->inputs[1], exint_int_attribute(p.scores, "transB", 0));

    node->attributes = softmax->attributes;
    EXINT_TRY(set_attributes(pass, node, &p, &sources, query_factor));
    if (guarded) EXINT_TRY(exint_int_attribute_set(&pass->graph->arena, node, "zeroes_nan", 1, pass->error));
    EXINT_TRY(absorb_cut(pass, node, keys, "cuts_mask", &p.mask));
    EXINT_TRY(absorb_cut(pass, node, keys, "cuts_condition", &p.condition));
    const exint_operand *inputs[] = {[EXINT_QUERIES] = queries,
                                     [EXINT_KEYS] = sources.fresh[0],
                                     [EXINT_VALUES] = sources.fresh[1],
                                     [EXINT_MASK] = p.mask,
                                     [EXINT_CONDITION] = p.condition,
                                     [EXINT_PAST_KEYS] = sources.past[0],
                                     [EXINT_PAST_VALUES] = sources.past[1]};
    EXINT_TRY(exint_node_become(pass, node, EXINT_OP_SCALED_ATTENTION, inputs, EXINT_PAST_VALUES + 1));
    return exint_take_over_sources(pass, node, &sources);
}
