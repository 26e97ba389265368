/*
 * Stored extended attributes: piece 0 under the hash of the name is an xattr_record, and the value follows in pieces
 * of VALUE_MAX bytes. A value spans several items, so readers too hold the inode's `changing` mutex.
 */
#pragma once

#include "meta/meta.h"

/* The result of a lookup: where the attribute is, or where a new one would go. */
struct xattr_place {
	uint64_t offset; /* of piece 0 */
	bool exists;
	bool crowded; /* it does not exist, and too many names have the same hash to add it */
	struct xattr_record record;
};

/* Fills `place` also for -ENODATA. -ERANGE for a name that no attribute can have. */
MUST_USE int xattr_find(struct meta *meta, const struct inode *inode, const char *name, struct xattr_place *place);
/* The place of the `index`th attribute that a new inode is given. */
struct xattr_place xattr_place_fresh(const struct meta *meta, const char *name, unsigned index);
/* The attribute after `place`, which starts as zero. Or -ENOENT. */
MUST_USE int xattr_next(struct meta *meta, const struct inode *inode, struct xattr_place *place);
/* `value` gets `place->record.value_length` bytes. */
MUST_USE int xattr_read(struct meta *meta, const struct inode *inode, const struct xattr_place *place, void *value);

/* These add to `txn` and never sleep. The caller commits the inode too. */
void xattr_put(struct txn *txn, struct inode *inode, const struct xattr_place *place, const void *value, size_t length);
void xattr_remove(struct txn *txn, const struct inode *inode, const struct xattr_place *place);
