/* Bringing blocks into the cache, and checking them. */
#pragma once

#include "data/cache.h"

struct fetch_order {
	enum queue_class class;
	uint64_t stream;
	uint64_t fetched; /* counts the blocks that were not cached */
};

/* Pins the pages of the range into `pages`, NULL for a hole, and starts reading those that are missing. */
MUST_USE int fetch_begin(struct data *data, struct file *file, uint64_t first, uint64_t count,
			 struct fetch_order *order, struct page **pages);
/*
 * Waits for them and checks them. -EAGAIN: the file changed under the read, so begin again. -EIO: some are damaged;
 * they were reported, and are marked failed. The pages stay pinned in every case.
 */
MUST_USE int fetch_finish(struct data *data, struct file *file, uint64_t count, enum queue_class class,
			  struct page **pages);
void fetch_release(struct data *data, uint64_t count, struct page **pages);

/* Both steps for one block. After an error nothing is pinned. */
MUST_USE int fetch_block(struct data *data, struct file *file, uint64_t index, struct page **page);

/* Starts reading what is missing, as far as the cache has room. Returns the block where it stopped. */
uint64_t fetch_ahead(struct data *data, struct file *file, uint64_t first, uint64_t end, struct fetch_order *order);
/* Takes back the reads of the file that nobody waits for and that have not begun. */
void fetch_cancel(struct data *data, struct file *file);
