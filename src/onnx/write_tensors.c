/* Names, and initializers. */
#include "base/text.h"
#include "onnx/fields.h"
#include "onnx/writer.h"

#include <string.h>

const char *exint_unique_name(exint_writer *writer, exint_map *taken, const char *stem) {
    exint_encoder *encoder = writer->encoder;
    size_t size = strlen(stem) + sizeof "constant_18446744073709551615";
    char *name = exint_encoder_take(encoder, size, 1);
    if (!name) return "";
    exint_append(name, size, "%s", *stem ? stem : "constant");
    for (size_t length = strlen(name); exint_map_find(taken, name, strlen(name));) {
        name[length] = 0;
        exint_append(name, size, "_%zu", ++writer->serial);
    }
    encoder->status = exint_map_add(taken, name, strlen(name), name, encoder->error);
    return name;
}

/* The elements of a constant of an integer type, in another type. */
static const void *converted(exint_encoder *encoder, const exint_constant *from, exint_type type, size_t bytes) {
    void *data = exint_encoder_take(encoder, bytes, 1);
    size_t count = data ? exint_shape_count(&from->shape) : 0;
    for (size_t i = 0; i < count; i++) {
        int64_t number = exint_integer_at(from->type, from->data, (ptrdiff_t)i);
        if (type == EXINT_FLOAT32)
            ((float *)data)[i] = (float)number;
        else
            exint_integer_set(type, data, i, number);
    }
    return data;
}

exint_message exint_encode_tensor(exint_encoder *encoder, const exint_constant *constant, exint_type type,
                                  exint_data_file *file) {
    exint_message tensor = {0};
    for (int i = 0; i < constant->shape.rank; i++)
        exint_put_int(encoder, &tensor, TENSOR_DIMS, constant->shape.dims[i]);
    exint_put_int(encoder, &tensor, TENSOR_TYPE, type);
    size_t bytes = exint_constant_bytes(&(exint_constant){.type = type, .shape = constant->shape});
    const void *data = type == constant->type ? constant->data : converted(encoder, constant, type, bytes);
    exint_put_contents(encoder, &tensor, (exint_bytes){data, bytes}, file);
    return tensor;
}

static void write_initializer(exint_writer *writer, const char *name, const exint_constant *constant, exint_type type) {
    exint_message tensor = exint_encode_tensor(writer->encoder, constant, type, writer->data_file);
    exint_put_text(writer->encoder, &tensor, TENSOR_NAME, name);
    exint_put_message(writer->encoder, writer->main, GRAPH_INITIALIZER, tensor);
}

const char *exint_write_value(exint_writer *writer, const exint_value *value) {
    const char **name = &writer->names[value->id];
    if (*name) return *name;
    *name = exint_unique_name(writer, &writer->tensors, value->name);
    if (value->constant) write_initializer(writer, *name, value->constant, value->type);
    return *name;
}

const char *exint_write_integers(exint_writer *writer, exint_type type, const exint_shape *shape,
                                 const int32_t *numbers) {
    const char *name = exint_unique_name(writer, &writer->tensors, "codes");
    write_initializer(writer, name, &(exint_constant){.type = EXINT_INT32, .shape = *shape, .data = numbers}, type);
    return name;
}

exint_parameter_names exint_write_parameters(exint_writer *writer, const exint_quant *quant) {
    exint_encoder *encoder = writer->encoder;
    struct {
        const exint_quant *key;
        exint_parameter_names names;
    } *entry = exint_map_find(&writer->parameters, (const void *)&quant, sizeof(exint_quant *));
    if (entry) return entry->names;
    entry = exint_encoder_take(encoder, 1, sizeof *entry);
    if (!entry) return (exint_parameter_names){"", ""};
    entry->key = quant;
    encoder->status =
        exint_map_add(&writer->parameters, (const void *)&entry->key, sizeof(exint_quant *), entry, encoder->error);

    exint_shape shape = {quant->count != 1, {(int64_t)quant->count}};
    bool has_blocks = quant->block && quant->count != 1;
    if (has_blocks) shape = quant->shape;
    if (has_blocks || (exint_is_code(quant->type) && !exint_is_byte(quant->type))) exint_need_opset(writer, 21);
    if (exint_packed_bits(quant->type) == 2) exint_need_opset(writer, 25);
    entry->names.scale = exint_unique_name(writer, &writer->tensors, "scale");
    entry->names.zero = exint_unique_name(writer, &writer->tensors, "zero_point");
    write_initializer(writer, entry->names.scale,
                      &(exint_constant){.type = EXINT_FLOAT32, .shape = shape, .data = quant->scales}, EXINT_FLOAT32);
    write_initializer(writer, entry->names.zero,
                      &(exint_constant){.type = EXINT_INT32, .shape = shape, .data = quant->zeros}, quant->type);
    return entry->names;
}
