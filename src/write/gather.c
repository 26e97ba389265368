#include "write/gather.h"

#include "write/dirty.h"

static bool ready(const struct page *page)
{
	return page && (page->flags & (PAGE_DIRTY | PAGE_BUSY)) == PAGE_DIRTY;
}

/* Bytes added after an extent's tail change nothing that its checksum covers. */
static bool only_appends(struct file *file, const struct extent *extent)
{
	return extent->length == 1 && extent->tail && page_find(file, extent->logical)->changed_from >= extent->tail;
}

static int prepare_overwrite(struct writer *writer, struct file *file, const struct extent *extent)
{
	if (extent->unwritten || only_appends(file, extent))
		return 0;
	struct txn txn = {0};
	int result = sums_write(writer->meta, &txn, file->inode->number, extent->logical, extent->length, NULL);
	if (!result && txn.changes.length)
		file->inode->barrier = store_commit(writer->store, &txn);
	txn_abandon(&txn);
	return result;
}

/* Makes a batch of the front of the range, and says where that ends. */
static int gather_run(struct writer *writer, struct file *file, uint64_t first, uint64_t *end, struct list *round)
{
	struct extent extent;
	int result =
		file->inode->record.blocks ? extents_find(writer->meta, file->inode->number, first, &extent) : -ENOENT;
	bool in_place = !result && extent.logical <= first;
	if (in_place) {
		extent = extent_slice(&extent, first, *end);
		result = prepare_overwrite(writer, file, &extent);
	} else if (!result || result == -ENOENT) {
		struct place_request request = {.purpose = PLACE_WRITEBACK,
						.inode = file->inode,
						.hints = &file->writes->hints,
						.logical = first,
						.blocks = (result ? *end : MIN(*end, extent.logical)) - first};
		result = place(writer->placer, &request, &extent);
	}
	if (result)
		return result;
	batch_make(writer, file, &extent, in_place, round);
	*end = extent_end(&extent);
	return 0;
}

int gather_file(struct writer *writer, struct file *file, enum gather_mode mode, struct list *round)
{
	gate_enter(writer->runtime, &file->inode->mapping);
	uint64_t limit = divide_up(file->inode->size, BLOCK_BYTES);
	if (mode == GATHER_COMPLETE && place_expects_growth(&file->writes->hints))
		limit = limit > SMALL_FILE_BLOCKS ? BLOCKS_IN(file->inode->size) : 0;
	writer->fresh_pages -= MIN(writer->fresh_pages, file->writes->fresh);
	file->writes->fresh = 0;
	int result = store_refusal(writer->store);
	uint64_t next = 0;
	for (struct page *page; !result && (page = page_next_dirty(file, next)) && page->index < limit;) {
		uint64_t first = page->index;
		next = first + 1;
		if (!ready(page))
			continue;
		while (next < MIN(limit, first + BATCH_BLOCKS_MAX) && ready(page_find(file, next)))
			next++;
		result = gather_run(writer, file, first, &next, round);
		/* The room that was reserved may have gone with a lost device. What is in the log can wait for more. */
		page = page_find(file, first);
		if (result == -ENOSPC && page && !(page->flags & PAGE_UNLOGGED)) {
			result = 0;
			next = first + 1;
		}
		if (result)
			result = store_fail(writer->store, result, "cannot find a place for written data");
	}
	dirty_relist(writer, file);
	gate_leave(writer->runtime, &file->inode->mapping);
	return result;
}
