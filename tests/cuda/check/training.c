/* Training's kernels, through the public calls: each is made on both devices, and must write the same bits. */
#include "device.h"

#include <exint/train.h>

enum { LHS, RHS, OUTPUT, OUTPUT_GRADIENT, LHS_GRADIENT, RHS_GRADIENT, TENSOR_COUNT };

typedef struct {
    exint_train_config config;
    exint_train_axes axes;
    exint_train_window window; /* a convolution's, if it has a size */
    exint_tensor tensors[TENSOR_COUNT];
} training_case;

static size_t elements(const exint_tensor *tensor) {
    size_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) count *= (size_t)tensor->shape[axis];
    return count;
}

/* Gives a tensor and its gradient one shape, and random values. */
static void shape_pair(training_case *c, int value, int gradient, int rank, const size_t *shape) {
    exint_tensor tensor = {.size = sizeof tensor, .type = EXINT_FLOAT32, .rank = rank};
    for (int axis = 0; axis < rank; axis++) tensor.shape[axis] = (int64_t)shape[axis];
    c->tensors[value] = c->tensors[gradient] = tensor;
    c->tensors[value].data = check_filled(EXINT_FLOAT32, elements(&tensor), CHECK_RANDOM, 0);
    c->tensors[gradient].data = check_filled(EXINT_FLOAT32, elements(&tensor), CHECK_RANDOM, 0);
}

static void run_both_passes(exint_context *context, const training_case *c) {
    static const uint64_t seed = 5;
    const exint_tensor *t = c->tensors;
    exint_train_call call = {
        .size = sizeof call, .lhs.values = &t[LHS], .rhs.values = &t[RHS], .output = &t[OUTPUT], .seed = &seed};
    must(c->window.size ? exint_train_conv(context, &c->config.fwd, &c->window, &call, &gpu_error)
                        : exint_train_dot(context, &c->config, &c->axes, &call, &gpu_error));
    call.output = &t[OUTPUT_GRADIENT];
    call.lhs.gradient = &t[LHS_GRADIENT];
    call.rhs.gradient = &t[RHS_GRADIENT];
    must(c->window.size ? exint_train_conv_gradients(context, &c->config.fwd, &c->window, &call, &gpu_error)
                        : exint_train_dot_gradients(context, &c->config, &c->axes, &call, &gpu_error));
}

static void expect_cpu_bits(const check *t, const training_case *c) {
    exint_context *gpu;
    const exint_context_options options = {.size = sizeof options, .threads = 1, .device = EXINT_DEVICE_CUDA};
    use_gpu(t);
    must(exint_context_create(&options, &gpu, &gpu_error));
    training_case twin = *c;
    for (exint_tensor *tensor = twin.tensors; tensor < twin.tensors + TENSOR_COUNT; tensor++) {
        tensor->data = to_gpu(tensor->data, elements(tensor) * sizeof(float), 0);
        tensor->device = EXINT_DEVICE_CUDA;
    }
    run_both_passes(t->context, c);
    run_both_passes(gpu, &twin);
    for (size_t i = 0; i < TENSOR_COUNT; i++) {
        size_t count = elements(&c->tensors[i]);
        check_equal("tensor", EXINT_FLOAT32, c->tensors[i].data, from_gpu(twin.tensors[i].data, count * sizeof(float)),
                    count);
    }
    exint_context_release(gpu);
}

/* 8 bits take the tensor cores, 1 bit the plain kernel, and 10 the float cores. Every other case rounds with noise. */
static training_case configured(const check *t) {
    static const int widths[] = {8, 1, 10, 4};
    int bits = widths[t->index % EXINT_COUNT(widths)];
    training_case c = {.config = {.size = sizeof c.config}};
    c.config.fwd = c.config.dlhs = c.config.drhs = exint_train_product_make(bits, bits);
    c.config.dlhs.rhs.use_fwd_quant = c.config.drhs.rhs.use_fwd_quant = EXINT_NO;
    c.config.dlhs.lhs.noise = c.config.drhs.lhs.noise = bits != 1 && check_one_in(2);
    return c;
}

CHECK(training_products, 40) {
    size_t batch = check_size(1, 2), rows = check_size(1, 70), depth = check_size(1, 150), columns = check_size(1, 70);
    training_case c = configured(t);
    c.axes = (exint_train_axes){.size = sizeof c.axes,
                                .contracting_count = 1,
                                .lhs_contracting = {2},
                                .rhs_contracting = {1},
                                .batch_count = 1};
    shape_pair(&c, LHS, LHS_GRADIENT, 3, (size_t[]){batch, rows, depth});
    shape_pair(&c, RHS, RHS_GRADIENT, 3, (size_t[]){batch, depth, columns});
    shape_pair(&c, OUTPUT, OUTPUT_GRADIENT, 3, (size_t[]){batch, rows, columns});
    expect_cpu_bits(t, &c);
}

CHECK(training_convolutions, 12) {
    size_t side = check_size(1, 6), inputs = check_size(1, 20), outputs = check_size(1, 12);
    training_case c = configured(t);
    c.window = (exint_train_window){.size = sizeof c.window, .padding = {1, 1, 1, 1}};
    shape_pair(&c, LHS, LHS_GRADIENT, 4, (size_t[]){2, side, side, inputs});
    shape_pair(&c, RHS, RHS_GRADIENT, 4, (size_t[]){3, 3, inputs, outputs});
    shape_pair(&c, OUTPUT, OUTPUT_GRADIENT, 4, (size_t[]){2, side, side, outputs});
    expect_cpu_bits(t, &c);
}
