/* Resize, an axis at a time from the last to the first. That order fixes the bits, whatever the layout. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "ops/resample.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"

typedef enum { NEAREST, LINEAR, CUBIC } resize_mode;
typedef enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, TF_NEAREST, TF_CROP } coordinate_mode;
typedef enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL } nearest_mode;
typedef enum { STRETCH, NOT_LARGER, NOT_SMALLER } aspect_policy;

/* The scale is over / under: kept apart, so that coordinates that should be whole are. */
typedef struct {
    int64_t inputs, outputs;
    double over, under;
    double start, end; /* of the region that TF_CROP takes, as fractions of the axis */
} resized_axis;

typedef struct {
    int mode, coordinates, nearest;
    bool antialias, excludes_outside;
    double cubic_a;
    resized_axis axes[EXINT_MAX_RANK];
} resizing;

static exint_status read_listed_axes(exint_call *call, exint_shape *list) {
    const exint_attribute *axes = exint_attribute_find(call->node, "axes");
    *list = (exint_shape){call->in->shape.rank, {0, 1, 2, 3, 4, 5, 6, 7}};
    if (!axes) return EXINT_OK;
    exint_view given;
    unsigned mask;
    EXINT_TRY(exint_known_view(call, EXINT_INT64, &(exint_shape){1, {(int64_t)axes->count}}, axes->ints, &given));
    return exint_read_axes(call, &given, list->rank, list, &mask);
}

static void keep_aspect_ratio(resizing *r, const exint_shape *list, aspect_policy policy) {
    resized_axis chosen = r->axes[list->dims[0]];
    for (int i = 1; i < list->rank; i++) {
        const resized_axis *axis = &r->axes[list->dims[i]];
        if ((axis->over * chosen.under < chosen.over * axis->under) == (policy == NOT_LARGER)) chosen = *axis;
    }
    for (int i = 0; i < list->rank; i++) {
        resized_axis *axis = &r->axes[list->dims[i]];
        double size = chosen.under ? (double)axis->inputs * chosen.over / chosen.under + 0.5 : 0;
        *axis = (resized_axis){
            .inputs = axis->inputs, .outputs = (int64_t)fmin(size, 0x1p62), .over = chosen.over, .under = chosen.under};
    }
}

static exint_status read_sizes(exint_call *call, resizing *r) {
    exint_view *scales = exint_given(call, 2), *sizes = exint_given(call, 3);
    bool by_scales = scales && exint_view_count(scales), by_sizes = sizes && exint_view_count(sizes);
    exint_shape list;
    int policy;
    EXINT_TRY(read_listed_axes(call, &list));
    EXINT_TRY(exint_read_choice(call, "keep_aspect_ratio_policy", "stretch not_larger not_smaller", &policy));
    if (by_scales == by_sizes || exint_view_count(by_scales ? scales : sizes) != (size_t)list.rank)
        return exint_fail(call->error, EXINT_INVALID, "expected either scales or sizes, with %d entries", list.rank);
    const double *numbers;
    EXINT_TRY(exint_read_array(call, by_scales ? scales : sizes, EXINT_FLOAT64, (void *)&numbers));
    for (int i = 0; i < call->in->shape.rank; i++)
        r->axes[i] = (resized_axis){
            .inputs = call->in->shape.dims[i], .outputs = call->in->shape.dims[i], .over = 1, .under = 1};
    for (int i = 0; i < list.rank; i++) {
        resized_axis *axis = &r->axes[list.dims[i]];
        double inputs = (double)axis->inputs, size = by_scales ? inputs * numbers[i] : numbers[i];
        if (!(size >= 0 && size < 0x1p62) || (by_scales ? numbers[i] <= 0 : size > 0 && !axis->inputs))
            return exint_fail(call->error, EXINT_INVALID, "a %s of %g does not fit an axis of size %.0f",
                              by_scales ? "scale" : "size", numbers[i], inputs);
        /* A scale stands for the fraction that rounds to it: 10 times 0.7 is 7. */
        if (size < 0x1p24) size = (float)size;
        *axis = (resized_axis){
            .inputs = axis->inputs, .outputs = (int64_t)size, .over = numbers[i], .under = by_scales ? 1 : inputs};
    }
    if (by_sizes && policy != STRETCH) keep_aspect_ratio(r, &list, policy);
    return EXINT_OK;
}

static exint_status read_region(exint_call *call, resizing *r) {
    if (call->in->form.quant || call->out->form.quant) return exint_decline(call, "it may extrapolate");
    exint_shape list;
    EXINT_TRY(read_listed_axes(call, &list));
    if (!exint_given(call, 1) || exint_view_count(&call->in[1]) != 2 * (size_t)list.rank)
        return exint_fail(call->error, EXINT_INVALID, "tf_crop_and_resize needs a roi with %d entries", 2 * list.rank);
    const float *bounds;
    EXINT_TRY(exint_read_array(call, &call->in[1], EXINT_FLOAT32, (void *)&bounds));
    for (int i = 0; i < call->in->shape.rank; i++) r->axes[i].end = 1;
    for (int i = 0; i < list.rank; i++) {
        resized_axis *axis = &r->axes[list.dims[i]];
        axis->start = bounds[i];
        axis->end = bounds[list.rank + i];
        if (!isfinite(axis->start) || !isfinite(axis->end))
            return exint_fail(call->error, EXINT_INVALID, "its roi is not finite");
    }
    return EXINT_OK;
}

static bool is_cropped(const resizing *r, const resized_axis *axis) {
    return r->coordinates == TF_CROP && (axis->start != 0 || axis->end != 1);
}

static exint_status read_resizing(exint_call *call, resizing *r) {
    *r = (resizing){.antialias = exint_int_attribute(call->node, "antialias", 0),
                    .excludes_outside = exint_int_attribute(call->node, "exclude_outside", 0),
                    .cubic_a = exint_float_attribute(call->node, "cubic_coeff_a", -0.75F)};
    EXINT_TRY(exint_read_choice(call, "mode", "nearest linear cubic", &r->mode));
    EXINT_TRY(exint_read_choice(call, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil", &r->nearest));
    EXINT_TRY(exint_read_choice(
        call, "coordinate_transformation_mode",
        "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric tf_half_pixel_for_nn "
        "tf_crop_and_resize",
        &r->coordinates));
    EXINT_TRY(read_sizes(call, r));
    return r->coordinates == TF_CROP ? read_region(call, r) : EXINT_OK;
}

/* Where an output lies in the input. */
static double coordinate(const resizing *r, const resized_axis *axis, int64_t output) {
    double at = (double)output, inputs = (double)axis->inputs, outputs = (double)axis->outputs;
    double centre = (at + 0.5) * axis->under / axis->over;
    switch (r->coordinates) {
    case SYMMETRIC: return (inputs - outputs * axis->under / axis->over) / 2 + centre - 0.5;
    case PYTORCH: return outputs > 1 ? centre - 0.5 : 0;
    case ALIGN_CORNERS: return outputs > 1 ? at * (inputs - 1) / (outputs - 1) : 0;
    case ASYMMETRIC: return at * axis->under / axis->over;
    case TF_NEAREST: return centre;
    case TF_CROP:
        if (outputs <= 1) return (axis->start + axis->end) / 2 * (inputs - 1);
        return (float)(axis->start * (inputs - 1) + at * (axis->end - axis->start) * (inputs - 1) / (outputs - 1));
    default: return centre - 0.5;
    }
}

static size_t inside(const resized_axis *axis, double place) {
    return (size_t)fmax(0, fmin(place, (double)axis->inputs - 1));
}

static size_t nearest_place(const resizing *r, const resized_axis *axis, int64_t output) {
    double at = coordinate(r, axis, output);
    if (axis->under == 1 && fabs(at) < 0x1p16) at = (float)at; /* for the same reason as the size */
    if (r->nearest == PREFER_FLOOR || r->nearest == CEIL) return inside(axis, ceil(r->nearest == CEIL ? at : at - 0.5));
    return inside(axis, floor(r->nearest == FLOOR ? at : at + 0.5));
}

static double weight_at(const resizing *r, double distance) {
    double a = r->cubic_a, d = fabs(distance);
    if (r->mode == LINEAR) return fmax(0, 1 - d);
    if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static exint_status make_taps(exint_call *call, const resizing *r, const resized_axis *axis, exint_taps *taps) {
    double shrink = r->antialias ? fmin(axis->over / axis->under, 1) : 1;
    size_t reach = (size_t)ceil((r->mode == CUBIC ? 2 : 1) / shrink), count = r->mode == NEAREST ? 1 : 2 * reach;
    size_t *places;
    float *weights = NULL;
    EXINT_TRY(exint_take(call, (size_t)axis->outputs, count * sizeof *places, (void *)&places));
    if (r->mode != NEAREST)
        EXINT_TRY(exint_take(call, (size_t)axis->outputs, count * sizeof *weights, (void *)&weights));
    *taps = (exint_taps){.count = count, .places = places, .weights = weights};
    for (int64_t o = 0; !weights && o < axis->outputs; o++) places[o] = nearest_place(r, axis, o);
    for (int64_t o = 0; weights && o < axis->outputs; o++, places += count, weights += count) {
        double at = coordinate(r, axis, o), first = floor(at) + 1 - (double)reach, total = 0;
        for (size_t t = 0; t < count; t++) {
            double place = first + (double)t;
            places[t] = inside(axis, place);
            if (r->excludes_outside && (double)places[t] != place) continue;
            total += weights[t] = (float)weight_at(r, (place - at) * shrink);
        }
        for (size_t t = 0; (r->excludes_outside || shrink < 1) && t < count; t++)
            weights[t] = (float)(weights[t] / total);
    }
    return EXINT_OK;
}

static exint_status run_resize(const exint_step *step, const exint_run *run) {
    exint_resample(run->context, step->params, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

/* Replaces x by a tensor in the given form, resized along one axis. */
static exint_status resize_axis(exint_call *call, const resizing *r, int axis, exint_element_form form, exint_view *x) {
    static const exint_step_class class = {.operation = EXINT_STEP_RESAMPLE, .run = run_resize};
    const resized_axis *sizes = &r->axes[axis];
    exint_order order = exint_order_of(x);
    exint_shape shape = x->shape;
    exint_view y = {.form = form};
    shape.dims[axis] = sizes->outputs;
    EXINT_TRY(exint_arrange(call, x, order));
    EXINT_TRY(exint_new_view(call, &shape, order, &y));
    exint_resampling resampling = {.inputs = (size_t)sizes->inputs,
                                   .outputs = (size_t)sizes->outputs,
                                   .inner = (size_t)y.strides[axis],
                                   .element_size = exint_type_size(form.type)};
    resampling.outer = exint_view_count(&y) / resampling.outputs / resampling.inner;
    if (r->mode != NEAREST && form.quant) resampling.coding = exint_coding_of(call, form);
    EXINT_TRY(make_taps(call, r, sizes, &resampling.taps));
    exint_step step = {.class = &class, .params = &resampling, .in = x, .out = &y, .in_count = 1, .out_count = 1};
    EXINT_TRY(exint_add_step(call, &step, sizeof resampling));
    *x = y;
    return EXINT_OK;
}

/* Plain integers are interpolated as codes with a scale of 1, which rounds and saturates them. */
static exint_status interpolated_form(exint_call *call, exint_element_form *form) {
    static const float one = 1;
    static const int32_t zero = 0;
    exint_type type = exint_form_type(call->in->form);
    *form = call->out->form;
    if (exint_is_simple(*form)) return EXINT_OK;
    *form = exint_plain(EXINT_FLOAT32);
    if (call->in->form.quant || type == EXINT_FLOAT32 || exint_is_half(type)) return EXINT_OK;
    if (!exint_is_code(type)) return exint_fail_type(call, type);
    exint_quant *unit;
    EXINT_TRY(exint_take(call, 1, sizeof *unit, (void *)&unit));
    exint_codes codes = exint_type_codes(type);
    *unit = (exint_quant){
        .origin = "", .type = type, .count = 1, .scales = &one, .zeros = &zero, .low = codes.low, .high = codes.high};
    *form = exint_stored(type, unit);
    return EXINT_OK;
}

/* Gives extrapolation_value to the outputs that lie outside the input along that axis. */
static exint_status extrapolate(exint_call *call, const resizing *r, int axis, exint_view *y) {
    const resized_axis *sizes = &r->axes[axis];
    exint_shape shape = {y->shape.rank - axis, {sizes->outputs, 1, 1, 1, 1, 1, 1, 1}};
    exint_view is_inside, filler;
    EXINT_TRY(exint_known_view(call, EXINT_BOOL, &shape, NULL, &is_inside));
    uint8_t *flags = exint_view_data(&is_inside);
    for (int64_t o = 0; o < sizes->outputs; o++) {
        double at = coordinate(r, sizes, o);
        flags[o] = at >= 0 && at <= (double)sizes->inputs - 1;
    }
    EXINT_TRY(
        exint_scalar_view(call, EXINT_FLOAT32, exint_float_attribute(call->node, "extrapolation_value", 0), &filler));
    EXINT_TRY(exint_convert(call, &filler, y->form));
    return exint_choose(call, &is_inside, y, &filler, y);
}

static exint_status prepare_resize(exint_call *call) {
    resizing r;
    EXINT_TRY(read_resizing(call, &r));
    exint_view x = *call->in;
    exint_shape shape = x.shape;
    unsigned changed = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        const resized_axis *sizes = &r.axes[axis];
        shape.dims[axis] = sizes->outputs;
        if (sizes->outputs != sizes->inputs || sizes->over != sizes->under || is_cropped(&r, sizes))
            changed |= 1U << axis;
    }
    EXINT_TRY(exint_shape_check(&shape, call->error));
    if (!exint_shape_count(&shape)) return exint_new_view(call, &shape, exint_row_major(), call->out);

    /* Picking commutes with requantizing. */
    exint_element_form form = exint_is_simple(call->out->form) ? call->out->form : x.form;
    if (r.mode == NEAREST && form.quant && !exint_is_simple(form))
        return exint_decline(call, "its input has more than one scale");
    if (r.mode != NEAREST && changed) EXINT_TRY(interpolated_form(call, &form));
    if (r.mode != NEAREST && x.form.quant) call->why_float = "it interpolates between dequantized values";
    if (changed) EXINT_TRY(exint_convert(call, &x, r.mode == NEAREST ? form : exint_plain(EXINT_FLOAT32)));
    for (int axis = EXINT_MAX_RANK - 1; axis >= 0; axis--)
        if (changed >> axis & 1) EXINT_TRY(resize_axis(call, &r, axis, changed % (1U << axis) ? x.form : form, &x));
    if (!exint_is_float(exint_operand_type(call->node->outputs))) x.form.quant = NULL;
    for (int axis = 0; axis < shape.rank; axis++)
        if (is_cropped(&r, &r.axes[axis])) EXINT_TRY(extrapolate(call, &r, axis, &x));
    *call->out = x;
    return EXINT_OK;
}

const exint_node_kind exint_resize_kind = {
    .prepare = prepare_resize, .prepare_codes = prepare_resize, .takes_stored_forms = true};
