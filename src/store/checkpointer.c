/*
 * A checkpoint merges the memtable into the tree, so that the log can be reused. Its steps:
 * 1. Freeze the memtable. New transactions go to a fresh one.
 * 2. Write the new nodes and the members' stamps, and flush.
 * 3. Write the first checkpoint slot of each mirror, and flush.
 * 4. Write the second slot, and flush.
 * Only then may the old nodes and the old log be overwritten. At rest both slots are equal, so either may be lost.
 */
#include "store/checkpointer.h"

#include "pool/absence.h"
#include "pool/failure.h"
#include "pool/logbook.h"
#include "pool/slots.h"
#include "store/members.h"
#include "store/pressure.h"
#include "store/touch.h"

/* A zone lists its places in the order of the mirrors, so the two change together. */
static void drop_places(struct checkpoint *checkpoint, unsigned mirror)
{
	for (struct zone *zone = checkpoint->zones; zone < checkpoint->zones + checkpoint->zone_count; zone++) {
		memmove(&zone->block[mirror], &zone->block[mirror + 1],
			(MIRRORS_MAX - 1 - mirror) * sizeof *zone->block);
		zone->block[MIRRORS_MAX - 1] = 0;
	}
}

void checkpoint_drop_mirror(struct store *store, unsigned mirror)
{
	pool_drop_mirror(store->pool, mirror);
	drop_places(&store->state, mirror);
}

/* Records the pool's members in `next`. A mirror that has failed may lack new nodes, so it is dropped. Never sleeps. */
static int take_members(struct store *store, struct checkpoint *next)
{
	NO_SLEEP(store->runtime);
	struct pool *pool = store->pool;
	if (!pool_survives_without(pool, DEVICES_MAX))
		return store_fail(store, -EIO, "no disk with the metadata is left");
	for (unsigned mirror = pool->mirror_count; mirror--;) {
		if (!pool_member_works(pool, pool_mirror_device(pool, mirror))) {
			checkpoint_drop_mirror(store, mirror);
			drop_places(next, mirror);
		}
	}
	pool_mark_absences(pool, next->generation);
	pool_save(pool, next);
	return 0;
}

static int write_both_slots(struct store *store, struct checkpoint *next)
{
	struct bytes image = {0};
	int result = take_members(store, next);
	if (!result)
		checkpoint_encode(next, &image);
	for (unsigned slot = 0; slot < 2 && !result; slot++)
		result = store->failure ? store->failure : pool_write_slot(store->pool, &image, slot);
	bytes_free(&image);
	return result;
}

static void note_in_logbook(struct store *store, const struct checkpoint *durable)
{
	struct logbook *logbook = store->settings.logbook;
	struct stamp stamp = checkpoint_stamp(durable);
	if (logbook)
		logbook->note(logbook, label_uuid(&store->pool->label), &stamp);
}

int checkpoint_write_slots(struct store *store, struct checkpoint *next)
{
	int result = pool_stamp_members(store->pool, next->generation, !store->writable);
	uint64_t changes = store->pool->changes;
	result = result ? result : write_both_slots(store, next);
	if (result)
		return result;
	struct pool *pool = store->pool;
	bool new_mark = lineage_mark(&pool->lineage) != lineage_mark(&next->lineage);
	pool->lineage = next->lineage;
	if (!store->writable || changes != pool->recorded_changes)
		note_in_logbook(store, next);
	/* Every member gets a mount's mark before anything changes: now, or with the fence. */
	if (new_mark && pool->device_count > 1 && changes == pool->recorded_changes)
		return pool_stamp_all(pool, next->generation);
	return pool_absences_recorded(pool, next->generation, changes);
}

/*
 * A missing mirror may hold a checkpoint newer than the one that was recovered, with nodes in places that count as free
 * here. So before any node is written, the recovered checkpoint is written again under the next generation, with that
 * member marked as left out.
 */
static int record_absences(struct store *store)
{
	struct checkpoint next;
	checkpoint_copy(&next, &store->state);
	next.version = FORMAT_VERSION;
	next.generation++;
	int result = write_both_slots(store, &next);
	if (!result)
		store->state.generation++;
	checkpoint_free(&next);
	return result;
}

static void install(struct store *store, struct checkpoint *next, const struct bytes *replaced)
{
	while (store->tree.healing)
		waitq_wait(store->runtime, &store->tree.loaded, NEVER);
	checkpoint_free(&store->state);
	store->state = *next;
	store->stats.checkpoints++;
	uint64_t before = store->tree.survey.nodes;
	tree_survey(store);
	/* The newer changes were counted in the old tree, whose leaves may have split. */
	if (store->active.changes.count && store->tree.survey.nodes > before)
		store->active.footprint.nodes += MIN(store->tree.survey.nodes - before, store->active.changes.count);
	struct memtable merged = store->frozen;
	store->frozen = (struct memtable){0};
	ARRAY_EACH (struct node_pointer, pointer, replaced)
		node_forget(store, *pointer);
	store->runtime->unlock(store->runtime);
	memtable_clear(&merged);
	store->runtime->lock(store->runtime);
}

/*
 * Normally the pending transactions go to the log first, and syncs carry on while the checkpoint is written. With
 * `new_epoch`, or if they do not fit in the log, only the checkpoint makes them durable, and no frame may be written
 * until it has ended. The caller holds `log.writing`, and this releases it.
 */
static int checkpoint_from_log(struct store *store, bool new_epoch, bool clean)
{
	ASSERT_HELD(store->runtime, &store->checkpointing);
	struct log *log = &store->log;
	if (store->failure) {
		mutex_unlock(store->runtime, &log->writing);
		return store->failure;
	}
	uint64_t covered = store->committed;
	store->frozen = store->active;
	store->active = (struct memtable){0};
	store->tree.merged = 0;
	new_epoch = new_epoch || !log_has_room(store);
	if (new_epoch) {
		bytes_free(&log->pending);
		store->unsynced_since = NEVER;
	}
	int result = new_epoch ? 0 : log_write(store);
	new_epoch = new_epoch || log->interrupted;
	if (new_epoch)
		log_new_epoch(store);
	uint64_t logged_blocks = log->used_blocks;
	struct checkpoint next;
	checkpoint_copy(&next, &store->state);
	next.version = FORMAT_VERSION;
	next.generation++;
	next.clean = clean;
	next.log = log->head;
	if (!new_epoch)
		mutex_unlock(store->runtime, &log->writing);
	waitq_wake(store->runtime, &store->progress);

	struct bytes replaced = {0};
	result = result ? result : tree_merge(store, &store->frozen, &next, &replaced);
	result = result ? result : checkpoint_write_slots(store, &next);
	if (result) {
		checkpoint_free(&next);
		result = store_fail(store, result, "cannot write a checkpoint");
	} else {
		log->used_blocks -= logged_blocks;
		store_note_durable(store, covered);
		install(store, &next, &replaced);
	}
	bytes_free(&replaced);
	memtable_clear(&store->tree.touches);
	if (new_epoch)
		mutex_unlock(store->runtime, &log->writing);
	waitq_wake(store->runtime, &store->progress);
	return result;
}

/* A member that fails during a checkpoint may be recorded only by the next checkpoint, so this repeats. */
static int checkpoint_until_recorded(struct store *store, bool new_epoch, bool clean)
{
	int result = checkpoint_from_log(store, new_epoch, clean);
	while (!result && pool_has_unrecorded_changes(store->pool)) {
		mutex_lock(store->runtime, &store->log.writing);
		result = checkpoint_from_log(store, new_epoch, clean);
	}
	return result;
}

static int write_checkpoint(struct store *store, bool new_epoch, bool clean)
{
	mutex_lock(store->runtime, &store->log.writing);
	return checkpoint_until_recorded(store, new_epoch, clean);
}

void store_begin_mirror_change(struct store *store)
{
	mutex_lock(store->runtime, &store->log.writing);
}

int store_end_mirror_change(struct store *store)
{
	ASSERT_HELD(store->runtime, &store->checkpointing);
	ASSERT_HELD(store->runtime, &store->log.writing);
	ASSERT(store->writable);
	/* A new mirror had its catalogue where its log now goes. */
	for (unsigned mirror = 0; mirror < store->pool->mirror_count; mirror++)
		(void)!transfers_wait(&store->catalogue_writes[pool_mirror_device(store->pool, mirror)]);
	return checkpoint_until_recorded(store, true, false);
}

int store_checkpoint_held(struct store *store)
{
	ASSERT_HELD(store->runtime, &store->checkpointing);
	return store->writable ? write_checkpoint(store, false, false) : -EROFS;
}

int store_checkpoint(struct store *store)
{
	mutex_lock(store->runtime, &store->checkpointing);
	int result = store_checkpoint_held(store);
	mutex_unlock(store->runtime, &store->checkpointing);
	return result;
}

static nanos checkpointer_step(struct service *service)
{
	struct store *store = CONTAINER_OF(service, struct store, checkpointer);
	if (!checkpoint_due(store)) {
		/* Syncs and deletions lower the pressure too, and somebody may have been waiting for that. */
		waitq_wake(store->runtime, &store->progress);
		return NEVER;
	}
	mutex_lock(store->runtime, &store->checkpointing);
	touch_for_repacking(store);
	if (checkpoint_due(store) || store->tree.touches.changes.count)
		write_checkpoint(store, false, false); /* a failure sticks to the store */
	mutex_unlock(store->runtime, &store->checkpointing);
	return AGAIN;
}

int store_begin_writing(struct store *store)
{
	if (store->writable)
		return store->failure;
	if (store->log.cut_short && !store->settings.forgiving) {
		store->damaged = true;
		return -EUCLEAN;
	}
	if (store->pool->label.read_only_compatible & ~(uint64_t)FEATURES_READ_ONLY_KNOWN)
		return -EROFS;
	mutex_lock(store->runtime, &store->checkpointing);
	int result = pool_equalize_slots(store->pool, &store->recovered);
	bytes_free(&store->recovered);
	result = result ? result : pool_upgrade_labels(store->pool);
	result = result ? result : pool_prepare_returns(store->pool);
	uint32_t version = store->state.version;
	lineage_begin_era(&store->state.lineage, store->state.generation + 1, store->runtime->random(store->runtime));
	/* A power cut may have come before the other members were stamped to fence out the missing one. */
	store->pool->changes += pool_missing_member(store->pool) >= 0;
	if (!result && pool_has_unmarked_absence(store->pool) &&
	    runtime_keeps(store->runtime, SAFEGUARD_ABSENCE_RECORD))
		result = record_absences(store);
	result = result ? result : write_checkpoint(store, true, false);
	mutex_unlock(store->runtime, &store->checkpointing);
	if (result)
		return result;
	if (version < FORMAT_VERSION)
		log_line("%s: migrated from format version %" PRIu32 " to %d; older releases cannot open it any more",
			 pool_any_name(store->pool), version, FORMAT_VERSION);
	store->began_at = store->state.generation;
	store->writable = true;
	service_start(&store->checkpointer, store->runtime, "checkpointer", checkpointer_step, &store->work);
	return 0;
}

int store_end_writing(struct store *store)
{
	if (!service_runs(&store->checkpointer))
		return store->failure;
	service_stop(&store->checkpointer);
	mutex_lock(store->runtime, &store->checkpointing);
	/* The log is written first, so that all changes survive even if a damaged node stops the merge. */
	mutex_lock(store->runtime, &store->log.writing);
	int result = !store->failure && log_has_room(store) ? log_write(store) : 0;
	store->writable = false;
	mutex_unlock(store->runtime, &store->log.writing);
	result = result ? result : write_checkpoint(store, true, !store->damaged);
	mutex_unlock(store->runtime, &store->checkpointing);
	return result;
}
