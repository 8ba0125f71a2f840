#include "steps/compute.h"

#include "steps/convert.h"
#include "steps/each.h"

static bool fits_int32(exint_type type) { return type == EXINT_INT32 || exint_is_code(type); }

/* The narrowest that has the function. Whatever wraps in it would wrap when cast back, too. */
static exint_type computing_type(const exint_context *context, exint_function function, exint_type a, exint_type b) {
    if (a == b && exint_function_row(context, function, a)) return a;
    if (fits_int32(a) && fits_int32(b) && exint_function_row(context, function, EXINT_INT32)) return EXINT_INT32;
    return exint_wide_type(a);
}

exint_status exint_compute(exint_call *call, exint_function function, const exint_view *a, const exint_view *b,
                           exint_view *result) {
    exint_view in[] = {*a, b ? *b : *a};
    size_t count = b ? 2 : 1;
    exint_type given = exint_form_type(a->form);
    exint_type type = computing_type(call->builder->options.context, function, given, exint_form_type(in[1].form));
    exint_each each = {.operation = EXINT_EACH_FUNCTION, .function = function};
    if (!exint_function_row(call->builder->options.context, function, type)) return exint_fail_type(call, given);
    for (size_t i = 0; i < count; i++) EXINT_TRY(exint_convert(call, &in[i], exint_plain(type)));
    *result = (exint_view){.form = exint_plain(function >= EXINT_FN_EQUAL ? EXINT_BOOL : type)};
    return exint_apply(call, &each, in, count, result);
}

exint_status exint_compute_with(exint_call *call, exint_function function, const exint_view *a, double number,
                                exint_view *result) {
    exint_view b;
    EXINT_TRY(exint_scalar_view(call, exint_form_type(a->form), number, &b));
    return exint_compute(call, function, a, &b, result);
}

exint_status exint_multiply_add(exint_call *call, const exint_view *a, const exint_view *b, const exint_view *c,
                                exint_view *result) {
    exint_view in[] = {*a, *b, *c};
    exint_each each = {.operation = EXINT_EACH_FUNCTION, .function = EXINT_FN_MULTIPLY_ADD};
    *result = (exint_view){.form = exint_plain(EXINT_FLOAT32)};
    return exint_apply(call, &each, in, 3, result);
}

exint_status exint_choose(exint_call *call, const exint_view *condition, const exint_view *a, const exint_view *b,
                          exint_view *result) {
    exint_view in[] = {*condition, *a, *b};
    exint_each each = {.operation = EXINT_EACH_WHERE, .element_size = exint_type_size(a->form.type)};
    *result = (exint_view){.form = in[1].form};
    return exint_apply(call, &each, in, 3, result);
}
