/* Truncation. Where `keep` is on, what it cuts off passes to a new inode, the *heir*, which is kept for undo. */
#include "fs/clone.h"
#include "fs/keep.h"
#include "write/resize.h"
#include "write/ssd_cache.h"

/* So much is quicker to copy in memory than to write to the disk first, and then hand over. */
#define COPIED_BYTES_MAX (256 * KIB)

/* Gives the heir what it cannot get as whole blocks, and makes that durable before the truncation can be. */
static int fill_heir(struct fs *fs, struct inode *inode, uint64_t size, struct heir *heir)
{
	struct timespec mtime = heir->inode->record.mtime;
	heir->inode->size = heir->inode->record.size = inode->size;
	heir->has_copy = !inode->record.blocks && inode->size <= COPIED_BYTES_MAX;
	heir->past.shared_blocks = heir->has_copy ? 0 : size / BLOCK_BYTES;
	uint64_t end = heir->has_copy ? inode->size : round_up(size, BLOCK_BYTES);
	int64_t result = heir->has_copy ? 0 : writeback_flush(&fs->writer, inode);
	result = result ? result : clone_range(fs, inode, heir->inode, heir->past.shared_blocks * BLOCK_BYTES, end);
	result = result < 0 ? result : writeback_commit(&fs->writer, heir->inode, NEED_ORDERED);
	heir->inode->record.mtime = mtime;
	return (int)result;
}

/* `heir->inode` stays NULL if nothing is to be kept. An undo always leaves a record, so that it can be undone. */
static int make_heir(struct fs *fs, struct inode *inode, uint64_t size, struct heir *heir)
{
	struct keeping keeping;
	struct inode *root = NULL;
	if (size > inode->size || (size == inode->size && !keep_own_restore(fs)) || !inode_is_wanted(&inode->record))
		return 0;
	int result = keep_prepare(fs, NULL, inode, PAST_TRUNCATED, &keeping);
	if (result || !keeping.record.keep_seconds)
		return result;
	heir->past = keeping.record;
	heir->past.brief &= !size;
	heir->past.keep_seconds = size ? keeping.setting : keeping.record.keep_seconds;
	/* Its number must be above the file's, and may come from any directory. */
	result = inode_get(&fs->meta, ROOT_INODE, &root);
	if (!result && root->record.next_child < inode->number)
		root->record.next_child = root->record.children_end;
	result = result ? result : clone_inode(fs, inode, root, &heir->inode);
	inode_put(&fs->meta, root);
	return result ? result : fill_heir(fs, inode, size, heir);
}

/* On a volume that is full of other files there is no room for an heir, and truncating must work all the same. */
static int truncate_keeping(struct fs *fs, struct inode *inode, uint64_t size)
{
	struct heir heir = {0};
	int result = make_heir(fs, inode, size, &heir);
	bool unkept = result == -ENOSPC && !keep_own_restore(fs);
	if (unkept)
		inode->record.forgotten = past_tick(&fs->meta);
	if (!result || unkept)
		result = FS_WITH_ROOM(fs,
				      resize_truncate(&fs->writer, inode, size, heir.inode && !unkept ? &heir : NULL));
	clone_release(fs, heir.inode);
	return result;
}

int fs_truncate(struct fs *fs, struct inode *inode, uint64_t size)
{
	int result = fs_check_regular(inode);
	if (result)
		return result;
	uint64_t blocks = inode->record.blocks;
	result = truncate_keeping(fs, inode, size);
	ssd_cache_offer(&fs->writer, inode);
	/* A striped file that is rewritten, as by cp, needs its old blocks back. They are free once this is durable. */
	bool left_rows = result == 0 && inode->record.group && inode->record.blocks < blocks;
	return left_rows ? store_sync(&fs->store, fs->store.committed) : result;
}
