/* A padded 3 x 3 convolution with each kind of tensor-core product and each tile, long enough to reuse every stage, and
 * one of training's products. The CPU's side runs on the portable kernels, so that a difference is the GPU's. */
#include "base/size.h"
#include "gpu/backend.h"
#include "gpu/conv.h"
#include "numerics/half.h"
#include "train/dot.h"

#include <inttypes.h>
#include <string.h>

/* 32 outputs give every lane of a warp some. */
enum { SIDE = 5, INPUTS = 48, OUTPUTS = 32, PIXELS = SIDE * SIDE, WEIGHTS = OUTPUTS * 9 * INPUTS };

typedef struct {
    /* Each has room for floats, and may hold a smaller type. */
    _Alignas(EXINT_CUDA_CHUNK) float weights[WEIGHTS], input[PIXELS * INPUTS], device_input[PIXELS * INPUTS];
    uint32_t want[PIXELS * OUTPUTS], got[PIXELS * OUTPUTS];
} trial;

/* Floats are small integers, whose sums are exact in any order. */
static void fill(void *to, size_t count, exint_type type, uint32_t seed) {
    for (size_t i = 0; i < count; i++) {
        seed = seed * 1664525 + 1013904223;
        float real = (float)(seed >> 28) - 8;
        if (type == EXINT_FLOAT32)
            ((float *)to)[i] = real;
        else if (type == EXINT_FLOAT16)
            ((uint16_t *)to)[i] = exint_narrow_float16(real);
        else
            ((uint8_t *)to)[i] = (uint8_t)(seed >> 24);
    }
}

static exint_status run_on_cpu(exint_context *context, exint_filter *filter, const exint_conv_problem *problem,
                               const exint_epilogue *epilogue, trial *t, exint_error *error) {
    exint_conv *conv;
    EXINT_TRY(exint_conv_create(filter, problem, &conv, error));
    exint_conv_io io = {.input = t->input, .output = t->want};
    exint_status status = exint_allocate(&context->heap, exint_conv_scratch_bytes(conv), 1, (void *)&io.scratch, error);
    if (status == EXINT_OK) {
        exint_conv_set_epilogue(conv, epilogue);
        exint_conv_run(conv, &io);
    }
    exint_free(&context->heap, io.scratch);
    exint_conv_destroy(conv);
    return status;
}

/* `there` is the device's copy of the trial. Outputs of any type are compared as the words that hold them. */
static exint_status compare(trial *t, const trial *there, const char *what, exint_error *error) {
    EXINT_TRY(exint_gpu_copy_now(t->got, there->got, sizeof t->got, NULL, error));
    for (size_t i = 0; i < EXINT_COUNT(t->got); i++)
        if (t->got[i] != t->want[i])
            return exint_fail(error, EXINT_DEVICE_ERROR, "%s gave 0x%08" PRIx32 ", and on the CPU 0x%08" PRIx32, what,
                              t->got[i], t->want[i]);
    return EXINT_OK;
}

/* Sends the operands, and zeros for the result. */
static exint_status send(trial *t, trial *there, exint_error *error) {
    memset(t->got, 0, sizeof t->got);
    return exint_gpu_copy_now(there, t, sizeof *t, NULL, error);
}

/* INT8 is cut into slices where the tile allows it. */
static exint_status try_each_tile(exint_gpu_conv *conv, exint_type type, trial *t, trial *there, exint_error *error) {
    for (unsigned tile = 0; tile < EXINT_CUDA_TILE_COUNT; tile++) {
        bool is_sliced = type == EXINT_INT8 && EXINT_CUDA_MAY_SLICE(exint_cuda_tiles[tile]);
        if (!exint_gpu_conv_set_tiling(conv, (exint_cuda_tiling){.tile = tile, .slices = is_sliced ? 2 : 1})) continue;
        exint_conv_io io = {.input = &there->device_input, .output = there->got};
        exint_status status = exint_gpu_allocate(exint_gpu_conv_scratch_bytes(conv, 0), (void *)&io.scratch, error);
        if (status == EXINT_OK) status = send(t, there, error);
        if (status == EXINT_OK) status = exint_gpu_conv_run(conv, &io, NULL, error);
        if (status == EXINT_OK) status = compare(t, there, "a product", error);
        exint_gpu_free(io.scratch);
        EXINT_TRY(status);
    }
    return EXINT_OK;
}

/* UINT8 is requantized, and the others give floats. */
static exint_status try_convolution(exint_context *context, exint_type type, trial *t, trial *there,
                                    exint_error *error) {
    bool is_float = type == EXINT_FLOAT16;
    const exint_axis axis = {.input = SIDE, .output = SIDE, .kernel = 3, .stride = 1, .dilation = 1, .pad = 1};
    exint_conv_problem problem = {
        .window = {.batch = 1, .y = axis, .x = axis, .input_pitch = INPUTS, .output_pitch = OUTPUTS},
        .input_type = is_float ? EXINT_FLOAT32 : type,
        .choice = {.algorithm = EXINT_CONV_DIRECT}};
    exint_weights weights = {.data = &t->weights,
                             .type = is_float ? EXINT_FLOAT32 : EXINT_INT8,
                             .groups = 1,
                             .outputs = OUTPUTS,
                             .inputs = INPUTS,
                             .height = 3,
                             .width = 3,
                             .output_stride = 9 * INPUTS,
                             .input_stride = 1,
                             .y_stride = 3 * INPUTS,
                             .x_stride = INPUTS};
    exint_epilogue epilogue = exint_plain_epilogue(type == EXINT_UINT8 ? EXINT_UINT8 : EXINT_FLOAT32);
    epilogue.input_zero = is_float ? 0 : 7;
    epilogue.scale = 1e-4F;
    if (type == EXINT_UINT8) epilogue.codes.zero = 127;
    fill(t->weights, WEIGHTS, weights.type, 1);
    fill(t->input, PIXELS * INPUTS, problem.input_type, 2);
    fill(t->device_input, PIXELS * INPUTS, type, 2);
    memset(t->want, 0, sizeof t->want);

    exint_filter *filter;
    exint_gpu_conv *conv = NULL;
    EXINT_TRY(exint_filter_create(context, &weights, &filter, error));
    exint_status status = run_on_cpu(context, filter, &problem, &epilogue, t, error);
    problem.input_type = type;
    if (status == EXINT_OK) status = exint_gpu_conv_create(filter, &problem, &conv, error);
    if (status == EXINT_OK) status = exint_gpu_conv_set_epilogue(conv, &epilogue, NULL, error);
    if (status == EXINT_OK) status = try_each_tile(conv, type, t, there, error);
    exint_gpu_conv_destroy(conv);
    exint_filter_destroy(filter);
    return status;
}

static exint_strided float_matrix(const exint_context *context, void *data, size_t rows, size_t columns) {
    exint_strided matrix = {.data = data,
                            .type = EXINT_FLOAT32,
                            .rank = 2,
                            .shape = {rows, columns},
                            .strides = {(ptrdiff_t)(columns * sizeof(float)), sizeof(float)},
                            .on_device = context->backend != NULL};
    exint_strided_complete(&matrix);
    return matrix;
}

/* Calibrates, rounds and multiplies the input and the weights, on the context's device. */
static exint_status train(exint_context *context, trial *t, void *output, exint_error *error) {
    const exint_roles rows_by_depth = {.groups = {[EXINT_OUTER] = {1, {0}}, [EXINT_DEPTH] = {1, {1}}}};
    const exint_train_config config = {.size = sizeof config, .fwd = exint_train_product_make(8, 8)};
    const exint_train_tensors tensors = {
        .sides = {{.values = float_matrix(context, &t->input, PIXELS, INPUTS), .roles = rows_by_depth},
                  {.values = float_matrix(context, &t->weights, OUTPUTS, INPUTS), .roles = rows_by_depth}},
        .output = float_matrix(context, output, PIXELS, OUTPUTS)};
    exint_work work = {.context = context, .error = error};
    return exint_work_free(&work, exint_dot_forward(&work, &config, &tensors));
}

static exint_status try_training(exint_context *context, trial *t, trial *there, exint_error *error) {
    fill(t->weights, WEIGHTS, EXINT_FLOAT32, 3);
    fill(t->input, PIXELS * INPUTS, EXINT_FLOAT32, 4);
    EXINT_TRY(train(context, t, t->want, error));
    EXINT_TRY(send(t, there, error));
    context->backend = &exint_gpu_backend;
    EXINT_TRY(train(context, there, there->got, error));
    return compare(t, there, "training's product", error);
}

exint_status exint_gpu_self_test(const exint_context *caller, exint_error *error) {
    static const exint_type types[] = {EXINT_UINT8, EXINT_INT8, EXINT_FLOAT16};
    const exint_context_options options = {
        .size = sizeof options, .threads = 1, .isa = "portable", .allocator = &caller->heap.allocator};
    exint_context *context;
    trial *t, *there = NULL;
    EXINT_TRY(exint_context_make(&options, &context, error));
    exint_status status = exint_allocate_zeroed(&context->heap, 1, sizeof *t, (void *)&t, error);
    if (status == EXINT_OK) status = exint_gpu_allocate(sizeof *there, (void *)&there, error);
    for (size_t i = 0; status == EXINT_OK && i < EXINT_COUNT(types); i++)
        status = try_convolution(context, types[i], t, there, error);
    if (status == EXINT_OK) status = try_training(context, t, there, error);
    exint_gpu_free(there);
    exint_free(&context->heap, t);
    exint_context_release(context);
    return status;
}
