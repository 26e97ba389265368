/* Surveys, the defragmenter, compaction and striping, on the simulated disk. */
#include "machine.h"

#include "fs/layout.h"
#include "maint/compact.h"
#include "maint/defrag.h"
#include "maint/stripe.h"
#include "maint/survey.h"
#include "move/scan.h"

#include <fcntl.h>
#include <stdio.h>

struct name {
	char text[24];
};

static struct name name_of(const char *prefix, unsigned number)
{
	struct name name;
	snprintf(name.text, sizeof name.text, "%s%u", prefix, number);
	return name;
}

static struct survey survey_of(struct machine *machine, const char *path)
{
	uint64_t number = number_of(machine, path);
	struct walk walk;
	EXPECT_OK(walk_open(&walk, machine->fs, number, 0));
	struct survey *surveys = allocate(walk.count * sizeof *surveys);
	EXPECT_OK(survey_walk(&walk, surveys));
	unsigned index = 0;
	while (walk.members[index].inode != number)
		EXPECT(++index < walk.count);
	struct survey survey = surveys[index];
	free(surveys);
	walk_close(&walk);
	return survey;
}

static void set_layout(struct machine *machine, const char *path, const char *setting)
{
	struct inode *inode;
	struct error error;
	EXPECT_OK(path_find(machine, path, &inode));
	EXPECT_OK(layout_set(machine->fs, inode, &setting, 1, &error));
	inode_put(&machine->fs->meta, inode);
}

static void settle(struct machine *machine)
{
	fs_finish_deletions(machine->fs);
	EXPECT_OK(writeback_flush_all(&machine->fs->writer));
	EXPECT_OK(fs_sync(machine->fs));
}

static struct free_space free_space_of(struct machine *machine)
{
	struct free_space free_space = {0};
	uint64_t block = 0;
	settle(machine);
	int result;
	while ((result = survey_free_space(machine->fs, 0, &block, &free_space)) == 1)
		;
	EXPECT_OK(result);
	return free_space;
}

/* Returns how many blocks moved. */
static uint64_t defragment_for(struct machine *machine, const char *path, unsigned steps)
{
	uint64_t number = number_of(machine, path);
	struct job *job = defrag_start(machine->fs, &number, 1, ANY_OWNER, true);
	int result = 1;
	while (result == 1 && steps--)
		result = job_step(job);
	EXPECT(result >= 0);
	uint64_t moved = job->mover.result.moved_blocks;
	job_free(job);
	return moved;
}

static uint64_t defragment(struct machine *machine, const char *path)
{
	return defragment_for(machine, path, UINT32_MAX);
}

static uint64_t compact(struct machine *machine)
{
	struct job *job = compact_start(machine->fs, 0);
	int result;
	for (unsigned steps = 0; (result = job_step(job)) == 1; steps++)
		EXPECT(steps < 100000);
	EXPECT_OK(result);
	uint64_t moved = job->mover.result.moved_blocks;
	job_free(job);
	return moved;
}

static void form(struct machine *machine, const char *prefix, unsigned count, uint64_t unit_bytes)
{
	struct inode *inodes[8];
	for (unsigned index = 0; index < count; index++)
		inodes[index] = file_open(machine, name_of(prefix, index).text);
	EXPECT_OK(stripe_form(machine->fs, inodes, count, (uint32_t)BLOCKS_IN(unit_bytes), false));
	for (unsigned index = 0; index < count; index++)
		file_close(machine, inodes[index]);
}

static uint64_t address_in(struct machine *machine, const char *path, uint64_t offset)
{
	struct inode *inode = file_open(machine, path);
	uint64_t address = file_address(machine, inode, BLOCKS_IN(offset));
	file_close(machine, inode);
	return address;
}

/* Puts the file's pieces `stride_bytes` apart, from the first free run that is long enough. */
static void scatter(struct machine *machine, const char *path, uint64_t bytes, uint64_t piece_bytes,
		    uint64_t stride_bytes)
{
	settle(machine);
	struct mover mover = fs_mover(machine->fs);
	struct search search = {.blocks = (uint32_t)BLOCKS_IN(bytes / piece_bytes * stride_bytes)};
	uint64_t address;
	EXPECT_OK(space_find(&machine->fs->space, &search, &address));
	struct piece piece = {.inode = number_of(machine, path), .blocks = (uint32_t)BLOCKS_IN(piece_bytes)};
	for (; piece.logical < BLOCKS_IN(bytes); piece.logical += piece.blocks, address += BLOCKS_IN(stride_bytes)) {
		if (mover.written_blocks + piece.blocks > mover_batch_blocks(&mover))
			EXPECT_OK(mover_finish(&mover));
		EXPECT_EQUAL(mover_add(&mover, &piece, address), piece.blocks);
	}
	EXPECT_OK(mover_sync(&mover));
	mover_close(&mover);
}

static void make_scattered(struct machine *machine, const char *path, uint64_t tag, uint64_t bytes,
			   uint64_t piece_bytes)
{
	file_make(machine, path, tag, bytes);
	scatter(machine, path, bytes, piece_bytes, 2 * piece_bytes);
}

/* Returns how many files, each with its number plus one as its tag, leave about `spare_bytes`. */
static unsigned fill(struct machine *machine, uint64_t file_bytes, uint64_t spare_bytes)
{
	unsigned count = 0;
	for (struct statvfs space;
	     fs_statfs(machine->fs, &space), space.f_bavail * BLOCK_BYTES > spare_bytes + file_bytes; count++)
		file_make(machine, name_of("filler", count).text, count + 1, file_bytes);
	settle(machine);
	return count;
}

static void remove_fillers(struct machine *machine, unsigned first, unsigned count, unsigned step)
{
	for (unsigned index = first; index < count; index += step)
		EXPECT_OK(path_remove(machine, name_of("filler", index).text));
	settle(machine);
}

TEST(a_scattered_file_becomes_one_piece_at_the_disks_pace)
{
	struct machine *machine =
		machine_start((struct plan){.disk_bytes = GIB, .drive = "desktop", .cache_bytes = 256 * MIB});
	make_scattered(machine, "file", 0, 128 * MIB, 256 * KIB);
	machine_remount(machine);
	struct survey before = survey_of(machine, "file");
	EXPECT_EQUAL(before.fragments, 512);
	EXPECT(before.needs_repair);
	EXPECT_BETWEEN((double)before.read_time / (double)before.repaired_time, 1.8, 2.1);

	nanos start = runtime_now(machine->runtime);
	uint64_t flushes = machine_counters(machine).flushes;
	EXPECT_EQUAL(defragment(machine, "file"), BLOCKS_IN(128 * MIB));
	nanos least = before.read_time + before.repaired_time;
	EXPECT_BETWEEN((double)(runtime_now(machine->runtime) - start) / (double)least, 0.9, 1.2);
	EXPECT_BETWEEN(machine_counters(machine).flushes - flushes, 2, 16);
	EXPECT_EQUAL(survey_of(machine, "file").fragments, 1);
	EXPECT_EQUAL(defragment(machine, "file"), 0);
	machine_stop(machine);
}

TEST(a_job_that_was_stopped_goes_on_without_moving_anything_twice)
{
	struct machine *machine = machine_start((struct plan){0});
	make_scattered(machine, "file", 1, 48 * MIB, 64 * KIB);
	uint64_t first = defragment_for(machine, "file", 1);
	EXPECT_BETWEEN(first, 1, BLOCKS_IN(24 * MIB));
	machine_remount(machine);
	EXPECT_EQUAL(first + defragment(machine, "file"), BLOCKS_IN(48 * MIB));
	EXPECT_EQUAL(survey_of(machine, "file").fragments, 1);
	file_expect(machine, "file", 1, 48 * MIB);
	machine_stop(machine);
}

TEST(a_file_larger_than_the_free_space_is_improved)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 128 * MIB});
	unsigned count = fill(machine, 128 * KIB, 8 * MIB);
	remove_fillers(machine, 0, count, 2);
	file_make(machine, "file", 1, 40 * MIB);
	scatter(machine, "filler1", 128 * KIB, 128 * KIB, 128 * KIB);
	remove_fillers(machine, 3, count, 4);
	struct survey before = survey_of(machine, "file");
	EXPECT(before.fragments > 100);
	EXPECT(free_space_of(machine).longest < BLOCKS_IN(20 * MIB));
	defragment(machine, "file");
	EXPECT_BETWEEN(survey_of(machine, "file").fragments, 1, before.fragments / 2);
	file_expect(machine, "file", 1, 40 * MIB);
	machine_stop(machine);
}

TEST(a_report_on_a_file_in_200000_pieces_says_what_repair_gains)
{
	const uint64_t bytes = 200000 * BLOCK_BYTES;
	struct machine *machine = machine_start((struct plan){.disk_bytes = 4 * GIB});
	file_make(machine, "file0", 0, 0);
	struct inode *inode;
	form(machine, "file", 2, BLOCK_BYTES);
	inode = file_open(machine, "file0");
	EXPECT_OK(fs_fallocate(machine->fs, inode, 0, 0, bytes));
	file_close(machine, inode);
	set_layout(machine, "file0", "layout=contiguous");
	struct survey survey = survey_of(machine, "file0");
	EXPECT_EQUAL(survey.fragments, 200000);
	EXPECT_EQUAL(survey.best_fragments, 1);
	EXPECT(survey.needs_repair);
	EXPECT_BETWEEN((double)survey.read_time / (double)survey.repaired_time, 1.9, 2.1);
	uint64_t written = machine_counters(machine).blocks_written;
	defragment(machine, "file0");
	EXPECT_EQUAL(survey_of(machine, "file0").fragments, 1);
	EXPECT_BETWEEN(machine_counters(machine).blocks_written - written, 1, 20000); /* unwritten: nothing to copy */
	machine_stop(machine);
}

TEST(members_of_different_lengths_are_packed_row_by_row_in_few_records)
{
	const uint64_t unit = 256 * KIB, sizes[] = {24 * MIB, 8 * MIB, 16 * MIB};
	struct machine *machine = machine_start((struct plan){0});
	for (unsigned index = 0; index < 3; index++)
		file_make(machine, name_of("member", index).text, index + 1, sizes[index]);
	form(machine, "member", 3, unit);
	EXPECT(survey_of(machine, "member1").needs_repair);
	defragment(machine, "member1");
	uint64_t expected = address_in(machine, "member0", 0);
	for (uint64_t offset = 0; offset < sizes[0]; offset += unit) {
		for (unsigned index = 0; index < 3; index++) {
			if (offset >= sizes[index])
				continue;
			EXPECT_EQUAL(address_in(machine, name_of("member", index).text, offset), expected);
			expected += BLOCKS_IN(unit);
		}
	}
	struct extent extent;
	EXPECT_OK(extents_find(&machine->fs->meta, number_of(machine, "member1"), 0, 0, &extent));
	EXPECT_EQUAL(extent.length, BLOCKS_IN(sizes[1]));
	machine_remount(machine);
	for (unsigned index = 0; index < 3; index++) {
		file_expect(machine, name_of("member", index).text, index + 1, sizes[index]);
		EXPECT_EQUAL(survey_of(machine, name_of("member", index).text).fragments, 1);
	}

	EXPECT_OK(path_remove(machine, "member0"));
	EXPECT_OK(path_remove(machine, "member1"));
	settle(machine);
	EXPECT(survey_of(machine, "member2").needs_repair);
	defragment(machine, "member2");
	EXPECT_EQUAL(address_in(machine, "member2", 15 * MIB) - address_in(machine, "member2", 0), BLOCKS_IN(15 * MIB));
	machine_stop(machine);
}

TEST_EACH(compaction_gathers_the_holes_between_small_files, 2)
{
	const unsigned step = row ? 25 : 2; /* the second leaves the volume 95% full */
	struct machine *machine = machine_start((struct plan){.disk_bytes = 128 * MIB});
	unsigned count = fill(machine, 64 * KIB, MIB);
	remove_fillers(machine, 0, count, step);
	struct free_space space = free_space_of(machine);
	EXPECT(space.longest < space.total / 2);
	uint64_t flushes = machine_counters(machine).flushes;
	compact(machine);
	EXPECT_BETWEEN(machine_counters(machine).flushes - flushes, 1, count / 4);
	space = free_space_of(machine);
	EXPECT_BETWEEN((double)space.longest / (double)space.total, 0.9, 1);
	EXPECT_EQUAL(compact(machine), 0);
	machine_remount(machine);
	uint64_t breaks = 0;
	for (unsigned index = 0; index < count; index++) {
		if (index % step) {
			file_expect(machine, name_of("filler", index).text, index + 1, 64 * KIB);
			breaks += survey_of(machine, name_of("filler", index).text).fragments - 1;
		}
	}
	/* A file may lie on both sides of the duplicate of an added zone. */
	EXPECT_BETWEEN(breaks, 0, machine->fs->store.state.zone_count - 1);
	machine_stop(machine);
}

TEST(compaction_keeps_groups_striped_and_fixed_files_in_place)
{
	struct machine *machine = machine_start((struct plan){0});
	make_scattered(machine, "scattered", 1, 20 * MIB, 64 * KIB);
	form(machine, "member", 3, 128 * KIB);
	for (unsigned index = 0; index < 3; index++)
		file_make(machine, name_of("member", index).text, index + 2, 10 * MIB);
	settle(machine);
	file_make(machine, "fixed", 5, 2 * MIB);
	scatter(machine, "fixed", 2 * MIB, MIB, 12 * MIB);
	set_layout(machine, "fixed", "never_defragment=on");
	uint64_t places[] = {address_in(machine, "fixed", 0), address_in(machine, "fixed", MIB)};
	EXPECT_OK(path_remove(machine, "member1"));
	EXPECT(compact(machine) >= BLOCKS_IN(40 * MIB));
	EXPECT_EQUAL(defragment(machine, "fixed"), 0);
	EXPECT_EQUAL(address_in(machine, "fixed", 0), places[0]);
	EXPECT_EQUAL(address_in(machine, "fixed", MIB), places[1]);
	EXPECT_BETWEEN(survey_of(machine, "scattered").fragments, 1, 3);
	EXPECT_BETWEEN(survey_of(machine, "member0").fragments, 1, 3);
	EXPECT_EQUAL(address_in(machine, "member2", 0) - address_in(machine, "member0", 0), BLOCKS_IN(128 * KIB));
	machine_remount(machine);
	file_expect(machine, "scattered", 1, 20 * MIB);
	file_expect(machine, "member0", 2, 10 * MIB);
	file_expect(machine, "member2", 4, 10 * MIB);
	machine_stop(machine);
}

/* Creates and deletes files of all sizes around that share of the volume. `sizes` has 0 for a name that is free. */
static void age(struct machine *machine, uint64_t *sizes, unsigned count, uint64_t most_bytes, bool with_contents)
{
	for (unsigned round = 0; round < 6 * count; round++) {
		unsigned index = (unsigned)dice_below(&machine->dice, count);
		if (sizes[index])
			EXPECT_OK(path_remove(machine, name_of("aged", index).text));
		fs_finish_deletions(machine->fs);
		struct statvfs space;
		fs_statfs(machine->fs, &space);
		sizes[index] = 1 + dice_below(&machine->dice, most_bytes >> dice_below(&machine->dice, 8));
		if (space.f_bavail < space.f_blocks / 10 + BLOCKS_IN(sizes[index]))
			sizes[index] = 0;
		else
			file_make(machine, name_of("aged", index).text, with_contents ? index + 1 : 0, sizes[index]);
		if (round % 8 == 0)
			settle(machine);
	}
}

TEST_SEEDS(compaction_of_an_aged_volume_leaves_one_run_and_whole_files, 4)
{
	uint64_t sizes[160] = {0};
	struct machine *machine = machine_start((struct plan){.seed = seed, .disk_bytes = 96 * MIB, .shuffle = true});
	age(machine, sizes, COUNT_OF(sizes), 6 * MIB, true);
	uint64_t moved = compact(machine);
	EXPECT_BETWEEN(moved, 1, 3 * machine->fs->space.devices[0].used);
	struct free_space space = free_space_of(machine);
	EXPECT_BETWEEN((double)space.longest / (double)space.total, 0.9, 1);
	machine_remount(machine);
	for (unsigned index = 0; index < COUNT_OF(sizes); index++)
		if (sizes[index])
			file_expect(machine, name_of("aged", index).text, index + 1, sizes[index]);
	machine_stop(machine);
}

/* The fewest free runs that hold so many blocks. */
static uint64_t fewest_runs(struct machine *machine, uint64_t blocks)
{
	uint64_t runs = 0;
	uint64_t start, length;
	uint64_t counts[BLOCKS_IN(64 * MIB) + 1] = {0};
	for (uint64_t at = 0; !free_run_from(&machine->fs->space, at, UINT64_MAX, &start, &length); at = start + length)
		counts[MIN(length, COUNT_OF(counts) - 1)]++;
	for (length = COUNT_OF(counts) - 1; blocks && length; length--)
		for (; blocks && counts[length]; counts[length]--, runs++)
			blocks -= MIN(blocks, length);
	return runs;
}

TEST_SEEDS(a_volume_aged_at_90_percent_still_gives_large_extents, 3)
{
	uint64_t sizes[400] = {0};
	struct machine *machine = machine_start((struct plan){.seed = seed, .disk_bytes = GIB});
	age(machine, sizes, COUNT_OF(sizes), 32 * MIB, false);
	fill(machine, 2 * MIB, GIB / 10);
	struct free_space space = free_space_of(machine);
	EXPECT_BETWEEN((double)space.total / (double)BLOCKS_IN(GIB), 0.08, 0.13);
	uint64_t best = fewest_runs(machine, BLOCKS_IN(48 * MIB));
	file_make(machine, "new", 0, 48 * MIB);
	EXPECT_BETWEEN(survey_of(machine, "new").fragments, 1, best + best / 4 + 1);
	EXPECT_BETWEEN(48 * MIB / survey_of(machine, "new").fragments, 3 * MIB / 2, 48 * MIB);
	machine_stop(machine);
}

TEST(a_file_moves_off_one_device_and_defrag_follows_a_pin)
{
	struct machine *machine = machine_start((struct plan){.disks = 2});
	file_make(machine, "file", 1, 40 * MIB);
	struct survey before = survey_of(machine, "file");
	unsigned from = address_device(before.first_address);
	struct mover mover = fs_mover(machine->fs);
	struct departure file = {number_of(machine, "file"),
				 0,
				 END_OF_FILE,
				 address_of(from, 0),
				 address_of(from + 1, 0),
				 {.purpose = PLACE_MOVE, .blocks = before.blocks, .device = 1 - from}};
	for (int more = 1; more;) {
		more = mover_add_departure(&mover, &file);
		EXPECT(more >= 0);
		EXPECT_OK(mover_sync(&mover));
	}
	mover_close(&mover);
	EXPECT_EQUAL(survey_of(machine, "file").devices, 1U << (1 - from));
	EXPECT_EQUAL(survey_of(machine, "file").fragments, 1);

	set_layout(machine, "file", from ? "device=1" : "device=0");
	EXPECT(survey_of(machine, "file").needs_repair);
	defragment(machine, "file");
	EXPECT_EQUAL(survey_of(machine, "file").devices, 1U << from);
	machine_remount(machine);
	file_expect(machine, "file", 1, 40 * MIB);
	machine_stop(machine);
}

TEST(a_damaged_block_stays_and_the_jobs_end)
{
	struct machine *machine = machine_start((struct plan){0});
	make_scattered(machine, "file", 1, 8 * MIB, 64 * KIB);
	uint64_t bad = address_in(machine, "file", 4 * MIB);
	machine_unmount(machine);
	medium_flip_bit(machine->media[0], address_block(bad), 5);
	machine_mount(machine);
	compact(machine);
	defragment(machine, "file");
	EXPECT_EQUAL(address_in(machine, "file", 4 * MIB), bad);
	EXPECT_BETWEEN(survey_of(machine, "file").fragments, 3, 6);
	uint8_t byte;
	struct inode *inode = file_open(machine, "file");
	EXPECT_EQUAL(file_read(machine, inode, 4 * MIB, 1, &byte), -EIO);
	pattern_expect(machine, inode, 1, 0, 4 * MIB);
	file_close(machine, inode);
	machine_stop(machine);
}

/* Power cuts while a file is moved and overwritten. */

enum { SLOTS = 32, CUTS_MAX = 48 };
#define SLOT_BYTES (128 * KIB)

struct cut {
	struct machine *machine;
	uint64_t synced[SLOTS], written[SLOTS];
	struct timespec mtime;
	bool mtime_synced;
};

struct storm {
	struct machine *machine;
	struct cut now, cuts[CUTS_MAX];
	unsigned cut_count;
	bool moving;
};

static void take_cut(void *context, struct medium *medium, const struct disk_command *command)
{
	struct storm *storm = context;
	if (command->op == DISK_READ || storm->cut_count == CUTS_MAX || dice_below(&storm->machine->dice, 3))
		return;
	storm->cuts[storm->cut_count] = storm->now;
	storm->cuts[storm->cut_count++].machine = machine_copy(storm->machine);
}

static void overwrite_slots(struct storm *storm)
{
	struct machine *machine = storm->machine;
	struct inode *inode = file_open(machine, "member0");
	for (uint64_t tag = 10; storm->moving; tag++) {
		uint64_t slot = dice_below(&machine->dice, SLOTS);
		storm->now.written[slot] = tag;
		storm->now.mtime_synced = false;
		pattern_write(machine, inode, tag, slot * SLOT_BYTES, SLOT_BYTES);
		struct timespec mtime = inode->record.mtime;
		EXPECT_OK(fs_fsync(machine->fs, inode));
		storm->now.synced[slot] = tag;
		storm->now.mtime = mtime;
		storm->now.mtime_synced = true;
		runtime_pause(machine->runtime, (nanos)dice_below(&machine->dice, 20 * MILLISECOND));
	}
	file_close(machine, inode);
}

static void storm_task(struct machine *machine, unsigned index, void *context)
{
	struct storm *storm = context;
	if (index) {
		overwrite_slots(storm);
		return;
	}
	defragment(machine, "member0");
	form(machine, "member", 2, 64 * KIB);
	defragment(machine, "member0");
	compact(machine);
	storm->moving = false;
}

static void check_cut(const struct cut *cut, uint64_t number)
{
	struct machine *machine = cut->machine;
	machine_cut_power(machine);
	machine_expect_sound(machine);
	machine_mount(machine);
	struct inode *inode = file_open(machine, "member0");
	EXPECT_EQUAL(inode->number, number);
	EXPECT(!cut->mtime_synced ||
	       (inode->record.mtime.tv_sec == cut->mtime.tv_sec && inode->record.mtime.tv_nsec == cut->mtime.tv_nsec));
	for (unsigned slot = 0; slot < SLOTS; slot++)
		if (cut->synced[slot] == cut->written[slot])
			pattern_expect(machine, inode, cut->synced[slot], slot * SLOT_BYTES, SLOT_BYTES);
	file_close(machine, inode);
	file_expect(machine, "member1", 2, 2 * MIB);
	machine_stop(machine);
}

TEST_SEEDS(a_power_cut_while_an_open_file_moves_and_changes_loses_nothing_synced, 6)
{
	struct machine *machine = machine_start(
		(struct plan){.seed = seed, .disk_bytes = 64 * MIB, .cache_bytes = 8 * MIB, .shuffle = true});
	make_scattered(machine, "member0", 1, SLOTS * SLOT_BYTES, 32 * KIB);
	file_make(machine, "member1", 2, 2 * MIB);
	settle(machine);
	struct storm *storm = allocate(sizeof *storm);
	*storm = (struct storm){.machine = machine, .moving = true};
	for (unsigned slot = 0; slot < SLOTS; slot++)
		storm->now.synced[slot] = storm->now.written[slot] = 1;
	machine->media[0]->observer = take_cut;
	machine->media[0]->observer_context = storm;
	machine_run(machine, 2, storm_task, storm);
	machine->media[0]->observer = NULL;
	EXPECT(storm->cut_count >= 8);
	EXPECT(machine->fs->writer.stats.blocks_moved >= 3 * BLOCKS_IN(SLOTS * SLOT_BYTES));
	for (unsigned index = 0; index < storm->cut_count; index++)
		check_cut(&storm->cuts[index], number_of(machine, "member0"));
	free(storm);
	machine_stop(machine);
}

TEST_EACH(a_file_between_all_the_free_space_is_repaired_in_batches_of_any_size, 2)
{
	struct machine *machine = machine_start((struct plan){.disk_bytes = 256 * MIB});
	make_scattered(machine, "file", 0, 48 * MIB, 64 * KIB);
	settle(machine);
	fill(machine, 256 * KIB, 36 * MIB);
	uint64_t number = number_of(machine, "file");
	struct job *job = defrag_start(machine->fs, &number, 1, ANY_OWNER, true);
	int result;
	do {
		struct sched *sched = &pool_queue(machine->fs->pool, 0)->sched;
		nanos now = runtime_now(machine->runtime);
		sched->foreground_burst = (struct burst){now - row * SECOND, now};
		result = job_step(job);
	} while (result == 1);
	EXPECT_OK(result);
	job_free(job);
	EXPECT_BETWEEN(survey_of(machine, "file").fragments, 1, 8);
	machine_stop(machine);
}

struct busy_defrag {
	uint64_t inode;
	bool done;
	nanos longest_step;
};

static void defragment_or_read(struct machine *machine, unsigned index, void *context)
{
	struct busy_defrag *run = context;
	struct runtime *runtime = machine->runtime;
	if (index) {
		while (!run->done) {
			_Alignas(BLOCK_BYTES) uint8_t block[BLOCK_BYTES];
			EXPECT_OK(queue_transfer(pool_queue(machine->fs->pool, 0), QUEUE_SHORT, DISK_READ,
						 dice_below(&machine->dice, BLOCKS_IN(GIB)), 1, block));
		}
		return;
	}
	runtime_pause(runtime, SECOND);
	struct job *job = defrag_start(machine->fs, &run->inode, 1, ANY_OWNER, true);
	for (unsigned step = 0; step < 3; step++) {
		nanos start = runtime_now(runtime);
		EXPECT_EQUAL(job_step(job), 1);
		run->longest_step = MAX(run->longest_step, runtime_now(runtime) - start);
	}
	EXPECT(job->mover.result.moved_blocks);
	job_free(job);
	run->done = true;
}

TEST(on_a_busy_disk_the_defragmenter_advances_and_can_be_stopped_within_seconds)
{
	struct machine *machine =
		machine_start((struct plan){.drive = "desktop", .disk_bytes = GIB, .cache_bytes = GIB});
	make_scattered(machine, "file", 0, 128 * MIB, 64 * KIB);
	machine_remount(machine);
	struct busy_defrag run = {number_of(machine, "file")};
	machine_run(machine, 2, defragment_or_read, &run);
	EXPECT_BETWEEN(run.longest_step, 1, 5 * SECOND);
	machine_stop(machine);
}
