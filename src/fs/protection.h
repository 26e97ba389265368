/* chattr's immutable and append-only flags. The kernel enforces neither for FUSE. Refusals are -EPERM. */
#pragma once

#include "fs/fs.h"

enum { INODE_PROTECTIONS = INODE_IMMUTABLE | INODE_APPEND_ONLY };

/* Check this before altering or removing an inode's data, names or attributes, or a directory's entries. */
static inline int protection_check_change(const struct inode *inode)
{
	return inode && inode->record.flags & INODE_PROTECTIONS ? -EPERM : 0;
}

/* Check this before adding an entry to a directory, or appending to a file. */
static inline int protection_check_addition(const struct inode *inode)
{
	return inode->record.flags & INODE_IMMUTABLE ? -EPERM : 0;
}

static inline int protection_check(const struct inode *inode, bool only_adds)
{
	return only_adds ? protection_check_addition(inode) : protection_check_change(inode);
}

/* Replaces the inode's INODE_PROTECTIONS. Only root may change them. */
MUST_USE int protection_set(struct fs *fs, const struct caller *caller, struct inode *inode, uint32_t flags);
