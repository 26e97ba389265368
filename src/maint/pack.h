/*
 * Packing: small files move next to each other, in a given order. Like the defragmenter a job advances in steps of one
 * batch, and holds nothing between them.
 */
#pragma once

#include "maint/defrag.h"

struct pack_order {
	const uint64_t *inodes;
	size_t count;
	unsigned device;
	uint64_t blocks; /* of them all */
	bool displaces;	 /* the order is not that of their directories, so they get INODE_LEARNED; else they lose it */
	bool gentle;	 /* in small batches */
};

struct pack;

struct pack *pack_start(struct fs *fs, const struct pack_order *order);
/* Returns 1 while there is more to do. When it returns 0, all moves are durable. */
MUST_USE int pack_step(struct pack *job);
struct defrag_progress pack_progress(const struct pack *job);
const struct number_set *pack_damaged(const struct pack *job);
void pack_close(struct pack *job);
