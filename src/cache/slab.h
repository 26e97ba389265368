/* Memory for pages, in huge pages. The lowest free page is taken, so neighbours in a file are neighbours in memory. */
#pragma once

#include "base/service.h"
#include "cache/page.h"

enum { SLAB_PAGES = 512 };

#define PAGE_COST_BYTES (BLOCK_BYTES + sizeof(struct page))

struct slabs {
	struct slab **table;
	uint32_t table_length, mapped, first_free;
	uint64_t pages;	       /* in use */
	struct list unfaulted; /* slabs whose memory the kernel has not faulted in yet */
	struct service prefaulter;
};

void slabs_start(struct slabs *slabs, struct runtime *runtime);
void slabs_stop(struct slabs *slabs); /* pages may still be returned afterwards */
void slabs_free(struct slabs *slabs); /* once all are */
struct page *slab_take(struct slabs *slabs);
/* Unmaps the page's slab if that is empty now, and the others hold more than `keep_pages`. */
void slab_return(struct slabs *slabs, struct page *page, uint64_t keep_pages);
/* The first page in use from the number `*at` on, which it sets to that page's; or NULL. */
struct page *slabs_next_page(const struct slabs *slabs, uint64_t *at);
void slabs_release(struct slabs *slabs, bool may_sleep); /* unmaps all the empty ones */
