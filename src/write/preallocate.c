#include "write/preallocate.h"

#include "meta/remap.h"
#include "write/copies.h"
#include "write/dirty.h"
#include "write/pace.h"
#include "write/writeback.h"

/* Maps the front of the hole, and shortens `hole` to that. */
static int map_unwritten(struct writer *writer, struct file *file, unsigned reserved, struct copies *hole)
{
	uint64_t first = hole->first;
	struct copy_order order = {.inode = file->inode,
				   .hints = &file->writes->hints,
				   .purpose = PLACE_PREALLOCATION,
				   .maps = policy_maps(&file->inode->record.policy),
				   .reserved = reserved};
	int result = budget_admit(writer->store, reserved * (uint64_t)(COST_EXTENT + COST_REGION), ADMIT_GROWTH);
	result = result ? result : copies_place(writer, &order, hole);
	if (result || !hole->maps)
		return result ? result : -ENOSPC;
	struct remap remap = {.inode = file->inode, .first = first, .end = hole->end};
	EACH_COPY (copy, hole->maps) {
		hole->extents[copy].unwritten = true;
		remap_put(&remap, &hole->extents[copy], false);
	}
	result = remap_commit(writer->meta, &remap);
	if (result) {
		copies_release(writer, hole, hole->maps);
		return result;
	}
	/* Dirty pages that now have their blocks need no reservation. */
	for (struct page *page; (page = page_next_dirty(file, first)) && page->index < hole->end;
	     first = page->index + 1)
		dirty_unreserve(writer, page);
	return 0;
}

static int fill_holes(struct writer *writer, struct file *file, uint64_t first, uint64_t end)
{
	uint64_t missing = 0;
	int result = 0;
	EACH_RANGE (range, result, writer->meta, file->inode, first, end)
		missing += range.maps ? 0 : range.end - range.first;
	unsigned copies = space_copies_possible(writer->space, policy_copies(&file->inode->record.policy));
	if (result || !missing || (result = space_reserve(writer->space, missing, copies)))
		return result;
	result = budget_admit(writer->store, cost_of_preallocation(writer->store, missing, copies), ADMIT_GROWTH);
	EACH_RANGE (range, result, writer->meta, file->inode, first, end) {
		if (range.maps || (result = pace_for(writer->store, missing)) ||
		    (result = map_unwritten(writer, file, copies, &range)))
			continue;
		space_unreserve(writer->space, range.end - range.first, copies);
		missing -= range.end - range.first;
	}
	space_unreserve(writer->space, missing, copies);
	return result;
}

int preallocate(struct writer *writer, struct inode *inode, uint64_t offset, uint64_t bytes)
{
	struct file *file = writer_lock_file(writer, inode);
	int result = inode->reaped ? -ESTALE : store_pace(writer->store);
	result = result ? result : writeback_quiesce(writer, file);
	if (!result) {
		result = fill_holes(writer, file, offset / BLOCK_BYTES, divide_up(offset + bytes, BLOCK_BYTES));
		mutex_unlock(writer->runtime, &inode->mapping);
	}
	return writer_unlock_file(writer, file, result);
}
