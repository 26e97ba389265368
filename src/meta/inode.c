#include "meta/inode_memory.h"

#include <sys/stat.h>

/* A directory reserves this many inode numbers at a time, so that its children share tree leaves. */
enum { CHILDREN_RUN = 64 };

static const struct key volume_key = {0, 0};

static int count_backlog(struct meta *meta)
{
	struct item item;
	struct backlog_record backlog;
	int result;
	for (uint64_t next = 0; !(result = store_seek(meta->store, ITEM_BACKLOG, 0, next, &item));
	     next = item.key.low + 1) {
		if (backlog_decode(&backlog, &item))
			return store_damaged(meta->store, item.key);
		meta->backlog.inodes++;
		meta->backlog.blocks += backlog.blocks;
	}
	return result == -ENOENT ? 0 : result;
}

int meta_open(struct meta *meta, struct space *space)
{
	*meta = (struct meta){
		.runtime = space->store->runtime, .store = space->store, .space = space, .grouping = {RANK_GROUPING}};
	struct item item;
	int result = store_get(meta->store, volume_key, &item);
	if (result == -ENOENT || (!result && volume_decode(&meta->volume, &item)))
		return store_damaged(meta->store, volume_key);
	return result ? result : count_backlog(meta);
}

void meta_close(struct meta *meta)
{
	map_free_nodes(&meta->past.queues);
	while (meta->inodes.root) {
		struct inode *inode = CONTAINER_OF(meta->inodes.root, struct inode, node);
		map_remove(&meta->inodes, &inode->node);
		inode_free(meta, inode);
	}
}

void volume_save(struct meta *meta, struct txn *txn)
{
	TXN_PUT(txn, volume_key, volume, &meta->volume);
}

void kept_totals_save(struct meta *meta, struct txn *txn)
{
	meta->past.in_use = true;
	TXN_PUT(txn, item_key(ITEM_KEPT, 0, 0), kept, &meta->past.totals);
}

static uint64_t kept_share(const struct inode_record *record)
{
	return inode_is_kept(record) ? 1 + inode_durable_blocks(record) : 0;
}

struct inode *inode_cached(const struct meta *meta, uint64_t number)
{
	return HOLDER(map_find(&meta->inodes, (struct key){0, number}), struct inode, node);
}

/* It is not known which transaction last changed the inode, so fsync has to wait for all so far. */
static struct inode *inode_add(struct meta *meta, uint64_t number, const struct inode_record *record)
{
	struct inode *inode = inode_allocate(meta);
	inode->number = number;
	inode->changing.rank = RANK_INODE;
	inode->mapping.rank = RANK_MAPPING;
	inode->record = *record;
	inode->size = record->size;
	struct backlog_record backlog;
	inode->backlog = inode_backlog(record, &backlog) ? 1 + backlog.blocks : 0;
	inode->kept = kept_share(record);
	inode->transaction = inode->barrier = meta->store->committed;
	map_insert(&meta->inodes, &inode->node, (struct key){0, number});
	return inode;
}

int inode_get(struct meta *meta, uint64_t number, struct inode **result)
{
	struct inode *inode = inode_cached(meta, number);
	if (!inode) {
		struct item item;
		struct inode_record record;
		int error = number && number <= ID_MAX ? store_get(meta->store, item_key(ITEM_INODE, number, 0), &item)
						       : -ENOENT;
		if (error)
			return error == -ENOENT ? -ESTALE : error;
		if (inode_decode(&record, &item))
			return store_damaged(meta->store, item.key);
		inode = inode_cached(meta, number);
		inode = inode ? inode : inode_add(meta, number, &record);
	}
	if (inode->reaped)
		return -ESTALE;
	*result = inode_hold(inode);
	return 0;
}

struct inode *inode_hold(struct inode *inode)
{
	inode->references++;
	return inode;
}

void inode_put(struct meta *meta, struct inode *inode)
{
	if (!inode)
		return;
	ASSERT(inode->references);
	if (--inode->references)
		return;
	map_remove(&meta->inodes, &inode->node);
	inode_free(meta, inode);
}

struct inode *inode_create(struct meta *meta, struct txn *txn, struct inode *directory, uint32_t mode)
{
	struct inode_record *parent = &directory->record;
	/* Numbers are never reused, so this repeats only if the counters are damaged. */
	do {
		if (parent->next_child >= parent->children_end) {
			parent->next_child = meta->volume.next_id;
			meta->volume.next_id += CHILDREN_RUN;
			parent->children_end = meta->volume.next_id;
		}
	} while (inode_cached(meta, parent->next_child++));
	meta->volume.inodes++;
	volume_save(meta, txn);

	struct timespec now = meta->runtime->wall_time(meta->runtime);
	struct inode_record record = {
		.mode = mode,
		.generation = (uint32_t)meta->store->began_at,
		.atime = now,
		.mtime = now,
		.ctime = now,
		.btime = now,
		.parent = directory->number,
		.next_cookie = S_ISDIR(mode) ? FIRST_COOKIE : 0,
	};
	if (S_ISDIR(mode) || S_ISREG(mode)) {
		record.policy = parent->policy;
		record.policy.keep_seconds = 0;
		record.flags = INODE_COPIES_INHERITED;
	}
	struct inode *inode = inode_add(meta, parent->next_child - 1, &record);
	inode->barrier = 0;
	return inode_hold(inode);
}

static void save_backlog(struct meta *meta, struct txn *txn, struct inode *inode)
{
	struct backlog *backlog = &meta->backlog;
	struct backlog_record record;
	uint64_t before = inode->backlog,
		 now = inode->backlog = inode_backlog(&inode->record, &record) ? 1 + record.blocks : 0;
	if (now == before)
		return;
	if (before) {
		backlog->inodes -= MIN(backlog->inodes, 1);
		backlog->blocks -= MIN(backlog->blocks, before - 1);
	}
	if (!now) {
		txn_delete(txn, item_key(ITEM_BACKLOG, 0, inode->number));
		return;
	}
	TXN_PUT(txn, item_key(ITEM_BACKLOG, 0, inode->number), backlog, &record);
	backlog->inodes++;
	backlog->blocks += record.blocks;
	if (now > before)
		meta_raise_backlog(meta);
}

static void save_kept(struct meta *meta, struct txn *txn, struct inode *inode)
{
	struct kept_record *totals = &meta->past.totals;
	uint64_t before = inode->kept, now = inode->kept = kept_share(&inode->record);
	if (now == before)
		return;
	if (before) {
		totals->inodes -= MIN(totals->inodes, 1);
		totals->blocks -= MIN(totals->blocks, before - 1);
	}
	if (now) {
		totals->inodes++;
		totals->blocks += now - 1;
	}
	kept_totals_save(meta, txn);
}

void meta_raise_backlog(struct meta *meta)
{
	meta->backlog.raised++;
	waitq_wake(meta->runtime, &meta->space->attention);
}

static void update_witness(struct meta *meta, const struct inode *inode)
{
	bool wants = inode_wants_third_mirror(&inode->record);
	if (meta->witness != (wants ? 0 : inode->number))
		return;
	meta->witness = wants ? inode->number : 0;
	meta->witnesses_gone += !wants;
	waitq_wake(meta->runtime, &meta->store->progress);
}

void inode_save(struct meta *meta, struct txn *txn, struct inode *inode)
{
	if (inode->reaped)
		return;
	TXN_PUT(txn, item_key(ITEM_INODE, inode->number, 0), inode, &inode->record);
	save_backlog(meta, txn, inode);
	save_kept(meta, txn, inode);
	update_witness(meta, inode);
	inode->transaction = meta->store->committed + 1;
}

void inode_commit(struct meta *meta, struct txn *txn, struct inode *inode)
{
	inode_save(meta, txn, inode);
	store_commit(meta->store, txn);
}

/* The inode with the lowest number above `number`. */
static struct inode *next_in_order(struct inode **inodes, unsigned count, uint64_t number)
{
	struct inode *next = NULL;
	for (unsigned index = 0; index < count; index++)
		if (inodes[index] && inodes[index]->number > number && (!next || inodes[index]->number < next->number))
			next = inodes[index];
	return next;
}

void inodes_lock(struct meta *meta, struct inode **inodes, unsigned count)
{
	for (struct inode *inode = next_in_order(inodes, count, 0); inode;
	     inode = next_in_order(inodes, count, inode->number))
		mutex_lock(meta->runtime, &inode->changing);
}

void inodes_unlock(struct meta *meta, struct inode **inodes, unsigned count)
{
	for (struct inode *inode = next_in_order(inodes, count, 0); inode;
	     inode = next_in_order(inodes, count, inode->number))
		mutex_unlock(meta->runtime, &inode->changing);
}
