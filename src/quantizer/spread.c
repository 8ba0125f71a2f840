#include "quantizer/spread.h"

#include <math.h>
#include <string.h>

enum { MOST_STEPS = 16 };

typedef enum { UNKNOWN, SECOND, LAST } channel_axis;

static channel_axis axis_of(const exint_node *node) {
    exint_op op = node->op;
    if (op == EXINT_OP_CONV || op == EXINT_OP_CONV_TRANSPOSE || op == EXINT_OP_BATCH_NORMALIZATION) return SECOND;
    return op == EXINT_OP_MATMUL || op == EXINT_OP_GEMM || op == EXINT_OP_LAYER_NORMALIZATION ? LAST : UNKNOWN;
}

static bool may_move_axes(const exint_node *node) {
    return node->op == EXINT_OP_TRANSPOSE || node->op == EXINT_OP_RESHAPE || node->op == EXINT_OP_EINSUM;
}

/* Follows the first computed input of each writer, or the first output of each reader. */
static channel_axis search(const exint_value *value, bool is_forward) {
    for (int step = 0; step < MOST_STEPS; step++) {
        const exint_operand *link = is_forward ? value->uses : value->source;
        const exint_node *node = link ? link->node : NULL;
        if (!node || !node->input_count || !node->inputs->value || may_move_axes(node)) break;
        if (axis_of(node)) return axis_of(node);
        size_t side = node->inputs->value->constant && exint_input(node, 1);
        value = is_forward ? node->outputs->value : node->inputs[side].value;
    }
    return UNKNOWN;
}

bool exint_has_channels_last(const exint_value *value, int rank) {
    channel_axis axis = search(value, false);
    if (!axis) axis = search(value, true);
    return axis ? axis == LAST : rank < 4;
}

static float peak_of(const exint_channel *channel) { return fmaxf(channel->max, -channel->min); }

static size_t count_above(const exint_channel_stats *stats, float level) {
    size_t count = 0;
    for (size_t i = 0; i < stats->count; i++) count += peak_of(&stats->channels[i]) > level;
    return count;
}

/* Positive floats are in the order of their bits, so bisecting those finds the median with no copy to sort. */
static float median_peak(const exint_channel_stats *stats, size_t live) {
    uint32_t below = 0, above = 0x7F800000;
    float level;
    while (above - below > 1) {
        uint32_t middle = below + (above - below) / 2;
        memcpy(&level, &middle, sizeof level);
        *(count_above(stats, level) > live / 2 ? &below : &above) = middle;
    }
    memcpy(&level, &above, sizeof level);
    return level;
}

double exint_spread_of(const exint_channel_stats *stats) {
    size_t live = exint_has_channels(stats) && stats->count > 1 ? count_above(stats, 0) : 0;
    float largest = 0;
    if (!live) return NAN;
    for (size_t i = 0; i < stats->count; i++) largest = fmaxf(largest, peak_of(&stats->channels[i]));
    return (double)largest / median_peak(stats, live);
}
