/* From the float graph to a quantized copy. Values keep their names, by which a comparison finds them again. */
#include "passes/channels.h"
#include "quantizer/rewriter.h"

/* Codes of 16 bits are symmetric. Steps so fine cost less than any clipping, so the range of least error is twice what
 * the samples needed. */
static exint_status make_quant(exint_rewriter *r, const exint_site *site, exint_precision precision,
                               const exint_quant **quant) {
    const exint_quantize_options *options = &r->c->options;
    exint_range range = site->range;
    if (precision == EXINT_16_BITS && options->ranges == EXINT_RANGES_MSE)
        range = (exint_range){2 * site->extremes.low, 2 * site->extremes.high};
    if (range.low == range.high) range.high = 1;
    exint_type type = precision == EXINT_16_BITS           ? EXINT_INT16
                      : options->activations == EXINT_INT8 ? EXINT_INT8
                                                           : EXINT_UINT8;
    double step = type == EXINT_INT16 ? fmax(-range.low, range.high) / INT16_MAX : (range.high - range.low) / UINT8_MAX;
    float scale = (float)fmax(step, 1e-18);
    int32_t zero =
        type == EXINT_INT16 ? 0 : (int32_t)fmin(rint(-range.low / scale), UINT8_MAX) + exint_type_codes(type).low;
    return exint_quant_create(&r->pass.graph->arena, site->value->name, type, scale, zero, quant, r->pass.error);
}

/* A float node reads codes too where that spares an integer node the writing of floats. */
static bool reads_codes(const exint_rewriter *r, const exint_operand *input) {
    const exint_site *site = &r->c->sites[input->value->id], *reader = exint_site_of(r->c, input->node);
    if (!exint_has_codes(site) || exint_is_left_unequalized(r, input)) return false;
    if (exint_demand_of(r->c, input)) return true;
    return site->follows_conv && !reader->is_excluded && reader->role < EXINT_ROLE_JOIN &&
           input == input->node->inputs && input->node->op != EXINT_OP_GATE;
}

static exint_status quantize_input(exint_rewriter *r, exint_operand *input) {
    const exint_site *site = &r->c->sites[input->value->id], *range = exint_range_site(r->c, site);
    bool needs_codes = reads_codes(r, input);
    EXINT_TRY(exint_equalize_input(r, input));
    if (!needs_codes) return EXINT_OK;
    bool needs_bytes = exint_site_of(r->c, input->node)->role == EXINT_ROLE_PRODUCT && input != input->node->inputs;
    exint_precision precision = needs_bytes ? EXINT_8_BITS : site->demand;
    const exint_quant **quant = &r->values[range->value->id].quants[precision];
    exint_value **codes = &r->values[site->value->id].codes[precision];
    if (!*quant) EXINT_TRY(make_quant(r, range, precision, quant));
    if (!*codes) EXINT_TRY(EXINT_ADD_NODE(r, input->node, CONVERT, "_quantized", (*quant)->type, codes, input->value));
    (*codes)->source->quant = *quant;
    exint_operand_set(input, *codes, *quant);
    return EXINT_OK;
}

static exint_status divide_sums(exint_rewriter *r, const exint_site *site, const float *factors,
                                const double **result) {
    double *sums;
    EXINT_TRY(exint_arena_take(&r->pass.graph->arena, site->channels, sizeof *sums, (void *)&sums, r->pass.error));
    for (size_t i = 0; i < site->channels; i++) sums[i] = site->sums[i] / factors[i];
    *result = sums;
    return EXINT_OK;
}

static exint_status quantize_product(exint_rewriter *r, exint_node *node, const exint_site *site) {
    const exint_quantize_options *options = &r->c->options;
    const exint_constant *weights = exint_constant_input(node, 1);
    if (!weights) return EXINT_OK;
    exint_weight_scheme how = {.type = EXINT_INT8,
                               .axis = exint_weight_axis(node),
                               .per_tensor = options->per_tensor,
                               .sets_bias = exint_is_plain_product(node)};
    if (site->summed_rows) how.sums = site->sums, how.rows = site->summed_rows;
    const float *factors = exint_input_factors(r, exint_node_at(site));
    if (how.sums && factors) EXINT_TRY(divide_sums(r, site, factors, &how.sums));
    if (node->op == EXINT_OP_CONV_TRANSPOSE) how.axis = 1, how.per_tensor |= exint_int_attribute(node, "group", 1) != 1;
    /* Runtimes take one scale for a stack of matrices. */
    if (node->op == EXINT_OP_MATMUL) how.per_tensor |= weights->shape.rank > 2;
    if (node->inputs->quant) how.input_scale = node->inputs->quant->scales[0];
    if (options->scheme == EXINT_SCHEME_DYNAMIC) return exint_make_dynamic(r, node, &how);
    if (exint_has_blocks(options) && node->op != EXINT_OP_CONV) return exint_multiply_by_blocks(r, node, &how);
    exint_rounded *codes;
    return exint_share_rounded(r, node, 1, &how, &codes);
}

/* `scratch` lasts until the node is done: rescaled weights are not needed once they have been rounded. */
static exint_status rewrite_node(exint_rewriter *r, exint_node *node, exint_arena *scratch) {
    const exint_site *site = exint_site_of(r->c, node);
    if (site->role == EXINT_ROLE_TABLE) return site->precision ? exint_quantize_table(r, node) : EXINT_OK;
    if (site->role == EXINT_ROLE_WEIGHTS) return site->precision ? exint_round_weights_only(r, node) : EXINT_OK;
    if (site->role == EXINT_ROLE_PRODUCT)
        EXINT_TRY(exint_rescale_product(r, node, site->precision ? scratch : &r->pass.graph->arena));
    for (exint_operand *input = node->inputs; input < node->inputs + node->input_count; input++)
        if (input->value && !input->value->constant) EXINT_TRY(quantize_input(r, input));
    return site->role == EXINT_ROLE_PRODUCT && site->precision ? quantize_product(r, node, site) : EXINT_OK;
}

exint_status exint_rewrite_graph(const exint_calibrator *c, exint_probe *quantized, exint_error *error) {
    exint_graph *graph = &quantized->graph;
    exint_rewriter r = {.pass = {.context = c->context, .graph = graph, .error = error}, .c = c};
    exint_spread_demand(c);
    EXINT_TRY(exint_probe_open(quantized, c->context, &c->graph, 0, error));
    EXINT_TRY(exint_arena_take(&graph->arena, graph->value_count, sizeof *r.values, (void *)&r.values, error));
    exint_find_ties(&r);
    EXINT_TRY(exint_begin_rescaling(&r, quantized));
    size_t done = 0;
    for (exint_node *node = graph->first; node; node = node->next) {
        EXINT_TRY(exint_report_progress(c->context, "rounding weights", done++, c->graph.node_count, error));
        exint_arena scratch = {.heap = graph->arena.heap};
        exint_status status = rewrite_node(&r, node, &scratch);
        exint_arena_free(&scratch);
        if (status != EXINT_OK) return exint_fail_at(node, error, status);
    }
    return EXINT_OK;
}
