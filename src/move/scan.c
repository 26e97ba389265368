#include "move/scan.h"

#include "write/ssd_evict.h"

enum { ACTIONS_PER_BATCH = 4096 };

int mover_add_departure(struct mover *mover, struct departure *departure)
{
	while (departure->logical < departure->logical_end) {
		struct extent extent;
		if (mover_is_full(mover))
			return 1;
		int result = extents_find(mover->writer->meta, departure->inode, departure->where.copy,
					  departure->logical, &extent);
		if (result)
			return result == -ENOENT ? 0 : result;
		uint64_t first =
			MAX(extent.logical + extent_blocks_below(&extent, departure->first), departure->logical);
		uint64_t end =
			MIN(extent.logical + extent_blocks_below(&extent, departure->end), departure->logical_end);
		if (first >= end) {
			departure->logical = extent_end(&extent);
			continue;
		}
		struct piece piece = {.inode = departure->inode,
				      .logical = first,
				      .blocks = (uint32_t)(end - first),
				      .copy = departure->where.copy,
				      .unwritten = extent.unwritten};
		int64_t added = mover_put(mover, &piece, &departure->where);
		if (added < 0)
			return added == -ESTALE ? 0 : (int)added;
		departure->logical = first + (uint64_t)added;
	}
	return 0;
}

/* One file whose metadata is damaged must not keep all the others on a disk that is failing. */
static int pass_over_damage(struct mover *mover, uint64_t inode, int result)
{
	if ((result != -EUCLEAN && result != -EIO) || mover->writer->store->failure)
		return result;
	number_set_add(&mover->damaged, inode);
	return 0;
}

static int consider(struct mover *mover, struct move_scan *scan, struct inode *inode, const struct extent *part)
{
	if (extent_is_cached(part)) {
		int result = scan->drops_cached ? ssd_evict_file(mover->writer, inode) : 0;
		return result == -EBUSY || result == -ENOSPC ? 0 : result;
	}
	/* Most files have one extent and cannot be met again, so they need no entry in `seen`. */
	if (scan->whole_files && inode->record.blocks > part->length)
		number_set_add(&scan->seen, inode->number);
	struct departure departure = {inode->number, scan->whole_files ? 0 : part->logical,
				      scan->whole_files ? END_OF_FILE : extent_end(part), scan->first, scan->end};
	int result = scan->choose(scan, inode, part, &departure.where);
	if (!result) {
		scan->departure = departure;
		mover->next_blocks = 0;
	}
	return result == -ENOENT ? 0 : result;
}

/* -ENOENT if there are no more. A strided extent may reach into the range from anywhere earlier in its region. */
static int take_next_extent(struct mover *mover, struct move_scan *scan)
{
	struct rmap_record rmap;
	struct inode *inode;
	int result = space_next_rmap(mover->writer->space, MAX(scan->next, round_down(scan->first, REGION_BLOCKS)),
				     scan->end, &rmap);
	if (result)
		return result;
	scan->next = rmap.extent.start + 1;
	uint64_t first = rmap.extent.logical + extent_blocks_below(&rmap.extent, scan->first);
	uint64_t end = rmap.extent.logical + extent_blocks_below(&rmap.extent, scan->end);
	bool had_its_turn = scan->whole_files && !extent_is_cached(&rmap.extent) &&
			    (number_set_holds(&scan->seen, rmap.inode) || mover_holds(mover, rmap.inode));
	if (first == end || had_its_turn || (result = inode_get(mover->writer->meta, rmap.inode, &inode)))
		return result == -ESTALE ? 0 : pass_over_damage(mover, rmap.inode, result);
	struct extent part = extent_slice(&rmap.extent, first, end);
	result = consider(mover, scan, inode, &part);
	inode_put(mover->writer->meta, inode);
	return pass_over_damage(mover, rmap.inode, result);
}

static int go_on_departing(struct mover *mover, struct move_scan *scan)
{
	int result = mover_add_departure(mover, &scan->departure);
	result = pass_over_damage(mover, scan->departure.inode, result);
	scan->departure.inode = result == 1 ? scan->departure.inode : 0;
	scan->lacked_room |= result == -ENOSPC;
	return result == -ENOSPC ? 0 : result;
}

int mover_scan(struct mover *mover, struct move_scan *scan)
{
	int result = 0;
	for (unsigned actions = 0; !result && actions < ACTIONS_PER_BATCH; actions++)
		result = scan->departure.inode ? go_on_departing(mover, scan) : take_next_extent(mover, scan);
	if (result != -ENOENT)
		return result < 0 ? result : 1;
	move_scan_free(scan);
	return 0;
}

void move_scan_free(struct move_scan *scan)
{
	number_set_free(&scan->seen);
	scan->next = scan->departure.inode = 0;
}

static int choose_destination(struct move_scan *scan, struct inode *inode, const struct extent *part,
			      struct place_request *where)
{
	struct rebalance *rebalance = &CONTAINER_OF(scan, struct rebalance_scan, scan)->rebalance;
	if (rebalance->removing || rebalance->surplus[rebalance->source] > 0)
		return rebalance_file(rebalance, inode, part->copy, where);
	scan->next = scan->end;
	return -ENOENT;
}

void rebalance_scan_begin(struct rebalance_scan *pass, unsigned device)
{
	pass->rebalance.source = device;
	move_scan_free(&pass->scan);
	pass->scan = (struct move_scan){choose_destination, address_of(device, 0), address_of(device + 1, 0),
					.whole_files = true, .drops_cached = pass->rebalance.removing};
}

void device_scan_end(struct device_scan *scan)
{
	inode_put(scan->meta, scan->inode);
	scan->inode = NULL;
}

bool device_scan_next(struct device_scan *scan)
{
	struct rmap_record rmap;
	int result;
	device_scan_end(scan);
	while (!(result = space_next_rmap(scan->meta->space, scan->next, scan->end, &rmap))) {
		scan->next = rmap.extent.start + 1;
		scan->extent = rmap.extent;
		if (!(result = inode_get(scan->meta, rmap.inode, &scan->inode)))
			return true;
		scan->error = scan->error || result == -ESTALE ? scan->error : result;
	}
	scan->error = scan->error || result == -ENOENT ? scan->error : result;
	return false;
}
