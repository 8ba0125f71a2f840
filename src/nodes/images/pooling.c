/* Max and average pooling, also global. The attribute channels_last comes from QLinearAveragePool and its sibling. */
#include "steps/pooling.h"
#include "nodes/kinds.h"
#include "nodes/window.h"
#include "steps/convert.h"

static bool is_dilated_past_pad(const exint_axis *axis, size_t trailing_pad) {
    return axis->dilation > 1 && axis->output &&
           exint_axis_span(axis, axis->output) > axis->pad + axis->input + trailing_pad;
}

/* For these windows ONNX's tests count the taps beyond the padding, and ONNX Runtime does not. */
static bool has_disputed_count(const exint_geometry *g) {
    return is_dilated_past_pad(&g->depth, g->trailing_pad_depth) ||
           is_dilated_past_pad(&g->window.y, g->trailing_pad_y) || is_dilated_past_pad(&g->window.x, g->trailing_pad_x);
}

static exint_status pool(exint_call *call, exint_operation operation, bool is_global, exint_pooling pooling) {
    exint_view *x = call->in, *y = call->out;
    int rank = x->shape.rank;
    if (x->form.type != EXINT_UINT8 && x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    bool channels_last = rank > 2 && exint_int_attribute(call->node, "channels_last", 0);
    if (channels_last) {
        exint_order second = exint_row_major();
        for (int i = 1; i < rank; i++) second.axes[i] = i == 1 ? rank - 1 : i - 1;
        *x = exint_view_permute(x, second);
    }
    exint_geometry geometry;
    EXINT_TRY(is_global ? exint_whole_image(call, &x->shape, &geometry)
                        : exint_read_geometry(call, &x->shape, NULL, &geometry));
    if (rank == 5 && pooling.count_pads && has_disputed_count(&geometry))
        return exint_fail(call->error, EXINT_UNSUPPORTED,
                          "exint does not count pads where a dilated window of three axes overhangs them");
    EXINT_TRY(exint_add_pooling(call, operation, &geometry, pooling, x, y));
    if (channels_last) *y = exint_view_permute(y, exint_order_with_last(rank, 1));
    return EXINT_OK;
}

/* A window that lies wholly in the padding gives minus infinity. Quantizing makes that the lowest code; a cast gives 0.
 */
static exint_status saturate_to_int16(exint_call *call) {
    const exint_quant *unit;
    EXINT_TRY(exint_quant_create(&call->builder->arena, call->node->name, EXINT_INT16, 1, 0, &unit, call->error));
    EXINT_TRY(exint_convert(call, call->out, exint_stored(EXINT_INT16, unit)));
    call->out->form.quant = NULL;
    return EXINT_OK;
}

static exint_status prepare_max(exint_call *call) {
    bool is_int16 = call->in->form.type == EXINT_INT16;
    if (exint_type_size(call->in->form.type) == 2) EXINT_TRY(exint_convert(call, call->in, exint_plain(EXINT_FLOAT32)));
    EXINT_TRY(exint_make_unsigned(call, call->in));
    call->out->form = call->in->form;
    EXINT_TRY(pool(call, EXINT_STEP_MAX_POOL, call->node->op == EXINT_OP_GLOBAL_MAX_POOL, (exint_pooling){0}));
    return is_int16 ? saturate_to_int16(call) : EXINT_OK;
}

static exint_status prepare_average(exint_call *call) {
    exint_pooling pooling = {.count_pads = exint_int_attribute(call->node, "count_include_pad", 0)};
    bool is_quantized = call->in->form.quant || call->out->form.quant;
    if (is_quantized && call->node->op == EXINT_OP_AVERAGE_POOL && call->in->shape.rank == 5)
        return exint_decline(call, "its window has three axes");
    if (is_quantized) EXINT_TRY(exint_average_codes(call, call->in, call->out->form, &pooling));
    return pool(call, EXINT_STEP_AVERAGE_POOL, call->node->op == EXINT_OP_GLOBAL_AVERAGE_POOL, pooling);
}

const exint_node_kind exint_max_pool_kind = {.prepare = prepare_max, .takes_stored_forms = true};
const exint_node_kind exint_average_pool_kind = {.prepare = prepare_average, .prepare_codes = prepare_average};
