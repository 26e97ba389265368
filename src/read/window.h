/* What every pattern needs to fetch with: the budget for readahead, and the pages of a window. Sizes are in blocks. */
#pragma once

#include "read/readahead.h"

static inline struct costs window_costs(const struct readahead *readahead)
{
	return pool_costs(readahead->cache->meta->store->pool);
}

uint64_t window_fixed(const struct readahead *readahead, const struct inode *inode); /* or READAHEAD_AUTO */
/* A name for the scheduler that no other stream of the file, or of its stripe group, has had lately. */
uint64_t window_new_id(struct readahead *readahead, const struct inode *inode);

/* What is left of the budget, after dropping pages that were read ahead in vain if `wanted` blocks need their room. */
uint64_t window_make_room(struct readahead *readahead, uint64_t wanted);
struct share window_share(const struct readahead *readahead, const struct read_stream *stream);

/* Fetches up to the stream's position `end`. May sleep. */
void window_extend(struct readahead *readahead, struct file *file, struct read_stream *stream, uint64_t end,
		   enum queue_class class);
/* Nobody is expected to read that range any more. Returns how much of it was fetched in vain. */
uint64_t window_give_up(struct readahead *readahead, uint64_t inode, struct block_range range);
