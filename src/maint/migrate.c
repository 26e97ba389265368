#include "maint/migrate.h"

#include "maint/devices.h"
#include "maint/forfeit.h"
#include "move/scan.h"
#include "pool/describe.h"
#include "pool/members.h"
#include "repair/reliance.h"
#include "repair/scrub.h"
#include "sched/hindrance.h"
#include "store/catalogue.h"
#include "store/members.h"

/* Passes in a row that free nothing, after which a removal gives up. */
enum { IDLE_PASSES_MAX = 50 };

static const nanos idle_pass_pause = 200 * MILLISECOND;
/* The passes of a removal that waits for room take at most a twentieth of the time. */
enum { REST_FACTOR = 20 };

struct migration {
	struct job job;
	bool begun;
	bool unerased; /* the device has blocks that were given up */
	struct rebalance_scan pass;
	uint64_t used_before_pass;
	unsigned idle_passes;
	bool levelling;
	struct leveller leveller;
	struct room_mark room;	    /* during the last pass */
	nanos pass_began, retry_at; /* a removal that waits for room tries no sooner */
	struct scrub *scrub;	    /* checks the remaining mirror; NULL until a removal needs that */
};

/* A removal's next pass retries the blocks that found no room, and the cached copies that were in use. */
static void begin_pass(struct migration *migration, unsigned device)
{
	room_mark_set(&migration->room, &migration->job.fs->space);
	migration->pass_began = runtime_now(migration->job.fs->runtime);
	rebalance_scan_begin(&migration->pass, device);
}

/* Moves one batch off the source device. Returns JOB_MORE, or 0 when every file on the device has had its turn. */
static int move_batch(struct migration *migration)
{
	struct job *job = &migration->job;
	const struct queue *source = pool_queue(job->fs->pool, migration->pass.rebalance.source);
	this_task(job->fs->runtime)->restores =
		migration->pass.rebalance.successor != ANY_DEVICE || (source && queue_is_sick(source));
	int result = mover_end_step(&job->mover, mover_scan(&job->mover, &migration->pass.scan));
	job->done_blocks = MIN(job->mover.result.moved_blocks, job->total_blocks);
	return result;
}

static void migration_close(struct job *job)
{
	struct migration *migration = CONTAINER_OF(job, struct migration, job);
	if (migration->pass.rebalance.removing) {
		catalogue_validate(&job->fs->store, job->device, &(uint64_t){0});
		pool_set_leaving(job->fs->pool, job->device, false);
	}
	move_scan_free(&migration->pass.scan);
	if (migration->scrub)
		scrub_end(migration->scrub);
}

/* Balancing */

/* Goes on with the first overfull device from that number on. After the last, it frees stranded room. */
static int choose_source(struct migration *migration, unsigned device)
{
	while (device < DEVICES_MAX && !migration->pass.rebalance.overfull[device])
		device++;
	migration->levelling = device >= DEVICES_MAX;
	if (migration->levelling)
		migration->leveller = (struct leveller){migration->pass.rebalance.copies, UINT64_MAX};
	else
		begin_pass(migration, device);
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
	migration->pass.rebalance.copies = holdings_usual_copies(job->fs);
	rebalance_measure(&migration->pass.rebalance);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (migration->pass.rebalance.overfull[device])
			job->total_blocks += (uint64_t)migration->pass.rebalance.surplus[device];
	return choose_source(migration, 0);
}

static int balance_step(struct job *job)
{
	struct migration *migration = CONTAINER_OF(job, struct migration, job);
	if (!migration->begun)
		return begin_balance(migration);
	int result = migration->levelling ? leveller_step(&migration->leveller, job->fs, &job->mover)
					  : move_batch(migration);
	job->done_blocks = job->mover.result.moved_blocks;
	return result || migration->levelling ? result : choose_source(migration, migration->pass.rebalance.source + 1);
}

struct job *balance_start(struct fs *fs)
{
	static const struct job_type type = {"balance", balance_step, migration_close, .kind = JOB_BALANCE};
	struct migration *migration = job_create(fs, &type, sizeof(*migration));
	migration->pass.rebalance = (struct rebalance){&fs->placer, .successor = ANY_DEVICE};
	return &migration->job;
}

/* Removing */

static int begin_removal(struct migration *migration)
{
	struct job *job = &migration->job;
	begin_pass(migration, job->device);
	int result = device_begin_removal(job->fs, job->device, &job->error);
	if (result)
		return result;
	migration->begun = migration->pass.rebalance.removing = job->mover.moves_deleted =
		migration->pass.scan.drops_cached = true;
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

/* Only a replacement does this: its disk is on its way out for being bad, and must not be held up by that. */
static int give_up_blocks(struct job *job)
{
	struct forfeit forfeit = {job->device, &job->mover.damaged};
	int result = job->mover.damaged.map.count != 0;
	while (result > 0)
		result = job->cancelled ? -ECANCELED : forfeit_step(job->fs, &forfeit, &job->error);
	if (!result && !forfeit.doubtful)
		number_set_free(&job->mover.damaged);
	return result;
}

bool removal_leaves_unerased(const struct job *job)
{
	return CONTAINER_OF(job, const struct migration, job)->unerased;
}

/*
 * Takes the device out if it is empty. Writes that were under way, and moves that others had begun, may have put more
 * on it behind the scan, and then another pass follows.
 */
static int end_removal_pass(struct migration *migration)
{
	struct job *job = &migration->job;
	struct fs *fs = job->fs;
	int result = migration->pass.rebalance.successor == ANY_DEVICE ? 0 : give_up_blocks(job);
	migration->unerased = pool_member_record(fs->pool, job->device)->flags & MEMBER_KEEP_UNERASED;
	result = result ? result : fs_sync(fs);
	result = result ? result : device_end_removal(fs, job->device, &job->error);
	migration->pass.rebalance.removing = result != 0;
	if (result != -EAGAIN)
		return result;
	uint64_t used = fs->space.devices[job->device].used;
	bool idle = used >= migration->used_before_pass;
	if (idle && used && job->mover.damaged.map.count)
		return abandon_removal(
			job, "some blocks could not be read; check its cables and try again; 'platterfs "
			     "scrub' names the files, and 'platterfs device replace' goes on without the blocks that "
			     "are bad on every disk");
	if (idle && used) {
		migration->leveller = (struct leveller){0};
		fs_release_room(fs);
		reliance_find_shortage(fs, job->device, &migration->leveller);
		migration->levelling = migration->leveller.blocks || space_available(&fs->space) < used;
		if (migration->levelling)
			return JOB_MORE;
	}
	migration->idle_passes = idle ? migration->idle_passes + 1 : 0;
	if (migration->idle_passes == IDLE_PASSES_MAX)
		return abandon_removal(job, "some data cannot be moved; the daemon's log tells more");
	runtime_pause(fs->runtime, idle ? idle_pass_pause : 0);
	migration->used_before_pass = used;
	begin_pass(migration, job->device);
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

/* Moves other copies out of the way of those that the last pass left. -ENOSPC if that has made no room. */
static int make_way(struct migration *migration)
{
	struct job *job = &migration->job;
	int result = leveller_step(&migration->leveller, job->fs, &job->mover);
	migration->levelling = result == JOB_MORE;
	if (result)
		return result;
	room_mark_lower(&migration->room, &job->fs->space);
	if (!room_has_grown(&migration->room, &job->fs->space, 0) &&
	    !fs_take_kept_room(job->fs, job->fs->space.devices[job->device].used / 4))
		return -ENOSPC;
	begin_pass(migration, job->device);
	return JOB_MORE;
}

static int go_on_removing(struct migration *migration)
{
	struct job *job = &migration->job;
	if (migration->levelling)
		return make_way(migration);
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

/* Returns whether the job may go on. A client that joins it ends the wait too. */
static bool await_room(struct migration *migration)
{
	struct job *job = &migration->job;
	struct fs *fs = job->fs;
	if (job->awaits_room &&
	    (runtime_now(fs->runtime) < migration->retry_at || !room_has_grown(&migration->room, &fs->space, 0))) {
		runtime_pause(fs->runtime, idle_pass_pause);
		return false;
	}
	job->awaits_room = false;
	migration->retry_at = 0;
	begin_pass(migration, job->device);
	return true;
}

static int removal_step(struct job *job)
{
	struct migration *migration = CONTAINER_OF(job, struct migration, job);
	if (migration->begun && device_check_leaving(job->fs, job->device, &job->error))
		return -ENODEV;
	if (migration->retry_at && !await_room(migration))
		return JOB_MORE;
	int result = migration->begun ? go_on_removing(migration) : begin_removal(migration);
	/* A new removal is refused at once. One that began in an earlier mount waits, as it would have there. */
	if (result != -ENOSPC || !(migration->begun || job->resumed))
		return result;
	log_line("the removal of %s waits for room on the other devices; add a disk, or free some space",
		 pool_describe(job->fs->pool, job->device).text);
	nanos now = runtime_now(job->fs->runtime);
	migration->retry_at = now + MAX(SECOND, (now - migration->pass_began) * REST_FACTOR);
	room_mark_lower(&migration->room, &job->fs->space);
	job->error = (struct error){0};
	job->awaits_room = true;
	return JOB_MORE;
}

struct job *removal_start(struct fs *fs, unsigned device, unsigned successor)
{
	static const struct job_type type = {"remove", removal_step, migration_close, .kind = JOB_REMOVE};
	struct migration *migration = job_create(fs, &type, sizeof(*migration));
	migration->pass.rebalance = (struct rebalance){&fs->placer, .successor = successor, .source = device};
	migration->job.device = device;
	migration->job.argument = successor;
	return &migration->job;
}
