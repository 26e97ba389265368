/* Changes of a volume's devices, under power cuts and beside other work. */
#include "pool.h"
#include "workload.h"

enum { RECORD_BYTES = 3000, JOURNAL_TAG = 99 };

enum action { GROW, ADD, REMOVE, BALANCE, REMOVE_MISSING };

static const struct scenario {
	enum action change;
	unsigned disks, subject;
} scenarios[] = {
	{GROW, 1, 0},
	{GROW, 3, 2},
	{ADD, 1, 1},
	{ADD, 2, 2},
	{REMOVE, 2, 0},
	{REMOVE, 2, 1},
	{REMOVE, 3, 0},
	{REMOVE, 3, 1},
	{REMOVE, 3, 2},
	{BALANCE, 2, 2},
	{REMOVE_MISSING, 2, 0},
	{REMOVE_MISSING, 3, 0},
	{REMOVE_MISSING, 3, 1},
	{REMOVE_MISSING, 3, 2},
};

struct trial {
	const struct scenario *scenario;
	struct machine *machine;
	unsigned lost_files;	/* a bit for each */
	uint64_t journal_bytes; /* that fsync has acknowledged */
	bool over;
	int result;
	unsigned cuts;
};

/* Makes the change, or what is left of it. */
static int change(struct machine *machine, const struct scenario *scenario)
{
	struct fs *fs = machine->fs;
	bool present = pool_queue(fs->pool, scenario->subject);
	switch (scenario->change) {
	case GROW:
		return device_grow(fs, scenario->subject, &machine->error);
	case ADD:
		return present ? device_restore_mirror(fs, &machine->error) : add_disk(machine, scenario->subject);
	case REMOVE:
		return present ? drain(machine, scenario->subject) : 0;
	case BALANCE:
		return migrate(machine, balance_start(fs));
	case REMOVE_MISSING:
		return (pool_missing_member(fs->pool) >= 0 ? device_remove_missing
							   : device_restore_mirror)(fs, &machine->error);
	}
	return -EINVAL;
}

static void expect_contents(const struct trial *trial, struct machine *machine)
{
	for (unsigned number = 0; number < POOL_FILES; number++)
		if (!(trial->lost_files >> number & 1))
			file_expect(machine, pool_name(number).text, number + 1, pool_file_bytes(number));
	if (!trial->journal_bytes)
		return;
	struct inode *inode;
	EXPECT_OK(path_find(machine, "journal", &inode));
	pattern_expect(machine, inode, JOURNAL_TAG, 0, trial->journal_bytes);
	inode_put(&machine->fs->meta, inode);
}

/* As the manual says: with the disk in question, and without it if that is refused. Returns it if it was. */
static struct medium *mount_as_told(const struct scenario *scenario, struct machine *machine)
{
	if (!machine_try_mount(machine))
		return NULL;
	struct medium *refused = machine->media[scenario->subject];
	if ((scenario->change != ADD && scenario->change != REMOVE) || !strstr(machine->error.text, refused->name))
		FAIL("cannot mount: %s", machine->error.text);
	machine->media[scenario->subject] = NULL;
	machine_mount(machine);
	return refused;
}

static void expect_finished(const struct scenario *scenario, struct machine *machine)
{
	const struct store *store = &machine->fs->store;
	unsigned present = 0;
	unsigned disks = scenario->disks + (scenario->change == ADD || scenario->change == BALANCE) -
			 (scenario->change == REMOVE || scenario->change == REMOVE_MISSING);
	for (unsigned device = 0; device < DEVICES_MAX; device++)
		present += pool_queue(store->pool, device) != NULL;
	EXPECT_EQUAL(present, disks);
	EXPECT(store->writable);
	EXPECT_EQUAL(store->state.mirror_count, MIN(disks, MIRRORS_DEFAULT));
	if (scenario->change == GROW)
		EXPECT_EQUAL(store->state.members[scenario->subject].blocks, machine->media[scenario->subject]->blocks);
	if (scenario->change == BALANCE)
		EXPECT(machine->fs->space.devices[scenario->subject].used);
}

/* Whatever was cut short, the volume mounts, has all that was synced, and takes the same command again. */
static void expect_recovery(const struct trial *trial, struct machine *machine)
{
	const struct scenario *scenario = trial->scenario;
	struct medium *refused = mount_as_told(scenario, machine);
	expect_contents(trial, machine);
	bool complete = pool_missing_member(machine->fs->pool) < 0;
	machine_unmount(machine);
	if (complete)
		machine_expect_sound(machine);
	machine_mount(machine);
	if (refused)
		machine->media[scenario->subject] = refused;
	if (change(machine, scenario) < 0 || device_restore_mirror(machine->fs, &machine->error))
		FAIL("cannot go on: %s", machine->error.text);
	expect_finished(scenario, machine);
	if (scenario->change == REMOVE)
		unplug(machine, scenario->subject);
	machine_remount(machine);
	expect_contents(trial, machine);
	pool_stop(machine);
}

static void cut_a_copy(void *context, struct medium *medium, const struct disk_command *command)
{
	struct trial *trial = context;
	struct dice *dice = &trial->machine->dice;
	if (command->op == DISK_READ || (command->op == DISK_WRITE && !dice_one_in(dice, 4)))
		return;
	struct machine *copy = machine_copy(trial->machine);
	for (unsigned i = 0; i < copy->disk_count; i++) {
		void (*const ways[])(struct medium *) = {NULL, medium_cut_power, medium_lose_cache, medium_tear_cache};
		void (*cut)(struct medium *) = ways[dice_below(dice, COUNT_OF(ways))];
		if (cut && copy->media[i])
			cut(copy->media[i]);
	}
	expect_recovery(trial, copy);
	trial->cuts++;
}

static void change_or_write(struct machine *machine, unsigned index, void *context)
{
	struct trial *trial = context;
	if (index == 0) {
		trial->result = change(machine, trial->scenario);
		trial->over = true;
		return;
	}
	struct inode *inode;
	uint8_t record[RECORD_BYTES];
	if (trial->scenario->change == REMOVE_MISSING || path_find(machine, "journal", &inode))
		return;
	for (unsigned count = 0; !trial->over && count < 12; count++) {
		pattern_fill(record, JOURNAL_TAG, trial->journal_bytes, sizeof record);
		if (file_write(machine, inode, trial->journal_bytes, sizeof record, record) != sizeof record ||
		    fs_fsync(machine->fs, inode))
			break;
		trial->journal_bytes += sizeof record;
		runtime_pause(machine->runtime, (nanos)dice_below(&machine->dice, 2 * MILLISECOND));
	}
	inode_put(&machine->fs->meta, inode);
}

static struct trial trial_prepare(unsigned seed)
{
	const struct scenario *scenario = &scenarios[seed % COUNT_OF(scenarios)];
	struct machine *machine = pool_start((struct plan){seed, .disks = scenario->disks, .shuffle = true});
	struct trial trial = {scenario, machine};
	make_on(machine, "journal", scenario->subject % scenario->disks, JOURNAL_TAG, 0);
	if (scenario->change == GROW)
		machine->media[scenario->subject]->blocks += BLOCKS_IN(GIB) + 1;
	if (scenario->change == ADD || scenario->change == BALANCE)
		plug_in(machine, DISK_BYTES);
	if (scenario->change == BALANCE) {
		for (unsigned number = 0; number < 8; number++)
			file_make(machine, pool_name(POOL_FILES + number).text, 0, MIB);
		EXPECT_OK(fs_sync(machine->fs));
		EXPECT_EQUAL(add_disk(machine, scenario->subject), scenario->subject);
	}
	if (scenario->change == REMOVE_MISSING) {
		for (unsigned number = 0; number < POOL_FILES; number++)
			trial.lost_files |= (devices_of(machine, pool_name(number).text) >> scenario->subject & 1)
					    << number;
		/* Its data is in the log, and belongs on the disk that goes. */
		make_on(machine, "logged", scenario->subject, 1, RECORD_BYTES);
		machine_crash(machine);
		unplug(machine, scenario->subject);
		machine->options.degraded = machine->options.read_only = true;
		machine_mount(machine);
		machine->options.read_only = false;
	}
	return trial;
}

TEST_SEEDS(a_change_of_devices_survives_a_power_cut_at_any_point, COUNT_OF(scenarios))
{
	struct trial trial = trial_prepare(seed);
	struct machine *machine = trial.machine;
	for (unsigned i = 0; i < machine->disk_count; i++) {
		if (machine->media[i]) {
			machine->media[i]->observer = cut_a_copy;
			machine->media[i]->observer_context = &trial;
		}
	}
	machine_run(machine, 2, change_or_write, &trial);
	for (unsigned i = 0; i < machine->disk_count; i++)
		if (machine->media[i])
			machine->media[i]->observer = NULL;
	EXPECT(trial.result >= 0);
	EXPECT(trial.cuts >= 3);
	expect_finished(trial.scenario, machine);
	machine_crash(machine);
	expect_recovery(&trial, machine);
}

/* One disk loses its power at its first flush, then at its second, and so on, while the others work on. */
TEST_SEEDS(a_change_of_devices_survives_one_disk_losing_power, COUNT_OF(scenarios))
{
	unsigned cuts = 0;
	for (unsigned victim = 0; victim < 3; victim++) {
		for (uint64_t flush = 1, struck = true; struck; flush += 1 + flush / 8) {
			struct trial trial = trial_prepare(seed);
			struct machine *machine = trial.machine;
			struct medium *medium = machine->media[victim];
			if (medium) {
				medium->cut_at_flush = medium->counters.flushes + flush;
				machine_run(machine, 2, change_or_write, &trial);
				medium->cut_at_flush = 0;
			}
			struck = medium && medium->dead;
			cuts += (unsigned)struck;
			machine_crash(machine);
			expect_recovery(&trial, machine);
		}
	}
	EXPECT(cuts >= 3);
}

struct churn {
	struct workload workload;
	bool over;
	unsigned changes;
};

/* Takes each disk out in turn, puts it back, and grows and balances it. */
static void churn_or_work(struct machine *machine, unsigned index, void *context)
{
	struct churn *churn = context;
	if (index == 0) {
		workload_run(&churn->workload, 3);
		churn->over = true;
		return;
	}
	for (; !churn->over; churn->changes++) {
		unsigned device = churn->changes % machine->disk_count;
		if (drain(machine, device))
			FAIL("cannot remove: %s", machine->error.text);
		EXPECT_EQUAL(add_disk(machine, device), device);
		machine->media[device]->blocks += 1000;
		EXPECT_OK(device_grow(machine->fs, device, &machine->error));
		EXPECT_OK(migrate(machine, balance_start(machine->fs)));
	}
}

TEST_SEEDS(files_agree_with_the_model_while_disks_come_and_go, 6)
{
	struct machine *machine = machine_start((struct plan){seed, .disks = 2 + seed % 2, .disk_bytes = DISK_BYTES,
							      .node_bytes = NODE_BYTES_MIN, .table_bytes = 16 * KIB,
							      .cache_bytes = CACHE_BYTES_MIN, .shuffle = true});
	struct churn churn = {{machine, .dice = {seed}, .steps = 400}};
	struct volume_model found;
	workload_prepare(machine);
	model_start(&churn.workload.model);
	machine_run(machine, 2, churn_or_work, &churn);
	EXPECT(churn.changes >= 2);
	machine_crash(machine);
	machine_mount(machine);
	model_expect_recovered(&churn.workload.model, machine, &found);
	model_free(&churn.workload.model);
	model_free(&found);
	pool_stop(machine);
}
