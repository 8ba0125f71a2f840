/* A convolution's gradients: this file quantizes the operands of each backward product, as a contraction does. Scales
 * cannot vary along what is summed, so the images' gradient has one for each image and each input channel, and the
 * weights' gradient one for each output channel and each input channel. */
#include "train/conv_gradients.h"

#include "base/size.h"

exint_strided exint_windows_of(const exint_train_geometry *geometry, const exint_strided *spread) {
    exint_strided image = exint_grouped(*spread, geometry->groups), w = image;
    w.rank = WINDOW_RANK;
    for (int i = 0; i < 2; i++) {
        const exint_axis *a = &geometry->axes[i].axis;
        w.shape[Y + i] = a->output, w.strides[Y + i] = image.strides[1 + i] * (ptrdiff_t)a->stride;
        w.shape[KY + i] = a->kernel, w.strides[KY + i] = image.strides[1 + i] * (ptrdiff_t)a->dilation;
        w.shape[GROUP + i] = image.shape[3 + i], w.strides[GROUP + i] = image.strides[3 + i];
    }
    exint_strided_complete(&w);
    return w;
}

/* One backward product of a call. */
typedef struct {
    const exint_train_config *config;
    const exint_train_tensors *tensors;
    unsigned index; /* of the side whose gradient it gives */
    size_t groups;
} backward;

static const exint_train_product *product_of(const backward *b) {
    return b->index ? &b->config->drhs : &b->config->dlhs;
}

static const exint_train_format *forward_format(const backward *b, unsigned index) {
    return index ? &b->config->fwd.rhs : &b->config->fwd.lhs;
}

/* The other side as the forward pass multiplied it, in floats. */
static exint_status dequantize_saved(exint_work *work, const backward *b, exint_strided *reals) {
    unsigned other = 1 - b->index;
    exint_side side = b->tensors->sides[other];
    if (side.codes.rank > 0) side.values = (exint_strided){0};
    EXINT_TRY(exint_work_tensor(work, exint_shape_of_side(&side), EXINT_FLOAT32, reals));
    exint_request request = {forward_format(b, other), b->tensors->seed, EXINT_FORWARD_STREAMS + other, .reals = *reals,
                             .dequantizes = true};
    float *steps;
    return exint_quantize_side(work, &side, &request, &steps);
}

/* The product's left or right operand as dense codes, or else as the floats that they stand for. */
static exint_status quantize_operand(exint_work *work, const backward *b, unsigned is_right, exint_side side,
                                     exint_request request, exint_conv_operand *operand) {
    const exint_train_product *product = product_of(b);
    request.format = is_right ? &product->rhs : &product->lhs;
    request.seed = b->tensors->seed;
    request.stream = (b->index ? EXINT_DRHS_STREAMS : EXINT_DLHS_STREAMS) + is_right;
    request.dequantizes = !exint_convolves_bytes(product);
    EXINT_TRY(
        exint_work_tensor(work, &side.values, request.dequantizes ? EXINT_FLOAT32 : EXINT_INT8, &operand->values));
    *(request.dequantizes ? &request.reals : &side.codes) = operand->values;
    float *steps;
    EXINT_TRY(exint_quantize_side(work, &side, &request, &steps));
    operand->steps = request.dequantizes ? NULL : steps;
    return EXINT_OK;
}

/* With use_fwd_quant, the forward steps lie along what is summed, and so are multiplied into the output's gradient. */
static exint_status quantize_output(exint_work *work, const backward *b, exint_conv_operand *operand) {
    static const exint_roles by_image = {{{0}, {1, {0}}, {3, {1, 2, 3}}}},
                             by_channel = {{{0}, {1, {3}}, {3, {0, 1, 2}}}};
    const exint_strided *g = &b->tensors->output;
    exint_strided factors = {0};
    if (product_of(b)->rhs.use_fwd_quant == EXINT_YES) {
        size_t pixels = g->shape[1] * g->shape[2];
        float *steps;
        EXINT_TRY(exint_dense_floats(work, &b->tensors->sides[1 - b->index].steps, &steps));
        EXINT_TRY(b->index ? exint_repeat_steps(work, steps, true, 1, g->shape[0], pixels, &factors)
                           : exint_repeat_steps(work, steps, true, pixels, g->shape[3], 1, &factors));
    }
    return quantize_operand(work, b, 0, (exint_side){*g, .roles = b->index ? by_channel : by_image},
                            (exint_request){.factors = (const float *)factors.data}, operand);
}

/* Axis i of the result is axis order[i] of the tensor. */
static exint_strided permuted(const exint_strided *tensor, const int *order) {
    exint_strided t = *tensor;
    for (int i = 0; i < t.rank; i++) t.shape[i] = tensor->shape[order[i]], t.strides[i] = tensor->strides[order[i]];
    exint_strided_complete(&t);
    return t;
}

static exint_status quantize_saved(exint_work *work, const backward *b, exint_conv_operand *operand) {
    const exint_side *saved = &b->tensors->sides[1 - b->index];
    bool takes_codes = product_of(b)->rhs.use_fwd_quant == EXINT_YES;
    exint_strided source = takes_codes ? saved->codes : saved->values;
    exint_request request = {.has_halves =
                                 source.type == EXINT_INT8 && !forward_format(b, 1 - b->index)->preserve_zero};
    if (b->index)
        return quantize_operand(work, b, 1, (exint_side){source, .roles = {{{0}, {1, {3}}, {3, {0, 1, 2}}}}}, request,
                                operand);

    exint_strided grouped = exint_grouped(source, b->groups), transposed = permuted(&grouped, (int[]){3, 2, 0, 1, 4});
    EXINT_TRY(quantize_operand(work, b, 1, (exint_side){transposed, .roles = {{{1, {0}}, {1, {1}}, {3, {2, 3, 4}}}}},
                               request, operand));
    const exint_strided made = operand->values;
    if (operand->steps) {
        const size_t *n = made.shape;
        operand->values = exint_strided_dense(&(exint_strided){.rank = 4, .shape = {n[0] * n[1], n[2], n[3], n[4]}},
                                              EXINT_INT8, made.data);
        return EXINT_OK;
    }
    EXINT_TRY(exint_work_tensor(work, &source, EXINT_FLOAT32, &operand->values));
    exint_strided from = permuted(&made, (int[]){2, 3, 1, 0, 4}), to = exint_grouped(operand->values, b->groups);
    return exint_work_copy(work, &from, &to);
}

static exint_status find_gradient(exint_work *work, const backward *b, const exint_train_geometry *geometry) {
    const exint_train_product *product = product_of(b);
    const exint_side *side = &b->tensors->sides[b->index];
    exint_conv_gradient job = {geometry, .output.values = b->tensors->output, .result = side->gradient};
    if (job.output.values.rows == 0 || job.output.values.length == 0) return exint_work_fill(work, &job.result, 0);
    if (exint_quantizes(product)) {
        EXINT_TRY(quantize_output(work, b, &job.output));
        EXINT_TRY(quantize_saved(work, b, &job.saved));
    } else {
        EXINT_TRY(dequantize_saved(work, b, &job.saved.values));
    }
    if (exint_convolves_bytes(product))
        EXINT_TRY(b->index ? exint_integer_weight_gradient(work, &job) : exint_integer_image_gradient(work, &job));
    else
        EXINT_TRY(b->index ? exint_float_weight_gradient(work, &job) : exint_float_image_gradient(work, &job));
    return exint_clip_gradient(work, side, forward_format(b, b->index));
}

exint_status exint_conv_backward(exint_work *work, const exint_train_config *config,
                                 const exint_train_geometry *geometry, const exint_train_tensors *tensors) {
    exint_train_tensors t = *tensors;
    if (exint_quantizes(&config->dlhs) && exint_quantizes(&config->drhs) && !exint_strided_is_plain(&t.output)) {
        EXINT_TRY(exint_work_tensor(work, &tensors->output, t.output.type, &t.output)); /* once for both */
        EXINT_TRY(exint_work_copy(work, &tensors->output, &t.output));
    }
    for (unsigned i = 0; i < 2; i++) {
        const exint_strided *gradient = &t.sides[i].gradient;
        if (gradient->rank == 0 || gradient->rows == 0 || gradient->length == 0) continue;
        exint_work own = exint_part_of(work);
        EXINT_TRY(exint_work_free(&own, find_gradient(&own, &(backward){config, &t, i, geometry->groups}, geometry)));
    }
    return EXINT_OK;
}
