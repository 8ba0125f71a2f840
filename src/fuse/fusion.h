/* Fusions rewrite a plan's steps, once all nodes are prepared, so that it goes through memory less often. None changes
 * a bit of any result, and none knows where the steps will run. fusions.c lists them in order. */
#ifndef EXINT_FUSE_FUSION_H
#define EXINT_FUSE_FUSION_H

#include "plan/builder.h"

/* Runs them all, and drops the steps that nothing needs. Buffers that outlive the run must have been marked. */
exint_status exint_fuse_steps(exint_builder *builder, exint_error *error);

/* A fusion is shown each step in turn. It may change or drop that step and those before it. A step that is left
 * without readers is dropped once the fusion has seen them all. Only then are readers counted again, so a fusion that
 * gives a buffer another reader cannot trust exint_sole_writer for that buffer. It changes what
 * steps read only along with dropping or moving one, or giving its step another class or array of slots. Finding
 * nothing to fuse is EXINT_OK. */
typedef exint_status exint_fusion(exint_builder *builder, exint_step *step, exint_error *error);

exint_fusion exint_fuse_tail, exint_fuse_relocate, exint_fuse_rounding, exint_fuse_staged_attention;
exint_fusion exint_fuse_dequantized_normalization, exint_fuse_quantized_normalization;
exint_fusion exint_fuse_clamp, exint_fuse_residual, exint_fuse_concat, exint_fuse_quantize_planes, exint_fuse_formula;

#endif
