/*
 * The striped pattern: members of a stripe group that are read together are fetched together, row by row, as one
 * stream on the disk. Pure; all sizes are in blocks.
 */
#pragma once

#include "read/stream.h"

struct rows_plan {
	bool due;	/* the window needs refilling */
	uint64_t reach; /* another member's stream within this distance is read together with ours */
	uint64_t end;	/* every member is fetched up to here, */
	uint64_t step;	/* so much of each in turn */
};

/* False if a unit is far more than each member may have. `limit` is the stream's, from stream_window_limit. */
bool rows_plan(const struct read_stream *stream, struct costs costs, uint64_t unit, uint64_t limit, uint64_t share,
	       uint64_t open_files, struct rows_plan *plan);

/* A member's stream whose next position is in this range is read together with `ours`. */
struct block_range rows_near(const struct read_stream *ours, uint64_t reach);
/* Whether a member that has no such stream is likely to begin one at its start. */
bool rows_expects_companion(const struct read_stream *ours, uint64_t reach);

/* What a member lacks of the step that starts at `row`. */
struct block_range rows_missing(const struct rows_plan *plan, const struct read_stream *member, uint64_t row);
