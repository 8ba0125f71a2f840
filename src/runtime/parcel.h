/* A parcel is a tensor, or a sequence of them, that lies between two stages of a run. It counts its references, so its
 * memory is freed after its last reader. One thread at a time. */
#ifndef EXINT_RUNTIME_PARCEL_H
#define EXINT_RUNTIME_PARCEL_H

#include "plan/view.h"

typedef struct exint_parcel {
    size_t references;
    exint_view view;           /* over `buffer`; for a sequence, an empty list of its type */
    exint_buffer buffer;       /* of kind KNOWN if a plan owns the data, LASTING if the model does, and else INPUT */
    struct exint_parcel *base; /* another parcel that owns the data, if any */

    bool is_sequence;
    struct exint_parcel **items;
    size_t count, capacity;
} exint_parcel;

/* Each of these gives the caller one reference. */

/* A view like `layout`, over new memory of that size. */
exint_status exint_parcel_create(exint_heap *heap, const exint_view *layout, size_t bytes, exint_parcel **parcel,
                                 exint_error *error);

/* A new row-major tensor, for the caller to fill in. */
exint_status exint_parcel_tensor(exint_heap *heap, exint_element_form form, const exint_shape *shape,
                                 exint_parcel **parcel, exint_error *error);
exint_status exint_parcel_number(exint_heap *heap, int64_t number, exint_parcel **parcel, exint_error *error);

/* The view where it lies. This keeps the parcel that the view's buffer names, if any; a sequence is itself. */
exint_status exint_parcel_over(exint_heap *heap, const exint_view *view, exint_parcel **parcel, exint_error *error);

/* A sequence of no tensors. */
exint_status exint_parcel_sequence(exint_heap *heap, exint_type type, exint_parcel **parcel, exint_error *error);

exint_parcel *exint_parcel_retain(exint_parcel *parcel);
void exint_parcel_release(exint_heap *heap, exint_parcel *parcel); /* takes NULL */

/* Replaces a parcel whose data a plan owns by a copy, so that it may outlast that plan. */
exint_status exint_parcel_secure(exint_context *context, exint_parcel **parcel, exint_error *error);

/* Adds a reference to a secured tensor. Nobody else may hold the sequence. */
exint_status exint_parcel_insert(exint_heap *heap, exint_parcel *sequence, size_t position, exint_parcel *item,
                                 exint_error *error);

/* Writes a tensor's elements in row-major order, as plain numbers of its type. */
void exint_parcel_unpack(const exint_context *context, const exint_parcel *parcel, void *to);

/* Of a tensor of one integer or bool; otherwise it fails with a message about `what`. */
exint_status exint_parcel_integer(const exint_parcel *parcel, const char *what, int64_t *number, exint_error *error);

#endif
