#include "fs/kept_room.h"

#include "place/zones.h"
#include "pool/mirrors.h"
#include "store/zones.h"

enum {
	EXTENTS_PER_STEP = 1024,
	COUNTING_SHARE = 32, /* of the time, however often `df` runs */
};

uint64_t kept_blocks(struct fs *fs)
{
	uint64_t blocks = fs->meta.past.totals.blocks;
	if (fs->meta.past.totals.inodes)
		LIST_EACH (struct file_writes, writes, &fs->writer.dirty_files, dirty_link)
			blocks += writes->file->inode->kept ? writeback_delayed_blocks(writes->file->inode) : 0;
	return blocks;
}

/* Open files */

void kept_note_open(struct fs *fs, const struct inode *inode)
{
	struct map_node *node = map_find(&fs->kept_room.open.map, (struct key){0, inode->number});
	if (inode->kept && inode->opens) {
		number_set_add(&fs->kept_room.open, inode->number);
	} else if (node) {
		map_remove(&fs->kept_room.open.map, node);
		free(node);
	}
}

static uint64_t open_blocks(const struct fs *fs)
{
	const struct map *open = &fs->kept_room.open.map;
	uint64_t blocks = 0;
	for (struct map_node *node = map_ceiling(open, KEY_FIRST); node;
	     node = map_ceiling(open, key_after(node->key))) {
		const struct inode *inode = inode_cached(&fs->meta, node->key.low);
		if (inode && inode->kept)
			blocks += inode_durable_blocks(&inode->record) + writeback_delayed_blocks(inode);
	}
	return blocks;
}

/* SSDs */

/* Of live and kept files, without cached copies. */
static uint64_t used_blocks(const struct fs *fs, bool only_set_aside)
{
	uint64_t blocks = 0;
	for (unsigned device = 0; device < fs->pool->device_count; device++)
		if (!only_set_aside || space_device_is_set_aside(&fs->space, device))
			blocks += fs->space.devices[device].used;
	return blocks;
}

uint64_t kept_ssd_blocks(const struct fs *fs)
{
	uint64_t used = used_blocks(fs, true), most = MIN(used, fs->meta.past.totals.blocks);
	return MIN(fs->kept_room.ssd_blocks, most);
}

/* Gives the kept blocks of the next extent from `address` on. Returns where to go on, or 0 after the last SSD. */
static uint64_t count_extent(struct fs *fs, uint64_t address, uint64_t *blocks)
{
	unsigned device = address_device(address);
	const struct region *region =
		space_device_is_set_aside(&fs->space, device) ? region_at(&fs->space, address) : NULL;
	while (region && region->record.used == region->record.cached)
		region = region_at(&fs->space, region->start + REGION_BLOCKS);
	if (!region)
		return device + 1 < fs->pool->device_count ? address_of(device + 1, 0) : 0;
	uint64_t end = region->start + REGION_BLOCKS;
	struct rmap_record rmap;
	struct inode *inode;
	if (space_next_rmap(&fs->space, MAX(address, region->start), end, &rmap))
		return end;
	if (!extent_is_cached(&rmap.extent) && !inode_get(&fs->meta, rmap.inode, &inode)) {
		*blocks = inode->kept ? rmap.extent.length : 0;
		inode_put(&fs->meta, inode);
	}
	return rmap.extent.start + 1;
}

void kept_count_some(struct fs *fs)
{
	struct kept_room *room = &fs->kept_room;
	for (unsigned seen = 0; room->next && seen < EXTENTS_PER_STEP; seen++) {
		uint64_t address = room->next, blocks = 0, next = count_extent(fs, address, &blocks);
		if (room->next != address) /* another task has counted that meanwhile */
			continue;
		room->counted += blocks;
		room->next = next;
		if (!next) {
			room->ssd_blocks = room->counted;
			room->rests_until = room->began + COUNTING_SHARE * (runtime_now(fs->runtime) - room->began);
		}
	}
}

void kept_recount(struct fs *fs)
{
	struct kept_room *room = &fs->kept_room;
	if (!fs->meta.past.totals.blocks || !used_blocks(fs, true) ||
	    !(pool_mirror_set(fs->pool) & pool_awake_devices(fs->pool)))
		return;
	nanos now = runtime_now(fs->runtime);
	bool current = room->rests_until && (room->changed == fs->store.changed || now < room->rests_until);
	if (!room->next && !current) {
		room->next = address_of(0, 1); /* block 0 holds the label */
		room->counted = 0;
		room->changed = fs->store.changed;
		room->began = now;
	}
	kept_count_some(fs);
	if (room->next)
		waitq_wake(fs->runtime, &fs->meta.past.changed);
}

/* Metadata */

/* Roughly. Only the proportions matter. */
static double tree_bytes_of(uint64_t inodes, uint64_t blocks)
{
	return (double)(inodes * COST_INODE + MIN(inodes, blocks) * COST_EXTENT + blocks * SUM_BYTES);
}

/* By how much the zones could shrink. They keep their permanent nodes, and those of a large tree their headroom. */
static uint64_t metadata_blocks(const struct fs *fs)
{
	const struct store *store = &fs->store;
	const struct kept_record *totals = &fs->meta.past.totals;
	uint64_t added = zones_added_blocks(&fs->placer), used = added - zones_unused_blocks(&fs->placer);
	if (!used)
		return 0;
	uint64_t node_blocks = added / (store_node_count(store) - store_permanent_nodes(store)); /* of all copies */
	uint64_t nodes = budget_nodes_wanted(store, 0);
	nodes -= nodes > store->settings.headroom_nodes ? store->settings.headroom_nodes : 0;
	double records = (double)totals->inodes * (COST_PAST - COST_ENTRY); /* they are larger than the entries were */
	double kept = tree_bytes_of(totals->inodes, totals->blocks) + records;
	double all = tree_bytes_of(fs->meta.volume.inodes, used_blocks(fs, false)) + records;
	return MIN((uint64_t)((double)(nodes * node_blocks) * kept / MAX(all, kept)), used);
}

uint64_t kept_free_blocks(struct fs *fs)
{
	if (!fs->meta.past.totals.inodes)
		return 0;
	uint64_t blocks = kept_blocks(fs), staying = open_blocks(fs) + kept_ssd_blocks(fs);
	return blocks - MIN(blocks, staying) + metadata_blocks(fs);
}
