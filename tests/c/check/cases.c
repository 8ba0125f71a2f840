#include "cases.h"

#include <string.h>

void fit_axis(exint_axis *axis, size_t trailing_pad) {
    while (axis->input + axis->pad + trailing_pad < exint_axis_reach(axis)) axis->input++;
    axis->output = (axis->input + axis->pad + trailing_pad - exint_axis_reach(axis)) / axis->stride + 1;
}

exint_axis random_axis(size_t most_input, size_t *trailing_pad) {
    static const size_t kernels[] = {1, 1, 2, 3, 3, 3, 4, 5, 7};
    bool is_padded = !check_one_in(3);
    exint_axis axis = {.input = check_size(1, most_input)};
    axis.kernel = kernels[check_size(0, EXINT_COUNT(kernels) - 1)];
    axis.stride = check_one_in(2) ? 1 : check_size(1, 3);
    axis.dilation = check_one_in(4) ? check_size(2, 5) : 1;
    axis.pad = is_padded ? check_size(0, 3) : 0;
    *trailing_pad = is_padded ? check_size(0, 3) : 0;
    fit_axis(&axis, *trailing_pad);
    return axis;
}

exint_codes random_codes(exint_type type) {
    int32_t low = check_lowest(type), high = check_highest(type);
    exint_codes codes = {(int32_t)check_between(low, high), low, high};
    if (check_one_in(3)) codes.low = (int32_t)check_between(low, (low + high) / 2);
    if (check_one_in(3)) codes.high = (int32_t)check_between(codes.low, high);
    return codes;
}

exint_type random_input_type(void) {
    static const exint_type types[] = {EXINT_UINT8, EXINT_UINT8,   EXINT_UINT8,   EXINT_UINT8, EXINT_UINT8, EXINT_INT8,
                                       EXINT_INT8,  EXINT_FLOAT32, EXINT_FLOAT32, EXINT_INT16, EXINT_UINT16};
    return types[check_size(0, EXINT_COUNT(types) - 1)];
}

check_fill random_fill(void) {
    if (check_one_in(3)) return (check_fill)check_between(0, CHECK_FILL_COUNT - 1);
    return check_one_in(2) ? CHECK_RANDOM : CHECK_NEAR_ZERO;
}

conv_case random_geometry(size_t most_height, size_t most_width) {
    size_t trailing_pad;
    conv_case c = {.problem.input_type = random_input_type()};
    c.problem.window.batch = check_one_in(40) ? 0 : check_size(1, 2);
    c.problem.window.y = random_axis(most_height, &trailing_pad);
    c.problem.window.x = random_axis(most_width, &trailing_pad);
    return c;
}

conv_case matrix_case(exint_type type, size_t rows, size_t inputs, size_t outputs) {
    return (conv_case){{.groups = 1, .outputs = outputs, .inputs = inputs},
                       .problem = {exint_window_of_rows(rows, 0, 0), .input_type = type}};
}

conv_case square_case(exint_type type, size_t kernel, size_t dilation, size_t inputs, size_t outputs) {
    conv_case c = matrix_case(type, 1, inputs, outputs);
    c.problem.window.batch = check_size(1, 2);
    for (int i = 0; i < 2; i++) {
        exint_axis *axis = i ? &c.problem.window.y : &c.problem.window.x;
        *axis = (exint_axis){.input = check_size(1, 13), .kernel = kernel, .stride = 1, .dilation = dilation};
        axis->pad = check_size(0, 3);
        fit_axis(axis, check_size(0, 3));
    }
    return c;
}

exint_type random_code_type(void) {
    static const exint_type types[] = {EXINT_UINT8, EXINT_INT8, EXINT_UINT16, EXINT_INT16};
    return types[check_size(0, 3)];
}

float *awkward_reals(size_t count, float scale, float steps) {
    static const float specials[] = {NAN, INFINITY, -INFINITY, 3e9F, -3e38F, -0.0F, 1e-44F};
    float *x = check_buffer(count * sizeof *x);
    for (size_t i = 0; i < count; i++) {
        x[i] = check_real(-steps, steps);
        x[i] = scale * (check_one_in(2) ? floorf(x[i]) + 0.5F : x[i]);
        if (check_one_in(16)) x[i] = specials[check_size(0, EXINT_COUNT(specials) - 1)];
    }
    return x;
}

exint_pooling random_pooling(size_t channels, void **input, size_t *count) {
    exint_pooling p = {.channels = channels, .type = check_one_in(2) ? EXINT_UINT8 : EXINT_FLOAT32};
    exint_window *w = &p.window;
    w->batch = check_size(1, 2);
    w->y = random_axis(8, &p.trailing_pad_y);
    w->x = random_axis(16, &p.trailing_pad_x);
    w->x.output += check_one_in(3); /* overhang */
    w->input_pitch = p.channels + check_size(0, 1);
    w->output_pitch = p.channels + check_size(0, 1);
    p.count_pads = check_one_in(2);
    p.input_zero = (int32_t)check_between(0, 255);
    p.ratio = check_one_in(2) ? 1 : check_real(0.3F, 4);
    p.codes = random_codes(EXINT_UINT8);
    *count = (w->batch * w->y.input * w->x.input - 1) * w->input_pitch + p.channels;
    *input = check_filled(p.type, *count, CHECK_RANDOM, 0);
    if (p.type == EXINT_FLOAT32) ((float *)*input)[check_size(0, *count - 1)] = NAN;
    return p;
}

static size_t extent(size_t pixels, size_t pitch, size_t channels) {
    return pixels ? (pixels - 1) * pitch + channels : 0;
}
static size_t output_pixels(const exint_window *w) { return w->batch * w->y.output * w->x.output; }

size_t conv_output_elements(const conv_case *c) {
    return extent(output_pixels(&c->problem.window), c->problem.window.output_pitch, c->weights.outputs);
}

static void fill_weights(exint_weights *w, bool is_float, check_fill fill) {
    ptrdiff_t o = (ptrdiff_t)w->outputs, i = (ptrdiff_t)w->inputs, h = (ptrdiff_t)w->height, x = (ptrdiff_t)w->width;
    const ptrdiff_t orders[][4] = {{i * h * x, h * x, x, 1}, {h * x * i, 1, x * i, i}, {1, o, x * i * o, i * o}};
    const ptrdiff_t *order = orders[check_size(0, 2)];
    w->output_stride = order[0], w->input_stride = order[1], w->y_stride = order[2], w->x_stride = order[3];
    w->type = check_one_in(4) ? EXINT_UINT8 : EXINT_INT8;
    int32_t middle = w->type == EXINT_UINT8 ? 128 : 0;
    if (is_float) w->type = EXINT_FLOAT32;
    w->data = check_filled(w->type, (size_t)(o * i * h * x), fill, middle);
    if (is_float) return;
    int32_t *zeros = check_buffer(w->outputs * sizeof *zeros),
            spread = check_one_in(4) ? (int32_t)check_between(0, 127) : 0;
    for (size_t c = 0; c < w->outputs; c++) zeros[c] = middle + (int32_t)check_between(-spread, spread);
    w->zeros = zeros;
    w->zero_count = check_one_in(2) ? 1 : w->outputs;
}

static float *random_reals(size_t count, float low, float high) {
    float *reals = check_buffer(count * sizeof *reals);
    for (size_t i = 0; i < count; i++) reals[i] = check_real(low, high);
    return reals;
}

static int32_t *random_integers(size_t count, int64_t low, int64_t high) {
    int32_t *integers = check_buffer(count * sizeof *integers);
    for (size_t i = 0; i < count; i++) integers[i] = (int32_t)check_between(low, high);
    return integers;
}

/* `typical` is the size of a sum. Half of the cases are the common one, which kernels fuse. */
static exint_epilogue random_epilogue(size_t channels, bool is_float, float typical) {
    static const exint_type types[] = {EXINT_UINT8,  EXINT_INT8,  EXINT_FLOAT32, EXINT_INT16,
                                       EXINT_UINT16, EXINT_INT32, EXINT_INT32};
    bool is_common = check_one_in(2);
    exint_type type = is_common ? types[check_one_in(4)] : types[check_size(0, is_float ? 4 : 6)];
    if (is_common && is_float) type = EXINT_FLOAT32;
    exint_epilogue e = exint_plain_epilogue(type);
    e.scale = (exint_type_size(type) == 2 ? 9000.0F : 40.0F) / typical;
    if (check_one_in(6))
        e.scale = exp2f(rintf(log2f(e.scale))); /* makes ties */
    else if (check_one_in(16))
        e.scale = check_one_in(2) ? 3e38F : 1e6F;
    else if (check_one_in(2))
        e.scales = random_reals(channels, -e.scale, 2 * e.scale);
    int64_t most_bias = check_one_in(8) ? INT32_MAX : (int64_t)fminf(typical, 1e9F);
    if (!is_float && !check_one_in(4))
        e.bias = random_integers(channels, check_one_in(2) ? -most_bias : most_bias - 9, most_bias);
    if (check_one_in(3)) e.offsets = random_reals(channels, -20, 20);
    e.act = (exint_act)check_between(EXINT_ACT_NONE, is_common ? EXINT_ACT_RELU : EXINT_ACT_TANH);
    if (!is_common && check_one_in(2)) e.post_scale = e.act == EXINT_ACT_TANH ? 127 : check_real(0.5F, 2);
    if (!is_common && check_one_in(2)) e.rounding = EXINT_TO_ZERO;
    if (type == EXINT_FLOAT32 && check_one_in(2)) e.low = e.add_low = -30, e.high = e.add_high = 25;
    if (type != EXINT_FLOAT32 && type != EXINT_INT32) {
        e.codes = random_codes(type);
        int32_t middle = (e.codes.low + e.codes.high) / 2;
        if (check_one_in(6)) e.lows = random_integers(channels, e.codes.low, middle);
        if (check_one_in(6)) e.highs = random_integers(channels, middle, e.codes.high);
    }
    e.has_residual = (type == EXINT_FLOAT32 || exint_type_size(type) == 1) && check_one_in(3);
    if (e.has_residual && type != EXINT_FLOAT32) {
        e.add = (exint_add_params){e.codes.zero, random_codes(type).zero, 0.5F, 0.25F, random_codes(type)};
        if (check_one_in(2)) e.add.a_ratio = check_real(0.1F, 1.5F), e.add.b_ratio = check_real(0.1F, 1.5F);
    }
    return e;
}

void fill_conv_case(conv_case *c, check_fill input_fill, check_fill weight_fill) {
    exint_window *w = &c->problem.window;
    exint_type type = c->problem.input_type;
    bool is_float = type == EXINT_FLOAT32;
    size_t channels = c->weights.groups * c->weights.inputs, outputs = c->weights.outputs;
    c->weights.height = w->y.kernel, c->weights.width = w->x.kernel;
    fill_weights(&c->weights, is_float, weight_fill);
    w->input_pitch = channels + (check_one_in(4) ? check_size(1, 9) : 0);
    w->output_pitch = outputs + (check_one_in(4) ? check_size(1, 9) : 0);

    float product = is_float ? 0.3F : (float)(check_highest(type) - check_lowest(type)) * 20;
    c->epilogue =
        random_epilogue(outputs, is_float, product * sqrtf((float)(1 + c->weights.inputs * w->y.kernel * w->x.kernel)));
    if (!is_float) c->epilogue.input_zero = check_one_in(2) ? check_lowest(type) : random_codes(type).zero;
    if (exint_type_size(type) == 1 && c->weights.inputs == 1 && c->weights.groups > 1 && check_one_in(3))
        c->epilogue.input_zeros = random_integers(c->weights.groups, check_lowest(type) - c->epilogue.input_zero,
                                                  check_highest(type) - c->epilogue.input_zero);
    c->io.input = check_filled(type, extent(w->batch * w->y.input * w->x.input, w->input_pitch, channels), input_fill,
                               c->epilogue.input_zero);
    c->io.residual_pitch = outputs + check_size(0, 2);
    if (c->epilogue.has_residual)
        c->io.residual = check_filled(c->epilogue.output_type, extent(output_pixels(w), c->io.residual_pitch, outputs),
                                      CHECK_RANDOM, 0);
    if (check_one_in(10)) c->io.row_scales = random_reals(output_pixels(w), 0.5F, 1.5F);
}

typedef struct {
    int64_t integer;
    float real;
} plain_sum;

static plain_sum sum_window(const conv_case *c, size_t pixel, size_t o) {
    const exint_window *w = &c->problem.window;
    const exint_weights *k = &c->weights;
    size_t image = pixel / w->x.output / w->y.output, first_channel = o / (k->outputs / k->groups) * k->inputs;
    int32_t zero = k->zero_count ? k->zeros[k->zero_count == 1 ? 0 : o] : 0;
    int32_t input_zero =
        c->epilogue.input_zero + (c->epilogue.input_zeros ? c->epilogue.input_zeros[first_channel] : 0);
    plain_sum sum = {0, 0};
    for (size_t ky = 0; ky < k->height; ky++)
        for (size_t kx = 0; kx < k->width; kx++) {
            size_t y = (size_t)exint_axis_input(&w->y, pixel / w->x.output % w->y.output, ky);
            size_t x = (size_t)exint_axis_input(&w->x, pixel % w->x.output, kx);
            if (y >= w->y.input || x >= w->x.input) continue;
            size_t from = ((image * w->y.input + y) * w->x.input + x) * w->input_pitch + first_channel;
            size_t at = o * (size_t)k->output_stride + ky * (size_t)k->y_stride + kx * (size_t)k->x_stride;
            for (size_t i = 0; i < k->inputs; i++, at += (size_t)k->input_stride)
                if (k->type == EXINT_FLOAT32)
                    sum.real = fmaf(((const float *)c->io.input)[from + i], ((const float *)k->data)[at], sum.real);
                else
                    sum.integer += (int64_t)(check_get(c->problem.input_type, c->io.input, from + i) - input_zero) *
                                   (check_get(k->type, k->data, at) - zero);
        }
    return sum;
}

static void finish_plainly(const conv_case *c, size_t pixel, size_t o, plain_sum sum, void *output) {
    const exint_epilogue *e = &c->epilogue;
    size_t at = pixel * c->problem.window.output_pitch + o, residual_at = pixel * c->io.residual_pitch + o;
    int64_t total = sum.integer + (e->bias ? e->bias[o] : 0);
    bool is_float = c->weights.type == EXINT_FLOAT32;
    float offset = e->offsets ? e->offsets[o] : -0.0F;
    float x = exint_scale_total(is_float ? sum.real : (float)total, c->io.row_scales ? c->io.row_scales[pixel] : 1,
                                e->scales ? e->scales[o] : e->scale, is_float ? offset + 0.0F : offset, e->act,
                                e->post_scale);
    if (e->output_type == EXINT_INT32) {
        check_set(EXINT_INT32, output, at, (int32_t)total);
    } else if (e->output_type == EXINT_FLOAT32) {
        x = exint_clamp(x, e->low, e->high);
        ((float *)output)[at] =
            e->has_residual ? exint_clamp(x + ((const float *)c->io.residual)[residual_at], e->add_low, e->add_high)
                            : x;
    } else {
        exint_codes codes = {e->codes.zero, e->lows ? e->lows[o] : e->codes.low,
                             e->highs ? e->highs[o] : e->codes.high};
        int32_t code = exint_to_code(x, codes, e->rounding);
        if (e->has_residual)
            code = exint_add_codes(code, check_get(e->output_type, c->io.residual, residual_at), &e->add);
        check_set(e->output_type, output, at, code);
    }
}

void *convolve_plainly(const conv_case *c) {
    void *output = check_buffer(conv_output_elements(c) * exint_type_size(c->epilogue.output_type));
    for (size_t pixel = 0; pixel < output_pixels(&c->problem.window); pixel++)
        for (size_t o = 0; o < c->weights.outputs; o++) finish_plainly(c, pixel, o, sum_window(c, pixel, o), output);
    return output;
}

void *convolve(exint_filter *filter, conv_case *c) {
    exint_conv_io io = c->io;
    io.output = check_buffer(conv_output_elements(c) * exint_type_size(c->epilogue.output_type));
    exint_conv *conv;
    exint_error error;
    if (!check_that(exint_conv_create(filter, &c->problem, &conv, &error) == EXINT_OK, "%s", error.message))
        return io.output;
    exint_conv_set_epilogue(conv, &c->epilogue);
    size_t bytes = exint_conv_scratch_bytes(conv);
    io.scratch = memset(check_buffer(bytes), 0xFF, bytes); /* NaN, to floats */
    exint_conv_run(conv, &io);
    c->ran = exint_conv_last_algorithm(conv);
    exint_conv_destroy(conv);
    return io.output;
}
