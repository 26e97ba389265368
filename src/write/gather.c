#include "write/gather.h"

#include "meta/lost.h"
#include "meta/remap.h"
#include "meta/sums.h"
#include "write/copies.h"
#include "write/dirty.h"

/* All pages of a batch must have reserved for the same number of copies. */
static bool continues_run(const struct page *page, const struct page *first)
{
	return page && (page->flags & PAGE_NOT_ON_DISK) == PAGE_DIRTY &&
	       MAX(page->reserved, 1) == MAX(first->reserved, 1);
}

/* Where the run ends that starts with this dirty page, or `limit`. */
static uint64_t run_end(struct file *file, const struct page *first, uint64_t limit)
{
	uint64_t end = first->index + 1;
	while (end < limit && continues_run(page_find(file, end), first))
		end++;
	return end;
}

/* So many adjacent pages cost less in their own place, with its seek, than in the log first. */
static uint64_t long_run_blocks(const struct writer *writer)
{
	return MIN(pool_costs(writer->store->pool).seek_blocks / 2, BATCH_BLOCKS_MAX);
}

bool gather_has_long_run(const struct writer *writer, struct file *file)
{
	uint64_t blocks = long_run_blocks(writer), end = 0;
	LIST_EACH (struct batch, batch, &file->writes->batches, in_file)
		if (batch->unlogged && batch_blocks(batch) >= blocks)
			return true;
	for (const struct page *page; file->unlogged >= blocks && (page = page_next_dirty(file, end));) {
		end = page->flags & PAGE_UNLOGGED ? run_end(file, page, page->index + blocks) : page->index + 1;
		if (end - page->index >= blocks)
			return true;
	}
	return false;
}

/* Makes a batch of the front of the range, and sets `*end` to where the batch ends. */
static int gather_run(struct writer *writer, struct file *file, uint64_t first, uint64_t *end, struct list *plug)
{
	struct copies copies;
	int result = copies_find(writer->meta, file->inode, first, *end, &copies);
	struct copy_order order = {.inode = file->inode,
				   .hints = &file->writes->hints,
				   .purpose = PLACE_WRITEBACK,
				   .maps = policy_maps(&file->inode->record.policy) & ~copies.maps,
				   .reserved = copies_durable(&copies) ? 0 : MAX(page_find(file, first)->reserved, 1U)};
	order.reserved = MIN(order.reserved, (unsigned)__builtin_popcount(order.maps));
	result = result ? result : copies_place(writer, &order, &copies);
	if (result || !copies_durable(&copies))
		return result ? result : -ENOSPC;
	batch_make(writer, file, &copies, copies.maps & ~order.placed, false, plug);
	dirty_note_disks(writer, file, &copies);
	*end = copies.end;
	return 0;
}

/* Writing back overwrites costs a flush of the log, and the seeks between them. Enough pages must share that. */
static bool overwrites_pay(const struct writer *writer, const struct file *file)
{
	uint64_t enough = MIN(costs_run_blocks(pool_costs(writer->store->pool), 16), dirty_limit(writer) / 4);
	return file->dirty >= MAX(enough, file->writes->seek_cost);
}

/*
 * The reserved space was lost with a failed member. Pages that have inline items are safe, and can wait for new space.
 * The others at `first` are recorded as lost, and read as EIO. Only a hole can be a lost range, so a cached copy with
 * the old contents is unmapped.
 */
static int give_up_run(struct writer *writer, struct file *file, uint64_t first, uint64_t *end)
{
	struct inode *inode = file->inode;
	struct copies copies;
	int result = store_pace(writer->store);
	result = result ? result : copies_find(writer->meta, inode, first, *end, &copies);
	if (result)
		return result;
	uint64_t stop = first;
	while (stop < copies.end && (page_find(file, stop)->flags & (PAGE_RESERVED | PAGE_INLINED)) == PAGE_RESERVED)
		stop++;
	*end = MAX(stop, first + 1);
	if (page_find(file, first)->flags & PAGE_UNLOGGED)
		writer_note_error(writer, file);
	if (stop == first)
		return 0;
	struct txn txn = {0};
	struct remap remap = {.inode = inode, .first = first, .end = stop, .maps = copies.maps};
	result = lost_add(writer->meta, &txn, inode, first, stop, false);
	result = result ? result : sums_write(writer->meta, &txn, inode->number, first, stop - first, NULL);
	result = result ? result : remap_apply(writer->meta, &remap, &txn);
	if (!result) {
		dirty_drop(writer, file, first, stop);
		inode->record.size = MAX(inode->record.size, MIN(inode->size, stop * BLOCK_BYTES));
		inode_commit(writer->meta, &txn, inode);
		writer->stats.write_errors += stop - first;
	}
	txn_abandon(&txn);
	if (!result && writer->cache->report_damage)
		writer->cache->report_damage(writer->cache, inode, first * BLOCK_BYTES, (stop - first) * BLOCK_BYTES,
					     "no disk has room for what was written");
	return result;
}

int gather_file(struct writer *writer, struct file *file, enum gather_mode mode, struct list *plug)
{
	mutex_lock(writer->runtime, &file->inode->mapping);
	file->writes->awaits_size =
		mode >= GATHER_SKIP_GROWING && place_awaits_size(writer->placer, file->inode, &file->writes->hints);
	uint64_t limit = inode_size_blocks(file->inode);
	if (mode >= GATHER_SKIP_GROWING && place_expects_growth(&file->writes->hints))
		limit = limit > PACKED_FILE_BLOCKS ? BLOCKS_IN(file->inode->size) : 0;
	limit = file->writes->awaits_size ? 0 : limit;
	writer->newly_dirty_pages -= MIN(writer->newly_dirty_pages, file->writes->newly_dirty);
	file->writes->newly_dirty = 0;
	if (file->writes->overwrites &&
	    (mode == GATHER_NO_INTENTS || (mode == GATHER_SKIP_FEW_OVERWRITES && !overwrites_pay(writer, file))))
		limit = 0;
	else
		file->writes->overwrites = false;
	int result = store_refusal(writer->store);
	uint64_t next = 0;
	for (struct page *page; !result && (page = page_next_dirty(file, next)) && page->index < limit;) {
		uint64_t first = page->index;
		next = first + 1;
		if ((mode == GATHER_UNLOGGED || mode == GATHER_LONG_RUNS) && !(page->flags & PAGE_UNLOGGED))
			continue;
		if (page->flags & PAGE_BUSY) {
			writer->passed_over++;
			continue;
		}
		next = run_end(file, page, MIN(limit, first + BATCH_BLOCKS_MAX));
		/* What extends the file is never skipped, since a later run would raise the size over the gap. */
		if (mode == GATHER_LONG_RUNS && next - first < long_run_blocks(writer) &&
		    next <= BLOCKS_IN(file->inode->record.size))
			continue;
		result = gather_run(writer, file, first, &next, plug);
		if (result == -ENOSPC)
			result = give_up_run(writer, file, first, &next);
		if (result)
			result = store_fail(writer->store, result, "cannot find a place for written data");
	}
	dirty_relist(writer, file);
	mutex_unlock(writer->runtime, &file->inode->mapping);
	return result;
}
