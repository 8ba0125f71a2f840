#include "train/dot.h"

#include "base/size.h"
#include "train/backend.h"

static size_t group_size(const exint_side *side, int group) {
    return exint_axes_size(exint_shape_of_side(side), &side->roles.groups[group]);
}

static exint_status make_factor(exint_work *work, const exint_contraction *c, size_t index, bool is_right,
                                const exint_multiplication *m, exint_factor *factor) {
    const exint_side *side = &c->sides[index];
    exint_type type = exint_is_integer_product(c->product) ? EXINT_INT8 : EXINT_FLOAT32;
    size_t matrices = exint_checked_mul(m->batch, m->shards), outer = group_size(side, EXINT_OUTER);
    EXINT_TRY((exint_backend_of(work) ? exint_backend_of(work)->packed_create : exint_packed_create)(
        work, type, is_right, matrices, outer, group_size(side, EXINT_DEPTH) / m->shards, &factor->packed));
    exint_request request = c->requests[index];
    request.format = index ? &c->product->rhs : &c->product->lhs;
    request.shards = m->shards;
    request.packed = &factor->packed;
    request.dequantizes = c->product->lhs.use_fake_quant;
    float *steps;
    EXINT_TRY(exint_quantize_side(work, side, &request, &steps));
    exint_strided all = exint_float_vector(steps, matrices * outer);
    if (request.dequantizes) EXINT_TRY(exint_work_fill(work, &all, 1)); /* the steps are in the packed floats */
    factor->steps = steps;
    factor->has_halves = type == EXINT_INT8 && !request.format->preserve_zero;
    return EXINT_OK;
}

static exint_status contract(exint_work *work, const exint_contraction *c) {
    exint_matrices out;
    exint_type type = exint_backend_of(work) && c->product->shards > 1 ? EXINT_FLOAT32 : c->output.type;
    EXINT_TRY(exint_write_matrices(work, &c->output, &c->output_roles, type, &out));
    /* An output that lies transposed is the product of the sides in the other order. */
    bool swaps = exint_lies_across(&out);
    if (swaps && c->bias) {
        exint_strided dense;
        EXINT_TRY(exint_work_tensor(work, &c->output, c->output.type, &dense));
        EXINT_TRY(exint_write_matrices(work, &dense, &c->output_roles, dense.type, &out));
        out.original = c->output, out.copy = dense, swaps = false;
    }
    exint_multiplication m = {.batch = out.sizes[EXINT_BATCH],
                              .shards = exint_max((size_t)c->product->shards, 1),
                              .right_step_first = swaps,
                              .accumulator = c->product->accumulator,
                              .sums_in_blocks = c->is_backward,
                              .bias = c->bias,
                              .accumulates = c->accumulates,
                              .output = out.data,
                              .output_type = out.type,
                              .batch_stride = out.strides[EXINT_BATCH],
                              .row_stride = out.strides[swaps ? EXINT_DEPTH : EXINT_OUTER]};
    size_t left = swaps ? 1 : 0;
    EXINT_TRY(make_factor(work, c, left, false, &m, &m.left));
    EXINT_TRY(make_factor(work, c, 1 - left, true, &m, &m.right));
    EXINT_TRY((exint_backend_of(work) ? exint_backend_of(work)->multiply : exint_multiply_packed)(work, &m));
    return exint_write_back(work, &out);
}

exint_status exint_contract(const exint_work *work, const exint_contraction *contraction) {
    exint_work own = exint_part_of(work);
    return exint_work_free(&own, contract(&own, contraction));
}

/* The output's batch axes, and those that come from each side. */
static exint_roles output_roles(const exint_train_tensors *t) {
    const int counts[] = {t->sides[0].roles.groups[EXINT_BATCH].count, t->sides[0].roles.groups[EXINT_OUTER].count,
                          t->sides[1].roles.groups[EXINT_OUTER].count};
    exint_roles roles = {0};
    for (int g = 0, axis = 0; g < EXINT_GROUPS; g++)
        for (exint_axes *group = &roles.groups[g]; group->count < counts[g];) group->axes[group->count++] = axis++;
    return roles;
}

exint_status exint_dot_forward(exint_work *work, const exint_train_config *config, const exint_train_tensors *tensors) {
    float *bias;
    EXINT_TRY(exint_dense_floats(work, &tensors->bias, &bias));
    exint_contraction c = {&config->fwd,
                           {tensors->sides[0], tensors->sides[1]},
                           .output = tensors->output,
                           .output_roles = output_roles(tensors),
                           .bias = bias};
    for (unsigned i = 0; i < 2; i++)
        c.requests[i] = (exint_request){.seed = tensors->seed, .stream = EXINT_FORWARD_STREAMS + i};
    return exint_contract(work, &c);
}

static exint_roles transposed(exint_roles roles) {
    return (exint_roles){{roles.groups[EXINT_BATCH], roles.groups[EXINT_DEPTH], roles.groups[EXINT_OUTER]}};
}

/* The gradient of one side contracts the output's with the other side, over that side's outer axes. */
static exint_status find_gradient(exint_work *work, const exint_train_config *config, const exint_train_tensors *t,
                                  size_t index) {
    const exint_side *own = &t->sides[index], *saved = &t->sides[1 - index];
    const exint_train_format *formats[] = {&config->fwd.lhs, &config->fwd.rhs};
    exint_contraction c = {index ? &config->drhs : &config->dlhs,
                           {{t->output, .roles = index ? transposed(output_roles(t)) : output_roles(t)},
                            {saved->values, .roles = transposed(saved->roles)}},
                           .output = own->gradient,
                           .output_roles = own->roles,
                           .is_backward = true};
    for (unsigned i = 0; i < 2; i++)
        c.requests[i] =
            (exint_request){.seed = t->seed, .stream = (index ? EXINT_DRHS_STREAMS : EXINT_DLHS_STREAMS) + i};
    if (c.product->rhs.use_fwd_quant == EXINT_YES) {
        float *steps;
        EXINT_TRY(exint_dense_floats(work, &saved->steps, &steps));
        c.requests[0].factors = steps;
        c.sides[1].values = saved->codes;
        c.requests[1].has_halves = saved->codes.type == EXINT_INT8 && !formats[1 - index]->preserve_zero;
    }
    EXINT_TRY(exint_contract(work, &c));
    return exint_clip_gradient(work, own, formats[index]);
}

exint_status exint_dot_backward(exint_work *work, const exint_train_config *config,
                                const exint_train_tensors *tensors) {
    for (size_t i = 0; i < 2; i++)
        if (tensors->sides[i].gradient.rank > 0) EXINT_TRY(find_gradient(work, config, tensors, i));
    return EXINT_OK;
}
