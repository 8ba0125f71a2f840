/* An elementwise step on a product's result becomes the product's tail, on the CPU. Exact: the same row is applied to
 * the same numbers, only sooner. */
#include "fuse/fusion.h"
#include "fuse/writers.h"
#include "steps/product.h"

/* The product whose output is that input, if the step alone reads it. */
static exint_step *taker(const exint_step *step, size_t slot) {
    const exint_view *input = &step->in[slot];
    exint_step *product = input->buffer->writer;
    if (!exint_step_is(product, EXINT_STEP_PRODUCT) || input->buffer->outlives_run || !exint_is_whole(input) ||
        !exint_shape_equal(&input->shape, &step->out->shape) || ((const exint_product_step *)product->params)->tail)
        return NULL;
    const exint_type from = input->form.type, to = step->out->form.type;
    bool fits = exint_type_size(from) == exint_type_size(to) || (from == EXINT_FLOAT32 && exint_is_code(to));
    return fits && exint_readings_like(step, input) == input->buffer->readers ? product : NULL;
}

/* False unless every operand can be addressed by pixel and channel. */
static bool cut_into_pixels(exint_loop *loop, size_t channels) {
    exint_loop_axis *pixels = &loop->axes[0], *inner = &loop->axes[1];
    if (loop->rank != 2 || pixels->size > 1) return loop->rank == 2 && inner->size == channels;
    pixels->size = inner->size / channels;
    inner->size = channels;
    for (size_t i = 0; i < loop->operands; i++) pixels->strides[i] = inner->strides[i] * (ptrdiff_t)channels;
    return true;
}

/* Whether the step writes the elements in the order in which the product does. Only a part of a Concat has gaps. */
static bool keeps_order(const exint_step *product, const exint_step *step, size_t slot, const exint_loop *loop) {
    const exint_loop_axis *pixels = &loop->axes[0], *channels = &loop->axes[1];
    const ptrdiff_t size = (ptrdiff_t)loop->element_sizes[slot + 1];
    return channels->strides[0] == (ptrdiff_t)loop->element_sizes[0] && channels->strides[slot + 1] == size &&
           pixels->strides[0] > 0 && pixels->strides[slot + 1] == size * (ptrdiff_t)channels->size &&
           (step->out->buffer->writer == step || exint_same_layout(product->out, &step->in[slot]));
}

static exint_status attach(exint_builder *builder, exint_step *product, exint_step *step, const exint_loop *loop,
                           exint_error *error) {
    exint_product_step *p = product->params;
    EXINT_TRY(exint_arena_take(&builder->arena, 1, sizeof *p->tail, (void *)&p->tail, error));
    *p->tail = *(const exint_each_step *)step->params;
    p->tail->loop = *loop;
    p->problem.window.output_pitch = (size_t)loop->axes[0].strides[0] / loop->element_sizes[0];
    for (size_t i = 0; i < step->in_count; i++) {
        if (step->in[i].buffer != product->out->buffer) product->in[EXINT_PRODUCT_TAIL + i] = step->in[i];
        if (step->in[i].buffer == product->in[EXINT_PRODUCT_RESIDUAL].buffer) product->in_place = 0;
    }
    exint_builder_move(builder, product, step); /* where the other inputs are ready */
    if (step->out->buffer->writer == step) return exint_take_over(builder, product, step, error);
    *product->out = *step->out;
    EXINT_TRY(exint_join_nodes(builder, product, step, error));
    exint_builder_drop(builder, step);
    return EXINT_OK;
}

exint_status exint_fuse_tail(exint_builder *builder, exint_step *step, exint_error *error) {
    if (builder->options.queue || !exint_is_worth_fusing(step)) return EXINT_OK;
    for (size_t slot = 0; slot < step->in_count; slot++) {
        exint_step *product = taker(step, slot);
        if (!product) continue;
        exint_loop loop = ((const exint_each_step *)step->params)->loop;
        if (cut_into_pixels(&loop, ((const exint_product_step *)product->params)->weights.outputs) &&
            keeps_order(product, step, slot, &loop))
            return attach(builder, product, step, &loop, error);
    }
    return EXINT_OK;
}
