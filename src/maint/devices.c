#include "maint/devices.h"

#include "base/text.h"
#include "catalogue/keeper.h"
#include "maint/outdated.h"
#include "pool/describe.h"
#include "pool/failure.h"
#include "pool/labels.h"
#include "pool/members.h"
#include "pool/search.h"
#include "pool/slots.h"
#include "repair/reliance.h"
#include "sched/calibrate.h"
#include "sched/hindrance.h"
#include "store/members.h"
#include "write/recover.h"

static int explain_checkpoint(int result, struct error *error)
{
	return result ? error_set(error, result, "cannot write a checkpoint: %s", strerror(-result)) : 0;
}

/*
 * Call unlock_devices afterwards, even if this fails. Until then the volume stays writable, and only the caller writes
 * checkpoints.
 */
static int lock_devices(struct fs *fs, struct error *error)
{
	mutex_lock(fs->runtime, &fs->maintaining);
	mutex_lock(fs->runtime, &fs->store.checkpointing);
	if (fs->store.failure)
		return error_set(error, fs->store.failure, "the volume has stopped after a disk error; mount it again");
	if (!fs->store.writable)
		return error_set(error, -EROFS, "the volume is read-only; remount it with -o rw");
	bool behind = pool_has_unrecorded_changes(fs->pool);
	return behind ? explain_checkpoint(store_checkpoint_held(&fs->store), error) : 0;
}

static int unlock_devices(struct fs *fs, int result)
{
	mutex_unlock(fs->runtime, &fs->store.checkpointing);
	mutex_unlock(fs->runtime, &fs->maintaining);
	return result;
}

static int check_present(const struct fs *fs, unsigned device, struct error *error)
{
	if (pool_queue(fs->pool, device) && !pool_member_works(fs->pool, device))
		return error_set(error, -EIO,
				 "%s has failed; check its cables, and take it in again with platterfs device add",
				 pool_device_name(fs->pool, device));
	return pool_queue(fs->pool, device) ? 0 : error_set(error, -ENODEV, "the volume has no device %u", device);
}

int devices_rename(struct fs *fs, const char *name, struct error *error)
{
	if (strlen(name) > VOLUME_NAME_MAX)
		return error_set(error, -EINVAL, "the label is too long: %zu bytes, and at most %d fit", strlen(name),
				 VOLUME_NAME_MAX);
	int result = lock_devices(fs, error);
	struct label names = fs->pool->label;
	memcpy(memset(names.name, 0, sizeof names.name), name, strlen(name));
	return unlock_devices(fs, result ? result : pool_rename(fs->pool, &names));
}

/* Every member first gets a stamp that no disk of the original can match: see member_is_of_clone. */
static int set_uuid(struct fs *fs, const uint8_t uuid[UUID_BYTES], struct error *error)
{
	struct label names = fs->pool->label;
	memcpy(names.new_uuid, uuid, UUID_BYTES);
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		pool_renew_stamps(fs->pool, device);
	int result = explain_checkpoint(store_checkpoint_held(&fs->store), error);
	for (unsigned device = 0; device < fs->pool->device_count && !result; device++)
		if (pool_member_is_absent(fs->pool, device) ||
		    (!pool_member_works(fs->pool, device) && fs->space.devices[device].used))
			return error_set(
				error, -ENXIO,
				"device %u is not here, and would keep the old UUID; bring it back, or remove it",
				device);
	if (!result && (result = pool_rename(fs->pool, &names)))
		error_set(error, result, "cannot write the labels: %s", strerror(-result));
	return result;
}

int devices_set_uuid(struct fs *fs, const uint8_t uuid[UUID_BYTES], struct error *error)
{
	int result = lock_devices(fs, error);
	return unlock_devices(fs, result ? result : set_uuid(fs, uuid, error));
}

/* Growing */

static int grow(struct fs *fs, unsigned device, struct error *error)
{
	struct disk *disk = pool_disk(fs->pool, device);
	int result = disk->measure(disk);
	if (result)
		return error_set(error, result, "cannot measure %s: %s", disk->name, strerror(-result));
	uint64_t blocks = MIN(disk->blocks, DEVICE_BLOCKS_MAX);
	uint64_t labelled = pool_device_label(fs->pool, device)->blocks;
	if (blocks < labelled)
		return error_set(error, -EINVAL, "%s has shrunk to %s; give it its %" PRIu64 " bytes back", disk->name,
				 size_rounded(blocks * BLOCK_BYTES).text, labelled * BLOCK_BYTES);
	if (blocks <= pool_device_blocks(fs->pool, device))
		return 0;
	result = store_grow_member(&fs->store, device, blocks, error);
	space_refresh(&fs->space);
	return result;
}

int device_grow(struct fs *fs, unsigned device, struct error *error)
{
	int result = lock_devices(fs, error);
	result = result ? result : check_present(fs, device, error);
	result = unlock_devices(fs, result ? result : grow(fs, device, error));
	return result ? result : explain_checkpoint(store_sync(&fs->store, fs->store.committed), error);
}

/* Restoring a mirror */

int device_restore_mirror(struct fs *fs, struct error *error)
{
	int result = lock_devices(fs, error);
	return unlock_devices(fs, result ? result : mirrors_restore(fs, error));
}

/* Passes on the result of a change of devices, which stands even if the mirrors cannot be restored. */
static int then_restore_mirrors(struct fs *fs, int result)
{
	struct error error;
	if (result >= 0 && device_restore_mirror(fs, &error))
		log_line("%s", error.text);
	return result;
}

/* Taking a member in again */

static bool is_member_label(const struct fs *fs, const struct label *label)
{
	return !memcmp(label->volume, fs->pool->label.volume, UUID_BYTES) &&
	       member_has_label(pool_member_record(fs->pool, label->device), label);
}

/* Whether the block holds the label of one of this volume's members: 1 or 0, or the error of label_read. */
static int read_member_label(const struct fs *fs, struct queue *queue, uint64_t block, struct label *label)
{
	int result = label_read(queue, block, label);
	if (result)
		return result == -EMEDIUMTYPE ? 0 : result;
	return is_member_label(fs, label);
}

/* Returns 1 if the disk is a member, and 0 if it is certainly none. Any doubt is an error. */
static int recognise(const struct fs *fs, struct queue *queue, struct label *label, struct error *error)
{
	const struct disk *disk = queue->disk;
	int first = disk->blocks ? read_member_label(fs, queue, 0, label) : 0;
	if (first != 1 && !label_search(queue, label_uuid(&fs->pool->label), label, error) &&
	    is_member_label(fs, label))
		return error_set(error, -EUCLEAN,
				 "%s is device %u of this volume, but its first label is damaged; unmount, and name it "
				 "to fsck.platterfs with the other disks",
				 disk->name, label->device);
	if (first == -EIO || first == -EUCLEAN)
		return error_set(error, first,
				 "%s may be a member of this volume, but its label is %s; check its cables", disk->name,
				 first == -EIO ? "unreadable" : "damaged");
	return first == 1;
}

/* Fails unless the disk is current or outdated. */
static int check_return(const struct fs *fs, struct queue *queue, struct label *label, enum member_fit *fit,
			struct error *error)
{
	const struct disk *disk = queue->disk;
	struct stamp stamp = {0};
	unsigned valid = 0;
	if (read_member_label(fs, queue, 0, label) == 1)
		stamp = stamps_read(queue, label, &valid);
	if (!valid)
		return error_set(error, -EIO, "%s cannot be read as a member of this volume; check its cables",
				 disk->name);
	if (pool_member_works(fs->pool, label->device))
		return error_set(error, -EEXIST,
				 "%s is device %u, or a copy of it, which the volume still has open as %s; if the disk "
				 "has changed its name, mount the volume again",
				 disk->name, label->device, pool_device_name(fs->pool, label->device));
	struct member_record record = *pool_member_record(fs->pool, label->device);
	struct stamp state = checkpoint_stamp(&fs->store.state);
	record.blocks = MAX(record.blocks, label->blocks);
	*fit = member_fit(&record, &state, &stamp);
	if (member_is_of_clone(&record, &fs->pool->label, label, *fit))
		return error_set(error, -EINVAL, "%s is of a clone of this volume, with another UUID", disk->name);
	if (*fit == FIT_DIVERGED)
		return member_refuse_diverged(disk->name, pool_any_name(fs->pool), error);
	if (*fit == FIT_AHEAD)
		return error_set(error, -ESTALE,
				 "%s has a newer state of the volume than is mounted; unmount, and mount with it",
				 disk->name);
	return member_check_size(&record, disk, error);
}

static int examine(struct fs *fs, struct queue *queue, enum member_fit *fit, struct error *error)
{
	struct label label;
	int result = recognise(fs, queue, &label, error);
	if (result != 1)
		return result ? result : DEVICES_MAX;
	result = check_return(fs, queue, &label, fit, error);
	return result ? result : label.device;
}

int device_examine(struct fs *fs, struct disk *disk, enum member_fit *fit, struct error *error)
{
	struct queue *queue = queue_start(fs->pool->runtime, disk, fs->pool->sched);
	int result = examine(fs, queue, fit, error);
	queue_stop(queue);
	return result;
}

/* `expected` is FIT_OUTDATED after outdated_prepare. */
static int take_back(struct fs *fs, struct queue *queue, enum member_fit expected, struct error *error)
{
	struct label label;
	enum member_fit fit;
	int result = check_return(fs, queue, &label, &fit, error);
	if (result)
		return result;
	if (fit == FIT_OUTDATED && expected != FIT_OUTDATED)
		return error_set(error, -ESTALE, "%s has lost writes; mount the volume again, and then add it",
				 queue->disk->name);
	/* The zones of its old checkpoints may have become file data since. */
	if (fit == FIT_OUTDATED && (result = slots_erase(queue, &label)))
		return error_set(error, result, "cannot write to %s: %s", queue->disk->name, strerror(-result));
	pool_close_member(fs->pool, label.device);
	space_refresh(&fs->space);
	fs->pool->members[label.device].record.flags |= fit == FIT_OUTDATED ? MEMBER_OUTDATED : 0;
	result = store_return_member(&fs->store, queue, &label, error);
	space_refresh(&fs->space);
	return result ? result : label.device;
}

/* Syncs until no member fails meanwhile, so that no write in flight refers to a failed member's queue. */
static int sync_and_lock_devices(struct fs *fs, struct error *error)
{
	uint64_t changes;
	do
		changes = fs->pool->changes;
	while (!fs_sync(fs) && changes != fs->pool->changes);
	return lock_devices(fs, error);
}

static int finish_joining(struct fs *fs, struct queue *queue, int result)
{
	if (pool_queue(fs->pool, queue->device) != queue)
		member_close(&(struct member){.queue = queue}, false);
	if (result >= 0)
		intents_recover(&fs->writer);
	return then_restore_mirrors(fs, result);
}

int device_revive(struct fs *fs, unsigned device, struct error *error)
{
	int result = sync_and_lock_devices(fs, error);
	if (!result && pool_member_status(fs->pool, device) != STATUS_FAILED)
		result = error_set(error, -EEXIST, "device %u has not failed", device);
	if (!result && queue_is_hung(pool_queue(fs->pool, device)))
		result = error_set(error, -EBUSY,
				   "%s still has not answered its last commands, and cannot be used until it does; "
				   "check its cables, or switch it off and on",
				   pool_device_name(fs->pool, device));
	if (result)
		return unlock_devices(fs, result);
	struct label label = *pool_device_label(fs->pool, device);
	struct queue *queue = pool_detach(fs->pool, device);
	struct disk *disk = queue->disk;
	queue_stop(queue);
	queue = queue_start(fs->pool->runtime, disk, fs->pool->sched);
	result = take_back(fs, queue, FIT_CURRENT, error);
	if (!pool_queue(fs->pool, device)) {
		queue_kill(queue);
		pool_attach(fs->pool, queue, &label);
	}
	return finish_joining(fs, queue, unlock_devices(fs, result));
}

/* Adding */

static bool is_empty(const struct fs *fs, unsigned device)
{
	const struct space_device *own = &fs->space.devices[device];
	return !own->used && !own->cached && !own->held && !own->guarded && !own->retained && !own->areas.length;
}

static unsigned free_number(const struct fs *fs)
{
	unsigned device = 0;
	while (device < DEVICES_MAX && (pool_device_state(fs->pool, device) == MEMBER_ACTIVE || !is_empty(fs, device)))
		device++;
	return device;
}

static int check_addition(const struct fs *fs, const struct disk *disk, struct error *error)
{
	uint64_t least = MAX(DEVICE_BYTES_MIN, 2 * label_first_free_block(&fs->pool->label) * BLOCK_BYTES);
	if (disk->blocks < BLOCKS_IN(least) || disk->blocks > DEVICE_BLOCKS_MAX)
		return error_set(error, -EINVAL, "%s is too %s: it has %s, and a device of this volume has %s to 1 PiB",
				 disk->name, disk->blocks > DEVICE_BLOCKS_MAX ? "large" : "small",
				 size_rounded(disk->blocks * BLOCK_BYTES).text, size_rounded(least).text);
	if (free_number(fs) == DEVICES_MAX)
		return error_set(error, -EMLINK, "the volume has %d devices, which is the limit; remove one first",
				 DEVICES_MAX);
	return 0;
}

/* Until the checkpoint is durable the device stays closed, so that nothing refers to it. */
static int join(struct fs *fs, struct queue *queue, struct calibration calibration, struct error *error)
{
	space_reclaim(&fs->space);
	unsigned device = free_number(fs);
	int result = store_add_member(&fs->store, device, queue, calibration, error);
	space_refresh(&fs->space);
	return result ? result : (int)device;
}

static int add_new(struct fs *fs, struct queue *queue, const struct addition *addition, struct error *error)
{
	struct disk *disk = queue->disk;
	struct calibration calibration = {0};
	int result = check_addition(fs, disk, error);
	if (!result && addition->wipe)
		result = addition->wipe(fs->runtime, disk, addition->force || addition->erase, error);
	if (result)
		return result;
	result = addition->calibrate ? calibrate(queue, &calibration) : 0;
	if (result)
		return error_set(error, result, "cannot read %s: %s", disk->name, strerror(-result));
	result = lock_devices(fs, error);
	result = result ? result : check_addition(fs, disk, error);
	return unlock_devices(fs, result ? result : join(fs, queue, calibration, error));
}

/*
 * If the new disk is to be a mirror, that takes a second checkpoint. If it got a slot before it was a member, a power
 * cut and a mount without it could produce two different checkpoints with one generation.
 */
int device_add(struct fs *fs, struct disk *disk, struct addition *addition, struct error *error)
{
	struct queue *queue = queue_start(fs->pool->runtime, disk, fs->pool->sched);
	enum member_fit fit = FIT_CURRENT;
	int result = addition->erase ? DEVICES_MAX : examine(fs, queue, &fit, error);
	if (result == DEVICES_MAX && addition->members_only)
		return finish_joining(fs, queue, error_set(error, -ENODEV, "%s is no member", disk->name));
	if (result == DEVICES_MAX)
		return finish_joining(fs, queue, add_new(fs, queue, addition, error));
	addition->returned = result >= 0;
	if (result >= 0)
		result = fit == FIT_OUTDATED ? outdated_prepare(fs, (unsigned)result, addition->unverified, error) : 0;
	if (!result) {
		result = sync_and_lock_devices(fs, error);
		result = unlock_devices(fs, result ? result : take_back(fs, queue, fit, error));
	}
	if (result < 0) {
		struct error why = *error;
		error_set(error, result, "%.440s (--erase would destroy all that is on it, and add it as a new disk)",
			  why.text);
	}
	return finish_joining(fs, queue, result);
}

/* Draining and removing */

static int set_draining(struct fs *fs, unsigned device, bool draining, bool failing, struct error *error)
{
	struct bytes demands = {0};
	if (draining)
		reliance_measure(fs, device, &demands);
	int result = lock_devices(fs, error);
	result = result ? result : check_present(fs, device, error);
	if (!result && draining)
		result = reliance_check(fs, device, &demands, NULL, error);
	if (!result) {
		pool_set_draining(fs->pool, device, draining);
		if (failing)
			pool_condemn(fs->pool, device);
		result = explain_checkpoint(store_checkpoint_held(&fs->store), error);
	}
	bytes_free(&demands);
	return unlock_devices(fs, result);
}

int device_set_draining(struct fs *fs, unsigned device, bool draining, struct error *error)
{
	return set_draining(fs, device, draining, false, error);
}

int device_condemn(struct fs *fs, unsigned device, struct error *error)
{
	int result = set_draining(fs, device, true, true, error);
	if (result)
		return result;
	result = lock_devices(fs, error);
	if (!result && pool_member_works(fs->pool, device))
		result = mirror_hand_over(fs, device, error);
	if (unlock_devices(fs, result))
		log_line("%s", error->text);
	return 0;
}

/* The device is closed before the check, so that SSDs count as room if it is the last hard disk. */
static int begin_removal(struct fs *fs, unsigned device, const struct bytes *demands, const struct holdings *holdings,
			 struct error *error)
{
	int result = check_present(fs, device, error);
	for (unsigned other = 0; other < DEVICES_MAX && !result; other++)
		if (pool_member_is_leaving(fs->pool, other))
			result = error_set(error, -EBUSY, "%s is being removed; wait for that job to end, or cancel it",
					   pool_device_name(fs->pool, other));
	if (result)
		return result;
	pool_set_leaving(fs->pool, device, true);
	result = reliance_check(fs, device, demands, holdings, error);
	result = result ? result : mirror_hand_over(fs, device, error);
	pool_set_leaving(fs->pool, device, !result);
	return result;
}

int device_begin_removal(struct fs *fs, unsigned device, struct error *error)
{
	/* The sync frees the blocks of deleted files, so that they count as room. */
	int result = explain_checkpoint(fs_sync(fs), error);
	if (result)
		return result;
	catalogues_release(&fs->space, ~(UINT64_C(1) << device));
	struct bytes demands = {0};
	struct holdings holdings = {0};
	reliance_measure(fs, device, &demands);
	if (demands.length)
		holdings_count(&holdings, fs, device);
	result = lock_devices(fs, error);
	result = unlock_devices(fs, result ? result : begin_removal(fs, device, &demands, &holdings, error));
	bytes_free(&demands);
	return result;
}

int device_check_leaving(const struct fs *fs, unsigned device, struct error *error)
{
	return fs->pool->members[device].leaving
		       ? 0
		       : error_set(error, -ENODEV, "device %u was given up while it was being removed", device);
}

int device_keep_unerased(struct fs *fs, unsigned device, struct error *error)
{
	int result = lock_devices(fs, error);
	result = result ? result : device_check_leaving(fs, device, error);
	if (result)
		return unlock_devices(fs, result);
	pool_mark_member(fs->pool, device, MEMBER_KEEP_UNERASED, true);
	return unlock_devices(fs, explain_checkpoint(store_checkpoint_held(&fs->store), error));
}

static int end_removal(struct fs *fs, unsigned device, struct error *error)
{
	struct store *store = &fs->store;
	space_reclaim(&fs->space);
	int result = is_empty(fs, device) ? mirror_hand_over(fs, device, error) : -EAGAIN;
	if (result)
		return result;
	store_begin_mirror_change(store);
	if (!pool_survives_without(fs->pool, device)) {
		result = store_end_mirror_change(store);
		return result ? explain_checkpoint(result, error)
			      : error_set(error, -EIO,
					  "%s has the last copy of the metadata, since another disk has failed",
					  pool_device_name(fs->pool, device));
	}
	struct member member = store_remove_member(store, device);
	space_refresh(&fs->space);
	result = explain_checkpoint(store_end_mirror_change(store), error);
	member_close(&member, !result && !(member.record.flags & MEMBER_KEEP_UNERASED));
	return result;
}

int device_end_removal(struct fs *fs, unsigned device, struct error *error)
{
	if (!fs->space.devices[device].used)
		catalogue_hand_over(&fs->space, device);
	int result = lock_devices(fs, error);
	result = result ? result : device_check_leaving(fs, device, error);
	return then_restore_mirrors(fs, unlock_devices(fs, result ? result : end_removal(fs, device, error)));
}

int devices_check_absent(const struct fs *fs, uint64_t devices, struct error *error)
{
	EACH_DEVICE (device, devices)
		if (!pool_member_is_absent(fs->pool, device))
			return error_set(error, -ENODEV, "device %u is not missing, and has not failed", device);
	return devices ? 0 : error_set(error, -ENODEV, "no device is missing");
}

static int give_up(struct fs *fs, uint64_t devices, struct error *error)
{
	int result = devices_check_absent(fs, devices, error);
	if (result)
		return result;
	EACH_DEVICE (device, devices)
		pool_give_up(fs->pool, device);
	space_refresh(&fs->space);
	return explain_checkpoint(store_checkpoint_held(&fs->store), error);
}

int devices_give_up(struct fs *fs, uint64_t devices, struct error *error)
{
	int result = sync_and_lock_devices(fs, error);
	return then_restore_mirrors(fs, unlock_devices(fs, result ? result : give_up(fs, devices, error)));
}

/* Taking offline */

static int check_dispensable(const struct fs *fs, unsigned device, struct error *error)
{
	if (device >= DEVICES_MAX || pool_device_state(fs->pool, device) != MEMBER_ACTIVE)
		return error_set(error, -ENODEV, "the volume has no device %u, or has given it up", device);
	if (pool_member_works(fs->pool, device) && !pool_survives_without(fs->pool, device))
		return error_set(
			error, -EBUSY,
			"%s has the only copy of the metadata; add another disk, or unmount the volume instead",
			pool_device_name(fs->pool, device));
	if (pool_member_is_leaving(fs->pool, device))
		return error_set(error, -EBUSY, "device %u is being removed; wait for that job to end, or cancel it",
				 device);
	return 0;
}

static int check_nothing_relies(struct fs *fs, unsigned device, struct error *error)
{
	uint64_t blocks;
	int result = reliance_count_sole(fs, device, &blocks);
	if (!result && !blocks)
		return 0;
	struct member_text name = pool_describe(fs->pool, device);
	return result ? error_set(error, result, "cannot tell what only %.250s holds: %s; --force goes on", name.text,
				  strerror(-result))
		      : error_set(
				error, -EBUSY,
				"%.250s has the only working copy of %s of data; 'platterfs device remove' moves that "
				"off, and with --force it gives errors until the device is added again",
				name.text, size_rounded(blocks * BLOCK_BYTES).text);
}

/*
 * To the rest of the volume this is a failure. The flag is set in the same instant, so that one checkpoint records
 * both, and nobody takes the member back meanwhile. A disk that does not answer is not waited for.
 */
int device_take_offline(struct fs *fs, unsigned device, bool force, struct error *error)
{
	int result = check_dispensable(fs, device, error);
	if (!result && queue_hindrance(pool_queue(fs->pool, device)) < HINDRANCE_STALLED)
		result = explain_checkpoint(fs_sync(fs), error);
	if (!result && !force && pool_member_works(fs->pool, device))
		result = check_nothing_relies(fs, device, error);
	result = result ? result : explain_checkpoint(store_refusal(&fs->store), error);
	if (result || (result = check_dispensable(fs, device, error)))
		return result;
	pool_take_offline(fs->pool, device);
	result = sync_and_lock_devices(fs, error);
	if (!result && !pool_member_is_offline(fs->pool, device))
		result = error_set(error, -EBUSY, "device %u was added again meanwhile", device);
	if (!result) {
		pool_close_member(fs->pool, device);
		space_refresh(&fs->space);
		result = explain_checkpoint(store_checkpoint_held(&fs->store), error);
	}
	return unlock_devices(fs, result);
}
