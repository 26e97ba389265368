/* Where a disk's time goes: the estimate of seek time, the ledger of causes, and who wakes a disk. */
#include "base/text.h"
#include "ctl/ctl.h"
#include "machine.h"
#include "sched/meter.h"

#include <math.h>

static const char *const drives[] = {"desktop", "nearline", "laptop", "budget", "datacenter", "uncached"};

enum { FILES = 4, FILE_BYTES = 64 * MIB };

static struct queue *queue_of(struct machine *machine)
{
	return pool_queue(machine->fs->pool, 0);
}

static struct inode *open_numbered(struct machine *machine, unsigned index)
{
	return file_open(machine, setting_print("file%u", index).text);
}

static uint64_t random_offset(struct machine *machine, uint64_t unit)
{
	return dice_below(&machine->dice, FILE_BYTES / unit) * unit;
}

/* One of the tasks of a load. Files below FILES exist, and are FILE_BYTES long. */
struct job {
	void (*run)(struct machine *, unsigned index, const struct job *);
	unsigned tasks, rounds;
	uint64_t bytes; /* in each round */
	nanos pause;	/* the longest between two rounds */
	bool syncs;	/* after each round */
};

static void end_round(struct machine *machine, struct inode *file, const struct job *job)
{
	file_close(machine, file);
	if (job->syncs)
		EXPECT_OK(fs_sync(machine->fs));
	if (job->pause)
		runtime_pause(machine->runtime, (nanos)dice_below(&machine->dice, (uint64_t)job->pause));
}

static void at_random(struct machine *machine, const struct job *job,
		      void (*transfer)(struct machine *, struct inode *, uint64_t, uint64_t, uint64_t))
{
	for (unsigned round = 0; round < job->rounds; round++) {
		struct inode *file = open_numbered(machine, (unsigned)dice_below(&machine->dice, FILES));
		transfer(machine, file, 0, random_offset(machine, job->bytes), job->bytes);
		end_round(machine, file, job);
	}
}

static void read_at_random(struct machine *machine, unsigned index, const struct job *job)
{
	at_random(machine, job, pattern_expect);
}

static void overwrite(struct machine *machine, unsigned index, const struct job *job)
{
	at_random(machine, job, pattern_write);
}

static void overwrite_one_file(struct machine *machine, unsigned index, const struct job *job)
{
	for (unsigned round = 0; round < job->rounds; round++) {
		struct inode *file = open_numbered(machine, index);
		pattern_write(machine, file, 0, random_offset(machine, job->bytes), job->bytes);
		end_round(machine, file, job);
	}
}

static void read_through(struct machine *machine, unsigned index, const struct job *job)
{
	for (unsigned round = 0; round < job->rounds; round++) {
		struct inode *file = open_numbered(machine, index);
		pattern_expect(machine, file, 0, round * job->bytes % FILE_BYTES, job->bytes);
		end_round(machine, file, job);
	}
}

static void append(struct machine *machine, unsigned index, const struct job *job)
{
	for (unsigned round = 0; round < job->rounds; round++) {
		struct inode *file = open_numbered(machine, FILES + index);
		pattern_write(machine, file, 0, file->size, job->bytes);
		end_round(machine, file, job);
	}
}

static struct inode *open_sized(struct machine *machine, const struct job *job, unsigned number)
{
	return file_open(machine, setting_print("%" PRIu64 "-%u", job->bytes, number).text);
}

/* Their lengths differ by up to a half from `bytes`. */
static void write_files(struct machine *machine, unsigned index, const struct job *job)
{
	for (unsigned round = 0; round < job->rounds; round++) {
		struct inode *file = open_sized(machine, job, round);
		pattern_write(machine, file, 0, 0, job->bytes / 2 + dice_below(&machine->dice, job->bytes));
		end_round(machine, file, job);
	}
}

/* Those that write_files has made, shuffled. */
static void read_files(struct machine *machine, unsigned index, const struct job *job)
{
	for (unsigned round = 0; round < job->rounds; round++) {
		struct inode *file =
			open_sized(machine, job, (round * job->tasks + index) * 7 % (job->rounds * job->tasks));
		for (uint64_t offset = 0; offset < file->size; offset += 128 * KIB)
			pattern_expect(machine, file, 0, offset, MIN(file->size - offset, 128 * KIB));
		end_round(machine, file, job);
	}
}

/* They run on one mount, so the later ones profit from what the earlier have shown of the drive. */
static const struct load {
	const char *name;
	struct job jobs[3];
} loads[] = {
	{"alternating streams", {{read_through, FILES, 512, 128 * KIB}}},
	{"one random reader", {{read_at_random, 1, 60, 4 * KIB}}},
	{"a slow random reader", {{read_at_random, 1, 60, 4 * KIB, 40 * MILLISECOND}}},
	{"two random readers", {{read_at_random, 2, 30, 4 * KIB}}},
	{"32 random readers", {{read_at_random, 32, 30, 4 * KIB}}},
	{"16 readers of long pieces", {{read_at_random, 16, 6, MIB}}},
	{"one stream", {{read_through, 1, 512, 128 * KIB}}},
	{"a slow stream", {{read_through, 1, 512, 128 * KIB, 50 * MILLISECOND}}},
	{"slow streams", {{read_through, FILES, 1024, 128 * KIB, 50 * MILLISECOND}}},
	{"short reads beside streams",
	 {{read_through, 2, 512, 128 * KIB}, {read_at_random, 1, 40, 4 * KIB, 30 * MILLISECOND}}},
	{"streaming writes", {{append, 4, 32, MIB}}},
	{"short reads beside writes", {{append, 1, 96, MIB}, {read_at_random, 1, 40, 4 * KIB, 30 * MILLISECOND}}},
	{"overwrites close together", {{overwrite_one_file, 1, 600, 16 * KIB}}},
	{"overwrites of 4K", {{overwrite, 1, 600, 4 * KIB}}},
	{"overwrites of 16K", {{overwrite, 1, 600, 16 * KIB}}},
	{"overwrites of 256K", {{overwrite, 1, 150, 256 * KIB}}},
	{"overwrites with rests", {{overwrite, 40, 5, 16 * KIB, 20 * SECOND}}},
	{"synced overwrites with rests", {{overwrite, 1, 60, 16 * KIB, SECOND, true}}},
	{"synced appends", {{append, 1, 60, 4 * KIB, 20 * MILLISECOND, true}}},
	{"synced overwrites", {{overwrite, 4, 30, 16 * KIB, 0, true}}},
	{"writing small files", {{write_files, 1, 1200, 60 * KIB}}},
	{"reading small files", {{read_files, 1, 1200, 60 * KIB}}},
	{"writing files of 3M", {{write_files, 1, 120, 3 * MIB}}},
	{"reading files of 3M", {{read_files, 1, 120, 3 * MIB}}},
	{"four reading files of 3M", {{read_files, 4, 30, 3 * MIB}}},
	{"a mixture",
	 {{append, 1, 60, 4 * KIB, 20 * MILLISECOND, true},
	  {read_through, 1, 512, 128 * KIB},
	  {read_at_random, 4, 30, 4 * KIB}}},
};

static void run_load(struct machine *machine, unsigned index, void *context)
{
	const struct job *job = context;
	for (; index >= job->tasks; job++)
		index -= job->tasks;
	job->run(machine, index, job);
}

static void read_block(struct machine *machine, uint64_t block)
{
	static _Alignas(BLOCK_BYTES) uint8_t bytes[BLOCK_BYTES];
	EXPECT_OK(queue_transfer(queue_of(machine), QUEUE_SHORT, DISK_READ, block, 1, bytes));
}

/* The last read tells the meter, and the drive's counters, how the drive has spent the rest. */
static void come_to_rest(struct machine *machine)
{
	EXPECT_OK(writeback_flush_all(&machine->fs->writer));
	EXPECT_OK(fs_sync(machine->fs));
	fs_drop_cache(machine->fs);
	runtime_pause(machine->runtime, 10 * SECOND);
	read_block(machine, 0);
}

static struct machine *start_with_distant_files(const char *drive)
{
	struct machine *machine = machine_start((struct plan){.drive = drive, .disk_bytes = 100 * GIB});
	for (unsigned index = 0; index < FILES; index++) {
		file_make(machine, setting_print("file%u", index).text, 0, FILE_BYTES);
		EXPECT_OK(fs_sync(machine->fs));
		struct inode *gap = file_open(machine, setting_print("gap%u", index).text);
		EXPECT_OK(fs_fallocate(machine->fs, gap, 0, 0, (1 + index * index) * GIB));
		file_close(machine, gap);
	}
	return machine;
}

TEST_EACH(seek_time_is_what_the_drive_measures, COUNT_OF(drives))
{
	struct machine *machine = start_with_distant_files(drives[row]);
	for (const struct load *load = loads; load < loads + COUNT_OF(loads); load++) {
		/* The files are smaller than the drive's cache, so push them out of it. */
		for (uint64_t gib = 64; gib; gib--)
			read_block(machine, BLOCKS_IN(gib * GIB));
		come_to_rest(machine);
		const struct queue_stats *stats = &queue_of(machine)->stats;
		struct medium_counters before = machine_counters(machine);
		uint64_t claimed = stats->seek_ns;
		machine_run(machine, load->jobs[0].tasks + load->jobs[1].tasks + load->jobs[2].tasks, run_load,
			    (void *)load->jobs);
		come_to_rest(machine);
		struct medium_counters after = machine_counters(machine);
		double seeking = to_seconds(after.positioning - before.positioning);
		double estimate = to_seconds((nanos)(stats->seek_ns - claimed));
		/* Where the model stands in, a single seek may be off by a revolution, and some loads have only a few.
		 */
		if (fabs(estimate - seeking) > fmax(0.15 * seeking, 0.025))
			FAIL("%s: %.3f s of seeking were taken for %.3f s", load->name, seeking, estimate);
	}
	machine_stop(machine);
}

/* The drive orders such writes much better than the model does. If they were paced by that, it would often be idle. */
TEST_EACH(writeback_that_a_crowd_waits_for_keeps_the_drive_busy, COUNT_OF(drives))
{
	struct machine *machine = start_with_distant_files(drives[row]);
	come_to_rest(machine);
	overwrite(machine, 0, &(struct job){.rounds = 900, .bytes = 4 * KIB});
	machine_run(machine, 16, run_load, &(struct job){read_at_random, 16, 2, 4 * KIB});
	runtime_pause(machine->runtime, SECOND);
	read_block(machine, BLOCKS_IN(GIB));
	struct medium_counters before = machine_counters(machine);
	uint64_t claimed = queue_of(machine)->stats.seek_ns;
	nanos start = runtime_now(machine->runtime);
	EXPECT_OK(writeback_flush_all(&machine->fs->writer));
	EXPECT_OK(fs_sync(machine->fs));
	nanos took = runtime_now(machine->runtime) - start;
	/* Only the first bunch leaves room for reads. */
	EXPECT_BETWEEN(machine_counters(machine).busy - before.busy, took - 128 * MILLISECOND, took * 105 / 100);
	come_to_rest(machine);
	nanos seeking = machine_counters(machine).positioning - before.positioning;
	EXPECT_BETWEEN(queue_of(machine)->stats.seek_ns - claimed, seeking * 85 / 100, seeking * 115 / 100);
	machine_stop(machine);
}

TEST(a_device_that_does_not_seek_is_not_taken_for_one_with_a_journal)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 100 * GIB});
	for (unsigned index = 0; index < FILES; index++)
		file_make(machine, setting_print("file%u", index).text, 0, FILE_BYTES);
	come_to_rest(machine);
	const struct queue_stats *stats = &queue_of(machine)->stats, before = *stats;
	overwrite(machine, 0, &(struct job){.rounds = 600, .bytes = 4 * KIB});
	come_to_rest(machine);
	EXPECT_BETWEEN(stats->seek_ns - before.seek_ns, 0, stats->busy_ns - before.busy_ns + 25 * MILLISECOND);
	machine_stop(machine);
}

static struct cause process(uint32_t number, const char *operation)
{
	struct cause cause = {.operation = operation, .process = number, .uid = 1000};
	snprintf(cause.command, sizeof cause.command, "job%u", number);
	return cause;
}

/* With `inode` 0, the totals of the process. */
static struct usage usage_of(const struct ledger *ledger, uint32_t number, uint64_t inode)
{
	MAP_EACH (struct ledger_row, row, &ledger->rows, node)
		if (row->cause.process == number &&
		    (row->parent ? !row->cause.metadata && row->cause.inode == inode : !inode))
			return row->usage;
	return (struct usage){0};
}

static void work_as_process(struct machine *machine, unsigned index, void *context)
{
	ACT_FOR(machine->runtime, process(index + 1, "any"));
	struct inode *file = open_numbered(machine, index);
	if (index == 0)
		pattern_expect(machine, file, 0, 0, 16 * MIB);
	for (unsigned round = 0; index == 1 && round < 100; round++)
		pattern_expect(machine, file, 0, random_offset(machine, BLOCK_BYTES), BLOCK_BYTES);
	if (index == 2)
		pattern_write(machine, file, 0, 0, 8 * MIB);
	file_close(machine, file);
}

TEST(disk_time_is_charged_to_who_caused_it_and_adds_up)
{
	struct machine *machine = machine_start((struct plan){.drive = "desktop", .disk_bytes = 100 * GIB});
	file_make(machine, "file0", 0, 16 * MIB);
	file_make(machine, "file1", 0, FILE_BYTES);
	machine_remount(machine);
	struct ledger *ledger = &machine->fs->pool->ledger;
	ledger_clear(ledger);
	nanos busy = (nanos)queue_of(machine)->stats.busy_ns;
	machine_run(machine, 3, work_as_process, NULL);
	runtime_pause(machine->runtime, 120 * SECOND); /* the writer is gone before its data is on the disk */

	struct usage stream = usage_of(ledger, 1, number_of(machine, "file0"));
	struct usage seeker = usage_of(ledger, 2, number_of(machine, "file1"));
	EXPECT_EQUAL(stream.bytes_read, 16 * MIB);
	EXPECT(seeker.bytes_read < stream.bytes_read && seeker.time > 2 * stream.time);
	EXPECT_EQUAL(usage_of(ledger, 3, number_of(machine, "file2")).bytes_written, 8 * MIB);
	EXPECT_BETWEEN(usage_of(ledger, 3, 0).time, 40 * MILLISECOND, 120 * MILLISECOND);
	MAP_EACH (struct ledger_row, row, &ledger->rows, node)
		busy += row->parent ? 0 : row->usage.time;
	/* The writes left the drive's cache while no command was in flight. */
	EXPECT_BETWEEN(busy - (nanos)queue_of(machine)->stats.busy_ns, 0, 60 * MILLISECOND);
	machine_stop(machine);
}

TEST(the_ledger_is_bounded_and_keeps_the_costly_and_the_recent)
{
	struct ledger ledger = {0};
	for (uint32_t number = 1; number <= 20 * LEDGER_ROWS_MAX; number++) {
		struct cause cause = process(number, "read");
		cause.inode = number;
		ledger_charge(&ledger, &cause, 0, (struct usage){.time = number == 7 ? SECOND : MILLISECOND});
		EXPECT(ledger.rows.count <= LEDGER_ROWS_MAX);
		EXPECT(number % 1000 || usage_of(&ledger, number - 99, 0).time);
	}
	EXPECT_EQUAL(usage_of(&ledger, 7, 7).time, SECOND);
	EXPECT_EQUAL(usage_of(&ledger, 7, 0).time, SECOND);
	ledger_clear(&ledger);
}

TEST(a_deferred_commit_names_the_process_that_woke_the_disk_and_keeps_it_awake)
{
	struct machine *machine = machine_start((struct plan){.drive = "desktop", .disk_bytes = 100 * GIB});
	runtime_pause(machine->runtime, 60 * SECOND);
	medium_spin_down(machine->media[0]);
	runtime_pause(machine->runtime, 60 * SECOND);
	for (uint32_t round = 0; round < 60; round++) {
		struct cause cause = {
			.operation = "mkdir", .inode = ROOT_INODE, .process = 100 + round, .command = "mkdir"};
		ACT_FOR(machine->runtime, cause);
		EXPECT_OK(path_create(machine, setting_print("folder%u", round).text, S_IFDIR | 0755));
		runtime_pause(machine->runtime, 5 * SECOND);
	}
	const struct wake_history *history = meter_history(queue_of(machine));
	unsigned spin_ups = 0;
	for (const struct wakeup *wakeup = history->wakeups; wakeup < history->wakeups + history->wakeup_count;
	     wakeup++) {
		spin_ups += wakeup->spun_up;
		EXPECT(!wakeup->spun_up || (wakeup->cause.process == 100 && !strcmp(wakeup->cause.operation, "mkdir")));
	}
	EXPECT_EQUAL(spin_ups, 1);
	EXPECT_EQUAL(history->visitor_count, 1);
	EXPECT(history->visitors[0].visits >= 5 && !strcmp(history->visitors[0].cause.command, "mkdir"));
	machine_stop(machine);
}

static bool activity_has(struct machine *machine, const char *text)
{
	static const struct ctl_message request = {22, false, "{\"request\":\"activity\"}"};
	static struct ctl_message reply;
	struct ctl_host host = {.fs = machine->fs};
	struct ctl_session *session = NULL;
	struct inode *root = inode_cached(&machine->fs->meta, ROOT_INODE);
	EXPECT_OK(ctl_ioctl(&host, &session, &machine->caller, root, CTL_SEND, &request, sizeof request, NULL));
	EXPECT_OK(ctl_ioctl(&host, &session, &machine->caller, root, CTL_RECEIVE, NULL, 0, &reply));
	ctl_session_close(&host, session);
	return memmem(reply.bytes, reply.length, text, strlen(text));
}

TEST(a_name_is_read_only_from_a_disk_that_is_awake)
{
	struct machine *machine = machine_start((struct plan){.drive = "desktop", .disk_bytes = 100 * GIB});
	file_make(machine, "file0", 0, 16 * MIB);
	machine_remount(machine);
	work_as_process(machine, 0, NULL);
	runtime_pause(machine->runtime, 120 * SECOND);
	medium_spin_down(machine->media[0]);
	runtime_pause(machine->runtime, 10 * SECOND);
	tree_drop_cache(&machine->fs->store);
	EXPECT(activity_has(machine, "\"path_pending\":true") && !activity_has(machine, "/file0"));
	EXPECT(medium_is_asleep(machine->media[0]));
	read_block(machine, 0);
	EXPECT(activity_has(machine, "/file0"));
	machine_stop(machine);
}
