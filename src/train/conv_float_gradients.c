/* A convolution's gradients in float: both are contractions with the image's windows written out. Images are taken a
 * few at a time, to bound that memory. */
#include "base/size.h"
#include "train/backend.h"
#include "train/conv_gradients.h"
#include "train/dot.h"

enum { MOST_WINDOW_ELEMENTS = 1 << 22 };

static const exint_train_product in_float;

typedef struct {
    exint_strided windows; /* over the spread-out gradient */
    const float *parts;    /* dense, in the same shape */
} gathering;

/* Windows overlap, so one task adds up a whole image, in a fixed order. */
static void add_windows(const void *argument, size_t image, size_t thread) {
    (void)thread;
    const gathering *job = argument;
    exint_strided taps = job->windows;
    taps.rank = WINDOW_RANK - 1;
    taps.shape[GROUP] *= taps.shape[CHANNEL];
    exint_strided_complete(&taps);
    for (size_t rows = taps.rows / taps.shape[IMAGE], row = image * rows; row < (image + 1) * rows; row++) {
        float *to = (float *)exint_strided_strip(&taps, row, 0).data;
        for (size_t c = 0; c < taps.length; c++) to[c] += job->parts[row * taps.length + c];
    }
}

/* One tap's windows do not overlap. From the last tap to the first, a pixel gets its terms in add_windows' order. */
static exint_status add_taps_on_device(const exint_work *work, const exint_strided *windows,
                                       const exint_strided *parts) {
    exint_strided to = *windows, from = *parts;
    to.shape[KY] = to.shape[KX] = 1;
    for (ptrdiff_t ky = (ptrdiff_t)windows->shape[KY] - 1; ky >= 0; ky--)
        for (ptrdiff_t kx = (ptrdiff_t)windows->shape[KX] - 1; kx >= 0; kx--) {
            to.data = windows->data + ky * to.strides[KY] + kx * to.strides[KX];
            from.data = parts->data + ky * from.strides[KY] + kx * from.strides[KX];
            EXINT_TRY(exint_backend_of(work)->add(work, &to, &from));
        }
    return EXINT_OK;
}

/* `g` is the output's gradient and `weights` HWIO, both grouped. */
static exint_status add_image_gradient(exint_work *work, const exint_train_geometry *geometry, const exint_strided *g,
                                       const exint_strided *weights, const exint_strided *gradient) {
    exint_strided spread, like = *gradient, to = *gradient;
    like.type = EXINT_FLOAT32, like.data = NULL;
    EXINT_TRY(exint_spread_image(work, geometry, &like, &spread));
    gathering job = {.windows = exint_windows_of(geometry, &spread)};
    exint_contraction c = {&in_float,
                           {{*g, .roles = {{{1, {3}}, {3, {0, 1, 2}}, {1, {4}}}}},
                            {*weights, .roles = {{{1, {3}}, {3, {0, 1, 2}}, {1, {4}}}}}},
                           .output_roles = {{{1, {GROUP}}, {3, {IMAGE, Y, X}}, {3, {KY, KX, CHANNEL}}}},
                           .is_backward = true};
    EXINT_TRY(exint_work_tensor(work, &job.windows, EXINT_FLOAT32, &c.output));
    EXINT_TRY(exint_contract(work, &c));
    job.parts = (const float *)c.output.data;
    if (exint_backend_of(work))
        EXINT_TRY(add_taps_on_device(work, &job.windows, &c.output));
    else
        exint_pool_run(work->context->pool, add_windows, &job, spread.shape[0]);

    EXINT_TRY(exint_work_fill(work, &to, 0)); /* for what was cropped */
    exint_match_spread(geometry, &to, &spread);
    return exint_work_copy(work, &spread, &to);
}

/* `total` lies as [group][output][ky][kx][channel]. */
static exint_status add_weight_gradient(exint_work *work, const exint_train_geometry *geometry, const exint_strided *g,
                                        const exint_strided *images, const exint_strided *total) {
    exint_strided spread;
    EXINT_TRY(exint_spread_image(work, geometry, images, &spread));
    exint_contraction c = {
        &in_float,
        {{*g, .roles = {{{1, {3}}, {1, {4}}, {3, {0, 1, 2}}}}},
         {exint_windows_of(geometry, &spread), .roles = {{{1, {GROUP}}, {3, {KY, KX, CHANNEL}}, {3, {IMAGE, Y, X}}}}}},
        .output = *total,
        .output_roles = {{{1, {3}}, {1, {4}}, {3, {0, 1, 2}}}},
        .is_backward = true,
        .accumulates = true};
    return exint_contract(work, &c);
}

static exint_status start_total(exint_work *work, const exint_strided *gradient, exint_strided *total) {
    EXINT_TRY(exint_work_tensor(work, gradient, EXINT_FLOAT32, total));
    EXINT_TRY(exint_work_fill(work, total, 0));
    for (int axis = 0; axis < 3; axis++) total->strides[axis] /= (ptrdiff_t)exint_max(total->length, 1);
    total->strides[3] = (ptrdiff_t)(total->rows * sizeof(float));
    return EXINT_OK;
}

static size_t images_at_once(const exint_train_geometry *geometry, const exint_strided *output,
                             const exint_strided *kernel) {
    size_t elements = exint_checked_mul(output->shape[1] * output->shape[2], kernel->rows * geometry->groups);
    return exint_max(MOST_WINDOW_ELEMENTS / exint_max(elements, 1), 1);
}

exint_status exint_float_image_gradient(exint_work *work, const exint_conv_gradient *job) {
    size_t batch = job->output.values.shape[0], groups = job->geometry->groups;
    size_t together = images_at_once(job->geometry, &job->output.values, &job->saved.values);
    exint_strided weights = exint_grouped(job->saved.values, groups);
    for (size_t first = 0; first < batch; first += together) {
        size_t count = exint_min(together, batch - first);
        exint_work own = exint_part_of(work);
        exint_strided g = exint_grouped(exint_slice(job->output.values, 0, first, 1, count), groups);
        exint_strided part = exint_slice(job->result, 0, first, 1, count);
        EXINT_TRY(exint_work_free(&own, add_image_gradient(&own, job->geometry, &g, &weights, &part)));
    }
    return EXINT_OK;
}

exint_status exint_float_weight_gradient(exint_work *work, const exint_conv_gradient *job) {
    size_t batch = job->output.values.shape[0], groups = job->geometry->groups;
    size_t together = images_at_once(job->geometry, &job->output.values, &job->result);
    exint_strided total;
    EXINT_TRY(start_total(work, &job->result, &total));
    exint_strided grouped_total = exint_grouped(total, groups);
    for (size_t first = 0; first < batch; first += together) {
        size_t count = exint_min(together, batch - first);
        exint_work own = exint_part_of(work);
        exint_strided g = exint_grouped(exint_slice(job->output.values, 0, first, 1, count), groups);
        exint_strided part = exint_slice(job->saved.values, 0, first, 1, count);
        EXINT_TRY(exint_work_free(&own, add_weight_gradient(&own, job->geometry, &g, &part, &grouped_total)));
    }
    return exint_work_copy(work, &total, &job->result);
}
