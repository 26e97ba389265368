/* chattr's immutable and append-only flags. The kernel enforces neither for FUSE. Refusals are -EPERM. */
#pragma once

#include "fs/fs.h"

enum { INODE_PROTECTIONS = INODE_IMMUTABLE | INODE_APPEND_ONLY };

/* For whatever alters or takes away: of a directory, its entries; of any inode, its names and attributes too. */
static inline int protection_check_change(const struct inode *inode)
{
	return inode && inode->record.flags & INODE_PROTECTIONS ? -EPERM : 0;
}

/* For new entries of a directory, and new bytes at the end of a file. */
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
