/* What each channel of a tensor has held over any number of samples, in fixed memory. */
#ifndef EXINT_QUANTIZER_CHANNEL_STATS_H
#define EXINT_QUANTIZER_CHANNEL_STATS_H

#include "base/arena.h"
#include "graph/constant.h"

typedef struct {
    float min, max; /* widened to hold 0 */
    double sum, sum_of_squares;
} exint_channel;

/* Starts as zeros but for `are_last`. */
typedef struct {
    bool are_last;     /* the channels are the last axis, as a matrix product reads them, and not axis 1 */
    bool is_irregular; /* the tensor has had no such axis, or not always the same */
    int rank, axis;
    size_t count;
    uint64_t rows; /* how many values each channel has had */
    exint_channel *channels;
} exint_channel_stats;

/* Comes before each tensor is added. It alone allocates. */
exint_status exint_channel_stats_expect(exint_channel_stats *stats, const exint_shape *shape, exint_arena *arena,
                                        exint_error *error);

void exint_channel_stats_add(exint_channel_stats *stats, const exint_constant *tensor);

static inline bool exint_has_channels(const exint_channel_stats *stats) {
    return stats && stats->rows && !stats->is_irregular;
}

#endif
