/* GatherBlockQuantized: a Gather that dequantizes only what it takes. */
#include "base/size.h"
#include "nodes/fields.h"
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "ops/indexing.h"

/* A tensor as [outer][size][inner], about one axis. */
typedef struct {
    size_t outer, size, inner;
} split;

/* The step's input slots, which are the node's inputs. */
enum { CODES, INDICES, SCALES, ZEROS };

typedef struct {
    split gathered, quantized;
    size_t block, blocks;
    size_t scales_a_row, zeros_a_row; /* along the last axis, where packed zero points fill whole bytes */
    exint_fields codes, scales, zeros;
    int32_t zero; /* if there are no others */
} gathering;

static split split_at(const exint_shape *shape, int axis) {
    return (split){exint_shape_span(shape, 0, axis), (size_t)shape->dims[axis],
                   exint_shape_span(shape, axis + 1, shape->rank)};
}

/* The elements from `at` to `end`, in runs that share a scale. */
static void dequantize(const gathering *g, size_t at, size_t end, float *y) {
    const split q = g->quantized;
    while (at < end) {
        size_t along = at / q.inner % q.size, run = 1;
        size_t cell = (at / q.inner / q.size * g->blocks + along / g->block) * q.inner + at % q.inner;
        if (q.inner == 1) run = exint_min(exint_min(g->block - along % g->block, q.size - along), end - at);
        float scale = exint_field_at(&g->scales, cell);
        size_t zero_at = cell / g->scales_a_row * g->zeros_a_row + cell % g->scales_a_row;
        int32_t zero = g->zeros.data ? exint_packed_at(&g->zeros, zero_at) : g->zero;
        for (; run; run--) *y++ = exint_dequantize(exint_packed_at(&g->codes, at++), scale, zero);
    }
}

static exint_status run_gather(const exint_step *step, const exint_run *run) {
    gathering g = *(const gathering *)step->params;
    g.codes.data = exint_slot_data(step, CODES);
    g.scales.data = exint_slot_data(step, SCALES);
    g.zeros.data = exint_slot_data(step, ZEROS);
    const int64_t *indices = exint_view_data(&step->in[INDICES]);
    size_t count = exint_view_count(&step->in[INDICES]), inner = g.gathered.inner;
    float *y = exint_view_data(step->out);
    for (size_t o = 0; o < g.gathered.outer; o++)
        for (size_t i = 0, index; i < count; i++, y += inner) {
            EXINT_TRY(exint_index_resolve(indices[i], g.gathered.size, &index, run->error));
            size_t at = (o * g.gathered.size + index) * inner;
            dequantize(&g, at, at + inner, y);
        }
    return EXINT_OK;
}

static exint_status check_shape(exint_call *call, const exint_view *view, const char *what, const exint_shape *shape) {
    if (exint_shape_equal(&view->shape, shape)) return EXINT_OK;
    return exint_fail(call->error, EXINT_INVALID, "%s has shape %s; expected %s", what,
                      exint_shape_text(&view->shape).text, exint_shape_text(shape).text);
}

static exint_status prepare_gather_blocks(exint_call *call) {
    static const exint_step_class class = {.run = run_gather};
    exint_view *data = call->in, *indices = data + 1, *scales = data + 2, *zeros = exint_given(call, 3);
    exint_type type = call->node->inputs[0].value->type;
    if (type != EXINT_UINT8 && exint_packed_bits(type) != 4) return exint_fail_type(call, type);
    if (zeros && call->node->inputs[3].value->type != type)
        return exint_fail(call->error, EXINT_INVALID, "zero_points must be %s, as the data is", exint_type_name(type));
    gathering g = {0};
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
    g.gathered = split_at(&shape, axis);
    g.quantized = split_at(&shape, block_axis);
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
    exint_step step = {
        .class = &class, .params = &g, .in = call->in, .out = call->out, .in_count = call->in_count, .out_count = 1};
    return exint_add_step(call, &step, sizeof g);
}

const exint_node_kind exint_gather_blocks_kind = {.prepare = prepare_gather_blocks, .takes_stored_forms = true};
