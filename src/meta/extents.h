/* A file's extents and data checksums. Changes need the inode's `mapping` gate; lookups are atomic by themselves. */
#pragma once

#include "meta/meta.h"

/* The extent that holds `logical`, or else the next one. Or -ENOENT. */
MUST_USE int extents_find(struct meta *meta, uint64_t inode, uint64_t logical, struct extent *extent);

/* A change to a range of a file's map, prepared (which may sleep and fail) and then applied (which does neither). */
struct remap {
	struct inode *inode;
	uint64_t first, end;
	struct bytes old; /* the extents that touch the range */
	struct bytes pinned;
	struct extent new; /* length 0: a hole */
	bool in_place;	   /* `new` has the blocks that the range has now; else its blocks are held */
};

MUST_USE int remap_prepare(struct meta *meta, struct remap *remap);
/* Adds extents, owners and regions to `txn`. The caller commits it with the inode, without sleeping. */
void remap_apply(struct meta *meta, struct remap *remap, struct txn *txn);
void remap_abandon(struct meta *meta, struct remap *remap);

/* `sums` gets one for each block, 0 where there is none. */
MUST_USE int sums_read(struct meta *meta, uint64_t inode, uint64_t first, uint64_t count, uint32_t *sums);
/* Adds the new checksums to `txn`; NULL removes them. At most once for each item in a transaction. */
MUST_USE int sums_write(struct meta *meta, struct txn *txn, uint64_t inode, uint64_t first, uint64_t count,
			const uint32_t *sums);
