/* Copies of inodes, for what a truncation keeps and what an undo brings back. */
#pragma once

#include "fs/fs.h"

/*
 * A new inode with the attributes, xattrs and link target of `model`, but no data, entries or name. It is an orphan
 * until it is linked or kept. Its number is drawn from `directory`. End with clone_release, even after an error.
 */
MUST_USE int clone_inode(struct fs *fs, struct inode *model, struct inode *directory, struct inode **clone);
void clone_release(struct fs *fs, struct inode *clone); /* accepts NULL */
/*
 * Copies the bytes [first, end) to the same place in `to`, which is as long, and leaves holes out. What cannot be read
 * is lost in `to` as well. Returns how many blocks that were, or an error.
 */
MUST_USE int64_t clone_range(struct fs *fs, struct inode *from, struct inode *to, uint64_t first, uint64_t end);
