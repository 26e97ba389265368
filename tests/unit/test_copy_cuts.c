/*
 * Power cuts on a volume with copies, most of them followed by the loss of as many disks as the copies allow. Meanwhile
 * disks fail or hang and return, and the number of copies changes. Each cut is a trial: nothing that was synced is
 * missing, no read fails, and once the disks are back or replaced all copies are there and equal.
 */
#include "copies.h"
#include "maint/resilverer.h"
#include "pool/mirrors.h"
#include "workload.h"

#include <limits.h>

enum { GENERATIONS = 3 };

struct trial {
	struct workload workload;
	const struct volume_model *model; /* while it recovers, that of the trial that it was cut from */
	unsigned generation;
	unsigned weak;	 /* a bit for each disk that has been away since all was last protected */
	unsigned one_in; /* of the flushes is cut */
	bool done;
	unsigned cuts;
};

static void observe(void *context, struct medium *medium, const struct disk_command *command);

static void watch(struct trial *trial, bool watching)
{
	struct machine *machine = trial->workload.machine;
	for (unsigned i = 0; i < machine->disk_count; i++) {
		if (!machine->media[i])
			continue;
		machine->media[i]->observer = watching ? observe : NULL;
		machine->media[i]->observer_context = trial;
	}
}

static void mount(struct trial *trial)
{
	machine_mount(trial->workload.machine);
	resilverer_start(trial->workload.machine->fs);
}

static void unmount(struct trial *trial)
{
	resilverer_stop(trial->workload.machine->fs);
	machine_unmount(trial->workload.machine);
}

static unsigned absent_disks(const struct machine *machine)
{
	unsigned disks = 0;
	for (unsigned i = 0; i < machine->disk_count; i++)
		disks |= machine->media[i] ? 0 : 1U << i;
	return disks;
}

/* Those that were away already count against what the copies allow. */
static unsigned choose_losses(const struct trial *trial, struct dice *dice)
{
	const struct machine *machine = trial->workload.machine;
	unsigned lost = trial->weak;
	while ((unsigned)__builtin_popcount(lost) < machine->plan.copies - 1)
		lost |= 1U << dice_below(dice, machine->disk_count);
	return lost & ~absent_disks(machine);
}

static void expect_read_only_recovery(struct trial *trial)
{
	struct machine *machine = trial->workload.machine;
	struct volume_model found;
	machine->options.read_only = true;
	machine_mount(machine);
	model_expect_recovered(trial->model, machine, &found);
	machine_unmount(machine);
	machine->options.read_only = false;
	model_free(&found);
}

static void expect_all_restored(struct trial *trial)
{
	struct machine *machine = trial->workload.machine;
	struct volume_model found;
	unsigned disks = machine->disk_count - (unsigned)__builtin_popcount(absent_disks(machine));
	/* Once a disk is given up, the others may lack the room, or be too few for what some directory wants. */
	bool wanted_more = machine->fs->pool->mirrors_wanted > disks;
	if (disks == machine->disk_count || (!wanted_more && !trial->workload.may_fill))
		expect_protected(machine);
	else
		expect_equal_copies(machine);
	fs_drop_cache(machine->fs);
	model_expect_recovered(trial->model, machine, &found);
	model_free(&found);
}

/* The disks either come back as the cut left them, or are given up. */
static void end_loss(struct trial *trial, struct medium **away, bool watching)
{
	struct machine *machine = trial->workload.machine;
	bool returns = dice_one_in(&trial->workload.dice, 2);
	if (returns) {
		unmount(trial);
		for (unsigned i = 0; i < machine->disk_count; i++)
			machine->media[i] = away[i] ? away[i] : machine->media[i];
		watch(trial, watching);
		mount(trial);
		return;
	}
	for (unsigned i = 0; i < machine->disk_count; i++)
		if (away[i])
			medium_free(away[i]);
	watch(trial, watching);
}

static void cut(struct trial *parent)
{
	struct dice *dice = &parent->workload.dice;
	struct machine *machine = machine_copy(parent->workload.machine);
	struct trial trial = {
		.workload = {machine, .dice = {dice_roll(dice)}, .steps = 4, .redundant = true,
			     .may_fill = parent->workload.may_fill},
		.model = parent->model,
		.generation = parent->generation + 1,
		.weak = parent->weak,
		.one_in = 2,
	};
	struct medium *away[MACHINE_DISKS_MAX] = {0};
	machine_cut_somehow(machine, dice);
	unsigned lost = dice_one_in(dice, 4) ? 0 : choose_losses(&trial, dice);
	log_line("test: cut %u of generation %u, and disks %#x are lost", parent->cuts, trial.generation, lost);
	for (unsigned i = 0; i < machine->disk_count; i++) {
		away[i] = lost >> i & 1 ? machine->media[i] : NULL;
		machine->media[i] = away[i] ? NULL : machine->media[i];
	}
	trial.weak |= lost;
	machine->options.degraded = true;
	if (dice_one_in(dice, 8))
		expect_read_only_recovery(&trial);

	unsigned odds = trial.generation < GENERATIONS ? 10 * trial.generation : 0;
	watch(&trial, odds && dice_one_in(dice, lost ? odds : odds / 4));
	mount(&trial);
	model_expect_recovered(trial.model, machine, &trial.workload.model);
	trial.model = &trial.workload.model;
	watch(&trial, odds && dice_one_in(dice, 2 * odds));
	if (dice_one_in(dice, 3)) {
		workload_run(&trial.workload, 2);
		workload_sync(&trial.workload);
	}
	end_loss(&trial, away, odds && dice_one_in(dice, 2 * odds));
	if (pool_missing_member(machine->fs->pool) >= 0)
		EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	expect_all_restored(&trial);
	watch(&trial, false);
	unmount(&trial);
	machine_expect_sound(machine);
	log_line("test: end of generation %u", trial.generation);
	machine_stop(machine);
	model_free(&trial.workload.model);
	parent->cuts += 1 + trial.cuts;
}

static void observe(void *context, struct medium *medium, const struct disk_command *command)
{
	struct trial *trial = context;
	if (command->op != DISK_READ && !medium->dead &&
	    dice_one_in(&trial->workload.dice, trial->one_in * (command->op == DISK_WRITE ? 4 : 1)))
		cut(trial);
}

/* What happens to the disks while the workload runs */

static void rest(struct trial *trial)
{
	runtime_pause(trial->workload.machine->runtime, (nanos)dice_below(&trial->workload.dice, SECOND / 10));
}

static void fail_and_return(struct trial *trial)
{
	struct machine *machine = trial->workload.machine;
	struct fs *fs = machine->fs;
	unsigned victim = (unsigned)dice_below(&trial->workload.dice, machine->disk_count);
	log_line("test: disk %u fails", victim);
	trial->weak = 1U << victim;
	medium_cut_power(machine->media[victim]);
	machine->media[victim]->dead = true;
	/* A disk that lost its cache is away long enough to be missed. */
	uint8_t *block = allocate_aligned(BLOCK_BYTES);
	EXPECT(queue_transfer(pool_queue(fs->pool, victim), QUEUE_SHORT, DISK_READ, 0, 1, block) < 0);
	EXPECT(!pool_member_works(fs->pool, victim));
	free(block);
	for (uint64_t rests = dice_below(&trial->workload.dice, 8); rests--;)
		rest(trial);
	EXPECT_OK(fs_sync(fs));
	log_line("test: disk %u returns", victim);
	machine->media[victim]->dead = false;
	if (device_revive(fs, victim, &machine->error) < 0)
		FAIL("cannot take the disk in again: %s", machine->error.text);
	await_rebuilder(machine);
	if (!fs->meta.backlog.inodes && pool_mirrored_disks(fs->pool) >= fs->pool->mirrors_wanted)
		trial->weak = 0;
}

/* The hang ends before the disk is failed or after it, so its commands take effect up to a minute late. */
static void hang_and_return(struct trial *trial)
{
	struct machine *machine = trial->workload.machine;
	struct fs *fs = machine->fs;
	unsigned victim = (unsigned)dice_below(&trial->workload.dice, machine->disk_count);
	log_line("test: disk %u hangs", victim);
	trial->weak = 1U << victim;
	medium_hang(machine->media[victim], true);
	nanos timeout = fs->options.sched.timeout;
	runtime_pause(machine->runtime, timeout / 2 + (nanos)dice_below(&trial->workload.dice, 2 * (uint64_t)timeout));
	log_line("test: disk %u answers", victim);
	medium_hang(machine->media[victim], false);
	while (queue_is_hung(pool_queue(fs->pool, victim)))
		rest(trial);
	EXPECT_OK(fs_sync(fs));
	if (!pool_member_works(fs->pool, victim) && device_revive(fs, victim, &machine->error) < 0)
		FAIL("cannot take the disk in again: %s", machine->error.text);
	await_rebuilder(machine);
	if (!fs->meta.backlog.inodes && pool_mirrored_disks(fs->pool) >= fs->pool->mirrors_wanted)
		trial->weak = 0;
}

static void add_and_drop_copies(struct trial *trial)
{
	struct machine *machine = trial->workload.machine;
	const char *directory = model_directories[dice_below(&trial->workload.dice, DIRECTORIES)];
	log_line("test: more copies in %s", directory);
	set_copies(machine, directory, COPIES_MAX);
	rest(trial);
	if (dice_one_in(&trial->workload.dice, 2))
		await_rebuilder(machine);
	set_copies(machine, directory, machine->plan.copies);
}

struct scenario {
	unsigned seed, disks, copies, steps;
	void (*upset)(struct trial *);
	uint64_t room_bytes; /* on each disk; 0: plenty */
	unsigned omitted_safeguards;
};

struct run {
	struct trial *trial;
	const struct scenario *scenario;
};

static void work_or_upset(struct machine *machine, unsigned index, void *context)
{
	const struct run *run = context;
	if (!index) {
		workload_run(&run->trial->workload, 3);
		run->trial->done = true;
	}
	for (unsigned round = 0; !run->trial->done && run->scenario->upset && round < 3; round++) {
		rest(run->trial);
		if (!run->trial->weak)
			run->scenario->upset(run->trial);
	}
}

static void leave_room(struct machine *machine, uint64_t room_bytes)
{
	struct inode *ballast = file_open(machine, "ballast");
	for (uint64_t room; (room = space_room(&machine->fs->space, machine->plan.copies)) > BLOCKS_IN(room_bytes);)
		EXPECT_OK(fs_fallocate(machine->fs, ballast, 0, ballast->size,
				       divide_up(room - BLOCKS_IN(room_bytes), 2) * BLOCK_BYTES));
	file_close(machine, ballast);
}

static void run_scenario(void *argument)
{
	const struct scenario *scenario = argument;
	struct trial trial = {
		.workload = {.dice = {scenario->seed * 1000 + scenario->disks * 100 + scenario->copies},
			     .steps = scenario->steps,
			     .redundant = true,
			     .may_fill = scenario->room_bytes != 0},
		.model = &trial.workload.model,
		.one_in = 5,
	};
	struct dice *dice = &trial.workload.dice;
	struct plan plan = {.disks = scenario->disks,
			    .copies = scenario->copies,
			    .disk_bytes = DEVICE_BYTES_MIN,
			    .node_bytes = NODE_BYTES_MIN,
			    .cache_bytes = CACHE_BYTES_MIN,
			    .shuffle = true};
	plan.seed = dice_roll(dice);
	plan.log_blocks = dice_one_in(dice, 2) ? 0 : 64;
	struct machine *machine = trial.workload.machine = machine_create(plan);
	machine_format(machine);
	mount(&trial);
	if (scenario->room_bytes)
		leave_room(machine, scenario->room_bytes);
	workload_prepare(machine);
	machine->runtime->omitted_safeguards = scenario->omitted_safeguards;
	model_start(&trial.workload.model);
	watch(&trial, true);
	machine_run(machine, 2, work_or_upset, &(struct run){&trial, scenario});
	workload_sync(&trial.workload);
	expect_all_restored(&trial);
	unmount(&trial);
	cut(&trial);
	log_line("test: %u trials", trial.cuts);
	EXPECT_BETWEEN(trial.cuts, 10, UINT_MAX);
	model_free(&trial.workload.model);
	machine_stop(machine);
}

TEST_SEEDS(two_copies_survive_a_cut_and_the_loss_of_any_disk, 2)
{
	run_scenario(&(struct scenario){seed, .disks = 2 + seed % 2, .copies = 2, .steps = 20});
}

TEST_SEEDS(three_copies_survive_a_cut_and_the_loss_of_any_two_disks, 1)
{
	run_scenario(&(struct scenario){seed, .disks = 3 + seed % 2, .copies = 3, .steps = 15});
}

TEST_SEEDS(disks_may_leave_and_return_between_the_cuts, 3)
{
	run_scenario(&(struct scenario){seed, .disks = 2 + seed % 3, .copies = 2 + (seed % 3 == 2), .steps = 20,
					.upset = fail_and_return});
}

TEST_SEEDS(disks_may_hang_between_the_cuts, 2)
{
	run_scenario(&(struct scenario){seed, .disks = 2 + seed % 3, .copies = 2 + (seed % 3 == 2), .steps = 15,
					.upset = hang_and_return});
}

TEST_SEEDS(copies_may_be_added_and_dropped_between_the_cuts, 1)
{
	run_scenario(&(struct scenario){seed, .disks = 3, .copies = 2, .steps = 20, .upset = add_and_drop_copies});
}

TEST_SEEDS(a_full_volume_keeps_every_copy_through_the_cuts, 1)
{
	run_scenario(
		&(struct scenario){seed, .disks = 2 + seed % 2, .copies = 2, .steps = 20, .room_bytes = 512 * KIB});
}

static const struct scenario omissions[] = {
	{.omitted_safeguards = SAFEGUARD_COPY_FLUSH, .disks = 3},
	{.omitted_safeguards = SAFEGUARD_MISSED_COPY, .disks = 2},
	{.omitted_safeguards = SAFEGUARD_EQUAL_COPIES, .disks = 2},
};

TEST_SEEDS(the_cuts_notice_each_missing_safeguard_of_the_copies, COUNT_OF(omissions))
{
	struct scenario scenario = omissions[seed % COUNT_OF(omissions)];
	scenario.copies = 2;
	scenario.steps = 20;
	while (!unit_fails(run_scenario, &scenario))
		if (++scenario.seed == 60)
			FAIL("no cut noticed that safeguard %#x is missing", scenario.omitted_safeguards);
	log_line("test: noticed with seed %u", scenario.seed);
	/* The failure counts only if the same run passes with the safeguard. */
	scenario.omitted_safeguards = 0;
	run_scenario(&scenario);
}

/* The overwrite has missed only the disk that is no mirror, so no flush of the log covers what recovery writes there.
 */
static void cut_twice_in_an_overwrite(void *omitted_safeguards)
{
	struct machine *first = machine_start((struct plan){.disks = 3, .copies = 2});
	make_on(first, "file", 2, 1, MIB);
	EXPECT(!pool_is_mirror(first->fs->pool, 2));
	struct inode *inode = file_open(first, "file");
	struct list round = {0};
	pattern_write(first, inode, 2, 0, MIB);
	EXPECT_OK(gather_file(&first->fs->writer, inode->file, GATHER_ALL, &round));
	batches_submit(&first->fs->writer, &round);
	runtime_pause(first->runtime, 500 * MILLISECOND);
	EXPECT(first->fs->writer.written.count);
	first->runtime->omitted_safeguards = *(unsigned *)omitted_safeguards;
	struct machine *second = machine_copy(first);
	medium_lose_cache(second->media[2]);
	machine_mount(second);
	EXPECT(second->media[2]->counters.blocks_written >= BLOCKS_IN(MIB));
	EXPECT_OK(fs_sync(second->fs));

	struct machine *third = machine_copy(second);
	medium_lose_cache(third->media[2]);
	machine_mount(third);
	expect_protected(third);
	pool_stop(third);
	pool_stop(second);
	file_close(first, inode);
	pool_stop(first);
}

TEST(copies_that_recovery_made_equal_stay_so_only_because_it_flushes_them)
{
	cut_twice_in_an_overwrite(&(unsigned){0});
	EXPECT(unit_fails(cut_twice_in_an_overwrite, &(unsigned){SAFEGUARD_EQUAL_FLUSH}));
}
