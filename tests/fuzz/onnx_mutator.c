/* Mutations that keep an ONNX file well formed. Changing a file's bytes nearly always breaks a length or a name, and
 * so reaches little beyond the wire format; these change one field, and mend the lengths round it. */
#include "base/size.h"
#include "graph/operators.h"
#include "onnx/fields.h"

#include <math.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other, size_t other_size,
                                 uint8_t *out, size_t most, unsigned seed);

// clang-format off
typedef enum {
    OTHER, NAME, OP_NAME, ELEMENT_TYPE, DATA,
    MODEL, OPSET, GRAPH, NODE, ATTRIBUTE, TENSOR, VALUE, TYPE, TENSOR_TYPE_OF_VALUE, SEQUENCE_TYPE, SHAPE, DIM,
    KIND_COUNT
} kind;

static const uint8_t kinds_within[KIND_COUNT][16] = {
    [MODEL] = {[MODEL_GRAPH] = GRAPH, [MODEL_OPSET] = OPSET},
    [GRAPH] = {[GRAPH_NODE] = NODE, [GRAPH_INITIALIZER] = TENSOR, [GRAPH_INPUT] = VALUE, [GRAPH_OUTPUT] = VALUE},
    [NODE] = {[NODE_INPUT] = NAME, [NODE_OUTPUT] = NAME, [NODE_OP] = OP_NAME, [NODE_ATTRIBUTE] = ATTRIBUTE},
    [ATTRIBUTE] = {[ATTRIBUTE_TENSOR] = TENSOR, [ATTRIBUTE_GRAPH] = GRAPH, [ATTRIBUTE_TYPE_PROTO] = TYPE},
    [TENSOR] = {[TENSOR_TYPE] = ELEMENT_TYPE, [TENSOR_NAME] = NAME, [TENSOR_RAW] = DATA},
    [VALUE] = {[VALUE_NAME] = NAME, [VALUE_TYPE] = TYPE},
    [TYPE] = {[TYPE_TENSOR] = TENSOR_TYPE_OF_VALUE, [TYPE_SEQUENCE] = SEQUENCE_TYPE},
    [SEQUENCE_TYPE] = {[TYPE_ELEMENT] = TYPE},
    [TENSOR_TYPE_OF_VALUE] = {[TYPE_ELEMENT] = ELEMENT_TYPE, [TYPE_SHAPE] = SHAPE},
    [SHAPE] = {[SHAPE_DIM] = DIM}};
// clang-format on

enum { VARINT, FIXED64, BYTES, FIXED32 = 5 };
enum { MOST_FIELDS = 4096, MOST_BYTES = 1 << 17, MARGIN = 1024 };

typedef struct field {
    const struct field *parent;
    const uint8_t *start, *body, *end;
    uint64_t tag, value;
    kind kind;
} field;

/* The first field stands for the whole file. */
typedef struct {
    field at[MOST_FIELDS];
    size_t count;
} tree;

typedef struct {
    uint8_t at[2 * MOST_BYTES + MARGIN];
    size_t count;
} text;

static uint64_t state;

static size_t below(size_t limit) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % limit;
}

static bool read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        *value |= (uint64_t)(**at & 127) << shift;
        if (*(*at)++ < 128) return true;
    }
    return false;
}

/* Lists fields level by level, each message up to its first fault. */
static bool parse(const uint8_t *data, size_t size, tree *t) {
    t->at[0] = (field){.start = data, .body = data, .end = data + size, .tag = BYTES, .kind = MODEL};
    t->count = 1;
    for (const field *parent = t->at; parent < t->at + t->count; parent++)
        for (const uint8_t *at = parent->body; parent->kind >= MODEL && t->count < MOST_FIELDS;) {
            field f = {parent, .start = at};
            if (!read_varint(&at, parent->end, &f.tag)) break;
            uint64_t wire = f.tag & 7, number = f.tag >> 3;
            if ((wire == VARINT || wire == BYTES) && !read_varint(&at, parent->end, &f.value)) break;
            uint64_t length = wire == BYTES ? f.value : wire == FIXED32 ? 4 : wire == FIXED64 ? 8 : 0;
            if (length > (uint64_t)(parent->end - at)) break;
            f.kind = number < sizeof *kinds_within ? kinds_within[parent->kind][number] : OTHER;
            f.body = at;
            f.end = at += length;
            t->at[t->count++] = f;
        }
    return t->count > 1 && size <= MOST_BYTES;
}

static void put(text *to, const void *bytes, size_t count) {
    count = exint_min(count, sizeof to->at - to->count);
    memcpy(to->at + to->count, bytes, count);
    to->count += count;
}

static void put_span(text *to, const uint8_t *start, const uint8_t *end) { put(to, start, (size_t)(end - start)); }

static void put_varint(text *to, uint64_t value) {
    for (; value >= 128; value >>= 7) put(to, &(uint8_t){(uint8_t)(value | 128)}, 1);
    put(to, &(uint8_t){(uint8_t)value}, 1);
}

static void put_field(text *to, uint64_t tag, const void *body, size_t count) {
    put_varint(to, tag);
    if ((tag & 7) == BYTES) put_varint(to, count);
    put(to, body, count);
}

/* Writes the file with `with` in the place of `f`. Returns its size, or 0 if that is more than `most`. */
static size_t replace(const field *f, text *with, uint8_t *out, size_t most) {
    static text body;
    for (;; f = f->parent) {
        body.count = 0;
        put_span(&body, f->parent->body, f->start);
        put(&body, with->at, with->count);
        put_span(&body, f->end, f->parent->end);
        if (!f->parent->parent) break;
        with->count = 0;
        put_field(with, f->parent->tag, body.at, body.count);
    }
    if (body.count > most) return 0;
    memcpy(out, body.at, body.count);
    return body.count;
}

static const field *any_field(const tree *t) { return &t->at[1 + below(t->count - 1)]; }

/* One that could stand in the place of `f`, or else `f`. */
static const field *field_like(const tree *t, const field *f) {
    for (size_t tries = 0; tries < t->count; tries++) {
        const field *other = any_field(t);
        bool same_place = other->tag == f->tag && other->parent->kind == f->parent->kind;
        if (f->kind == NAME ? other->kind == NAME : same_place) return other;
    }
    return f;
}

static int64_t awkward_integer(int64_t old) {
    static const int64_t edges[] = {16, 32, 64, 128, 256, 32768, 65536, 1LL << 31, 1LL << 32, 1LL << 36, 1LL << 62};
    int64_t edge = edges[below(EXINT_COUNT(edges))] - 1 + (int64_t)below(3), near = (int64_t)((uint64_t)old + 1);
    const int64_t all[] = {0,    1,    -1,    (int64_t)below(9), (int64_t)below(9), -(int64_t)below(9),
                           near, edge, -edge, INT64_MIN,         INT64_MAX,         (int64_t)((uint64_t)old - 1)};
    return all[below(EXINT_COUNT(all))];
}

static float awkward_float(void) {
    static const float all[] = {0, -0.0F, 1, -1, 0.5F, 3, 1e-45F, 1e-30F, 3e9F, 1e19F, 3e38F, INFINITY, -INFINITY, NAN};
    return all[below(EXINT_COUNT(all))];
}

/* Changes one element of an array of floats or of integers. */
static void change_element(uint8_t *data, size_t count) {
    int64_t integer = awkward_integer(1);
    float real = awkward_float();
    bool is_real = below(2) || count == 4;
    size_t size = exint_min(count, is_real || count % 8 ? 4 : 8);
    if (size) memcpy(data + below(count / size) * size, is_real ? (void *)&real : (void *)&integer, size);
}

static void put_changed(text *to, const field *f, const tree *t) {
    static uint8_t body[MOST_BYTES + MARGIN];
    size_t count = (size_t)(f->end - f->body);
    memcpy(body, f->body, count);
    if ((f->tag & 7) == VARINT) {
        bool is_code = f->kind == ELEMENT_TYPE || f->parent->kind == OPSET;
        put_varint(to, f->tag);
        put_varint(to, is_code ? below(27) : (uint64_t)awkward_integer((int64_t)f->value));
    } else if (f->kind == OP_NAME && below(4)) {
        const char *name = exint_operator_of((exint_op)below(EXINT_OP_COUNT))->name;
        put_field(to, f->tag, name, strlen(name));
    } else if (f->kind == NAME || f->kind >= MODEL) {
        const field *other = field_like(t, f);
        put_field(to, f->tag, other->body, below(8) ? (size_t)(other->end - other->body) : 0);
    } else {
        if ((f->tag & 7) != BYTES || (f->kind == DATA && below(4)))
            change_element(body, count);
        else
            count = LLVMFuzzerMutate(body, count, f->kind == DATA ? exint_max(count, 1) : count + 16);
        put_field(to, f->tag, body, count);
    }
}

static tree own, others;
static text change;

/* Changes a number wherever it is a size, so that shapes still agree. Tensors' data keep their lengths. */
static size_t resize_everywhere(uint8_t *data, size_t size) {
    const field *chosen = any_field(&own);
    for (size_t tries = 0; tries < own.count && chosen->parent->kind != DIM; tries++) chosen = any_field(&own);
    uint64_t old = chosen->value;
    uint8_t fresh = (uint8_t)(below(2) ? below(3) : below(70));
    for (const field *f = own.at + 1; f < own.at + own.count; f++)
        if (f->parent->kind == DIM && (f->tag & 7) == VARINT && f->value == old && old < 128)
            data[f->end - 1 - data] = fresh;
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    state = seed;
    size_t way = below(20);
    if (way < 2 || !parse(data, size, &own)) return LLVMFuzzerMutate(data, size, most);
    if (way == 2) return resize_everywhere(data, size);
    const field *f = any_field(&own);
    for (int tries = 0; way > 8 && tries < 8 && (f->tag & 7) == BYTES && f->kind != DATA && f->kind != OP_NAME; tries++)
        f = any_field(&own); /* numbers are few, and matter most */
    change.count = 0;
    if (way == 3) put_span(&change, f->start, f->end);
    if (way != 4) put_changed(&change, f, &own);
    size_t made = replace(f, &change, data, most);
    return made ? made : size;
}

/* Adds a field of the other file, such as an attribute or a node, beside one of its kind or in its place. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other, size_t other_size,
                                 uint8_t *out, size_t most, unsigned seed) {
    state = seed;
    if (!parse(data, size, &own) || !parse(other, other_size, &others)) return 0;
    const field *gift = any_field(&others), *f = any_field(&own);
    for (size_t tries = 0; tries < own.count && f->parent->kind != gift->parent->kind; tries++) f = any_field(&own);
    change.count = 0;
    if (f->tag != gift->tag || below(2)) put_span(&change, f->start, f->end);
    put_span(&change, gift->start, gift->end);
    return replace(f, &change, out, most);
}
