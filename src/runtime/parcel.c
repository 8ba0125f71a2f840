#include "runtime/parcel.h"

#include "base/size.h"
#include "ops/copy.h"

#include <string.h>

exint_status exint_parcel_create(exint_heap *heap, const exint_view *layout, size_t bytes, exint_parcel **parcel,
                                 exint_error *error) {
    size_t head = exint_round_up(sizeof **parcel, EXINT_CACHE_LINE);
    EXINT_TRY(exint_allocate(heap, 1, exint_checked_add(head, bytes), (void *)parcel, error));
    exint_parcel *made = *parcel;
    *made = (exint_parcel){
        .references = 1,
        .view = *layout,
        .buffer = {.data = (char *)made + head, .bytes = bytes, .kind = EXINT_BUFFER_INPUT, .parcel = made}};
    made->view.buffer = &made->buffer;
    return EXINT_OK;
}

exint_status exint_parcel_tensor(exint_heap *heap, exint_element_form form, const exint_shape *shape,
                                 exint_parcel **parcel, exint_error *error) {
    exint_view layout = {.form = form, .shape = *shape};
    EXINT_TRY(exint_shape_check(shape, error));
    exint_view_pack(&layout, exint_row_major());
    return exint_parcel_create(heap, &layout, exint_view_count(&layout) * exint_type_size(form.type), parcel, error);
}

exint_status exint_parcel_number(exint_heap *heap, int64_t number, exint_parcel **parcel, exint_error *error) {
    EXINT_TRY(exint_parcel_create(heap, &(exint_view){.form.type = EXINT_INT64}, sizeof number, parcel, error));
    memcpy((*parcel)->buffer.data, &number, sizeof number);
    return EXINT_OK;
}

exint_status exint_parcel_over(exint_heap *heap, const exint_view *view, exint_parcel **parcel, exint_error *error) {
    const exint_buffer *buffer = view->buffer;
    exint_parcel *holder = buffer->parcel;
    if (holder && holder->is_sequence) {
        *parcel = exint_parcel_retain(holder);
        return EXINT_OK;
    }
    EXINT_TRY(exint_parcel_create(heap, view, 0, parcel, error));
    (*parcel)->buffer.data = buffer->data;
    (*parcel)->buffer.bytes = buffer->bytes;
    (*parcel)->buffer.kind = holder ? holder->buffer.kind : buffer->kind;
    if (holder) (*parcel)->base = exint_parcel_retain(holder->base ? holder->base : holder);
    return EXINT_OK;
}

exint_status exint_parcel_sequence(exint_heap *heap, exint_type type, exint_parcel **parcel, exint_error *error) {
    EXINT_TRY(exint_parcel_tensor(heap, exint_plain(type), &(exint_shape){1, {0}}, parcel, error));
    (*parcel)->is_sequence = true;
    return EXINT_OK;
}

exint_parcel *exint_parcel_retain(exint_parcel *parcel) {
    parcel->references++;
    return parcel;
}

void exint_parcel_release(exint_heap *heap, exint_parcel *parcel) {
    if (!parcel || --parcel->references) return;
    for (size_t i = 0; i < parcel->count; i++) exint_parcel_release(heap, parcel->items[i]);
    exint_free(heap, (void *)parcel->items);
    if (parcel->buffer.owned) exint_free(heap, parcel->buffer.data);
    exint_parcel_release(heap, parcel->base);
    exint_free(heap, parcel);
}

static void copy_in_order(const exint_context *context, const exint_view *from, void *to) {
    exint_view packed = *from;
    if (!exint_view_count(from)) return;
    exint_view_pack(&packed, exint_row_major());
    exint_loop loop = exint_loop_over(&packed, from, 1);
    exint_copy(context, &loop, to, exint_view_data(from));
}

exint_status exint_parcel_secure(exint_context *context, exint_parcel **parcel, exint_error *error) {
    exint_parcel *original = *parcel, *copy;
    if (original->buffer.kind != EXINT_BUFFER_KNOWN) return EXINT_OK;
    EXINT_TRY(exint_parcel_tensor(&context->heap, original->view.form, &original->view.shape, &copy, error));
    copy_in_order(context, &original->view, copy->buffer.data);
    exint_parcel_release(&context->heap, original);
    *parcel = copy;
    return EXINT_OK;
}

exint_status exint_parcel_insert(exint_heap *heap, exint_parcel *sequence, size_t position, exint_parcel *item,
                                 exint_error *error) {
    const size_t size = sizeof(exint_parcel *);
    if (sequence->count == sequence->capacity) {
        exint_parcel **items;
        size_t capacity = exint_max(2 * sequence->capacity, EXINT_CACHE_LINE / size);
        EXINT_TRY(exint_allocate(heap, capacity, size, (void *)&items, error));
        if (sequence->count) memcpy((void *)items, (void *)sequence->items, sequence->count * size);
        exint_free(heap, (void *)sequence->items);
        sequence->items = items;
        sequence->capacity = capacity;
    }
    exint_parcel **place = sequence->items + position;
    memmove((void *)(place + 1), (void *)place, (sequence->count++ - position) * size);
    *place = exint_parcel_retain(item);
    return EXINT_OK;
}

void exint_parcel_unpack(const exint_context *context, const exint_parcel *parcel, void *to) {
    size_t shifted = parcel->view.form.shifted ? exint_view_count(&parcel->view) : 0;
    copy_in_order(context, &parcel->view, to);
    for (size_t i = 0; i < shifted; i++) ((uint8_t *)to)[i] ^= 0x80;
}

exint_status exint_parcel_integer(const exint_parcel *parcel, const char *what, int64_t *number, exint_error *error) {
    const exint_view *view = &parcel->view;
    if (exint_view_count(view) != 1)
        return exint_fail(error, EXINT_INVALID, "%s has shape %s; expected one element", what,
                          exint_shape_text(&view->shape).text);
    *number = exint_integer_at(view->form.type, exint_view_data(view), 0);
    return EXINT_OK;
}
