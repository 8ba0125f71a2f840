/* Convolutions and matrix products, by every algorithm and tile. */
#include "gpu/conv.h"
#include "device.h"
#include "numerics/half.h"

static size_t bytes_of(size_t pixels, size_t pitch, size_t channels, exint_type type) {
    return pixels ? ((pixels - 1) * pitch + channels) * exint_type_size(type) : 0;
}

static size_t input_bytes(const conv_case *c) {
    const exint_window *w = &c->problem.window;
    return bytes_of(w->batch * w->y.input * w->x.input, w->input_pitch, c->weights.groups * c->weights.inputs,
                    c->problem.input_type);
}

/* Mostly any tiling that applies, as the estimate would give such small cases only a few. */
static void shuffle_tiling(exint_gpu_conv *conv) {
    exint_cuda_tiling tiling = {.tile = (unsigned)check_size(0, EXINT_CUDA_TILE_COUNT - 1),
                                .slices = check_one_in(2) ? (unsigned)check_size(2, 5) : 1};
    if (check_one_in(8) || exint_gpu_conv_set_tiling(conv, tiling)) return;
    tiling.slices = 1;
    (void)exint_gpu_conv_set_tiling(conv, tiling);
}

static void *convolve_on_gpu(exint_filter *filter, const conv_case *c) {
    const exint_window *w = &c->problem.window;
    exint_type type = c->epilogue.output_type;
    size_t pixels = w->batch * w->y.output * w->x.output,
           output_bytes = conv_output_elements(c) * exint_type_size(type);
    exint_conv_io io = c->io;
    io.input = to_gpu(io.input, input_bytes(c), random_offset(c->problem.input_type));
    io.output = gpu_buffer(output_bytes, random_offset(type));
    io.residual =
        to_gpu(io.residual, bytes_of(pixels, io.residual_pitch, c->weights.outputs, type), random_offset(type));
    io.row_scales = to_gpu(io.row_scales, pixels * sizeof(float), 0);
    exint_gpu_conv *conv;
    must(exint_gpu_conv_create(filter, &c->problem, &conv, &gpu_error));
    shuffle_tiling(conv);
    must(exint_gpu_allocate(exint_gpu_conv_scratch_bytes(conv, (uintptr_t)io.input), (void *)&io.scratch, &gpu_error));
    exint_epilogue stale = exint_plain_epilogue(type);
    must(exint_gpu_conv_set_epilogue(conv, &stale, NULL, &gpu_error));
    must(exint_gpu_conv_set_epilogue(conv, &c->epilogue, NULL, &gpu_error));
    if (exint_gpu_conv_tiling(conv).slices > 1) { /* an earlier run must leave its counters at 0 */
        exint_conv_io elsewhere = io;
        elsewhere.output = gpu_buffer(output_bytes, 0);
        must(exint_gpu_conv_run(conv, &elsewhere, NULL, &gpu_error));
    }
    must(exint_gpu_conv_run(conv, &io, NULL, &gpu_error));
    void *output = from_gpu(io.output, output_bytes);
    exint_gpu_free(io.scratch);
    exint_gpu_conv_destroy(conv);
    return output;
}

static exint_filter *filter_for(const check *t, const conv_case *c) {
    use_gpu(t);
    exint_filter *filter;
    must(exint_filter_create(t->context, &c->weights, &filter, &gpu_error));
    return filter;
}

static void expect_cpu_bits(const check *t, conv_case *c, exint_conv_algorithm algorithm) {
    exint_filter *filter = filter_for(t, c);
    c->epilogue.input_zeros = NULL; /* for a GPU, a plan subtracts those first */
    const void *want = convolve(filter, c);
    c->problem.choice = (exint_conv_choice){algorithm, t->index % EXINT_CONV_BLOCKINGS};
    check_equal("y", c->epilogue.output_type, want, convolve_on_gpu(filter, c), conv_output_elements(c));
    exint_filter_destroy(filter);
}

static void check_random_data(const check *t, conv_case *c, exint_conv_algorithm algorithm) {
    check_fill input_fill = random_fill();
    fill_conv_case(c, input_fill, random_fill());
    expect_cpu_bits(t, c, algorithm);
}

CHECK(matrix_products, 120) {
    size_t rows = check_size(1, check_one_in(3) ? 300 : 70), inputs = check_size(0, check_one_in(3) ? 600 : 70);
    conv_case c = matrix_case(random_input_type(), rows, check_one_in(3) ? inputs : inputs / 16 * 16, t->index * 2 + 1);
    check_random_data(t, &c, EXINT_CONV_AUTO);
}

/* More tiles down than one band of blocks has. */
CHECK(tall_products, 4) {
    conv_case c = matrix_case(EXINT_UINT8, 2200, 16, 130);
    check_random_data(t, &c, EXINT_CONV_AUTO);
}

CHECK(convolutions, 120) {
    conv_case c = random_geometry(9, 12);
    c.weights.groups = check_one_in(3) ? check_size(2, 3) : 1;
    c.weights.inputs = check_one_in(2) ? 16 * check_size(1, 3) : check_size(1, 7);
    c.weights.outputs = c.weights.groups * check_size(1, check_one_in(4) ? 140 / c.weights.groups : 20);
    check_random_data(t, &c, EXINT_CONV_DIRECT);
}

/* What the packed epilogues take: whole octets of outputs, and weights that need no window sums. */
CHECK(packed_epilogues, 150) {
    static const int32_t weight_zero = 0;
    conv_case c = check_one_in(2) ? random_geometry(3, 12) : matrix_case(EXINT_UINT8, check_size(1, 150), 0, 0);
    c.problem.input_type = check_one_in(8) ? EXINT_FLOAT32 : check_one_in(2) ? EXINT_UINT8 : EXINT_INT8;
    c.weights.groups = check_one_in(4) ? 2 : 1;
    c.weights.inputs = 16 * check_size(1, c.problem.window.x.kernel == 1 && check_one_in(4) ? 60 : 3);
    c.weights.outputs = c.weights.groups * 8 * check_size(1, check_one_in(6) ? 35 : 9);
    fill_conv_case(&c, random_fill(), CHECK_RANDOM);
    if (c.weights.type != EXINT_FLOAT32)
        c.weights.type = EXINT_INT8, c.weights.zeros = &weight_zero, c.weights.zero_count = 1;
    c.problem.window.output_pitch = c.weights.outputs + 8 * check_size(0, 1);
    c.io.residual_pitch = c.weights.outputs;
    c.epilogue.rounding = EXINT_TO_EVEN;
    expect_cpu_bits(t, &c, EXINT_CONV_DIRECT);
}

CHECK(depthwise_convolutions, 80) {
    conv_case c = random_geometry(9, 14);
    c.weights.groups = c.weights.outputs = t->index + 1;
    c.weights.inputs = 1;
    check_random_data(t, &c, t->index % 2 ? EXINT_CONV_AUTO : EXINT_CONV_DEPTHWISE);
}

/* Sums on either side of what 32 bits hold. With a zero point of 255, only the tensor cores' own sums wrap. */
CHECK(long_sums, 4) {
    static const int32_t weight_zero = 0;
    conv_case c = matrix_case(EXINT_UINT8, 1, t->index < 2 ? 65792 : 65808, 2);
    fill_conv_case(&c, t->index % 2 ? CHECK_LOWEST : CHECK_HIGHEST, CHECK_LOWEST);
    c.weights.type = EXINT_INT8, c.weights.zeros = &weight_zero, c.weights.zero_count = 1;
    c.weights.data = check_filled(EXINT_INT8, 2 * c.weights.inputs, CHECK_LOWEST, 0);
    c.epilogue = exint_plain_epilogue(EXINT_FLOAT32);
    c.io.residual = NULL;
    c.epilogue.input_zero = t->index % 2 ? 255 : 0;
    c.epilogue.bias = (const int32_t[]){INT32_MIN, INT32_MAX};
    exint_filter *filter = filter_for(t, &c);
    check_equal("y", EXINT_FLOAT32, convolve_plainly(&c), convolve_on_gpu(filter, &c), conv_output_elements(&c));
    exint_filter_destroy(filter);
}

/* Rounds floats to what float16 holds, and gives them as float16 too. */
static uint16_t *halves_of(const void *reals, size_t count) {
    uint16_t *halves = check_buffer(count * sizeof *halves);
    for (size_t i = 0; i < count; i++) {
        halves[i] = exint_narrow_float16(((const float *)reals)[i]);
        ((float *)reals)[i] = exint_widen_float16(halves[i]);
    }
    return halves;
}

static const uint16_t *round_to_halves(const conv_case *c) {
    (void)halves_of(c->weights.data, c->weights.outputs * c->weights.inputs * c->weights.height * c->weights.width);
    return halves_of(c->io.input, input_bytes(c) / sizeof(float));
}

/* Unless the algorithm is named, float16 is only how the tensors are stored. */
CHECK(float16_tensors, 30) {
    conv_case c = square_case(EXINT_FLOAT32, check_size(1, 3), 1, check_size(1, 16), check_size(1, 40));
    if (t->index % 3 == 0) c.weights.groups = c.weights.outputs, c.weights.inputs = 1;
    fill_conv_case(&c, CHECK_RANDOM, CHECK_RANDOM);
    c.problem.window.output_pitch = c.io.residual_pitch = c.weights.outputs;
    size_t count = conv_output_elements(&c);
    c.epilogue = exint_plain_epilogue(EXINT_FLOAT32);
    c.epilogue.has_residual = t->index % 2;
    c.io.residual = check_filled(EXINT_FLOAT32, count, CHECK_RANDOM, 0);
    const uint16_t *input = round_to_halves(&c), *residual = halves_of(c.io.residual, count);
    exint_filter *filter = filter_for(t, &c);
    const uint16_t *want = halves_of(convolve(filter, &c), count);
    c.problem.input_type = c.epilogue.output_type = EXINT_FLOAT16;
    c.io.input = input, c.io.residual = residual;
    check_equal("y", EXINT_UINT16, want, convolve_on_gpu(filter, &c), count);
    exint_filter_destroy(filter);
}

/* Each algorithm in float32, on float16 tensors, and on float32 ones that fast math rounds. */
CHECK(winograd_and_float16, 36) {
    static const size_t shapes[][2] = {{3, 1}, {3, 1}, {3, 1}, {3, 1}, {4, 1}, {5, 1}, {6, 1}, {7, 1}, {3, 2}};
    static const exint_conv_algorithm algorithms[] = {EXINT_CONV_DIRECT, EXINT_CONV_WINOGRAD2, EXINT_CONV_WINOGRAD4,
                                                      EXINT_CONV_AUTO};
    const size_t *shape = shapes[t->index % EXINT_COUNT(shapes)];
    size_t inputs = check_size(1, shape[0] == 3 ? 80 : 12);
    conv_case c = square_case(EXINT_FLOAT32, shape[0], shape[1], inputs, check_size(8, 70));
    fill_conv_case(&c, CHECK_RANDOM, CHECK_RANDOM);
    c.problem.window.output_pitch = c.weights.outputs;
    c.epilogue = exint_plain_epilogue(EXINT_FLOAT32);
    c.io.residual = NULL;
    c.epilogue.offsets = check_filled(EXINT_FLOAT32, c.weights.outputs, CHECK_RANDOM, 0);
    const uint16_t *halves = t->index / 12 == 1 ? round_to_halves(&c) : NULL;
    const float *want = convolve_plainly(&c);
    float low = 0, high = 0;
    for (size_t i = 0; i < conv_output_elements(&c); i++) low = fminf(low, want[i]), high = fmaxf(high, want[i]);
    if (halves) c.problem.input_type = EXINT_FLOAT16, c.io.input = halves;
    c.problem.fast_math = t->index / 12 == 2;
    exint_filter *filter = filter_for(t, &c);
    for (size_t a = 0; a < EXINT_COUNT(algorithms); a++) {
        c.problem.choice = (exint_conv_choice){algorithms[a], shape[0] == 3 ? t->index % EXINT_CONV_BLOCKINGS : 0};
        const float *got = convolve_on_gpu(filter, &c);
        for (size_t i = 0; i < conv_output_elements(&c); i++)
            check_that(fabsf(got[i] - want[i]) <= 2e-3F * (high - low), "%s[%zu] is %g, not %g",
                       exint_conv_algorithm_name(algorithms[a]), i, got[i], want[i]);
    }
    exint_filter_destroy(filter);
}
