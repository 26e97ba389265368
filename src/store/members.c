#include "store/members.h"

#include "pool/absence.h"
#include "pool/backups.h"
#include "pool/failure.h"
#include "pool/labels.h"
#include "pool/slots.h"
#include "store/catalogue.h"
#include "store/checkpointer.h"
#include "store/former.h"
#include "store/zones.h"

static int record_change(struct store *store, struct error *error)
{
	int result = store_checkpoint_held(store);
	return result ? error_set(error, result, "cannot write a checkpoint: %s", strerror(-result)) : 0;
}

int store_label_member(struct store *store, unsigned device, struct queue *queue, struct calibration calibration,
		       struct error *error)
{
	struct label label = pool_new_label(store->pool, device, queue->disk->blocks);
	if (queue->disk->solid_state)
		queue_discard(queue, 0, label.blocks);
	int result = slots_erase(queue, &label);
	result = result ? result : label_write(queue, &label);
	if (result)
		return error_set(error, result, "cannot write to %s: %s", queue->disk->name, strerror(-result));
	bytes_free(&store->tree.former[device]);
	pool_add_member(store->pool, queue, &label, calibration);
	unsigned areas = backup_areas_possible(&label, label.blocks);
	store->pool->members[device].record.backup_areas = (uint8_t)areas;
	pool_write_backup_labels(store->pool, &label, areas, true);
	return 0;
}

int store_add_member(struct store *store, unsigned device, struct queue *queue, struct calibration calibration,
		     struct error *error)
{
	int result = store_label_member(store, device, queue, calibration, error);
	return result ? result : record_change(store, error);
}

/*
 * The labels are written first. A label may claim more blocks than the checkpoint, but not fewer, and the old last
 * label lies in what becomes free space.
 */
int store_grow_member(struct store *store, unsigned device, uint64_t blocks, struct error *error)
{
	struct member *member = &store->pool->members[device];
	struct label label = member->label;
	label.blocks = blocks;
	int result = label_write(member->queue, &label);
	if (result) {
		pool_write_failed(store->pool, device, result, WRITE_OPTIONAL, "cannot write its labels");
		return error_set(error, result, "cannot write to %s: %s", pool_device_name(store->pool, device),
				 strerror(-result));
	}
	pool_write_backup_labels(store->pool, &label, pool_backup_areas(store->pool, device), false);
	member->label = label;
	member->record.blocks = blocks;
	result = record_change(store, error);
	if (!result)
		pool_update_model(store->pool, device);
	return result;
}

int store_set_calibration(struct store *store, unsigned device, struct calibration calibration)
{
	mutex_lock(store->runtime, &store->checkpointing);
	store->pool->members[device].record.calibration = calibration;
	int result = store_checkpoint_held(store);
	mutex_unlock(store->runtime, &store->checkpointing);
	pool_update_model(store->pool, device);
	return result;
}

int store_want_mirrors(struct store *store, unsigned count)
{
	if (count <= MAX((unsigned)store->state.mirrors_wanted, MIRRORS_DEFAULT))
		return 0;
	mutex_lock(store->runtime, &store->checkpointing);
	int result = store_refusal(store);
	if (!result) {
		pool_want_mirrors(store->pool, count);
		result = store_checkpoint_held(store);
	}
	mutex_unlock(store->runtime, &store->checkpointing);
	return result;
}

static void swap_mirrors(struct store *store, unsigned one, unsigned other)
{
	unsigned device = pool_mirror_device(store->pool, one);
	pool_set_mirror(store->pool, one, pool_mirror_device(store->pool, other));
	pool_set_mirror(store->pool, other, device);
	for (struct zone *zone = store->state.zones; zone < store->state.zones + store->state.zone_count; zone++) {
		uint64_t block = zone->block[one];
		zone->block[one] = zone->block[other];
		zone->block[other] = block;
	}
}

/* Lookups read the first mirror. */
static void put_ssds_first(struct store *store)
{
	for (unsigned mirror = 0, ssds = 0; mirror < store->pool->mirror_count; mirror++)
		if (pool_is_ssd(store->pool, pool_mirror_device(store->pool, mirror)))
			swap_mirrors(store, ssds++, mirror);
}

void store_set_mirror(struct store *store, unsigned device, unsigned leaving, const struct bytes *runs)
{
	ASSERT_HELD(store->runtime, &store->log.writing);
	unsigned mirror = pool_mirror_of(store->pool, leaving);
	store_place_copy(store, mirror, runs);
	store->state.duplicated = false;
	pool_set_mirror(store->pool, mirror, device);
	put_ssds_first(store);
}

void store_drop_mirror(struct store *store, unsigned device)
{
	ASSERT_HELD(store->runtime, &store->log.writing);
	checkpoint_drop_mirror(store, pool_mirror_of(store->pool, device));
}

struct member store_remove_member(struct store *store, unsigned device)
{
	ASSERT_HELD(store->runtime, &store->log.writing);
	if (pool_is_mirror(store->pool, device))
		store_drop_mirror(store, device);
	return pool_remove_member(store->pool, device);
}

int store_return_member(struct store *store, struct queue *queue, const struct label *label, struct error *error)
{
	pool_mark_member(store->pool, label->device, MEMBER_OFFLINE, false);
	pool_attach(store->pool, queue, label);
	former_mirror_load(store, label->device);
	catalogue_validate(store, label->device, &(uint64_t){0});
	int result = pool_upgrade_labels(store->pool);
	result = result ? result : pool_prepare_returns(store->pool);
	result = result ? result : store_checkpoint_held(store);
	if (result || !pool_member_works(store->pool, label->device))
		return error_set(error, -EIO, "cannot write to %s; see the system log", queue->disk->name);
	return 0;
}

bool store_slot_is_sound(const struct store *store, unsigned device, unsigned slot)
{
	/* After a power cut a slot may be behind or torn, until the volume is mounted for writing. */
	if (store->recovered.length && !store->was_clean && pool_slot_was_stale(store->pool, device, slot))
		return true;
	uint64_t generation =
		slot_generation(pool_queue(store->pool, device), pool_device_label(store->pool, device), slot);
	return generation && (store->failure || generation + (store->recovered.length != 0) >= store->state.generation);
}

bool catalogue_validate(struct store *store, unsigned device, uint64_t *seconds)
{
	struct pool *pool = store->pool;
	struct catalogue_record record;
	struct anchor anchor;
	struct item item;
	bool recorded =
		!store_get(store, item_key(ITEM_CATALOGUE, 0, device), &item) && !catalogue_decode(&record, &item);
	if (!pool_member_works(pool, device) ||
	    anchors_read(pool_queue(pool, device), pool_device_label(pool, device), &anchor, NULL))
		return false;
	*seconds = anchor.seconds;
	if (recorded && !store_time_before(anchor.time, record.since) &&
	    !store_time_before(store_now(store), anchor.time))
		return true;
	if (pool_member_works(pool, device) && anchors_erase(store, device))
		pool_fail_member(pool, device, -EIO, "its outdated catalogue cannot be erased");
	return false;
}
