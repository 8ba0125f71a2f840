#include "api/train_checks.h"

#include "api/operands.h"
#include "base/size.h"
#include "train/backend.h"

#include <stdio.h>

enum { MOST_TENSORS = 10 };

/* The tensors so far, to see that those which are written have their memory to themselves. */
typedef struct {
    const exint_context *context;
    exint_error *error;
    size_t count;
    struct {
        const exint_strided *tensor;
        bool is_written;
        char name[16];
    } seen[MOST_TENSORS];
} reader;

static exint_status expect_on_device(const exint_backend *backend, const exint_strided *tensor, const char *name,
                                     exint_error *error) {
    size_t count = tensor->rows * tensor->length;
    if (count == 0) return EXINT_OK;
    if (!tensor->on_device)
        return exint_fail(error, EXINT_INVALID,
                          "%s is in the host's memory; training on '%s' takes that device's tensors", name,
                          backend->name);
    unsigned bits = backend->training->index_bits;
    if (count >> bits)
        return exint_fail(error, EXINT_LIMIT, "%s has 2^%u elements or more, which '%s' cannot take", name, bits,
                          backend->name);
    return backend->check_tensor(tensor, name, error);
}

static exint_status read_one(reader *r, const exint_tensor *given, const char *side, const char *field, unsigned types,
                             bool is_written, exint_strided *tensor) {
    if (!given) return EXINT_OK;
    char *name = r->seen[r->count].name;
    (void)snprintf(name, sizeof r->seen[0].name, "%s%s", side, field);
    EXINT_TRY(exint_read_operand_or_scalar(r->context, given, name, types, tensor, r->error));
    if (r->context->backend) EXINT_TRY(expect_on_device(r->context->backend, tensor, name, r->error));
    if (is_written) EXINT_TRY(exint_expect_distinct(tensor, name, r->error));
    for (size_t i = 0; i < r->count; i++)
        if ((is_written || r->seen[i].is_written) && exint_strided_overlap(tensor, r->seen[i].tensor))
            return exint_fail(r->error, EXINT_INVALID, "%s overlaps %s", name, r->seen[i].name);
    r->seen[r->count].tensor = tensor;
    r->seen[r->count++].is_written = is_written;
    return EXINT_OK;
}

static exint_status expect_like(const reader *r, const exint_strided *tensor, const exint_strided *like) {
    if (tensor->rank == 0) return EXINT_OK;
    return exint_expect_shape(tensor, r->seen[r->count - 1].name, like->rank, like->shape, r->error);
}

static exint_status read_side(reader *r, const exint_train_operand *given, size_t index, exint_checked_call *call) {
    const char *name = exint_side_name(index);
    const exint_train_format *format = call->formats[index];
    exint_side *side = &call->tensors.sides[index];
    if (!given->codes != !given->steps)
        return exint_fail(r->error, EXINT_INVALID, "%s has codes or steps, but not both", name);
    const exint_tensor *any = given->values ? given->values : given->codes;
    if (!any && call->is_backward) any = given->gradient;
    if (!any) return exint_fail(r->error, EXINT_INVALID, "%s has neither values nor codes", name);
    bool writes_codes = given->values && !call->is_backward;
    EXINT_TRY(read_one(r, given->values, name, "", EXINT_TAKES_FLOATS, false, &side->values));
    EXINT_TRY(
        read_one(r, given->codes, name, ".codes", 1U << exint_train_codes_type(format), writes_codes, &side->codes));
    EXINT_TRY(expect_like(r, &side->codes, exint_shape_of_side(side)));
    EXINT_TRY(read_one(r, given->steps, name, ".steps", EXINT_TAKES_FLOAT32, writes_codes, &side->steps));
    call->ranks[index] = any->rank;
    if (!call->is_backward) return given->values ? exint_check_seed(call, format, r->error) : EXINT_OK;

    EXINT_TRY(read_one(r, given->gradient, name, ".gradient", EXINT_TAKES_FLOATS, true, &side->gradient));
    if (given->gradient && !given->values && format->clip_gradient && format->bits)
        return exint_fail(r->error, EXINT_INVALID, "clip_gradient needs the values of %s", name);
    return expect_like(r, &side->gradient, exint_shape_of_side(side));
}

exint_status exint_read_train_call(exint_work *work, const exint_train_call *given, exint_checked_call *call) {
    const exint_context *context = work->context;
    exint_error *error = work->error;
    if (!context || !given) return exint_fail(error, EXINT_INVALID, "%s is NULL", context ? "the call" : "the context");
    exint_train_call c;
    EXINT_TRY(exint_read_sized(given, &c, sizeof c, "exint_train_call", error));
    work->stream = c.stream;
    exint_train_tensors *t = &call->tensors;
    reader r = {context, .error = error};
    call->has_seed = c.seed != NULL;
    t->seed = c.seed ? *c.seed : 0;
    EXINT_TRY(read_side(&r, &c.lhs, 0, call));
    if (call->formats[1]) {
        EXINT_TRY(read_side(&r, &c.rhs, 1, call));
        if (!c.output) return exint_fail(error, EXINT_INVALID, "output is NULL");
        if (!call->is_backward) EXINT_TRY(read_one(&r, c.bias, "bias", "", EXINT_TAKES_FLOATS, false, &t->bias));
    }
    const char *name = call->is_backward ? "the gradient" : "output";
    return read_one(&r, c.output, name, "", EXINT_TAKES_FLOATS, !call->is_backward, &t->output);
}

exint_status exint_check_train_shapes(const exint_checked_call *call, int rank, const size_t *shape, size_t columns,
                                      exint_error *error) {
    const exint_train_tensors *t = &call->tensors;
    for (size_t i = 0; i < 2 && call->formats[i]; i++) {
        const exint_side *side = &t->sides[i];
        size_t count = exint_axes_size(exint_shape_of_side(side), &side->roles.groups[EXINT_BATCH]) *
                       exint_axes_size(exint_shape_of_side(side), &side->roles.groups[EXINT_OUTER]);
        if (call->group_size)
            count *= exint_divide_up(exint_axes_size(exint_shape_of_side(side), &side->roles.groups[EXINT_DEPTH]),
                                     call->group_size);
        if (side->steps.rank > 0 && side->steps.rows * side->steps.length != count)
            return exint_fail(error, EXINT_INVALID, "%s.steps has %zu elements; expected %zu", exint_side_name(i),
                              side->steps.rows * side->steps.length, count);
    }
    if (t->bias.rank > 0) EXINT_TRY(exint_expect_shape(&t->bias, "bias", 1, &columns, error));
    if (t->output.rank == 0) return EXINT_OK;
    return exint_expect_shape(&t->output, call->is_backward ? "the gradient" : "output", rank > 0 ? rank : 1,
                              rank > 0 ? shape : &(size_t){1}, error);
}

exint_status exint_check_seed(const exint_checked_call *call, const exint_train_format *format, exint_error *error) {
    if (call->has_seed || format->bits == 0 || format->noise == EXINT_NOISE_NONE) return EXINT_OK;
    return exint_fail(error, EXINT_INVALID, "stochastic rounding needs a seed");
}
