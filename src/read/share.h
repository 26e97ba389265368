/* How the memory for readahead is divided among the streams. Pure; all sizes are in blocks. */
#pragma once

#include "format/format.h"

#define STREAM_COUNT_PERIOD (3 * SECOND)

/* Counts the streams that were active in the current period and in the one before. `period` starts at 1. */
struct stream_count {
	uint64_t period, counted, counted_before;
	nanos period_start;
	uint64_t staggered; /* how many streams have been given a staggered first refill */
};

/* The blocks that one stream may have read ahead, and the number of streams that share the budget. */
struct share {
	uint64_t blocks, streams;
};

/* `*counted_in` belongs to the stream, and holds the last period in which it was counted. */
void stream_count_add(struct stream_count *active, uint64_t *counted_in, nanos now);
void stream_count_remove(struct stream_count *active, uint64_t *counted_in); /* the stream has ended */

static inline uint64_t stream_count_total(const struct stream_count *active)
{
	return MAX(active->counted, active->counted_before);
}

/* `expected` is how many streams are likely to start soon. The first ones must leave room for the others. */
struct share share_of(const struct stream_count *active, uint64_t budget, uint64_t expected);
