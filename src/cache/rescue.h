/* Getting from another copy what one could not give, and noting that one's flaws for the rebuilder to heal. */
#pragma once

#include "cache/cache.h"

/*
 * `pages` are pinned, loaded and checked, and follow each other in the file. It replaces the failed ones that any copy
 * can give. -EIO: some are left. -EAGAIN: one has left the file, or failed only as part of a longer read, so begin
 * again.
 */
MUST_USE int rescue_pages(struct cache *cache, struct file *file, uint64_t count, enum queue_class class, bool salvages,
			  struct page **pages);
