/* Col2Im. */
#include "ops/fold_blocks.h"

#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "nodes/window.h"
#include "steps/copy.h"

static exint_status run_folding(const exint_step *step, const exint_run *run) {
    exint_fold_blocks(run->context, step->params, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

/* A list of spatial sizes, after a batch and channels of 1. */
static exint_status read_sizes(exint_call *call, exint_view *list, exint_shape *shape) {
    exint_shape sizes;
    EXINT_TRY(exint_read_list(call, list, &sizes));
    EXINT_TRY(exint_rank_check(sizes.rank + 2, call->error));
    *shape = (exint_shape){sizes.rank + 2, {1, 1}};
    for (int axis = 0; axis < sizes.rank; axis++) shape->dims[axis + 2] = sizes.dims[axis];
    return exint_shape_check(shape, call->error);
}

static exint_status prepare_folding(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_FOLD_BLOCKS, .run = run_folding};
    exint_view *x = call->in;
    exint_shape image, block;
    exint_geometry geometry;
    if (x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    EXINT_TRY(read_sizes(call, &call->in[1], &image));
    EXINT_TRY(read_sizes(call, &call->in[2], &block));
    EXINT_TRY(exint_read_geometry(call, &image, &block, &geometry));
    EXINT_TRY(exint_shape_check(&geometry.output, call->error));
    int64_t taps = (int64_t)exint_shape_count(&block), windows = (int64_t)exint_shape_count(&geometry.output);
    if (x->shape.rank != 3 || x->shape.dims[1] % taps != 0 || x->shape.dims[2] != windows)
        return exint_fail(call->error, EXINT_INVALID, "its input has shape %s; expected [N,C*%lld,%lld]",
                          exint_shape_text(&x->shape).text, (long long)taps, (long long)windows);
    image.dims[0] = x->shape.dims[0], image.dims[1] = x->shape.dims[1] / taps;
    EXINT_TRY(exint_arrange(call, x, exint_row_major()));
    EXINT_TRY(exint_new_view(call, &image, exint_row_major(), call->out));
    exint_block_folding f = {exint_shape_span(&image, 0, 2), geometry.depth, geometry.window.y, geometry.window.x};
    exint_step step = {.class = &class, .params = &f, .in = x, .out = call->out, .in_count = 1, .out_count = 1};
    return exint_add_step(call, &step, sizeof f);
}

const exint_node_kind exint_fold_blocks_kind = {.prepare = prepare_folding};
