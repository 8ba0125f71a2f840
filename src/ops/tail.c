#include "ops/tail.h"

void exint_apply_tail(const exint_tail *tail, size_t first_pixel, size_t pixels, size_t first_channel,
                      size_t channels) {
    if (!tail) return;
    exint_tile tile = {.rows = tail->loop.axes[0], .columns = tail->loop.axes[1]};
    bool is_one_row = true;
    for (size_t i = 0; i < tail->loop.operands; i++) {
        tile.data[i] = tail->data[i] + (ptrdiff_t)first_pixel * tile.rows.strides[i] +
                       (ptrdiff_t)first_channel * tile.columns.strides[i];
        is_one_row &= tile.rows.strides[i] == (ptrdiff_t)channels * tile.columns.strides[i];
    }
    tile.rows.size = is_one_row ? 1 : pixels;
    tile.columns.size = is_one_row ? pixels * channels : channels;
    exint_for_each_in_tile(&tile, &tail->loop, tail->row, tail->params);
}

void exint_apply_whole_tail(const exint_context *context, const exint_tail *tail) {
    exint_loop loop = tail->loop;
    exint_loop_simplify(&loop);
    exint_for_each(context, &loop, tail->data, tail->row, tail->params);
}
