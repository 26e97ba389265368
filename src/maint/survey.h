/* How well files lie and what that costs a reader, and how the free space lies. Nothing here changes a layout. */
#pragma once

#include "maint/walk.h"
#include "space/runs.h"

/* A member of a stripe group gets its share of the lane's figures, and the lane's verdict. */
struct survey {
	uint64_t blocks;
	uint64_t fragments, best_fragments; /* a gap that stands for a hole or an absent member parts no fragments */
	nanos read_time, repaired_time;
	uint64_t first_address; /* 0 if it has no blocks */
	uint64_t devices;	/* a bit for each that holds some of it */
	bool imperfect;		/* it could lie better, */
	bool needs_repair;	/* and by enough to be worth the move */
};

/* Fills one survey for each member of the walk. */
MUST_USE int survey_walk(struct walk *walk, struct survey *surveys);

/* For estimates: that device's model, or another's if it is missing. */
const struct model *device_model(const struct fs *fs, unsigned device);

enum { FREE_BUCKETS = 40 };

/* Bucket b counts the runs of 2^b blocks up to, but not including, twice that. */
struct free_space {
	uint64_t runs[FREE_BUCKETS], blocks[FREE_BUCKETS];
	uint64_t total, longest;
};

/* Adds some of the device's free runs, from `*block` on, and advances that. Returns 1 if there may be more. */
MUST_USE int survey_free_space(struct fs *fs, unsigned device, uint64_t *block, struct free_space *free_space);
