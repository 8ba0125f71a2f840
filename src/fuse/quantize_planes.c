/* An NCHW image that is quantized and then copied to NHWC is quantized straight into that order. The first step stays
 * if something else reads it. */
#include "fuse/fusion.h"
#include "ops/codes.h"
#include "steps/each.h"

static exint_status run_quantize_planes(const exint_step *step, const exint_run *run) {
    const exint_coding *coding = step->params;
    const exint_shape *shape = &step->in->shape;
    exint_quantize_planes(run->context, (size_t)shape->dims[0], (size_t)shape->dims[1],
                          exint_shape_span(shape, 2, shape->rank), exint_view_data(step->in), coding->scale,
                          coding->codes, exint_view_data(step->out));
    return EXINT_OK;
}

exint_status exint_fuse_quantize_planes(exint_builder *builder, exint_step *step, exint_error *error) {
    static const exint_step_class class = {.operation = EXINT_STEP_QUANTIZE_PLANES, .run = run_quantize_planes};
    if (!exint_step_is(step, EXINT_STEP_COPY)) return EXINT_OK;
    const exint_step *writer = step->in->buffer->writer;
    const exint_each *quantize = exint_step_applies(writer, EXINT_EACH_QUANTIZE);
    int rank = step->in->shape.rank;
    if (!quantize || quantize->coding.type != EXINT_UINT8 || rank < 3 || !exint_same_layout(writer->out, step->in) ||
        !exint_view_is_packed(writer->in, exint_row_major()) || step->out->buffer->writer != step ||
        !exint_view_is_packed(step->out, exint_order_with_last(rank, 1)))
        return EXINT_OK;

    exint_coding *coding;
    EXINT_TRY(exint_arena_take(&builder->arena, 1, sizeof *coding, (void *)&coding, error));
    *coding = quantize->coding;
    step->class = &class;
    step->params = coding;
    *step->in = *writer->in;
    step->node = writer->node;
    step->op = "Quantize";
    step->algorithm = "planes";
    return EXINT_OK;
}
