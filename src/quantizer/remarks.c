/* What the user is told beside the figures. A warning is of something that needs a look, and a note of a plain fact. */
#include "quantizer/quantizer.h"

/* A Concat's inputs differ much if the narrowest would be left with 16 codes of 256. */
static const double MUCH_WIDER = 16;

/* Below this SQNR, the error is a sixth of the signal. */
static const double POOR_SQNR = 15;

static const struct {
    const char *reason;
    bool is_warning;
} shortfalls[EXINT_SHORTFALL_COUNT] = {
    [EXINT_IS_UNREACHED] = {"no sample has run their branch or loop, so their inputs have no range", true},
    [EXINT_HAS_OTHER_TYPE] = {"they are float64, or have 16 bits in a model with a BitCast of such floats", true},
    [EXINT_HAS_VARYING_WEIGHTS] = {"their weights are computed, or are inputs of the model", true},
    [EXINT_HAS_FEW_WEIGHTS] = {"their weights are empty, or are a vector in an unusual form", true},
    [EXINT_HAS_NO_WEIGHTS] = {"neither factor is a constant, which only the static scheme's MatMul and Gemm allow",
                              false},
    [EXINT_HAS_NO_INTEGER_FORM] = {"the scheme has no integer form of them; their weights are stored as int8", false},
    [EXINT_IS_LONG_ATTENTION] = {"attention over many keys does not bear 8 bits", false},
    [EXINT_IS_IN_GATE] = {"they compute a gate from one pixel; their weights are stored as int8", false},
};

exint_status exint_remark_on(exint_calibrator *c, exint_remark **list, exint_error **text, exint_error *error) {
    while (*list) list = &(*list)->next;
    EXINT_TRY(exint_arena_take(&c->results, 1, sizeof **list, (void *)list, error));
    *text = &(*list)->text;
    return EXINT_OK;
}

/* False if no product has that shortfall. */
static bool describe(const exint_calibrator *c, exint_shortfall shortfall, exint_error *text) {
    const exint_node *first = NULL;
    size_t count = 0;
    for (const exint_node *node = c->graph.first; node; node = node->next)
        if (exint_shortfall_of(c, node) == shortfall && !count++) first = node;
    if (first)
        exint_set_message(text, "%zu product(s) stay float, as %s; the first is %s '%.200s'", count,
                          shortfalls[shortfall].reason, exint_operator_in_file(c, first), first->name);
    return first;
}

exint_status exint_fail_for_no_layers(const exint_calibrator *c, exint_error *error) {
    exint_error reason;
    for (exint_shortfall shortfall = 1; shortfall < EXINT_SHORTFALL_COUNT; shortfall++)
        if (describe(c, shortfall, &reason))
            return exint_fail(error, EXINT_UNSUPPORTED, "there is nothing to quantize: %s", reason.message);
    return exint_fail(error, EXINT_UNSUPPORTED,
                      "there is nothing to quantize: the model has no convolution, matrix product or recurrent layer%s",
                      c->options.exclude_count ? " that is not excluded" : "");
}

static exint_status list_shortfalls(exint_calibrator *c, exint_error *error) {
    for (exint_shortfall shortfall = 1; shortfall < EXINT_SHORTFALL_COUNT; shortfall++) {
        exint_error reason, *text;
        if (!describe(c, shortfall, &reason)) continue;
        EXINT_TRY(exint_remark_on(c, shortfalls[shortfall].is_warning ? &c->warnings : &c->notes, &text, error));
        *text = reason;
    }
    return EXINT_OK;
}

static double width_of(const exint_site *site) { return (double)site->histogram->max - site->histogram->min; }

static exint_status check_concat(exint_calibrator *c, const exint_node *node, exint_error *error) {
    const exint_site *narrow = NULL, *wide = NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        const exint_site *site = &c->sites[node->inputs[i].value->id];
        if (!site->histogram || width_of(site) == 0) continue;
        if (!narrow || width_of(site) < width_of(narrow)) narrow = site;
        if (!wide || width_of(site) > width_of(wide)) wide = site;
    }
    if (!narrow || !wide || width_of(wide) < MUCH_WIDER * width_of(narrow)) return EXINT_OK;
    exint_error *text;
    EXINT_TRY(exint_remark_on(c, &c->warnings, &text, error));
    exint_set_message(
        text, "Concat '%.200s' joins very different ranges, %.3g to %.3g in '%.200s' and %.3g to %.3g in '%.200s': %s",
        node->name, wide->histogram->min, wide->histogram->max, wide->value->name, narrow->histogram->min,
        narrow->histogram->max, narrow->value->name,
        exint_site_of(c, node)->demand ? "they share one scale, which leaves the second few codes"
                                       : "it stays float, but its SQNR says little about the second");
    return EXINT_OK;
}

static exint_status check_ranges(exint_calibrator *c, exint_error *error) {
    for (const exint_node *node = c->graph.first; node; node = node->next)
        if (node->op == EXINT_OP_CONCAT) EXINT_TRY(check_concat(c, node, error));
    for (const exint_site *site = c->sites; site < c->sites + c->graph.value_count; site++) {
        if (!site->histogram || !exint_has_codes(site) || exint_range_site(c, site) != site || width_of(site) != 0)
            continue;
        exint_error *text;
        EXINT_TRY(exint_remark_on(c, &c->warnings, &text, error));
        exint_set_message(text, "tensor '%s' is 0 in every sample, so its range is a guess", site->value->name);
    }
    return EXINT_OK;
}

/* How many more matrix products there are than convolutions. */
static ptrdiff_t excess_of_matrices(const exint_calibrator *c) {
    ptrdiff_t excess = 0;
    for (size_t i = 0; i < c->layer_count; i++) {
        exint_op op = exint_node_at(c->layers[i])->op;
        excess += (op == EXINT_OP_MATMUL || op == EXINT_OP_GEMM) - (op == EXINT_OP_CONV);
    }
    return excess;
}

/* The step that gains most for its cost: each gives the numbers that now share a scale more scales, or more bits. */
static const char *remedy(const exint_calibrator *c) {
    const exint_quantize_options *options = &c->options;
    ptrdiff_t matrices = excess_of_matrices(c);
    if (options->per_tensor && !(exint_has_blocks(options) && matrices > 0)) return "leaving out --per-tensor";
    if (options->no_equalization && options->scheme == EXINT_SCHEME_STATIC) return "leaving out --no-equalization";
    if (options->per_tensor_activations) return "leaving out --per-tensor-activations";
    /* Convolutions have no blocks, and only the static scheme equalizes their channels. */
    if (options->scheme != EXINT_SCHEME_STATIC && matrices < 0) return "--scheme static";
    if (options->scheme == EXINT_SCHEME_8BIT) return options->block_size > 16 ? "--block-size 16" : "--exclude";
    if (options->scheme != EXINT_SCHEME_STATIC) return "--scheme 8bit";
    if (matrices > 0) return "--scheme dynamic or --scheme 8bit";
    return options->activations == EXINT_INT16 ? "--exclude" : "--activations int16";
}

static exint_status judge_quality(exint_calibrator *c, exint_error *error) {
    exint_error *text;
    if (isnan(c->report.sqnr)) {
        EXINT_TRY(exint_remark_on(c, &c->notes, &text, error));
        exint_set_message(text, "the quality was not measured, as %s",
                          c->sample_count ? "no output has finite floats" : "there are no calibration samples");
    } else if (c->report.sqnr < POOR_SQNR && c->options.min_sqnr == 0) {
        EXINT_TRY(exint_remark_on(c, &c->warnings, &text, error));
        exint_set_message(text,
                          "the output's SQNR is only %.1f dB; try %s. Or ask for a minimum: --min-sqnr keeps the most "
                          "sensitive layers in int16 or float, and with --scheme auto also chooses the scheme",
                          c->report.sqnr, remedy(c));
    }
    return EXINT_OK;
}

/* Whether a layer multiplies bytes by int8 weights. A dynamic Conv's are uint8. */
static bool could_saturate(const exint_calibrator *c, const exint_site *layer) {
    const exint_node *node = exint_node_at(layer);
    if (layer->role == EXINT_ROLE_WEIGHTS) return layer->precision && exint_is_dynamic_lstm(c, node);
    if (layer->role != EXINT_ROLE_PRODUCT || layer->precision != EXINT_8_BITS || !exint_constant_input(node, 1))
        return false;
    return c->options.scheme == EXINT_SCHEME_STATIC ||
           (c->options.scheme == EXINT_SCHEME_DYNAMIC && node->op != EXINT_OP_CONV);
}

static exint_status note_saturation(exint_calibrator *c, exint_error *error) {
    for (size_t i = 0; i < c->layer_count && !c->options.reduce_range; i++) {
        if (!could_saturate(c, c->layers[i])) continue;
        exint_error *text;
        EXINT_TRY(exint_remark_on(c, &c->notes, &text, error));
        exint_set_message(text,
                          "on x86 without VNNI, ONNX Runtime saturates this file's sums, and needs --reduce-range");
        break;
    }
    return EXINT_OK;
}

exint_status exint_list_remarks(exint_calibrator *c, exint_error *error) {
    EXINT_TRY(check_ranges(c, error));
    EXINT_TRY(list_shortfalls(c, error));
    EXINT_TRY(judge_quality(c, error));
    return note_saturation(c, error);
}
