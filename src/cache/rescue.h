/* Getting from another copy what one could not give, and noting that one's flaws for the copier to heal. */
#pragma once

#include "cache/cache.h"

/*
 * `pages` are pinned, loaded and checked, and follow each other in the file. It replaces the failed ones that any copy
 * can give. -EAGAIN: one of those has left the file, so begin again.
 */
MUST_USE int rescue_pages(struct cache *cache, struct file *file, uint64_t count, enum queue_class class,
			  struct page **pages);
void rescue_note_flaw(struct cache *cache, struct flaw flaw); /* never sleeps */
void rescue_forget_first_flaw(struct cache *cache);
