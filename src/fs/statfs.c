/* The size and the free space that statfs(2) shows. */
#include "fs/discard.h"
#include "fs/kept_room.h"
#include "place/zones.h"
#include "space/retained.h"

/* For f_ffree: about what a small file takes in the tree, with room for the tree's copy-on-write. */
enum { INODE_COST_BYTES = 2048 };

/*
 * The blocks that users can fill. Room that one disk has beyond all the others cannot take data with several copies,
 * and in the worst case the new metadata lies on those other disks.
 */
static uint64_t room_for_data(struct fs *fs, uint64_t free_blocks, unsigned copies)
{
	uint64_t all = zones_room_for_data(&fs->placer, free_blocks) / copies;
	if (copies == 1)
		return all;
	struct room_change change = {.spare = zones_unused_blocks(&fs->placer), .with_retained = true};
	change.freed = free_blocks -
		       MIN(free_blocks, space_available(&fs->space) + change.spare + space_retained_blocks(&fs->space));
	uint64_t matched = space_room_with(&fs->space, copies, change) * copies;
	change.taken = matched - zones_room_for_data(&fs->placer, matched);
	uint64_t spread = space_room_with(&fs->space, copies, change);
	return MIN(all, spread);
}

void fs_statfs_for(struct fs *fs, unsigned copies, struct statvfs *statistics)
{
	kept_recount(fs);
	uint64_t available = fs_blocks_being_deleted(fs);
	available += kept_free_blocks(fs) + space_available(&fs->space) + fs->space.freed_blocks +
		     space_retained_blocks(&fs->space) + zones_unused_blocks(&fs->placer);
	struct extent discarding = discarder_held(fs);
	available += space_device_is_open(&fs->space, address_device(discarding.start)) ? discarding.length : 0;
	uint64_t total = space_capacity(&fs->space) + zones_added_blocks(&fs->placer) - kept_ssd_blocks(fs);
	available = MIN(available, total);
	uint64_t free_inodes = available * (BLOCK_BYTES / INODE_COST_BYTES);
	copies = space_copies_possible(&fs->space, copies);
	*statistics = (struct statvfs){
		.f_bsize = BLOCK_BYTES,
		.f_frsize = BLOCK_BYTES,
		.f_blocks = total / copies,
		.f_bfree = available / copies,
		.f_bavail = room_for_data(fs, available, copies),
		.f_files =
			fs->meta.volume.inodes - MIN(fs->meta.volume.inodes, fs->meta.past.totals.inodes) + free_inodes,
		.f_ffree = free_inodes,
		.f_favail = free_inodes,
		.f_namemax = NAME_BYTES_MAX,
	};
}
