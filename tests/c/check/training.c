/* Training's kernels against numerics/training.h, and its contraction against plain loops. */
#include "kernels/training.h"
#include "check.h"
#include "train/config.h"

static exint_train_format random_format(void) {
    exint_train_format f = exint_train_format_make((int)check_size(1, 8));
    f.preserve_zero = f.bits > 1 && !check_one_in(4);
    f.preserve_max_val = check_one_in(3);
    f.po2_scale = check_one_in(3);
    f.noise = (exint_noise)check_size(EXINT_NOISE_NONE, EXINT_NOISE_16_BITS);
    return f;
}

/* Ties, and now and then what is not finite. */
static float *random_values(size_t count) {
    static const float odd[] = {NAN, INFINITY, -INFINITY, -0.0F, 1e-42F};
    float *x = check_buffer(4 * count);
    bool has_odd = check_one_in(3);
    for (size_t i = 0; i < count; i++) {
        x[i] = check_one_in(2) ? check_real(-140, 140) : (float)check_between(-280, 280) / 2;
        if (has_odd && check_one_in(20)) x[i] = odd[check_size(0, EXINT_COUNT(odd) - 1)];
    }
    return x;
}

CHECK(training_bounds, 150) {
    const exint_training_kernels *kernels = exint_training_kernels_for(t->isa);
    size_t count = t->index;
    float *x = random_values(count);
    uint32_t *want = check_buffer(4 * count), *got = check_buffer(4 * count), largest = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = exint_magnitude_bits(x[i]);
        got[i] = exint_bits_of(check_real(0, 100));
        want[i] = bits > got[i] ? bits : got[i];
        if (bits > largest) largest = bits;
    }
    check_that(kernels->largest(count, x) == largest, "the largest of %zu", count);
    kernels->raise(count, x, got);
    check_equal("raised", EXINT_INT32, want, got, count);
}

CHECK(training_codes, 300) {
    const exint_training_kernels *kernels = exint_training_kernels_for(t->isa);
    exint_train_format format = random_format();
    format.round = !check_one_in(8), format.clip = !check_one_in(8);
    exint_scheme scheme = exint_scheme_of(&format, t->index, 1);
    size_t count = t->index / 2;
    bool vary = t->index % 2;
    float *x = random_values(count), *scales = check_buffer(4 * (vary ? count : 1));
    for (size_t i = 0; i < (vary ? count : 1); i++) scales[i] = check_one_in(2) ? 1 : check_real(0, 1);
    exint_line line = {count, x, {scales, vary}, (uint32_t)check_size(0, UINT32_MAX), (uint32_t)check_size(1, 1 << 30)};

    float *want = check_buffer(4 * count), *got = check_buffer(4 * count);
    int8_t *want_bytes = check_buffer(count), *got_bytes = check_buffer(count);
    bool are_bytes = exint_train_codes_type(&format) == EXINT_INT8;
    for (size_t i = 0; i < count; i++) {
        uint32_t counter = line.first_counter + (uint32_t)i * line.counter_stride;
        float code = exint_whole_code(&scheme, x[i], scales[vary ? i : 0], counter);
        want[i] = code + exint_code_fraction(&scheme);
        if (are_bytes) want_bytes[i] = (int8_t)code;
    }
    kernels->encode_floats(&scheme, &line, got);
    check_equal("float codes", EXINT_FLOAT32, want, got, count);
    if (are_bytes) kernels->encode_bytes(&scheme, &line, got_bytes);
    check_equal("int8 codes", EXINT_INT8, want_bytes, got_bytes, count);

    for (size_t i = 0; i < count; i++) want[i] = (x[i] + 0.5F) * scales[vary ? i : 0];
    kernels->scale(count, x, 0.5F, line.scales, x);
    check_equal("scaled", EXINT_FLOAT32, want, x, count);
}

/* A matrix that lies either way, with its codes as the scalar functions give them. */
typedef struct {
    exint_tensor tensor;
    int64_t strides[2];
    float *codes, *steps;
} operand;

static void lay_out(size_t rows, size_t columns, operand *o) {
    bool across = check_one_in(2);
    o->strides[0] = across ? 4 : 4 * (int64_t)columns, o->strides[1] = across ? 4 * (int64_t)rows : 4;
    o->tensor = (exint_tensor){sizeof o->tensor,
                               check_filled(EXINT_FLOAT32, rows * columns, CHECK_RANDOM, 0),
                               EXINT_FLOAT32,
                               .rank = 2,
                               .shape = {(int64_t)rows, (int64_t)columns},
                               .strides = o->strides};
}

static float *element(const operand *o, size_t row, size_t column) {
    return (float *)o->tensor.data + ((int64_t)row * o->strides[0] + (int64_t)column * o->strides[1]) / 4;
}

static void make_operand(size_t rows, size_t depth, exint_scheme scheme, operand *o) {
    lay_out(rows, depth, o);
    o->codes = check_buffer(4 * rows * depth), o->steps = check_buffer(4 * rows);
    bool are_extreme = check_one_in(4);
    for (size_t r = 0; r < rows; r++) {
        float largest = 0;
        for (size_t k = 0; k < depth; k++) {
            if (are_extreme) *element(o, r, k) = r % 2 ? 1 : -1;
            largest = fmaxf(largest, fabsf(*element(o, r, k)));
        }
        float scale = exint_scale_for(&scheme, exint_bits_of(largest));
        o->steps[r] = 1 / scale;
        for (size_t k = 0, i = r * depth; k < depth; k++, i++)
            o->codes[i] =
                exint_whole_code(&scheme, *element(o, r, k), scale, (uint32_t)i) + exint_code_fraction(&scheme);
    }
}

CHECK(training_contraction, 60) {
    size_t sizes[] = {check_size(1, 40), check_size(1, 70), check_size(0, 80)};
    if (t->index % 6 == 5)
        sizes[t->index / 6 % 3] = t->index / 6 % 3 == 2 ? check_size(4000, 4300) : check_size(190, 400);
    if (sizes[2] > 80) sizes[1] = check_size(1, 20);
    size_t rows = sizes[0], columns = sizes[1], depth = sizes[2];
    exint_train_config config = {.size = sizeof config};
    check_that(exint_train_config_make(1, 1, 0, &config, NULL) == EXINT_OK, "the preset");
    config.fwd.lhs = random_format(), config.fwd.rhs = random_format();
    if (depth < 80 && check_one_in(4)) config.fwd.rhs.bits = 9; /* a float product, whose sums are still exact */

    uint64_t seed = t->index;
    operand a, b, want, got;
    make_operand(rows, depth, exint_scheme_of(&config.fwd.lhs, seed, 0), &a);
    make_operand(columns, depth, exint_scheme_of(&config.fwd.rhs, seed, 1), &b);
    lay_out(rows, columns, &got);
    want = got;
    want.tensor.data = check_buffer(4 * rows * columns);
    float *bias = check_one_in(2) ? check_filled(EXINT_FLOAT32, columns, CHECK_RANDOM, 0) : NULL;
    for (size_t r = 0; r < rows; r++)
        for (size_t c = 0; c < columns; c++) {
            double sum = 0;
            for (size_t k = 0; k < depth; k++) sum += (double)a.codes[r * depth + k] * b.codes[c * depth + k];
            *element(&want, r, c) = (float)sum * a.steps[r] * b.steps[c] + (bias ? bias[c] : -0.0F);
        }

    exint_tensor biases = {sizeof biases, bias, EXINT_FLOAT32, .rank = 1, .shape = {(int64_t)columns}};
    exint_train_axes axes = {sizeof axes, 1, {1}, .rhs_contracting = {1}};
    exint_train_call call = {sizeof call, {.values = &a.tensor}, {.values = &b.tensor},
                             &got.tensor, bias ? &biases : NULL, .seed = &seed};
    exint_error error = {""};
    check_that(exint_train_dot(t->context, &config, &axes, &call, &error) == EXINT_OK, "%s", error.message);
    check_equal("output", EXINT_FLOAT32, want.tensor.data, got.tensor.data, rows * columns);
}
