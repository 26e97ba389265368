/* Read repair: gets failed pages from another copy, and puts the bad blocks on the repair queue. */
#pragma once

#include "cache/cache.h"

/*
 * `pages` are pinned, loaded, checked and consecutive in the file. Replaces each failed page that has a good copy.
 * -EIO: some have none.
 * -EAGAIN: a page was detached meanwhile, or failed only as part of a larger request; start the read again.
 * `salvage` is as in struct fetch_order.
 */
MUST_USE int rescue_pages(struct cache *cache, struct file *file, uint64_t count, enum queue_class class, bool salvage,
			  struct page **pages);
void rescue_queue_repair(struct cache *cache, struct repair repair); /* never sleeps */
