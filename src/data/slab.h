/* Memory for pages, in huge pages. The lowest free page is taken, so neighbours in a file are neighbours in memory. */
#pragma once

#include "data/cache.h"

enum { SLAB_PAGES = 512 };

#define PAGE_COST_BYTES (BLOCK_BYTES + sizeof(struct page))

struct page *slab_take(struct cache *cache);
void slab_return(struct cache *cache, struct page *page);
void slabs_release(struct cache *cache); /* the empty ones */
void slabs_start(struct cache *cache);
void slabs_stop(struct cache *cache);
