/* chattr's immutable and append-only flags. The kernel enforces neither for FUSE. Refusals are -EPERM. */
#pragma once

#include "fs/fs.h"

enum { INODE_PROTECTIONS = INODE_IMMUTABLE | INODE_APPEND_ONLY };

/* Check this before altering or removing an inode's data, names or attributes, or a directory's entries. */
static inline int protection_check_change(const struct inode *inode)
{
	return inode && inode->record.flags & INODE_PROTECTIONS ? -EPERM : 0;
}

/* The same, but an append-only inode allows a change that `only_adds` a directory entry, or data at the end. */
static inline int protection_check(const struct inode *inode, bool only_adds)
{
	return only_adds && !(inode->record.flags & INODE_IMMUTABLE) ? 0 : protection_check_change(inode);
}

/* Replaces the inode's INODE_PROTECTIONS. Only root may change them. */
MUST_USE int protection_set(struct fs *fs, const struct caller *caller, struct inode *inode, uint32_t flags);
