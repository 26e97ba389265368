/*
 * The learner's moves: long ones, on disks that are in use, and their trials. PLATTERFS_TEST_SCALE multiplies the size
 * of the long move instead of its seeds: 250 gives 256 files of 72 GB in all, and 3500 a terabyte, which is mostly
 * only reserved. Choose one test with CK_RUN_CASE then, and raise CK_TIMEOUT_MULTIPLIER.
 */
#include "jobs.h"

#include "fs/layout.h"
#include "learn/decide.h"
#include "learn/learner.h"
#include "learn/price.h"
#include "learn/trial.h"

#include <fcntl.h>
#include <stdio.h>

enum { FILES_MAX = 256 };
static const uint64_t record_bytes = 896 * KIB;

/* Files that a job reads in turn, a record of each at a time. */
struct table {
	struct machine *machine;
	unsigned files, rows;
};

struct name {
	char text[16];
};

static struct name name_of(unsigned file)
{
	struct name name;
	snprintf(name.text, sizeof name.text, "%u", file);
	return name;
}

static uint64_t table_blocks(const struct table *table)
{
	return BLOCKS_IN(record_bytes) * table->files * table->rows;
}

/* The cache has about one record for each file. */
static struct machine *start_machine(struct plan plan, unsigned files)
{
	plan.drive = "desktop";
	plan.all_services = true;
	plan.cache_bytes = MAX(files, 16) * MIB;
	plan.disk_bytes = plan.disk_bytes ? plan.disk_bytes : 256 * GIB;
	return machine_start(plan);
}

static struct table fill_table(struct machine *machine, unsigned files, unsigned rows)
{
	for (unsigned file = 0; file < files; file++) {
		struct inode *inode = file_open(machine, name_of(file).text);
		file_pretend(machine, inode, BLOCKS_IN(rows * record_bytes));
		file_close(machine, inode);
	}
	machine_remount(machine);
	return (struct table){machine, files, rows};
}

static struct table start_table(unsigned files, unsigned rows)
{
	return fill_table(start_machine((struct plan){0}, files), files, rows);
}

static void leave_free(struct machine *machine, uint64_t blocks)
{
	struct inode *inode = file_open(machine, "filler");
	for (uint64_t free; (free = space_available(&machine->fs->space)) > blocks + BLOCKS_IN(MIB);)
		EXPECT_OK(fs_fallocate(machine->fs, inode, 0, inode->size, (free - blocks) / 2 * BLOCK_BYTES));
	file_close(machine, inode);
}

static void finish(struct machine *machine)
{
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
}

static void discard(void *context, struct iovec *vectors, int count)
{
}

static void read_record(struct machine *machine, struct inode *inode, unsigned row)
{
	EXPECT_EQUAL(fs_read(machine->fs, &machine->caller, inode, row * record_bytes, record_bytes, discard, NULL),
		     record_bytes);
	runtime_pause(machine->runtime, 100 * MICROSECOND);
}

/* The job computes for `thinking` after each row. */
static nanos read_rows(const struct table *table, unsigned first, unsigned end, nanos thinking)
{
	struct machine *machine = table->machine;
	struct inode *inodes[FILES_MAX];
	for (unsigned file = 0; file < table->files; file++)
		inodes[file] = file_open(machine, name_of(file).text);
	nanos start = runtime_now(machine->runtime);
	for (unsigned row = first; row < end; row++) {
		for (unsigned file = 0; file < table->files; file++)
			read_record(machine, inodes[file], row);
		runtime_pause(machine->runtime, thinking);
	}
	nanos took = runtime_now(machine->runtime) - start;
	for (unsigned file = 0; file < table->files; file++)
		file_close(machine, inodes[file]);
	fs_drop_cache(machine->fs);
	return took;
}

static nanos run(const struct table *table)
{
	return read_rows(table, 0, table->rows, 0);
}

static nanos run_twice(const struct table *table)
{
	nanos first = run(table);
	machine_remount(table->machine);
	nanos second = run(table);
	return MAX(first, second);
}

static void read_one_by_one(const struct table *table)
{
	for (unsigned file = 0; file < table->files; file++) {
		struct inode *inode = file_open(table->machine, name_of(file).text);
		for (unsigned row = 0; row < table->rows; row++)
			read_record(table->machine, inode, row);
		file_close(table->machine, inode);
	}
	fs_drop_cache(table->machine->fs);
}

static const struct moves *moves_of(struct machine *machine)
{
	static struct moves moves;
	memset(&moves, 0, sizeof(moves));
	EXPECT_OK(records_load_moves(machine->fs, &moves));
	return &moves;
}

static struct move_record first_move(struct machine *machine)
{
	return moves_of(machine)->list[0];
}

static uint64_t commands(const struct machine *machine)
{
	struct medium_counters counters = machine_counters(machine);
	return counters.reads + counters.writes + counters.flushes;
}

/* Until the disks have been left alone for a while. Returns the blocks moved. */
static uint64_t rest(struct machine *machine)
{
	uint64_t moved = machine->fs->writer.stats.blocks_moved;
	for (uint64_t before = UINT64_MAX; before != commands(machine);) {
		before = commands(machine);
		runtime_pause(machine->runtime, 15 * SECOND);
	}
	return machine->fs->writer.stats.blocks_moved - moved;
}

static void await_moved(struct machine *machine, uint64_t blocks)
{
	for (nanos end = runtime_now(machine->runtime) + 300 * SECOND; first_move(machine).moved_blocks < blocks;) {
		EXPECT(runtime_now(machine->runtime) < end);
		runtime_pause(machine->runtime, 20 * MILLISECOND);
	}
}

static void set_layout(struct machine *machine, unsigned file, const char *setting)
{
	struct inode *inode = file_open(machine, name_of(file).text);
	EXPECT_OK(layout_set(machine->fs, inode, &setting, 1, &machine->error));
	file_close(machine, inode);
}

/* The reason that `platterfs learned` gives for not striping so many files. */
static enum objection objection_to(struct machine *machine, size_t files)
{
	struct bytes list = {0};
	enum objection objection = OBJECTIONS;
	EXPECT_OK(decide_explain(machine->fs, moves_of(machine), &list));
	ARRAY_EACH (struct declined, declined, &list)
		if (declined->kind == MOVE_STRIPE && declined->files == files)
			objection = declined->verdict.objection;
	bytes_free(&list);
	return objection;
}

/* Long moves */

enum { WHOLE_ROWS_MAX = 16, SAMPLE_ROWS = 4 };

/* The time for a row: of the whole job, or if that is long of its beginning, middle and end. */
static nanos time_row(const struct table *table)
{
	if (table->rows <= WHOLE_ROWS_MAX)
		return run(table) / table->rows;
	nanos took = 0;
	for (unsigned part = 0; part < 3; part++) {
		unsigned first = (table->rows - SAMPLE_ROWS) * part / 2;
		took += read_rows(table, first, first + SAMPLE_ROWS, 0);
	}
	return took / 3 / SAMPLE_ROWS;
}

/* Only the rows that time_row reads hold data. The others are reserved, and move without being copied. */
static struct table reserve_table(struct machine *machine, unsigned files, unsigned rows)
{
	for (unsigned file = 0; file < files; file++) {
		struct inode *inode = file_open(machine, name_of(file).text);
		EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, rows * record_bytes));
		for (unsigned part = 0; part < 3; part++)
			pattern_write(machine, inode, 0, (rows - SAMPLE_ROWS) * part / 2 * record_bytes,
				      SAMPLE_ROWS * record_bytes);
		file_close(machine, inode);
	}
	return (struct table){machine, files, rows};
}

/* A long job is only entered in the history: reading a terabyte would take this test many minutes. */
static void teach(const struct table *table)
{
	struct machine *machine = table->machine;
	uint64_t numbers[FILES_MAX];
	if (table->rows <= WHOLE_ROWS_MAX) {
		run(table);
		return;
	}
	for (unsigned file = 0; file < table->files; file++)
		numbers[file] = number_of(machine, name_of(file).text);
	for (unsigned row = 0; row < table->rows; row++)
		for (unsigned file = 0; file < table->files; file++)
			history_note_read(&machine->fs->reader.history, numbers[file], 1, row * record_bytes,
					  record_bytes, runtime_now(machine->runtime));
}

/* Lets the move get that far or end, over as many days as it needs. Returns the days that it had to wait for. */
static unsigned let_move(struct machine *machine, uint64_t blocks, nanos poll)
{
	unsigned days = 0;
	nanos progressed = runtime_now(machine->runtime);
	for (struct move_record last = {0}, move; (move = first_move(machine)).moved_blocks < blocks && !move.finished;
	     last = move) {
		runtime_pause(machine->runtime, poll);
		progressed = move.moved_blocks != last.moved_blocks ? runtime_now(machine->runtime) : progressed;
		if (runtime_now(machine->runtime) - progressed < 300 * SECOND)
			continue;
		EXPECT_EQUAL(move.state, MOVE_UNDER_WAY);
		struct learning_record state;
		EXPECT_OK(records_load_state(machine->fs, &state));
		EXPECT_BETWEEN(state.day_blocks, learner_day_blocks(machine->fs),
			       learner_day_blocks(machine->fs) + 2 * (uint64_t)SMALL_BATCH_BLOCKS);
		runtime_pause(machine->runtime, SECONDS_PER_DAY * SECOND);
		machine_remount(machine);
		progressed = runtime_now(machine->runtime);
		days++;
	}
	return days;
}

/* Stops a move three times: for an unmount, a crash, and just a run. `time_after` is a share of the time before. */
static void move_with_stops(unsigned disks, unsigned copies, bool nearly_full, double time_after)
{
	enum { STOPS = 4 };
	const char *variable = getenv("PLATTERFS_TEST_SCALE");
	double scale = MAX(variable ? strtod(variable, NULL) : 1, 1);
	unsigned files = scale >= 8 ? FILES_MAX : 32,
		 rows = (unsigned)(288e6 * scale / files / (double)record_bytes + 0.99);
	uint64_t bytes = record_bytes * files * rows, blocks = BLOCKS_IN(bytes) * copies;
	struct machine *machine =
		start_machine((struct plan){0, disks, round_up(bytes * 5 / 2, GIB) + 2 * GIB, .copies = copies}, files);
	struct table table = (bytes < 100 * GIB ? fill_table : reserve_table)(machine, files, rows);
	if (nearly_full)
		leave_free(machine, blocks / (scale >= 8 ? 20 : 4));
	machine->options.no_learning = true;
	machine_remount(machine);
	nanos before = time_row(&table);
	machine->options.no_learning = false;
	for (unsigned runs = 0; runs < 2; runs++) {
		machine_remount(machine);
		teach(&table);
	}
	unsigned days = 0;
	for (unsigned stop = 1; stop <= STOPS; stop++) {
		days += let_move(machine, stop < STOPS ? blocks * stop / STOPS : UINT64_MAX, (nanos)(scale * 20e6));
		if (stop == 1) {
			machine_remount(machine);
		} else if (stop == 2) {
			EXPECT_OK(fs_sync(machine->fs));
			machine_crash(machine);
			machine_mount(machine);
		}
		nanos took = time_row(&table);
		log_line("%.2f of %" PRIu64 " MB moved, after %u days: a row takes %.0f ms, and took %.0f",
			 (double)first_move(machine).moved_blocks / (double)blocks, blocks * BLOCK_BYTES / 1000000,
			 days, to_seconds(took) * 1000, to_seconds(before) * 1000);
		EXPECT_BETWEEN(took, 0, (double)before * (stop < STOPS ? 1.02 : time_after));
	}
	EXPECT_EQUAL(rest(machine), 0);
	EXPECT_EQUAL(moves_of(machine)->count, 1);
	EXPECT_BETWEEN(first_move(machine).moved_blocks, blocks * 9 / 10, blocks * (nearly_full ? 31 : 11) / 10);
	finish(machine);
}

TEST(a_long_move_goes_on_and_never_slows_its_job)
{
	move_with_stops(1, 1, false, 0.6);
}

TEST(a_long_move_needs_less_room_than_its_files)
{
	move_with_stops(1, 1, true, 0.9);
}

TEST_EACH(a_long_move_stripes_every_copy, 2)
{
	move_with_stops(2 + row, 2, false, 0.75);
}

TEST(a_job_that_computes_between_its_reads_is_left_alone_too)
{
	struct table table = start_table(32, 12);
	nanos before = read_rows(&table, 0, table.rows, SECOND);
	machine_remount(table.machine);
	run(&table);
	await_moved(table.machine, 1);
	EXPECT_BETWEEN(read_rows(&table, 0, table.rows, SECOND), 0, before * 102 / 100);
	EXPECT_BETWEEN(first_move(table.machine).moved_blocks, 1, 4 * SMALL_BATCH_BLOCKS);
	finish(table.machine);
}

TEST_EACH(a_move_under_way_is_given_up_for_a_pin_or_for_reads_that_it_would_ruin, 2)
{
	struct table table = start_table(16, 12);
	run_twice(&table);
	await_moved(table.machine, 1);
	EXPECT_EQUAL(objection_to(table.machine, 16), OBJECTION_UNDER_WAY);
	if (row) {
		read_one_by_one(&table);
	} else {
		run(&table);
		set_layout(table.machine, 3, "never_defragment=on");
	}
	struct inode *pinned = file_open(table.machine, "3");
	uint64_t last = BLOCKS_IN(pinned->size) - 1, address = file_address(table.machine, pinned, last);
	rest(table.machine);
	EXPECT_EQUAL(first_move(table.machine).state, MOVE_ABANDONED);
	EXPECT_EQUAL(file_address(table.machine, pinned, last), address);
	file_close(table.machine, pinned);
	finish(table.machine);
}

/* Disks that are in use */

TEST(files_are_striped_while_a_log_is_written_and_the_disk_then_comes_to_rest)
{
	struct table table = start_table(16, 6);
	struct machine *machine = table.machine;
	struct load *logger = jobs_create(1, GIB);
	*logger = (struct load){"log",		.end = GIB,   .request_bytes = 80, .period = 5 * SECOND,
				.writes = true, .syncs = true};
	run_twice(&table);
	jobs_run(machine, logger, 1, 20 * SECOND);
	EXPECT(first_move(machine).finished && first_move(machine).moved_blocks == table_blocks(&table));
	rest(machine);
	uint64_t before = commands(machine);
	runtime_pause(machine->runtime, SECONDS_PER_DAY * SECOND);
	EXPECT_EQUAL(commands(machine), before);
	free(logger);
	finish(machine);
}

enum { DATABASE_BLOCKS = BLOCKS_IN(GIB) };

/* Reads single blocks of the files "100" and "101", with random pauses. Returns the mean time of a read. */
static nanos look_up(struct machine *machine, nanos mean_pause, nanos duration)
{
	struct inode *inodes[] = {file_open(machine, "100"), file_open(machine, "101")};
	nanos end = runtime_now(machine->runtime) + duration, waited = 0, count = 0;
	for (nanos now; (now = runtime_now(machine->runtime)) < end; count++) {
		uint64_t offset = dice_below(&machine->dice, DATABASE_BLOCKS) * BLOCK_BYTES;
		EXPECT_EQUAL(fs_read(machine->fs, &machine->caller, inodes[dice_below(&machine->dice, 2)], offset,
				     BLOCK_BYTES, discard, NULL),
			     BLOCK_BYTES);
		waited += runtime_now(machine->runtime) - now;
		runtime_pause(machine->runtime, (nanos)dice_below(&machine->dice, 2 * (uint64_t)mean_pause));
	}
	file_close(machine, inodes[0]);
	file_close(machine, inodes[1]);
	return waited / MAX(count, 1);
}

/* The reads never pause, and take a third of the disk's time or two thirds. Their files and the table lie far apart. */
TEST_EACH(a_disk_that_is_a_third_busy_is_mostly_idle_and_its_short_reads_stay_short, 2)
{
	struct machine *machine = start_machine((struct plan){.disk_bytes = 1024 * GIB}, 32);
	for (unsigned part = 0; part < 2; part++) {
		struct inode *inode = file_open(machine, name_of(100 + part).text);
		file_pretend(machine, inode, DATABASE_BLOCKS);
		EXPECT_OK(fs_fallocate(machine->fs, inode, FALLOC_FL_KEEP_SIZE, inode->size, 256 * GIB));
		file_close(machine, inode);
	}
	struct table table = fill_table(machine, 32, 8);
	look_up(machine, MILLISECOND, 5 * SECOND);
	nanos alone = look_up(machine, 20 * MILLISECOND, 10 * SECOND), pause = row ? alone / 2 : 2 * alone;
	run_twice(&table);
	look_up(machine, pause, 11 * SECOND);
	nanos began = runtime_now(machine->runtime), worst = 0;
	while (!first_move(machine).finished && runtime_now(machine->runtime) < began + 120 * SECOND) {
		nanos mean = look_up(machine, pause, 5 * SECOND);
		worst = MAX(worst, mean);
	}
	log_line("reads take %.1f ms alone, and at most %.1f while %" PRIu64 " MB move in %.0f s", (double)alone / 1e6,
		 (double)worst / 1e6, first_move(machine).moved_blocks * BLOCK_BYTES / 1000000,
		 to_seconds(runtime_now(machine->runtime) - began));
	EXPECT_BETWEEN(worst, 0, 15 * MILLISECOND);
	EXPECT_EQUAL(first_move(machine).moved_blocks, row ? 0 : table_blocks(&table));
	finish(machine);
}

TEST(a_move_waits_for_a_disk_that_has_gone_to_sleep)
{
	struct table table = start_table(16, 12);
	struct machine *machine = table.machine;
	run_twice(&table);
	await_moved(machine, 1);
	machine->fs->options.no_learning = true;
	medium_set_standby(machine->media[0], 60 * SECOND);
	runtime_pause(machine->runtime, 600 * SECOND);
	machine->fs->options.no_learning = false;
	runtime_pause(machine->runtime, 3600 * SECOND);
	EXPECT(medium_is_asleep(machine->media[0]) && !machine_counters(machine).spin_ups);
	EXPECT_EQUAL(first_move(machine).state, MOVE_UNDER_WAY);
	file_make(machine, "other", 0, MIB);
	EXPECT_OK(fs_sync(machine->fs));
	rest(machine);
	EXPECT(first_move(machine).finished);
	finish(machine);
}

/* Trials */

static bool has_lists(struct machine *machine)
{
	struct item item;
	return store_seek(&machine->fs->store, ITEM_PLAN, 0, 0, &item) != -ENOENT;
}

TEST(the_runs_after_a_move_are_measured_and_other_reads_are_not)
{
	struct table table = start_table(16, 6);
	struct machine *machine = table.machine;
	nanos before = run_twice(&table), after = NEVER;
	rest(machine);
	read_one_by_one(&table);
	EXPECT_EQUAL(rest(machine), 0);
	for (unsigned runs = 0; runs < TRIAL_RUNS; runs++) {
		EXPECT(first_move(machine).state == MOVE_ON_TRIAL && first_move(machine).runs == runs);
		machine_remount(machine);
		nanos took = run(&table);
		after = MIN(after, took);
		EXPECT_EQUAL(rest(machine), 0);
	}
	struct move_record move = first_move(machine);
	EXPECT(move.state == MOVE_OVER && !has_lists(machine));
	EXPECT_BETWEEN(move.waited_before_ns, before * 9 / 10, before);
	EXPECT_BETWEEN(move.waited_after_ns, after * 9 / 10, after);
	finish(machine);
}

/* The only free space lies on tracks that have become slow since the disk was calibrated. */
TEST(a_move_that_did_harm_is_undone_and_not_made_again)
{
	struct machine *machine = start_machine((struct plan){.disk_bytes = 4 * GIB}, 16);
	struct table table = fill_table(machine, 16, 6);
	struct drive_spec worn = *machine->media[0]->drive;
	worn.capacity = 4 * GIB;
	worn.inner_rate /= 20;
	machine->media[0]->drive = &worn;
	set_layout(machine, 100, "zone=inner");
	struct inode *inner = file_open(machine, "100");
	EXPECT_OK(fs_fallocate(machine->fs, inner, 0, 0, table_blocks(&table) * BLOCK_BYTES + 2 * MIB));
	leave_free(machine, 0);
	EXPECT_OK(fs_truncate(machine->fs, inner, 0));
	file_close(machine, inner);
	machine_remount(machine);
	nanos before = run_twice(&table), harmed = 0;
	for (unsigned runs = 0; runs < TRIAL_RUNS; runs++) {
		EXPECT_EQUAL(rest(machine) != 0, !runs);
		machine_remount(machine);
		harmed = run(&table);
		EXPECT_BETWEEN(harmed, 2 * before, NEVER);
	}
	EXPECT_BETWEEN(rest(machine), table_blocks(&table) * 5 / 6, table_blocks(&table));
	const struct moves *moves = moves_of(machine);
	EXPECT(moves->count == 2 && moves->list[0].state == MOVE_UNDONE && moves->list[1].undoes &&
	       !has_lists(machine));
	/* Later moves do not push it out of memory. */
	for (unsigned count = 0; count < MOVES_KEPT; count++) {
		struct move_record other = {.kind = MOVE_DEFRAGMENT, .finished = true};
		EXPECT_OK(records_add_move(machine->fs, &other, &(uint64_t){1000}, 1));
	}
	for (unsigned runs = 0; runs < 4; runs++) {
		runtime_pause(machine->runtime, SECONDS_PER_DAY * SECOND);
		machine_remount(machine);
		/* The last of the 16 files became contiguous where it was, in the room that the others had left. */
		EXPECT_BETWEEN(run(&table), 0, before + (harmed - before) / 8);
		EXPECT_EQUAL(rest(machine), 0);
	}
	EXPECT_EQUAL(objection_to(machine, 16), OBJECTION_DID_HARM);
	finish(machine);
}

/* Sets the state that three slow runs would. The learner sees it after the next reads. */
static void condemn_first_move(const struct table *table)
{
	struct move_record move = first_move(table->machine);
	EXPECT_EQUAL(move.state, MOVE_ON_TRIAL);
	move.state = MOVE_TO_UNDO;
	EXPECT_OK(records_update_move(table->machine->fs, &move));
	machine_remount(table->machine);
	read_rows(table, 0, 1, 0);
	rest(table->machine);
	EXPECT(first_move(table->machine).state == MOVE_UNDONE && moves_of(table->machine)->list[1].finished);
}

static uint64_t address_of_file(struct machine *machine, unsigned file)
{
	struct inode *inode = file_open(machine, name_of(file).text);
	uint64_t address = file_address(machine, inode, 0);
	file_close(machine, inode);
	return address;
}

TEST(files_that_were_given_a_disk_each_go_back_to_the_one_they_had)
{
	struct machine *machine = start_machine((struct plan){.disks = 2}, 2);
	for (unsigned file = 0; file < 2; file++)
		set_layout(machine, file, "device=1");
	struct table table = fill_table(machine, 2, 32);
	for (unsigned file = 0; file < 2; file++)
		set_layout(machine, file, "device=auto");
	run_twice(&table);
	rest(machine);
	EXPECT(address_device(address_of_file(machine, 0)) != address_device(address_of_file(machine, 1)));
	condemn_first_move(&table);
	EXPECT(address_device(address_of_file(machine, 0)) == 1 && address_device(address_of_file(machine, 1)) == 1);
	finish(machine);
}

/* More files than one piece of a pack has. */
TEST(a_pack_goes_on_after_a_mount_and_is_undone_into_the_old_order)
{
	enum { FILES = 1300, JUMP = 367 };
	struct machine *machine = start_machine((struct plan){0}, 0);
	struct table table = fill_table(machine, 1, 1);
	for (unsigned file = 1; file <= FILES; file++)
		file_make(machine, name_of(file).text, file, 20000);
	for (unsigned runs = 0; runs < 2; runs++) {
		machine_remount(machine);
		for (unsigned index = 0; index < FILES; index++)
			file_expect(machine, name_of(1 + index * JUMP % FILES).text, 1 + index * JUMP % FILES, 20000);
	}
	await_moved(machine, 3 * FILES);
	machine_remount(machine);
	EXPECT(first_move(machine).state == MOVE_UNDER_WAY && first_move(machine).files_done);
	EXPECT_BETWEEN(rest(machine), 1, 4 * FILES);
	unsigned jumps = 0;
	for (unsigned index = 1; index < FILES; index++)
		jumps += address_of_file(machine, 1 + index * JUMP % FILES) !=
			 address_of_file(machine, 1 + (index - 1) * JUMP % FILES) + 5;
	EXPECT_BETWEEN(jumps, 0, 2);
	condemn_first_move(&table);
	for (unsigned file = 2; file <= FILES; file++) {
		EXPECT_EQUAL(address_of_file(machine, file), address_of_file(machine, file - 1) + 5);
		file_expect(machine, name_of(file).text, file, 20000);
	}
	finish(machine);
}

/* Reasons and prices */

TEST(each_move_that_is_not_made_has_its_reason)
{
	struct table table = start_table(16, 6);
	struct machine *machine = table.machine;
	run(&table);
	EXPECT_EQUAL(rest(machine), 0);
	EXPECT_EQUAL(objection_to(machine, 16), OBJECTION_SEEN_ONCE);
	run(&table);
	EXPECT_EQUAL(objection_to(machine, 16), OBJECTION_NONE);
	set_layout(machine, 3, "never_defragment=on");
	EXPECT_EQUAL(objection_to(machine, 1), OBJECTION_PINNED);
	read_one_by_one(&table);
	EXPECT_EQUAL(objection_to(machine, 15), OBJECTION_SLOWS_OTHERS);
	leave_free(machine, BLOCKS_IN(8 * MIB));
	EXPECT_EQUAL(objection_to(machine, 15), OBJECTION_NO_ROOM);
	finish(machine);

	/* With long readahead for each file there are few seeks to save. */
	table = fill_table(start_machine((struct plan){0}, 256), 2, 48);
	run_twice(&table);
	EXPECT_EQUAL(rest(table.machine), 0);
	EXPECT_EQUAL(objection_to(table.machine, 2), OBJECTION_GAINS_LITTLE);
	finish(table.machine);
}

/* Of a job that has run twice, over the first `rows_read` rows of 256 files of 275 MB. */
static enum objection objection_with_memory(const char *drive, uint64_t cache_bytes, unsigned rows_read)
{
	struct machine *machine = machine_start((struct plan){
		.drive = drive, .all_services = true, .cache_bytes = cache_bytes, .disk_bytes = 900 * GIB});
	struct table table = {machine, FILES_MAX, rows_read};
	for (unsigned file = 0; file < table.files; file++) {
		struct inode *inode = file_open(machine, name_of(file).text);
		EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, 300 * record_bytes));
		file_close(machine, inode);
	}
	for (unsigned runs = 0; runs < 2; runs++) {
		machine_remount(machine);
		teach(&table);
	}
	enum objection objection = objection_to(machine, table.files);
	machine_unmount(machine);
	machine_stop(machine);
	return objection;
}

/* With so much memory readahead hides most of the seeks, and the move gains only about a tenth. */
TEST_EACH(a_small_gain_pays_if_the_job_reads_all_that_moves, 3)
{
	static const char *const drives[] = {"desktop", "nearline", "datacenter"};
	EXPECT_EQUAL(objection_with_memory(drives[row], 3 * GIB, 300), OBJECTION_NONE);
	EXPECT_EQUAL(objection_with_memory(drives[row], 3 * GIB, 20), OBJECTION_NOT_REPAID);
}

TEST(a_price_tells_what_a_move_takes_and_gives)
{
	struct table table = start_table(32, 8);
	struct machine *machine = table.machine;
	uint64_t numbers[32];
	for (unsigned file = 0; file < table.files; file++)
		numbers[file] = number_of(machine, name_of(file).text);
	struct price price = price_stripe(machine->fs, numbers, table.files, (uint32_t)BLOCKS_IN(record_bytes), false);
	nanos before = run_twice(&table), busy = machine_counters(machine).busy;
	EXPECT_EQUAL(rest(machine), price.blocks);
	busy = machine_counters(machine).busy - busy;
	EXPECT_BETWEEN(price.time, busy * 2 / 3, busy * 2);
	EXPECT_BETWEEN(price.times.together_now, before * 2 / 3, before * 3 / 2);
	nanos after = run(&table);
	EXPECT_BETWEEN(price.times.together_after, after * 2 / 3, after * 3 / 2);
	EXPECT(price.fits && price.times.alone_after > price.times.alone_now);
	EXPECT_EQUAL(price_stripe(machine->fs, numbers, table.files, first_move(machine).unit_blocks, true).blocks, 0);
	finish(machine);
}
