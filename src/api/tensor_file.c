/* Loading and saving tensors. */
#include "api/npy.h"
#include "onnx/identify.h"
#include "onnx/tensor.h"

#include <string.h>

static void reverse_bytes(char *data, size_t bytes, size_t size) {
    for (char *element = data; element < data + bytes; element += size)
        for (size_t i = 0; i < size / 2; i++) {
            char byte = element[i];
            element[i] = element[size - 1 - i];
            element[size - 1 - i] = byte;
        }
}

static exint_status read_proto(exint_arena *arena, exint_bytes file, exint_checked_tensor *host, exint_error *error) {
    exint_constant constant;
    exint_status status = exint_onnx_read_tensor(arena, NULL, file, &constant, error);
    if (status != EXINT_OK) {
        bool is_zip = file.count >= 4 && memcmp(file.data, "PK\3\4", 4) == 0;
        const char *kind = is_zip ? "an archive, such as a .npz or .pt file; save one array with numpy.save"
                                  : exint_identify_file(file);
        if (kind) return exint_fail(error, EXINT_INVALID, "this is not a .npy or .pb tensor but %s", kind);
        if (constant.type) return status;
        return exint_fail_in(error, status, "this is neither a .npy file nor an ONNX tensor that exint reads");
    }
    if (exint_is_packed(constant.type))
        return exint_fail(error, EXINT_UNSUPPORTED, "exint supports %s only inside a model",
                          exint_type_name(constant.type));
    exint_tensor tensor = {.size = sizeof tensor};
    EXINT_TRY(exint_tensor_describe(&tensor, constant.type, &constant.shape, (void *)constant.data, error));
    return exint_checked_tensor_read(NULL, &tensor, host, error);
}

static exint_status decode(exint_context *context, exint_arena *arena, exint_bytes file, exint_tensor *tensor,
                           exint_error *error) {
    exint_checked_tensor stored;
    bool is_big_endian = false;
    EXINT_TRY(exint_is_npy(file) ? exint_npy_read(file, &stored, &is_big_endian, error)
                                 : read_proto(arena, file, &stored, error));
    EXINT_TRY(exint_tensor_describe(tensor, stored.type, &stored.shape, NULL, error));
    EXINT_TRY(exint_allocate(&context->heap, 1, stored.bytes, (void *)&tensor->data, error));
    exint_checked_tensor_gather(context, &stored, tensor->data);
    if (is_big_endian) reverse_bytes(tensor->data, stored.bytes, exint_type_size(stored.type));
    return EXINT_OK;
}

exint_status exint_tensor_load_bytes(exint_context *context, const void *bytes, size_t count, exint_tensor *tensor,
                                     exint_error *error) {
    EXINT_TRY(exint_tensor_describe(tensor, EXINT_NO_TYPE, &(exint_shape){0}, NULL, error));
    if (!context || !bytes) return exint_fail(error, EXINT_INVALID, "the context or the bytes are NULL");
    exint_arena arena = {.heap = &context->heap};
    exint_status status = decode(context, &arena, (exint_bytes){.data = bytes, .count = count}, tensor, error);
    exint_arena_free(&arena);
    return status;
}

exint_status exint_tensor_load(exint_context *context, const char *path, exint_tensor *tensor, exint_error *error) {
    EXINT_TRY(exint_tensor_describe(tensor, EXINT_NO_TYPE, &(exint_shape){0}, NULL, error));
    if (!context || !path) return exint_fail(error, EXINT_INVALID, "the context or the path is NULL");
    exint_bytes file;
    exint_status status = exint_file_map(path, &file, error);
    if (status == EXINT_OK) status = exint_tensor_load_bytes(context, file.data, file.count, tensor, error);
    exint_file_unmap(file);
    return status == EXINT_OK ? status : exint_fail_in(error, status, "%s", path);
}

static exint_status save(exint_context *context, const char *path, const exint_tensor *tensor, exint_error *error) {
    exint_checked_tensor host;
    EXINT_TRY(exint_checked_tensor_read(NULL, tensor, &host, error));
    if (!host.data && host.bytes) return exint_fail(error, EXINT_INVALID, "the tensor's data is NULL");
    _Static_assert((int)EXINT_NPY_HEADER >= (int)EXINT_ONNX_TENSOR_HEADER, "one buffer serves both headers");
    uint8_t header[EXINT_NPY_HEADER];
    exint_bytes parts[] = {{header, 0}, {(const uint8_t *)host.data, host.bytes}};
    const char *suffix = strrchr(path, '.');
    if (suffix && strcmp(suffix, ".pb") == 0)
        parts[0].count = exint_onnx_tensor_header(&(exint_constant){.type = host.type, .shape = host.shape}, header);
    else
        EXINT_TRY(exint_npy_header(host.type, &host.shape, (char *)header, &parts[0].count, error));
    uint8_t *dense = NULL;
    if (!host.is_dense) {
        EXINT_TRY(exint_allocate(&context->heap, 1, host.bytes, (void *)&dense, error));
        exint_checked_tensor_gather(context, &host, dense);
        parts[1].data = dense;
    }
    exint_status status = exint_file_write(context, path, parts, 2, error);
    exint_free(&context->heap, dense);
    return status;
}

exint_status exint_tensor_save(exint_context *context, const char *path, const exint_tensor *tensor,
                               exint_error *error) {
    if (!context || !path) return exint_fail(error, EXINT_INVALID, "the context or the path is NULL");
    exint_status status = save(context, path, tensor, error);
    return status == EXINT_OK ? status : exint_fail_in(error, status, "%s", path);
}
