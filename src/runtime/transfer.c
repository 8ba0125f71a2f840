#include "runtime/transfer.h"

#include "base/size.h"
#include "ops/ranges.h"

#include <assert.h>
#include <string.h>

enum {
    /* A core copies this much in about 20 microseconds, against about 3 for the call that sends it on. */
    LEAST_PIECE_BYTES = 256 << 10,
    /* A copy is cut in so many, so that a quarter at most is left to move when the first side is done. */
    FEWEST_PIECES = 4,
    /* Workers fall asleep while the device runs. One core copies less than this before they would be awake. */
    LEAST_THREADED_BYTES = 1 << 20
};

static const exint_backend *backend_of(const exint_transfers *t) { return t->context->backend; }

static void copy_lines(const void *argument, size_t first, size_t count) {
    const exint_host_copy *job = argument;
    size_t start = first * EXINT_CACHE_LINE;
    memcpy(job->to + start, job->from + start, exint_min(count * EXINT_CACHE_LINE, job->bytes - start));
}

static void copy_on_host(const exint_transfers *t, exint_host_copy job, bool is_threaded) {
    size_t lines = exint_divide_up(job.bytes, EXINT_CACHE_LINE);
    if (is_threaded)
        exint_for_ranges(t->context, copy_lines, &job, lines, 2 * (size_t)EXINT_CACHE_LINE);
    else
        memcpy(job.to, job.from, job.bytes);
}

static void empty(exint_bay *bay) {
    bay->used = bay->download_count = 0;
    bay->is_closed = false;
}

static void take_out(const exint_transfers *t, exint_bay *bay) {
    for (size_t i = 0; i < bay->download_count; i++)
        copy_on_host(t, bay->downloads[i], bay->downloads[i].bytes > LEAST_THREADED_BYTES / FEWEST_PIECES);
    empty(bay);
}

static exint_status close_bay(const exint_transfers *t, exint_bay *bay, exint_error *error) {
    if (bay->is_closed || !bay->used) return EXINT_OK;
    EXINT_TRY(backend_of(t)->mark(&bay->event, bay->stream, error));
    bay->is_closed = true;
    return EXINT_OK;
}

static exint_status reclaim(const exint_transfers *t, exint_bay *bay, exint_error *error) {
    if (!bay->is_closed) return EXINT_OK;
    EXINT_TRY(backend_of(t)->event_wait(bay->event, error));
    take_out(t, bay);
    return EXINT_OK;
}

/* Finds room for a piece in the current bay, or else makes the oldest bay current. */
static exint_status find_room(exint_transfers *t, size_t bytes, void *stream, char **room, exint_error *error) {
    assert(bytes <= EXINT_BAY_BYTES);
    exint_bay *bay = &t->bays[t->current];
    if (bay->used && (bay->is_closed || bay->stream != stream || bytes > EXINT_BAY_BYTES - bay->used ||
                      bay->download_count == EXINT_DOWNLOADS_A_BAY)) {
        EXINT_TRY(close_bay(t, bay, error));
        t->current = (t->current + 1) % EXINT_BAYS;
        bay = &t->bays[t->current];
        EXINT_TRY(reclaim(t, bay, error));
    }
    if (!bay->memory) EXINT_TRY(backend_of(t)->allocate_pinned(EXINT_BAY_BYTES, (void **)&bay->memory, error));
    *room = bay->memory + bay->used;
    bay->used += exint_round_up(bytes, EXINT_CACHE_LINE);
    bay->stream = stream;
    return EXINT_OK;
}

static size_t piece_bytes(size_t bytes) {
    size_t share = exint_round_up(exint_divide_up(bytes, FEWEST_PIECES), EXINT_CACHE_LINE);
    return exint_min(exint_max(share, LEAST_PIECE_BYTES), EXINT_BAY_BYTES);
}

/* Whether the caller has pinned the memory already. Asking costs more than a small copy saves. */
static bool needs_no_ring(const exint_transfers *t, const char *host, size_t bytes) {
    return bytes >= LEAST_PIECE_BYTES && backend_of(t)->is_pinned(host) && backend_of(t)->is_pinned(host + bytes - 1);
}

exint_status exint_upload(exint_transfers *transfers, char *to, const char *from, size_t bytes, void *stream,
                          exint_error *error) {
    exint_transfers *t = transfers;
    if (needs_no_ring(t, from, bytes)) {
        t->must_finish = true;
        return backend_of(t)->copy(to, from, bytes, stream, error);
    }
    for (size_t done = 0, piece = piece_bytes(bytes); done < bytes; done += piece) {
        char *room;
        piece = exint_min(piece, bytes - done);
        EXINT_TRY(find_room(t, piece, stream, &room, error));
        copy_on_host(t, (exint_host_copy){.to = room, .from = from + done, .bytes = piece},
                     bytes > LEAST_THREADED_BYTES);
        EXINT_TRY(backend_of(t)->copy(to + done, room, piece, stream, error));
    }
    return EXINT_OK;
}

exint_status exint_download(exint_transfers *transfers, char *to, const char *from, size_t bytes, void *stream,
                            exint_error *error) {
    exint_transfers *t = transfers;
    t->must_finish |= bytes > 0;
    if (needs_no_ring(t, to, bytes)) return backend_of(t)->copy(to, from, bytes, stream, error);
    for (size_t done = 0, piece = piece_bytes(bytes); done < bytes; done += piece) {
        char *room;
        piece = exint_min(piece, bytes - done);
        EXINT_TRY(find_room(t, piece, stream, &room, error));
        EXINT_TRY(backend_of(t)->copy(room, from + done, piece, stream, error));
        exint_bay *bay = &t->bays[t->current];
        bay->downloads[bay->download_count++] = (exint_host_copy){.to = to + done, .from = room, .bytes = piece};
        /* With an event of its own, this piece can be taken out while the next one comes. */
        if (done + piece < bytes) EXINT_TRY(close_bay(t, bay, error));
    }
    return EXINT_OK;
}

exint_status exint_transfers_finish(exint_transfers *transfers, void *stream, exint_error *error) {
    exint_transfers *t = transfers;
    for (size_t age = 1; age < EXINT_BAYS; age++) {
        exint_bay *bay = &t->bays[(t->current + age) % EXINT_BAYS];
        if (bay->download_count) EXINT_TRY(reclaim(t, bay, error));
    }
    EXINT_TRY(backend_of(t)->stream_wait(stream, error));
    take_out(t, &t->bays[t->current]);
    exint_transfers_clear(t);
    return EXINT_OK;
}

exint_status exint_transfers_detach(exint_transfers *transfers, exint_error *error) {
    assert(!transfers->must_finish);
    return close_bay(transfers, &transfers->bays[transfers->current], error);
}

void exint_transfers_clear(exint_transfers *transfers) {
    for (size_t i = 0; i < EXINT_BAYS; i++) empty(&transfers->bays[i]);
    transfers->current = 0;
    transfers->must_finish = false;
}

void exint_transfers_free(exint_transfers *transfers) {
    for (const exint_bay *bay = transfers->bays; bay < transfers->bays + EXINT_BAYS; bay++) {
        if (bay->memory) backend_of(transfers)->release_pinned(bay->memory);
        if (bay->event) backend_of(transfers)->event_destroy(bay->event);
    }
}
