/* Making things durable: on request, and within the commit interval. An idle volume does nothing. */
#include "fs/background.h"
#include "place/zones.h"
#include "store/zones.h"
#include "write/dirty.h"

enum { COMMIT_SECONDS = 5, POWER_SAVE_COMMIT_SECONDS = 600 };

/* Whatever `commit` says, unmounting must not take long. */
static const nanos drain_limit_max = 6 * SECOND;

uint64_t fs_commit_seconds(const struct fs_options *options)
{
	if (options->commit_seconds)
		return options->commit_seconds;
	return options->cache.power_save ? POWER_SAVE_COMMIT_SECONDS : COMMIT_SECONDS;
}

nanos fs_drain_limit(const struct fs_options *options)
{
	return MIN((nanos)fs_commit_seconds(options) * SECOND * 4 / 5, drain_limit_max);
}

/* What deleted files took in the tree shows only after a checkpoint. */
static int give_back_zones(struct fs *fs)
{
	bool worthwhile = fs->has_reaped && store_zone_count(&fs->store) > 1;
	fs->has_reaped = false;
	int result = worthwhile ? store_checkpoint(&fs->store) : 0;
	result = result || !worthwhile ? result : zones_shrink(&fs->placer);
	return MIN(result, 0);
}

static int commit(struct fs *fs)
{
	int result = fs->writer.moves ? store_sync(&fs->store, fs->store.committed) : 0;
	result = result ? result : writeback_flush_all(&fs->writer);
	space_save_hints(&fs->space);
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

struct lull {
	uint64_t changes;
	nanos since;
};

/* Whoever runs sync(1) has stopped writing first. Where we never hear of it, a pause stands in for it. */
static nanos lull_end(const struct fs *fs, struct lull *lull, nanos now)
{
	uint64_t changes = fs->store.committed + fs->writer.changes;
	if (changes != lull->changes)
		*lull = (struct lull){changes, now};
	bool wanted = fs->sync_is_unheard && !fs->options.commit_seconds && !fs->options.cache.power_save;
	return wanted ? lull->since + SECOND / 4 : NEVER;
}

void run_committer(void *argument)
{
	struct fs *fs = argument;
	struct lull lull = {0};
	while (!fs->stopping) {
		nanos now = runtime_now(fs->runtime);
		nanos expiry = place_expire(&fs->placer, now);
		nanos due = commit_time(fs);
		nanos early = lull_end(fs, &lull, now);
		due = due == NEVER ? due : MIN(due, early);
		/* Scattered writes bring that time forward. */
		expiry = due == NEVER ? expiry : MIN(expiry, now + MAX((due - now) / 4, SECOND / 4));
		if (due <= now)
			commit(fs); /* a failure sticks to the store */
		else
			waitq_wait(fs->runtime, &fs->store.activity, MIN(due, expiry));
	}
}
