#include "maint/migrate.h"

#include "maint/devices.h"
#include "maint/reliance.h"
#include "maint/scrub.h"
#include "place/rebalance.h"
#include "pool/describe.h"
#include "pool/members.h"
#include "write/shed.h"

enum {
	ACTIONS_PER_STEP = 4096,
	/* Passes in a row that free nothing, after which a removal gives up. */
	IDLE_PASSES_MAX = 50,
};

static const nanos idle_pass_pause = 200 * MILLISECOND;

struct migration {
	struct fs *fs;
	struct mover mover;
	bool removed, ended;
	struct rebalance rebalance; /* its source is ANY_DEVICE at the end */
	uint64_t scan;		    /* the owners before this address have had their turn */
	struct number_set seen;	    /* files in several extents that have had theirs */
	uint64_t planned_blocks;
	/* The file that is being moved, or 0. */
	uint64_t inode, logical;
	struct place_request where;
	uint64_t used_before_pass;
	unsigned idle_passes;
	struct scrub *scrub; /* of the metadata, once a removal has begun to check that */
};

/* What has been written and has no place yet must find one. */
static int check_draining(struct fs *fs, unsigned device, const struct bytes *demands, struct error *error)
{
	uint64_t room = 0;
	bool others = false;
	for (unsigned other = 0; other < DEVICES_MAX; other++) {
		if (other != device && space_device_is_open(&fs->space, other)) {
			room += space_device_free(&fs->space, other);
			others = true;
		}
	}
	if (!others)
		return error_set(error, -EINVAL, "%s is the volume's only device that takes data; add another first",
				 pool_device_name(fs->pool, device));
	return room < fs->space.reserved
		       ? error_set(error, -ENOSPC, "the other devices lack room for what is being written")
		       : reliance_check_disks(fs, device, demands, error);
}

int device_set_draining(struct fs *fs, unsigned device, bool draining, struct error *error)
{
	struct bytes demands = {0};
	if (draining)
		reliance_measure(fs, device, &demands);
	gate_enter(fs->runtime, &fs->maintaining);
	gate_enter(fs->runtime, &fs->store.checkpointing);
	int result = store_refusal(&fs->store);
	if (!result && !pool_member_works(fs->pool, device))
		result = error_set(error, -ENODEV, "device %u is missing or has failed", device);
	if (!result && draining)
		result = check_draining(fs, device, &demands, error);
	if (!result) {
		pool_set_draining(fs->pool, device, draining);
		result = store_checkpoint_held(&fs->store, NO_REWRITE);
	}
	gate_leave(fs->runtime, &fs->store.checkpointing);
	gate_leave(fs->runtime, &fs->maintaining);
	bytes_free(&demands);
	return result;
}

static struct migration *migration_start(struct fs *fs, unsigned device)
{
	struct migration *job = allocate(sizeof(*job));
	*job = (struct migration){.fs = fs,
				  .mover = {fs},
				  .rebalance = {&fs->placer, .heir = ANY_DEVICE, .source = device},
				  .scan = address_of(device, 0)};
	return job;
}

struct migration *removal_start(struct fs *fs, unsigned device, int *result, struct error *error)
{
	*result = device_begin_removal(fs, device, error);
	if (*result)
		return NULL;
	struct migration *job = migration_start(fs, device);
	job->rebalance.removing = job->mover.moves_deleted = true;
	job->planned_blocks = job->used_before_pass = fs->space.devices[device].used;
	return job;
}

void removal_set_heir(struct migration *job, unsigned device)
{
	job->rebalance.heir = device;
}

static void choose_source(struct migration *job, unsigned first)
{
	for (job->rebalance.source = first;
	     job->rebalance.source < DEVICES_MAX && !rebalance_is_overfull(&job->rebalance, job->rebalance.source);)
		job->rebalance.source++;
	job->ended = job->rebalance.source == ANY_DEVICE;
	job->scan = job->ended ? 0 : address_of(job->rebalance.source, 0);
}

struct migration *balance_start(struct fs *fs)
{
	struct migration *job = migration_start(fs, 0);
	rebalance_measure(&job->rebalance);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (rebalance_is_overfull(&job->rebalance, device))
			job->planned_blocks += (uint64_t)job->rebalance.surplus[device];
	choose_source(job, 0);
	return job;
}

/* One that is in use goes in the next pass. */
static int drop_spare(struct fs *fs, uint64_t number)
{
	struct inode *inode = NULL;
	int result = inode_get(&fs->meta, number, &inode);
	result = result ? result : shed_file(&fs->writer, inode);
	inode_put(&fs->meta, inode);
	return result == -ESTALE || result == -EBUSY || result == -ENOSPC ? 0 : result;
}

/* Takes up the next file of the device, or passes over one. -ENOENT if there are no more. */
static int choose_file(struct migration *job)
{
	struct owner_record owner;
	struct inode *inode;
	if (!job->rebalance.removing && job->rebalance.surplus[job->rebalance.source] <= 0)
		return -ENOENT;
	int result = space_next_owner(&job->fs->space, job->scan, address_of(job->rebalance.source + 1, 0), &owner);
	if (result)
		return result;
	job->scan = owner.extent.start + 1;
	if (owner.extent.copy == SPARE_COPY)
		return job->rebalance.removing ? drop_spare(job->fs, owner.inode) : 0;
	if (number_set_holds(&job->seen, owner.inode) || mover_holds(&job->mover, owner.inode))
		return 0;
	result = inode_get(&job->fs->meta, owner.inode, &inode);
	if (result)
		return result == -ESTALE ? 0 : result;
	/* A file in one extent is not met again, and most are. */
	if (inode->record.blocks > owner.extent.length)
		number_set_add(&job->seen, owner.inode);
	result = rebalance_file(&job->rebalance, inode, owner.extent.copy, &job->where);
	inode_put(&job->fs->meta, inode);
	if (result)
		return result == -ENOENT ? 0 : result;
	job->inode = owner.inode;
	job->logical = job->mover.next_blocks = 0;
	return 0;
}

/* Returns 1 when the batch is full. */
static int carry(struct migration *job)
{
	int result = mover_move_off(&job->mover, job->inode, &job->logical, address_of(job->rebalance.source, 0),
				    address_of(job->rebalance.source + 1, 0), &job->where);
	if (result == 1)
		return 1;
	/* If its target is full, the rest of the file finds another in the next pass. */
	job->inode = 0;
	return result == -ENOSPC ? 0 : result;
}

/* A disk that would not give up its data is not to be trusted with more. */
static void leave_draining(struct migration *job)
{
	struct error error = {"the volume takes no changes"};
	if (device_set_draining(job->fs, job->rebalance.source, true, &error))
		log_line("%s may take new data again: %s", pool_describe(job->fs->pool, job->rebalance.source).text,
			 error.text);
}

/* Writes that were under way, and moves that others had begun, may have put more on the device behind the scan. */
static int end_removal_pass(struct migration *job, struct error *error)
{
	struct fs *fs = job->fs;
	int result = fs_sync(fs);
	result = result ? result : device_end_removal(fs, job->rebalance.source, error);
	uint64_t used = fs->space.devices[job->rebalance.source].used;
	bool idle = used >= job->used_before_pass;
	if (!result || (result == -EAGAIN && idle && used && job->mover.damaged.map.count)) {
		job->ended = true;
		job->removed = !result;
		if (result)
			leave_draining(job);
		return 0;
	}
	if (result != -EAGAIN)
		return result;
	if (idle && used && !space_available(&fs->space))
		return error_set(error, -ENOSPC, "the other devices have filled up; add a disk, or free some space");
	job->idle_passes = idle ? job->idle_passes + 1 : 0;
	if (job->idle_passes == IDLE_PASSES_MAX) {
		leave_draining(job);
		return error_set(error, -EIO, "some data cannot be moved off %s; the daemon's log tells more",
				 pool_device_name(fs->pool, job->rebalance.source));
	}
	runtime_pause(fs->runtime, idle ? idle_pass_pause : 0);
	job->used_before_pass = used;
	job->scan = address_of(job->rebalance.source, 0);
	return 0;
}

/*
 * A mirror with no heir leaves only the other, which nothing may have read yet. That is healed while it can be.
 */
static int check_other_mirror(struct migration *job, struct error *error)
{
	struct scrub *scrub = job->scrub;
	scrub->metadata.length = 0;
	scrub_nodes(scrub);
	ARRAY_EACH (struct metadata_damage, damage, &scrub->metadata) {
		if (damage->device != job->rebalance.source && !damage->healed) {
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
		return check_other_mirror(job, error);
	int result = 0;
	for (unsigned actions = 0; !job->ended && result == 0 && actions < ACTIONS_PER_STEP; actions++)
		result = job->inode ? carry(job) : choose_file(job);
	int finished = result == -ENOENT ? mover_sync(&job->mover) : mover_finish(&job->mover);
	if (finished || result != -ENOENT)
		return finished ? finished : result < 0 ? result : !job->ended;
	number_set_free(&job->seen);
	if (!job->rebalance.removing) {
		choose_source(job, job->rebalance.source + 1);
		return !job->ended;
	}
	if (!job->scrub && pool_is_mirror(job->fs->pool, job->rebalance.source)) {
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
	if (job->rebalance.removing && !job->removed)
		space_set_removing(&job->fs->space, job->rebalance.source, false);
	number_set_free(&job->seen);
	mover_close(&job->mover);
	if (job->scrub)
		scrub_end(job->scrub);
	free(job);
}
