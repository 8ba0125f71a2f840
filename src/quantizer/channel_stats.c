#include "quantizer/channel_stats.h"

exint_status exint_channel_stats_expect(exint_channel_stats *stats, const exint_shape *shape, exint_arena *arena,
                                        exint_error *error) {
    if (!exint_shape_count(shape)) return EXINT_OK;
    int axis = stats->are_last ? shape->rank - 1 : 1;
    stats->is_irregular |= axis < 0 || axis >= shape->rank;
    if (stats->is_irregular) return EXINT_OK;
    size_t count = (size_t)shape->dims[axis];
    if (stats->channels) {
        stats->is_irregular = shape->rank != stats->rank || count != stats->count;
        return EXINT_OK;
    }
    stats->rank = shape->rank, stats->axis = axis, stats->count = count;
    return exint_arena_take(arena, count, sizeof *stats->channels, (void *)&stats->channels, error);
}

static inline void add_value(exint_channel *channel, float value) {
    channel->min = value < channel->min ? value : channel->min;
    channel->max = value > channel->max ? value : channel->max;
    channel->sum += value;
    channel->sum_of_squares += (double)value * value;
}

/* In two halves, so that each addition need not wait for the last. */
static void add_run(exint_channel *channel, const float *values, size_t count) {
    exint_channel even = *channel, odd = {0};
    for (size_t i = 0; i + 1 < count; i += 2) add_value(&even, values[i]), add_value(&odd, values[i + 1]);
    if (count % 2) add_value(&even, values[count - 1]);
    *channel = (exint_channel){.min = odd.min < even.min ? odd.min : even.min,
                               .max = odd.max > even.max ? odd.max : even.max,
                               .sum = even.sum + odd.sum,
                               .sum_of_squares = even.sum_of_squares + odd.sum_of_squares};
}

void exint_channel_stats_add(exint_channel_stats *stats, const exint_constant *tensor) {
    size_t count = exint_shape_count(&tensor->shape);
    if (!count || stats->is_irregular) return;
    size_t run = exint_shape_span(&tensor->shape, stats->axis + 1, stats->rank);
    for (const float *values = tensor->data, *end = values + count; values < end; values += stats->count * run)
        if (run == 1)
            for (size_t c = 0; c < stats->count; c++) add_value(&stats->channels[c], values[c]);
        else
            for (size_t c = 0; c < stats->count; c++) add_run(&stats->channels[c], values + c * run, run);
    stats->rows += count / stats->count;
}
