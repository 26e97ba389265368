/* How the memory for readahead is divided among the streams. Pure; all sizes are in blocks. */
#pragma once

#include "format/format.h"

#define STREAM_COUNT_PERIOD (3 * SECOND)

/* Counts the streams that were active in this period and in the one before. `period` starts at 1. */
struct stream_count {
	uint64_t period, counted, counted_before;
	nanos period_start;
	uint64_t staggered; /* streams that have been given the length of their first refill */
};

/* What one stream may keep read ahead, and among how many the budget is divided. */
struct share {
	uint64_t blocks, streams;
};

/* `*counted_in` is the stream's: the last period that counted it. */
void stream_count_add(struct stream_count *active, uint64_t *counted_in, nanos now);
void stream_count_remove(struct stream_count *active, uint64_t *counted_in); /* the stream has ended */

/* Blocks that may be read ahead in all. */
uint64_t share_budget(uint64_t cache_pages, uint64_t unwritten_pages);
/* So many streams are `expected` soon, and one that starts before them must leave them room. */
struct share share_of(const struct stream_count *active, uint64_t budget, uint64_t expected);
