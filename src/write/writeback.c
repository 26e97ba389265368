#include "write/writeback.h"

#include "pool/failure.h"
#include "write/dirty.h"
#include "write/gather.h"
#include "write/inline.h"
#include "write/policy.h"
#include "write/publish.h"
#include "write/submitter.h"

enum { MIXED_SEEKS_MIN = 4 }; /* see is_mixed */

/* Finishing batches. `file` is NULL for those of all files. */

static struct batch *first_in(const struct writer *writer, const struct file *file, bool written)
{
	const struct list *stage = written ? &writer->written : &writer->writing;
	return file ? HOLDER(file->writes->batches.first, struct batch, in_file)
		    : HOLDER(stage->first, struct batch, in_stage);
}

static struct batch *next_in(const struct batch *batch, const struct file *file)
{
	return file ? HOLDER(batch->in_file.next, struct batch, in_file)
		    : HOLDER(batch->in_stage.next, struct batch, in_stage);
}

static bool still_writing(const struct writer *writer, const struct file *file, uint64_t serial)
{
	for (struct batch *batch = first_in(writer, file, false); batch && batch->serial <= serial;
	     batch = next_in(batch, file))
		if (batch->pending)
			return true;
	return false;
}

static int flush_written(struct writer *writer, const struct file *file, uint64_t devices, enum queue_class class)
{
	uint64_t marks[DEVICES_MAX] = {0};
	for (struct batch *batch = first_in(writer, file, true); batch; batch = next_in(batch, file))
		if (batch->devices & devices)
			batch_mark_flushes(batch, marks);
	struct transfers flushes = {.runtime = writer->runtime, .class = class};
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (marks[device])
			transfers_add_flush(&flushes, pool_queue(writer->store->pool, device), marks[device]);
	return pool_wait(writer->store->pool, &flushes, WRITE_ESSENTIAL, "cannot flush written data");
}

static int publish_written(struct writer *writer)
{
	struct bytes files = {0};
	LIST_EACH (struct batch, batch, &writer->written, in_stage) {
		if (&batch->in_file == batch->file->writes->batches.first) {
			struct file *file = writer_file_get(writer, batch->file->inode);
			bytes_append(&files, &file, sizeof(struct file *));
		}
	}
	int result = 0;
	ARRAY_EACH (struct file *, file, &files) {
		result = result ? result : publish_file(writer, *file, false);
		file_put(writer->cache, *file);
	}
	bytes_free(&files);
	return result;
}

static int publish_up_to(struct writer *writer, struct file *file, uint64_t serial, enum queue_class class,
			 enum writeback_need need)
{
	while (still_writing(writer, file, serial))
		waitq_wait(writer->runtime, &writer->written_some, NEVER);
	if (!first_in(writer, file, true))
		return 0;
	/* A pool goes on without a member that fails its flush, and could not take back what it had published. */
	bool early = need == NEED_ORDERED && writer->store->pool->device_count == 1;
	int result = store_refusal(writer->store);
	result = result || early ? result : flush_written(writer, file, UINT64_MAX, class);
	return result ? result : file ? publish_file(writer, file, early) : publish_written(writer);
}

/*
 * Publishes every batch that exists now. Idle batches are promoted if the caller is `hurried`, or if any batch is not a
 * move.
 */
static int finish(struct writer *writer, struct file *file, bool hurried, enum queue_class class,
		  enum writeback_need need)
{
	uint64_t serial = writer->serial;
	for (struct batch *batch = first_in(writer, file, false); batch && !hurried; batch = next_in(batch, file))
		hurried = !batch->is_move;
	for (struct batch *batch = first_in(writer, file, false); batch && hurried; batch = next_in(batch, file))
		batch_promote(batch);
	uint64_t redirections;
	int result;
	do {
		redirections = writer->redirections;
		result = publish_up_to(writer, file, serial, class, need);
	} while (!result && writer->redirections != redirections);
	return result;
}

/*
 * Whether another task's flush has covered the oldest batch, so that it can be published at no cost. Not while its disk
 * is draining, since that would let a writer go on which should wait.
 */
static bool flushed_by_others(const struct writer *writer)
{
	const struct batch *batch = first_in(writer, NULL, true);
	EACH_DEVICE (device, batch ? batch->devices : 0)
		if (writer->disks[device].draining)
			return false;
	return batch && !store_refusal(writer->store) && &batch->in_file == batch->file->writes->batches.first &&
	       batch_durable(batch);
}

static void forget_unflushed(struct writer *writer, uint64_t devices)
{
	EACH_DEVICE (device, devices)
		writer->disks[device].unflushed = writer->disks[device].unflushed_seek_cost = 0;
}

static void recount_unflushed(struct writer *writer)
{
	forget_unflushed(writer, UINT64_MAX);
	LIST_EACH (struct batch, batch, &writer->written, in_stage) {
		EACH_DEVICE (device, batch_durable(batch) ? 0 : batch->devices) {
			writer->disks[device].unflushed += batch_blocks(batch);
			writer->disks[device].unflushed_seek_cost += batch->seek_cost;
		}
	}
}

static void flush_and_publish(struct writer *writer, uint64_t devices)
{
	forget_unflushed(writer, devices);
	if (!flush_written(writer, NULL, devices, QUEUE_LONG))
		publish_written(writer);
}

static nanos publisher_step(struct service *service)
{
	struct writer *writer = CONTAINER_OF(service, struct writer, publisher);
	uint64_t devices = store_refusal(writer->store) ? 0 : policy_disks_to_flush(writer);
	if (flushed_by_others(writer)) {
		publish_written(writer);
		recount_unflushed(writer);
	} else if (devices) {
		flush_and_publish(writer, devices);
	} else {
		return NEVER;
	}
	waitq_wake(writer->runtime, &writer->progress);
	return AGAIN;
}

/* Holding writers back */

/*
 * Returns the disks that the writer must wait for, and sets `*quiet` to those of them that are writing nothing. Asks
 * for a pass where no batches will make room.
 */
static uint64_t find_full_disks(struct writer *writer, const struct file *file, uint64_t *quiet)
{
	uint64_t full = *quiet = 0;
	EACH_DEVICE (device, file->writes->devices) {
		struct disk_writes *disk = &writer->disks[device];
		enum hold_reason reason = policy_hold_reason(writer, file, device);
		if (reason == HOLD_NONE)
			continue;
		full |= UINT64_C(1) << device;
		*quiet |= (uint64_t)!disk->writing << device;
		disk->start_all |= reason != HOLD_MEMORY || !disk->busy;
		writer->pass_wanted = true;
		service_wake(&writer->submitter);
	}
	return full;
}

int writeback_throttle(struct writer *writer, struct file *file)
{
	uint64_t quiet, published_at = UINT64_MAX;
	/* A new file may go to another disk than the one that was guessed. */
	if (!file->writes->placed && file->dirty && writer->store->pool->device_count > 1 &&
	    find_full_disks(writer, file, &quiet))
		submitter_write_behind(writer, file);
	while (!store_refusal(writer->store) && find_full_disks(writer, file, &quiet)) {
		/* The publisher may be waiting for a slower disk, or for more to be written. */
		if (quiet && published_at != writer->batches_written) {
			published_at = writer->batches_written;
			flush_and_publish(writer, quiet);
			continue;
		}
		/* The deadline is for a failure elsewhere in the store, which wakes nobody here. */
		waitq_wait(writer->runtime, &writer->progress, runtime_now(writer->runtime) + SECOND);
	}
	return store_refusal(writer->store);
}

int writeback_throttle_move(struct writer *writer)
{
	bool crowded = writer->moves && cache_unwritten_pages(writer->cache) >= dirty_limit(writer) / 2;
	int result = store_refusal(writer->store);
	return crowded && !result ? finish(writer, NULL, false, QUEUE_LONG, NEED_DURABLE) : result;
}

/* A block that is dirty again while it is busy needs a second pass, even if another task has started that batch. */
int writeback_flush_file(struct writer *writer, struct file *file, enum gather_mode mode, bool for_sync,
			 enum writeback_need need)
{
	int result = 0;
	for (unsigned pass = 0; pass < 2 && !result && (file->dirty || file->writes->batches.count); pass++) {
		bool few = (file->dirty + file->busy) * BLOCK_BYTES <= writer->store->settings.sched->short_max_bytes;
		enum queue_class class =
			for_sync && few && file->writes->class != QUEUE_IDLE ? QUEUE_SHORT : QUEUE_LONG;
		bool had_dirty = file->dirty;
		struct list plug = {0};
		result = gather_file(writer, file, mode, &plug);
		bool again = mode == GATHER_ALL ? file->dirty : mode == GATHER_UNLOGGED && file->unlogged;
		LIST_EACH (struct batch, batch, &plug, in_plug)
			batch->class = MIN(batch->class, class);
		batches_submit(writer, &plug);
		/*
		 * This sync's flush will also cover other files' data if that is written by then, and their fsync often
		 * comes next.
		 */
		if (for_sync && class == QUEUE_LONG && need == NEED_DURABLE && writer->dirty_files.count) {
			writer->pass_wanted = writer->all_wanted = true;
			service_wake(&writer->submitter);
		}
		result = result ? result : finish(writer, file, had_dirty, class, need);
		if (!again)
			break;
	}
	return result;
}

int writeback_flush(struct writer *writer, struct inode *inode)
{
	if (!inode->file)
		return 0;
	struct file *file = writer_file_get(writer, inode);
	int result = writeback_flush_file(writer, file, GATHER_ALL, false, NEED_DURABLE);
	file_put(writer->cache, file);
	return result;
}

/* A program that reads between its syncs would break up a later sweep, which then costs more than one made now. */
static bool has_readers(const struct writer *writer, const struct file *file)
{
	bool found = false;
	EACH_DEVICE (device, file->writes->devices) {
		const struct queue *queue = pool_queue(writer->store->pool, device);
		found |= queue && runtime_now(writer->runtime) - queue->sched.last_read_end < SECOND / 2;
	}
	return found;
}

/*
 * Up to how many pages inline items pay. Inline data is written up to three times, but saves an fsync one seek plus the
 * seeks between its pages. Those count for less, since the later sweep still pays a part of them. NEED_ORDERED saves no
 * seek, only the wait for one command; but with power=save that wait may be a spin-up.
 */
static uint64_t inline_pages_max(const struct writer *writer, const struct file *file, enum writeback_need need)
{
	uint64_t seek_blocks = pool_costs(writer->store->pool).seek_blocks;
	bool worth_more = need == NEED_DURABLE || writer->cache->settings->power_save;
	uint64_t pages = worth_more ? seek_blocks / 2 + file->writes->seek_cost / 8 : seek_blocks / 64;
	return has_readers(writer, file) ? MIN(pages, seek_blocks / 2) : pages;
}

static bool has_unlogged(const struct file *file)
{
	return file->unlogged || file->writes->unlogged_batches;
}

/* Whether a sync has long runs, which belong in their place, and enough scattered pages to repay a second flush. */
static bool is_mixed(const struct writer *writer, struct file *file)
{
	return file->writes->seek_cost >= MIXED_SEEKS_MIN * pool_costs(writer->store->pool).seek_blocks &&
	       inline_spare_pages(writer) && !has_readers(writer, file) && gather_has_long_run(writer, file);
}

int writeback_commit(struct writer *writer, struct inode *inode, enum writeback_need need)
{
	if (!inode->file || !inode->file->writes || !has_unlogged(inode->file))
		return 0;
	struct file *file = writer_file_get(writer, inode);
	int result = 0;
	if (need == NEED_DURABLE && is_mixed(writer, file))
		result = writeback_flush_file(writer, file, GATHER_LONG_RUNS, false, need);
	if (!result && has_unlogged(file) && !inline_commit(writer, file, inline_pages_max(writer, file, need))) {
		/* Once much is in the log, writing it out makes room for the next syncs. */
		enum gather_mode mode = inline_spare_pages(writer) ? GATHER_UNLOGGED : GATHER_ALL;
		result = writeback_flush_file(writer, file, mode, true, need);
	}
	file_put(writer->cache, file);
	return result;
}

bool writeback_was_bulk(struct writer *writer, struct inode *inode)
{
	struct file_writes *writes = inode->file ? inode->file->writes : NULL;
	bool bulk = writes && writes->unsynced > pool_costs(writer->store->pool).seek_blocks;
	if (writes)
		writes->unsynced = 0;
	return bulk;
}

uint64_t writeback_delayed_blocks(const struct inode *inode)
{
	if (!inode->file || !inode->file->writes)
		return 0;
	uint64_t blocks = inode->file->reserved;
	LIST_EACH (struct batch, batch, &inode->file->writes->batches, in_file)
		blocks += batch->in_place || batch->is_move ? 0 : batch_blocks(batch);
	return blocks;
}

static int flush_files(struct writer *writer, enum pass kind)
{
	int result = 0;
	bool again = true;
	for (unsigned pass = 0; pass < 2 && again && !result; pass++) {
		uint64_t passed_over = writer->passed_over;
		result = submitter_pass(writer, kind);
		again = writer->passed_over != passed_over;
		result = result ? result : finish(writer, NULL, again, QUEUE_LONG, NEED_DURABLE);
	}
	return result;
}

int writeback_flush_all(struct writer *writer)
{
	writer->dirty_since = NEVER;
	return flush_files(writer, PASS_ALL);
}

int writeback_commit_all(struct writer *writer, bool *postponed)
{
	writer->dirty_since = NEVER;
	*postponed = inline_postpone(writer);
	return flush_files(writer, *postponed ? PASS_UNPOSTPONED : PASS_ALL);
}

int writeback_quiesce(struct writer *writer, struct file *file)
{
	ASSERT_HELD(writer->runtime, &file->inode->changing);
	for (;;) {
		mutex_lock(writer->runtime, &file->inode->mapping);
		if (!file->writes->batches.count)
			return 0;
		mutex_unlock(writer->runtime, &file->inode->mapping);
		int result = finish(writer, file, true, QUEUE_LONG, NEED_ORDERED);
		if (result)
			return result;
	}
}

void writeback_start(struct writer *writer, struct cache *cache, struct placer *placer, struct history *history,
		     const struct write_settings *settings)
{
	*writer = (struct writer){
		.runtime = cache->runtime,
		.store = cache->meta->store,
		.space = cache->meta->space,
		.meta = cache->meta,
		.placer = placer,
		.cache = cache,
		.history = history,
		.settings = settings,
		.latest_devices = 1,
		.dirty_since = NEVER,
		.ssd_cache.changing = {RANK_SSD_CACHE},
	};
	service_start(&writer->submitter, writer->runtime, "writer", submitter_step, NULL);
	service_start(&writer->publisher, writer->runtime, "publisher", publisher_step, NULL);
}

void writeback_stop(struct writer *writer)
{
	service_stop(&writer->submitter);
	service_stop(&writer->publisher);
	while (writer->writing.count)
		waitq_wait(writer->runtime, &writer->written_some, NEVER);
	while (writer->written.count)
		batch_free(CONTAINER_OF(writer->written.first, struct batch, in_stage));
}
