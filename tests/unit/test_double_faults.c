/* A second fault that comes while the volume is still dealing with the first. */
#include "copies.h"
#include "fs/health.h"
#include "pool/failure.h"
#include "repair/safety.h"
#include "tamper.h"
#include "write/move.h"

static struct medium *medium_of(struct machine *machine, uint64_t address)
{
	return machine->media[address_device(address)];
}

static void rot(struct machine *machine, uint64_t address)
{
	medium_flip_bit(medium_of(machine, address), address_block(address), 1);
}

static void spoil(struct machine *machine, uint64_t address, uint64_t blocks, enum fault fault)
{
	medium_add_fault(medium_of(machine, address), address_block(address), blocks, fault);
}

/* Intents that stay */

/* Leaves "file" with an intent that a mount has settled, but for block 0, which no disk can read. */
static struct machine *start_with_an_intent_that_stays(unsigned copies, uint64_t addresses[])
{
	struct machine *machine = machine_start((struct plan){.disks = copies, .copies = copies});
	file_make(machine, "file", 1, MIB);
	EXPECT_OK(fs_sync(machine->fs));
	for (unsigned copy = 0; copy < copies; copy++)
		addresses[copy] = copy_address(machine, "file", copy, 0);
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 2, 0, MIB);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
	machine_crash(machine);
	for (unsigned copy = 0; copy < copies; copy++)
		spoil(machine, addresses[copy], 1, FAULT_UNREADABLE);
	machine_mount(machine);
	machine_unmount(machine);
	return machine;
}

TEST(rot_under_an_intent_that_stayed_does_not_pass_for_a_torn_block)
{
	uint64_t address;
	struct machine *machine = start_with_an_intent_that_stays(1, &address);
	rot(machine, address + 5);
	machine_mount(machine);
	struct inode *inode = file_open(machine, "file");
	EXPECT_EQUAL(file_read(machine, inode, 5 * BLOCK_BYTES, 1, (char[1]){0}), -EIO);
	file_close(machine, inode);
	machine_stop(machine);
}

TEST(rot_under_an_intent_that_stayed_does_not_displace_a_copy_that_is_away)
{
	uint64_t addresses[2];
	struct machine *machine = start_with_an_intent_that_stays(2, addresses);
	struct medium *away = medium_of(machine, addresses[1]);
	rot(machine, addresses[0] + 5);
	machine->media[address_device(addresses[1])] = NULL;
	machine->options.degraded = true;
	machine_mount(machine);
	machine_unmount(machine);
	machine->media[address_device(addresses[1])] = away;
	medium_clear_faults(away);
	machine_mount(machine);
	file_expect(machine, "file", 2, MIB);
	machine_stop(machine);
}

/* Lowering copies= */

static struct machine *start_with_two_copies(void)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .copies = 2});
	file_make(machine, "file", 1, MIB);
	machine_remount(machine);
	return machine;
}

TEST(a_surplus_copy_on_a_disk_that_is_away_stays_while_the_other_is_bad)
{
	struct machine *machine = start_with_two_copies();
	unsigned away = address_device(copy_address(machine, "file", 1, 0));
	rot(machine, copy_address(machine, "file", 0, 5));
	EXPECT_OK(pool_fail_member(machine->fs->pool, away, -EIO, "it is told to"));
	set_copies(machine, "file", 1);
	await_rebuilder(machine);
	EXPECT_EQUAL(device_revive(machine->fs, away, &machine->error), (int)away);
	expect_protected(machine);
	file_expect(machine, "file", 1, MIB);
	pool_stop(machine);
}

TEST(a_surplus_copy_is_searched_to_the_end_of_its_bad_area_before_it_is_dropped)
{
	enum { BOTH_BAD = 40, ONE_BAD = 60 };
	struct machine *machine = start_with_two_copies();
	spoil(machine, copy_address(machine, "file", 0, 0), ONE_BAD, FAULT_UNREADABLE);
	spoil(machine, copy_address(machine, "file", 1, 0), BOTH_BAD, FAULT_UNREADABLE);
	set_copies(machine, "file", 1);
	await_rebuilder(machine);
	machine_remount(machine);
	struct inode *inode = file_open(machine, "file");
	for (uint64_t block = BOTH_BAD; block < ONE_BAD; block++)
		pattern_expect(machine, inode, 1, block * BLOCK_BYTES, BLOCK_BYTES);
	file_close(machine, inode);
	machine_stop(machine);
}

/* Moves */

TEST(a_move_that_outlasts_the_wait_for_it_leaves_its_result_alone)
{
	struct machine *machine = start_with_two_copies();
	struct fs *fs = machine->fs;
	struct inode *inode = file_open(machine, "file");
	struct move_result result = {0};
	move_heal(&fs->writer, inode, 0, 0, 16, &result);
	EXPECT_OK(store_end_writing(&fs->store));
	EXPECT_EQUAL(move_wait(&fs->writer, inode, &result), -EROFS);
	EXPECT_OK(store_begin_writing(&fs->store));
	EXPECT_OK(fs_sync(fs));
	EXPECT_EQUAL(result.moved_blocks, 0);
	file_close(machine, inode);
	pool_stop(machine);
}

/* A disk that was given up, and is still plugged in */

enum ailment { TAKES_NO_WRITES, TAKES_NO_NEW_NAME, TAKES_NO_NEW_LABEL, TAKES_NO_FLUSH, DIES_MEANWHILE, AILMENTS };

TEST_EACH(a_disk_that_was_given_up_and_still_fails_stays_given_up, 2 * AILMENTS)
{
	struct machine *machine = pool_start((struct plan){.disks = 3});
	unsigned device = row / AILMENTS * 2;
	enum ailment ailment = row % AILMENTS;
	struct medium *medium = machine->media[device];
	make_on(machine, "only", device, 50, MIB);
	EXPECT_OK(pool_fail_member(machine->fs->pool, device, -EIO, "it is told to"));
	EXPECT_OK(fs_give_up(machine->fs, 1U << device, &machine->error));
	if (ailment == TAKES_NO_NEW_NAME)
		EXPECT_OK(devices_rename(machine->fs, "new", &machine->error));
	machine_unmount(machine);
	if (ailment <= TAKES_NO_NEW_LABEL)
		medium_add_fault(medium, 0, medium->blocks, FAULT_NO_ROOM);
	if (ailment == TAKES_NO_NEW_LABEL)
		medium_add_fault(medium, 0, 1, FAULT_BROKEN);
	medium->flushes_fail = ailment == TAKES_NO_FLUSH;
	medium->cut_at_flush = ailment == DIES_MEANWHILE ? medium->counters.flushes + 4 : 0;
	machine_mount(machine);
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, device), STATUS_LOST);
	machine_crash(machine);
	unplug(machine, device);
	machine_mount(machine);
	machine_stop(machine);
}

/* A disk that fails while it is being removed */

static struct machine *start_failing_removal(struct job **job)
{
	struct machine *machine = pool_start((struct plan){.disks = 4, .copies = 2});
	*job = begin_removal(machine, 3);
	EXPECT_OK(pool_fail_member(machine->fs->pool, 3, -EIO, "it is told to"));
	return machine;
}

/* The second time a new disk has got its number. */
TEST_EACH(a_removal_ends_when_its_disk_is_given_up, 2)
{
	struct job *job;
	struct machine *machine = start_failing_removal(&job);
	EXPECT_OK(fs_give_up(machine->fs, 1 << 3, &machine->error));
	expect_protected(machine);
	if (row) {
		plug_in(machine, DISK_BYTES);
		EXPECT_EQUAL(add_disk(machine, 4), 3);
	}
	EXPECT_EQUAL(migrate(machine, job), -ENODEV);
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, 3), row ? STATUS_ACTIVE : STATUS_LOST);
	pool_expect(machine);
	unplug(machine, 3);
	pool_stop(machine);
}

TEST(a_disk_that_returns_during_its_removal_takes_no_new_data)
{
	struct job *job;
	struct machine *machine = start_failing_removal(&job);
	EXPECT_EQUAL(device_revive(machine->fs, 3, &machine->error), 3);
	EXPECT(!space_device_is_open(&machine->fs->space, 3));
	EXPECT_OK(migrate(machine, job));
	pool_expect(machine);
	unplug(machine, 3);
	pool_stop(machine);
}

/* A disk that is away */

static int walk_to_the_end(struct machine *machine)
{
	struct safety_walk walk = {0};
	int result;
	while (!(result = safety_walk_step(machine->fs, &walk)))
		continue;
	return result;
}

TEST(a_lost_node_does_not_keep_a_dead_disk_from_being_given_up_after_fsck)
{
	struct sample sample;
	struct machine *machine = sample_create((struct plan){.disks = 2, .copies = 2}, &sample);
	destroy_node(machine, peek_node_block(machine, item_key(ITEM_INODE, sample.many + SAMPLE_MANY / 2, 0), 0));
	unplug(machine, 1);
	machine->options.degraded = machine->options.read_only = true;
	machine_mount(machine);
	EXPECT_EQUAL(walk_to_the_end(machine), -EIO);
	machine_unmount(machine);
	EXPECT_OK(machine_check(machine, (struct check_settings){.repair = true, .degraded = true}).status);
	machine_mount(machine);
	EXPECT_EQUAL(walk_to_the_end(machine), -ENOENT);
	EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	pool_stop(machine);
}

static void add_or_read(struct machine *machine, unsigned index, void *context)
{
	bool *added = context;
	if (!index) {
		EXPECT_EQUAL(add_disk(machine, 2), 2);
		*added = true;
		return;
	}
	struct inode *inode = file_open(machine, "file");
	for (; !*added; runtime_pause(machine->runtime, 100 * MICROSECOND))
		(void)!file_read(machine, inode, 0, 1, (char[1]){0});
	file_close(machine, inode);
}

TEST(a_read_while_a_disk_returns_does_not_take_an_overwrite_for_damage)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .disk_bytes = DISK_BYTES});
	make_on(machine, "file", 2, 1, MIB);
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 2, 0, MIB);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
	machine_crash(machine);
	struct medium *away = machine->media[2];
	machine->media[2] = NULL;
	machine->options.degraded = true;
	machine_mount(machine);
	machine->media[2] = away;
	machine_run(machine, 2, add_or_read, &(bool){false});
	file_expect(machine, "file", 2, MIB);
	EXPECT(!health_is_damaged(machine->fs, number_of(machine, "file")));
	pool_stop(machine);
}
