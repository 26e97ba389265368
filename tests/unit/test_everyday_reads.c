/* Everyday ways to read, through the kernel and on each drive. All times are simulated. */
#include "jobs.h"
#include "kernel.h"

#include <fcntl.h>
#include <stdio.h>

static const char *const drives[] = {"desktop", "budget", "laptop", "nearline"};

enum { DRIVES = COUNT_OF(drives) };

static struct machine *start_on(unsigned drive)
{
	return machine_start((struct plan){.drive = drives[drive], .disk_bytes = 400 * GIB, .cache_bytes = GIB});
}

struct path {
	char text[32];
};

static struct path path_of(const char *folder, unsigned number)
{
	struct path path;
	snprintf(path.text, sizeof path.text, "%s/%u", folder, number);
	return path;
}

/* What the disk has done since a moment. */
struct meter {
	struct machine *machine;
	nanos start;
	struct medium_counters before;
};

static struct meter meter_start(struct machine *machine)
{
	return (struct meter){machine, runtime_now(machine->runtime), machine_counters(machine)};
}

static struct meter go_cold(struct machine *machine)
{
	machine_remount(machine);
	return meter_start(machine);
}

static double seconds_of(const struct meter *meter)
{
	return (double)(runtime_now(meter->machine->runtime) - meter->start) / SECOND;
}

static double share_of_platter(const struct meter *meter, uint64_t bytes)
{
	return (double)bytes / seconds_of(meter) / platter_rate(meter->machine);
}

static double times_fetched(const struct meter *meter, uint64_t bytes)
{
	return (double)((machine_counters(meter->machine).blocks_read - meter->before.blocks_read) * BLOCK_BYTES) /
	       (double)bytes;
}

static uint64_t commands_of(const struct meter *meter)
{
	return machine_counters(meter->machine).reads - meter->before.reads;
}

static uint64_t seeks_of(const struct meter *meter)
{
	return machine_counters(meter->machine).seeks - meter->before.seeks;
}

/* Over the least that `count` pieces of `bytes` in all can take: a short seek and half a revolution for each. */
static double slowness(const struct meter *meter, unsigned count, uint64_t bytes)
{
	const struct drive_spec *drive = meter->machine->media[0]->drive;
	double jump = drive->seek_track + drive->overhead + drive->revolution / 2;
	return seconds_of(meter) / (count * jump + (double)bytes / drive->outer_rate);
}

/* Such a drive adds a lot to every small piece, whatever it is asked for. */
static bool drive_reads_on(const struct machine *machine)
{
	return machine->media[0]->drive->lookahead_stream != 0;
}

static void shuffle(struct dice *dice, unsigned *numbers, unsigned count)
{
	for (unsigned index = 0; index < count; index++) {
		unsigned other = (unsigned)dice_below(dice, index + 1);
		numbers[index] = other == index ? index : numbers[other];
		numbers[other] = index;
	}
}

TEST_EACH(shuffled_chunks_cost_one_seek_and_their_own_bytes, DRIVES)
{
	static const struct {
		uint64_t chunk, buffer;
	} shapes[] = {{256 * KIB, 4 * KIB}, {768 * KIB, 32 * KIB}, {2 * MIB, 64 * KIB},
		      {2 * MIB, 2 * MIB},   {4 * MIB, 4 * MIB},	   {8 * MIB, 128 * KIB}};
	enum { WARM = 12, SLOTS_MAX = 1536 };
	const uint64_t size = 384 * MIB;
	struct machine *machine = start_on(row);
	file_make(machine, "set", 0, size);
	for (unsigned shape = 0; shape < COUNT_OF(shapes); shape++) {
		uint64_t chunk = shapes[shape].chunk, asked = 0;
		unsigned order[SLOTS_MAX], slots = (unsigned)(size / chunk), count = CLAMP(slots / 3, 2 * WARM, 100);
		shuffle(&machine->dice, order, slots);
		struct meter meter = go_cold(machine);
		struct inode *inode = file_open(machine, "set");
		for (unsigned index = 0; index < count; index++) {
			struct read_place place = {machine, inode, 1};
			meter = index == WARM ? meter_start(machine) : meter;
			kernel_read_run(&place, order[index] * chunk, chunk, shapes[shape].buffer);
			asked += index >= WARM ? place.requested_bytes : 0;
		}
		EXPECT_BETWEEN(times_fetched(&meter, asked), 0.7, 1.1);
		EXPECT_BETWEEN(slowness(&meter, count - WARM, asked), 0.7, drive_reads_on(machine) ? 1.7 : 1.2);
		file_close(machine, inode);
	}
	machine_stop(machine);
}

/* Once much of a file has been read, several chunks in a row may each begin where an earlier one ended. */
TEST(shuffled_chunks_seldom_pass_for_interleaved_streams)
{
	enum { ORDERS = 60, SLOTS = 256, COUNT = SLOTS / 3, CHUNK = 2 * MIB };
	struct machine *machine = start_on(0);
	file_make(machine, "set", 0, (uint64_t)SLOTS * CHUNK);
	unsigned wasteful = 0;
	for (unsigned round = 0; round < ORDERS; round++) {
		unsigned order[SLOTS];
		shuffle(&machine->dice, order, SLOTS);
		struct meter meter = go_cold(machine);
		struct inode *inode = file_open(machine, "set");
		/* The kernel has read a little past each chunk, and goes on from there. */
		struct read_place ends[SLOTS + 1] = {0};
		for (unsigned *slot = order; slot < order + COUNT; slot++) {
			ends[*slot + 1] = ends[*slot].inode ? ends[*slot] : (struct read_place){machine, inode, 1};
			kernel_read_run(&ends[*slot + 1], (uint64_t)*slot * CHUNK, CHUNK, 64 * KIB);
		}
		wasteful += times_fetched(&meter, (uint64_t)COUNT * CHUNK) > 1.25;
		file_close(machine, inode);
	}
	EXPECT_BETWEEN(wasteful, 0, ORDERS / 6);
	machine_stop(machine);
}

TEST_EACH(a_file_is_read_backward_at_most_of_the_platters_rate, DRIVES)
{
	/* The last reads blocks from the end, and each of them forward. */
	static const struct {
		uint64_t step, buffer;
	} shapes[] = {{64 * KIB, 64 * KIB}, {10000, 10000}, {MIB, MIB}, {MIB, 64 * KIB}};
	const uint64_t size = 96 * MIB;
	struct machine *machine = start_on(row);
	file_make(machine, "log", 0, size);
	for (unsigned shape = 0; shape < COUNT_OF(shapes); shape++) {
		struct meter meter = go_cold(machine);
		struct read_place place = {machine, file_open(machine, "log"), 1};
		for (uint64_t end = size; end >= shapes[shape].step; end -= shapes[shape].step) {
			place.limit_bytes = end;
			kernel_read_run(&place, end - shapes[shape].step, shapes[shape].step, shapes[shape].buffer);
		}
		EXPECT_BETWEEN(share_of_platter(&meter, size), drive_reads_on(machine) ? 0.6 : 0.73, 1);
		file_close(machine, place.inode);
	}
	machine_stop(machine);
}

static const struct columns {
	unsigned count, files;
	uint64_t bytes, request;
	double share_min;
} columns[] = {
	{6, 1, 128 * MIB, 128 * KIB, 0.9},   {64, 1, 24 * MIB, 937 * KIB, 0.8},	 {40, 1, 24 * MIB, 64 * KIB, 0.7},
	{64, 64, 24 * MIB, 937 * KIB, 0.82}, {24, 24, 32 * MIB, 64 * KIB, 0.77},
};

TEST_EACH(streams_read_in_turn_keep_the_disk_streaming_in_one_file_or_many, DRIVES *COUNT_OF(columns))
{
	enum { COLUMNS_MAX = 64 };
	const struct columns *plan = &columns[row / DRIVES];
	struct machine *machine = start_on(row % DRIVES);
	struct read_place places[COLUMNS_MAX] = {0};
	for (unsigned file = 0; file < plan->files; file++) {
		struct inode *inode = file_open(machine, path_of("", file).text);
		EXPECT_OK(fs_fallocate(machine->fs, inode, FALLOC_FL_KEEP_SIZE, 0, 2 * GIB));
		pattern_write(machine, inode, 0, 0, plan->count / plan->files * plan->bytes);
		file_close(machine, inode);
	}
	struct meter meter = go_cold(machine);
	for (unsigned index = 0; index < plan->count; index++)
		places[index] = (struct read_place){machine, file_open(machine, path_of("", index % plan->files).text),
						    1, (index / plan->files + 1) * plan->bytes};
	for (uint64_t offset = 0; offset < plan->bytes; offset += plan->request)
		for (unsigned index = 0; index < plan->count; index++)
			kernel_read(&places[index], index / plan->files * plan->bytes + offset,
				    MIN(plan->request, plan->bytes - offset));
	EXPECT_BETWEEN(share_of_platter(&meter, plan->count * plan->bytes), plan->share_min, 1);
	EXPECT_BETWEEN(times_fetched(&meter, plan->count * plan->bytes), 1, 1.02);
	for (unsigned index = 0; index < plan->count; index++)
		file_close(machine, places[index].inode);
	machine_stop(machine);
}

/* Returns how many bytes the kernel asked for. */
static uint64_t read_start_of(struct machine *machine, uint32_t thread, struct path path, uint64_t bytes)
{
	struct read_place place = {machine, file_open(machine, path.text), thread};
	kernel_read_run(&place, 0, MIN(bytes, place.inode->size), 32 * KIB);
	file_close(machine, place.inode);
	runtime_pause(machine->runtime, 100 * MICROSECOND);
	return place.requested_bytes;
}

TEST_EACH(large_files_are_read_whole_or_only_at_their_starts_with_no_waste, DRIVES)
{
	enum { FILES = 60, FEW = 4 };
	struct machine *machine = start_on(row);
	uint64_t total = 0;
	for (unsigned file = 0; file < FILES; file++) {
		uint64_t size = 2 * MIB + dice_below(&machine->dice, 12 * MIB);
		file_make(machine, path_of("", file).text, 0, size);
		total += size;
	}
	struct meter meter = go_cold(machine);
	for (unsigned file = 0; file < FILES; file++)
		read_start_of(machine, 1, path_of("", file), UINT64_MAX);
	EXPECT_BETWEEN(share_of_platter(&meter, total), 0.96, 1);
	/* By one program, and by a new one for each file. */
	for (unsigned shape = 0; shape < 6; shape++) {
		static const uint64_t heads[] = {512 * KIB, 64 * KIB, 1536 * KIB};
		uint64_t asked = 0;
		go_cold(machine);
		for (unsigned file = 0; file < FILES; file++) {
			meter = file == FEW ? meter_start(machine) : meter;
			uint64_t bytes =
				read_start_of(machine, shape % 2 ? file : 1, path_of("", file), heads[shape / 2]);
			asked += file >= FEW ? bytes : 0;
		}
		EXPECT_BETWEEN(times_fetched(&meter, asked), 0.9, 1.1);
		EXPECT_BETWEEN(slowness(&meter, FILES - FEW, asked), 0.5, drive_reads_on(machine) ? 1.7 : 1.25);
	}
	machine_stop(machine);
}

/* The first file is fetched too far, so guesses are in debt for all the others. */
TEST(the_disk_does_not_wait_for_a_reader_between_the_starts_of_files)
{
	enum { FILES = 60, FEW = 4 };
	struct machine *machine = start_on(0);
	for (unsigned file = 0; file < FILES; file++)
		file_make(machine, path_of("", file).text, 0, 2 * MIB + dice_below(&machine->dice, 12 * MIB));
	go_cold(machine);
	unsigned waits = 0;
	for (unsigned file = 0; file < FILES; file++) {
		struct read_place place = {machine, file_open(machine, path_of("", file).text), 1};
		kernel_read(&place, 0, 32 * KIB);
		waits += file >= FEW && file + 1 < FILES && !pool_queue(machine->fs->pool, 0)->in_flight;
		kernel_read_run(&place, 32 * KIB, 480 * KIB, 32 * KIB);
		file_close(machine, place.inode);
	}
	EXPECT_BETWEEN(waits, 0, FEW);
	machine_stop(machine);
}

enum { SMALL_FILES = 600, SMALL_FILE_BYTES = 12000 };

static void make_folder(struct machine *machine, const char *folder)
{
	EXPECT_OK(path_create(machine, folder, S_IFDIR | 0755));
	for (unsigned file = 0; file < SMALL_FILES; file++)
		file_make(machine, path_of(folder, file).text, 0, SMALL_FILE_BYTES);
	EXPECT_OK(fs_sync(machine->fs));
}

TEST_EACH(small_files_cost_few_seeks_in_any_order, DRIVES)
{
	enum { IN_ORDER, IN_STEP, REVERSED, SHUFFLED, ORDERS };
	struct machine *machine = start_on(row);
	make_folder(machine, "a");
	file_make(machine, "between", 0, 64 * MIB);
	make_folder(machine, "b");
	unsigned shuffled[2 * SMALL_FILES];
	shuffle(&machine->dice, shuffled, COUNT_OF(shuffled));
	uint64_t commands[ORDERS];
	double seconds[ORDERS];
	for (unsigned order = 0; order < ORDERS; order++) {
		struct meter meter = go_cold(machine);
		for (unsigned index = 0; index < 2 * SMALL_FILES; index++) {
			unsigned file = order == IN_ORDER   ? index
					: order == IN_STEP  ? index / 2 + index % 2 * SMALL_FILES
					: order == REVERSED ? 2 * SMALL_FILES - 1 - index
							    : shuffled[index];
			read_start_of(machine, 1, path_of(file < SMALL_FILES ? "a" : "b", file % SMALL_FILES),
				      UINT64_MAX);
		}
		commands[order] = commands_of(&meter);
		seconds[order] = seconds_of(&meter);
		EXPECT_BETWEEN(seeks_of(&meter), 1, SMALL_FILES / 6);
		EXPECT_BETWEEN(commands[order], 1, 3 * commands[IN_ORDER]);
		EXPECT_BETWEEN(seconds[order], 0, 4.5 * seconds[IN_ORDER]);
	}
	machine_stop(machine);
}

/* Each round of replacements lies apart from the others, so a reader in order keeps coming to new places. */
TEST(readahead_of_small_files_goes_on_where_a_miss_has_taken_the_head)
{
	enum { FILES = 2000, ROUNDS = 30, REPLACED = 40 };
	struct machine *machine = start_on(0);
	EXPECT_OK(path_create(machine, "a", S_IFDIR | 0755));
	for (unsigned file = 0; file < FILES; file++)
		file_make(machine, path_of("a", file).text, 0, SMALL_FILE_BYTES);
	for (unsigned round = 0; round < ROUNDS; round++) {
		EXPECT_OK(fs_sync(machine->fs));
		file_make(machine, path_of("", round).text, 0, 4 * MIB);
		for (unsigned count = 0; count < REPLACED; count++) {
			struct path path = path_of("a", (unsigned)dice_below(&machine->dice, FILES));
			EXPECT_OK(path_remove(machine, path.text));
			file_make(machine, path.text, 0, SMALL_FILE_BYTES);
		}
	}
	struct meter meter = go_cold(machine);
	for (unsigned file = 0; file < FILES; file++)
		read_start_of(machine, 1, path_of("a", file), UINT64_MAX);
	EXPECT_BETWEEN(seeks_of(&meter), 1, 2 * ROUNDS + 10);
	machine_stop(machine);
}
