/* A burst is a stretch of one kind of activity with no long pause in it. Only the latest burst is remembered. */
#pragma once

#include "base/base.h"

struct burst {
	nanos began;
	nanos last; /* the end of its latest activity */
};

/* Before any activity: the pause so far is longer than any limit. */
#define BURST_NONE ((struct burst){-NEVER / 2, -NEVER / 2})

static inline nanos burst_length(const struct burst *burst)
{
	return burst->last - burst->began;
}

/* How long there has been no activity. */
static inline nanos burst_pause(const struct burst *burst, nanos now)
{
	return now - burst->last;
}

/* Records activity from `start` to `end`. After a pause of `gap` or more, that begins a new burst. */
static inline void burst_record(struct burst *burst, nanos start, nanos end, nanos gap)
{
	if (burst_pause(burst, start) >= gap)
		burst->began = start;
	burst->last = end;
}
