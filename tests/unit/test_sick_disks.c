/* Disks that fail one area after the other: sparing them, draining them, replacing them, and setting them aside. */
#include "copies.h"
#include "fs/health.h"
#include "maint/drainer.h"
#include "maint/forfeit.h"
#include "pool/failure.h"
#include "pool/labels.h"
#include "sched/hindrance.h"

static enum member_status status_of(const struct machine *machine, unsigned device)
{
	return pool_member_status(machine->fs->pool, device);
}

static void break_block(struct machine *machine, const char *path, unsigned copy, uint64_t logical, enum fault fault)
{
	uint64_t address = copy_address(machine, path, copy, logical);
	medium_add_fault(machine->media[address_device(address)], address_block(address), 1, fault);
}

static int replace(struct machine *machine, unsigned device)
{
	plug_in(machine, machine->media[device]->blocks * BLOCK_BYTES)->drive = machine->media[device]->drive;
	unsigned heir = machine->disk_count - 1;
	EXPECT_EQUAL(add_disk(machine, heir), heir);
	return migrate(machine, removal_start(machine->fs, device, heir));
}

static bool has_label(const struct medium *medium)
{
	uint8_t block[BLOCK_BYTES];
	struct label label;
	medium_peek(medium, 0, block);
	return !label_decode(&label, block);
}

/* A bad area */

TEST_EACH(a_bad_area_of_64_MiB_in_half_of_a_mirror_gets_at_most_16_commands, 8)
{
	bool replaces = row & 1, slowly = row & 2;
	struct machine *machine = machine_start((struct plan){
		.disks = 2, .copies = 2, .disk_bytes = GIB, .cache_bytes = 128 * MIB, .drive = "desktop"});
	make_on(machine, "file", 0, 0, 96 * MIB);
	machine_remount(machine);
	drainer_start(machine->fs);
	struct medium *medium = machine->media[0];
	medium_add_fault(medium, address_block(copy_address(machine, "file", 0, BLOCKS_IN(9 * MIB) + 3)),
			 BLOCKS_IN(64 * MIB), row & 4 ? FAULT_BROKEN : FAULT_UNREADABLE);
	medium->failure_delay = slowly ? 7 * SECOND : 0;
	nanos began = runtime_now(machine->runtime);
	if (replaces)
		EXPECT_OK(replace(machine, 0));
	else
		file_expect(machine, "file", 0, 96 * MIB);
	if (!replaces)
		EXPECT_BETWEEN(runtime_now(machine->runtime) - began, 0, 3 * SECOND);
	runtime_pause(machine->runtime, 120 * SECOND);
	EXPECT_BETWEEN(medium->counters.errors, 1, 16);
	EXPECT_EQUAL(machine->fs->health->files.count, 0);
	EXPECT_EQUAL(machine->fs->meta.backlog.inodes, 0);
	machine_stop(machine);
}

TEST(a_write_that_succeeds_beyond_a_bad_area_hides_it_only_until_the_next_failure)
{
	struct bad_areas known = {0};
	for (uint64_t block = 0; block <= 4000; block = MAX(block + 100, known.areas[0].end))
		bad_areas_note(&known, DISK_READ, block, 100, true, 0);
	uint64_t end = known.areas[0].end;
	bad_areas_note(&known, DISK_WRITE, end - 10, 1, false, 0);
	bad_areas_note(&known, DISK_READ, end - 500, 1, true, 0);
	EXPECT(bad_areas_cover(&known, DISK_READ, end - 499, 0));
}

/* Draining by itself */

enum { SPOTS = SICK_FAILURES + 2 };

/* The file "spotted" is on disk 0, with a bad sector in each of its megabytes. */
static struct machine *start_spotted(struct plan plan)
{
	struct machine *machine = pool_start(plan);
	make_on(machine, "spotted", 0, 50, SPOTS * MIB);
	machine_remount(machine);
	drainer_start(machine->fs);
	for (unsigned spot = 0; spot < SPOTS; spot++)
		break_block(machine, "spotted", 0, BLOCKS_IN(spot * MIB) + 100, FAULT_UNREADABLE);
	return machine;
}

static void read_spot(struct machine *machine, unsigned spot)
{
	struct inode *inode = file_open(machine, "spotted");
	(void)!file_read(machine, inode, spot * MIB + 100 * BLOCK_BYTES, 1, (char[1]){0});
	file_close(machine, inode);
}

static void await_drainer(struct machine *machine)
{
	do
		runtime_pause(machine->runtime, 15 * SECOND);
	while (drainer_is_busy(machine->fs));
}

TEST_EACH(a_disk_that_keeps_failing_is_drained_also_across_a_power_cut, 4)
{
	struct machine *machine = start_spotted(
		(struct plan){.seed = row, .disks = 3, .copies = 2, .disk_bytes = 256 * MIB, .shuffle = true});
	EXPECT_EQUAL(scrub_all(machine).totals.counts.damaged_bytes, 0);
	if (row) {
		while (!(machine->fs->store.state.members[0].flags & MEMBER_FAILING))
			runtime_pause(machine->runtime, MILLISECOND);
		runtime_pause(machine->runtime, row * row * 20 * MILLISECOND);
		machine_crash(machine);
		machine_mount(machine);
		drainer_start(machine->fs);
	}
	await_drainer(machine);
	EXPECT_EQUAL(status_of(machine, 0), STATUS_DRAINING);
	EXPECT_EQUAL(machine->fs->space.devices[0].used, 0);
	EXPECT(!pool_is_mirror(machine->fs->pool, 0));
	expect_protected(machine);
	file_expect(machine, "spotted", 50, SPOTS * MIB);
	pool_expect(machine);

	EXPECT_OK(device_set_draining(machine->fs, 0, false, &machine->error));
	await_drainer(machine);
	EXPECT_EQUAL(status_of(machine, 0), STATUS_ACTIVE);
	pool_stop(machine);
}

TEST(draining_moves_what_can_be_read_of_a_sole_copy_and_gives_nothing_up)
{
	struct machine *machine = start_spotted((struct plan){.disks = 2, .disk_bytes = 256 * MIB});
	for (unsigned spot = 0; spot < SICK_FAILURES; spot++)
		read_spot(machine, spot);
	await_drainer(machine);
	EXPECT_EQUAL(status_of(machine, 0), STATUS_DRAINING);
	EXPECT_BETWEEN(machine->fs->space.devices[0].used, SPOTS, BLOCKS_IN(SPOTS * MIB));
	EXPECT_BETWEEN(machine->media[0]->counters.errors, SPOTS, 6 * SPOTS);
	medium_clear_faults(machine->media[0]);
	file_expect(machine, "spotted", 50, SPOTS * MIB);
	pool_expect(machine);
	pool_stop(machine);
}

static struct machine *start_condemned(void)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .disk_bytes = 256 * MIB});
	make_on(machine, "file", 0, 50, 2 * MIB);
	EXPECT_OK(device_condemn(machine->fs, 0, &machine->error));
	EXPECT_EQUAL(copy_devices(machine, "file", 0), 1);
	return machine;
}

TEST(draining_goes_around_a_bad_area_of_the_other_disk)
{
	/* A first run shows where the file will go. */
	struct machine *machine = start_condemned();
	drainer_start(machine->fs);
	await_drainer(machine);
	uint64_t address = copy_address(machine, "file", 0, 0);
	EXPECT_EQUAL(address_device(address), 1);
	machine_stop(machine);

	machine = start_condemned();
	medium_add_fault(machine->media[1], address_block(address), BLOCKS_IN(6 * MIB), FAULT_BROKEN);
	drainer_start(machine->fs);
	runtime_pause(machine->runtime, 3600 * SECOND);
	EXPECT(machine->media[1]->counters.errors);
	EXPECT_EQUAL(machine->fs->space.devices[0].used, 0);
	machine_remount(machine);
	file_expect(machine, "file", 50, 2 * MIB);
	pool_stop(machine);
}

TEST(a_file_does_not_move_to_a_disk_that_failed_after_taking_it)
{
	struct machine *machine = machine_start((struct plan){.disks = 2, .disk_bytes = 256 * MIB});
	struct fs *fs = machine->fs;
	make_on(machine, "file", 0, 50, MIB);
	struct inode *inode = file_open(machine, "file");
	struct extent target;
	struct move_result moved = {0};
	struct place_request request = {PLACE_AT, BLOCKS_IN(MIB), .goal = address_of(1, BLOCKS_IN(100 * MIB))};
	EXPECT_OK(place(&fs->placer, &request, &target));
	EXPECT_OK(move_range(&fs->writer, inode, &target, MOVE_PLAIN, QUEUE_LONG, &moved));
	runtime_pause(machine->runtime, SECOND / 2);
	struct transfers flush = {.runtime = fs->runtime, .class = QUEUE_LONG};
	transfers_add_flush(&flush, pool_queue(fs->pool, 1), pool_queue(fs->pool, 1)->written);
	EXPECT_OK(transfers_wait(&flush));
	EXPECT(moved.pending);
	machine->media[1]->dead = true;
	EXPECT_OK(pool_fail_member(fs->pool, 1, -EIO, "the test says so"));
	EXPECT_OK(move_wait(&fs->writer, inode, &moved));
	file_close(machine, inode);
	EXPECT_EQUAL(copy_devices(machine, "file", 0), 1);
	EXPECT_EQUAL(moved.failed_blocks, BLOCKS_IN(MIB));
	machine->media[1]->dead = false;
	machine_remount(machine);
	file_expect(machine, "file", 50, MIB);
	pool_stop(machine);
}

TEST(one_bad_sector_drains_no_disk_however_often_it_is_read)
{
	struct machine *machine = start_spotted((struct plan){.disks = 2, .disk_bytes = 256 * MIB});
	for (unsigned count = 0; count < 5 * SICK_FAILURES; count++)
		read_spot(machine, 1);
	await_drainer(machine);
	EXPECT_BETWEEN(machine->media[0]->counters.errors, 5 * SICK_FAILURES, 1000);
	EXPECT_EQUAL(status_of(machine, 0), STATUS_ACTIVE);
	machine_stop(machine);
}

enum obstacle { TOO_FEW_DISKS, AN_EMPTY_DIRECTORY_WANTS_MORE, NO_ROOM, A_DISK_IS_AWAY, OBSTACLES };

TEST_EACH(a_disk_is_not_drained_where_that_would_lower_protection_or_fill_the_others, OBSTACLES)
{
	struct machine *machine = start_spotted((struct plan){.disks = row == A_DISK_IS_AWAY ? 3 : 2,
							      .copies = row == TOO_FEW_DISKS ? 2 : 1,
							      .disk_bytes = 256 * MIB});
	if (row == AN_EMPTY_DIRECTORY_WANTS_MORE) {
		EXPECT_OK(path_create(machine, "precious", S_IFDIR | 0755));
		set_copies(machine, "precious", 2);
	} else if (row == NO_ROOM) {
		make_on(machine, "filler", 1, 0, space_device_free(&machine->fs->space, 1) * BLOCK_BYTES - 15 * MIB);
	} else if (row == A_DISK_IS_AWAY) {
		EXPECT_OK(device_take_offline(machine->fs, 2, true, &machine->error));
	}
	scrub_all(machine);
	await_drainer(machine);
	EXPECT(queue_is_sick(pool_queue(machine->fs->pool, 0)));
	EXPECT_EQUAL(status_of(machine, 0), STATUS_ACTIVE);
	EXPECT_EQUAL(unit_logged("it is not drained"), 1);
	if (row == NO_ROOM) {
		EXPECT_OK(path_remove(machine, "filler"));
		EXPECT_OK(fs_sync(machine->fs));
		await_drainer(machine);
		EXPECT_EQUAL(status_of(machine, 0), STATUS_DRAINING);
	}
	machine_stop(machine);
}

/* Replacing a disk that has a bad block of a file with one copy */

static struct machine *start_with_sole_copy_on(const char *drive)
{
	struct machine *machine = pool_start((struct plan){.disks = 2, .drive = drive});
	make_on(machine, "file", 0, 50, MIB);
	machine_remount(machine);
	return machine;
}

static struct machine *start_with_sole_copy(void)
{
	return start_with_sole_copy_on(NULL);
}

static void expect_only_blocks_lost(struct machine *machine, uint64_t first, uint64_t end)
{
	struct inode *inode = file_open(machine, "file");
	pattern_expect(machine, inode, 50, 0, first * BLOCK_BYTES);
	for (uint64_t block = first; block < end; block++)
		EXPECT_EQUAL(file_read(machine, inode, block * BLOCK_BYTES, 1, (char[1]){0}), -EIO);
	pattern_expect(machine, inode, 50, end * BLOCK_BYTES, MIB - end * BLOCK_BYTES);
	EXPECT_EQUAL(health_is_damaged(machine->fs, inode->number), first < end);
	file_close(machine, inode);
}

TEST_EACH(replace_gives_up_only_the_bad_blocks_and_leaves_the_disk_unerased, 3)
{
	struct machine *machine = start_with_sole_copy();
	uint64_t end = row == 1 ? 20 : 8;
	for (uint64_t block = 7; block < end && row < 2; block++)
		break_block(machine, "file", 0, block, FAULT_UNREADABLE);
	if (row == 2)
		medium_flip_bit(machine->media[0], address_block(copy_address(machine, "file", 0, 7)), 0);
	EXPECT_OK(replace(machine, 0));
	EXPECT(has_label(machine->media[0]));
	unplug(machine, 0);
	machine_remount(machine);
	expect_only_blocks_lost(machine, 7, end);
	pool_expect(machine);
	struct inode *inode = file_open(machine, "file");
	pattern_write(machine, inode, 50, 0, MIB);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
	expect_only_blocks_lost(machine, 0, 0);
	pool_stop(machine);
}

TEST(replace_saves_the_neighbours_of_a_bad_block_that_takes_long_to_fail)
{
	struct machine *machine = start_with_sole_copy_on("desktop");
	break_block(machine, "file", 0, 7, FAULT_UNREADABLE);
	machine->media[0]->failure_delay = 7 * SECOND;
	EXPECT_OK(replace(machine, 0));
	EXPECT_BETWEEN(machine->media[0]->counters.errors, 3, 8);
	unplug(machine, 0);
	expect_only_blocks_lost(machine, 7, 8);
	pool_stop(machine);
}

struct flaky {
	uint64_t block;
	unsigned tries, failures; /* of commands for that block alone; how many of them fail before it recovers */
	bool goes_away;		  /* then the whole disk fails instead */
};

static void count_tries(void *context, struct medium *medium, const struct disk_command *command)
{
	struct flaky *flaky = context;
	if (command->op != DISK_READ || command->block != flaky->block || command->blocks != 1 ||
	    flaky->tries++ != flaky->failures)
		return;
	medium_clear_faults(medium);
	medium->dead = flaky->goes_away;
}

/* The move itself tries the block once, so the last of these rows has it fail twice for the judging. */
TEST_EACH(a_block_is_not_given_up_if_it_can_be_read_again_or_its_disk_goes_away, 6)
{
	struct machine *machine = start_with_sole_copy();
	struct medium *medium = machine->media[0];
	struct flaky flaky = {address_block(copy_address(machine, "file", 0, 7)), .failures = row / 2,
			      .goes_away = row % 2};
	break_block(machine, "file", 0, 7, FAULT_UNREADABLE);
	medium->observer = count_tries;
	medium->observer_context = &flaky;
	EXPECT_EQUAL(replace(machine, 0) < 0, flaky.goes_away);
	EXPECT(flaky.tries > flaky.failures);
	EXPECT_EQUAL(has_label(medium), flaky.goes_away);
	EXPECT_EQUAL(unit_logged("is given up"), 0);
	medium->dead = false;
	if (!flaky.goes_away)
		unplug(machine, 0);
	machine_remount(machine);
	file_expect(machine, "file", 50, MIB);
	pool_stop(machine);
}

TEST(a_block_is_not_given_up_while_its_other_copy_is_on_a_disk_that_is_away)
{
	struct machine *machine = machine_start((struct plan){.disks = 3, .copies = 2});
	make_on(machine, "file", 0, 50, MIB);
	machine_remount(machine);
	unsigned other = address_device(copy_address(machine, "file", 1, 0));
	EXPECT_OK(device_take_offline(machine->fs, other, false, &machine->error));
	break_block(machine, "file", 0, 7, FAULT_BROKEN);
	EXPECT_EQUAL(replace(machine, 0), -EIO);
	EXPECT_EQUAL(add_disk(machine, other), other);
	file_expect(machine, "file", 50, MIB);
	EXPECT_OK(migrate(machine, removal_start(machine->fs, 0, 3)));
	unplug(machine, 0);
	expect_protected(machine);
	pool_stop(machine);
}

TEST(a_replace_that_is_cut_off_after_giving_up_a_block_still_leaves_the_disk_unerased)
{
	struct machine *machine = start_with_sole_copy();
	break_block(machine, "file", 0, 7, FAULT_UNREADABLE);
	plug_in(machine, DISK_BYTES);
	EXPECT_EQUAL(add_disk(machine, 2), 2);
	struct forfeit forfeit = {0};
	struct job *job = begin_removal(machine, 0);
	while (!job->mover.damaged.map.count)
		EXPECT_EQUAL(job_step(job), JOB_MORE);
	forfeit.files = &job->mover.damaged;
	while (forfeit_step(machine->fs, &forfeit, &machine->error) == 1)
		continue;
	job_free(job);
	EXPECT_OK(fs_sync(machine->fs));
	machine_crash(machine);
	machine_mount(machine);
	EXPECT_OK(drain(machine, 0));
	EXPECT(has_label(machine->media[0]));
	unplug(machine, 0);
	expect_only_blocks_lost(machine, 7, 8);
	pool_stop(machine);
}

/* Offline */

TEST_EACH(an_offline_member_is_left_untouched_until_it_is_added_again, 6)
{
	unsigned victim = row % 3;
	struct machine *machine = pool_start((struct plan){.disks = 3, .copies = 2});
	make_on(machine, "file", victim, 50, MIB);
	EXPECT_OK(device_take_offline(machine->fs, victim, false, &machine->error));
	EXPECT(!machine->media[victim]->open);
	struct medium_counters before = machine->media[victim]->counters;
	file_make(machine, "file", 51, MIB);
	EXPECT_OK(fs_sync(machine->fs));
	if (row / 3) {
		machine_crash(machine);
		before = machine->media[victim]->counters;
	} else {
		machine_unmount(machine);
	}

	struct medium *medium = machine->media[victim];
	machine->media[victim] = NULL;
	machine_mount(machine);
	machine_unmount(machine);
	machine->media[victim] = medium;
	machine_mount(machine);
	EXPECT(!machine->fs->options.read_only && !medium->open);
	pool_expect(machine);
	EXPECT_EQUAL(scrub_all(machine).totals.counts.damaged_bytes, 0);
	EXPECT_EQUAL(medium->counters.writes + medium->counters.flushes, before.writes + before.flushes);

	EXPECT_EQUAL(add_disk(machine, victim), victim);
	machine_remount(machine);
	EXPECT_EQUAL(status_of(machine, victim), STATUS_ACTIVE);
	file_expect(machine, "file", 51, MIB);
	expect_protected(machine);
	pool_stop(machine);
}

TEST(offline_needs_force_for_a_sole_copy_and_never_takes_the_last_mirror)
{
	struct machine *machine = start_with_sole_copy();
	EXPECT_EQUAL(device_take_offline(machine->fs, 0, false, &machine->error), -EBUSY);
	EXPECT_EQUAL(status_of(machine, 0), STATUS_ACTIVE);
	EXPECT_OK(device_take_offline(machine->fs, 0, true, &machine->error));
	EXPECT_EQUAL(device_take_offline(machine->fs, 1, true, &machine->error), -EBUSY);
	EXPECT_EQUAL(device_take_offline(machine->fs, 5, true, &machine->error), -ENODEV);
	machine_remount(machine);
	EXPECT_EQUAL(add_disk(machine, 0), 0);
	file_expect(machine, "file", 50, MIB);
	pool_stop(machine);
}

TEST(a_hung_disk_is_taken_offline_without_waiting_for_it)
{
	struct machine *machine = pool_start((struct plan){.disks = 2, .copies = 2});
	machine_remount(machine);
	medium_hang(machine->media[0], true);
	pool_expect(machine);
	file_make(machine, "new", 50, MIB);
	runtime_pause(machine->runtime, 25 * SECOND);
	nanos began = runtime_now(machine->runtime);
	EXPECT_OK(device_take_offline(machine->fs, 0, false, &machine->error));
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_BETWEEN(runtime_now(machine->runtime) - began, 0, 3 * SECOND);
	EXPECT(machine->media[0]->open);
	machine_end_hangs(machine);
	EXPECT_EQUAL(add_disk(machine, 0), 0);
	expect_protected(machine);
	pool_stop(machine);
}
