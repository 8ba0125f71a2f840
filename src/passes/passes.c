#include "passes/passes.h"

#include "base/size.h"

enum {
    BACKWARDS = 1,
    ALL_INTEGER = 2,  /* only if that is asked for */
    NOT_FOR_FILE = 4, /* it makes what ONNX cannot express; loading the file will make it again */
    KEEPS_PRECISION =
        8 /* it may be shown a node whose result has a precision, and keeps the roundings inside a pattern */
};

static const struct {
    exint_rewrite *rewrite;
    unsigned flags;
} passes[] = {
    /* clang-format off */
    {exint_drop_idle_node, 0},
    {exint_absorb_transpose, 0},
    {exint_narrow_scales, NOT_FOR_FILE},
    {exint_fold_constants, 0}, /* so that scales and zero points are constants */
    {exint_tie_weights, 0},
    {exint_resolve_sequences, NOT_FOR_FILE},
    {exint_replace_zero_scales, 0},
    {exint_make_convert, 0},
    {exint_merge_twins, 0},
    {exint_absorb_dequantize, 0},
    {exint_sink_dequantize, 0},
    {exint_fold_constants, 0}, /* weights, moved as codes */
    {exint_fold_bias, 0},
    {exint_fold_channel_scale, 0},
    {exint_hoist_quantize, BACKWARDS},
    {exint_sink_through_relu, 0},
    {exint_fold_clamp, 0},
    {exint_quantize_constants, ALL_INTEGER},
    {exint_inherit_quant, ALL_INTEGER},
    {exint_propagate_quant, ALL_INTEGER | BACKWARDS},
    {exint_hoist_quantize, ALL_INTEGER | BACKWARDS},
    {exint_fix_output_range, ALL_INTEGER},
    {exint_match_types, ALL_INTEGER},
    {exint_fold_clamp, ALL_INTEGER},
    {exint_fold_pad, 0},
    {exint_extend_concat, NOT_FOR_FILE | BACKWARDS},
    {exint_narrow_weights, NOT_FOR_FILE},
    {exint_widen_halves, NOT_FOR_FILE},
    {exint_fuse_row_scales, NOT_FOR_FILE},
    {exint_fuse_trained, NOT_FOR_FILE}, /* the next adds its bias */
    {exint_fuse_dynamic, NOT_FOR_FILE},
    {exint_fuse_normalization, NOT_FOR_FILE | KEEPS_PRECISION},
    {exint_fold_sizes, NOT_FOR_FILE},
    {exint_respell_attention, NOT_FOR_FILE},
    {exint_fuse_attention, NOT_FOR_FILE},
    {exint_fuse_rotary, NOT_FOR_FILE},
    {exint_fuse_blocked, NOT_FOR_FILE},
    {exint_split_wide_weights, NOT_FOR_FILE},
    {exint_fuse_sizes, NOT_FOR_FILE}, /* once no pattern looks for its parts */
    {exint_isolate_quants, 0},
    /* clang-format on */
};

exint_status exint_lower(exint_pass *pass) {
    exint_graph *graph = pass->graph;
    unsigned skipped = (pass->all_integer ? 0 : ALL_INTEGER) | (pass->for_file ? NOT_FOR_FILE : 0);
    for (size_t i = 0; i < EXINT_COUNT(passes); i++) {
        if (passes[i].flags & skipped) continue;
        bool backwards = passes[i].flags & BACKWARDS;
        for (exint_node *node = backwards ? graph->last : graph->first; node;
             node = backwards ? node->previous : node->next) {
            EXINT_TRY(exint_report_progress(pass->context, "lowering", i, EXINT_COUNT(passes), pass->error));
            if (node->outputs->value->precision && !(passes[i].flags & KEEPS_PRECISION)) continue;
            EXINT_TRY(passes[i].rewrite(pass, node));
        }
        exint_graph_sweep(graph);
#ifndef NDEBUG
        EXINT_TRY(exint_graph_verify(graph, pass->error));
#endif
    }
    return EXINT_OK;
}
