/* A normalization takes in the DQ before it and the Q after it, on the CPU. Exact: the same rows are applied to the
 * same numbers, while a few of them are in the cache. */
#include "fuse/fusion.h"
#include "fuse/writers.h"
#include "steps/each.h"
#include "steps/normalize.h"

static exint_normalization *able_to_code(const exint_step *step) {
    exint_normalization *n = exint_step_is(step, EXINT_STEP_NORMALIZE) ? step->params : NULL;
    bool is_able = n && step->out_count == 1 && !n->interleaved && !exint_is_half(n->normalizer.precision) &&
                   n->columns <= EXINT_MOST_CODED_COLUMNS && exint_is_worth_fusing(step);
    return is_able ? n : NULL;
}

/* Whether a conversion leaves each element at the same place in its buffer. */
static bool keeps_places(const exint_step *step) {
    return step->out->buffer->writer == step && exint_same_layout(step->in, step->out);
}

/* Other readers of the DQ, if there are any, keep it. */
exint_status exint_fuse_dequantized_normalization(exint_builder *builder, exint_step *step, exint_error *error) {
    (void)error;
    exint_normalization *n = able_to_code(step);
    exint_view *x = &step->in[EXINT_NORMALIZE_INPUT];
    const exint_step *writer = x->buffer->writer;
    const exint_each *dq = exint_step_applies(writer, EXINT_EACH_DEQUANTIZE);
    if (builder->options.queue || !n || !dq || x->buffer->outlives_run || !exint_is_whole(x) || !keeps_places(writer))
        return EXINT_OK;
    n->x_coding = &dq->coding;
    x->form = writer->in->form;
    x->buffer = writer->in->buffer;
    x->offset = writer->in->offset;
    step->in_place = 0;
    builder->needs_sweep = true;
    return EXINT_OK;
}

exint_status exint_fuse_quantized_normalization(exint_builder *builder, exint_step *step, exint_error *error) {
    const exint_each *q = exint_step_applies(step, EXINT_EACH_QUANTIZE);
    exint_step *writer = q && !builder->options.queue ? exint_sole_writer(step, 0) : NULL;
    exint_normalization *n = able_to_code(writer);
    if (!n || !keeps_places(step)) return EXINT_OK;
    n->y_coding = &q->coding;
    writer->in_place = 0;
    return exint_take_over(builder, writer, step, error);
}
