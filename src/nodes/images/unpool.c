/* MaxPool with its indices, and MaxUnpool, which puts the elements back where they were. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "nodes/window.h"
#include "ops/pool_indices.h"
#include "steps/convert.h"
#include "steps/copy.h"

static exint_status run_search(const exint_step *step, const exint_run *run) {
    exint_pool_indices(run->context, step->params, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

static exint_status prepare_indexed_pool(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_POOL_INDICES, .run = run_search};
    exint_view x = *call->in, *indices = &call->out[1];
    exint_geometry geometry;
    EXINT_TRY(exint_read_geometry(call, &x.shape, NULL, &geometry));
    EXINT_TRY(exint_max_pool_kind.prepare(call));
    EXINT_TRY(exint_convert(call, &x, exint_plain(EXINT_FLOAT32)));
    EXINT_TRY(exint_arrange(call, &x, exint_row_major()));
    EXINT_TRY(exint_new_view(call, &geometry.output, exint_row_major(), indices));
    exint_pool_search search = {.volumes = exint_shape_span(&x.shape, 0, 2),
                                .depth = geometry.depth,
                                .y = geometry.window.y,
                                .x = geometry.window.x,
                                .column_major = exint_int_attribute(call->node, "storage_order", 0)};
    exint_step step = {.class = &class, .params = &search, .in = &x, .out = indices, .in_count = 1, .out_count = 1};
    return exint_add_step(call, &step, sizeof search);
}

/* That of a ConvTranspose with the same window. */
static exint_status unpooled_shape(exint_call *call, exint_shape *shape) {
    const exint_attribute *kernel = exint_attribute_find(call->node, "kernel_shape");
    exint_shape weights = call->in->shape;
    if (!kernel || kernel->count + 2 != (size_t)weights.rank)
        return exint_fail(call->error, EXINT_INVALID, "kernel_shape does not fit an input of shape %s",
                          exint_shape_text(&weights).text);
    for (size_t i = 0; i < kernel->count; i++) weights.dims[i + 2] = kernel->ints[i];
    exint_geometry geometry;
    EXINT_TRY(exint_read_transposed_geometry(call, &call->in->shape, &weights, &geometry));
    *shape = geometry.output;
    return exint_shape_check(shape, call->error);
}

static exint_status prepare_unpool(exint_call *call) {
    exint_shape shape, given;
    EXINT_TRY(unpooled_shape(call, &shape));
    if (!exint_shape_equal(&call->in[0].shape, &call->in[1].shape))
        return exint_fail(call->error, EXINT_INVALID, "its input and its indices differ in shape");
    if (exint_given(call, 2)) {
        /* For any other shape, ONNX's tests and ONNX Runtime read the indices differently. */
        EXINT_TRY(exint_read_list(call, &call->in[2], &given));
        if (!exint_shape_equal(&given, &shape))
            return exint_fail(call->error, EXINT_UNSUPPORTED,
                              "exint supports only the output_shape that the window gives, %s",
                              exint_shape_text(&shape).text);
    }
    exint_view zeros, updates = call->in[0], indices = call->in[1];
    const exint_shape list = {1, {(int64_t)exint_view_count(&updates)}};
    EXINT_TRY(exint_scalar_view(call, updates.form.type, 0, &zeros));
    zeros = exint_view_broadcast(&zeros, &(exint_shape){1, {(int64_t)exint_shape_count(&shape)}});
    EXINT_TRY(exint_reshape(call, &updates, &list));
    EXINT_TRY(exint_reshape(call, &indices, &list));
    EXINT_TRY(exint_prepare_part(call, &exint_scatter_kind, (exint_view[]){zeros, indices, updates}, 3, call->out));
    return exint_reshape(call, call->out, &shape);
}

const exint_node_kind exint_indexed_pool_kind = {.prepare = prepare_indexed_pool, .takes_stored_forms = true};
const exint_node_kind exint_unpool_kind = {.prepare = prepare_unpool};
