/* Measures the fragmentation of files, what it costs a reader, and the fragmentation of free space. */
#pragma once

#include "maint/walk.h"

/* A member of a stripe group gets its share of the lane's figures, and the lane's verdict. */
struct survey {
	uint64_t blocks;
	uint64_t fragments, best_fragments; /* a gap left for a hole or a missing member starts no new fragment */
	nanos read_time, repaired_time;
	uint64_t first_address; /* 0 if it has no blocks */
	uint64_t devices;	/* a bit for each device that holds some of the file */
	bool imperfect;		/* a move could improve the layout */
	bool needs_repair;	/* and the gain is worth the move */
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
