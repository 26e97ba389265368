/* What a read needs from the tree: where the blocks lie, and which checksums to check them against. */
#pragma once

#include "cache/cache.h"

/* Blocks of a file that lie alike in each copy. It holds until the task next sleeps. */
struct location {
	struct copies copies;
	/* Only if they are written. Then there are at most REQUEST_BLOCKS_MAX of them. */
	uint32_t sums[REQUEST_BLOCKS_MAX];
	bool summarized; /* each block has the summary of its chunk in `sums` */
	bool goes_on;	 /* the blocks after these lie in the same extents */
};

/*
 * Whether to check a read from `first` on against summaries. If so, it widens the range to whole chunks. That takes
 * 0.6 ms on a hard disk, where a leaf of fine checksums that is not in memory takes a seek.
 */
bool locate_prefers_summaries(struct cache *cache, struct file *file, uint64_t *first, uint64_t *end);

/*
 * Locates the blocks from `first` on, to `end` at most. With `summaries` it takes those where there are any. Other
 * readers and writers of the file do not wait while this loads nodes.
 */
MUST_USE int locate(struct cache *cache, struct inode *inode, uint64_t first, uint64_t end, bool summaries,
		    struct location *location);
