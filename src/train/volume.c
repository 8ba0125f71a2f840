/* Each plane of the output is an image of its own, whose channels are the volume's channels times the taps along the
 * depth. They lie in the order that a model's Conv gives them, so float sums have its bits. */
#include "train/volume.h"

#include "base/size.h"
#include "train/backend.h"

static const exint_train_product in_float;
static const exint_roles image_roles = {{{0}, {1, {0}}, {3, {1, 2, 3}}}};
static const exint_roles kernel_roles = {{{0}, {1, {3}}, {3, {0, 1, 2}}}};

/* A tensor with that index along an axis, which it then lacks. */
static exint_strided at_index(exint_strided t, int axis, size_t index) {
    t.data += (ptrdiff_t)index * t.strides[axis];
    for (t.rank--; axis < t.rank; axis++) t.shape[axis] = t.shape[axis + 1], t.strides[axis] = t.strides[axis + 1];
    exint_strided_complete(&t);
    return t;
}

/* A dense tensor with an axis and the next as one. */
static exint_strided joined(exint_strided t, int axis) {
    t.shape[axis + 1] *= t.shape[axis];
    return at_index(t, axis, 0);
}

typedef exint_status plane_action(const exint_work *work, const exint_strided *plane, const exint_strided *tap);

/* Pairs each tap of unfolded[N, outputs, H, W, C, taps] with the plane of volume[N, D, H, W, C] that it sees, if any.
 */
static exint_status for_each_tap(const exint_work *work, const exint_spread_axis *depth, const exint_strided *volume,
                                 const exint_strided *unfolded, plane_action *act) {
    for (size_t output = 0; output < depth->axis.output; output++)
        for (size_t i = 0; i < depth->axis.kernel; i++) {
            ptrdiff_t place = (ptrdiff_t)(output * depth->axis.stride + i * depth->axis.dilation) - depth->before;
            size_t index = (size_t)place / depth->spacing;
            if (place < 0 || (size_t)place % depth->spacing != 0 || index >= volume->shape[1]) continue;
            const exint_strided plane = at_index(*volume, 1, index);
            const exint_strided tap = at_index(at_index(*unfolded, 5, i), 1, output);
            EXINT_TRY(act(work, &plane, &tap));
        }
    return EXINT_OK;
}

static exint_status add_tap(const exint_work *work, const exint_strided *plane, const exint_strided *tap) {
    if (exint_backend_of(work)) return exint_backend_of(work)->add(work, plane, tap);
    for (size_t row = 0; row < plane->rows; row++) {
        const exint_strip to = exint_strided_strip(plane, row, 0), from = exint_strided_strip(tap, row, 0);
        for (size_t c = 0; c < plane->length; c++) ((float *)to.data)[c] += *(float *)exint_strip_from(from, c).data;
    }
    return EXINT_OK;
}

static exint_status take_unfolded(exint_work *work, const exint_spread_axis *depth, const exint_strided *volume,
                                  exint_type type, exint_strided *unfolded) {
    exint_strided like = *volume;
    like.rank = 6, like.shape[1] = depth->axis.output, like.shape[5] = depth->axis.kernel;
    return exint_work_tensor(work, &like, type, unfolded);
}

static exint_strided as_images(const exint_strided *unfolded) { return joined(joined(*unfolded, 4), 0); }

static exint_status unfold(exint_work *work, const exint_spread_axis *depth, exint_strided *volume) {
    exint_strided unfolded;
    EXINT_TRY(take_unfolded(work, depth, volume, volume->type, &unfolded));
    EXINT_TRY(exint_work_fill(work, &unfolded, 0));
    EXINT_TRY(for_each_tap(work, depth, volume, &unfolded, exint_work_copy));
    *volume = as_images(&unfolded);
    return EXINT_OK;
}

/* [Z, Y, X, C, K] as [Y, X, C, Z, K]. */
static exint_strided taps_within_channels(const exint_strided *kernel) {
    static const int from[] = {1, 2, 3, 0};
    exint_strided turned = *kernel;
    for (int i = 0; i < 4; i++) turned.shape[i] = kernel->shape[from[i]], turned.strides[i] = kernel->strides[from[i]];
    exint_strided_complete(&turned);
    return turned;
}

static exint_status flatten_kernel(exint_work *work, exint_strided *kernel) {
    const exint_strided turned = taps_within_channels(kernel);
    exint_strided dense;
    EXINT_TRY(exint_work_tensor(work, &turned, turned.type, &dense));
    *kernel = joined(dense, 2);
    return exint_work_copy(work, &turned, &dense);
}

/* The side of the convolution of images, as codes and steps. */
static exint_status unfold_side(exint_work *work, const exint_train_product *product, const exint_spread_axis *depth,
                                const exint_train_tensors *t, unsigned index, exint_side *side) {
    *side = (exint_side){.roles = index ? kernel_roles : image_roles};
    EXINT_TRY(
        exint_prepare_conv_side(work, product, t, index, index ? 1 : depth->axis.output, &side->codes, &side->steps));
    return index ? flatten_kernel(work, &side->codes) : unfold(work, depth, &side->codes);
}

exint_status exint_volume_forward(exint_work *work, const exint_train_product *product, const exint_spread_axis *depth,
                                  const exint_train_geometry *planes, const exint_train_tensors *tensors) {
    exint_train_tensors images = {.bias = tensors->bias};
    for (unsigned i = 0; i < 2; i++) EXINT_TRY(unfold_side(work, product, depth, tensors, i, &images.sides[i]));
    exint_strided output;
    EXINT_TRY(exint_work_tensor(work, &tensors->output, tensors->output.type, &output));
    images.output = joined(output, 0);
    EXINT_TRY(exint_conv_forward(work, images.sides->codes.type == EXINT_INT8 ? product : &in_float, planes, &images));
    return exint_work_copy(work, &output, &tensors->output);
}

/* The side of the convolution of images, as floats: code * step, unless its backward product takes the values. */
static exint_status unfold_saved_side(exint_work *work, const exint_train_config *config,
                                      const exint_spread_axis *depth, const exint_train_tensors *tensors,
                                      unsigned index, exint_side *side) {
    const exint_train_product *reader = index ? &config->dlhs : &config->drhs;
    const bool takes_values = exint_quantizes(reader) && reader->rhs.use_fwd_quant != EXINT_YES;
    exint_train_product dequantizing = takes_values ? in_float : config->fwd;
    dequantizing.lhs.use_fake_quant = true;
    exint_train_tensors t = *tensors;
    exint_side *saved = &t.sides[index];
    if (takes_values) saved->codes = saved->steps = (exint_strided){0};
    if (saved->codes.rank > 0) saved->values = (exint_strided){0};
    EXINT_TRY(unfold_side(work, &dequantizing, depth, &t, index, side));
    *side = (exint_side){.values = side->codes, .roles = side->roles};
    return EXINT_OK;
}

exint_status exint_volume_backward(exint_work *work, const exint_train_config *config, const exint_spread_axis *depth,
                                   const exint_train_geometry *planes, const exint_train_tensors *tensors) {
    const exint_side *lhs = &tensors->sides[0], *rhs = lhs + 1;
    exint_train_tensors images = {.sides = {{.roles = image_roles}, {.roles = kernel_roles}}, .seed = tensors->seed};
    exint_strided output, unfolded, volume, kernel, turned = {0};
    EXINT_TRY(exint_work_tensor(work, &tensors->output, tensors->output.type, &output));
    EXINT_TRY(exint_work_copy(work, &tensors->output, &output));
    images.output = joined(output, 0);
    for (unsigned i = 0; i < 2; i++)
        if (tensors->sides[1 - i].gradient.rank > 0)
            EXINT_TRY(unfold_saved_side(work, config, depth, tensors, i, &images.sides[i]));
    if (lhs->gradient.rank > 0) {
        EXINT_TRY(take_unfolded(work, depth, &lhs->gradient, EXINT_FLOAT32, &unfolded));
        images.sides[0].gradient = as_images(&unfolded);
    }
    if (rhs->gradient.rank > 0) {
        turned = taps_within_channels(&rhs->gradient);
        EXINT_TRY(exint_work_tensor(work, &turned, EXINT_FLOAT32, &kernel));
        images.sides[1].gradient = joined(kernel, 2);
    }
    exint_train_config of_floats = {.dlhs = config->dlhs, .drhs = config->drhs};
    of_floats.dlhs.rhs.use_fwd_quant = of_floats.drhs.rhs.use_fwd_quant = EXINT_UNSET;
    EXINT_TRY(exint_conv_backward(work, &of_floats, planes, &images));
    if (lhs->gradient.rank > 0) {
        EXINT_TRY(exint_work_tensor(work, &lhs->gradient, EXINT_FLOAT32, &volume));
        EXINT_TRY(exint_work_fill(work, &volume, 0));
        EXINT_TRY(for_each_tap(work, depth, &volume, &unfolded, add_tap));
        EXINT_TRY(exint_work_copy(work, &volume, &lhs->gradient));
    }
    if (rhs->gradient.rank > 0) EXINT_TRY(exint_work_copy(work, &kernel, &turned));
    EXINT_TRY(exint_clip_gradient(work, lhs, &config->fwd.lhs));
    return exint_clip_gradient(work, rhs, &config->fwd.rhs);
}
