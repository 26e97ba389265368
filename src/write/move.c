/*
 * A move reads its range through the page cache, which checks it, and puts the pages in a batch for the new blocks. A
 * concurrent write replaces the page as usual. Its writeback then waits until the move's batch is published.
 */
#include "write/move.h"

#include "meta/remap.h"
#include "write/batch.h"
#include "write/dirty.h"
#include "write/writeback.h"

struct move {
	struct writer *writer;
	struct file *file;
	const struct extent *target;
	bool heals; /* the target names only a range and a copy, which is written where it lies */
	bool hasty;
	enum queue_class class;
	struct page **pages;
	uint64_t next; /* the logical blocks before this are done */
	struct list plug;
	struct move_result *result;
};

uint32_t move_blocks_max(const struct writer *writer)
{
	return (uint32_t)MIN(BLOCKS_IN(128 * MIB), cache_capacity(writer->cache) / 4);
}

static int load(struct move *move, enum queue_class class, struct page **pages)
{
	struct fetch_order order = {.class = class, .stream = move->file->inode->number, .salvage = !move->hasty};
	order.bad_maps = move->heals ? 1U << move->target->copy : 0;
	uint32_t count = move->target->length;
	for (;;) {
		int result = fetch_begin(move->writer->cache, move->file, move->target->logical, count, &order, pages);
		if (result)
			return result == -EIO ? -EUCLEAN : result;
		for (uint32_t index = 0; index < count; index++)
			if (pages[index])
				page_mark(move->writer->cache, pages[index], 0, PAGE_AHEAD);
		result = fetch_finish(move->writer->cache, move->file, count, &order, pages);
		if (result != -EAGAIN)
			return result;
		fetch_release(move->writer->cache, count, pages);
	}
}

static bool awaits_writeback(const struct move *move)
{
	const struct page *dirty = page_next_dirty(move->file, move->target->logical);
	if (dirty && dirty->index < extent_end(move->target))
		return true;
	LIST_EACH (struct batch, batch, &move->file->writes->batches, in_file)
		if (batch->copies.first < extent_end(move->target) && batch->copies.end > move->target->logical)
			return true;
	return false;
}

/* Leaves the range up to `end` where it is, and releases the target's blocks for it. */
static void skip_to(struct move *move, uint64_t end)
{
	if (end > move->next && !move->heals) {
		struct extent unused = extent_slice(move->target, move->next, end);
		space_release(move->writer->space, &unused);
	}
	move->next = MAX(move->next, end);
}

static int move_unwritten(struct move *move, uint64_t end)
{
	struct remap remap = {.inode = move->file->inode, .first = move->next, .end = end};
	struct extent extent = extent_slice(move->target, move->next, end);
	extent.unwritten = true;
	extent.tail = 0;
	remap_put(&remap, &extent, false);
	int result = remap_commit(move->writer->meta, &remap);
	if (result)
		return result;
	move->writer->stats.blocks_moved += end - move->next;
	move->result->moved_blocks += end - move->next;
	move->next = end;
	return 0;
}

static bool movable(const struct move *move, uint64_t index)
{
	const struct page *page = move->pages[index - move->target->logical];
	return page && page->file && !(page->flags & PAGE_FAILED) && index * BLOCK_BYTES < move->file->inode->size;
}

/*
 * If the file has only this copy, its extents are joined, with their tails filled with zeros. With several copies the
 * tails stay, since all copies must agree on them.
 */
static void move_written(struct move *move, const struct copies *old)
{
	unsigned copy = move->target->copy;
	bool joins = !move->heals && inode_maps(&move->file->inode->record) == 1U << copy;
	uint64_t end = old->end;
	while (joins && end < extent_end(move->target) && move->pages[end - move->target->logical])
		end++;
	while (move->next < end) {
		struct copies part = {.first = move->next, .end = move->next, .maps = 1U << copy};
		while (part.end < MIN(end, part.first + BATCH_BLOCKS_MAX) && movable(move, part.end))
			part.end++;
		if (part.end == part.first) {
			const struct page *page = move->pages[part.end - move->target->logical];
			move->result->failed_blocks += page && page->flags & PAGE_FAILED;
			skip_to(move, part.end + 1);
			continue;
		}
		part.extents[copy] =
			extent_slice(move->heals ? &old->extents[copy] : move->target, part.first, part.end);
		struct batch *batch =
			batch_make(move->writer, move->file, &part, move->heals ? part.maps : 0, true, &move->plug);
		batch->class = move->class;
		batch->result = move->result;
		batch->result->pending++;
		batch->adds = !(old->maps & part.maps);
		batch->may_stay = !move->heals && !batch->adds &&
				  space_device_takes_pinned(move->writer->space, copy_device(old, copy));
		if (!joins)
			batch->tail = part.end == end ? copies_any(old)->tail : 0;
		move->next = part.end;
	}
}

static bool may_take(const struct move *move, const struct copies *old)
{
	const struct pool *pool = move->writer->store->pool;
	unsigned own = 1U << move->target->copy;
	if (move->heals)
		return copies_written(old) && copies_online(old, pool) & own;
	return old->maps && !(copies_devices(old, ~own) & pool_same_disk(pool, address_device(move->target->start)));
}

/* A durable copy may move to the disk that has the cached copy, which is then dropped. */
static bool displaces_cached_copy(const struct move *move, const struct copies *old)
{
	const struct pool *pool = move->writer->store->pool;
	return !move->heals && !extent_is_cached(move->target) && copies_durable_online(old, pool) &&
	       copies_devices(old, copies_cached(old)) & pool_same_disk(pool, address_device(move->target->start));
}

static int hand_over(struct move *move)
{
	uint64_t end = extent_end(move->target);
	struct copies old;
	int result = 0;
	mutex_lock(move->writer->runtime, &move->file->inode->mapping);
	while (!result && move->next < end &&
	       !(result = copies_find(move->writer->meta, move->file->inode, move->next, end, &old))) {
		struct remap unmap_cached = {move->file->inode, old.first, old.end, CACHED_MAP, .same_data = true};
		if (displaces_cached_copy(move, &old))
			result = remap_commit(move->writer->meta, &unmap_cached);
		else if (!may_take(move, &old))
			skip_to(move, old.end);
		else if (copies_written(&old))
			move_written(move, &old);
		else
			result = move_unwritten(move, old.end);
	}
	mutex_unlock(move->writer->runtime, &move->file->inode->mapping);
	return result;
}

static bool unchanged(const struct move *move)
{
	for (uint32_t index = 0; index < move->target->length; index++) {
		const struct page *page = move->pages[index];
		if (page ? !page->file && !(page->flags & PAGE_FAILED)
			 : page_find(move->file, move->target->logical + index) != NULL)
			return false;
	}
	return true;
}

/*
 * The slow reading is done before writers are locked out. If they changed a page meanwhile, the range is loaded again.
 */
static int run(struct move *move)
{
	struct writer *writer = move->writer;
	struct inode *inode = move->file->inode;
	uint32_t count = move->target->length;
	int damage = load(move, move->class, move->pages);
	if (damage && damage != -EIO)
		return damage;
	mutex_lock(writer->runtime, &inode->changing);
	int result = budget_admit(writer->store, COST_SPLIT * (uint64_t)(1 + count / BATCH_BLOCKS_MAX), ADMIT_OWNED);
	if (!result && awaits_writeback(move))
		result = writeback_flush_file(writer, move->file, GATHER_ALL, false, NEED_DURABLE);
	if (!result && awaits_writeback(move))
		result = -EIO;
	if (!result && !unchanged(move)) {
		struct page **stale = move->pages;
		move->pages = allocate(count * sizeof(struct page *));
		damage = load(move, MIN(move->class, QUEUE_LONG), move->pages);
		fetch_release(writer->cache, count, stale);
		free(stale);
		result = damage == -EIO ? 0 : damage;
	}
	result = result ? result : hand_over(move);
	mutex_unlock(writer->runtime, &inode->changing);
	return result ? result : damage;
}

int move_range(struct writer *writer, struct inode *inode, const struct extent *target, enum move_manner manner,
	       enum queue_class class, struct move_result *outcome)
{
	if (!target->length)
		return 0;
	struct move move = {
		.writer = writer,
		.file = writer_file_get(writer, inode),
		.target = target,
		.heals = manner == MOVE_HEAL,
		.hasty = manner == MOVE_HASTY,
		.class = class,
		.pages = allocate(target->length * sizeof(struct page *)),
		.next = target->logical,
		.result = outcome,
	};
	int result = writeback_throttle_move(writer);
	result = result ? result : run(&move);
	skip_to(&move, extent_end(target));
	fetch_release(writer->cache, target->length, move.pages);
	free(move.pages);
	if (move.plug.count)
		dirty_note_unsynced(writer);
	batches_submit(writer, &move.plug);
	file_put(writer->cache, move.file);
	return result;
}

void move_heal(struct writer *writer, struct inode *inode, unsigned copy, uint64_t first, uint64_t end,
	       struct move_result *result)
{
	for (struct extent range; first < end; first = extent_end(&range)) {
		range = (struct extent){.logical = first,
					.length = (uint32_t)MIN(end - first, move_blocks_max(writer)),
					.copy = (uint8_t)copy};
		uint64_t failed = result->failed_blocks;
		int error = move_range(writer, inode, &range, MOVE_HEAL, QUEUE_LONG, result);
		if (!error)
			continue;
		result->failed_blocks += result->failed_blocks == failed ? range.length : 0;
		log_line("inode %" PRIu64 ": a bad copy was not healed: %s", inode->number, strerror(-error));
	}
}

static void disown_batches(struct list *stage, const struct move_result *result)
{
	LIST_EACH (struct batch, batch, stage, in_stage)
		batch->result = batch->result == result ? NULL : batch->result;
}

/* After an error a batch may still be published, such as when the volume becomes writable again. */
int move_wait(struct writer *writer, struct inode *inode, struct move_result *result)
{
	int error = 0;
	while (!error && result->pending)
		error = inode ? writeback_flush(writer, inode) : writeback_flush_all(writer);
	if (error) {
		disown_batches(&writer->writing, result);
		disown_batches(&writer->written, result);
		result->pending = 0;
	}
	return error;
}
