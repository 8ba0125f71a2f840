/* Watch, by which the quantizer sees a tensor inside a branch or a loop. It passes that tensor on, or its second input
 * if that has the same shape. */
#include "nodes/kinds.h"
#include "steps/copy.h"

#include <string.h>

typedef struct {
    exint_watcher *watch;
    void *user;
    size_t index;
} watch_step;

/* The watcher may allocate, which only the quantizer's own plans allow. */
static exint_status run_watch(const exint_step *step, const exint_run *run) {
    const watch_step *own = step->params;
    exint_constant tensor = {.type = step->in->form.type, .shape = step->in->shape, .data = exint_view_data(step->in)};
    memcpy(exint_view_data(step->out), exint_view_data(&step->in[step->in_count - 1]), exint_constant_bytes(&tensor));
    return own->watch(own->user, own->index, &tensor, run->error);
}

static exint_status prepare_watch(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_WATCH, .run = run_watch};
    const exint_build_options *options = &call->builder->options;
    const exint_view *substitute = exint_given(call, 1);
    size_t count = substitute && exint_shape_equal(&substitute->shape, &call->in->shape) ? 2 : 1;
    watch_step own = {options->watch, options->user, (size_t)exint_int_attribute(call->node, "index", 0)};
    if (!own.watch) { /* the value has turned out to be a constant, and is being folded */
        *call->out = call->in[count - 1];
        return EXINT_OK;
    }
    for (size_t i = 0; i < count; i++) EXINT_TRY(exint_arrange(call, &call->in[i], exint_row_major()));
    EXINT_TRY(exint_new_view(call, &call->in->shape, exint_row_major(), call->out));
    exint_step step = {
        .class = &class, .params = &own, .in = call->in, .out = call->out, .in_count = count, .out_count = 1};
    return exint_add_step(call, &step, sizeof own);
}

const exint_node_kind exint_watch_kind = {.prepare = prepare_watch};
