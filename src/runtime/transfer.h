/* Copies between the host and a back end's device, through a ring of pinned memory.
 *
 * A device reads and writes only pinned memory while the host goes on, and callers' memory is seldom pinned. So a copy
 * goes in pieces: the host moves one between the caller's memory and the ring while the device moves another. Pieces
 * fill a bay of the ring one after another, and an event is spent only on leaving a bay, so a small run needs none.
 */
#ifndef EXINT_RUNTIME_TRANSFER_H
#define EXINT_RUNTIME_TRANSFER_H

#include "ops/backend.h"

/* A bay is pinned when it is first needed. It takes the link about 0.1 ms, which dwarfs the calls that it costs. */
enum { EXINT_BAYS = 4, EXINT_BAY_BYTES = 4 << 20, EXINT_DOWNLOADS_A_BAY = 16 };

typedef struct {
    char *to;
    const char *from;
    size_t bytes;
} exint_host_copy;

typedef struct {
    char *memory;
    size_t used;
    void *stream;   /* of all its pieces */
    bool is_closed; /* it takes no more pieces, and `event` marks their end */
    void *event;
    exint_host_copy downloads[EXINT_DOWNLOADS_A_BAY]; /* pieces that the host has yet to take out */
    size_t download_count;
} exint_bay;

/* Starts as zeros, but for the context. */
typedef struct {
    const exint_context *context;
    exint_bay bays[EXINT_BAYS];
    size_t current;
    bool must_finish; /* before the memory that was given is the host's again */
} exint_transfers;

void exint_transfers_free(exint_transfers *transfers);

/* Unless these set `must_finish`, they are done with the host's side on return. */
exint_status exint_upload(exint_transfers *transfers, char *to, const char *from, size_t bytes, void *stream,
                          exint_error *error);
exint_status exint_download(exint_transfers *transfers, char *to, const char *from, size_t bytes, void *stream,
                            exint_error *error);

/* Waits for the stream, which must come after every copy so far, and completes the downloads. */
exint_status exint_transfers_finish(exint_transfers *transfers, void *stream, exint_error *error);

/* Lets the uploads so far go on without their streams, which the caller may then destroy. */
exint_status exint_transfers_detach(exint_transfers *transfers, exint_error *error);

/* Empties the ring, once all its copies have been waited for. Downloads that are not complete are lost. */
void exint_transfers_clear(exint_transfers *transfers);

#endif
