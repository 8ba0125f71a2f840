/* From any form of the elements to any other. Each function adds steps only where a new view will not do, and a result
 * `to` is treated as in steps/each.h. */
#ifndef EXINT_STEPS_CONVERT_H
#define EXINT_STEPS_CONVERT_H

#include "ops/code_rows.h"
#include "plan/call.h"

/* Dequantizes, casts and quantizes as the two forms require. */
exint_status exint_convert_to(exint_call *call, const exint_view *from, exint_view *to);
exint_status exint_convert(exint_call *call, exint_view *view, exint_element_form form);

/* Stores int8 values as uint8; leaves other types, and any quant, as they are. */
exint_status exint_make_unsigned(exint_call *call, exint_view *view);

/* Makes the view a row-major array of plain numbers of that type, and gives its data: `data` is the address of a
 * pointer. Defers the node if the view's contents are not known. */
exint_status exint_read_array(exint_call *call, exint_view *view, exint_type type, void *data);

/* For a form that exint_is_simple accepts. */
exint_coding exint_coding_of(const exint_call *call, exint_element_form form);

/* Scales and zero points as QuantizeLinear takes them: one, or one for each slice or block along an axis. */
typedef struct {
    exint_view scales, zeros;
    int64_t axis, block;
    exint_type precision; /* if set, the float type of 16 bits in which quantizing divides */
} exint_scaling;

/* Between float32 and plain int32 codes. */
exint_status exint_quantize_by(exint_call *call, const exint_view *from, const exint_scaling *scaling,
                               exint_codes bounds, exint_view *to);
exint_status exint_dequantize_by(exint_call *call, const exint_view *from, const exint_scaling *scaling,
                                 exint_view *to);

/* Rounds float32 numbers to float16 or bfloat16, and leaves them float32. Any other type changes nothing. */
exint_status exint_round_view(exint_call *call, exint_type precision, exint_view *view);

#endif
