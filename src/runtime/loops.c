/* Running a Loop. Carried values pass from turn to turn as parcels, so they are not copied and may change their shapes.
 */
#include "runtime/stages.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    exint_stages *stages;
    const exint_node *turn, *end;
    size_t carried;
    exint_parcel **results; /* for each output: a carried value, or a stack of all turns' values with room for more */
    exint_parcel *untaken;  /* if the loop lies in a branch that is not taken, what stands for that */
    int64_t done, most;
    bool goes_on;
} loop;

/* Leaves *number alone if the input is absent. */
static exint_status fetch_integer(loop *l, const exint_operand *input, const char *what, int64_t *number) {
    exint_parcel *parcel;
    exint_status status = exint_fetch(l->stages, input, &parcel);
    if (parcel && !l->untaken) status = exint_parcel_integer(parcel, what, number, l->stages->error);
    exint_parcel_release(exint_heap_of(l->stages), parcel);
    return status;
}

static exint_status fetch_condition(loop *l, const exint_operand *input) {
    int64_t holds = true;
    EXINT_TRY(fetch_integer(l, input, "the condition", &holds));
    l->goes_on = holds && !l->untaken && l->done < l->most;
    return EXINT_OK;
}

static exint_status begin(loop *l) {
    const exint_operand *in = l->turn->inputs;
    EXINT_TRY(exint_fetch(l->stages, &in[EXINT_TURN_TOKEN], &l->untaken));
    if (l->untaken && !exint_is_untaken(&l->untaken->view)) {
        exint_parcel_release(exint_heap_of(l->stages), l->untaken);
        l->untaken = NULL;
    }
    EXINT_TRY(fetch_integer(l, &in[EXINT_TURN_COUNT], "the trip count", &l->most));
    EXINT_TRY(fetch_condition(l, &in[EXINT_TURN_CONDITION]));
    for (size_t i = 0; i < l->carried; i++)
        EXINT_TRY(exint_fetch(l->stages, &in[EXINT_TURN_INITIAL + i], &l->results[i]));
    return EXINT_OK;
}

static exint_shape stacked(const exint_shape *item, int64_t count) {
    exint_shape shape = {item->rank + 1, {count}};
    memcpy(shape.dims + 1, item->dims, (size_t)item->rank * sizeof *item->dims);
    return shape;
}

/* A stack's first axis is its room, which doubles, up to the trip count. */
static exint_status push(const loop *l, const exint_parcel *item, exint_parcel **stack) {
    exint_heap *heap = exint_heap_of(l->stages);
    exint_error *error = l->stages->error;
    const exint_view *view = &item->view;
    EXINT_TRY(exint_rank_check(view->shape.rank + 1, error));
    exint_shape shape = stacked(&view->shape, *stack ? (*stack)->view.shape.dims[0] : 0);
    if (*stack && !exint_shape_equal(&shape, &(*stack)->view.shape))
        return exint_fail(error, EXINT_INVALID,
                          "a scan output has shape %s in turn %" PRId64 ", and had another before",
                          exint_shape_text(&view->shape).text, l->done);
    size_t bytes = exint_view_count(view) * exint_type_size(view->form.type);
    if (!*stack || l->done == shape.dims[0]) {
        exint_parcel *larger;
        shape.dims[0] = l->done < l->most / 2 ? 2 * l->done + 1 : l->most;
        EXINT_TRY(exint_parcel_tensor(heap, exint_plain(exint_form_type(view->form)), &shape, &larger, error));
        if (*stack) memcpy(larger->buffer.data, (*stack)->buffer.data, (size_t)l->done * bytes);
        exint_parcel_release(heap, *stack);
        *stack = larger;
    }
    exint_parcel_unpack(l->stages->options.context, item, (*stack)->buffer.data + (size_t)l->done * bytes);
    return EXINT_OK;
}

static exint_status take_result(loop *l, size_t index) {
    exint_stages *stages = l->stages;
    exint_parcel *result;
    EXINT_TRY(exint_fetch(stages, &l->end->inputs[EXINT_LOOP_RESULTS + index], &result));
    if (index < l->carried) {
        l->results[index] = result;
        return exint_parcel_secure(stages->options.context, &l->results[index], stages->error);
    }
    exint_status status = push(l, result, &l->results[index]);
    exint_parcel_release(exint_heap_of(stages), result);
    return status;
}

static exint_status run_turn(loop *l, exint_lone_node *lone) {
    exint_stages *stages = l->stages;
    const exint_operand *out = l->turn->outputs;
    exint_parcel *number;
    size_t total = l->most == INT64_MAX ? 0 : (size_t)l->most;
    EXINT_TRY(
        exint_report_progress(stages->options.context, "running", total ? (size_t)l->done : 0, total, stages->error));
    EXINT_TRY(exint_parcel_number(exint_heap_of(stages), l->done, &number, stages->error));
    exint_shelve(stages, out[EXINT_TURN_NUMBER].value, number);
    for (size_t i = 0; i < l->carried; i++) {
        exint_shelve(stages, out[EXINT_TURN_CARRIED + i].value, l->results[i]);
        l->results[i] = NULL;
    }
    EXINT_TRY(exint_run_nodes(stages, lone->body, &lone->plans));
    exint_use_up(stages, out[EXINT_TURN_NUMBER].value, 1);
    for (size_t i = 0; i < l->end->output_count; i++) EXINT_TRY(take_result(l, i));
    l->done++;
    return fetch_condition(l, &l->end->inputs[EXINT_LOOP_CONDITION]);
}

/* Without a turn, a scan output's other axes are those that the file declares, as the attribute `declared` lists them:
 * for each its rank, and its sizes. Those that are not declared are 0. */
static exint_status make_empty_stacks(const loop *l) {
    const int64_t *declared = l->carried < l->end->output_count ? exint_attribute_find(l->end, "declared")->ints : NULL;
    for (size_t i = l->carried; i < l->end->output_count; i++) {
        exint_shape shape = {1, {0}};
        for (int64_t rank = *declared++; rank > 0; rank--, declared++)
            shape.dims[shape.rank++] = *declared < 0 ? 0 : *declared;
        EXINT_TRY(exint_parcel_tensor(exint_heap_of(l->stages), exint_plain(l->end->outputs[i].value->type), &shape,
                                      &l->results[i], l->stages->error));
    }
    return EXINT_OK;
}

/* What the body reads from outside has lasted through all turns. Its own values have left the shelves. */
static void use_up_inputs(exint_stages *stages, const exint_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (exint_input(node, i)) exint_use_up(stages, node->inputs[i].value, 1);
}

static exint_status run(loop *l, exint_lone_node *lone) {
    exint_stages *stages = l->stages;
    EXINT_TRY(begin(l));
    lone->ran_body = l->goes_on;
    stages->depth++;
    while (l->goes_on) EXINT_TRY(run_turn(l, lone));
    stages->depth--;
    for (const exint_node_link *link = lone->body; link; link = link->next) use_up_inputs(stages, link->node);
    use_up_inputs(stages, l->end);
    if (!l->done) EXINT_TRY(make_empty_stacks(l));
    for (size_t i = 0; i < l->end->output_count; i++) {
        if (i >= l->carried) l->results[i]->view.shape.dims[0] = l->done;
        exint_shelve(stages, l->end->outputs[i].value, exint_parcel_retain(l->untaken ? l->untaken : l->results[i]));
    }
    return EXINT_OK;
}

exint_status exint_run_loop(exint_stages *stages, exint_lone_node *lone) {
    exint_heap *heap = exint_heap_of(stages);
    const exint_node *end = lone->node, *turn = exint_turn_of(end);
    loop l = {.stages = stages,
              .turn = turn,
              .end = end,
              .carried = turn->output_count - EXINT_TURN_CARRIED,
              .most = INT64_MAX};
    EXINT_TRY(
        exint_allocate_zeroed(heap, end->output_count, sizeof(exint_parcel *), (void *)&l.results, stages->error));
    exint_status status = run(&l, lone);
    for (size_t i = 0; i < end->output_count; i++) exint_parcel_release(heap, l.results[i]);
    exint_parcel_release(heap, l.untaken);
    exint_free(heap, (void *)l.results);
    return status == EXINT_OK || status == EXINT_CANCELLED ? status : exint_fail_at(end, stages->error, status);
}
