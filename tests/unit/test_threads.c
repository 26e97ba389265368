/*
 * Tasks that work on the same few names with nothing to keep them apart. On real threads this is the load for
 * ThreadSanitizer; in the simulation it finds deadlocks.
 *
 * Every write has its own pattern, and a history records when each update began and ended. A byte that is read must
 * come from an update that no other had replaced before the read began. Tasks hold the volume's lock except inside the
 * filesystem's calls, so that lock guards the history too.
 */
#include "copies.h"
#include "workload.h"

#include "fs/layout.h"
#include "maint/compact.h"
#include "maint/scrub_job.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

enum { TASKS = 6, STEPS = 200, USES_PER_OPEN = 4, NAMES_PER_PLACE = 4 };

#define OFFSET_MAX (2 * MIB)
#define LENGTH_MAX (300 * KIB)
#define FILE_END (OFFSET_MAX + LENGTH_MAX)
#define UNFINISHED UINT_MAX

/* A write, or with tag 0 anything that leaves zeros. One that failed stays unfinished: it may have had an effect. */
struct update {
	uint64_t inode, from, to, tag;
	unsigned began, ended;
};

struct timeline {
	bool faults;
	unsigned finished; /* tasks */
	unsigned clock;	   /* ticks when an update begins or ends */
	unsigned count;
	struct update updates[TASKS * STEPS * USES_PER_OPEN];
};

static const char *const places[] = {"plain", "plain", "striped", "plain/0", "striped/0"};

static const char *random_path(struct dice *dice, char path[PATH_BYTES])
{
	snprintf(path, PATH_BYTES, "%s/%u", places[dice_below(dice, COUNT_OF(places))],
		 (unsigned)dice_below(dice, NAMES_PER_PLACE));
	return path;
}

/* Races explain these errors, and no others. */
static void expect_explicable(const char *what, int64_t result)
{
	static const int errors[] = {ENOENT, EEXIST, ENOTDIR, EISDIR, ENOTEMPTY, EINVAL, EPERM, ESTALE};
	for (size_t i = 0; i < COUNT_OF(errors); i++)
		if (result >= 0 || result == -errors[i])
			return;
	FAIL("%s failed: %s", what, strerror((int)-result));
}

static struct update *update_begin(struct timeline *history, const struct inode *inode, uint64_t from, uint64_t to,
				   uint64_t tag)
{
	EXPECT(history->count < COUNT_OF(history->updates));
	struct update *update = &history->updates[history->count++];
	*update = (struct update){inode->number, from, to, tag, ++history->clock, UNFINISHED};
	return update;
}

static int64_t update_end(struct timeline *history, struct update *update, int64_t result)
{
	if (!result)
		update->ended = ++history->clock;
	return result;
}

/* The part of an update that lies in the range of a file; its `from` is not below its `to` if there is none. */
static struct update update_within(struct update update, uint64_t inode, uint64_t offset, uint64_t bytes)
{
	update.from = MAX(update.from, offset);
	update.to = update.inode == inode ? MIN(update.to, offset + bytes) : 0;
	return update;
}

/* `actual` is the result of a read that began at `read_began` and has just ended. */
static void expect_current(const struct timeline *history, unsigned read_began, uint64_t inode, uint64_t offset,
			   uint64_t bytes, const uint8_t *actual)
{
	/* For each byte, when the latest update began that had ended before the read. It replaced all that ended
	 * earlier. */
	unsigned *replaced = allocate(bytes * sizeof *replaced);
	bool *explained = allocate(bytes);
	uint8_t *pattern = allocate(bytes);
	for (unsigned i = 0; i < history->count; i++) {
		struct update part = update_within(history->updates[i], inode, offset, bytes);
		for (uint64_t at = part.from; at < part.to && part.ended <= read_began; at++)
			replaced[at - offset] = part.began;
	}
	for (unsigned i = 0; i < history->count; i++) {
		struct update part = update_within(history->updates[i], inode, offset, bytes);
		if (part.from >= part.to)
			continue;
		pattern_fill(pattern + (part.from - offset), part.tag, part.from, part.to - part.from);
		for (uint64_t at = part.from - offset; at < part.to - offset; at++)
			if (part.ended > replaced[at] && actual[at] == pattern[at])
				explained[at] = true;
	}
	for (uint64_t at = 0; at < bytes; at++)
		if (!explained[at] && (replaced[at] || actual[at]))
			FAIL("byte %" PRIu64 " of inode %" PRIu64 " is %#x, which no current update wrote", offset + at,
			     inode, actual[at]);
	free(replaced);
	free(explained);
	free(pattern);
}

/* Bytes past the end of the file count as zeros, so a file that is too short has lost a write as well. */
static int64_t read_and_check(struct machine *machine, const struct timeline *history, struct inode *inode,
			      uint64_t offset, uint64_t bytes)
{
	uint8_t *actual = allocate(bytes);
	unsigned began = history->clock;
	int64_t result = file_read(machine, inode, offset, bytes, actual);
	if (result >= 0)
		expect_current(history, began, inode->number, offset, bytes, actual);
	free(actual);
	return MIN(result, 0);
}

static int64_t write_pattern(struct machine *machine, struct timeline *history, struct inode *inode, uint64_t offset,
			     uint64_t bytes)
{
	uint8_t *buffer = reallocate(NULL, bytes);
	struct update *update = update_begin(history, inode, offset, offset + bytes, history->count + 1);
	pattern_fill(buffer, update->tag, offset, bytes);
	int64_t result = file_write(machine, inode, offset, bytes, buffer);
	EXPECT(result < 0 || result == (int64_t)bytes);
	free(buffer);
	return update_end(history, update, MIN(result, 0));
}

static int64_t resize(struct machine *machine, struct timeline *history, struct inode *inode, uint64_t size)
{
	struct update *update = update_begin(history, inode, size, FILE_END, 0);
	return update_end(history, update,
			  fs_setattr(machine->fs, inode, &(struct stat){.st_size = (off_t)size}, SET_SIZE));
}

static int64_t allocate_or_zero(struct machine *machine, struct timeline *history, struct inode *inode, int mode,
				uint64_t offset, uint64_t bytes)
{
	if (!mode)
		return fs_fallocate(machine->fs, inode, mode, offset, bytes);
	struct update *update = update_begin(history, inode, offset, offset + bytes, 0);
	return update_end(history, update, fs_fallocate(machine->fs, inode, mode, offset, bytes));
}

static int64_t use_contents(struct machine *machine, struct timeline *history, struct dice *dice, struct inode *inode)
{
	static const int modes[] = {0, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, FALLOC_FL_ZERO_RANGE};
	uint64_t offset = dice_below(dice, dice_one_in(dice, 4) ? OFFSET_MAX : 50 * KIB);
	uint64_t bytes = 1 + dice_below(dice, dice_one_in(dice, 4) ? LENGTH_MAX : 9 * KIB);
	switch (dice_below(dice, 10)) {
	case 0:
		return resize(machine, history, inode, offset);
	case 1:
		return allocate_or_zero(machine, history, inode, modes[dice_below(dice, COUNT_OF(modes))], offset,
					bytes);
	case 2:
		return fs_fsync(machine->fs, inode);
	case 3:
		return move_somewhere(machine, dice, inode, BLOCKS_IN(offset), 1 + (uint32_t)BLOCKS_IN(bytes));
	case 4:
		fs_drop_cache(machine->fs);
		/* fall through */
	case 5:
	case 6:
		return read_and_check(machine, history, inode, offset, bytes);
	default:
		return write_pattern(machine, history, inode, offset, bytes);
	}
}

static int use_file(struct machine *machine, struct timeline *history, struct dice *dice, const char *path)
{
	struct inode *inode;
	int result = path_find(machine, path, &inode);
	/* The kernel would not have let go of the directory between the lookup and counting it. */
	if (result || !S_ISREG(inode->record.mode) || !inode->record.links) {
		inode_put(&machine->fs->meta, inode);
		return result;
	}
	fs_remember(machine->fs, inode);
	fs_open(machine->fs, inode, true);
	for (int i = 0; i < USES_PER_OPEN; i++) {
		int64_t outcome = use_contents(machine, history, dice, inode);
		if (outcome != -EIO || !history->faults || !machine_counters(machine).errors)
			EXPECT_OK(outcome);
	}
	file_close(machine, inode);
	return 0;
}

static int do_something(struct machine *machine, struct timeline *history, struct dice *dice)
{
	char path[PATH_BYTES];
	char other[PATH_BYTES];
	random_path(dice, path);
	random_path(dice, other);
	switch (dice_below(dice, 12)) {
	case 0:
	case 1:
	case 2:
		return path_create(machine, path, dice_one_in(dice, 6) ? S_IFDIR | 0755 : S_IFREG | 0644);
	case 3:
		return path_remove(machine, path);
	case 4:
		return path_rename(machine, path, other, dice_one_in(dice, 3) ? RENAME_EXCHANGE : 0);
	case 5:
		return path_link(machine, path, other);
	case 6:
		tree_drop_cache(&machine->fs->store);
		return dice_one_in(dice, 4) ? fs_sync(machine->fs) : 0;
	default:
		return use_file(machine, history, dice, path);
	}
}

/* For a while, no block of one disk can be read or written that lies behind its metadata. */
static void come_and_go(struct machine *machine, struct dice *dice)
{
	const struct store *store = &machine->fs->store;
	struct medium *medium = machine->media[dice_below(dice, machine->disk_count)];
	uint64_t first = tree_node_block(store, store->node_limit - 1, 0) + store_node_blocks(store);
	medium_clear_faults(medium);
	if (dice_one_in(dice, 4))
		medium_add_fault(medium, first, medium->blocks - first, FAULT_BROKEN);
}

static void work(struct machine *machine, unsigned index, void *context)
{
	struct dice dice = {machine->plan.seed * TASKS + index};
	struct timeline *history = context;
	for (int step = 0; step < STEPS; step++) {
		if (history->faults && dice_one_in(&dice, 10))
			come_and_go(machine, &dice);
		expect_explicable("an operation", do_something(machine, history, &dice));
	}
	history->finished++;
}

/* Only a volume that had faults may fail to read a part of a file. */
static void check_files(struct machine *machine, const struct timeline *history)
{
	for (unsigned i = 0; i < COUNT_OF(places) * NAMES_PER_PLACE; i++) {
		char path[PATH_BYTES];
		struct inode *inode;
		snprintf(path, sizeof path, "%s/%u", places[i / NAMES_PER_PLACE], i % NAMES_PER_PLACE);
		int found = path_find(machine, path, &inode);
		EXPECT(!found || found == -ENOENT || found == -ENOTDIR);
		for (uint64_t offset = 0; !found && S_ISREG(inode->record.mode) && offset < FILE_END;
		     offset += 64 * KIB) {
			int64_t result = read_and_check(machine, history, inode, offset, 64 * KIB);
			if (result != -EIO || !history->faults)
				EXPECT_OK(result);
		}
		inode_put(&machine->fs->meta, inode);
	}
}

static void expect_sound_end(struct machine *machine, const struct timeline *history)
{
	EXPECT_EQUAL(cache_unwritten_pages(&machine->fs->cache), 0);
	EXPECT_EQUAL(machine->fs->space.reserved, 0);
	EXPECT_EQUAL(machine->fs->store.budget.credited_bytes, 0);
	machine_remount(machine);
	check_files(machine, history);
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
}

/* Every failed write costs the blocks around it for good, so disks with faults are large. */
static void race(unsigned seed, bool threads, bool faults)
{
	struct machine *machine = machine_start((struct plan){.seed = seed,
							      .disks = seed % 2 ? 3 : 1,
							      .disk_bytes = faults ? 64 * GIB : 0,
							      .keep_seconds = seed / 2 % 2 * SECONDS_PER_DAY,
							      .node_bytes = NODE_BYTES_MIN,
							      .table_bytes = 32 * KIB,
							      .cache_bytes = CACHE_BYTES_MIN,
							      .shuffle = !threads,
							      .threads = threads});
	workload_prepare(machine);
	struct timeline *history = allocate(sizeof *history);
	history->faults = faults;
	machine_run(machine, TASKS, work, history);
	EXPECT_EQUAL(machine_counters(machine).errors > 0, faults);
	for (unsigned i = 0; i < machine->disk_count; i++)
		medium_clear_faults(machine->media[i]);
	/* The first may still find failed writes, which the second repeats. */
	for (int time = 0; time < 2; time++)
		EXPECT_OK(fs_sync(machine->fs));
	expect_sound_end(machine, history);
	free(history);
}

TEST_SEEDS(racing_threads_leave_a_sound_volume, 2)
{
	race(seed, true, false);
}

TEST_SEEDS(racing_tasks_leave_a_sound_volume, 10)
{
	race(seed, false, false);
}

TEST_SEEDS(sectors_that_fail_for_a_while_give_errors_and_never_wrong_bytes, 6)
{
	race(seed, false, true);
}

/* The same race on a pool with copies and an SSD, beside the learner and two administrators, while a disk dies. */

enum { POOL_DISKS = 5, ADMINISTRATORS = 2, COLUMNS = 8 };

#define COLUMN_BYTES (2 * MIB)

/* Reads files in turn, twice, and waits until the learner has begun to move them. */
static void teach_learner(struct machine *machine)
{
	struct inode *columns[COLUMNS];
	for (unsigned i = 0; i < COLUMNS; i++)
		file_make(machine, pool_name(i).text, i + 1, COLUMN_BYTES);
	for (int time = 0; time < 2; time++) {
		machine_remount(machine);
		for (unsigned i = 0; i < COLUMNS; i++)
			columns[i] = file_open(machine, pool_name(i).text);
		for (uint64_t offset = 0; offset < COLUMN_BYTES; offset += 128 * KIB)
			for (unsigned i = 0; i < COLUMNS; i++)
				pattern_expect(machine, columns[i], i + 1, offset, 128 * KIB);
		for (unsigned i = 0; i < COLUMNS; i++)
			file_close(machine, columns[i]);
	}
	nanos limit = runtime_now(machine->runtime) + 120 * SECOND;
	while (!machine->fs->writer.stats.blocks_moved) {
		EXPECT(runtime_now(machine->runtime) < limit);
		runtime_pause(machine->runtime, 2 * MILLISECOND);
	}
}

/* A job may be refused or fail, for instance because its disk has died. One in three is cancelled. */
static void run_job(struct machine *machine, struct dice *dice, struct job *job)
{
	struct job_watch watch = {0};
	if (job_submit(job, &watch) < 0)
		return;
	if (dice_one_in(dice, 3)) {
		runtime_pause(machine->runtime, (nanos)dice_below(dice, 20) * MILLISECOND);
		watch.job->cancelled = true;
	}
	while (watch.job->result == JOB_MORE) {
		watch.job->cancelled |= watch.job->awaits_room;
		job_await(&watch, runtime_now(machine->runtime) + SECOND);
		watch.seen = watch.job->findings.length;
	}
	if (!strcmp(watch.job->type->name, "scrub"))
		EXPECT_EQUAL(((struct scrub_job *)watch.job)->counts.damaged_bytes, 0);
	job_unwatch(&watch);
}

static void change_layout(struct machine *machine, struct dice *dice)
{
	static const char *const settings[] = {"copies=2",   "copies=3",   "device=auto",	"device=1",
					       "zone=inner", "zone=outer", "layout=contiguous", "io_class=idle"};
	char path[PATH_BYTES];
	struct inode *inode;
	struct error error;
	if (path_find(machine, dice_one_in(dice, 3) ? "plain" : random_path(dice, path), &inode))
		return;
	(void)!layout_set(machine->fs, inode, &settings[dice_below(dice, COUNT_OF(settings))], 1, &error);
	inode_put(&machine->fs->meta, inode);
}

static void defragment_some(struct machine *machine, struct dice *dice)
{
	uint64_t inodes[32];
	for (size_t i = 0; i < COUNT_OF(inodes); i++)
		inodes[i] = ROOT_INODE + 1 + 4 * i + dice_below(dice, 4);
	run_job(machine, dice, defrag_start(machine->fs, inodes, COUNT_OF(inodes), ANY_OWNER, true));
}

static void administer(struct machine *machine, struct dice *dice)
{
	struct fs *fs = machine->fs;
	struct fs_options options = fs->options;
	struct error error;
	unsigned device = (unsigned)dice_below(dice, POOL_DISKS);
	switch (dice_below(dice, 8)) {
	case 0:
		run_job(machine, dice, scrub_job_start(fs, dice_one_in(dice, 2)));
		break;
	case 1:
		defragment_some(machine, dice);
		break;
	case 2:
		if (pool_disk(fs->pool, device))
			run_job(machine, dice, compact_start(fs, device));
		break;
	case 3:
		run_job(machine, dice, balance_start(fs));
		break;
	case 4:
		options.cache.bytes = CACHE_BYTES_MIN << dice_below(dice, 3);
		EXPECT_OK(fs_retune(fs, &options, &error));
		break;
	default:
		change_layout(machine, dice);
	}
}

/* The first administrator adds a disk and removes one. Under the second, one dies. */
static void work_or_administer(struct machine *machine, unsigned index, void *context)
{
	struct timeline *history = context;
	struct dice dice = {~machine->plan.seed * TASKS + index};
	if (index < TASKS) {
		work(machine, index, history);
		return;
	}
	for (unsigned step = 0; step < 8 || history->finished < TASKS; step++) {
		administer(machine, &dice);
		runtime_pause(machine->runtime, (nanos)dice_below(&dice, 20) * MILLISECOND);
		if (index == TASKS && step == 1) {
			plug_in(machine, machine->plan.disk_bytes);
			EXPECT_EQUAL(add_disk(machine, POOL_DISKS), POOL_DISKS);
			unsigned device = (unsigned)dice_below(&dice, POOL_DISKS);
			run_job(machine, &dice, removal_start(machine->fs, device, ANY_DEVICE));
		} else if (index > TASKS && step == 4) {
			machine->media[dice_below(&dice, POOL_DISKS)]->dead = true;
		}
	}
}

static void race_on_a_pool(unsigned seed, bool threads)
{
	struct machine *machine = machine_start((struct plan){.seed = seed,
							      .disks = POOL_DISKS,
							      .ssds = 1,
							      .all_services = true,
							      .copies = 2,
							      .disk_bytes = 256 * MIB,
							      .node_bytes = NODE_BYTES_MIN,
							      .table_bytes = 32 * KIB,
							      .cache_bytes = CACHE_BYTES_MIN,
							      .shuffle = !threads,
							      .threads = threads});
	workload_prepare(machine);
	teach_learner(machine);
	struct timeline *history = allocate(sizeof *history);
	machine_run(machine, TASKS + ADMINISTRATORS, work_or_administer, history);
	await_rebuilder(machine);
	for (unsigned i = 0; i < COLUMNS; i++)
		file_expect(machine, pool_name(i).text, i + 1, COLUMN_BYTES);
	for (unsigned i = 0; i < machine->disk_count; i++)
		if (!pool_disk(machine->fs->pool, i)) /* it was removed */
			unplug(machine, i);
	machine_unmount(machine);
	for (unsigned i = 0; i < machine->disk_count; i++)
		if (machine->media[i])
			machine->media[i]->dead = false;
	machine_mount(machine);
	expect_protected(machine);
	expect_sound_end(machine, history);
	free(history);
}

TEST_SEEDS(racing_threads_and_administrators_leave_a_sound_pool, 1)
{
	race_on_a_pool(seed, true);
}

TEST_SEEDS(racing_tasks_and_administrators_leave_a_sound_pool, 6)
{
	race_on_a_pool(seed, false);
}
