/* Einsum. Every operand is seen with an axis for each label, the output's first, of size 1 where it lacks the label.
 * Operands are then multiplied in pairs, from left to right, and a label is summed once no later operand has it. */
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/copy.h"
#include "steps/matmul.h"
#include "steps/reduce.h"

#include <string.h>

/* A letter, or for an axis under an ellipsis, 1 + how many follow it there. */
typedef struct {
    int count;
    char labels[EXINT_MAX_RANK];
} term;

static int find_label(const term *t, char label) {
    const char *found = memchr(t->labels, label, (size_t)t->count);
    return found ? (int)(found - t->labels) : -1;
}

static bool append_label(term *t, int label) {
    if (t->count == EXINT_MAX_RANK) return false;
    t->labels[t->count++] = (char)label;
    return true;
}

static bool is_letter(char c) { return (c | ' ') >= 'a' && (c | ' ') <= 'z'; }

/* Reads up to the next ',' or '-'. An ellipsis stands for `dots` axes. */
static bool read_term(const char **text, int dots, term *t) {
    *t = (term){0};
    for (bool has_dots = false; **text && **text != ',' && **text != '-'; ++*text) {
        if (**text == ' ' || (is_letter(**text) && append_label(t, **text))) continue;
        if (has_dots || strncmp(*text, "...", 3) != 0) return false;
        for (has_dots = true, *text += 2; dots > 0; dots--)
            if (!append_label(t, dots)) return false;
    }
    return true;
}

/* `uses` counts each label's axes. */
static bool read_terms(const exint_call *call, const char *text, term *inputs, term *output, size_t uses[128]) {
    int most_dots = 0;
    for (size_t i = 0; i < call->in_count; i++) {
        if (i && *text++ != ',') return false;
        int rank = call->in[i].shape.rank;
        if (!read_term(&(const char *){text}, 0, &inputs[i])) return false;
        int dots = rank - inputs[i].count;
        if (!read_term(&text, dots, &inputs[i]) || inputs[i].count != rank) return false;
        if (dots > most_dots) most_dots = dots;
        for (int axis = 0; axis < rank; axis++) uses[(int)inputs[i].labels[axis]]++;
    }
    if (strncmp(text, "->", 2) == 0) return text += 2, read_term(&text, most_dots, output) && !*text;
    bool fits = !*text && read_term(&(const char *){"..."}, most_dots, output);
    for (int letter = 'A'; letter <= 'z'; letter++) fits &= uses[letter] != 1 || append_label(output, letter);
    return fits;
}

/* A label that an operand has twice becomes its diagonal. */
static bool spread(exint_view *view, const term *own, const term *all) {
    const exint_view given = *view;
    view->shape.rank = all->count;
    for (int axis = 0; axis < all->count; axis++) view->shape.dims[axis] = 1, view->strides[axis] = 0;
    for (int i = 0; i < own->count; i++) {
        int axis = find_label(all, own->labels[i]);
        if (given.shape.dims[i] != given.shape.dims[find_label(own, own->labels[i])]) return false;
        view->shape.dims[axis] = given.shape.dims[i];
        view->strides[axis] += given.strides[i];
    }
    return true;
}

static exint_status spread_inputs(exint_call *call, int *output_rank) {
    const char *equation = exint_string_attribute(call->node, "equation", "");
    term *inputs, all = {0};
    size_t uses[128] = {0};
    EXINT_TRY(exint_take(call, call->in_count, sizeof *inputs, (void *)&inputs));
    bool fits = read_terms(call, equation, inputs, &all, uses);
    *output_rank = all.count;
    for (int i = 0; fits && i < all.count; i++) fits = uses[(int)all.labels[i]] && find_label(&all, all.labels[i]) == i;
    for (char label = 1; fits && label <= 'z'; label++)
        if (uses[(int)label] && find_label(&all, label) < 0 && !append_label(&all, label))
            return exint_fail(call->error, EXINT_LIMIT, "its equation has more than %d labels", EXINT_MAX_RANK);
    exint_shape sizes = {0};
    for (size_t i = 0; fits && i < call->in_count; i++)
        fits = spread(&call->in[i], &inputs[i], &all) &&
               exint_shape_broadcast(&sizes, &call->in[i].shape, &sizes, call->error) == EXINT_OK;
    if (fits) return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "the equation '%.80s' does not fit its inputs", equation);
}

static unsigned axes_of(const exint_view *view) {
    unsigned mask = 0;
    for (int axis = 0; axis < view->shape.rank; axis++) mask |= (unsigned)(view->shape.dims[axis] != 1) << axis;
    return mask;
}

/* The axes of the groups in turn, and then any others; `sizes` gets an axis for each group. */
static exint_order grouped(const exint_shape *shape, const unsigned groups[3], exint_shape *sizes) {
    exint_order order = exint_row_major();
    *sizes = (exint_shape){3, {1, 1, 1}};
    for (int group = 0, count = 0; group < 4; group++)
        for (int axis = 0; axis < shape->rank; axis++) {
            if (!((group < 3 ? groups[group] : ~(groups[0] | groups[1] | groups[2])) >> axis & 1)) continue;
            order.axes[count++] = axis;
            if (group < 3) sizes->dims[group] *= shape->dims[axis];
        }
    return order;
}

/* Replaces `a` by its product with `b`, summed over axes that both have. */
static exint_status contract(exint_call *call, exint_view *a, const exint_view *b, unsigned summed,
                             exint_element_form form) {
    unsigned stack = axes_of(a) & axes_of(b) & ~summed, rows = axes_of(a) & ~axes_of(b),
             columns = axes_of(b) & ~axes_of(a);
    const unsigned groups[][3] = {{stack, rows, summed}, {stack, summed, columns}, {stack, rows, columns}};
    exint_view matrices[] = {*a, *b};
    exint_shape shape, sizes;
    EXINT_TRY(exint_shape_broadcast(&a->shape, &b->shape, &shape, call->error));
    for (int i = 0; i < 2; i++) {
        matrices[i] = exint_view_permute(&matrices[i], grouped(&shape, groups[i], &sizes));
        EXINT_TRY(exint_reshape(call, &matrices[i], &sizes));
    }
    *a = (exint_view){.form = form};
    EXINT_TRY(exint_multiply_matrices(call, &matrices[0], &matrices[1], NULL, a));
    for (int axis = 0; axis < shape.rank; axis++)
        if (summed >> axis & 1) shape.dims[axis] = 1;
    a->shape = shape;
    exint_view_pack(a, grouped(&shape, groups[2], &sizes));
    return EXINT_OK;
}

static exint_status prepare_einsum(exint_call *call) {
    int output_rank;
    EXINT_TRY(spread_inputs(call, &output_rank));
    exint_view *in = call->in, y = *in;
    exint_element_form form = call->out->form;
    unsigned summable = ~0U << output_rank;
    bool has_codes = form.quant;
    for (size_t i = 0; i < call->in_count; i++) has_codes |= in[i].form.quant != NULL;
    if (has_codes && (call->in_count != 2 || (axes_of(in) ^ axes_of(in + 1)) & summable))
        return exint_decline(call, "it is no product of two matrices");
    if (has_codes && (!exint_per_tensor(in[0].form.quant) || !exint_per_tensor(in[1].form.quant)))
        return exint_decline(call, "an input is not quantized with one scale");
    if (!exint_is_simple(form)) form = exint_plain(EXINT_FLOAT32);

    for (size_t i = 1; i < call->in_count; i++) {
        unsigned summed = axes_of(&y) & axes_of(&in[i]) & summable;
        for (size_t later = i + 1; later < call->in_count; later++) summed &= ~axes_of(&in[later]);
        if (has_codes || (summed && y.form.type == EXINT_FLOAT32))
            EXINT_TRY(contract(call, &y, &in[i], summed, form));
        else
            EXINT_TRY(exint_compute(call, EXINT_FN_MUL, &y, &in[i], &y));
    }
    if (axes_of(&y) & summable) EXINT_TRY(exint_reduce_axes(call, EXINT_FN_ADD, &y, axes_of(&y) & summable, &y));
    y.shape.rank = output_rank;
    *call->out = y;
    return EXINT_OK;
}

const exint_node_kind exint_einsum_kind = {.prepare = prepare_einsum, .prepare_codes = prepare_einsum};
