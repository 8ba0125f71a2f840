/* A batch of products, elementwise steps and a Softmax on their rows, and a second batch of products become one step.
 * That is the attention which no pass fuses, as it has quants or roundings inside. Exact: the same products and row
 * functions run on the same numbers, a few rows at a time. */
#include "steps/staged_attention.h"

#include "base/size.h"
#include "fuse/fusion.h"
#include "steps/each.h"
#include "steps/reduce.h"

#include <string.h>

enum { LEAST_SCORES = 16 << 10 }; /* fewer stay in the cache anyway */

/* The steps whose results are scores, each after those that it reads. */
typedef struct {
    exint_shape shape;
    const exint_step *steps[EXINT_MOST_STAGES + 1];
    size_t count, visits;
} chain;

/* Whether a view is all of its buffer, with an element for each score, in the scores' order. */
static bool is_like_scores(const chain *c, const exint_view *view) {
    size_t count = exint_shape_count(&c->shape);
    return view->buffer && exint_view_count(view) == count && exint_view_is_packed(view, exint_row_major()) &&
           view->buffer->bytes == count * exint_type_size(view->form.type);
}

static bool works_on_rows(const chain *c, const exint_step *step) {
    const exint_matrix *rows = exint_step_is(step, EXINT_STEP_SOFTMAX) ? step->params : NULL;
    return rows ? rows->columns == (size_t)c->shape.dims[c->shape.rank - 1] : exint_step_is(step, EXINT_STEP_EACH);
}

static bool has_rows_of_scores(const chain *c, const exint_step *step) {
    const exint_batch_product_step *p = exint_step_is(step, EXINT_STEP_BATCH_PRODUCT) ? step->params : NULL;
    return p && p->problem.rows == (size_t)c->shape.dims[c->shape.rank - 2] &&
           p->problem.b.outputs == (size_t)c->shape.dims[c->shape.rank - 1];
}

/* The chain's count if the view is not written by any of its steps. */
static size_t place_in(const chain *c, const exint_view *view) {
    size_t i = 0;
    while (i < c->count && c->steps[i]->out->buffer != view->buffer) i++;
    return i;
}

/* Adds the view's writer, and those before it, if it is a function of the first product that is found. */
/* NOLINTNEXTLINE(misc-no-recursion): `visits` bounds it */
static bool follow(chain *c, const exint_view *view) {
    if (!is_like_scores(c, view)) return false;
    if (place_in(c, view) < c->count) return true;
    const exint_step *writer = view->buffer->writer;
    if (!writer || ++c->visits > (size_t)2 * EXINT_MOST_STAGES || !is_like_scores(c, writer->out)) return false;
    bool belongs = c->count == 0 && has_rows_of_scores(c, writer);
    for (size_t i = 0; works_on_rows(c, writer) && i < writer->in_count; i++) belongs |= follow(c, &writer->in[i]);
    if (!belongs || c->count == EXINT_COUNT(c->steps)) return false;
    c->steps[c->count++] = writer;
    return true;
}

/* Whether there is a Softmax, and no scores are needed whole or in another order. */
static bool is_closed(const chain *c) {
    size_t readers[EXINT_COUNT(c->steps)] = {0};
    bool has_softmax = false;
    readers[c->count - 1] = 1;
    for (size_t s = 1; s < c->count; s++) {
        const exint_step *step = c->steps[s];
        has_softmax |= exint_step_is(step, EXINT_STEP_SOFTMAX);
        for (size_t i = 0; i < step->in_count; i++)
            if (place_in(c, &step->in[i]) < s && is_like_scores(c, &step->in[i])) readers[place_in(c, &step->in[i])]++;
    }
    for (size_t s = 0; s < c->count; s++)
        if (c->steps[s]->out->buffer->readers != readers[s] || c->steps[s]->out->buffer->outlives_run) return false;
    return has_softmax;
}

typedef struct {
    exint_stage stages[EXINT_MOST_STAGES];
    exint_view slots[EXINT_STAGE_TENSORS + EXINT_MOST_STAGE_TENSORS];
    size_t tensors;
} draft;

/* False if strides cannot give the input the scores' shape. */
static bool describe_input(const chain *c, const exint_step *step, const exint_view *view, draft *d,
                           exint_stage_input *input) {
    *input = (exint_stage_input){.index = place_in(c, view), .size = exint_type_size(view->form.type)};
    input->is_scores = input->index < c->count;
    if (input->is_scores) return true;
    exint_view whole = exint_view_broadcast(view, &step->out->shape);
    if (d->tensors == EXINT_MOST_STAGE_TENSORS || !exint_view_reshape(&whole, &c->shape)) return false;
    for (int axis = 0; axis < c->shape.rank; axis++)
        input->strides[axis] = whole.strides[axis] * (ptrdiff_t)input->size;
    input->index = d->tensors++;
    d->slots[EXINT_STAGE_TENSORS + input->index] = *view;
    return true;
}

static bool describe_stages(const chain *c, draft *d) {
    for (size_t s = 1; s < c->count; s++) {
        const exint_step *step = c->steps[s];
        const exint_each_step *each = exint_step_is(step, EXINT_STEP_EACH) ? step->params : NULL;
        exint_stage *stage = &d->stages[s - 1];
        *stage = (exint_stage){.row = each ? each->row : NULL,
                               .params = each ? exint_row_params(&each->each) : NULL,
                               .result_size = exint_type_size(step->out->form.type),
                               .input_count = step->in_count};
        for (size_t i = 0; i < step->in_count; i++)
            if (!describe_input(c, step, &step->in[i], d, &stage->inputs[i])) return false;
    }
    return true;
}

static exint_status list_nodes(exint_arena *arena, const chain *c, exint_step *step, exint_error *error) {
    for (size_t s = c->count; s-- > 0;) {
        const exint_node_link own = {.node = c->steps[s]->node, .next = c->steps[s]->joined};
        for (const exint_node_link *taken = &own; taken; taken = taken->next) {
            if (taken->node == step->node || (step->joined && taken->node == step->joined->node)) continue;
            exint_node_link *link;
            EXINT_TRY(exint_arena_take(arena, 1, sizeof *link, (void *)&link, error));
            *link = (exint_node_link){.node = taken->node, .next = step->joined};
            step->joined = link;
        }
    }
    return EXINT_OK;
}

static exint_status replace(exint_arena *arena, const chain *c, draft *d, exint_step *step, exint_error *error) {
    const exint_step *first = c->steps[0];
    exint_staged_attention_step *p;
    exint_stage *stages;
    exint_view *slots;
    size_t slot_count = EXINT_STAGE_TENSORS + d->tensors;
    EXINT_TRY(exint_arena_take(arena, 1, sizeof *p, (void *)&p, error));
    EXINT_TRY(exint_arena_take(arena, c->count - 1, sizeof *stages, (void *)&stages, error));
    EXINT_TRY(exint_arena_take(arena, slot_count, sizeof *slots, (void *)&slots, error));
    EXINT_TRY(list_nodes(arena, c, step, error));
    memcpy(d->slots, first->in, EXINT_BATCH_SLOTS * sizeof *slots);
    memcpy(d->slots + EXINT_BATCH_SLOTS, step->in, EXINT_BATCH_SLOTS * sizeof *slots);
    d->slots[EXINT_BATCH_SLOTS + EXINT_BATCH_LEFT] = (exint_view){0};
    *p = (exint_staged_attention_step){
        .attention = {.scores = c->shape,
                      .first_size = exint_type_size(first->out->form.type),
                      .stage_count = c->count - 1,
                      .stages = memcpy(stages, d->stages, (c->count - 1) * sizeof *stages)},
        .products = {*(const exint_batch_product_step *)first->params,
                     *(const exint_batch_product_step *)step->params}};
    step->class = &exint_staged_attention_class;
    step->params = p;
    step->in = memcpy(slots, d->slots, slot_count * sizeof *slots);
    step->in_count = slot_count;
    step->algorithm = "attention";
    step->multiply_adds += first->multiply_adds;
    return EXINT_OK;
}

exint_status exint_fuse_staged_attention(exint_builder *builder, exint_step *step, exint_error *error) {
    /* A device has kernels for the separate steps, and none for this one. */
    if (!exint_step_is(step, EXINT_STEP_BATCH_PRODUCT) || builder->options.queue) return EXINT_OK;
    const exint_product_problem *second = &((const exint_batch_product_step *)step->params)->problem;
    const exint_view *weights = &step->in[EXINT_BATCH_LEFT];
    size_t count = exint_view_count(weights);
    if (count < LEAST_SCORES || count != second->count * second->rows * second->b.inputs) return EXINT_OK;
    chain c = {.shape = weights->shape};
    if (!follow(&c, weights) || !is_closed(&c)) return EXINT_OK;
    /* A step is reported as one in integers or one in float, so it must not be both. */
    if (exint_is_float(c.steps[0]->in->form.type) != exint_is_float(weights->form.type)) return EXINT_OK;
    draft d = {0};
    return describe_stages(&c, &d) ? replace(&builder->arena, &c, &d, step, error) : EXINT_OK;
}
