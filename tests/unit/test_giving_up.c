/* Disks that the user gives up, and disks that come back: nothing is given up or erased unasked. */
#include "copies.h"
#include "pool/failure.h"

static void drop_out(struct machine *machine, unsigned device)
{
	EXPECT_OK(pool_fail_member(machine->fs->pool, device, -EIO, "it is told to"));
}

static void give_up(struct machine *machine, unsigned device)
{
	EXPECT_OK(fs_give_up(machine->fs, 1U << device, &machine->error));
	await_rebuilder(machine);
}

static int add(struct machine *machine, struct medium *medium, struct addition addition)
{
	return device_add(machine->fs, medium_open(medium, machine->runtime), &addition, &machine->error);
}

TEST(only_the_devices_that_are_named_are_given_up)
{
	struct machine *machine = pool_start((struct plan){.disks = 4, .copies = 2});
	struct pool *pool = machine->fs->pool;
	drop_out(machine, 3);
	drop_out(machine, 1);
	EXPECT_EQUAL(fs_give_up(machine->fs, 1 << 3 | 1 << 2, &machine->error), -ENODEV);
	EXPECT_EQUAL(pool_member_status(pool, 3), STATUS_FAILED);
	give_up(machine, 3);
	EXPECT_EQUAL(pool_member_status(pool, 1), STATUS_FAILED);
	EXPECT_EQUAL(device_revive(machine->fs, 1, &machine->error), 1);
	expect_protected(machine);
	EXPECT_EQUAL(machine->fs->space.devices[3].used, 0);
	pool_expect(machine);
	unplug(machine, 3);
	pool_stop(machine);
}

/* The owner has bet on the wrong disk: the one that was given up returns, and the other never does. */
TEST(a_copy_on_a_disk_that_was_given_up_stays_while_the_other_copy_is_away)
{
	struct machine *machine = pool_start((struct plan){.disks = 4, .copies = 2});
	unsigned devices = 0;
	for (unsigned number = 0; number < POOL_FILES && (!devices || (devices & 3) == 3); number++)
		devices = copy_devices(machine, pool_name(number).text, 0) |
			  copy_devices(machine, pool_name(number).text, 1);
	unsigned returning = (unsigned)__builtin_ctz(devices), dead = (unsigned)__builtin_ctz(devices & (devices - 1));
	drop_out(machine, returning);
	drop_out(machine, dead);
	give_up(machine, returning);
	EXPECT_EQUAL(add_disk(machine, returning), returning);
	fs_drop_cache(machine->fs);
	pool_expect(machine);
	give_up(machine, dead);
	expect_protected(machine);
	unplug(machine, dead);
	pool_stop(machine);
}

enum { FILES = 8, FILE_BLOCKS = 48 };

/* The pattern that each block must have; 0 for zeros. */
struct contents {
	uint64_t tags[FILES][FILE_BLOCKS];
};

/* A write to blocks that lie only on the absent disk may fail, and must then leave them as they were. */
static void change_something(struct machine *machine, struct contents *contents, uint64_t tag)
{
	static uint8_t bytes[FILE_BLOCKS * BLOCK_BYTES];
	unsigned file = (unsigned)dice_below(&machine->dice, FILES);
	uint64_t first = dice_below(&machine->dice, FILE_BLOCKS);
	uint64_t count = 1 + dice_below(&machine->dice, FILE_BLOCKS - first);
	struct inode *inode = file_open(machine, pool_name(file).text);
	if (dice_one_in(&machine->dice, 4)) {
		EXPECT_OK(fs_truncate(machine->fs, inode, first * BLOCK_BYTES));
		EXPECT_OK(fs_truncate(machine->fs, inode, FILE_BLOCKS * BLOCK_BYTES));
		memset(&contents->tags[file][first], 0, (FILE_BLOCKS - first) * sizeof(uint64_t));
	} else {
		pattern_fill(bytes, tag, first * BLOCK_BYTES, count * BLOCK_BYTES);
		int64_t written = file_write(machine, inode, first * BLOCK_BYTES, count * BLOCK_BYTES, bytes);
		for (int64_t index = 0; index < written / (int64_t)BLOCK_BYTES; index++)
			contents->tags[file][first + (uint64_t)index] = tag;
	}
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
}

/* It comes back by device_add, at a mount, or at a read-only mount. Without checksums only the maps protect us. */
TEST_SEEDS(a_disk_that_was_given_up_returns_its_files_and_no_stale_bytes, 24)
{
	struct machine *machine = machine_start((struct plan){seed, .disks = 3, .disk_bytes = DISK_BYTES});
	struct contents contents;
	unsigned away = seed / 3 % 3, others = 7 & ~(1U << away);
	machine->options.write.no_checksums = seed % 2;
	machine_remount(machine);
	for (unsigned file = 0; file < FILES; file++) {
		make_on(machine, pool_name(file).text, file < 4 ? away : file % 3, 1, FILE_BLOCKS * BLOCK_BYTES);
		if (file % 2)
			set_copies(machine, pool_name(file).text, 2);
		for (unsigned block = 0; block < FILE_BLOCKS; block++)
			contents.tags[file][block] = 1;
	}
	make_on(machine, "untouched", away, 99, MIB);
	await_rebuilder(machine);
	machine_unmount(machine);
	EXPECT_OK(try_mount_with(machine, others));
	for (unsigned step = 0; step < 16; step++) {
		if (step == 4)
			EXPECT_OK(fs_give_up(machine->fs, 1U << away, &machine->error));
		change_something(machine, &contents, 2 + step);
	}
	EXPECT_OK(fs_sync(machine->fs));
	if (seed % 3) {
		machine_crash(machine);
		machine->options.read_only = seed % 3 == 2;
		machine_mount(machine);
	} else {
		EXPECT_EQUAL(add(machine, machine->media[away], (struct addition){.force = true}), away);
	}
	for (unsigned round = 0; round < 2; round++) {
		fs_drop_cache(machine->fs);
		file_expect(machine, "untouched", 99, MIB);
		for (unsigned file = 0; file < FILES; file++) {
			struct inode *inode = file_open(machine, pool_name(file).text);
			for (unsigned block = 0; block < FILE_BLOCKS; block++)
				pattern_expect(machine, inode, contents.tags[file][block], block * BLOCK_BYTES,
					       BLOCK_BYTES);
			file_close(machine, inode);
		}
		machine->options.read_only = false;
		machine_remount(machine);
	}
	expect_protected(machine);
	pool_stop(machine);
}

static void cut_and_mount(void *context, struct medium *medium, const struct disk_command *command)
{
	if (command->op == DISK_READ)
		return;
	struct machine *after = machine_copy(context);
	machine_cut_power(after);
	machine_mount(after);
	pool_expect(after);
	pool_stop(after);
}

TEST_EACH(taking_back_a_disk_that_was_given_up_survives_every_cut, 2)
{
	struct machine *machine = pool_start((struct plan){.disks = 3});
	drop_out(machine, 2 * row);
	give_up(machine, 2 * row);
	for (unsigned index = 0; index < 3; index++) {
		machine->media[index]->observer = cut_and_mount;
		machine->media[index]->observer_context = machine;
	}
	EXPECT_EQUAL(add_disk(machine, 2 * row), 2 * row);
	for (unsigned index = 0; index < 3; index++)
		machine->media[index]->observer = NULL;
	pool_stop(machine);
}

TEST(a_mount_leaves_a_disk_that_was_given_up_alone_once_nothing_needs_it)
{
	struct machine *machine = pool_start((struct plan){.disks = 3, .copies = 2});
	drop_out(machine, 1);
	give_up(machine, 1);
	uint64_t writes = machine->media[1]->counters.writes;
	machine_remount(machine);
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, 1), STATUS_LOST);
	EXPECT(!machine->media[1]->open && machine->media[1]->counters.writes == writes);
	unplug(machine, 1);
	pool_stop(machine);
}

enum doubt {
	DIVERGED,
	GIVEN_UP_AND_DIVERGED,
	OUTDATED_UNSUMMED,
	STILL_OPEN,
	LABEL_WIPED,
	LABEL_ROTTED,
	UNREADABLE,
	DOUBTS
};

static int wipe_nothing(struct runtime *runtime, struct disk *disk, bool force, struct error *error)
{
	FAIL("%s was to be wiped", disk->name);
}

TEST_EACH(a_member_that_cannot_be_taken_back_is_overwritten_only_with_erase, DOUBTS)
{
	struct machine *machine = pool_start((struct plan){.disks = 2});
	struct medium *old = medium_copy(machine->media[1], 0), *member = machine->media[1];
	machine->fs->options.write.no_checksums = row == OUTDATED_UNSUMMED;
	make_on(machine, "only", 1, 50, MIB);
	machine_unmount(machine);
	if (row == DIVERGED || row == GIVEN_UP_AND_DIVERGED) {
		EXPECT_OK(try_mount_with(machine, 2));
		machine_unmount(machine);
	}
	if (row == LABEL_WIPED)
		medium_poke(member, 0, (uint8_t[BLOCK_BYTES]){0});
	if (row == LABEL_ROTTED)
		medium_flip_bit(member, 0, 800);
	if (row == UNREADABLE) {
		medium_add_fault(member, 0, 1, FAULT_UNREADABLE);
		medium_add_fault(member, member->blocks - 1, 1, FAULT_UNREADABLE);
	}
	EXPECT_OK(try_mount_with(machine, row == STILL_OPEN ? 3 : 1));
	if (row == GIVEN_UP_AND_DIVERGED)
		give_up(machine, 1);
	struct medium *disk = row == OUTDATED_UNSUMMED || row == STILL_OPEN ? old : member;
	uint64_t writes = disk->counters.writes;
	EXPECT(add(machine, disk, (struct addition){.force = true, .wipe = wipe_nothing}) < 0);
	EXPECT(disk->counters.writes == writes && strstr(machine->error.text, "--erase"));
	EXPECT_EQUAL(add(machine, disk, (struct addition){.erase = true}), 2);
	machine_unmount(machine);
	medium_free(old);
	machine_stop(machine);
}
