#include "maint/migrate.h"

#include "maint/pool.h"
#include "maint/scrub.h"
#include "meta/group.h"
#include "place/growth.h"
#include "place/lane.h"

enum {
	ACTIONS_PER_STEP = 4096,
	/* A device that is fuller than the volume by less than this share of its size is left alone. */
	TOLERATED_SHARE = 50,
	/* Passes in a row that free nothing, after which a removal gives up. */
	IDLE_PASSES_MAX = 50,
};

static const nanos idle_pass_pause = 200 * MILLISECOND;

struct migration {
	struct fs *fs;
	struct mover mover;
	bool removing, removed, ended;
	unsigned device;	/* that files are taken from; ANY_DEVICE at the end */
	uint64_t scan;		/* the owners before this address have had their turn */
	struct number_set seen; /* files in several extents that have had theirs */
	uint64_t planned_blocks;
	/* The file that is being moved, or 0. */
	uint64_t inode, logical;
	struct search where;
	uint64_t directory;	      /* of the last file, if that was small */
	int64_t surplus[DEVICES_MAX]; /* blocks above the device's fair share, counting moves as done */
	uint64_t used_before_pass;
	unsigned idle_passes;
	struct scrub *scrub; /* of the metadata, once a removal has begun to check that */
};

static struct migration *migration_start(struct fs *fs, unsigned device)
{
	struct migration *job = allocate(sizeof(*job));
	*job = (struct migration){.fs = fs, .mover = {fs}, .device = device, .scan = address_of(device, 0)};
	return job;
}

struct migration *removal_start(struct fs *fs, unsigned device, int *result, struct error *error)
{
	*result = pool_begin_removal(fs, device, error);
	if (*result)
		return NULL;
	struct migration *job = migration_start(fs, device);
	job->removing = job->mover.moves_deleted = true;
	job->planned_blocks = job->used_before_pass = fs->space.devices[device].used;
	return job;
}

static bool is_overfull(const struct migration *job, unsigned device)
{
	return job->surplus[device] > (int64_t)(job->fs->space.devices[device].usable / TOLERATED_SHARE);
}

static void choose_source(struct migration *job, unsigned first)
{
	for (job->device = first; job->device < DEVICES_MAX && !is_overfull(job, job->device);)
		job->device++;
	job->ended = job->device == ANY_DEVICE;
	job->scan = job->ended ? 0 : address_of(job->device, 0);
}

struct migration *balance_start(struct fs *fs)
{
	const struct space_device *devices = fs->space.devices;
	struct migration *job = migration_start(fs, 0);
	double used = 0, usable = 0;
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		used += device_is_open(fs, device) ? (double)devices[device].used : 0;
		usable += device_is_open(fs, device) ? (double)devices[device].usable : 0;
	}
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		if (device_is_open(fs, device))
			job->surplus[device] = (int64_t)devices[device].used -
					       (int64_t)((double)devices[device].usable * used / usable);
		job->planned_blocks += is_overfull(job, device) ? (uint64_t)job->surplus[device] : 0;
	}
	choose_source(job, 0);
	return job;
}

/* Choosing where a file goes */

static int count_blocks(struct fs *fs, uint64_t inode, uint64_t blocks[DEVICES_MAX])
{
	struct extent extent;
	int result;
	for (uint64_t next = 0; !(result = extents_find(&fs->meta, inode, next, &extent)); next = extent_end(&extent))
		if (address_device(extent.start) < DEVICES_MAX)
			blocks[address_device(extent.start)] += extent.length;
	return result == -ENOENT ? 0 : result;
}

static bool has_room(const struct migration *job, unsigned device, uint64_t blocks)
{
	return device != job->device && device_is_open(job->fs, device) &&
	       space_device_free(&job->fs->space, device) >= blocks;
}

/* Whether the move would leave the two devices closer to their shares, and the target not overfull. */
static bool evens_out(const struct migration *job, unsigned target, uint64_t blocks)
{
	int64_t tolerance = (int64_t)(job->fs->space.devices[target].usable / TOLERATED_SHARE);
	return (int64_t)blocks < job->surplus[job->device] - job->surplus[target] &&
	       job->surplus[target] + (int64_t)blocks / 2 <= tolerance;
}

static bool may_take(const struct migration *job, unsigned device, uint64_t blocks)
{
	return has_room(job, device, blocks) && (job->removing || evens_out(job, device, blocks));
}

/* A file joins the rest of itself, and a small one the file before it in its directory. ANY_DEVICE: it stays. */
static unsigned choose_target(struct migration *job, const struct inode *inode, const uint64_t blocks[DEVICES_MAX])
{
	uint64_t moving = blocks[job->device];
	unsigned home = ANY_DEVICE, emptiest = ANY_DEVICE;
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		if (blocks[device] && has_room(job, device, moving) &&
		    (home == ANY_DEVICE || blocks[device] > blocks[home]))
			home = device;
		if (may_take(job, device, moving) &&
		    (emptiest == ANY_DEVICE || job->surplus[device] < job->surplus[emptiest]))
			emptiest = device;
	}
	if (job->removing && inode->record.policy.has_device && has_room(job, inode->record.policy.device, moving))
		return inode->record.policy.device;
	if (home != ANY_DEVICE && may_take(job, home, moving))
		return home;
	if (moving <= SMALL_FILE_BLOCKS && inode->record.parent == job->directory &&
	    may_take(job, job->where.device, moving))
		return job->where.device;
	return job->removing ? data_choose_device(&job->fs->data, inode, moving) : emptiest;
}

/* The first member of a lane to be moved takes the lane along, and the others follow it. */
static int follow_lane(struct migration *job, const struct inode *inode, uint64_t moving, unsigned *target)
{
	struct group_record group;
	uint64_t number = inode->record.group;
	unsigned slot = inode->record.slot;
	int result = number ? group_get(&job->fs->meta, number, &group) : -ENOENT;
	if (result)
		return result == -ENOENT ? 0 : result;
	struct lane lane = lane_of(&group, slot);
	if (has_room(job, lane.device, moving))
		*target = lane.device;
	return device_is_open(job->fs, lane.device) ? 0 : group_move_lane(&job->fs->meta, number, lane.number, *target);
}

static bool is_settled(const struct migration *job, const struct inode *inode)
{
	const struct policy *policy = &inode->record.policy;
	return !inode->record.links || inode->record.group || policy->never_defragment ||
	       (policy->has_device && policy->device == job->device);
}

static int plan_file(struct migration *job, const struct inode *inode)
{
	uint64_t blocks[DEVICES_MAX] = {0};
	int result = job->removing || !is_settled(job, inode) ? count_blocks(job->fs, inode->number, blocks) : 0;
	uint64_t moving = blocks[job->device];
	unsigned target = result || !moving ? ANY_DEVICE : choose_target(job, inode, blocks);
	if (target != ANY_DEVICE)
		result = follow_lane(job, inode, moving, &target);
	if (result || target == ANY_DEVICE)
		return result;
	job->inode = inode->number;
	job->logical = 0;
	job->directory = moving <= SMALL_FILE_BLOCKS ? inode->record.parent : 0;
	job->where = (struct search){.device = target,
				     .blocks = (uint32_t)MIN(moving, REGION_BLOCKS),
				     .from_end = inode->record.policy.zone == ZONE_INNER};
	job->mover.next_blocks = 0;
	job->surplus[job->device] -= (int64_t)moving;
	job->surplus[target] += (int64_t)moving;
	return 0;
}

/* Takes up the next file of the device, or passes over one. -ENOENT if there are no more. */
static int choose_file(struct migration *job)
{
	struct owner_record owner;
	struct inode *inode;
	if (!job->removing && job->surplus[job->device] <= 0)
		return -ENOENT;
	int result = space_next_owner(&job->fs->space, job->scan, address_of(job->device + 1, 0), &owner);
	if (result)
		return result;
	job->scan = owner.extent.start + 1;
	if (number_set_holds(&job->seen, owner.inode) || mover_holds(&job->mover, owner.inode))
		return 0;
	result = inode_get(&job->fs->meta, owner.inode, &inode);
	if (result)
		return result == -ESTALE ? 0 : result;
	/* A file in one extent is not met again, and most are. */
	if (inode->record.blocks > owner.extent.length)
		number_set_add(&job->seen, owner.inode);
	result = plan_file(job, inode);
	inode_put(&job->fs->meta, inode);
	return result;
}

/* Returns 1 when the batch is full. */
static int carry(struct migration *job)
{
	int result = mover_move_off(&job->mover, job->inode, &job->logical, address_of(job->device, 0),
				    address_of(job->device + 1, 0), &job->where);
	if (result == 1)
		return 1;
	/* If its target is full, the rest of the file finds another in the next pass. */
	job->inode = 0;
	return result == -ENOSPC ? 0 : result;
}

/* Writes that were under way, and moves that others had begun, may have put more on the device behind the scan. */
static int end_removal_pass(struct migration *job, struct error *error)
{
	struct fs *fs = job->fs;
	int result = fs_sync(fs);
	result = result ? result : pool_end_removal(fs, job->device, error);
	uint64_t used = fs->space.devices[job->device].used;
	bool idle = used >= job->used_before_pass;
	if (!result || (result == -EAGAIN && idle && used && job->mover.damaged.map.count)) {
		job->ended = true;
		job->removed = !result;
		return 0;
	}
	if (result != -EAGAIN)
		return result;
	if (idle && used && !space_available(&fs->space))
		return error_set(error, -ENOSPC, "the other devices have filled up; delete files or add a disk");
	job->idle_passes = idle ? job->idle_passes + 1 : 0;
	if (job->idle_passes == IDLE_PASSES_MAX)
		return error_set(error, -EIO, "some data cannot be moved off %s; the daemon's log tells more",
				 fs->store.members[job->device].disk->name);
	runtime_pause(fs->runtime, idle ? idle_pass_pause : 0);
	job->used_before_pass = used;
	job->scan = address_of(job->device, 0);
	return 0;
}

/* A mirror with no heir leaves only its twin's copy, which nothing may have read yet. That is healed while it can be.
 */
static int check_twin(struct migration *job, struct error *error)
{
	struct scrub *scrub = job->scrub;
	scrub->metadata.length = 0;
	scrub_nodes(scrub);
	for (size_t at = 0; at < scrub->metadata.length; at += sizeof(struct metadata_damage)) {
		const struct metadata_damage *damage = (const void *)(scrub->metadata.data + at);
		if (damage->device != job->device && !damage->healed) {
			job->ended = true;
			return error_set(
				error, -EIO,
				"the metadata that would remain is damaged on device %u; add another disk first",
				damage->device);
		}
	}
	return 1;
}

int migration_step(struct migration *job, struct error *error)
{
	if (job->scrub && !job->scrub->nodes_done && !job->ended)
		return check_twin(job, error);
	int result = 0;
	for (unsigned actions = 0; !job->ended && result == 0 && actions < ACTIONS_PER_STEP; actions++)
		result = job->inode ? carry(job) : choose_file(job);
	int finished = result == -ENOENT ? mover_sync(&job->mover) : mover_finish(&job->mover);
	if (finished || result != -ENOENT)
		return finished ? finished : result < 0 ? result : !job->ended;
	number_set_free(&job->seen);
	if (!job->removing) {
		choose_source(job, job->device + 1);
		return !job->ended;
	}
	if (!job->scrub && device_is_mirror(job->fs, job->device)) {
		job->scrub = scrub_start(job->fs);
		return 1;
	}
	result = end_removal_pass(job, error);
	return result ? result : !job->ended;
}

uint64_t migration_planned_blocks(const struct migration *job)
{
	return job->planned_blocks;
}

struct defrag_progress migration_progress(const struct migration *job)
{
	return (struct defrag_progress){job->mover.moved_blocks, MIN(job->mover.moved_blocks, job->planned_blocks)};
}

const struct number_set *migration_damaged(const struct migration *job)
{
	return &job->mover.damaged;
}

void migration_close(struct migration *job)
{
	if (job->removing && store_queue(&job->fs->store, job->device) && !job->removed)
		job->fs->space.devices[job->device].closed = false;
	number_set_free(&job->seen);
	mover_close(&job->mover);
	if (job->scrub)
		scrub_end(job->scrub);
	free(job);
}
