/* Prints Markdown tables. It also checks exint's integer results at these sizes, against cuBLASLt's and the CPU's, and
 * exits with 1 if any differs. A peer that gave no time at all gets a line that begins with "skipped: ". */
#include "bench.h"

#include <exint/exint.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static const int product_sizes[] = {1024, 8192}, batches[] = {1, 4, 8, 16, 32, 256};
static const conv_shape shapes[] = {
    {71, 2, 4, 64, 32, 0}, {71, 2, 1, 192, 64, 0}, {14, 1, 1, 256, 256, 0}, {56, 1, 1, 64, 64, 0}};

static exint_context *gpu, *cpu;
static exint_error error;
static bool all_agree = true, timed_cublas, timed_cudnn;

static void must(exint_status status) {
    if (status == EXINT_OK) return;
    (void)fprintf(stderr, "exint: %s\n", error.message);
    exit(1);
}

static size_t bytes_of(const exint_tensor *t) {
    size_t bytes = exint_type_size(t->type);
    for (int axis = 0; axis < t->rank; axis++) bytes *= (size_t)t->shape[axis];
    return bytes;
}

static void *host_memory(size_t bytes) {
    void *memory = calloc(bytes + sizeof(uint64_t), 1);
    if (memory) return memory;
    perror("calloc");
    exit(1);
}

/* On the device: any bytes, or float16 between 1/16 and 1/8 of either sign. */
static exint_tensor random_tensor(exint_type type, int rank, const int *shape) {
    static uint64_t state = 88172645463325252U;
    exint_tensor t = {sizeof t, .type = type, .device = EXINT_DEVICE_CUDA, .rank = rank};
    for (int axis = 0; axis < rank; axis++) t.shape[axis] = shape[axis];
    size_t bytes = bytes_of(&t);
    uint64_t *words = host_memory(bytes);
    for (size_t i = 0; i <= bytes / sizeof *words; i++) {
        state ^= state << 13, state ^= state >> 7, state ^= state << 17;
        words[i] = type == EXINT_FLOAT16 ? (state & 0x83FF83FF83FF83FFU) | 0x2C002C002C002C00U : state;
    }
    t.data = device_memory(bytes);
    must_cuda(cudaMemcpy(t.data, words, bytes, cudaMemcpyHostToDevice));
    must_cuda(cudaDeviceSynchronize());
    free(words);
    return t;
}

/* A copy on the host of the last `count` along the first axis. */
static exint_tensor fetch_last(const exint_tensor *t, int64_t count) {
    exint_tensor copy = *t;
    copy.device = EXINT_DEVICE_CPU;
    copy.shape[0] = count;
    size_t bytes = bytes_of(&copy);
    copy.data = host_memory(bytes);
    must_cuda(cudaDeviceSynchronize());
    must_cuda(cudaMemcpy(copy.data, (char *)t->data + bytes_of(t) - bytes, bytes, cudaMemcpyDeviceToHost));
    return copy;
}

/* Frees both. */
static const char *compare(exint_tensor want, exint_tensor got) {
    bool agrees = memcmp(want.data, got.data, bytes_of(&want)) == 0;
    free(want.data), free(got.data);
    all_agree &= agrees;
    return agrees ? "equal" : "DIFFERENT";
}

typedef struct {
    exint_matmul *matmul;
    exint_conv2d *conv;
    exint_operator_call call;
} exint_job;

static bool queue(const void *job) {
    const exint_job *j = job;
    must(j->conv ? exint_conv2d_run(j->conv, &j->call, &error) : exint_matmul_run(j->matmul, &j->call, &error));
    return true;
}

static exint_tensor scalar(exint_type type, void *value) {
    return (exint_tensor){sizeof(exint_tensor), value, .type = type};
}

static void bench_product(int size, exint_type type) {
    const int shape[] = {size, size};
    float factor = type == EXINT_INT8 ? 0.008F / sqrtf((float)size) : 0;
    exint_tensor x = random_tensor(EXINT_INT8, 2, shape), w = random_tensor(EXINT_INT8, 2, shape);
    exint_tensor y = random_tensor(type, 2, shape), scale = scalar(EXINT_FLOAT32, &factor);
    exint_job job = {.call = {sizeof job.call, &x, &y, .scale = factor ? &scale : NULL, .stream = bench_stream}};
    must(exint_matmul_create(gpu, &w, NULL, &job.matmul, &error));
    double ours = time_calls(queue, &job);
    exint_tensor got = fetch_last(&y, size);
    must_cuda(cudaMemsetAsync(y.data, 0, bytes_of(&y), bench_stream));
    double theirs = time_cublas(size, x.data, w.data, y.data, factor);
    timed_cublas |= !isnan(theirs);
    bool can_compare = type == EXINT_INT32 && !isnan(theirs);
    printf("| %d | %s | %.1f | %.0f | %.1f | %.2f | %s |\n", size, exint_type_name(type), ours,
           2e-6 * size * size * size / ours, theirs, theirs / ours,
           can_compare ? compare(fetch_last(&y, size), got) : "");
    if (!can_compare) free(got.data);
    exint_matmul_release(job.matmul);
    must_cuda(cudaFree(x.data)), must_cuda(cudaFree(w.data)), must_cuda(cudaFree(y.data));
}

static exint_conv2d *new_conv(exint_context *context, conv_shape s, const exint_tensor *w, const char *algorithm) {
    exint_conv2d_options options = {sizeof options, .algorithm = algorithm, .stride = {s.stride, s.stride},
                                    .padding = {1, 1, 1, 1}, .groups = s.groups};
    exint_conv2d *conv;
    must(exint_conv2d_create(context, w, &options, &conv, &error));
    return conv;
}

static double time_conv(conv_shape s, const exint_tensor *w, const char *algorithm, exint_operator_call call) {
    exint_job job = {.conv = new_conv(gpu, s, w, algorithm), .call = call};
    double time = time_calls(queue, &job);
    exint_conv2d_release(job.conv);
    return time;
}

static const char *compare_last_image(conv_shape s, const exint_tensor *w, exint_operator_call call) {
    exint_tensor weights = fetch_last(w, w->shape[0]), x = fetch_last(call.input, 1);
    exint_tensor got = fetch_last(call.output, 1), want = got;
    want.data = host_memory(bytes_of(&want));
    call.input = &x, call.output = &want;
    exint_conv2d *conv = new_conv(cpu, s, &weights, NULL);
    must(exint_conv2d_run(conv, &call, &error));
    exint_conv2d_release(conv);
    free(weights.data), free(x.data);
    return compare(want, got);
}

static void bench_conv(conv_shape s, exint_type type) {
    int outputs = s.groups * s.outputs;
    exint_tensor x = random_tensor(type, 4, (int[]){s.batch, s.side, s.side, s.groups * s.inputs});
    exint_tensor w = random_tensor(type, 4, (int[]){outputs, 3, 3, s.inputs});
    exint_tensor y = random_tensor(type, 4, (int[]){s.batch, output_side(s), output_side(s), outputs});
    conv_data data = {x.data, w.data, y.data, device_memory((size_t)outputs * sizeof(float))};
    must_cuda(cudaMemsetAsync(data.bias, 0, (size_t)outputs * sizeof(float), bench_stream));
    exint_operator_call call = {sizeof call, &x, &y, .stream = bench_stream};
    printf("| %dx%d/%d, %d x %d to %d | %d |", s.side, s.side, s.stride, s.groups, s.inputs, s.outputs, s.batch);
    if (type == EXINT_INT8) {
        float factor = 0.003F / sqrtf((float)s.inputs);
        exint_tensor scale = scalar(EXINT_FLOAT32, &factor), bias = scalar(EXINT_INT32, &(int32_t){5000});
        call.scale = &scale, call.bias = &bias, call.activation = EXINT_ACTIVATION_RELU;
        double ours = time_conv(s, &w, NULL, call);
        const char *verdict = compare_last_image(s, &w, call);
        double theirs = time_cudnn_int8(s, data, factor);
        timed_cudnn |= !isnan(theirs);
        printf(" %.1f | %.1f | %.2f | %s |\n", ours, theirs, theirs / ours, verdict);
    } else {
        double direct = time_conv(s, &w, "direct", call), theirs = time_cudnn_float16(s, data);
        double two = s.stride == 1 ? time_conv(s, &w, "winograd2", call) : NAN;
        double four = s.stride == 1 ? time_conv(s, &w, "winograd4", call) : NAN;
        printf(" %.1f | %.1f | %.1f | %.1f | %.2f |\n", direct, two, four, theirs,
               theirs / fmin(direct, fmin(two, four)));
    }
    must_cuda(cudaFree(x.data)), must_cuda(cudaFree(w.data)), must_cuda(cudaFree(y.data)),
        must_cuda(cudaFree(data.bias));
}

static void bench_convs(exint_type type) {
    for (size_t i = 0; i < COUNT(shapes) * COUNT(batches); i++) {
        conv_shape shape = shapes[i / COUNT(batches)];
        shape.batch = batches[i % COUNT(batches)];
        bench_conv(shape, type);
    }
}

int main(void) {
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    must(exint_context_create(&(exint_context_options){sizeof(exint_context_options), .device = EXINT_DEVICE_CUDA},
                              &gpu, &error));
    must(exint_context_create(NULL, &cpu, &error));
    must_cuda(cudaStreamCreateWithFlags(&bench_stream, cudaStreamNonBlocking));
    bench_workspace = device_memory(WORKSPACE_BYTES);
    printf("%s. Microseconds on the device; a ratio above 1 means that exint is faster.\n",
           exint_context_device_name(gpu));

    printf("nan: it does not apply. CUBLASLT_LOG_LEVEL=1 and CUDNN_LOGLEVEL_DBG=1 make the libraries say why.\n");
    printf("\n| int8 GEMM, cubed | output | exint | TOPS | cuBLASLt | ratio | sums |\n|---|---|---|---|---|---|---|\n");
    for (size_t i = 0; i < 2 * COUNT(product_sizes); i++)
        bench_product(product_sizes[i / 2], i % 2 ? EXINT_INT32 : EXINT_INT8);
    printf("\n| int8 3x3, bias, ReLU | batch | exint | cuDNN | ratio | against the CPU |\n|---|---|---|---|---|---|\n");
    bench_convs(EXINT_INT8);
    printf(
        "\n| float16 3x3 | batch | direct | winograd2 | winograd4 | cuDNN | ratio |\n|---|---|---|---|---|---|---|\n");
    bench_convs(EXINT_FLOAT16);
    if (!timed_cublas) printf("skipped: cuBLASLt, which was not found or refused every product\n");
    if (!timed_cudnn) printf("skipped: cuDNN, which was not found or refused every convolution\n");
    exint_context_release(gpu);
    exint_context_release(cpu);
    return !all_agree;
}
