/*
 * Tasks that work on the same few names with nothing to keep them apart. On real threads this is the load for
 * ThreadSanitizer; in the simulation it finds deadlocks.
 */
#include "workload.h"

#include <fcntl.h>
#include <stdio.h>

enum { TASKS = 6, PATTERN = 7 };

static const char *random_path(struct dice *dice, char path[PATH_BYTES])
{
	static const char *const places[] = {"plain", "plain", "striped", "plain/0", "striped/0"};
	snprintf(path, PATH_BYTES, "%s/%u", places[dice_below(dice, COUNT_OF(places))], (unsigned)dice_below(dice, 4));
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

/* Every write is of one pattern, so whatever a read sees of them is that or zero. */
static int64_t read_and_check(struct machine *machine, struct inode *inode, uint64_t offset, uint64_t bytes)
{
	uint8_t *actual = reallocate(NULL, 2 * bytes);
	uint8_t *expected = actual + bytes;
	int64_t result = file_read(machine, inode, offset, bytes, actual);
	pattern_fill(expected, PATTERN + inode->number, offset, bytes);
	for (int64_t i = 0; i < result; i++)
		EXPECT(!actual[i] || actual[i] == expected[i]);
	free(actual);
	return MIN(result, 0);
}

static int64_t write_pattern(struct machine *machine, struct inode *inode, uint64_t offset, uint64_t bytes)
{
	uint8_t *buffer = reallocate(NULL, bytes);
	pattern_fill(buffer, PATTERN + inode->number, offset, bytes);
	int64_t result = file_write(machine, inode, offset, bytes, buffer);
	EXPECT(result < 0 || result == (int64_t)bytes);
	free(buffer);
	return MIN(result, 0);
}

static int64_t use_contents(struct machine *machine, struct dice *dice, struct inode *inode)
{
	static const int modes[] = {0, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, FALLOC_FL_ZERO_RANGE};
	uint64_t offset = dice_below(dice, dice_one_in(dice, 4) ? 2 * MIB : 50 * KIB);
	uint64_t bytes = 1 + dice_below(dice, dice_one_in(dice, 4) ? 300 * KIB : 9 * KIB);
	switch (dice_below(dice, 10)) {
	case 0:
		return fs_setattr(machine->fs, inode, &(struct stat){.st_size = (off_t)offset}, SET_SIZE);
	case 1:
		return fs_fallocate(machine->fs, inode, modes[dice_below(dice, COUNT_OF(modes))], offset, bytes);
	case 2:
		return fs_fsync(machine->fs, inode);
	case 3:
		return move_somewhere(machine, dice, inode, BLOCKS_IN(offset), 1 + (uint32_t)BLOCKS_IN(bytes));
	case 4:
		data_drop_cache(&machine->fs->data);
		/* fall through */
	case 5:
	case 6:
		return read_and_check(machine, inode, offset, bytes);
	default:
		return write_pattern(machine, inode, offset, bytes);
	}
}

static int use_file(struct machine *machine, struct dice *dice, const char *path)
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
	for (int i = 0; i < 4; i++) {
		int64_t outcome = use_contents(machine, dice, inode);
		if (outcome != -EIO || !machine_counters(machine).errors)
			EXPECT_OK(outcome);
	}
	file_close(machine, inode);
	return 0;
}

static int do_something(struct machine *machine, struct dice *dice)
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
		return use_file(machine, dice, path);
	}
}

/* For a while, no block of one disk can be read or written that lies behind its metadata. */
static void come_and_go(struct machine *machine, struct dice *dice)
{
	const struct store *store = &machine->fs->store;
	struct medium *medium = machine->media[dice_below(dice, machine->disk_count)];
	uint64_t first = tree_node_block(store, store->node_limit - 1, 0) + BLOCKS_IN(store->label.node_bytes);
	medium_clear_faults(medium);
	if (dice_one_in(dice, 4))
		medium_add_fault(medium, first, medium->blocks - first, FAULT_BROKEN);
}

static void work(struct machine *machine, unsigned index, void *context)
{
	struct dice dice = {machine->plan.seed * TASKS + index};
	const bool *faults = context;
	for (int step = 0; step < 200; step++) {
		if (*faults && dice_one_in(&dice, 10))
			come_and_go(machine, &dice);
		expect_explicable("an operation", do_something(machine, &dice));
	}
}

static void race(unsigned seed, bool threads, bool faults)
{
	struct machine *machine = machine_start((struct plan){.seed = seed,
							      .disks = seed % 2 ? 3 : 1,
							      .node_bytes = NODE_BYTES_MIN,
							      .table_bytes = 32 * KIB,
							      .cache_bytes = CACHE_BYTES_MIN,
							      .shuffle = !threads,
							      .threads = threads});
	workload_prepare(machine);
	machine_run(machine, TASKS, work, &faults);
	EXPECT_EQUAL(machine->fs->data.stats.write_errors > 0, faults);
	for (unsigned i = 0; i < machine->disk_count; i++)
		medium_clear_faults(machine->media[i]);
	/* The first may still find failed writes, which the second repeats. */
	for (int time = 0; time < 2; time++)
		EXPECT_OK(fs_sync(machine->fs));
	EXPECT_EQUAL(data_usage(&machine->fs->data).dirty_blocks, 0);
	EXPECT_EQUAL(machine->fs->space.reserved, 0);
	EXPECT_EQUAL(machine->fs->store.reserved_bytes, machine->fs->space.unwritten * UNWRITTEN_ITEM_BYTES);
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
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
