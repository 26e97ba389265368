/* Inodes without links. Each is reaped in the background, once the kernel has forgotten it. */
#include "fs/background.h"
#include "fs/health.h"
#include "place/groups.h"
#include "write/resize.h"

enum { ITEMS_PER_TRANSACTION = 1024 };

/* unlink returns before the kernel's FORGET has been served. If that takes longer than this, the file is open. */
static const nanos forget_patience = 250 * MILLISECOND;

static void doom(struct fs *fs, uint64_t number)
{
	if (fs->awaited == number)
		fs->awaited = 0;
	bytes_append(&fs->doomed, &number, sizeof number);
	waitq_wake(fs->runtime, &fs->reaper_work);
}

void fs_remember(struct fs *fs, struct inode *inode)
{
	if (!inode->lookups++)
		inode_hold(inode);
}

void fs_forget(struct fs *fs, uint64_t number, uint64_t lookups)
{
	struct inode *inode = inode_cached(&fs->meta, number);
	if (!inode || !inode->lookups)
		return;
	inode->lookups -= MIN(lookups, inode->lookups);
	if (inode->lookups)
		return;
	if (!inode->record.links)
		doom(fs, number);
	inode_put(&fs->meta, inode);
}

void fs_orphaned(struct fs *fs, struct inode *inode)
{
	if (!inode->lookups) {
		doom(fs, inode->number);
	} else if (S_ISREG(inode->record.mode) && (inode->record.blocks || writeback_delayed_blocks(inode))) {
		fs->awaited = inode->number;
		fs->awaited_until = runtime_now(fs->runtime) + forget_patience;
	}
}

bool fs_awaits_forget(const struct fs *fs)
{
	return fs->awaited && runtime_now(fs->runtime) < fs->awaited_until;
}

int fs_find_orphans(struct fs *fs)
{
	struct item item;
	int result;
	for (uint64_t next = 0; !(result = store_seek(&fs->store, ITEM_ORPHAN, 0, next, &item));
	     next = item.key.low + 1)
		doom(fs, item.key.low);
	return result == -ENOENT ? 0 : result;
}

/* All that is left beside the inode itself: its xattrs and its target. The last of them stay in `txn`. */
static int delete_items(struct fs *fs, uint64_t number, struct txn *txn)
{
	struct key last = item_key(ITEM_XATTR, number, UINT64_MAX);
	struct item item = {.key = item_key(ITEM_INODE, number, 0)};
	int result;
	for (unsigned count = 1; !(result = store_next(&fs->store, key_after(item.key), last, &item)); count++) {
		txn_delete(txn, item.key);
		/* Never between the pieces of one xattr. */
		struct item next;
		if (count >= ITEMS_PER_TRANSACTION && !store_next(&fs->store, key_after(item.key), last, &next) &&
		    next.key.low % XATTR_PIECES == 0) {
			store_commit(&fs->store, txn);
			count = 0;
		}
	}
	return result == -ENOENT ? 0 : result;
}

static int reap(struct fs *fs, struct inode *inode)
{
	struct txn txn = {0};
	int result = store_pace(&fs->store);
	if (!result && S_ISREG(inode->record.mode)) {
		result = resize_discard(&fs->writer, inode);
		result = result ? result : group_leave(&fs->placer, inode);
	}
	if (result)
		return result;
	gate_enter(fs->runtime, &inode->changing);
	result = delete_items(fs, inode->number, &txn);
	/* A file handle may have found it meanwhile; it comes back here when that is forgotten. */
	if (!result && !inode->lookups && !inode->record.links && !inode->record.blocks &&
	    (!S_ISREG(inode->record.mode) || !inode->size)) {
		txn_delete(&txn, item_key(ITEM_INODE, inode->number, 0));
		txn_delete(&txn, item_key(ITEM_ORPHAN, 0, inode->number));
		fs->meta.volume.inodes -= fs->meta.volume.inodes > 1;
		volume_save(&fs->meta, &txn);
		health_forget(fs, &txn, inode->number);
		store_commit(&fs->store, &txn);
		place_forget(&fs->placer, inode->number);
		inode->reaped = true;
		fs->has_reaped = true;
	}
	txn_abandon(&txn);
	gate_leave(fs->runtime, &inode->changing);
	return result;
}

static void reap_if_unused(struct fs *fs, uint64_t number)
{
	struct inode *inode;
	if (inode_get(&fs->meta, number, &inode))
		return;
	int result = inode->record.links || inode->lookups ? 0 : reap(fs, inode);
	if (result && fs->store.writable && !fs->store.failure)
		log_line("cannot delete inode %" PRIu64 ": %s", number, strerror(-result));
	inode_put(&fs->meta, inode);
}

void run_reaper(void *argument)
{
	struct fs *fs = argument;
	while (!fs->stopping) {
		struct bytes doomed = fs->doomed;
		fs->doomed = (struct bytes){0};
		fs->reaping = doomed.length;
		ARRAY_EACH (uint64_t, number, &doomed) {
			reap_if_unused(fs, *number);
			/* Most of this never sleeps, and would keep everybody else out. */
			fs->runtime->unlock(fs->runtime);
			fs->runtime->lock(fs->runtime);
		}
		bytes_free(&doomed);
		fs->reaper_rounds += fs->reaping;
		fs->reaping = false;
		waitq_wake(fs->runtime, &fs->reaper_idle);
		if (!fs->doomed.length && !fs->stopping)
			waitq_wait(fs->runtime, &fs->reaper_work, NEVER);
	}
}

/* Those that are doomed now: others may keep coming for ever. */
void fs_finish_deletions(struct fs *fs)
{
	uint64_t awaited = fs->awaited;
	nanos until = fs->awaited_until;
	while (awaited && fs->awaited == awaited && runtime_now(fs->runtime) < until)
		waitq_wait(fs->runtime, &fs->reaper_idle, until);
	uint64_t rounds = fs->reaper_rounds + fs->reaping + (fs->doomed.length != 0);
	while (fs->reaper && fs->reaper_rounds < rounds)
		waitq_wait(fs->runtime, &fs->reaper_idle, NEVER);
}
