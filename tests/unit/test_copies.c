/* Several copies of file data: where they lie, what they cost, and how they stand in for each other. */
#include "copies.h"
#include "fs/layout.h"
#include "kernel.h"
#include "repair/rebuilder.h"

#include <fcntl.h>

static struct machine *start(unsigned disks, unsigned copies)
{
	return pool_start((struct plan){.disks = disks, .copies = copies});
}

static unsigned count_extents(struct machine *machine, const char *path, unsigned copy)
{
	struct extent extent;
	unsigned count = 0;
	for (uint64_t next = 0; !extents_find(&machine->fs->meta, number_of(machine, path), copy, next, &extent);
	     next = extent_end(&extent))
		count++;
	return count;
}

static void expect_whole_copies(struct machine *machine, const char *path, unsigned copies)
{
	unsigned all = 0;
	EACH_COPY (copy, ALL_MAPS) {
		EXPECT_EQUAL(count_extents(machine, path, copy), copy < copies);
		all |= copy_devices(machine, path, copy);
	}
	EXPECT_EQUAL(__builtin_popcount(all), copies);
}

/* Returns it, for plugging in again. */
static struct medium *mount_without(struct machine *machine, unsigned index)
{
	struct medium *away = machine->media[index];
	machine_unmount(machine);
	machine->media[index] = NULL;
	machine->options.degraded = true;
	machine_mount(machine);
	return away;
}

/* Placement and room */

TEST_EACH(each_copy_lies_whole_on_a_disk_of_its_own, 3)
{
	unsigned copies = 1 + row;
	struct machine *machine = machine_start((struct plan){.disks = 4, .copies = copies});
	struct inode *one = file_open(machine, "one"), *other = file_open(machine, "other");
	for (uint64_t offset = 0; offset < 24 * MIB; offset += MIB) {
		pattern_write(machine, one, 1, offset, MIB);
		pattern_write(machine, other, 2, offset, MIB);
	}
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_EQUAL(one->record.blocks, BLOCKS_IN(24 * MIB));
	file_close(machine, one);
	file_close(machine, other);
	expect_whole_copies(machine, "one", copies);
	expect_whole_copies(machine, "other", copies);
	expect_protected(machine);
	pool_stop(machine);
}

/* The rebuilder has chosen a disk for the front, and published nothing, when writeback places the tail. */
TEST(a_copy_that_the_copier_and_writeback_begin_together_lies_on_one_disk)
{
	struct machine *machine =
		machine_start((struct plan){.disks = 3, .drive = "desktop", .cache_bytes = 128 * MIB});
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 1, 0, 40 * MIB);
	EXPECT_OK(fs_sync(machine->fs));
	fs_drop_cache(machine->fs);
	set_copies(machine, "file", 2);
	while (!rebuilder_is_busy(machine->fs))
		runtime_pause(machine->runtime, MILLISECOND);
	pattern_write(machine, inode, 1, 40 * MIB, 24 * MIB);
	EXPECT(!inode->record.copy_blocks[1]);
	EXPECT_OK(writeback_flush(&machine->fs->writer, inode));
	file_close(machine, inode);
	expect_protected(machine);
	EXPECT_EQUAL(__builtin_popcount(copy_devices(machine, "file", 1)), 1);
	pool_stop(machine);
}

TEST(partitions_of_one_disk_hold_one_copy_and_count_as_one)
{
	struct machine *machine = machine_create((struct plan){.disks = 3, .copies = 2, .disk_bytes = DISK_BYTES});
	machine->media[0]->whole_disk = machine->media[1]->whole_disk = 7;
	machine_format(machine);
	machine_mount(machine);
	for (unsigned number = 0; number < 6; number++) {
		file_make(machine, pool_name(number).text, 1, 2 * MIB);
		EXPECT((copy_devices(machine, pool_name(number).text, 0) |
			copy_devices(machine, pool_name(number).text, 1)) &
		       4);
	}
	struct inode *root;
	EXPECT_OK(path_find(machine, "/", &root));
	EXPECT_EQUAL(layout_set(machine->fs, root, (const char *const[]){"copies=3"}, 1, &machine->error), -EINVAL);
	EXPECT(strstr(machine->error.text, "3 copies need 3 disks, and the volume has 2") != NULL);
	inode_put(&machine->fs->meta, root);
	expect_protected(machine);
	pool_stop(machine);
}

static const struct {
	unsigned copies;
	uint64_t mib[4];
} pools[] = {
	{2, {64, 64, 64}}, {2, {64, 200}}, {2, {64, 64, 128}}, {3, {64, 64, 80, 160}}, {2, {64, 90, 70, 66}},
};

static struct machine *start_uneven(unsigned row)
{
	unsigned copies = pools[row].copies;
	struct machine *machine =
		machine_create((struct plan){.copies = copies, .disk_bytes = pools[row].mib[0] * MIB});
	for (unsigned disk = 1; disk < COUNT_OF(pools[row].mib) && pools[row].mib[disk]; disk++)
		plug_in(machine, pools[row].mib[disk] * MIB);
	machine_format(machine);
	machine_mount(machine);
	return machine;
}

TEST_EACH(what_df_shows_for_several_copies_can_be_preallocated, COUNT_OF(pools))
{
	struct machine *machine = start_uneven(row);
	struct inode *inode = file_open(machine, "file");
	struct statvfs space;
	fs_statfs_for(machine->fs, pools[row].copies, &space);
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, space.f_bavail * BLOCK_BYTES));
	EXPECT_EQUAL(machine->fs->meta.backlog.blocks, 0);
	EXPECT_BETWEEN(space_room(&machine->fs->space, pools[row].copies), 0, space.f_bavail / 20);
	file_close(machine, inode);
	pool_stop(machine);
}

TEST_EACH(write_refuses_exactly_what_has_no_room_on_enough_disks, COUNT_OF(pools))
{
	unsigned copies = pools[row].copies;
	struct machine *machine = start_uneven(row);
	struct statvfs before;
	fs_statfs_for(machine->fs, copies, &before);
	static uint8_t zeros[MIB];
	uint64_t written = 0;
	int64_t result = MIB;
	for (unsigned number = 0; number < 3; number++)
		EXPECT_OK(path_create(machine, pool_name(number).text, S_IFDIR | 0755));
	for (unsigned number = 0; result > 0; number++) {
		struct inode *inode = file_open(machine, (const char *[]){"0/log", "1/log", "2/log"}[number % 3]);
		result = file_write(machine, inode, inode->size, MIB, zeros);
		written += (uint64_t)MAX(result, 0);
		file_close(machine, inode);
	}
	EXPECT_EQUAL(result, -ENOSPC);
	EXPECT_OK(fs_syncfs(machine->fs));
	EXPECT_EQUAL(machine->fs->writer.stats.blocks_copied, 0);
	EXPECT_BETWEEN(written, 0.97 * (double)(before.f_bavail * BLOCK_BYTES),
		       1.03 * (double)(before.f_bavail * BLOCK_BYTES));
	EXPECT_EQUAL(space_room(&machine->fs->space, copies), 0);
	expect_protected(machine);
	pool_stop(machine);
}

TEST(a_file_with_one_copy_leaves_the_room_that_two_were_promised)
{
	struct machine *machine = machine_create((struct plan){.disk_bytes = DISK_BYTES});
	plug_in(machine, 2 * DISK_BYTES);
	machine_format(machine);
	machine_mount(machine);
	struct space *space = &machine->fs->space;
	uint64_t promised = space_room(space, 2) - 100;
	EXPECT_OK(space_reserve(space, promised, 2));
	make_on(machine, "pinned", 0, 1, 20 * MIB);
	space_unreserve(space, promised, 2);
	EXPECT_BETWEEN(space_room(space, 2), promised, promised + 100);
	pool_stop(machine);
}

/* The setting */

TEST(a_directory_brings_what_lies_below_it_to_its_number_unless_that_has_its_own)
{
	struct machine *machine = start(3, 1);
	EXPECT_OK(path_create(machine, "a", S_IFDIR | 0755));
	EXPECT_OK(path_create(machine, "a/b", S_IFDIR | 0755));
	file_make(machine, "a/b/deep", 1, 9 * MIB + 5);
	file_make(machine, "a/own", 2, 5000);
	file_make(machine, "a/linked", 3, 5000);
	EXPECT_OK(path_link(machine, "a/linked", "link"));
	set_copies(machine, "a/own", 3);
	set_copies(machine, "a", 2);
	machine_remount(machine);
	expect_protected(machine);
	expect_whole_copies(machine, "a/b/deep", 2);
	expect_whole_copies(machine, "a/own", 3);
	expect_whole_copies(machine, pool_name(1).text, 1);

	set_copies(machine, "a", 1);
	expect_protected(machine);
	expect_whole_copies(machine, "a/b/deep", 1);
	expect_whole_copies(machine, "a/own", 3);
	expect_whole_copies(machine, "a/linked", 2);
	machine_remount(machine);
	file_expect(machine, "a/b/deep", 1, 9 * MIB + 5);
	pool_stop(machine);
}

TEST(what_is_moved_into_a_directory_gains_its_copies_and_never_loses_any)
{
	struct machine *machine = start(2, 1);
	EXPECT_OK(path_create(machine, "safe", S_IFDIR | 0755));
	EXPECT_OK(path_create(machine, "album", S_IFDIR | 0755));
	set_copies(machine, "safe", 2);
	file_make(machine, "album/track", 1, MIB);
	file_make(machine, "safe/scratch", 2, MIB);
	set_copies(machine, "safe/scratch", 1);
	EXPECT_OK(path_rename(machine, "album", "safe/album", 0));
	EXPECT_OK(path_link(machine, pool_name(1).text, "safe/link"));
	EXPECT_OK(path_rename(machine, "safe/scratch", "safe/renamed", 0));
	expect_protected(machine);
	EXPECT_OK(path_rename(machine, "safe/album/track", "track", 0));
	expect_protected(machine);
	expect_whole_copies(machine, "track", 2);
	expect_whole_copies(machine, pool_name(1).text, 2);
	EXPECT_EQUAL(copies_of(machine, "safe/renamed"), 1);
	pool_stop(machine);
}

TEST(no_copy_is_dropped_while_the_one_that_stays_is_away)
{
	struct machine *machine = start(2, 2);
	unsigned first = address_device(copy_address(machine, "1", 0, 0));
	struct medium *away = mount_without(machine, first);
	set_copies(machine, "1", 1);
	await_rebuilder(machine);
	file_expect(machine, "1", 2, pool_file_bytes(1));
	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	await_rebuilder(machine);
	expect_whole_copies(machine, "1", 1);
	fs_drop_cache(machine->fs);
	pool_expect(machine);
	medium_free(away);
	pool_stop(machine);
}

/* Damage */

enum damage { ROTS, UNREADABLE, BROKEN, DAMAGES };

static void damage(struct machine *machine, uint64_t address, enum damage kind)
{
	struct medium *medium = machine->media[address_device(address)];
	if (kind == ROTS)
		medium_flip_bit(medium, address_block(address), 1);
	else
		medium_add_fault(medium, address_block(address), 1, kind == BROKEN ? FAULT_BROKEN : FAULT_UNREADABLE);
}

TEST_SEEDS(damage_in_any_one_copy_of_any_block_is_never_seen, 6)
{
	struct machine *machine = machine_start((struct plan){.seed = seed, .disks = 3, .copies = 2, .shuffle = true});
	uint64_t bytes = 3 * MIB + 77;
	file_make(machine, "file", 1, bytes);
	machine_remount(machine);
	for (uint64_t block = 0; block * BLOCK_BYTES < bytes;
	     block += 1 + dice_below(&machine->dice, seed % 2 ? 3 : 90)) {
		uint64_t address = copy_address(machine, "file", (unsigned)dice_below(&machine->dice, 2), block);
		damage(machine, address, seed / 2 % DAMAGES);
	}
	file_expect(machine, "file", 1, bytes);
	EXPECT(machine->fs->cache.stats.blocks_rescued);
	await_rebuilder(machine);
	fs_drop_cache(machine->fs);
	file_expect(machine, "file", 1, bytes);
	EXPECT_EQUAL(unit_logged("checksum mismatch at") + unit_logged("read error at"), 0);
	pool_stop(machine);
}

TEST_EACH(the_copy_that_a_read_finds_bad_is_healed_where_it_lies_if_that_can_be_written, DAMAGES)
{
	struct machine *machine = start(2, 2);
	machine_remount(machine);
	file_expect(machine, "1", 2, pool_file_bytes(1));
	unsigned copy = page_find(inode_cached(&machine->fs->meta, number_of(machine, "1"))->file, 0)->copy;
	uint64_t last = BLOCKS_IN(pool_file_bytes(1)), address = copy_address(machine, "1", copy, last);
	fs_drop_cache(machine->fs);
	damage(machine, address, row);
	file_expect(machine, "1", 2, pool_file_bytes(1));
	expect_protected(machine);
	EXPECT(machine->fs->writer.stats.blocks_healed);
	EXPECT_EQUAL(copy_address(machine, "1", copy, last) == address, row != BROKEN);
	EXPECT_EQUAL(copy_devices(machine, "1", copy), 1U << address_device(address));
	struct medium *away = mount_without(machine, !address_device(address));
	pool_expect(machine);
	medium_free(away);
	machine_stop(machine);
}

TEST(a_block_that_is_bad_in_every_copy_fails_alone)
{
	struct machine *machine = start(2, 2);
	uint8_t bytes[BLOCK_BYTES];
	machine_remount(machine);
	damage(machine, copy_address(machine, "1", 0, 5), ROTS);
	damage(machine, copy_address(machine, "1", 1, 5), UNREADABLE);
	struct inode *inode = file_open(machine, "1");
	EXPECT_EQUAL(file_read(machine, inode, 5 * BLOCK_BYTES, BLOCK_BYTES, bytes), -EIO);
	pattern_expect(machine, inode, 2, 0, 5 * BLOCK_BYTES);
	pattern_expect(machine, inode, 2, 6 * BLOCK_BYTES, 50 * BLOCK_BYTES);
	file_close(machine, inode);
	await_rebuilder(machine);
	EXPECT_EQUAL(machine->fs->writer.stats.blocks_healed, 0);
	pool_stop(machine);
}

TEST(rebuilding_copies_no_damage)
{
	struct machine *machine = start(2, 1);
	machine_remount(machine);
	damage(machine, copy_address(machine, "1", 0, 5), ROTS);
	set_copies(machine, "/", 2);
	await_rebuilder(machine);
	EXPECT_EQUAL(machine->fs->meta.backlog.inodes, 1);
	EXPECT_EQUAL(machine->fs->meta.backlog.blocks, 1);
	uint64_t reads = machine_counters(machine).reads;
	runtime_pause(machine->runtime, 3600 * SECOND);
	EXPECT_EQUAL(machine_counters(machine).reads, reads);
	pool_stop(machine);
}

/* Disks that go */

TEST_EACH(a_returning_disk_gets_only_what_changed, 2)
{
	struct machine *machine = start(2, 2);
	file_make(machine, "large", 20, 20 * MIB);
	struct medium *away = mount_without(machine, row);
	struct inode *inode = file_open(machine, "large");
	pattern_write(machine, inode, 20, 5 * MIB, MIB);
	pattern_write(machine, inode, 20, 20 * MIB, 2 * MIB);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
	file_make(machine, "new", 21, MIB);
	await_rebuilder(machine);
	EXPECT_EQUAL(machine->fs->meta.backlog.blocks, BLOCKS_IN(4 * MIB));

	machine->media[row] = away;
	uint64_t before = away->counters.blocks_written;
	EXPECT_EQUAL(add_disk(machine, row), row);
	expect_protected(machine);
	EXPECT_BETWEEN(away->counters.blocks_written - before, BLOCKS_IN(4 * MIB), BLOCKS_IN(5 * MIB));
	EXPECT_EQUAL(__builtin_popcount(copy_devices(machine, "large", 0)), 1);
	medium_free(mount_without(machine, !row));
	file_expect(machine, "large", 20, 22 * MIB);
	file_expect(machine, "new", 21, MIB);
	machine_stop(machine);
}

TEST_EACH(the_copies_of_a_disk_that_is_given_up_are_rebuilt_whole, 3)
{
	struct machine *machine = start(3, 2);
	make_apart(machine, "large", 20, 20 * MIB);
	make_apart(machine, "deleted", 21, 10 * MIB);
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_OK(path_remove(machine, "deleted"));
	medium_free(mount_without(machine, row));
	uint64_t lost = machine->fs->space.devices[row].used;
	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	expect_protected(machine);
	EXPECT_EQUAL(machine->fs->writer.stats.blocks_copied, lost);
	EXPECT_EQUAL(machine->fs->space.devices[row].used, 0);
	expect_whole_copies(machine, "large", 2);
	pool_expect(machine);
	pool_stop(machine);
}

/* Speed, in simulated time */

static void read_file(struct machine *machine, unsigned index, void *context)
{
	struct read_place place = {machine, file_open(machine, pool_name(index).text), .thread = 1 + index};
	kernel_read_run(&place, 0, *(uint64_t *)context, 128 * KIB);
	file_close(machine, place.inode);
}

static struct machine *start_timed(unsigned copies, unsigned files, uint64_t bytes)
{
	struct machine *machine = machine_start((struct plan){
		.disks = 2, .copies = copies, .disk_bytes = 64 * GIB, .drive = "desktop", .cache_bytes = 512 * MIB});
	for (unsigned number = 0; number < files; number++)
		file_make(machine, pool_name(number).text, 0, bytes);
	machine_remount(machine);
	return machine;
}

static const struct {
	unsigned count;
	uint64_t bytes;
} readers[] = {{1, 400 * MIB}, {2, 200 * MIB}, {4, 48 * MIB}, {10, 32 * MIB}};

TEST_EACH(a_stream_reads_one_disk_and_several_share_both, COUNT_OF(readers))
{
	uint64_t bytes = readers[row].bytes;
	struct machine *machine = start_timed(2, readers[row].count, bytes);
	uint64_t first = machine->media[0]->counters.blocks_read, all = machine_counters(machine).blocks_read;
	machine_run(machine, readers[row].count, read_file, &bytes);
	double share = (double)(machine->media[0]->counters.blocks_read - first) /
		       (double)(machine_counters(machine).blocks_read - all);
	EXPECT_BETWEEN(MIN(share, 1 - share), row ? 0.47 : 0, row ? 0.5 : 0.01);
	machine_stop(machine);
}

TEST_EACH(a_read_goes_to_the_disk_that_is_awake, 2)
{
	uint64_t bytes = 2 * MIB;
	struct machine *machine = start_timed(2, 1, bytes);
	number_of(machine, "0");
	runtime_pause(machine->runtime, 600 * SECOND);
	medium_spin_down(machine->media[row]);
	runtime_pause(machine->runtime, 600 * SECOND);
	read_file(machine, 0, &bytes);
	EXPECT_EQUAL(machine_counters(machine).spin_ups, 0);
	machine_stop(machine);
}

TEST(rebuilding_keeps_both_disks_at_work)
{
	uint64_t bytes = 300 * MIB;
	struct machine *machine = start_timed(1, 1, bytes);
	nanos began = runtime_now(machine->runtime);
	set_copies(machine, "0", 2);
	await_rebuilder(machine);
	double seconds = (double)(runtime_now(machine->runtime) - began) / (double)SECOND;
	EXPECT_EQUAL(machine->fs->writer.stats.blocks_copied, BLOCKS_IN(bytes));
	EXPECT_BETWEEN((double)bytes / seconds,
		       0.8 * (double)(pool_costs(machine->fs->pool).second_blocks * BLOCK_BYTES), 1e9);
	machine_stop(machine);
}
