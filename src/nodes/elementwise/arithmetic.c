/* Elementwise operators that are more than one function: Pow, Mod, Mean, IsNaN and IsInf. */
#include "nodes/kinds.h"
#include "ops/functions.h"
#include "steps/compute.h"
#include "steps/convert.h"

static exint_status prepare_pow(exint_call *call) {
    exint_view *x = &call->in[0], *power = &call->in[1], *y = call->out;
    if (power->form.type == EXINT_BOOL) return exint_fail_type(call, EXINT_BOOL);
    bool is_fixed = exint_is_known(power) && exint_view_count(power) == 1;
    double number = is_fixed ? exint_number_at(power->form.type, exint_view_data(power), 0) : 0;
    if (number == 2 || number == 3) {
        exint_shape shape;
        EXINT_TRY(exint_shape_broadcast(&x->shape, &power->shape, &shape, call->error));
        *x = exint_view_broadcast(x, &shape);
        EXINT_TRY(exint_compute(call, EXINT_FN_MUL, x, x, y));
        return number == 2 ? EXINT_OK : exint_compute(call, EXINT_FN_MUL, y, x, y);
    }
    exint_type type = exint_wide_type(x->form.type);
    if (type != exint_wide_type(power->form.type) && (exint_is_float(type) || exint_is_float(power->form.type)))
        type = EXINT_FLOAT64;
    EXINT_TRY(exint_convert(call, x, exint_plain(type)));
    return exint_compute(call, EXINT_FN_POW, x, power, y);
}

static exint_status prepare_mod(exint_call *call) {
    bool truncates = exint_int_attribute(call->node, "fmod", 0);
    return exint_compute(call, truncates ? EXINT_FN_FMOD : EXINT_FN_MOD, &call->in[0], &call->in[1], call->out);
}

static exint_status prepare_mean(exint_call *call) {
    exint_view count;
    EXINT_TRY(exint_scalar_view(call, call->in->form.type, (double)call->in_count, &count));
    *call->out = *call->in;
    for (size_t i = 1; i < call->in_count; i++)
        EXINT_TRY(exint_compute(call, EXINT_FN_ADD, call->out, &call->in[i], call->out));
    return exint_compute(call, EXINT_FN_DIV, call->out, &count, call->out);
}

static exint_status prepare_is_nan(exint_call *call) {
    EXINT_TRY(exint_compute(call, EXINT_FN_EQUAL, call->in, call->in, call->out));
    return exint_compute(call, EXINT_FN_NOT, call->out, NULL, call->out);
}

static exint_status prepare_is_inf(exint_call *call) {
    exint_view *x = call->in, sought;
    bool positive = exint_int_attribute(call->node, "detect_positive", 1);
    bool negative = exint_int_attribute(call->node, "detect_negative", 1);
    double infinity = positive ? INFINITY : -INFINITY;
    EXINT_TRY(exint_scalar_view(call, x->form.type, positive || negative ? infinity : NAN, &sought));
    if (positive && negative) EXINT_TRY(exint_compute(call, EXINT_FN_ABS, x, NULL, x));
    return exint_compute(call, EXINT_FN_EQUAL, x, &sought, call->out);
}

const exint_node_kind exint_pow_kind = {.prepare = prepare_pow};
const exint_node_kind exint_mod_kind = {.prepare = prepare_mod};
const exint_node_kind exint_mean_kind = {.prepare = prepare_mean};
const exint_node_kind exint_is_nan_kind = {.prepare = prepare_is_nan};
const exint_node_kind exint_is_inf_kind = {.prepare = prepare_is_inf};
