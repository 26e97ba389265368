/* The learner, for passes over more small files than the visits can hold. All times are simulated. */
#include "machine.h"

#include "learn/epochs.h"
#include "learn/learner.h"
#include "learn/records.h"

#include <malloc.h>
#include <stdio.h>

enum { FOLDER_FILES = 1000, FILE_BYTES = 3000, BATCH_FILES = 16 };

struct epoch {
	uint64_t *inodes;
	size_t count, next;
};

static void remount(struct machine *machine)
{
	machine_remount(machine);
	learner_start(machine->fs);
}

static uint64_t rest(struct machine *machine)
{
	uint64_t moved = machine->fs->writer.stats.blocks_moved;
	for (uint64_t before = UINT64_MAX; before != command_digest.commands;) {
		before = command_digest.commands;
		runtime_pause(machine->runtime, 15 * SECOND);
	}
	return machine->fs->writer.stats.blocks_moved - moved;
}

static void shuffle(struct epoch *epoch, uint64_t seed)
{
	struct dice dice = {seed};
	for (size_t index = epoch->count; index > 1; index--) {
		uint64_t *other = &epoch->inodes[dice_below(&dice, index)], last = epoch->inodes[index - 1];
		epoch->inodes[index - 1] = *other;
		*other = last;
	}
}

/* The cache holds the metadata, and far less than the data. */
static struct machine *start(struct epoch *epoch, size_t count, uint64_t file_bytes, uint64_t cache_bytes)
{
	struct machine *machine =
		machine_start((struct plan){.drive = "desktop", .disk_bytes = 1000 * GIB, .cache_bytes = cache_bytes});
	*epoch = (struct epoch){allocate(count * sizeof(uint64_t)), count};
	for (size_t file = 0; file < count; file++) {
		char path[48];
		snprintf(path, sizeof path, "%zu", file / FOLDER_FILES);
		if (file % FOLDER_FILES == 0)
			EXPECT_OK(path_create(machine, path, S_IFDIR | 0755));
		snprintf(path, sizeof path, "%zu/%zu", file / FOLDER_FILES, file);
		struct inode *inode = file_open(machine, path);
		pattern_write(machine, inode, 0, 0, file_bytes);
		epoch->inodes[file] = inode->number;
		file_close(machine, inode);
	}
	return machine;
}

static void finish(struct machine *machine, struct epoch *epoch)
{
	free(epoch->inodes);
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
}

static void discard(void *context, struct iovec *vectors, int count)
{
}

/* As the workers of a data loader: each takes the next batch of the order. */
static void read_batches(struct machine *machine, unsigned worker, void *context)
{
	struct epoch *epoch = context;
	struct caller caller = {.io.thread = 1 + worker, .keeps_atime = true};
	for (size_t first; (first = epoch->next) < epoch->count;) {
		epoch->next += BATCH_FILES;
		for (size_t index = first; index < MIN(first + BATCH_FILES, epoch->count); index++) {
			struct inode *inode;
			EXPECT_OK(inode_get(&machine->fs->meta, epoch->inodes[index], &inode));
			fs_open(machine->fs, inode, false);
			EXPECT_EQUAL(fs_read(machine->fs, &caller, inode, 0, MIB, discard, NULL), inode->size);
			fs_close(machine->fs, inode, false);
			inode_put(&machine->fs->meta, inode);
			runtime_pause(machine->runtime, (nanos)(20 + dice_below(&machine->dice, 60)) * MICROSECOND);
		}
	}
}

static nanos run(struct machine *machine, struct epoch *epoch, unsigned workers)
{
	remount(machine);
	nanos start = runtime_now(machine->runtime);
	epoch->next = 0;
	machine_run(machine, workers, read_batches, epoch);
	return runtime_now(machine->runtime) - start;
}

/* Notes the reads without making them, which is far quicker. Only the order is noted, and no visits but one. */
static void pretend(struct machine *machine, const struct epoch *epoch)
{
	struct history *history = &machine->fs->reader.history;
	for (size_t index = 0; index < epoch->count; index++)
		order_note(&history->order, epoch->inodes[index], machine->fs->options.cache.bytes);
	history_note_read(history, epoch->inodes[0], 1, 0, 1, runtime_now(machine->runtime));
}

/* PLATTERFS_TEST_SEED=1 has 70,000 files, and each further seed four times as many. */
TEST_SEEDS(an_epoch_in_a_fixed_order_is_packed, 1)
{
	struct epoch epoch;
	size_t count = seed ? UINT64_C(70000) << 2 * (seed - 1) : 8500;
	unsigned workers = seed ? 1 : 4;
	struct machine *machine = start(&epoch, count, seed ? FILE_BYTES : 16 * KIB, MAX(count * 700, 16 * MIB));
	shuffle(&epoch, seed);
	nanos first = run(machine, &epoch, workers);
	EXPECT_EQUAL(rest(machine), 0);
	run(machine, &epoch, workers);
	EXPECT_EQUAL(rest(machine), count * (seed ? 1 : 4));
	nanos third = run(machine, &epoch, workers);
	EXPECT_EQUAL(rest(machine), 0);
	struct moves moves;
	EXPECT_OK(records_load_moves(machine->fs, &moves));
	const struct move_record *move = moves.list;
	log_line("%.1f s, then %.1f s; predicted %.1f s, then %.1f s; measured %.1f s, then %.1f s", to_seconds(first),
		 to_seconds(third), to_seconds((nanos)move->before_ns), to_seconds((nanos)move->after_ns),
		 to_seconds((nanos)move->waited_before_ns), to_seconds((nanos)move->waited_after_ns));
	EXPECT(moves.count == 1 && move->kind == MOVE_PACK && move->files == count && move->runs == 1);
	EXPECT_BETWEEN(third, 0, first / 4);
	finish(machine, &epoch);
}

TEST(an_order_is_not_packed_if_it_changes_or_if_walks_would_suffer)
{
	struct epoch epoch;
	struct machine *machine = start(&epoch, 8500, FILE_BYTES, 16 * MIB);
	struct epoch walk = {
		memcpy(allocate(epoch.count * sizeof(uint64_t)), epoch.inodes, epoch.count * sizeof(uint64_t)),
		epoch.count};
	remount(machine);
	for (unsigned round = 0; round < 3; round++) {
		shuffle(&epoch, round);
		pretend(machine, &epoch);
		EXPECT_EQUAL(rest(machine), 0);
	}
	pretend(machine, &walk);
	pretend(machine, &epoch);
	remount(machine);
	EXPECT_EQUAL(rest(machine), 0);
	for (unsigned round = 0; round < 3; round++)
		pretend(machine, &epoch);
	remount(machine);
	EXPECT_EQUAL(rest(machine), epoch.count);
	free(walk.inodes);
	finish(machine, &epoch);
}

static size_t memory_in_use(void)
{
	struct mallinfo2 info = mallinfo2();
	return info.uordblks + info.hblkhd;
}

/*
 * The files are only numbers here, so this goes as far as the plan. PLATTERFS_TEST_SEED=1 has five million. The rests
 * cut each epoch into parts.
 */
TEST_SEEDS(an_epoch_of_millions_is_found_in_bounded_memory, 1)
{
	enum { PARTS = 5 };
	size_t count = seed ? 5000000 : 300000;
	struct machine *machine = machine_start((struct plan){.disk_bytes = 2000 * GIB, .cache_bytes = 128 * MIB});
	struct epoch epoch = {allocate(count * sizeof(uint64_t)), count};
	for (size_t index = 0; index < count; index++)
		epoch.inodes[index] = 1000 + index;
	machine->fs->meta.volume.next_id = 1000 + count;
	shuffle(&epoch, seed);
	for (unsigned part = 0; part < 2 * PARTS; part++) {
		pretend(machine, &(struct epoch){epoch.inodes + part % PARTS * (count / PARTS), count / PARTS});
		EXPECT_BETWEEN(machine->fs->reader.history.order.bytes, 1, 3.5 * (double)count / PARTS);
		EXPECT_OK(records_save_visits(machine->fs));
		runtime_pause(machine->runtime, 60 * SECOND);
	}
	struct learning_record state;
	struct study study = {.fs = machine->fs, .owner = ANY_OWNER};
	struct move_plan *plan;
	EXPECT_OK(records_load_state(machine->fs, &state));
	EXPECT_EQUAL(state.ordered, 2 * count);
	state.order_studied = state.ordered - count / PARTS;
	size_t before = memory_in_use();
	EXPECT(epochs_are_due(&state));
	EXPECT_OK(epochs_propose(&study, &state, &plan));
	EXPECT(plan);
	EXPECT_EQUAL(ARRAY_COUNT(uint64_t, &plan->order), count);
	EXPECT(!memcmp(plan->order.data, epoch.inodes, plan->order.length));
	/* The list's buffer has grown by doubling, and its unused part is never touched. */
	size_t unused = plan->order.capacity - plan->order.length, now = memory_in_use();
	EXPECT_BETWEEN(now - MIN(now, before + unused), 0, 12 * count + 4 * MIB);
	plan_free(plan);
	study_close(&study);
	free(epoch.inodes);
	machine_stop(machine);
}
