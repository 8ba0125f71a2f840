/* The inside of a context, which every layer works with. */
#ifndef EXINT_BASE_CONTEXT_H
#define EXINT_BASE_CONTEXT_H

#include "base/cpu.h"
#include "base/heap.h"
#include "base/machine.h"
#include "base/pool.h"

#include <exint/context.h>

struct exint_context {
    exint_heap heap;
    exint_pool *pool;
    size_t threads;
    exint_machine machine;
    exint_isa isa;
    exint_device device;
    const struct exint_backend *backend; /* NULL on the CPU; see ops/backend.h */
    exint_progress *progress;
    void *user;
    atomic_size_t references;
};

/* exint_context_create, but for opening the device. */
exint_status exint_context_make(const exint_context_options *options, exint_context **context, exint_error *error);

/* Adds a reference, for exint_context_release to drop. */
exint_context *exint_context_retain(exint_context *context);

/* Tells the caller's callback; EXINT_CANCELLED if that asks to stop. */
exint_status exint_report_progress(const exint_context *context, const char *stage, size_t done, size_t total,
                                   exint_error *error);

/* Copies a public struct that begins with its size, from a caller built against any release: fields that the caller
 * lacks become zero, and those that this release lacks must be zero. NULL gives all zeros. */
exint_status exint_read_sized(const void *given, void *copy, size_t size, const char *what, exint_error *error);

#endif
