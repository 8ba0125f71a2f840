/* GridSample of images. */
#include "kernels/resample.h"
#include "nodes/inputs.h"
#include "nodes/kinds.h"
#include "ops/ranges.h"
#include "steps/convert.h"
#include "steps/copy.h"

#include <string.h>

typedef enum { ZEROS, BORDER, REFLECTION } padding_mode;

typedef struct {
    const exint_resample_kernels *kernels;
    size_t pitch;
    int padding;
    bool is_nearest, aligns_corners;
} sampling;

/* From a grid's -1 to 1, to pixels. */
static float place_along(const sampling *s, float given, int64_t size) {
    float low = s->aligns_corners ? 0 : -0.5F, span = (float)(size - s->aligns_corners), at = (given + 1) / 2 * span;
    if (s->padding == REFLECTION && (at < 0 || at > span)) at = span - fabsf(fmodf(fabsf(at), 2 * span) - span);
    at += low;
    if (s->padding != ZEROS) at = fminf(fmaxf(at, 0), (float)(size - 1));
    return s->is_nearest ? rintf(at) : at;
}

static void sample_pixels(const void *job, size_t first, size_t count) {
    const exint_step *step = job;
    const sampling *s = step->params;
    const int64_t *dims = step->in->shape.dims;
    size_t channels = (size_t)dims[1], each_image = exint_shape_span(&step->out->shape, 2, 4);
    for (size_t pixel = first; pixel < first + count; pixel++) {
        const float *point = (const float *)exint_view_data(&step->in[1]) + 2 * pixel;
        float x = place_along(s, point[0], dims[3]), y = place_along(s, point[1], dims[2]), weights[4];
        size_t places[4], taps = 0;
        for (int corner = 0; corner < 4; corner++) {
            double column = (double)floorf(x) + (corner & 1), row = (double)floorf(y) + (corner >> 1);
            weights[taps] = (float)((1 - fabs(x - column)) * (1 - fabs(y - row)));
            if (weights[taps] > 0 && column >= 0 && column < (double)dims[3] && row >= 0 && row < (double)dims[2])
                places[taps++] =
                    (size_t)(((int64_t)(pixel / each_image) * dims[2] + (int64_t)row) * dims[3] + (int64_t)column);
        }
        float *to = (float *)exint_view_data(step->out) + pixel * channels;
        if (taps)
            s->kernels->blend(1, channels, (exint_taps){taps, places, weights}, exint_view_data(step->in), s->pitch,
                              to);
        else
            memset(to, 0, channels * sizeof *to);
    }
}

static exint_status run_sampling(const exint_step *step, const exint_run *run) {
    enum { FLOATS_A_CHANNEL = 5, FLOATS_A_PIXEL = 64 };
    size_t channels = (size_t)step->out->shape.dims[1];
    exint_for_ranges(run->context, sample_pixels, step, exint_view_count(step->out) / channels,
                     (FLOATS_A_CHANNEL * channels + FLOATS_A_PIXEL) * sizeof(float));
    return EXINT_OK;
}

static exint_status prepare_grid_sample(exint_call *call) {
    static const exint_step_class class = {.run = run_sampling};
    exint_view *x = call->in, *grid = &call->in[1];
    sampling s = {.kernels = exint_resample_kernels_for(call->builder->options.context->isa),
                  .aligns_corners = exint_int_attribute(call->node, "align_corners", 0)};
    int mode;
    EXINT_TRY(exint_read_choice(call, "mode", "linear nearest", &mode));
    EXINT_TRY(exint_read_choice(call, "padding_mode", "zeros border reflection", &s.padding));
    s.is_nearest = mode;
    if (x->form.type != EXINT_FLOAT32) return exint_fail_type(call, x->form.type);
    const int64_t *dims = grid->shape.dims;
    if (x->shape.rank != 4 ||
        !exint_shape_equal(&grid->shape, &(exint_shape){4, {x->shape.dims[0], dims[1], dims[2], 2}}))
        return exint_fail(call->error, x->shape.rank != 4 ? EXINT_UNSUPPORTED : EXINT_INVALID,
                          "its inputs have shapes %s and %s; exint supports [N,C,H,W] and [N,h,w,2]",
                          exint_shape_text(&x->shape).text, exint_shape_text(&grid->shape).text);
    exint_shape shape = {4, {dims[0], x->shape.dims[1], dims[1], dims[2]}};
    EXINT_TRY(exint_arrange_pixels(call, x, 1, &s.pitch));
    EXINT_TRY(exint_convert(call, grid, exint_plain(EXINT_FLOAT32)));
    EXINT_TRY(exint_arrange(call, grid, exint_row_major()));
    EXINT_TRY(exint_new_view(call, &shape, exint_order_with_last(4, 1), call->out));
    exint_step step = {.class = &class, .params = &s, .in = x, .out = call->out, .in_count = 2, .out_count = 1};
    return exint_add_step(call, &step, sizeof s);
}

const exint_node_kind exint_grid_sample_kind = {.prepare = prepare_grid_sample};
