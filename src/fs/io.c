/* Operations on a file's contents. */
#include "fs/protection.h"
#include "fs/purge.h"
#include "place/zones.h"
#include "write/preallocate.h"
#include "write/resize.h"
#include "write/ssd_cache.h"
#include "write/ssd_evict.h"
#include "write/write.h"

#include <linux/falloc.h>

void fs_open(struct fs *fs, struct inode *inode, bool writing)
{
	if (!S_ISREG(inode->record.mode))
		return;
	inode->opens++;
	kept_note_open(fs, inode);
	readahead_opened(&fs->reader.readahead, file_get(&fs->cache, inode));
	if (writing)
		writer_opened(&fs->writer, inode);
}

void fs_close(struct fs *fs, struct inode *inode, bool writing)
{
	if (!S_ISREG(inode->record.mode))
		return;
	readahead_closed(&fs->reader.readahead, inode->file);
	if (writing)
		writer_closed(&fs->writer, inode);
	if (!--inode->opens && !inode_is_wanted(&inode->record) && inode->lookups)
		fs_orphaned(fs, inode);
	kept_note_open(fs, inode);
	file_put(&fs->cache, inode->file);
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

/* The new atime is committed with the next real change, or dropped, so that a read never wakes another disk. */
void fs_accessed(struct fs *fs, struct inode *inode)
{
	if (!fs_access_is_news(fs, inode) || !budget_has_room(&fs->store) || store_would_wake(&fs->store))
		return;
	struct txn txn = {0};
	inode->record.atime = fs->runtime->wall_time(fs->runtime);
	TXN_PUT(&txn, item_key(ITEM_INODE, inode->number, 0), inode, &inode->record);
	store_commit_lazily(&fs->store, &txn);
}

int64_t fs_read(struct fs *fs, const struct caller *caller, struct inode *inode, uint64_t offset, uint64_t bytes,
		read_sink *sink, void *context)
{
	int result = fs_check_regular(inode);
	if (result)
		return result;
	if (!caller->keeps_atime)
		fs_accessed(fs, inode);
	struct requester requester = caller->io;
	requester.prefetched =
		prefetch_note_read(&fs->reader.prefetches, inode, caller->uid, requester.thread, offset, bytes);
	int64_t done = reader_read(&fs->reader, inode, &requester, offset, bytes, sink, context);
	if (done > 0)
		ssd_cache_offer(&fs->writer, inode);
	return done;
}

/* When room runs out it tries ever smaller pieces, and at last overwrites without adding checksums. */
int64_t fs_write(struct fs *fs, const struct caller *caller, struct inode *inode, uint64_t offset, uint64_t bytes,
		 const void *source)
{
	uint64_t done = 0;
	uint64_t step = TRANSFER_BYTES_MAX;
	struct room_search search = {0};
	enum admission admission = ADMIT_OWNED;
	int result = fs_check_regular(inode);
	result = result ? result : protection_check(inode, offset >= inode->size);
	if (!result)
		ssd_evict_for_pinned(&fs->writer, inode, BLOCKS_IN(bytes) + 2);
	if (!result && offset + bytes > MAX(inode->size, inode->record.blocks * BLOCK_BYTES))
		fs_expect_growth(fs, inode, divide_up(offset + bytes, BLOCK_BYTES) - divide_up(offset, BLOCK_BYTES));
	while (!result && done < bytes) {
		uint64_t length =
			MIN(bytes - done, step == TRANSFER_BYTES_MAX ? step : step - (offset + done) % BLOCK_BYTES);
		result = writer_write(&fs->writer, inode, &caller->io, offset + done, length,
				      (const uint8_t *)source + done, admission);
		if (!result) {
			done += length;
			search.attempt = 0;
		} else if (fs_make_room(fs, result, &search)) {
			result = 0;
		} else if (result == -ENOSPC && step > BLOCK_BYTES) {
			step /= 4;
			result = 0;
		} else if (result == -ENOSPC && admission == ADMIT_OWNED &&
			   !budget_allows(&fs->store, COST_SPLIT + COST_SUMS_RUN + COST_SUM, admission)) {
			admission = ADMIT_BARE;
			search.attempt = 0;
			result = 0;
		}
	}
	return done ? (int64_t)done : result;
}

void fs_write_lost(struct fs *fs, struct inode *inode, uint64_t offset, uint64_t bytes, int error)
{
	struct error cause;
	FS_WITH_ROOM(
		fs, writer_note_lost(&fs->writer, inode, offset / BLOCK_BYTES, divide_up(offset + bytes, BLOCK_BYTES)));
	error_set(&cause, error, "what was stored through a mapping is lost (%s)", strerror(-error));
	fs->cache.report_damage(&fs->cache, inode, offset, bytes, cause.text);
}

static int try_fallocate(struct fs *fs, struct inode *inode, int mode, uint64_t offset, uint64_t bytes)
{
	if (mode & FALLOC_FL_PUNCH_HOLE)
		return resize_zero(&fs->writer, inode, offset, bytes, false);
	/* Allocate first, so that a full volume refuses before anything is zeroed. */
	ssd_evict_for_pinned(&fs->writer, inode, BLOCKS_IN(bytes) + 2);
	int result = preallocate(&fs->writer, inode, offset, bytes);
	return !result && mode & FALLOC_FL_ZERO_RANGE ? resize_zero(&fs->writer, inode, offset, bytes, true) : result;
}

void fs_expect_preallocation(struct fs *fs, const struct inode *inode, uint64_t blocks)
{
	blocks = MIN(blocks, space_available(&fs->space));
	zones_grow_ahead(&fs->placer, cost_of_preallocation(&fs->store, blocks, policy_copies(&inode->record.policy)));
}

/*
 * Purges the kept files whose room so many new blocks need. A request that cannot fit must not cost the volume what it
 * keeps for undo, so that gives false. Since `df` only estimates the kept metadata, here all metadata may be that.
 */
static bool take_kept_room(struct fs *fs, uint64_t blocks, unsigned copies)
{
	struct statvfs room;
	fs_statfs_for(fs, copies, &room);
	uint64_t metadata = zones_added_blocks(&fs->placer) - zones_unused_blocks(&fs->placer);
	if (blocks > room.f_bavail + metadata / copies)
		return false;
	uint64_t all = room.f_bavail * copies, kept = kept_free_blocks(fs), unused = all - MIN(all, kept);
	if (blocks * copies > unused)
		fs_take_kept_room(fs, blocks * copies - unused);
	return true;
}

static int fallocate_with_room(struct fs *fs, struct inode *inode, int mode, uint64_t offset, uint64_t bytes)
{
	struct room_search search = {0};
	uint64_t blocks = divide_up(offset + bytes, BLOCK_BYTES) - offset / BLOCK_BYTES;
	/* About so many are new. A file may have blocks past its size. */
	uint64_t past_size = inode->record.blocks - MIN(inode->record.blocks, inode_size_blocks(inode));
	uint64_t added = blocks - MIN(blocks, offset >= inode->size ? past_size : inode->record.blocks);
	bool allocates = !(mode & FALLOC_FL_PUNCH_HOLE);
	if (allocates && fs->meta.past.queues.count)
		search.spares_kept = !take_kept_room(fs, added, policy_copies(&inode->record.policy));
	if (allocates && !search.spares_kept)
		fs_expect_growth(fs, inode, added);
	if (allocates)
		fs_expect_preallocation(fs, inode, blocks);
	int result;
	do
		result = try_fallocate(fs, inode, mode, offset, bytes);
	while (fs_make_room(fs, result, &search));
	return result;
}

int fs_fallocate(struct fs *fs, struct inode *inode, int mode, uint64_t offset, uint64_t bytes)
{
	int action = mode & ~FALLOC_FL_KEEP_SIZE;
	if (action && action != FALLOC_FL_ZERO_RANGE && mode != (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE))
		return -EOPNOTSUPP;
	int result = bytes ? fs_check_regular(inode) : -EINVAL;
	result = result ? result : protection_check(inode, !action);
	if (result || bytes > FILE_BYTES_MAX || offset > FILE_BYTES_MAX - bytes)
		return result ? result : -EFBIG;
	result = fallocate_with_room(fs, inode, mode, offset, bytes);
	if (result)
		return result;

	mutex_lock(fs->runtime, &inode->changing);
	bool grows = !(mode & FALLOC_FL_KEEP_SIZE) && offset + bytes > inode->size;
	inode->record.ctime = fs->runtime->wall_time(fs->runtime);
	if (grows || action)
		inode->record.mtime = inode->record.ctime;
	if (grows)
		inode->size = inode->record.size = offset + bytes;
	inode_commit(&fs->meta, &(struct txn){0}, inode);
	mutex_unlock(fs->runtime, &inode->changing);
	ssd_cache_offer(&fs->writer, inode);
	return 0;
}

int fs_fsync(struct fs *fs, struct inode *inode)
{
	/* A read-only volume keeps the results of recovery in memory, so there is nothing to write. */
	if (!fs->store.writable && !fs->store.failure)
		return writer_take_error(&fs->writer, inode);
	uint64_t earlier = fs->store.urgent;
	bool bulk = writeback_was_bulk(&fs->writer, inode);
	int result = writeback_commit(&fs->writer, inode, NEED_DURABLE);
	result = result ? result : (bulk ? store_sync : store_sync_small)(&fs->store, MAX(earlier, inode->transaction));
	int lost = writer_take_error(&fs->writer, inode);
	return result ? result : lost;
}
