/* Bringing blocks into the cache, and checking them. */
#pragma once

#include "cache/cache.h"

struct fetch_order {
	enum queue_class class;
	uint64_t stream;
	bool salvage;	   /* after a read error, take the time to get every block that can be read */
	uint64_t fetched;  /* counts the blocks that were not cached */
	unsigned bad_maps; /* maps that are known to be bad, and are read only if no other is at hand */
};

/* Pins the pages of the range into `pages`, NULL for a hole, and starts reading those that are missing. */
MUST_USE int fetch_begin(struct cache *cache, struct file *file, uint64_t first, uint64_t count,
			 struct fetch_order *order, struct page **pages);
/*
 * Waits for them and checks them. -EAGAIN: the file changed under the read, or a longer read failed, so begin again.
 * -EIO: some are damaged in every copy; they were reported, and are marked failed. The pages stay pinned in every case.
 */
MUST_USE int fetch_finish(struct cache *cache, struct file *file, uint64_t count, const struct fetch_order *order,
			  struct page **pages);
/* The waiting alone. Returns false if the deadline came first. */
bool fetch_wait(struct cache *cache, struct file *file, uint64_t count, enum queue_class class, struct page **pages,
		nanos deadline);
void fetch_release(struct cache *cache, uint64_t count, struct page **pages);

/* Both steps for one block. After an error nothing is pinned. */
MUST_USE int fetch_block(struct cache *cache, struct file *file, uint64_t index, struct page **page);

/* Starts reading what is missing, as far as the cache has room. Returns the block where it stopped. */
uint64_t fetch_ahead(struct cache *cache, struct file *file, uint64_t first, uint64_t end, struct fetch_order *order);
/* The same for a file that nobody need have open. Returns how many blocks were missing. */
uint64_t fetch_prefetch(struct cache *cache, struct inode *inode, uint64_t first, uint64_t count,
			enum queue_class class, uint64_t stream);
/*
 * Takes back the reads of the range that nobody waits for and that have not begun. Returns how many of its blocks were
 * read ahead all the same; those are the first to be dropped. Never sleeps.
 */
uint64_t fetch_abandon(struct cache *cache, struct file *file, uint64_t first, uint64_t end);
/* Takes back such reads of every file, and waits for those that remain. */
void fetch_cancel_all(struct cache *cache);
/* Whether any read of that copy of the file is under way. Never sleeps. */
bool fetch_reads_copy(const struct file *file, unsigned copy);
