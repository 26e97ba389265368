/* Operations on a file's contents. */
#include "fs/fs.h"

#include <linux/falloc.h>

enum { SECONDS_PER_DAY = 24 * 60 * 60 };

void fs_open(struct fs *fs, struct inode *inode, bool writing)
{
	if (S_ISREG(inode->record.mode))
		data_opened(&fs->data, inode, writing);
}

void fs_close(struct fs *fs, struct inode *inode, bool writing)
{
	if (S_ISREG(inode->record.mode))
		data_closed(&fs->data, inode, writing);
}

static int check_regular(const struct inode *inode)
{
	return S_ISREG(inode->record.mode) ? 0 : S_ISDIR(inode->record.mode) ? -EISDIR : -EINVAL;
}

static bool not_after(struct timespec a, struct timespec b)
{
	return a.tv_sec < b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec <= b.tv_nsec);
}

bool fs_access_is_news(const struct fs *fs, const struct inode *inode)
{
	const struct inode_record *record = &inode->record;
	if (fs->options.atime == ATIME_NEVER || !fs->store.writable || fs->store.failure || inode->reaped ||
	    (fs->options.no_directory_atime && S_ISDIR(record->mode)))
		return false;
	return fs->options.atime == ATIME_STRICT || not_after(record->atime, record->mtime) ||
	       not_after(record->atime, record->ctime) ||
	       record->atime.tv_sec <= fs->runtime->wall_time(fs->runtime).tv_sec - SECONDS_PER_DAY;
}

/* It goes to the disk with the next change that matters, so that reading wakes no other disk. */
void fs_accessed(struct fs *fs, struct inode *inode)
{
	if (!fs_access_is_news(fs, inode) || !store_has_room(&fs->store))
		return;
	struct txn txn = {0};
	inode->record.atime = fs->runtime->wall_time(fs->runtime);
	TXN_PUT(&txn, item_key(ITEM_INODE, inode->number, 0), inode, &inode->record);
	store_commit_lazily(&fs->store, &txn);
}

int64_t fs_read(struct fs *fs, const struct caller *caller, struct inode *inode, uint64_t offset, uint64_t bytes,
		data_sink *sink, void *context)
{
	int result = check_regular(inode);
	if (result)
		return result;
	if (!caller->keeps_atime)
		fs_accessed(fs, inode);
	return data_read(&fs->data, inode, &caller->io, offset, bytes, sink, context);
}

int64_t fs_write(struct fs *fs, const struct caller *caller, struct inode *inode, uint64_t offset, uint64_t bytes,
		 const void *source)
{
	uint64_t done = 0;
	uint64_t piece = TRANSFER_BYTES_MAX;
	unsigned attempt = 0;
	int result = check_regular(inode);
	while (!result && done < bytes) {
		uint64_t length =
			MIN(bytes - done, piece == TRANSFER_BYTES_MAX ? piece : piece - (offset + done) % BLOCK_BYTES);
		result = data_write(&fs->data, inode, &caller->io, offset + done, length,
				    (const uint8_t *)source + done);
		if (!result) {
			done += length;
		} else if (fs_make_room(fs, result, &attempt)) {
			result = 0;
		} else if (result == -ENOSPC && piece > BLOCK_BYTES) {
			piece /= 4;
			result = 0;
		}
	}
	return done ? (int64_t)done : result;
}

int fs_truncate(struct fs *fs, struct inode *inode, uint64_t size)
{
	unsigned attempt = 0;
	int result = check_regular(inode);
	if (result)
		return result;
	do
		result = data_truncate(&fs->data, inode, size);
	while (fs_make_room(fs, result, &attempt));
	return result;
}

static int try_fallocate(struct fs *fs, struct inode *inode, int mode, uint64_t offset, uint64_t bytes)
{
	if (mode & FALLOC_FL_PUNCH_HOLE)
		return data_zero(&fs->data, inode, offset, bytes, false);
	/* Blocks first, so that a full volume refuses before anything is zeroed. */
	int result = data_preallocate(&fs->data, inode, offset, bytes);
	return !result && mode & FALLOC_FL_ZERO_RANGE ? data_zero(&fs->data, inode, offset, bytes, true) : result;
}

int fs_fallocate(struct fs *fs, struct inode *inode, int mode, uint64_t offset, uint64_t bytes)
{
	int action = mode & ~FALLOC_FL_KEEP_SIZE;
	if (action && action != FALLOC_FL_ZERO_RANGE && mode != (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE))
		return -EOPNOTSUPP;
	int result = bytes ? check_regular(inode) : -EINVAL;
	if (result || bytes > FILE_BYTES_MAX || offset > FILE_BYTES_MAX - bytes)
		return result ? result : -EFBIG;
	unsigned attempt = 0;
	do
		result = try_fallocate(fs, inode, mode, offset, bytes);
	while (fs_make_room(fs, result, &attempt));
	if (result)
		return result;

	gate_enter(fs->runtime, &inode->changing);
	bool grows = !(mode & FALLOC_FL_KEEP_SIZE) && offset + bytes > inode->size;
	inode->record.ctime = fs->runtime->wall_time(fs->runtime);
	if (grows || action)
		inode->record.mtime = inode->record.ctime;
	if (grows)
		inode->size = inode->record.size = offset + bytes;
	inode_commit(&fs->meta, &(struct txn){0}, inode);
	gate_leave(fs->runtime, &inode->changing);
	return 0;
}

int fs_fsync(struct fs *fs, struct inode *inode)
{
	int result = data_commit(&fs->data, inode);
	result = result ? result : store_sync(&fs->store, inode->transaction);
	int lost = data_take_error(&fs->data, inode);
	return result ? result : lost;
}
