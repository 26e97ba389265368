/* Reading blocks into the page cache, and checking their checksums. */
#pragma once

#include "cache/cache.h"

struct fetch_order {
	enum queue_class class;
	uint64_t stream;
	enum detector detector; /* of readahead */
	bool sequential;	/* as in struct request */
	bool salvage;		/* after a read error, take the time to get every block that can be read */
	bool unpadded;		/* read only what is asked for, and check it against its fine checksums */
	uint64_t fetched;	/* counts the blocks that were not cached */
	unsigned bad_maps;	/* copies that are known to be bad: read only if no other is online */
};

/* Pins the pages of the range into `pages`, NULL for a hole, and starts reading those that are missing. */
MUST_USE int fetch_begin(struct cache *cache, struct file *file, uint64_t first, uint64_t count,
			 struct fetch_order *order, struct page **pages);
/*
 * Waits for the pages and checks them, trying the other copies for those that fail. The pages stay pinned in every
 * case.
 * -EAGAIN: the file changed under the read, a block failed only as part of a larger request, or the disk is late and
 * another has a copy; begin again.
 * -EIO: some blocks are damaged in every copy. They have been reported, and have PAGE_FAILED.
 */
MUST_USE int fetch_finish(struct cache *cache, struct file *file, uint64_t count, struct fetch_order *order,
			  struct page **pages);
void fetch_promote(uint64_t count, enum queue_class class, struct page **pages); /* raises the reads to `class` */
/* Raises the reads to `class` and waits for them, without checking. Returns false if the deadline came first. */
bool fetch_wait(struct cache *cache, struct file *file, uint64_t count, enum queue_class class, struct page **pages,
		nanos deadline);
void fetch_release(struct cache *cache, uint64_t count, struct page **pages);

/* fetch_begin and fetch_finish for one block. After an error nothing is pinned. */
MUST_USE int fetch_block(struct cache *cache, struct file *file, uint64_t index, struct page **page);

/* Readahead: starts reading what is not cached, as far as the cache has room. Returns the block where it stopped. */
uint64_t fetch_ahead(struct cache *cache, struct file *file, uint64_t first, uint64_t end, struct fetch_order *order);
/* fetch_ahead for an inode that need not be open. Returns how many blocks it started to read. */
uint64_t fetch_prefetch(struct cache *cache, struct inode *inode, uint64_t first, uint64_t count,
			struct fetch_order order);
/*
 * Cancels the range's readahead that the disk has not begun, and marks the rest as abandoned. Returns how many pages it
 * marked. Never sleeps.
 */
uint64_t fetch_abandon(struct cache *cache, struct file *file, uint64_t first, uint64_t end);
/* Cancels the page's read, unless it is awaited or begun. True if so: its pages are then gone. Never sleeps. */
bool fetch_cancel(struct page *page);
/* Cancels the queued readahead of every file, and waits for all other reads. */
void fetch_cancel_all(struct cache *cache);
/* Whether any read of that copy of the file is under way. Never sleeps. */
bool fetch_reads_copy(const struct file *file, unsigned copy);
