/*
 * What names.c shares with rename.c.
 *
 * A change locks `changing` of the directories whose entries it changes, and of no other inode. So a child directory
 * can be removed or filled while the change sleeps: test whether it exists or is empty only after the last sleep.
 */
#pragma once

#include "fs/keep.h"

enum { LINKS_MAX = INT32_MAX };

/* Looks up a name, with the directory's `changing` held. `*inode` is NULL if there is no such entry. May sleep. */
MUST_USE int name_resolve(struct fs *fs, struct inode *directory, const char *name, struct directory_place *place,
			  struct inode **inode);

/*
 * fs_admit for a change of so many names in that directory. Kept names free no room, so only when no older ones are
 * left to purge may they use the reserve for deletions.
 */
MUST_USE int name_admit(struct fs *fs, const struct inode *directory, unsigned names, uint64_t bytes,
			enum admission admission);

/* The next five never sleep. Those with a `txn` add the inodes that they change to it. */

/* Whether a new entry may go to this place. */
MUST_USE int name_check_vacant(const struct inode *directory, const struct directory_place *place);
/* A new inode with no link yet. It inherits the group of a set-group-ID directory. The caller saves it. */
struct inode *name_new_inode(struct fs *fs, struct txn *txn, const struct caller *caller, struct inode *directory,
			     uint32_t mode);
/* Makes the entry at `place` lead to the inode, and counts the link. */
void name_add(struct fs *fs, struct txn *txn, struct inode *directory, const struct directory_place *place,
	      struct inode *inode, struct timespec now, uint64_t since);
/* If that leaves an orphan, the caller must call fs_orphaned after the commit. */
void name_drop_link(struct fs *fs, struct txn *txn, struct inode *directory, struct inode *inode, struct timespec now);
void name_directory_changed(struct fs *fs, struct txn *txn, struct inode *directory, struct timespec now);

/* Ends a change, after its locks are released. On a dirsync mount it waits until the change is durable. */
MUST_USE int name_sync_if_wanted(struct fs *fs, const struct inode *directory, int result);
