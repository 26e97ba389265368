#include "machine.h"

#include "catalogue/keeper.h"
#include "learn/learner.h"
#include "maint/drainer.h"
#include "maint/resilverer.h"

#include <stdio.h>

static struct machine *machine_without_disks(struct plan plan)
{
	struct machine *machine = allocate(sizeof *machine);
	*machine = (struct machine){.plan = plan, .dice = {plan.seed}};
	if (plan.threads) {
		machine->runtime = runtime_create();
		machine->runtime->strict = true;
		machine->runtime->lock(machine->runtime);
	} else {
		machine->runtime = simulation_create(dice_roll(&machine->dice));
		simulation_shuffle(machine->runtime, plan.shuffle);
	}
	return machine;
}

struct machine *machine_create(struct plan plan)
{
	struct machine *machine = machine_without_disks(plan);
	machine->options = fs_options_default();
	machine->options.table_bytes = plan.table_bytes;
	machine->options.cache.bytes = plan.cache_bytes ? plan.cache_bytes : 32 * MIB;
	/* These volumes are too small to need summaries, so half the seeded tests use them all the same. */
	machine->options.cache.prefers_summaries = plan.shuffle && plan.seed % 2;
	machine->disk_count = MAX(plan.disks, 1);
	for (unsigned i = 0; i < machine->disk_count; i++) {
		struct medium *medium =
			medium_create(plan.disk_bytes ? plan.disk_bytes : 256 * MIB,
				      plan.drive ? drive_spec_named(plan.drive) : NULL, dice_roll(&machine->dice));
		snprintf(medium->name, sizeof medium->name, "disk%u", i);
		medium->solid_state = plan.ssds >> i & 1;
		if (medium->solid_state && plan.drive)
			medium->drive = drive_spec_named("ssd");
		medium->erratic = plan.shuffle;
		machine->media[i] = medium;
	}
	return machine;
}

struct machine *machine_start(struct plan plan)
{
	struct machine *machine = machine_create(plan);
	machine_format(machine);
	machine_mount(machine);
	machine_await_catalogues(machine);
	return machine;
}

void machine_await_catalogues(struct machine *machine)
{
	for (unsigned device = 0; device < machine->fs->pool->device_count; device++) {
		for (enum catalogue_state state;
		     (state = catalogue_status(&machine->fs->space, device).state) == CATALOGUE_NONE ||
		     state == CATALOGUE_BEHIND;)
			runtime_pause(machine->runtime, 10 * MILLISECOND);
	}
}

void machine_end_hangs(struct machine *machine)
{
	for (unsigned i = 0; i < machine->disk_count; i++) {
		struct medium *medium = machine->media[i];
		if (medium && medium->hung)
			medium_hang(medium, false);
		while (medium && medium->open && (!machine->fs || medium->in_flight.count))
			runtime_pause(machine->runtime, MILLISECOND);
	}
}

void machine_stop(struct machine *machine)
{
	if (machine->fs)
		machine_unmount(machine);
	machine_end_hangs(machine);
	for (unsigned i = 0; i < machine->disk_count; i++)
		if (machine->media[i])
			medium_free(machine->media[i]);
	if (machine->plan.threads) {
		machine->runtime->unlock(machine->runtime);
		runtime_destroy(machine->runtime);
	} else {
		simulation_destroy(machine->runtime);
	}
	free(machine);
}

unsigned machine_open_disks(struct machine *machine, struct disk **disks)
{
	unsigned count = 0;
	for (unsigned i = 0; i < machine->disk_count; i++)
		if (machine->media[i])
			disks[count++] = medium_open(machine->media[i], machine->runtime);
	return count;
}

void machine_format(struct machine *machine)
{
	struct disk *disks[MACHINE_DISKS_MAX];
	unsigned count = machine_open_disks(machine, disks);
	struct format_settings settings = {.node_bytes = machine->plan.node_bytes,
					   .log_blocks = machine->plan.log_blocks,
					   .copies = machine->plan.copies,
					   .keep_seconds = machine->plan.keep_seconds,
					   .calibrate = machine->plan.drive != NULL};
	if (fs_format(machine->runtime, disks, count, &settings, &machine->caller, &machine->error))
		FAIL("cannot format: %s", machine->error.text);
}

int machine_try_mount(struct machine *machine)
{
	struct disk *disks[MACHINE_DISKS_MAX];
	unsigned count = machine_open_disks(machine, disks);
	int result = fs_mount(machine->runtime, disks, count, &machine->options, &machine->fs, &machine->error);
	if (result) {
		machine->fs = NULL;
	} else if (!machine->plan.all_services) {
		resilverer_stop(machine->fs);
		drainer_stop(machine->fs);
		learner_stop(machine->fs);
	}
	return result;
}

void machine_mount(struct machine *machine)
{
	if (machine_try_mount(machine))
		FAIL("cannot mount: %s", machine->error.text);
}

int machine_try_unmount(struct machine *machine)
{
	int result = fs_unmount(machine->fs);
	machine->fs = NULL;
	return result;
}

void machine_unmount(struct machine *machine)
{
	EXPECT_OK(machine_try_unmount(machine));
}

void machine_remount(struct machine *machine)
{
	machine_unmount(machine);
	machine_mount(machine);
}

struct machine *machine_copy(struct machine *machine)
{
	struct plan plan = machine->plan;
	plan.seed = dice_roll(&machine->dice);
	struct machine *copy = machine_without_disks(plan);
	copy->options = machine->options;
	copy->runtime->omitted_safeguards = machine->runtime->omitted_safeguards;
	copy->disk_count = machine->disk_count;
	for (unsigned i = 0; i < machine->disk_count; i++)
		if (machine->media[i])
			copy->media[i] = medium_copy(machine->media[i], dice_roll(&copy->dice));
	return copy;
}

void machine_cut_power(struct machine *machine)
{
	for (unsigned i = 0; i < machine->disk_count; i++)
		if (machine->media[i])
			medium_cut_power(machine->media[i]);
}

bool machine_cut_somehow(struct machine *machine, struct dice *dice)
{
	uint64_t way = dice_below(dice, 10);
	for (unsigned i = 0; i < machine->disk_count && way >= 2; i++) {
		if (!machine->media[i])
			continue;
		if (way == 2)
			medium_lose_cache(machine->media[i]);
		else if (way <= 4)
			medium_tear_cache(machine->media[i]);
		else if (machine->disk_count == 1 || !dice_one_in(dice, 4))
			medium_cut_power(machine->media[i]);
	}
	return way >= 2;
}

void machine_crash(struct machine *machine)
{
	struct machine *left = machine_copy(machine);
	for (unsigned i = 0; i < machine->disk_count; i++)
		if (machine->media[i]) {
			machine->media[i]->dead = true;
			medium_hang(machine->media[i], false);
		}
	fs_unmount(machine->fs);
	machine->fs = NULL;
	machine_end_hangs(machine);
	for (unsigned i = 0; i < machine->disk_count; i++) {
		struct medium *dead = machine->media[i];
		machine->media[i] = left->media[i];
		left->media[i] = dead;
	}
	machine_stop(left);
	machine_cut_power(machine);
}

struct medium_counters machine_counters(const struct machine *machine)
{
	struct medium_counters sum = {0};
	for (unsigned i = 0; i < machine->disk_count; i++) {
		if (!machine->media[i])
			continue;
		const struct medium_counters *its = &machine->media[i]->counters;
		sum.reads += its->reads;
		sum.writes += its->writes;
		sum.flushes += its->flushes;
		sum.blocks_read += its->blocks_read;
		sum.blocks_written += its->blocks_written;
		sum.errors += its->errors;
		sum.seeks += its->seeks;
		sum.spin_ups += its->spin_ups;
		sum.busy += its->busy;
		sum.positioning += its->positioning;
		sum.power_commands += its->power_commands;
		sum.awake += its->awake;
		sum.wakeups += its->wakeups;
	}
	return sum;
}

struct runner {
	struct machine *machine;
	unsigned index;
	void (*run)(struct machine *, unsigned, void *);
	void *context;
	struct task *task;
};

static void start_runner(void *argument)
{
	struct runner *runner = argument;
	runner->run(runner->machine, runner->index, runner->context);
}

void machine_run(struct machine *machine, unsigned count, void (*run)(struct machine *, unsigned index, void *context),
		 void *context)
{
	struct runner *runners = allocate(count * sizeof *runners);
	for (unsigned i = 0; i < count; i++) {
		runners[i] = (struct runner){machine, i, run, context};
		runners[i].task = machine->runtime->spawn(machine->runtime, "test", start_runner, &runners[i]);
	}
	for (unsigned i = 0; i < count; i++)
		machine->runtime->join(machine->runtime, runners[i].task);
	free(runners);
}
