/*
 * Losing an SSD loses nothing and stops nothing. A workload runs while the SSD dies, or joins, or leaves. Copies of the
 * disks lose their power at some flushes, and are then mounted, with no option, often without that SSD.
 * Most of the workload's files are small, so they gain, overwrite and lose spare copies all the while.
 */
#include "copies.h"
#include "maint/resilverer.h"
#include "pool/mirrors.h"
#include "workload.h"

#include <limits.h>

enum fate { STAYS, DIES, JOINS, LEAVES, FATES };

struct trial {
	struct workload workload;
	enum fate fate;
	unsigned ssd, cuts;
	unsigned spared; /* of those, the ones that found spares on that SSD */
};

static void expect_recovery(struct trial *trial, bool keeps_ssd)
{
	struct machine *machine = machine_copy(trial->workload.machine);
	struct workload next = {machine, .dice = {dice_roll(&machine->dice)}, .steps = 4};
	machine_cut_power(machine);
	if (!keeps_ssd)
		unplug(machine, trial->ssd);
	/* One that has not joined yet, or has left, is refused by name. */
	if (machine_try_mount(machine)) {
		if (!keeps_ssd || trial->fate < JOINS || !strstr(machine->error.text, machine->media[trial->ssd]->name))
			FAIL("cannot mount: %s", machine->error.text);
		unplug(machine, trial->ssd);
		machine_mount(machine);
	}
	trial->spared += machine->fs->space.devices[trial->ssd].cached != 0;
	model_expect_recovered(&trial->workload.model, machine, &next.model);
	EXPECT(!machine->fs->cache.stats.checksum_errors);
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	EXPECT_EQUAL(tree_copy_count(&machine->fs->store), 2);
	workload_run(&next, 1);
	EXPECT(!next.stopped);
	if (pool_missing_member(machine->fs->pool) >= 0)
		EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	expect_protected(machine);
	EXPECT(pool_member_works(machine->fs->pool, trial->ssd) || !machine->fs->space.devices[trial->ssd].cached);
	model_free(&next.model);
	pool_stop(machine);
	trial->cuts++;
}

static void cut_a_copy(void *context, struct medium *medium, const struct disk_command *command)
{
	struct trial *trial = context;
	struct dice *dice = &trial->workload.machine->dice;
	if (command->op != DISK_READ && dice_one_in(dice, command->op == DISK_FLUSH ? 6 : 30))
		expect_recovery(trial, dice_one_in(dice, 2));
}

static void watch(struct trial *trial, bool watching)
{
	struct machine *machine = trial->workload.machine;
	for (unsigned index = 0; index < machine->disk_count; index++) {
		machine->media[index]->observer = watching ? cut_a_copy : NULL;
		machine->media[index]->observer_context = trial;
	}
}

static void work_or_change(struct machine *machine, unsigned index, void *context)
{
	struct trial *trial = context;
	if (!index) {
		workload_run(&trial->workload, 2);
		return;
	}
	runtime_pause(machine->runtime, (nanos)dice_below(&machine->dice, 50 * MILLISECOND));
	if (trial->fate == JOINS)
		EXPECT_EQUAL(add_disk(machine, trial->ssd), trial->ssd);
	if (trial->fate == LEAVES)
		EXPECT_OK(drain(machine, trial->ssd));
}

static void warm_up(struct trial *trial)
{
	struct machine *machine = trial->workload.machine;
	for (unsigned round = 0; !machine->fs->space.devices[trial->ssd].cached; round++) {
		EXPECT(round < 100);
		workload_run(&trial->workload, 1);
		workload_sync(&trial->workload);
		runtime_pause(machine->runtime, SECOND);
	}
	workload_sync(&trial->workload);
}

/* One or two hard disks, and one or two SSDs, of which the last is at stake. */
TEST_SEEDS(the_loss_of_an_ssd_loses_nothing_and_stops_nothing, 20)
{
	unsigned hard_disks = 1 + seed / FATES % 2, ssds = 1 + (seed / FATES % 5 >= 3);
	struct trial trial = {{.dice = {seed}, .steps = 20}, .fate = seed % FATES, .ssd = hard_disks + ssds - 1};
	struct machine *machine = trial.workload.machine = machine_start(
		(struct plan){seed, .disks = trial.ssd + (trial.fate != JOINS), .ssds = UINT_MAX << hard_disks,
			      .disk_bytes = DISK_BYTES, .node_bytes = NODE_BYTES_MIN,
			      .table_bytes = seed % 3 ? 16 * KIB : 0, .cache_bytes = CACHE_BYTES_MIN, .shuffle = true});
	struct medium *ssd = trial.fate == JOINS ? plug_in(machine, DISK_BYTES) : machine->media[trial.ssd];
	ssd->solid_state = true;
	resilverer_start(machine->fs);
	workload_prepare(machine);
	model_start(&trial.workload.model);
	if (trial.fate != JOINS)
		warm_up(&trial);
	if (trial.fate == DIES)
		ssd->cut_at_write = ssd->counters.writes + 1 + dice_below(&machine->dice, 8);
	watch(&trial, true);
	machine_run(machine, 2, work_or_change, &trial);
	workload_sync(&trial.workload);
	while (trial.fate == DIES && !ssd->dead)
		EXPECT_OK(store_checkpoint(&machine->fs->store));
	runtime_pause(machine->runtime, 10 * SECOND);
	resilverer_stop(machine->fs);
	watch(&trial, false);
	EXPECT(!trial.workload.stopped && !machine->fs->store.failure);
	EXPECT_EQUAL(tree_copy_count(&machine->fs->store), 2);
	EXPECT_EQUAL(pool_is_mirror(machine->fs->pool, trial.ssd), trial.fate == STAYS || trial.fate == JOINS);
	expect_recovery(&trial, false);
	expect_protected(machine);
	log_line("test: %u cuts, %u with spares", trial.cuts, trial.spared);
	model_free(&trial.workload.model);
	machine_stop(machine);
}
