/* Max and average pooling, also global. The attribute channels_last comes from QLinearAveragePool and its sibling. */
#include "nodes/pooling.h"

#include "nodes/kinds.h"
#include "nodes/offload.h"
#include "nodes/window.h"
#include "ops/pooling.h"

static exint_status run_max(const exint_step *step, const exint_run *run) {
    exint_max_pool(run->context, step->params, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

static exint_status run_average(const exint_step *step, const exint_run *run) {
    exint_average_pool(run->context, step->params, exint_view_data(step->in), exint_view_data(step->out));
    return EXINT_OK;
}

static exint_status whole_image(const exint_call *call, const exint_shape *input, exint_geometry *geometry) {
    size_t pixels = exint_shape_span(input, 2, input->rank);
    if (input->rank < 2 || !pixels)
        return exint_fail(call->error, EXINT_INVALID, "its input has shape %s; expected a batch of images",
                          exint_shape_text(input).text);
    *geometry = (exint_geometry){.window = exint_window_of_rows(1, 0, 0), .output = *input};
    geometry->window.batch = (size_t)input->dims[0];
    geometry->window.x.input = geometry->window.x.kernel = pixels;
    for (int i = 2; i < input->rank; i++) geometry->output.dims[i] = 1;
    return EXINT_OK;
}

static exint_status pool(exint_call *call, const exint_step_class *class, bool is_global, exint_pooling *pooling) {
    exint_view *x = call->in, *y = call->out;
    int rank = x->shape.rank;
    pooling->type = x->form.type;
    if (pooling->type != EXINT_UINT8 && pooling->type != EXINT_FLOAT32) return exint_fail_type(call, pooling->type);
    bool channels_last = rank > 2 && exint_int_attribute(call->node, "channels_last", 0);
    if (channels_last) {
        exint_order second = exint_row_major();
        for (int i = 1; i < rank; i++) second.axes[i] = i == 1 ? rank - 1 : i - 1;
        *x = exint_view_permute(x, second);
    }
    exint_geometry geometry;
    EXINT_TRY(is_global ? whole_image(call, &x->shape, &geometry)
                        : exint_read_geometry(call, &x->shape, NULL, &geometry));
    pooling->window = geometry.window;
    pooling->channels = pooling->window.output_pitch = (size_t)x->shape.dims[1];
    pooling->trailing_pad_y = geometry.trailing_pad_y;
    pooling->trailing_pad_x = geometry.trailing_pad_x;
    EXINT_TRY(exint_arrange_pixels(call, x, 1, &pooling->window.input_pitch));
    EXINT_TRY(exint_new_view(call, &geometry.output, exint_order_with_last(rank, 1), y));
    EXINT_TRY(exint_add_step(call, &(exint_step){class, pooling, x, y, 1, .out_count = 1}, sizeof *pooling));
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
    static const exint_step_class class = {.run = run_max, .offload = exint_offload_max_pool};
    bool is_int16 = call->in->form.type == EXINT_INT16;
    if (exint_type_size(call->in->form.type) == 2) EXINT_TRY(exint_convert(call, call->in, exint_plain(EXINT_FLOAT32)));
    EXINT_TRY(exint_make_unsigned(call, call->in));
    call->out->form = call->in->form;
    EXINT_TRY(pool(call, &class, call->node->op == EXINT_OP_GLOBAL_MAX_POOL, &(exint_pooling){0}));
    return is_int16 ? saturate_to_int16(call) : EXINT_OK;
}

static exint_status average(exint_call *call, bool is_global) {
    static const exint_step_class class = {.run = run_average, .offload = exint_offload_average_pool};
    exint_pooling pooling = {.count_pads = exint_int_attribute(call->node, "count_include_pad", 0)};
    exint_form *x = &call->in->form, y = call->out->form;
    if (x->quant || y.quant) {
        if (!x->quant) return exint_decline(call, "its input is not quantized");
        if (!y.quant) return exint_decline(call, "its output is not quantized");
        if (!exint_is_simple(*x) || !exint_is_simple(y) || !exint_is_byte(x->type) || !exint_is_byte(y.type))
            return exint_decline(call, "an operand has more than one scale, or more than 8 bits");
        EXINT_TRY(exint_make_unsigned(call, call->in));
        pooling.input_zero = exint_form_codes(*x).zero;
        pooling.ratio = x->quant->scales[0] / y.quant->scales[0];
        pooling.codes = exint_form_codes(y);
    }
    return pool(call, &class, is_global, &pooling);
}

exint_status exint_prepare_global_average(exint_call *call) { return average(call, true); }

static exint_status prepare_average(exint_call *call) {
    return average(call, call->node->op == EXINT_OP_GLOBAL_AVERAGE_POOL);
}

const exint_node_kind exint_max_pool_kind = {.prepare = prepare_max, .takes_stored_forms = true};
const exint_node_kind exint_average_pool_kind = {prepare_average, prepare_average, false};
