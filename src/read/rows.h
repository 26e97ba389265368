/*
 * The striped pattern. Members of a stripe group that are read together are fetched row by row, a row being one stripe
 * unit of each, so that the disk sees one sequential stream. Pure; all sizes are in blocks.
 */
#pragma once

#include "read/stream.h"

struct rows_plan {
	bool due;	/* the window needs refilling */
	uint64_t reach; /* another member's stream within this distance is read together with ours */
	uint64_t end;	/* every member is fetched up to this position */
	uint64_t step;	/* so many blocks of each member at a time */
};

/* False if a stripe unit far exceeds a member's share of memory. `limit` comes from stream_window_limit. */
bool rows_plan(const struct read_stream *stream, struct costs costs, uint64_t unit, uint64_t limit, uint64_t share,
	       uint64_t open_files, struct rows_plan *plan);

/* A member's stream whose next position is in this range is read together with `ours`. */
struct block_range rows_near(const struct read_stream *ours, uint64_t reach);

/* The blocks that a member still lacks in the step that starts at `row`. */
struct block_range rows_missing(const struct rows_plan *plan, const struct read_stream *member, uint64_t row);
