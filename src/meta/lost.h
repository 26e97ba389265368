/*
 * Ranges of a file whose data was lost. A block in one gives EIO instead of zeros, until it is written, punched or cut
 * off. Changes need the inode's `mapping` gate, and the caller commits the inode with them.
 */
#pragma once

#include "meta/meta.h"

/* -EIO if the block is in such a range. Ask only of a block that would read as zeros. */
MUST_USE int lost_check(struct meta *meta, const struct inode *inode, uint64_t index);
/* With `coarsely` the file gets no second range: the one that it has is widened, over the holes between. */
MUST_USE int lost_add(struct meta *meta, struct txn *txn, struct inode *inode, uint64_t first, uint64_t end,
		      bool coarsely);
MUST_USE int lost_remove(struct meta *meta, struct txn *txn, struct inode *inode, uint64_t first, uint64_t end);
