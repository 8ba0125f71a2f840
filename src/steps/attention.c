#include "steps/attention.h"

#include "steps/attention_parts.h"
#include "steps/convert.h"
#include "steps/copy.h"
#include "steps/reduce.h"

#include <inttypes.h>

enum { MOST_KEYS = 1 << 30 }; /* kernels count them in lanes of 32 bits */

static exint_status run_attention(const exint_step *step, const exint_run *run) {
    const exint_attention_step *p = step->params;
    void *data[EXINT_ATTENTION_OPERANDS] = {0};
    for (size_t slot = 0; slot < EXINT_ATTENDED; slot++) data[slot] = exint_slot_data(step, slot);
    for (size_t i = 0; i < step->out_count; i++) data[EXINT_ATTENDED + i] = exint_view_data(&step->out[i]);
    const exint_sequence *sequences = NULL;
    if (p->caches) EXINT_TRY(p->caches->open(p->caches->user, p->cache, &p->attention, &sequences, run->error));
    return exint_attend(run->context, &p->attention, data, sequences, run->scratch, run->error);
}

/* 1 for an axis that the shape lacks. */
static int64_t size_from_end(const exint_shape *shape, int place) {
    return place <= shape->rank ? shape->dims[shape->rank - place] : 1;
}

static exint_shape with_matrix(exint_shape shape, int64_t rows, int64_t columns) {
    shape.dims[shape.rank - 2] = rows;
    shape.dims[shape.rank - 1] = columns;
    return shape;
}

static int64_t count_past_rows(const exint_view *views) {
    return views[EXINT_PAST_KEYS].buffer ? size_from_end(&views[EXINT_PAST_KEYS].shape, 2) : 0;
}

static int64_t count_present_rows(const exint_view *views, const exint_attention_options *o) {
    int64_t past = count_past_rows(views), least = o->least_present_rows;
    return !least ? past + size_from_end(&views[EXINT_KEYS].shape, 2) : least > past ? least : past;
}

static int64_t count_keys(const exint_view *views, const exint_attention_options *o) {
    int64_t all = count_past_rows(views) + size_from_end(&views[EXINT_KEYS].shape, 2);
    return all < count_present_rows(views, o) ? all : count_present_rows(views, o);
}

/* Whether separate steps could do the same. */
static bool has_parts(const exint_view *views, const exint_attention_options *o) {
    for (int i = EXINT_LENGTHS; i <= EXINT_SINKS; i++)
        if (views[i].buffer) return false;
    return !o->is_grouped && !o->pads_mask && !o->caches && !o->rules.causality && !o->rules.has_zero_sink;
}

/* The shape that stands for keys or values when the stacks are broadcast. */
static exint_shape stack_of(const exint_view *views, int operand, bool is_grouped) {
    exint_shape stack = with_matrix(views[operand].shape, 1, 1);
    int64_t heads = size_from_end(&views[EXINT_QUERIES].shape, 3), own = size_from_end(&stack, 3);
    if (is_grouped && stack.rank > 2 && own > 0 && heads % own == 0) stack.dims[stack.rank - 3] = 1;
    return stack;
}

/* Whether these are stacks of matrices that fit each other, with a Softmax along the keys. Gives the scores' shape. */
static bool is_regular(const exint_call *call, const exint_view *views, const exint_attention_options *o,
                       exint_shape *scores) {
    const exint_shape *q = &views[EXINT_QUERIES].shape, *k = &views[EXINT_KEYS].shape, *v = &views[EXINT_VALUES].shape;
    if (q->rank < 2 || k->rank < 2 || v->rank < 2 || !size_from_end(q, 1) || !size_from_end(v, 1)) return false;
    if (size_from_end(q, 1) != size_from_end(k, 1) || size_from_end(v, 2) != size_from_end(k, 2)) return false;
    if (size_from_end(k, 3) != size_from_end(v, 3) && size_from_end(k, 3) != 1 && size_from_end(v, 3) != 1)
        return false;
    int64_t rows = size_from_end(q, 2), keys = count_keys(views, o);
    *scores = with_matrix(*q, rows, keys);
    exint_shape others[] = {stack_of(views, EXINT_KEYS, o->is_grouped), views[EXINT_MASK].shape,
                            views[EXINT_CONDITION].shape};
    for (int i = 0; i < 3; i++) {
        int64_t *columns = &others[i].dims[others[i].rank ? others[i].rank - 1 : 0];
        if (o->pads_mask && *columns <= count_present_rows(views, o)) *columns = 1;
        if (exint_shape_broadcast(scores, &others[i], scores, NULL) != EXINT_OK) return false;
    }
    int64_t axis = exint_softmax_axes_of(call->node).first;
    if (axis != -1 && axis != scores->rank - 1) return false;
    exint_shape stack = stack_of(views, EXINT_VALUES, o->is_grouped);
    return exint_shape_broadcast(scores, &stack, scores, NULL) == EXINT_OK &&
           exint_shape_check(scores, NULL) == EXINT_OK && size_from_end(scores, 2) == rows &&
           size_from_end(scores, 1) == keys && keys <= MOST_KEYS;
}

/* Whether the step itself can keep a cache: each entry of the batch has keys and values of its own, and as many. */
static bool has_regular_cache(const exint_view *views, const exint_shape *scores) {
    const exint_shape *k = &views[EXINT_KEYS].shape;
    bool has_past = views[EXINT_PAST_KEYS].buffer || views[EXINT_PAST_VALUES].buffer;
    for (int part = 0; part < 2; part++) {
        const exint_shape *fresh = &views[EXINT_KEYS + part].shape;
        if (scores->rank != 4 || fresh->rank != 4 || fresh->dims[0] != scores->dims[0] || fresh->dims[1] != k->dims[1])
            return false;
        exint_shape past = with_matrix(*fresh, count_past_rows(views), fresh->dims[3]);
        if (has_past && !exint_shape_equal(&past, &views[EXINT_PAST_KEYS + part].shape)) return false;
    }
    return true;
}

static exint_status fail_shapes(exint_call *call, const exint_view *views, const char *what, int first, int second) {
    return exint_fail(call->error, EXINT_INVALID, "queries %s, keys %s and values %s do not fit %s %s and %s",
                      exint_shape_text(&views[EXINT_QUERIES].shape).text,
                      exint_shape_text(&views[EXINT_KEYS].shape).text,
                      exint_shape_text(&views[EXINT_VALUES].shape).text, what,
                      exint_shape_text(&views[first].shape).text, exint_shape_text(&views[second].shape).text);
}

/* Gives an operand 4 axes and dense rows of that length. The scores' axes before their heads become one. */
static exint_status make_stack(exint_call *call, const exint_shape *scores, int64_t columns, exint_view *view) {
    exint_shape own = view->shape, whole = *scores;
    exint_shape stack = {4, {1, size_from_end(&own, 3), size_from_end(&own, 2), columns}};
    if (own.rank > 3 && exint_shape_span(&own, 0, own.rank - 3) != 1)
        stack.dims[0] = (int64_t)exint_shape_span(scores, 0, scores->rank - 3);
    for (int place = 1; place <= whole.rank; place++)
        if (place < 4 || stack.dims[0] == 1) whole.dims[whole.rank - place] = place < 4 ? stack.dims[4 - place] : 1;
    *view = exint_view_broadcast(view, &whole);
    if (!exint_view_count(view) || whole.rank == 4) {
        view->shape = stack;
    } else {
        EXINT_TRY(exint_reshape(call, view, &stack));
    }
    if (columns > 1 && exint_view_count(view) && view->strides[3] != 1)
        EXINT_TRY(exint_arrange(call, view, exint_row_major()));
    return EXINT_OK;
}

static exint_attention_strides strides_of(const exint_view *view) {
    ptrdiff_t s[3];
    for (int axis = 0; axis < 3; axis++) s[axis] = view->shape.dims[axis] > 1 ? view->strides[axis] : 0;
    return (exint_attention_strides){.batch = s[0], .head = s[1], .row = s[2]};
}

static exint_status ready_stacks(exint_call *call, exint_view *views, const exint_attention_options *o,
                                 const exint_shape *scores, exint_attention *a) {
    a->mask_columns = MOST_KEYS;
    for (int i = 0; i <= EXINT_PAST_VALUES; i++) {
        if (!views[i].buffer) continue;
        int64_t columns = size_from_end(&views[i].shape, 1);
        if (i == EXINT_MASK || i == EXINT_CONDITION) {
            if (!(o->pads_mask && views[i].shape.rank)) columns = (int64_t)a->most_keys;
            a->mask_columns = exint_min(a->mask_columns, (size_t)columns);
        }
        EXINT_TRY(make_stack(call, scores, columns, &views[i]));
        a->strides[i] = strides_of(&views[i]);
    }
    return EXINT_OK;
}

static exint_status ready_list(exint_call *call, exint_view *list, size_t count, const char *what) {
    if (exint_view_count(list) != count)
        return exint_fail(call->error, EXINT_INVALID, "%s have shape %s; expected %zu of them", what,
                          exint_shape_text(&list->shape).text, count);
    return exint_reshape(call, list, &(exint_shape){1, {(int64_t)count}});
}

static exint_status ready_rotation(exint_call *call, exint_view *views, exint_attention *a) {
    const exint_shape *table = &views[EXINT_COSINES].shape;
    if (table->rank != 2 || !exint_shape_equal(table, &views[EXINT_SINES].shape) || table->dims[1] < 1 ||
        (size_t)table->dims[1] > a->depth / 2)
        return exint_fail(call->error, EXINT_INVALID,
                          "the cosines and sines have shapes %s and %s; expected [positions, %zu at most] for both",
                          exint_shape_text(table).text, exint_shape_text(&views[EXINT_SINES].shape).text, a->depth / 2);
    if (a->new_keys && a->new_keys != a->rows)
        return exint_fail(call->error, EXINT_INVALID, "rotating needs a key for each query, but they are %zu and %zu",
                          a->new_keys, a->rows);
    a->positions = (size_t)table->dims[0];
    a->pairs = (size_t)table->dims[1];
    for (int i = EXINT_COSINES; i <= EXINT_SINES; i++) {
        EXINT_TRY(exint_arrange(call, &views[i], exint_row_major()));
        a->strides[i].row = (ptrdiff_t)a->pairs;
    }
    exint_view *given = &views[EXINT_POSITIONS];
    if (!given->buffer) return EXINT_OK;
    const exint_shape own = given->shape;
    if (own.rank != 2 || (own.dims[0] != 1 && (size_t)own.dims[0] != a->batch) || (size_t)own.dims[1] != a->rows)
        return exint_fail(call->error, EXINT_INVALID, "the positions have shape %s; expected [%zu,%zu]",
                          exint_shape_text(&own).text, a->batch, a->rows);
    EXINT_TRY(exint_convert(call, given, exint_plain(EXINT_INT64)));
    a->strides[EXINT_POSITIONS] =
        (exint_attention_strides){.batch = own.dims[0] > 1 ? given->strides[0] : 0, .row = given->strides[1]};
    return EXINT_OK;
}

static exint_status ready_extras(exint_call *call, exint_view *views, exint_attention *a) {
    exint_view *lengths = &views[EXINT_LENGTHS], *sinks = &views[EXINT_SINKS];
    if (lengths->buffer) {
        EXINT_TRY(ready_list(call, lengths, a->batch, "the sequences' lengths"));
        a->strides[EXINT_LENGTHS].batch = lengths->strides[0];
        a->has_wide_lengths = lengths->form.type == EXINT_INT64;
    }
    if (sinks->buffer) {
        EXINT_TRY(ready_list(call, sinks, a->heads, "the heads' sinks"));
        a->strides[EXINT_SINKS].head = sinks->strides[0];
    }
    return views[EXINT_COSINES].buffer || views[EXINT_SINES].buffer ? ready_rotation(call, views, a) : EXINT_OK;
}

/* Heads lie side by side in each row, as they mostly do next, so that joining them moves nothing. */
static exint_status make_result(exint_call *call, const exint_shape *scores, exint_view *views) {
    int last = scores->rank - 1;
    exint_shape shape = with_matrix(*scores, scores->dims[last - 1], size_from_end(&views[EXINT_VALUES].shape, 1));
    exint_order order = exint_row_major();
    if (last >= 3) order.axes[last - 2] = last - 1, order.axes[last - 1] = last - 2;
    views[EXINT_ATTENDED].form = exint_plain(EXINT_FLOAT32);
    return exint_new_view(call, &shape, order, &views[EXINT_ATTENDED]);
}

static exint_status make_present(exint_call *call, exint_view *views, const exint_attention_options *o,
                                 exint_attention *a) {
    int64_t rows = count_present_rows(views, o);
    size_t least = a->new_keys + (views[EXINT_LENGTHS].buffer ? 0 : a->past_rows);
    if ((size_t)rows < least)
        return exint_fail(call->error, EXINT_INVALID, "the total length is %" PRId64 ", but there are %zu keys", rows,
                          least);
    a->present_rows = (size_t)rows;
    for (int part = 0; part < 2; part++) {
        exint_view *present = &views[EXINT_PRESENT_KEYS + part];
        exint_shape shape = views[EXINT_KEYS + part].shape;
        shape.dims[2] = rows;
        present->form = exint_plain(EXINT_FLOAT32);
        if (!present->buffer) EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), present));
        a->strides[EXINT_PRESENT_KEYS + part] = strides_of(present);
    }
    return EXINT_OK;
}

static exint_status add_fused(exint_call *call, exint_view *views, const exint_attention_options *o,
                              const exint_shape *scores, bool makes_present) {
    static const exint_step_class class = {.operation = EXINT_STEP_ATTENTION, .run = run_attention};
    const exint_shape *k = &views[EXINT_KEYS].shape, *v = &views[EXINT_VALUES].shape;
    exint_attention_step p = {
        .attention = {.batch = scores->rank > 3 ? exint_shape_span(scores, 0, scores->rank - 3) : 1,
                      .heads = (size_t)size_from_end(scores, 3),
                      .key_heads = exint_max((size_t)size_from_end(k, 3), (size_t)size_from_end(v, 3)),
                      .rows = (size_t)size_from_end(scores, 2),
                      .depth = (size_t)size_from_end(k, 1),
                      .width = (size_t)size_from_end(v, 1),
                      .new_keys = (size_t)size_from_end(k, 2),
                      .past_rows = (size_t)count_past_rows(views),
                      .most_keys = (size_t)size_from_end(scores, 1),
                      .closes_gaps = o->caches || views[EXINT_PAST_KEYS].buffer,
                      .rules = o->rules},
        .caches = o->caches,
        .cache = o->cache};
    exint_attention *a = &p.attention;
    size_t outputs = makes_present ? 3 : 1;
    EXINT_TRY(make_result(call, scores, views));
    EXINT_TRY(ready_stacks(call, views, o, scores, a));
    EXINT_TRY(ready_extras(call, views, a));
    if (makes_present) EXINT_TRY(make_present(call, views, o, a));
    exint_view result = views[EXINT_ATTENDED];
    EXINT_TRY(make_stack(call, scores, (int64_t)a->width, &result));
    a->strides[EXINT_ATTENDED] = strides_of(&result);
    for (size_t i = 0; i < EXINT_ATTENDED + outputs; i++) a->given |= (unsigned)(views[i].buffer != NULL) << i;
    exint_step step = {.class = &class,
                       .params = &p,
                       .in = views,
                       .out = &views[EXINT_ATTENDED],
                       .in_count = EXINT_ATTENDED,
                       .out_count = outputs,
                       .algorithm = "fused",
                       .is_product = true};
    while (!views[step.in_count - 1].buffer) step.in_count--;
    step.scratch_bytes = exint_attention_scratch_bytes(call->builder->options.context, a);
    step.multiply_adds = (uint64_t)exint_shape_count(scores) * (uint64_t)(a->depth + a->width);
    if (!call->why_float) call->why_float = "its inputs are not quantized";
    return exint_add_step(call, &step, sizeof p);
}

static exint_status add_without_repeats(exint_call *call, exint_view *views, const exint_attention_options *o) {
    views[EXINT_TOTAL_LENGTH] = (exint_view){0};
    bool makes_present = !o->caches && (o->wants_present || views[EXINT_COSINES].buffer);
    bool has_cache = o->caches || makes_present || views[EXINT_PAST_KEYS].buffer || views[EXINT_PAST_VALUES].buffer;
    exint_shape scores = {0};
    bool fits = is_regular(call, views, o, &scores);
    for (int i = EXINT_PAST_KEYS; o->caches && i <= EXINT_LENGTHS; i++) views[i] = (exint_view){0};
    bool has_queries = fits && exint_shape_span(&scores, 0, scores.rank - 1);
    if (has_queries && (!has_cache || has_regular_cache(views, &scores)))
        return add_fused(call, views, o, &scores, makes_present);

    bool may_part = has_parts(views, o);
    if (!may_part) {
        if (!fits) return fail_shapes(call, views, "each other, or the masks", EXINT_MASK, EXINT_CONDITION);
        if (has_queries) return fail_shapes(call, views, "a past of", EXINT_PAST_KEYS, EXINT_PAST_VALUES);
        if (makes_present && (views[EXINT_COSINES].buffer || o->least_present_rows))
            return exint_fail(call->error, EXINT_INVALID, "it has no queries");
    }
    EXINT_TRY(exint_join_past(call, views));
    if (!may_part) return make_result(call, &scores, views);
    if (is_regular(call, views, o, &scores) && exint_shape_count(&scores))
        return add_fused(call, views, o, &scores, false);
    return exint_attend_in_parts(call, views, &o->rules);
}

/* Whether the graph's Expands did no more than give each head of queries its keys and values, which the step does. */
static bool repeats_for_queries(const exint_call *call, const exint_view *views, const exint_attention_options *o) {
    exint_shape scores;
    if (!is_regular(call, views, o, &scores)) return false;
    if (views[EXINT_PAST_KEYS].buffer && !has_regular_cache(views, &scores)) return false;
    for (int part = 0; part < 2; part++) {
        const exint_shape *own = &views[EXINT_KEYS + part].shape;
        const int64_t *wide = o->widenings[part], heads = size_from_end(&views[EXINT_QUERIES].shape, 3);
        if (own->rank != 4 || own->dims[1] < 1 || heads % own->dims[1] != 0) return false;
        if (wide[EXINT_REPEATS] != heads / own->dims[1]) return false;
        const exint_widening kept = {own->dims[0], own->dims[1], wide[EXINT_REPEATS], count_keys(views, o),
                                     own->dims[3]};
        for (int axis = 0; axis < EXINT_WIDENED_AXES; axis++)
            if (wide[axis] != 1 && wide[axis] != kept[axis]) return false;
    }
    return true;
}

exint_status exint_add_attention(exint_call *call, exint_view views[EXINT_ATTENTION_OPERANDS],
                                 const exint_attention_options *options) {
    exint_attention_options o = *options;
    o.is_grouped |= o.widenings[0] != NULL;
    if (!o.widenings[0] || o.caches || repeats_for_queries(call, views, &o))
        return add_without_repeats(call, views, &o);

    EXINT_TRY(exint_join_past(call, views));
    const exint_view present[] = {views[EXINT_PRESENT_KEYS], views[EXINT_PRESENT_VALUES]};
    for (int part = 0; part < 2; part++)
        EXINT_TRY(exint_repeat_heads(call, o.widenings[part], &views[EXINT_KEYS + part]));
    o.is_grouped = options->is_grouped;
    o.wants_present = false;
    EXINT_TRY(add_without_repeats(call, views, &o));
    for (int part = 0; part < 2; part++) views[EXINT_PRESENT_KEYS + part] = present[part];
    return EXINT_OK;
}

exint_status exint_split_heads(exint_call *call, const exint_view *all, int64_t first, int64_t count, int64_t heads,
                               exint_view *part) {
    const exint_shape shape = {4, {all->shape.dims[0], all->shape.dims[1], heads, count / heads}};
    *part = exint_view_slice(all, 2, first, count, 1);
    EXINT_TRY(exint_reshape(call, part, &shape));
    *part = exint_view_permute(part, (exint_order){{0, 2, 1, 3}});
    return EXINT_OK;
}

exint_status exint_join_heads(exint_call *call, exint_view *view) {
    const exint_shape own = view->shape;
    *view = exint_view_permute(view, (exint_order){{0, 2, 1, 3}});
    return exint_reshape(call, view, &(exint_shape){3, {own.dims[0], own.dims[2], own.dims[1] * own.dims[3]}});
}
