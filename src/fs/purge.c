#include "fs/purge.h"

#include "fs/keep.h"
#include "space/retained.h"

enum {
	RECORDS_PER_STEP = 256,
	/* These are shares of the volume. */
	BATCH_SHARE = 256, /* freed at a time, up to a region */
	/*
	 * Kept free, but at most half of what `df` shows as free. The oldest files lie all over the disk, so the less
	 * is freed, the farther apart new files are. With a 32nd, 32 recorders take 7% more disk time than without
	 * `keep`.
	 */
	MARGIN_SHARE = 8,
};

static const uint64_t recent = 3600 * SECOND;
/* Writers are expected to go on as in the last one or two of these. */
static const nanos demand_period = 60 * SECOND;
/* Expiry is no more exact than this, so that records go in batches. */
static const nanos expiry_period = 10 * SECOND, retry_after_error = 3600 * SECOND;

struct purger {
	struct service service;
	struct fs *fs;
	uint64_t demand[2]; /* blocks that files grew by while any were kept: in this period, and in the one before */
	nanos period_began;
	struct past_place reviewed; /* where the review goes on */
	uint64_t changes;	    /* the past's, when the review's pass began */
	bool requeued;		    /* in this pass; a directory's record follows those within it in the next */
};

/* Returns how many records it dropped, or an error if none. */
static int drop_oldest(struct fs *fs, uint64_t blocks, unsigned most, uint64_t until)
{
	const struct kept_record *totals = &fs->meta.past.totals;
	struct past_place place;
	int dropped = 0, result = 0;
	for (uint64_t freed = 0; !result && freed < blocks && (unsigned)dropped < most; dropped += !result) {
		result = past_first(&fs->meta, false, &place);
		uint64_t before = totals->blocks;
		result = result ? result : place.until > until ? -ENOENT : fs_drop_record(fs, place, true);
		freed += before - MIN(before, totals->blocks);
		most = totals->blocks ? most : MIN(most, RECORDS_PER_STEP);
	}
	return dropped || result == -ENOENT ? dropped : result;
}

/* An undo must not purge what it is bringing back. */
bool purge_oldest(struct fs *fs, uint64_t blocks)
{
	const struct restore_mark *restore = keep_own_restore(fs);
	uint64_t share = space_capacity(&fs->space) / BATCH_SHARE, batch = CLAMP(share, 1, REGION_BLOCKS);
	return drop_oldest(fs, MAX(blocks, batch), blocks ? INT32_MAX : RECORDS_PER_STEP,
			   restore ? restore->moment : UINT64_MAX) > 0;
}

/* Room */

static uint64_t demand_now(struct purger *purger)
{
	nanos now = runtime_now(purger->fs->runtime), age = now - purger->period_began;
	if (age >= demand_period) {
		purger->demand[1] = age < 2 * demand_period ? purger->demand[0] : 0;
		purger->demand[0] = 0;
		purger->period_began = now;
	}
	return purger->demand[0] + purger->demand[1];
}

/*
 * How many blocks should be freed now: somewhat more than is lacking, so that files go in batches. `*until` gets the
 * moment of the newest record that may go for that.
 */
static uint64_t shortage(struct purger *purger, uint64_t *until)
{
	struct fs *fs = purger->fs;
	uint64_t demand = demand_now(purger), kept = fs->meta.past.totals.blocks, now = past_now(&fs->meta);
	if (!demand || !kept || !fs->meta.past.queues.count)
		return 0;
	kept -= kept_ssd_blocks(fs);
	uint64_t all = space_capacity(&fs->space);
	uint64_t room = space_available(&fs->space) + fs_blocks_awaiting_reaper(fs) + fs->space.freed_blocks +
			space_retained_blocks(&fs->space);
	uint64_t margin = MIN(all / MARGIN_SHARE, (room + kept) / 2), wanted = MIN(demand, margin);
	*until = room < wanted ? UINT64_MAX : now - MIN(now, recent);
	if (room >= wanted)
		wanted = past_reach(&fs->meta) <= *until ? margin : 0;
	return room < wanted ? wanted - room + MIN(wanted / 2, REGION_BLOCKS) : 0;
}

void purger_expect(struct fs *fs, uint64_t blocks)
{
	struct purger *purger = fs->purger;
	if (!purger || !fs->meta.past.totals.blocks)
		return;
	demand_now(purger);
	purger->demand[0] += blocks;
	if (!fs->restores.count && shortage(purger, &(uint64_t){0}))
		service_wake(&purger->service);
}

/* Following a change of `keep` */

static int review_record(struct purger *purger, struct past_place place)
{
	struct fs *fs = purger->fs;
	struct inode *holder = NULL, *inode = NULL;
	struct past_record record, wanted;
	int result = store_pace(&fs->store);
	result = result ? result : past_get(&fs->meta, place, &wanted);
	result = result ? result : inode_get(&fs->meta, place.holder, &holder);
	result = result ? result : inode_get(&fs->meta, wanted.inode, &inode);
	result = result ? result : keep_decide(fs, inode, holder, &wanted);
	result = result ? result : past_get(&fs->meta, place, &record);
	uint32_t before = result ? 0 : record.keep_seconds;
	if (!result && wanted.keep_seconds != before) {
		purger->requeued = true;
		record.keep_seconds = wanted.keep_seconds;
		if (record.keep_seconds)
			past_replace(&fs->meta, place.holder, &record, before);
		else
			result = fs_drop_record(fs, place, true);
	}
	inode_put(&fs->meta, holder);
	inode_put(&fs->meta, inode);
	return result == -ENOENT || result == -ESTALE ? 0 : result;
}

static int review_some(struct purger *purger)
{
	struct meta *meta = &purger->fs->meta;
	int result = 0;
	for (unsigned seen = 0; !result && seen < RECORDS_PER_STEP; seen++) {
		result = past_next_queued(meta, &purger->reviewed);
		result = result ? result : review_record(purger, purger->reviewed);
	}
	if (result != -ENOENT)
		return result;
	if (!purger->requeued && purger->changes == meta->past.changes) {
		struct txn txn = {0};
		meta->past.totals.review = false;
		kept_totals_save(meta, &txn);
		store_commit(meta->store, &txn);
	}
	purger->reviewed = (struct past_place){0};
	purger->changes = meta->past.changes;
	purger->requeued = false;
	return 0;
}

/* Expiry */

/* How long it is until a record may expire, without reading anything; or NEVER. */
static nanos time_left(const struct fs *fs)
{
	uint64_t due = past_next_expiry(&fs->meta), now = past_now(&fs->meta);
	return due ? (nanos)MIN(due - MIN(due, now), recent) : NEVER;
}

static int expire_some(struct fs *fs)
{
	struct past_place place;
	fs->meta.past.stale = false;
	/* For past_reach. */
	int result = past_first(&fs->meta, false, &place);
	for (unsigned seen = 0; !result && seen < RECORDS_PER_STEP; seen++) {
		result = past_first(&fs->meta, true, &place);
		if (!result && (time_left(fs) || fs->meta.past.totals.review))
			break;
		result = result ? result : fs_drop_record(fs, place, true);
	}
	return result == -ENOENT ? 0 : result;
}

static nanos purger_step(struct service *service)
{
	struct purger *purger = CONTAINER_OF(service, struct purger, service);
	struct fs *fs = purger->fs;
	if (store_refusal(&fs->store) || fs->restores.count)
		return NEVER;
	this_task(fs->runtime)->patient = true;
	uint64_t until = 0;
	if (shortage(purger, &until))
		kept_recount(fs);
	uint64_t blocks = shortage(purger, &until);
	nanos left = time_left(fs), now = runtime_now(fs->runtime);
	int result = 0;
	if (blocks)
		result = drop_oldest(fs, blocks, RECORDS_PER_STEP, until);
	else if (fs->kept_room.next)
		kept_count_some(fs);
	else if (fs->meta.past.totals.review)
		result = review_some(purger);
	else if (left == NEVER)
		return NEVER;
	else if (!pool_a_mirror_sleeps(fs->pool) && (!left || fs->meta.past.stale))
		result = expire_some(fs);
	else
		return now + MAX(left, expiry_period);
	if (result < 0 && !store_refusal(&fs->store))
		log_line("cannot let go of what is kept for undo: %s", strerror(-result));
	runtime_pause(fs->runtime, MICROSECOND);
	return result < 0 ? now + retry_after_error : AGAIN;
}

void purger_start(struct fs *fs)
{
	fs->purger = allocate(sizeof *fs->purger);
	*fs->purger = (struct purger){.fs = fs, .changes = fs->meta.past.changes};
	service_start(&fs->purger->service, fs->runtime, "purger", purger_step, &fs->meta.past.changed);
}

void purger_stop(struct fs *fs)
{
	service_stop(&fs->purger->service);
	free(fs->purger);
	fs->purger = NULL;
}
