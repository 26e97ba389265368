#include "write/preallocate.h"

#include "write/writeback.h"

/* Moves `*first` to the next hole before `end`, and says how long that is: 0 if there is none. */
static int next_hole(struct writer *writer, const struct inode *inode, uint64_t *first, uint64_t end, uint64_t *blocks)
{
	struct extent extent;
	for (*blocks = 0; *first < end; *first = extent_end(&extent)) {
		int result = extents_find(writer->meta, inode->number, *first, &extent);
		if (result && result != -ENOENT)
			return result;
		if (result || extent.logical > *first) {
			*blocks = (result ? end : MIN(end, extent.logical)) - *first;
			break;
		}
	}
	return 0;
}

/* Dirty pages that have got their blocks need none reserved. */
static void release_reservations(struct writer *writer, struct file *file, uint64_t first, uint64_t end)
{
	for (struct page *page; (page = page_next_dirty(file, first)) && page->index < end; first = page->index + 1) {
		space_unreserve(writer->space, (page->flags & PAGE_RESERVED) != 0);
		page_mark(writer->cache, page, 0, PAGE_RESERVED);
	}
}

static int map_unwritten(struct writer *writer, struct file *file, uint64_t first, uint64_t *blocks)
{
	struct remap remap = {.inode = file->inode, .first = first};
	struct place_request request = {.purpose = PLACE_PREALLOCATION,
					.inode = file->inode,
					.hints = &file->writes->hints,
					.logical = first,
					.blocks = *blocks};
	int result = budget_admit(writer->store, COST_EXTENT + COST_REGION, ADMIT_GROWTH);
	result = result ? result : place(writer->placer, &request, &remap.new);
	if (result)
		return result;
	remap.new.unwritten = true;
	remap.end = extent_end(&remap.new);
	result = remap_prepare(writer->meta, &remap);
	if (result) {
		space_release(writer->space, &remap.new);
		return result;
	}
	struct txn txn = {0};
	remap_apply(writer->meta, &remap, &txn);
	inode_commit(writer->meta, &txn, file->inode);
	release_reservations(writer, file, remap.first, remap.end);
	*blocks = remap.new.length;
	return 0;
}

static int fill_holes(struct writer *writer, struct file *file, uint64_t first, uint64_t end)
{
	uint64_t missing = 0;
	uint64_t blocks;
	int result;
	for (uint64_t next = first; !(result = next_hole(writer, file->inode, &next, end, &blocks)) && blocks;
	     next += blocks)
		missing += blocks;
	if (result || !missing || (result = space_reserve(writer->space, missing)))
		return result;
	result = budget_admit(writer->store, cost_of_preallocation(missing), ADMIT_GROWTH);
	while (!result && missing && !(result = next_hole(writer, file->inode, &first, end, &blocks)) && blocks &&
	       !(result = map_unwritten(writer, file, first, &blocks))) {
		space_unreserve(writer->space, blocks);
		missing -= blocks;
		first += blocks;
	}
	space_unreserve(writer->space, missing);
	return result;
}

int preallocate(struct writer *writer, struct inode *inode, uint64_t offset, uint64_t bytes)
{
	struct file *file = writer_file_get(writer, inode);
	gate_enter(writer->runtime, &inode->changing);
	int result = inode->reaped ? -ESTALE : store_pace(writer->store);
	result = result ? result : writeback_quiesce(writer, file);
	if (!result) {
		result = fill_holes(writer, file, offset / BLOCK_BYTES, divide_up(offset + bytes, BLOCK_BYTES));
		gate_leave(writer->runtime, &inode->mapping);
	}
	gate_leave(writer->runtime, &inode->changing);
	file_put(writer->cache, file);
	return result;
}
