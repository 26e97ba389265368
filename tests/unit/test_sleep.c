/* A mounted pool lets its disks sleep: what wakes them, and what does not. */
#include "disk/energy.h"
#include "fs/layout.h"
#include "learn/learner.h"
#include "pool.h"
#include "sched/calibrate.h"

#include <stdio.h>

#define MINUTE (60 * SECOND)
#define HOUR (3600 * SECOND)

enum { DISKS = 4 };

/* Who stops the drives. */
enum way { BY_DAEMON, BY_TIMER, BY_MUTE_TIMER, WAYS };

static struct machine *start_sleepy(struct plan plan, enum way way, nanos idle, bool power_save)
{
	plan.disks = plan.disks ? plan.disks : DISKS;
	plan.disk_bytes = 4 * GIB;
	plan.drive = "desktop";
	struct machine *machine = machine_create(plan);
	machine_format(machine);
	machine->options.sched.spindown = way == BY_TIMER ? 0 : idle;
	machine->options.cache.power_save = power_save;
	for (unsigned disk = 0; disk < plan.disks; disk++) {
		medium_set_standby(machine->media[disk], way == BY_DAEMON ? 0 : idle);
		machine->media[disk]->refuses_power_commands = way == BY_MUTE_TIMER;
	}
	machine_mount(machine);
	return machine;
}

/* Lets every disk fall asleep, and counts from there. */
static void fall_asleep(struct machine *machine)
{
	runtime_pause(machine->runtime, 5 * MINUTE);
	for (unsigned disk = 0; disk < machine->disk_count; disk++) {
		bool ssd = machine->plan.ssds >> disk & 1;
		EXPECT(medium_is_asleep(machine->media[disk]) != ssd &&
		       pool_member_awake(machine->fs->pool, disk) == ssd);
		machine->media[disk]->counters.spin_ups = 0;
	}
}

static uint64_t spin_ups(const struct machine *machine, unsigned disk)
{
	return machine->media[disk]->counters.spin_ups;
}

static void append(struct machine *machine, const char *path, uint64_t bytes)
{
	struct inode *inode = file_open(machine, path);
	pattern_write(machine, inode, 7, inode->size, bytes);
	file_close(machine, inode);
}

static void expect_after_cut(struct machine *machine, const char *path, uint64_t bytes)
{
	struct machine *after = machine_copy(machine);
	for (unsigned disk = 0; disk < after->disk_count; disk++)
		medium_lose_cache(after->media[disk]);
	machine_mount(after);
	file_expect(after, path, 7, bytes);
	pool_stop(after);
}

/* Wakes the disk with a read that no cache can answer. */
static void use_disk(struct machine *machine, unsigned disk)
{
	void *buffer = allocate_aligned(BLOCK_BYTES);
	uint64_t block = dice_below(&machine->dice, machine->media[disk]->blocks);
	EXPECT_OK(queue_transfer(pool_queue(machine->fs->pool, disk), QUEUE_SHORT, DISK_READ, block, 1, buffer));
	free(buffer);
}

TEST_EACH(an_idle_volume_and_questions_about_it_wake_nothing, WAYS)
{
	struct machine *machine = start_sleepy((struct plan){0}, row, MINUTE, false);
	learner_start(machine->fs);
	for (unsigned disk = 0; disk < DISKS; disk++)
		make_on(machine, pool_name(disk).text, disk, 1, 4 * MIB);
	EXPECT_OK(path_remove(machine, pool_name(0).text));
	fall_asleep(machine);
	for (unsigned hour = 0; hour < 3; hour++) {
		struct statvfs space;
		fs_statfs(machine->fs, &space);
		file_expect(machine, pool_name(1 + hour).text, 1, 4 * MIB);
		runtime_pause(machine->runtime, HOUR);
	}
	EXPECT_EQUAL(machine_counters(machine).spin_ups, 0);
	pool_stop(machine);
}

TEST(access_times_wake_no_mirror_however_many_there_are)
{
	struct machine *machine = start_sleepy((struct plan){.table_bytes = 64 * KIB}, BY_DAEMON, MINUTE, false);
	char path[16];
	for (unsigned round = 0; round < 2; round++) {
		for (unsigned number = 0; number < 1000; number++) {
			snprintf(path, sizeof path, "%u", number);
			struct inode *inode = file_open(machine, path);
			if (round)
				fs_accessed(machine->fs, inode);
			file_close(machine, inode);
		}
		runtime_pause(machine->runtime, SECOND);
		if (!round)
			fall_asleep(machine);
	}
	EXPECT_EQUAL(machine_counters(machine).spin_ups, 0);
	EXPECT(store_would_wake(&machine->fs->store));
	file_make(machine, "wakes", 7, KIB);
	EXPECT_OK(fs_sync(machine->fs));
	runtime_pause(machine->runtime, 2 * MINUTE);
	EXPECT(!store_would_wake(&machine->fs->store));
	pool_stop(machine);
}

TEST(a_checkpoint_leaves_a_written_disk_asleep_and_unmounting_stamps_it)
{
	struct machine *machine = start_sleepy((struct plan){0}, BY_DAEMON, MINUTE, false);
	struct medium *outdated = medium_copy(machine->media[3], 0), *current = machine->media[3];
	make_on(machine, "file", 3, 7, 4 * MIB);
	fall_asleep(machine);
	EXPECT_OK(store_checkpoint(&machine->fs->store));
	EXPECT_EQUAL(spin_ups(machine, 2) + spin_ups(machine, 3), 0);
	expect_after_cut(machine, "file", 4 * MIB);
	machine_unmount(machine);
	EXPECT_EQUAL(spin_ups(machine, 2), 0);
	machine->media[3] = outdated;
	EXPECT(machine_try_mount(machine) && strstr(machine->error.text, "outdated"));
	machine->media[3] = current;
	medium_free(outdated);
	machine_stop(machine);
}

TEST_EACH(a_late_commit_wakes_no_disk_for_a_flush, WAYS)
{
	struct machine *machine = start_sleepy((struct plan){0}, row, MINUTE, false);
	machine->fs->options.commit_seconds = 3600;
	struct inode *inode = file_open(machine, "file");
	struct error error;
	EXPECT_OK(layout_set(machine->fs, inode, (const char *const[]){"device=3"}, 1, &error));
	pattern_write(machine, inode, 7, 0, MIB);
	file_close(machine, inode);
	fall_asleep(machine);
	runtime_pause(machine->runtime, HOUR);
	EXPECT_EQUAL(spin_ups(machine, 3), 0);
	expect_after_cut(machine, "file", MIB);
	pool_stop(machine);
}

TEST(no_commit_follows_data_that_was_synced)
{
	struct machine *machine = start_sleepy((struct plan){0}, BY_DAEMON, MINUTE, true);
	make_on(machine, "file", 3, 7, 4 * MIB);
	fall_asleep(machine);
	file_expect(machine, "file", 7, 4 * MIB);
	runtime_pause(machine->runtime, 3 * HOUR);
	EXPECT_EQUAL(machine_counters(machine).spin_ups, 0);
	pool_stop(machine);
}

TEST(calibrating_a_sleeping_drive_gives_its_figures)
{
	struct machine *machine = start_sleepy((struct plan){.disks = 1}, BY_DAEMON, MINUTE, false);
	struct calibration awake = pool_member_record(machine->fs->pool, 0)->calibration, woken;
	fall_asleep(machine);
	EXPECT_OK(calibrate(pool_queue(machine->fs->pool, 0), &woken));
	EXPECT(awake.revolution_ns);
	EXPECT_BETWEEN(woken.revolution_ns, awake.revolution_ns * 0.9, awake.revolution_ns * 1.1);
	EXPECT_BETWEEN(woken.seek_average_ns, awake.seek_average_ns * 0.6, awake.seek_average_ns * 1.5);
	machine_stop(machine);
}

TEST(metadata_is_read_from_a_mirror_that_is_awake)
{
	struct machine *machine = start_sleepy((struct plan){0}, BY_DAEMON, MINUTE, false);
	make_on(machine, "file", 1, 7, MIB);
	machine_remount(machine);
	tree_drop_cache(&machine->fs->store);
	fall_asleep(machine);
	use_disk(machine, 1);
	file_expect(machine, "file", 7, MIB);
	EXPECT_EQUAL(machine_counters(machine).spin_ups, 1);
	machine_stop(machine);
}

TEST_EACH(new_data_goes_to_a_disk_that_is_awake_or_else_to_a_mirror, DISKS + 1)
{
	struct machine *machine = start_sleepy((struct plan){0}, row % WAYS, MINUTE, false);
	fall_asleep(machine);
	if (row < DISKS)
		use_disk(machine, row);
	file_make(machine, "large", 0, 40 * MIB);
	EXPECT_OK(fs_sync(machine->fs));
	if (row < DISKS)
		EXPECT_EQUAL(devices_of(machine, "large"), 1U << row);
	EXPECT_EQUAL(machine_counters(machine).spin_ups, 2 + (row == 2 || row == 3));
	machine_stop(machine);
}

TEST(a_disk_that_is_awake_is_not_filled_to_the_brim)
{
	struct machine *machine = start_sleepy((struct plan){0}, BY_DAEMON, MINUTE, false);
	struct inode *filler = file_open(machine, "filler");
	filler->record.policy = (struct policy){.has_device = true, .device = 3};
	uint64_t bytes = space_device_free(&machine->fs->space, 3) * BLOCK_BYTES - 100 * MIB;
	EXPECT_OK(fs_fallocate(machine->fs, filler, 0, 0, bytes));
	file_close(machine, filler);
	fall_asleep(machine);
	use_disk(machine, 3);
	file_make(machine, "large", 0, 40 * MIB);
	EXPECT(!(devices_of(machine, "large") & 1U << 3));
	machine_stop(machine);
}

TEST_EACH(a_small_write_a_minute_lets_each_disk_sleep_nearly_all_day, 6)
{
	static const struct {
		enum way way;
		nanos idle;
		unsigned ssds;
	} rows[] = {{BY_DAEMON, MINUTE},	  {BY_DAEMON, 5 * MINUTE}, {BY_TIMER, 20 * SECOND},
		    {BY_MUTE_TIMER, 30 * SECOND}, {BY_DAEMON, MINUTE, 1},  {BY_MUTE_TIMER, MINUTE, 3}};
	enum { MINUTES = 24 * 60 };
	struct machine *machine =
		start_sleepy((struct plan){.ssds = rows[row].ssds}, rows[row].way, rows[row].idle, true);
	learner_start(machine->fs);
	nanos start = runtime_now(machine->runtime);
	for (unsigned minute = 0; minute < MINUTES; minute++) {
		append(machine, "log", 100);
		if (minute % 2)
			append(machine, pool_name(minute).text, 1000);
		runtime_pause(machine->runtime, MINUTE);
	}
	nanos day = runtime_now(machine->runtime) - start;
	for (unsigned disk = 0; disk < DISKS; disk++)
		if (!pool_is_ssd(machine->fs->pool, disk))
			EXPECT_BETWEEN((double)medium_time_asleep(machine->media[disk]) / (double)day, 0.95, 1);
	runtime_pause(machine->runtime, (nanos)fs_commit_seconds(&machine->fs->options) * SECOND - MINUTE);
	expect_after_cut(machine, "log", MINUTES * 100ULL);
	pool_stop(machine);
}

TEST_EACH(gathered_writes_go_out_when_their_disks_wake_anyway, WAYS)
{
	struct machine *machine = start_sleepy((struct plan){0}, row, MINUTE, true);
	make_on(machine, "log", 3, 7, 4 * MIB);
	fall_asleep(machine);
	append(machine, "log", 100);
	/* Not for some of them, */
	use_disk(machine, 0);
	use_disk(machine, 1);
	use_disk(machine, 0);
	fall_asleep(machine);
	use_disk(machine, 3);
	runtime_pause(machine->runtime, 10 * SECOND);
	EXPECT_EQUAL(machine_counters(machine).spin_ups, 1);
	expect_after_cut(machine, "log", 4 * MIB);
	/* but for all. */
	for (unsigned use = 0; use < 2 * DISKS; use++)
		if (use % DISKS != 2)
			use_disk(machine, use % DISKS);
	runtime_pause(machine->runtime, 3 * SECOND);
	EXPECT_EQUAL(machine_counters(machine).spin_ups, 3);
	expect_after_cut(machine, "log", 4 * MIB + 100);
	pool_stop(machine);
}

TEST(frequent_writes_do_not_keep_a_saving_disk_awake)
{
	struct machine *machine = start_sleepy((struct plan){.disks = 1}, BY_DAEMON, 20 * SECOND, true);
	for (unsigned second = 0; second < 60; second++) {
		if (second == 10)
			use_disk(machine, 0);
		append(machine, "log", 100);
		runtime_pause(machine->runtime, SECOND);
	}
	EXPECT(medium_is_asleep(machine->media[0]));
	machine_stop(machine);
}

TEST(replacing_a_file_wakes_no_saving_disk_and_fsync_does)
{
	struct machine *machine = start_sleepy((struct plan){0}, BY_DAEMON, MINUTE, true);
	file_make(machine, "state", 1, 200 * KIB);
	EXPECT_OK(fs_sync(machine->fs));
	fall_asleep(machine);
	file_make(machine, "new", 7, 200 * KIB);
	EXPECT_OK(path_rename(machine, "new", "state", 0));
	runtime_pause(machine->runtime, MINUTE);
	EXPECT_EQUAL(machine_counters(machine).spin_ups, 0);
	struct inode *inode = file_open(machine, "state");
	EXPECT_OK(fs_fsync(machine->fs, inode));
	expect_after_cut(machine, "state", 200 * KIB);
	file_close(machine, inode);
	pool_stop(machine);
}

TEST(a_spin_up_costs_as_much_as_half_a_minute_of_sleep_saves)
{
	double spinning = energy_of_drive((struct drive_use){.seconds = 33});
	double sleeping = energy_of_drive((struct drive_use){33, .asleep_seconds = 33});
	double woken = energy_of_drive((struct drive_use){33, SPIN_UP_SECONDS, 33 - SPIN_UP_SECONDS, .spin_ups = 1});
	EXPECT_BETWEEN(sleeping, 0.6 * spinning, 0.7 * spinning);
	EXPECT_BETWEEN(woken, 0.99 * spinning, 1.01 * spinning);
}

/* The first mirror may wake as well, for the metadata, unless it is an SSD. */
static void expect_only_woken(struct machine *machine, unsigned devices)
{
	runtime_pause(machine->runtime, HOUR);
	EXPECT_EQUAL(__builtin_popcount(devices), 1);
	for (unsigned disk = 0; disk < DISKS; disk++)
		EXPECT_BETWEEN(spin_ups(machine, disk), devices >> disk & 1, devices >> disk & 1 || !disk);
}

TEST_EACH(reading_an_album_or_a_large_file_wakes_one_data_disk_once, 4)
{
	struct machine *machine = start_sleepy((struct plan){.ssds = row / 2}, BY_DAEMON, MINUTE, false);
	unsigned files = row % 2 ? 1 : 10, devices = 0;
	uint64_t bytes = row % 2 ? 100 * MIB : 3 * MIB;
	for (unsigned file = 0; file < files; file++)
		file_make(machine, pool_name(file).text, 0, bytes);
	for (unsigned file = 0; file < files; file++)
		devices |= devices_of(machine, pool_name(file).text);
	machine_remount(machine);
	learner_start(machine->fs);
	fall_asleep(machine);
	for (unsigned file = 0; file < files; file++) {
		file_expect(machine, pool_name(file).text, 0, bytes);
		runtime_pause(machine->runtime, 30 * SECOND);
	}
	expect_only_woken(machine, devices);
	machine_stop(machine);
}

TEST(the_next_file_of_a_series_is_not_fetched_from_a_sleeping_disk)
{
	struct machine *machine = start_sleepy((struct plan){0}, BY_DAEMON, MINUTE, false);
	for (unsigned file = 0; file < 7; file++)
		make_on(machine, pool_name(file).text, file < 6 ? 2 : 3, 0, 4 * MIB);
	machine_remount(machine);
	fall_asleep(machine);
	for (unsigned file = 0; file < 6; file++)
		file_expect(machine, pool_name(file).text, 0, 4 * MIB);
	expect_only_woken(machine, 1U << 2);
	machine_stop(machine);
}
