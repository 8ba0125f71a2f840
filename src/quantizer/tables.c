/* Embedding tables, and the heads that are tied to them. */
#include "quantizer/rewriter.h"

/* A product whose output channels are the rows of its weights, as a table has them. */
static bool is_head(const exint_calibrator *c, const exint_node *node) {
    const exint_site *site = exint_site_of(c, node);
    return site->role == EXINT_ROLE_PRODUCT && site->precision && exint_int_attribute(node, "transB", 0);
}

void exint_find_ties(exint_rewriter *r) {
    for (const exint_node *node = r->c->graph.first; node; node = node->next) {
        const exint_site *site = exint_site_of(r->c, node);
        if (site->role != EXINT_ROLE_TABLE || !site->precision) continue;
        bool *is_tied = &r->values[node->inputs->value->id].is_tied;
        for (const exint_operand *use = node->inputs->value->uses; use && !*is_tied; use = use->next_use)
            *is_tied = use->node && is_head(r->c, use->node) && use == &use->node->inputs[1];
    }
}

/* Gather(codes) * Gather(scales): each row has a scale, and only the rows that are taken are dequantized. */
exint_status exint_quantize_table(exint_rewriter *r, exint_node *node) {
    exint_value *indexes = node->inputs[1].value, *scales, *rows, *reals, *row_scales;
    bool is_tied = r->values[node->inputs->value->id].is_tied;
    const struct exint_block_matrix *matrix = exint_site_of(r->c, node)->matrix;
    if (is_tied && matrix) return exint_gather_from_blocks(r, node, matrix);
    exint_weight_scheme how = {.type = EXINT_INT8, .per_tensor = is_tied && r->c->options.per_tensor};
    exint_rounded *table;
    EXINT_TRY(exint_share_rounded(r, node, 0, &how, &table));
    EXINT_TRY(exint_add_scales(r, node->inputs, 1, &scales));
    EXINT_TRY(EXINT_ADD_NODE(r, node, GATHER, "_codes", EXINT_INT8, &rows, table->codes, indexes));
    rows->source->node->name = node->name;
    EXINT_TRY(EXINT_ADD_NODE(r, node, CAST, "_steps", EXINT_FLOAT32, &reals, rows));
    row_scales = scales;
    if (scales->constant->shape.rank)
        EXINT_TRY(EXINT_ADD_NODE(r, node, GATHER, "_scales", EXINT_FLOAT32, &row_scales, scales, indexes));
    EXINT_TRY(EXINT_ADD_NODE(r, node, MUL, "_scaled", EXINT_FLOAT32, &reals, reals, row_scales));
    exint_replace_node(r, node, reals);
    return EXINT_OK;
}
