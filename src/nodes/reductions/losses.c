/* NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss. Input 0 has its classes along axis 1, input 1 has a label for
 * each place along the other axes, and input 2, if any, a weight for each class. */
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "steps/compute.h"
#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/reduce.h"

enum { REDUCE_BY_MEAN, REDUCE_BY_SUM, REDUCE_NOT };

/* The view with its axis `from` at the place `to`, and the others in their order. */
static exint_view with_axis_moved(const exint_view *view, int from, int to) {
    exint_order order = exint_row_major();
    for (int axis = 0, next = 0; axis < view->shape.rank; axis++) {
        next += next == from;
        order.axes[axis] = axis == to ? from : next++;
    }
    return exint_view_permute(view, order);
}

static exint_status check_shapes(const exint_call *call) {
    const exint_shape *scores = &call->in[0].shape, *labels = &call->in[1].shape;
    bool fits = scores->rank == labels->rank + 1 && labels->rank > 0;
    for (int axis = 0; fits && axis < labels->rank; axis++)
        fits = labels->dims[axis] == scores->dims[axis + (axis > 0)];
    if (!fits)
        return exint_fail(call->error, EXINT_INVALID, "labels of shape %s do not fit scores of shape %s",
                          exint_shape_text(labels).text, exint_shape_text(scores).text);
    if (!exint_given(call, 2) || exint_shape_equal(&call->in[2].shape, &(exint_shape){1, {scores->dims[1]}}))
        return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "the weights have shape %s; expected one for each class",
                      exint_shape_text(&call->in[2].shape).text);
}

/* Sets the elements of `view` to 0 where `ignored` holds, which may be NULL. */
static exint_status clear_ignored(exint_call *call, const exint_view *ignored, exint_view *view) {
    exint_view zero;
    if (!ignored) return EXINT_OK;
    EXINT_TRY(exint_scalar_view(call, view->form.type, 0, &zero));
    return exint_choose(call, ignored, &zero, view, view);
}

/* Each label's score. The gather takes axis 0, as the node has no attribute `axis`. */
static exint_status pick_scores(exint_call *call, const exint_view *scores, const exint_view *labels,
                                exint_view *picked) {
    exint_view in[] = {with_axis_moved(scores, 1, 0), *labels};
    exint_shape shape = in[0].shape;
    shape.dims[0] = 1;
    EXINT_TRY(exint_reshape(call, &in[1], &shape));
    EXINT_TRY(exint_prepare_part(call, &exint_gather_places_kind, in, 2, picked));
    return exint_reshape(call, picked, &labels->shape);
}

static exint_status pick_weights(exint_call *call, const exint_view *labels, exint_view *picked) {
    if (exint_given(call, 2))
        return exint_prepare_part(call, &exint_gather_kind, (exint_view[]){call->in[2], *labels}, 2, picked);
    EXINT_TRY(exint_scalar_view(call, call->in->form.type, 1, picked));
    *picked = exint_view_broadcast(picked, &labels->shape);
    return EXINT_OK;
}

static exint_status sum_all(exint_call *call, exint_view *view) {
    EXINT_TRY(exint_reduce_axes(call, EXINT_FN_ADD, view, (1U << view->shape.rank) - 1, view));
    return exint_make_scalar(call, view, "the sum");
}

static exint_status add_loss(exint_call *call, const exint_view *log_probabilities) {
    exint_view *labels = &call->in[1], *loss = call->out, weights, matches, *ignored = NULL;
    int reduction;
    EXINT_TRY(exint_read_choice(call, "reduction", "mean sum none", &reduction));
    EXINT_TRY(exint_convert(call, labels, exint_plain(EXINT_INT64)));
    const exint_attribute *ignore_index = exint_attribute_find(call->node, "ignore_index");
    if (ignore_index) {
        ignored = &matches;
        EXINT_TRY(exint_known_view(call, EXINT_INT64, &(exint_shape){0}, ignore_index->ints, ignored));
        EXINT_TRY(exint_compute(call, EXINT_FN_EQUAL, labels, ignored, ignored));
    }
    EXINT_TRY(clear_ignored(call, ignored, labels));
    EXINT_TRY(pick_scores(call, log_probabilities, labels, loss));
    EXINT_TRY(pick_weights(call, labels, &weights));
    EXINT_TRY(exint_compute(call, EXINT_FN_MUL, loss, &weights, loss));
    EXINT_TRY(exint_compute(call, EXINT_FN_NEG, loss, NULL, loss));
    EXINT_TRY(clear_ignored(call, ignored, loss));
    if (reduction == REDUCE_NOT) return EXINT_OK;
    EXINT_TRY(sum_all(call, loss));
    if (reduction == REDUCE_BY_SUM) return EXINT_OK;
    EXINT_TRY(clear_ignored(call, ignored, &weights));
    EXINT_TRY(sum_all(call, &weights));
    return exint_compute(call, EXINT_FN_DIV, loss, &weights, loss);
}

static exint_status prepare_likelihood(exint_call *call) {
    EXINT_TRY(check_shapes(call));
    return add_loss(call, call->in);
}

static exint_status prepare_cross_entropy(exint_call *call) {
    EXINT_TRY(check_shapes(call));
    int last = call->in->shape.rank - 1;
    exint_view logs = with_axis_moved(call->in, 1, last);
    EXINT_TRY(exint_prepare_part(call, &exint_log_softmax_kind, &logs, 1, &logs));
    logs = with_axis_moved(&logs, last, 1);
    if (call->out_count > 1) call->out[1] = logs;
    return add_loss(call, &logs);
}

const exint_node_kind exint_likelihood_kind = {.prepare = prepare_likelihood};
const exint_node_kind exint_cross_entropy_kind = {.prepare = prepare_cross_entropy};
