/* How unlike a tensor's channels are. One scale for them all leaves the usual channel about 256 / spread codes. */
#ifndef EXINT_QUANTIZER_SPREAD_H
#define EXINT_QUANTIZER_SPREAD_H

#include "graph/graph.h"
#include "quantizer/channel_stats.h"

/* Whether they are the last axis, and not axis 1. The nearest product decides, or else the rank. */
bool exint_has_channels_last(const exint_value *value, int rank);

/* The largest magnitude of any channel, over the median channel's. Channels of zeros do not count. NaN unless there are
 * two channels or more, and one that counts. */
double exint_spread_of(const exint_channel_stats *stats);

#endif
