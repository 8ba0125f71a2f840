#include "gpu/device.h"

#include "base/size.h"
#include "base/system.h"

#include <stdlib.h>
#include <string.h>

enum { OLDEST_ARCHITECTURE = 75 };

/* A failure is not remembered: memory may have been freed by the next try. */
static struct {
    exint_mutex lock;
    const exint_cuda_table *table;
    exint_cuda_device device;
    bool passed;
} gpu = {.lock = EXINT_NEW_MUTEX};

const exint_cuda_table *exint_gpu(void) { return gpu.table; }
int exint_gpu_processors(void) { return gpu.device.processors; }
const char *exint_gpu_name(void) { return gpu.device.name; }

static const char *library_path(void) {
    const char *path = exint_system_trusted_variable("EXINT_CUDA_LIBRARY");
    return path ? path : "libexint_cuda.so";
}

static exint_status load_library(exint_error *error) {
    char why[sizeof error->message];
    void *library = exint_library_open(library_path(), why, sizeof why);
    if (!library)
        return exint_fail(error, EXINT_DEVICE_ERROR, "exint's GPU library, which `make cuda` builds, did not load: %s",
                          why);
    const exint_cuda_table *table = exint_library_find(library, "exint_cuda");
    if (!table || table->interface != EXINT_CUDA_INTERFACE || strcmp(table->version, EXINT_VERSION) != 0) {
        exint_library_close(library);
        return exint_fail(error, EXINT_DEVICE_ERROR, "%s is not the GPU library of exint %s", library_path(),
                          EXINT_VERSION);
    }
    gpu.table = table;
    return EXINT_OK;
}

static exint_status admit(exint_context *context, exint_error *error) {
    if (!gpu.table) EXINT_TRY(load_library(error));
    EXINT_TRY(exint_gpu_call(describe, error, &gpu.device));
    if (gpu.device.architecture < OLDEST_ARCHITECTURE)
        return exint_fail(error, EXINT_DEVICE_ERROR, "%s is sm_%d; exint needs the int8 tensor cores of sm_%d or later",
                          gpu.device.name, gpu.device.architecture, OLDEST_ARCHITECTURE);
    exint_status status = exint_gpu_self_test(context, error);
    return status == EXINT_OK ? status : exint_fail_in(error, status, "the self-test on %s failed", gpu.device.name);
}

exint_status exint_gpu_open(exint_context *context, exint_error *error) {
    exint_mutex_lock(&gpu.lock);
    exint_status status = gpu.passed ? EXINT_OK : admit(context, error);
    gpu.passed = status == EXINT_OK;
    exint_mutex_unlock(&gpu.lock);
    return status;
}

exint_status exint_gpu_status(exint_cuda_result result, exint_error *error) {
    if (result == 0) return EXINT_OK;
    exint_status status = result == EXINT_CUDA_NO_MEMORY   ? EXINT_NO_MEMORY
                          : result == EXINT_CUDA_TOO_LARGE ? EXINT_LIMIT
                          : result == EXINT_CUDA_ELSEWHERE ? EXINT_INVALID
                                                           : EXINT_DEVICE_ERROR;
    return exint_fail(error, status, "CUDA: %s", gpu.table->explain(result));
}

static exint_status explain_allocation(exint_status status, size_t bytes, exint_error *error) {
    if (status == EXINT_OK) return status;
    return exint_fail_in(error, status, "cannot allocate %zu bytes on %s", bytes, gpu.device.name);
}

exint_status exint_gpu_borrow(size_t bytes, void *stream, void **memory, exint_error *error) {
    return explain_allocation(exint_gpu_call(borrow, error, exint_max(bytes, 1), memory, stream), bytes, error);
}

exint_status exint_gpu_allocate(size_t bytes, void *result, exint_error *error) {
    void *memory = NULL;
    exint_status status = exint_gpu_call(allocate, error, exint_max(bytes, 1), &memory);
    if (status != EXINT_OK) memory = NULL;
    memcpy(result, (const void *)&memory, sizeof memory);
    return explain_allocation(status, bytes, error);
}

void exint_gpu_free(void *memory) {
    if (memory) gpu.table->release(memory);
}

exint_status exint_gpu_grow(char **memory, size_t *bytes, size_t wanted, exint_error *error) {
    if (*memory && *bytes >= wanted) return EXINT_OK;
    exint_gpu_free(*memory);
    *bytes = wanted;
    return exint_gpu_allocate(wanted, (void *)memory, error);
}

exint_status exint_gpu_copy_now(void *to, const void *from, size_t bytes, void *stream, exint_error *error) {
    EXINT_TRY(exint_gpu_call(copy, error, to, from, bytes, stream));
    return exint_gpu_call(stream_wait, error, stream);
}

exint_status exint_gpu_upload(const void *data, size_t bytes, void *result, exint_error *error) {
    void *memory;
    exint_status status = exint_gpu_allocate(bytes, (void *)&memory, error);
    if (status == EXINT_OK) status = exint_gpu_copy_now(memory, data, bytes, NULL, error);
    if (status != EXINT_OK) exint_gpu_free(memory), memory = NULL;
    memcpy(result, (const void *)&memory, sizeof memory);
    return status;
}

/* With these limits, a coordinate or a count of pixels stays below 2^31 even past the image's edge. */
enum { MOST_PIXELS = 1 << 30, MOST_CHANNELS = 1 << 24 };

static bool convert_axis(const exint_axis *a, exint_cuda_axis *to) {
    *to = (exint_cuda_axis){(unsigned)a->input,  (unsigned)a->output,   (unsigned)a->kernel,
                            (unsigned)a->stride, (unsigned)a->dilation, (unsigned)a->pad};
    return a->input <= MOST_PIXELS && exint_checked_mul(a->output, a->stride) <= MOST_PIXELS &&
           exint_axis_reach(a) <= MOST_PIXELS;
}

exint_status exint_gpu_image(const exint_window *window, exint_type type, size_t groups, size_t channels,
                             size_t outputs, exint_cuda_image *image, exint_error *error) {
    const exint_window *w = window;
    *image = (exint_cuda_image){.type = type,
                                .pitch = w->input_pitch,
                                .batch = (unsigned)w->batch,
                                .groups = (unsigned)groups,
                                .channels = (unsigned)channels};
    size_t area = exint_max(exint_checked_mul(w->y.input, w->x.input), exint_checked_mul(w->y.output, w->x.output));
    if (!convert_axis(&w->y, &image->y) || !convert_axis(&w->x, &image->x) ||
        exint_checked_mul(w->batch, area) > MOST_PIXELS || exint_max(groups * channels, outputs) > MOST_CHANNELS)
        return exint_fail(error, EXINT_LIMIT, "the GPU takes at most 2^30 pixels or rows, of 2^24 channels");
    return EXINT_OK;
}
