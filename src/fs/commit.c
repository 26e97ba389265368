/* Making things durable: on request, and within the commit interval. An idle volume does nothing. */
#include "fs/background.h"
#include "place/zones.h"
#include "pool/mirrors.h"
#include "store/zones.h"
#include "write/dirty.h"
#include "write/ssd_cache.h"

enum { COMMIT_SECONDS = 5, POWER_SAVE_COMMIT_SECONDS = 600, POWER_SAVE_COMMIT_SECONDS_MAX = 7200 };
/* Each commit keeps a disk awake for `spindown` and a spin-up. That is to be a small part of the time. */
enum { SPIN_UP_SECONDS_MAX = 15, AWAKE_SHARE = 30 };

/* Whatever `commit` says, unmounting must not take long. */
static const nanos drain_limit_max = 6 * SECOND;

uint64_t fs_commit_seconds(const struct fs_options *options)
{
	if (options->commit_seconds)
		return options->commit_seconds;
	if (!options->cache.power_save)
		return COMMIT_SECONDS;
	uint64_t awake_seconds = (uint64_t)(options->sched.spindown / SECOND) + SPIN_UP_SECONDS_MAX;
	return CLAMP(AWAKE_SHARE * awake_seconds, POWER_SAVE_COMMIT_SECONDS, POWER_SAVE_COMMIT_SECONDS_MAX);
}

nanos fs_drain_limit(const struct fs_options *options)
{
	return MIN((nanos)fs_commit_seconds(options) * SECOND * 4 / 5, drain_limit_max);
}

/* Frees the metadata zones that deleted files have emptied. Their nodes count as unused only after a checkpoint. */
static int give_back_zones(struct fs *fs)
{
	bool worthwhile = fs->has_reaped && store_zone_count(&fs->store) > 1;
	fs->has_reaped = false;
	if (!worthwhile)
		return 0;
	int result = store_checkpoint(&fs->store);
	result = result ? result : zones_shrink(&fs->placer);
	return MIN(result, 0);
}

static int commit(struct fs *fs)
{
	int result = fs->writer.moves ? store_sync(&fs->store, fs->store.committed) : 0;
	result = result ? result : writeback_flush_all(&fs->writer);
	space_save_hints(&fs->space);
	ssd_cache_check_room(&fs->writer);
	result = result ? result : store_sync(&fs->store, fs->store.committed);
	return result ? result : give_back_zones(fs);
}

int fs_sync(struct fs *fs)
{
	if (!fs->store.writable || fs->store.failure)
		return fs->store.failure;
	fs_finish_deletions(fs);
	return commit(fs);
}

int fs_syncfs(struct fs *fs)
{
	int result = fs_sync(fs);
	int lost = fs->writer.error;
	fs->writer.error = 0;
	return result ? result : lost;
}

/* Early enough that the writing is done, too, when the interval ends. */
static nanos commit_time(const struct fs *fs)
{
	nanos since = MIN(fs->store.unsynced_since, fs->writer.dirty_since);
	nanos interval = (nanos)fs_commit_seconds(&fs->options) * SECOND;
	if (since == NEVER || fs->store.failure)
		return NEVER;
	return since + interval -
	       MAX(MIN(interval / 2, 1800 * MILLISECOND), dirty_drain_time(&fs->writer) + interval / 10);
}

struct committer {
	struct service service;
	struct fs *fs;
	uint64_t changes;  /* the count of transactions and writes at the last step */
	nanos quiet_since; /* the first step that saw this count */
	nanos tried;	   /* when the last commit, or search for its disks, ended */
};

/* Where the kernel does not pass sync(2) on, we commit whenever writing pauses: a program that syncs has paused too. */
static nanos quiet_commit_time(struct committer *committer, nanos now)
{
	const struct fs *fs = committer->fs;
	uint64_t changes = fs->store.committed + fs->writer.changes;
	if (changes != committer->changes)
		committer->quiet_since = now;
	committer->changes = changes;
	bool wanted = fs->sync_is_unheard && !fs->options.commit_seconds && !fs->options.cache.power_save;
	return wanted ? committer->quiet_since + SECOND / 4 : NEVER;
}

/*
 * With power=save a commit goes early if other work has just used every hard disk that it needs, for then it takes no
 * sleep from any. That they are awake is not enough: one commit after the other would keep them so.
 */
static const nanos just_used = 2 * SECOND;

/* A bit for each member that costs nothing to use now. Use up to `since` does not count. */
static uint64_t devices_in_use(const struct fs *fs, nanos since)
{
	uint64_t devices = 0;
	since = MAX(since, runtime_now(fs->runtime) - just_used);
	for (unsigned device = 0; device < pool_device_count(fs->pool); device++) {
		const struct queue *queue = pool_queue(fs->pool, device);
		bool used = !pool_member_works(fs->pool, device) || pool_is_ssd(fs->pool, device) || queue->in_flight ||
			    (queue->rested_since > since && pool_member_awake(fs->pool, device));
		devices |= (uint64_t)used << device;
	}
	return devices;
}

/* Also true if no hard disk works. */
static bool hard_disk_is_among(const struct fs *fs, uint64_t devices)
{
	uint64_t hard = 0;
	for (unsigned device = 0; device < pool_device_count(fs->pool); device++)
		hard |= (uint64_t)(pool_member_works(fs->pool, device) && !pool_is_ssd(fs->pool, device)) << device;
	return !hard || hard & devices;
}

static bool dirty_data_fits(struct fs *fs, uint64_t devices)
{
	size_t count = 0;
	struct inode **inodes = allocate(fs->writer.dirty_files.count * sizeof(struct inode *));
	LIST_EACH (struct file_writes, writes, &fs->writer.dirty_files, dirty_link)
		inodes[count++] = inode_hold(writes->file->inode);
	bool fits = true;
	for (size_t index = 0; index < count; index++) {
		uint64_t needed = fits ? place_foresee_devices(&fs->placer, inodes[index]) : 0;
		fits = fits && (needed ? !(needed & ~devices) : hard_disk_is_among(fs, devices));
		inode_put(&fs->meta, inodes[index]);
	}
	free(inodes);
	return fits;
}

/* May sleep. */
static bool can_ride_along(struct fs *fs, nanos *tried)
{
	uint64_t devices = devices_in_use(fs, *tried);
	if (runtime_now(fs->runtime) < *tried + COMMIT_SECONDS * SECOND || pool_mirror_set(fs->pool) & ~devices)
		return false;
	bool fits = dirty_data_fits(fs, devices);
	*tried = runtime_now(fs->runtime);
	return fits;
}

static nanos committer_step(struct service *service)
{
	struct committer *committer = CONTAINER_OF(service, struct committer, service);
	struct fs *fs = committer->fs;
	nanos now = runtime_now(fs->runtime);
	nanos expiry = place_expire(&fs->placer, now);
	/* If fsync has written it all, a commit would wake the disks only for what was committed lazily. */
	if (!cache_unwritten_pages(&fs->cache))
		fs->writer.dirty_since = NEVER;
	nanos due = commit_time(fs);
	nanos early = quiet_commit_time(committer, now);
	due = due == NEVER ? due : MIN(due, early);
	/* Scattered writes bring that time forward. */
	expiry = due == NEVER ? expiry : MIN(expiry, now + MAX((due - now) / 4, SECOND / 4));
	bool rides = due != NEVER && fs->options.cache.power_save;
	expiry = rides ? MIN(expiry, now + just_used / 2) : expiry;
	if (due > now && !(rides && can_ride_along(fs, &committer->tried)))
		return MIN(due, expiry);
	commit(fs); /* a failure sticks to the store */
	committer->tried = runtime_now(fs->runtime);
	return AGAIN;
}

void committer_start(struct fs *fs)
{
	struct committer *committer = fs->committer = allocate(sizeof *committer);
	*committer = (struct committer){.fs = fs, .tried = runtime_now(fs->runtime)};
	service_start(&committer->service, fs->runtime, "committer", committer_step, &fs->store.activity);
}

void committer_stop(struct fs *fs)
{
	service_stop(&fs->committer->service);
	free(fs->committer);
	fs->committer = NULL;
}
