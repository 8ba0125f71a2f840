#include "gpu/backend.h"

#include "gpu/conv.h"
#include "gpu/layer.h"
#include "gpu/map.h"
#include "gpu/rows.h"
#include "gpu/staging.h"
#include "gpu/steps.h"
#include "gpu/train.h"

static void give_back(void *memory, void *stream) { exint_gpu()->give_back(memory, stream); }

static exint_status allocate_pinned(size_t bytes, void **memory, exint_error *error) {
    exint_status status = exint_gpu_call(allocate_pinned, error, bytes, memory);
    if (status == EXINT_OK) return status;
    *memory = NULL;
    return exint_fail_in(error, status, "cannot pin %zu bytes of the host's memory", bytes);
}

static void release_pinned(void *memory) { exint_gpu()->release_pinned(memory); }
static bool is_pinned(const void *address) { return exint_gpu()->is_pinned(address); }

static exint_status copy(void *to, const void *from, size_t bytes, void *stream, exint_error *error) {
    return exint_gpu_call(copy, error, to, from, bytes, stream);
}

static exint_status stream_create(void **stream, exint_error *error) {
    return exint_gpu_call(stream_create, error, stream);
}

static void stream_destroy(void *stream) { exint_gpu()->stream_destroy(stream); }
static exint_status stream_wait(void *stream, exint_error *error) { return exint_gpu_call(stream_wait, error, stream); }
static exint_status device_wait(exint_error *error) { return exint_gpu_status(exint_gpu()->device_wait(), error); }

static exint_status mark(void **event, void *stream, exint_error *error) {
    return exint_gpu_call(mark, error, event, stream);
}

static exint_status follow(void *event, void *stream, exint_error *error) {
    return exint_gpu_call(follow, error, event, stream);
}

static exint_status event_wait(void *event, exint_error *error) { return exint_gpu_call(event_wait, error, event); }
static void event_destroy(void *event) { exint_gpu()->event_destroy(event); }

static exint_status graph_begin(void *stream, exint_error *error) { return exint_gpu_call(graph_begin, error, stream); }

static exint_status graph_end(void *stream, void **graph, exint_error *error) {
    return exint_gpu_call(graph_end, error, stream, graph);
}

static exint_status graph_run(void *graph, void *stream, exint_error *error) {
    return exint_gpu_call(graph_run, error, graph, stream);
}

static void graph_destroy(void *graph) { exint_gpu()->graph_destroy(graph); }

static bool layer_supports(exint_filter *filter, const exint_conv_problem *problem) {
    return !exint_gpu_conv_obstacle(filter, problem);
}

static exint_status fill(const exint_work *work, const exint_strided *tensor, float value) {
    return exint_gpu_map(EXINT_CUDA_FILL, value, (const exint_strided *[]){tensor, NULL}, work->stream, work->error);
}

static exint_status add(const exint_work *work, const exint_strided *sum, const exint_strided *term) {
    return exint_gpu_map(EXINT_CUDA_ADD, 0, (const exint_strided *[]){sum, sum, term, NULL}, work->stream, work->error);
}

static exint_status mask(const exint_work *work, const exint_strided *gradient, const exint_strided *scaled,
                         float limit) {
    const exint_strided *tensors[] = {gradient, gradient, scaled, NULL};
    return exint_gpu_map(EXINT_CUDA_MASK, limit, tensors, work->stream, work->error);
}

_Static_assert(EXINT_CUDA_MOST_ITEMS >> 30 == 1, "index_bits");

static const exint_training_backend training = {
    .index_bits = 31,
    .packed_create = exint_gpu_packed_create,
    .encode = exint_gpu_encode,
    .multiply = exint_gpu_multiply_packed,
    .convolve = exint_gpu_convolve,
    .fill = fill,
    .add = add,
    .mask = mask,
};

const exint_backend exint_gpu_backend = {
    .name = "cuda",
    .processor = exint_gpu_name,
    .open = exint_gpu_open,
    .allocate = exint_gpu_allocate,
    .release = exint_gpu_free,
    .borrow = exint_gpu_borrow,
    .give_back = give_back,
    .allocate_pinned = allocate_pinned,
    .release_pinned = release_pinned,
    .is_pinned = is_pinned,
    .check_tensor = exint_gpu_check_pointer,
    .copy = copy,
    .copy_strided = exint_gpu_copy_strided,
    .fetch = exint_gpu_fetch,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_wait = stream_wait,
    .device_wait = device_wait,
    .mark = mark,
    .follow = follow,
    .event_wait = event_wait,
    .event_destroy = event_destroy,
    .graph_begin = graph_begin,
    .graph_end = graph_end,
    .graph_run = graph_run,
    .graph_destroy = graph_destroy,
    .layer_supports = layer_supports,
    .layer_create = exint_gpu_layer_create,
    .layer_run = exint_gpu_layer_run,
    .layer_destroy = exint_gpu_layer_destroy,
    .convert_rows = exint_gpu_convert_rows,
    .training = &training,
    .steps = &exint_gpu_steps_backend,
};
