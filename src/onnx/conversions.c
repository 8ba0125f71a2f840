/* Cast, CastLike, QuantizeLinear and DequantizeLinear. To or from a float of 8 bits, they become float arithmetic. */
#include "onnx/float8.h"
#include "onnx/reader.h"

#include <math.h>

/* Appends the parts of one file node. After a failure, which `status` keeps, each function does nothing. */
typedef struct {
    exint_reader *reader;
    const exint_file_node *node;
    exint_status status;
} parts;

static exint_value *append(parts *p, exint_op op, exint_value **inputs, size_t count, exint_attribute *attributes) {
    exint_value *result = NULL;
    if (p->status == EXINT_OK)
        p->status = exint_import_part(p->reader, op, p->node, inputs, count, attributes, &result);
    return result;
}

static exint_value *unary(parts *p, exint_op op, exint_value *a) { return append(p, op, &a, 1, NULL); }

static exint_value *binary(parts *p, exint_op op, exint_value *a, exint_value *b) {
    return append(p, op, (exint_value *[]){a, b}, 2, NULL);
}

static exint_value *ternary(parts *p, exint_op op, exint_value *a, exint_value *b, exint_value *c) {
    return append(p, op, (exint_value *[]){a, b, c}, 3, NULL);
}

static exint_value *cast(parts *p, exint_value *a, exint_type type) {
    exint_value *result = NULL;
    if (p->status == EXINT_OK) p->status = exint_import_cast(p->reader, p->node, a, type, &result);
    return result;
}

static exint_value *constant(parts *p, exint_type type, exint_shape shape, const void *data) {
    exint_value *result = NULL;
    if (p->status == EXINT_OK)
        p->status = exint_constant_create(p->reader->graph, type, &shape, data, &result, p->reader->error);
    return result;
}

static exint_value *number(parts *p, float value) { return constant(p, EXINT_FLOAT32, (exint_shape){0}, &value); }

static exint_value *with_number(parts *p, exint_op op, exint_value *a, float b) {
    return binary(p, op, a, number(p, b));
}

/* Makes a value the node's output. */
static exint_status deliver(parts *p, exint_value *value, exint_type type) {
    EXINT_TRY(p->status);
    return exint_import_cast(p->reader, p->node, value, type, p->node->outputs);
}

/* Rounds float32 values to the nearest, and ties to even. A normal number keeps its leading digits by Veltkamp's
 * splitting, and the subnormal ones are whole multiples of the least. */
static exint_status deliver_float8(parts *p, const exint_float8 *format, exint_value *x) {
    enum { FLOAT32_FRACTION_BITS = 23 };
    bool saturates = exint_int_attribute(&p->node->node, "saturate", 1);
    float bound = saturates ? format->largest : 2 * format->largest, least_normal = ldexpf(1, 1 - format->bias);
    exint_value *low = number(p, -bound), *high = number(p, bound);
    x = ternary(p, EXINT_OP_CLIP, x, low, high);
    exint_value *spread = with_number(p, EXINT_OP_MUL, x, ldexpf(1, FLOAT32_FRACTION_BITS - format->fraction_bits) + 1);
    exint_value *normal = binary(p, EXINT_OP_SUB, spread, binary(p, EXINT_OP_SUB, spread, x));
    exint_value *least = number(p, ldexpf(least_normal, -format->fraction_bits));
    exint_value *subnormal =
        binary(p, EXINT_OP_MUL, unary(p, EXINT_OP_ROUND, binary(p, EXINT_OP_DIV, x, least)), least);
    if (format->has_one_zero) subnormal = with_number(p, EXINT_OP_ADD, subnormal, 0);
    exint_value *is_subnormal = with_number(p, EXINT_OP_LESS, unary(p, EXINT_OP_ABS, x), least_normal);
    exint_value *y = ternary(p, EXINT_OP_WHERE, is_subnormal, subnormal, normal);
    if (!saturates) {
        exint_value *overflows = with_number(p, EXINT_OP_GREATER, unary(p, EXINT_OP_ABS, y), format->largest);
        exint_value *beyond = with_number(p, EXINT_OP_MUL, y, format->has_infinity ? INFINITY : NAN);
        y = ternary(p, EXINT_OP_WHERE, overflows, beyond, y);
    }
    p->node->outputs[0]->float8 = format;
    return deliver(p, y, EXINT_FLOAT16);
}

static exint_status cast_to_float8(exint_reader *reader, const exint_file_node *node, const exint_float8 *format) {
    parts p = {.reader = reader, .node = node};
    return deliver_float8(&p, format, cast(&p, exint_file_input(node, 0), EXINT_FLOAT32));
}

static exint_status import_cast(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    const exint_float8 *format = exint_float8_of(exint_int_attribute(&node->node, "to", 0));
    return format ? cast_to_float8(reader, node, format) : exint_import_as(reader, importer->op, node);
}

static exint_status import_cast_like(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    (void)importer;
    if (node->input_count != 2) return exint_fail(reader->error, EXINT_INVALID, "expected 2 inputs");
    if (node->inputs[1]->float8) return cast_to_float8(reader, node, node->inputs[1]->float8);
    return exint_import_cast(reader, node, node->inputs[0], node->inputs[1]->type, &node->outputs[0]);
}

/* The scales of a Q or DQ, in float32 and in a shape that broadcasts against its first input. */
static exint_value *spread_scales(parts *p) {
    static const int8_t one = 1;
    static const exint_constant unit = {.type = EXINT_INT8, .shape = {1, {1}}, .data = &one};
    const exint_node *node = &p->node->node;
    exint_value *x = p->node->inputs[0], *given = p->node->inputs[1], *scales = cast(p, given, EXINT_FLOAT32);
    if (given->constant && !given->constant->shape.rank) return scales;

    /* Dequantizing ones gives each element's scale. Of constant weights, one line along the axis is enough. */
    int64_t axis = exint_int_attribute(node, "axis", 1), block = exint_int_attribute(node, "block_size", 0);
    exint_value *shape = unary(p, EXINT_OP_SHAPE, x);
    const exint_shape *known = x->constant ? &x->constant->shape : NULL;
    if (known && given->constant && !block && axis >= -known->rank && axis < known->rank) {
        int64_t line[EXINT_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
        size_t along = (size_t)(axis < 0 ? axis + known->rank : axis);
        line[along] = exint_shape_count(&given->constant->shape) == 1 ? 1 : known->dims[along];
        return binary(p, EXINT_OP_RESHAPE, scales, constant(p, EXINT_INT64, (exint_shape){1, {known->rank}}, line));
    }
    exint_node filling = {0}, scaling = {0};
    exint_arena *arena = &p->reader->graph->arena;
    exint_error *error = p->reader->error;
    exint_attribute value = {.name = "value", .kind = 't', .tensor = &unit};
    if (p->status == EXINT_OK) p->status = exint_attribute_set(arena, &filling, value, error);
    if (p->status == EXINT_OK) p->status = exint_int_attribute_set(arena, &scaling, "axis", axis, error);
    if (p->status == EXINT_OK) p->status = exint_int_attribute_set(arena, &scaling, "block_size", block, error);
    exint_value *ones = append(p, EXINT_OP_CONSTANT_OF_SHAPE, &shape, 1, filling.attributes);
    return append(p, EXINT_OP_DEQUANTIZE, (exint_value *[]){ones, scales}, 2, scaling.attributes);
}

static exint_status check_float8_inputs(exint_reader *reader, const exint_file_node *node, const exint_float8 *format) {
    const exint_value *scale = exint_file_input(node, 1), *zero = exint_file_input(node, 2);
    if (!scale || !node->inputs[0] || !exint_is_float(scale->type) || (zero && zero->float8 != format))
        return exint_fail(reader->error, EXINT_INVALID,
                          "expected a tensor, float scales, and zero points of the codes' type");
    const exint_constant *zeros = zero ? zero->constant : NULL;
    bool is_zero = !zero || zeros;
    for (size_t i = 0; zeros && i < exint_shape_count(&zeros->shape); i++)
        is_zero &= exint_number_at(zeros->type, zeros->data, (ptrdiff_t)i) == 0;
    if (is_zero) return EXINT_OK;
    return exint_fail(reader->error, EXINT_UNSUPPORTED, "the zero point of an 8-bit float must be a constant 0");
}

/* The float type that an attribute names, or the fallback. */
static exint_status read_float_type(exint_reader *reader, const exint_node *node, const char *name, exint_type fallback,
                                    exint_type *type) {
    int64_t given = exint_int_attribute(node, name, 0);
    *type = given > 0 && given <= UINT8_MAX ? (exint_type)given : fallback;
    return exint_is_float(*type) ? EXINT_OK : exint_fail(reader->error, EXINT_INVALID, "%s must be a float type", name);
}

static exint_status import_quantize(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    /* From opset 23 on, the division has the scale's type unless `precision` names another. */
    const exint_value *scale = exint_file_input(node, 1), *zero = exint_file_input(node, 2);
    if (reader->opset >= 23 && scale && exint_is_half(scale->type) && !exint_int_attribute(&node->node, "precision", 0))
        EXINT_TRY(exint_int_attribute_set(&reader->graph->arena, &node->node, "precision", scale->type, reader->error));
    int64_t named = exint_int_attribute(&node->node, "output_dtype", 0);
    const exint_float8 *format = zero && !named ? zero->float8 : exint_float8_of(named);
    if (!format) return exint_import_as(reader, importer->op, node);

    exint_type precision;
    EXINT_TRY(check_float8_inputs(reader, node, format));
    EXINT_TRY(read_float_type(reader, &node->node, "precision", EXINT_FLOAT32, &precision));
    parts p = {.reader = reader, .node = node};
    exint_value *x = cast(&p, node->inputs[0], precision), *scales = cast(&p, spread_scales(&p), precision);
    return deliver_float8(&p, format, cast(&p, binary(&p, EXINT_OP_DIV, x, scales), EXINT_FLOAT32));
}

static exint_status import_dequantize(exint_reader *reader, const exint_importer *importer, exint_file_node *node) {
    exint_value *codes = exint_file_input(node, 0);
    if (!codes || !codes->float8) return exint_import_as(reader, importer->op, node);
    exint_type type;
    EXINT_TRY(check_float8_inputs(reader, node, codes->float8));
    EXINT_TRY(read_float_type(reader, &node->node, "output_dtype", node->inputs[1]->type, &type));
    parts p = {.reader = reader, .node = node};
    exint_value *scales = spread_scales(&p);
    return deliver(&p, binary(&p, EXINT_OP_MUL, cast(&p, codes, EXINT_FLOAT32), scales), type);
}

const exint_importer exint_conversions[] = {
    {"Cast", "to:i saturate:i round_mode:s", 0, import_cast, EXINT_OP_CAST, NULL},
    {"CastLike", "saturate:i round_mode:s", 0, import_cast_like, EXINT_OP_CAST, NULL},
    {"QuantizeLinear", "axis:i block_size:i output_dtype:i precision:i saturate:i", 0, import_quantize,
     EXINT_OP_QUANTIZE, NULL},
    {"DequantizeLinear", "axis:i block_size:i output_dtype:i", 0, import_dequantize, EXINT_OP_DEQUANTIZE, NULL},
    {0},
};
