/*
 * Estimates how much a tree walk loses because the tree's small files lie apart. Files that the learner has placed are
 * left out.
 */
#pragma once

#include "maint/pack.h"

struct scatter {
	size_t files;
	uint64_t blocks;
	nanos read_time, packed_time;
	bool needs_repair;
};

/*
 * `inodes` are in the order of the walk. Unless `owner` is ANY_OWNER, only that user's files count. Unless `job` is
 * NULL, it gets a job that packs the files, or that does nothing if they need no repair.
 */
struct scatter scatter_survey(struct fs *fs, const uint64_t *inodes, size_t count, uint32_t owner, struct job **job);
