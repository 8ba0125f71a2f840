/* A padded 3 x 3 convolution with each kind of tensor-core product and each tile, long enough to reuse every stage. */
#include "base/size.h"
#include "gpu/conv.h"
#include "numerics/half.h"

#include <string.h>

enum { SIDE = 5, INPUTS = 48, OUTPUTS = 20, PIXELS = SIDE * SIDE, WEIGHTS = OUTPUTS * 9 * INPUTS };

typedef union {
    uint8_t codes[WEIGHTS];
    uint16_t halves[WEIGHTS];
    float reals[WEIGHTS];
} numbers;

typedef struct {
    numbers weights, input, device_input;
    float want[PIXELS * OUTPUTS], got[PIXELS * OUTPUTS];
} trial;

/* Floats are small integers, whose sums are exact in any order. */
static void fill(numbers *to, exint_type type, uint32_t seed) {
    for (size_t i = 0; i < WEIGHTS; i++) {
        seed = seed * 1664525 + 1013904223;
        float real = (float)(seed >> 28) - 8;
        if (type == EXINT_FLOAT32)
            to->reals[i] = real;
        else if (type == EXINT_FLOAT16)
            to->halves[i] = exint_narrow_float16(real);
        else
            to->codes[i] = (uint8_t)(seed >> 24);
    }
}

static exint_status run_on_cpu(exint_context *context, exint_filter *filter, const exint_conv_problem *problem,
                               const exint_epilogue *epilogue, trial *t, exint_error *error) {
    exint_conv *conv;
    EXINT_TRY(exint_conv_create(filter, problem, &conv, error));
    exint_conv_io io = {&t->input, .output = t->want};
    exint_status status = exint_allocate(&context->heap, exint_conv_scratch_bytes(conv), 1, (void *)&io.scratch, error);
    if (status == EXINT_OK) {
        exint_conv_set_epilogue(conv, epilogue);
        exint_conv_run(conv, &io);
    }
    exint_free(&context->heap, io.scratch);
    exint_conv_destroy(conv);
    return status;
}

/* `there` is the device's copy of the trial, in which `got` is still zeros. */
static exint_status compare(exint_gpu_conv *conv, const exint_epilogue *epilogue, trial *t, trial *there,
                            exint_error *error) {
    EXINT_TRY(exint_gpu_conv_set_epilogue(conv, epilogue, NULL, error));
    EXINT_TRY(exint_gpu_conv_run(conv, &(exint_conv_io){&there->device_input, .output = there->got}, NULL, error));
    EXINT_TRY(exint_gpu_copy_now(t->got, there->got, sizeof t->got, NULL, error));
    for (size_t i = 0; i < PIXELS * OUTPUTS; i++)
        if (exint_bits_of(t->got[i]) != exint_bits_of(t->want[i]))
            return exint_fail(error, EXINT_DEVICE_ERROR, "a product gave %.9g, and on the CPU %.9g", t->got[i],
                              t->want[i]);
    return EXINT_OK;
}

static exint_status run_trial(exint_context *context, exint_type type, trial *t, exint_error *error) {
    bool is_float = type == EXINT_FLOAT16;
    const exint_axis axis = {SIDE, SIDE, 3, 1, 1, 1};
    exint_conv_problem problem = {
        {1, axis, axis, INPUTS, OUTPUTS}, is_float ? EXINT_FLOAT32 : type, .choice = {EXINT_CONV_DIRECT, 0}};
    exint_weights weights = {
        &t->weights,       is_float ? EXINT_FLOAT32 : EXINT_INT8, 1, OUTPUTS, INPUTS, 3, 3, 9 * INPUTS, 1, 3 * INPUTS,
        .x_stride = INPUTS};
    exint_epilogue epilogue = exint_plain_epilogue(EXINT_FLOAT32);
    epilogue.input_zero = is_float ? 0 : 7;
    epilogue.scale = 0.3F;
    fill(&t->weights, weights.type, 1);
    fill(&t->input, problem.input_type, 2);
    fill(&t->device_input, type, 2);

    exint_filter *filter;
    EXINT_TRY(exint_filter_create(context, &weights, &filter, error));
    exint_status status = run_on_cpu(context, filter, &problem, &epilogue, t, error);
    problem.input_type = type;
    while (status == EXINT_OK && ++problem.choice.blocking < EXINT_CONV_BLOCKINGS) {
        exint_gpu_conv *conv = NULL;
        trial *there;
        memset(t->got, 0, sizeof t->got);
        status = exint_gpu_upload(t, sizeof *t, (void *)&there, error);
        if (status == EXINT_OK) status = exint_gpu_conv_create(filter, &problem, &conv, error);
        if (status == EXINT_OK) status = compare(conv, &epilogue, t, there, error);
        exint_gpu_conv_destroy(conv);
        exint_gpu_free(there);
    }
    exint_filter_destroy(filter);
    return status;
}

exint_status exint_gpu_self_test(exint_context *context, exint_error *error) {
    static const exint_type types[] = {EXINT_UINT8, EXINT_INT8, EXINT_FLOAT16};
    trial *t;
    exint_status status = exint_allocate_zeroed(&context->heap, 1, sizeof *t, (void *)&t, error);
    for (size_t i = 0; status == EXINT_OK && i < EXINT_COUNT(types); i++)
        status = run_trial(context, types[i], t, error);
    exint_free(&context->heap, t);
    return status;
}
