/*
 * The `keep` setting, and what a change of names leaves behind for undo.
 *
 * An inode's setting is its own if that was given, and otherwise the longer of its own and its directory's. So a new
 * setting is in force below at once. An inode gets one of its own, not given, when it moves to where less is kept, or
 * another user moves it.
 */
#pragma once

#include "fs/fs.h"
#include "meta/directory.h"

/* What has lasted less than a minute, such as a temporary file, is kept for an hour at most. */
enum { BRIEF_LIFE_SECONDS = 60, BRIEF_KEEP_SECONDS = 3600 };

/* In `fs->restores` while a task works on an undo. What it displaces is always kept. */
struct restore_mark {
	struct link link;
	const struct task_state *task;
	uint64_t moment; /* that it goes back to */
};

const struct restore_mark *keep_own_restore(const struct fs *fs); /* NULL unless the calling task has one */

/* The setting of `inode` as an entry of `directory`, or of its parent if that is NULL. May sleep. */
MUST_USE int keep_setting(struct fs *fs, const struct inode *inode, const struct inode *directory, uint32_t *seconds);
/* Sets the record's `keep_seconds`, or 0: by the setting, but no shorter than the inode's own records. May sleep. */
MUST_USE int keep_decide(struct fs *fs, const struct inode *inode, const struct inode *holder,
			 struct past_record *record);

/* One name that is about to stop leading to an inode, or contents that are about to go. */
struct keeping {
	uint32_t setting; /* of the inode in that directory */
	struct past_record record;
};

/* Call it before the last checks, since it may sleep. `inode` may be NULL, and for contents `directory` is. */
MUST_USE int keep_prepare(struct fs *fs, const struct inode *directory, const struct inode *inode, enum past_kind kind,
			  struct keeping *keeping);

/* The others never sleep, and the caller saves the inode. */

/* Records the entry at `place`, if it is to be kept. Call it before the directory's times change. */
void keep_name(struct fs *fs, struct txn *txn, const struct inode *directory, const struct directory_place *place,
	       struct inode *inode, struct keeping *keeping, uint64_t moment);
/* The inode's setting was `before`, and would be `after` in its new directory. It stays no shorter. */
void keep_carry(struct inode *inode, uint32_t before, uint32_t after);
/*
 * The same for a rename or a link. If someone other than root or the owner makes that, the inode takes its setting
 * along in any case, since they might shorten that of the new directory later.
 */
void keep_follow_move(const struct fs *fs, struct inode *inode, uint32_t before, uint32_t after);
/* For a change of the setting anywhere: has the purger go through all records again. */
void keep_changed(struct fs *fs, struct txn *txn);

/* For the entry of a name that begins now, where the setting is this. */
static inline uint64_t keep_since(struct fs *fs, uint32_t setting)
{
	return setting ? past_tick(&fs->meta) : 0;
}
