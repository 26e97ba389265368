#include "repair/rebuild.h"

#include "place/devices.h"
#include "place/mirrors.h"
#include "place/siblings.h"
#include "write/batch.h"
#include "write/copies.h"

/* Replacing copies that may yet come back must not fill the volume. It leaves the users this share of it. */
enum { USERS_SHARE = 64 };

/* A second mirror protects all files, so the room that it is waiting for is not spent on copies. */
static uint64_t kept_for_mirror(struct fs *fs)
{
	return fs->resilverer && mirrors_are_too_few(&fs->placer) ? 2 * mirrors_blocks_needed(&fs->store) : 0;
}

static uint64_t kept_for_users(const struct space *space)
{
	uint64_t blocks = 0;
	for (unsigned device = 0; device < space->store->pool->device_count; device++)
		blocks += space_device_is_open(space, device) ? space->devices[device].usable : 0;
	return blocks / USERS_SHARE;
}

/* Gets blocks for the front of the range, and starts its move. If there is no room it skips the whole range. */
static int copy_range(struct rebuild *rebuild, struct copy_order *order, struct copies *copies, bool replaces)
{
	struct fs *fs = rebuild->fs;
	uint64_t holders = copies_devices(copies, ALL_MAPS), end = copies->end;
	uint64_t blocks = MIN(end - copies->first, MIN(BATCH_BLOCKS_MAX, move_blocks_max(&fs->writer) / 8));
	uint64_t margin = replaces ? kept_for_users(&fs->space) : 0, kept = margin + kept_for_mirror(fs);
	unsigned wanted = space_copies_possible(&fs->space, policy_copies(&order->inode->record.policy));
	if (kept && space_available(&fs->space) < kept + blocks) {
		rebuild->lacked_room = true;
		return 0;
	}
	/* The users need their share on enough disks. */
	bool crowded = replaces && space_room(&fs->space, wanted) < margin / wanted / 2;
	copies_shorten(copies, copies->first + blocks);
	int result = crowded ? 0 : copies_place(&fs->writer, order, copies);
	if (result)
		return result;
	if (!crowded && order->placed)
		return mover_stream(&rebuild->mover, order->inode, &copies->extents[__builtin_ctz(order->maps)]);
	rebuild->lacked_room |= leveller_add_shortage(rebuild->leveller, &fs->space, holders, end - copies->first);
	copies->end = end;
	return 0;
}

/* Makes the parts of a copy that lie on the device `absent`; or with ANY_DEVICE, those that are missing. */
static int rebuild_copy(struct rebuild *rebuild, struct copy_order *order, unsigned copy, unsigned absent)
{
	struct fs *fs = rebuild->fs;
	int result = 0;
	order->maps = 1U << copy;
	EACH_RANGE (copies, result, &fs->meta, order->inode, 0, END_OF_FILE) {
		bool needed =
			absent == ANY_DEVICE ? order->inode->backlog != 0 : pool_member_is_absent(fs->pool, absent);
		if (!needed || (result = fs_check_background(fs)))
			break;
		unsigned device = copies.maps & order->maps ? copy_device(&copies, copy) : ANY_DEVICE;
		if (device != absent || !copies_online(&copies, fs->pool))
			continue;
		copies.maps &= ~order->maps;
		result = copy_range(rebuild, order, &copies, absent != ANY_DEVICE);
	}
	return result;
}

static int rebuild_copies(struct rebuild *rebuild, struct inode *inode, unsigned absent)
{
	struct fs *fs = rebuild->fs;
	/* Writeback may be placing the same copy. Sharing its hints makes both choose the same disk. */
	struct file *file = writer_file_get(&fs->writer, inode);
	struct copy_order order = {.inode = inode, .hints = &file->writes->hints, .purpose = PLACE_WRITEBACK};
	/* A write falls back on an SSD when the hard disks are full. A copy can wait. */
	order.taken = devices_barred(&fs->placer, &inode->record.policy);
	bool begun = false;
	int result = 0;
	EACH_COPY (copy, policy_maps(&inode->record.policy)) {
		uint64_t blocks = inode->record.copy_blocks[copy];
		if (result || begun || blocks == (absent == ANY_DEVICE ? inode->record.blocks : 0))
			continue;
		result = rebuild_copy(rebuild, &order, copy, absent);
		begun = !blocks && order.hints->marks[copy].next;
	}
	file_put(&fs->cache, file);
	return result;
}

int rebuild_missing(struct rebuild *rebuild, struct inode *inode)
{
	return rebuild_copies(rebuild, inode, ANY_DEVICE);
}

int rebuild_absent(struct rebuild *rebuild, struct inode *inode, unsigned device)
{
	if (!inode_is_wanted(&inode->record) || __builtin_popcount(inode_maps(&inode->record)) < 2)
		return 0;
	siblings_load(&rebuild->fs->placer, inode);
	return rebuild_copies(rebuild, inode, device);
}
