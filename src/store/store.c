/* Lookups through the memtables and the tree, and transactions. */
#include "store/pressure.h"
#include "store/view.h"

static const struct change *next_change(const struct store *store, struct key_range range)
{
	return change_earlier(memtable_first(&store->active, range), memtable_first(&store->frozen, range));
}

/*
 * How far a lookup has come before it had to sleep. A run of deleted keys may span more leaves than the cache holds, or
 * take too long for one hold of the lock, so a lookup that started over each time would never end.
 */
struct progress {
	struct link link;	 /* in the store's `lookups`, once it has passed a deleted key */
	struct key start, first; /* no item lies in [start, first); commits keep that true */
	struct key tree; /* the memtables override all of the tree before this key; valid until the next checkpoint */
};

enum { DELETED_KEYS_PER_TRY = 256 };

static void take_back_progress(struct store *store, struct key added)
{
	LIST_EACH (struct progress, progress, &store->lookups, link)
		if (!key_before(added, progress->start))
			progress->first = key_min(progress->first, added);
}

static int try_next(struct store *store, struct progress *progress, struct key last, struct item *item)
{
	struct item_view stored = {0};
	bool searched = false;
	int result = -ENOENT;
	for (unsigned deleted = 0; deleted < DELETED_KEYS_PER_TRY; deleted++) {
		struct key first = progress->first;
		progress->tree = key_max(progress->tree, first);
		const struct change *change = next_change(store, (struct key_range){first, last});
		bool exact = change && key_equal(change->node.key, first);
		if (!exact && (!searched || (!result && key_before(stored.key, first)))) {
			result = tree_next(store, progress->tree, last, &stored);
			searched = true;
			if (result && result != -ENOENT)
				return result;
		}
		if (!exact && !result && (!change || key_before(stored.key, change->node.key))) {
			item_fill(item, stored);
			return 0;
		}
		if (!change)
			return -ENOENT;
		if (!change->deleted) {
			item_fill(item, change_view(change));
			return 0;
		}
		if (key_equal(change->node.key, last))
			return -ENOENT;
		progress->first = key_after(change->node.key);
		if (!list_holds(&store->lookups, &progress->link))
			list_append(&store->lookups, &progress->link);
		runtime_count_work(store->runtime, 1);
	}
	return -EAGAIN;
}

int store_next(struct store *store, struct key first, struct key last, struct item *item)
{
	struct progress progress = {.start = first, .first = first, .tree = first};
	uint64_t generation = store->state.generation;
	int result;
	runtime_count_work(store->runtime, 1);
	if (store->view)
		return view_next(store, first, last, item);
	do {
		runtime_may_sleep(store->runtime);
		if (store->state.generation != generation)
			progress.tree = first;
		generation = store->state.generation;
		result = try_next(store, &progress, last, item);
	} while (result == -EAGAIN);
	if (list_holds(&store->lookups, &progress.link))
		list_remove(&store->lookups, &progress.link);
	return result;
}

int store_get(struct store *store, struct key key, struct item *item)
{
	return store_next(store, key, key, item);
}

bool store_is_cached(struct store *store, struct key key, bool fetch)
{
	return next_change(store, (struct key_range){key, key}) || tree_is_cached(store, key, fetch);
}

int store_seek(struct store *store, enum item_type type, uint64_t id, uint64_t offset, struct item *item)
{
	return store_next(store, item_key(type, id, offset), item_key(type, id, UINT64_MAX), item);
}

void txn_put(struct txn *txn, struct key key, const void *value, size_t length)
{
	ASSERT(length <= VALUE_MAX);
	change_append(&txn->changes, (struct item_view){key, (uint16_t)length, length ? value : ""});
}

void txn_delete(struct txn *txn, struct key key)
{
	change_append(&txn->changes, (struct item_view){.key = key});
}

void txn_abandon(struct txn *txn)
{
	bytes_free(&txn->changes);
}

uint64_t store_commit_lazily(struct store *store, struct txn *txn)
{
	if (txn->changes.length) {
		const uint8_t *at = txn->changes.data, *end = at + txn->changes.length;
		for (struct item_view change; change_next(&at, end, &change);) {
			if (change.value)
				take_back_progress(store, change.key);
			footprint_put(store, &store->active, change);
		}
		runtime_count_work(store->runtime, 1 + txn->changes.length / 64);
		bytes_append(&store->log.pending, txn->changes.data, txn->changes.length);
		if (store->tap)
			bytes_append(store->tap, txn->changes.data, txn->changes.length);
		store->committed++;
		store->stats.transactions++;
	}
	txn_abandon(txn);
	if (checkpoint_due(store))
		waitq_wake(store->runtime, &store->work);
	return store->committed;
}

uint64_t store_commit_soon(struct store *store, struct txn *txn)
{
	store->changed = txn->changes.length ? store->committed + 1 : store->changed;
	if (txn->changes.length && store->change_watcher) {
		service_wake(store->change_watcher);
		store->change_watcher = NULL;
	}
	if (txn->changes.length && store->unsynced_since == NEVER) {
		store->unsynced_since = runtime_now(store->runtime);
		store->unsynced_cause = this_task(store->runtime)->cause;
		waitq_wake(store->runtime, &store->activity);
	}
	return store_commit_lazily(store, txn);
}

uint64_t store_commit(struct store *store, struct txn *txn)
{
	store->urgent = txn->changes.length ? store->committed + 1 : store->urgent;
	return store_commit_soon(store, txn);
}

int store_sync(struct store *store, uint64_t transaction)
{
	if (store->durable >= transaction)
		return 0;
	mutex_lock(store->runtime, &store->log.writing);
	int result = store->durable >= transaction ? 0 : store_refusal(store);
	bool full = !log_has_room(store);
	if (!result && store->durable < transaction && !full)
		result = log_write(store);
	mutex_unlock(store->runtime, &store->log.writing);
	if (checkpoint_due(store))
		waitq_wake(store->runtime, &store->work);
	return result || store->durable >= transaction ? result : store_checkpoint(store);
}

int store_sync_small(struct store *store, uint64_t transaction)
{
	store->log.hurried |= store->durable < transaction;
	return store_sync(store, transaction);
}

int store_pace(struct store *store)
{
	while (!store_refusal(store) && checkpoint_overdue(store)) {
		waitq_wake(store->runtime, &store->work); /* a checkpoint can make repacking due, with no commit */
		waitq_wait(store->runtime, &store->progress, NEVER);
	}
	return store_refusal(store);
}
