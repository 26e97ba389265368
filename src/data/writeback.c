#include "data/writeback.h"

#include "data/placer.h"
#include "place/growth.h"

static const uint64_t limit_max = BLOCKS_IN(256 * MIB), idle_limit = BLOCKS_IN(16 * MIB);
static const uint64_t eager_max = BLOCKS_IN(4 * MIB);
/* A file with so little dirty data is let past the limit: small writers should not queue behind bulk ones. */
static const uint64_t modest_pages = BLOCKS_IN(MIB);

enum thoroughness {
	WRITE_ALL,
	WRITE_RIPE, /* leaves what is about to be added to: a partial last block, or a small file that is open */
};

static uint64_t dirty_limit(const struct data *data)
{
	uint64_t half = cache_capacity(data->cache) / 2;
	return data->settings->power_save ? half : MIN(half, limit_max);
}

static uint64_t eager_pages(const struct data *data)
{
	return data->settings->power_save ? dirty_limit(data) : MIN(dirty_limit(data) / 16, eager_max);
}

static uint64_t held_pages(const struct data *data)
{
	return data->cache->dirty_pages + data->writeback->batched_pages;
}

static int refusal(const struct data *data)
{
	return data->store->failure ? data->store->failure : data->store->writable ? 0 : -EROFS;
}

/* Dirty files */

void writeback_relist(struct data *data, struct file *file)
{
	struct writeback *writeback = data->writeback;
	file->fresh = MIN(file->fresh, file->dirty);
	if (file->dirty && !list_holds(&writeback->dirty_files, &file->dirty_link))
		list_append(&writeback->dirty_files, &file->dirty_link);
	if (!file->dirty && list_holds(&writeback->dirty_files, &file->dirty_link))
		list_remove(&writeback->dirty_files, &file->dirty_link);
	bool eager = file->fresh && file->fresh >= eager_pages(data);
	if (eager && !list_holds(&writeback->eager_files, &file->eager_link))
		list_append(&writeback->eager_files, &file->eager_link);
	if (!eager && list_holds(&writeback->eager_files, &file->eager_link))
		list_remove(&writeback->eager_files, &file->eager_link);
}

void writeback_note_unsynced(struct data *data)
{
	if (data->writeback->dirty_since != NEVER)
		return;
	data->writeback->dirty_since = runtime_now(data->runtime);
	waitq_wake(data->runtime, &data->store->activity);
}

static bool round_due(const struct data *data)
{
	return data->writeback->start_all ||
	       data->writeback->fresh_pages >= MIN(4 * eager_pages(data), dirty_limit(data));
}

void writeback_dirtied(struct data *data, struct file *file, uint64_t pages)
{
	struct writeback *writeback = data->writeback;
	file->fresh += pages;
	writeback->fresh_pages += pages;
	writeback_relist(data, file);
	writeback_note_unsynced(data);
	if (writeback->eager_files.count || round_due(data))
		waitq_wake(data->runtime, &writeback->starter_work);
}

void writeback_drop(struct data *data, struct file *file, uint64_t first, uint64_t end)
{
	for (struct page *page; (page = page_next(file, first)) && page->index < end;) {
		ASSERT(!(page->flags & PAGE_BUSY));
		data->store->reserved_bytes -= page->credit;
		space_unreserve(data->space, (page->flags & PAGE_RESERVED) != 0);
		first = page->index + 1;
		page_detach(data->cache, page);
	}
	writeback_relist(data, file);
	waitq_wake(data->runtime, &data->writeback->progress);
}

static bool must_wait(const struct data *data, const struct file *file)
{
	uint64_t limit = dirty_limit(data);
	uint64_t own = file->dirty + file->writing;
	uint64_t held = held_pages(data);
	if (file->write_class == QUEUE_IDLE)
		return own >= MIN(idle_limit, limit / 4) || (own && held >= limit / 2);
	return held >= (own < MIN(modest_pages, limit / 16) ? limit + limit / 4 : limit);
}

int writeback_throttle(struct data *data, struct file *file)
{
	struct writeback *writeback = data->writeback;
	while (!refusal(data) && must_wait(data, file)) {
		writeback->throttled++;
		writeback->start_all = true;
		waitq_wake(data->runtime, &writeback->starter_work);
		waitq_wake(data->runtime, &writeback->publisher_work);
		/* The deadline is for a failure elsewhere in the store, which wakes nobody here. */
		waitq_wait(data->runtime, &writeback->progress, runtime_now(data->runtime) + SECOND);
		writeback->throttled--;
	}
	return refusal(data);
}

/* Making batches */

static bool ready(const struct page *page)
{
	return page && (page->flags & (PAGE_DIRTY | PAGE_BUSY)) == PAGE_DIRTY;
}

/* Bytes added after an extent's tail change nothing that its checksum covers. */
static bool only_appends(struct file *file, const struct extent *extent)
{
	return extent->length == 1 && extent->tail && page_find(file, extent->logical)->changed_from >= extent->tail;
}

static int prepare_overwrite(struct data *data, struct file *file, const struct extent *extent)
{
	if (extent->unwritten || only_appends(file, extent))
		return 0;
	struct txn txn = {0};
	int result = sums_write(data->meta, &txn, file->inode->number, extent->logical, extent->length, NULL);
	if (!result && txn.changes.length)
		file->inode->barrier = store_commit(data->store, &txn);
	txn_abandon(&txn);
	return result;
}

/* Makes a batch of the front of the range, and says where that ends. */
static int prepare_run(struct data *data, struct file *file, uint64_t first, uint64_t *end, struct list *round)
{
	struct extent extent;
	int result =
		file->inode->record.blocks ? extents_find(data->meta, file->inode->number, first, &extent) : -ENOENT;
	bool in_place = !result && extent.logical <= first;
	if (in_place) {
		extent = extent_slice(&extent, first, *end);
		result = prepare_overwrite(data, file, &extent);
	} else if (!result || result == -ENOENT) {
		result = placer_place(data, file, first, (result ? *end : MIN(*end, extent.logical)) - first, false,
				      &extent);
	}
	if (result)
		return result;
	batch_make(data, file, &extent, in_place, round);
	*end = extent_end(&extent);
	return 0;
}

static int prepare_file(struct data *data, struct file *file, enum thoroughness thoroughness, struct list *round)
{
	struct writeback *writeback = data->writeback;
	gate_enter(data->runtime, &file->inode->mapping);
	uint64_t limit = divide_up(file->inode->size, BLOCK_BYTES);
	if (thoroughness == WRITE_RIPE && (file->writers || file->reopened))
		limit = limit > SMALL_FILE_BLOCKS ? BLOCKS_IN(file->inode->size) : 0;
	writeback->fresh_pages -= MIN(writeback->fresh_pages, file->fresh);
	file->fresh = 0;
	int result = refusal(data);
	uint64_t next = 0;
	for (struct page *page; !result && (page = page_next_dirty(file, next)) && page->index < limit;) {
		uint64_t first = page->index;
		next = first + 1;
		if (!ready(page))
			continue;
		while (next < MIN(limit, first + BATCH_BLOCKS_MAX) && ready(page_find(file, next)))
			next++;
		result = prepare_run(data, file, first, &next, round);
		/* The room that was reserved may have gone with a lost device. What is in the log can wait for more. */
		page = page_find(file, first);
		if (result == -ENOSPC && page && !(page->flags & PAGE_UNLOGGED)) {
			result = 0;
			next = first + 1;
		}
		if (result)
			result = store_fail(data->store, result, "cannot find a place for written data");
	}
	writeback_relist(data, file);
	gate_leave(data->runtime, &file->inode->mapping);
	return result;
}

static int by_directory(const void *left, const void *right)
{
	const struct inode *a = (*(struct file *const *)left)->inode;
	const struct inode *b = (*(struct file *const *)right)->inode;
	return key_before((struct key){a->record.parent, a->number}, (struct key){b->record.parent, b->number}) ? -1
														: 1;
}

/* Directory by directory, so that each one's small files lie together. */
static int start_all(struct data *data, enum thoroughness thoroughness)
{
	struct writeback *writeback = data->writeback;
	struct file **files = allocate(writeback->dirty_files.count * sizeof(struct file *));
	size_t count = 0;
	LIST_EACH (struct file, file, &writeback->dirty_files, dirty_link)
		files[count++] = file_get(data->cache, file->inode);
	qsort(files, count, sizeof(struct file *), by_directory);
	writeback->fresh_pages = 0;

	struct list round = {0};
	int result = 0;
	for (size_t index = 0; index < count; index++) {
		result = result ? result : prepare_file(data, files[index], thoroughness, &round);
		file_put(data->cache, files[index]);
		if (round.count >= 256 || index == count - 1)
			batches_submit(data, &round);
	}
	free(files);
	return result;
}

static void run_starter(void *argument)
{
	struct data *data = argument;
	struct writeback *writeback = data->writeback;
	while (!writeback->stopping) {
		struct file *file = HOLDER(writeback->eager_files.first, struct file, eager_link);
		/* Failures stick to the store. */
		if (round_due(data) && !refusal(data)) {
			bool pressed = writeback->start_all && !writeback->batched_pages;
			writeback->start_all = false;
			start_all(data, pressed ? WRITE_ALL : WRITE_RIPE);
		} else if (file && !refusal(data)) {
			struct list round = {0};
			file_get(data->cache, file->inode);
			prepare_file(data, file, WRITE_RIPE, &round);
			batches_submit(data, &round);
			file_put(data->cache, file);
		} else {
			waitq_wait(data->runtime, &writeback->starter_work, NEVER);
		}
	}
}

/* Finishing batches. `file` is NULL for those of all files. */

static struct batch *first_in(const struct data *data, const struct file *file, bool written)
{
	const struct list *stage = written ? &data->writeback->written : &data->writeback->writing;
	return file ? HOLDER(file->batches.first, struct batch, in_file) : HOLDER(stage->first, struct batch, in_stage);
}

static struct batch *next_in(const struct batch *batch, const struct file *file)
{
	return file ? HOLDER(batch->in_file.next, struct batch, in_file)
		    : HOLDER(batch->in_stage.next, struct batch, in_stage);
}

static bool still_writing(const struct data *data, const struct file *file, uint64_t serial)
{
	for (struct batch *batch = first_in(data, file, false); batch && batch->serial <= serial;
	     batch = next_in(batch, file))
		if (batch->pending)
			return true;
	return false;
}

static int flush_written(struct data *data, const struct file *file, enum queue_class class)
{
	uint64_t marks[DEVICES_MAX] = {0};
	for (struct batch *batch = first_in(data, file, true); batch; batch = next_in(batch, file))
		if (!batch->pending && !batch_durable(batch))
			marks[address_device(batch->extent.start)] =
				MAX(marks[address_device(batch->extent.start)], batch->written);
	struct transfers flushes = {.runtime = data->runtime, .class = class};
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		if (marks[device])
			transfers_add_flush(&flushes, store_queue(data->store, device), marks[device]);
	int result = transfers_wait(&flushes);
	return result ? store_fail(data->store, result, "cannot flush written data") : 0;
}

static int publish_written(struct data *data)
{
	struct bytes files = {0};
	LIST_EACH (struct batch, batch, &data->writeback->written, in_stage) {
		if (&batch->in_file == batch->file->batches.first) {
			struct file *file = file_get(data->cache, batch->file->inode);
			bytes_append(&files, &file, sizeof(struct file *));
		}
	}
	int result = 0;
	for (size_t at = 0; at < files.length; at += sizeof(struct file *)) {
		struct file *file = *(struct file **)(void *)(files.data + at);
		result = result ? result : batches_publish(data, file);
		file_put(data->cache, file);
	}
	bytes_free(&files);
	return result;
}

/* Publishes every batch that exists now. Moves keep their idle class unless they hold up something else. */
static int finish(struct data *data, struct file *file, bool hurried, enum queue_class class)
{
	struct writeback *writeback = data->writeback;
	uint64_t serial = writeback->serial;
	for (struct batch *batch = first_in(data, file, false); batch && !hurried; batch = next_in(batch, file))
		hurried = !batch->is_move;
	for (struct batch *batch = first_in(data, file, false); batch && hurried; batch = next_in(batch, file))
		batch_promote(batch);
	while (still_writing(data, file, serial))
		waitq_wait(data->runtime, &writeback->written_some, NEVER);
	if (!first_in(data, file, true))
		return 0;
	int result = refusal(data);
	result = result ? result : flush_written(data, file, class);
	return result ? result : file ? batches_publish(data, file) : publish_written(data);
}

static bool publishing_due(const struct data *data)
{
	const struct writeback *writeback = data->writeback;
	uint64_t pages = writeback->unflushed_pages;
	if (refusal(data) || !pages)
		return false;
	return pages >= dirty_limit(data) / 2 || (writeback->throttled && !writeback->writing.count);
}

/* Somebody else's flush has covered a batch, which can then be published for nothing. */
static bool flushed_by_others(const struct data *data)
{
	const struct batch *batch = first_in(data, NULL, true);
	return batch && !refusal(data) && &batch->in_file == batch->file->batches.first && batch_durable(batch);
}

static void recount_unflushed(struct writeback *writeback)
{
	writeback->unflushed_pages = 0;
	LIST_EACH (struct batch, batch, &writeback->written, in_stage)
		writeback->unflushed_pages += batch_durable(batch) ? 0 : batch->extent.length;
}

static void run_publisher(void *argument)
{
	struct data *data = argument;
	struct writeback *writeback = data->writeback;
	while (!writeback->stopping) {
		if (flushed_by_others(data)) {
			publish_written(data);
			recount_unflushed(writeback);
		} else if (publishing_due(data)) {
			writeback->unflushed_pages = 0;
			if (!flush_written(data, NULL, QUEUE_LONG))
				publish_written(data);
		} else {
			waitq_wait(data->runtime, &writeback->publisher_work, NEVER);
			continue;
		}
		waitq_wake(data->runtime, &writeback->progress);
	}
}

int writeback_throttle_move(struct data *data)
{
	bool crowded = data->writeback->moves && held_pages(data) >= dirty_limit(data) / 2;
	return crowded && !refusal(data) ? finish(data, NULL, false, QUEUE_LONG) : refusal(data);
}

/* A block that is dirty again while it is busy needs a second pass, even if another task has started that batch. */
int writeback_settle(struct data *data, struct file *file, bool urgent)
{
	int result = 0;
	for (unsigned pass = 0; pass < 2 && !result && (file->dirty || file->batches.count); pass++) {
		bool few = (file->dirty + file->writing) * BLOCK_BYTES <= data->store->settings.sched->short_max_bytes;
		enum queue_class class = urgent && few && file->write_class != QUEUE_IDLE ? QUEUE_SHORT : QUEUE_LONG;
		bool had_dirty = file->dirty;
		struct list round = {0};
		result = prepare_file(data, file, WRITE_ALL, &round);
		bool again = file->dirty;
		LIST_EACH (struct batch, batch, &round, in_round)
			batch->class = MIN(batch->class, class);
		batches_submit(data, &round);
		result = result ? result : finish(data, file, had_dirty, class);
		if (!again)
			break;
	}
	return result;
}

int data_settle(struct data *data, struct inode *inode)
{
	if (!inode->file)
		return 0;
	struct file *file = file_get(data->cache, inode);
	int result = writeback_settle(data, file, false);
	file_put(data->cache, file);
	return result;
}

int data_settle_all(struct data *data)
{
	struct writeback *writeback = data->writeback;
	int result = 0;
	bool again = true;
	writeback->dirty_since = NEVER;
	for (unsigned pass = 0; pass < 2 && again && !result; pass++) {
		result = start_all(data, WRITE_ALL);
		again = data->cache->dirty_pages;
		result = result ? result : finish(data, NULL, again, QUEUE_LONG);
	}
	return result;
}

int writeback_quiesce(struct data *data, struct file *file)
{
	for (;;) {
		gate_enter(data->runtime, &file->inode->mapping);
		if (!file->batches.count)
			return 0;
		gate_leave(data->runtime, &file->inode->mapping);
		int result = finish(data, file, true, QUEUE_LONG);
		if (result)
			return result;
	}
}

void writeback_start(struct data *data)
{
	data->writeback = allocate(sizeof *data->writeback);
	data->writeback->dirty_since = NEVER;
	data->writeback->starter = data->runtime->spawn(data->runtime, "writer", run_starter, data);
	data->writeback->publisher = data->runtime->spawn(data->runtime, "publisher", run_publisher, data);
}

void writeback_stop(struct data *data)
{
	struct writeback *writeback = data->writeback;
	writeback->stopping = true;
	waitq_wake(data->runtime, &writeback->starter_work);
	waitq_wake(data->runtime, &writeback->publisher_work);
	data->runtime->join(data->runtime, writeback->starter);
	data->runtime->join(data->runtime, writeback->publisher);
	while (writeback->writing.count)
		waitq_wait(data->runtime, &writeback->written_some, NEVER);
	while (writeback->written.count)
		batch_abandon(CONTAINER_OF(writeback->written.first, struct batch, in_stage));
	free(writeback);
}
