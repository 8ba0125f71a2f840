/* A view is how a plan sees a tensor: a shape and strides over a buffer. Transposing, slicing and broadcasting make a
 * new view and move nothing. */
#ifndef EXINT_PLAN_VIEW_H
#define EXINT_PLAN_VIEW_H

#include "ops/loop.h"
#include "plan/buffer.h"

/* How elements are stored, and what they mean. */
typedef struct {
    exint_type type;
    bool shifted; /* these are int8 values, stored as uint8 with 128 added: uint8 is the kernels' fast type */
    const exint_quant *quant;
} exint_element_form;

typedef struct {
    exint_element_form form;
    exint_shape shape;
    ptrdiff_t strides[EXINT_MAX_RANK]; /* in elements; meaningless along an axis of size 1 */
    exint_buffer *buffer;              /* NULL for an absent input, or an output that is yet to be made */
    ptrdiff_t offset;                  /* in bytes */
} exint_view;

/* The axes of a tensor, from the slowest to the fastest in memory. */
typedef struct {
    int axes[EXINT_MAX_RANK];
} exint_order;

static inline exint_order exint_row_major(void) { return (exint_order){{0, 1, 2, 3, 4, 5, 6, 7}}; }

/* Row-major, but with `axis` fastest: NHWC for axis 1. */
exint_order exint_order_with_last(int rank, int axis);

exint_order exint_order_of(const exint_view *view);

/* Gives the view the strides of a tensor without gaps. */
void exint_view_pack(exint_view *view, exint_order order);
bool exint_view_is_packed(const exint_view *view, exint_order order);

/* Whether two views have the same shape, and strides. */
bool exint_same_layout(const exint_view *a, const exint_view *b);

/* Axis i of the result is axis order.axes[i] of the view. */
exint_view exint_view_permute(const exint_view *view, exint_order order);

/* `count` elements along an axis, from `start` on, `stride` apart. */
exint_view exint_view_slice(const exint_view *view, int axis, int64_t start, int64_t count, int64_t stride);

/* To a shape that the view's broadcasts to. */
exint_view exint_view_broadcast(const exint_view *view, const exint_shape *shape);

/* To a shape of as many elements. False, with nothing changed, if no strides can express that. */
bool exint_view_reshape(exint_view *view, const exint_shape *shape);

/* If `channel_axis` is dense and the pixels lie evenly apart, the elements from one to the next; else -1. */
ptrdiff_t exint_view_pitch(const exint_view *view, int channel_axis);

/* The simplified loop that writes `to` from views of the same shape. */
exint_loop exint_loop_over(const exint_view *to, const exint_view *from, size_t count);

/* Only for a known view, or in a step that is running. */
static inline void *exint_view_data(const exint_view *view) { return view->buffer->data + view->offset; }

static inline size_t exint_view_count(const exint_view *view) { return exint_shape_count(&view->shape); }
static inline bool exint_is_known(const exint_view *view) { return view->buffer->kind >= EXINT_BUFFER_KNOWN; }

/* Whether it stands for a value in a branch that is not taken. */
static inline bool exint_is_untaken(const exint_view *view) { return view->buffer && !view->form.type; }

static inline exint_element_form exint_plain(exint_type type) { return (exint_element_form){.type = type}; }

/* The form in which plans store a type. */
static inline exint_element_form exint_stored(exint_type type, const exint_quant *quant) {
    type = exint_unpacked_type(type);
    return (exint_element_form){
        .type = type == EXINT_INT8 ? EXINT_UINT8 : type, .shifted = type == EXINT_INT8, .quant = quant};
}

/* The type that the values have in the graph. */
static inline exint_type exint_form_type(exint_element_form form) { return form.shifted ? EXINT_INT8 : form.type; }
static inline int32_t exint_form_shift(exint_element_form form) { return form.shifted ? 128 : 0; }

/* The zero point and bounds of a quantized form, as they are stored. */
static inline exint_codes exint_form_codes(exint_element_form form) {
    int32_t shift = exint_form_shift(form);
    return (exint_codes){
        .zero = form.quant->zeros[0] + shift, .low = form.quant->low + shift, .high = form.quant->high + shift};
}

/* Whether these are codes of 8 or 16 bits with one scale, which kernels take. */
static inline bool exint_is_simple(exint_element_form form) {
    return exint_is_uniform(form.quant) && exint_is_code(form.type);
}

#endif
