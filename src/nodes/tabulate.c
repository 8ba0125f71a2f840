#include "nodes/tabulate.h"

#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/each.h"

enum { CASE_COUNT = 256 };

static bool is_same_tensor(const exint_view *a, const exint_view *b) {
    return a->buffer == b->buffer && a->offset == b->offset && exint_same_layout(a, b);
}

static bool is_number(const exint_view *view) { return exint_is_known(view) && exint_view_count(view) == 1; }

static const exint_cases *cases_of(const exint_view *view) {
    const exint_cases *cases = view->buffer->cases;
    return cases && is_same_tensor(&cases->result, view) ? cases : NULL;
}

/* The bytes of which all inputs are functions; NULL if there are none. */
static const exint_view *common_source(const exint_call *call) {
    const exint_quant *written = call->node->outputs->quant;
    if (!exint_op_is(call->node->op, EXINT_TRAIT_ELEMENTWISE) || (written && !exint_is_uniform(written))) return NULL;
    const exint_view *source = NULL;
    for (size_t i = 0; i < call->in_count; i++) {
        const exint_view *view = exint_given(call, i);
        if (!view || is_number(view)) continue;
        bool is_bound = call->node->op == EXINT_OP_CLIP && i > 0; /* which must stay one number */
        if (is_bound || (view->form.quant && !exint_per_tensor(view->form.quant))) return NULL;
        if (cases_of(view)) view = &cases_of(view)->source;
        if (!exint_is_byte(view->form.type) || (source && !is_same_tensor(source, view))) return NULL;
        source = view;
    }
    return source;
}

/* Puts an input's 256 cases in its place. */
static exint_status substitute(exint_call *call, exint_view *view, exint_node_link *link) {
    const exint_cases *earlier = cases_of(view);
    exint_element_form form = view->form;
    if (earlier) {
        *view = earlier->values;
        link->next = earlier->chain;
    } else {
        EXINT_TRY(exint_known_view(call, form.type, &(exint_shape){1, {CASE_COUNT}}, NULL, view));
        for (int i = 0; i < CASE_COUNT; i++) ((uint8_t *)exint_view_data(view))[i] = (uint8_t)i;
    }
    view->form = form;
    return EXINT_OK;
}

exint_status exint_tabulate(exint_call *call, exint_prepare_fn *prepare, exint_cases **cases) {
    const exint_view *source = common_source(call);
    bool gives_bytes = exint_is_byte(exint_unpacked_type(call->node->outputs->value->type));
    *cases = NULL;
    if (!source || (!gives_bytes && exint_is_known(source))) return EXINT_OK;
    exint_cases *made;
    exint_call each = *call;
    EXINT_TRY(exint_take(call, 1, sizeof *made, (void *)&made));
    EXINT_TRY(exint_take(call, 1, sizeof *made->chain, (void *)&made->chain));
    EXINT_TRY(exint_take(call, call->in_count, sizeof *each.in, (void *)&each.in));
    made->chain->node = call->node;
    exint_shape shape = source->shape;
    for (size_t i = 0; i < call->in_count; i++) {
        each.in[i] = call->in[i];
        if (!exint_given(call, i)) continue;
        if (call->node->op != EXINT_OP_CLIP)
            EXINT_TRY(exint_shape_broadcast(&shape, &call->in[i].shape, &shape, call->error));
        if (!is_number(&call->in[i])) EXINT_TRY(substitute(call, &each.in[i], made->chain));
    }
    made->source = exint_view_broadcast(source, &shape);

    each.out = &made->values;
    EXINT_TRY(prepare(&each));
    EXINT_TRY(exint_make_unsigned(call, &made->values));
    EXINT_TRY(exint_arrange(call, &made->values, exint_row_major()));
    EXINT_TRY(exint_reshape(call, &made->values, &(exint_shape){1, {CASE_COUNT}}));
    *cases = made;
    return EXINT_OK;
}

exint_status exint_look_up_cases(exint_call *call, const exint_cases *cases) {
    *call->out = (exint_view){.form = cases->values.form};
    EXINT_TRY(exint_apply_table(call, NULL, exint_view_data(&cases->values), &cases->source, call->out));
    exint_step *step = call->out->buffer->writer;
    if (step && step->node == call->node) step->joined = cases->chain->next;
    return EXINT_OK;
}

/* A known source may be freed before the chain ends. */
void exint_keep_cases(const exint_call *call, exint_cases *cases) {
    exint_buffer *buffer = call->out->buffer;
    if (exint_is_known(&cases->source) || exint_is_known(call->out) || buffer == cases->source.buffer || buffer->cases)
        return;
    cases->result = *call->out;
    cases->values.buffer->held = true;
    buffer->cases = cases;
}
