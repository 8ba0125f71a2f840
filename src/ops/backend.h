/* A back end is a device other than the CPU, behind one table. A context for the CPU has none.
 *
 * A stream is a queue of the device's work, which runs in order; NULL is the default one. A function that takes a
 * stream queues work on it and returns, unless it says that it waits. Pointers are the device's unless said otherwise.
 */
#ifndef EXINT_OPS_BACKEND_H
#define EXINT_OPS_BACKEND_H

#include "ops/layer.h"
#include "ops/rows.h"

typedef struct exint_device_layer exint_device_layer;

typedef struct exint_backend {
    const char *name;               /* as users spell it */
    const char *(*processor)(void); /* the make and model */

    /* Once it has succeeded, the rest of the table may be used. */
    exint_status (*open)(exint_context *context, exint_error *error);

    /* Memory. `result` is the address of a pointer, as for exint_allocate. Releasing waits for all queued work. */
    exint_status (*allocate)(size_t bytes, void *result, exint_error *error);
    void (*release)(void *memory);
    /* Memory for the work that is queued on the stream between these two calls. */
    exint_status (*borrow)(size_t bytes, void *stream, void **memory, exint_error *error);
    void (*give_back)(void *memory, void *stream);
    /* Pinned memory is memory of the host's that the device can read and write while the host goes on. */
    exint_status (*allocate_pinned)(size_t bytes, void **memory, exint_error *error);
    void (*release_pinned)(void *memory);
    bool (*is_pinned)(const void *address);
    /* Checks that a caller's tensor, which is not empty, is in this device's memory and that kernels can address it. */
    exint_status (*check_tensor)(const exint_strided *tensor, const char *name, exint_error *error);

    /* Either side may be the host's. Pinned memory is in use until the stream has got that far. */
    exint_status (*copy)(void *to, const void *from, size_t bytes, void *stream, exint_error *error);
    /* As exint_copy_strided, within the device, for elements of 4 bytes at most. */
    exint_status (*copy_strided)(const exint_strided *from, const exint_strided *to, void *stream, exint_error *error);
    /* The same from a caller's tensor to the host. It waits, first for all of the device's work. */
    exint_status (*fetch)(exint_context *context, const exint_strided *from, const char *name, const exint_strided *to,
                          exint_error *error);

    exint_status (*stream_create)(void **stream, exint_error *error);
    void (*stream_destroy)(void *stream);
    exint_status (*stream_wait)(void *stream, exint_error *error);
    exint_status (*device_wait)(exint_error *error);

    /* An event, made if *event is NULL, marks the work queued so far. `follow` has a stream wait for that work, and
     * `event_wait` this thread. */
    exint_status (*mark)(void **event, void *stream, exint_error *error);
    exint_status (*follow)(void *event, void *stream, exint_error *error);
    exint_status (*event_wait)(void *event, exint_error *error);
    void (*event_destroy)(void *event);

    /* Kernels queued between the first two, which one thread calls, do not run but become a graph, for any stream. */
    exint_status (*graph_begin)(void *stream, exint_error *error);
    exint_status (*graph_end)(void *stream, void **graph, exint_error *error);
    exint_status (*graph_run)(void *graph, void *stream, exint_error *error);
    void (*graph_destroy)(void *graph);

    /* ops/layer.h, for tensors of either side. `typical` has the layer's choice, and the filter outlives the layer. */
    bool (*layer_supports)(exint_filter *filter, const exint_conv_problem *problem);
    exint_status (*layer_create)(exint_filter *filter, const exint_conv_problem *typical, exint_device_layer **layer,
                                 exint_error *error);
    exint_status (*layer_run)(exint_device_layer *layer, const exint_layer_call *call, exint_error *error);
    void (*layer_destroy)(exint_device_layer *layer);

    /* ops/rows.h, likewise. It waits, and sets *first_fault to 2 * row for the first row whose extremes are not valid,
     * to 2 * row + 1 if a code is not, or else to UINT32_MAX. */
    exint_status (*convert_rows)(exint_context *context, const exint_row_problem *problem, bool encodes,
                                 uint32_t *first_fault, exint_error *error);

    /* The parts of the table whose types belong to later folders. */
    const struct exint_training_backend *training; /* train/backend.h */
    const struct exint_step_backend *steps;        /* plan/backend.h */
} exint_backend;

#endif
