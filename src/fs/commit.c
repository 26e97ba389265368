/*
 * Making all changes durable: on request (fs_sync), and within the commit interval (the committer service). A commit
 * writes back all dirty file data, and then syncs the log. An idle volume does nothing.
 */
#include "fs/background.h"
#include "place/zones.h"
#include "pool/mirrors.h"
#include "store/zones.h"
#include "write/dirty.h"
#include "write/ssd_cache.h"

enum { COMMIT_SECONDS = 5, POWER_SAVE_COMMIT_SECONDS = 600, POWER_SAVE_COMMIT_SECONDS_MAX = 7200 };
/* A commit keeps a disk awake for a spin-up and `spindown`. With power=save the interval is AWAKE_SHARE times that. */
enum { SPIN_UP_SECONDS_MAX = 15, AWAKE_SHARE = 30 };

/* Writers wait while writing back the dirty data would take longer than this, so that unmounting stays quick. */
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

/*
 * Frees the metadata zones that deleted files have emptied. Their nodes count as unused only after a checkpoint, which
 * is worth writing for that only on a small volume.
 */
static int give_back_zones(struct fs *fs)
{
	bool worthwhile = fs->has_reaped && zones_added_blocks(&fs->placer) && zones_are_small(&fs->store);
	fs->has_reaped = false;
	if (!worthwhile)
		return 0;
	int result = store_checkpoint(&fs->store);
	return result ? result : zones_trim(&fs->placer);
}

/* File data may stay in the log only if `postponed` is given. */
static int commit(struct fs *fs, bool *postponed)
{
	int result = fs->writer.moves ? store_sync(&fs->store, fs->store.committed) : 0;
	if (!result)
		result = postponed ? writeback_commit_all(&fs->writer, postponed) : writeback_flush_all(&fs->writer);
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
	return commit(fs, NULL);
}

int fs_syncfs(struct fs *fs)
{
	int result = fs_sync(fs);
	int lost = fs->writer.error;
	fs->writer.error = 0;
	return result ? result : lost;
}

struct committer {
	struct service service;
	struct fs *fs;
	uint64_t changes;  /* the count of transactions and writes at the last step */
	bool postponed;	   /* the last commit has left file data in the log */
	nanos quiet_since; /* the first step that saw this count */
	nanos tried;	   /* when the last commit, or the last check in can_commit_for_free, ended */
	nanos took;	   /* how long the last commit took */
};

/*
 * When to start the next commit: early enough to finish within the interval. NEVER if nothing is unsynced. The drain
 * time knows nothing of readers or of a drive that reorders badly, but under a steady load the last commit has shown
 * both. Some time is always left for writing, or a disk that cannot keep up would get ever shorter runs.
 */
static nanos commit_time(const struct committer *committer)
{
	const struct fs *fs = committer->fs;
	nanos since = MIN(fs->store.unsynced_since, fs->writer.dirty_since);
	nanos interval = (nanos)fs_commit_seconds(&fs->options) * SECOND;
	if (since == NEVER || fs->store.failure)
		return NEVER;
	nanos expected = since < committer->tried + committer->took ? committer->took : 0;
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		expected = MAX(expected, dirty_drain_time(&fs->writer, device));
	return since + interval -
	       CLAMP(expected + interval / 10, MIN(interval / 2, 1800 * MILLISECOND), interval - interval / 5);
}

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
 * With power=save a commit starts early if other work has just used every hard disk that it needs, because it then
 * costs those disks no sleep. Being awake is not enough: each commit would keep the disks awake for the next.
 */
static const nanos just_used = 2 * SECOND;

/* A bit for each member that is an SSD, absent, busy, or just used. Use before `since` does not count. */
static uint64_t devices_in_use(const struct fs *fs, nanos since)
{
	uint64_t devices = 0;
	since = MAX(since, runtime_now(fs->runtime) - just_used);
	for (unsigned device = 0; device < fs->pool->device_count; device++) {
		const struct queue *queue = pool_queue(fs->pool, device);
		bool used = !pool_member_works(fs->pool, device) || pool_is_ssd(fs->pool, device) || queue->in_flight ||
			    (queue->used_at > since && pool_member_awake(fs->pool, device));
		devices |= (uint64_t)used << device;
	}
	return devices;
}

/* Also true if no hard disk works. */
static bool hard_disk_is_among(const struct fs *fs, uint64_t devices)
{
	uint64_t hard = 0;
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		hard |= (uint64_t)(pool_member_works(fs->pool, device) && !pool_is_ssd(fs->pool, device)) << device;
	return !hard || hard & devices;
}

/* Whether all dirty file data is likely to go to these devices. May sleep. */
static bool writeback_needs_only(struct fs *fs, uint64_t devices)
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

/* Whether a commit now would use only disks that are in use anyway. May sleep. */
static bool can_commit_for_free(struct fs *fs, nanos *tried)
{
	uint64_t devices = devices_in_use(fs, *tried);
	if (runtime_now(fs->runtime) < *tried + COMMIT_SECONDS * SECOND || pool_mirror_set(fs->pool) & ~devices)
		return false;
	bool fits = writeback_needs_only(fs, devices);
	*tried = runtime_now(fs->runtime);
	return fits;
}

/* A commit is charged to whoever made the oldest change, which has made it due. */
static struct cause cause_of_commit(const struct fs *fs)
{
	struct cause cause =
		fs->writer.dirty_since <= fs->store.unsynced_since ? fs->writer.dirty_cause : fs->store.unsynced_cause;
	cause.metadata = true;
	return cause;
}

static nanos committer_step(struct service *service)
{
	struct committer *committer = CONTAINER_OF(service, struct committer, service);
	struct fs *fs = committer->fs;
	nanos now = runtime_now(fs->runtime);
	nanos next_look = place_expire(&fs->placer, now);
	/* If fsync has written it all, a commit would wake the disks only for what was committed lazily. */
	if (!cache_unwritten_pages(&fs->cache))
		fs->writer.dirty_since = NEVER;
	nanos due = commit_time(committer);
	nanos early = quiet_commit_time(committer, now);
	due = due == NEVER ? due : MIN(due, early);
	if (committer->postponed && fs->writer.dirty_files.count && !fs->store.failure)
		due = MIN(due, committer->tried + COMMIT_SECONDS * SECOND);
	/* Further writes lengthen the writeback and so bring `due` forward, without waking this service. */
	next_look = due == NEVER ? next_look : MIN(next_look, now + MAX((due - now) / 4, SECOND / 4));
	bool watches_disks = due != NEVER && fs->options.cache.power_save;
	next_look = watches_disks ? MIN(next_look, now + just_used / 2) : next_look;
	if (due > now && !(watches_disks && can_commit_for_free(fs, &committer->tried)))
		return MIN(due, next_look);
	ACT_FOR(fs->runtime, cause_of_commit(fs));
	commit(fs, &committer->postponed); /* the store remembers a failure */
	committer->tried = runtime_now(fs->runtime);
	committer->took = committer->tried - now;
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
