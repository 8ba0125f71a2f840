/* The step that computes each element of its output from the elements at that place in a few inputs.
 *
 * Where a result `to` is passed in, its form says what is wanted. If it has a buffer it is written, whatever its
 * strides; if not, it becomes a new view, in the same memory order as the largest input. */
#ifndef EXINT_STEPS_EACH_H
#define EXINT_STEPS_EACH_H

#include "ops/code_rows.h"
#include "ops/formula.h"
#include "ops/functions.h"
#include "plan/call.h"

/* What is done to each element, and which members of exint_each say more. */
typedef enum {
    EXINT_EACH_FUNCTION,      /* function, coefficients: on plain numbers of one type, which has a row for it */
    EXINT_EACH_FORMULA,       /* formula: several functions of float32, perhaps between a DQ and a Q */
    EXINT_EACH_WHERE,         /* element_size: input 0 ? input 1 : input 2 */
    EXINT_EACH_CAST,          /* cast */
    EXINT_EACH_QUANTIZE,      /* coding */
    EXINT_EACH_DEQUANTIZE,    /* coding */
    EXINT_EACH_QUANTIZE_BY,   /* bounds: to int32 or bytes; inputs 1 and 2 are each element's scale and zero point */
    EXINT_EACH_DEQUANTIZE_BY, /* with the same inputs */
    EXINT_EACH_LOOK_UP,       /* table */
    EXINT_EACH_FLIP,          /* table, where that is x ^ table[0] */
    EXINT_EACH_ADD_CODES,     /* add */
    EXINT_EACH_CODED_FUNCTION /* function, coded: dequantize two inputs, apply the function, quantize */
} exint_each_operation;

typedef struct {
    exint_each_operation operation;
    exint_function function;
    union {
        exint_coefficients coefficients;
        const exint_formula *formula;
        size_t element_size;
        exint_cast_params cast;
        exint_coding coding;
        exint_codes bounds;
        const exint_table_params *table;
        exint_add_row_params add;
        exint_coded_function coded;
    };
} exint_each;

/* The params of EXINT_STEP_EACH. The step's views of its inputs are not broadcast; the loop's strides are. */
typedef struct {
    exint_each each;
    exint_loop loop;
    exint_row_fn *row;
} exint_each_step;

/* The step's exint_each, if it is an EXINT_STEP_EACH of that operation; else NULL. `step` may be NULL. */
static inline const exint_each *exint_step_applies(const exint_step *step, exint_each_operation operation) {
    const exint_each_step *params = exint_step_is(step, EXINT_STEP_EACH) ? step->params : NULL;
    return params && params->each.operation == operation ? &params->each : NULL;
}

/* What its row function is given. */
const void *exint_row_params(const exint_each *each);

/* Adds the step, with its inputs broadcast together. `to` may be one of them only if it has no buffer. */
exint_status exint_apply(exint_call *call, const exint_each *each, const exint_view *inputs, size_t count,
                         exint_view *to);

/* to = table[from], on stored bytes. `op` is as in exint_step. */
exint_status exint_apply_table(exint_call *call, const char *op, const uint8_t table[256], const exint_view *from,
                               exint_view *to);

/* Gives an EXINT_STEP_EACH its operation, and fits its loop to the views that it has now. A fusion that changes the
 * shape, strides or type of those views must call it again. */
void exint_set_each(exint_step *step, const exint_context *context, const exint_each *each);

#endif
