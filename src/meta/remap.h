/*
 * A change to a range of a file's maps. It is prepared, which may sleep and fail, and then applied, which does neither.
 * The inode's `mapping` gate is held over both.
 */
#pragma once

#include "meta/extents.h"

struct remap {
	struct inode *inode;
	uint64_t first, end;
	unsigned maps; /* a bit for each that changes */
	/* What each of those gets: the whole range, or with length 0 a hole. */
	struct extent new[COPY_MAPS];
	unsigned in_place; /* those whose blocks the map `new[].copy` has now; the blocks of the others are held */
	bool same_data;	   /* nothing was written or read, and no block loses its last copy */

	struct bytes old[COPY_MAPS]; /* the extents that touch the range */
	struct bytes pinned;
};

/* Has the extent's own map get it. */
void remap_put(struct remap *remap, const struct extent *extent, bool in_place);

MUST_USE int remap_prepare(struct meta *meta, struct remap *remap);
/* Adds extents, owners and regions to `txn`. The caller commits it with the inode, without sleeping. */
void remap_apply(struct meta *meta, struct remap *remap, struct txn *txn);
/* Both, and commits `txn` with the inode, or abandons it. */
MUST_USE int remap_commit(struct meta *meta, struct remap *remap, struct txn *txn);
