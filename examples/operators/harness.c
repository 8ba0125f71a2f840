#include "harness.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#endif

typedef struct {
    int side, channels; /* of the output */
    size_t depth, input_count, weight_count, output_count;
    int8_t *input, *weights, *output, *expected;
    float *scales;
    int32_t *bias;
} data;

static exint_error error;

static void stop_unless(bool holds, const char *message) {
    if (holds) return;
    (void)fprintf(stderr, "error: %s\n", message);
    exit(1);
}

static void check(exint_status status) { stop_unless(status == EXINT_OK, error.message); }

static void *allocate(size_t count, size_t size) {
#ifdef _WIN32
    void *memory = malloc(count * size); /* exint needs no more alignment than this, though it is faster with it */
#else
    void *memory = aligned_alloc(64, (count * size + 63) / 64 * 64);
#endif
    stop_unless(memory, "out of memory");
    return memory;
}

/* Uniform from -128 to 127, and the same on every machine. */
static int8_t random_code(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int8_t)((int)(state >> 56) - 128);
}

static data make_data(const problem *p) {
    const geometry *g = &p->shape;
    data d = {(g->side + 2 * g->pad - g->kernel) / g->stride + 1, .channels = g->groups * g->outputs};
    d.depth = (size_t)g->kernel * g->kernel * g->inputs;
    d.input = allocate(d.input_count = (size_t)g->batch * g->side * g->side * g->groups * g->inputs, 1);
    d.weights = allocate(d.weight_count = d.channels * d.depth, 1);
    d.output = allocate(d.output_count = (size_t)g->batch * d.side * d.side * d.channels, 1);
    d.expected = allocate(d.output_count, 1);
    d.scales = allocate((size_t)d.channels, sizeof *d.scales);
    d.bias = allocate((size_t)d.channels, sizeof *d.bias);
    for (size_t i = 0; i < d.input_count; i++) d.input[i] = random_code();
    for (size_t i = 0; i < d.weight_count; i++) d.weights[i] = random_code();
    for (int k = 0; k < d.channels; k++) {
        d.scales[k] = p->per_channel ? p->scale * (0.5F + (float)k / (float)d.channels) : p->scale;
        d.bias[k] = p->has_bias ? 500 * random_code() : 0;
    }
    return d;
}

static int32_t plain_sum(const geometry *g, const data *d, int image, int y, int x, int k) {
    const int8_t *w = d->weights + k * d->depth;
    int32_t sum = 0;
    for (int i = y * g->stride - g->pad, end_i = i + g->kernel; i < end_i; i++)
        for (int j = x * g->stride - g->pad, end_j = j + g->kernel; j < end_j; j++, w += g->inputs) {
            if (i < 0 || i >= g->side || j < 0 || j >= g->side) continue;
            size_t pixel = ((size_t)image * g->side + i) * g->side + j;
            const int8_t *in = d->input + (pixel * g->groups + k / g->outputs) * g->inputs;
            for (int c = 0; c < g->inputs; c++) sum += in[c] * w[c];
        }
    return sum;
}

static void run_plain_loops(const problem *p, const data *d) {
    int8_t *next = d->expected;
    for (int image = 0; image < p->shape.batch; image++)
        for (int pixel = 0; pixel < d->side * d->side; pixel++)
            for (int k = 0; k < d->channels; k++) {
                int32_t sum = plain_sum(&p->shape, d, image, pixel / d->side, pixel % d->side, k);
                float real = d->scales[k] * (float)(sum + d->bias[k]);
                if (p->activation == EXINT_ACTIVATION_RELU) real = fmaxf(real, 0);
                if (p->activation == EXINT_ACTIVATION_TANH) real = tanhf(real);
                *next++ = (int8_t)fminf(fmaxf(p->post_scale * real, -128), 127);
            }
}

/* One of the two is set. */
typedef struct {
    exint_matmul *matmul;
    exint_conv2d *conv;
} operator_pair;

/* NHWC or OHWI; for a matrix product, just the first and last axes. */
static exint_tensor codes(const geometry *g, int8_t *memory, int count, int side, int channels) {
    exint_tensor t = {sizeof t, .type = EXINT_INT8, .rank = g->is_gemm ? 2 : 4, .shape = {count, side, side}};
    t.data = memory;
    t.shape[t.rank - 1] = channels;
    return t;
}

static operator_pair create(exint_context *context, const geometry *g, const data *d, const char *algorithm) {
    exint_tensor weights = codes(g, d->weights, d->channels, g->kernel, g->inputs);
    exint_matmul_options gemm = {sizeof gemm, .algorithm = algorithm};
    exint_conv2d_options conv = {sizeof conv, .algorithm = algorithm, .stride = {g->stride, g->stride},
                                 .padding = {g->pad, g->pad, g->pad, g->pad}, .groups = g->groups};
    operator_pair op = {0};
    check(g->is_gemm ? exint_matmul_create(context, &weights, &gemm, &op.matmul, &error)
                     : exint_conv2d_create(context, &weights, &conv, &op.conv, &error));
    return op;
}

static const char *algorithm_at(operator_pair op, size_t index) {
    return op.conv ? exint_conv2d_algorithm(op.conv, index) : exint_matmul_algorithm(op.matmul, index);
}

static void release(operator_pair op) {
    exint_matmul_release(op.matmul);
    exint_conv2d_release(op.conv);
}

static void run(const problem *p, const data *d, operator_pair op) {
    const geometry *g = &p->shape;
    exint_tensor input = codes(g, d->input, g->batch, g->side, g->groups * g->inputs);
    exint_tensor output = codes(g, d->output, g->batch, d->side, d->channels);
    exint_tensor scale = {sizeof scale, d->scales, EXINT_FLOAT32, .rank = 1,
                          .shape = {p->per_channel ? d->channels : 1}};
    exint_tensor bias = {sizeof bias, d->bias, EXINT_INT32, .rank = 1, .shape = {d->channels}};
    exint_operator_call call = {.size = sizeof call,
                                .input = &input,
                                .output = &output,
                                .scale = &scale,
                                .bias = p->has_bias ? &bias : NULL,
                                .activation = p->activation,
                                .post_scale = &p->post_scale,
                                .rounding = EXINT_ROUNDING_ZERO};
    check(op.conv ? exint_conv2d_run(op.conv, &call, &error) : exint_matmul_run(op.matmul, &call, &error));
}

/* The C library's tanh may differ from exint's in its last bit, and so by one code. */
static size_t count_wrong(const problem *p, const data *d) {
    size_t wrong = 0;
    for (size_t i = 0; i < d->output_count; i++)
        wrong += abs(d->output[i] - d->expected[i]) > (p->activation == EXINT_ACTIVATION_TANH);
    return wrong;
}

static int count_codes_in_use(const data *d) {
    bool seen[256] = {0};
    int count = 0;
    for (size_t i = 0; i < d->output_count; i++) seen[(uint8_t)d->expected[i]] = true;
    for (int code = 0; code < 256; code++) count += seen[code];
    return count;
}

static double now(void) {
#ifdef _WIN32
    LARGE_INTEGER ticks, rate;
    stop_unless(QueryPerformanceCounter(&ticks) && QueryPerformanceFrequency(&rate), "no clock");
    return (double)ticks.QuadPart / (double)rate.QuadPart;
#else
    struct timespec t;
    stop_unless(timespec_get(&t, TIME_UTC), "no clock");
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
#endif
}

static double least_seconds(const problem *p, const data *d, operator_pair op) {
    double least = INFINITY, first = now();
    while (now() - first < 0.1) {
        double start = now();
        run(p, d, op);
        least = fmin(least, now() - start);
    }
    return least;
}

static void print_speed(const data *d, const char *algorithm, double seconds, const char *note) {
    double operations = 2.0 * (double)d->output_count * (double)d->depth;
    double bytes = (double)(d->input_count + d->weight_count + d->output_count);
    printf("%-10s %8.3f ms %7.3f tera-ops/s %7.2f GB/s  %s\n", algorithm, 1e3 * seconds, 1e-12 * operations / seconds,
           1e-9 * bytes / seconds, note);
}

int run_problem(const problem *p) {
    exint_context *context;
    check(exint_context_create(NULL, &context, &error));
    data d = make_data(p);
    run_plain_loops(p, &d);
    printf("%s: %s, %d threads; the output has %d different codes\n", p->title, exint_context_isa(context),
           exint_context_threads(context), count_codes_in_use(&d));

    operator_pair any = create(context, &p->shape, &d, "auto");
    const char *best = NULL, *algorithm;
    double least = INFINITY;
    bool all_right = true;
    for (size_t i = 0; (algorithm = algorithm_at(any, i)); i++) {
        operator_pair op = create(context, &p->shape, &d, algorithm);
        memset(d.output, 0x55, d.output_count);
        double seconds = least_seconds(p, &d, op);
        bool is_right = count_wrong(p, &d) == 0;
        print_speed(&d, algorithm, seconds, is_right ? "agrees with plain loops" : "WRONG");
        if (is_right && seconds < least) best = algorithm, least = seconds;
        all_right &= is_right;
        release(op);
    }
    if (best) print_speed(&d, best, least, "is the best");

    release(any);
    exint_context_release(context);
    void *arrays[] = {d.input, d.weights, d.output, d.expected, d.scales, d.bias};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
    return all_right ? 0 : 1;
}
