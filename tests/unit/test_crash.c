/*
 * Power cuts. While a workload runs, a copy of the disks is cut off at every flush and at some writes, recovered and
 * compared with the model. Some copies are cut again while they recover, and some run on and are cut in their turn.
 */
#include "workload.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

enum { GENERATIONS = 3, DISKS_FOR_TWO_SECTORS = 7 };

struct trial {
	struct workload workload;
	const struct volume_model *model; /* while it recovers, that of the trial that it was cut from */
	unsigned generation;
	bool may_lose_slot;
	bool kills_first; /* the first cuts kill only the daemon, and the power fails while the next one starts */
	unsigned cuts, cuts_with_bitmap_nodes;
};

static void observe(void *context, struct medium *medium, const struct disk_command *command);

static void watch(struct trial *trial, bool watching)
{
	struct machine *machine = trial->workload.machine;
	for (unsigned i = 0; i < machine->disk_count; i++) {
		machine->media[i]->observer = watching ? observe : NULL;
		machine->media[i]->observer_context = trial;
	}
}

static bool slot_is_whole(struct machine *machine, const struct label *label, unsigned slot)
{
	uint8_t *bytes = allocate(label->slot_blocks * BLOCK_BYTES);
	for (uint32_t index = 0; index < label->slot_blocks; index++)
		medium_peek(machine->media[0], label_slot_block(label, slot) + index, bytes + index * BLOCK_BYTES);
	struct checkpoint checkpoint;
	bool whole = !checkpoint_decode(&checkpoint, label, bytes, label->slot_blocks * BLOCK_BYTES);
	if (whole)
		checkpoint_free(&checkpoint);
	free(bytes);
	return whole;
}

/* Not if the cut has torn the other one: a volume need not survive both. */
static void lose_slot(struct machine *machine, unsigned slot)
{
	uint8_t block[BLOCK_BYTES];
	struct label label;
	medium_peek(machine->media[0], 0, block);
	EXPECT_OK(label_decode(&label, block));
	if (slot_is_whole(machine, &label, !slot))
		medium_flip_bit(machine->media[0], label_slot_block(&label, slot), 0);
}

static void expect_read_only_recovery(struct machine *machine, const struct volume_model *model)
{
	struct volume_model found;
	machine->options.read_only = true;
	machine_mount(machine);
	model_expect_recovered(model, machine, &found);
	machine_unmount(machine);
	machine->options.read_only = false;
	EXPECT_EQUAL(machine_counters(machine).writes, 0);
	model_free(&found);
}

static void cut(struct trial *parent)
{
	struct dice *dice = &parent->workload.dice;
	struct machine *machine = machine_copy(parent->workload.machine);
	struct trial trial = {
		.workload = {machine, .dice = {dice_roll(dice)}, .steps = 3, .may_fill = parent->workload.may_fill},
		.model = parent->model,
		.generation = parent->generation + 1,
		.may_lose_slot = parent->may_lose_slot,
	};
	log_line("test: cut %u of generation %u", parent->cuts, trial.generation);
	bool only_killed = parent->kills_first || !machine_cut_somehow(machine, dice);
	if (trial.may_lose_slot && !only_killed && dice_one_in(dice, 3)) {
		lose_slot(machine, dice_one_in(dice, 4));
		trial.may_lose_slot = false;
	} else if (trial.may_lose_slot == (machine->disk_count == 1) && dice_one_in(dice, 2)) {
		machine_expect_sound(machine);
	}
	if (dice_one_in(dice, 8))
		expect_read_only_recovery(machine, trial.model);

	bool young = trial.generation < GENERATIONS;
	watch(&trial, parent->kills_first || (young && dice_one_in(dice, only_killed ? 4 * trial.generation : 30)));
	machine_mount(machine);
	bool has_bitmap_nodes = machine->fs->store.state.bitmap_nodes.length;
	model_expect_recovered(trial.model, machine, &trial.workload.model);
	trial.model = &trial.workload.model;
	if (dice_one_in(dice, 8)) {
		watch(&trial, young && dice_one_in(dice, 8));
		workload_run(&trial.workload, 2);
	}
	watch(&trial, false);
	machine_unmount(machine);
	machine_expect_sound(machine);
	log_line("test: end of generation %u", trial.generation);
	machine_stop(machine);
	model_free(&trial.workload.model);
	parent->cuts += 1 + trial.cuts;
	parent->cuts_with_bitmap_nodes += has_bitmap_nodes;
}

static void observe(void *context, struct medium *medium, const struct disk_command *command)
{
	struct trial *trial = context;
	if (command->op == DISK_FLUSH || (command->op == DISK_WRITE && dice_one_in(&trial->workload.dice, 6)))
		cut(trial);
}

/* Leaves the workload about so much room. */
static void add_ballast(struct machine *machine, uint64_t room_bytes)
{
	struct inode *ballast = file_open(machine, "ballast");
	uint64_t size = 0;
	while (space_available(&machine->fs->space) * BLOCK_BYTES > room_bytes + MIB / 4) {
		uint64_t bytes =
			round_up((space_available(&machine->fs->space) * BLOCK_BYTES - room_bytes) / 2, BLOCK_BYTES);
		EXPECT_OK(fs_fallocate(machine->fs, ballast, 0, size, bytes));
		size += bytes;
	}
	file_close(machine, ballast);
}

static const char *numbered_path(unsigned index, char path[PATH_BYTES])
{
	snprintf(path, PATH_BYTES, "%u", index);
	return path;
}

/* Leaves only single free blocks, which no zone fits, and then little room in the zones that there are. */
static void fill_metadata(struct machine *machine)
{
	static const uint8_t value[4 * KIB];
	struct inode *ballast = file_open(machine, "ballast");
	while (!fs_fallocate(machine->fs, ballast, 0, ballast->size, BLOCK_BYTES))
		continue;
	for (uint64_t hole = 0; hole < 300; hole++)
		EXPECT_OK(fs_fallocate(machine->fs, ballast, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				       2 * hole * BLOCK_BYTES, BLOCK_BYTES));
	file_close(machine, ballast);
	char path[PATH_BYTES];
	unsigned count = 0;
	for (int result = 0; !result && !path_create(machine, numbered_path(count, path), S_IFREG | 0644); count++) {
		struct inode *inode = file_open(machine, path);
		result = fs_setxattr(machine->fs, &machine->caller, inode, "user.bulk", value, sizeof value, 0);
		file_close(machine, inode);
	}
	for (unsigned removed = 0; removed < 4; removed++)
		EXPECT_OK(path_remove(machine, numbered_path(--count, path)));
}

struct scenario {
	unsigned seed, disks, tasks, steps;
	uint64_t room_bytes; /* 0: plenty */
	bool disk_dies, kills_first, metadata_full;
	bool bitmap_nodes; /* the first zone is so large that the leaves of inline data need one */
	unsigned omitted_safeguards;
};

static struct machine *start_machine(const struct scenario *scenario, struct dice *dice)
{
	static const uint32_t log_blocks[] = {0, 0, 16, 64};
	struct plan plan = {
		.seed = dice_roll(dice),
		.disks = scenario->disks,
		.disk_bytes = scenario->room_bytes || dice_one_in(dice, 2) ? DEVICE_BYTES_MIN : 3 * GIB,
		.node_bytes = dice_one_in(dice, 4) || scenario->metadata_full ? 0 : NODE_BYTES_MIN,
		.log_blocks = log_blocks[dice_below(dice, COUNT_OF(log_blocks))],
		.table_bytes = dice_one_in(dice, 2) ? 0 : 16 * KIB,
		.keep_seconds = scenario->seed % 4 == 1 ? SECONDS_PER_DAY : 0,
		.cache_bytes = CACHE_BYTES_MIN,
		.shuffle = !dice_one_in(dice, 4),
	};
	if (scenario->bitmap_nodes) {
		plan.disk_bytes = 15 * GIB;
		plan.node_bytes = NODE_BYTES_MIN;
		plan.log_blocks = 128;
		plan.table_bytes = 16 * KIB;
	}
	struct machine *machine = machine_create(plan);
	machine->options.write.no_checksums = dice_one_in(dice, 8);
	machine->options.cache.power_save = dice_one_in(dice, 8);
	machine_format(machine);
	machine_mount(machine);
	if (scenario->room_bytes)
		add_ballast(machine, scenario->room_bytes);
	workload_prepare(machine);
	if (scenario->metadata_full)
		fill_metadata(machine);
	return machine;
}

static void run_scenario(void *argument)
{
	const struct scenario *scenario = argument;
	struct trial trial = {
		.workload = {.dice = {scenario->seed * 1000 + scenario->disks * 100 + scenario->tasks},
			     .steps = scenario->steps,
			     .may_fill = scenario->room_bytes != 0},
		.model = &trial.workload.model,
		.may_lose_slot = scenario->disks == 1,
		.kills_first = scenario->kills_first,
	};
	struct dice *dice = &trial.workload.dice;
	struct machine *machine = trial.workload.machine = start_machine(scenario, dice);
	machine->runtime->omitted_safeguards = scenario->omitted_safeguards;
	if (scenario->disk_dies) {
		struct medium *doomed = machine->media[dice_below(dice, scenario->disks)];
		doomed->cut_at_write = doomed->counters.writes + 1 + dice_below(dice, 60);
	}
	model_start(&trial.workload.model);
	watch(&trial, true);
	workload_run(&trial.workload, scenario->tasks);
	workload_sync(&trial.workload);
	int result = machine_try_unmount(machine);
	EXPECT(!result || scenario->disk_dies);
	cut(&trial);
	EXPECT_BETWEEN(trial.cuts, scenario->disk_dies ? 1 : 20, UINT_MAX);
	EXPECT_BETWEEN(trial.cuts_with_bitmap_nodes, scenario->bitmap_nodes, UINT_MAX);
	model_free(&trial.workload.model);
	machine_stop(machine);
}

TEST_SEEDS(one_task_survives_every_cut, 4)
{
	run_scenario(&(struct scenario){seed, .disks = 1, .tasks = 1, .steps = 120});
}

TEST_SEEDS(concurrent_tasks_survive_every_cut, 4)
{
	run_scenario(&(struct scenario){seed, .disks = 1, .tasks = 4, .steps = 40});
}

TEST_SEEDS(a_tiny_full_volume_survives_every_cut, 4)
{
	run_scenario(&(struct scenario){seed, .disks = 1, .tasks = 2, .steps = 70, .room_bytes = 256 * KIB});
}

TEST_SEEDS(a_volume_full_of_metadata_survives_every_cut, 2)
{
	run_scenario(&(struct scenario){seed, .disks = 1, .tasks = 3, .steps = 25, .room_bytes = MIB,
					.metadata_full = true});
}

TEST_SEEDS(a_bitmap_with_nodes_of_its_own_survives_every_cut, 2)
{
	run_scenario(&(struct scenario){seed, .disks = 2, .tasks = 2, .steps = 40, .bitmap_nodes = true});
}

TEST_SEEDS(three_disks_survive_separate_cuts, 4)
{
	run_scenario(&(struct scenario){seed, .disks = 3, .tasks = 3, .steps = 20, .room_bytes = seed % 2 * MIB});
}

TEST_SEEDS(one_disk_may_lose_power_before_the_others, 6)
{
	run_scenario(&(struct scenario){seed, .disks = seed % 3 ? 3 : 1, .tasks = 2, .steps = 25, .disk_dies = true});
}

TEST_SEEDS(a_cut_after_the_daemon_was_killed_loses_nothing, 2)
{
	run_scenario(&(struct scenario){seed, .disks = 1 + seed % 2, .tasks = 3, .steps = 15, .kills_first = true});
}

TEST_SEEDS(checkpoints_that_can_be_torn_survive_every_cut, 1)
{
	run_scenario(&(struct scenario){seed, .disks = DISKS_FOR_TWO_SECTORS, .tasks = 2, .steps = 20});
}

/* Metadata zones come and go, while file data takes the same blocks by turns. */

enum { BULKY_FILES = 40 };

struct bulk {
	struct machine *machine;
	unsigned first, end; /* the files that must be there */
	unsigned cuts;
};

static void cut_bulk(void *context, struct medium *medium, const struct disk_command *command)
{
	static uint8_t actual[XATTR_BYTES_MAX], expected[XATTR_BYTES_MAX];
	struct bulk *bulk = context;
	if (command->op != DISK_FLUSH || !dice_one_in(&bulk->machine->dice, 3))
		return;
	struct machine *machine = machine_copy(bulk->machine);
	machine_cut_somehow(machine, &machine->dice);
	machine_mount(machine);
	for (unsigned index = bulk->first; index < bulk->end; index++) {
		char path[PATH_BYTES];
		struct inode *inode;
		EXPECT_OK(path_find(machine, numbered_path(index, path), &inode));
		EXPECT_EQUAL(fs_getxattr(machine->fs, inode, "user.bulk", actual, sizeof actual), sizeof actual);
		pattern_fill(expected, index + 1, 0, sizeof expected);
		EXPECT_OK(memcmp(actual, expected, sizeof actual));
		inode_put(&machine->fs->meta, inode);
	}
	machine_unmount(machine);
	machine_expect_sound(machine);
	machine_stop(machine);
	bulk->cuts++;
}

static void add_bulky_file(struct bulk *bulk)
{
	struct machine *machine = bulk->machine;
	char path[PATH_BYTES];
	uint8_t value[XATTR_BYTES_MAX];
	struct inode *inode = file_open(machine, numbered_path(bulk->end, path));
	pattern_fill(value, bulk->end + 1, 0, sizeof value);
	EXPECT_OK(fs_setxattr(machine->fs, &machine->caller, inode, "user.bulk", value, sizeof value, 0));
	EXPECT_OK(fs_fsync(machine->fs, inode));
	file_close(machine, inode);
	bulk->end++;
}

TEST_SEEDS(metadata_zones_that_grow_and_shrink_survive_cuts, 2)
{
	struct machine *machine = machine_start(
		(struct plan){.seed = seed, .disks = 1 + seed % 2, .disk_bytes = DEVICE_BYTES_MIN, .shuffle = true});
	struct bulk bulk = {machine};
	machine->media[0]->observer = cut_bulk;
	machine->media[0]->observer_context = &bulk;
	while (bulk.end < BULKY_FILES)
		add_bulky_file(&bulk);
	EXPECT_BETWEEN(machine->fs->store.state.zone_count, 3, ZONES_MAX);

	struct inode *filler = file_open(machine, "filler");
	filler->record.policy.tracks = TRACKS_INNER;
	while (bulk.first < BULKY_FILES - 1) {
		char path[PATH_BYTES];
		EXPECT_OK(path_remove(machine, numbered_path(bulk.first++, path)));
		pattern_write(machine, filler, 1, filler->size, 64 * KIB);
		if (bulk.first % 3 == 0)
			EXPECT_OK(fs_sync(machine->fs));
	}
	file_close(machine, filler);
	EXPECT_EQUAL(machine->fs->store.state.zone_count, 1);
	EXPECT_BETWEEN(bulk.cuts, 20, UINT_MAX);
	machine_stop(machine);
}

static const struct scenario omissions[] = {
	{.omitted_safeguards = SAFEGUARD_DATA_FLUSH, .disks = 1},
	{.omitted_safeguards = SAFEGUARD_LOG_FLUSH, .disks = 1},
	{.omitted_safeguards = SAFEGUARD_NODE_FLUSH, .disks = 1},
	{.omitted_safeguards = SAFEGUARD_FIRST_SLOT_FLUSH, .disks = DISKS_FOR_TWO_SECTORS},
	{.omitted_safeguards = SAFEGUARD_SECOND_SLOT_FLUSH, .disks = 1},
	{.omitted_safeguards = SAFEGUARD_RECOVERY_FLUSH, .disks = 1, .kills_first = true},
	{.omitted_safeguards = SAFEGUARD_REUSE_DELAY, .disks = 1, .room_bytes = 256 * KIB},
	{.omitted_safeguards = SAFEGUARD_OVERWRITE_BARRIER, .disks = 1},
	{.omitted_safeguards = SAFEGUARD_EXPOSED_FLUSH, .disks = 1},
};

TEST_SEEDS(the_cuts_notice_each_missing_safeguard, COUNT_OF(omissions))
{
	struct scenario scenario = omissions[seed % COUNT_OF(omissions)];
	scenario.tasks = 3;
	scenario.steps = 40;
	while (!unit_fails(run_scenario, &scenario))
		if (++scenario.seed == 60)
			FAIL("no cut noticed that safeguard %#x is missing", scenario.omitted_safeguards);
	log_line("test: noticed with seed %u", scenario.seed);
	/* The failure counts only if the same run passes with the safeguard. */
	scenario.omitted_safeguards = 0;
	run_scenario(&scenario);
}
