/* MatMulNBits, and BlockedMatMul, which passes/fuse_blocked.c makes of a MatMul by weights with blocked scales. */
#include "ops/blocked.h"

#include "base/size.h"
#include "nodes/fields.h"
#include "nodes/kinds.h"
#include "steps/convert.h"
#include "steps/copy.h"

#include <inttypes.h>

/* The step's input slots. All but the input and the bias are packed when it is finished. */
enum { INPUT, CODES, BIAS, SCALES, ZEROS, GROUPS, SLOTS };

typedef struct {
    exint_blocked_weights weights;
    exint_blocked blocked;
    exint_blocked_io io;
    exint_context *context;
    void *own_panels; /* for weights that do not last as long as the model */
} blocked_step;

static exint_status pack(const void *job, void *packed, exint_error *error) {
    const blocked_step *p = job;
    return exint_pack_blocked(p->context, &p->blocked, &p->weights, packed, error);
}

static exint_status finish(exint_step *step, exint_builder *builder, exint_error *error) {
    blocked_step *p = step->params;
    const exint_blocked_weights *w = &p->weights;
    size_t bytes = exint_checked_mul(p->blocked.panels, p->blocked.panel_bytes);
    step->scratch_bytes = exint_blocked_scratch_bytes(p->context, &p->blocked, &p->io);
    bool lasts = builder->options.store;
    for (size_t slot = CODES; slot < SLOTS; slot++)
        if (slot != BIAS && exint_slot(step, slot)) lasts &= step->in[slot].buffer->kind == EXINT_BUFFER_LASTING;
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
    EXINT_TRY(exint_store_packed(builder->options.store, key, sizeof key, bytes, pack, p, &p->blocked.packed, error));
    for (size_t slot = CODES; slot < SLOTS; slot++) {
        const exint_buffer *buffer = step->in[slot].buffer;
        if (buffer && buffer->mapped)
            exint_file_release_pages((exint_bytes){(const uint8_t *)buffer->data, buffer->bytes});
    }
    return EXINT_OK;
}

static exint_status run_product(const exint_step *step, const exint_run *run) {
    const blocked_step *p = step->params;
    exint_blocked_io io = p->io;
    io.x = exint_slot_data(step, INPUT);
    io.bias = exint_slot_data(step, BIAS);
    io.y = exint_view_data(step->out);
    io.scratch = run->scratch;
    exint_multiply_blocked(run->context, &p->blocked, &io);
    return EXINT_OK;
}

static void destroy(exint_step *step) {
    blocked_step *p = step->params;
    exint_free(&p->context->heap, p->own_panels);
}

static exint_status run_quantize(const exint_step *step, const exint_run *run) {
    const blocked_step *p = step->params;
    exint_quantize_blocks(run->context, &p->blocked, p->io.rows, exint_view_data(step->in), p->io.pitch,
                          exint_view_data(step->out));
    return EXINT_OK;
}

static exint_status quantize_input(exint_call *call, blocked_step *p, exint_view *x) {
    static const exint_step_class class = {.run = run_quantize};
    exint_view rows = {.form = exint_plain(EXINT_INT8)};
    exint_shape shape = x->shape;
    shape.dims[shape.rank - 1] = (int64_t)exint_quantized_row_bytes(&p->blocked.form);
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
    return EXINT_OK;
}

/* Any of `given` but the input and the codes may be NULL. */
static exint_status multiply(exint_call *call, const exint_blocked_weights *weights, exint_view *const given[SLOTS]) {
    static const exint_step_class class = {.run = run_product, .finish = finish, .destroy = destroy};
    const exint_build_options *options = &call->builder->options;
    exint_view in[SLOTS] = {0}, *x = &in[INPUT], *y = call->out;
    for (size_t slot = 0; slot < SLOTS; slot++)
        if (given[slot]) in[slot] = *given[slot];
    exint_shape shape = x->shape;
    int last = shape.rank - 1;
    if (last < 0 || shape.dims[last] != (int64_t)weights->depth)
        return exint_fail(call->error, EXINT_INVALID, "its input has shape %s; expected a last axis of %zu",
                          exint_shape_text(&shape).text, weights->depth);
    if (x->form.type == EXINT_FLOAT64) return exint_fail_type(call, x->form.type);
    blocked_step p = {.weights = *weights,
                      .blocked = exint_lay_out_blocked(options->context, weights),
                      .io = {.rows = exint_shape_span(&shape, 0, last)},
                      .context = options->context};
    y->form = exint_plain(EXINT_FLOAT32);
    shape.dims[last] = (int64_t)weights->columns;
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), y));
    EXINT_TRY(exint_convert(call, x, y->form));
    EXINT_TRY(exint_arrange_pixels(call, x, last, &p.io.pitch));

    if (given[BIAS]) {
        EXINT_TRY(exint_convert(call, &in[BIAS], y->form));
        EXINT_TRY(exint_arrange(call, &in[BIAS], exint_row_major()));
    }
    bool may_round = exint_int_attribute(call->node, "accuracy_level", 0) == 4 || options->fast_math;
    p.io.is_quantized = may_round && !weights->groups && weights->block <= EXINT_LONGEST_BYTE_BLOCK;
    if (p.io.is_quantized) EXINT_TRY(quantize_input(call, &p, x));
    exint_step step = {.class = &class,
                       .params = &p,
                       .in = in,
                       .out = y,
                       .in_count = SLOTS,
                       .out_count = 1,
                       .algorithm = "blocked",
                       .is_product = true};
    step.why_float = may_round ? "its blocks are too long, or out of order"
                               : "only its weights are quantized, and neither accuracy_level 4 nor fast math is set";
    step.multiply_adds = (uint64_t)exint_view_count(y) * weights->depth;
    return exint_add_step(call, &step, sizeof p);
}

static exint_status check_count(exint_call *call, const exint_view *view, const char *what, size_t rows,
                                size_t columns) {
    if (!view || exint_view_count(view) == exint_checked_mul(rows, columns)) return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "%s has shape %s; expected %zu x %zu elements", what,
                      exint_shape_text(&view->shape).text, rows, columns);
}

/* An input with a row of `count` for each column of the weights. Rows of packed codes fill whole bytes. */
static exint_status read_matrix(exint_call *call, exint_view *view, const char *what, const exint_blocked_weights *w,
                                size_t count, exint_field_matrix *matrix) {
    size_t together = view->form.type == EXINT_UINT8 ? 8 / w->bits : 1;
    EXINT_TRY(check_count(call, view, what, w->columns, exint_divide_up(count, together)));
    EXINT_TRY(exint_need(call, view));
    *matrix = (exint_field_matrix){.row_stride = 1, .column_stride = exint_round_up(count, together)};
    return exint_read_fields(call, view, w->bits, &matrix->fields);
}

static exint_status read_groups(exint_call *call, exint_view *view, size_t blocks, exint_blocked_weights *w) {
    if (exint_view_count(view) != blocks * w->block) EXINT_TRY(check_count(call, view, "g_idx", 1, w->depth));
    const int32_t *groups;
    EXINT_TRY(exint_read_array(call, view, EXINT_INT32, (void *)&groups));
    for (size_t k = 0; k < w->depth; k++) {
        if (groups[k] < 0 || (size_t)groups[k] >= blocks)
            return exint_fail(call->error, EXINT_INVALID, "g_idx names block %" PRId32 " of %zu", groups[k], blocks);
        if ((size_t)groups[k] != k / w->block) w->groups = groups;
    }
    return EXINT_OK;
}

static exint_status prepare_n_bits(exint_call *call) {
    exint_view *codes = &call->in[1], *scales = &call->in[2], *zeros = exint_given(call, 3);
    exint_view *groups = exint_given(call, 4), *bias = exint_given(call, 5);
    int64_t depth = exint_int_attribute(call->node, "K", 0), columns = exint_int_attribute(call->node, "N", 0);
    int64_t level = exint_int_attribute(call->node, "accuracy_level", 0);
    if (depth < 1 || columns < 1) return exint_fail(call->error, EXINT_INVALID, "K and N must be positive");
    if (level < 0 || level > 4 || exint_int_attribute(call->node, "weight_prepacked", 0))
        return exint_fail(call->error, EXINT_UNSUPPORTED,
                          "exint supports an accuracy_level from 0 to 4, and no weight_prepacked");
    if (exint_form_type(codes->form) != EXINT_UINT8 ||
        (zeros && exint_form_type(zeros->form) != EXINT_UINT8 && !exint_is_float(zeros->form.type)))
        return exint_fail(call->error, EXINT_INVALID, "B must be uint8, and zero_points uint8 or float");
    exint_blocked_weights w = {.depth = (size_t)depth, .columns = (size_t)columns};
    EXINT_TRY(exint_read_blocking(call, 0, &w.bits, &w.block));
    size_t blocks = exint_divide_up(w.depth, w.block);
    EXINT_TRY(read_matrix(call, codes, "B", &w, blocks * w.block, &w.codes));
    EXINT_TRY(read_matrix(call, scales, "scales", &w, blocks, &w.scales));
    if (zeros) EXINT_TRY(read_matrix(call, zeros, "zero_points", &w, blocks, &w.zeros));
    if (groups) EXINT_TRY(read_groups(call, groups, blocks, &w));
    EXINT_TRY(check_count(call, bias, "bias", 1, w.columns));
    return multiply(
        call, &w,
        (exint_view *[SLOTS]){
            [INPUT] = call->in, [CODES] = codes, [BIAS] = bias, [SCALES] = scales, [ZEROS] = zeros, [GROUPS] = groups});
}

static exint_status prepare_blocked(exint_call *call) {
    exint_view *codes = &call->in[1];
    const exint_quant *quant = codes->form.quant;
    int axis = exint_int_attribute(call->node, "transB", 0) != 0;
    exint_blocked_weights w = {.depth = (size_t)codes->shape.dims[axis],
                               .columns = (size_t)codes->shape.dims[1 - axis],
                               .bits = exint_is_packed(quant->type) ? exint_packed_bits(quant->type) : 8};
    w.block = exint_min((size_t)quant->block, exint_round_up(w.depth, 16));
    w.codes = (exint_field_matrix){.row_stride = axis ? 1 : w.columns, .column_stride = axis ? w.depth : 1};
    w.scales = (exint_field_matrix){{.data = quant->scales, .type = EXINT_FLOAT32},
                                    w.codes.row_stride,
                                    axis ? exint_divide_up(w.depth, w.block) : 1};
    w.zeros = w.scales;
    w.zeros.fields = (exint_fields){.data = quant->zeros, .type = EXINT_INT32};
    EXINT_TRY(exint_read_fields(call, codes, 8, &w.codes.fields));
    return multiply(call, &w,
                    (exint_view *[SLOTS]){[INPUT] = call->in, [CODES] = codes, [BIAS] = exint_given(call, 2)});
}

const exint_node_kind exint_n_bits_kind = {.prepare = prepare_n_bits, .takes_stored_forms = true};
const exint_node_kind exint_blocked_kind = {.prepare_codes = prepare_blocked};
