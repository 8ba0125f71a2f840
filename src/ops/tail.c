#include "ops/tail.h"

/* `floats` is NULL if the product's result is in the output. */
static void apply(const exint_tail *tail, exint_tail_part part, const float *floats) {
    exint_tile tile = {.rows = tail->loop.axes[0], .columns = tail->loop.axes[1]};
    bool is_one_row = true;
    for (size_t i = 0; i < tail->loop.operands; i++) {
        if (tail->data[i]) {
            tile.data[i] = tail->data[i] + (ptrdiff_t)part.first_pixel * tile.rows.strides[i] +
                           (ptrdiff_t)part.first_channel * tile.columns.strides[i];
            tile.rows.strides[i] *= (ptrdiff_t)part.pixel_step;
        } else {
            tile.data[i] = floats ? (char *)floats : tile.data[0];
            tile.rows.strides[i] = floats ? (ptrdiff_t)(part.channels * sizeof *floats) : tile.rows.strides[0];
        }
        is_one_row &= tile.rows.strides[i] == (ptrdiff_t)part.channels * tile.columns.strides[i];
    }
    tile.rows.size = is_one_row ? 1 : part.pixels;
    tile.columns.size = is_one_row ? part.pixels * part.channels : part.channels;
    exint_for_each_in_tile(&tile, &tail->loop, tail->row, tail->params);
}

void exint_apply_tail(const exint_tail *tail, size_t first_pixel, size_t pixels, size_t first_channel,
                      size_t channels) {
    if (tail && !tail->narrows) apply(tail, (exint_tail_part){first_pixel, pixels, 1, first_channel, channels}, NULL);
}

void exint_apply_narrowing_tail(const exint_tail *tail, exint_tail_part part, const float *floats) {
    apply(tail, part, floats);
}

void exint_apply_whole_tail(const exint_context *context, const exint_tail *tail) {
    if (tail->narrows) return;
    exint_loop loop = tail->loop;
    char *data[EXINT_LOOP_OPERANDS];
    for (size_t i = 0; i < loop.operands; i++) {
        data[i] = tail->data[tail->data[i] ? i : 0];
        if (!tail->data[i]) loop.axes[0].strides[i] = loop.axes[0].strides[0];
    }
    exint_loop_simplify(&loop);
    exint_for_each(context, &loop, data, tail->row, tail->params);
}
