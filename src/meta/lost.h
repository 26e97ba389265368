/*
 * Ranges of a file whose data was lost. A block in one gives EIO instead of zeros, until it is written, punched or cut
 * off. Changes need the inode's `mapping` mutex, and the caller commits the inode with them.
 */
#pragma once

#include "meta/meta.h"

/* -EIO if the block lies in a lost range. Ask only about a block that would otherwise read as zeros. */
MUST_USE int lost_check(struct meta *meta, const struct inode *inode, uint64_t index);
/* With `coarsely`, for when metadata space is short, all of the file's lost ranges merge into one item. */
MUST_USE int lost_add(struct meta *meta, struct txn *txn, struct inode *inode, uint64_t first, uint64_t end,
		      bool coarsely);
/* Gives `heir` one lost range that covers all of the inode's from `first` on. */
MUST_USE int lost_pass_on(struct meta *meta, struct txn *txn, const struct inode *inode, uint64_t first,
			  struct inode *heir);
MUST_USE int lost_remove(struct meta *meta, struct txn *txn, struct inode *inode, uint64_t first, uint64_t end);
