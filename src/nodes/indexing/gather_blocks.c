/* GatherBlockQuantized: a Gather that dequantizes only what it takes. */
#include "base/size.h"
#include "nodes/fields.h"
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "ops/indexing.h"

static exint_status run_gather(const exint_step *step, const exint_run *run) {
    exint_block_gathering g = *(const exint_block_gathering *)step->params;
    g.codes.data = exint_slot_data(step, EXINT_INDEXED_DATA);
    g.scales.data = exint_slot_data(step, EXINT_INDEXED_SCALES);
    g.zeros.data = exint_slot_data(step, EXINT_INDEXED_ZEROS);
    return exint_gather_blocks(run->context, &g, exint_slot_data(step, EXINT_INDEXED_INDICES),
                               exint_view_data(step->out), run->error);
}

static exint_status check_shape(exint_call *call, const exint_view *view, const char *what, const exint_shape *shape) {
    if (exint_shape_equal(&view->shape, shape)) return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "%s has shape %s; expected %s", what,
                      exint_shape_text(&view->shape).text, exint_shape_text(shape).text);
}

static exint_status prepare_gather_blocks(exint_call *call) {
    static const exint_step_class class = {.operation = EXINT_STEP_GATHER_BLOCKS, .run = run_gather};
    exint_view *data = call->in, *indices = data + 1, *scales = data + 2, *zeros = exint_given(call, 3);
    exint_type type = call->node->inputs[0].value->type;
    if (type != EXINT_UINT8 && exint_packed_bits(type) != 4) return exint_fail_type(call, type);
    if (zeros && call->node->inputs[3].value->type != type)
        return exint_fail(call->error, EXINT_INVALID, "zero_points must be %s, as the data is", exint_type_name(type));
    exint_block_gathering g = {0};
    unsigned bits;
    int axis, block_axis, rank = data->shape.rank;
    EXINT_TRY(exint_read_blocking(call, 128, &bits, &g.block));
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "gather_axis", 0), rank, &axis, call->error));
    EXINT_TRY(exint_axis_resolve(exint_int_attribute(call->node, "quantize_axis", 1), rank, &block_axis, call->error));
    if (type == EXINT_UINT8)
        g.zero = 1 << (bits - 1);
    else
        bits = 8; /* if they are unpacked */

    exint_shape shape = data->shape;
    shape.dims[rank - 1] *= 8 / bits;
    g.gathering = (exint_gathering){.outer = exint_shape_span(&shape, 0, axis),
                                    .size = (size_t)shape.dims[axis],
                                    .inner = exint_shape_span(&shape, axis + 1, rank),
                                    .count = exint_view_count(indices),
                                    .element_size = sizeof(float)};
    g.quantized.size = (size_t)shape.dims[block_axis];
    g.quantized.inner = exint_shape_span(&shape, block_axis + 1, rank);
    g.blocks = exint_divide_up(g.quantized.size, g.block);
    exint_shape cells = shape;
    cells.dims[block_axis] = (int64_t)g.blocks;
    EXINT_TRY(check_shape(call, scales, "scales", &cells));
    g.scales_a_row = (size_t)cells.dims[rank - 1];
    g.zeros_a_row = exint_round_up(g.scales_a_row, 8 / bits);
    cells.dims[rank - 1] = (int64_t)(g.zeros_a_row / (8 / bits));
    if (zeros) EXINT_TRY(check_shape(call, zeros, "zero_points", &cells));

    EXINT_TRY(exint_read_fields(call, data, bits, &g.codes));
    EXINT_TRY(exint_read_fields(call, scales, bits, &g.scales));
    if (zeros) EXINT_TRY(exint_read_fields(call, zeros, bits, &g.zeros));
    EXINT_TRY(exint_ready_indices(call, indices, axis, &shape));
    call->out->form = exint_plain(EXINT_FLOAT32);
    EXINT_TRY(exint_new_view(call, &shape, exint_row_major(), call->out));
    exint_view in[EXINT_INDEXED_SLOTS] = {
        [EXINT_INDEXED_DATA] = *data, [EXINT_INDEXED_INDICES] = *indices, [EXINT_INDEXED_SCALES] = *scales};
    if (zeros) in[EXINT_INDEXED_ZEROS] = *zeros;
    exint_step step = {
        .class = &class, .params = &g, .in = in, .out = call->out, .in_count = EXINT_INDEXED_SLOTS, .out_count = 1};
    return exint_add_step(call, &step, sizeof g);
}

const exint_node_kind exint_gather_blocks_kind = {.prepare = prepare_gather_blocks, .takes_stored_forms = true};
