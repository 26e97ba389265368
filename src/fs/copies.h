/*
 * The `copies` setting, and how a directory passes a change of it on to what exists below. This only changes policies.
 * The copies themselves are then made or dropped in the background.
 */
#pragma once

#include "fs/fs.h"

/* Refuses more copies than there are disks, and asks for as many mirrors. The caller holds no inode's mutex. */
MUST_USE int copies_admit(struct fs *fs, unsigned copies, struct error *error);
/* Changes the record in memory. What lies below a directory and has its old number follows in the background. */
void copies_set(struct inode *inode, unsigned copies);
/* Raises the inode's number of copies to that of `model`: its new directory, or the file that it replaces. */
void copies_raise(struct inode *inode, const struct inode *model);
void copies_follow_move(struct inode *inode, const struct inode *from, const struct inode *to); /* never lowers it */
/* Whether lowering the directory's number would lower this child's too. */
bool copies_would_follow(const struct inode *child, const struct inode *directory);
/* Gives the directory's number to its children that have yet to get it. Gives up when the rebuilder is stopping. */
MUST_USE int copies_pass_on(struct fs *fs, struct inode *directory);
