/* com.microsoft's GroupQueryAttention, as ScaledAttention. */
#include "onnx/group_query_attention.h"

#include "onnx/reader.h"

#include <string.h>

static exint_status refuse_extensions(exint_reader *reader, const exint_file_node *node) {
    static const char *const later[] = {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"};
    const char *lacking = NULL;
    for (size_t i = EXINT_GROUP_QUERY_INPUTS; i < node->input_count; i++)
        if (node->inputs[i])
            lacking = i - EXINT_GROUP_QUERY_INPUTS < EXINT_COUNT(later) ? later[i - EXINT_GROUP_QUERY_INPUTS]
                                                                        : "so many inputs";
    if (exint_int_attribute(&node->node, "sliding_window_cache", 0)) lacking = "sliding_window_cache";
    if (exint_int_attribute(&node->node, "qk_output", 0) || node->output_count > 3) lacking = "qk_output";
    if (strcmp(exint_string_attribute(&node->node, "k_quant_type", "NONE"), "NONE") != 0) lacking = "k_quant_type";
    if (strcmp(exint_string_attribute(&node->node, "v_quant_type", "NONE"), "NONE") != 0) lacking = "v_quant_type";
    return lacking ? exint_fail(reader->error, EXINT_UNSUPPORTED, "exint does not support %s", lacking) : EXINT_OK;
}

static exint_status translate_attributes(exint_reader *reader, exint_node *node) {
    const exint_node given = {.attributes = node->attributes};
    int64_t window = exint_int_attribute(&given, "local_window_size", -1);
    bool is_causal = exint_int_attribute(&given, "causal", 1);
    float scale = exint_float_attribute(&given, "scale", 0), cap = exint_float_attribute(&given, "softcap", 0);
    if (window != -1 && (window < 1 || !is_causal))
        return exint_fail(reader->error, EXINT_INVALID, "local_window_size must be -1, or positive if it is causal");
    const struct {
        const char *name;
        int64_t value;
    } ints[] = {{"num_heads", exint_int_attribute(&given, "num_heads", 0)},
                {"kv_num_heads", exint_int_attribute(&given, "kv_num_heads", 0)},
                {"causal", is_causal ? EXINT_AFTER_PAST : EXINT_SEES_ALL},
                {"window", window < 0 ? 0 : window},
                {"interleaved", exint_int_attribute(&given, "rotary_interleaved", 0) == 1},
                {"smooth", exint_int_attribute(&given, "smooth_softmax", 0) == 1},
                {"scales_by_depth", scale == 0},
                {"transposes_keys", 1},
                {"lengths_less_one", 1},
                {"pads_mask", 1}};
    const exint_attribute floats[] = {{.name = "factor", .kind = 'f', .count = 1, .floats = &scale},
                                      {.name = "softcap", .kind = 'f', .count = 1, .floats = &cap}};
    node->attributes = NULL;
    for (size_t i = 0; i < EXINT_COUNT(ints); i++)
        EXINT_TRY(exint_int_attribute_set(&reader->graph->arena, node, ints[i].name, ints[i].value, reader->error));
    for (size_t i = 0; i < EXINT_COUNT(floats); i++)
        if (i == 0 ? scale != 0 : cap > 0)
            EXINT_TRY(exint_attribute_set(&reader->graph->arena, node, floats[i], reader->error));
    return EXINT_OK;
}

exint_status exint_import_group_query_attention(exint_reader *reader, const exint_importer *importer,
                                                exint_file_node *node) {
    exint_value *inputs[EXINT_ATTENDED] = {0};
    EXINT_TRY(refuse_extensions(reader, node));
    for (size_t i = 0; i < EXINT_GROUP_QUERY_INPUTS; i++) inputs[exint_group_query_slot(i)] = exint_file_input(node, i);
    if (!inputs[EXINT_LENGTHS] || !inputs[EXINT_TOTAL_LENGTH])
        return exint_fail(reader->error, EXINT_INVALID, "seqlens_k or total_sequence_length is missing");
    if (exint_int_attribute(&node->node, "do_rotary", 0) != 1)
        inputs[EXINT_COSINES] = inputs[EXINT_SINES] = inputs[EXINT_POSITIONS] = NULL;
    else if (!inputs[EXINT_COSINES] || !inputs[EXINT_SINES])
        return exint_fail(reader->error, EXINT_INVALID, "do_rotary needs cos_cache and sin_cache");
    exint_file_node scaled = *node;
    scaled.inputs = inputs;
    scaled.input_count = EXINT_ATTENDED;
    EXINT_TRY(translate_attributes(reader, &scaled.node));
    return exint_import_as(reader, importer->op, &scaled);
}
