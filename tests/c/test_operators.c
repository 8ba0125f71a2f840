/* What only the C operators have: residuals, row scales, the product without a handle, and their use of memory. */
#include "base/system.h"

#include <exint/exint.h>

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))
#define REFUSED(call, status, words) EXPECT((call) == (status) && strstr(error.message, words))

enum { M = 37, K = 70, N = 21, PITCH = 32 };

static exint_error error;
static atomic_size_t allocations, live_blocks;
static size_t failing_allocation = SIZE_MAX;
static uint8_t a[M][K];
static int8_t w[N][K];

static _Noreturn void fail(const char *condition, int line) {
    printf("line %d: %s; the last message was: %s\n", line, condition, error.message);
    exit(1);
}

static void *allocate(void *user, size_t bytes) {
    (void)user;
    if (allocations++ == failing_allocation) return NULL;
    live_blocks++;
    return exint_system_allocate(bytes);
}

static void release(void *user, void *memory, size_t bytes) {
    (void)user, (void)bytes;
    live_blocks--;
    exint_system_free(memory);
}

static uint8_t random_byte(void) {
    static uint32_t state = 1;
    return (uint8_t)((state = state * 1664525 + 1013904223) >> 24);
}

static exint_tensor matrix(void *data, exint_type type, int64_t rows, int64_t columns) {
    return (exint_tensor){sizeof(exint_tensor), data, type, .rank = 2, .shape = {rows, columns}};
}

static exint_tensor vector(void *data, exint_type type, int64_t count) {
    return (exint_tensor){sizeof(exint_tensor), data, type, .rank = 1, .shape = {count}};
}

static int32_t sum_at(size_t row, size_t column, int input_zero) {
    int32_t sum = 0;
    for (size_t k = 0; k < K; k++) sum += (a[row][k] - input_zero) * w[column][k];
    return sum;
}

static int code_of(float steps, int zero, int low) {
    return (int)fminf(fmaxf(rintf(steps) + (float)zero, (float)low), 255);
}

/* The weights are overwritten as soon as the operator exists. */
static exint_status create(exint_context *context, exint_matmul **matmul) {
    int8_t copy[N][K];
    exint_tensor weights = matrix(memcpy(copy, w, sizeof w), EXINT_INT8, N, K);
    exint_status status = exint_matmul_create(context, &weights, NULL, matmul, &error);
    for (size_t i = 0; i < (size_t)N * K; i++) ((volatile int8_t *)copy)[i] = 0;
    return status;
}

/* The first `rows` rows, with a zero point of their own. */
static exint_status check_sums(exint_matmul *matmul, int rows) {
    int32_t sums[M][N];
    exint_tensor input = matrix(a, EXINT_UINT8, rows, K), output = matrix(sums, EXINT_INT32, rows, N);
    exint_operator_call call = {sizeof call, &input, &output, .input_zero_point = rows};
    exint_status status = exint_matmul_run(matmul, &call, NULL);
    for (int i = 0; status == EXINT_OK && i < rows * N; i++) EXPECT(sums[i / N][i % N] == sum_at(i / N, i % N, rows));
    return status;
}

/* `shift` rows lie between the residual and the output, in one array with a leading dimension. */
static void test_residual_of_codes(exint_matmul *matmul, size_t shift, bool relu) {
    uint8_t before[M + 1][PITCH], after[M + 1][PITCH];
    for (size_t i = 0; i < (size_t)(M + 1) * PITCH; i++) before[i / PITCH][i % PITCH] = random_byte();
    memcpy(after, before, sizeof after);
    exint_tensor input = matrix(a, EXINT_UINT8, M, K), other = matrix(after, EXINT_UINT8, M, N),
                 output = matrix(after[shift], EXINT_UINT8, M, N), scale = vector(&(float){1e-3F}, EXINT_FLOAT32, 1);
    other.strides = output.strides = (const int64_t[]){PITCH, 1};
    exint_residual residual = {sizeof residual, &other, 0.75F, 0.5F, 100, 120, relu};
    exint_operator_call call = {sizeof call, &input, &output, 128, 90, .scale = &scale, .residual = &residual};
    EXPECT(exint_matmul_run(matmul, &call, &error) == EXINT_OK);
    for (size_t r = 0; r < M; r++) {
        for (size_t c = 0; c < N; c++) {
            int result = code_of(1e-3F * (float)sum_at(r, c, 128), 120, 0);
            float steps = 0.5F * (float)(result - 120) + 0.75F * (float)(before[r][c] - 100);
            EXPECT(after[r + shift][c] == code_of(steps, 90, relu ? 90 : 0));
        }
        EXPECT(memcmp(&after[r][N], &before[r][N], PITCH - N) == 0);
    }
    residual.ratio = 0;
    REFUSED(exint_matmul_run(matmul, &call, &error), EXINT_INVALID, "ratio");
}

/* The weights are stored [K, N], and the result is dequantized on both sides. */
static void test_product_without_handle(exint_context *context) {
    int8_t transposed[K][N];
    float row_scales[M], scales[N], offsets[N], others[M][N], y[M][N];
    for (size_t i = 0; i < (size_t)N * K; i++) transposed[i % K][i / K] = w[i / K][i % K];
    for (size_t r = 0; r < M; r++) row_scales[r] = 0.01F * (float)random_byte();
    for (size_t c = 0; c < N; c++) scales[c] = 1e-5F * (float)random_byte(), offsets[c] = (float)c;
    for (int i = 0; i < M * N; i++) others[i / N][i % N] = (float)random_byte() - 128;
    exint_tensor weights = matrix(transposed, EXINT_INT8, N, K), input = matrix(a, EXINT_UINT8, M, K),
                 output = matrix(y, EXINT_FLOAT32, M, N), other = matrix(others, EXINT_FLOAT32, M, N),
                 scale = vector(scales, EXINT_FLOAT32, N), bias = vector(offsets, EXINT_FLOAT32, N),
                 row_scale = vector(row_scales, EXINT_FLOAT32, M);
    weights.strides = (const int64_t[]){1, N};
    exint_residual residual = {sizeof residual, &other, .relu = true};
    exint_operator_call call = {
        sizeof call, &input, &output, .scale = &scale, .bias = &bias, .row_scale = &row_scale, .residual = &residual};
    EXPECT(exint_multiply(context, &weights, NULL, &call, &error) == EXINT_OK);
    for (size_t r = 0; r < M; r++)
        for (size_t c = 0; c < N; c++)
            EXPECT(y[r][c] ==
                   fmaxf(fmaf((float)sum_at(r, c, 0) * row_scales[r], scales[c], offsets[c]) + others[r][c], 0));

    exint_matmul_options options = {sizeof options, .algorithm = "winograd2"};
    REFUSED(exint_multiply(context, &weights, &options, &call, &error), EXINT_INVALID, "winograd2");
    row_scales[M - 1] = INFINITY;
    REFUSED(exint_multiply(context, &weights, NULL, &call, &error), EXINT_INVALID, "row_scale");
}

static void test_bad_calls(exint_context *context, exint_matmul *matmul) {
    int8_t y[M][N];
    const exint_tensor good = matrix(y, EXINT_INT8, M, N), input = matrix(a, EXINT_UINT8, M, K);
    exint_tensor output = good;
    exint_operator_call call = {0, &input, &output, .activation = (exint_activation)3};
    REFUSED(exint_matmul_run(NULL, &call, &error), EXINT_INVALID, "NULL");
    REFUSED(exint_matmul_run(matmul, NULL, &error), EXINT_INVALID, "call is NULL");
    REFUSED(exint_matmul_run(matmul, &call, &error), EXINT_INVALID, "size is 0");
    call.size = sizeof call;
    REFUSED(exint_matmul_run(matmul, &call, &error), EXINT_INVALID, "activation");
    call.activation = EXINT_ACTIVATION_NONE;
    output.data = NULL;
    REFUSED(exint_matmul_run(matmul, &call, &error), EXINT_INVALID, "output has no data");
    output = good, output.device = EXINT_DEVICE_CUDA;
    REFUSED(exint_matmul_run(matmul, &call, &error), EXINT_INVALID, "device");
    output = good, output.type = (exint_type)99;
    REFUSED(exint_matmul_run(matmul, &call, &error), EXINT_WRONG_TYPE, "output");
    output = good, output.shape[0] = -1;
    REFUSED(exint_matmul_run(matmul, &call, &error), EXINT_INVALID, "negative");
    output = good, output.strides = (const int64_t[]){N - 1, 1};
    REFUSED(exint_matmul_run(matmul, &call, &error), EXINT_INVALID, "overlap");
    output.strides = (const int64_t[]){INT64_MIN, 1};
    REFUSED(exint_matmul_run(matmul, &call, &error), EXINT_INVALID, "strides");

    float x[2] = {0}, extreme;
    exint_tensor reals = vector(x, EXINT_FLOAT32, 2), codes = vector(x, EXINT_UINT8, 1),
                 bound = vector(&extreme, EXINT_FLOAT32, 1);
    exint_quantized_rows rows = {sizeof rows, .codes = &codes, .min = &bound, .max = &bound};
    REFUSED(exint_quantize_rows(context, &reals, &rows, &error), EXINT_INVALID, "bits is 0");
    rows.bits = 4;
    REFUSED(exint_quantize_rows(context, &reals, &rows, &error), EXINT_INVALID, "codes overlaps x");
    REFUSED(exint_dequantize_rows(context, NULL, &reals, &error), EXINT_INVALID, "rows is NULL");
}

static void test_repeated_calls_allocate_nothing(exint_matmul *matmul) {
    for (int rows = 1; rows <= M; rows++) EXPECT(check_sums(matmul, rows) == EXINT_OK);
    size_t before = allocations;
    for (int i = 0; i < 20; i++) EXPECT(check_sums(matmul, M - i % 8) == EXINT_OK);
    EXPECT(allocations == before);
}

static void *call_many_times(void *matmul) {
    for (int i = 0; i < 200; i++) EXPECT(check_sums(matmul, 1 + i % 12 * 3) == EXINT_OK);
    return NULL;
}

static void test_threads(exint_matmul *matmul) {
    pthread_t threads[3];
    for (size_t i = 0; i < 3; i++) EXPECT(pthread_create(&threads[i], NULL, call_many_times, matmul) == 0);
    for (size_t i = 0; i < 3; i++) EXPECT(pthread_join(threads[i], NULL) == 0);
}

/* Fails each allocation in turn. Nothing leaks, and an operator whose call has failed still works. */
static void test_out_of_memory(exint_context *context) {
    size_t before = live_blocks, n = 0;
    for (exint_status status = EXINT_NO_MEMORY; status != EXINT_OK; n++) {
        exint_matmul *matmul;
        failing_allocation = allocations + n;
        status = create(context, &matmul);
        if (status == EXINT_OK) status = check_sums(matmul, M);
        failing_allocation = SIZE_MAX;
        EXPECT(status == EXINT_OK || status == EXINT_NO_MEMORY);
        EXPECT(!matmul || check_sums(matmul, M) == EXINT_OK);
        exint_matmul_release(matmul);
        EXPECT(live_blocks == before);
    }
    EXPECT(n > 5);
}

int main(void) {
    for (size_t i = 0; i < (size_t)M * K; i++) a[i / K][i % K] = random_byte();
    for (size_t i = 0; i < (size_t)N * K; i++) w[i / K][i % K] = (int8_t)(random_byte() - 128);
    exint_context *context;
    exint_context_options options = {sizeof options, .threads = 2,
                                     .allocator = &(exint_allocator){allocate, release, NULL}};
    exint_matmul *matmul;
    EXPECT(exint_context_create(&options, &context, &error) == EXINT_OK && create(context, &matmul) == EXINT_OK);
    test_product_without_handle(context);
    test_bad_calls(context, matmul);
    test_out_of_memory(context);
    exint_context_release(context); /* the operator keeps it alive */
    for (size_t i = 0; i < 4; i++) test_residual_of_codes(matmul, i % 2, i / 2);
    test_repeated_calls_allocate_nothing(matmul);
    test_threads(matmul);
    exint_matmul_release(matmul);
    EXPECT(live_blocks == 0);
    return 0;
}
