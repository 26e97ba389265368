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

static uint64_t random_block(struct machine *machine)
{
	return dice_below(&machine->dice, BLOCKS_IN(FILE_BYTES)) * BLOCK_BYTES;
}

static void read_at_random(struct machine *machine, unsigned index, void *context)
{
	for (unsigned round = 0; round < 30; round++) {
		struct inode *file = open_numbered(machine, (unsigned)dice_below(&machine->dice, FILES));
		pattern_expect(machine, file, 0, random_block(machine), BLOCK_BYTES);
		file_close(machine, file);
	}
}

static void read_through(struct machine *machine, unsigned index, void *context)
{
	struct inode *file = open_numbered(machine, index);
	for (uint64_t offset = 0; offset < FILE_BYTES; offset += 128 * KIB)
		pattern_expect(machine, file, 0, offset, 128 * KIB);
	file_close(machine, file);
}

static void overwrite_at_random(struct machine *machine, unsigned index, void *context)
{
	for (unsigned round = 0; round < 600; round++) {
		struct inode *file = open_numbered(machine, (unsigned)dice_below(&machine->dice, FILES));
		pattern_write(machine, file, 0, random_block(machine), BLOCK_BYTES);
		file_close(machine, file);
	}
	EXPECT_OK(writeback_flush_all(&machine->fs->writer));
}

static void append_and_sync(struct machine *machine, unsigned index, void *context)
{
	struct inode *file = open_numbered(machine, FILES + index);
	for (unsigned round = 0; round < 60; round++) {
		pattern_write(machine, file, 0, file->size, BLOCK_BYTES);
		EXPECT_OK(fs_sync(machine->fs));
		runtime_pause(machine->runtime, (nanos)dice_below(&machine->dice, 20 * MILLISECOND));
	}
	file_close(machine, file);
}

static void mix(struct machine *machine, unsigned index, void *context)
{
	(index == 0 ? append_and_sync : index == 1 ? read_through : read_at_random)(machine, index, context);
}

TEST_EACH(seek_time_is_what_the_drive_measures, COUNT_OF(drives))
{
	static const struct {
		const char *name;
		void (*run)(struct machine *, unsigned, void *);
		unsigned tasks;
	} loads[] = {
		{"few random readers", read_at_random, 2},
		{"many random readers", read_at_random, 32},
		{"streams", read_through, FILES},
		{"overwrites", overwrite_at_random, 1},
		{"syncs", append_and_sync, 1},
		{"mixed", mix, 6},
	};
	struct machine *machine = machine_start((struct plan){.drive = drives[row], .disk_bytes = 100 * GIB});
	for (unsigned index = 0; index < FILES; index++)
		file_make(machine, setting_print("file%u", index).text, 0, FILE_BYTES);
	for (size_t load = 0; load < COUNT_OF(loads); load++) {
		machine_remount(machine);
		const struct queue_stats *stats = &queue_of(machine)->stats;
		struct medium_counters before = machine_counters(machine);
		uint64_t claimed = stats->seek_ns;
		machine_run(machine, loads[load].tasks, loads[load].run, NULL);
		EXPECT_OK(fs_sync(machine->fs));
		struct medium_counters after = machine_counters(machine);
		double seeking = to_seconds(after.positioning - before.positioning);
		double estimate = to_seconds((nanos)(stats->seek_ns - claimed));
		/* What a drive reads ahead in vain looks like a seek. That shows where there are hardly any. */
		if (fabs(estimate - seeking) > fmax(0.15 * seeking, 0.015 * to_seconds(after.busy - before.busy)))
			FAIL("%s: %.3f s of seeking were taken for %.3f s", loads[load].name, seeking, estimate);
	}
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
		pattern_expect(machine, file, 0, random_block(machine), BLOCK_BYTES);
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
	static _Alignas(BLOCK_BYTES) uint8_t block[BLOCK_BYTES];
	EXPECT_OK(queue_transfer(queue_of(machine), QUEUE_SHORT, DISK_READ, 0, 1, block));
	EXPECT(activity_has(machine, "/file0"));
	machine_stop(machine);
}
