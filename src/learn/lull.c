#include "learn/lull.h"

/* Activity counts the blocks that are read, and so many more for each read, write or lookup. */
enum { USE_BLOCKS = BLOCKS_IN(128 * KIB) };

/* This much is always tolerated. It is about the small requests that keep a hard disk half busy. */
static const double light_rate = 64 * USE_BLOCKS;
static const double surge_blocks = 16.0 * MIB / BLOCK_BYTES;
/* A load that lasts about this long has become the usual one. When it ends, it is forgotten within a BURST_PAUSE. */
static const nanos habit_time = 600 * SECOND;
/* A disk is crowded once it has been busy for so much longer than it has been idle. */
static const nanos crowded_after = 500 * MILLISECOND;

static nanos busy_time(const struct fs *fs, unsigned device)
{
	const struct queue *queue = pool_queue(fs->pool, device);
	return queue ? (nanos)queue->stats.busy_ns : 0;
}

static void sample_activity(struct lull *lull, nanos now)
{
	const struct reader *reader = &lull->fs->reader;
	uint64_t uses = reader->history.uses;
	uint64_t blocks = reader->stats.cache_hits + reader->stats.cache_misses + reader->stats.readahead_hits;
	/* The statistics may have been reset. */
	double activity = (double)((uses - lull->uses) * USE_BLOCKS + blocks - MIN(blocks, lull->blocks));
	double seconds = to_seconds(now - lull->sampled_at);
	lull->excess = CLAMP(lull->excess + activity - (light_rate + 2 * lull->usual_rate) * seconds, 0, surge_blocks);
	double change = activity - lull->usual_rate * seconds;
	lull->usual_rate += change / MAX(to_seconds(change > 0 ? habit_time : BURST_PAUSE), seconds);
	lull->surged_at = lull->excess >= surge_blocks && activity > 0 ? now : lull->surged_at;
	lull->used_at = uses != lull->uses ? now : lull->used_at;
	lull->uses = uses;
	lull->blocks = blocks;
	lull->sampled_at = now;
}

nanos lull_sample(struct lull *lull, uint64_t devices)
{
	nanos now = runtime_now(lull->fs->runtime), span = now - lull->sampled_at, least_idle = span;
	for (unsigned device = 0; device < lull->fs->pool->device_count; device++) {
		struct disk_load *load = &lull->disks[device];
		nanos counter = busy_time(lull->fs, device), busy = CLAMP(counter - load->busy, 0, span);
		load->busy = counter;
		load->share += ((double)busy - load->share * (double)span) / (double)MAX(span, SECOND);
		load->excess = CLAMP(load->excess + busy - (span - busy), 0, crowded_after);
		load->crowded_at = load->excess == crowded_after && busy ? now : load->crowded_at;
		least_idle = devices >> device & 1 ? MIN(least_idle, span - busy) : least_idle;
	}
	sample_activity(lull, now);
	return least_idle;
}

nanos lull_sample_own(struct lull *lull)
{
	nanos now = runtime_now(lull->fs->runtime), span = now - lull->sampled_at, own = 0;
	for (unsigned device = 0; device < lull->fs->pool->device_count; device++) {
		struct disk_load *load = &lull->disks[device];
		nanos counter = busy_time(lull->fs, device);
		own = MAX(own, MIN(counter - load->busy, span) - (nanos)(load->share * (double)span));
		load->busy = counter;
	}
	sample_activity(lull, now);
	return own;
}

void lull_begin(struct lull *lull, struct fs *fs)
{
	nanos now = runtime_now(fs->runtime);
	*lull = (struct lull){.fs = fs, .sampled_at = now};
	lull_sample_own(lull);
	lull->usual_rate = lull->excess = 0;
	lull->surged_at = now;
}

nanos lull_disturbed_at(const struct lull *lull, uint64_t devices)
{
	nanos latest = lull->surged_at;
	EACH_DEVICE (device, devices)
		latest = MAX(latest, lull->disks[device].crowded_at);
	return latest;
}

bool lull_holds(const struct lull *lull, uint64_t devices)
{
	return lull->sampled_at - lull_disturbed_at(lull, devices) >= BURST_PAUSE;
}

bool lull_is_complete(const struct lull *lull)
{
	return lull->sampled_at - lull->used_at >= BURST_PAUSE;
}
