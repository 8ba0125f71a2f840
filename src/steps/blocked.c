#include "steps/blocked.h"

#include "base/size.h"
#include "plan/derived.h"
#include "steps/convert.h"
#include "steps/copy.h"

static exint_status pack(const void *job, void *packed, exint_error *error) {
    const exint_blocked_step *p = job;
    return exint_pack_blocked(p->context, &p->blocked, &p->weights, packed, error);
}

static exint_status finish(exint_step *step, exint_builder *builder, exint_error *error) {
    exint_blocked_step *p = step->params;
    const exint_blocked_weights *w = &p->weights;
    size_t bytes = exint_checked_mul(p->blocked.panels, p->blocked.form.panel_bytes);
    step->scratch_bytes = exint_plan_blocked(p->context, &p->blocked, &p->io);
    bool lasts = builder->options.store;
    for (size_t slot = EXINT_BLOCKED_CODES; slot < EXINT_BLOCKED_SLOTS; slot++)
        if (slot != EXINT_BLOCKED_BIAS && exint_slot(step, slot))
            lasts &= step->in[slot].buffer->kind == EXINT_BUFFER_LASTING;
    if (!lasts) {
        EXINT_TRY(exint_allocate(builder->arena.heap, 1, bytes, &p->own_panels, error));
        p->blocked.packed = p->own_panels;
        return pack(p, p->own_panels, error);
    }
    const uint64_t key[] = {(uintptr_t)w->codes.fields.data,
                            (uintptr_t)w->scales.fields.data,
                            (uintptr_t)w->zeros.fields.data,
                            w->codes.row_stride,
                            w->depth,
                            w->columns,
                            w->block,
                            w->bits};
    p->blocked.packed = exint_store_recall(builder->options.store, key, sizeof key);
    if (p->blocked.packed) return EXINT_OK;
    EXINT_TRY(exint_store_packed(builder->options.store, key, sizeof key, bytes, pack, p, &p->blocked.packed, error));
    for (size_t slot = EXINT_BLOCKED_CODES; slot < EXINT_BLOCKED_SLOTS; slot++) {
        const exint_buffer *buffer = step->in[slot].buffer;
        if (buffer && buffer->mapped)
            exint_file_release_pages((exint_bytes){(const uint8_t *)buffer->data, buffer->bytes});
    }
    return EXINT_OK;
}

static exint_status run_product(const exint_step *step, const exint_run *run) {
    const exint_blocked_step *p = step->params;
    exint_blocked_io io = p->io;
    io.x = exint_slot_data(step, EXINT_BLOCKED_INPUT);
    io.bias = exint_slot_data(step, EXINT_BLOCKED_BIAS);
    io.y = exint_view_data(step->out);
    io.scratch = run->scratch;
    exint_multiply_blocked(run->context, &p->blocked, &io);
    return EXINT_OK;
}

static void destroy(exint_step *step) {
    exint_blocked_step *p = step->params;
    exint_free(&p->context->heap, p->own_panels);
}

static exint_status run_quantize(const exint_step *step, const exint_run *run) {
    const exint_blocked_step *p = step->params;
    exint_quantize_blocks(run->context, &p->blocked, p->io.rows, exint_view_data(step->in), p->io.pitch,
                          exint_view_data(step->out));
    return EXINT_OK;
}

static exint_status quantize_input(exint_call *call, exint_blocked_step *p, exint_view *x) {
    static const exint_step_class class = {.operation = EXINT_STEP_QUANTIZE_BLOCKS, .run = run_quantize};
    exint_view rows = {.form = exint_plain(EXINT_INT8)};
    const exint_panel_form *form = &p->blocked.form;

    /* Products that cut the same rows in the same way share this step. Two idle axes tell the ways apart. */
    exint_view source = *x;
    source.shape = (exint_shape){4, {(int64_t)p->io.rows, (int64_t)form->depth, (int64_t)form->block, form->bits}};
    memcpy(source.strides, (ptrdiff_t[]){(ptrdiff_t)p->io.pitch, 1, 0, 0}, 4 * sizeof *source.strides);
    const exint_view *shared = exint_recall(&source, rows.form, NULL);
    if (shared) {
        *x = *shared;
        return EXINT_OK;
    }
    exint_shape shape = x->shape;
    shape.dims[shape.rank - 1] = (int64_t)exint_quantized_row_bytes(form);
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), &rows));
    exint_step step = {.class = &class,
                       .params = p,
                       .in = x,
                       .out = &rows,
                       .in_count = 1,
                       .out_count = 1,
                       .op = "Quantize",
                       .algorithm = "blocks"};
    EXINT_TRY(exint_add_step(call, &step, sizeof *p));
    *x = rows;
    return exint_remember(call, &source, &rows);
}

exint_status exint_add_blocked_product(exint_call *call, const exint_blocked_weights *weights,
                                       exint_view *const given[EXINT_BLOCKED_SLOTS], bool may_round, exint_view *y) {
    static const exint_step_class class = {
        .operation = EXINT_STEP_BLOCKED_PRODUCT, .run = run_product, .finish = finish, .destroy = destroy};
    const exint_build_options *options = &call->builder->options;
    exint_view in[EXINT_BLOCKED_SLOTS] = {0}, *x = &in[EXINT_BLOCKED_INPUT];
    for (size_t slot = 0; slot < EXINT_BLOCKED_SLOTS; slot++)
        if (given[slot]) in[slot] = *given[slot];
    exint_shape shape = x->shape;
    int last = shape.rank - 1;
    if (last < 0 || shape.dims[last] != (int64_t)weights->depth)
        return exint_fail(call->error, EXINT_INVALID, "its input has shape %s; expected a last axis of %zu",
                          exint_shape_text(&shape).text, weights->depth);
    if (x->form.type == EXINT_FLOAT64) return exint_fail_type(call, x->form.type);
    exint_blocked_step p = {.weights = *weights,
                            .blocked = exint_lay_out_blocked(options->context, weights),
                            .io = {.rows = exint_shape_span(&shape, 0, last)},
                            .context = options->context};
    y->form = exint_plain(EXINT_FLOAT32);
    shape.dims[last] = (int64_t)weights->columns;
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), y));
    EXINT_TRY(exint_convert(call, x, y->form));
    EXINT_TRY(exint_arrange_pixels(call, x, last, &p.io.pitch));

    if (given[EXINT_BLOCKED_BIAS]) {
        EXINT_TRY(exint_convert(call, &in[EXINT_BLOCKED_BIAS], y->form));
        EXINT_TRY(exint_arrange(call, &in[EXINT_BLOCKED_BIAS], exint_row_major()));
    }
    p.io.is_quantized = may_round && !weights->groups && weights->block <= EXINT_LONGEST_BYTE_BLOCK;
    if (p.io.is_quantized) EXINT_TRY(quantize_input(call, &p, x));
    exint_step step = {.class = &class,
                       .params = &p,
                       .in = in,
                       .out = y,
                       .in_count = EXINT_BLOCKED_SLOTS,
                       .out_count = 1,
                       .algorithm = "blocked",
                       .is_product = true};
    step.why_float = may_round ? "its blocks are too long, or out of order"
                               : "only its weights are quantized, and neither accuracy_level 4 nor fast math is set";
    step.multiply_adds = (uint64_t)exint_view_count(y) * weights->depth;
    return exint_add_step(call, &step, sizeof p);
}
