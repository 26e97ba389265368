/* rename(2) and renameat2(2), as one transaction. */
#include "fs/copies.h"
#include "fs/names.h"
#include "fs/protection.h"

#include <stdio.h>

struct side {
	struct inode *directory;
	const char *name;
	struct directory_place place;
	struct inode *inode; /* NULL if the name is free */
	struct keeping keeping;
	uint32_t keep_there; /* the inode's setting in the other directory */
};

static bool is_directory(const struct inode *inode)
{
	return inode && S_ISDIR(inode->record.mode);
}

static int commit_contents(struct fs *fs, const struct side *side)
{
	struct inode *inode;
	int result = fs_lookup(fs, side->directory, side->name, &inode);
	if (result < 0)
		return result;
	if (S_ISREG(inode->record.mode))
		result = writeback_commit(&fs->writer, inode, NEED_ORDERED);
	inode_put(&fs->meta, inode);
	return result;
}

/* After a power cut a replaced file must have its old contents or its new ones, also without an fsync. */
static int prepare(struct fs *fs, const struct side *from, struct side *to, unsigned flags)
{
	int result = directory_find(&fs->meta, to->directory->number, to->name, &to->place);
	if (result < 0 && result != -ENOENT)
		return result;
	bool replaces = result == 0;
	if (replaces && flags & RENAME_NOREPLACE)
		return -EEXIST;
	result = replaces ? commit_contents(fs, from) : 0;
	if (result == 0 && replaces && flags & RENAME_EXCHANGE)
		result = commit_contents(fs, to);
	if (result < 0)
		return result;
	if (flags & RENAME_WHITEOUT)
		return name_admit(fs, to->directory, 2, COST_ENTRY + COST_INODE, ADMIT_GROWTH);
	return replaces ? name_admit(fs, to->directory, 2, item_bytes(0), ADMIT_DELETION)
			: name_admit(fs, to->directory, 1, COST_ENTRY, ADMIT_GROWTH);
}

/* -EINVAL if `moved` is `destination` or lies above it. */
static int check_outside(struct fs *fs, const struct inode *moved, const struct inode *destination)
{
	if (!is_directory(moved))
		return 0;
	struct ascent ascent = {0};
	for (uint64_t number = destination->number; number != ROOT_INODE;) {
		if (number == moved->number)
			return -EINVAL;
		if (ascent_loops(&ascent, number))
			return store_damaged(&fs->store, item_key(ITEM_INODE, number, 0));
		struct inode *inode;
		int result = inode_get(&fs->meta, number, &inode);
		if (result < 0)
			return result == -ESTALE ? -ENOENT : result;
		number = inode->record.parent;
		inode_put(&fs->meta, inode);
	}
	return 0;
}

static int resolve(struct fs *fs, struct side *from, struct side *to, unsigned flags)
{
	int result = name_resolve(fs, from->directory, from->name, &from->place, &from->inode);
	if (result == 0)
		result = name_resolve(fs, to->directory, to->name, &to->place, &to->inode);
	if (result < 0)
		return result;
	if (!from->inode || (!to->inode && flags & RENAME_EXCHANGE))
		return -ENOENT;
	if (to->inode && flags & RENAME_NOREPLACE)
		return -EEXIST;
	if (from->directory == to->directory)
		return 0;
	result = check_outside(fs, from->inode, to->directory);
	return result == 0 && flags & RENAME_EXCHANGE ? check_outside(fs, to->inode, from->directory) : result;
}

static int prepare_keeping(struct fs *fs, struct side *from, struct side *to, unsigned flags)
{
	bool exchanges = flags & RENAME_EXCHANGE;
	int result = keep_prepare(fs, from->directory, from->inode, PAST_RENAMED, &from->keeping);
	result = result ? result
			: keep_prepare(fs, to->directory, to->inode, exchanges ? PAST_RENAMED : PAST_REPLACED,
				       &to->keeping);
	result = result ? result : keep_setting(fs, from->inode, to->directory, &from->keep_there);
	return result || !exchanges ? result : keep_setting(fs, to->inode, from->directory, &to->keep_there);
}

static int check_target(const struct side *from, const struct side *to)
{
	if (!to->inode) {
		if (is_directory(from->inode) && from->directory != to->directory &&
		    to->directory->record.links >= LINKS_MAX)
			return -EMLINK;
		return name_check_vacant(to->directory, &to->place);
	}
	if (!is_directory(to->inode))
		return is_directory(from->inode) ? -ENOTDIR : 0;
	if (!is_directory(from->inode))
		return -EISDIR;
	return to->inode->record.size ? -ENOTEMPTY : 0;
}

static void move_inode(struct fs *fs, struct txn *txn, const struct side *from, const struct side *to,
		       struct timespec now)
{
	if (is_directory(from->inode)) {
		to->directory->record.links++;
		from->directory->record.links = MAX(from->directory->record.links - 1, 2);
	}
	copies_follow_move(from->inode, from->directory, to->directory);
	/* Editors save by renaming a new file over the old one, which must not cost the name its settings. */
	if (to->inode) {
		copies_take_over(from->inode, to->inode);
		keep_carry(from->inode, to->keeping.setting, MAX(from->keep_there, from->keeping.setting));
	}
	if (from->directory != to->directory && !keep_own_restore(fs))
		keep_follow_move(fs, from->inode, from->keeping.setting, from->keep_there);
	from->inode->record.parent = to->directory->number;
	from->inode->record.ctime = now;
	inode_save(&fs->meta, txn, from->inode);
}

static void leave_whiteout(struct fs *fs, struct txn *txn, const struct caller *caller, const struct side *side,
			   struct timespec now, uint64_t since)
{
	struct inode *whiteout = name_new_inode(fs, txn, caller, side->directory, S_IFCHR);
	name_add(fs, txn, side->directory, &side->place, whiteout, now, since);
	inode_put(&fs->meta, whiteout);
}

static void commit_rename(struct fs *fs, const struct caller *caller, struct side *from, struct side *to,
			  unsigned flags)
{
	ASSERT_HELD(fs->runtime, &from->directory->changing);
	ASSERT_HELD(fs->runtime, &to->directory->changing);
	NO_SLEEP(fs->runtime);
	struct txn txn = {0};
	struct timespec now = fs->runtime->wall_time(fs->runtime);
	bool keeps_entry = from->directory == to->directory && !to->inode && !(flags & RENAME_WHITEOUT);
	/* The two records may have one holder, and so need different moments. */
	uint64_t moment = fs->meta.past.in_use ? past_tick(&fs->meta) : 0;
	uint64_t since = from->keep_there || from->keeping.setting || to->keeping.setting ? moment + 1 : 0;
	uint64_t source_since = to->keep_there || from->keeping.setting || to->keeping.setting ? moment : 0;
	keep_name(fs, &txn, from->directory, &from->place, from->inode, &from->keeping, moment);
	keep_name(fs, &txn, to->directory, &to->place, to->inode, &to->keeping, moment + 1);
	if (keeps_entry)
		directory_rename(&txn, from->directory, &from->place, &to->place, since);
	else
		directory_set(&txn, to->directory, &to->place, from->inode, since);
	move_inode(fs, &txn, from, to, now);

	if (flags & RENAME_EXCHANGE) {
		directory_set(&txn, from->directory, &from->place, to->inode, source_since);
		move_inode(fs, &txn, to, from, now);
	} else if (flags & RENAME_WHITEOUT) {
		leave_whiteout(fs, &txn, caller, from, now, source_since);
	} else if (!keeps_entry) {
		directory_remove(&txn, from->directory, &from->place);
	}
	if (to->inode && !(flags & RENAME_EXCHANGE))
		name_drop_link(fs, &txn, to->directory, to->inode, now);

	name_directory_changed(fs, &txn, from->directory, now);
	if (to->directory != from->directory)
		name_directory_changed(fs, &txn, to->directory, now);
	store_commit(&fs->store, &txn);
	if (to->inode && !inode_is_wanted(&to->inode->record))
		fs_orphaned(fs, to->inode);
}

static int rename_locked(struct fs *fs, const struct caller *caller, struct side *from, struct side *to, unsigned flags)
{
	int result = resolve(fs, from, to, flags);
	if (result < 0 || from->inode == to->inode)
		return result;
	if ((result = prepare_keeping(fs, from, to, flags)))
		return result;
	if (protection_check_change(from->directory) || protection_check_change(from->inode) ||
	    protection_check(to->directory, !to->inode) || protection_check_change(to->inode))
		return -EPERM;
	result = flags & RENAME_EXCHANGE ? 0 : check_target(from, to);
	if (result == 0)
		commit_rename(fs, caller, from, to, flags);
	return result;
}

int fs_rename(struct fs *fs, const struct caller *caller, struct inode *from, const char *from_name, struct inode *to,
	      const char *to_name, unsigned flags)
{
	if (flags & ~(unsigned)(RENAME_NOREPLACE | RENAME_EXCHANGE | RENAME_WHITEOUT) ||
	    (flags & RENAME_EXCHANGE && flags != RENAME_EXCHANGE))
		return -EINVAL;
	struct side source = {.directory = from, .name = from_name}, target = {.directory = to, .name = to_name};
	int result = prepare(fs, &source, &target, flags);
	if (result < 0)
		return result;

	struct inode *directories[] = {from, to};
	if (from != to)
		mutex_lock(fs->runtime, &fs->renaming);
	inodes_lock(&fs->meta, directories, COUNT_OF(directories));
	result = rename_locked(fs, caller, &source, &target, flags);
	inodes_unlock(&fs->meta, directories, COUNT_OF(directories));
	if (from != to)
		mutex_unlock(fs->runtime, &fs->renaming);
	inode_put(&fs->meta, source.inode);
	inode_put(&fs->meta, target.inode);
	return name_sync_if_wanted(fs, to, result);
}
