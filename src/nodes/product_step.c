#include "nodes/product_step.h"

#include "nodes/offload.h"

#include <string.h>

/* Inputs 0 and 1 are the data and the weights. A third is the residual if there is one, or else the zero point,
 * which the input's scale may follow. */
typedef struct {
    exint_weights weights;
    exint_conv_problem problem;
    exint_epilogue epilogue;
    int channel_axis;
    float *scales; /* for this run, if the input's scale comes with it */
    exint_trained_input *trained;
    exint_filter *own_filter; /* for weights that do not last as long as the model */
    exint_conv *conv;
    const exint_conv *next; /* that of the plan's next product */
} product;

static const exint_step_class product_class;

static exint_status plan_product(exint_step *step, exint_builder *builder, bool on_gpu, exint_error *error) {
    product *p = step->params;
    const exint_build_options *options = &builder->options;
    const exint_buffer *weights = step->in[1].buffer;
    exint_filter *filter;
    if (options->store && weights->kind == EXINT_BUFFER_LASTING) {
        EXINT_TRY(exint_store_filter(options->store, &p->weights, &filter, error));
    } else {
        EXINT_TRY(exint_filter_create(options->context, &p->weights, &p->own_filter, error));
        filter = p->own_filter;
    }
    p->problem.model_bytes = builder->weight_bytes;
    p->problem.fast_math = options->fast_math;
    if (options->choose) p->problem.choice = options->choose(options->user, step, &p->weights, &p->problem);
    if (on_gpu) return exint_offload_product(step, builder, filter, p->problem, &p->epilogue, error);
    if (!exint_conv_may_choose(filter, &p->problem)) p->problem.choice = (exint_conv_choice){EXINT_CONV_AUTO, 0};
    EXINT_TRY(exint_conv_create(filter, &p->problem, &p->conv, error));
    if (weights->mapped) exint_file_release_pages((exint_bytes){(const uint8_t *)weights->data, weights->bytes});
    exint_conv_set_epilogue(p->conv, &p->epilogue);
    const exint_step *earlier = step->previous;
    while (earlier && earlier->class != &product_class) earlier = earlier->previous;
    if (earlier) ((product *)earlier->params)->next = p->conv;
    step->algorithm = exint_conv_algorithm_name(exint_conv_chosen(p->conv).algorithm);
    step->scratch_bytes = exint_conv_scratch_bytes(p->conv);
    if (p->trained)
        step->scratch_bytes =
            exint_lay_out_trained_input(p->trained, options->context, &p->problem.window, step->scratch_bytes);
    return EXINT_OK;
}

static exint_status finish(exint_step *step, exint_builder *builder, exint_error *error) {
    return plan_product(step, builder, false, error);
}

/* Not if the zero point or a scale comes with each run. */
static exint_status offload(exint_step *step, exint_builder *builder, exint_error *error) {
    const product *p = step->params;
    bool is_fixed = step->in_count == 2 + (size_t)p->epilogue.has_residual && !p->trained;
    return is_fixed ? plan_product(step, builder, true, error) : EXINT_OK;
}

/* The bias is added as a residual that is the same for each pixel: that keeps the rounding between the file's Mul and
 * Add, and one flipped code would spread through all later layers. */
static void add_bias_apart(exint_epilogue *epilogue, exint_conv_io *io) {
    if (!epilogue->offsets) return;
    io->residual = epilogue->offsets;
    epilogue->offsets = NULL;
    epilogue->has_residual = true;
    epilogue->add_low = epilogue->low, epilogue->add_high = epilogue->high;
    epilogue->low = -INFINITY, epilogue->high = INFINITY;
}

static void scale_for_run(const product *p, float input_scale, exint_epilogue *epilogue) {
    for (size_t c = 0; c < p->weights.outputs; c++) p->scales[c] = input_scale * epilogue->scales[c];
    epilogue->scales = p->scales;
}

static exint_status run_product(const exint_step *step, const exint_run *run) {
    const product *p = step->params;
    exint_conv_io io = {.input = exint_view_data(step->in),
                        .output = exint_view_data(step->out),
                        .next = p->next,
                        .scratch = run->scratch,
                        .scratch_bytes = run->scratch_bytes};
    if (p->epilogue.has_residual) {
        io.residual = exint_view_data(&step->in[2]);
        io.residual_pitch = p->weights.outputs;
    } else if (step->in_count > 2 || p->trained) {
        exint_epilogue epilogue = p->epilogue;
        if (p->trained)
            exint_encode_trained_input(p->trained, run->context, &io);
        else
            epilogue.input_zero += exint_zero_in(&step->in[2]);
        if (p->scales) scale_for_run(p, *(const float *)exint_view_data(&step->in[3]), &epilogue);
        if (p->scales || p->trained) add_bias_apart(&epilogue, &io);
        exint_conv_set_epilogue(p->conv, &epilogue);
    }
    exint_conv_run(p->conv, &io);
    return EXINT_OK;
}

static void destroy(exint_step *step) {
    product *p = step->params;
    if (p->conv) exint_conv_destroy(p->conv);
    if (p->own_filter) exint_filter_destroy(p->own_filter);
}

static const exint_step_class product_class = {run_product, finish, destroy, offload};

exint_status exint_add_product(exint_call *call, const exint_product_terms *terms, const exint_weights *weights,
                               const exint_window *window, int channel_axis) {
    product p = {*weights,
                 {.window = *window, .input_type = terms->trained ? EXINT_UINT8 : terms->x.form.type},
                 terms->epilogue,
                 .channel_axis = channel_axis,
                 .trained = terms->trained};
    p.weights.data = exint_view_data(&terms->w);
    p.weights.type = terms->w.form.type;
    p.weights.zeros = terms->weight_zeros;
    p.weights.zero_count = terms->weight_zero_count;
    exint_view in[] = {terms->x, terms->w, terms->input_zero, terms->input_scale}, out = terms->y;
    exint_step step = {&product_class,
                       &p,
                       in,
                       &out,
                       in[2].buffer ? 3 : 2,
                       1,
                       .is_product = true,
                       .quantizes_input = terms->trained != NULL};
    call->builder->weight_bytes += exint_view_count(&terms->w) * exint_type_size(p.weights.type);
    if (in[3].buffer) {
        step.in_count = 4;
        EXINT_TRY(exint_take(call, weights->outputs, sizeof *p.scales, (void *)&p.scales));
    }
    step.multiply_adds = (uint64_t)exint_view_count(&out) * weights->inputs * weights->height * weights->width;
    return exint_add_step(call, &step, sizeof p);
}

/* The product that can take the other input as its residual. */
static exint_step *residual_taker(const exint_call *call, size_t input) {
    exint_step *step = exint_sole_writer(call, input, &product_class);
    const exint_view *own = &call->in[input], *other = &call->in[1 - input];
    bool fits = step && step->in_count == 2 && !step->quantizes_input && step->out->form.type == own->form.type &&
                exint_same_layout(own, other);
    return fits ? step : NULL;
}

exint_status exint_fuse_residual(exint_call *call, const exint_add_params *add, bool *fused) {
    exint_step *takers[] = {residual_taker(call, 0), residual_taker(call, 1)};
    *fused = takers[0] || takers[1];
    if (!*fused) return EXINT_OK;
    /* Either can wait for the other, as nothing else reads it; the later one has less far to move. */
    size_t own = !takers[0] || takers[1] == call->builder->last;
    exint_step *step = takers[own];
    product *p = step->params;
    exint_view *in;
    EXINT_TRY(exint_take(call, 3, sizeof *in, (void *)&in));
    memcpy(in, step->in, 2 * sizeof *in);
    in[2] = call->in[1 - own];
    in[2].buffer->held = true;
    step->in = in;
    step->in_count = 3;
    step->in_place = 1U << 2;
    exint_builder_unlink(call->builder, step);
    exint_builder_append(call->builder, step);

    p->epilogue.has_residual = true;
    p->epilogue.add_low = -INFINITY;
    p->epilogue.add_high = INFINITY;
    if (add) p->epilogue.add = *add;
    if (add && own == 1)
        p->epilogue.add = (exint_add_params){add->b_zero, add->a_zero, add->b_ratio, add->a_ratio, add->codes};
    step->out->form = call->in[own].form = call->out->form;
    *call->out = call->in[own];
    return exint_join(call, step);
}

exint_status exint_fuse_clamp(exint_call *call, float low, float high, bool *fused) {
    exint_step *step = exint_sole_writer(call, 0, &product_class);
    *fused = step != NULL;
    if (!step) return EXINT_OK;
    exint_epilogue *epilogue = &((product *)step->params)->epilogue;
    float *bounds[] = {epilogue->has_residual ? &epilogue->add_low : &epilogue->low,
                       epilogue->has_residual ? &epilogue->add_high : &epilogue->high};
    for (int side = 0; side < 2; side++) *bounds[side] = exint_clamp(*bounds[side], low, high);
    *call->out = *call->in;
    return exint_join(call, step);
}

bool exint_redirect_product(const exint_call *call, size_t input, const exint_view *place) {
    exint_step *step = exint_sole_writer(call, input, &product_class);
    if (!step || !exint_shape_equal(&step->out->shape, &place->shape)) return false;
    product *p = step->params;
    ptrdiff_t pitch = exint_view_pitch(place, p->channel_axis);
    if (pitch < 0 || !exint_converts_freely(call->in[input].form, place->form)) return false;
    p->problem.window.output_pitch = (size_t)pitch;
    exint_form form = step->out->form;
    *step->out = *place;
    step->out->form = form;
    return true;
}
