/* From the float graph to a quantized copy. Values keep their names, by which a comparison finds them again. */
#include "passes/channels.h"
#include "quantizer/quantizer.h"
#include "quantizer/weights.h"

#include <string.h>

/* One way in which a constant has been rounded. */
typedef struct rounded {
    exint_value *codes, *transposed;
    const exint_quant *quant;
    struct rounded *next;
} rounded;

typedef struct {
    const exint_quant *quants[EXINT_16_BITS + 1]; /* of its range, by precision */
    exint_value *codes[EXINT_16_BITS + 1];
    exint_node *dynamic; /* its DynamicQuantizeLinear */
    rounded *roundings;
    bool is_tied;          /* a quantized Gather and a head both read it */
    exint_nibbles nibbles; /* which they then share, in the 4-bit scheme */
} coded_value;

typedef struct {
    exint_pass pass;
    const exint_calibrator *c;
    coded_value *values; /* by id */
} rewriter;

/* Adds a node before `place`, with one new output. NULL inputs end the list. */
static exint_status add_node(rewriter *r, exint_node *place, exint_op op, const char *suffix,
                             exint_value *const inputs[4], exint_type type, exint_value **result) {
    exint_graph *graph = r->pass.graph;
    exint_error *error = r->pass.error;
    size_t count = 1;
    while (count < 4 && inputs[count]) count++;
    const char *name;
    exint_node *node;
    EXINT_TRY(exint_name_after(&r->pass, op == EXINT_OP_CONVERT ? inputs[0] : place->outputs->value, suffix, &name));
    EXINT_TRY(exint_node_create(graph, op, name, count, 1, place, &node, error));
    for (size_t i = 0; i < count; i++) exint_operand_set(&node->inputs[i], inputs[i], NULL);
    EXINT_TRY(exint_value_create(graph, name, type, result, error));
    exint_output_set(node, 0, *result, NULL);
    return op == EXINT_OP_CAST ? exint_int_attribute_set(&graph->arena, node, "to", type, error) : EXINT_OK;
}

#define ADD_NODE(r, place, op, suffix, type, result, ...)                                                              \
    add_node(r, place, EXINT_OP_##op, suffix, (exint_value *const[4]){__VA_ARGS__}, type, result)

/* Has the writer of `result` write the node's output in its place. */
static void replace(rewriter *r, exint_node *node, const exint_value *result) {
    exint_output_set(result->source->node, 0, node->outputs->value, NULL);
    exint_node_remove(r->pass.graph, node, NULL);
}

/* Codes of 16 bits are symmetric. Steps so fine cost less than any clipping, so the range of least error is twice what
 * the samples needed. */
static exint_status make_quant(rewriter *r, const exint_site *site, exint_precision precision,
                               const exint_quant **quant) {
    const exint_quantize_options *options = &r->c->options;
    exint_range range = site->range;
    if (precision == EXINT_16_BITS && options->ranges == EXINT_RANGES_MSE)
        range = (exint_range){2.0 * site->histogram->min, 2.0 * site->histogram->max};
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
static bool reads_codes(const rewriter *r, const exint_operand *input) {
    const exint_site *site = &r->c->sites[input->value->id], *reader = exint_site_of(r->c, input->node);
    if (!exint_has_codes(site)) return false;
    if (exint_demand_of(r->c, input)) return true;
    return site->follows_conv && !reader->is_excluded && reader->role < EXINT_ROLE_JOIN &&
           input == input->node->inputs && input->node->op != EXINT_OP_GATE;
}

static exint_status quantize_input(rewriter *r, exint_operand *input) {
    const exint_site *site = &r->c->sites[input->value->id], *range = exint_range_site(r->c, site);
    bool needs_bytes = exint_site_of(r->c, input->node)->role == EXINT_ROLE_PRODUCT && input != input->node->inputs;
    exint_precision precision = needs_bytes ? EXINT_8_BITS : site->demand;
    const exint_quant **quant = &r->values[range->value->id].quants[precision];
    exint_value **codes = &r->values[input->value->id].codes[precision];
    if (!*quant) EXINT_TRY(make_quant(r, range, precision, quant));
    if (!*codes) EXINT_TRY(ADD_NODE(r, input->node, CONVERT, "_quantized", (*quant)->type, codes, input->value));
    (*codes)->source->quant = *quant;
    exint_operand_set(input, *codes, *quant);
    return EXINT_OK;
}

/* Layers that share weights share their codes too, unless they need other scales: along another axis, or for a bias. */
static exint_status round_weights(rewriter *r, exint_node *node, size_t input, const exint_weight_scheme *how,
                                  rounded **result) {
    rounded **known = &r->values[node->inputs[input].value->id].roundings;
    EXINT_TRY(exint_round_weights(&r->pass, &node->inputs[input], how));
    exint_operand *weights = &node->inputs[input]; /* they move when a bias is added */
    const exint_constant *codes = weights->value->constant;
    while (*known && !(exint_quant_equal((*known)->quant, weights->quant) &&
                       memcmp((*known)->codes->constant->data, codes->data, exint_constant_bytes(codes)) == 0))
        known = &(*known)->next;
    if (!*known) {
        EXINT_TRY(exint_arena_take(&r->pass.graph->arena, 1, sizeof **known, (void *)known, r->pass.error));
        **known = (rounded){.codes = weights->value, .quant = weights->quant};
    }
    *result = *known;
    exint_operand_set(weights, (*known)->codes, (*known)->quant);
    return EXINT_OK;
}

/* A quant's scales as a constant that goes by channel, with `after` more axes. */
static exint_status add_scales(rewriter *r, const exint_operand *weights, int after, exint_value **scales) {
    exint_shape shape = {1 + after, {(int64_t)weights->quant->count, 1, 1, 1, 1, 1, 1, 1}};
    if (weights->quant->count == 1) shape.rank = 0;
    EXINT_TRY(
        exint_constant_create(r->pass.graph, EXINT_FLOAT32, &shape, weights->quant->scales, scales, r->pass.error));
    return exint_name_after(&r->pass, weights->value, "_scale", &(*scales)->name);
}

/* A product whose output channels are the rows of its weights, as a table has them. */
static bool is_head(const exint_calibrator *c, const exint_node *node) {
    const exint_site *site = exint_site_of(c, node);
    return site->role == EXINT_ROLE_PRODUCT && site->precision && exint_int_attribute(node, "transB", 0);
}

static void find_ties(rewriter *r) {
    for (const exint_node *node = r->c->graph.first; node; node = node->next) {
        const exint_site *site = exint_site_of(r->c, node);
        if (site->role != EXINT_ROLE_TABLE || !site->precision) continue;
        bool *is_tied = &r->values[node->inputs->value->id].is_tied;
        for (const exint_operand *use = node->inputs->value->uses; use && !*is_tied; use = use->next_use)
            *is_tied = use->node && is_head(r->c, use->node) && use == &use->node->inputs[1];
    }
}

/* ONNX cannot gather 4-bit codes, so a tied table and head become two of ONNX Runtime's operators. Those take whole
 * blocks, whose size is a power of two. */
static bool shares_nibbles(const rewriter *r, const exint_constant *table) {
    size_t block = r->c->options.block_size;
    return r->c->options.scheme == EXINT_SCHEME_4BIT && (block & (block - 1)) == 0 &&
           (size_t)table->shape.dims[1] % block == 0;
}

static exint_status read_nibbles(rewriter *r, exint_operand *weights, const exint_nibbles **result) {
    exint_nibbles *nibbles = &r->values[weights->value->id].nibbles;
    if (!nibbles->codes) EXINT_TRY(exint_round_to_nibbles(&r->pass, weights, r->c->options.block_size, nibbles));
    *result = nibbles;
    return EXINT_OK;
}

/* Gives a node that operator and those inputs, and no attributes but those of the blocks. */
static exint_status use_nibbles(rewriter *r, exint_node *node, exint_op op, exint_value *const *inputs, size_t count) {
    exint_graph *graph = r->pass.graph;
    EXINT_TRY(exint_node_resize(graph, node, count, r->pass.error));
    for (size_t i = 0; i < count; i++) exint_operand_set(&node->inputs[i], inputs[i], NULL);
    node->op = op;
    node->attributes = NULL;
    EXINT_TRY(exint_int_attribute_set(&graph->arena, node, "bits", 4, r->pass.error));
    return exint_int_attribute_set(&graph->arena, node, "block_size", (int64_t)r->c->options.block_size, r->pass.error);
}

static exint_status gather_nibbles(rewriter *r, exint_node *node) {
    const exint_nibbles *table;
    exint_value *shape, *rows;
    EXINT_TRY(read_nibbles(r, node->inputs, &table));
    EXINT_TRY(exint_constant_create(r->pass.graph, EXINT_INT64, &(exint_shape){1, {2}}, (int64_t[]){0, -1}, &shape,
                                    r->pass.error));
    EXINT_TRY(ADD_NODE(r, node, RESHAPE, "_rows", EXINT_UINT8, &rows, table->codes, shape));
    return use_nibbles(r, node, EXINT_OP_GATHER_BLOCKS,
                       (exint_value *[]){rows, node->inputs[1].value, table->scales, table->zeros}, 4);
}

static exint_status multiply_by_nibbles(rewriter *r, exint_node *node) {
    const exint_shape shape = exint_constant_input(node, 1)->shape;
    const exint_constant *given = exint_constant_input(node, 2);
    const exint_nibbles *weights;
    exint_value *bias = NULL;
    if (given)
        EXINT_TRY(exint_constant_create(r->pass.graph, EXINT_FLOAT32, &(exint_shape){1, {shape.dims[0]}}, given->data,
                                        &bias, r->pass.error));
    EXINT_TRY(read_nibbles(r, &node->inputs[1], &weights));
    exint_value *inputs[] = {node->inputs->value, weights->codes, weights->scales, weights->zeros, NULL, bias};
    EXINT_TRY(use_nibbles(r, node, EXINT_OP_MATMUL_N_BITS, inputs, bias ? 6 : 4));
    EXINT_TRY(exint_int_attribute_set(&r->pass.graph->arena, node, "accuracy_level", 4, r->pass.error));
    EXINT_TRY(exint_int_attribute_set(&r->pass.graph->arena, node, "N", shape.dims[0], r->pass.error));
    return exint_int_attribute_set(&r->pass.graph->arena, node, "K", shape.dims[1], r->pass.error);
}

/* Gather(codes) * Gather(scales): each row has a scale, and only the rows that are taken are dequantized. */
static exint_status quantize_table(rewriter *r, exint_node *node) {
    exint_value *indexes = node->inputs[1].value, *scales, *rows, *reals, *row_scales;
    bool is_tied = r->values[node->inputs->value->id].is_tied;
    if (is_tied && shares_nibbles(r, exint_constant_input(node, 0))) return gather_nibbles(r, node);
    exint_weight_scheme how = {.type = EXINT_INT8, .per_tensor = is_tied && r->c->options.per_tensor};
    rounded *table;
    EXINT_TRY(round_weights(r, node, 0, &how, &table));
    EXINT_TRY(add_scales(r, node->inputs, 1, &scales));
    EXINT_TRY(ADD_NODE(r, node, GATHER, "_codes", EXINT_INT8, &rows, table->codes, indexes));
    rows->source->node->name = node->name;
    EXINT_TRY(ADD_NODE(r, node, CAST, "_steps", EXINT_FLOAT32, &reals, rows));
    row_scales = scales;
    if (scales->constant->shape.rank)
        EXINT_TRY(ADD_NODE(r, node, GATHER, "_scales", EXINT_FLOAT32, &row_scales, scales, indexes));
    EXINT_TRY(ADD_NODE(r, node, MUL, "_scaled", EXINT_FLOAT32, &reals, reals, row_scales));
    replace(r, node, reals);
    return EXINT_OK;
}

static exint_status quantize_dynamically(rewriter *r, exint_operand *input, exint_node **node) {
    static const char *const suffixes[] = {"_codes", "_scale", "_zero_point"};
    exint_pass *pass = &r->pass;
    const char *name;
    EXINT_TRY(exint_name_after(pass, input->value, "_quantize", &name));
    EXINT_TRY(exint_node_create(pass->graph, EXINT_OP_DYNAMIC_QUANTIZE, name, 1, 3, input->node, node, pass->error));
    exint_operand_set((*node)->inputs, input->value, NULL);
    for (size_t i = 0; i < 3; i++) {
        exint_value *output;
        EXINT_TRY(exint_name_after(pass, input->value, suffixes[i], &name));
        EXINT_TRY(exint_value_create(pass->graph, name, i == 1 ? EXINT_FLOAT32 : EXINT_UINT8, &output, pass->error));
        exint_output_set(*node, i, output, NULL);
    }
    return EXINT_OK;
}

/* Cast(integer product) * (the input's scale * the weights') + bias, which runtimes fuse again. */
static exint_status make_dynamic(rewriter *r, exint_node *node, rounded *weights, bool is_tied) {
    exint_pass *pass = &r->pass;
    exint_node **input = &r->values[node->inputs->value->id].dynamic;
    if (!*input) EXINT_TRY(quantize_dynamically(r, node->inputs, input));
    const exint_operand *x = (*input)->outputs, *w = &node->inputs[1];
    bool is_conv = node->op == EXINT_OP_CONV;
    int after = is_conv ? w->value->constant->shape.rank - 2 : 0;
    exint_value *codes = w->value, *zero, *scales, *y;
    if (exint_int_attribute(node, "transB", 0)) {
        if (!weights->transposed) {
            EXINT_TRY(ADD_NODE(r, node, TRANSPOSE, "_weights", codes->type, &weights->transposed, codes));
            if (!is_tied) EXINT_TRY(exint_fold_constants(pass, weights->transposed->source->node));
        }
        codes = weights->transposed;
    }
    EXINT_TRY(exint_constant_create(pass->graph, codes->type, &(exint_shape){0}, w->quant->zeros, &zero, pass->error));
    EXINT_TRY(ADD_NODE(r, node, MATMUL_INTEGER, "_sums", EXINT_INT32, &y, x[0].value, codes, x[2].value, zero));
    exint_node *product = y->source->node;
    product->name = node->name;
    if (is_conv) product->op = EXINT_OP_CONV_INTEGER, product->attributes = node->attributes;
    EXINT_TRY(add_scales(r, w, after, &scales));
    EXINT_TRY(ADD_NODE(r, node, MUL, "_scales", EXINT_FLOAT32, &scales, x[1].value, scales));
    EXINT_TRY(ADD_NODE(r, node, CAST, "_steps", EXINT_FLOAT32, &y, y));
    EXINT_TRY(ADD_NODE(r, node, MUL, "_scaled", EXINT_FLOAT32, &y, y, scales));
    const exint_constant *bias = exint_constant_input(node, 2);
    if (bias) {
        exint_value *terms;
        exint_shape shape = {1 + after, {bias->shape.dims[0], 1, 1, 1, 1, 1, 1, 1}};
        EXINT_TRY(exint_constant_create(pass->graph, EXINT_FLOAT32, &shape, bias->data, &terms, pass->error));
        terms->name = node->inputs[2].value->name;
        EXINT_TRY(ADD_NODE(r, node, ADD, "_biased", EXINT_FLOAT32, &y, y, terms));
    }
    replace(r, node, y);
    return EXINT_OK;
}

static exint_status quantize_product(rewriter *r, exint_node *node, const exint_site *site) {
    const exint_quantize_options *options = &r->c->options;
    const exint_constant *weights = exint_constant_input(node, 1);
    if (!weights) return EXINT_OK;
    exint_weight_scheme how = {.type = EXINT_INT8,
                               .axis = exint_weight_axis(node),
                               .per_tensor = options->per_tensor,
                               .sets_bias = exint_is_plain_product(node)};
    if (site->summed_rows) how.sums = site->sums, how.rows = site->summed_rows;
    if (node->op == EXINT_OP_CONV_TRANSPOSE) how.axis = 1, how.per_tensor |= exint_int_attribute(node, "group", 1) != 1;
    /* Runtimes take one scale for a stack of matrices. */
    if (node->op == EXINT_OP_MATMUL) how.per_tensor |= weights->shape.rank > 2;
    if (node->inputs->quant) how.input_scale = node->inputs->quant->scales[0];
    /* Many runtimes have ConvInteger for uint8 only. */
    if (options->scheme == EXINT_SCHEME_DYNAMIC && node->op == EXINT_OP_CONV) how.type = EXINT_UINT8;
    if (options->scheme == EXINT_SCHEME_4BIT && node->op != EXINT_OP_CONV)
        how.type = EXINT_UINT4, how.block = options->block_size, how.per_tensor = false;
    bool is_tied = r->values[node->inputs[1].value->id].is_tied;
    if (is_tied && shares_nibbles(r, weights) && is_head(r->c, node)) return multiply_by_nibbles(r, node);
    rounded *codes;
    EXINT_TRY(round_weights(r, node, 1, &how, &codes));
    return options->scheme == EXINT_SCHEME_DYNAMIC ? make_dynamic(r, node, codes, is_tied) : EXINT_OK;
}

static exint_status rewrite_node(rewriter *r, exint_node *node) {
    const exint_site *site = exint_site_of(r->c, node);
    if (site->role == EXINT_ROLE_TABLE) return site->precision ? quantize_table(r, node) : EXINT_OK;
    for (exint_operand *input = node->inputs; input < node->inputs + node->input_count; input++)
        if (input->value && reads_codes(r, input)) EXINT_TRY(quantize_input(r, input));
    return site->role == EXINT_ROLE_PRODUCT && site->precision ? quantize_product(r, node, site) : EXINT_OK;
}

exint_status exint_rewrite_graph(const exint_calibrator *c, exint_probe *quantized, exint_error *error) {
    exint_graph *graph = &quantized->graph;
    rewriter r = {.pass = {.context = c->context, .graph = graph, .error = error}, .c = c};
    exint_spread_demand(c);
    EXINT_TRY(exint_probe_open(quantized, c->context, &c->graph, 0, error));
    EXINT_TRY(exint_arena_take(&graph->arena, graph->value_count, sizeof *r.values, (void *)&r.values, error));
    find_ties(&r);
    size_t done = 0;
    for (exint_node *node = graph->first; node; node = node->next) {
        EXINT_TRY(exint_report_progress(c->context, "rounding weights", done++, c->graph.node_count, error));
        exint_status status = rewrite_node(&r, node);
        if (status != EXINT_OK) return exint_fail_at(node, error, status);
    }
    return EXINT_OK;
}
