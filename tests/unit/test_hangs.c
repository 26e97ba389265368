/* Disks that stop answering without failing, or answer slowly. */
#include "copies.h"
#include "jobs.h"
#include "maint/resilverer.h"
#include "sched/hindrance.h"

static const nanos timeout = 60 * SECOND;

static nanos now(const struct machine *machine)
{
	return runtime_now(machine->runtime);
}

/* The files "0" to "11" have their first copy on the victim. Nothing of them is cached, nor is their metadata. */
static struct machine *start_with_files_on(unsigned victim, struct plan plan, uint64_t bytes)
{
	plan.copies = 2;
	struct machine *machine = machine_start(plan);
	for (unsigned number = 0; number < POOL_FILES; number++)
		make_on(machine, pool_name(number).text, victim, number + 1, bytes);
	machine_remount(machine);
	return machine;
}

static void read_in_time(struct machine *machine, unsigned index, void *bytes)
{
	runtime_pause(machine->runtime, index * 300 * MILLISECOND);
	nanos began = now(machine);
	file_expect(machine, pool_name(index).text, index + 1, *(uint64_t *)bytes);
	EXPECT_BETWEEN(now(machine) - began, 0, 2 * SECOND);
}

TEST_EACH(readers_of_a_hung_disk_get_the_other_copy_within_two_seconds, 6)
{
	unsigned victim = row % 3;
	uint64_t bytes = row / 3 ? 3 * MIB : 64 * KIB;
	struct machine *machine = start_with_files_on(victim, (struct plan){.disks = 3, .drive = "desktop"}, bytes);
	tree_drop_cache(&machine->fs->store);
	medium_hang(machine->media[victim], true);
	machine_run(machine, POOL_FILES, read_in_time, &bytes);
	EXPECT(machine->media[victim]->in_flight.count);
	runtime_pause(machine->runtime, 25 * SECOND);
	EXPECT_EQUAL(pool_queue(machine->fs->pool, victim)->stats.slow_commands, 1);

	/* It answers before the timeout, so it stays a member, and in time is read again. */
	machine_end_hangs(machine);
	runtime_pause(machine->runtime, SECOND);
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, victim), STATUS_ACTIVE);
	EXPECT_EQUAL(machine->fs->cache.stats.read_errors, 0);
	expect_protected(machine);
	pool_stop(machine);
}

TEST(a_reader_wakes_no_second_disk_for_a_spin_up_but_does_for_a_hang)
{
	struct machine *machine = start_with_files_on(0, (struct plan){.disks = 2, .drive = "nearline"}, 64 * KIB);
	struct fs_options options = machine->fs->options;
	options.sched.spindown = 30 * SECOND;
	options.atime = ATIME_NEVER;
	EXPECT_OK(fs_retune(machine->fs, &options, &machine->error));
	runtime_pause(machine->runtime, 100 * SECOND);
	EXPECT(medium_is_asleep(machine->media[0]) && medium_is_asleep(machine->media[1]));
	file_expect(machine, "0", 1, 64 * KIB);
	EXPECT(medium_is_asleep(machine->media[1]));
	EXPECT_EQUAL(pool_queue(machine->fs->pool, 0)->stats.slow_commands, 0);

	fs_drop_cache(machine->fs);
	medium_hang(machine->media[0], true);
	nanos began = now(machine);
	file_expect(machine, "5", 6, 64 * KIB);
	EXPECT_BETWEEN(now(machine) - began, COMMAND_SLOW, COMMAND_SLOW + 17 * SECOND);
	machine_end_hangs(machine);
	pool_stop(machine);
}

/* The medium asserts that the data of a late write is unchanged, and a late read overwrites whatever has its memory. */
TEST_EACH(a_hung_disk_is_failed_and_its_late_commands_harm_nothing, 6)
{
	unsigned victim = row % 3;
	bool unmounts = row / 3;
	struct machine *machine = start_with_files_on(
		victim, (struct plan){.seed = row, .disks = 3, .cache_bytes = CACHE_BYTES_MIN, .shuffle = true},
		256 * KIB);
	struct inode *inode = file_open(machine, "0");
	medium_hang(machine->media[victim], true);
	nanos began = now(machine);
	if (row % 2)
		file_expect(machine, "1", 2, 256 * KIB);
	pattern_write(machine, inode, 20, 0, 6 * MIB);
	EXPECT_OK(fs_fsync(machine->fs, inode));
	EXPECT_BETWEEN(now(machine) - began, timeout, timeout + 5 * SECOND);
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, victim), STATUS_FAILED);
	EXPECT_EQUAL(unit_logged("it has stopped answering"), 1);
	pattern_write(machine, inode, 21, 0, 6 * MIB);
	file_close(machine, inode);
	EXPECT_EQUAL(device_revive(machine->fs, victim, &machine->error), -EBUSY);

	if (unmounts) {
		machine_unmount(machine);
		EXPECT(machine->media[victim]->open);
	}
	machine_end_hangs(machine);
	if (unmounts)
		machine_mount(machine);
	else
		EXPECT_EQUAL(device_revive(machine->fs, victim, &machine->error), victim);
	file_expect(machine, "0", 21, 6 * MIB);
	file_expect(machine, "1", 2, 256 * KIB);
	expect_protected(machine);
	pool_stop(machine);
}

TEST_EACH(unmounting_waits_for_a_hung_disk_only_until_the_timeout, 2)
{
	struct machine *machine = start_with_files_on(0, (struct plan){.disks = 2}, 64 * KIB);
	machine->options.read_only = row;
	machine_remount(machine);
	medium_hang(machine->media[0], true);
	file_expect(machine, "3", 4, 64 * KIB);
	nanos began = now(machine);
	machine_unmount(machine);
	EXPECT_BETWEEN(now(machine) - began, 0, timeout + 5 * SECOND);
	machine_end_hangs(machine);
	machine->options.read_only = false;
	machine_mount(machine);
	pool_stop(machine);
}

static void sync_or_end_hangs(struct machine *machine, unsigned index, void *context)
{
	if (index) {
		runtime_pause(machine->runtime, 10 * timeout);
		machine_end_hangs(machine);
		return;
	}
	file_make(machine, "new", 1, MIB);
	EXPECT_OK(fs_sync(machine->fs));
}

TEST_EACH(no_disk_is_failed_while_all_of_them_hang, 3)
{
	struct machine *machine = pool_start((struct plan){.disks = 1 + row, .copies = 1 + row});
	for (unsigned index = 0; index <= row; index++)
		medium_hang(machine->media[index], true);
	machine_run(machine, 2, sync_or_end_hangs, NULL);
	EXPECT_EQUAL(pool_missing_member(machine->fs->pool), -1);
	pool_stop(machine);
}

TEST(a_disk_that_takes_half_a_minute_to_fail_each_read_is_not_taken_for_hung)
{
	struct machine *machine = machine_start((struct plan){.disks = 3});
	make_on(machine, "file", 2, 1, 16 * KIB);
	machine_remount(machine);
	medium_add_fault(machine->media[2], address_block(copy_address(machine, "file", 0, 0)), 4, FAULT_BROKEN);
	machine->media[2]->failure_delay = 30 * SECOND;
	EXPECT_EQUAL(scrub_all(machine).totals.counts.damaged_bytes, 16 * KIB);
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, 2), STATUS_ACTIVE);
	EXPECT_EQUAL(pool_queue(machine->fs->pool, 2)->stats.slow_commands, machine->media[2]->counters.errors);
	machine_stop(machine);
}

/* Choosing a copy */

static uint64_t reads_of_first_disk(struct machine *machine, struct load *job, nanos span)
{
	uint64_t before = machine->media[0]->counters.reads;
	fs_drop_cache(machine->fs);
	jobs_run(machine, job, 1, span);
	return machine->media[0]->counters.reads - before;
}

TEST(a_slow_disk_is_avoided_until_it_is_quick_again)
{
	struct machine *machine = machine_start(
		(struct plan){.disks = 2, .copies = 2, .drive = "desktop", .cache_bytes = CACHE_BYTES_MIN});
	make_on(machine, "0", 0, 0, 64 * MIB);
	struct load *job = jobs_create(1, 64 * MIB);
	job->request_bytes = job->piece_bytes = BLOCK_BYTES;
	job->period = 100 * MILLISECOND;
	machine->media[0]->read_delay = 300 * MILLISECOND;
	EXPECT_BETWEEN(reads_of_first_disk(machine, job, 30 * SECOND), 1, 15);
	EXPECT_BETWEEN(job_wait(job, 0.9), 0, 25 * MILLISECOND);
	machine->media[0]->read_delay = 0;
	runtime_pause(machine->runtime, 60 * SECOND);
	EXPECT_EQUAL(queue_excess(pool_queue(machine->fs->pool, 0)), 0);
	free(job);
	machine_stop(machine);
}

TEST(a_stream_reads_the_quicker_of_two_unlike_disks)
{
	struct machine *machine = machine_create((struct plan){.disks = 2, .copies = 2, .drive = "desktop"});
	machine->media[0]->drive = drive_spec_named("laptop");
	machine_format(machine);
	machine_mount(machine);
	make_on(machine, "0", 0, 0, 64 * MIB);
	machine_remount(machine);
	struct load *job = jobs_create(1, 64 * MIB);
	jobs_run(machine, job, 1, NEVER);
	EXPECT_BETWEEN(job_rate(job), 120e6, 200e6);
	free(job);
	machine_stop(machine);
}
