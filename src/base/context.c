#include "base/context.h"

#include "base/limits.h"
#include "base/size.h"
#include "base/system.h"

#include <string.h>

exint_status exint_read_sized(const void *given, void *copy, size_t size, const char *what, exint_error *error) {
    enum { LARGEST_STRUCT = 4096 };
    memset(copy, 0, size);
    if (!given) return EXINT_OK;
    size_t given_size = *(const size_t *)given;
    if (given_size <= sizeof given_size || given_size > LARGEST_STRUCT)
        return exint_fail(error, EXINT_INVALID, "%s: size is %zu; set it to the struct's sizeof", what, given_size);
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i] != 0)
            return exint_fail(error, EXINT_UNSUPPORTED, "%s: a field is set that exint %s does not know", what,
                              EXINT_VERSION);
    memcpy(copy, given, exint_min(size, given_size));
    return EXINT_OK;
}

static exint_status check_options(const exint_context_options *options, exint_error *error) {
    if (options->threads < 0 || options->threads > EXINT_MAX_THREADS)
        return exint_fail(error, EXINT_INVALID, "threads is %d; expected 1 to %d, or 0 for the default",
                          options->threads, EXINT_MAX_THREADS);
    if (options->allocator && !(options->allocator->allocate && options->allocator->release))
        return exint_fail(error, EXINT_INVALID, "an allocator needs both allocate and release");
    if (options->device != EXINT_DEVICE_CPU && options->device != EXINT_DEVICE_CUDA)
        return exint_fail(error, EXINT_INVALID, "device is %d; expected cpu or cuda", (int)options->device);
    return EXINT_OK;
}

exint_status exint_context_make(const exint_context_options *options, exint_context **context, exint_error *error) {
    if (!context) return exint_fail(error, EXINT_INVALID, "context is NULL");
    *context = NULL;
    exint_context_options given;
    EXINT_TRY(exint_read_sized(options, &given, sizeof given, "exint_context_options", error));
    EXINT_TRY(check_options(&given, error));
    exint_isa isa;
    EXINT_TRY(exint_isa_choose(given.isa, &isa, error));
    exint_machine machine;
    EXINT_TRY(exint_machine_detect(&machine, error));

    exint_heap heap;
    exint_heap_init(&heap, given.allocator, given.memory_limit);
    exint_context *made;
    EXINT_TRY(exint_allocate_zeroed(&heap, 1, sizeof *made, (void *)&made, error));
    made->heap = heap;
    made->threads = given.threads ? (size_t)given.threads : exint_min(exint_system_useful_cores(), EXINT_MAX_THREADS);
    made->machine = machine;
    made->isa = isa;
    made->device = given.device;
    made->progress = given.progress;
    made->user = given.user;
    atomic_init(&made->references, 1);
    exint_pool_options pool = {
        .threads = made->threads, .cores = machine.cores, .external = given.parallel_for, .user = given.user};
    exint_status status = exint_pool_create(&made->heap, &pool, &made->pool, error);
    if (status == EXINT_OK)
        *context = made;
    else
        exint_context_release(made);
    return status;
}

exint_context *exint_context_retain(exint_context *context) {
    atomic_fetch_add(&context->references, 1);
    return context;
}

void exint_context_release(exint_context *context) {
    if (!context || atomic_fetch_sub(&context->references, 1) > 1) return;
    exint_pool_destroy(context->pool);
    exint_heap heap = context->heap;
    exint_free(&heap, context);
}

int exint_context_threads(const exint_context *context) { return (int)context->threads; }

const char *exint_context_isa(const exint_context *context) { return exint_isa_name(context->isa); }

exint_status exint_report_progress(const exint_context *context, const char *stage, size_t done, size_t total,
                                   exint_error *error) {
    if (!context->progress || context->progress(context->user, stage, done, total)) return EXINT_OK;
    return exint_fail(error, EXINT_CANCELLED, "cancelled while %s", stage);
}
