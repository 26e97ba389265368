/*
 * What names.c shares with rename.c.
 *
 * A change holds the `changing` gates of the directories whose entries it changes, and no other. Whether a directory
 * still exists or is empty is a matter of its attributes, so it is tested after the last sleep.
 */
#pragma once

#include "fs/fs.h"
#include "meta/directory.h"

enum { LINKS_MAX = INT32_MAX };

/* With the directory's gate held: the name's place and its inode, which is NULL if there is none. May sleep. */
MUST_USE int name_resolve(struct fs *fs, struct inode *directory, const char *name, struct directory_place *place,
			  struct inode **inode);

/* None of these sleeps. Those with a `txn` add the inode that they change to it. */

/* Whether a new entry may go to this place. */
MUST_USE int name_check_vacant(const struct inode *directory, const struct directory_place *place);
/* An inode with no link yet, owned as the directory's rules say. The caller saves it. */
struct inode *name_new_inode(struct fs *fs, struct txn *txn, const struct caller *caller, struct inode *directory,
			     uint32_t mode);
void name_gained(struct fs *fs, struct txn *txn, struct inode *directory, struct inode *inode, struct timespec now);
/* If that was its last link, the caller owes it fs_orphaned after the commit. */
void name_lost(struct fs *fs, struct txn *txn, struct inode *directory, struct inode *inode, struct timespec now);
void name_directory_changed(struct fs *fs, struct txn *txn, struct inode *directory, struct timespec now);

/* Ends a change whose gates are left: waits for the disk if the mount says dirsync. */
MUST_USE int name_settle(struct fs *fs, const struct inode *directory, int result);
