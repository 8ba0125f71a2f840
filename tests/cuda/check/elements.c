/* Pooling, and the functions of single elements. */
#include "device.h"
#include "gpu/dynamic.h"
#include "gpu/pooling.h"
#include "kernels/codes.h"
#include "numerics/float_functions.h"
#include "ops/codes.h"
#include "ops/dynamic.h"
#include "ops/functions.h"

#include <string.h>

static void expect_pooling(const check *t, const exint_pooling *p, bool is_max, const void *input, size_t count) {
    const exint_window *w = &p->window;
    size_t size = exint_type_size(p->type),
           outputs = (w->batch * w->y.output * w->x.output - 1) * w->output_pitch + p->channels;
    void *want = check_buffer(outputs * size), *got = gpu_buffer(outputs * size, random_offset(p->type));
    (is_max ? exint_max_pool : exint_average_pool)(t->context, p, input, want);
    must(exint_gpu_pool(p, is_max, to_gpu(input, count * size, random_offset(p->type)), got, NULL, &gpu_error));
    check_equal("y", p->type, want, from_gpu(got, outputs * size), outputs);
}

CHECK(pooling, 100) {
    use_gpu(t);
    void *input;
    size_t count;
    exint_pooling p = random_pooling(t->index / 2 + 1, &input, &count);
    expect_pooling(t, &p, t->index % 2, input, count);
}

/* The cases that have kernels of their own: the maxima of whole words of bytes, and the means of whole images. */
CHECK(pooling_of_words_and_whole_images, 90) {
    use_gpu(t);
    void *unused;
    size_t count, chunk = check_one_in(2) ? 16 : 4;
    bool is_max = t->index % 3 == 0;
    exint_pooling p = random_pooling(chunk * check_size(1, is_max ? 3 : 40), &unused, &count);
    exint_window *w = &p.window;
    p.type = t->index % 3 == 2 ? EXINT_FLOAT32 : EXINT_UINT8;
    w->input_pitch = p.channels + chunk * check_size(0, 1);
    w->output_pitch = p.channels + chunk * check_size(0, 1);
    for (int i = 0; i < 2 && !is_max; i++) {
        size_t size = check_size(1, check_one_in(3) ? 30 : 8);
        *(i ? &w->x : &w->y) = (exint_axis){.input = size, .output = 1, .kernel = size, .stride = 1, .dilation = 1};
    }
    count = (w->batch * w->y.input * w->x.input - 1) * w->input_pitch + p.channels;
    expect_pooling(t, &p, is_max, check_filled(p.type, count, check_one_in(4) ? CHECK_HIGHEST : CHECK_RANDOM, 0),
                   count);
}

static exint_cuda_view dense(exint_type type, const void *data, size_t count) {
    return (exint_cuda_view){to_gpu(data, count * exint_type_size(type), random_offset(type)), type, .strides = {1}};
}

/* Completes a map over dense arrays, and runs it. */
static void expect_map(const char *what, exint_cuda_map map, exint_type type, const void *want, size_t count) {
    size_t bytes = count * exint_type_size(type);
    map.rank = 1;
    map.shape[0] = count;
    map.y.data = gpu_buffer(bytes, random_offset(type));
    map.y.type = type;
    map.y.strides[0] = 1;
    must(exint_gpu_call(map, &gpu_error, &map, NULL));
    check_equal(what, type, want, from_gpu(map.y.data, bytes), count);
}

CHECK(quantize_and_dequantize, 40) {
    use_gpu(t);
    size_t count = t->index * t->index;
    exint_type type = random_code_type();
    float scale = check_one_in(2) ? 0.25F : check_real(0.001F, 2);
    exint_codes codes = random_codes(type);
    float *x = awkward_reals(count, scale, 2 * (float)check_highest(type));
    void *y = check_buffer(count * exint_type_size(type));
    exint_quantize_array(t->context, count, x, scale, codes, type, y);
    exint_cuda_map map = {EXINT_CUDA_CONVERT, .y = {.scale = scale, codes}, .a = dense(EXINT_FLOAT32, x, count)};
    expect_map("codes", map, type, y, count);

    exint_codes_kernels_for(t->isa)->dequantize(count, type, y, scale, codes.zero, x);
    map.a = dense(type, y, count);
    map.a.scale = scale, map.a.codes = codes;
    expect_map("reals", map, EXINT_FLOAT32, x, count);
}

CHECK(add_floats, 8) {
    use_gpu(t);
    size_t count = check_size(1, 900);
    const void *x[] = {awkward_reals(count, 0.3F, 100), awkward_reals(count, 0.7F, 100)};
    float *want = check_buffer(count * sizeof *want);
    exint_function_row(t->context, EXINT_FN_ADD, EXINT_FLOAT32)(count, want, x, NULL);
    exint_cuda_map map = {
        .function = EXINT_CUDA_ADD, .a = dense(EXINT_FLOAT32, x[0], count), .b = dense(EXINT_FLOAT32, x[1], count)};
    expect_map("y", map, EXINT_FLOAT32, want, count);
}

CHECK(dynamic_quantizing, 25) {
    use_gpu(t);
    size_t count = t->index == 24 ? 1100000 : t->index * t->index * 9; /* the last gives the most parts long shares */
    float *x = t->index % 5 == 1 ? awkward_reals(count, 1, 50) : check_filled(EXINT_FLOAT32, count, CHECK_RANDOM, 0);
    float shift = check_real(-2, 2), factor = t->index % 12 == 2 ? 0 : check_real(0.1F, 9), scale;
    for (size_t i = 0; i < count; i++) x[i] = (x[i] + shift) * factor;
    uint8_t *codes = check_buffer(count), zero;
    exint_quantize_dynamically(t->context, count, x, codes, &scale, &zero);
    exint_cuda_dynamic_quantizing launch = {.count = count,
                                            .x = to_gpu(x, count * sizeof *x, random_offset(EXINT_FLOAT32)),
                                            .y = gpu_buffer(count, random_offset(EXINT_UINT8)),
                                            .zero = gpu_buffer(sizeof zero, 0),
                                            .scale = gpu_buffer(sizeof scale, 0),
                                            .scratch = gpu_buffer(EXINT_GPU_DYNAMIC_SCRATCH_BYTES, 0)};
    must(exint_gpu_call(quantize_dynamically, &gpu_error, &launch, NULL));
    check_equal("scale", EXINT_FLOAT32, &scale, from_gpu(launch.scale, sizeof scale), 1);
    check_equal("zero point", EXINT_UINT8, &zero, from_gpu(launch.zero, sizeof zero), 1);
    check_equal("codes", EXINT_UINT8, codes, from_gpu(launch.y, count), count);
}

CHECK(add_and_look_up, 40) {
    use_gpu(t);
    size_t count = t->index * t->index;
    const uint8_t *a = check_filled(EXINT_UINT8, count, CHECK_RANDOM, 0);
    const uint8_t *b = check_filled(EXINT_UINT8, count, CHECK_RANDOM, 0);
    uint8_t *want = check_buffer(count);
    exint_cuda_map map = {EXINT_CUDA_LOOK_UP, .a = dense(EXINT_UINT8, a, count)};
    memcpy(map.table, check_filled(EXINT_UINT8, sizeof map.table, CHECK_RANDOM, 0), sizeof map.table);
    exint_codes_kernels_for(t->isa)->look_up(count, a, map.table, want);
    expect_map("entries", map, EXINT_UINT8, want, count);

    map.function = EXINT_CUDA_ADD_CODES;
    map.b = dense(EXINT_UINT8, b, count);
    map.add = (exint_add_params){(int32_t)t->index, 200, 0.5F, 1.25F, random_codes(EXINT_UINT8)};
    if (check_one_in(2)) map.add.a_ratio = check_real(0.01F, 3);
    exint_codes_kernels_for(t->isa)->add(count, a, b, &map.add, want);
    expect_map("sums", map, EXINT_UINT8, want, count);
}

static exint_cuda_operand constant(float number) {
    return (exint_cuda_operand){.place = EXINT_CUDA_CONSTANT, .constant = number};
}

/* Completes a formula over dense arrays, and runs it. */
static void expect_formula(exint_cuda_formula *formula, const void *want, size_t count) {
    exint_cuda_view *y = &formula->y;
    size_t bytes = count * exint_type_size(y->type);
    formula->rank = 1;
    formula->shape[0] = count;
    y->data = gpu_buffer(bytes, random_offset(y->type));
    y->strides[0] = 1;
    must(exint_gpu_call(evaluate, &gpu_error, formula, NULL));
    check_equal("y", y->type, want, from_gpu(y->data, bytes), count);
}

CHECK(functions_of_floats, (size_t)3 * EXINT_FN_COUNT) {
    static const float sizes[] = {0.01F, 0.25F, 1};
    exint_function function = (exint_function)(t->index / 3 % EXINT_FN_COUNT);
    if (!exint_has_float_form(function)) return;
    use_gpu(t);
    size_t count = check_size(500, 1500), inputs = function == EXINT_FN_MULTIPLY_ADD ? 3
                                                   : function >= EXINT_FN_ADD        ? 2
                                                                                     : 1;
    exint_coefficients coefficients = {.alpha = check_real(-2, 1), .beta = check_real(1, 3)};
    exint_cuda_formula formula = {.y.type = EXINT_FLOAT32, .term_count = 1};
    formula.terms[0] = (exint_cuda_term){.function = function,
                                         .operands = {{0}, constant(coefficients.alpha), constant(coefficients.beta)}};
    const void *x[EXINT_CUDA_INPUTS];
    for (size_t i = 0; i < inputs; i++) {
        x[i] = awkward_reals(count, sizes[t->index % 3], i ? 8 : 110);
        formula.x[i] = dense(EXINT_FLOAT32, x[i], count);
        formula.terms[0].operands[i].place = (int)i;
    }
    float *want = check_buffer(count * sizeof *want);
    exint_function_row(t->context, function, EXINT_FLOAT32)(count, want, x, &coefficients);
    expect_formula(&formula, want, count);
}

/* Q((DQ(a) - 3) * b - c / (DQ(a) - 3)), which uses every place. */
CHECK(formula_on_codes, 12) {
    enum { A, B, C, SHIFTED, PRODUCT, QUOTIENT };
    use_gpu(t);
    size_t count = check_size(1, 900);
    exint_type from = random_code_type(), to = random_code_type();
    const void *a = check_filled(from, count, CHECK_RANDOM, 0);
    const float *b = awkward_reals(count, 0.01F, 100), *c = awkward_reals(count, 0.7F, 100);
    exint_cuda_formula formula = {
        .y = {.type = to, .scale = 0.3F, .codes = random_codes(to)},
        .x = {dense(from, a, count), dense(EXINT_FLOAT32, b, count), dense(EXINT_FLOAT32, c, count)},
        .term_count = 4,
        .terms = {
            {.function = EXINT_FN_SUB, .operands = {{.place = A}, constant(3)}, .result = SHIFTED},
            {.function = EXINT_FN_MUL, .operands = {{.place = SHIFTED}, {.place = B}}, .result = PRODUCT},
            {.function = EXINT_FN_DIV, .operands = {{.place = C}, {.place = SHIFTED}}, .result = QUOTIENT},
            {.function = EXINT_FN_SUB, .operands = {{.place = PRODUCT}, {.place = QUOTIENT}}, .result = SHIFTED}}};
    formula.x[A].scale = 0.1F, formula.x[A].codes = random_codes(from);
    void *want = check_buffer(count * exint_type_size(to));
    for (size_t i = 0; i < count; i++) {
        float shifted = exint_dequantize(check_get(from, a, i), 0.1F, formula.x[A].codes.zero) - 3;
        check_set(to, want, i, exint_quantize(shifted * b[i] - c[i] / shifted, 0.3F, formula.y.codes));
    }
    expect_formula(&formula, want, count);
}

/* From [image][plane][pixel] to [image][pixel][plane], as a copy or as codes. */
CHECK(transpositions, 90) {
    use_gpu(t);
    bool quantizes = t->index % 3 == 0;
    exint_type type = quantizes || check_one_in(2) ? random_code_type() : EXINT_INT32;
    exint_type from = quantizes ? EXINT_FLOAT32 : type;
    size_t images = check_size(1, 3), planes = t->index % 2 ? check_size(3, 4) : check_size(1, 70);
    size_t pixels = check_size(1, 40) * (check_one_in(4) ? 1 : 4), area = planes * pixels, count = images * area;
    const void *a = quantizes ? awkward_reals(count, 0.5F, 300) : check_filled(type, count, CHECK_RANDOM, 0);
    size_t bytes = count * exint_type_size(type);
    exint_cuda_map map = {.function = quantizes ? EXINT_CUDA_CONVERT : EXINT_CUDA_COPY,
                          .rank = 3,
                          .shape = {images, pixels, planes},
                          .y = {.data = gpu_buffer(bytes, random_offset(type)),
                                .type = type,
                                .strides = {(ptrdiff_t)area, (ptrdiff_t)planes, 1}},
                          .a = {.data = to_gpu(a, count * exint_type_size(from), random_offset(from)),
                                .type = from,
                                .strides = {(ptrdiff_t)area, 1, (ptrdiff_t)pixels}}};
    if (quantizes) map.y.scale = 0.5F, map.y.codes = random_codes(type);
    void *want = check_buffer(bytes);
    for (size_t i = 0; i < count; i++) {
        size_t at = i - i % area + i % planes * pixels + i % area / planes;
        check_set(type, want, i,
                  quantizes ? exint_quantize(((const float *)a)[at], 0.5F, map.y.codes) : check_get(type, a, at));
    }
    must(exint_gpu_call(map, &gpu_error, &map, NULL));
    check_equal("y", type, want, from_gpu(map.y.data, bytes), count);
}

/* Reads with any strides, 0 among them, into a slice of a wider tensor. */
CHECK(strided_copies, 120) {
    use_gpu(t);
    exint_type type = check_one_in(3) ? EXINT_INT32 : random_code_type();
    exint_cuda_map map = {EXINT_CUDA_COPY, .rank = (int)check_size(1, 5), .a.type = type, .y.type = type};
    size_t count = 1, a_count = 1, y_count = 1, size = exint_type_size(type);
    size_t unit = check_one_in(2) ? 4 : 1; /* so that bytes may move as words */
    for (int axis = map.rank - 1; axis >= 0; axis--) {
        bool is_last = axis == map.rank - 1;
        count *= map.shape[axis] = is_last ? unit * check_size(1, 12) : check_size(1, axis == 0 ? 12 : 4);
        map.a.strides[axis] = check_one_in(is_last ? 2 : 4) ? 1 : (ptrdiff_t)unit * check_between(0, 40);
        a_count += (map.shape[axis] - 1) * (size_t)map.a.strides[axis];
        map.y.strides[axis] = (ptrdiff_t)y_count;
        y_count *= map.shape[axis] + (is_last ? unit : 1) * check_size(0, 1);
    }
    const void *a = check_filled(type, a_count, CHECK_RANDOM, 0);
    void *want = check_buffer(y_count * size);
    for (size_t i = 0, at[EXINT_MAX_RANK] = {0}; i < count; i++) {
        size_t from = 0, to = 0;
        for (int axis = 0; axis < map.rank; axis++) {
            from += at[axis] * (size_t)map.a.strides[axis];
            to += at[axis] * (size_t)map.y.strides[axis];
        }
        check_set(type, want, to, check_get(type, a, from));
        for (int axis = 0; axis < map.rank && ++at[axis] == map.shape[axis]; axis++) at[axis] = 0;
    }
    map.a.data = to_gpu(a, a_count * size, random_offset(type));
    map.y.data = gpu_buffer(y_count * size, random_offset(type));
    must(exint_gpu_call(map, &gpu_error, &map, NULL));
    check_equal("y", type, want, from_gpu(map.y.data, y_count * size), y_count);
}
