#include "fs/names.h"

#include "fs/acl.h"
#include "fs/copies.h"
#include "fs/health.h"
#include "fs/kept_room.h"
#include "fs/protection.h"
#include "place/groups.h"

static struct key orphan_key(const struct inode *inode)
{
	return item_key(ITEM_ORPHAN, 0, inode->number);
}

static int check_name(const struct inode *directory, const char *name)
{
	if (!S_ISDIR(directory->record.mode))
		return -ENOTDIR;
	return !*name || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ? -EINVAL : 0;
}

/* inode_get, but an inode without links gives -ESTALE too. */
static int get_linked(struct fs *fs, uint64_t number, struct inode **inode)
{
	int result = inode_get(&fs->meta, number, inode);
	if (result == 0 && !(*inode)->record.links) {
		inode_put(&fs->meta, *inode);
		result = -ESTALE;
	}
	if (result < 0)
		*inode = NULL;
	return result;
}

int name_resolve(struct fs *fs, struct inode *directory, const char *name, struct directory_place *place,
		 struct inode **inode)
{
	*inode = NULL;
	int result = check_name(directory, name);
	if (result == 0)
		result = directory_find(&fs->meta, directory->number, name, place);
	if (result < 0)
		return result == -ENOENT ? 0 : result;
	result = place->entry.inode == directory->number ? -ESTALE : get_linked(fs, place->entry.inode, inode);
	if (result == -ESTALE)
		return store_damaged(&fs->store, item_key(ITEM_ENTRY, directory->number, place->cookie));
	return result;
}

int name_admit(struct fs *fs, const struct inode *directory, unsigned names, uint64_t bytes, enum admission admission)
{
	uint32_t setting;
	int result = keep_setting(fs, directory, NULL, &setting);
	bytes += fs->meta.past.in_use ? names * (uint64_t)(COST_PAST + COST_INODE) : 0;
	if (!result && setting && admission == ADMIT_DELETION && fs->meta.past.queues.count)
		result = fs_admit(fs, bytes, ADMIT_CHANGE);
	return result && result != -ENOSPC ? result : fs_admit(fs, bytes, admission);
}

int name_check_vacant(const struct inode *directory, const struct directory_place *place)
{
	if (place->cookie)
		return -EEXIST;
	if (!directory->record.links)
		return -ENOENT;
	return place->crowded ? -ENOSPC : protection_check(directory, true);
}

struct inode *name_new_inode(struct fs *fs, struct txn *txn, const struct caller *caller, struct inode *directory,
			     uint32_t mode)
{
	bool inherits_group = directory->record.mode & S_ISGID;
	if (inherits_group && S_ISDIR(mode))
		mode |= S_ISGID;
	struct inode *inode = inode_create(&fs->meta, txn, directory, mode);
	inode->record.uid = caller->uid;
	inode->record.gid = inherits_group ? directory->record.gid : caller->gid;
	return inode;
}

void name_add(struct fs *fs, struct txn *txn, struct inode *directory, const struct directory_place *place,
	      struct inode *inode, struct timespec now, uint64_t since)
{
	directory_set(txn, directory, place, inode, since);
	if (S_ISDIR(inode->record.mode)) {
		inode->record.links = 2;
		directory->record.links++;
	} else {
		inode->record.links++;
	}
	copies_raise(inode, directory);
	inode->record.parent = directory->number;
	inode->record.ctime = now;
	inode_save(&fs->meta, txn, inode);
}

void name_drop_link(struct fs *fs, struct txn *txn, struct inode *directory, struct inode *inode, struct timespec now)
{
	if (S_ISDIR(inode->record.mode)) {
		inode->record.links = 0;
		directory->record.links = MAX(directory->record.links - 1, 2);
	} else {
		inode->record.links--;
	}
	if (!inode_is_wanted(&inode->record))
		txn_put(txn, orphan_key(inode), "", 0);
	if (inode_is_kept(&inode->record)) {
		health_forget(fs, txn, inode->number);
		place_forget(&fs->placer, inode->number);
	}
	inode->record.ctime = now;
	inode_save(&fs->meta, txn, inode);
	kept_note_open(fs, inode);
}

void name_directory_changed(struct fs *fs, struct txn *txn, struct inode *directory, struct timespec now)
{
	directory->record.mtime = directory->record.ctime = now;
	inode_save(&fs->meta, txn, directory);
}

int name_sync_if_wanted(struct fs *fs, const struct inode *directory, int result)
{
	return result == 0 && fs->options.directory_sync ? store_sync_small(&fs->store, directory->transaction)
							 : result;
}

static uint64_t parent_of(const struct inode *directory)
{
	return directory->number == ROOT_INODE ? ROOT_INODE : directory->record.parent;
}

int fs_lookup(struct fs *fs, struct inode *directory, const char *name, struct inode **inode)
{
	history_note_use(&fs->reader.history);
	/* The kernel resolves an NFS file handle by looking up "." in the inode, whatever its kind. */
	if (strcmp(name, ".") == 0) {
		if (!directory->record.links && !directory->lookups)
			return -ESTALE;
		*inode = inode_hold(directory);
		return 0;
	}
	if (!S_ISDIR(directory->record.mode))
		return -ENOTDIR;
	if (strcmp(name, "..") == 0)
		return get_linked(fs, parent_of(directory), inode);

	struct directory_place place;
	int result = directory_find(&fs->meta, directory->number, name, &place);
	if (result == 0)
		result = get_linked(fs, place.entry.inode, inode);
	if (result == 0)
		(*inode)->entry = (struct entry_hint){directory->number, place.cookie};
	if (result != -ESTALE)
		return result;
	/* Either the entry was removed while this slept, or it is damaged. Look again, with the lock held. */
	mutex_lock(fs->runtime, &directory->changing);
	result = name_resolve(fs, directory, name, &place, inode);
	mutex_unlock(fs->runtime, &directory->changing);
	return result == 0 && !*inode ? -ENOENT : result;
}

static int find_free_entry(struct fs *fs, struct inode *directory, const char *name, struct directory_place *place)
{
	int result = check_name(directory, name);
	if (result < 0)
		return result;
	result = directory_find(&fs->meta, directory->number, name, place);
	return result < 0 && result != -ENOENT ? result : name_check_vacant(directory, place);
}

static void put_target(struct txn *txn, struct inode *inode, const char *target)
{
	size_t length = strlen(target);
	inode->record.size = length;
	for (size_t done = 0; done < length; done += VALUE_MAX)
		txn_put(txn, item_key(ITEM_SYMLINK, inode->number, done / VALUE_MAX), target + done,
			MIN(length - done, VALUE_MAX));
}

static int create_locked(struct fs *fs, const struct caller *caller, struct inode *directory, const char *name,
			 const struct new_node *node, const struct acl_inherited *inherited, struct inode **created)
{
	struct directory_place place = {0};
	uint32_t keep;
	int result = keep_setting(fs, directory, NULL, &keep);
	if (result == 0)
		result = name ? find_free_entry(fs, directory, name, &place) : name_check_vacant(directory, &place);
	if (result < 0)
		return result;
	if (S_ISDIR(node->mode) && directory->record.links >= LINKS_MAX)
		return -EMLINK;

	struct txn txn = {0};
	struct inode *inode = name_new_inode(fs, &txn, caller, directory, node->mode);
	if (S_ISCHR(node->mode) || S_ISBLK(node->mode))
		inode->record.device_number = node->device_number;
	if (S_ISLNK(node->mode))
		put_target(&txn, inode, node->target);
	acl_inherited_put(fs, &txn, inode, inherited);
	if (name) {
		name_add(fs, &txn, directory, &place, inode, inode->record.ctime, keep_since(fs, keep));
		name_directory_changed(fs, &txn, directory, inode->record.ctime);
	} else {
		txn_put(&txn, orphan_key(inode), "", 0);
		inode_save(&fs->meta, &txn, inode);
		inode_save(&fs->meta, &txn, directory);
	}
	store_commit(&fs->store, &txn);
	*created = inode;
	return 0;
}

static int check_node(const struct inode *directory, const char *name, const struct new_node *node)
{
	uint32_t mode = node->mode;
	if (!S_ISDIR(directory->record.mode))
		return -ENOTDIR;
	if (!name)
		return S_ISREG(mode) ? 0 : -EINVAL;
	if (S_ISLNK(mode) && !*node->target)
		return -ENOENT;
	if (S_ISLNK(mode))
		return strlen(node->target) > SYMLINK_BYTES_MAX ? -ENAMETOOLONG : 0;
	bool special = S_ISCHR(mode) || S_ISBLK(mode) || S_ISFIFO(mode) || S_ISSOCK(mode);
	return S_ISREG(mode) || S_ISDIR(mode) || special ? 0 : -EINVAL;
}

static int create_inheriting(struct fs *fs, const struct caller *caller, struct inode *directory, const char *name,
			     const struct new_node *node, const struct acl_inherited *inherited, struct inode **inode)
{
	bool striped = S_ISREG(node->mode) && directory->record.policy.layout == LAYOUT_STRIPED;
	uint64_t bytes = COST_INODE + COST_ENTRY + acl_inherited_bytes(inherited) + (striped ? COST_GROUP_MEMBER : 0) +
			 (S_ISLNK(node->mode) ? strlen(node->target) : 0);
	int result = fs_admit(fs, bytes, ADMIT_GROWTH);
	if (result < 0)
		return result;
	mutex_lock(fs->runtime, &directory->changing);
	result = create_locked(fs, caller, directory, name, node, inherited, inode);
	/* A stripe group is only a hint, so the file is created even if it cannot join. */
	if (result == 0 && striped && group_adopt(&fs->placer, directory, *inode) < 0)
		log_line("inode %" PRIu64 " could not join the stripe group of its directory", (*inode)->number);
	mutex_unlock(fs->runtime, &directory->changing);
	return result;
}

int fs_create(struct fs *fs, const struct caller *caller, struct inode *directory, const char *name,
	      const struct new_node *node, struct inode **inode)
{
	struct new_node masked = *node;
	struct acl_inherited inherited = {0};
	struct inode *created = NULL;
	int result = check_node(directory, name, node);
	if (result == 0)
		result = acl_inherit(fs, directory, caller->umask, &masked.mode, &inherited);
	if (result == 0)
		result = create_inheriting(fs, caller, directory, name, &masked, &inherited, &created);
	acl_inherited_free(&inherited);
	result = name_sync_if_wanted(fs, directory, result);
	if (result == 0)
		*inode = created;
	else
		inode_put(&fs->meta, created);
	return result;
}

static int link_locked(struct fs *fs, struct inode *inode, struct inode *directory, const char *name)
{
	struct directory_place place;
	uint32_t keep_before, keep = 0;
	int result = keep_setting(fs, inode, NULL, &keep_before);
	result = result ? result : keep_setting(fs, inode, directory, &keep);
	result = result ? result : find_free_entry(fs, directory, name, &place);
	if (result < 0)
		return result;
	if (S_ISDIR(inode->record.mode) && (inode->record.links || !keep_own_restore(fs)))
		return -EPERM;
	/* An orphan without lookups is being deleted. */
	if (!inode_is_wanted(&inode->record) && !inode->lookups)
		return -ENOENT;
	if (MAX(inode->record.links, S_ISDIR(inode->record.mode) ? directory->record.links : 0) >= LINKS_MAX)
		return -EMLINK;
	struct txn txn = {0};
	struct timespec now = fs->runtime->wall_time(fs->runtime);
	if (!inode_is_wanted(&inode->record))
		txn_delete(&txn, orphan_key(inode));
	if (inode->record.links)
		keep_follow_move(fs, inode, keep_before, keep);
	/* The kernel never lets a directory that it has seen removed be used again, so this must look like another. */
	inode->record.generation += S_ISDIR(inode->record.mode) && inode->lookups;
	name_add(fs, &txn, directory, &place, inode, now, keep_since(fs, keep));
	name_directory_changed(fs, &txn, directory, now);
	store_commit(&fs->store, &txn);
	return 0;
}

int fs_link(struct fs *fs, struct inode *inode, struct inode *directory, const char *name)
{
	if (protection_check_change(inode))
		return -EPERM;
	int result = fs_admit(fs, COST_ENTRY, inode_is_kept(&inode->record) ? ADMIT_CHANGE : ADMIT_GROWTH);
	if (result < 0)
		return result;
	mutex_lock(fs->runtime, &directory->changing);
	result = link_locked(fs, inode, directory, name);
	mutex_unlock(fs->runtime, &directory->changing);
	return name_sync_if_wanted(fs, directory, result);
}

static int check_removal(const struct inode *directory, const struct inode *inode, bool wants_directory)
{
	if (!inode)
		return -ENOENT;
	if (protection_check_change(directory) || protection_check_change(inode))
		return -EPERM;
	if (!S_ISDIR(inode->record.mode))
		return wants_directory ? -ENOTDIR : 0;
	if (!wants_directory)
		return -EISDIR;
	return inode->record.size ? -ENOTEMPTY : 0;
}

static int remove_name(struct fs *fs, struct inode *directory, const char *name, bool wants_directory)
{
	struct directory_place place;
	struct inode *inode;
	struct keeping keeping;
	int result = name_admit(fs, directory, 1, item_bytes(0), ADMIT_DELETION);
	if (result < 0)
		return result;
	mutex_lock(fs->runtime, &directory->changing);
	result = name_resolve(fs, directory, name, &place, &inode);
	if (result == 0)
		result = keep_prepare(fs, directory, inode, PAST_REMOVED, &keeping);
	if (result == 0)
		result = check_removal(directory, inode, wants_directory);
	if (result == 0) {
		struct txn txn = {0};
		struct timespec now = fs->runtime->wall_time(fs->runtime);
		keep_name(fs, &txn, directory, &place, inode, &keeping, keep_since(fs, keeping.record.keep_seconds));
		directory_remove(&txn, directory, &place);
		name_drop_link(fs, &txn, directory, inode, now);
		name_directory_changed(fs, &txn, directory, now);
		store_commit(&fs->store, &txn);
		if (!inode_is_wanted(&inode->record))
			fs_orphaned(fs, inode);
	}
	inode_put(&fs->meta, inode);
	mutex_unlock(fs->runtime, &directory->changing);
	return name_sync_if_wanted(fs, directory, result);
}

int fs_unlink(struct fs *fs, struct inode *directory, const char *name)
{
	return remove_name(fs, directory, name, false);
}

int fs_rmdir(struct fs *fs, struct inode *directory, const char *name)
{
	return remove_name(fs, directory, name, true);
}

int fs_readdir(struct fs *fs, struct inode *directory, uint64_t *cookie, struct entry_record *entry)
{
	if (!S_ISDIR(directory->record.mode))
		return -ENOTDIR;
	if (*cookie >= FIRST_COOKIE - 1)
		return directory_next(&fs->meta, directory->number, cookie, entry);
	if (*cookie == 0) {
		fs_accessed(fs, directory);
		*entry = (struct entry_record){directory->number, S_IFDIR >> 12, "."};
	} else {
		*entry = (struct entry_record){parent_of(directory), S_IFDIR >> 12, ".."};
	}
	++*cookie;
	return 0;
}

int fs_readlink(struct fs *fs, struct inode *inode, char target[SYMLINK_BYTES_MAX + 1])
{
	if (!S_ISLNK(inode->record.mode))
		return -EINVAL;
	uint64_t length = inode->record.size;
	if (length > SYMLINK_BYTES_MAX)
		return store_damaged(&fs->store, item_key(ITEM_INODE, inode->number, 0));
	for (uint64_t done = 0; done < length; done += VALUE_MAX) {
		struct key key = item_key(ITEM_SYMLINK, inode->number, done / VALUE_MAX);
		struct item item;
		int result = store_get(&fs->store, key, &item);
		if (result == -ENOENT || (result == 0 && item.length != MIN(length - done, VALUE_MAX)))
			return store_damaged(&fs->store, key);
		if (result < 0)
			return result;
		memcpy(target + done, item.value, item.length);
	}
	target[length] = 0;
	fs_accessed(fs, inode);
	return 0;
}
