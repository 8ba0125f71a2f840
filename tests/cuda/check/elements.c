/* Pooling, and the functions of single elements. */
#include "device.h"
#include "gpu/pooling.h"
#include "kernels/codes.h"
#include "ops/codes.h"
#include "ops/functions.h"

#include <string.h>

CHECK(pooling, 100) {
    use_gpu(t);
    void *input;
    size_t count;
    exint_pooling p = random_pooling(t->index / 2 + 1, &input, &count);
    const exint_window *w = &p.window;
    size_t size = exint_type_size(p.type),
           outputs = (w->batch * w->y.output * w->x.output - 1) * w->output_pitch + p.channels;
    void *want = check_buffer(outputs * size), *got = gpu_buffer(outputs * size, random_offset(p.type));
    (t->index % 2 ? exint_max_pool : exint_average_pool)(t->context, &p, input, want);
    must(exint_gpu_pool(&p, t->index % 2, to_gpu(input, count * size, random_offset(p.type)), got, NULL, &gpu_error));
    check_equal("y", p.type, want, from_gpu(got, outputs * size), outputs);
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

CHECK(arithmetic, 16) {
    static const exint_function functions[] = {EXINT_FN_ADD, EXINT_FN_SUB, EXINT_FN_MUL, EXINT_FN_DIV};
    use_gpu(t);
    size_t count = check_size(1, 900);
    const void *x[] = {awkward_reals(count, 0.3F, 100), awkward_reals(count, 0.7F, 100)};
    float *want = check_buffer(count * sizeof *want);
    exint_function_row(t->context, functions[t->index % 4], EXINT_FLOAT32)(count, want, x, NULL);
    exint_cuda_map map = {EXINT_CUDA_ADD + t->index % 4, .a = dense(EXINT_FLOAT32, x[0], count)};
    map.b = dense(EXINT_FLOAT32, x[1], count);
    expect_map("y", map, EXINT_FLOAT32, want, count);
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

/* Reads with any strides, 0 among them, into a slice of a wider tensor. */
CHECK(strided_copies, 60) {
    use_gpu(t);
    exint_type type = check_one_in(3) ? EXINT_INT32 : random_code_type();
    exint_cuda_map map = {EXINT_CUDA_COPY, .rank = (int)check_size(1, 5), .a.type = type, .y.type = type};
    size_t count = 1, a_count = 1, y_count = 1, size = exint_type_size(type);
    for (int axis = map.rank - 1; axis >= 0; axis--) {
        count *= map.shape[axis] = check_size(1, axis == map.rank - 1 ? 12 : 4);
        map.a.strides[axis] = check_one_in(2) ? 1 : check_between(0, 40);
        a_count += (map.shape[axis] - 1) * (size_t)map.a.strides[axis];
        map.y.strides[axis] = (ptrdiff_t)y_count;
        y_count *= map.shape[axis] + check_size(0, 1);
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
