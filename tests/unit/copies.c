#include "copies.h"

#include "fs/layout.h"
#include "repair/rebuilder.h"

#include <stdio.h>

void set_copies(struct machine *machine, const char *path, unsigned copies)
{
	char assignment[16];
	struct inode *inode;
	snprintf(assignment, sizeof assignment, "copies=%u", copies);
	EXPECT_OK(path_find(machine, path, &inode));
	if (layout_set(machine->fs, inode, (const char *const[]){assignment}, 1, &machine->error))
		FAIL("cannot set %s: %s", assignment, machine->error.text);
	inode_put(&machine->fs->meta, inode);
}

void await_rebuilder(struct machine *machine)
{
	nanos limit = runtime_now(machine->runtime) + 3600 * SECOND;
	do {
		while (rebuilder_is_busy(machine->fs)) {
			runtime_pause(machine->runtime, 50 * MILLISECOND);
			EXPECT(runtime_now(machine->runtime) < limit);
		}
		EXPECT_OK(fs_sync(machine->fs));
	} while (rebuilder_is_busy(machine->fs));
}

static const struct medium *medium_of(const struct machine *machine, unsigned device)
{
	for (unsigned index = 0; index < machine->disk_count; index++)
		if (machine->media[index] &&
		    !strcmp(machine->media[index]->name, pool_device_name(machine->fs->pool, device)))
			return machine->media[index];
	FAIL("no disk is device %u", device);
}

static void peek(const struct machine *machine, const struct extent *extent, uint32_t index, uint8_t *bytes)
{
	uint64_t address = extent_address(extent, index);
	medium_peek(medium_of(machine, address_device(address)), address_block(address), bytes);
	if (extent->tail && index == extent->length - 1)
		memset(bytes + extent->tail, 0, BLOCK_BYTES - extent->tail);
}

static void expect_equal_range(struct machine *machine, uint64_t inode, const struct copies *copies)
{
	const struct pool *pool = machine->fs->pool;
	unsigned maps = copies_online(copies, pool);
	EXPECT_EQUAL(pool_count_disks(pool, copies_devices(copies, ALL_MAPS)), __builtin_popcount(copies->maps));
	EACH_COPY (copy, copies->maps) {
		EXPECT_EQUAL(copies->extents[copy].tail, copies_any(copies)->tail);
		EXPECT_EQUAL(copies->extents[copy].unwritten, copies_any(copies)->unwritten);
	}
	EACH_COPY (copy, copies_written(copies) ? maps & (maps - 1) : 0) {
		for (uint32_t index = 0; index < copies->end - copies->first; index++) {
			uint8_t one[BLOCK_BYTES], other[BLOCK_BYTES];
			peek(machine, &copies->extents[__builtin_ctz(maps)], index, one);
			peek(machine, &copies->extents[copy], index, other);
			if (memcmp(one, other, BLOCK_BYTES) != 0)
				FAIL("copy %u of inode %" PRIu64 " differs in block %" PRIu64, copy, inode,
				     copies->first + index);
		}
	}
}

static void expect_files(struct machine *machine, bool protected)
{
	struct fs *fs = machine->fs;
	struct item item;
	for (uint64_t number = ROOT_INODE;
	     !store_next(&fs->store, item_key(ITEM_INODE, number, 0), item_key(ITEM_INODE, ID_MAX, 0), &item);
	     number = key_id(item.key) + 1) {
		struct inode *inode;
		struct copies copies;
		if (inode_get(&fs->meta, key_id(item.key), &inode))
			continue;
		for (uint64_t next = 0; next < END_OF_FILE; next = copies.end) {
			EXPECT_OK(copies_find(&fs->meta, inode, next, END_OF_FILE, &copies));
			expect_equal_range(machine, inode->number, &copies);
			if (protected && copies.maps && inode->record.links)
				EXPECT_EQUAL(copies_online(&copies, fs->pool) & ~CACHED_MAP,
					     policy_maps(&inode->record.policy));
		}
		inode_put(&fs->meta, inode);
	}
}

void expect_equal_copies(struct machine *machine)
{
	await_rebuilder(machine);
	expect_files(machine, false);
}

void expect_protected(struct machine *machine)
{
	await_rebuilder(machine);
	expect_files(machine, true);
	EXPECT_EQUAL(machine->fs->meta.backlog.inodes, 0);
	EXPECT_EQUAL(machine->fs->meta.backlog.blocks, 0);
}

uint64_t copy_address(struct machine *machine, const char *path, unsigned copy, uint64_t logical)
{
	struct extent extent;
	EXPECT_OK(extents_find(&machine->fs->meta, number_of(machine, path), copy, logical, &extent));
	EXPECT(extent.logical <= logical);
	return extent_address(&extent, (uint32_t)(logical - extent.logical));
}

unsigned copies_of(struct machine *machine, const char *path)
{
	struct inode *inode;
	EXPECT_OK(path_find(machine, path, &inode));
	unsigned copies = policy_copies(&inode->record.policy);
	inode_put(&machine->fs->meta, inode);
	return copies;
}
