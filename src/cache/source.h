/* Which copy a read goes to. Never sleeps. */
#pragma once

#include "cache/cache.h"

/* One of `copies`, which are no hole. A stream stays with its disk, so that the others are free for other work. */
const struct extent *source_choose(struct cache *cache, const struct inode *inode, const struct copies *copies,
				   uint64_t stream);
