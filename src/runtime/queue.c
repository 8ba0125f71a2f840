#include "runtime/queue.h"

void exint_queue_init(exint_queue *queue, const exint_context *context) {
    *queue = (exint_queue){.backend = context->backend, .transfers.context = context};
}

void exint_queue_free(exint_queue *queue) {
    const exint_backend *backend = queue->backend;
    if (!backend) return;
    (void)exint_queue_wait(queue, NULL);
    backend->release(queue->memory);
    exint_transfers_free(&queue->transfers);
    if (queue->own_stream) backend->stream_destroy(queue->own_stream);
    if (queue->side_stream) backend->stream_destroy(queue->side_stream);
    if (queue->side_end) backend->event_destroy(queue->side_end);
    if (queue->run_end) backend->event_destroy(queue->run_end);
}

exint_status exint_queue_begin(exint_queue *queue, void *const *stream, size_t bytes, exint_error *error) {
    const exint_backend *backend = queue->backend;
    if (!queue->own_stream) EXINT_TRY(backend->stream_create(&queue->own_stream, error));
    queue->stream = stream ? *stream : queue->own_stream;
    if (!queue->memory || queue->bytes < bytes) {
        backend->release(queue->memory);
        queue->bytes = bytes;
        EXINT_TRY(backend->allocate(bytes, (void *)&queue->memory, error));
    }
    queue->has_work = queue->is_busy;
    return queue->is_busy ? backend->follow(queue->run_end, queue->stream, error) : EXINT_OK;
}

static exint_status leave_running(exint_queue *queue, exint_error *error) {
    EXINT_TRY(exint_queue_settle(queue, error));
    EXINT_TRY(exint_transfers_detach(&queue->transfers, error));
    if (!queue->has_work) return EXINT_OK;
    EXINT_TRY(queue->backend->mark(&queue->run_end, queue->stream, error));
    queue->is_busy = true;
    return EXINT_OK;
}

exint_status exint_queue_end(exint_queue *queue, exint_status status, exint_error *error) {
    if (status == EXINT_OK) status = leave_running(queue, error);
    if (status == EXINT_OK) return status;
    /* The caller may free its tensors now, so nothing may go on using them. */
    (void)exint_queue_wait(queue, NULL);
    (void)queue->backend->stream_wait(queue->stream, NULL);
    if (queue->side_stream) (void)queue->backend->stream_wait(queue->side_stream, NULL);
    exint_transfers_clear(&queue->transfers);
    return status;
}

static exint_status step_aside(exint_queue *queue, void *event, exint_error *error) {
    if (!queue->side_stream) EXINT_TRY(queue->backend->stream_create(&queue->side_stream, error));
    return event ? queue->backend->follow(event, queue->side_stream, error) : EXINT_OK;
}

exint_status exint_queue_join(exint_queue *queue, exint_error *error) {
    EXINT_TRY(queue->backend->mark(&queue->side_end, queue->side_stream, error));
    return queue->backend->follow(queue->side_end, queue->stream, error);
}

exint_status exint_queue_upload_aside(exint_queue *queue, char *to, const char *from, size_t bytes,
                                      exint_error *error) {
    EXINT_TRY(step_aside(queue, queue->is_busy ? queue->run_end : NULL, error));
    EXINT_TRY(exint_upload(&queue->transfers, to, from, bytes, queue->side_stream, error));
    return exint_queue_join(queue, error);
}

exint_status exint_queue_download_aside(exint_queue *queue, void *event, char *to, const char *from, size_t bytes,
                                        exint_error *error) {
    EXINT_TRY(step_aside(queue, event, error));
    return exint_download(&queue->transfers, to, from, bytes, queue->side_stream, error);
}

exint_status exint_queue_settle(exint_queue *queue, exint_error *error) {
    if (!queue->transfers.must_finish) return EXINT_OK;
    EXINT_TRY(exint_transfers_finish(&queue->transfers, queue->stream, error));
    queue->is_busy = queue->has_work = false;
    return EXINT_OK;
}

exint_status exint_queue_wait(exint_queue *queue, exint_error *error) {
    if (queue->is_busy) EXINT_TRY(queue->backend->event_wait(queue->run_end, error));
    queue->is_busy = false;
    return EXINT_OK;
}
