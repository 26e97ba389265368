/*
 * The `copies` setting, and how a directory passes a change of it on to what exists below. This only changes policies.
 * The copies themselves are then made or dropped in the background.
 */
#pragma once

#include "fs/fs.h"

/* Refuses more copies than there are disks, and asks for as many mirrors. The caller holds no inode's mutex. */
MUST_USE int copies_admit(struct fs *fs, unsigned copies, struct error *error);
/*
 * Changes the record in memory. What lies below a directory and has its old number follows in the background, unless
 * that was given to it. A number that may have been given is raised, but not lowered.
 */
void copies_set(struct inode *inode, unsigned copies);
/* The inode has had several copies since before format version 3, which first recorded whether they were given. */
bool copies_may_be_given(const struct inode *inode);
/* Raises the inode's number to that of `model`, such as its new directory. */
void copies_raise(struct inode *inode, const struct inode *model);
/* The same for the inode that it replaces. If their numbers are then equal, a given one stays given. */
void copies_take_over(struct inode *inode, const struct inode *replaced);
void copies_follow_move(struct inode *inode, const struct inode *from, const struct inode *to); /* never lowers it */
/* Whether lowering the directory's number would lower this child's too. */
bool copies_would_follow(const struct inode *child, const struct inode *directory);
/* Gives the directory's number to its children that have yet to get it. Gives up when the rebuilder is stopping. */
MUST_USE int copies_pass_on(struct fs *fs, struct inode *directory);
