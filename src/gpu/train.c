#include "gpu/train.h"

#include "gpu/choice.h"
#include "gpu/device.h"

#include <limits.h>

/* The steps of bytes whose sum fits int32, whatever they are. */
enum { STEPS_OF_BYTES = INT32_MAX / (128 * 128) / EXINT_CUDA_STEP };

exint_status exint_gpu_packed_create(exint_work *work, exint_type type, bool is_right, size_t count, size_t outer,
                                     size_t depth, exint_packed *packed) {
    size_t bytes = exint_round_up(exint_max(depth * exint_type_size(type), 1), EXINT_CUDA_STEP);
    if (bytes > EXINT_CUDA_MOST_ITEMS)
        return exint_fail(work->error, EXINT_LIMIT, "the GPU sums at most 2^31 bytes of codes; found %zu", bytes);
    *packed = (exint_packed){.type = type, .is_right = is_right, .outer = outer, .depth = depth, .depth_bytes = bytes};
    return exint_work_take(work, exint_checked_mul(count, outer), bytes, (void *)&packed->data);
}

/* A shard is one product, whose groups are the batch. So the left side is [shard][outer][batch][depth], and the right
 * [shard][batch][outer][depth]. */
static exint_cuda_matrices packed_matrices(const exint_packed *p, size_t batch) {
    size_t row = p->depth_bytes / exint_type_size(p->type);
    return (exint_cuda_matrices){p->data,
                                 p->type,
                                 (ptrdiff_t)(p->is_right ? p->outer * row : row),
                                 (ptrdiff_t)(batch * p->outer * row),
                                 (ptrdiff_t)(p->is_right ? row : batch * row),
                                 1};
}

static exint_cuda_matrices in_shards(const exint_matrices *m, size_t depth) {
    ptrdiff_t size = m->type ? (ptrdiff_t)exint_type_size(m->type) : 1, along = m->strides[EXINT_DEPTH] / size;
    return (exint_cuda_matrices){
        m->data, m->type, m->strides[EXINT_BATCH] / size, along * (ptrdiff_t)depth, m->strides[EXINT_OUTER] / size,
        along};
}

exint_status exint_gpu_encode(exint_work *work, const exint_encoding *encoding) {
    const exint_encoding *e = encoding;
    const size_t *sizes = e->source.sizes, depth = sizes[EXINT_DEPTH] / e->shards;
    exint_cuda_encoding launch = {sizes[EXINT_BATCH],
                                  e->shards,
                                  sizes[EXINT_OUTER],
                                  depth,
                                  .source = in_shards(&e->source, depth),
                                  .factors = e->factors,
                                  .has_halves = e->has_halves,
                                  .is_coded = e->is_coded,
                                  .dequantizes = e->dequantizes,
                                  .scheme = e->scheme,
                                  .steps = e->steps,
                                  .codes = in_shards(&e->codes, depth),
                                  .reals = in_shards(&e->reals, depth)};
    if (e->packed) {
        launch.packed = packed_matrices(e->packed, launch.batch);
        launch.packed_depth = e->packed->depth_bytes / exint_type_size(e->packed->type);
    }
    if (!e->is_coded) {
        exint_strided largest = exint_float_vector(NULL, launch.batch * launch.shards * launch.outer);
        EXINT_TRY(exint_work_tensor(work, &largest, EXINT_FLOAT32, &largest));
        EXINT_TRY(exint_work_fill(work, &largest, 0));
        launch.largest = (uint32_t *)largest.data;
    }
    return exint_gpu_call(encode, work->error, &launch, work->stream);
}

/* Settles how the sums are taken, and queues the product. */
static exint_status contract(const exint_work *work, exint_cuda_contraction *c) {
    exint_cuda_conv *conv = &c->conv;
    size_t pixels = (size_t)conv->input.batch * conv->input.y.output * conv->input.x.output;
    conv->output.groups = conv->input.groups;
    conv->tiling = exint_gpu_quickest_whole_tiling((exint_gpu_product_size){
        .groups = conv->input.groups, .pixels = pixels, .outputs = conv->output.channels, .steps = conv->steps});
    if (conv->input.type == EXINT_INT8) c->stretch = STEPS_OF_BYTES;
    return exint_gpu_call(contract, work->error, c, work->stream);
}

exint_status exint_gpu_multiply_packed(exint_work *work, const exint_multiplication *m) {
    const exint_packed *left = &m->left.packed, *right = &m->right.packed;
    const exint_cuda_axis point = {1, 1, 1, 1, 1, 0};
    ptrdiff_t size = (ptrdiff_t)exint_type_size(m->output_type);
    size_t row = left->depth_bytes / exint_type_size(left->type);
    exint_cuda_contraction c = {{{left->data, left->type, m->batch * row, (unsigned)left->outer, point, point,
                                  (unsigned)m->batch, .channels = (unsigned)row},
                                 {m->output, m->output_type, .channels = (unsigned)right->outer},
                                 right->data,
                                 .steps = (unsigned)(left->depth_bytes / EXINT_CUDA_STEP)},
                                .stretch = m->sums_in_blocks ? EXINT_FLOATS_A_STRETCH * sizeof(float) / EXINT_CUDA_STEP
                                                             : UINT_MAX,
                                .is_plain = m->left.has_halves || m->right.has_halves,
                                .left_has_halves = m->left.has_halves,
                                .right_has_halves = m->right.has_halves,
                                .depth = (unsigned)left->depth,
                                .accumulator = m->accumulator,
                                .columns_first = m->right_step_first,
                                .accumulates = m->accumulates,
                                .row_steps = m->left.steps,
                                .column_steps = m->right.steps,
                                .row_steps_pitch = m->shards * left->outer,
                                .column_steps_pitch = m->shards * right->outer,
                                .group_stride = m->batch_stride / size,
                                .row_stride = m->row_stride / size,
                                .column_stride = 1};
    for (size_t shard = 0; shard < m->shards; shard++) {
        if (shard + 1 == m->shards) c.bias = m->bias;
        EXINT_TRY(contract(work, &c));
        c.conv.input.data = (const char *)c.conv.input.data + m->batch * left->outer * left->depth_bytes;
        c.conv.weights = (const char *)c.conv.weights + m->batch * right->outer * right->depth_bytes;
        c.row_steps += left->outer, c.column_steps += right->outer;
        c.accumulates = true;
    }
    return EXINT_OK;
}

/* Makes the tensor a dense copy, with zeros that pad its last axis to `channels`, and each item of its first axis to a
 * multiple of `bytes`. */
static exint_status pad(exint_work *work, size_t channels, size_t bytes, exint_strided *tensor) {
    exint_strided from = *tensor;
    tensor->shape[from.rank - 1] = channels;
    *tensor = exint_strided_dense(tensor, from.type, NULL);
    size_t item = exint_round_up((size_t)tensor->strides[0], bytes);
    EXINT_TRY(exint_work_take(work, from.shape[0], item, (void *)&tensor->data));
    exint_strided whole = exint_float_vector((float *)tensor->data, from.shape[0] * item / sizeof(float));
    if (channels > from.length || item > (size_t)tensor->strides[0]) EXINT_TRY(exint_work_fill(work, &whole, 0));
    tensor->shape[from.rank - 1] = from.length, tensor->strides[0] = (ptrdiff_t)item;
    return exint_work_copy(work, &from, tensor);
}

exint_status exint_gpu_convolve(exint_work *work, const exint_layer_spec *spec, const exint_layer_call *call) {
    enum { FEW_PRODUCTS = 16 }; /* for a tap of one group, beside the 1024 or more that a tile would take */
    static const exint_roles pixels_by_channels = {{{0}, {3, {0, 1, 2}}, {1, {3}}}};
    exint_strided input = call->input, weights = spec->weights;
    exint_type type = input.type;
    size_t groups = spec->groups, outputs = weights.shape[0] / groups, depth = weights.length;
    bool is_plain = depth * outputs <= FEW_PRODUCTS;
    size_t channels = is_plain ? depth : exint_gpu_padded(depth, type);
    exint_window window = call->window;
    window.input_pitch = (size_t)input.row_stride / exint_type_size(type);
    uintptr_t addresses = is_plain ? 0 : (uintptr_t)input.data | (uintptr_t)input.row_stride;
    if (channels > depth || !exint_strided_is_plain(&input) || addresses % EXINT_CUDA_CHUNK != 0) {
        input = exint_grouped(input, groups);
        EXINT_TRY(pad(work, channels, 1, &input));
        window.input_pitch = groups * channels;
    }
    EXINT_TRY(pad(work, channels, EXINT_CUDA_STEP, &weights));
    exint_matrices out;
    EXINT_TRY(exint_write_matrices(work, &call->output, &pixels_by_channels, call->output.type, &out));
    ptrdiff_t size = (ptrdiff_t)exint_type_size(out.type), column_stride = out.strides[EXINT_DEPTH] / size;
    exint_cuda_contraction c = {{.output = {out.data, out.type, .channels = (unsigned)outputs},
                                 .weights = weights.data,
                                 .steps = (unsigned)(weights.strides[0] / EXINT_CUDA_STEP)},
                                .stretch = UINT_MAX,
                                .is_plain = is_plain,
                                .depth = (unsigned)depth,
                                .row_steps = (const float *)call->row_scales.data,
                                .column_steps = (const float *)call->scales.data,
                                .bias = (const float *)call->residual.data,
                                .column_steps_pitch = outputs,
                                .bias_pitch = outputs,
                                .group_stride = (ptrdiff_t)outputs * column_stride,
                                .row_stride = out.strides[EXINT_OUTER] / size,
                                .column_stride = column_stride};
    EXINT_TRY(exint_gpu_image(&window, type, groups, channels, weights.shape[0], &c.conv.input, work->error));
    c.conv.input.data = input.data;
    EXINT_TRY(contract(work, &c));
    return exint_write_back(work, &out);
}
