#include "meta/past.h"

static struct key queue_key(uint32_t keep_seconds, uint64_t until)
{
	return item_key(ITEM_EXPIRY, keep_seconds, until);
}

static void note_queued(struct meta *meta, uint32_t keep_seconds, uint64_t until)
{
	struct key key = {0, keep_seconds};
	struct past_queue *queue = HOLDER(map_find(&meta->past.queues, key), struct past_queue, node);
	if (queue && queue->first <= until)
		return;
	if (!queue) {
		queue = allocate(sizeof *queue);
		map_insert(&meta->past.queues, &queue->node, key);
	}
	queue->first = until;
	waitq_wake(meta->runtime, &meta->past.changed);
}

static int read_queued(struct meta *meta, struct key first, struct key last, struct past_place *place)
{
	struct item item;
	struct expiry_record record;
	int result = store_next(meta->store, first, last, &item);
	if (result || expiry_decode(&record, &item))
		return result ? result : store_damaged(meta->store, item.key);
	*place = (struct past_place){record.holder, item.key.low, (uint32_t)key_id(item.key)};
	return 0;
}

int past_next_queued(struct meta *meta, struct past_place *place)
{
	return read_queued(meta, key_after(queue_key(place->keep_seconds, place->until)),
			   queue_key(KEEP_SECONDS_MAX, UINT64_MAX), place);
}

/* A queue that cannot be read does not keep the volume from mounting. Its records stay until fsck has run. */
int past_open(struct meta *meta)
{
	struct item item;
	int result = store_get(meta->store, item_key(ITEM_KEPT, 0, 0), &item);
	if (result || kept_decode(&meta->past.totals, &item))
		return result == -ENOENT ? 0 : result ? result : store_damaged(meta->store, item.key);
	meta->past.in_use = true;
	for (struct past_place place = {0}; !past_next_queued(meta, &place); place.until = UINT64_MAX)
		note_queued(meta, place.keep_seconds, place.until);
	return 0;
}

/* After the clock was set back by more than a second, moments follow it. */
uint64_t past_now(const struct meta *meta)
{
	struct timespec time = meta->runtime->exact_time(meta->runtime);
	uint64_t now = round_down((uint64_t)(MAX(time.tv_sec, 1) * SECOND + time.tv_nsec), MOMENT_STEP);
	uint64_t next = meta->past.last_moment + MOMENT_STEP;
	return next > now && next - now < SECOND ? next : now;
}

uint64_t past_tick(struct meta *meta)
{
	return meta->past.last_moment = past_now(meta);
}

int past_next(struct meta *meta, uint64_t holder, uint64_t moment, struct past_record *record)
{
	struct item item;
	if (!meta->past.in_use || moment >= INT64_MAX)
		return -ENOENT;
	int result = store_seek(meta->store, ITEM_PAST, holder, moment + 1, &item);
	return !result && past_decode(record, &item) ? store_damaged(meta->store, item.key) : result;
}

int past_get(struct meta *meta, struct past_place place, struct past_record *record)
{
	struct item item;
	int result = store_get(meta->store, item_key(ITEM_PAST, place.holder, place.until), &item);
	return !result && past_decode(record, &item) ? store_damaged(meta->store, item.key) : result;
}

static uint64_t rank_of(const struct past_queue *queue, bool expiring)
{
	return queue->first + (expiring ? queue->node.key.low * SECOND : 0);
}

static struct past_queue *first_queue(const struct meta *meta, bool expiring)
{
	struct past_queue *best = NULL;
	MAP_EACH (struct past_queue, queue, &meta->past.queues, node)
		if (!best || rank_of(queue, expiring) < rank_of(best, expiring))
			best = queue;
	return best;
}

uint64_t past_reach(const struct meta *meta)
{
	const struct past_queue *queue = first_queue(meta, false);
	return queue ? queue->first : 0;
}

uint64_t past_next_expiry(const struct meta *meta)
{
	const struct past_queue *queue = first_queue(meta, true);
	return queue ? rank_of(queue, true) : 0;
}

/* Dropping a record leaves its queue's `first` too early. This corrects that until the best queue is exact. */
int past_first(struct meta *meta, bool expiring, struct past_place *place)
{
	for (struct past_queue *queue; (queue = first_queue(meta, expiring));) {
		struct key key = queue->node.key;
		uint64_t first = queue->first;
		int result = read_queued(meta, queue_key((uint32_t)key.low, first),
					 queue_key((uint32_t)key.low, UINT64_MAX), place);
		if (result ? result != -ENOENT : place->until == first)
			return result;
		queue = HOLDER(map_find(&meta->past.queues, key), struct past_queue, node);
		if (!queue || queue->first != first)
			continue;
		if (result) {
			map_remove(&meta->past.queues, &queue->node);
			free(queue);
		} else {
			queue->first = place->until;
		}
	}
	return -ENOENT;
}

static void put(struct meta *meta, struct txn *txn, uint64_t holder, const struct past_record *record)
{
	TXN_PUT(txn, item_key(ITEM_PAST, holder, record->until), past, record);
	TXN_PUT(txn, queue_key(record->keep_seconds, record->until), expiry, &(struct expiry_record){holder});
	note_queued(meta, record->keep_seconds, record->until);
}

void past_add(struct meta *meta, struct txn *txn, uint64_t holder, struct past_record *record, struct inode *inode)
{
	record->inode = inode->number;
	inode->record.past_links++;
	put(meta, txn, holder, record);
}

void past_replace(struct meta *meta, uint64_t holder, const struct past_record *record, uint32_t old_seconds)
{
	struct txn txn = {0};
	txn_delete(&txn, queue_key(old_seconds, record->until));
	put(meta, &txn, holder, record);
	store_commit(meta->store, &txn);
}

/* Only damage leaves a record without its inodes, and it must be possible to drop that too. */
static int get_if_there(struct meta *meta, uint64_t number, struct inode **inode)
{
	int result = inode_get(meta, number, inode);
	return result == -ESTALE ? 0 : result;
}

static void release(struct meta *meta, struct txn *txn, struct inode *inode, struct inode **orphan)
{
	if (!inode || !inode->record.past_links)
		return;
	inode->record.past_links--;
	inode_save(meta, txn, inode);
	if (inode_is_wanted(&inode->record))
		return;
	txn_put(txn, item_key(ITEM_ORPHAN, 0, inode->number), "", 0);
	*orphan = inode_hold(inode);
}

int past_drop(struct meta *meta, struct past_place place, bool forgets, struct inode **orphan)
{
	struct inode *holder = NULL, *inode = NULL;
	struct past_record record;
	struct txn txn = {0};
	*orphan = NULL;
	int result = store_pace(meta->store);
	result = result ? result : past_get(meta, place, &record);
	result = result ? result : get_if_there(meta, place.holder, &holder);
	result = result ? result : get_if_there(meta, record.inode, &inode);
	result = result ? result : past_get(meta, place, &record);
	if (!result) {
		txn_delete(&txn, item_key(ITEM_PAST, place.holder, place.until));
		txn_delete(&txn, queue_key(record.keep_seconds, place.until));
		release(meta, &txn, inode, orphan);
	}
	if (!result && holder && forgets && !record.brief) {
		holder->record.forgotten = MAX(holder->record.forgotten, place.until);
		inode_save(meta, &txn, holder);
	}
	if (!result || result == -ENOENT) {
		txn_delete(&txn, queue_key(place.keep_seconds, place.until));
		store_commit(meta->store, &txn);
		meta->past.stale = true;
		waitq_wake(meta->runtime, &meta->past.changed);
	}
	inode_put(meta, holder);
	inode_put(meta, inode);
	return result == -ENOENT ? 0 : result;
}
