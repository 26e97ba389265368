/*
 * The strided pattern: a thread reads a record, skips a fixed distance up or down in the file, and reads the next. A
 * record may take several reads. Several strides may also be woven together in one file, as the columns of a table are,
 * and be read by any threads. Pure; all sizes are in blocks.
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
	uint64_t seen_at; /* the count of recent_records at its latest record */
};

/* The records to fetch: `first_step` to `last_step` strides after the latest. stride_record gives their blocks. */
struct stride_plan {
	uint64_t first_step, last_step;
	uint64_t record_blocks;
	double base, distance;
};

enum { RECORDS_KEPT = 32 };

/* The latest records that no stride predicted. Zero is none. */
struct recent_records {
	uint64_t count;
	struct record_start {
		uint64_t inode, first;
	} starts[RECORDS_KEPT];
};

/* Notes a record. If it follows three others at equal distances, returns true, and sets up `stride` to go on to it. */
bool stride_find(struct recent_records *recent, uint64_t inode, struct block_range read, struct stride *stride);
/*
 * Threads pass each other. So this allows for a record a few steps before the latest, or after the next, and then moves
 * the stride on to just before that. Returns whether the record belongs to the stride.
 */
bool stride_catch_up(struct stride *stride, uint64_t first);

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
