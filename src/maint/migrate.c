#include "maint/migrate.h"

#include "maint/devices.h"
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
	struct job job;
	bool begun;
	struct rebalance rebalance;
	uint64_t scan;		/* extents that start before this address have been considered */
	struct number_set seen; /* files with several extents that have been considered */
	/* The file that is being moved, or 0. */
	uint64_t inode, logical;
	struct place_request where;
	uint64_t used_before_pass;
	unsigned idle_passes;
	struct scrub *scrub; /* of the metadata, once a removal has begun to check that */
};

/* A cached copy that is in use is dropped by a later pass. */
static int drop_cached_copy(struct fs *fs, uint64_t number)
{
	struct inode *inode = NULL;
	int result = inode_get(&fs->meta, number, &inode);
	result = result ? result : shed_file(&fs->writer, inode);
	inode_put(&fs->meta, inode);
	return result == -ESTALE || result == -EBUSY || result == -ENOSPC ? 0 : result;
}

/* Chooses the next file of the device to move, or skips one. -ENOENT if there are no more. */
static int choose_file(struct migration *migration)
{
	struct owner_record owner;
	struct inode *inode;
	if (!migration->rebalance.removing && migration->rebalance.surplus[migration->rebalance.source] <= 0)
		return -ENOENT;
	int result = space_next_owner(&migration->job.fs->space, migration->scan,
				      address_of(migration->rebalance.source + 1, 0), &owner);
	if (result)
		return result;
	migration->scan = owner.extent.start + 1;
	if (owner.extent.copy == SPARE_COPY)
		return migration->rebalance.removing ? drop_cached_copy(migration->job.fs, owner.inode) : 0;
	if (number_set_holds(&migration->seen, owner.inode) || mover_holds(&migration->job.mover, owner.inode))
		return 0;
	result = inode_get(&migration->job.fs->meta, owner.inode, &inode);
	if (result)
		return result == -ESTALE ? 0 : result;
	/* A file in one extent is not met again, and most are. */
	if (inode->record.blocks > owner.extent.length)
		number_set_add(&migration->seen, owner.inode);
	result = rebalance_file(&migration->rebalance, inode, owner.extent.copy, &migration->where);
	inode_put(&migration->job.fs->meta, inode);
	if (result)
		return result == -ENOENT ? 0 : result;
	migration->inode = owner.inode;
	migration->logical = migration->job.mover.next_blocks = 0;
	return 0;
}

/* Returns 1 when the batch is full. */
static int queue_file(struct migration *migration)
{
	int result = mover_move_off(&migration->job.mover, migration->inode, &migration->logical,
				    address_of(migration->rebalance.source, 0),
				    address_of(migration->rebalance.source + 1, 0), &migration->where);
	if (result == 1)
		return 1;
	/* If the target device is full, the next pass finds another for the rest of the file. */
	migration->inode = 0;
	return result == -ENOSPC ? 0 : result;
}

/* Moves one batch off the source device. Returns JOB_MORE, or 0 when every file on the device has had its turn. */
static int move_batch(struct migration *migration)
{
	struct job *job = &migration->job;
	int result = 0;
	for (unsigned actions = 0; result == 0 && actions < ACTIONS_PER_STEP; actions++)
		result = migration->inode ? queue_file(migration) : choose_file(migration);
	int finished = result == -ENOENT ? mover_sync(&job->mover) : mover_finish(&job->mover);
	job->done_blocks = MIN(job->mover.moved_blocks, job->total_blocks);
	if (finished || result != -ENOENT)
		return finished ? finished : result < 0 ? result : JOB_MORE;
	number_set_free(&migration->seen);
	return 0;
}

static void migration_close(struct job *job)
{
	struct migration *migration = CONTAINER_OF(job, struct migration, job);
	if (migration->rebalance.removing)
		pool_set_leaving(job->fs->pool, job->device, false);
	number_set_free(&migration->seen);
	if (migration->scrub)
		scrub_end(migration->scrub);
}

/* Balancing */

/* Goes on with the first overfull device from that number on. Returns 0 if there is none. */
static int choose_source(struct migration *migration, unsigned device)
{
	while (device < DEVICES_MAX && !rebalance_is_overfull(&migration->rebalance, device))
		device++;
	if (device >= DEVICES_MAX)
		return 0;
	migration->rebalance.source = device;
	migration->scan = address_of(device, 0);
	return JOB_MORE;
}

static int begin_balance(struct migration *migration)
{
	struct job *job = &migration->job;
	int result = fs_sync(job->fs);
	result = result ? result : device_restore_mirror(job->fs, &job->error);
	if (result)
		return result;
	job->error = (struct error){0};
	migration->begun = true;
	rebalance_measure(&migration->rebalance);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (rebalance_is_overfull(&migration->rebalance, device))
			job->total_blocks += (uint64_t)migration->rebalance.surplus[device];
	return choose_source(migration, 0);
}

static int balance_step(struct job *job)
{
	struct migration *migration = CONTAINER_OF(job, struct migration, job);
	if (!migration->begun)
		return begin_balance(migration);
	int result = move_batch(migration);
	return result ? result : choose_source(migration, migration->rebalance.source + 1);
}

struct job *balance_start(struct fs *fs)
{
	static const struct job_type type = {"balance", balance_step, migration_close};
	struct migration *migration = job_create(fs, &type, sizeof(*migration));
	migration->rebalance = (struct rebalance){&fs->placer, .heir = ANY_DEVICE};
	return &migration->job;
}

/* Removing */

static int begin_removal(struct migration *migration)
{
	struct job *job = &migration->job;
	int result = device_begin_removal(job->fs, job->device, &job->error);
	if (result)
		return result;
	migration->begun = migration->rebalance.removing = job->mover.moves_deleted = true;
	job->total_blocks = migration->used_before_pass = job->fs->space.devices[job->device].used;
	return JOB_MORE;
}

/* A disk that would not give up its data is not to be trusted with more, so it is left draining. */
static int abandon_removal(struct job *job, const char *why)
{
	struct member_text name = pool_describe(job->fs->pool, job->device);
	struct error error = {0};
	if (device_set_draining(job->fs, job->device, true, &error))
		log_line("%s may take new data again: %s", name.text, error.text);
	return error_set(&job->error, -EIO, "%.250s stays in the volume, and takes no new data: %s", name.text, why);
}

/*
 * Takes the device out if it is empty. Writes that were under way, and moves that others had begun, may have put more
 * on it behind the scan, and then another pass follows.
 */
static int end_removal_pass(struct migration *migration)
{
	struct job *job = &migration->job;
	struct fs *fs = job->fs;
	int result = fs_sync(fs);
	result = result ? result : device_end_removal(fs, job->device, &job->error);
	migration->rebalance.removing = result != 0;
	if (result != -EAGAIN)
		return result;
	uint64_t used = fs->space.devices[job->device].used;
	bool idle = used >= migration->used_before_pass;
	if (idle && used && job->mover.damaged.map.count)
		return abandon_removal(
			job, "some blocks could not be read; check its cables and try again; 'platterfs "
			     "scrub' names the files, and the disk can go once they are restored from a backup");
	if (idle && used && !space_available(&fs->space))
		return error_set(&job->error, -ENOSPC,
				 "the other devices have filled up; add a disk, or free some space");
	migration->idle_passes = idle ? migration->idle_passes + 1 : 0;
	if (migration->idle_passes == IDLE_PASSES_MAX)
		return abandon_removal(job, "some data cannot be moved; the daemon's log tells more");
	runtime_pause(fs->runtime, idle ? idle_pass_pause : 0);
	migration->used_before_pass = used;
	migration->scan = address_of(job->device, 0);
	return JOB_MORE;
}

/*
 * If no disk takes the leaving mirror's place, one mirror remains, which nothing may have read yet. This scrubs its
 * nodes while they can still be healed from the leaving one.
 */
static int check_other_mirror(struct job *job, struct scrub *scrub)
{
	scrub->metadata.length = 0;
	scrub_nodes(scrub);
	ARRAY_EACH (struct metadata_damage, damage, &scrub->metadata)
		if (damage->device != job->device && !damage->healed)
			return error_set(
				&job->error, -EIO,
				"the metadata that would remain is damaged on device %u; add another disk first",
				damage->device);
	return JOB_MORE;
}

static int removal_step(struct job *job)
{
	struct migration *migration = CONTAINER_OF(job, struct migration, job);
	if (!migration->begun)
		return begin_removal(migration);
	if (migration->scrub && !migration->scrub->nodes_done)
		return check_other_mirror(job, migration->scrub);
	int result = move_batch(migration);
	if (result)
		return result;
	if (migration->scrub || !pool_is_mirror(job->fs->pool, job->device))
		return end_removal_pass(migration);
	migration->scrub = scrub_start(job->fs);
	return JOB_MORE;
}

struct job *removal_start(struct fs *fs, unsigned device, unsigned heir)
{
	static const struct job_type type = {"remove", removal_step, migration_close};
	struct migration *migration = job_create(fs, &type, sizeof(*migration));
	migration->rebalance = (struct rebalance){&fs->placer, .heir = heir, .source = device};
	migration->scan = address_of(device, 0);
	migration->job.device = device;
	return &migration->job;
}
