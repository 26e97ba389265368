/*
 * Orphans: inodes that have lost their last link, and are not kept for undo. Each has an ITEM_ORPHAN, so that a crash
 * leaks nothing. Once the kernel has forgotten an orphan, the reaper service frees its blocks and deletes its items.
 */
#include "fs/background.h"
#include "fs/health.h"
#include "meta/sections.h"
#include "place/groups.h"
#include "write/resize.h"

enum { ITEMS_PER_TRANSACTION = 1024 };

/*
 * The unlink or close that frees a file returns before the kernel's FORGET has been served, so `df` waits for that. If
 * it takes longer than this, something that we do not hear of holds the file, such as an O_PATH descriptor.
 */
static const nanos forget_timeout = 250 * MILLISECOND;

static const nanos report_patience = 20 * MILLISECOND;

struct orphan {
	uint64_t number, blocks; /* 0 blocks if the inode was not in memory */
};

struct reaper {
	struct service service;
	struct fs *fs;
	struct bytes queued;	     /* of struct orphan: those that nobody uses any more */
	uint64_t waiting_blocks;     /* of the orphans whose turn has not come */
	const struct inode *current; /* the one whose turn it is, or NULL */
	bool reaping;
	uint64_t rounds;  /* how often the queue has been worked off */
	uint64_t awaited; /* the last file with data to lose its name, until the kernel forgets it; or 0 */
	nanos awaited_until;
	bool awaited_is_open;
	struct waitq idle;
};

/* Of all its durable copies, with those that are only reserved. Accepts NULL. */
static uint64_t blocks_of(const struct inode *inode)
{
	if (!inode || !S_ISREG(inode->record.mode))
		return 0;
	return writeback_delayed_blocks(inode) + inode_durable_blocks(&inode->record);
}

/* On a read-only volume the orphan waits in the tree for the next reaper. */
static void enqueue(struct reaper *reaper, uint64_t number)
{
	if (!reaper)
		return;
	if (reaper->awaited == number) {
		reaper->awaited = 0;
		waitq_wake(reaper->fs->runtime, &reaper->idle);
	}
	struct orphan orphan = {number, blocks_of(inode_cached(&reaper->fs->meta, number))};
	bytes_append(&reaper->queued, &orphan, sizeof orphan);
	reaper->waiting_blocks += orphan.blocks;
	service_wake(&reaper->service);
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
	if (!inode_is_wanted(&inode->record))
		enqueue(fs->reaper, number);
	inode_put(&fs->meta, inode);
}

static bool awaits_forget(const struct fs *fs)
{
	return fs->reaper && fs->reaper->awaited && runtime_now(fs->runtime) < fs->reaper->awaited_until;
}

void fs_orphaned(struct fs *fs, struct inode *inode)
{
	struct reaper *reaper = fs->reaper;
	bool has_data = S_ISREG(inode->record.mode) && (inode->record.blocks || writeback_delayed_blocks(inode));
	if (!inode->lookups) {
		enqueue(reaper, inode->number);
	} else if (reaper && has_data && !(inode->opens && awaits_forget(fs))) {
		reaper->awaited = inode->number;
		reaper->awaited_until = runtime_now(fs->runtime) + forget_timeout;
		reaper->awaited_is_open = inode->opens;
	}
}

bool fs_is_deleting(const struct fs *fs)
{
	return awaits_forget(fs) || (fs->reaper && (fs->reaper->queued.length || fs->reaper->reaping));
}

/* Deletes the inode's xattrs and symlink target, in several transactions. The caller commits the last, in `txn`. */
static int delete_items(struct fs *fs, uint64_t number, struct txn *txn)
{
	struct key last = item_key(ITEM_XATTR, number, UINT64_MAX);
	struct item item = {.key = item_key(ITEM_INODE, number, 0)};
	int result;
	for (unsigned count = 1; !(result = store_next(&fs->store, key_after(item.key), last, &item)); count++) {
		txn_delete(txn, item.key);
		/* Commit only between xattrs, so that a crash leaves no part of one. */
		struct item next;
		if (count >= ITEMS_PER_TRANSACTION && !store_next(&fs->store, key_after(item.key), last, &next) &&
		    next.key.low % XATTR_PIECES == 0) {
			store_commit(&fs->store, txn);
			count = 0;
		}
	}
	return result == -ENOENT ? 0 : result;
}

int fs_drop_record(struct fs *fs, struct past_place place, bool forgets)
{
	struct inode *orphan;
	int result = past_drop(&fs->meta, place, forgets, &orphan);
	fs->purged.records += !result;
	fs->purged.blocks += blocks_of(orphan);
	if (orphan)
		fs_orphaned(fs, orphan);
	inode_put(&fs->meta, orphan);
	return result;
}

/* No path leads to them any more. */
static int drop_own_records(struct fs *fs, const struct inode *inode)
{
	struct past_record record = {0};
	int result;
	while (!(result = past_next(&fs->meta, inode->number, record.until, &record)))
		if ((result = fs_drop_record(fs, past_place_of(inode->number, &record), false)))
			break;
	return result == -ENOENT ? 0 : result;
}

static int reap(struct fs *fs, struct inode *inode)
{
	struct txn txn = {0};
	int result = store_pace(&fs->store);
	result = result ? result : drop_own_records(fs, inode);
	if (!result && S_ISREG(inode->record.mode)) {
		result = resize_discard(&fs->writer, inode);
		result = result ? result : group_leave(&fs->placer, inode);
		result = result ? result : sections_delete(&fs->meta, inode);
	}
	if (result)
		return result;
	mutex_lock(fs->runtime, &inode->changing);
	result = delete_items(fs, inode->number, &txn);
	/* An NFS file handle may have looked the inode up meanwhile. Then the next FORGET queues it again. */
	if (!result && !inode->lookups && !inode_is_wanted(&inode->record) && !inode->record.blocks &&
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
	mutex_unlock(fs->runtime, &inode->changing);
	return result;
}

static void reap_if_unused(struct reaper *reaper, const struct orphan *orphan)
{
	struct fs *fs = reaper->fs;
	struct inode *inode;
	int result = inode_get(&fs->meta, orphan->number, &inode);
	reaper->waiting_blocks -= orphan->blocks;
	if (result)
		return;
	reaper->current = inode;
	result = inode_is_wanted(&inode->record) || inode->lookups ? 0 : reap(fs, inode);
	reaper->current = NULL;
	if (result && fs->store.writable && !fs->store.failure)
		log_line("cannot delete inode %" PRIu64 ": %s", inode->number, strerror(-result));
	inode_put(&fs->meta, inode);
}

static nanos reaper_step(struct service *service)
{
	struct reaper *reaper = CONTAINER_OF(service, struct reaper, service);
	struct bytes queued = reaper->queued;
	if (!queued.length)
		return NEVER;
	reaper->queued = (struct bytes){0};
	reaper->reaping = true;
	ARRAY_EACH (struct orphan, orphan, &queued)
		reap_if_unused(reaper, orphan);
	bytes_free(&queued);
	reaper->rounds++;
	reaper->reaping = false;
	waitq_wake(service->runtime, &reaper->idle);
	return AGAIN;
}

/* In this function and the next, the reaper may be stopped and freed during any wait. */
void fs_await_forget(struct fs *fs)
{
	uint64_t awaited = fs->reaper ? fs->reaper->awaited : 0;
	while (fs->reaper && fs->reaper->awaited == awaited && awaits_forget(fs))
		waitq_wait(fs->runtime, &fs->reaper->idle, fs->reaper->awaited_until);
}

/* Waits only for the orphans that are queued now, since others may keep coming for ever. */
static void await_deletions(struct fs *fs, nanos deadline)
{
	if (fs->reaper && !fs->reaper->awaited_is_open)
		fs_await_forget(fs);
	struct reaper *reaper = fs->reaper;
	uint64_t rounds = reaper ? reaper->rounds + reaper->reaping + (reaper->queued.length != 0) : 0;
	while ((reaper = fs->reaper) && reaper->rounds < rounds && (reaper->reaping || reaper->queued.length) &&
	       runtime_now(fs->runtime) < deadline)
		waitq_wait(fs->runtime, &reaper->idle, deadline);
}

void fs_finish_deletions(struct fs *fs)
{
	mutex_may_lock(fs->runtime, RANK_INODE);
	await_deletions(fs, NEVER);
}

uint64_t fs_blocks_being_deleted(struct fs *fs)
{
	await_deletions(fs, runtime_now(fs->runtime) + report_patience);
	return fs_blocks_awaiting_reaper(fs);
}

uint64_t fs_blocks_awaiting_reaper(const struct fs *fs)
{
	return fs->reaper ? fs->reaper->waiting_blocks + blocks_of(fs->reaper->current) : 0;
}

int reaper_find_orphans(struct fs *fs)
{
	struct item item;
	int result;
	for (uint64_t next = 0; !(result = store_seek(&fs->store, ITEM_ORPHAN, 0, next, &item));
	     next = item.key.low + 1)
		enqueue(fs->reaper, item.key.low);
	return result == -ENOENT ? 0 : result;
}

void reaper_start(struct fs *fs)
{
	fs->reaper = allocate(sizeof *fs->reaper);
	fs->reaper->fs = fs;
	service_start(&fs->reaper->service, fs->runtime, "reaper", reaper_step, NULL);
}

void reaper_stop(struct fs *fs)
{
	struct reaper *reaper = fs->reaper;
	fs_finish_deletions(fs);
	service_stop(&reaper->service);
	fs->reaper = NULL;
	waitq_wake(fs->runtime, &reaper->idle);
	bytes_free(&reaper->queued);
	free(reaper);
}
