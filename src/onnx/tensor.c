#include "onnx/tensor.h"

#include "base/size.h"
#include "numerics/half.h"
#include "onnx/fields.h"
#include "onnx/float8.h"
#include "onnx/wire.h"

#include <inttypes.h>
#include <string.h>

exint_status exint_onnx_type(int64_t number, exint_type *type, exint_error *error) {
    static const char *const others[] = {[0] = "undefined",   [8] = "string",          [14] = "complex64",
                                         [15] = "complex128", [17] = "float8e4m3fn",   [18] = "float8e4m3fnuz",
                                         [19] = "float8e5m2", [20] = "float8e5m2fnuz", [23] = "float4e2m1",
                                         [24] = "float8e8m0"};
    *type = number > 0 && number <= UINT8_MAX ? (exint_type)number : EXINT_NO_TYPE;
    if (exint_type_name(*type)) return EXINT_OK;
    const char *name = (uint64_t)number < EXINT_COUNT(others) ? others[number] : "unknown";
    return exint_fail(error, EXINT_UNSUPPORTED, "exint does not support ONNX data type %" PRId64 " (%s)", number, name);
}

static exint_status read_shape(exint_bytes message, exint_shape *shape, exint_error *error) {
    exint_wire_numbers dims = {.wire = {.rest = message}, .field = TENSOR_DIMS, .type = EXINT_WIRE_VARINT};
    int64_t rank = 0;
    for (uint64_t size; exint_wire_next_number(&dims, &size); rank++)
        if (rank < EXINT_MAX_RANK) shape->dims[rank] = (int64_t)size;
    if (dims.wire.broken) return exint_fail(error, EXINT_INVALID, "the file is damaged: a shape is malformed");
    EXINT_TRY(exint_rank_check(rank, error));
    shape->rank = (int)rank;
    return exint_shape_check(shape, error);
}

/* Data that is written number by number, in the field that ONNX prescribes for the type. */
static exint_status read_numbers(exint_arena *arena, exint_bytes message, exint_type type, exint_bytes *data,
                                 exint_error *error) {
    unsigned field = TENSOR_INT32S;
    exint_wire_type wire_type = EXINT_WIRE_VARINT;
    if (type == EXINT_INT64) field = TENSOR_INT64S;
    if (type == EXINT_UINT32 || type == EXINT_UINT64) field = TENSOR_UINT64S;
    if (type == EXINT_FLOAT32) field = TENSOR_FLOATS, wire_type = EXINT_WIRE_32;
    if (type == EXINT_FLOAT64) field = TENSOR_DOUBLES, wire_type = EXINT_WIRE_64;
    size_t size = exint_type_size(exint_unpacked_type(type));
    EXINT_TRY(exint_wire_array(arena, message, field, wire_type, size, (void *)&data->data, &data->count, error));
    data->count *= size;
    return EXINT_OK;
}

static exint_status widen_float8(exint_arena *arena, exint_bytes codes, exint_constant *tensor, exint_error *error) {
    uint16_t table[256], *halves;
    for (int code = 0; code < 256; code++)
        table[code] = exint_narrow_float16(exint_float8_value(tensor->float8, (uint8_t)code));
    EXINT_TRY(exint_arena_take(arena, codes.count, sizeof *halves, (void *)&halves, error));
    for (size_t i = 0; i < codes.count; i++) halves[i] = table[codes.data[i]];
    tensor->type = EXINT_FLOAT16;
    tensor->data = halves;
    tensor->mapped = false;
    return EXINT_OK;
}

static exint_status align(exint_arena *arena, exint_external *external, exint_bytes data, exint_constant *tensor,
                          exint_error *error) {
    enum { WORTH_A_SYSTEM_CALL = 64 << 10, WORTH_A_FILE = 256 << 10 };
    bool was_mapped = tensor->mapped;
    tensor->data = NULL;
    if (was_mapped && data.count >= WORTH_A_FILE) EXINT_TRY(exint_external_align(external, data, &tensor->data, error));
    if (!tensor->data) {
        void *aligned;
        EXINT_TRY(exint_arena_take(arena, 1, data.count, (void *)&aligned, error));
        tensor->data = memcpy(aligned, data.data, data.count);
        tensor->mapped = false;
    }
    if (was_mapped && data.count >= WORTH_A_SYSTEM_CALL) exint_file_release_pages(data);
    return EXINT_OK;
}

exint_status exint_onnx_read_tensor(exint_arena *arena, exint_external *external, exint_bytes message,
                                    exint_constant *tensor, exint_error *error) {
    *tensor = (exint_constant){0};
    EXINT_TRY(exint_wire_check(message, error));
    int64_t type = exint_wire_int(message, TENSOR_TYPE, 0);
    if (external) tensor->float8 = exint_float8_of(type); /* only a model's own tensors may be such */
    EXINT_TRY(exint_onnx_type(tensor->float8 ? EXINT_UINT8 : type, &tensor->type, error));
    EXINT_TRY(read_shape(message, &tensor->shape, error));
    size_t bytes = exint_constant_bytes(tensor);

    exint_bytes data = exint_wire_bytes(message, TENSOR_RAW);
    if (exint_wire_int(message, TENSOR_LOCATION, 0) != 0) {
        if (!external) return exint_fail(error, EXINT_UNSUPPORTED, "its data lies in another file");
        EXINT_TRY(exint_external_find(external, message, bytes, &data, error));
    }
    tensor->mapped = data.count && external && external->model_path;
    if (!data.count) EXINT_TRY(read_numbers(arena, message, tensor->type, &data, error));
    if (data.count != bytes)
        return exint_fail(error, EXINT_INVALID, "it holds %zu bytes of data, but %s%s needs %zu", data.count,
                          exint_type_name(tensor->type), exint_shape_text(&tensor->shape).text, bytes);
    if (tensor->float8) return widen_float8(arena, data, tensor, error);
    tensor->data = data.data;
    bool is_aligned = (uintptr_t)data.data % exint_type_size(exint_unpacked_type(tensor->type)) == 0;
    return is_aligned ? EXINT_OK : align(arena, external, data, tensor, error);
}

size_t exint_onnx_tensor_header(const exint_constant *tensor, uint8_t header[EXINT_ONNX_TENSOR_HEADER]) {
    uint8_t *end = header;
    for (int i = 0; i < tensor->shape.rank; i++)
        end = exint_wire_put(end, TENSOR_DIMS, EXINT_WIRE_VARINT, (uint64_t)tensor->shape.dims[i]);
    end = exint_wire_put(end, TENSOR_TYPE, EXINT_WIRE_VARINT, tensor->type);
    return (size_t)(exint_wire_put(end, TENSOR_RAW, EXINT_WIRE_BYTES, exint_constant_bytes(tensor)) - header);
}
