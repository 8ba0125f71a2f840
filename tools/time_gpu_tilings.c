/* Times every tiling of the GPU's product on typical layers, and compares their outputs. It prints a line of CSV for
 * each, to check the estimates of src/gpu/choice.c against. */
#include "base/size.h"
#include "base/system.h"
#include "gpu/choice.h"
#include "gpu/conv.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    size_t side, kernel, stride, groups, inputs, outputs; /* the last two in one group */
    bool has_residual;
} layer;

/* Those of ResNet-50, and two thin ones. */
static const layer convolutions[] = {
    {56, 1, 1, 1, 64, 64, false},    {56, 3, 1, 1, 64, 64, false},    {56, 1, 1, 1, 64, 256, true},
    {56, 1, 1, 1, 256, 64, false},   {56, 3, 2, 1, 128, 128, false},  {56, 1, 2, 1, 256, 512, false},
    {28, 1, 1, 1, 128, 512, true},   {28, 1, 1, 1, 512, 128, false},  {28, 3, 1, 1, 128, 128, false},
    {14, 1, 1, 1, 256, 1024, true},  {14, 1, 1, 1, 1024, 256, false}, {14, 3, 1, 1, 256, 256, false},
    {7, 1, 1, 1, 512, 2048, true},   {7, 1, 1, 1, 2048, 512, false},  {7, 3, 1, 1, 512, 512, false},
    {1, 1, 1, 1, 2048, 1000, false}, {71, 3, 2, 4, 64, 32, false},    {71, 3, 2, 1, 192, 64, false}};
static const size_t batches[] = {1, 4, 16, 64, 256}, square_products[] = {512, 1024, 2048, 4096, 8192};
static const unsigned slicings[] = {1, 2, 3, 4, 6, 8};

enum { MOST_BYTES = 512 << 20, COMPARED_BYTES = 1 << 20 };

static exint_error error;
static exint_context *context;
static void *stream;
static char *random_bytes, *input, *output, *scratch; /* all but the first on the device */

static void must(exint_status status) {
    if (status == EXINT_OK) return;
    (void)fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static double time_graph(void *graph, size_t calls) {
    uint64_t start = exint_now_ns();
    must(exint_gpu_call(graph_run, &error, graph, stream));
    must(exint_gpu_call(stream_wait, &error, stream));
    return 1e-3 * (double)(exint_now_ns() - start) / (double)calls;
}

/* Microseconds for one of many calls in a graph, as a model's layers run. */
static double time_calls(const exint_gpu_conv *conv, const exint_conv_io *io, size_t calls) {
    void *graph;
    must(exint_gpu_call(graph_begin, &error, stream));
    for (size_t call = 0; call < calls; call++) must(exint_gpu_conv_run(conv, io, stream, &error));
    must(exint_gpu_call(graph_end, &error, stream, &graph));
    double least = INFINITY;
    for (int round = 0; round < 3; round++) least = fmin(least, time_graph(graph, calls));
    exint_gpu()->graph_destroy(graph);
    return least;
}

static exint_gpu_conv *create_conv(layer l, size_t batch, exint_filter **filter) {
    const ptrdiff_t inputs = (ptrdiff_t)l.inputs, kernel = (ptrdiff_t)l.kernel;
    const exint_axis axis = {.input = l.side,
                             .output = (l.side - 1) / l.stride + 1,
                             .kernel = l.kernel,
                             .stride = l.stride,
                             .dilation = 1,
                             .pad = l.kernel / 2};
    const exint_weights weights = {.data = random_bytes,
                                   .type = EXINT_INT8,
                                   .groups = l.groups,
                                   .outputs = l.groups * l.outputs,
                                   .inputs = l.inputs,
                                   .height = l.kernel,
                                   .width = l.kernel,
                                   .output_stride = kernel * kernel * inputs,
                                   .input_stride = 1,
                                   .y_stride = kernel * inputs,
                                   .x_stride = inputs};
    const exint_conv_problem problem = {.window = {.batch = batch,
                                                   .y = axis,
                                                   .x = axis,
                                                   .input_pitch = l.groups * l.inputs,
                                                   .output_pitch = weights.outputs},
                                        .input_type = EXINT_INT8};
    exint_epilogue epilogue = exint_plain_epilogue(EXINT_INT8);
    epilogue.scale = 0.008F / (float)l.kernel / sqrtf((float)l.inputs);
    epilogue.has_residual = l.has_residual;
    epilogue.add = (exint_add_params){.a_ratio = 0.7F, .b_ratio = 0.6F, .codes = epilogue.codes};
    exint_gpu_conv *conv;
    must(exint_filter_create(context, &weights, filter, &error));
    must(exint_gpu_conv_create(*filter, &problem, &conv, &error));
    must(exint_gpu_conv_set_epilogue(conv, &epilogue, stream, &error));
    return conv;
}

/* False if a tiling's last outputs differ from the first tiling's. */
static bool time_layer(layer l, size_t batch) {
    static char want[COMPARED_BYTES], got[COMPARED_BYTES];
    exint_filter *filter;
    exint_gpu_conv *conv = create_conv(l, batch, &filter);
    const exint_cuda_tiling chosen = exint_gpu_conv_tiling(conv);
    const exint_conv_io io = {.input = input,
                              .output = output,
                              .residual = input + MOST_BYTES / 2,
                              .residual_pitch = l.groups * l.outputs,
                              .scratch = scratch};
    const size_t side = (l.side - 1) / l.stride + 1, pixels = batch * side * side,
                 depth = l.kernel * l.kernel * l.inputs;
    const size_t bytes = pixels * l.groups * l.outputs, compared = exint_min(bytes, COMPARED_BYTES);
    const size_t calls = 2 + 400000000 / (bytes * (depth + 500) / 400 + 4000000);
    char *const last = output + bytes - compared;
    bool all_agree = true;
    for (size_t i = 0; i < EXINT_CUDA_TILE_COUNT * EXINT_COUNT(slicings); i++) {
        exint_cuda_tiling tiling = {.tile = (unsigned)(i / EXINT_COUNT(slicings)),
                                    .slices = slicings[i % EXINT_COUNT(slicings)]};
        if ((tiling.slices > 1 && depth / tiling.slices < 128) || !exint_gpu_conv_set_tiling(conv, tiling)) continue;
        must(exint_gpu_copy_now(last, input, compared, stream, &error));
        double time = time_calls(conv, &io, calls);
        must(exint_gpu_copy_now(i ? got : want, last, compared, stream, &error));
        bool agrees = i == 0 || memcmp(got, want, compared) == 0;
        all_agree &= agrees;
        printf("%zu,%zu,%zu,%zu,%zu,%zu,%d,%zu,%u,%u,%.2f,%d,%d\n", l.side, l.kernel, l.stride, l.groups, l.inputs,
               l.outputs, l.has_residual, pixels, tiling.tile, tiling.slices, time,
               memcmp(&tiling, &chosen, sizeof chosen) == 0, agrees);
    }
    exint_gpu_conv_destroy(conv);
    exint_filter_destroy(filter);
    return all_agree;
}

int main(void) {
    exint_context_options options = {.size = sizeof options, .device = EXINT_DEVICE_CUDA};
    must(exint_context_create(&options, &context, &error));
    must(exint_gpu_call(stream_create, &error, &stream));
    must(exint_allocate(&context->heap, 1, MOST_BYTES, (void *)&random_bytes, &error));
    uint32_t seed = 1;
    for (size_t i = 0; i < MOST_BYTES; i++) random_bytes[i] = (char)((seed = seed * 1664525 + 1013904223) >> 24);
    must(exint_gpu_upload(random_bytes, MOST_BYTES, (void *)&input, &error));
    must(exint_gpu_allocate(MOST_BYTES, (void *)&output, &error));
    must(exint_gpu_allocate(MOST_BYTES, (void *)&scratch, &error));

    printf("side,kernel,stride,groups,inputs,outputs,residual,pixels,tile,slices,microseconds,is_chosen,agrees\n");
    bool all_agree = true;
    for (size_t i = 0; i < EXINT_COUNT(square_products); i++) {
        size_t size = square_products[i];
        all_agree &= time_layer(
            (layer){.side = 1, .kernel = 1, .stride = 1, .groups = 1, .inputs = size, .outputs = size}, size);
    }
    for (size_t i = 0; i < EXINT_COUNT(convolutions) * EXINT_COUNT(batches); i++)
        all_agree &= time_layer(convolutions[i / EXINT_COUNT(batches)], batches[i % EXINT_COUNT(batches)]);
    return !all_agree;
}
