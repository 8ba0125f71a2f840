/* Operations on views, from which nodes are composed. Each adds steps only where a new view will not do.
 *
 * Where a result `to` is passed in, its form says what is wanted. If it has a buffer it is written, whatever its
 * strides; if not, it becomes a new view, in the same memory order as the input. */
#ifndef EXINT_NODES_TOOLS_H
#define EXINT_NODES_TOOLS_H

#include "nodes/builder.h"
#include "ops/code_rows.h"

/* arrange.c */

exint_status exint_copy_into(exint_call *call, const exint_view *from, const exint_view *to);

/* Makes the view packed in that order. */
exint_status exint_arrange(exint_call *call, exint_view *view, exint_order order);

/* Arranges the view, if need be, so that exint_view_pitch has an answer. */
exint_status exint_arrange_pixels(exint_call *call, exint_view *view, int channel_axis, size_t *pitch);

/* To a shape of as many elements. */
exint_status exint_reshape(exint_call *call, exint_view *view, const exint_shape *shape);

/* A view that an earlier call derived from `from`, with that form, and that order unless it is NULL; else NULL. */
const exint_view *exint_recall(const exint_view *from, exint_form form, const exint_order *order);
exint_status exint_remember(exint_call *call, const exint_view *from, const exint_view *derived);

/* each.c */

typedef struct {
    const char *op, *algorithm; /* as in exint_step */
    exint_row_fn *row;
    const void *params; /* copied */
    size_t params_bytes;
} exint_each;

/* Applies a row to up to three inputs, broadcast together. `to` may be one of them only if it has no buffer. */
exint_status exint_apply(exint_call *call, const exint_each *each, const exint_view *inputs, size_t count,
                         exint_view *to);

/* The params of a step that applies that row; NULL for any other step, or none. */
const void *exint_applied_params(const exint_step *step, exint_row_fn *row);

/* to = table[from], on stored bytes. */
exint_status exint_apply_table(exint_call *call, const char *op, const uint8_t table[256], const exint_view *from,
                               exint_view *to);

/* A function of one or two plain inputs of one type. `result` may be an input, and may come out in a wider type. */
exint_status exint_compute(exint_call *call, exint_function function, const exint_view *a, const exint_view *b,
                           exint_view *result);

/* The same, of an input and a number. */
exint_status exint_compute_with(exint_call *call, exint_function function, const exint_view *a, double number,
                                exint_view *result);

/* a * b + c in float32, with one rounding. `result` may be an input. */
exint_status exint_multiply_add(exint_call *call, const exint_view *a, const exint_view *b, const exint_view *c,
                                exint_view *result);

/* condition ? a : b, where a and b have one form. `result` may be an input. */
exint_status exint_choose(exint_call *call, const exint_view *condition, const exint_view *a, const exint_view *b,
                          exint_view *result);

/* convert.c */

/* Dequantizes, casts and quantizes as the two forms require. */
exint_status exint_convert_to(exint_call *call, const exint_view *from, exint_view *to);
exint_status exint_convert(exint_call *call, exint_view *view, exint_form form);

/* Whether exint_convert_to would only copy. */
bool exint_converts_freely(exint_form from, exint_form to);

/* Stores int8 values as uint8; leaves other types, and any quant, as they are. */
exint_status exint_make_unsigned(exint_call *call, exint_view *view);

exint_coding exint_coding_of(const exint_call *call, exint_form form);

/* quantize.c: conversions with more than one scale. Codes are int32. */
exint_status exint_dequantize_by_axis(exint_call *call, const exint_view *from, exint_view *to);
exint_status exint_quantize_by_axis(exint_call *call, const exint_view *from, const exint_quant *quant, exint_view *to);

/* slice.c */

/* Checks an index, which counts from the end if negative. */
exint_status exint_index_resolve(int64_t given, size_t size, size_t *index, exint_error *error);

/* Makes a Gather's indices row-major int64, and `shape`, which is the data's, that of the result. */
exint_status exint_ready_indices(exint_call *call, exint_view *indices, int axis, exint_shape *shape);

/* reduce.c */

/* A tensor as a dense matrix, whose rows run over the axes in `mask`. */
typedef struct {
    exint_order order;
    size_t rows, columns;
    exint_shape reduced; /* the result's shape */
} exint_matrix;

exint_matrix exint_matrix_of(const exint_call *call, const exint_view *x, unsigned mask);

/* `mask` has a bit for each axis to reduce, which stays, with size 1. `result` may be x, and may come out in
 * a wider type. */
exint_status exint_reduce_axes(exint_call *call, exint_function function, const exint_view *x, unsigned mask,
                               exint_view *result);

/* Arranges the input of a Softmax or LogSoftmax as dense rows, and makes its output likewise. */
exint_status exint_softmax_rows(exint_call *call, size_t *rows, size_t *columns);

/* matmul.c: what MatMul does, plus `addend` unless that is NULL. `result` is a new, row-major view. */
exint_status exint_multiply_matrices(exint_call *call, const exint_view *a, const exint_view *b,
                                     const exint_view *addend, exint_view *result);

/* generate.c: a known list of int64 that counts up from `first`. */
exint_status exint_counting_view(exint_call *call, int64_t first, int64_t count, exint_view *view);

/* known.c: each defers the node if the view's contents are not known. */

/* Makes the view a row-major array of plain numbers of that type, and gives its data. */
exint_status exint_read_array(exint_call *call, exint_view *view, exint_type type, void *data);

/* A shape, or any other list with an integer for each of some axes. Its entries are not checked. */
exint_status exint_read_list(exint_call *call, exint_view *view, exint_shape *list);

/* A list of distinct axes of a tensor of that rank, as a bit for each. `list` receives them, resolved. */
exint_status exint_read_axes(exint_call *call, exint_view *view, int rank, exint_shape *list, unsigned *mask);

/* Does not defer: makes a view of one element a scalar. */
exint_status exint_make_scalar(exint_call *call, exint_view *view, const char *what);

/* Does not defer: makes a list with a number for each channel of x float32, and broadcast along x's axis 1. */
exint_status exint_per_channel(exint_call *call, const exint_view *x, exint_view *list);

/* Does not defer: the index of a string attribute's value among `names`, which are separated by spaces. The first is
 * the default. */
exint_status exint_read_choice(const exint_call *call, const char *attribute, const char *names, int *index);

/* Fails for a type that the node's operator is not implemented on. */
exint_status exint_fail_type(const exint_call *call, exint_type type);

#endif
