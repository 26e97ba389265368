/*
 * The strided pattern: a thread reads a record, skips a fixed distance up or down in the file, and reads the next. A
 * record may take several reads. Pure; all sizes are in blocks.
 */
#pragma once

#include "read/stream.h"

/* One thread's records in one file. Set `inode` and `thread`, and zero the rest. */
struct stride {
	uint64_t inode;
	uint32_t thread;
	/* Where the first and the latest record began, and how many strides lie between them. */
	uint64_t origin, last, steps;
	uint64_t last_end;	/* how far the latest record has been read */
	uint64_t record_blocks; /* the length of the record before */
	uint64_t fetched_steps;
};

/* The records to fetch: `first_step` to `last_step` strides after the latest. stride_record gives their blocks. */
struct stride_plan {
	uint64_t first_step, last_step;
	uint64_t record_blocks;
	double base, distance;
};

/* Whether a record that begins at `first` is the next step of the stride. */
bool stride_goes_on(const struct stride *stride, uint64_t first);
void stride_begin_record(struct stride *stride, struct block_range read);
/* For a read that begins no record. Returns whether it belongs to the latest one. */
bool stride_extend_record(struct stride *stride, struct block_range read);

struct run_key stride_key(const struct stride *stride);
bool stride_is_steady(const struct stride *stride);
bool stride_predicts(const struct stride *stride); /* steady, and not turning into a stream */
double stride_miss_cost(const struct stride *stride, struct costs costs, bool shares_disk);
struct block_range stride_fetched_range(const struct stride *stride); /* spans the records that were read ahead */

/* False while more than half of the records that `context` and `share` allow are fetched already. */
bool stride_plan(const struct stride *stride, const struct window_context *context, uint64_t share,
		 struct stride_plan *plan);
void stride_note_fetched(struct stride *stride, const struct stride_plan *plan);
struct block_range stride_record(const struct stride_plan *plan, uint64_t step);
