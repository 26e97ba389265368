/*
 * The learner and readahead, for jobs that read a table as real programs do: with threads, processes or mappings, and
 * from many files or from one. All times are simulated, and every run follows a mount.
 */
#include "jobs.h"
#include "kernel.h"

#include "fs/layout.h"
#include "learn/learner.h"
#include "learn/records.h"
#include "learn/trial.h"
#include "write/resize.h"

#include <stdio.h>

enum { COLUMNS_MAX = 256, WORKERS_MAX = 64 };

enum way {
	PLAIN,	     /* one thread reads row after row */
	POOL,	     /* threads take each row's columns as they come, and wait for the row */
	SHARES,	     /* the same, but each has its own columns */
	PROCESSES,   /* each takes its part of the rows */
	MAPPED,	     /* as PLAIN, by page faults */
	INDEPENDENT, /* each has its own columns and its own pace, and waits for nobody */
};

struct table {
	enum way way;
	unsigned workers, columns, rows;
	uint64_t record_bytes;
	bool one_file;
	const char *drive;
	double share_min; /* of the platter's rate, on the layout that is learned */
	uint64_t cache_bytes;
};

struct reading {
	const struct table *table;
	struct inode *inodes[COLUMNS_MAX];
	struct read_place places[COLUMNS_MAX];
	unsigned row, next_column;
};

static uint64_t column_bytes(const struct table *table)
{
	return table->rows * table->record_bytes;
}

static uint64_t offset_of(const struct table *table, unsigned column, unsigned row)
{
	return (table->one_file ? column * column_bytes(table) : 0) + row * table->record_bytes;
}

static unsigned files_of(const struct table *table)
{
	return table->one_file ? 1 : table->columns;
}

static const char *name_of(unsigned file)
{
	static char name[16];
	snprintf(name, sizeof name, "%u", file);
	return name;
}

/* The kernel has what follows `end_row` already, since the next reader or column began there. */
static struct read_place place_of(struct machine *machine, const struct reading *reading, unsigned column,
				  unsigned thread, unsigned end_row)
{
	struct inode *inode = reading->inodes[reading->table->one_file ? 0 : column];
	uint64_t end = offset_of(reading->table, column, end_row);
	return (struct read_place){machine, inode, 1 + thread, end < inode->size ? round_down(end, BLOCK_BYTES) : 0};
}

static void read_share_of_row(struct machine *machine, unsigned worker, void *context)
{
	struct reading *reading = context;
	const struct table *table = reading->table;
	unsigned own = worker * table->columns / table->workers,
		 *next = table->way == POOL ? &reading->next_column : &own;
	while (*next < (table->way == POOL ? table->columns : (worker + 1) * table->columns / table->workers)) {
		unsigned column = (*next)++;
		reading->places[column].thread = 1 + worker;
		kernel_read(&reading->places[column], offset_of(table, column, reading->row), table->record_bytes);
	}
}

static void read_alone(struct machine *machine, unsigned worker, void *context)
{
	const struct reading *reading = context;
	const struct table *table = reading->table;
	unsigned by_rows = table->way == PROCESSES ? table->workers : 1, by_columns = table->workers / by_rows;
	unsigned first_row = worker % by_rows * table->rows / by_rows;
	unsigned end_row = (worker % by_rows + 1) * table->rows / by_rows;
	struct mapping *mappings = allocate(table->columns * sizeof *mappings);
	for (unsigned column = 0; column < table->columns; column++)
		mappings[column].place = place_of(machine, reading, column, worker, end_row);
	for (unsigned row = first_row; row < end_row; row++) {
		for (unsigned column = worker % by_columns; column < table->columns; column += by_columns) {
			uint64_t offset = offset_of(table, column, row);
			if (table->way == MAPPED)
				kernel_copy_mapped(&mappings[column], offset, table->record_bytes, table->rows % 2);
			else
				kernel_read(&mappings[column].place, offset, table->record_bytes);
			if (table->way == INDEPENDENT)
				runtime_pause(machine->runtime, (nanos)(worker * table->workers) * 4 * MILLISECOND);
		}
	}
	for (unsigned column = 0; column < table->columns; column++)
		free(mappings[column].pages);
	free(mappings);
}

static nanos run(struct machine *machine, const struct table *table)
{
	struct reading *reading = allocate(sizeof *reading);
	reading->table = table;
	machine_remount(machine);
	learner_start(machine->fs);
	for (unsigned file = 0; file < files_of(table); file++)
		reading->inodes[file] = file_open(machine, name_of(file));
	nanos start = runtime_now(machine->runtime);
	if (table->way == POOL || table->way == SHARES) {
		for (unsigned column = 0; column < table->columns; column++)
			reading->places[column] = place_of(machine, reading, column, 0, table->rows);
		for (; reading->row < table->rows; reading->row++, reading->next_column = 0)
			machine_run(machine, table->workers, read_share_of_row, reading);
	} else {
		machine_run(machine, table->workers, read_alone, reading);
	}
	nanos took = runtime_now(machine->runtime) - start;
	for (unsigned file = 0; file < files_of(table); file++)
		file_close(machine, reading->inodes[file]);
	free(reading);
	return took;
}

/* Until the disks have been left alone for a while. Returns the blocks moved. */
static uint64_t rest(struct machine *machine)
{
	uint64_t moved = machine->fs->writer.stats.blocks_moved;
	for (uint64_t before = UINT64_MAX; before != command_digest.commands;) {
		before = command_digest.commands;
		runtime_pause(machine->runtime, 15 * SECOND);
	}
	return machine->fs->writer.stats.blocks_moved - moved;
}

static struct machine *start(const struct table *table, uint64_t tag)
{
	struct machine *machine =
		machine_start((struct plan){.drive = table->drive ? table->drive : "desktop",
					    .disk_bytes = 400 * GIB,
					    .cache_bytes = table->cache_bytes ? table->cache_bytes : 256 * MIB});
	for (unsigned file = 0; file < files_of(table); file++)
		file_make(machine, name_of(file), tag, column_bytes(table) * table->columns / files_of(table));
	return machine;
}

static void finish(struct machine *machine)
{
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
}

static void expect_learned(const struct table *table)
{
	struct machine *machine = start(table, 0);
	uint64_t bytes = column_bytes(table) * table->columns;
	nanos first = run(machine, table);
	EXPECT_EQUAL(rest(machine), 0);
	run(machine, table);
	uint64_t moved = rest(machine), seeks = machine_counters(machine).seeks,
		 read = machine_counters(machine).blocks_read;
	nanos third = run(machine, table);
	struct moves recent = {0};
	EXPECT_OK(records_load_moves(machine->fs, &recent));
	const struct move_record *moves = recent.list;
	double share = (double)bytes / to_seconds(third) / platter_rate(machine);
	log_line("%.2f s, then %.2f s: %.1f%% of the platter, %" PRIu64
		 " seeks, %.2f read; predicted %.2f s, then %.2f s; unit %u files %u",
		 to_seconds(first), to_seconds(third), 100 * share, machine_counters(machine).seeks - seeks,
		 (double)(machine_counters(machine).blocks_read - read) / (double)BLOCKS_IN(bytes),
		 to_seconds((nanos)moves->before_ns), to_seconds((nanos)moves->after_ns), moves->unit_blocks,
		 moves->files);
	EXPECT_EQUAL(recent.count, 1);
	EXPECT_BETWEEN(moved, 0.9 * (double)BLOCKS_IN(bytes), BLOCKS_IN(bytes) + table->columns);
	EXPECT_BETWEEN(share, table->share_min, 1);
	EXPECT_BETWEEN(moves->after_ns, 0.8 * (double)third, 1.2 * (double)third);
	EXPECT_EQUAL(rest(machine), 0);
	finish(machine);
}

enum { QUICK_TABLES = 6 };

static const struct table tables[] = {
	{POOL, 4, 24, 12, 450 * KIB, false, "laptop", 0.90, 32 * MIB},
	{SHARES, 3, 40, 12, 300 * KIB, false, "budget", 0.90, 32 * MIB},
	{SHARES, 16, 16, 12, 600 * KIB, false, "budget", 0.90, 32 * MIB},
	{PROCESSES, 4, 32, 12, 700 * KIB, false, "laptop", 0.85, 96 * MIB},
	{MAPPED, 1, 24, 11, 700 * KIB, false, "nearline", 0.88, 48 * MIB},
	{PLAIN, 1, 80, 10, 200 * KIB, true, "laptop", 0.90, 48 * MIB},
	/* The others take a second or more each, and run only with PLATTERFS_TEST_SCALE=4. */
	{PLAIN, 1, 64, 12, 937 * KIB, false, NULL, 0.92},
	{POOL, 4, 64, 12, 937 * KIB, false, NULL, 0.92},
	{PROCESSES, 4, 64, 12, 937 * KIB, false, NULL, 0.85},
	{MAPPED, 1, 64, 12, 937 * KIB, false, NULL, 0.92},
	{POOL, 16, 48, 8, 2000 * KIB, false, "laptop", 0.92},
	{PROCESSES, 2, 64, 12, 937 * KIB, false, NULL, 0.85},
	{PROCESSES, 6, 64, 24, 937 * KIB, false, NULL, 0.85},
	{PROCESSES, 8, 32, 32, 500 * KIB, false, "budget", 0.85},
	{PROCESSES, 16, 64, 48, 500 * KIB, false, NULL, 0.85},
	{PLAIN, 1, 64, 12, 937 * KIB, true, NULL, 0.92},
	{POOL, 4, 64, 12, 937 * KIB, true, NULL, 0.92},
	{MAPPED, 1, 64, 12, 937 * KIB, true, NULL, 0.92},
	{PROCESSES, 2, 32, 24, 500 * KIB, true, NULL, 0.85, 128 * MIB},
	{PLAIN, 1, 200, 12, 300 * KIB, true, "budget", 0.92},
	{PLAIN, 1, 16, 24, 1000 * KIB, true, "nearline", 0.92, 64 * MIB},
	{PLAIN, 1, 64, 12, 937 * KIB, false, NULL, 0.92, 64 * MIB},
	{PLAIN, 1, 64, 12, MIB, false, NULL, 0.92, 32 * MIB},
};

TEST_SEEDS(a_table_is_laid_out_for_its_readers, QUICK_TABLES)
{
	expect_learned(&tables[seed % COUNT_OF(tables)]);
}

TEST_EACH(readers_that_wait_for_nobody_get_no_slower, 3)
{
	static const unsigned workers[] = {2, 4, 16};
	const struct table table = {INDEPENDENT, workers[row], 16, 16, 512 * KIB, .cache_bytes = 32 * MIB};
	struct machine *machine = start(&table, 0);
	nanos first = run(machine, &table);
	for (unsigned round = 0; round < 3; round++) {
		EXPECT_BETWEEN(run(machine, &table), 0, first * 21 / 20);
		EXPECT(!rest(machine) || round < 2);
	}
	finish(machine);
}

TEST_EACH(rows_that_the_cache_cannot_hold_are_not_striped, 2)
{
	const struct table table = {
		row ? PROCESSES : PLAIN, 1 + row, 32, 6, 937 * KIB, .cache_bytes = (row ? 48 : 16) * MIB};
	struct machine *machine = start(&table, 0);
	run(machine, &table);
	run(machine, &table);
	EXPECT_EQUAL(rest(machine), 0);
	finish(machine);
}

/* Single runs vary by a tenth with the size of the cache, so several are added. */
static nanos run_with_small_caches(struct machine *machine, const struct table *table)
{
	nanos took = 0;
	for (unsigned runs = 0; runs < TRIAL_RUNS; runs++) {
		machine->options.cache.bytes = table->cache_bytes + 2 * MIB * runs;
		took += run(machine, table);
	}
	return took;
}

/* The cache is about a third of what the layout was made for. */
TEST(small_cells_cost_little_after_the_cache_has_shrunk_and_are_then_undone)
{
	const struct table table = {PROCESSES, 4, 32, 12, 700 * KIB, false, "laptop", .cache_bytes = 32 * MIB};
	struct machine *machine = start(&table, 0);
	nanos unstriped = run_with_small_caches(machine, &table);
	machine->options.cache.bytes = 96 * MIB;
	run(machine, &table);
	EXPECT(rest(machine) > 0);
	EXPECT_BETWEEN(run_with_small_caches(machine, &table), 0, unstriped * 3 / 2);
	EXPECT(rest(machine) > 0);
	EXPECT_BETWEEN(run_with_small_caches(machine, &table), 0, unstriped * 11 / 10);
	finish(machine);
}

static const struct table small_file_of_columns = {PLAIN, 1, 32, 8, 150 * KIB, true, "laptop", .cache_bytes = 16 * MIB};

static struct machine *start_interleaved(void)
{
	struct machine *machine = start(&small_file_of_columns, 1);
	run(machine, &small_file_of_columns);
	run(machine, &small_file_of_columns);
	EXPECT(rest(machine) > 0);
	return machine;
}

static struct policy policy_of(struct machine *machine)
{
	struct inode *inode = file_open(machine, "0");
	struct policy policy;
	EXPECT_OK(layout_get(machine->fs, inode, &policy));
	file_close(machine, inode);
	return policy;
}

TEST(an_interleaved_file_is_made_whole_again_for_a_reader_of_all_of_it)
{
	struct machine *machine = start_interleaved();
	uint64_t bytes = column_bytes(&small_file_of_columns) * small_file_of_columns.columns;
	EXPECT(policy_of(machine).layout == LAYOUT_STRIPED && policy_of(machine).stripe_width == 32);
	for (unsigned round = 0; round < 3; round++) {
		machine_remount(machine);
		learner_start(machine->fs);
		file_expect(machine, "0", 1, bytes);
		EXPECT_EQUAL(rest(machine) > 0, round == 1);
	}
	EXPECT_EQUAL(policy_of(machine).layout, LAYOUT_CONTIGUOUS);
	finish(machine);
}

/* The rows: a user unstripes it, truncates it, or deletes it. */
TEST_EACH(sections_end_with_their_use, 3)
{
	struct machine *machine = start_interleaved();
	struct inode *inode = file_open(machine, "0");
	uint64_t number = inode->number;
	struct item item;
	EXPECT_OK(row == 0   ? layout_set(machine->fs, inode, &(const char *){"layout=contiguous"}, 1, &machine->error)
		  : row == 1 ? resize_truncate(&machine->fs->writer, inode, 0, NULL)
			     : path_remove(machine, "0"));
	file_close(machine, inode);
	machine_remount(machine);
	fs_finish_deletions(machine->fs);
	if (row == 2)
		EXPECT_EQUAL(store_seek(&machine->fs->store, ITEM_SECTIONS, number, 0, &item), -ENOENT);
	else
		EXPECT_EQUAL(policy_of(machine).layout, LAYOUT_CONTIGUOUS);
	finish(machine);
}

TEST(random_reads_of_one_file_are_no_columns)
{
	struct machine *machine = start(&small_file_of_columns, 0);
	for (unsigned round = 0; round < 3; round++) {
		machine_remount(machine);
		learner_start(machine->fs);
		struct dice dice = {0};
		struct inode *inode = file_open(machine, "0");
		for (unsigned count = 0; count < 1500; count++)
			pattern_expect(machine, inode, 0, dice_below(&dice, inode->size / (32 * KIB)) * 32 * KIB,
				       32 * KIB);
		file_close(machine, inode);
		EXPECT_EQUAL(rest(machine), 0);
	}
	finish(machine);
}
