/*
 * Pages that a hung disk command may still read or write: see `lend` in struct request. They stay pinned until the
 * command returns, even if that is after the cache has been closed.
 */
#pragma once

#include "cache/cache.h"

struct loan *loan_pages(struct cache *cache, struct page *const *pages, uint32_t count);
/* Call right after cache_close, which leaves the slabs to the loans if there are any. */
void loans_outlive_cache(struct cache *cache);
