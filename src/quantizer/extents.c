/* The range that each channel's codes must cover, on inputs that the samples did not show too.
 *
 * A channel may be small by its nature, or because no sample had what it responds to; a narrow range would clip the
 * second kind badly. The weights tell them apart: training leaves channels with about the same effect on the next
 * layer, so one that is small by nature meets large weights. Each channel therefore gets room for the effect that the
 * strong ones have, times a *doubt*, which falls as the samples show more of the tensor. */
#include "quantizer/equalize.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

static const double HEADROOM = 1.25;       /* over a channel's own extremes */
static const double STRONG_QUANTILE = 0.9; /* below the few outliers that equalizing is for */
static const double LEAST_DOUBT = 0.05, MOST_DOUBT = 3, DOUBT_BY_PEAK = 20;

static int by_size(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double exint_quantile(double *numbers, size_t count, double share) {
    qsort(numbers, count, sizeof *numbers, by_size);
    size_t zeros = 0;
    while (zeros < count && numbers[zeros] == 0) zeros++;
    return zeros < count ? numbers[zeros + (size_t)(share * (double)(count - zeros))] : 0;
}

/* A strand's influence is the size of the weights that it meets, beside the median, in the product where that is most.
 */
static exint_status add_influences(const exint_member *member, const exint_node *product, double *influences,
                                   exint_arena *arena, exint_error *error) {
    exint_weight_layout w = exint_layout_of_weights(product);
    size_t count = exint_channels_of(member);
    double *squares;
    EXINT_TRY(exint_arena_take(arena, 2 * count, sizeof *squares, (void *)&squares, error));
    for (size_t o = 0; o < w.groups * w.outputs; o++) {
        double *group = squares + o / w.outputs * w.inputs;
        for (size_t i = 0; i < w.inputs; i++) group[i] += exint_window_energy(&w, o, i);
    }
    for (size_t i = 0; i < count; i++)
        if (!isfinite(squares[i])) return EXINT_OK; /* rounding will refuse these weights */
    double typical = exint_quantile(memcpy(squares + count, squares, count * sizeof *squares), count, 0.5);
    for (size_t i = 0; i < count && typical > 0; i++)
        influences[member->strands[i]] = fmax(influences[member->strands[i]], sqrt(squares[i] / typical));
    return EXINT_OK;
}

/* A channel's largest value over the root of all its energy: near 1 if it has seldom fired, and falling with the
 * samples. */
static double peak_share(const exint_channel *channel) {
    return channel->sum_of_squares > 0 ? fmaxf(channel->max, -channel->min) / sqrt(channel->sum_of_squares) : 0;
}

static exint_status find_own_extents(exint_member *member, const double *influences, exint_arena *arena,
                                     exint_error *error) {
    const exint_channel *channels = member->site->channel_stats->channels;
    size_t count = exint_channels_of(member);
    exint_range whole = {0};
    double *peaks;
    EXINT_TRY(exint_arena_take(arena, count, sizeof *member->extents, (void *)&member->extents, error));
    EXINT_TRY(exint_arena_take(arena, 3 * count, sizeof *peaks, (void *)&peaks, error));
    double *lows = peaks + count, *highs = lows + count;
    for (size_t i = 0; i < count; i++) {
        whole = (exint_range){fmin(whole.low, channels[i].min), fmax(whole.high, channels[i].max)};
        peaks[i] = peak_share(&channels[i]);
        lows[i] = -channels[i].min * influences[member->strands[i]];
        highs[i] = channels[i].max * influences[member->strands[i]];
    }
    double doubt = fmin(LEAST_DOUBT + DOUBT_BY_PEAK * exint_quantile(peaks, count, 0.5), MOST_DOUBT);
    exint_range effect = {-doubt * exint_quantile(lows, count, STRONG_QUANTILE),
                          doubt * exint_quantile(highs, count, STRONG_QUANTILE)};
    for (size_t i = 0; i < count; i++) {
        double influence = fmax(influences[member->strands[i]], FLT_MIN);
        exint_range wanted = {fmin(HEADROOM * channels[i].min, effect.low / influence),
                              fmax(HEADROOM * channels[i].max, effect.high / influence)};
        member->extents[i] = exint_range_within(wanted, whole);
    }
    return EXINT_OK;
}

exint_status exint_find_extents(const exint_calibrator *c, exint_member *first, exint_arena *arena,
                                exint_error *error) {
    double *influences;
    EXINT_TRY(exint_arena_take(arena, first->strand_count, sizeof *influences, (void *)&influences, error));
    for (const exint_member *member = first; member; member = member->next)
        for (const exint_operand *use = member->site->value->uses; use; use = use->next_use)
            if (exint_absorbs_factors(c, use)) EXINT_TRY(add_influences(member, use->node, influences, arena, error));
    for (exint_member *member = first; member; member = member->next)
        EXINT_TRY(find_own_extents(member, influences, arena, error));
    return EXINT_OK;
}
