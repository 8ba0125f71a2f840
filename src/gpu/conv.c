#include "gpu/conv.h"

#include "gpu/choice.h"

#include <stdlib.h>
#include <string.h>

/* What a convolution keeps on the device, besides its filter's weights. */
typedef struct {
    uint8_t padding[EXINT_CUDA_PADDING];
    uint32_t arrivals[EXINT_GPU_MOST_SLICED_TILES];
    exint_cuda_channel channels[];
} conv_tables;

struct exint_gpu_conv {
    exint_heap *heap;
    exint_filter *filter;
    exint_window window;
    exint_gpu_recipe recipe;
    exint_cuda_conv launch; /* without the pointers of a run */
    bool has_residual, tables_are_current;
    conv_tables *tables, *device_tables; /* the first is the host's copy */
};

static size_t output_pixels(const exint_window *w) { return w->batch * w->y.output * w->x.output; }

exint_status exint_gpu_conv_replan(exint_gpu_conv *conv, const exint_conv_problem *problem, exint_error *error) {
    exint_filter *filter = conv->filter;
    const exint_weights *w = &filter->weights;
    const char *obstacle = exint_gpu_conv_obstacle(filter, problem);
    if (obstacle)
        return exint_fail(error, EXINT_INVALID, "algorithm '%s' does not apply: %s",
                          exint_conv_algorithm_name(problem->choice.algorithm), obstacle);
    exint_cuda_conv launch = {0};
    EXINT_TRY(
        exint_gpu_image(&problem->window, problem->input_type, w->groups, w->inputs, w->outputs, &launch.input, error));
    exint_gpu_recipe recipe = exint_gpu_choose(filter, problem);
    launch.steps = (unsigned)exint_gpu_steps(w, &recipe.layout);
    launch.tiling = recipe.tiling;
    EXINT_TRY(exint_gpu_weights(filter, &recipe.layout, &launch.weights, error));
    conv->window = problem->window;
    conv->recipe = recipe;
    conv->launch = launch;
    return EXINT_OK;
}

static size_t table_bytes(const exint_gpu_conv *conv) {
    return sizeof(conv_tables) + conv->filter->weights.outputs * sizeof(exint_cuda_channel);
}

exint_status exint_gpu_conv_create(exint_filter *filter, const exint_conv_problem *problem, exint_gpu_conv **conv,
                                   exint_error *error) {
    exint_gpu_conv *made;
    EXINT_TRY(exint_allocate_zeroed(&filter->context->heap, 1, sizeof *made, (void *)&made, error));
    made->heap = &filter->context->heap;
    made->filter = filter;
    exint_status status = exint_gpu_conv_replan(made, problem, error);
    if (status == EXINT_OK)
        status = exint_allocate_zeroed(made->heap, 1, table_bytes(made), (void *)&made->tables, error);
    if (status == EXINT_OK) status = exint_gpu_allocate(table_bytes(made), (void *)&made->device_tables, error);
    if (status == EXINT_OK)
        *conv = made;
    else
        exint_gpu_conv_destroy(made);
    return status;
}

void exint_gpu_conv_destroy(exint_gpu_conv *conv) {
    if (!conv) return;
    exint_gpu_free(conv->device_tables);
    exint_free(conv->heap, conv->tables);
    exint_free(conv->heap, conv);
}

static size_t count_tiles(const exint_gpu_conv *conv, unsigned tile) {
    return exint_gpu_tile_count(exint_gpu_size_of_product(&conv->filter->weights, &conv->window, &conv->recipe.layout),
                                tile);
}

bool exint_gpu_conv_set_tiling(exint_gpu_conv *conv, exint_cuda_tiling tiling) {
    const exint_gpu_layout *layout = &conv->recipe.layout;
    bool may_slice = count_tiles(conv, tiling.tile) <= EXINT_GPU_MOST_SLICED_TILES;
    if (layout->method == EXINT_GPU_PLAIN || !exint_gpu_has_tiling(tiling, layout->type) ||
        (tiling.slices > 1 && !may_slice))
        return false;
    conv->launch.tiling = tiling;
    return true;
}

exint_cuda_tiling exint_gpu_conv_tiling(const exint_gpu_conv *conv) { return conv->launch.tiling; }

exint_conv_choice exint_gpu_conv_chosen(const exint_gpu_conv *conv) { return conv->recipe.choice; }
size_t exint_gpu_conv_outputs(const exint_gpu_conv *conv) { return conv->filter->weights.outputs; }

/* The product multiplies codes as they are by weights less `shifts`, and the padding holds the zero point. */
static exint_cuda_channel constants_of(const exint_gpu_conv *conv, const exint_epilogue *e, size_t c) {
    const exint_filter *filter = conv->filter;
    exint_cuda_channel channel = {.bias = e->bias ? e->bias[c] : 0,
                                  .scale = e->scales ? e->scales[c] : e->scale,
                                  .offset = e->offsets ? e->offsets[c] : -0.0F,
                                  .low = e->lows ? e->lows[c] : e->codes.low,
                                  .high = e->highs ? e->highs[c] : e->codes.high};
    if (filter->weights.type == EXINT_FLOAT32) channel.offset += 0.0F; /* as on the CPU, a sum of 0 has no sign */
    if (conv->recipe.layout.type == EXINT_INT8) {
        channel.correction = (int32_t)((uint32_t)-e->input_zero * (uint32_t)filter->sums[c]);
        channel.weight_zero = filter->zeros[c] - filter->shifts[c];
    }
    return channel;
}

/* As exint_cuda_output.is_ordinary. No code is further than 255 from its zero point. */
static bool is_ordinary(const exint_gpu_conv *conv, const exint_epilogue *e, const exint_cuda_channel *channel,
                        size_t c) {
    bool total_fits = conv->filter->weights.type == EXINT_FLOAT32 ||
                      UINT8_MAX * conv->filter->magnitudes[c] + (uint64_t)llabs(channel->bias) <= INT32_MAX;
    return total_fits && isfinite(channel->scale) && isfinite(channel->offset) && channel->low == e->codes.low &&
           channel->high == e->codes.high;
}

exint_status exint_gpu_conv_set_epilogue(exint_gpu_conv *conv, const exint_epilogue *epilogue, void *stream,
                                         exint_error *error) {
    const exint_epilogue *e = epilogue;
    const exint_weights *w = &conv->filter->weights;
    if (e->input_zeros) return exint_fail(error, EXINT_UNSUPPORTED, "the GPU takes one zero point for the whole input");
    conv->has_residual = e->has_residual;
    conv->launch.input.zero = e->input_zero;
    conv->launch.output = (exint_cuda_output){.type = e->output_type,
                                              .pitch = conv->window.output_pitch,
                                              .groups = (unsigned)w->groups,
                                              .channels = (unsigned)(w->outputs / w->groups),
                                              .table = conv->device_tables->channels,
                                              .act = e->act,
                                              .post_scale = e->post_scale,
                                              .rounding = e->rounding,
                                              .codes = e->codes,
                                              .is_ordinary = true,
                                              .low = e->low,
                                              .high = e->high,
                                              .add = e->add,
                                              .add_low = e->add_low,
                                              .add_high = e->add_high};
    conv->launch.padding = e->input_zero ? conv->device_tables->padding : NULL;
    conv->launch.arrivals = conv->device_tables->arrivals;

    /* Most callers give the same one each time, and a copy takes as long as a small kernel. */
    conv_tables *tables = conv->tables;
    conv->tables_are_current &= tables->padding[0] == (uint8_t)e->input_zero;
    memset(tables->padding, e->input_zero, sizeof tables->padding);
    for (size_t c = 0; c < w->outputs; c++) {
        exint_cuda_channel channel = constants_of(conv, e, c);
        const size_t used = offsetof(exint_cuda_channel, high) + sizeof channel.high;
        conv->launch.output.is_ordinary &= is_ordinary(conv, e, &channel, c);
        conv->tables_are_current &= memcmp(&tables->channels[c], &channel, used) == 0;
        memcpy(&tables->channels[c], &channel, used);
    }
    if (conv->tables_are_current) return EXINT_OK;
    EXINT_TRY(exint_gpu_call(copy, error, conv->device_tables, tables, table_bytes(conv), stream));
    conv->tables_are_current = true;
    return EXINT_OK;
}

static exint_cuda_axis pointwise(unsigned size) { return (exint_cuda_axis){size, size, 1, 1, 1, 0}; }

/* Whether the product needs a copy of its input; if so, that copy and the image which it makes. Where channels are not
 * whole chunks, the copy spreads out the rows of windows, and so pads a row at a time in place of each tap. */
static bool plan_unrolling(const exint_gpu_conv *conv, uintptr_t input_address, exint_cuda_unrolling *unrolling,
                           exint_cuda_image *unrolled) {
    const exint_cuda_image *in = &conv->launch.input;
    exint_type type = conv->recipe.layout.type == EXINT_INT8 ? in->type : conv->recipe.layout.type;
    bool has_whole_chunks = exint_gpu_padded(in->channels, type) == in->channels;
    if (has_whole_chunks && type == in->type && exint_gpu_padded(in->pitch, type) == in->pitch &&
        input_address % EXINT_CUDA_CHUNK == 0)
        return false;
    *unrolling = (exint_cuda_unrolling){*in, .type = type};
    *unrolled = *in;
    if (has_whole_chunks)
        unrolling->input.x = pointwise(in->x.input);
    else
        unrolled->x = pointwise(in->x.output);
    unrolling->width = (unsigned)exint_gpu_padded((size_t)unrolling->input.x.kernel * in->channels, type);
    unrolled->type = type;
    unrolled->channels = unrolling->width;
    unrolled->pitch = (size_t)in->groups * unrolling->width;
    return true;
}

static size_t side_of(const exint_gpu_layout *layout) { return layout->tile + layout->reach - 1; }

/* Offsets in the scratch memory. It begins with the input, where that is unrolled or transformed. */
typedef struct {
    size_t sums; /* Winograd's products, or the window sums */
    size_t partial_sums, end;
} scratch_layout;

static scratch_layout lay_out_scratch(const exint_gpu_conv *conv, uintptr_t input_address) {
    const exint_gpu_layout *layout = &conv->recipe.layout;
    const exint_weights *w = &conv->filter->weights;
    const exint_cuda_tiling tiling = conv->launch.tiling;
    size_t size = exint_type_size(layout->type), input = 0, sums = 0, partial_sums = 0;
    exint_cuda_unrolling unrolling;
    exint_cuda_image image;
    if (layout->method == EXINT_GPU_WINOGRAD) {
        size_t elements = exint_gpu_winograd_tiles(&conv->window, layout->tile) * side_of(layout) * side_of(layout);
        input = elements * exint_gpu_padded(w->inputs, layout->type) * size;
        sums = elements * w->outputs * sizeof(float);
    } else if (layout->method == EXINT_GPU_PRODUCT) {
        if (plan_unrolling(conv, input_address, &unrolling, &image))
            input = exint_checked_mul((size_t)image.batch * image.y.input * image.x.input, image.pitch * size);
        if (!conv->filter->fits_bytes) sums = output_pixels(&conv->window) * w->groups * sizeof(int32_t);
    }
    if (tiling.slices > 1) {
        const exint_cuda_tile *tile = &exint_cuda_tiles[tiling.tile];
        partial_sums =
            count_tiles(conv, tiling.tile) * tiling.slices * (size_t)(tile->pixels * tile->outputs) * sizeof(int32_t);
    }
    scratch_layout at = {0};
    (void)exint_reserve(&at.end, input);
    at.sums = exint_reserve(&at.end, sums);
    at.partial_sums = exint_reserve(&at.end, partial_sums);
    return at;
}

size_t exint_gpu_conv_scratch_bytes(const exint_gpu_conv *conv, uintptr_t input_address) {
    return lay_out_scratch(conv, input_address).end;
}

static exint_cuda_output bare_sums(void *data, exint_type type, unsigned groups, unsigned channels) {
    return (exint_cuda_output){data, type, (size_t)groups * channels, groups, .channels = channels};
}

static exint_status run_product(const exint_gpu_conv *conv, exint_cuda_conv *launch, void *unrolled, int32_t *sums,
                                void *stream, exint_error *error) {
    const void *input = launch->input.data;
    exint_cuda_unrolling unrolling;
    if (plan_unrolling(conv, (uintptr_t)input, &unrolling, &launch->input)) {
        unrolling.input.data = input;
        launch->input.data = unrolling.output = unrolled;
        EXINT_TRY(exint_gpu_call(unroll, error, &unrolling, stream));
    }
    if (!conv->filter->fits_bytes) {
        const char *ones =
            (const char *)launch->weights + conv->filter->weights.outputs * launch->steps * EXINT_CUDA_STEP;
        exint_cuda_conv summing = *launch;
        summing.output = bare_sums(sums, EXINT_INT32, launch->input.groups, 1);
        summing.weights = ones;
        summing.tiling =
            exint_gpu_quickest_whole_tiling((exint_gpu_product_size){.groups = launch->input.groups,
                                                                     .pixels = output_pixels(&conv->window),
                                                                     .outputs = 1,
                                                                     .steps = launch->steps});
        EXINT_TRY(exint_gpu_call(product, error, &summing, stream));
        launch->output.window_sums = sums;
    }
    return exint_gpu_call(product, error, launch, stream);
}

static exint_status run_winograd(const exint_gpu_conv *conv, const exint_cuda_conv *launch, void *v, float *m,
                                 void *stream, exint_error *error) {
    const exint_gpu_layout *layout = &conv->recipe.layout;
    exint_winograd_matrices matrices;
    exint_gpu_winograd_matrices(layout, &matrices);
    unsigned side = (unsigned)side_of(layout), width = (unsigned)exint_gpu_padded(launch->input.channels, layout->type);
    exint_cuda_transform transform = {launch->input, launch->output, v, layout->type, (unsigned)layout->tile,
                                      side,          .width = width};
    _Static_assert(sizeof transform.matrix == sizeof matrices.form.input, "the matrices must have one shape");
    memcpy(transform.matrix, matrices.form.input, sizeof matrices.form.input);
    EXINT_TRY(exint_gpu_call(transform_input, error, &transform, stream));

    exint_cuda_conv products = *launch;
    products.input = (exint_cuda_image){v,
                                        layout->type,
                                        .pitch = (size_t)side * side * width,
                                        .batch = (unsigned)exint_gpu_winograd_tiles(&conv->window, layout->tile),
                                        .y = pointwise(1),
                                        .x = pointwise(1),
                                        .groups = side * side,
                                        .channels = width};
    products.output = bare_sums(m, EXINT_FLOAT32, side * side, launch->output.channels);
    EXINT_TRY(exint_gpu_call(product, error, &products, stream));

    transform.tiles = m, transform.type = EXINT_FLOAT32, transform.width = launch->output.channels;
    memset(transform.matrix, 0, sizeof transform.matrix);
    memcpy(transform.matrix, matrices.form.output, sizeof matrices.form.output);
    return exint_gpu_call(transform_output, error, &transform, stream);
}

exint_status exint_gpu_conv_run(const exint_gpu_conv *conv, const exint_conv_io *io, void *stream, exint_error *error) {
    if (output_pixels(&conv->window) == 0) return EXINT_OK;
    exint_cuda_conv launch = conv->launch;
    launch.input.data = io->input;
    launch.output.data = io->output;
    launch.output.row_scales = io->row_scales;
    launch.output.residual = conv->has_residual ? io->residual : NULL;
    launch.output.residual_pitch = io->residual_pitch;
    scratch_layout at = lay_out_scratch(conv, (uintptr_t)io->input);
    void *sums = at.end ? (char *)io->scratch + at.sums : NULL;
    launch.partial_sums = at.end ? (char *)io->scratch + at.partial_sums : NULL;
    switch (conv->recipe.layout.method) {
    case EXINT_GPU_PRODUCT: return run_product(conv, &launch, io->scratch, sums, stream, error);
    case EXINT_GPU_WINOGRAD: return run_winograd(conv, &launch, io->scratch, sums, stream, error);
    default: return exint_gpu_call(plain, error, &launch, stream);
    }
}
