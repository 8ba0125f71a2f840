/* The forward pass: both sides become codes, which an ordinary layer convolves. */
#include "train/conv.h"

#include "base/size.h"
#include "train/backend.h"

void exint_match_spread(const exint_train_geometry *geometry, exint_strided *image, exint_strided *spread) {
    for (int i = 1; i <= 2; i++) {
        const exint_spread_axis *a = &geometry->axes[i - 1];
        ptrdiff_t room = (ptrdiff_t)a->axis.input - a->before;
        size_t first = a->before < 0 ? exint_divide_up((size_t)-a->before, a->spacing) : 0;
        size_t end = room > 0 ? exint_min(exint_divide_up((size_t)room, a->spacing), image->shape[i]) : 0;
        image->shape[i] = spread->shape[i] = end > first ? end - first : 0;
        if (end <= first) continue;
        image->data += (ptrdiff_t)first * image->strides[i];
        spread->data += ((ptrdiff_t)(first * a->spacing) + a->before) * spread->strides[i];
        if (end - first > 1) spread->strides[i] *= (ptrdiff_t)a->spacing;
    }
    exint_strided_complete(image);
    exint_strided_complete(spread);
}

exint_status exint_spread_image(exint_work *work, const exint_train_geometry *geometry, const exint_strided *image,
                                exint_strided *spread) {
    exint_strided from = *image;
    for (int i = 1; i <= 2; i++) from.shape[i] = geometry->axes[i - 1].axis.input;
    EXINT_TRY(exint_work_tensor(work, &from, image->type, spread));
    EXINT_TRY(exint_work_fill(work, spread, 0));
    if (!image->data) return EXINT_OK;
    exint_strided to = *spread;
    from = *image;
    exint_match_spread(geometry, &from, &to);
    return exint_work_copy(work, &from, &to);
}

exint_status exint_repeat_steps(exint_work *work, const float *steps, bool varies, size_t outer, size_t count,
                                size_t inner, exint_strided *repeated) {
    exint_strided each, from = {(char *)steps, EXINT_FLOAT32, .strides = {0, varies ? sizeof(float) : 0}};
    EXINT_TRY(
        exint_work_tensor(work, &(exint_strided){.rank = 3, .shape = {outer, count, inner}}, EXINT_FLOAT32, &each));
    *repeated = exint_float_vector((float *)each.data, outer * count * inner);
    return exint_work_copy(work, &from, &each);
}

exint_status exint_convolve(exint_work *work, const exint_train_geometry *geometry, const exint_strided *weights,
                            exint_layer_call call) {
    if (call.output.rows == 0 || call.output.length == 0) return EXINT_OK;
    const exint_spread_axis *axes = geometry->axes;
    call.window = (exint_window){call.output.shape[0], .y = axes[0].axis, .x = axes[1].axis};
    if (axes[0].spacing > 1 || axes[1].spacing > 1 || axes[0].before < 0 || axes[1].before < 0 ||
        call.input.rows == 0) {
        exint_strided image = call.input;
        EXINT_TRY(exint_spread_image(work, geometry, &image, &call.input));
    } else {
        call.window.y.input = call.input.shape[1], call.window.y.pad = (size_t)axes[0].before;
        call.window.x.input = call.input.shape[2], call.window.x.pad = (size_t)axes[1].before;
    }
    call.epilogue = exint_plain_epilogue(EXINT_FLOAT32);
    call.epilogue.has_residual = call.residual.rank > 0;
    exint_layer_spec spec = {*weights, .groups = geometry->groups, .y = call.window.y, .x = call.window.x,
                             .borrows_weights = true};
    if (exint_backend_of(work)) return exint_backend_of(work)->convolve(work, &spec, &call);
    exint_layer *layer;
    EXINT_TRY(exint_layer_create(work->context, &spec, &layer, work->error));
    exint_status status = exint_layer_run(layer, &call, work->error);
    exint_layer_destroy(layer);
    return status;
}

/* Only noise depends on the order of the axes that share a scale. That of memory spares a copy of the floats. */
static void follow_memory(exint_axes *shared, const exint_strided *tensor) {
    for (int i = 1; i < shared->count; i++)
        for (int *a = shared->axes + i; a > shared->axes && tensor->strides[a[-1]] < tensor->strides[a[0]]; a--) {
            int slower = a[0];
            a[0] = a[-1], a[-1] = slower;
        }
}

exint_status exint_prepare_conv_side(exint_work *work, const exint_train_product *product, const exint_train_tensors *t,
                                     unsigned index, size_t times, exint_strided *codes, exint_strided *factors) {
    exint_side side = t->sides[index];
    const exint_strided *shape = exint_shape_of_side(&side);
    size_t count = shape->shape[index ? shape->rank - 1 : 0];
    exint_request request = {index ? &product->rhs : &product->lhs, t->seed, EXINT_FORWARD_STREAMS + index,
                             .dequantizes = product->lhs.use_fake_quant};
    if (request.format->noise == EXINT_NOISE_NONE) follow_memory(&side.roles.groups[EXINT_DEPTH], shape);
    if (!exint_convolves_bytes(product))
        EXINT_TRY(exint_work_tensor(work, shape, EXINT_FLOAT32, &request.reals));
    else if (side.codes.rank == 0)
        EXINT_TRY(exint_work_tensor(work, shape, EXINT_INT8, &side.codes));
    *codes = exint_convolves_bytes(product) ? side.codes : request.reals;
    float *steps;
    EXINT_TRY(exint_quantize_side(work, &side, &request, &steps));
    EXINT_TRY(exint_repeat_steps(work, steps, side.roles.groups[EXINT_OUTER].count > 0 && !request.dequantizes, 1,
                                 count, times, factors));
    return request.dequantizes ? exint_work_fill(work, factors, 1) : EXINT_OK;
}

static exint_strided outputs_first(const exint_strided *weights) {
    exint_strided moved = *weights;
    for (int axis = 0; axis < 4; axis++)
        moved.shape[(axis + 1) % 4] = weights->shape[axis], moved.strides[(axis + 1) % 4] = weights->strides[axis];
    exint_strided_complete(&moved);
    return moved;
}

exint_status exint_conv_forward(exint_work *work, const exint_train_product *product,
                                const exint_train_geometry *geometry, const exint_train_tensors *tensors) {
    exint_layer_call call = {.output = tensors->output};
    exint_strided weights;
    size_t pixels = call.output.shape[1] * call.output.shape[2];
    EXINT_TRY(exint_prepare_conv_side(work, product, tensors, 0, pixels, &call.input, &call.row_scales));
    EXINT_TRY(exint_prepare_conv_side(work, product, tensors, 1, 1, &weights, &call.scales));
    if (tensors->bias.rank > 0) { /* as a residual it is rounded apart from the product, as by a model's Add */
        float *bias;
        EXINT_TRY(exint_dense_floats(work, &tensors->bias, &bias));
        call.residual = exint_strided_dense(&call.output, EXINT_FLOAT32, bias);
        memset(call.residual.strides, 0, 3 * sizeof *call.residual.strides);
        exint_strided_complete(&call.residual);
    }
    weights = outputs_first(&weights);
    if (weights.strides[3] != (ptrdiff_t)exint_type_size(weights.type)) { /* packing is quick along dense inputs only */
        const exint_strided scattered = weights;
        EXINT_TRY(exint_work_tensor(work, &scattered, scattered.type, &weights));
        EXINT_TRY(exint_work_copy(work, &scattered, &weights));
    }
    return exint_convolve(work, geometry, &weights, call);
}
