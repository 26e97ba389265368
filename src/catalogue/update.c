/*
 * An update writes a new snapshot into free cells, so the old one stays whole until the anchors leave it. Its steps:
 * 1. Copy the leaves that have changed, while the volume goes on, until few are left.
 * 2. Hold checkpoints off. Copy the memtable, and the last leaves.
 * 3. Write the head. Sync the store, and flush the member.
 * 4. Write one anchor and flush, and then the other.
 * Only then are the old snapshot's cells free, and the blocks that were retained for it.
 */
#include "catalogue/catalogue.h"
#include "sched/standby.h"

enum { FEW_LEAVES = 64 };

static void mark_index(struct catalogue *catalogue, struct index_entry *entry)
{
	struct node *index;
	if (!cell_use(catalogue, entry->pointer.number) ||
	    catalogue_node_get(catalogue->store, catalogue->device, entry->pointer, 1, &index)) {
		entry->source = entry->pointer.number = 0;
		return;
	}
	cell_mark(catalogue, entry->pointer.number, CELL_PUBLISHED | CELL_DRAFTED, 0);
	for (unsigned child = 0; child < index->header.count; child++) {
		uint32_t cell = node_child(index->bytes, child).number;
		const uint8_t *use = cell_use(catalogue, cell);
		cell_mark(catalogue, cell, CELL_PUBLISHED | CELL_DRAFTED, 0);
		if (cell && (!use || *use & CELL_BAD))
			entry->source = 0;
	}
	runtime_count_work(catalogue->store->runtime, index->header.count / 8U);
	node_put(catalogue->store, index);
}

int catalogue_load(struct catalogue *catalogue)
{
	const struct pool *pool = catalogue->store->pool;
	unsigned device = catalogue->device;
	if (catalogue->loaded)
		return 0;
	if (!pool_member_works(pool, device))
		return -EIO;
	struct label label = *pool_device_label(pool, device);
	struct anchor anchor;
	struct catalogue_head head;
	struct bytes cells = {0};
	int result = anchors_read(pool_queue(pool, device), &label, &anchor, &catalogue->stale_anchor);
	if (!result && pool_member_works(pool, device))
		result = catalogue_head_read(pool_queue(pool, device), &label, &anchor, &head, &cells);
	else
		result = -ENOENT;
	cells_open(catalogue);
	catalogue->loaded = true;
	catalogue->published = !result;
	if (!result) {
		catalogue->seconds = anchor.seconds;
		catalogue->indexes = head.indexes;
		head.indexes = (struct bytes){0};
		head_free(&head);
		ARRAY_EACH (uint32_t, cell, &cells)
			cell_mark(catalogue, *cell, CELL_PUBLISHED, 0);
	}
	bytes_free(&cells);
	ARRAY_EACH (struct index_entry, entry, &catalogue->indexes) {
		runtime_may_sleep(catalogue->store->runtime);
		mark_index(catalogue, entry);
		catalogue->stale |= !entry->source;
	}
	catalogue->stale |= !catalogue->published;
	return pool_member_works(pool, device) ? 0 : -EIO;
}

void catalogue_unload(struct catalogue *catalogue)
{
	cells_close(catalogue);
	bytes_free(&catalogue->indexes);
	catalogue->loaded = false;
}

void catalogue_save_record(struct catalogue *catalogue, const struct catalogue_record *record)
{
	struct space_device *device = &catalogue->space->devices[catalogue->device];
	struct key key = item_key(ITEM_CATALOGUE, 0, catalogue->device);
	struct txn txn = {0};
	if (record)
		TXN_PUT(&txn, key, catalogue, record);
	else
		txn_delete(&txn, key);
	store_commit_lazily(catalogue->store, &txn);
	device->guarded = record != NULL;
	device->catalogue = record ? *record : (struct catalogue_record){0};
}

/* The last sweep holds up checkpoints, so it should find little to do. */
static int catch_up(struct catalogue *catalogue)
{
	const struct bytes no_changes = {0};
	for (uint64_t before = UINT64_MAX, copied;; before = copied) {
		uint64_t generation = catalogue->store->state.generation;
		int result = catalogue_sweep(catalogue, &no_changes, &copied);
		if (result || generation == catalogue->store->state.generation)
			return result;
		result = cells_wait(catalogue);
		if (result || copied <= FEW_LEAVES || copied > before - before / 4)
			return result;
	}
}

/* The memtable changes while it is copied. So the commits of that time are appended, and replayed over it. */
static void copy_memtable(struct store *store, struct bytes *changes)
{
	struct bytes meanwhile = {0};
	store->tap = &meanwhile;
	struct key next = KEY_FIRST;
	for (const struct change *change; (change = memtable_ceiling(&store->active, next));) {
		change_append(changes, change_view(change));
		next = key_after(change->node.key);
		runtime_count_work(store->runtime, 1);
		runtime_may_sleep(store->runtime);
	}
	store->tap = NULL;
	bytes_append(changes, meanwhile.data, meanwhile.length);
	bytes_free(&meanwhile);
}

/* A former mirror's log is free only once a checkpoint says so, and a member that is back may take writes only then. */
static bool is_ready(const struct catalogue *catalogue)
{
	const struct checkpoint *state = &catalogue->store->state;
	for (unsigned mirror = 0; mirror < state->mirror_count; mirror++)
		if (state->mirrors[mirror] == catalogue->device)
			return false;
	return catalogue_is_wanted(catalogue->space, catalogue->device) &&
	       pool_member_works(catalogue->store->pool, catalogue->device) &&
	       state->members[catalogue->device].state == MEMBER_ACTIVE &&
	       !(state->members[catalogue->device].flags & MEMBER_LEFT_OUT);
}

struct snapshot_in_making {
	struct anchor anchor;
	struct bytes head;
	nanos taken_at;
};

static int take_snapshot(struct catalogue *catalogue, struct snapshot_in_making *snapshot)
{
	struct store *store = catalogue->store;
	struct bytes changes = {0};
	uint64_t copied;
	mutex_lock(store->runtime, &store->checkpointing);
	int result = store_refusal(store);
	if (!result && !is_ready(catalogue))
		result = -EAGAIN;
	if (!result) {
		if (!catalogue->space->devices[catalogue->device].guarded)
			catalogue_save_record(catalogue, &(struct catalogue_record){store_now(store)});
		copy_memtable(store, &changes);
		snapshot->anchor.time = store_now(store);
		snapshot->anchor.seconds = (uint64_t)store->runtime->wall_time(store->runtime).tv_sec;
		snapshot->taken_at = runtime_now(store->runtime);
		result = catalogue_sweep(catalogue, &changes, &copied);
	}
	if (!result)
		head_encode(&store->state, &store->pool->label, &catalogue->indexes, &snapshot->head);
	mutex_unlock(store->runtime, &store->checkpointing);
	store->runtime->unlock(store->runtime);
	bytes_append(&snapshot->head, changes.data, changes.length);
	bytes_free(&changes);
	store->runtime->lock(store->runtime);
	return result;
}

/* Writes `data` in pieces, and replaces it by the list of their pointers. */
static int write_pieces(struct catalogue *catalogue, struct bytes *data)
{
	struct runtime *runtime = catalogue->store->runtime;
	uint32_t length = store_node_bytes(catalogue->store);
	size_t padding = round_up(data->length, length) - data->length;
	struct bytes pointers = {0};
	int result = 0;
	if (padding)
		memset(bytes_extend(data, padding), 0, padding);
	for (size_t at = 0; at < data->length && !result; at += length) {
		struct node_pointer pointer = {.checksum = checksum_of(data->data + at, length, 0)};
		runtime_may_sleep(runtime);
		result = cell_take(catalogue, &pointer.number);
		result = result ? result : cell_write(catalogue, pointer.number, data->data + at);
		node_pointer_encode(pointer, bytes_extend(&pointers, NODE_POINTER_BYTES));
	}
	bytes_free(data);
	*data = pointers;
	return result;
}

static int write_head(struct catalogue *catalogue, struct snapshot_in_making *snapshot)
{
	struct anchor *anchor = &snapshot->anchor;
	int result = snapshot->head.length <= HEAD_BYTES_MAX ? 0 : -EFBIG;
	anchor->head_bytes = (uint32_t)snapshot->head.length;
	do
		result = result ? result : write_pieces(catalogue, &snapshot->head);
	while (!result && snapshot->head.length > (size_t)ANCHOR_PIECES * NODE_POINTER_BYTES);
	for (size_t at = 0; !result && at < snapshot->head.length; at += NODE_POINTER_BYTES)
		anchor->pieces[anchor->count++] = node_pointer_decode(snapshot->head.data + at);
	return result ? result : cells_wait(catalogue);
}

/* `changes` is the pool's count at the update's start. A member that has been away since may have lost writes. */
static int publish(struct catalogue *catalogue, const struct anchor *anchor, uint64_t changes)
{
	struct store *store = catalogue->store;
	unsigned device = catalogue->device;
	int result = store_sync(store, store->committed); /* that covers the new areas too */
	catalogue->keeper->synced_at = runtime_now(store->runtime);
	struct transfers flush = {.runtime = store->runtime, .class = QUEUE_LONG, .stream = STREAM_CATALOGUE};
	if (!result && runtime_keeps(store->runtime, SAFEGUARD_CATALOGUE_FLUSH))
		transfers_add(&flush, pool_queue(store->pool, device), DISK_FLUSH, 0, 0, NULL);
	result = result ? result : transfers_wait(&flush);
	if (result || changes != store->pool->changes || !is_ready(catalogue))
		return result ? result : -EAGAIN;
	int first = anchor_write(store, device, catalogue->stale_anchor, anchor);
	int second = anchor_write(store, device, !catalogue->stale_anchor, anchor);
	catalogue->stale_anchor ^= second != 0;
	return !pool_member_works(store->pool, device) || (first && second) ? -EIO : 0;
}

static int write_snapshot(struct catalogue *catalogue, struct snapshot_in_making *snapshot)
{
	uint64_t changes = catalogue->store->pool->changes;
	int result = is_ready(catalogue) ? catalogue_load(catalogue) : -EAGAIN;
	result = result ? result : catch_up(catalogue);
	/* The last sweep may read what the earlier ones wrote. */
	result = result ? result : cells_wait(catalogue);
	result = result ? result : take_snapshot(catalogue, snapshot);
	result = result ? result : write_head(catalogue, snapshot);
	return result ? result : publish(catalogue, &snapshot->anchor, changes);
}

int catalogue_update(struct catalogue *catalogue)
{
	struct store *store = catalogue->store;
	struct space_device *device = &catalogue->space->devices[catalogue->device];
	struct snapshot_in_making *snapshot = allocate(sizeof *snapshot);
	standby_postpone(pool_queue(store->pool, catalogue->device), true);
	int result = write_snapshot(catalogue, snapshot);
	standby_postpone(pool_queue(store->pool, catalogue->device), false);
	struct store_time time = snapshot->anchor.time;
	if (result) {
		catalogue_unload(catalogue);
	} else {
		catalogue->published = true;
		catalogue->stale = false;
		catalogue->covered = time.transaction;
		catalogue->seconds = snapshot->anchor.seconds;
		catalogue->behind_since = catalogue_is_behind(catalogue) ? snapshot->taken_at : NEVER;
		cells_relabel(catalogue, CELL_DRAFTED | CELL_TAKEN, CELL_PUBLISHED, CELL_PUBLISHED | CELL_TAKEN);
		if (device->retained)
			catalogue_save_record(catalogue, &(struct catalogue_record){time});
		result = space_release_retained(catalogue->space, catalogue->device, time);
		cells_adjust(catalogue);
	}
	bytes_free(&snapshot->head);
	free(snapshot);
	return result;
}

int catalogue_withdraw(struct catalogue *catalogue)
{
	struct store *store = catalogue->store;
	struct space_device *device = &catalogue->space->devices[catalogue->device];
	int result = store_refusal(store);
	/* A disk that was given up or is leaving takes no data. If that changes, catalogue_validate erases its anchors.
	 */
	if (!result && device->guarded && pool_device_state(store->pool, catalogue->device) == MEMBER_ACTIVE &&
	    !pool_member_is_leaving(store->pool, catalogue->device))
		result = pool_member_works(store->pool, catalogue->device) ? anchors_erase(store, catalogue->device)
									   : -EIO;
	if (result)
		return result;
	if (device->guarded)
		catalogue_save_record(catalogue, NULL);
	catalogue->published = false;
	catalogue->stale = true;
	catalogue_unload(catalogue);
	while (device->areas.length)
		space_remove_area(catalogue->space, catalogue->device,
				  ARRAY_LAST(struct interval, &device->areas)->first);
	struct store_time now = store_now(store);
	result = device->retained ? store_sync(store, store->committed) : 0;
	result = result ? result : space_release_retained(catalogue->space, catalogue->device, now);
	return result ? result : device->retained ? store_damaged(store, item_key(ITEM_RETAINED, 0, 0)) : 0;
}
