/* A member that stays away has its copies made again, and loses nothing by that when it returns. */
#include "copies.h"
#include "fs/options.h"
#include "pool/failure.h"
#include "repair/safety.h"

#define HOUR (3600 * SECOND)

enum { ALONE_BYTES = 300 * KIB };

static uint64_t used_on(const struct machine *machine, unsigned device)
{
	return machine->fs->space.devices[device].used;
}

static uint64_t used_in_all(const struct machine *machine)
{
	uint64_t blocks = 0;
	for (unsigned device = 0; device < machine->disk_count; device++)
		blocks += used_on(machine, device);
	return blocks;
}

static enum safety_level level_of(struct machine *machine, const char *path)
{
	struct safety safety;
	struct inode *inode;
	EXPECT_OK(path_find(machine, path, &inode));
	EXPECT_OK(safety_of_file(machine->fs, inode, &safety));
	inode_put(&machine->fs->meta, inode);
	return safety.level;
}

static void make_with(struct machine *machine, const char *path, unsigned copies, unsigned device, uint64_t tag,
		      uint64_t bytes)
{
	file_make(machine, path, 0, 0);
	set_copies(machine, path, copies);
	make_on(machine, path, device, tag, bytes);
}

/* The last disk has a copy of "shared", and all of "alone". */
static struct machine *start(unsigned disks, unsigned copies, uint64_t seed)
{
	struct machine *machine = pool_start((struct plan){seed, .disks = disks, .copies = copies, .shuffle = true});
	make_with(machine, "shared", copies, disks - 1, 50, 5 * MIB);
	make_with(machine, "alone", 1, disks - 1, 51, ALONE_BYTES);
	return machine;
}

static void mount_without_last(struct machine *machine)
{
	machine_unmount(machine);
	EXPECT_OK(try_mount_with(machine, (1U << (machine->disk_count - 1)) - 1));
}

static void tune(struct machine *machine, const char *setting)
{
	EXPECT_OK(option_tune(&machine->options, setting, &machine->error));
	struct fs_options options = machine->fs->options;
	options.rebuild_after_seconds = machine->options.rebuild_after_seconds;
	EXPECT_OK(fs_retune(machine->fs, &options, &machine->error));
	runtime_pause(machine->runtime, SECOND);
}

static void expect_all(struct machine *machine)
{
	expect_protected(machine);
	pool_expect(machine);
	file_expect(machine, "shared", 50, 5 * MIB);
	file_expect(machine, "alone", 51, ALONE_BYTES);
}

/* With two and three copies. */
TEST_EACH(copies_are_made_again_after_six_hours_across_mounts_and_none_is_left_over, 2)
{
	unsigned last = 2 + row;
	struct machine *machine = start(last + 1, last, 0);
	uint64_t all = used_in_all(machine), had = used_on(machine, last);
	mount_without_last(machine);
	runtime_pause(machine->runtime, 4 * HOUR);
	machine_crash(machine);
	runtime_pause(machine->runtime, HOUR);
	EXPECT_OK(try_mount_with(machine, (1U << last) - 1));
	runtime_pause(machine->runtime, HOUR - 60 * SECOND);
	EXPECT_EQUAL(used_on(machine, last), had);
	EXPECT_EQUAL(level_of(machine, "shared"), FILE_UNDER_REPLICATED);
	runtime_pause(machine->runtime, 120 * SECOND);
	EXPECT_EQUAL(used_on(machine, last), BLOCKS_IN(ALONE_BYTES));
	EXPECT_EQUAL(machine->fs->writer.stats.blocks_moved, had - BLOCKS_IN(ALONE_BYTES));
	EXPECT_EQUAL(level_of(machine, "shared"), FILE_SAFE);
	EXPECT_EQUAL(level_of(machine, "alone"), FILE_UNAVAILABLE);
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, last), STATUS_MISSING);
	runtime_pause(machine->runtime, 600 * SECOND);
	struct medium_counters before = machine_counters(machine);
	runtime_pause(machine->runtime, 2 * HOUR);
	EXPECT_EQUAL(machine_counters(machine).writes + machine_counters(machine).reads, before.writes + before.reads);

	EXPECT_EQUAL(add_disk(machine, last), last);
	expect_all(machine);
	EXPECT_EQUAL(used_in_all(machine), all);
	/* Its next absence starts from nothing. */
	make_with(machine, "later", 2, last, 52, MIB);
	mount_without_last(machine);
	runtime_pause(machine->runtime, HOUR);
	EXPECT_EQUAL(level_of(machine, "later"), FILE_UNDER_REPLICATED);
	machine_remount(machine);
	pool_stop(machine);
}

TEST(rebuild_after_can_be_turned_off_and_tuned_and_covers_a_disk_that_fails)
{
	struct machine *machine = start(3, 2, 0);
	tune(machine, "rebuild_after=off");
	machine->media[2]->dead = true;
	EXPECT_OK(pool_fail_member(machine->fs->pool, 2, -EIO, "the test says so"));
	runtime_pause(machine->runtime, 30 * HOUR);
	tune(machine, "rebuild_after=2d");
	EXPECT_EQUAL(level_of(machine, "shared"), FILE_UNDER_REPLICATED);
	tune(machine, "rebuild_after=1 day");
	await_rebuilder(machine);
	EXPECT_EQUAL(level_of(machine, "shared"), FILE_SAFE);
	EXPECT(option_tune(&machine->options, "rebuild_after=400d", &machine->error) < 0);
	EXPECT(option_tune(&machine->options, "rebuild_after=soon", &machine->error) < 0);
	machine->media[2]->dead = false;
	machine_remount(machine);
	expect_all(machine);
	pool_stop(machine);
}

TEST(a_block_whose_other_copy_has_rotted_stays_on_the_absent_disk)
{
	struct machine *machine = start(3, 2, 0);
	uint64_t address = copy_address(machine, "shared", 1, 100);
	medium_flip_bit(machine->media[address_device(address)], address_block(address), 9);
	machine->options.rebuild_after_seconds = 0;
	mount_without_last(machine);
	runtime_pause(machine->runtime, HOUR);
	EXPECT_EQUAL(used_on(machine, 2), BLOCKS_IN(ALONE_BYTES) + 1);
	machine_remount(machine);
	EXPECT_EQUAL(scrub_all(machine).totals.counts.healed_bytes, BLOCK_BYTES);
	expect_all(machine);
	pool_stop(machine);
}

static struct machine *start_overdue(void)
{
	struct machine *machine = start(3, 2, 0);
	machine->options.rebuild_after_seconds = 60;
	mount_without_last(machine);
	return machine;
}

TEST(a_copy_that_is_made_again_goes_around_a_bad_area)
{
	/* A first run shows where the copy will go. */
	struct machine *machine = start_overdue();
	runtime_pause(machine->runtime, HOUR);
	uint64_t address = copy_address(machine, "shared", 0, 0);
	machine_stop(machine);

	machine = start_overdue();
	struct medium *target = machine->media[address_device(address)];
	medium_add_fault(target, address_block(address), BLOCKS_IN(12 * MIB), FAULT_BROKEN);
	runtime_pause(machine->runtime, HOUR);
	EXPECT(target->counters.errors);
	EXPECT_EQUAL(level_of(machine, "shared"), FILE_SAFE);
	EXPECT_EQUAL(used_on(machine, 2), BLOCKS_IN(ALONE_BYTES));
	medium_clear_faults(target);
	machine_remount(machine);
	expect_all(machine);
	pool_stop(machine);
}

static uint64_t offered(struct machine *machine)
{
	struct statvfs space;
	EXPECT_OK(fs_sync(machine->fs));
	fs_statfs_for(machine->fs, 2, &space);
	return space.f_bavail;
}

TEST(the_users_keep_some_room_and_get_all_of_it_back_with_the_disk)
{
	struct machine *machine = start(3, 2, 0);
	file_make(machine, "large", 0, 40 * MIB);
	file_make(machine, "filler", 0, 25 * MIB);
	uint64_t before = offered(machine), had = used_on(machine, 2);
	machine->options.rebuild_after_seconds = 60;
	mount_without_last(machine);
	runtime_pause(machine->runtime, HOUR);
	EXPECT_BETWEEN(used_on(machine, 2), BLOCKS_IN(ALONE_BYTES + MIB), had - BLOCKS_IN(MIB));
	EXPECT_BETWEEN(space_available(&machine->fs->space), BLOCKS_IN(MIB), BLOCKS_IN(4 * MIB));
	file_make(machine, "new", 60, 100 * KIB);
	EXPECT_OK(path_remove(machine, "filler"));
	runtime_pause(machine->runtime, 300 * SECOND);
	EXPECT_EQUAL(used_on(machine, 2), BLOCKS_IN(ALONE_BYTES));
	machine_remount(machine);
	runtime_pause(machine->runtime, 300 * SECOND);
	EXPECT_BETWEEN(offered(machine), (before + BLOCKS_IN(25 * MIB)) * 97 / 100, before + BLOCKS_IN(26 * MIB));
	expect_all(machine);
	pool_stop(machine);
}

/* The disk returns at any moment of the work, after a power cut or to the running volume, while a file is rewritten. */
TEST_SEEDS(a_return_or_a_power_cut_meanwhile_loses_nothing, 12)
{
	struct machine *machine = start(3 + seed % 2, 2 + (seed % 4 == 3), seed);
	unsigned last = machine->disk_count - 1;
	make_with(machine, "busy", 2, last, 60, 2 * MIB);
	uint64_t all = used_in_all(machine), left = dice_below(&machine->dice, used_on(machine, last));
	machine->options.rebuild_after_seconds = 10;
	mount_without_last(machine);
	struct inode *inode = file_open(machine, "busy");
	runtime_pause(machine->runtime, 10 * SECOND - (nanos)dice_below(&machine->dice, 5) * MILLISECOND);
	pattern_write(machine, inode, 61, MIB / 2, MIB);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
	for (unsigned round = 0; used_on(machine, last) > MAX(left, BLOCKS_IN(ALONE_BYTES)); round++) {
		EXPECT(round < 100000);
		runtime_pause(machine->runtime, 100 * MICROSECOND);
	}
	if (seed % 3) {
		machine_crash(machine);
		machine_mount(machine);
	} else {
		EXPECT_EQUAL(add_disk(machine, last), last);
	}
	expect_all(machine);
	EXPECT_EQUAL(used_in_all(machine), all);
	machine_remount(machine);
	inode = file_open(machine, "busy");
	pattern_expect(machine, inode, 60, 0, MIB / 2);
	pattern_expect(machine, inode, 61, MIB / 2, MIB);
	pattern_expect(machine, inode, 60, 3 * MIB / 2, MIB / 2);
	file_close(machine, inode);
	pool_stop(machine);
}
