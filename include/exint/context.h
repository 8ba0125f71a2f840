/* A context holds what models and operators share: threads, memory and the choice of kernels.
 * It is safe to use from many threads. */
#ifndef EXINT_CONTEXT_H
#define EXINT_CONTEXT_H

#include "status.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct exint_context exint_context;

/* CUDA is the first device that CUDA_VISIBLE_DEVICES leaves. Creating a context fails if that cannot be used. */
typedef enum { EXINT_DEVICE_CPU, EXINT_DEVICE_CUDA } exint_device;

/* `allocate` returns memory aligned to 64 bytes, or NULL. Both may be called from any thread. */
typedef struct {
    void *(*allocate)(void *user, size_t bytes);
    void (*release)(void *user, void *memory, size_t bytes);
    void *user;
} exint_allocator;

/* Must call work(job, i) once for each i below count, on any threads, and return when all have returned. */
typedef void exint_parallel_for(void *user, void (*work)(void *job, size_t i), void *job, size_t count);

/* Called on the caller's thread during long work: `done` of `total` units of `stage`. Returning false cancels it. */
typedef bool exint_progress(void *user, const char *stage, size_t done, size_t total);

typedef struct {
    size_t size;
    int threads; /* 0: as many as the process may use */
    exint_device device;
    const char *isa;                  /* the highest instruction set to use; NULL: $EXINT_ISA, or else the CPU's best */
    size_t memory_limit;              /* bytes of the host's; 0: none */
    const exint_allocator *allocator; /* copied; NULL: the C library's */
    exint_parallel_for *parallel_for; /* if set, exint starts no threads, and `count` is at most `threads` */
    exint_progress *progress;
    void *user; /* passed to parallel_for and progress */
} exint_context_options;

EXINT_API exint_status exint_context_create(const exint_context_options *options, exint_context **context,
                                            exint_error *error);
EXINT_API void exint_context_release(exint_context *context);

/* Waits for all the work that the process has queued on the context's GPU, on any stream. On the CPU there is none. */
EXINT_API exint_status exint_context_wait(exint_context *context, exint_error *error);

EXINT_API int exint_context_threads(const exint_context *context);

/* The name of the context's processor or GPU. */
EXINT_API const char *exint_context_device_name(const exint_context *context);

/* The instruction set in use, such as "avx512vnni". */
EXINT_API const char *exint_context_isa(const exint_context *context);

/* The instruction sets that this CPU runs, from "portable" up; NULL past the last. */
EXINT_API const char *exint_available_isa(size_t index);

/* The processor's name, as it gives it. */
EXINT_API const char *exint_cpu_name(void);

#endif
