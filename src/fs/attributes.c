/* What stat(2) shows, and chmod, chown, truncate, utimensat and chattr. */
#include "fs/acl.h"
#include "fs/protection.h"

/* Programs size their buffers by this, and each write(2) is a round trip to the daemon. */
enum { BUFFER_BYTES = 128 * 1024 };

void fs_stat(struct fs *fs, const struct inode *inode, struct stat *attributes)
{
	const struct inode_record *record = &inode->record;
	bool regular = S_ISREG(record->mode);
	uint64_t blocks = record->blocks + (regular ? writeback_delayed_blocks(inode) : 0);
	*attributes = (struct stat){
		.st_ino = inode->number,
		.st_mode = record->mode,
		.st_nlink = record->links,
		.st_uid = record->uid,
		.st_gid = record->gid,
		.st_rdev = record->device_number,
		.st_size = (off_t)(regular ? inode->size : record->size),
		.st_blksize = regular ? BUFFER_BYTES : BLOCK_BYTES,
		.st_blocks = (blkcnt_t)(blocks * (BLOCK_BYTES / STAT_BLOCK_BYTES)),
		.st_atim = record->atime,
		.st_mtim = record->mtime,
		.st_ctim = record->ctime,
	};
}

static struct timespec time_or_now(struct timespec time, struct timespec now)
{
	return time.tv_nsec == UTIME_NOW ? now : time;
}

static void commit_attributes(struct fs *fs, struct txn *txn, struct inode *inode, const struct stat *attributes,
			      unsigned which)
{
	struct inode_record *record = &inode->record;
	struct timespec now = fs->runtime->wall_time(fs->runtime);
	if (which & SET_MODE)
		record->mode = (record->mode & S_IFMT) | (attributes->st_mode & ALLPERMS);
	if (which & SET_UID)
		record->uid = attributes->st_uid;
	if (which & SET_GID)
		record->gid = attributes->st_gid;
	if (which & SET_ATIME)
		record->atime = time_or_now(attributes->st_atim, now);
	if (which & SET_MTIME)
		record->mtime = time_or_now(attributes->st_mtim, now);
	else if (which & SET_SIZE)
		record->mtime = now;
	record->ctime = now;
	inode_commit(&fs->meta, txn, inode);
}

/* Setting the times to now is what an append does too, so an append-only file allows it. */
static bool only_touches(const struct stat *attributes, unsigned which)
{
	return !which || (which == (SET_ATIME | SET_MTIME) && attributes->st_atim.tv_nsec == UTIME_NOW &&
			  attributes->st_mtim.tv_nsec == UTIME_NOW);
}

int fs_setattr(struct fs *fs, struct inode *inode, const struct stat *attributes, unsigned which)
{
	if (protection_check(inode, only_touches(attributes, which)))
		return -EPERM;
	if (which & SET_SIZE && attributes->st_size < 0)
		return -EINVAL;
	int result = which & SET_SIZE ? fs_truncate(fs, inode, (uint64_t)attributes->st_size) : 0;
	/* This takes no room, and must work on a full volume: a directory may need a chmod before it can be emptied. */
	if (result == 0)
		result = fs_admit(fs, 0, ADMIT_DELETION);
	if (result < 0)
		return result;

	struct txn txn = {0};
	bool may_have_acl = which & SET_MODE && inode->record.flags & INODE_HAS_XATTRS;
	if (may_have_acl) {
		mutex_lock(fs->runtime, &inode->changing);
		result = acl_follow_mode(fs, &txn, inode, attributes->st_mode);
	}
	if (result == 0)
		commit_attributes(fs, &txn, inode, attributes, which);
	if (may_have_acl)
		mutex_unlock(fs->runtime, &inode->changing);
	return result;
}

int protection_set(struct fs *fs, const struct caller *caller, struct inode *inode, uint32_t flags)
{
	if ((inode->record.flags & INODE_PROTECTIONS) == flags)
		return 0;
	if (!caller_is_root(caller))
		return -EPERM;
	/* This takes no room, and must work on a full volume: the flags have to go before the file can. */
	int result = fs_admit(fs, 0, ADMIT_DELETION);
	if (result < 0)
		return result;
	mutex_lock(fs->runtime, &inode->changing);
	inode->record.flags = (inode->record.flags & ~(uint32_t)INODE_PROTECTIONS) | flags;
	inode->record.ctime = fs->runtime->wall_time(fs->runtime);
	inode_commit(&fs->meta, &(struct txn){0}, inode);
	mutex_unlock(fs->runtime, &inode->changing);
	return 0;
}
