/* Making files a stripe group. The defragmenter then moves what they already hold into the group's order. */
#pragma once

#include "fs/fs.h"

/* Files that are exactly this group already stay as they are, so that a move that was interrupted goes on. */
MUST_USE int stripe_form(struct fs *fs, struct inode **inodes, unsigned count, uint32_t unit_blocks);

/* The learner's groups are marked as such, so that it undoes no group of a user's. */
MUST_USE int stripe_form_learned(struct fs *fs, struct inode **inodes, unsigned count, uint32_t unit_blocks);
MUST_USE int stripe_leave_learned(struct fs *fs, struct inode *inode);
