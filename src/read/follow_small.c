#include "read/follow.h"
#include "read/window.h"

#include <sys/stat.h>

static void fetch_neighbour(struct readahead *readahead, struct scan *scan, const struct rmap_record *rmap,
			    enum queue_class class)
{
	struct cache *cache = readahead->cache;
	const struct extent *extent = &rmap->extent;
	struct fetch_order order = {.class = class, .stream = STREAM_SMALL_FILES, .detector = DETECTOR_neighbours};
	struct inode *inode;
	if (extent->chunk || extent->unwritten || inode_get(cache->meta, rmap->inode, &inode))
		return;
	if (S_ISREG(inode->record.mode) && window_fixed(readahead, inode) == READAHEAD_AUTO &&
	    scan_wants(scan, inode->record.parent, inode_size_blocks(inode), extent->start) &&
	    fetch_prefetch(cache, inode, extent->logical, extent->length, order))
		scan_note_fetched(scan, extent->start, extent->length);
	inode_put(cache->meta, inode);
}

static void run_scan(struct readahead *readahead, struct scan *scan, enum queue_class class)
{
	struct space *space = readahead->cache->meta->space;
	struct rmap_record rmap;
	for (uint64_t address = scan->first; !space_next_rmap(space, address, scan_reach(scan), &rmap);
	     address = MAX(address, rmap.extent.start) + 1)
		fetch_neighbour(readahead, scan, &rmap, class);
	neighbours_end_scan(&readahead->neighbours, scan);
}

/* A scan before a file starts after the last wide gap or large extent. False if a gap lies just before the file. */
static bool find_start(struct readahead *readahead, struct scan *before)
{
	struct space *space = readahead->cache->meta->space;
	struct rmap_record rmap;
	uint64_t reached = before->first, gap = scan_gap_max(before->costs);
	for (uint64_t address = before->first; !space_next_rmap(space, address, before->end, &rmap);
	     address = MAX(address, rmap.extent.start) + 1) {
		if (rmap.extent.start > reached + gap)
			before->first = rmap.extent.start;
		reached = rmap.extent.start + rmap.extent.length;
		if (rmap.extent.length > small_file_blocks(before->costs))
			before->first = reached;
	}
	before->taken = before->first;
	return reached + gap >= before->end;
}

static void fetch_rest(struct readahead *readahead, struct file *file, const struct demand *demand)
{
	struct fetch_order order = demand->order;
	order.detector = DETECTOR_neighbours;
	uint64_t first = demand->first + demand->count, rest = inode_size_blocks(file->inode);
	rest = neighbours_take_rest(&readahead->neighbours, rest - MIN(rest, first));
	if (rest)
		fetch_ahead(readahead->cache, file, first, first + rest, &order);
}

void follow_small_file(struct readahead *readahead, struct file *file, const struct demand *demand,
		       enum queue_class class)
{
	struct neighbours *neighbours = &readahead->neighbours;
	struct costs costs = window_costs(readahead);
	struct small_read read = {.directory = file->inode->record.parent,
				  .blocks = inode_size_blocks(file->inode),
				  .missed = demand->order.fetched,
				  .time = file->last_read};
	neighbours_note_used(neighbours, costs, demand->prefetched);
	struct extent extent;
	if (demand->first || !(read.missed || demand->prefetched) ||
	    extents_find(readahead->cache->meta, file->inode->number, page_find(file, 0) ? page_find(file, 0)->copy : 0,
			 0, &extent)) {
		/* A miss right behind cached blocks: the file is being read in order. */
		if (read.missed && demand->first && page_find(file, demand->first - 1))
			fetch_rest(readahead, file, demand);
		return;
	}
	const struct queue *queue = pool_queue(readahead->cache->meta->store->pool, address_device(extent.start));
	read.address = extent.start;
	read.costs = queue ? costs_of_request(&queue->sched.model) : costs;
	uint64_t from = neighbours_note_read(neighbours, costs, &read);
	if (read.missed)
		fetch_rest(readahead, file, demand);
	if (!from || !pool_member_works(readahead->cache->meta->store->pool, address_device(extent.start)))
		return;
	uint64_t room = window_make_room(readahead, 2 * scan_blocks_max(costs)) / 2;
	struct scan after = scan_after(neighbours, costs, read.directory, from, room), before;
	run_scan(readahead, &after, class);
	if (read.missed && scan_before(neighbours, &after, read.address, room, &before) &&
	    find_start(readahead, &before))
		run_scan(readahead, &before, class);
}
