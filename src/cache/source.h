/* Which copy a read goes to. Never sleeps. */
#pragma once

#include "cache/cache.h"

/*
 * Chooses one of `copies`, which must not be a hole: on an SSD, else on a disk that is awake, and among those the least
 * loaded. A stream sticks to its disk, so that the other disks stay free for other work.
 */
const struct extent *source_choose(struct cache *cache, const struct inode *inode, const struct copies *copies,
				   uint64_t stream);
