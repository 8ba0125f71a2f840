/* Putting the factors of equalize.h into the copy of the graph. */
#include "quantizer/equalize.h"
#include "quantizer/factor_notes.h"
#include "quantizer/rewriter.h"

/* The member whose factors a value has, or that its Mul gives it. A family that has lost all its codes to the search
 * for a quality is left exactly as it was. */
static const exint_member *equalized_member(const exint_rewriter *r, const exint_value *value) {
    const exint_member *member = r->c->sites[value->id].member;
    return member && member->factors && r->values[member->first->site->value->id].is_equalized ? member : NULL;
}

static exint_factors factors_of(const exint_member *member) {
    const exint_channel_stats *stats = member->site->channel_stats;
    return (exint_factors){member->factors, stats->count, stats->rank - 1 - stats->axis};
}

/* The value that a Mul will write, or else the site's own. */
static exint_status name_equalized(exint_rewriter *r, exint_probe *quantized, const exint_site *site, bool is_noted) {
    exint_value *value = &quantized->values[site->value->id];
    if (site->member->divider == EXINT_DIVIDED_BY_MUL) {
        if (site != site->member->site) return EXINT_OK;
        EXINT_TRY(exint_value_create(r->pass.graph, "", EXINT_FLOAT32, &value, r->pass.error));
        r->values[site->value->id].equalized = value;
    }
    exint_factors factors = factors_of(site->member);
    EXINT_TRY(exint_name_after(&r->pass, site->value, EXINT_EQUALIZED_SUFFIX, &value->name));
    if (!is_noted) return EXINT_OK;
    return exint_note_factors(&r->pass.graph->arena, value, &factors, &quantized->notes, r->pass.error);
}

exint_status exint_begin_rescaling(exint_rewriter *r, exint_probe *quantized) {
    const exint_site *sites = r->c->sites, *end = sites + r->c->graph.value_count;
    exint_whereabouts *places;
    EXINT_TRY(exint_find_whereabouts(&r->c->graph, &r->pass.graph->arena, &places, r->pass.error));
    for (const exint_site *site = sites; site < end; site++)
        if (site->member && site->demand) r->values[site->member->first->site->value->id].is_equalized = true;
    for (const exint_site *site = sites; site < end; site++)
        if (site->member && equalized_member(r, site->value))
            EXINT_TRY(name_equalized(r, quantized, site, places[site->value->id] == EXINT_IN_MAIN_GRAPH));
    return EXINT_OK;
}

static exint_status add_mul(exint_rewriter *r, const exint_member *member, exint_operand *input, exint_value *result) {
    exint_factors factors = factors_of(member);
    exint_value *inverses;
    exint_node *mul;
    EXINT_TRY(exint_factor_constant(r->pass.graph, &factors, true, &inverses, r->pass.error));
    EXINT_TRY(exint_name_after(&r->pass, input->value, "_equalizer", &inverses->name));
    EXINT_TRY(exint_node_create(r->pass.graph, EXINT_OP_MUL, inverses->name, 2, 1, input->node, &mul, r->pass.error));
    exint_operand_set(&mul->inputs[0], input->value, NULL);
    exint_operand_set(&mul->inputs[1], inverses, NULL);
    exint_output_set(mul, 0, result, NULL);
    return EXINT_OK;
}

bool exint_is_left_unequalized(const exint_rewriter *r, const exint_operand *input) {
    const exint_member *member = equalized_member(r, input->value);
    return member && member->divider == EXINT_DIVIDED_BY_MUL &&
           !(member->site->value->id == input->value->id &&
             (exint_absorbs_factors(r->c, input) || exint_passes_factors(r->c, input)));
}

exint_status exint_equalize_input(exint_rewriter *r, exint_operand *input) {
    const exint_member *member = equalized_member(r, input->value);
    if (!member || member->divider != EXINT_DIVIDED_BY_MUL || exint_is_left_unequalized(r, input)) return EXINT_OK;
    exint_value *equalized = r->values[input->value->id].equalized;
    if (!equalized->source) EXINT_TRY(add_mul(r, member, input, equalized));
    exint_operand_set(input, equalized, NULL);
    return EXINT_OK;
}

static exint_status divide_bias(exint_rewriter *r, exint_operand *bias, const float *factors) {
    const exint_constant *old = bias->value->constant;
    exint_value *value;
    float *data;
    EXINT_TRY(exint_constant_allocate(r->pass.graph, EXINT_FLOAT32, &old->shape, &value, &data, r->pass.error));
    for (size_t i = 0; i < exint_shape_count(&old->shape); i++) data[i] = ((const float *)old->data)[i] / factors[i];
    value->name = bias->value->name;
    exint_operand_set(bias, value, NULL);
    return EXINT_OK;
}

const float *exint_input_factors(const exint_rewriter *r, const exint_node *product) {
    const exint_member *member = equalized_member(r, product->inputs->value);
    return member ? member->factors : NULL;
}

exint_status exint_rescale_product(exint_rewriter *r, exint_node *node, exint_arena *arena) {
    const float *in = exint_input_factors(r, node);
    const exint_member *result = equalized_member(r, node->outputs->value);
    const float *out = result && result->divider == EXINT_DIVIDED_BY_WEIGHTS ? result->factors : NULL;
    if (!in && !out) return EXINT_OK;
    exint_weight_layout w = exint_layout_of_weights(node);
    exint_value *weights = node->inputs[1].value;
    exint_constant *rescaled;
    float *data;
    EXINT_TRY(exint_arena_take(arena, 1, sizeof *rescaled, (void *)&rescaled, r->pass.error));
    EXINT_TRY(exint_arena_take(arena, exint_shape_count(&weights->constant->shape), sizeof *data, (void *)&data,
                               r->pass.error));
    *rescaled = (exint_constant){.type = EXINT_FLOAT32, .shape = weights->constant->shape, .data = data};
    for (size_t o = 0; o < w.groups * w.outputs; o++)
        for (size_t i = 0; i < w.inputs; i++) {
            float factor = (in ? in[o / w.outputs * w.inputs + i] : 1) / (out ? out[o] : 1);
            size_t start = o * w.output_stride + i * w.input_stride;
            for (size_t k = start; k < start + w.taps; k++) data[k] = w.data[k] * factor;
        }
    weights->constant = rescaled; /* nothing else reads them */
    return out && exint_input(node, 2) ? divide_bias(r, &node->inputs[2], out) : EXINT_OK;
}
