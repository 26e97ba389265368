/*
 * Making room for a metadata zone on a mirror that has no free run long enough. File data is moved out of the way:
 * into smaller free runs of the same disk if they suffice, and else to another disk.
 */
#include "catalogue/keeper.h"
#include "fs/background.h"
#include "move/scan.h"
#include "place/devices.h"
#include "place/zones.h"

struct evacuation {
	struct move_scan scan;
	struct fs *fs;
};

static int refuse_fixed(struct move_scan *scan, struct inode *inode, const struct extent *part,
			struct place_request *where)
{
	return inode->record.policy.never_defragment ? -EPERM : -ENOENT;
}

static int choose_device(struct move_scan *scan, struct inode *inode, const struct extent *part,
			 struct place_request *where)
{
	struct fs *fs = CONTAINER_OF(scan, struct evacuation, scan)->fs;
	*where = (struct place_request){.purpose = PLACE_MOVE, .blocks = part->length, .copy = part->copy};
	int result = extents_devices(&fs->meta, inode, ALL_MAPS & ~(1U << part->copy), part->logical, extent_end(part),
				     &where->avoid);
	where->device = device_for_evacuation(&fs->placer, inode, address_device(part->start), part->length,
					      pool_whole_disks(fs->pool, where->avoid));
	return result;
}

/* With `moving` false it only asks whether all files in the run may be moved. */
static int scan_run(struct fs *fs, const struct extent *run, bool moving)
{
	struct evacuation evacuation = {
		{moving ? choose_device : refuse_fixed, run->start, run->start + run->length, .drops_cached = moving},
		fs};
	struct mover mover = {&fs->writer, .writer_waits = true, .moves_deleted = true};
	int result;
	/* When a disk fills up, another pass chooses the next. */
	uint64_t moved = 0;
	do {
		result = mover_scan(&mover, &evacuation.scan);
		int finished = mover_finish(&mover);
		if (!result && evacuation.scan.lacked_room) {
			result = mover.result.moved_blocks > moved ? 1 : -ENOSPC;
			moved = mover.result.moved_blocks;
			evacuation.scan.lacked_room = false;
		}
		result = finished ? finished : mover.damaged.map.count ? -EIO : result;
	} while (result == 1);
	mover_close(&mover);
	return result;
}

/* Holds the run's free blocks, so that the evacuated data cannot be placed in the run again. */
static int hold_free_blocks(struct fs *fs, const struct extent *run, struct bytes *held)
{
	uint64_t end = run->start + run->length, start;
	uint32_t blocks;
	int result;
	for (uint64_t next = run->start; !(result = space_next_free(&fs->space, next, &start, &blocks)) && start < end;
	     next = start + blocks) {
		struct place_request request = {.purpose = PLACE_AT, .blocks = MIN(blocks, end - start), .goal = start};
		struct extent extent;
		if ((result = place(&fs->placer, &request, &extent)))
			break;
		bytes_append(held, &extent, sizeof extent);
	}
	return result == -ENOENT ? 0 : result;
}

static int clear_run(struct fs *fs, const struct extent *run)
{
	struct bytes held = {0};
	int result = hold_free_blocks(fs, run, &held);
	result = result ? result : scan_run(fs, run, true);
	int synced = fs_sync(fs);
	if (!synced)
		catalogues_release(&fs->space, UINT64_C(1) << address_device(run->start));
	ARRAY_EACH (struct extent, extent, &held)
		space_release(&fs->space, extent);
	bytes_free(&held);
	return result ? result : synced;
}

int fs_evacuate(struct fs *fs, const struct extent *run)
{
	int result = scan_run(fs, run, false);
	return result ? result : clear_run(fs, run);
}

int fs_evacuate_run(struct fs *fs, unsigned device, uint32_t blocks, uint64_t *end)
{
	for (;;) {
		struct place_request request = {
			.purpose = PLACE_CLEARING, .blocks = blocks, .device = device, .end = *end};
		struct extent run;
		int result = place(&fs->placer, &request, &run);
		if (result)
			return result;
		*end = address_block(run.start);
		result = fs_evacuate(fs, &run);
		if (result != -EPERM)
			return result;
	}
}

int fs_evacuate_for_zone(struct fs *fs, uint64_t nodes)
{
	unsigned mirrors = fs->pool->mirror_count, copies = tree_copy_count(&fs->store) / mirrors; /* on each */
	/* Half of what is free stays for the writers. */
	uint64_t blocks =
		MIN(copies * nodes * store_node_blocks(&fs->store), space_available(&fs->space) / (2 * mirrors));
	blocks =
		round_down(MIN(blocks, move_blocks_max(&fs->writer)), (uint64_t)copies * store_node_blocks(&fs->store));
	int result = blocks ? 0 : -ENOSPC;
	/* By device number, since mirror numbers change if a mirror fails while data is moved. */
	for (unsigned device = 0; device < DEVICES_MAX && !result; device++) {
		result = pool_is_mirror(fs->pool, device)
				 ? fs_evacuate_run(fs, device, (uint32_t)blocks, &(uint64_t){0})
				 : 0;
		result = pool_member_works(fs->pool, device) ? result : 0;
	}
	return result;
}
