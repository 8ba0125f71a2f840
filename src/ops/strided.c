#include "ops/strided.h"

#include "base/size.h"
#include "kernels/float16.h"
#include "ops/copy.h"
#include "ops/each.h"

void exint_strided_complete(exint_strided *operand) {
    exint_strided *o = operand;
    o->rows = 1;
    o->length = o->shape[o->rank - 1];
    o->is_even = true;
    o->row_stride = (ptrdiff_t)(o->length * exint_type_size(o->type));
    if (o->length == 1) o->strides[o->rank - 1] = o->row_stride;
    for (int axis = o->rank - 2; axis >= 0; axis--) {
        if (o->shape[axis] == 1) continue;
        if (o->rows == 1) o->row_stride = o->strides[axis];
        o->is_even = o->is_even && o->strides[axis] == o->row_stride * (ptrdiff_t)o->rows;
        o->rows *= o->shape[axis];
    }
}

exint_strided exint_strided_dense(const exint_strided *like, exint_type type, void *data) {
    exint_strided dense = *like;
    dense.data = data;
    dense.type = type;
    size_t stride = exint_type_size(type);
    for (int axis = dense.rank - 1; axis >= 0; axis--) {
        dense.strides[axis] = (ptrdiff_t)stride;
        stride *= dense.shape[axis];
    }
    exint_strided_complete(&dense);
    return dense;
}

static bool is_empty(const exint_strided *operand) { return operand->rows == 0 || operand->length == 0; }

bool exint_strided_is_plain(const exint_strided *operand) {
    const exint_strided *o = operand;
    size_t size = exint_type_size(o->type);
    return !is_empty(o) && o->is_even && o->strides[o->rank - 1] == (ptrdiff_t)size &&
           o->row_stride >= (ptrdiff_t)(o->length * size) && ((uintptr_t)o->data | (size_t)o->row_stride) % size == 0;
}

/* The address of its first byte, or that after its last. */
static uintptr_t edge(const exint_strided *operand, bool upper) {
    uintptr_t address = (uintptr_t)operand->data + (upper ? exint_type_size(operand->type) : 0);
    for (int axis = 0; axis < operand->rank; axis++)
        if ((operand->strides[axis] > 0) == upper)
            address += (operand->shape[axis] - 1) * (uintptr_t)operand->strides[axis];
    return address;
}

bool exint_strided_overlap(const exint_strided *a, const exint_strided *b) {
    return !is_empty(a) && !is_empty(b) && edge(a, false) < edge(b, true) && edge(b, false) < edge(a, true);
}

exint_strip exint_strided_strip(const exint_strided *operand, size_t row, size_t column) {
    ptrdiff_t offset = operand->is_even ? (ptrdiff_t)row * operand->row_stride : 0;
    for (int axis = operand->rank - 2; axis >= 0 && !operand->is_even; axis--) {
        offset += (ptrdiff_t)(row % operand->shape[axis]) * operand->strides[axis];
        row /= operand->shape[axis];
    }
    exint_strip whole = {operand->data + offset, operand->type, operand->strides[operand->rank - 1]};
    return exint_strip_from(whole, column);
}

static bool is_dense(exint_strip strip) { return strip.stride == (ptrdiff_t)exint_type_size(strip.type); }

static void move(size_t count, exint_strip from, exint_strip to) {
    exint_tile tile = {{to.data, from.data}, .rows.size = 1, .columns = {count, {to.stride, from.stride}}};
    if (count > 0) exint_copy_tile(&tile, exint_type_size(from.type));
}

typedef struct {
    const exint_float16_kernels *kernels;
    exint_type from, to;
} conversion;

static void convert_row(size_t count, void *y, const void *const *x, const void *params) {
    const conversion *c = params;
    if (c->to == EXINT_FLOAT32)
        c->kernels->widen(count, c->from, x[0], y);
    else
        c->kernels->narrow(count, c->to, x[0], y);
}

void exint_copy_strip(exint_isa isa, size_t count, exint_strip from, exint_strip to) {
    conversion c = {exint_float16_kernels_for(isa), from.type, to.type};
    if (from.type == to.type) {
        move(count, from, to);
    } else if (is_dense(from) && is_dense(to)) {
        convert_row(count, to.data, &(const void *){from.data}, &c);
    } else {
        float before[EXINT_CHUNK], after[EXINT_CHUNK];
        for (size_t i = 0; i < count; i += EXINT_CHUNK) {
            size_t n = exint_min(count - i, EXINT_CHUNK);
            move(n, exint_strip_from(from, i), exint_dense_strip(before, from.type));
            convert_row(n, after, &(const void *){before}, &c);
            move(n, exint_dense_strip(after, to.type), exint_strip_from(to, i));
        }
    }
}

void exint_copy_strided(const exint_context *context, const exint_strided *from, const exint_strided *to) {
    if (is_empty(to)) return;
    exint_loop loop = {to->rank, .operands = 2,
                       .element_sizes = {exint_type_size(to->type), exint_type_size(from->type)}};
    for (int axis = 0; axis < to->rank; axis++)
        loop.axes[axis] = (exint_loop_axis){to->shape[axis], {to->strides[axis], from->strides[axis]}};
    exint_loop_simplify(&loop);
    if (from->type == to->type)
        exint_copy(context, &loop, to->data, from->data);
    else
        exint_for_each(context, &loop, (char *[]){to->data, from->data}, convert_row,
                       &(conversion){exint_float16_kernels_for(context->isa), from->type, to->type});
}
