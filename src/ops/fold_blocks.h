/* Col2Im: adding sliding blocks back into the images that they might have been cut from. */
#ifndef EXINT_OPS_FOLD_BLOCKS_H
#define EXINT_OPS_FOLD_BLOCKS_H

#include "base/context.h"
#include "ops/window.h"

/* Each axis is that of the window which would cut the blocks, so its `input` is the image's size. */
typedef struct {
    size_t volumes;
    exint_axis depth, y, x;
} exint_block_folding;

/* From blocks[volumes][taps][windows] to dense volumes. Each sum takes its terms in the order of the taps. */
void exint_fold_blocks(const exint_context *context, const exint_block_folding *folding, const float *blocks, float *y);

#endif
