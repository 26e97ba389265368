/* The I/O side of readahead, shared by all patterns: its memory budget, and filling or dropping a window. */
#pragma once

#include "read/readahead.h"

static inline struct costs window_costs(const struct readahead *readahead)
{
	return pool_costs(readahead->cache->meta->store->pool);
}

uint64_t window_fixed(const struct readahead *readahead, const struct inode *inode); /* or READAHEAD_AUTO */
/* A stream id for the scheduler that no other stream of the file, or of its stripe group, has had lately. */
uint64_t window_new_id(struct readahead *readahead, const struct inode *inode);

uint64_t window_budget(const struct readahead *readahead); /* the blocks that may be read ahead in all */
uint64_t window_room(const struct readahead *readahead);   /* the free part of the budget */
/* The same. If that is less than `wanted`, it first drops abandoned readahead. */
uint64_t window_make_room(struct readahead *readahead, uint64_t wanted);
struct share window_share(const struct readahead *readahead, const struct read_stream *stream);

/* Fetches up to the stream's position `end`. May sleep. */
void window_extend(struct readahead *readahead, struct file *file, struct read_stream *stream, uint64_t end,
		   enum queue_class class);
/* Abandons the readahead in that range of the file. Returns how many of its blocks were never used. */
uint64_t window_give_up(struct readahead *readahead, uint64_t inode, struct block_range range);
