#include "maint/pool.h"

#include "base/text.h"
#include "sched/calibrate.h"
#include "store/members.h"

static const char *name_of(const struct fs *fs, unsigned device)
{
	return fs->store.members[device].disk->name;
}

/* Whatever this returns, `leave` follows. Until then the volume stays writable, and no checkpoint but ours runs. */
static int enter(struct fs *fs, struct error *error)
{
	gate_enter(fs->runtime, &fs->maintaining);
	gate_enter(fs->runtime, &fs->store.checkpointing);
	if (fs->store.failure)
		return error_set(error, fs->store.failure, "the volume has stopped after a disk error; mount it again");
	return fs->store.writable ? 0 : error_set(error, -EROFS, "the volume is read-only; remount it with -o rw");
}

static int leave(struct fs *fs, int result)
{
	gate_leave(fs->runtime, &fs->store.checkpointing);
	gate_leave(fs->runtime, &fs->maintaining);
	return result;
}

static int explain_checkpoint(int result, struct error *error)
{
	return result ? error_set(error, result, "cannot write a checkpoint: %s", strerror(-result)) : 0;
}

static int check_present(const struct fs *fs, unsigned device, struct error *error)
{
	return store_queue(&fs->store, device) ? 0 : error_set(error, -ENODEV, "the volume has no device %u", device);
}

/* Growing */

/* The labels come first. They may say more than the checkpoint, and the old copy lies in what becomes free space. */
static int grow(struct fs *fs, unsigned device, struct error *error)
{
	struct store *store = &fs->store;
	struct member *member = &store->members[device];
	int result = member->disk->measure(member->disk);
	if (result)
		return error_set(error, result, "cannot measure %s: %s", member->disk->name, strerror(-result));
	struct label label = member->label;
	label.blocks = MIN(member->disk->blocks, DEVICE_BLOCKS_MAX);
	if (label.blocks < member->label.blocks)
		return error_set(error, -EINVAL, "%s has shrunk to %s; give it its %" PRIu64 " bytes back",
				 member->disk->name, size_rounded(label.blocks * BLOCK_BYTES).text,
				 member->label.blocks * BLOCK_BYTES);
	if (label.blocks <= store->state.members[device].blocks)
		return 0;
	result = label_write(member->queue, &label);
	if (result)
		return error_set(error, result, "cannot write to %s: %s", member->disk->name, strerror(-result));
	member->label = label;
	store->state.members[device].blocks = label.blocks;
	result = explain_checkpoint(store_checkpoint_held(store, NO_REWRITE), error);
	if (result)
		return result;
	model_init(&member->queue->sched.model, &store->state.members[device].calibration, label.blocks);
	space_refresh(&fs->space);
	return 0;
}

int pool_grow(struct fs *fs, unsigned device, struct error *error)
{
	int result = enter(fs, error);
	result = result ? result : check_present(fs, device, error);
	result = leave(fs, result ? result : grow(fs, device, error));
	return result ? result : explain_checkpoint(store_sync(&fs->store, fs->store.committed), error);
}

/* The metadata's twin */

static int explain_copy(const struct fs *fs, unsigned device, int result, struct error *error)
{
	if (result == -ENOSPC)
		return error_set(error, result, "%s lacks room for the metadata (%s); delete files or add a disk",
				 name_of(fs, device), size_rounded(mirror_blocks(fs) * BLOCK_BYTES).text);
	if (result)
		error_set(error, result, "cannot copy the metadata to %s: %s; platterfs scrub tells more",
			  name_of(fs, device), strerror(-result));
	return result;
}

int pool_restore_twin(struct fs *fs, struct error *error)
{
	int result = enter(fs, error);
	unsigned device = mirror_candidate(fs);
	if (!result && fs->store.state.mirror_count < MIRRORS_MAX && device != ANY_DEVICE)
		result = explain_copy(fs, device, mirror_take_over(fs, device, ANY_DEVICE), error);
	return leave(fs, result == -ENOSPC ? 0 : result);
}

/* After a change that stands whether or not this works. */
static void try_twin(struct fs *fs)
{
	struct error error;
	if (pool_restore_twin(fs, &error))
		log_line("%s", error.text);
}

/* Adding */

static bool is_empty(const struct fs *fs, unsigned device)
{
	return !fs->space.devices[device].used && !fs->space.devices[device].held;
}

static unsigned spare_number(const struct fs *fs)
{
	unsigned device = 0;
	while (device < DEVICES_MAX &&
	       (fs->store.state.members[device].state == MEMBER_ACTIVE || !is_empty(fs, device)))
		device++;
	return device;
}

int pool_check_addition(const struct fs *fs, const struct disk *disk, struct error *error)
{
	uint64_t least = MAX(DEVICE_BYTES_MIN, 2 * label_first_free_block(&fs->store.label) * BLOCK_BYTES);
	if (disk->blocks < BLOCKS_IN(least) || disk->blocks > DEVICE_BLOCKS_MAX)
		return error_set(error, -EINVAL, "%s is too %s: it has %s, and a device of this volume has %s to 1 PiB",
				 disk->name, disk->blocks > DEVICE_BLOCKS_MAX ? "large" : "small",
				 size_rounded(disk->blocks * BLOCK_BYTES).text, size_rounded(least).text);
	if (spare_number(fs) == DEVICES_MAX)
		return error_set(error, -EMLINK, "the volume has %d devices, which is the limit; remove one first",
				 DEVICES_MAX);
	return 0;
}

/* Until the checkpoint is durable the device stays closed, so that nothing refers to it. */
static int join(struct fs *fs, struct queue *queue, struct calibration calibration, struct error *error)
{
	struct store *store = &fs->store;
	struct label label = store->label;
	space_reclaim(&fs->space);
	label.device = (uint16_t)spare_number(fs);
	label.blocks = queue->disk->blocks;
	member_draw_uuid(fs->runtime, label.member);
	int result = slots_erase(queue, &label);
	result = result ? result : label_write(queue, &label);
	if (result)
		return error_set(error, result, "cannot write to %s: %s", queue->disk->name, strerror(-result));
	struct member_record *record = &store->state.members[label.device];
	*record = (struct member_record){.state = MEMBER_ACTIVE, .blocks = label.blocks, .calibration = calibration};
	memcpy(record->member, label.member, UUID_BYTES);
	store->state.member_count = MAX(store->state.member_count, (uint16_t)(label.device + 1));
	member_attach(store, queue, &label);
	result = explain_checkpoint(store_checkpoint_held(store, NO_REWRITE), error);
	if (result)
		return result;
	space_refresh(&fs->space);
	return label.device;
}

/*
 * The twin follows in a checkpoint of its own. Were the disk to get a slot before the volume needs it, a power cut and
 * a mount without it could give two checkpoints one generation.
 */
int pool_add(struct fs *fs, struct disk *disk, bool calibrating, struct error *error)
{
	struct queue *queue = queue_start(fs->runtime, disk, fs->store.settings.sched);
	struct calibration calibration = {0};
	int result = calibrating ? calibrate(queue, &calibration) : 0;
	if (result) {
		error_set(error, result, "cannot read %s: %s", disk->name, strerror(-result));
	} else {
		result = enter(fs, error);
		result = result ? result : pool_check_addition(fs, disk, error);
		result = leave(fs, result ? result : join(fs, queue, calibration, error));
	}
	if (store_queue(&fs->store, queue->device) != queue) {
		queue_stop(queue);
		disk->close(disk);
	}
	if (result >= 0)
		try_twin(fs);
	return result;
}

/* Removing */

static int check_removal(struct fs *fs, unsigned device, struct error *error)
{
	uint64_t room = 0;
	unsigned others = 0;
	space_reclaim(&fs->space);
	for (unsigned other = 0; other < DEVICES_MAX; other++) {
		if (store_queue(&fs->store, other) && !device_is_open(fs, other))
			return error_set(error, -EBUSY, "%s is being removed; wait for that to end",
					 name_of(fs, other));
		if (other != device && device_is_open(fs, other)) {
			room += space_device_free(&fs->space, other);
			others++;
		}
	}
	if (!others)
		return error_set(error, -EINVAL, "%s is the volume's only device; add another first",
				 name_of(fs, device));
	uint64_t needed = fs->space.devices[device].used + fs->space.devices[device].held + fs->space.reserved;
	if (device_is_mirror(fs, device) && others >= fs->store.state.mirror_count)
		needed += mirror_blocks(fs);
	if (needed > room)
		return error_set(error, -ENOSPC,
				 "the other devices lack room for what %s holds: it takes %s more; delete files or add "
				 "a disk",
				 name_of(fs, device), size_rounded((needed - room) * BLOCK_BYTES).text);
	return 0;
}

/* With no device to take over, it keeps its copy to the end. */
static int hand_over_metadata(struct fs *fs, unsigned device, struct error *error)
{
	unsigned heir = mirror_candidate(fs);
	if (!device_is_mirror(fs, device) || heir == ANY_DEVICE)
		return 0;
	return explain_copy(fs, heir, mirror_take_over(fs, heir, device), error);
}

static int begin_removal(struct fs *fs, unsigned device, struct error *error)
{
	int result = check_present(fs, device, error);
	result = result ? result : check_removal(fs, device, error);
	if (result)
		return result;
	fs->space.devices[device].closed = true;
	result = hand_over_metadata(fs, device, error);
	fs->space.devices[device].closed = !result;
	return result;
}

int pool_begin_removal(struct fs *fs, unsigned device, struct error *error)
{
	/* What deleted files took counts as room. */
	int result = explain_checkpoint(fs_sync(fs), error);
	if (result)
		return result;
	result = enter(fs, error);
	return leave(fs, result ? result : begin_removal(fs, device, error));
}

static int end_removal(struct fs *fs, unsigned device, struct error *error)
{
	struct store *store = &fs->store;
	space_reclaim(&fs->space);
	int result = is_empty(fs, device) ? hand_over_metadata(fs, device, error) : -EAGAIN;
	if (result)
		return result;
	gate_enter(fs->runtime, &store->log.writing);
	mirror_forget(&store->state, device);
	store->state.members[device] = (struct member_record){0};
	struct member member = store->members[device];
	store->members[device] = (struct member){0};
	space_refresh(&fs->space);
	result = explain_checkpoint(store_checkpoint_anew(store), error);
	if (!result && (slots_erase(member.queue, &member.label) || labels_erase(member.queue, &member.label)))
		log_line("%s is removed, but its labels cannot be erased", member.disk->name);
	queue_stop(member.queue);
	member.disk->close(member.disk);
	return result;
}

int pool_end_removal(struct fs *fs, unsigned device, struct error *error)
{
	int result = enter(fs, error);
	return leave(fs, result ? result : end_removal(fs, device, error));
}

static int remove_missing(struct fs *fs, struct error *error)
{
	struct store *store = &fs->store;
	struct checkpoint before;
	checkpoint_copy(&before, &store->state);
	for (int device; (device = store_missing_member(store)) >= 0;) {
		mirror_forget(&store->state, (unsigned)device);
		store->state.members[device].state = MEMBER_LOST;
	}
	struct fs_options options = fs->options;
	options.read_only = false;
	int result = fs_retune(fs, &options, error);
	if (store->state.generation == before.generation) {
		checkpoint_free(&store->state);
		checkpoint_copy(&store->state, &before);
	} else {
		space_refresh(&fs->space);
	}
	checkpoint_free(&before);
	/* A missing mirror may be one checkpoint ahead. Should it come back, it must be the older. */
	return result ? result : explain_checkpoint(store_checkpoint(store), error);
}

int pool_remove_missing(struct fs *fs, struct error *error)
{
	gate_enter(fs->runtime, &fs->maintaining);
	int result = store_missing_member(&fs->store) < 0 ? error_set(error, -ENODEV, "no device is missing")
							  : remove_missing(fs, error);
	gate_leave(fs->runtime, &fs->maintaining);
	if (!result)
		try_twin(fs);
	return result;
}
