/* The learner, in simulated time. Every run of a job follows a mount, so that no cache helps it. */
#include "machine.h"

#include "fs/layout.h"
#include "learn/learner.h"
#include "learn/records.h"
#include "learn/scatter.h"
#include "learn/suggest.h"
#include "maint/stripe.h"

#include <stdio.h>

enum { STEPS_MAX = 12, STEP_FILES_MAX = 64, TREE_FILES = 1500, FOLDER_FILES = 30 };

static const char *const drives[] = {"desktop", "laptop", "nearline", "budget"};

/* One thread reads the files of each step in turn, to their ends. A step of one file reads it alone. */
struct script {
	unsigned steps;
	uint64_t request_bytes;
	struct step {
		unsigned count, files[STEP_FILES_MAX];
	} step[STEPS_MAX];
};

struct name {
	char text[32];
};

static struct name name_of(unsigned file)
{
	struct name name;
	snprintf(name.text, sizeof name.text, "%u", file);
	return name;
}

static struct name small_name(unsigned file)
{
	struct name name;
	snprintf(name.text, sizeof name.text, "d%u/%u", file / FOLDER_FILES, file);
	return name;
}

static void remount(struct machine *machine)
{
	machine_remount(machine);
	learner_start(machine->fs);
}

static struct machine *start_with(struct plan plan, unsigned files, uint64_t bytes)
{
	plan.drive = plan.drive ? plan.drive : "desktop";
	plan.disk_bytes = 256 * GIB;
	struct machine *machine = machine_start(plan);
	for (unsigned file = 0; file < files; file++)
		file_make(machine, name_of(file).text, 0, bytes);
	remount(machine);
	return machine;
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

static void discard(void *context, struct iovec *vectors, int count)
{
}

static void read_step(struct machine *machine, const struct step *step, uint64_t request_bytes)
{
	struct inode *inodes[STEP_FILES_MAX];
	for (unsigned index = 0; index < step->count; index++)
		inodes[index] = file_open(machine, name_of(step->files[index]).text);
	for (uint64_t offset = 0, read = 1; read; offset += request_bytes) {
		read = 0;
		for (unsigned index = 0; index < step->count; index++) {
			int64_t result = fs_read(machine->fs, &machine->caller, inodes[index], offset, request_bytes,
						 discard, NULL);
			EXPECT(result >= 0);
			read += (uint64_t)result;
			runtime_pause(machine->runtime, 100 * MICROSECOND);
		}
	}
	for (unsigned index = 0; index < step->count; index++)
		file_close(machine, inodes[index]);
	fs_drop_cache(machine->fs);
}

static nanos run(struct machine *machine, const struct script *script)
{
	remount(machine);
	nanos start = runtime_now(machine->runtime);
	for (unsigned index = 0; index < script->steps; index++)
		read_step(machine, &script->step[index], script->request_bytes);
	return runtime_now(machine->runtime) - start;
}

static struct script in_turn(unsigned first, unsigned count, unsigned spacing)
{
	struct script script = {1, 936 * KIB, {{count}}};
	for (unsigned index = 0; index < count; index++)
		script.step[0].files[index] = first + index * spacing;
	return script;
}

static struct script one_by_one(unsigned count)
{
	struct script script = {count, MIB};
	for (unsigned index = 0; index < count; index++)
		script.step[index] = (struct step){1, {index}};
	return script;
}

static struct inode_record record_of(struct machine *machine, unsigned file)
{
	struct inode *inode;
	EXPECT_OK(path_find(machine, name_of(file).text, &inode));
	struct inode_record record = inode->record;
	inode_put(&machine->fs->meta, inode);
	return record;
}

static void set_layout(struct machine *machine, unsigned file, const char *setting)
{
	struct inode *inode;
	EXPECT_OK(path_find(machine, name_of(file).text, &inode));
	EXPECT_OK(layout_set(machine->fs, inode, &setting, 1, &machine->error));
	inode_put(&machine->fs->meta, inode);
}

static void finish(struct machine *machine)
{
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
}

static struct move_record only_move(struct machine *machine)
{
	static struct moves moves;
	EXPECT_OK(records_load_moves(machine->fs, &moves));
	EXPECT_EQUAL(moves.count, 1);
	return moves.list[0];
}

/* Eight files that have been read in turn twice, through a cache that is too small for long windows. */
static struct machine *start_ripe(struct plan plan)
{
	plan.cache_bytes = 16 * MIB;
	struct machine *machine = start_with(plan, 8, 8 * MIB);
	struct script job = in_turn(0, 8, 1);
	run(machine, &job);
	run(machine, &job);
	return machine;
}

TEST_EACH(files_read_in_turn_twice_are_striped_after_the_next_mount, 4)
{
	struct machine *machine =
		start_with((struct plan){row, .drive = drives[row], .cache_bytes = 256 * MIB}, 64, 4 * MIB);
	struct script job = in_turn(0, 32, 2);
	nanos first = run(machine, &job);
	EXPECT_EQUAL(rest(machine), 0);
	run(machine, &job);
	EXPECT_OK(path_rename(machine, "0", "elsewhere", 0));
	remount(machine);
	EXPECT_EQUAL(rest(machine), BLOCKS_IN(128 * MIB));
	EXPECT_OK(path_rename(machine, "elsewhere", "0", 0));
	nanos third = run(machine, &job);
	EXPECT_BETWEEN(third, 0, 0.95 * (double)first);
	EXPECT_EQUAL(rest(machine), 0);

	struct move_record move = only_move(machine);
	EXPECT(move.kind == MOVE_STRIPE && move.finished && move.files == 32 && move.occurrences == 2);
	EXPECT_BETWEEN(move.before_ns - move.after_ns, (first - third) / 3, (first - third) * 2);
	finish(machine);
}

/* Each fits in one window, but readahead takes two turns to get there. */
TEST(files_of_a_few_megabytes_are_worth_striping)
{
	struct machine *machine = start_with((struct plan){.cache_bytes = GIB}, 128, 8 * MIB);
	struct script job = in_turn(0, 64, 2);
	nanos first = run(machine, &job);
	run(machine, &job);
	EXPECT_EQUAL(rest(machine), BLOCKS_IN(512 * MIB));
	nanos gain = first - run(machine, &job);
	struct move_record move = only_move(machine);
	EXPECT_BETWEEN(move.before_ns - move.after_ns, gain * 3 / 4, gain * 3 / 2);
	finish(machine);
}

TEST(overlapping_pairs_and_triples_are_not_one_group)
{
	struct machine *machine = start_with((struct plan){.cache_bytes = 16 * MIB}, 4, 24 * MIB);
	struct script job = {5, 936 * KIB, {{2, {0, 1}}, {2, {0, 2}}, {2, {1, 3}}, {2, {2, 3}}, {3, {0, 1, 2}}}};
	for (unsigned round = 0; round < 3; round++) {
		run(machine, &job);
		EXPECT_EQUAL(rest(machine), 0);
	}
	struct list suggestions = {0};
	EXPECT_OK(suggest(machine->fs, ANY_OWNER, &suggestions));
	EXPECT_EQUAL(suggestions.count, 0);
	finish(machine);
}

TEST(the_files_that_two_sets_share_are_no_group)
{
	struct machine *machine = start_with((struct plan){.drive = "laptop", .cache_bytes = 16 * MIB}, 16, 4 * MIB);
	struct script job = {2, 348 * KIB, {in_turn(3, 8, 1).step[0], in_turn(1, 8, 2).step[0]}};
	run(machine, &job);
	EXPECT_EQUAL(rest(machine), 0);
	finish(machine);
}

TEST(the_layout_follows_a_job_that_changes_within_three_runs)
{
	struct machine *machine = start_with((struct plan){.cache_bytes = 16 * MIB}, 8, 8 * MIB);
	const struct script jobs[] = {in_turn(0, 8, 1), one_by_one(8), in_turn(0, 4, 2)};
	for (unsigned index = 0; index < COUNT_OF(jobs); index++) {
		nanos first = run(machine, &jobs[index]);
		for (unsigned round = 0; round < 2; round++) {
			rest(machine);
			run(machine, &jobs[index]);
		}
		rest(machine);
		EXPECT_EQUAL(record_of(machine, 0).group != 0, index != 1);
		EXPECT_BETWEEN(run(machine, &jobs[index]), 0, 0.9 * (double)first);
	}
	finish(machine);
}

TEST(files_read_together_get_a_disk_each)
{
	struct machine *machine = start_with((struct plan){.disks = 2}, 0, 0);
	for (unsigned file = 0; file < 2; file++) {
		EXPECT_OK(path_create(machine, name_of(file).text, S_IFREG | 0644));
		set_layout(machine, file, "device=1");
		file_make(machine, name_of(file).text, 0, 32 * MIB);
		EXPECT_OK(fs_sync(machine->fs));
		set_layout(machine, file, "device=auto");
	}
	struct script job = in_turn(0, 2, 1);
	nanos first = run(machine, &job);
	run(machine, &job);
	EXPECT_EQUAL(rest(machine), BLOCKS_IN(32 * MIB));
	EXPECT_BETWEEN(run(machine, &job), 0, 0.65 * (double)first);
	finish(machine);
}

TEST(a_fragmented_file_is_repaired_if_it_is_being_read)
{
	struct machine *machine = start_with((struct plan){0}, 0, 0);
	struct inode *inodes[8];
	for (unsigned file = 0; file < COUNT_OF(inodes); file++)
		inodes[file] = file_open(machine, name_of(file).text);
	EXPECT_OK(stripe_form(machine->fs, inodes, COUNT_OF(inodes), 64, true));
	for (unsigned file = 0; file < COUNT_OF(inodes); file++)
		pattern_write(machine, inodes[file], 1 + file, 0, 6 * MIB);
	EXPECT_OK(fs_sync(machine->fs));
	for (unsigned file = 0; file < COUNT_OF(inodes); file++) {
		EXPECT_OK(stripe_leave_learned(machine->fs, inodes[file]));
		file_close(machine, inodes[file]);
	}
	struct script job = one_by_one(1);
	nanos first = run(machine, &job);
	run(machine, &job);
	EXPECT_EQUAL(rest(machine), BLOCKS_IN(6 * MIB));
	EXPECT_BETWEEN(run(machine, &job), 0, first / 2);
	file_expect(machine, "0", 1, 6 * MIB);
	finish(machine);
}

/* Small files */

static uint64_t small_bytes(unsigned file)
{
	return 1500 + file * 7919 % 30000;
}

static struct machine *start_tree(struct plan plan)
{
	struct machine *machine = start_with(plan, 0, 0);
	for (unsigned file = 0; file < TREE_FILES; file++) {
		struct name name = small_name(file), folder = name;
		*strchr(folder.text, '/') = 0;
		if (file % FOLDER_FILES == 0)
			EXPECT_OK(path_create(machine, folder.text, S_IFDIR | 0755));
		file_make(machine, name.text, 0, small_bytes(file));
	}
	return machine;
}

static void age_tree(struct machine *machine)
{
	for (unsigned round = 0; round < 30; round++) {
		for (unsigned count = 0; count < TREE_FILES / 50; count++) {
			unsigned file = (unsigned)dice_below(&machine->dice, TREE_FILES);
			EXPECT_OK(path_remove(machine, small_name(file).text));
			file_make(machine, small_name(file).text, 0, small_bytes(file));
		}
		file_make(machine, name_of(round).text, 0, 2 * MIB);
		EXPECT_OK(fs_sync(machine->fs));
	}
}

static void read_small(struct machine *machine, struct inode *inode)
{
	fs_open(machine->fs, inode, false);
	EXPECT_EQUAL(fs_read(machine->fs, &machine->caller, inode, 0, MIB, discard, NULL), inode->size);
	fs_close(machine->fs, inode, false);
	runtime_pause(machine->runtime, 50 * MICROSECOND);
}

/* As grep -r would. `numbers` gets the files. */
static nanos walk_mounted_tree(struct machine *machine, uint64_t numbers[TREE_FILES])
{
	nanos start = runtime_now(machine->runtime);
	for (unsigned file = 0; file < TREE_FILES; file += FOLDER_FILES) {
		struct inode *folder, *inode;
		struct entry_record entry;
		const char *name;
		EXPECT_OK(path_parent(machine, small_name(file).text, &folder, &name));
		for (uint64_t cookie = FIRST_COOKIE - 1; fs_readdir(machine->fs, folder, &cookie, &entry) == 0;) {
			EXPECT_OK(fs_lookup(machine->fs, folder, entry.name, &inode));
			*numbers++ = inode->number;
			read_small(machine, inode);
			inode_put(&machine->fs->meta, inode);
		}
		inode_put(&machine->fs->meta, folder);
	}
	return runtime_now(machine->runtime) - start;
}

static nanos walk_tree(struct machine *machine, uint64_t numbers[TREE_FILES])
{
	remount(machine);
	return walk_mounted_tree(machine, numbers);
}

/* With the metadata in memory. Each checkpoint scatters that a little, whatever becomes of the files. */
static nanos walk_data(struct machine *machine, uint64_t numbers[TREE_FILES])
{
	remount(machine);
	for (struct item item = {.key = KEY_FIRST};
	     !store_next(&machine->fs->store, key_after(item.key), KEY_LAST, &item);)
		runtime_may_sleep(machine->runtime);
	return walk_mounted_tree(machine, numbers);
}

static nanos start_program(struct machine *machine, uint64_t seed)
{
	struct dice dice = {seed};
	remount(machine);
	nanos start = runtime_now(machine->runtime);
	for (unsigned count = 0; count < TREE_FILES / 10; count++) {
		struct inode *inode;
		EXPECT_OK(path_find(machine, small_name((unsigned)dice_below(&dice, TREE_FILES)).text, &inode));
		read_small(machine, inode);
		inode_put(&machine->fs->meta, inode);
	}
	return runtime_now(machine->runtime) - start;
}

TEST_EACH(an_aged_tree_reads_like_a_fresh_one_after_a_rest, 4)
{
	uint64_t numbers[TREE_FILES];
	struct machine *machine = start_tree((struct plan){row, .drive = drives[row]});
	nanos fresh = walk_tree(machine, numbers);
	age_tree(machine);
	EXPECT(walk_tree(machine, numbers) > 3 * fresh / 2);
	walk_tree(machine, numbers);
	EXPECT(rest(machine) > 0);
	EXPECT_BETWEEN(walk_tree(machine, numbers), 0, 1.15 * (double)fresh);
	EXPECT_EQUAL(rest(machine), 0);
	finish(machine);
}

TEST(a_survey_finds_a_scattered_tree_and_its_job_packs_it)
{
	uint64_t numbers[TREE_FILES];
	struct machine *machine = start_tree((struct plan){0});
	struct job *job;
	machine->options.no_learning = true;
	nanos fresh = walk_tree(machine, numbers);
	EXPECT(!scatter_survey(machine->fs, numbers, TREE_FILES, ANY_OWNER, NULL).needs_repair);
	age_tree(machine);
	walk_tree(machine, numbers);
	EXPECT(!scatter_survey(machine->fs, numbers, TREE_FILES, 1000, NULL).files);
	EXPECT(scatter_survey(machine->fs, numbers, TREE_FILES, ANY_OWNER, &job).needs_repair);
	for (int result; (result = job_step(job));)
		EXPECT_EQUAL(result, 1);
	job_free(job);
	EXPECT(!scatter_survey(machine->fs, numbers, TREE_FILES, ANY_OWNER, NULL).needs_repair);
	EXPECT_BETWEEN(walk_tree(machine, numbers), 0, 1.15 * (double)fresh);
	finish(machine);
}

TEST_EACH(a_start_is_packed_until_walks_of_its_tree_suffer, 4)
{
	uint64_t numbers[TREE_FILES];
	struct machine *machine = start_tree((struct plan){row, .drive = drives[row]});
	machine->options.no_learning = true;
	nanos walk = walk_data(machine, numbers);
	machine->options.no_learning = false;
	nanos first = start_program(machine, row);
	start_program(machine, row);
	EXPECT(rest(machine) > 0);
	EXPECT_BETWEEN(start_program(machine, row), 0, 0.7 * (double)first);
	for (unsigned round = 0; round < 5; round++) {
		nanos took = walk_data(machine, numbers);
		uint64_t moved = rest(machine);
		start_program(machine, row);
		moved += rest(machine);
		EXPECT(round < 2 || !moved);
		EXPECT_BETWEEN(took, 0, round < 2 ? NEVER : walk * 23 / 20);
	}
	finish(machine);
}

TEST(an_order_that_never_repeats_moves_nothing)
{
	struct machine *machine = start_tree((struct plan){0});
	for (unsigned round = 0; round < 6; round++) {
		start_program(machine, round);
		EXPECT_EQUAL(rest(machine), 0);
	}
	finish(machine);
}

/* Restraint */

TEST_EACH(what_a_user_laid_out_stays, 3)
{
	static const char *const settings[] = {"never_defragment=on", "device=0", "zone=inner"};
	struct machine *machine = start_ripe((struct plan){0});
	set_layout(machine, 3, settings[row]);
	EXPECT_EQUAL(rest(machine), BLOCKS_IN(7 * (8 * MIB)));
	EXPECT(record_of(machine, 2).group && !record_of(machine, 3).group);
	finish(machine);
}

TEST(a_user_may_take_a_learned_group_over_or_undo_it)
{
	struct machine *machine = start_ripe((struct plan){0});
	struct script together = in_turn(0, 8, 1), alone = one_by_one(4);
	struct inode *inodes[4];
	EXPECT(rest(machine) > 0);
	for (unsigned file = 0; file < 4; file++) {
		EXPECT_OK(path_find(machine, name_of(file).text, &inodes[file]));
		set_layout(machine, 4 + file, file % 2 ? "layout=contiguous" : "device=0");
	}
	EXPECT_OK(stripe_form(machine->fs, inodes, 4, 256, false));
	for (unsigned file = 0; file < 4; file++)
		inode_put(&machine->fs->meta, inodes[file]);
	for (unsigned round = 0; round < 6; round++) {
		run(machine, round < 3 ? &alone : &together);
		EXPECT_EQUAL(rest(machine), 0);
	}
	EXPECT(record_of(machine, 0).group && !record_of(machine, 4).group && !record_of(machine, 5).group);
	finish(machine);
}

TEST_EACH(nothing_is_written_when_it_is_off_or_read_only_or_saving_power, 3)
{
	struct machine *machine = start_ripe((struct plan){0});
	struct fs_options options = machine->fs->options, usual = options;
	struct script job = in_turn(0, 8, 1);
	*(bool *[]){&options.no_learning, &options.read_only, &options.cache.power_save}[row] = true;
	EXPECT_OK(fs_retune(machine->fs, &options, &machine->error));
	EXPECT_OK(fs_sync(machine->fs));
	uint64_t writes = machine_counters(machine).writes;
	read_step(machine, job.step, job.request_bytes);
	rest(machine);
	EXPECT_EQUAL(machine_counters(machine).writes, writes);
	EXPECT_OK(fs_retune(machine->fs, &usual, &machine->error));
	read_step(machine, job.step, job.request_bytes);
	EXPECT(rest(machine) > 0);
	finish(machine);
}

TEST(reads_from_the_cache_wake_no_disk)
{
	struct machine *machine = start_with((struct plan){.cache_bytes = 256 * MIB}, 16, 256 * KIB);
	for (unsigned round = 0; round < 4; round++) {
		for (unsigned index = 0; index < 16; index++) {
			struct inode *inode = file_open(machine, name_of(index * 7 % 16).text);
			pattern_expect(machine, inode, 0, 0, 256 * KIB);
			file_close(machine, inode);
		}
		runtime_pause(machine->runtime, 600 * SECOND);
	}
	EXPECT_EQUAL(machine_counters(machine).wakeups, 0);
	/* The move was due, and comes once the disk is awake. */
	file_make(machine, "other", 0, MIB);
	EXPECT_OK(fs_sync(machine->fs));
	file_expect(machine, "other", 0, MIB);
	EXPECT(rest(machine) > 0);
	finish(machine);
}

static void await_first_move(struct machine *machine)
{
	for (unsigned waits = 0; !machine->fs->writer.stats.blocks_moved; waits++) {
		EXPECT(waits < 2000);
		runtime_pause(machine->runtime, 10 * MILLISECOND);
	}
}

TEST_EACH(a_move_stops_for_real_work_and_goes_on_later, 3)
{
	struct machine *machine = start_ripe((struct plan){0});
	struct fs_options options = machine->fs->options;
	options.read_only = true;
	await_first_move(machine);
	nanos start = runtime_now(machine->runtime);
	for (unsigned lookups = 0; row == 0 && lookups < 200; lookups++)
		number_of(machine, "0");
	if (row == 1)
		EXPECT_OK(fs_retune(machine->fs, &options, &machine->error));
	if (row == 2)
		remount(machine);
	EXPECT_BETWEEN(runtime_now(machine->runtime) - start, 0, SECOND);
	runtime_pause(machine->runtime, 5 * SECOND);
	struct move_record move = only_move(machine);
	EXPECT(!move.finished && move.moved_blocks <= 2 * (uint64_t)SMALL_BATCH_BLOCKS + 256);
	if (row == 1)
		remount(machine);
	rest(machine);
	move = only_move(machine);
	EXPECT(move.finished && move.moved_blocks == BLOCKS_IN(64 * MIB));
	finish(machine);
}

TEST(no_more_is_moved_in_a_day_than_the_bound)
{
	struct machine *machine = start_ripe((struct plan){0});
	struct learning_record state;
	EXPECT_OK(records_load_state(machine->fs, &state));
	state.day = (uint64_t)machine->runtime->wall_time(machine->runtime).tv_sec / 86400;
	state.day_blocks = learner_day_blocks(machine->fs) - BLOCKS_IN(MIB);
	EXPECT_OK(records_update(machine->fs, &state));
	uint64_t today = rest(machine), wakeups = machine_counters(machine).wakeups;
	EXPECT_BETWEEN(today, 1, SMALL_BATCH_BLOCKS + 256);
	runtime_pause(machine->runtime, 86400 * SECOND);
	EXPECT_EQUAL(machine_counters(machine).wakeups, wakeups);
	EXPECT_OK(path_create(machine, "other", S_IFREG | 0644));
	EXPECT_OK(fs_sync(machine->fs));
	EXPECT_EQUAL(today + rest(machine), BLOCKS_IN(64 * MIB));
	finish(machine);
}

TEST(the_saved_history_is_bounded_and_keeps_the_latest)
{
	struct machine *machine = start_with((struct plan){0}, 0, 0);
	for (uint64_t inode = 1; inode <= 3 * (uint64_t)VISITS_KEPT; inode++) {
		history_note_read(&machine->fs->reader.history, inode, 1, 0, 1, 0);
		if (inode == VISITS_KEPT / 2)
			remount(machine);
	}
	remount(machine);
	struct bytes saved = {0};
	EXPECT_OK(records_load_visits(machine->fs, &saved));
	size_t count = saved.length / sizeof(struct visit);
	EXPECT_BETWEEN(count, VISITS_KEPT, VISITS_KEPT + VISITS_PER_ITEM);
	EXPECT_EQUAL(((const struct visit *)(void *)saved.data)[count - 1].inode, 3 * VISITS_KEPT);
	bytes_free(&saved);
	finish(machine);
}

TEST_SEEDS(a_power_cut_during_a_move_loses_nothing, 6)
{
	struct machine *machine = start_with((struct plan){seed, .cache_bytes = 16 * MIB, .shuffle = true}, 0, 0);
	struct script job = in_turn(0, 8, 1);
	for (unsigned file = 0; file < 8; file++)
		file_make(machine, name_of(file).text, 1 + file, 4 * MIB);
	run(machine, &job);
	run(machine, &job);
	await_first_move(machine);
	runtime_pause(machine->runtime, (nanos)dice_below(&machine->dice, 600 * MILLISECOND));
	struct machine *cut = machine_copy(machine);
	machine_cut_power(cut);
	remount((machine_mount(cut), cut));
	rest(cut);
	for (unsigned file = 0; file < 8; file++)
		file_expect(cut, name_of(file).text, 1 + file, 4 * MIB);
	finish(cut);
	machine_stop(machine);
}

/* Random jobs */

static struct script random_script(struct dice *dice, unsigned files)
{
	struct script script = {1 + (unsigned)dice_below(dice, 3), (32 + dice_below(dice, 224)) * BLOCK_BYTES};
	for (struct step *step = script.step; step < script.step + script.steps; step++) {
		unsigned first = (unsigned)dice_below(dice, files), spacing = 1 + (unsigned)dice_below(dice, 2);
		unsigned wanted = dice_one_in(dice, 4) ? 1 : 2 + (unsigned)dice_below(dice, 7);
		for (; step->count < wanted; step->count++)
			step->files[step->count] = (first + step->count * spacing) % files;
	}
	return script;
}

TEST_SEEDS(random_jobs_get_no_slower_and_the_layout_settles, 12)
{
	enum { JOBS_MAX = 3, FILES = 32, ROUNDS_TO_SETTLE = 4 };
	struct dice dice = {seed};
	struct plan plan = {seed, .disks = dice_one_in(&dice, 4) ? 2 : 1, .drive = drives[seed % COUNT_OF(drives)],
			    .cache_bytes = 16 * MIB << dice_below(&dice, 3)};
	struct machine *machine = start_with(plan, 0, 0);
	uint64_t size = 4 * MIB << dice_below(&dice, 3);
	for (unsigned file = 0; file < FILES; file++)
		file_make(machine, name_of(file).text, 0, size + (seed % 3 ? 0 : dice_below(&dice, size)));
	struct script jobs[JOBS_MAX];
	nanos before[JOBS_MAX] = {0};
	unsigned count = 1 + (unsigned)dice_below(&dice, JOBS_MAX);
	for (unsigned job = 0; job < count; job++)
		jobs[job] = random_script(&dice, FILES);
	for (unsigned round = 0; round <= ROUNDS_TO_SETTLE; round++) {
		for (unsigned job = 0; job < count; job++) {
			nanos took = run(machine, &jobs[job]);
			uint64_t moved = rest(machine);
			before[job] = round ? before[job] : took;
			if (round < ROUNDS_TO_SETTLE)
				continue;
			/* Where the platter stands when a job starts is chance. */
			EXPECT_BETWEEN(took, 0, before[job] * 21 / 20 + 12 * MILLISECOND);
			EXPECT_EQUAL(moved, 0);
		}
	}
	finish(machine);
}
