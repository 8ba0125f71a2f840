/* An elementwise step on a product's floats becomes the product's tail, on the CPU. Exact: the same row is applied to
 * the same numbers, only sooner. */
#include "fuse/fusion.h"
#include "fuse/writers.h"
#include "steps/product.h"

static bool is_whole(const exint_view *view) {
    return exint_view_count(view) * sizeof(float) == view->buffer->bytes &&
           exint_view_is_packed(view, exint_order_of(view));
}

/* The product whose output is that input, if the step alone reads it, and in the order in which it writes. */
static exint_step *taker(const exint_step *step, size_t slot) {
    const exint_view *input = &step->in[slot];
    exint_step *product = input->buffer->writer;
    if (!exint_step_is(product, EXINT_STEP_PRODUCT) || input->buffer->outlives_run || !is_whole(input) ||
        !exint_shape_equal(&input->shape, &step->out->shape) || !exint_same_layout(input, step->out))
        return NULL;
    const exint_product_step *p = product->params;
    bool is_dense = p->problem.window.output_pitch == p->weights.outputs && is_whole(product->out);
    return is_dense && !p->tail && exint_readings_like(step, input) == input->buffer->readers ? product : NULL;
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

static exint_status attach(exint_builder *builder, exint_step *product, exint_step *step, const exint_loop *loop,
                           exint_error *error) {
    exint_product_step *p = product->params;
    EXINT_TRY(exint_arena_take(&builder->arena, 1, sizeof *p->tail, (void *)&p->tail, error));
    *p->tail = *(const exint_each_step *)step->params;
    p->tail->loop = *loop;
    for (size_t i = 0; i < step->in_count; i++) {
        if (step->in[i].buffer != product->out->buffer) product->in[EXINT_PRODUCT_TAIL + i] = step->in[i];
        if (step->in[i].buffer == product->in[EXINT_PRODUCT_RESIDUAL].buffer) product->in_place = 0;
    }
    exint_builder_move(builder, product, step); /* where the other inputs are ready */
    return exint_take_over(builder, product, step, error);
}

exint_status exint_fuse_tail(exint_builder *builder, exint_step *step, exint_error *error) {
    if (builder->options.queue || !exint_is_worth_a_formula(step) || step->why_float) return EXINT_OK;
    if (step->out->buffer->writer != step || !is_whole(step->out)) return EXINT_OK;
    for (size_t slot = 0; slot < step->in_count; slot++) {
        exint_step *product = taker(step, slot);
        if (!product) continue;
        exint_loop loop = ((const exint_each_step *)step->params)->loop;
        if (cut_into_pixels(&loop, ((const exint_product_step *)product->params)->weights.outputs))
            return attach(builder, product, step, &loop, error);
    }
    return EXINT_OK;
}
