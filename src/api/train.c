/* The public training calls: they give each axis its role, and check what depends on that. */
#include "api/train_checks.h"
#include "base/float_mode.h"
#include "base/limits.h"
#include "base/size.h"
#include "train/backend.h"
#include "train/dot.h"
#include "train/groups.h"
#include "train/volume.h"

#include <inttypes.h>

/* Axes outside the mask are outer ones, and the others go to the depth unless they have a role already. */
static void add_other_axes(exint_roles *roles, int rank, uint32_t mask, bool as_depth) {
    for (int axis = 0; axis < rank; axis++) {
        exint_axes *group = &roles->groups[mask >> axis & 1 ? EXINT_DEPTH : EXINT_OUTER];
        if (as_depth || !(mask >> axis & 1)) group->axes[group->count++] = axis;
    }
}

static exint_status share_axes(exint_checked_call *call, size_t index, uint32_t by_default, exint_error *error) {
    const exint_train_format *format = call->formats[index];
    int rank = call->ranks[index];
    if (format->has_shared_axes && format->shared_axes >> rank)
        return exint_fail(error, EXINT_INVALID, "calib_shared_axes names an axis past the %d of %s", rank,
                          exint_side_name(index));
    add_other_axes(&call->tensors.sides[index].roles, rank, format->has_shared_axes ? format->shared_axes : by_default,
                   true);
    return EXINT_OK;
}

static exint_status quantize(exint_work *work, const exint_train_format *format, const exint_train_call *given) {
    exint_checked_call call = {.formats = {format}};
    EXINT_TRY(exint_train_format_check(format, work->error));
    EXINT_TRY(exint_read_train_call(work, given, &call));
    EXINT_TRY(share_axes(&call, 0, UINT32_MAX, work->error));
    const exint_side *side = &call.tensors.sides[0];
    EXINT_TRY(exint_check_train_shapes(&call, call.ranks[0], exint_shape_of_side(side)->shape, 0, work->error));
    exint_request request = {format, call.tensors.seed, .reals = call.tensors.output, .dequantizes = true};
    float *steps;
    return exint_quantize_side(work, side, &request, &steps);
}

static exint_status name_axes(const exint_train_axes *axes, size_t index, exint_checked_call *call,
                              exint_error *error) {
    exint_roles *roles = &call->tensors.sides[index].roles;
    int rank = call->ranks[index];
    uint32_t named = 0;
    for (int g = EXINT_BATCH; g <= EXINT_DEPTH; g += EXINT_DEPTH - EXINT_BATCH) {
        const int *contracting = index ? axes->rhs_contracting : axes->lhs_contracting;
        const int *batch = index ? axes->rhs_batch : axes->lhs_batch;
        int count = g == EXINT_BATCH ? axes->batch_count : axes->contracting_count;
        if (count < 0 || count > rank)
            return exint_fail(error, EXINT_INVALID, "%s has %d axes, so it cannot have %d %s axes",
                              exint_side_name(index), rank, count, g == EXINT_BATCH ? "batch" : "contracting");
        for (int i = 0; i < count; i++) {
            int axis = (g == EXINT_BATCH ? batch : contracting)[i];
            if (axis < 0 || axis >= rank || named >> axis & 1)
                return exint_fail(error, EXINT_INVALID, "axis %d of %s %s", axis, exint_side_name(index),
                                  axis < 0 || axis >= rank ? "does not exist" : "is named twice");
            named |= 1U << axis;
            roles->groups[g].axes[roles->groups[g].count++] = axis;
        }
    }
    add_other_axes(roles, rank, named, false);
    return EXINT_OK;
}

static size_t size_along(const exint_side *side, int group, int i) {
    return exint_shape_of_side(side)->shape[side->roles.groups[group].axes[i]];
}

static exint_status check_contraction(const exint_checked_call *call, exint_error *error) {
    const exint_side *lhs = &call->tensors.sides[0], *rhs = lhs + 1;
    for (int g = EXINT_BATCH; g <= EXINT_DEPTH; g += EXINT_DEPTH - EXINT_BATCH)
        for (int i = 0; i < lhs->roles.groups[g].count; i++)
            if (size_along(lhs, g, i) != size_along(rhs, g, i))
                return exint_fail(error, EXINT_INVALID, "axis %d of lhs has %zu elements, but axis %d of rhs has %zu",
                                  lhs->roles.groups[g].axes[i], size_along(lhs, g, i), rhs->roles.groups[g].axes[i],
                                  size_along(rhs, g, i));
    size_t shape[2 * EXINT_MAX_RANK];
    int rank = 0;
    for (int part = 0; part < 3; part++) {
        const exint_side *side = part == 2 ? rhs : lhs;
        int group = part == 0 ? EXINT_BATCH : EXINT_OUTER;
        for (int i = 0; i < side->roles.groups[group].count; i++) shape[rank++] = size_along(side, group, i);
    }
    if (rank > EXINT_MAX_RANK)
        return exint_fail(error, EXINT_LIMIT, "the output would have %d axes; the limit is %d", rank, EXINT_MAX_RANK);
    size_t columns = exint_axes_size(exint_shape_of_side(rhs), &rhs->roles.groups[EXINT_OUTER]);
    return exint_check_train_shapes(call, rank, shape, columns, error);
}

/* Whether the call has all that a backward product reads. */
static exint_status check_saved(const exint_checked_call *call, const exint_train_config *config, size_t index,
                                exint_error *error) {
    const exint_train_product *product = index ? &config->drhs : &config->dlhs;
    const exint_side *saved = &call->tensors.sides[1 - index];
    const char *name = index ? "drhs" : "dlhs";
    if (call->tensors.sides[index].gradient.rank == 0) return EXINT_OK;
    bool takes_codes = product->rhs.use_fwd_quant == EXINT_YES && !call->group_size;
    if ((takes_codes ? saved->codes : saved->values).rank == 0)
        return exint_fail(error, EXINT_INVALID, "%s needs the %s of %s", name, takes_codes ? "codes" : "values",
                          exint_side_name(1 - index));
    EXINT_TRY(exint_check_seed(call, &product->lhs, error));
    return exint_check_seed(call, &product->rhs, error);
}

static exint_status check_gradient(const exint_checked_call *call, const exint_train_config *config, size_t index,
                                   exint_error *error) {
    const exint_side *saved = &call->tensors.sides[1 - index];
    int shards = index ? config->drhs.shards : config->dlhs.shards;
    if (call->tensors.sides[index].gradient.rank == 0) return EXINT_OK;
    EXINT_TRY(check_saved(call, config, index, error));
    size_t length = saved->roles.groups[EXINT_OUTER].count > 0 ? size_along(saved, EXINT_OUTER, 0) : 1;
    if (shards == 0 || length % (size_t)shards == 0) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "%s cannot cut a contracted axis of %zu into %d equal shards",
                      index ? "drhs" : "dlhs", length, shards);
}

static exint_status check_grouped(const exint_work *work, const exint_checked_call *call) {
    const exint_side *lhs = &call->tensors.sides[0];
    const char *lacks = exint_backend_of(work)                     ? "runs only on the CPU"
                        : lhs->roles.groups[EXINT_BATCH].count > 0 ? "has no batch axes"
                        : lhs->codes.rank > 0                      ? "stores no codes of lhs"
                                                                   : NULL;
    return lacks ? exint_fail(work->error, EXINT_UNSUPPORTED, "a product with a group_size %s", lacks) : EXINT_OK;
}

static exint_status dot(exint_work *work, const exint_train_config *given_config, const exint_train_axes *given_axes,
                        const exint_train_call *given, bool is_backward) {
    exint_error *error = work->error;
    exint_train_config config;
    exint_train_axes axes;
    EXINT_TRY(exint_train_config_check(given_config, error));
    EXINT_TRY(exint_read_sized(given_config, &config, sizeof config, "exint_train_config", error));
    if (!given_axes) return exint_fail(error, EXINT_INVALID, "axes is NULL");
    EXINT_TRY(exint_read_sized(given_axes, &axes, sizeof axes, "exint_train_axes", error));
    exint_checked_call call = {.formats = {&config.fwd.lhs, &config.fwd.rhs},
                               .group_size = (size_t)config.group_size,
                               .is_backward = is_backward};
    EXINT_TRY(exint_read_train_call(work, given, &call));
    for (size_t i = 0; i < 2; i++) EXINT_TRY(name_axes(&axes, i, &call, error));
    if (call.group_size) EXINT_TRY(check_grouped(work, &call));
    EXINT_TRY(check_contraction(&call, error));
    if (!is_backward)
        return (call.group_size ? exint_grouped_forward : exint_dot_forward)(work, &config, &call.tensors);
    for (size_t i = 0; i < 2; i++) EXINT_TRY(check_gradient(&call, &config, i, error));
    return (call.group_size ? exint_grouped_backward : exint_dot_backward)(work, &config, &call.tensors);
}

/* One spatial axis of an exint_train_window. */
typedef struct {
    int64_t sizes[3];
    int before, after;
} window_axis;

static exint_status read_spread_axis(window_axis given, size_t input, size_t kernel, exint_spread_axis *spread,
                                     exint_error *error) {
    const int64_t *sizes = given.sizes;
    static const char *const names[] = {"stride", "lhs_dilation", "rhs_dilation"};
    size_t read[EXINT_COUNT(names)];
    for (size_t j = 0; j < EXINT_COUNT(names); j++) {
        if (sizes[j] < 0 || sizes[j] > EXINT_MAX_WINDOW)
            return exint_fail(error, EXINT_INVALID, "%s is %" PRId64 "; expected 1 to %d", names[j], sizes[j],
                              EXINT_MAX_WINDOW);
        read[j] = exint_max((size_t)sizes[j], 1);
    }
    ptrdiff_t before = given.before, after = given.after;
    if (kernel < 1 || kernel > EXINT_MAX_WINDOW || before > EXINT_MAX_WINDOW || after > EXINT_MAX_WINDOW ||
        input > INT32_MAX)
        return exint_fail(error, EXINT_INVALID, "a kernel must have 1 to %d taps along an axis, and no more padding",
                          EXINT_MAX_WINDOW);
    ptrdiff_t length = (ptrdiff_t)(input > 0 ? (input - 1) * read[1] + 1 : 0) + before + after;
    exint_axis axis = {length > 0 ? (size_t)length : 0, 0, kernel, read[0], read[2], 0};
    if (axis.input < exint_axis_reach(&axis))
        return exint_fail(error, EXINT_INVALID, "the kernel spans %zu, but the padded input only %zu",
                          exint_axis_reach(&axis), axis.input);
    axis.output = (axis.input - exint_axis_reach(&axis)) / axis.stride + 1;
    *spread = (exint_spread_axis){axis, read[1], before};
    return EXINT_OK;
}

static exint_status read_geometry(const exint_train_window *given, const exint_checked_call *call,
                                  exint_spread_axis *depth, exint_train_geometry *geometry, exint_error *error) {
    exint_train_window w;
    EXINT_TRY(exint_read_sized(given, &w, sizeof w, "exint_train_window", error));
    const size_t *x = exint_shape_of_side(&call->tensors.sides[0])->shape;
    const size_t *kernel = exint_shape_of_side(&call->tensors.sides[1])->shape;
    const int rank = call->ranks[0];
    size_t shape[] = {x[0], 0, 0, 0, 0}, *planes = shape + rank - 4;
    if (rank == 5) { /* what is left then lies as for images */
        window_axis along = {
            {w.depth_stride, w.depth_lhs_dilation, w.depth_rhs_dilation}, w.depth_padding[0], w.depth_padding[1]};
        EXINT_TRY(read_spread_axis(along, *++x, *kernel++, depth, error));
        shape[1] = depth->axis.output;
    }
    size_t groups = geometry->groups = w.groups == 0 ? 1 : (size_t)w.groups;
    if (w.groups < 0 || x[3] % groups != 0 || x[3] / groups != kernel[2] || kernel[3] % groups != 0)
        return exint_fail(error, EXINT_INVALID,
                          "lhs has %zu channels, which does not fit %d group(s) of a kernel from %zu channels to %zu",
                          x[3], (int)groups, kernel[2], kernel[3]);
    for (int i = 0; i < 2; i++) {
        window_axis along = {{w.stride[i], w.lhs_dilation[i], w.rhs_dilation[i]}, w.padding[i], w.padding[2 + i]};
        EXINT_TRY(read_spread_axis(along, x[1 + i], kernel[i], &geometry->axes[i], error));
        planes[1 + i] = geometry->axes[i].axis.output;
    }
    planes[3] = kernel[3];
    return exint_check_train_shapes(call, rank, shape, kernel[3], error);
}

/* A backward product in float takes the other side as the forward pass had it, and so may have to quantize it again. */
static exint_status check_conv_gradient(const exint_checked_call *call, const exint_train_config *config, size_t index,
                                        exint_error *error) {
    const exint_side *saved = &call->tensors.sides[1 - index];
    if (exint_quantizes(index ? &config->drhs : &config->dlhs)) return check_saved(call, config, index, error);
    if (call->tensors.sides[index].gradient.rank == 0 || saved->codes.rank > 0) return EXINT_OK;
    if (saved->values.rank == 0)
        return exint_fail(error, EXINT_INVALID, "%s has neither values nor codes", exint_side_name(1 - index));
    return exint_check_seed(call, call->formats[1 - index], error);
}

static exint_status convolve(exint_work *work, const exint_train_config *config, const exint_train_window *window,
                             const exint_train_call *given, bool is_backward) {
    const exint_train_product *product = &config->fwd;
    exint_error *error = work->error;
    if (exint_type_size(product->accumulator) == 2)
        return exint_fail(error, EXINT_UNSUPPORTED, "a convolution has no accumulator of 16 bits");
    exint_checked_call call = {.formats = {&product->lhs, &product->rhs}, .is_backward = is_backward};
    EXINT_TRY(exint_read_train_call(work, given, &call));
    const int rank = call.ranks[0] == 5 ? 5 : 4;
    const uint32_t summed_axes[] = {(1U << rank) - 2, (1U << (rank - 1)) - 1};
    for (size_t i = 0; i < 2; i++) {
        const exint_train_format *format = call.formats[i];
        if (call.ranks[i] != rank)
            return exint_fail(error, EXINT_INVALID, "%s has %d axes; expected %d", exint_side_name(i), call.ranks[i],
                              rank);
        if (format->has_shared_axes && summed_axes[i] & ~format->shared_axes && !product->lhs.use_fake_quant)
            return exint_fail(error, EXINT_INVALID,
                              "%s.calib_shared_axes leaves out an axis that is summed over, which needs use_fake_quant",
                              exint_side_name(i));
        EXINT_TRY(check_conv_gradient(&call, config, 1 - i, error));
        EXINT_TRY(share_axes(&call, i, summed_axes[i], error));
    }
    exint_train_geometry geometry;
    exint_spread_axis depth;
    EXINT_TRY(read_geometry(window, &call, &depth, &geometry, error));
    if (rank == 5)
        return is_backward ? exint_volume_backward(work, config, &depth, &geometry, &call.tensors)
                           : exint_volume_forward(work, product, &depth, &geometry, &call.tensors);
    return is_backward ? exint_conv_backward(work, config, &geometry, &call.tensors)
                       : exint_conv_forward(work, product, &geometry, &call.tensors);
}

/* With backward products that are in float. */
static exint_status convolve_by_product(exint_work *work, const exint_train_product *product,
                                        const exint_train_window *window, const exint_train_call *given,
                                        bool is_backward) {
    EXINT_TRY(exint_check_forward(product, "", work->error));
    return convolve(work, &(exint_train_config){.fwd = *product}, window, given, is_backward);
}

static exint_status convolve_backward(exint_work *work, const exint_train_config *given_config,
                                      const exint_train_window *window, const exint_train_call *given) {
    exint_train_config config;
    EXINT_TRY(exint_train_config_check(given_config, work->error));
    EXINT_TRY(exint_read_sized(given_config, &config, sizeof config, "exint_train_config", work->error));
    return convolve(work, &config, window, given, true);
}

/* The body of a public function, given a call on `work`. */
#define RETURN_WORK(call)                                                                                              \
    exint_work work = {context, .error = error};                                                                       \
    exint_float_mode mode = exint_float_mode_enter();                                                                  \
    exint_status status = exint_work_free(&work, (call));                                                              \
    exint_float_mode_restore(mode);                                                                                    \
    return status

exint_status exint_train_quantize(exint_context *context, const exint_train_format *format,
                                  const exint_train_call *call, exint_error *error) {
    RETURN_WORK(quantize(&work, format, call));
}

exint_status exint_train_dot(exint_context *context, const exint_train_config *config, const exint_train_axes *axes,
                             const exint_train_call *call, exint_error *error) {
    RETURN_WORK(dot(&work, config, axes, call, false));
}

exint_status exint_train_dot_gradients(exint_context *context, const exint_train_config *config,
                                       const exint_train_axes *axes, const exint_train_call *call, exint_error *error) {
    RETURN_WORK(dot(&work, config, axes, call, true));
}

exint_status exint_train_conv(exint_context *context, const exint_train_product *product,
                              const exint_train_window *window, const exint_train_call *call, exint_error *error) {
    RETURN_WORK(convolve_by_product(&work, product, window, call, false));
}

exint_status exint_train_conv_gradients(exint_context *context, const exint_train_product *product,
                                        const exint_train_window *window, const exint_train_call *call,
                                        exint_error *error) {
    RETURN_WORK(convolve_by_product(&work, product, window, call, true));
}

exint_status exint_train_conv_quantized_gradients(exint_context *context, const exint_train_config *config,
                                                  const exint_train_window *window, const exint_train_call *call,
                                                  exint_error *error) {
    RETURN_WORK(convolve_backward(&work, config, window, call));
}
