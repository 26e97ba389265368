/* Three mirrors, and mirrors beside partitions of one disk. */
#include "copies.h"
#include "maint/resilverer.h"
#include "pool.h"
#include "pool/mirrors.h"
#include "repair/scrub.h"
#include "store/members.h"
#include "store/zones.h"
#include "tamper.h"
#include "workload.h"

#include <limits.h>

static void expect_names(struct machine *machine)
{
	for (unsigned number = 0; number < POOL_FILES; number++)
		EXPECT(number_of(machine, pool_name(number).text));
}

/* A copy of the machine loses its power and those disks. The caller stops it. */
static struct machine *mount_without(struct machine *machine, unsigned lost)
{
	struct machine *copy = machine_copy(machine);
	machine_cut_power(copy);
	for (unsigned index = 0; index < copy->disk_count; index++)
		if (lost >> index & 1)
			unplug(copy, index);
	copy->options.degraded = true;
	machine_mount(copy);
	return copy;
}

static void expect_any_two_may_go(struct machine *machine)
{
	EXPECT_EQUAL(pool_mirrored_disks(machine->fs->pool), 3);
	EXPECT_OK(path_create(machine, "logged", S_IFDIR | 0755));
	EXPECT_OK(fs_sync(machine->fs));
	for (unsigned lost = 0; lost < 1U << machine->disk_count; lost++) {
		if (__builtin_popcount(lost) != 2)
			continue;
		struct machine *copy = mount_without(machine, lost);
		expect_names(copy);
		EXPECT_OK(path_remove(copy, "logged"));
		machine_stop(copy);
	}
}

TEST(a_volume_made_with_three_mirrors_may_lose_any_two_disks)
{
	struct machine *machine = pool_start((struct plan){.disks = 4, .copies = 3});
	expect_any_two_may_go(machine);
	pool_stop(machine);
}

TEST_EACH(a_third_mirror_is_built_in_the_background_and_after_a_crash, 2)
{
	struct machine *machine = pool_start((struct plan){.disks = 4});
	if (!row)
		resilverer_start(machine->fs);
	runtime_pause(machine->runtime, SECOND);
	set_copies(machine, pool_name(0).text, 3);
	EXPECT_EQUAL(pool_mirrored_disks(machine->fs->pool), 2);
	if (row) {
		EXPECT_OK(fs_sync(machine->fs));
		machine_crash(machine);
		machine_mount(machine);
		resilverer_start(machine->fs);
	}
	runtime_pause(machine->runtime, 10 * SECOND);
	resilverer_stop(machine->fs);
	expect_any_two_may_go(machine);
	pool_stop(machine);
}

static void cut_the_building(void *context, struct medium *medium, const struct disk_command *command)
{
	struct machine *machine = context;
	if (command->op == DISK_READ)
		return;
	/* Until the third is recorded, the volume can spare any one. */
	struct machine *copy = mount_without(machine, 1U << dice_below(&machine->dice, machine->disk_count));
	EXPECT_OK(device_restore_mirror(copy->fs, &copy->error));
	EXPECT_EQUAL(pool_mirrored_disks(copy->fs->pool), 3);
	machine_remount(copy);
	expect_names(copy);
	machine_stop(copy);
}

TEST_SEEDS(building_the_third_mirror_survives_every_cut, 2)
{
	struct machine *machine = pool_start((struct plan){seed, .disks = 4});
	EXPECT_OK(store_want_mirrors(&machine->fs->store, 3));
	for (unsigned device = 0; device < 4; device++) {
		machine->media[device]->observer = cut_the_building;
		machine->media[device]->observer_context = machine;
	}
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	EXPECT_EQUAL(pool_mirrored_disks(machine->fs->pool), 3);
	machine_stop(machine);
}

TEST(fsck_heals_two_copies_from_the_third)
{
	struct machine *machine = pool_start((struct plan){.disks = 3, .copies = 3});
	machine_unmount(machine);
	uint64_t root = peek_node_block(machine, KEY_FIRST, 0);
	destroy_block(machine->media[0], root);
	destroy_block(machine->media[1], root);
	EXPECT(machine_check(machine, (struct check_settings){.repair = true, .safe_only = true}).names[0]);
	machine_expect_clean(machine);
	machine_mount(machine);
	pool_expect(machine);
	pool_stop(machine);
}

TEST_EACH(a_removed_or_failed_mirror_of_three_gets_an_heir, 6)
{
	unsigned victim = row % 3;
	struct machine *machine = pool_start((struct plan){.disks = 4, .copies = 3});
	set_copies(machine, "/", 1);
	await_rebuilder(machine);
	if (row / 3) {
		machine->media[victim]->dead = true;
		EXPECT_OK(store_checkpoint(&machine->fs->store));
		EXPECT_OK(device_remove_missing(machine->fs, &machine->error));
	} else {
		EXPECT_OK(drain(machine, victim));
	}
	unplug(machine, victim);
	EXPECT_EQUAL(pool_mirror_set(machine->fs->pool), 15 & ~(1U << victim));
	machine_remount(machine);
	expect_names(machine);
	pool_stop(machine);
}

TEST_EACH(one_good_copy_of_three_heals_the_others, 3)
{
	struct machine *machine = pool_start((struct plan){.disks = 3, .copies = 3});
	machine_remount(machine);
	struct store *store = &machine->fs->store;
	for (unsigned copy = 0; copy < 3; copy++)
		if (copy != row)
			medium_flip_bit(machine->media[copy], tree_node_block(store, store->state.root.number, copy),
					900);
	struct scrub *scrub = scrub_start(machine->fs);
	while (!scrub->nodes_done)
		scrub_nodes(scrub);
	scrub_end(scrub);
	EXPECT_EQUAL(store->stats.nodes_healed, 2);
	pool_stop(machine);
}

static struct machine *start_partitioned(unsigned disks)
{
	struct machine *machine = machine_create((struct plan){.disks = disks, .disk_bytes = DISK_BYTES});
	machine->media[0]->whole_disk = machine->media[1]->whole_disk = 7;
	machine_format(machine);
	machine_mount(machine);
	return machine;
}

TEST(a_new_volume_keeps_its_mirrors_on_separate_disks)
{
	struct machine *machine = start_partitioned(4);
	const struct pool *pool = machine->fs->pool;
	EXPECT(pool_same_disk(pool, 1) == 3 && pool_same_disk(pool, 2) == 4);
	EXPECT_EQUAL(pool_count_disks(pool, 15), 3);
	EXPECT_EQUAL(pool_mirror_set(pool), 5);
	EXPECT_OK(drain(machine, 2));
	EXPECT_EQUAL(pool_mirror_set(pool), 9);
	unplug(machine, 2);
	pool_stop(machine);
}

TEST(mirrors_that_share_a_disk_part_when_another_comes)
{
	struct machine *machine = start_partitioned(2);
	EXPECT(machine->fs->pool->mirror_count == 2 && pool_mirrored_disks(machine->fs->pool) == 1);
	plug_in(machine, DISK_BYTES);
	EXPECT_EQUAL(add_disk(machine, 2), 2);
	EXPECT_EQUAL(pool_mirror_set(machine->fs->pool), 5);
	pool_stop(machine);
}

/* Power cuts, also while a mirror dies. The files' data is on the last disk. */

struct trial {
	struct workload workload;
	unsigned cuts;
};

static void cut_and_lose_disks(void *context, struct medium *medium, const struct disk_command *command)
{
	struct trial *trial = context;
	struct machine *machine = trial->workload.machine;
	const struct checkpoint *recorded = &machine->fs->store.state;
	if (command->op != DISK_FLUSH || !dice_one_in(&machine->dice, 3))
		return;
	/* All mirrors go but one that works. */
	unsigned kept, lost = 0;
	do
		kept = recorded->mirrors[dice_below(&machine->dice, recorded->mirror_count)];
	while (machine->media[kept]->dead);
	for (unsigned device = 0; device < 3; device++)
		lost |= (unsigned)(device != kept && (machine->media[device]->dead || !dice_one_in(&machine->dice, 4)))
			<< device;
	struct machine *copy = mount_without(machine, lost);
	struct volume_model found;
	model_expect_recovered(&trial->workload.model, copy, &found);
	model_free(&found);
	machine_stop(copy);
	trial->cuts++;
}

TEST_SEEDS(three_mirrors_survive_cuts_with_two_of_them_lost, 6)
{
	struct machine *machine =
		machine_start((struct plan){seed, .disks = 4, .disk_bytes = DISK_BYTES, .node_bytes = NODE_BYTES_MIN,
					    .table_bytes = 16 * KIB, .cache_bytes = CACHE_BYTES_MIN, .shuffle = true});
	struct trial trial = {{machine, .dice = {seed}, .steps = 25}};
	/* The third goes to the first of two equal disks. */
	EXPECT_OK(store_want_mirrors(&machine->fs->store, 3));
	EXPECT_OK(device_restore_mirror(machine->fs, &machine->error));
	for (unsigned device = 0; device < 3; device++)
		EXPECT_OK(device_set_draining(machine->fs, device, true, &machine->error));
	workload_prepare(machine);
	model_start(&trial.workload.model);
	for (unsigned device = 0; device < 4; device++) {
		machine->media[device]->observer = cut_and_lose_disks;
		machine->media[device]->observer_context = &trial;
	}
	struct medium *doomed = machine->media[seed % 3];
	doomed->cut_at_write = seed % 2 ? doomed->counters.writes + 1 + dice_below(&machine->dice, 20) : 0;
	workload_run(&trial.workload, 2);
	workload_sync(&trial.workload);
	for (unsigned device = 0; device < 4; device++)
		machine->media[device]->observer = NULL;
	EXPECT_BETWEEN(trial.cuts, 3, UINT_MAX);
	model_free(&trial.workload.model);
	machine_stop(machine);
}
