/* Large initializers, in a file beside the model's. */
#include "base/text.h"
#include "onnx/fields.h"
#include "onnx/writer.h"

/* Shape inference reads small tensors, but no external ones. */
enum { LEAST_EXTERNAL_BYTES = 1024, ALIGNMENT = 64, LOCATION_EXTERNAL = 1 };

static void put_number(exint_encoder *encoder, exint_message *tensor, const char *key, size_t number) {
    enum { SIZE = sizeof "18446744073709551615" };
    char *text = exint_encoder_take(encoder, SIZE, 1);
    if (!text) return;
    exint_append(text, SIZE, "%zu", number);
    exint_put_entry(encoder, tensor, TENSOR_EXTERNAL, key, text);
}

void exint_put_contents(exint_encoder *encoder, exint_message *tensor, exint_bytes contents, exint_data_file *file) {
    static const uint8_t padding[ALIGNMENT];
    if (!file || contents.count < LEAST_EXTERNAL_BYTES) {
        exint_put_bytes(encoder, tensor, TENSOR_RAW, contents);
        return;
    }
    exint_put_raw(encoder, &file->contents, (exint_bytes){padding, -file->contents.bytes % ALIGNMENT});
    exint_put_entry(encoder, tensor, TENSOR_EXTERNAL, "location", file->location);
    put_number(encoder, tensor, "offset", file->contents.bytes);
    put_number(encoder, tensor, "length", contents.count);
    exint_put_int(encoder, tensor, TENSOR_LOCATION, LOCATION_EXTERNAL);
    exint_put_raw(encoder, &file->contents, contents);
}
