/* What keeping and undoing cost, in simulated disk time and spin-ups. */
#include "pool.h"
#include "undo.h"

#include <stdio.h>

static void make_tree(struct machine *machine, unsigned folders, unsigned files, uint64_t bytes)
{
	char path[32];
	for (unsigned number = 0; number < folders * files; number++) {
		if (number % files == 0)
			EXPECT_OK(path_create(machine, pool_name(number / files).text, S_IFDIR | 0755));
		snprintf(path, sizeof path, "%u/%u", number / files, number);
		file_make(machine, path, 0, bytes);
	}
}

static void remove_tree(struct machine *machine, unsigned folders, unsigned files)
{
	char path[32];
	for (unsigned number = 0; number < folders * files; number++) {
		snprintf(path, sizeof path, "%u/%u", number / files, number);
		EXPECT_OK(path_remove(machine, path));
		if (number % files == files - 1)
			EXPECT_OK(path_remove(machine, pool_name(number / files).text));
	}
}

/* The metadata lies on two SSDs. Returns the simulated time. */
static nanos time_removal(uint32_t keep_seconds, nanos *undone)
{
	enum { FOLDERS = 20, FILES = 200 };
	struct machine *machine = machine_start((struct plan){
		.disks = 3, .disk_bytes = 8 * GIB, .drive = "desktop", .ssds = 6, .keep_seconds = keep_seconds});
	make_tree(machine, FOLDERS, FILES, 8 * KIB);
	let_age(machine);
	machine_remount(machine);
	runtime_pause(machine->runtime, hour);
	medium_spin_down(machine->media[0]);
	runtime_pause(machine->runtime, hour);
	uint64_t moment = moment_now(machine), spin_ups = machine->media[0]->counters.spin_ups;
	nanos start = runtime_now(machine->runtime);
	remove_tree(machine, FOLDERS, FILES);
	EXPECT_OK(fs_sync(machine->fs));
	nanos took = runtime_now(machine->runtime) - start;
	if (undone) {
		start = runtime_now(machine->runtime);
		undo_to(machine, "", moment);
		*undone = runtime_now(machine->runtime) - start;
		runtime_pause(machine->runtime, hour);
		EXPECT_EQUAL(machine->media[0]->counters.spin_ups, spin_ups);
	}
	pool_stop(machine);
	return took;
}

TEST(removing_and_restoring_a_tree_wake_no_data_disk_and_cost_no_more_disk_time)
{
	nanos undone, plain = time_removal(0, NULL), kept = time_removal(WEEK, &undone);
	EXPECT_BETWEEN(kept, 0, plain);
	EXPECT_BETWEEN(undone, 0, kept);
}

static struct machine *start_whole_disk(uint32_t keep_seconds)
{
	return machine_start((struct plan){
		.disk_bytes = 2000 * GIB, .drive = "desktop", .keep_seconds = keep_seconds, .cache_bytes = GIB});
}

/* Returns how long the disk was busy since `*before`, which it updates. It remounts, so that no work is left over. */
static nanos busy_since(struct machine *machine, nanos *before)
{
	machine_unmount(machine);
	nanos busy = machine_counters(machine).busy - *before;
	machine_mount(machine);
	*before = machine_counters(machine).busy;
	return busy;
}

TEST(on_one_hard_disk_undoing_the_removal_of_a_tree_costs_no_more_than_the_removal)
{
	enum { FOLDERS = 100, FILES = 1000 };
	struct machine *machine = start_whole_disk(WEEK);
	nanos before = 0;
	make_tree(machine, FOLDERS, FILES, 3000);
	uint64_t moment = moment_now(machine);
	busy_since(machine, &before);
	remove_tree(machine, FOLDERS, FILES);
	nanos removal = busy_since(machine, &before);
	undo_to(machine, "", moment);
	EXPECT_BETWEEN(busy_since(machine, &before), 0, removal);
	EXPECT_EQUAL(kept_files(machine), 0);
	machine_stop(machine);
}

/* The `cameras` of the benchmarks: recorders on a whole disk that has been filled twice, and one player. */
enum { CAMERAS = 32, TICKS = 240, SEGMENT_TICKS = 120, TICK_BYTES = 128 * 1024, RECORDINGS_MAX = 16384 };

struct recordings {
	struct recording {
		unsigned number;
		uint64_t bytes;
	} old[RECORDINGS_MAX]; /* those from `first` to `end` exist, and the oldest comes first */
	unsigned first, end;
	nanos start;
};

/* `rank` is 0 for the oldest. Returns its size. */
static uint64_t remove_recording(struct machine *machine, struct recordings *recordings, uint64_t rank)
{
	struct recording *oldest = &recordings->old[recordings->first++], removed = oldest[rank];
	memmove(oldest + 1, oldest, rank * sizeof *oldest);
	EXPECT_OK(path_remove(machine, pool_name(removed.number).text));
	return removed.bytes;
}

static void fill_twice(struct machine *machine, struct recordings *recordings, unsigned percent)
{
	struct dice dice = {8};
	uint64_t capacity = free_bytes(machine), used = 0;
	for (uint64_t made = 0, bytes; made < 2 * capacity; made += bytes, used += bytes) {
		bytes = 100 * MIB + dice_below(&dice, 800 * MIB);
		while (used + bytes > capacity / 100 * percent)
			used -= remove_recording(machine, recordings,
						 dice_below(&dice, (recordings->end - recordings->first) / 2));
		struct inode *inode = file_open(machine, pool_name(recordings->end).text);
		EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, bytes));
		file_close(machine, inode);
		recordings->old[recordings->end] = (struct recording){recordings->end, bytes};
		recordings->end++;
		runtime_pause(machine->runtime, MILLISECOND);
	}
}

static struct name segment_name(unsigned camera, unsigned tick)
{
	return pool_name(RECORDINGS_MAX + camera * 4 + (tick + 4 * camera) / SEGMENT_TICKS);
}

static void record_or_play(struct machine *machine, unsigned camera, void *context)
{
	struct recordings *recordings = context;
	struct inode *inode = file_open(machine, camera < CAMERAS ? segment_name(camera, 0).text : "played");
	for (unsigned tick = 0; tick < TICKS; tick++) {
		nanos due = recordings->start + (tick * CAMERAS + camera) * SECOND / 4 / CAMERAS;
		runtime_pause(machine->runtime, MAX(due - runtime_now(machine->runtime), 1));
		if (camera == CAMERAS) {
			pattern_expect(machine, inode, 0, (uint64_t)tick * 4 * TICK_BYTES, (uint64_t)4 * TICK_BYTES);
			continue;
		}
		if (tick && (tick + 4 * camera) % SEGMENT_TICKS == 0) {
			file_close(machine, inode);
			remove_recording(machine, recordings, 0);
			inode = file_open(machine, segment_name(camera, tick).text);
		}
		pattern_write(machine, inode, 0, inode->size, TICK_BYTES);
	}
	file_close(machine, inode);
}

/* Returns the disk's time for a minute of recording. */
static nanos time_cameras(uint32_t keep_seconds, unsigned percent)
{
	struct machine *machine = start_whole_disk(keep_seconds);
	struct recordings *recordings = allocate(sizeof *recordings);
	nanos before = 0;
	fill_twice(machine, recordings, percent);
	file_make(machine, "played", 0, (uint64_t)TICKS * 4 * TICK_BYTES);
	busy_since(machine, &before);
	recordings->start = runtime_now(machine->runtime);
	machine_run(machine, CAMERAS + 1, record_or_play, recordings);
	nanos busy = busy_since(machine, &before);
	EXPECT_EQUAL(kept_files(machine) != 0, keep_seconds != 0);
	free(recordings);
	machine_stop(machine);
	return busy;
}

TEST_EACH(recorders_on_a_full_disk_take_hardly_more_disk_time_with_keep, 2)
{
	nanos plain = time_cameras(0, 80 + 10 * row);
	EXPECT_BETWEEN(time_cameras(WEEK, 80 + 10 * row), 0, plain + plain / 20);
}
