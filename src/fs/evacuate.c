/*
 * Room for metadata on a mirror that has no free run for a zone: file data is moved out of the way, into the crumbs of
 * the same disk if they suffice, and else to another.
 */
#include "fs/background.h"
#include "place/devices.h"
#include "place/zones.h"
#include "write/move.h"
#include "write/shed.h"

/* Calls `visit` with the part of each extent that lies in the run, until that returns an error. */
static int each_owner_in(struct fs *fs, const struct extent *run,
			 int (*visit)(struct fs *, struct inode *, struct extent part))
{
	struct owner_record owner;
	uint64_t end = run->start + run->length;
	int result;
	/* A strided extent may reach in from anywhere before. */
	for (uint64_t next = round_down(run->start, REGION_BLOCKS);
	     !(result = space_next_owner(&fs->space, next, end, &owner)); next = owner.extent.start + 1) {
		uint64_t first = owner.extent.logical + extent_blocks_below(&owner.extent, run->start);
		uint64_t stop = owner.extent.logical + extent_blocks_below(&owner.extent, end);
		struct inode *inode;
		if (first == stop || inode_get(&fs->meta, owner.inode, &inode))
			continue;
		result = visit(fs, inode, extent_slice(&owner.extent, first, stop));
		inode_put(&fs->meta, inode);
		if (result)
			return result;
	}
	return result == -ENOENT ? 0 : result;
}

static int refuse_fixed(struct fs *fs, struct inode *inode, struct extent part)
{
	return inode->record.policy.never_defragment && part.copy != SPARE_COPY ? -EPERM : 0;
}

static int move_part(struct fs *fs, struct inode *inode, struct extent part)
{
	if (part.copy == SPARE_COPY)
		return shed_file(&fs->writer, inode);
	struct extent target;
	for (uint64_t next = part.logical; next < extent_end(&part); next = extent_end(&target)) {
		uint64_t blocks = MIN(extent_end(&part) - next, move_blocks_max(&fs->writer));
		struct place_request request = {.purpose = PLACE_MOVE, .blocks = blocks, .logical = next};
		int result = extents_devices(&fs->meta, inode, ALL_MAPS & ~(1U << part.copy), next, next + blocks,
					     &request.avoid);
		request.device = device_for_evacuation(&fs->placer, inode, address_device(part.start), blocks,
						       pool_whole_disks(fs->pool, request.avoid));
		result = result ? result : place(&fs->placer, &request, &target);
		request = (struct place_request){.purpose = PLACE_AT,
						 .blocks = target.length,
						 .logical = next,
						 .copy = part.copy,
						 .goal = target.start};
		result = result ? result : place(&fs->placer, &request, &target);
		result = result ? result : move_range(&fs->writer, inode, &target, QUEUE_LONG);
		if (result)
			return result;
	}
	return 0;
}

/* What is free in the run is held, so that nothing moves there. */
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
	result = result ? result : each_owner_in(fs, run, move_part);
	int synced = fs_sync(fs);
	ARRAY_EACH (struct extent, extent, &held)
		space_release(&fs->space, extent);
	bytes_free(&held);
	return result ? result : synced;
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
		result = each_owner_in(fs, &run, refuse_fixed);
		if (result != -EPERM)
			return result ? result : clear_run(fs, &run);
	}
}

int fs_evacuate_for_zone(struct fs *fs, uint64_t nodes)
{
	unsigned mirrors = pool_mirror_count(fs->pool), copies = tree_copy_count(&fs->store) / mirrors; /* on each */
	/* Half of what is free stays for the writers. */
	uint64_t blocks =
		MIN(copies * nodes * store_node_blocks(&fs->store), space_available(&fs->space) / (2 * mirrors));
	blocks =
		round_down(MIN(blocks, move_blocks_max(&fs->writer)), (uint64_t)copies * store_node_blocks(&fs->store));
	int result = blocks ? 0 : -ENOSPC;
	/* By device, since a mirror may fail and be dropped while data is moved, and the others then get new numbers.
	 */
	for (unsigned device = 0; device < DEVICES_MAX && !result; device++) {
		result = pool_is_mirror(fs->pool, device)
				 ? fs_evacuate_run(fs, device, (uint32_t)blocks, &(uint64_t){0})
				 : 0;
		result = pool_member_works(fs->pool, device) ? result : 0;
	}
	return result;
}
