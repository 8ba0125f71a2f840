/* What the plans of one session share on a back end's device: a block of memory, streams, and the pinned ring.
 *
 * A run that gives the host nothing is not waited for. An event then marks its end, and the next run follows that, on
 * whatever stream. */
#ifndef EXINT_RUNTIME_QUEUE_H
#define EXINT_RUNTIME_QUEUE_H

#include "runtime/transfer.h"

typedef struct exint_queue {
    const exint_backend *backend;
    char *memory;
    size_t bytes;
    exint_transfers transfers;

    void *stream;             /* of the run in progress */
    void *own_stream;         /* for capturing graphs, and for runs that have no stream of the caller's */
    void *side_stream;        /* for copies that overlap the run's kernels */
    void *side_end, *run_end; /* events */
    bool is_busy;             /* the work that `run_end` marks may not be done */
    bool has_work;            /* the stream may have kernels or copies yet to run; set by whoever queues one */
} exint_queue;

/* It takes nothing from the device until the first run. */
void exint_queue_init(exint_queue *queue, const exint_context *context);
void exint_queue_free(exint_queue *queue);

/* A run lies between these two, and has at least `bytes` of memory. `stream` points to the caller's, or is NULL. The
 * second is called whatever happened, and passes a failure on. */
exint_status exint_queue_begin(exint_queue *queue, void *const *stream, size_t bytes, exint_error *error);
exint_status exint_queue_end(exint_queue *queue, exint_status status, exint_error *error);

/* An upload that need not wait for the run's kernels so far, none of which may use the target. Later ones wait for it.
 */
exint_status exint_queue_upload_aside(exint_queue *queue, char *to, const char *from, size_t bytes, exint_error *error);

/* A download that waits only for an event. Call exint_queue_join after the last. */
exint_status exint_queue_download_aside(exint_queue *queue, void *event, char *to, const char *from, size_t bytes,
                                        exint_error *error);
exint_status exint_queue_join(exint_queue *queue, exint_error *error);

/* Waits, if it must, until the host has its downloads and may write what it uploaded. */
exint_status exint_queue_settle(exint_queue *queue, exint_error *error);

/* Waits for the last run. */
exint_status exint_queue_wait(exint_queue *queue, exint_error *error);

#endif
