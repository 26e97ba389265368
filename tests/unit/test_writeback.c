/* What writeback chooses to write, and when: many files that grow at once, and disks of different speeds. */
#include "jobs.h"
#include "pool.h"

struct append {
	nanos written;
	uint64_t transaction; /* that published it */
};

/* One program appends a piece to each of `count` files in turn. */
struct deal {
	const char *drive;
	unsigned count;
	uint64_t bytes, piece;
	double rate; /* in bytes a second */
	unsigned commit_seconds;
	bool reads;   /* its input lies on the same disk */
	bool reopens; /* each file for each piece */

	struct inode **inodes;
	struct append *log;
	uint64_t pieces;
	bool done;

	/* The outcome. Times are in seconds. */
	double took, busy, worst_wait;
	double worst_age; /* of a piece that would not have survived a power cut */
	uint64_t seeks, flushes;
	double read_back; /* all files, one after the other */
	unsigned fragments;
};

static double seconds(nanos time)
{
	return (double)time / (double)SECOND;
}

static void discard(void *context, struct iovec *vectors, int count)
{
}

static void read_piece(struct machine *machine, struct inode *inode, uint64_t offset, uint64_t bytes)
{
	EXPECT_EQUAL(fs_read(machine->fs, &machine->caller, inode, offset, bytes, discard, NULL), bytes);
}

static void write_pieces(struct machine *machine, struct deal *deal)
{
	struct runtime *runtime = machine->runtime;
	struct inode *input = file_open(machine, "input");
	nanos began = runtime_now(runtime);
	for (uint64_t offset = 0; offset < deal->bytes; offset += deal->piece) {
		nanos due = began + (nanos)((double)offset / deal->rate * (double)SECOND);
		runtime_pause(runtime, MAX(due - runtime_now(runtime), (nanos)deal->piece * 3 / 2));
		if (deal->reads && offset % MIB < deal->piece)
			read_piece(machine, input, round_down(offset, MIB), MIB);
		struct inode *inode = deal->inodes[deal->pieces % deal->count];
		nanos asked = runtime_now(runtime);
		pattern_write(machine, inode, 0, inode->size, deal->piece);
		if (deal->reopens) {
			fs_close(machine->fs, inode, true);
			fs_open(machine->fs, inode, true);
		}
		deal->worst_wait = MAX(deal->worst_wait, seconds(runtime_now(runtime) - asked));
		deal->log[deal->pieces++].written = runtime_now(runtime);
	}
	file_close(machine, input);
	EXPECT_OK(fs_sync(machine->fs));
	deal->took = seconds(runtime_now(runtime) - began);
	deal->done = true;
}

static void watch_ages(struct machine *machine, struct deal *deal)
{
	uint64_t published = 0, safe = 0;
	for (; !deal->done; runtime_pause(machine->runtime, 20 * MILLISECOND)) {
		for (; published < deal->pieces; published++) {
			const struct inode *inode = deal->inodes[published % deal->count];
			if (inode->record.size <= published / deal->count * deal->piece)
				break;
			deal->log[published].transaction = inode->transaction;
		}
		while (safe < published && deal->log[safe].transaction <= machine->fs->store.durable)
			safe++;
		if (safe < deal->pieces)
			deal->worst_age =
				MAX(deal->worst_age, seconds(runtime_now(machine->runtime) - deal->log[safe].written));
	}
}

static void deal_task(struct machine *machine, unsigned index, void *deal)
{
	(index ? watch_ages : write_pieces)(machine, deal);
}

static void read_back(struct machine *machine, struct deal *deal)
{
	machine_remount(machine);
	nanos began = runtime_now(machine->runtime);
	for (unsigned file = 0; file < deal->count; file++) {
		struct inode *inode = file_open(machine, pool_name(file).text);
		for (uint64_t offset = 0; offset < inode->size; offset += MIB)
			read_piece(machine, inode, offset, MIN(MIB, inode->size - offset));
		struct extent extent;
		for (uint64_t next = 0; !extents_find(&machine->fs->meta, inode->number, 0, next, &extent);
		     next = extent_end(&extent))
			deal->fragments++;
		file_close(machine, inode);
	}
	deal->read_back = seconds(runtime_now(machine->runtime) - began);
}

static void run_deal(struct deal *deal)
{
	struct machine *machine =
		machine_start((struct plan){.disk_bytes = 2000 * GIB, .drive = deal->drive, .cache_bytes = GIB});
	file_make(machine, "input", 0, deal->reads ? round_up(deal->bytes, MIB) : 0);
	machine->options.commit_seconds = deal->commit_seconds;
	machine_remount(machine);
	deal->inodes = allocate(deal->count * sizeof(struct inode *));
	deal->log = allocate(divide_up(deal->bytes, deal->piece) * sizeof *deal->log);
	struct medium_counters before = machine_counters(machine);
	for (unsigned file = 0; file < deal->count; file++)
		deal->inodes[file] = file_open(machine, pool_name(file).text);
	machine_run(machine, 2, deal_task, deal);
	struct medium_counters after = machine_counters(machine);
	deal->busy = seconds(after.busy - before.busy);
	deal->seeks = after.seeks - before.seeks;
	deal->flushes = after.flushes - before.flushes;
	for (unsigned file = 0; file < deal->count; file++)
		file_close(machine, deal->inodes[file]);
	read_back(machine, deal);
	free(deal->inodes);
	free(deal->log);
	machine_stop(machine);
}

static double transfer_seconds(const struct deal *deal)
{
	return (double)deal->bytes / drive_spec_named(deal->drive)->outer_rate;
}

TEST_EACH(input_from_the_same_disk_is_dealt_out_in_one_sweep_for_each_fill_of_the_limit, 2)
{
	struct deal deal =
		row ? (struct deal){"nearline", 700, 490 * MIB, 16 * KIB, 1e9, .reads = true, .reopens = true}
		    : (struct deal){"desktop", 400, 500 * MIB, 32 * KIB, 1e9, .reads = true};
	run_deal(&deal);
	EXPECT_BETWEEN(deal.seeks, deal.count, 2 * deal.count + 50);
	EXPECT_BETWEEN(deal.took, 0, 2 * transfer_seconds(&deal) + 2 * deal.count * 0.0035);
	EXPECT_BETWEEN(deal.worst_age, 0, 5);
	EXPECT_EQUAL(deal.fragments, deal.count);
	EXPECT_BETWEEN(deal.read_back, 0, transfer_seconds(&deal) + deal.count * 0.008);
}

TEST_EACH(slow_writers_cost_one_seek_each_for_a_commit_and_never_wait, 4)
{
	struct deal deal = ((struct deal[]){
		{"desktop", 400, 200 * MIB, 30000, 12e6},
		{"budget", 24, 120 * MIB, 128 * KIB, 8e6},
		{"laptop", 100, 100 * MIB, 64 * KIB, 5e6, .reads = true},
		{"datacenter", 150, 150 * MIB, 64 * KIB, 3e6, .commit_seconds = 20},
	})[row];
	double interval = deal.commit_seconds ? deal.commit_seconds : 5;
	run_deal(&deal);
	double commits = deal.took / (interval * 0.6) + 1;
	EXPECT_BETWEEN(deal.seeks, deal.count, commits * (deal.count + 10));
	EXPECT_BETWEEN(deal.flushes, 1, 3 * commits);
	EXPECT_BETWEEN(deal.worst_age, 0, interval);
	EXPECT_BETWEEN(deal.worst_wait, 0, 0.05);
}

/* Sweeping all files whenever the dirty pages reach their high mark would take 4 seeks for each. */
TEST(under_the_dirty_limit_the_runs_that_are_left_grow_longer)
{
	struct deal deal = {"desktop", 300, 600 * MIB, 64 * KIB, 30e6, .commit_seconds = 60};
	run_deal(&deal);
	EXPECT_BETWEEN(deal.seeks, deal.count, 3 * deal.count);
	EXPECT_BETWEEN(deal.worst_wait, 0, 0.05);
}

static struct machine *start_without_commits(struct plan plan)
{
	struct machine *machine = machine_start(plan);
	machine->options.commit_seconds = 600;
	machine_remount(machine);
	return machine;
}

TEST(the_largest_runs_go_first_and_only_as_many_as_the_limit_demands)
{
	enum { FILES = 64 };
	struct machine *machine = start_without_commits((struct plan){.disk_bytes = 8 * GIB, .cache_bytes = 128 * MIB});
	struct inode *inodes[FILES];
	for (unsigned file = 0; file < FILES; file++) {
		inodes[file] = file_open(machine, pool_name(file).text);
		pattern_write(machine, inodes[file], 0, 0, file % 4 == 1 ? 2 * MIB : 512 * KIB);
		runtime_pause(machine->runtime, 10 * MILLISECOND);
	}
	unsigned started = 0;
	for (unsigned file = 0; file < FILES; file++) {
		EXPECT(inodes[file]->file->dirty || file % 4 == 1);
		started += !inodes[file]->file->dirty;
		file_close(machine, inodes[file]);
	}
	EXPECT_BETWEEN(started, 4, 10);
	machine_stop(machine);
}

TEST(complete_files_do_not_wait_for_the_commit)
{
	struct machine *machine = start_without_commits((struct plan){.disk_bytes = 8 * GIB, .cache_bytes = GIB});
	for (unsigned file = 0; file < 400; file++) {
		file_make(machine, pool_name(file).text, 0, 128 * KIB);
		runtime_pause(machine->runtime, MILLISECOND);
	}
	EXPECT_BETWEEN(machine->fs->cache.dirty_pages * BLOCK_BYTES, 0, 17 * MIB);
	machine_stop(machine);
}

/* Task 0 measures its rate, once it has the metadata that it needs. Task 1 writes for as long. */
static void write_to_own_disk(struct machine *machine, unsigned device, void *context)
{
	const struct cache *cache = &machine->fs->cache;
	double *rate = context;
	struct inode *inode = file_open(machine, pool_name(device).text);
	pattern_write(machine, inode, 0, 0, MIB);
	EXPECT_OK(writeback_flush(&machine->fs->writer, inode));
	runtime_pause(machine->runtime, device ? SECOND / 2 : SECOND);
	nanos began = runtime_now(machine->runtime);
	while (device ? *rate == 0 : inode->size < 500 * MIB) {
		pattern_write(machine, inode, 0, inode->size, MIB);
		runtime_pause(machine->runtime, MILLISECOND);
		EXPECT_BETWEEN(cache_unwritten_pages(cache), 0, cache_capacity(cache) * 3 / 4);
	}
	EXPECT_OK(writeback_flush(&machine->fs->writer, inode));
	if (!device)
		*rate = (double)inode->size / seconds(runtime_now(machine->runtime) - began);
	file_close(machine, inode);
}

/* Rows: the cache has room for the limits of both disks, or not. */
TEST_EACH(a_slow_disk_holds_up_no_writer_of_another, 2)
{
	struct machine *machine = machine_start((struct plan){
		.disks = 2, .disk_bytes = 100 * GIB, .drive = "desktop", .cache_bytes = row ? 256 * MIB : GIB});
	for (unsigned device = 0; device < 2; device++)
		make_on(machine, pool_name(device).text, device, 0, BLOCK_BYTES);
	struct drive_spec slow = *machine->media[1]->drive;
	slow.outer_rate /= 10;
	slow.inner_rate /= 10;
	machine->media[1]->drive = &slow;
	machine_remount(machine);
	double rate = 0;
	machine_run(machine, 2, write_to_own_disk, &rate);
	EXPECT_BETWEEN(rate / platter_rate(machine), 0.85, 1);
	machine_stop(machine);
}
