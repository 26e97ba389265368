/* Volumes of several disks: changing their devices, losing one, and what goes where. */
#include "base/bitmap.h"
#include "jobs.h"
#include "maint/stripe.h"
#include "pool.h"
#include "store/zones.h"

#include <fcntl.h>
#include <stdio.h>

static void remove_disk(struct machine *machine, unsigned device)
{
	EXPECT_OK(drain(machine, device));
	EXPECT(!pool_queue(machine->fs->pool, device));
	unplug(machine, device);
}

static uint64_t total_blocks(struct machine *machine)
{
	struct statvfs statistics;
	fs_statfs(machine->fs, &statistics);
	return statistics.f_blocks;
}

/* Growing, adding, removing and balancing */

TEST(a_grown_device_can_be_filled_to_its_new_end)
{
	struct machine *machine = pool_start((struct plan){0});
	uint64_t before = total_blocks(machine), writes = machine_counters(machine).writes;
	EXPECT_OK(device_grow(machine->fs, 0, &machine->error));
	EXPECT_EQUAL(machine_counters(machine).writes, writes);
	machine->media[0]->blocks += BLOCKS_IN(DISK_BYTES);
	EXPECT_OK(device_grow(machine->fs, 0, &machine->error));
	EXPECT_EQUAL(total_blocks(machine), before + BLOCKS_IN(DISK_BYTES));
	uint64_t bytes = (space_available(&machine->fs->space) - BLOCKS_IN(2 * MIB)) * BLOCK_BYTES;
	file_make(machine, "large", 50, bytes);
	machine_remount(machine);
	file_expect(machine, "large", 50, bytes);
	pool_expect(machine);
	pool_stop(machine);
}

TEST(an_added_disk_becomes_the_twin_and_outlives_the_first)
{
	struct machine *machine = pool_start((struct plan){0});
	plug_in(machine, 2 * GIB);
	EXPECT_EQUAL(add_disk(machine, 1), 1);
	EXPECT_EQUAL(machine->fs->store.state.zone_count, 1);
	make_on(machine, "new", 1, 50, MIB);
	machine_crash(machine);
	unplug(machine, 0);
	machine->options.degraded = true;
	machine_mount(machine);
	file_expect(machine, "new", 50, MIB);
	EXPECT_EQUAL(devices_of(machine, "1"), 1);
	machine_stop(machine);
}

TEST(the_first_zone_of_a_large_volume_is_copied_in_one_piece)
{
	struct machine *machine = pool_start((struct plan){.disk_bytes = 500 * GIB});
	EXPECT_EQUAL(store_mirror_blocks(&machine->fs->store), BLOCKS_IN(FIRST_ZONE_BYTES));
	plug_in(machine, 100 * GIB);
	EXPECT_EQUAL(add_disk(machine, 1), 1);
	EXPECT_EQUAL(machine->fs->store.state.mirror_count, 2);
	EXPECT_EQUAL(machine->fs->store.state.zone_count, 1);
	remove_disk(machine, 0);
	machine_remount(machine);
	pool_expect(machine);
	pool_stop(machine);
}

TEST(a_disk_that_cannot_be_added_changes_nothing)
{
	struct machine *machine = pool_start((struct plan){0});
	uint64_t writes = machine->media[0]->counters.writes;
	struct medium *small = plug_in(machine, DISK_BYTES - BLOCK_BYTES);
	EXPECT_EQUAL(add_disk(machine, 1), -EINVAL);
	EXPECT_EQUAL(small->counters.writes, 0);
	plug_in(machine, DISK_BYTES)->dead = true;
	EXPECT_EQUAL(add_disk(machine, 2), -EIO);
	EXPECT_EQUAL(machine->media[0]->counters.writes, writes);
	unplug(machine, 1);
	unplug(machine, 2);
	file_make(machine, "new", 50, MIB);
	pool_stop(machine);
}

TEST(a_disk_that_cannot_take_the_metadata_joins_for_data)
{
	struct machine *machine = pool_start((struct plan){0});
	medium_add_fault(plug_in(machine, DISK_BYTES), label_first_free_block(&machine->fs->pool->label), 1000,
			 FAULT_BROKEN);
	EXPECT_EQUAL(add_disk(machine, 1), 1);
	EXPECT_EQUAL(machine->fs->store.state.mirror_count, 1);
	EXPECT_EQUAL(drain(machine, 0), -EIO);
	medium_clear_faults(machine->media[1]);
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	EXPECT_EQUAL(machine->fs->store.state.mirror_count, 2);
	pool_expect(machine);
	pool_stop(machine);
}

TEST(metadata_moves_into_broken_free_space_with_all_its_zones)
{
	enum { FILLERS = 100, NAMES = 12000 };
	struct machine *machine = pool_start((struct plan){.disks = 3, .table_bytes = 256 * KIB});
	char path[NAME_BYTES_MAX];
	for (unsigned number = 0; number < NAMES; number++) {
		snprintf(path, sizeof path, "name-%0100u", number);
		EXPECT_OK(path_create(machine, path, S_IFREG | 0644));
	}
	uint32_t zones = machine->fs->store.state.zone_count;
	EXPECT(zones > 1);
	unsigned fillers = 0;
	while (space_device_free(&machine->fs->space, 2) > BLOCKS_IN(MIB))
		make_on(machine, pool_name(FILLERS + fillers++).text, 2, 0, 513 * KIB);
	for (unsigned number = 0; number < fillers; number += 2)
		EXPECT_OK(path_remove(machine, pool_name(FILLERS + number).text));
	remove_disk(machine, 0);
	EXPECT(machine->fs->store.state.zone_count > zones + 4);
	EXPECT_EQUAL(machine->fs->store.state.mirror_count, 2);
	machine_remount(machine);
	pool_expect(machine);
	pool_stop(machine);
}

TEST(removal_takes_every_kind_of_file_along_and_the_number_is_used_again)
{
	struct machine *machine = pool_start((struct plan){.disks = 3});
	struct inode *members[6];
	for (unsigned i = 0; i < COUNT_OF(members); i++)
		members[i] = file_open(machine, pool_name(20 + i).text);
	EXPECT_OK(stripe_form(machine->fs, members, COUNT_OF(members), 16, false));
	for (unsigned i = 0; i < COUNT_OF(members); i++)
		pattern_write(machine, members[i], 20 + i, 0, MIB);
	make_on(machine, "pinned", 2, 50, 9 * MIB);
	make_on(machine, "deleted", 2, 51, MIB);
	struct inode *pinned = file_open(machine, "pinned"), *deleted = file_open(machine, "deleted");
	pinned->record.policy.never_defragment = true;
	EXPECT_OK(fs_fallocate(machine->fs, pinned, FALLOC_FL_KEEP_SIZE, 20 * MIB, MIB));
	EXPECT_OK(path_remove(machine, "deleted"));
	remove_disk(machine, 2);
	EXPECT_EQUAL(__builtin_popcount(devices_of(machine, "pinned")), 1);
	fs_drop_cache(machine->fs);
	pattern_expect(machine, deleted, 51, 0, MIB);
	for (unsigned round = 1; round <= 2; round++) {
		for (unsigned i = 0; i < COUNT_OF(members); i++)
			pattern_write(machine, members[i], 20 + i, round * MIB, MIB);
		EXPECT_OK(fs_sync(machine->fs));
		plug_in(machine, DISK_BYTES);
		EXPECT_EQUAL(add_disk(machine, 2 + round), 1 + round);
	}
	for (unsigned i = 0; i < COUNT_OF(members); i++)
		file_close(machine, members[i]);
	file_close(machine, pinned);
	file_close(machine, deleted);
	machine_remount(machine);
	pool_expect(machine);
	file_expect(machine, "pinned", 50, 9 * MIB);
	for (unsigned i = 0; i < COUNT_OF(members); i++)
		file_expect(machine, pool_name(20 + i).text, 20 + i, 3 * MIB);
	pool_stop(machine);
}

TEST(a_lane_moves_as_one_and_defrag_puts_it_in_order)
{
	enum { MEMBERS = 6, UNIT = 16 };
	struct machine *machine = machine_start((struct plan){.disks = 3});
	struct inode *members[MEMBERS];
	uint64_t numbers[MEMBERS];
	for (unsigned i = 0; i < MEMBERS; i++) {
		members[i] = file_open(machine, pool_name(i).text);
		numbers[i] = members[i]->number;
	}
	EXPECT_OK(stripe_form(machine->fs, members, MEMBERS, UNIT, false));
	for (unsigned i = 0; i < MEMBERS; i++)
		pattern_write(machine, members[i], i + 1, 0, 4 * MIB);
	remove_disk(machine, 2);
	struct job *job = defrag_start(machine->fs, numbers, MEMBERS, ANY_OWNER, false);
	for (int more = 1; more; EXPECT(more >= 0))
		more = job_step(job);
	job_free(job);
	for (unsigned i = 0; i < MEMBERS; i++) {
		pattern_write(machine, members[i], i + 1, 4 * MIB, MIB);
		for (uint64_t logical = 0; logical <= BLOCKS_IN(4 * MIB); logical += BLOCKS_IN(2 * MIB))
			EXPECT_EQUAL(file_address(machine, members[i], logical + UNIT) -
					     file_address(machine, members[i], logical),
				     2 * UNIT);
		file_close(machine, members[i]);
		file_expect(machine, pool_name(i).text, i + 1, 5 * MIB);
	}
	pool_stop(machine);
}

TEST(a_file_that_was_pinned_to_a_removed_disk_grows_on_one_disk)
{
	struct machine *machine = machine_start((struct plan){.disks = 3});
	make_on(machine, "pinned", 2, 1, MIB);
	remove_disk(machine, 2);
	for (uint64_t size = MIB; size < 5 * MIB; size += MIB) {
		machine_remount(machine);
		struct inode *inode = file_open(machine, "pinned");
		pattern_write(machine, inode, 1, size, MIB);
		file_close(machine, inode);
	}
	EXPECT_EQUAL(__builtin_popcount(devices_of(machine, "pinned")), 1);
	pool_stop(machine);
}

TEST(removal_is_refused_up_front_without_room_and_spreads_a_file_that_fits_nowhere)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .disk_bytes = DISK_BYTES});
	make_on(machine, "first", 0, 0, 30 * MIB);
	make_on(machine, "second", 1, 0, 30 * MIB);
	make_on(machine, "third", 2, 3, 45 * MIB);
	make_on(machine, "excess", 2, 0, 12 * MIB);
	EXPECT_EQUAL(drain(machine, 2), -ENOSPC);
	EXPECT_EQUAL(machine->fs->writer.stats.blocks_moved, 0);
	EXPECT(space_device_is_open(&machine->fs->space, 2));
	EXPECT_OK(path_remove(machine, "excess"));
	remove_disk(machine, 2);
	EXPECT_EQUAL(devices_of(machine, "third"), 3);
	machine_remount(machine);
	file_expect(machine, "third", 3, 45 * MIB);
	pool_stop(machine);
}

/* Nothing to spare; or a writer takes one block of that after the start. */
TEST_EACH(removal_uses_the_last_free_block_and_gives_way_to_writers, 2)
{
	struct machine *machine = pool_start((struct plan){.disks = 3});
	struct space *space = &machine->fs->space;
	make_on(machine, "moving", 2, 50, 20 * MIB);
	make_on(machine, "first", 0, 0, (space_device_free(space, 0) - BLOCKS_IN(7 * MIB)) * BLOCK_BYTES);
	uint64_t spare = space_device_free(space, 0) + space_device_free(space, 1) - space->devices[2].used;
	make_on(machine, "second", 1, 0, spare * BLOCK_BYTES);
	struct job *job = begin_removal(machine, 2);
	file_make(machine, "late", 51, row * BLOCK_BYTES);
	EXPECT_EQUAL(migrate(machine, job), row ? -ENOSPC : 0);
	EXPECT_EQUAL(space_device_is_open(&machine->fs->space, 2), row);
	if (!row)
		unplug(machine, 2);
	machine_remount(machine);
	file_expect(machine, "moving", 50, 20 * MIB);
	file_expect(machine, "late", 51, row * BLOCK_BYTES);
	pool_expect(machine);
	pool_stop(machine);
}

TEST(a_removal_that_is_stopped_or_meets_damage_leaves_the_device_in_use)
{
	struct machine *machine = pool_start((struct plan){.disks = 2});
	struct job *job = begin_removal(machine, 0);
	EXPECT_EQUAL(drain(machine, 1), -EBUSY);
	job_free(job);
	make_on(machine, "bad", 0, 50, MIB);
	struct inode *inode = file_open(machine, "bad");
	medium_flip_bit(machine->media[0], address_block(file_address(machine, inode, 7)), 0);
	file_close(machine, inode);
	fs_drop_cache(machine->fs);
	EXPECT_EQUAL(drain(machine, 0), -EIO);
	machine_remount(machine);
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, 0), STATUS_DRAINING);
	EXPECT_EQUAL(machine->fs->space.devices[0].used, 1);
	EXPECT_OK(path_remove(machine, "bad"));
	remove_disk(machine, 0);
	EXPECT_EQUAL(drain(machine, 1), -EINVAL);
	pool_expect(machine);
	pool_stop(machine);
}

/* Nothing reads the second mirror while the first is sound. Its copy is healed in place, moved, or cannot be. */
TEST_EACH(removal_keeps_the_last_good_copy_of_the_metadata, 3)
{
	struct machine *machine = pool_start((struct plan){.disks = 2});
	EXPECT_OK(drain(machine, 0));
	EXPECT_EQUAL(add_disk(machine, 0), 0);
	struct store *store = &machine->fs->store;
	for (unsigned number = 0; number < 200; number++)
		EXPECT_OK(path_create(machine, pool_name(100 + number).text, S_IFREG | 0644));
	EXPECT_OK(store_checkpoint(store));
	for (uint32_t node = 0; node < checkpoint_node_count(&store->state); node++)
		if (bitmap_test(store->state.nodes_used, node))
			medium_add_fault(machine->media[0], tree_node_block(store, node, 1), 1,
					 row ? FAULT_BROKEN : FAULT_UNREADABLE);
	bool hopeless = row == 2;
	if (hopeless)
		medium_add_fault(machine->media[0], PROBE_BLOCK, 1, FAULT_BROKEN);
	EXPECT_EQUAL(drain(machine, 1), hopeless ? -EIO : 0);
	EXPECT_EQUAL(space_device_is_open(&machine->fs->space, 1), hopeless);
	if (hopeless) {
		EXPECT(strstr(machine->error.text, "would remain"));
		medium_clear_faults(machine->media[0]);
		EXPECT_OK(drain(machine, 1));
	}
	unplug(machine, 1);
	machine_remount(machine);
	pool_expect(machine);
	for (unsigned number = 0; number < 200; number++)
		file_expect(machine, pool_name(100 + number).text, 0, 0);
	machine_stop(machine);
}

static void spoil_read(void *context, struct medium *medium, const struct disk_command *command)
{
	static const uint8_t zeros[BLOCK_BYTES];
	for (uint32_t index = 0; command->op == DISK_READ && index < command->blocks; index++)
		medium_poke(medium, command->block + index, zeros);
}

static void remove_or_look_up(struct machine *machine, unsigned index, void *context)
{
	struct store *store = &machine->fs->store;
	struct item item;
	if (index == 0) {
		EXPECT_OK(device_begin_removal(machine->fs, 0, &machine->error));
		runtime_pause(machine->runtime, (nanos)dice_below(&machine->dice, 20 * MILLISECOND));
		EXPECT_OK(device_end_removal(machine->fs, 0, &machine->error));
	}
	while (pool_queue(store->pool, 0)) {
		tree_drop_cache(store);
		EXPECT_OK(store_get(store, item_key(ITEM_INODE, ROOT_INODE, 0), &item));
		runtime_pause(machine->runtime, MICROSECOND);
	}
}

TEST_SEEDS(a_lookup_finds_the_good_mirror_while_the_bad_one_leaves, 12)
{
	struct machine *machine = machine_start((struct plan){seed, .disks = 2, .disk_bytes = DISK_BYTES});
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	machine->media[0]->observer = spoil_read;
	machine_run(machine, 2, remove_or_look_up, NULL);
	unplug(machine, 0);
	pool_stop(machine);
}

TEST(balance_fills_disks_of_any_size_equally_with_whole_files)
{
	enum { FILES = 40 };
	struct machine *machine = machine_start((struct plan){.disk_bytes = 2 * DISK_BYTES});
	make_on(machine, "pinned", 0, 0, 4 * MIB);
	for (unsigned number = 0; number < FILES; number++)
		file_make(machine, pool_name(number).text, number + 1, 2 * MIB);
	EXPECT_OK(fs_sync(machine->fs));
	plug_in(machine, DISK_BYTES);
	plug_in(machine, 4 * DISK_BYTES);
	EXPECT_EQUAL(add_disk(machine, 1), 1);
	EXPECT_EQUAL(add_disk(machine, 2), 2);
	EXPECT_OK(migrate(machine, balance_start(machine->fs)));
	double share = (double)(84 * MIB) / (double)(total_blocks(machine) * BLOCK_BYTES);
	for (const struct space_device *device = machine->fs->space.devices; device->usable; device++)
		EXPECT_BETWEEN((double)device->used / (double)device->usable, share - 0.04, share + 0.04);
	EXPECT_EQUAL(devices_of(machine, "pinned"), 1);
	uint64_t moved = machine->fs->writer.stats.blocks_moved;
	EXPECT_OK(migrate(machine, balance_start(machine->fs)));
	EXPECT_EQUAL(machine->fs->writer.stats.blocks_moved, moved);
	for (unsigned number = 0; number < FILES; number++) {
		EXPECT_EQUAL(__builtin_popcount(devices_of(machine, pool_name(number).text)), 1);
		file_expect(machine, pool_name(number).text, number + 1, 2 * MIB);
	}
	pool_stop(machine);
}

/* Losing a disk */

static void expect_only_lost(struct machine *machine, unsigned lost)
{
	for (unsigned device = 0; device < 3; device++) {
		struct inode *inode;
		uint8_t byte;
		EXPECT_OK(path_find(machine, pool_name(device).text, &inode));
		EXPECT_EQUAL(inode->size, MIB);
		if (device == lost)
			EXPECT_EQUAL(file_read(machine, inode, 0, 1, &byte), -EIO);
		else
			pattern_expect(machine, inode, device + 1, 0, MIB);
		inode_put(&machine->fs->meta, inode);
	}
}

/* The synced bytes are in the log, and the only room for them was on the disk that is gone. */
TEST(a_full_volume_that_lost_its_free_disk_keeps_logged_data_and_can_be_cleared)
{
	struct machine *machine = pool_start((struct plan){.disks = 2});
	make_on(machine, "filler", 0, 0, space_device_free(&machine->fs->space, 0) * BLOCK_BYTES);
	make_on(machine, "logged", 1, 50, 3000);
	machine_crash(machine);
	unplug(machine, 1);
	machine->options.degraded = true;
	machine_mount(machine);
	EXPECT_EQUAL(space_device_free(&machine->fs->space, 0), 0);
	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	EXPECT_OK(fs_sync(machine->fs));
	runtime_pause(machine->runtime, 60 * SECOND);
	machine_remount(machine);
	file_expect(machine, "logged", 50, 3000);
	EXPECT_OK(path_remove(machine, "filler"));
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_EQUAL(devices_of(machine, "logged"), 1);
	machine_remount(machine);
	file_expect(machine, "logged", 50, 3000);
	pool_stop(machine);
}

/* The power failed when only the first disk had the last checkpoint. That disk is given up, and then comes back. */
TEST(a_disk_that_was_given_up_one_checkpoint_ahead_does_not_pass_for_the_volume)
{
	struct machine *machine = pool_start((struct plan){.disks = 2});
	struct medium *behind = medium_copy(machine->media[1], 0);
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	machine_crash(machine);
	struct medium *ahead = machine->media[0];
	unplug(machine, 1);
	machine->media[0] = NULL;
	machine->media[1] = behind;
	machine->options.degraded = true;
	machine_mount(machine);
	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	make_on(machine, "new", 1, 50, MIB);
	machine_crash(machine);
	machine->media[0] = ahead;
	machine_mount(machine);
	file_expect(machine, "new", 50, MIB);
	pool_expect(machine);
	pool_stop(machine);
}

TEST_EACH(losing_any_disk_loses_only_its_files, 3)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .disk_bytes = DISK_BYTES});
	for (unsigned device = 0; device < 3; device++)
		make_on(machine, pool_name(device).text, device, device + 1, MIB);
	machine_crash(machine);
	struct medium *lost = machine->media[row];
	machine->media[row] = NULL;
	uint64_t writes = machine_counters(machine).writes;
	EXPECT_EQUAL(machine_try_mount(machine), -ENXIO);
	machine->options.degraded = machine->options.read_only = true;
	machine_mount(machine);
	expect_only_lost(machine, row);
	EXPECT_EQUAL(path_create(machine, "new", S_IFREG), -EROFS);
	machine_remount(machine);
	EXPECT_EQUAL(machine_counters(machine).writes, writes);

	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	EXPECT_EQUAL(machine->fs->store.state.mirror_count, 2);
	file_make(machine, "new", 50, 80 * MIB);
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine->options.degraded = machine->options.read_only = false;
	medium_free(lost);
	machine_mount(machine);
	expect_only_lost(machine, row);

	plug_in(machine, DISK_BYTES);
	EXPECT_EQUAL(add_disk(machine, 3), 3);
	EXPECT_OK(path_remove(machine, pool_name(row).text));
	EXPECT_OK(fs_sync(machine->fs));
	plug_in(machine, DISK_BYTES);
	EXPECT_EQUAL(add_disk(machine, 4), row);
	file_expect(machine, "new", 50, 80 * MIB);
	pool_stop(machine);
}

TEST_EACH(a_disk_that_dies_under_the_mount_leaves_the_others_readable, 3)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .disk_bytes = DISK_BYTES});
	for (unsigned device = 0; device < 3; device++)
		make_on(machine, pool_name(device).text, device, device + 1, MIB);
	machine_remount(machine);
	machine->media[row]->dead = true;
	tree_drop_cache(&machine->fs->store);
	expect_only_lost(machine, row);
	EXPECT(drain(machine, row) <= 0 && pool_queue(machine->fs->pool, row));
	expect_only_lost(machine, row);
	machine_crash(machine);
	unplug(machine, row);
	machine->options.degraded = true;
	machine_mount(machine);
	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	expect_only_lost(machine, row);
	pool_stop(machine);
}

/* Placement and independence */

TEST_EACH(large_files_go_to_different_disks, 2)
{
	struct machine *machine = machine_start((struct plan){.disks = 4});
	struct inode *inodes[4];
	unsigned devices = 0;
	for (unsigned i = 0; i < COUNT_OF(inodes); i++)
		inodes[i] = file_open(machine, pool_name(i).text);
	for (unsigned step = 0; step < 4 * 32; step++) {
		unsigned file = row ? step % 4 : step / 32, piece = row ? step / 4 : step % 32;
		pattern_write(machine, inodes[file], 0, piece * MIB, MIB);
	}
	for (unsigned i = 0; i < COUNT_OF(inodes); i++) {
		file_close(machine, inodes[i]);
		EXPECT_EQUAL(__builtin_popcount(devices_of(machine, pool_name(i).text)), 1);
		devices |= devices_of(machine, pool_name(i).text);
	}
	EXPECT_EQUAL(devices, 15);
	machine_stop(machine);
}

TEST(a_larger_disk_gets_more_files_and_a_file_may_outgrow_its_disk)
{
	struct machine *machine = machine_create((struct plan){.disks = 2, .disk_bytes = DISK_BYTES});
	machine->media[1]->blocks *= 4;
	machine_format(machine);
	machine_mount(machine);
	for (unsigned number = 0; number < 30; number++) {
		file_make(machine, pool_name(number).text, 0, 4 * MIB);
		EXPECT_EQUAL(__builtin_popcount(devices_of(machine, pool_name(number).text)), 1);
	}
	EXPECT(machine->fs->space.devices[1].used > 2 * machine->fs->space.devices[0].used);
	file_make(machine, "huge", 0, (space_available(&machine->fs->space) - BLOCKS_IN(4 * MIB)) * BLOCK_BYTES);
	EXPECT_EQUAL(devices_of(machine, "huge"), 3);
	pool_stop(machine);
}

TEST_EACH(a_stripe_group_is_interleaved_only_where_members_share_a_disk, 2)
{
	enum { UNIT = 16 };
	struct machine *machine = machine_start((struct plan){.disks = 3});
	struct inode *members[6];
	unsigned count = 3 * (row + 1), sharing[3] = {0};
	for (unsigned i = 0; i < count; i++)
		members[i] = file_open(machine, pool_name(i).text);
	EXPECT_OK(stripe_form(machine->fs, members, count, UNIT, false));
	for (unsigned i = 0; i < count; i++)
		pattern_write(machine, members[i], 0, 0, MIB);
	for (unsigned i = 0; i < count; i++) {
		uint64_t first = file_address(machine, members[i], 0);
		EXPECT_EQUAL(file_address(machine, members[i], UNIT) - first, UNIT * (row + 1));
		sharing[address_device(first)]++;
		file_close(machine, members[i]);
	}
	for (unsigned device = 0; device < 3; device++)
		EXPECT_EQUAL(sharing[device], row + 1);
	machine_stop(machine);
}

/* The first task streams from one disk, and the others keep asking the troubled one. */
static void read_both(struct machine *machine, unsigned index, void *context)
{
	struct load *jobs = context;
	if (index == 0) {
		jobs_run(machine, jobs, 1, NEVER);
		return;
	}
	struct inode *inode = file_open(machine, "1");
	uint8_t *buffer = allocate(MIB);
	while (!jobs->took) {
		uint64_t offset = dice_below(&machine->dice, 63) * MIB;
		EXPECT_EQUAL(file_read(machine, inode, offset, 64 * KIB, buffer) < 0, machine->media[2]->dead);
		runtime_pause(machine->runtime, MILLISECOND);
	}
	free(buffer);
	file_close(machine, inode);
}

TEST_EACH(a_slow_or_failing_disk_holds_up_no_other, 2)
{
	struct machine *machine = machine_start(
		(struct plan){.disks = 3, .disk_bytes = 100 * GIB, .drive = "desktop", .cache_bytes = 64 * MIB});
	struct load *jobs = jobs_create(1, 256 * MIB);
	make_on(machine, "0", 0, 0, 256 * MIB);
	make_on(machine, "1", 2, 0, 64 * MIB);
	machine_unmount(machine);
	struct drive_spec slow = *machine->media[2]->drive;
	slow.outer_rate /= 100;
	slow.inner_rate /= 100;
	machine->media[2]->drive = &slow;
	machine_mount(machine);
	machine->media[2]->dead = row;
	machine_run(machine, 5, read_both, jobs);
	make_on(machine, "new", 2, 1, MIB);
	EXPECT_EQUAL(devices_of(machine, "new") == 1U << 2, !row);
	EXPECT_BETWEEN(job_rate(jobs) / platter_rate(machine), 0.85, 1.01);
	free(jobs);
	machine_stop(machine);
}
