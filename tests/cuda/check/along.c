/* Operators along an axis: Softmax, attention, normalization, reductions and Resize. */
#include "gpu/along.h"

#include "device.h"
#include "gpu/attention.h"
#include "gpu/resample.h"
#include "ops/functions.h"
#include "ops/reduce.h"

#include <float.h>

/* Rows that are short, that fill a team's batch, and that take a block several rounds. */
static size_t random_columns(const check *t) {
    static const size_t most[] = {40, 300, 2500};
    return check_size(1, most[t->index % EXINT_COUNT(most)]);
}

/* Mostly finite, as one NaN makes a whole row NaN. */
static float *random_rows(size_t count, float size) {
    if (check_one_in(5)) return awkward_reals(count, 0.3F, size);
    float *x = check_filled(EXINT_FLOAT32, count, CHECK_RANDOM, 0);
    for (size_t i = 0; i < count; i++) x[i] *= size;
    return x;
}

static float *floats_to_gpu(const float *x, size_t count) {
    return to_gpu(x, count * sizeof *x, random_offset(EXINT_FLOAT32));
}

static float *gpu_floats(size_t count) { return gpu_buffer(count * sizeof(float), random_offset(EXINT_FLOAT32)); }

static void expect_floats(const char *what, const float *want, const float *got, size_t count) {
    if (want) check_equal(what, EXINT_FLOAT32, want, from_gpu(got, count * sizeof *got), count);
}

CHECK(softmax, 45) {
    use_gpu(t);
    size_t rows = check_size(1, 11), columns = random_columns(t), count = rows * columns;
    float *x = random_rows(count, check_one_in(2) ? 4 : 90), *want = check_buffer(count * sizeof *want);
    if (check_one_in(3)) x[check_size(0, count - 1)] = -INFINITY;
    exint_softmax(t->context, rows, columns, x, want);
    float *input = floats_to_gpu(x, count), *got = check_one_in(2) ? input : gpu_floats(count);
    must(exint_gpu_softmax(rows, columns, input, got, NULL, &gpu_error));
    expect_floats("y", want, got, count);
}

/* An input may be the same along the batch or the heads. Some keys are hidden, and some of those are NaN. */
CHECK(attention, 31) {
    use_gpu(t);
    exint_attention a = {.batch = check_size(1, 2),
                         .key_heads = check_size(1, 2),
                         .rows = check_size(1, 19),
                         .depth = check_size(1, 40),
                         .new_keys = check_size(1, check_one_in(3) ? 300 : 40),
                         .width = check_size(1, check_one_in(3) ? 140 : 20),
                         .rules = {.query_factor = check_real(0.5F, 2),
                                   .key_factor = check_one_in(2) ? 1 : 0.7F,
                                   .scoring = {.factor = check_real(0.5F, 3),
                                               .divisor = check_one_in(2) ? 1 : 3,
                                               .fills_where = check_one_in(2),
                                               .fill = check_one_in(2) ? -INFINITY : -5,
                                               .zeroes_nan = check_one_in(2)}}};
    if (t->index == 30) a.new_keys = EXINT_CUDA_MOST_DEPTH_AND_KEYS - a.depth;
    a.heads = a.key_heads * check_size(1, 2);
    a.most_keys = a.mask_columns = a.new_keys;
    a.rules.causality = (exint_causality)check_size(0, a.rows > a.new_keys ? EXINT_AFTER_PAST : EXINT_AT_END);
    const size_t shapes[EXINT_ATTENDED + 1][3] = {
        [EXINT_QUERIES] = {a.heads, a.rows, a.depth},        [EXINT_KEYS] = {a.key_heads, a.new_keys, a.depth},
        [EXINT_VALUES] = {a.key_heads, a.new_keys, a.width}, [EXINT_MASK] = {a.heads, a.rows, a.new_keys},
        [EXINT_CONDITION] = {a.heads, a.rows, a.new_keys},   [EXINT_ATTENDED] = {a.heads, a.rows, a.width}};
    void *on_host[EXINT_ATTENTION_OPERANDS] = {0}, *on_gpu[EXINT_ATTENTION_OPERANDS] = {0};
    size_t count = 0;
    for (size_t i = 0; i <= EXINT_ATTENDED; i++) {
        if (!shapes[i][0] || ((i == EXINT_MASK || i == EXINT_CONDITION) && check_one_in(2))) continue;
        a.given |= 1U << i;
        a.strides[i].row = (ptrdiff_t)shapes[i][2];
        count = shapes[i][1] * shapes[i][2];
        if (i == EXINT_ATTENDED || !check_one_in(4)) a.strides[i].head = (ptrdiff_t)count, count *= shapes[i][0];
        if (i == EXINT_ATTENDED || !check_one_in(4)) a.strides[i].batch = (ptrdiff_t)count, count *= a.batch;
        exint_type type = i == EXINT_CONDITION ? EXINT_UINT8 : EXINT_FLOAT32;
        on_host[i] = check_filled(type, count, i == EXINT_CONDITION ? CHECK_EXTREMES : CHECK_RANDOM, 0);
        float *reals = on_host[i];
        if ((i == EXINT_KEYS || i == EXINT_VALUES) && check_one_in(4)) reals[count - 1] = NAN;
        for (size_t j = 0; i == EXINT_MASK && j < count; j++) reals[j] = reals[j] > 0.5F ? -FLT_MAX : reals[j];
        on_gpu[i] = to_gpu(on_host[i], count * exint_type_size(type), random_offset(type));
    }
    size_t scratch_bytes = exint_round_up(exint_attention_scratch_bytes(t->context, &a), EXINT_CACHE_LINE);
    must(exint_attend(t->context, &a, on_host, NULL, check_buffer(scratch_bytes), &gpu_error));
    must(exint_gpu_attend(&a, on_gpu, NULL, &gpu_error));
    expect_floats("y", on_host[EXINT_ATTENDED], on_gpu[EXINT_ATTENDED], count);
}

CHECK(normalization, 45) {
    use_gpu(t);
    size_t rows = check_size(1, 11), columns = random_columns(t), count = rows * columns;
    exint_normalization want = {.rows = rows,
                                .columns = columns,
                                .normalizer = {.centres = check_one_in(2),
                                               .by_reciprocal = check_one_in(2),
                                               .epsilon = check_real(0, 0.01F),
                                               .scales = check_one_in(3) ? NULL : random_rows(columns, 2),
                                               .offsets = check_one_in(3) ? NULL : random_rows(columns, 2)},
                                .x = random_rows(count, 10),
                                .y = check_buffer(count * sizeof(float)),
                                .means = check_one_in(2) ? NULL : check_buffer(rows * sizeof(float)),
                                .inverse_deviations = check_one_in(2) ? NULL : check_buffer(rows * sizeof(float))};
    exint_normalization got = want;
    got.normalizer.scales = floats_to_gpu(want.normalizer.scales, columns);
    got.normalizer.offsets = floats_to_gpu(want.normalizer.offsets, columns);
    got.means = floats_to_gpu(want.means, rows);
    got.inverse_deviations = floats_to_gpu(want.inverse_deviations, rows);
    got.x = got.y = floats_to_gpu(want.x, count);
    if (check_one_in(2)) got.y = gpu_floats(count);
    exint_normalize(t->context, &want);
    must(exint_gpu_normalize(&got, NULL, &gpu_error));
    expect_floats("y", want.y, got.y, count);
    expect_floats("means", want.means, got.means, rows);
    expect_floats("inverse deviations", want.inverse_deviations, got.inverse_deviations, rows);
}

CHECK(reductions, 49) {
    static const exint_function functions[] = {EXINT_FN_ADD, EXINT_FN_MUL, EXINT_FN_MIN, EXINT_FN_MAX};
    use_gpu(t);
    exint_function function = functions[t->index % EXINT_COUNT(functions)];
    size_t rows = check_size(1, 11), columns = random_columns(t) * check_size(1, 4);
    if (t->index == 48) rows = 1, columns = EXINT_CUDA_MOST_REDUCED - check_size(0, 40);
    float *x = random_rows(rows * columns, 0.1F), *want = check_buffer(rows * sizeof *want), *got = gpu_floats(rows);
    bool only_zeros = function != EXINT_FN_ADD && check_one_in(4); /* whose signs show the order of extremes */
    for (size_t i = 0; i < rows * columns; i++)
        x[i] = only_zeros ? x[i] * 0 : function == EXINT_FN_MUL ? x[i] + 1 : x[i];
    exint_reduction reduction = {.split = {rows, columns, 1}, .function = function, .type = EXINT_FLOAT32};
    exint_reduce(t->context, &reduction, x, want);
    must(exint_gpu_reduce(function, rows, columns, floats_to_gpu(x, rows * columns), got, NULL, &gpu_error));
    expect_floats("y", want, got, rows);
}

/* Picks elements of any type, or interpolates floats into floats or codes. */
CHECK(resampling, 60) {
    use_gpu(t);
    bool picks = t->index % 2;
    exint_type type = check_one_in(2) ? EXINT_FLOAT32 : random_code_type(), x_type = picks ? type : EXINT_FLOAT32;
    exint_resampling r = {.outer = check_size(1, 4),
                          .inputs = check_size(1, 9),
                          .outputs = check_size(1, 20),
                          .inner = check_one_in(2) ? 16 * check_size(1, 2) : check_size(1, 12),
                          .taps.count = picks ? 1 : check_size(1, 5),
                          .element_size = exint_type_size(type)};
    size_t taps = r.outputs * r.taps.count, *places = check_buffer(taps * sizeof *places);
    for (size_t i = 0; i < taps; i++) places[i] = check_size(0, r.inputs - 1);
    r.taps.places = places;
    if (!picks) r.taps.weights = check_filled(EXINT_FLOAT32, taps, CHECK_RANDOM, 0);
    if (!picks && type != EXINT_FLOAT32)
        r.coding = (exint_coding){
            .kernels = exint_codes_kernels_for(t->isa), .type = type, .scale = 0.02F, .codes = random_codes(type)};
    size_t inputs = r.outer * r.inputs * r.inner, count = r.outer * r.outputs * r.inner, bytes = count * r.element_size;
    const void *x = picks ? check_filled(type, inputs, CHECK_RANDOM, 0) : random_rows(inputs, 3);
    void *want = check_buffer(bytes), *got = gpu_buffer(bytes, random_offset(type));
    exint_resample(t->context, &r, x, want);
    exint_taps uploaded;
    must(exint_gpu_taps_upload(&r, &uploaded, &gpu_error));
    const void *input = to_gpu(x, inputs * exint_type_size(x_type), random_offset(x_type));
    must(exint_gpu_resample(&r, &uploaded, input, got, NULL, &gpu_error));
    check_equal("y", type, want, from_gpu(got, bytes), count);
    exint_gpu_taps_free(&uploaded);
}
