/* The training API as a C caller sees it: a worked example, what it refuses, and running out of memory. */
#include "support/expect.h"
#include "support/ledger.h"

#include <math.h>

static ledger memory;
static exint_context *context;
static const uint64_t seed = 1;
static const exint_train_axes matmul = {sizeof matmul, 1, {1}, .rhs_contracting = {0}};

#define TENSOR(data, type, ...)                                                                                        \
    (&(exint_tensor){sizeof(exint_tensor), data, type, .rank = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t),     \
                     .shape = {__VA_ARGS__}})
#define FLOATS(data, ...) TENSOR(data, EXINT_FLOAT32, __VA_ARGS__)

static float x[] = {1, -0.5F, 0.3F, 0, 2, 0.7F}, w[] = {0.25F, -1, 0.4F, 0.3F, -0.9F, 0.7F},
             g[] = {1, 0.4F, -0.35F, 0.9F};

static bool are_near(const float *found, const float *expected, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(found[i] - expected[i]) < 1e-6F)) return false;
    return true;
}

static void test_both_passes(void) {
    exint_train_config config = {.size = sizeof config};
    EXPECT_OK(exint_train_config_make(8, 8, 8, &config, &error));
    int8_t x_codes[6], w_codes[6];
    float x_steps[2], w_steps[2], y[4], dx[6], dw[6];
    exint_train_call call = {sizeof call,
                             {FLOATS(x, 2, 3), TENSOR(x_codes, EXINT_INT8, 2, 3), FLOATS(x_steps, 2), FLOATS(dx, 2, 3)},
                             {FLOATS(w, 3, 2), TENSOR(w_codes, EXINT_INT8, 3, 2), FLOATS(w_steps, 2), FLOATS(dw, 3, 2)},
                             .output = FLOATS(y, 2, 2)};
    EXPECT_OK(exint_train_dot(context, &config, &matmul, &call, &error));
    EXPECT(memcmp(x_codes, (int8_t[]){127, -64, 38, 0, 127, 45}, sizeof x_codes) == 0);
    EXPECT(are_near(y, (float[]){-0.223059F, -0.933733F, 0.168747F, 1.086475F}, 4));

    call.lhs.values = call.rhs.values = NULL;
    call.output = FLOATS(g, 2, 2);
    EXPECT_OK(exint_train_dot_gradients(context, &config, &matmul, &call, &error));
    EXPECT(are_near(dx, (float[]){-0.154079F, 0.519120F, -0.609697F, -0.976309F, 0.125733F, 0.938478F}, 6));
    EXPECT(are_near(dw, (float[]){0.988282F, 0.392200F, -1.190607F, 1.581263F, 0.052389F, 0.748499F}, 6));

    config.dlhs.rhs.use_fwd_quant = EXINT_NO;
    EXPECT_FAILURE(exint_train_dot_gradients(context, &config, &matmul, &call, &error), EXINT_INVALID,
                   "dlhs needs the values of rhs");
    config.fwd.lhs.clip_gradient = true;
    EXPECT_FAILURE(exint_train_dot_gradients(context, &config, &matmul, &call, &error), EXINT_INVALID,
                   "clip_gradient needs the values of lhs");
}

static void test_a_config_from_before_groups(void) {
    exint_train_config config = {.size = offsetof(exint_train_config, group_size), .group_size = 7};
    EXPECT_OK(exint_train_config_v3(8, 8, 0, &config, &error));
    EXPECT(config.group_size == 7); /* it is not the caller's memory */
    config.size = sizeof config;
    EXPECT_FAILURE(exint_train_config_check(&config, &error), EXINT_INVALID, "group_size is 7");
}

static void test_refusals(void) {
    exint_train_config config = {0};
    EXPECT_FAILURE(exint_train_config_v3(8, 8, 0, &config, &error), EXINT_INVALID, "config->size");
    config.size = sizeof config;
    EXPECT_FAILURE(exint_train_fully_quantized(23, 8, &config, &error), EXINT_INVALID, "fwd.lhs.bits is 23");
    EXPECT_OK(exint_train_config_v3(8, 8, 0, &config, &error));

    float y[4], steps[3];
    int8_t codes[6];
    const exint_train_call good = {
        sizeof good, {.values = FLOATS(x, 2, 3)}, {.values = FLOATS(w, 3, 2)}, .output = FLOATS(y, 2, 2)};
    EXPECT_FAILURE(exint_train_dot(NULL, &config, &matmul, &good, &error), EXINT_INVALID, "the context is NULL");
    EXPECT_FAILURE(exint_train_dot(context, NULL, &matmul, &good, &error), EXINT_INVALID, "configuration is NULL");
    EXPECT_FAILURE(exint_train_dot(context, &config, NULL, &good, &error), EXINT_INVALID, "axes is NULL");
    EXPECT_FAILURE(exint_train_dot(context, &config, &matmul, NULL, &error), EXINT_INVALID, "the call is NULL");
    exint_train_axes axes = matmul;
    axes.batch_count = 9;
    EXPECT_FAILURE(exint_train_dot(context, &config, &axes, &good, &error), EXINT_INVALID, "cannot have 9 batch axes");

#define REFUSED(change, status, words)                                                                                 \
    do {                                                                                                               \
        exint_train_call call = good;                                                                                  \
        change;                                                                                                        \
        EXPECT_FAILURE(exint_train_dot(context, &config, &matmul, &call, &error), status, words);                      \
    } while (0)
    REFUSED(call.output = NULL, EXINT_INVALID, "output is NULL");
    REFUSED(call.output = FLOATS(y, 4), EXINT_INVALID, "output has the shape");
    REFUSED(call.output = FLOATS(w + 2, 2, 2), EXINT_INVALID, "output overlaps rhs");
    REFUSED(call.bias = FLOATS(g, 3), EXINT_INVALID, "bias has the shape");
    REFUSED(call.rhs.values = NULL, EXINT_INVALID, "rhs has neither values nor codes");
    REFUSED(call.lhs.steps = FLOATS(steps, 2), EXINT_INVALID, "codes or steps, but not both");
    REFUSED((call.lhs.steps = FLOATS(steps, 3), call.lhs.codes = TENSOR(codes, EXINT_INT8, 2, 3)), EXINT_INVALID,
            "lhs.steps has 3 elements; expected 2");
    REFUSED((call.lhs.steps = FLOATS(steps, 2), call.lhs.codes = TENSOR(codes, EXINT_INT8, 3, 2)), EXINT_INVALID,
            "lhs.codes has the shape");
    REFUSED((call.lhs.steps = FLOATS(steps, 2), call.lhs.codes = TENSOR(codes, EXINT_UINT8, 2, 3)), EXINT_WRONG_TYPE,
            "lhs.codes is uint8; expected int8");
}

/* Calls each function on the paths that allocate most. */
static exint_status call_function(size_t function) {
    static float images[2 * 5 * 6 * 4], kernel[3 * 2 * 2 * 6], output[2 * 7 * 4 * 6], d_images[240], d_kernel[72];
    for (size_t i = 0; i < 240; i++) images[i] = kernel[i % 72] = output[i] = (float)(i % 17) - 8;
    exint_train_config config = {.size = sizeof config};
    EXPECT_OK(exint_train_fully_quantized(8, 8, &config, &error));
    config.fwd.lhs.clip_gradient = true;
    config.dlhs.rhs.use_fwd_quant = config.drhs.rhs.use_fwd_quant = EXINT_NO;
    exint_train_call call = {sizeof call,
                             {FLOATS(images, 2, 5, 6, 4), .gradient = FLOATS(d_images, 2, 5, 6, 4)},
                             {FLOATS(kernel, 3, 2, 2, 6), .gradient = FLOATS(d_kernel, 3, 2, 2, 6)},
                             FLOATS(output, 2, 7, 4, 6),
                             FLOATS(x, 6),
                             .seed = &seed};
    const exint_train_window window = {sizeof window, .lhs_dilation = {2, 1}, .padding = {0, -1}, .groups = 2};
    if (function == 0) return exint_train_conv(context, &config.fwd, &window, &call, &error);
    if (function == 1) return exint_train_conv_gradients(context, &config.fwd, &window, &call, &error);
    const exint_train_axes axes = {sizeof axes, 1, {2}, {3}, 1, {0}, {1}};
    call.output = FLOATS(output, 2, 5, 4, 3, 2);
    if (function == 2) return exint_train_dot(context, &config, &axes, &call, &error);
    if (function == 3) return exint_train_dot_gradients(context, &config, &axes, &call, &error);
    call.output = FLOATS(output, 2, 5, 6, 4);
    config.fwd.lhs.has_shared_axes = true, config.fwd.lhs.shared_axes = 1U << 2;
    return exint_train_quantize(context, &config.fwd.lhs, &call, &error);
}

static void test_each_allocation_may_fail(void) {
    const size_t idle_bytes = memory.live_bytes;
    for (size_t function = 0; function < 5; function++)
        for (memory.failing_call = 1;; memory.failing_call++) {
            memory.calls = 0;
            exint_status status = call_function(function);
            EXPECT(status == (ledger_has_failed(&memory) ? EXINT_NO_MEMORY : EXINT_OK));
            EXPECT(memory.live_bytes == idle_bytes);
            if (status != EXINT_OK) continue;
            EXPECT(memory.failing_call > 2);
            break;
        }
}

int main(void) {
    exint_allocator allocator = ledger_allocator(&memory);
    exint_context_options options = {sizeof options, 2, .allocator = &allocator};
    EXPECT_OK(exint_context_create(&options, &context, &error));
    test_both_passes();
    test_a_config_from_before_groups();
    test_refusals();
    test_each_allocation_may_fail();
    exint_context_release(context);
    return 0;
}
