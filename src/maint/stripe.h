/* Making files a stripe group. The defragmenter then moves what they already hold into the group's order. */
#pragma once

#include "fs/fs.h"
#include "meta/sections.h"

/*
 * Files that already form exactly this group stay as they are, so that an interrupted move can continue. `learned`
 * marks the group as the learner's, which dissolves only its own groups.
 */
MUST_USE int stripe_form(struct fs *fs, struct inode **inodes, unsigned count, uint32_t unit_blocks, bool learned);
/* 1 if stripe_form would change nothing, and otherwise 0 or an error. */
MUST_USE int stripe_is_formed(struct fs *fs, struct inode **inodes, unsigned count, uint32_t unit_blocks, bool learned);
/* Stripes the sections of one file with each other. Only the learner does that. */
MUST_USE int stripe_interleave(struct fs *fs, uint64_t inode, const struct sections *sections);
/* Takes the file out of its group if the learner formed that group, and drops its sections. */
MUST_USE int stripe_leave_learned(struct fs *fs, struct inode *inode);
