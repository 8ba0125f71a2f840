/* Lowering: rewrites that turn a graph of Q, DQ and float operators into one of integer operators.
 * None needs to know shapes, and each takes time in proportion to the graph. Only those that `all_integer` adds drop or
 * add a rounding or a clamp. */
#ifndef EXINT_PASSES_PASSES_H
#define EXINT_PASSES_PASSES_H

#include "base/context.h"
#include "passes/changes.h"

typedef struct {
    exint_context *context;
    exint_graph *graph;
    exint_error *error;
    exint_type all_integer; /* if set, the type of quantized constants, and passes that change results run too */
    bool for_file;          /* make nothing that ONNX cannot express */
    exint_changes *changes; /* needed for all_integer and for integer ports */
    size_t folded_bytes;
} exint_pass;

/* Runs all passes, in the order that passes.c lists. */
exint_status exint_lower(exint_pass *pass);

/* After that, makes the graph's inputs and outputs codes, where it can. */
exint_status exint_make_ports_integer(exint_pass *pass);

/* A pass looks at one node at a time. It may remove that node, and change or remove others, provided that it removes
 * that node last, as the walk goes on from there. Nodes that it leaves unused are swept away afterwards. */
typedef exint_status exint_rewrite(exint_pass *pass, exint_node *node);

exint_rewrite exint_absorb_transpose, exint_tie_weights, exint_fold_sizes, exint_respell_attention;
exint_rewrite exint_quantize_constants, exint_inherit_quant, exint_propagate_quant, exint_fix_output_range,
    exint_match_types;
exint_rewrite exint_fold_channel_scale, exint_sink_through_relu, exint_narrow_weights, exint_split_wide_weights;
exint_rewrite exint_widen_halves, exint_replace_zero_scales;
exint_rewrite exint_fuse_rotary, exint_fuse_sizes;
exint_rewrite exint_fold_constants, exint_drop_idle_node, exint_make_convert, exint_merge_twins,
    exint_absorb_dequantize, exint_sink_dequantize, exint_fold_bias, exint_hoist_quantize, exint_fold_clamp,
    exint_fold_pad, exint_extend_concat;

exint_rewrite exint_resolve_sequences, exint_isolate_quants;

/* Fusions: these make nodes that no file may hold. */
exint_rewrite exint_fuse_row_scales, exint_narrow_scales;
exint_rewrite exint_fuse_trained, exint_fuse_dynamic, exint_fuse_normalization, exint_fuse_attention,
    exint_fuse_blocked;

#endif
