/* An Add of a product's output and another tensor becomes the second stage of the product's epilogue. Exact: that stage
 * begins by rounding the product's result as it would have been stored. */
#include "fuse/fusion.h"
#include "fuse/step_terms.h"
#include "fuse/writers.h"
#include "steps/product.h"

/* Not the additions inside other operators: the product will stand for the step's whole node. */
static bool adds_floats(const exint_step *step) {
    const exint_each *each = exint_step_applies(step, EXINT_EACH_FUNCTION);
    if (!each || each->function != EXINT_FN_ADD || step->out->form.type != EXINT_FLOAT32) return false;
    return step->node->op == EXINT_OP_ADD || (step->node->op == EXINT_OP_SUM && step->node->input_count == 2);
}

/* Whether an operand has a number for each of the product's channels, as a bias that is added to codes has. */
static bool goes_by_channel(const exint_step *product, const exint_view *operand) {
    const exint_shape *shape = &product->out->shape;
    const exint_view spread = exint_view_broadcast(operand, shape);
    const int channel_axis = ((const exint_product_step *)product->params)->channel_axis;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1 && spread.strides[axis] != (axis == channel_axis)) return false;
    return true;
}

/* The product that wrote one side of the Add, if it can take the other side as its residual. */
static exint_step *taker(const exint_builder *builder, const exint_step *add, size_t side) {
    exint_step *product = exint_feeding_product(add, side);
    if (!product || exint_slot(product, EXINT_PRODUCT_RESIDUAL) || !exint_has_fixed_epilogue(product)) return NULL;
    if (exint_same_layout(&add->in[0], &add->in[1])) return product;
    bool may_repeat = !builder->options.queue && exint_is_worth_fusing(add) &&
                      exint_same_layout(product->out, add->out) && exint_same_layout(product->out, &add->in[side]);
    return may_repeat && goes_by_channel(product, &add->in[1 - side]) ? product : NULL;
}

/* A tail adds a residual's codes without their ever being stored as floats. */
static bool suits_a_tail(const exint_builder *builder, const exint_step *add, const exint_step *product,
                         const exint_view *residual) {
    return !builder->options.queue && exint_is_worth_fusing(add) && product->in->form.type != EXINT_FLOAT32 &&
           exint_step_dequantizes(residual->buffer->writer);
}

static exint_add_params swap_sides(exint_add_params add) {
    return (exint_add_params){
        .a_zero = add.b_zero, .b_zero = add.a_zero, .a_ratio = add.b_ratio, .b_ratio = add.a_ratio, .codes = add.codes};
}

exint_status exint_fuse_residual(exint_builder *builder, exint_step *step, exint_error *error) {
    const exint_each *codes = exint_step_applies(step, EXINT_EACH_ADD_CODES);
    if (!codes && !adds_floats(step)) return EXINT_OK;
    exint_step *takers[] = {taker(builder, step, 0), taker(builder, step, 1)};
    if (!takers[0] && !takers[1]) return EXINT_OK;

    /* The product moves to the Add's place, where the residual is ready. Of two, one that is there already is best. */
    size_t side = !takers[0] || (takers[1] && takers[1] == step->previous);
    exint_step *product = takers[side];
    if (!codes && suits_a_tail(builder, step, product, &step->in[1 - side])) return EXINT_OK;
    exint_builder_move(builder, product, step);
    product->in[EXINT_PRODUCT_RESIDUAL] = step->in[1 - side];
    exint_product_step *params = product->params;
    if (exint_same_layout(&step->in[0], &step->in[1]))
        product->in_place = 1U << EXINT_PRODUCT_RESIDUAL;
    else
        params->residual_pitch = 0;

    exint_epilogue *epilogue = &params->epilogue;
    epilogue->has_residual = true;
    epilogue->add_low = -INFINITY;
    epilogue->add_high = INFINITY;
    if (codes) epilogue->add = side ? swap_sides(codes->add.add) : codes->add.add;
    return exint_take_over(builder, product, step, error);
}
