#include "write/preallocate.h"

#include "meta/remap.h"
#include "write/copies.h"
#include "write/dirty.h"
#include "write/pace.h"
#include "write/writeback.h"

/* Moves `*first` to the next hole before `end`, and says how long that is: 0 if there is none. */
static int next_hole(struct writer *writer, const struct inode *inode, uint64_t *first, uint64_t end, uint64_t *blocks)
{
	struct copies copies;
	for (*blocks = 0; *first < end; *first = copies.end) {
		int result = copies_find(writer->meta, inode, *first, end, &copies);
		if (result)
			return result;
		if (!copies.maps) {
			*blocks = copies.end - *first;
			break;
		}
	}
	return 0;
}

static int map_unwritten(struct writer *writer, struct file *file, unsigned reserved, uint64_t first, uint64_t *blocks)
{
	struct copies copies = {.first = first, .end = first + *blocks};
	struct copy_order order = {.inode = file->inode,
				   .hints = &file->writes->hints,
				   .purpose = PLACE_PREALLOCATION,
				   .maps = policy_maps(&file->inode->record.policy),
				   .reserved = reserved};
	int result = budget_admit(writer->store, reserved * (uint64_t)(COST_EXTENT + COST_REGION), ADMIT_GROWTH);
	result = result ? result : copies_place(writer, &order, &copies);
	if (result || !copies.maps)
		return result ? result : -ENOSPC;
	struct remap remap = {.inode = file->inode, .first = first, .end = copies.end};
	EACH_COPY (copy, copies.maps) {
		copies.extents[copy].unwritten = true;
		remap_put(&remap, &copies.extents[copy], false);
	}
	result = remap_commit(writer->meta, &remap);
	if (result) {
		copies_release(writer, &copies, copies.maps);
		return result;
	}
	*blocks = copies.end - first;
	/* Dirty pages that now have their blocks need no reservation. */
	for (struct page *page; (page = page_next_dirty(file, first)) && page->index < copies.end;
	     first = page->index + 1)
		dirty_unreserve(writer, page);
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
	unsigned copies = space_copies_possible(writer->space, policy_copies(&file->inode->record.policy));
	if (result || !missing || (result = space_reserve(writer->space, missing, copies)))
		return result;
	result = budget_admit(writer->store, cost_of_preallocation(writer->store, missing, copies), ADMIT_GROWTH);
	while (!result && missing && !(result = pace_for(writer->store, missing)) &&
	       !(result = next_hole(writer, file->inode, &first, end, &blocks)) && blocks &&
	       !(result = map_unwritten(writer, file, copies, first, &blocks))) {
		space_unreserve(writer->space, blocks, copies);
		missing -= blocks;
		first += blocks;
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
