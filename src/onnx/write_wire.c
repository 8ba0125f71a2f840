#include "onnx/write_wire.h"

#include <string.h>

typedef struct exint_piece {
    exint_bytes bytes;
    struct exint_piece *next;
    uint8_t header[20];
} piece;

void *exint_encoder_take(exint_encoder *encoder, size_t count, size_t size) {
    void *memory = NULL;
    if (encoder->status == EXINT_OK)
        encoder->status = exint_arena_take(&encoder->arena, count, size, (void *)&memory, encoder->error);
    return encoder->status == EXINT_OK ? memory : NULL;
}

void exint_put_fields(exint_message *message, exint_message tail) {
    if (!tail.first) return;
    *(message->last ? &message->last->next : &message->first) = tail.first;
    message->last = tail.last;
    message->bytes += tail.bytes;
}

static void put_header(exint_encoder *encoder, exint_message *message, unsigned field, exint_wire_type type,
                       uint64_t number) {
    piece *made = exint_encoder_take(encoder, 1, sizeof *made);
    if (!made) return;
    uint8_t *end = exint_wire_put(made->header, field, type, type == EXINT_WIRE_32 ? 0 : number);
    if (type == EXINT_WIRE_32) end = (uint8_t *)memcpy(end - 1, &number, 4) + 4; /* in place of the varint 0 */
    made->bytes = (exint_bytes){made->header, (size_t)(end - made->header)};
    exint_put_fields(message, (exint_message){.first = made, .last = made, .bytes = made->bytes.count});
}

void exint_put_int(exint_encoder *encoder, exint_message *message, unsigned field, int64_t number) {
    put_header(encoder, message, field, EXINT_WIRE_VARINT, (uint64_t)number);
}

void exint_put_float(exint_encoder *encoder, exint_message *message, unsigned field, float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    put_header(encoder, message, field, EXINT_WIRE_32, bits);
}

void exint_put_message(exint_encoder *encoder, exint_message *message, unsigned field, exint_message inner) {
    put_header(encoder, message, field, EXINT_WIRE_BYTES, inner.bytes);
    exint_put_fields(message, inner);
}

void exint_put_raw(exint_encoder *encoder, exint_message *message, exint_bytes bytes) {
    piece *made = exint_encoder_take(encoder, 1, sizeof *made);
    if (!made) return;
    made->bytes = bytes;
    exint_put_fields(message, (exint_message){.first = made, .last = made, .bytes = bytes.count});
}

void exint_put_bytes(exint_encoder *encoder, exint_message *message, unsigned field, exint_bytes bytes) {
    put_header(encoder, message, field, EXINT_WIRE_BYTES, bytes.count);
    exint_put_raw(encoder, message, bytes);
}

void exint_put_text(exint_encoder *encoder, exint_message *message, unsigned field, const char *text) {
    exint_put_bytes(encoder, message, field, (exint_bytes){(const uint8_t *)text, strlen(text)});
}

/* Runs of small pieces are gathered, to spare system calls. */
exint_file_contents exint_message_as_file(exint_encoder *encoder, exint_message message, const char *path) {
    enum { LARGE = 4096 };
    size_t large_count = 0, small_bytes = message.bytes;
    for (const piece *at = message.first; at; at = at->next)
        if (at->bytes.count >= LARGE) large_count++, small_bytes -= at->bytes.count;
    exint_bytes *parts = exint_encoder_take(encoder, 2 * large_count + 1, sizeof *parts), *part = parts;
    uint8_t *gathered = exint_encoder_take(encoder, small_bytes, 1);
    if (!parts || !gathered) return (exint_file_contents){0};
    part->data = gathered;
    for (const piece *at = message.first; at; at = at->next) {
        if (at->bytes.count >= LARGE) {
            *++part = at->bytes;
            (++part)->data = gathered;
        } else if (at->bytes.count) {
            memcpy(gathered, at->bytes.data, at->bytes.count);
            gathered += at->bytes.count;
            part->count += at->bytes.count;
        }
    }
    return (exint_file_contents){path, parts, 2 * large_count + 1};
}
