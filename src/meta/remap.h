/*
 * A change to a range of a file's extent maps, with the matching changes to the reverse map and the free space. The
 * caller holds the inode's `mapping`.
 */
#pragma once

#include "meta/extents.h"

struct remap {
	struct inode *inode;
	uint64_t first, end;
	unsigned maps; /* a bit for each copy whose map changes */
	/* The new extent of each such copy. It covers the whole range, or has length 0 for a hole. */
	struct extent new[COPY_MAPS];
	/*
	 * A bit for each copy that takes over the blocks which copy `new[].copy` has now, usually its own. The other
	 * copies get newly allocated blocks, which the caller holds.
	 */
	unsigned in_place;
	bool same_data; /* the contents stay as they are, and no block loses its last copy */

	bool handed_over;	     /* private: the durable blocks pass from one file to another */
	struct bytes old[COPY_MAPS]; /* private: the extents that touch the range */
	struct bytes pinned;
};

/* Adds the extent to the change, for the copy that it names. */
void remap_put(struct remap *remap, const struct extent *extent, bool in_place);

/*
 * Adds the changes of extents, reverse map and regions to `txn`. It may sleep, but only before it has changed anything.
 * The caller then commits `txn` with the inode, without sleeping. After an error nothing has changed.
 */
MUST_USE int remap_apply(struct meta *meta, struct remap *remap, struct txn *txn);
/*
 * Like remap_apply: moves a range of one file's copies to the same place in `heir`, which has a hole there. The blocks
 * stay where they are, but a cached copy is freed.
 */
MUST_USE int remap_hand_over(struct meta *meta, struct inode *inode, const struct copies *part, struct inode *heir,
			     struct txn *txn);
/* remap_apply in a transaction of its own, which it commits with the inode. */
MUST_USE int remap_commit(struct meta *meta, struct remap *remap);
