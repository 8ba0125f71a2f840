#include "steps/product.h"

#include "base/size.h"
#include "ops/activation.h"

#include <assert.h>

bool exint_has_fixed_epilogue(const exint_step *step) {
    const exint_product_step *p = step->params;
    return !p->trained && !exint_slot(step, EXINT_PRODUCT_INPUT_ZERO) && !exint_slot(step, EXINT_PRODUCT_INPUT_SCALE);
}

exint_status exint_ready_product(exint_step *step, exint_builder *builder, exint_filter **filter, exint_error *error) {
    exint_product_step *p = step->params;
    const exint_build_options *options = &builder->options;
    if (options->store && step->in[EXINT_PRODUCT_WEIGHTS].buffer->kind == EXINT_BUFFER_LASTING) {
        EXINT_TRY(exint_store_filter(options->store, &p->weights, filter, error));
    } else {
        if (!p->own_filter) EXINT_TRY(exint_filter_create(options->context, &p->weights, &p->own_filter, error));
        *filter = p->own_filter;
    }
    p->problem.model_bytes = builder->weight_bytes;
    p->problem.fast_math = options->fast_math;
    p->problem.is_tuned = options->choose != NULL;
    if (options->choose) p->problem.choice = options->choose(options->user, step, &p->weights, &p->problem);
    return EXINT_OK;
}

static size_t pixels_of(const exint_product_step *p) {
    const exint_window *window = &p->problem.window;
    return window->batch * window->y.output * window->x.output;
}

/* An epilogue that changes with each run is packed at the start of the scratch, after the scales for that run: the
 * pixels', or the channels'. */
static size_t scales_bytes(const exint_product_step *p) {
    size_t count = p->scales_rows ? pixels_of(p) : p->weights.outputs;
    return exint_round_up(count * sizeof(float), EXINT_CACHE_LINE);
}

static size_t changing_epilogue_bytes(const exint_product_step *p) {
    return scales_bytes(p) + exint_round_up(exint_conv_table_bytes(p->conv), EXINT_CACHE_LINE);
}

static exint_status finish(exint_step *step, exint_builder *builder, exint_error *error) {
    exint_product_step *p = step->params;
    const exint_buffer *weights = step->in[EXINT_PRODUCT_WEIGHTS].buffer;
    exint_filter *filter;
    EXINT_TRY(exint_ready_product(step, builder, &filter, error));
    if (!exint_conv_may_choose(filter, &p->problem)) p->problem.choice = (exint_conv_choice){EXINT_CONV_AUTO, 0};
    p->problem.has_no_tables = true;
    p->problem.lacks_zeros = (p->scales_rows || exint_has_fixed_epilogue(step)) && p->epilogue.input_zero % 128 != 0;
    p->problem.arena = &builder->arena;
    EXINT_TRY(exint_conv_create(filter, &p->problem, &p->conv, error));
    if (weights->mapped && exint_conv_has_packed(p->conv))
        exint_file_release_pages((exint_bytes){(const uint8_t *)weights->data, weights->bytes});
    if (exint_has_fixed_epilogue(step)) EXINT_TRY(exint_conv_fix_epilogue(p->conv, &p->epilogue, p->terms_last, error));
    const exint_step *earlier = step->previous;
    while (earlier && !exint_step_is(earlier, EXINT_STEP_PRODUCT)) earlier = earlier->previous;
    if (earlier) ((exint_product_step *)earlier->params)->next = p->conv;
    step->algorithm = exint_conv_describe(p->conv);
    step->scratch_bytes = exint_conv_scratch_bytes(p->conv);
    if (p->trained)
        step->scratch_bytes =
            exint_lay_out_trained_input(p->trained, builder->options.context, &p->problem.window, step->scratch_bytes);
    if (!exint_has_fixed_epilogue(step))
        step->scratch_bytes = exint_checked_add(step->scratch_bytes, changing_epilogue_bytes(p));
    return EXINT_OK;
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

/* Each pixel has the scale of its image. */
static const float *scales_by_pixel(const exint_step *step, float *scratch) {
    const exint_view *given = &step->in[EXINT_PRODUCT_INPUT_SCALE];
    const float *scales = exint_view_data(given);
    size_t images = exint_view_count(given);
    size_t pixels = pixels_of(step->params) / images;
    if (pixels == 1) return scales;
    for (size_t image = 0; image < images; image++)
        for (size_t i = 0; i < pixels; i++) scratch[image * pixels + i] = scales[image];
    return scratch;
}

static void set_epilogue_for_run(const exint_step *step, const exint_run *run, exint_conv_io *io) {
    const exint_product_step *p = step->params;
    const exint_view *zero = exint_slot(step, EXINT_PRODUCT_INPUT_ZERO);
    const float *scale = exint_slot_data(step, EXINT_PRODUCT_INPUT_SCALE);
    exint_epilogue epilogue = p->epilogue;
    io->scratch = (char *)run->scratch + changing_epilogue_bytes(p);
    if (io->scratch_bytes) io->scratch_bytes -= changing_epilogue_bytes(p);
    if (p->trained) exint_encode_trained_input(p->trained, run->context, io);
    if (zero) epilogue.input_zero += exint_zero_in(zero);
    if (p->scales_rows) {
        io->row_scales = scales_by_pixel(step, run->scratch);
    } else if (scale) {
        float *scales = run->scratch, input_scale = *scale;
        for (size_t c = 0; c < p->weights.outputs; c++) scales[c] = input_scale * epilogue.scales[c];
        epilogue.scales = scales;
    }
    if (scale || p->trained) add_bias_apart(&epilogue, io);
    exint_conv_set_epilogue_in(p->conv, &epilogue, (char *)run->scratch + scales_bytes(p));
}

static exint_tail tail_of(const exint_step *step) {
    const exint_product_step *p = step->params;
    const size_t size = exint_type_size(step->out->form.type);
    exint_tail tail = {.row = p->tail->row,
                       .params = exint_row_params(&p->tail->each),
                       .narrows = size != exint_type_size(p->epilogue.output_type),
                       .loop = p->tail->loop,
                       .data = {exint_view_data(step->out)}};
    tail.loop.axes[0].strides[0] = (ptrdiff_t)(p->problem.window.output_pitch * size);
    for (size_t i = 1; i < tail.loop.operands; i++) tail.data[i] = exint_slot_data(step, EXINT_PRODUCT_TAIL + i - 1);
    return tail;
}

static exint_status run_product(const exint_step *step, const exint_run *run) {
    const exint_product_step *p = step->params;
    exint_conv_io io = {.input = exint_view_data(&step->in[EXINT_PRODUCT_INPUT]),
                        .output = exint_view_data(step->out),
                        .next = p->next,
                        .scratch = run->scratch,
                        .scratch_bytes = run->scratch_bytes};
    if (p->epilogue.has_residual) {
        assert(exint_has_fixed_epilogue(step));
        io.residual = exint_view_data(&step->in[EXINT_PRODUCT_RESIDUAL]);
        io.residual_pitch = p->residual_pitch;
    } else if (!exint_has_fixed_epilogue(step)) {
        set_epilogue_for_run(step, run, &io);
    }
    exint_tail tail;
    exint_tail_activation activation;
    if (p->tail) tail = tail_of(step), io.tail = &tail;
    if (p->tail && exint_match_activation(run->context->isa, &tail, &activation)) tail.activation = &activation;
    exint_conv_run(p->conv, &io);
    return EXINT_OK;
}

const char *exint_last_algorithm(const exint_step *step) {
    const exint_conv *conv =
        exint_step_is(step, EXINT_STEP_PRODUCT) ? ((exint_product_step *)step->params)->conv : NULL;
    return conv ? exint_conv_algorithm_name(exint_conv_last_algorithm(conv)) : NULL;
}

static void destroy(exint_step *step) {
    exint_product_step *p = step->params;
    if (p->conv) exint_conv_destroy(p->conv);
    if (p->own_filter) exint_filter_destroy(p->own_filter);
}

exint_status exint_add_product(exint_call *call, const exint_product_terms *terms, const exint_weights *weights,
                               const exint_window *window, int channel_axis) {
    static const exint_step_class class = {
        .operation = EXINT_STEP_PRODUCT, .run = run_product, .finish = finish, .destroy = destroy};
    exint_product_step p = {
        .weights = *weights,
        .problem = {.window = *window, .input_type = terms->trained ? EXINT_UINT8 : terms->x.form.type},
        .epilogue = terms->epilogue,
        .channel_axis = channel_axis,
        .residual_pitch = weights->outputs,
        .terms_last = terms->lasts,
        .scales_rows = terms->scales_rows,
        .trained = terms->trained};
    p.weights.data = exint_view_data(&terms->w);
    p.weights.half = exint_is_half(terms->w.form.type) ? terms->w.form.type : EXINT_NO_TYPE;
    p.weights.type = p.weights.half ? EXINT_FLOAT32 : terms->w.form.type;
    p.weights.zeros = terms->weight_zeros;
    p.weights.zero_count = terms->weight_zero_count;
    call->builder->weight_bytes += exint_view_count(&terms->w) * exint_type_size(p.weights.type);

    exint_view in[EXINT_PRODUCT_SLOTS] = {[EXINT_PRODUCT_INPUT] = terms->x,
                                          [EXINT_PRODUCT_WEIGHTS] = terms->w,
                                          [EXINT_PRODUCT_INPUT_ZERO] = terms->input_zero,
                                          [EXINT_PRODUCT_INPUT_SCALE] = terms->input_scale};
    exint_view out = terms->y;
    exint_step step = {.class = &class,
                       .params = &p,
                       .in = in,
                       .out = &out,
                       .in_count = EXINT_PRODUCT_SLOTS,
                       .out_count = 1,
                       .is_product = true,
                       .quantizes_input = terms->trained != NULL};
    step.multiply_adds = (uint64_t)exint_view_count(&out) * weights->inputs * weights->height * weights->width;
    return exint_add_step(call, &step, sizeof p);
}
