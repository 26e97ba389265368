#include "repair/reliance.h"

#include "base/text.h"
#include "place/devices.h"
#include "place/mirrors.h"
#include "repair/safety.h"
#include "store/zones.h"

#define WAY_OUT "add a disk first, or use platterfs device replace"

/* A number of blocks that must not move to the `barred` devices, since those hold their other copies. */
struct room_demand {
	uint64_t barred, blocks;
};

/* Blocks whose metadata is unreadable count as lost. Those of a file that was deleted since `rmap` was read do not. */
bool reliance_next_lost(struct fs *fs, const struct rmap_record *rmap, uint64_t from, struct extent *lost)
{
	uint64_t end = extent_end(&rmap->extent), stop = end;
	struct inode *inode;
	from = MAX(from, rmap->extent.logical);
	int result = from < end ? inode_get(&fs->meta, rmap->inode, &inode) : -ESTALE;
	if (result == -ESTALE)
		return false;
	if (!result) {
		for (struct copies copies; from < end && !copies_find(&fs->meta, inode, from, end, &copies);
		     from = copies.end) {
			if (safety_of_range(fs->pool, inode, &copies).unreadable_blocks &&
			    __builtin_ctz(copies.maps) == rmap->extent.copy) {
				stop = copies.end;
				break;
			}
		}
		inode_put(&fs->meta, inode);
	}
	if (from < end)
		*lost = extent_slice(&rmap->extent, from, stop);
	return from < end;
}

int reliance_count_sole(struct fs *fs, unsigned device, uint64_t *blocks)
{
	DEVICE_SCAN(scan, &fs->meta, device);
	*blocks = 0;
	while (!scan.error && device_scan_next(&scan))
		EACH_RANGE (copies, scan.error, &fs->meta, scan.inode, scan.extent.logical, extent_end(&scan.extent))
			if (!(copies_durable_online(&copies, fs->pool) & ~(1U << scan.extent.copy)))
				*blocks += copies.end - copies.first;
	return scan.error;
}

static void add_demand(struct bytes *demands, uint64_t barred, uint64_t blocks)
{
	ARRAY_EACH (struct room_demand, demand, demands) {
		if (demand->barred == barred) {
			demand->blocks += blocks;
			return;
		}
	}
	bytes_append(demands, &(struct room_demand){barred, blocks}, sizeof(struct room_demand));
}

/* What cannot be looked up is passed over: damage must not keep a disk from being drained. */
void reliance_measure(struct fs *fs, unsigned device, struct bytes *demands)
{
	DEVICE_SCAN(scan, &fs->meta, device);
	while (device_scan_next(&scan)) {
		unsigned others = inode_durable_maps(&scan.inode->record) & ~(1U << scan.extent.copy);
		if (!others || extent_is_cached(&scan.extent))
			continue;
		int result = 0;
		EACH_RANGE (copies, result, &fs->meta, scan.inode, scan.extent.logical, extent_end(&scan.extent))
			if (copies.maps & others)
				add_demand(demands, pool_whole_disks(fs->pool, copies_devices(&copies, others)),
					   copies.end - copies.first);
	}
}

void reliance_find_shortage(struct fs *fs, unsigned device, struct leveller *leveller)
{
	struct bytes demands = {0};
	reliance_measure(fs, device, &demands);
	ARRAY_EACH (struct room_demand, demand, &demands) {
		uint64_t others = devices_for_data(&fs->space) & ~demand->barred, room = 0;
		EACH_DEVICE (other, others)
			room += space_device_free(&fs->space, other);
		if (room < demand->blocks)
			leveller_add_shortage(leveller, &fs->space, demand->barred, demand->blocks - room);
	}
	bytes_free(&demands);
}

int reliance_check(struct fs *fs, unsigned device, const struct bytes *demands, const struct holdings *moves,
		   struct error *error)
{
	const char *name = pool_device_name(fs->pool, device);
	/* A removal purges what is kept for undo, once it needs that room. */
	uint64_t kept = fs->meta.past.totals.blocks, room = kept, needed = fs->space.reserved;
	space_reclaim(&fs->space);
	uint64_t open = devices_for_data(&fs->space) & ~(UINT64_C(1) << device);
	EACH_DEVICE (other, open)
		room += space_device_free(&fs->space, other) + fs->space.devices[other].cached;
	if (!open)
		return error_set(error, -EINVAL, "%s is the volume's only device that takes data; add another first",
				 name);
	ARRAY_EACH (struct room_demand, demand, demands)
		if (!(open & ~demand->barred))
			return error_set(error, -EINVAL,
					 "without %s fewer disks would take data than some files have copies; " WAY_OUT,
					 name);
	needed += moves ? fs->space.devices[device].used + fs->space.devices[device].held : 0;
	if (moves && pool_is_mirror(fs->pool, device) &&
	    space_device_is_open(&fs->space, mirrors_choose_heir(&fs->placer, device)))
		needed += mirrors_blocks_needed(&fs->store);
	if (needed > room)
		return error_set(error, -ENOSPC,
				 "the other devices lack room to do without %s: it takes %s more; " WAY_OUT, name,
				 size_rounded((needed - room) * BLOCK_BYTES).text);
	uint64_t lacking = moves ? holdings_excess(moves, &fs->space, device) : 0;
	if (lacking > kept)
		return error_set(error, -ENOSPC,
				 "the disks with no other copy of what %s holds lack room: it takes %s more; " WAY_OUT,
				 name, size_rounded((lacking - kept) * BLOCK_BYTES).text);
	return 0;
}
