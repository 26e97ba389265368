/* What it costs a walk of a tree that its small files lie apart. Files that the learner has placed are left out. */
#pragma once

#include "maint/pack.h"

struct scatter {
	size_t files;
	uint64_t blocks;
	nanos read_time, packed_time;
	bool needs_repair;
};

/*
 * `inodes` are in the order of the walk. Unless `owner` is ANY_OWNER, it looks at that user's files only. Unless `job`
 * is NULL, it gets a job that packs them if they need that, and otherwise does nothing.
 */
struct scatter scatter_survey(struct fs *fs, const uint64_t *inodes, size_t count, uint32_t owner, struct job **job);
