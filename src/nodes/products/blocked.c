/* MatMulNBits, and BlockedMatMul, which passes/fuse_blocked.c makes of a MatMul by weights with blocked scales. */
#include "steps/blocked.h"

#include "base/size.h"
#include "nodes/fields.h"
#include "nodes/kinds.h"
#include "steps/convert.h"

#include <inttypes.h>

static bool may_round(const exint_call *call) {
    return exint_int_attribute(call->node, "accuracy_level", 0) == 4 || call->builder->options.fast_math;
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
    exint_view *const given[EXINT_BLOCKED_SLOTS] = {[EXINT_BLOCKED_INPUT] = call->in, [EXINT_BLOCKED_CODES] = codes,
                                                    [EXINT_BLOCKED_BIAS] = bias,      [EXINT_BLOCKED_SCALES] = scales,
                                                    [EXINT_BLOCKED_ZEROS] = zeros,    [EXINT_BLOCKED_GROUPS] = groups};
    return exint_add_blocked_product(call, &w, given, may_round(call), call->out);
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
    exint_view *const given[EXINT_BLOCKED_SLOTS] = {
        [EXINT_BLOCKED_INPUT] = call->in, [EXINT_BLOCKED_CODES] = codes, [EXINT_BLOCKED_BIAS] = exint_given(call, 2)};
    return exint_add_blocked_product(call, &w, given, may_round(call), call->out);
}

const exint_node_kind exint_n_bits_kind = {.prepare = prepare_n_bits, .takes_stored_forms = true};
const exint_node_kind exint_blocked_kind = {.prepare_codes = prepare_blocked};
