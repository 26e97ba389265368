/* Members that die, are missing and come back, with power cuts at every step. */
#include "maint/resilverer.h"
#include "pool.h"
#include "store/members.h"
#include "store/touch.h"
#include "workload.h"

#include <limits.h>

static void watch(struct machine *machine, void (*observer)(void *, struct medium *, const struct disk_command *),
		  void *context)
{
	for (unsigned i = 0; i < machine->disk_count; i++) {
		if (machine->media[i]) {
			machine->media[i]->observer = observer;
			machine->media[i]->observer_context = context;
		}
	}
}

static struct machine *cut_copy(struct machine *machine)
{
	struct machine *copy = machine_copy(machine);
	for (unsigned i = 0; i < copy->disk_count; i++)
		(dice_one_in(&copy->dice, 2) ? medium_lose_cache : medium_cut_power)(copy->media[i]);
	return copy;
}

static void doom(struct medium *medium, struct dice *dice, uint64_t flushes)
{
	if (dice_one_in(dice, 2))
		medium->cut_at_write = medium->counters.writes + 1 + dice_below(dice, 2 * flushes);
	else
		medium->cut_at_flush = medium->counters.flushes + 1 + dice_below(dice, flushes);
}

/* Any member dies under a workload, and is back after the power cut. */

static void expect_model(struct workload *workload, struct machine *machine)
{
	struct volume_model found;
	machine_mount(machine);
	model_expect_recovered(&workload->model, machine, &found);
	model_free(&found);
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	EXPECT_EQUAL(machine->fs->pool->mirror_count, 2);
	pool_stop(machine);
}

static void cut_after_death(void *context, struct medium *medium, const struct disk_command *command)
{
	struct workload *workload = context;
	bool struck = false;
	for (unsigned i = 0; i < workload->machine->disk_count; i++)
		struck |= workload->machine->media[i]->dead;
	if (struck && command->op != DISK_READ && dice_one_in(&workload->dice, command->op == DISK_FLUSH ? 2 : 10))
		expect_model(workload, cut_copy(workload->machine));
}

TEST_SEEDS(any_member_may_die_at_any_point_before_a_power_cut, 24)
{
	unsigned disks = 2 + seed % 3;
	struct machine *machine = machine_start((struct plan){seed, .disks = disks, .disk_bytes = DISK_BYTES,
							      .node_bytes = NODE_BYTES_MIN, .log_blocks = seed % 2 * 64,
							      .table_bytes = seed % 4 ? 16 * KIB : 0,
							      .cache_bytes = CACHE_BYTES_MIN, .shuffle = true});
	struct workload workload = {machine, .dice = {seed}, .steps = 10};
	struct medium *victim = machine->media[seed / 3 % disks];
	resilverer_start(machine->fs);
	workload_prepare(machine);
	model_start(&workload.model);
	workload_run(&workload, 3);
	doom(victim, &workload.dice, 12);
	watch(machine, cut_after_death, &workload);
	for (unsigned round = 0; round < 10 && !victim->dead; round++)
		workload_run(&workload, 3);
	victim->dead = true;
	workload_run(&workload, 3);

	file_make(machine, "later", 1, MIB);
	EXPECT_OK(fs_syncfs(machine->fs));
	watch(machine, NULL, NULL);
	resilverer_stop(machine->fs);
	machine_crash(machine);
	machine_mount(machine);
	file_expect(machine, "later", 1, MIB);
	machine_unmount(machine);
	expect_model(&workload, machine);
	model_free(&workload.model);
}

/* After the cut any set of disks may turn up. Names stand for all that was synced, since they need no one disk. */

struct trial {
	unsigned seed, omitted_safeguards;
	struct machine *machine;
	unsigned victim, synced, cuts;
	uint64_t transaction; /* of the next name, once it is made */
};

static void sync_a_name(struct trial *trial)
{
	struct store *store = &trial->machine->fs->store;
	EXPECT_OK(path_create(trial->machine, pool_name(trial->synced).text, S_IFDIR | 0755));
	EXPECT_OK(store_sync(store, store->committed));
	trial->synced++;
}

/* No frame has it, as when the log is full. Any other task's sync returns as soon as it counts as durable. */
static void checkpoint_a_name(struct trial *trial)
{
	struct store *store = &trial->machine->fs->store;
	EXPECT_OK(path_create(trial->machine, pool_name(trial->synced).text, S_IFDIR | 0755));
	trial->transaction = store->committed;
	mutex_lock(store->runtime, &store->checkpointing);
	store_begin_mirror_change(store);
	EXPECT_OK(store_end_mirror_change(store));
	mutex_unlock(store->runtime, &store->checkpointing);
	trial->synced += trial->transaction != 0;
	trial->transaction = 0;
}

static bool has_synced_names(const struct trial *trial, struct machine *machine)
{
	bool all = true;
	for (unsigned number = 0; number < trial->synced && all; number++) {
		struct inode *inode;
		all = !path_find(machine, pool_name(number).text, &inode);
		if (all)
			inode_put(&machine->fs->meta, inode);
	}
	return all;
}

static void start_trial(struct trial *trial, unsigned disks)
{
	trial->machine = machine_start((struct plan){trial->seed, .disks = disks, .disk_bytes = DISK_BYTES,
						     .node_bytes = NODE_BYTES_MIN, .shuffle = true});
	trial->machine->runtime->omitted_safeguards = trial->omitted_safeguards;
	sync_a_name(trial);
}

/* The victim alone cannot know what it has missed. But then it must not be mixed with the others again. */
static void expect_no_silent_loss(const struct trial *trial, struct machine *machine, unsigned disks)
{
	unsigned all = (1U << machine->disk_count) - 1;
	if (try_mount_with(machine, disks)) {
		if ((disks | 1U << trial->victim) == all)
			FAIL("cannot mount: %s", machine->error.text);
		return;
	}
	bool complete = has_synced_names(trial, machine);
	EXPECT(complete || disks == 1U << trial->victim);
	machine_unmount(machine);
	if (!complete)
		EXPECT_EQUAL(machine_try_mount(machine), -ESTALE);
}

static void try_every_set(void *context, struct medium *medium, const struct disk_command *command)
{
	struct trial *trial = context;
	if (command->op != DISK_FLUSH || !trial->machine->media[trial->victim]->dead)
		return;
	if (trial->transaction && trial->machine->fs->store.durable >= trial->transaction) {
		trial->synced++;
		trial->transaction = 0;
	}
	for (unsigned disks = 1; disks < 1U << trial->machine->disk_count; disks++) {
		struct machine *copy = cut_copy(trial->machine);
		expect_no_silent_loss(trial, copy, disks);
		machine_stop(copy);
	}
	trial->cuts++;
}

static void kill_a_mirror(void *argument)
{
	struct trial trial = *(struct trial *)argument;
	start_trial(&trial, 2 + trial.seed / 2 % 2);
	struct machine *machine = trial.machine;
	trial.victim = trial.seed % 2;
	doom(machine->media[trial.victim], &machine->dice, 8);
	watch(machine, try_every_set, &trial);
	for (unsigned after = 0; after < 3; after += machine->media[trial.victim]->dead) {
		(trial.seed / 4 % 2 ? sync_a_name : checkpoint_a_name)(&trial);
		if (dice_one_in(&machine->dice, 3))
			EXPECT_OK(store_checkpoint(&machine->fs->store));
	}
	watch(machine, NULL, NULL);
	EXPECT_BETWEEN(trial.cuts, 3, UINT_MAX);
	machine_stop(machine);
}

TEST_SEEDS(a_mirror_that_has_died_never_passes_for_the_volume, 12)
{
	kill_a_mirror(&(struct trial){seed});
}

/* A cut leaves one mirror a checkpoint ahead. Then a disk is missing, and comes back, and each of those is cut. */

static void expect_whole_volume(void *context, struct medium *medium, const struct disk_command *command)
{
	struct trial *trial = context;
	if (command->op != DISK_FLUSH)
		return;
	struct machine *copy = cut_copy(trial->machine);
	machine_mount(copy);
	EXPECT(has_synced_names(trial, copy));
	pool_stop(copy);
	trial->cuts++;
}

static void leave_and_return(void *argument)
{
	struct trial trial = *(struct trial *)argument;
	start_trial(&trial, 2 + trial.seed / 2 % 2);
	struct machine *first = trial.machine;
	unsigned ahead = trial.seed % 2, all = (1U << first->disk_count) - 1;
	struct store *store = &first->fs->store;
	EXPECT_OK(store_checkpoint(store));
	sync_a_name(&trial);
	/* The other mirror has the next checkpoint's nodes and stamps, and its old slots. */
	struct machine *before = machine_copy(first);
	EXPECT_OK(path_create(first, "unsynced", S_IFDIR | 0755));
	mutex_lock(first->runtime, &store->checkpointing);
	touch_nodes(store, 0, &(struct key){0});
	EXPECT_OK(store_checkpoint_held(store));
	mutex_unlock(first->runtime, &store->checkpointing);
	struct machine *machine = trial.machine = machine_copy(first);
	for (uint64_t block = label_slot_block(&store->pool->label, 0);
	     block < label_first_free_block(&store->pool->label); block++) {
		uint8_t old[BLOCK_BYTES], new[BLOCK_BYTES];
		medium_peek(before->media[!ahead], block, old);
		medium_peek(machine->media[!ahead], block, new);
		if (memcmp(old, new, BLOCK_BYTES) != 0)
			medium_poke(machine->media[!ahead], block, old);
	}
	machine_stop(before);
	machine_stop(first);

	/* Cuts copy every disk, so the absent one stays in the machine, unopened. */
	struct disk *disks[MACHINE_DISKS_MAX];
	unsigned count = 0, absent = trial.seed / 4 % 2 ? machine->disk_count - 1 : ahead;
	for (unsigned i = 0; all >> i & 1; i++)
		if (i != absent)
			disks[count++] = medium_open(machine->media[i], machine->runtime);
	struct fs_options options = machine->options;
	options.degraded = true;
	watch(machine, expect_whole_volume, &trial);
	EXPECT_OK(fs_mount(machine->runtime, disks, count, &options, &machine->fs, &machine->error));
	sync_a_name(&trial);
	if (dice_one_in(&machine->dice, 2)) {
		machine_remount(machine);
		EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	} else {
		EXPECT_EQUAL(add_disk(machine, absent), absent);
	}
	sync_a_name(&trial);
	watch(machine, NULL, NULL);
	EXPECT_EQUAL(machine->fs->pool->mirror_count, 2);
	EXPECT_BETWEEN(trial.cuts, 15, UINT_MAX);
	pool_stop(machine);
}

TEST_SEEDS(going_on_without_a_disk_and_taking_it_back_survive_every_cut, 8)
{
	leave_and_return(&(struct trial){seed});
}

static const struct omission {
	enum safeguard safeguard;
	void (*run)(void *);
} omissions[] = {
	{SAFEGUARD_FAILURE_RECORD, kill_a_mirror},
	{SAFEGUARD_FENCE, kill_a_mirror},
	{SAFEGUARD_ABSENCE_RECORD, leave_and_return},
	{SAFEGUARD_RETURN_RECORD, leave_and_return},
};

TEST_EACH(the_cuts_notice_each_safeguard_that_an_absence_needs, COUNT_OF(omissions))
{
	struct trial trial = {.omitted_safeguards = omissions[row].safeguard};
	while (!unit_fails(omissions[row].run, &trial))
		if (++trial.seed == 24)
			FAIL("no cut noticed that safeguard %#x is missing", trial.omitted_safeguards);
	/* The failure counts only if the same run passes with the safeguard. */
	trial.omitted_safeguards = 0;
	omissions[row].run(&trial);
}

/* Coming back */

TEST_EACH(a_degraded_volume_is_writable_and_takes_its_disk_back_with_its_files, 9)
{
	enum { AT_MOUNT, READ_ONLY_FIRST, WHILE_MOUNTED } way = row / 3;
	unsigned absent = row % 3;
	struct machine *machine = machine_start((struct plan){.disks = 3, .disk_bytes = DISK_BYTES});
	make_on(machine, "kept", absent, 1, MIB);
	make_on(machine, "deleted", absent, 2, MIB);
	make_on(machine, "logged", absent, 3, 1000);
	machine_crash(machine);
	EXPECT_OK(try_mount_with(machine, 7 & ~(1U << absent)));
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, absent), STATUS_MISSING);
	EXPECT_OK(path_remove(machine, "deleted"));
	file_make(machine, "new", 4, 3 * MIB);
	file_expect(machine, "logged", 3, 1000);
	if (way == WHILE_MOUNTED) {
		EXPECT_EQUAL(add_disk(machine, absent), absent);
	} else {
		machine->options.read_only = way == READ_ONLY_FIRST;
		machine_remount(machine);
		file_expect(machine, "kept", 1, MIB);
		machine->options.read_only = false;
		EXPECT_OK(fs_retune(machine->fs, &machine->options, &machine->error));
		EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	}
	EXPECT_EQUAL(pool_member_status(machine->fs->pool, absent), STATUS_ACTIVE);
	EXPECT_EQUAL(machine->fs->pool->mirror_count, 2);
	make_on(machine, "again", absent, 5, MIB);
	EXPECT_EQUAL(devices_of(machine, "again"), 1U << absent);
	machine_remount(machine);
	file_expect(machine, "kept", 1, MIB);
	file_expect(machine, "logged", 3, 1000);
	file_expect(machine, "new", 4, 3 * MIB);
	pool_stop(machine);
}

static void cut_an_overwrite(void *context, struct medium *medium, const struct disk_command *command)
{
	struct trial *trial = context;
	if (command->op == DISK_FLUSH && !trial->cuts++)
		trial->machine = machine_copy(trial->machine);
}

TEST(a_disk_that_comes_back_has_its_unfinished_overwrites_settled)
{
	struct machine *first = machine_start((struct plan){.disks = 3, .disk_bytes = DISK_BYTES});
	struct trial trial = {.machine = first};
	make_on(first, "file", 2, 1, 4 * MIB);
	struct inode *inode = file_open(first, "file");
	pattern_write(first, inode, 2, 0, MIB);
	first->media[2]->observer = cut_an_overwrite;
	first->media[2]->observer_context = &trial;
	EXPECT_OK(writeback_flush(&first->fs->writer, inode));
	file_close(first, inode);
	machine_stop(first);

	struct machine *machine = trial.machine;
	EXPECT_OK(try_mount_with(machine, 3));
	EXPECT_EQUAL(add_disk(machine, 2), 2);
	inode = file_open(machine, "file");
	pattern_expect(machine, inode, 2, 0, MIB);
	file_close(machine, inode);
	pool_stop(machine);
}

TEST_EACH(two_members_that_were_each_written_without_the_other_are_refused, 4)
{
	struct machine *machine = pool_start((struct plan){.disks = 2});
	machine_unmount(machine);
	for (unsigned disk = 0; disk < 2; disk++) {
		EXPECT_OK(try_mount_with(machine, 1U << disk));
		file_make(machine, "new", disk + 1, MIB);
		for (unsigned more = 0; more < (row == disk + 1 ? 5 : 0); more++)
			EXPECT_OK(store_checkpoint(&machine->fs->store));
		if (row == 3 && disk)
			EXPECT_EQUAL(add_disk(machine, 0), -ESTALE);
		machine_unmount(machine);
	}
	uint64_t writes = machine_counters(machine).writes;
	EXPECT_EQUAL(machine_try_mount(machine), -ESTALE);
	EXPECT(strstr(machine->error.text, "each written without the other"));
	EXPECT_EQUAL(machine_counters(machine).writes, writes);
	for (unsigned disk = 0; disk < 2; disk++) {
		EXPECT_OK(try_mount_with(machine, 1U << disk));
		file_expect(machine, "new", disk + 1, MIB);
		machine_unmount(machine);
	}
	machine_stop(machine);
}
