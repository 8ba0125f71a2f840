#include "api/npy.h"

#include "base/size.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, LONGEST_HEADER = 4096 };

static const char *const codes[] = {[EXINT_FLOAT32] = "f4", [EXINT_UINT8] = "u1",  [EXINT_INT8] = "i1",
                                    [EXINT_UINT16] = "u2",  [EXINT_INT16] = "i2",  [EXINT_INT32] = "i4",
                                    [EXINT_INT64] = "i8",   [EXINT_BOOL] = "b1",   [EXINT_FLOAT16] = "f2",
                                    [EXINT_FLOAT64] = "f8", [EXINT_UINT32] = "u4", [EXINT_UINT64] = "u8"};

bool exint_is_npy(exint_bytes file) { return file.count >= MAGIC_BYTES && memcmp(file.data, magic, MAGIC_BYTES) == 0; }

static exint_status fail_header(exint_error *error) {
    return exint_fail(error, EXINT_INVALID, "the .npy header is damaged or cut short");
}

/* The header is a Python dict. Returns where a key's value starts, or "". */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at) return "";
    at += strlen(key);
    at += strspn(at, "'\" ");
    return *at == ':' ? at + 1 + strspn(at + 1, " ") : "";
}

static exint_status read_type(const char *text, exint_type *type, bool *is_big_endian, exint_error *error) {
    if (!*text) return fail_header(error);
    size_t length = *text == '[' ? 0 : strcspn(text + 1, "'\"");
    for (size_t i = 0; length == 3 && strchr("<>|=", text[1]) && i < EXINT_COUNT(codes); i++) {
        if (!codes[i] || strncmp(text + 2, codes[i], 2) != 0) continue;
        *type = (exint_type)i;
        *is_big_endian = text[1] == '>';
        return EXINT_OK;
    }
    return exint_fail(error, EXINT_UNSUPPORTED, "the array has dtype '%.*s'; exint reads integers, floats and bool",
                      length ? (int)length : 10, length ? text + 1 : "structured");
}

static exint_status read_shape(const char *text, exint_shape *shape, exint_error *error) {
    if (*text++ != '(') return fail_header(error);
    int64_t rank = 0;
    for (text += strspn(text, " "); *text != ')'; rank++) {
        char *end;
        int64_t size = strtoll(text, &end, 10);
        if (end == text) return fail_header(error);
        if (rank < EXINT_MAX_RANK) shape->dims[rank] = size;
        text = end + strspn(end, "L, ");
    }
    EXINT_TRY(exint_rank_check(rank, error));
    shape->rank = (int)rank;
    return exint_shape_check(shape, error);
}

exint_status exint_npy_read(exint_bytes file, exint_checked_tensor *array, bool *is_big_endian, exint_error *error) {
    enum { VERSION_BYTES = 2 };
    unsigned version = file.count > MAGIC_BYTES ? file.data[MAGIC_BYTES] : 1;
    if (version < 1 || version > 3)
        return exint_fail(error, EXINT_UNSUPPORTED, "this is version %u of .npy; exint reads 1 to 3", version);
    size_t length = 0, length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + VERSION_BYTES + length_bytes;
    if (file.count < start) return fail_header(error);
    memcpy(&length, file.data + start - length_bytes, length_bytes);
    if (length > file.count - start) return fail_header(error);
    char header[LONGEST_HEADER] = "";
    memcpy(header, file.data + start, exint_min(length, sizeof header - 1));

    *array = (exint_checked_tensor){.data = (char *)file.data + start + length};
    EXINT_TRY(read_type(value_of(header, "descr"), &array->type, is_big_endian, error));
    EXINT_TRY(read_shape(value_of(header, "shape"), &array->shape, error));
    const char *order = value_of(header, "fortran_order");
    bool is_fortran = strncmp(order, "True", 4) == 0;
    if (!is_fortran && strncmp(order, "False", 5) != 0) return fail_header(error);
    array->bytes = exint_type_size(array->type);
    for (int i = 0; i < array->shape.rank; i++) {
        int axis = is_fortran ? i : array->shape.rank - 1 - i;
        array->strides[axis] = (int64_t)array->bytes;
        array->bytes *= (size_t)array->shape.dims[axis];
    }
    if (array->bytes <= file.count - start - length) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "the file is cut short: it holds %zu bytes of data, but %s%s needs %zu",
                      file.count - start - length, exint_type_name(array->type), exint_shape_text(&array->shape).text,
                      array->bytes);
}

exint_status exint_npy_header(exint_type type, const exint_shape *shape, char header[EXINT_NPY_HEADER], size_t *length,
                              exint_error *error) {
    enum { PREFIX = MAGIC_BYTES + 4, ALIGNMENT = 64, ROOM = EXINT_NPY_HEADER - PREFIX };
    if ((size_t)type >= EXINT_COUNT(codes) || !codes[type])
        return exint_fail(error, EXINT_UNSUPPORTED, ".npy cannot hold %s; use a name that ends in .pb",
                          exint_type_name(type));
    char *text = header + PREFIX;
    *text = 0;
    exint_append(text, ROOM, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                 exint_type_size(type) > 1 ? '<' : '|', codes[type]);
    for (int i = 0; i < shape->rank; i++) exint_append(text, ROOM, "%" PRId64 ",", shape->dims[i]);
    exint_append(text, ROOM, "), }");
    size_t used = PREFIX + strlen(text);
    *length = exint_round_up(used + 1, ALIGNMENT);
    memset(header + used, ' ', *length - used);
    header[*length - 1] = '\n';
    const uint8_t version_and_length[] = {1, 0, (uint8_t)(*length - PREFIX), (uint8_t)((*length - PREFIX) >> 8)};
    memcpy(header, magic, MAGIC_BYTES);
    memcpy(header + MAGIC_BYTES, version_and_length, sizeof version_and_length);
    return EXINT_OK;
}
