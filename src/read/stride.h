/*
 * The strided pattern: one thread's runs of reads in a file begin at a steady distance, up or down. Pure; all sizes are
 * in blocks.
 */
#pragma once

#include "read/stream.h"

/* Where the last runs began. Zero but for the first two fields is no history. */
struct stride {
	uint64_t inode;
	uint32_t thread;
	uint64_t origin, last, steps;
	uint64_t last_end;   /* how far the latest run has come */
	uint64_t run_blocks; /* the length of the one before */
	uint64_t fetched_steps;
};

/* The runs that are `first_step` to `last_step` strides after the latest, as stride_run gives them. */
struct stride_plan {
	uint64_t first_step, last_step;
	uint64_t run_blocks;
	double base, distance;
};

/* Whether a run that begins at `first` is the next step. */
bool stride_goes_on(const struct stride *stride, uint64_t first);
void stride_begin_run(struct stride *stride, struct block_range read);
/* A read that begins no run. Returns whether it belongs to the latest. */
bool stride_extend_run(struct stride *stride, struct block_range read);

struct run_key stride_key(const struct stride *stride);
bool stride_is_steady(const struct stride *stride);
bool stride_predicts(const struct stride *stride); /* and its latest run is not growing into a stream */
double stride_stake(const struct stride *stride, struct costs costs, bool shares_disk); /* for habits_forecast */
struct block_range stride_fetched_range(const struct stride *stride); /* spans the runs that are fetched ahead */

/* False while more than half of the runs that `outlook` and `share` allow are fetched already. */
bool stride_plan(const struct stride *stride, const struct outlook *outlook, uint64_t share, struct stride_plan *plan);
void stride_note_fetched(struct stride *stride, const struct stride_plan *plan);
struct block_range stride_run(const struct stride_plan *plan, uint64_t step);
