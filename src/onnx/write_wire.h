/* Protocol Buffers' wire format, written as a chain of pieces, so that nesting copies nothing and weights stay where
 * they are. The first failure sticks: every later call does nothing. */
#ifndef EXINT_ONNX_WRITE_WIRE_H
#define EXINT_ONNX_WRITE_WIRE_H

#include "onnx/wire.h"

typedef struct {
    exint_arena arena;
    exint_status status;
    exint_error *error;
} exint_encoder;

/* Starts zeroed. */
typedef struct {
    struct exint_piece *first, *last;
    size_t bytes;
} exint_message;

/* Zeroed memory; NULL after a failure. */
void *exint_encoder_take(exint_encoder *encoder, size_t count, size_t size);

/* Each appends a field. Bytes and text are not copied, and an inner message is used up. */
void exint_put_int(exint_encoder *encoder, exint_message *message, unsigned field, int64_t number);
void exint_put_float(exint_encoder *encoder, exint_message *message, unsigned field, float number);
void exint_put_bytes(exint_encoder *encoder, exint_message *message, unsigned field, exint_bytes bytes);
void exint_put_text(exint_encoder *encoder, exint_message *message, unsigned field, const char *text);
void exint_put_message(exint_encoder *encoder, exint_message *message, unsigned field, exint_message inner);

/* Appends the fields of another message, which is used up. */
void exint_put_fields(exint_message *message, exint_message tail);

/* Appends bytes that are no field. */
void exint_put_raw(exint_encoder *encoder, exint_message *message, exint_bytes bytes);

exint_file_contents exint_message_as_file(exint_encoder *encoder, exint_message message, const char *path);

#endif
